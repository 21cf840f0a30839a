//! The series that infiniband_exporter has from ibswinfo.

use fabwatch_model::text::printable;
use fabwatch_model::{Gauge, GaugeValue, Item};

use super::Exposition;
use super::rows::decimal;
use super::table::devices;
use crate::Kind;
use crate::series::Sink;

fn status(value: &GaugeValue) -> &'static str {
    if value.value == 0.0 { "ERROR" } else { "OK" }
}

pub(super) fn visit(exposition: &Exposition, sink: &mut impl Sink) {
    let (table, lines) = (&exposition.table, exposition.table.side(true));
    let switches = Vec::from_iter(
        devices(&lines)
            .filter_map(|ports| Some((&ports[0].row.device, table.gauges.of_device(ports)?))),
    );
    let family = |sink: &mut _, name: &str, help: &str| {
        Sink::family(sink, &format!("infiniband_switch_{name}"), Kind::Gauge, help)
    };

    family(sink, "hardware_info", "What the switch is.");
    for (switch, measured) in switches.iter().filter(|(_, it)| it.text(Item::Firmware).is_some()) {
        let [firmware, part, psid, serial] = [Item::Firmware, Item::Part, Item::Psid, Item::Serial]
            .map(|it| printable(measured.text(it).unwrap_or_default()));
        let labels = [
            ("firmware_version", &*firmware),
            ("guid", &switch.guid),
            ("part_number", &part),
            ("psid", &psid),
            ("serial_number", &serial),
            ("switch", &switch.name),
        ];
        sink.sample(&labels, true);
    }
    for (name, gauge, label) in [
        ("uptime_seconds", Gauge::Uptime, "psu"),
        ("temperature_celsius", Gauge::ChipTemperature, "psu"),
        ("fan_rpm", Gauge::FanSpeed, "fan"),
        ("power_supply_watts", Gauge::SupplyPower, "psu"),
    ] {
        family(sink, name, &format!("The switch's {}.", gauge.info().title));
        for (switch, value) in switches
            .iter()
            .flat_map(|(switch, it)| it.all(gauge).iter().map(move |value| (switch, value)))
        {
            let index = if gauge.info().index == fabwatch_model::Index::None {
                ""
            } else {
                decimal(value.index)
            };
            let mut labels = [("guid", &*switch.guid), (label, index)];
            labels.sort_unstable();
            sink.sample(&labels, value.number());
        }
    }
    family(sink, "fan_status_info", "Whether all its fans are within their limits.");
    for (switch, measured) in &switches {
        if let Some(worst) =
            measured.all(Gauge::FanOk).iter().min_by(|a, b| a.value.total_cmp(&b.value))
        {
            sink.sample(&[("guid", &switch.guid), ("status", status(worst))], true);
        }
    }
    for (name, gauge) in [
        ("status", Gauge::SupplyOk),
        ("dc_power_status", Gauge::SupplyOk),
        ("fan_status", Gauge::SupplyFanOk),
    ] {
        family(
            sink,
            &format!("power_supply_{name}_info"),
            &format!("Whether the {}.", gauge.info().title),
        );
        for (switch, value) in switches
            .iter()
            .flat_map(|(switch, it)| it.all(gauge).iter().map(move |value| (switch, value)))
        {
            sink.sample(
                &[("guid", &switch.guid), ("psu", decimal(value.index)), ("status", status(value))],
                true,
            );
        }
    }
}
