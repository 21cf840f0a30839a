//! A family for each gauge of the model's table, and the inventory as labels.

use std::sync::Arc;

use fabwatch_model::text::printable;
use fabwatch_model::{
    Gauge, GaugeValue, Item, Measurement, Measurements, Owner, PortId, Snapshot, Topology,
};

use super::rows::{Link, decimal};
use super::table::{Line, devices};
use crate::Kind;
use crate::series::Sink;

const MODULE_ITEMS: [(&str, Item); 5] = [
    ("firmware", Item::ModuleFirmware),
    ("kind", Item::ModuleKind),
    ("part", Item::ModulePart),
    ("serial", Item::ModuleSerial),
    ("vendor", Item::ModuleVendor),
];
const NODE_ITEMS: [(&str, Item); 4] = [
    ("firmware", Item::Firmware),
    ("part", Item::Part),
    ("psid", Item::Psid),
    ("serial", Item::Serial),
];

#[derive(Debug, Clone, Default)]
pub(super) struct Gauges {
    topology: Arc<Topology>,
    measurements: Measurements,
    /// Those that came with the counters, in the order of their ports.
    swept: Arc<Vec<(PortId, GaugeValue)>>,
}

impl Gauges {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let readings = (0..).map(PortId).zip(snapshot.readings.iter());
        let swept = readings.flat_map(|(port, reading)| reading.gauges().map(move |it| (port, it)));
        Self {
            topology: Arc::clone(&snapshot.topology),
            measurements: snapshot.inspection.measurements.clone(),
            swept: Arc::new(swept.collect()),
        }
    }

    /// What was measured of the node whose ports these are.
    pub(super) fn of_device(&self, ports: &[Line<'_>]) -> Option<&Measurement> {
        let port = ports.iter().find_map(linked_port)?;
        self.measurements.get(self.topology.agent_of(port)).map(Arc::as_ref)
    }

    pub(super) fn visit(&self, lines: &[Line<'_>], sink: &mut impl Sink) {
        let of_ports = Vec::from_iter(
            lines
                .iter()
                .filter_map(|line| Some((line, &**self.measurements.get(linked_port(line)?)?))),
        );
        let of_nodes = Vec::from_iter(
            devices(lines).filter_map(|ports| Some((&ports[0], self.of_device(ports)?))),
        );
        for gauge in Gauge::ALL {
            let info = gauge.info();
            let Some(metric) = info.metric else { continue };
            sink.family(metric, Kind::Gauge, &format!("The last reading of: {}.", info.title));
            let is_of_port = matches!(info.owner, Owner::Port | Owner::Module);
            if gauge.comes_with_counters() {
                for line in lines {
                    for value in self.swept_at(line).filter(|it| it.gauge == *gauge) {
                        write(sink, line, is_of_port, value);
                    }
                }
            }
            for (line, measurement) in if is_of_port { &of_ports } else { &of_nodes } {
                for value in measurement.all(*gauge) {
                    write(sink, line, is_of_port, *value);
                }
            }
        }
        sink.family("fabwatch_module_info", Kind::Gauge, "1 for each module, with what it is.");
        for (line, measurement) in &of_ports {
            write_items(sink, &line.row.labels(), measurement, &MODULE_ITEMS);
        }
        sink.family(
            "fabwatch_node_info",
            Kind::Gauge,
            "1 for each switch and adapter, with what it is.",
        );
        for (line, measurement) in &of_nodes {
            write_items(sink, &line.row.labels()[..1], measurement, &NODE_ITEMS);
        }
    }

    fn swept_at(&self, line: &Line<'_>) -> impl Iterator<Item = GaugeValue> {
        let port = linked_port(line);
        let start = self.swept.partition_point(|(it, _)| Some(*it) < port);
        self.swept[start..]
            .iter()
            .take_while(move |(it, _)| Some(*it) == port)
            .map(|(_, value)| *value)
    }
}

fn linked_port(line: &Line<'_>) -> Option<PortId> {
    if let Link::Up(port, _) = line.row.link { Some(port) } else { None }
}

fn write(sink: &mut impl Sink, line: &Line<'_>, is_of_port: bool, value: GaugeValue) {
    let [guid, (_, port)] = line.row.labels();
    let label = value.gauge.info().index.label();
    let index = if label.is_empty() { "" } else { decimal(value.index) };
    let mut labels = [guid, ("port", if is_of_port { port } else { "" }), (label, index)];
    labels.sort_unstable();
    // Prometheus wants base units.
    sink.sample(&labels, value.number() / if value.gauge == Gauge::Bias { 1e3 } else { 1.0 });
}

fn write_items(
    sink: &mut impl Sink,
    place: &[(&str, &str)],
    measurement: &Measurement,
    items: &[(&'static str, Item)],
) {
    let texts = items
        .iter()
        .filter_map(|(label, item)| Some((*label, printable(measurement.text(*item)?))));
    let texts = Vec::from_iter(texts);
    if !texts.is_empty() {
        let mut labels = Vec::from_iter(texts.iter().map(|(label, text)| (*label, &**text)));
        labels.extend(place);
        labels.sort_unstable();
        sink.sample(&labels, true);
    }
}
