//! The module at each end of a cable: what it is, what it measures, and its memory.

use fabwatch_model::{PortId, Speed};
use fabwatch_wire::ib::vendor::ModuleInfo;

use super::short;
use crate::fabric::Fabric;

const VENDOR: &str = "Simulated";
/// The alarms of every module, high first.
const CELSIUS_LIMITS: [f64; 2] = [80.0, -5.0];
const VOLT_LIMITS: [f64; 2] = [3.63, 2.97];
const DBM_LIMITS: [f64; 2] = [5.0, -6.4];
const BIAS_LIMITS: [f64; 2] = [13.0, 3.0];

struct Module {
    is_osfp: bool,
    is_copper: bool,
    part: String,
    serial: String,
    metres: u8,
    celsius: f64,
    volts: f64,
    rx_dbm: [f64; 4],
    tx_dbm: [f64; 4],
    milliamperes: [f64; 4],
}

fn microwatts(dbm: f64) -> f64 {
    1000.0 * 10_f64.powf(dbm / 10.0)
}

impl Fabric {
    /// Before NDR, a host's cable is copper unless a fault says what its light is.
    fn module(&self, port: PortId) -> Option<Module> {
        let near = self.topology.port(port);
        let (speed, peer) = (near.enabled.speeds().last()?, near.peer?);
        let is_osfp = matches!(speed, Speed::Ndr | Speed::Xdr);
        let is_of_a_host = [port, peer].iter().any(|end| !self.topology.node_of(*end).is_switch());
        let is_planted = [port, peer].iter().any(|end| self.physical.modules.contains_key(end));
        let is_copper = is_of_a_host && !is_osfp && !is_planted;
        let fault = self.physical.modules.get(&port).copied().unwrap_or_default();
        let lanes = |first: u8, least: f64, range: f64| {
            [0, 1, 2, 3].map(|lane| least + range * self.draw(port, first + lane))
        };
        let mut rx_dbm = lanes(10, -2.0, 3.5);
        for (lane, dbm) in (0..).zip(&mut rx_dbm) {
            *dbm = fault.rx_dbm.filter(|_| fault.lane.is_none_or(|it| it == lane)).unwrap_or(*dbm);
        }
        Some(Module {
            is_osfp,
            is_copper,
            part: format!("CABLE-{}", speed.name()),
            serial: format!("SIM{:07}", port.min(peer).0),
            metres: if is_copper { 2 } else { 20 },
            celsius: fault.temperature.unwrap_or(47.0 + 20.0 * self.draw(port, 8)),
            volts: 3.25 + 0.08 * self.draw(port, 9),
            rx_dbm,
            tx_dbm: lanes(14, 1.0, 1.2),
            milliamperes: lanes(18, 7.0, 0.8),
        })
    }

    /// Pages 0 to 3, with the lower memory before them: an OSFP's from NDR on, and else a QSFP's.
    pub(crate) fn module_memory(&self, port: PortId) -> Option<[u8; 640]> {
        let (module, mut memory) = (self.module(port)?, [0; 640]);
        let (identifier, addresses, summed) = if module.is_osfp {
            (0x19, [129, 148, 166], &[(128, 222)][..])
        } else {
            add_qsfp_monitors(&module, &mut memory);
            (0x11, [148, 168, 196], &[(128, 191), (192, 223)][..])
        };
        memory[0] = identifier;
        memory[128] = identifier;
        for (address, text) in addresses.into_iter().zip([VENDOR, &module.part, &module.serial]) {
            memory[address..][..16].copy_from_slice(&format!("{text:16}").as_bytes()[..16]);
        }
        for (first, checksum) in summed.iter().copied() {
            memory[checksum] = memory[first..checksum].iter().copied().fold(0, u8::wrapping_add);
        }
        Some(memory)
    }

    pub(super) fn describe_module(&self, port: PortId, in_microwatts: bool, info: &mut ModuleInfo) {
        let Some(module) = self.module(port) else {
            info.set_kind(ModuleInfo::UNPLUGGED);
            return;
        };
        info.set_vendor(VENDOR.as_bytes())
            .set_part(module.part.as_bytes())
            .set_serial(module.serial.as_bytes());
        // An OSFP's length has a multiplier, here of 1.
        info.set_form(if module.is_osfp { ModuleInfo::OSFP } else { 0 })
            .set_length(module.metres | u8::from(module.is_osfp) << 6);
        if module.is_copper {
            info.set_kind(ModuleInfo::COPPER).set_technology(0xA0);
            return;
        }
        let power = |dbm: f64| short(if in_microwatts { microwatts(dbm) } else { dbm });
        let bias = |milliamperes: f64| short(milliamperes * 500.0);
        let eight =
            |lanes: [u16; 4]| std::array::from_fn(|lane| lanes.get(lane).copied().unwrap_or(0));
        info.set_kind(ModuleInfo::ACTIVE_CABLE)
            .set_firmware_major(46)
            .set_firmware_minor(120)
            .set_firmware_build(10)
            .set_wavelength(850)
            .set_monitors(0x1F)
            .set_temperature(short(module.celsius * 256.0))
            .set_temperature_limits(CELSIUS_LIMITS.map(|it| short(it * 256.0)))
            .set_voltage(short(module.volts * 1e4))
            .set_voltage_limits(VOLT_LIMITS.map(|it| short(it * 1e4)))
            .set_rx_power(eight(module.rx_dbm.map(power)))
            .set_rx_power_limits(DBM_LIMITS.map(power))
            .set_tx_power(eight(module.tx_dbm.map(power)))
            .set_tx_power_limits(DBM_LIMITS.map(power))
            .set_bias(eight(module.milliamperes.map(bias)))
            .set_bias_limits(BIAS_LIMITS.map(bias));
    }
}

/// As SFF-8636 lays them out.
fn add_qsfp_monitors(module: &Module, memory: &mut [u8]) {
    memory[146] = module.metres;
    if module.is_copper {
        memory[147] = 0xA0;
        return;
    }
    let mut put = |address: usize, values: &[f64], scale: &dyn Fn(f64) -> f64| {
        for (bytes, value) in memory[address..].as_chunks_mut().0.iter_mut().zip(values) {
            *bytes = short(scale(*value)).to_be_bytes();
        }
    };
    let power = |dbm| 10.0 * microwatts(dbm);
    type Monitor<'a> = (usize, &'a [f64], usize, [f64; 2], &'a dyn Fn(f64) -> f64);
    let monitors: [Monitor<'_>; 5] = [
        (22, &[module.celsius], 512, CELSIUS_LIMITS, &|it| it * 256.0),
        (26, &[module.volts], 528, VOLT_LIMITS, &|it| it * 1e4),
        (34, &module.rx_dbm, 560, DBM_LIMITS, &power),
        (42, &module.milliamperes, 568, BIAS_LIMITS, &|it| it * 500.0),
        (50, &module.tx_dbm, 576, DBM_LIMITS, &power),
    ];
    for (address, values, limits_address, limits, scale) in monitors {
        put(address, values, scale);
        put(limits_address, &limits, scale);
    }
}
