//! The series of infiniband_exporter, and of its fork.

use fabwatch_model::{Counter, CounterSet, LinkRate, NodeKind, PortStatus, Speed};

use super::rows::{Link, Row, decimal};
use super::table::{Failures, Line, devices, failures, sum};
use super::{Exposition, names};
use crate::series::Sink;
use crate::{Kind, Value};

pub(super) fn visit(exposition: &Exposition, sink: &mut impl Sink) {
    let (table, shape) = (&exposition.table, &exposition.shape);
    let suffix = if shape.is_once { "-runonce" } else { "" };
    let mut collectors = vec![Summary {
        name: format!("ibnetdiscover{suffix}"),
        now: [table.is_lost.into(), 0],
        ever: [table.losses, 0],
        seconds: table.discovery_seconds,
    }];
    for (is_switch, noun) in [(true, "switch"), (false, "hca")] {
        let settings = shape.collector(is_switch);
        if !settings.is_enabled || table.is_lost {
            continue;
        }
        let side = Side { exposition, is_switch, noun, lines: table.side(is_switch) };
        let name = format!("{noun}{suffix}");
        side.counters(sink);
        if settings.base_metrics {
            side.links(sink);
        }
        side.devices(&name, sink);
        collectors.push(Summary {
            name,
            now: devices(&side.lines).map(failures).fold([0; 2], sum),
            ever: table.failures[usize::from(is_switch)],
            seconds: table.sweep_seconds,
        });
    }
    if shape.chassis && !table.is_lost {
        super::chassis::visit(exposition, sink);
    }
    summarise(exposition, &collectors, sink);
}

struct Summary {
    name: String,
    now: Failures,
    ever: Failures,
    seconds: f64,
}

fn summarise(exposition: &Exposition, collectors: &[Summary], sink: &mut impl Sink) {
    let mut family = |name: &str, kind, help: &str, value: &dyn Fn(&Summary) -> Value| {
        sink.family(&format!("infiniband_exporter_{name}"), kind, help);
        for it in collectors.iter() {
            sink.sample(&[("collector", &it.name)], value(it));
        }
    };
    // The two forms share a family name in OpenMetrics, so only one is served.
    for (which, name) in ["errors", "timeouts"].into_iter().enumerate() {
        if exposition.shape.is_fork {
            let help = format!("Devices with {name}, summed over all sweeps.");
            family(&format!("collect_{name}_total"), Kind::Counter, &help, &|it| {
                it.ever[which].into()
            });
        } else {
            let help = format!("Devices with {name} in the last sweep.");
            family(&format!("collect_{name}"), Kind::Gauge, &help, &|it| it.now[which].into());
        }
    }
    let help = "How long this part of the last sweep took.";
    family("collector_duration_seconds", Kind::Gauge, help, &|it| it.seconds.into());
    if exposition.shape.is_once {
        let time = exposition.time.as_second().unsigned_abs();
        family("last_execution", Kind::Gauge, "The Unix time of the sweep.", &|_| time.into());
    }
}

/// The switches, or all other nodes.
struct Side<'a> {
    exposition: &'a Exposition,
    is_switch: bool,
    noun: &'static str,
    lines: Vec<Line<'a>>,
}

impl Side<'_> {
    fn gauge(&self, name: &str, help: &str, sink: &mut impl Sink) {
        sink.family(&format!("infiniband_{}_{name}", self.noun), Kind::Gauge, help);
    }

    /// The label that only the fork has on most series.
    fn fork_name<'r>(&self, row: &'r Row) -> (&'static str, &'r str) {
        (self.noun, if self.exposition.shape.is_fork { &row.device.name } else { "" })
    }

    fn port_labels<'r>(&self, row: &'r Row) -> [(&'r str, &'r str); 3] {
        let [guid, port] = row.labels();
        [guid, port, self.fork_name(row)]
    }

    fn counters(&self, sink: &mut impl Sink) {
        let (table, shape) = (&self.exposition.table, &self.exposition.shape);
        for counter in Counter::ALL.into_iter().filter(|it| shape.exports(self.is_switch, *it)) {
            let Some(name) = names::compatible(counter, shape.is_fork) else { continue };
            let is_data = CounterSet::DATA.contains(counter);
            let help = format!(
                "The port's {}{}, carried across clears.",
                counter.name(),
                if is_data { " in bytes" } else { "" }
            );
            sink.family(
                &format!("infiniband_{}_port_{name}_total", self.noun),
                Kind::Counter,
                &help,
            );
            #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // 1, 4 or 8.
            let scale = table.technology.units_per_count(counter) as u128;
            let Some(totals) = table.totals.get(counter as usize) else { continue };
            for line in self.lines.iter().filter(|line| line.state.shown.contains(counter)) {
                let total = Value::Whole(u128::from(totals[line.index]) * scale);
                sink.timed(&self.port_labels(line.row), total, line.state.delay_ms);
            }
        }
    }

    fn links(&self, sink: &mut impl Sink) {
        let shape = &self.exposition.shape;
        let rows = || self.lines.iter().map(|line| line.row);
        self.gauge("uplink_info", "Who is, or last was, at the other end of the link.", sink);
        for row in rows() {
            let [guid, port] = row.labels();
            let mut labels = vec![guid, port, (self.noun, &row.device.name)];
            if let Some((peer, number)) = &row.peer {
                let kind = match peer.kind {
                    NodeKind::Switch => "SW",
                    NodeKind::Router => "RT",
                    NodeKind::Host => "CA",
                };
                labels.extend([
                    ("uplink", &*peer.name),
                    ("uplink_guid", &peer.guid),
                    ("uplink_lid", &peer.lid),
                    ("uplink_port", decimal(*number)),
                    ("uplink_type", kind),
                ]);
            }
            sink.sample(&labels, true);
        }

        let start = if self.is_switch || shape.is_fork { "port_" } else { "" };
        type Bytes = fn(LinkRate) -> f64;
        let rates: [(_, _, Bytes); 2] = [
            ("rate", "The link's data rate, as last seen.", LinkRate::data_bytes_per_second),
            ("raw_rate", "The link's signalling rate, as last seen.", raw_bytes_per_second),
        ];
        for (name, help, bytes) in rates {
            self.gauge(&format!("{start}{name}_bytes_per_second"), help, sink);
            // An adapter's rate has no port label, though its planes may share a GUID.
            for ports in devices(&self.lines) {
                for Line { row, .. } in if self.is_switch { ports } else { &ports[..1] } {
                    let mut labels = self.port_labels(row);
                    labels[1].1 = if self.is_switch { labels[1].1 } else { "" };
                    if let Some(rate) = row.rate {
                        sink.sample(&labels, bytes(rate));
                    }
                }
            }
        }

        if self.is_switch && shape.port_state {
            self.gauge("port_state", "1 if the link is up, 0 if it was and is no more.", sink);
            for row in rows() {
                let [guid, port] = row.labels();
                let is_up = matches!(row.link, Link::Up(..));
                sink.sample(&[guid, port, ("switch", &row.device.name)], is_up);
            }
        }
    }

    fn devices(&self, collector: &str, sink: &mut impl Sink) {
        let shape = &self.exposition.shape;
        let settings = shape.collector(self.is_switch);
        let mut collectors = Vec::new();
        if settings.base_metrics {
            collectors.push(collector.to_owned());
            self.gauge("info", "The device's name and LID.", sink);
            for ports in devices(&self.lines) {
                let device = &current(ports).device;
                let labels =
                    [("guid", &*device.guid), ("lid", &device.lid), (self.noun, &device.name)];
                sink.sample(&labels, true);
            }
        }
        if settings.rcv_error_details {
            collectors.push(format!("{collector}-rcv-err"));
        }
        if shape.is_fork {
            self.gauge("up", "1 if the device gave its counters in the last sweep.", sink);
            for ports in devices(&self.lines) {
                let row = current(ports);
                let is_up = ports.iter().any(|line| line.state.status == PortStatus::Ok);
                sink.sample(&[row.labels()[0], self.fork_name(row)], is_up);
            }
        }

        type Measure = fn(&[Line<'_>]) -> Value;
        let gauges: [(_, _, Measure); 3] = [
            ("collect_duration_seconds", "From its first port's reading to its last's.", spread),
            ("collect_error", "1 if a port refused or could not be asked.", |it| {
                failures(it)[0].into()
            }),
            ("collect_timeout", "1 if a port did not answer.", |it| failures(it)[1].into()),
        ];
        for (name, help, value) in gauges {
            self.gauge(name, help, sink);
            for (ports, collector) in
                devices(&self.lines).flat_map(|it| collectors.iter().map(move |name| (it, name)))
            {
                let row = current(ports);
                let labels = [("collector", &**collector), row.labels()[0], self.fork_name(row)];
                sink.sample(&labels, value(ports));
            }
        }
    }
}

/// A port that is down keeps the name and LID that its device had then.
fn current<'a>(ports: &[Line<'a>]) -> &'a Row {
    ports.iter().find(|line| matches!(line.row.link, Link::Up(..))).unwrap_or(&ports[0]).row
}

fn spread(ports: &[Line<'_>]) -> Value {
    let read = ports.iter().filter(|line| line.state.status == PortStatus::Ok);
    let delays = read.map(|line| line.state.delay_ms);
    (f64::from(delays.clone().max().unwrap_or(0) - delays.min().unwrap_or(0)) / 1e3).into()
}

/// From HDR on, infiniband_exporter gives the data rate here too.
fn raw_bytes_per_second(rate: LinkRate) -> f64 {
    match rate.speed {
        Speed::Hdr | Speed::Ndr | Speed::Xdr => rate.data_bytes_per_second(),
        _ => rate.wire_bits_per_second() / 8.0,
    }
}
