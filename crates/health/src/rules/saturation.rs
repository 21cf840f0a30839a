//! Counters that are stuck at their maximum, and so can show nothing new.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Counter, CounterSet, Finding, FindingKind, Observation, PortId, Sample, SaturatedPort,
    Severity, Subject, Topology,
};

use crate::rules::errors;

/// Those whose rise would be a fault. Others, such as relay errors, fill up on healthy fabrics.
pub(crate) fn blinding(sample: &Sample) -> Option<CounterSet> {
    if sample.saturated.is_empty() {
        return None;
    }
    let watched: CounterSet = errors::physical(sample.technology)
        .iter()
        .map(|physical| physical.counter)
        .chain([Counter::LinkDowned, Counter::XmitDiscards])
        .collect();
    Some((sample.saturated - sample.unread) & watched).filter(|counters| !counters.is_empty())
}

/// One finding for the whole fabric, since one command cures it.
pub(crate) fn finding(topology: &Topology, saturated: &[(PortId, CounterSet)]) -> Option<Finding> {
    let names = |counters: CounterSet| counters.iter().map(Counter::name).collect::<Vec<_>>();
    let all = saturated.iter().map(|(_, counters)| *counters).reduce(|all, more| all | more)?;
    let place = if let [(port, _)] = saturated {
        topology.port_label(*port)
    } else {
        counted(saturated.len(), "port")
    };
    let by_port = saturated.iter().map(|(port, counters)| SaturatedPort {
        guid: topology.node_of(*port).guid,
        port: topology.port(*port).number,
        counters: counters.iter().collect(),
    });
    Some(Finding {
        ports: saturated.iter().map(|(port, _)| *port).collect(),
        summary: format!("Error counters are stuck at their maximum on {place}, so new errors there cannot be seen: {}.", names(all).join(", ")),
        advice: "Keep the totals with `fabwatch sweep --format json`, then clear the full counters with `fabwatch sweep --clear-at 1`. Other tools will see them fall.".to_owned(),
        evidence: Observation::Saturated { saturated: by_port.collect() }.into(),
        ..Finding::new(FindingKind::CounterSaturated, Severity::Warning, Subject::Fabric)
    })
}
