//! A switch's temperature, fans and supplies, and an adapter's PCIe link, as gauges.

use fabwatch_model::{Gauge, Item, Measurement, Node};
use fabwatch_wire::ib::vendor::{
    self, FanAlarms, FanSpeed, Fans, Pcie, REGISTER_OFFSET, Register, Supply, SystemInfo,
    Temperature,
};
use fabwatch_wire::{Layout, Truncated};

use super::queue::Queue;

/// In the order of the bits of a PCIe speed.
const GENERATIONS: [u8; 7] = [1, 2, 3, 0, 4, 5, 6];

pub(super) fn ask(node: &Node, queue: &mut Queue) {
    let of_a_switch =
        [Register::Temperature, Register::SystemInfo, Register::Supplies, Register::Fans];
    for register in if node.is_switch() { &of_a_switch[..] } else { &[Register::Pcie] } {
        queue.ask(*register);
    }
}

fn generation(speeds: u16) -> Option<f64> {
    let generation = *GENERATIONS.get(speeds.checked_ilog2()? as usize)?;
    (generation > 0).then(|| generation.into())
}

pub(super) fn store(
    register: Register,
    reply: &[u8],
    queue: &mut Queue,
    into: &mut Measurement,
) -> Result<(), Truncated> {
    match register {
        Register::Temperature => {
            let sensor: &Temperature = vendor::register(reply)?;
            let celsius = |raw: u16| f64::from(raw.cast_signed()) / 8.0;
            for (gauge, raw) in [
                (Gauge::ChipTemperature, sensor.current()),
                (Gauge::ChipTemperatureLimit, sensor.warning()),
            ] {
                if raw != 0 {
                    into.set(gauge, celsius(raw));
                }
            }
        }
        Register::SystemInfo => {
            let info: &SystemInfo = vendor::register(reply)?;
            for (item, text) in [
                (Item::Serial, info.serial()),
                (Item::Part, info.part()),
                (Item::Product, info.product()),
            ] {
                into.set_text(item, String::from_utf8_lossy(text));
            }
        }
        Register::Fans => {
            let tachometers = vendor::register::<Fans>(reply)?.tachometers();
            for fan in (0..16).filter(|fan| tachometers >> fan & 1 != 0) {
                queue.ask(Register::FanSpeed(fan));
            }
            if tachometers != 0 {
                queue.ask(Register::FanAlarms);
            }
        }
        Register::FanSpeed(fan) => {
            into.set_at(Gauge::FanSpeed, fan, vendor::register::<FanSpeed>(reply)?.rpm().into());
        }
        Register::FanAlarms => {
            // A fan that is too fast is making up for heat, and has not failed.
            let too_slow = vendor::register::<FanAlarms>(reply)?.too_slow();
            for fan in Vec::from_iter(into.all(Gauge::FanSpeed).iter().map(|speed| speed.index)) {
                into.set_at(Gauge::FanOk, fan, (too_slow >> fan & 1 == 0).into());
            }
        }
        Register::Supplies => {
            for (index, bytes) in (0..2).zip(reply[REGISTER_OFFSET..].chunks(Supply::LEN)) {
                store_supply(index, Supply::parse(bytes)?, into);
            }
        }
        Register::Pcie => {
            let link: &Pcie = vendor::register(reply)?;
            if let (Some(active), 1..) = (generation(link.speed()), link.lanes()) {
                into.set(Gauge::PcieGeneration, active);
                into.set(Gauge::PcieLanes, link.lanes().into());
                into.set(Gauge::PcieBestLanes, link.lanes_enabled().into());
            }
            if let Some((own, slot)) =
                generation(link.speed_enabled()).zip(generation(link.peer_speed()))
            {
                into.set(Gauge::PcieBestGeneration, own.min(slot));
            }
        }
        _ => {}
    }
    Ok(())
}

/// An empty bay, and a switch that is fed from a bus bar, have none.
fn store_supply(index: u8, supply: &Supply, into: &mut Measurement) {
    if supply.presence() != Supply::PRESENT {
        return;
    }
    into.set_at(Gauge::SupplyOk, index, (supply.power() == Supply::POWER_GOOD).into());
    if supply.fan() != Supply::FAN_UNKNOWN {
        into.set_at(Gauge::SupplyFanOk, index, (supply.fan() == Supply::FAN_GOOD).into());
    }
    if supply.has_watts() != 0 {
        into.set_at(Gauge::SupplyPower, index, supply.watts().into());
    }
}
