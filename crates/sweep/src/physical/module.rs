//! A module's register, as gauges.

use std::sync::Arc;

use fabwatch_model::{Gauge, Item, Measurement};
use fabwatch_wire::ib::vendor::ModuleInfo;
use rustc_hash::FxHashSet;

/// What a receiver without light is shown as, by the vendor's tools too.
const DARK_DBM: f64 = -40.0;
/// A fabric has a few dozen, unless its devices answer with noise.
const MOST_SHARED: usize = 4096;

/// One copy of each text that many ports have.
#[derive(Debug, Default)]
pub(crate) struct Texts(FxHashSet<Arc<str>>);

impl Texts {
    pub(crate) fn shared(&mut self, bytes: &[u8]) -> Arc<str> {
        let text = String::from_utf8_lossy(bytes);
        self.0.get(&*text).cloned().unwrap_or_else(|| {
            let text: Arc<str> = text.into();
            if self.0.len() < MOST_SHARED {
                self.0.insert(Arc::clone(&text));
            }
            text
        })
    }
}

pub(crate) fn dbm_of_microwatts(microwatts: f64) -> f64 {
    ((1000.0 * (microwatts / 1000.0).log10()).round() / 100.0).max(DARK_DBM)
}

pub(super) fn store(
    info: &ModuleInfo,
    has_microwatts: bool,
    lanes: u8,
    into: &mut Measurement,
    texts: &mut Texts,
) {
    let kind = match info.kind() {
        ModuleInfo::UNPLUGGED => return,
        ModuleInfo::ACTIVE_CABLE => "active cable",
        ModuleInfo::TRANSCEIVER => "transceiver",
        ModuleInfo::COPPER => "copper",
        _ if info.serial().is_empty() => return,
        _ => "",
    };
    into.set_text(Item::ModuleKind, texts.shared(kind.as_bytes()));
    into.set_text(Item::ModuleVendor, texts.shared(info.vendor()));
    into.set_text(Item::ModulePart, texts.shared(info.part()));
    into.set_text(Item::ModuleSerial, String::from_utf8_lossy(info.serial()));
    let (major, minor, build) =
        (info.firmware_major(), info.firmware_minor(), info.firmware_build());
    if (major, minor, build) != (0, 0, 0) {
        into.set_text(
            Item::ModuleFirmware,
            texts.shared(format!("{major}.{minor}.{build}").as_bytes()),
        );
    }
    let metres = match info.length() {
        length if info.is_cmis() => {
            f64::from(length & 0x3F) * 10_f64.powi(i32::from(length >> 6) - 1)
        }
        length => length.into(),
    };
    if metres > 0.0 {
        into.set(Gauge::CableLength, metres);
    }
    if info.kind() == ModuleInfo::COPPER {
        return;
    }

    let celsius = |raw: u16| (f64::from(raw.cast_signed()) / 25.6).round() / 10.0;
    let volts = |raw: u16| (f64::from(raw) / 100.0).round() / 100.0;
    let milliamperes =
        |raw: u16| (f64::from(raw) * f64::from(1 << info.bias_scale()) / 50.0).round() / 10.0;
    // Firmware that does not know the option may repeat it, and answer in dBm all the same.
    let [high, low] = info.rx_power_limits();
    let is_fine = has_microwatts && low <= high;
    let dbm =
        |raw: u16| if is_fine { dbm_of_microwatts(raw.into()) } else { raw.cast_signed().into() };
    let lanes = usize::from(lanes).min(info.bias().len());
    type Monitor<'a> = (Gauge, &'a [u16], Gauge, [u16; 2], &'a dyn Fn(u16) -> f64);
    let monitors: [Monitor<'_>; 5] = [
        (
            Gauge::ModuleTemperature,
            &[info.temperature()],
            Gauge::ModuleTemperatureLimit,
            info.temperature_limits(),
            &celsius,
        ),
        (
            Gauge::ModuleVoltage,
            &[info.voltage()],
            Gauge::ModuleVoltageLimit,
            info.voltage_limits(),
            &volts,
        ),
        (
            Gauge::TxPower,
            &info.tx_power()[..lanes],
            Gauge::TxPowerLimit,
            info.tx_power_limits(),
            &dbm,
        ),
        (
            Gauge::RxPower,
            &info.rx_power()[..lanes],
            Gauge::RxPowerLimit,
            info.rx_power_limits(),
            &dbm,
        ),
        (Gauge::Bias, &info.bias()[..lanes], Gauge::BiasLimit, info.bias_limits(), &milliamperes),
    ];
    for (bit, (gauge, values, limit, [high, low], convert)) in monitors.into_iter().enumerate() {
        // Older firmware does not say what is measured, and gives no limits for what is not.
        let is_measured =
            if info.monitors() == 0 { high != low } else { info.monitors() >> bit & 1 != 0 };
        if !is_measured {
            continue;
        }
        for (lane, value) in (0..).zip(values) {
            into.set_at(gauge, lane, convert(*value));
        }
        if convert(low) < convert(high) {
            into.set_at(limit, 0, convert(low));
            into.set_at(limit, 1, convert(high));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn powers_are_right_in_either_unit_whatever_the_reply_claims() {
        let read = |claims_microwatts, powers: [u16; 2], limits| {
            let (mut info, mut measurement) = (ModuleInfo::default(), Measurement::default());
            info.set_kind(ModuleInfo::TRANSCEIVER).set_monitors(8).set_rx_power_limits(limits);
            info.set_rx_power([powers[0], powers[1], 0, 0, 0, 0, 0, 0]);
            store(&info, claims_microwatts, 2, &mut measurement, &mut Texts::default());
            let values =
                [Gauge::RxPower, Gauge::RxPowerLimit].map(|it| measurement.all(it)).concat();
            Vec::from_iter(values.iter().map(|it| it.number()))
        };
        assert_eq!(read(true, [0xc8, 0], [0xc5a, 0xe5]), [-6.99, -40.0, -6.4, 5.0]);
        for claims_microwatts in [false, true] {
            assert_eq!(read(claims_microwatts, [0xfff9, 2], [5, 0xfffa]), [-7.0, 2.0, -6.0, 5.0]);
        }
    }
}
