//! A module's values as ibdiagnet prints them, in `ibdiagnet2.cables` and in the dump's CABLE_INFO.

use fabwatch_model::{Gauge, Item, Measurement};

/// By their squashed names.
const TEXTS: [(&str, Item); 4] = [
    ("vendor", Item::ModuleVendor),
    ("pn", Item::ModulePart),
    ("sn", Item::ModuleSerial),
    ("fwversion", Item::ModuleFirmware),
];
const LIMITS: [(&str, Gauge); 5] = [
    ("alarmtemperature", Gauge::ModuleTemperatureLimit),
    ("alarmvoltage", Gauge::ModuleVoltageLimit),
    ("rxpower", Gauge::RxPowerLimit),
    ("txpower", Gauge::TxPowerLimit),
    ("txbias", Gauge::BiasLimit),
];
/// No light is this strong, so it is a negative number that was printed without its sign.
const UNSIGNED: f64 = 32_768.0;

/// The number that `text` begins with.
fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    text[..text.find(|c: char| !c.is_ascii_digit() && !"-.".contains(c)).unwrap_or(text.len())]
        .parse()
        .ok()
}

fn dbm(value: f64) -> f64 {
    if value >= UNSIGNED { value - 2.0 * UNSIGNED } else { value }
}

/// `name` is squashed.
pub(super) fn store(name: &str, text: &str, into: &mut Measurement) -> Option<()> {
    let text = Some(text.trim()).filter(|text| !["", "N/A", "NA"].contains(text))?;
    if let Some((_, item)) = TEXTS.iter().find(|(known, _)| *known == name) {
        into.set_text(*item, text);
        return Some(());
    }
    for (bound, ending) in (0..).zip(["lowthresh", "highthresh"]) {
        if let Some((_, gauge)) =
            LIMITS.iter().find(|(start, _)| name.strip_suffix(ending) == Some(start))
        {
            let value = number(text)?;
            into.set_at(
                *gauge,
                bound,
                match gauge {
                    Gauge::ModuleTemperatureLimit => value,
                    Gauge::ModuleVoltageLimit => value / 1e6,
                    Gauge::BiasLimit if !text.ends_with("mA") => value / 500.0,
                    _ => dbm(value),
                },
            );
        }
    }
    let (gauge, lane, value) = match (name, name.as_bytes()) {
        ("type", _) if text.to_lowercase().contains("copper") => {
            into.set_text(Item::ModuleKind, "copper");
            return Some(());
        }
        ("length" | "lengthcopperoractive", _) => {
            (Gauge::CableLength, 0, number(text).filter(|it| *it > 0.0)?)
        }
        ("temperature", _) => (Gauge::ModuleTemperature, 0, number(text)?),
        ("supplyvoltagereporting", _) if text.ends_with("uV") => {
            (Gauge::ModuleVoltage, 0, number(text)? / 1e6)
        }
        (_, [b't', b'x', lane @ b'1'..=b'8', b'b', b'i', b'a', b's']) => {
            (Gauge::Bias, lane - b'1', number(text)?)
        }
        (_, [way, b'x', lane @ b'1'..=b'8', b'p', b'o', b'w', b'e', b'r']) => {
            // `1.585 mW, 2.000 dBm`, or in the dump the milliwatts alone.
            let value = match text.split_once(',') {
                Some((_, decibels)) => dbm(number(decibels)?),
                None => (10.0 * number(text).filter(|it| *it >= 0.0)?.log10()).max(-40.0),
            };
            (if *way == b'r' { Gauge::RxPower } else { Gauge::TxPower }, lane - b'1', value)
        }
        _ => return None,
    };
    into.set_at(gauge, lane, value);
    Some(())
}

/// Copper measures nothing, and gives zeros. Limits that do not enclose anything are none.
pub(super) fn finish(measurement: &mut Measurement) {
    let is_copper = measurement.text(Item::ModuleKind) == Some("copper")
        || measurement.get(Gauge::ModuleTemperature) == Some(0.0);
    let is_empty = |gauge| measurement.get_at(gauge, 0) >= measurement.get_at(gauge, 1);
    let empty =
        Vec::from_iter(LIMITS.into_iter().map(|(_, gauge)| gauge).filter(|gauge| is_empty(*gauge)));
    measurement
        .retain(|gauge| gauge == Gauge::CableLength || !(is_copper || empty.contains(&gauge)));
}
