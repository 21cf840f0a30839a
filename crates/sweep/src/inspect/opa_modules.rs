//! The gauges in the pages of an Omni-Path cable, which are laid out as SFF-8636 says.

use fabwatch_model::{Gauge, Item, Measurement, Module, PortId};

use super::{Asking, opa};
use crate::SweepError;
use crate::physical::{Texts, dbm_of_microwatts};

/// The addresses of the pieces that are read: who it is, what it measures, and page 3's limits.
const IDENTITY: [u16; 2] = [128, 176];
const MONITORS: u16 = 22;
const LIMITS: [u16; 2] = [512, 560];
const LENGTH: usize = 146 - 128;
const TECHNOLOGY: usize = 147 - 128;
/// From this technology on, it is copper.
const COPPER: u8 = 0xA;

/// Each is a gauge, its address, and its lanes; then its limits, and their address.
const GAUGES: [(Gauge, usize, u8, Gauge, usize); 5] = [
    (Gauge::ModuleTemperature, 22, 1, Gauge::ModuleTemperatureLimit, 512),
    (Gauge::ModuleVoltage, 26, 1, Gauge::ModuleVoltageLimit, 528),
    (Gauge::RxPower, 34, 4, Gauge::RxPowerLimit, 560),
    (Gauge::Bias, 42, 4, Gauge::BiasLimit, 568),
    (Gauge::TxPower, 50, 4, Gauge::TxPowerLimit, 576),
];

fn pieces(
    asking: &Asking<'_>,
    ports: &[PortId],
    addresses: &[u16],
) -> Result<Vec<Vec<u8>>, SweepError> {
    let mut memories = vec![Some(Vec::new()); ports.len()];
    for address in addresses {
        let alive = ports.iter().zip(&memories).filter(|(_, memory)| memory.is_some());
        let mut chunks =
            opa::module_memory(asking, &Vec::from_iter(alive.map(|(port, _)| *port)), *address)?
                .into_iter();
        for memory in memories.iter_mut().filter(|memory| memory.is_some()) {
            *memory =
                memory.take().zip(chunks.next().flatten()).map(|(old, new)| [old, new].concat());
        }
    }
    Ok(memories.into_iter().map(Option::unwrap_or_default).collect())
}

/// One for each of `ports`.
pub(super) fn measure(
    asking: &Asking<'_>,
    ports: &[PortId],
    texts: &mut Texts,
) -> Result<Vec<Measurement>, SweepError> {
    let (mut measurements, mut optical) = (vec![Measurement::default(); ports.len()], Vec::new());
    for (index, memory) in pieces(asking, ports, &IDENTITY)?.iter().enumerate() {
        let Some(module) = Module::parse(memory) else { continue };
        let (into, is_copper) = (&mut measurements[index], memory[TECHNOLOGY] >> 4 >= COPPER);
        into.set_text(
            Item::ModuleKind,
            texts.shared(if is_copper { b"copper" } else { b"active cable" }),
        );
        into.set_text(Item::ModuleVendor, texts.shared(module.vendor.as_bytes()));
        into.set_text(Item::ModulePart, texts.shared(module.part.as_bytes()));
        into.set_text(Item::ModuleSerial, module.serial);
        if memory[LENGTH] > 0 {
            into.set(Gauge::CableLength, memory[LENGTH].into());
        }
        if !is_copper {
            optical.push(index);
        }
    }
    let ports = Vec::from_iter(optical.iter().map(|index| ports[*index]));
    let (monitors, limits) =
        (pieces(asking, &ports, &[MONITORS])?, pieces(asking, &ports, &LIMITS)?);
    for (index, (monitors, limits)) in optical.into_iter().zip(monitors.iter().zip(&limits)) {
        store(monitors, limits, &mut measurements[index]);
    }
    Ok(measurements)
}

fn store(monitors: &[u8], limits: &[u8], into: &mut Measurement) {
    for (gauge, address, lanes, limit, limit_address) in GAUGES {
        let number = |memory: &[u8], at: usize| {
            let raw = u16::from_be_bytes(*memory.get(at..)?.first_chunk()?);
            Some(match gauge {
                Gauge::ModuleTemperature => (f64::from(raw.cast_signed()) / 25.6).round() / 10.0,
                Gauge::ModuleVoltage => (f64::from(raw) / 100.0).round() / 100.0,
                Gauge::Bias => (f64::from(raw) / 50.0).round() / 10.0,
                _ => dbm_of_microwatts(f64::from(raw) / 10.0),
            })
        };
        let start = address - usize::from(MONITORS);
        let values = monitors.get(start..start + 2 * usize::from(lanes)).unwrap_or_default();
        // A cable leaves at zero what it does not measure. With no light at all, there is no link.
        if values.iter().all(|byte| *byte == 0) {
            continue;
        }
        for lane in 0..lanes {
            into.set_at(gauge, lane, number(values, 2 * usize::from(lane)).unwrap_or(f64::NAN));
        }
        let start = limit_address - usize::from(LIMITS[0]);
        if let Some((high, low)) = number(limits, start).zip(number(limits, start + 2))
            && low < high
        {
            into.set_at(limit, 0, low);
            into.set_at(limit, 1, high);
        }
    }
}
