//! What the fabric's own counters saw of the probe.

use std::collections::BTreeSet;

use fabwatch_model::text::counted;
use fabwatch_model::{Counter, Finding, FindingKind, PortId, Snapshot};

use super::RailContext;
use crate::{Rail, RouteMap};

#[derive(Debug)]
pub struct Swept<'a> {
    pub route_map: &'a RouteMap<'a>,
    /// Its rises span the probe.
    pub snapshot: &'a Snapshot,
    /// What `check` makes of it.
    pub findings: &'a [Finding],
}

impl Swept<'_> {
    /// Whether the rail's traffic went through this fabric, and not over Ethernet beside it.
    pub(super) fn carried(&self, rail: &Rail, notes: &mut Vec<String>) -> bool {
        let mut sent = vec![0.0; rail.ends.len()];
        for (direction, flow) in rail.results.flows() {
            sent[direction.from] += flow.bytes as f64;
        }
        let ports = self.route_map.locate(&rail.ends);
        let saw = |(port, sent): (&Option<PortId>, f64)| {
            if sent == 0.0 {
                return None;
            }
            let sample = self.snapshot.sample((*port)?);
            Some(sample.rate(Counter::XmitData)? * sample.seconds(Counter::XmitData)? >= sent / 2.0)
        };
        let verdicts = Vec::from_iter(ports.iter().zip(sent).filter_map(saw));
        let missed = verdicts.iter().filter(|saw| !**saw).count();
        let over =
            rail.adapter.as_ref().map(|adapter| format!(" over {adapter}")).unwrap_or_default();
        if ports.iter().all(Option::is_none) {
            notes.push(format!("No link is named{over}: the hosts were not found on the fabric, each with one port."));
        } else if 2 * missed > verdicts.len() {
            notes.push(format!("No link is named{over}: the fabric's counters show that the traffic took another network."));
        } else {
            return true;
        }
        false
    }

    /// Those about the health of a crossed link. Congestion is the probe's own doing.
    pub(super) fn findings_on(&self, crossed: &BTreeSet<PortId>) -> Vec<Finding> {
        use FindingKind::{BadCable, LinkDegraded, LinkFlapping, LinkNotActive};
        let matters = |finding: &&Finding| {
            matches!(finding.kind, BadCable | LinkFlapping | LinkNotActive | LinkDegraded)
                && finding.ports.iter().any(|port| crossed.contains(port))
        };
        let adopt = |finding: &Finding| Finding {
            summary: format!("{} It is on the probe's paths.", finding.summary),
            ..finding.clone()
        };
        self.findings.iter().filter(matters).map(adopt).collect()
    }
}

/// Adds the ports that the rail's tests crossed, and says if some are unknown.
pub(super) fn add_crossed(
    context: &RailContext<'_>,
    crossed: &mut BTreeSet<PortId>,
) -> Option<String> {
    let (paths, pairs) = (&context.paths, &context.rail.results.pairs);
    paths.prepare(pairs.keys().flat_map(|pair| pair.directions()));
    let mut senders =
        BTreeSet::from_iter((0..context.rail.ends.len()).filter_map(|host| paths.port(host)));
    let mut unknown = 0_usize;
    for pair in pairs.keys() {
        let routes = pair.directions().map(|direction| paths.trunks(direction));
        unknown += usize::from(routes.contains(&None));
        senders.extend(routes.into_iter().flatten().flatten());
    }
    if unknown > 0 {
        // Any of them may have been crossed.
        let topology = paths.topology()?;
        let is_switch = |port| topology.node_of(port).is_switch();
        senders.extend(
            topology
                .ports()
                .filter(|(id, port)| is_switch(*id) && port.peer.is_some_and(is_switch))
                .map(|(id, _)| id),
        );
    }
    crossed.extend(senders.into_iter().flat_map(|port| paths.cable(port)));
    (unknown > 0).then(|| {
        format!(
            "The routes of {}{} are unknown or adaptive, so no link is blamed for their speed, and errors on any link between switches are reported.",
            counted(unknown, "pair"),
            context.over()
        )
    })
}
