//! Names the ports of an Omni-Path sweep that need a look, for a log. The table shows them itself.

use fabwatch_model::{Counter, CounterSet, PortId, Snapshot, Technology};

/// At most `limit` lines, and one more that counts the rest.
pub fn of(snapshot: &Snapshot, limit: usize) -> Vec<String> {
    let topology = &*snapshot.topology;
    if topology.technology != Technology::OmniPath {
        return Vec::new();
    }
    let names = |set: CounterSet| Vec::from_iter(set.iter().map(Counter::name)).join(", ");
    let trouble = |port: PortId| {
        let reading = snapshot.readings.get(port.index())?;
        let cleared = snapshot.sample(port).cleared;
        let trouble = match reading.status.reason() {
            Some(reason) if reading.status.is_no_response() => format!("no response ({reason})"),
            None if !reading.unread.is_empty() => "its error counters could not be read".to_owned(),
            None if reading.has_failed_clear() => {
                format!("it did not confirm the clearing of {}", names(reading.clear_sent))
            }
            None if !cleared.is_empty() => format!("someone else cleared {}", names(cleared)),
            _ => return None,
        };
        let (node, number) = (topology.label(topology.node_of(port)), topology.port(port).number);
        Some(format!("{node} port {number}: {trouble}"))
    };
    let mut troubles = topology.ports().filter_map(|(port, _)| trouble(port));
    let mut lines = Vec::from_iter(troubles.by_ref().take(limit));
    let more = troubles.count();
    if more > 0 && limit > 0 {
        lines.push(format!("and {more} more; --log-failures names them"));
    }
    lines
}
