//! What infiniband_exporter does not say about a port. The labels are the same, for joins.

use fabwatch_model::{Counter, LinkState, PortStatus};

use super::rows::Link;
use super::{Exposition, names};
use crate::Kind;
use crate::series::Sink;

pub(super) fn visit(exposition: &Exposition, sink: &mut impl Sink) {
    let (table, shape) = (&exposition.table, &exposition.shape);
    let sides =
        [true, false].into_iter().filter(|is_switch| shape.collector(*is_switch).is_enabled);
    let lines = Vec::from_iter(sides.flat_map(|is_switch| table.side(is_switch)));

    for counter in Counter::ALL.into_iter().filter(|it| names::compatible(*it, false).is_none()) {
        let help = format!("The port's {}, carried across clears.", counter.name());
        sink.family(&format!("fabwatch_port_{}_total", counter.name()), Kind::Counter, &help);
        for line in lines.iter().filter(|line| line.state.shown.contains(counter)) {
            if shape.exports(line.row.is_switch(), counter) {
                let total = table.totals[counter as usize][line.index];
                sink.timed(&line.row.labels(), total.into(), line.state.delay_ms);
            }
        }
    }

    let help = "The link is 1 down, 2 in Initialize, 3 Armed, 4 Active, or 0 beyond a break.";
    sink.family("fabwatch_port_state", Kind::Gauge, help);
    for line in &lines {
        let state: u64 = match line.row.link {
            Link::OutOfSight => 0,
            Link::Down | Link::Up(_, LinkState::Down) => 1,
            Link::Up(_, LinkState::Initialize) => 2,
            Link::Up(_, LinkState::Armed) => 3,
            Link::Up(_, LinkState::Active) => 4,
        };
        sink.sample(&line.row.labels(), state);
    }

    let help = "The share of the last interval in which the port had data but could not send.";
    sink.family("fabwatch_port_stalled_ratio", Kind::Gauge, help);
    if shape.counters.contains(Counter::XmitWait) {
        for line in lines.iter() {
            if let Some(share) = line.state.stalled {
                // More digits would be noise, which compresses badly.
                sink.timed(
                    &line.row.labels(),
                    ((share * 1e4).round() / 1e4).into(),
                    line.state.delay_ms,
                );
            }
        }
    }

    table.gauges.visit(&lines, sink);

    sink.family("fabwatch_port_unread", Kind::Gauge, "1 for each linked port that was not read.");
    for line in lines.iter().filter(|line| line.state.status != PortStatus::NotLinked) {
        if let ([guid, port], Some(reason)) = (line.row.labels(), line.state.status.reason()) {
            sink.sample(&[guid, port, ("reason", reason)], true);
        }
    }

    let help = "1 for each counter that is stuck at its maximum, and so shows nothing new.";
    sink.family("fabwatch_port_saturated", Kind::Gauge, help);
    for line in &lines {
        let [guid, port] = line.row.labels();
        for counter in (line.state.saturated & shape.counters).iter() {
            sink.sample(&[("counter", counter.name()), guid, port], true);
        }
    }
}
