//! The physical layer and the chassis: what is planted in them, and what is healthy.

mod errors;
mod module;
mod registers;
mod vendor_tools;

use fabwatch_model::{NodeId, PortId, Span};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use self::errors::Wear;
pub(crate) use self::registers::is_harmful;
use crate::counters::Time;
use crate::fabric::Fabric;
use crate::scenario::Fault;

const TACHOMETERS: u8 = 6;
const REASON_REMOTE_FAULT: u8 = 20;
const REASON_BIT_ERRORS: u8 = 2;
const REASON_LOST_LOCK: u8 = 3;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BitErrorFault {
    raw: Option<f64>,
    effective: Option<f64>,
    lane: Option<u8>,
    doubling: Option<Span>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModuleFault {
    temperature: Option<f64>,
    rx_dbm: Option<f64>,
    lane: Option<u8>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Version([u32; 3]);

impl TryFrom<String> for Version {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let numbers: Option<Vec<u32>> = text.split('.').map(|part| part.parse().ok()).collect();
        numbers
            .and_then(|it| it.try_into().ok())
            .map(Self)
            .ok_or("write a `version` like \"31.2012.1024\"")
    }
}

/// How a device falls short of what the vendor documents.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RegisterOffer {
    #[default]
    All,
    None,
    NoChassis,
    /// It takes every port number for its chip's own, which run backward, and has a map of them.
    OwnNumbers,
    /// The same without a map, and with each port's values at the number after its own.
    UnknownNumbers,
}

/// What is planted in one switch or adapter.
#[derive(Debug, Clone, Copy, Default)]
struct Device {
    offer: RegisterOffer,
    booted_at: Option<Time>,
    celsius: Option<f64>,
    /// A bit for each that has failed.
    fans: u16,
    supplies: u8,
    firmware: Option<Version>,
    pcie_lanes: Option<u8>,
    pcie_generation: Option<u8>,
}

#[derive(Debug, Default)]
pub(crate) struct Physical {
    devices: FxHashMap<NodeId, Device>,
    /// Those that have ended too, since their errors stay counted.
    wear: FxHashMap<PortId, Vec<Wear>>,
    modules: FxHashMap<PortId, ModuleFault>,
    /// Why each link last went down: the reason of this end, and that of the other.
    last_down: FxHashMap<PortId, [u8; 2]>,
}

pub(crate) fn check(fault: &Fault) -> Result<(), String> {
    let is_outside =
        |value: Option<f64>, least, most| value.is_some_and(|it| !(least..=most).contains(&it));
    Err(match *fault {
        Fault::BitErrors(BitErrorFault { raw: None, effective: None, .. }) => {
            "give the `raw` or the `effective` rate, such as 1e-5"
        }
        Fault::BitErrors(it)
            if is_outside(it.raw, 1e-20, 1e-2) || is_outside(it.effective, 0.0, 1e-2) =>
        {
            "a bit error rate is from 1e-20 to 1e-2"
        }
        Fault::BitErrors(BitErrorFault { doubling: Some(time), .. }) if time.0.is_zero() => {
            "`doubling` must be longer than 0"
        }
        Fault::BitErrors(BitErrorFault { lane: Some(4..), .. })
        | Fault::Module(ModuleFault { lane: Some(4..), .. }) => "a `lane` is from 0 to 3",
        Fault::Module(ModuleFault { temperature: None, rx_dbm: None, .. }) => {
            "give the module's `temperature` or its `rx_dbm`"
        }
        Fault::Module(it)
            if is_outside(it.temperature, -100.0, 127.0) || is_outside(it.rx_dbm, -40.0, 8.0) =>
        {
            "a module's `temperature` is from -100 to 127, and its `rx_dbm` from -40 to 8"
        }
        Fault::ChipTemperature { celsius } if is_outside(Some(celsius), 1.0, 200.0) => {
            "`celsius` is from 1 to 200"
        }
        Fault::Fan { index } if index > TACHOMETERS => "a fan's `index` is from 0 to 6",
        Fault::PowerSupply { index: 2.. } => "a power supply's `index` is 0 or 1",
        Fault::Pcie { lanes: None, generation: None } => {
            "give the `lanes` or the `generation` that the adapter is left with"
        }
        Fault::Pcie { lanes: Some(0 | 33..), .. }
        | Fault::Pcie { generation: Some(0 | 7..), .. } => {
            "`lanes` are from 1 to 32, and a `generation` from 1 to 6"
        }
        _ => return Ok(()),
    }
    .to_owned())
}

impl Fabric {
    pub(crate) fn plant_physical(&mut self, now: Time, fault: &Fault, port: PortId, begins: bool) {
        let physical = &mut self.physical;
        let device = physical.devices.entry(self.topology.port(port).node).or_default();
        match *fault {
            Fault::BitErrors(fault) if begins => {
                physical.wear.entry(port).or_default().push(Wear::new(now, fault))
            }
            Fault::BitErrors(_) => {
                physical.wear.entry(port).or_default().iter_mut().for_each(|it| it.end(now))
            }
            Fault::Module(fault) if begins => {
                let known = physical.modules.entry(port).or_default();
                known.temperature = fault.temperature.or(known.temperature);
                if fault.rx_dbm.is_some() {
                    (known.rx_dbm, known.lane) = (fault.rx_dbm, fault.lane);
                }
            }
            Fault::Module(_) => _ = physical.modules.insert(port, ModuleFault::default()),
            Fault::ChipTemperature { celsius } => device.celsius = begins.then_some(celsius),
            Fault::Fan { index } => {
                device.fans = device.fans & !(1 << index) | u16::from(begins) << index
            }
            Fault::PowerSupply { index } => {
                device.supplies = device.supplies & !(1 << index) | u8::from(begins) << index
            }
            Fault::Firmware { version } => device.firmware = begins.then_some(version),
            Fault::Pcie { lanes, generation } => {
                device.pcie_lanes = lanes.filter(|_| begins);
                device.pcie_generation = generation.filter(|_| begins);
            }
            Fault::Registers { offer } => {
                device.offer = if begins { offer } else { RegisterOffer::All }
            }
            _ => {}
        }
    }

    pub(crate) fn note_reboot(&mut self, now: Time, node: NodeId) {
        self.physical.devices.entry(node).or_default().booted_at = Some(now);
    }

    /// The end that a fault holds down is to blame.
    pub(crate) fn note_drop(&mut self, end: PortId) {
        let reason = |end: Option<PortId>| match end {
            Some(end) if self.physical.wear.contains_key(&end) => REASON_BIT_ERRORS,
            Some(end) if self.impairments[end.index()].down > 0 => REASON_LOST_LOCK,
            _ => REASON_REMOTE_FAULT,
        };
        let reasons = [reason(Some(end)), reason(self.topology.port(end).peer)];
        self.physical.last_down.insert(end, reasons);
    }

    fn device(&self, port: PortId) -> Device {
        self.physical.devices.get(&self.topology.port(port).node).copied().unwrap_or_default()
    }

    /// From 0 to 1, and always the same for one seed, port and `purpose`.
    fn draw(&self, port: PortId, purpose: u8) -> f64 {
        let key = (u64::from(port.0) << 8 | u64::from(purpose)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        fastrand::Rng::with_seed(self.seed ^ key).f64()
    }
}

/// A measured value, as a register holds it.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Saturates.
fn whole(value: f64) -> u64 {
    value as u64
}

#[allow(clippy::cast_possible_truncation)] // Signed values keep their low 16 bits.
fn short(value: f64) -> u16 {
    (value.round() as i32).cast_unsigned() as u16
}
