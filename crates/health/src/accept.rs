//! Whether each link has shown itself fit for service.

use std::time::Duration;

use fabwatch_model::{
    Acceptance, Assessment, Counter, Doubt, Finding, FindingKind, LinkRate, LinkVerdict,
    Observation, PortId, PortKey, PortStatus, Sample, Severity, Snapshot, Subject, Topology,
    host_list,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::concern::Concern;
use crate::{Limits, Policy};

/// Those of them that a port has are held to the bit error rate.
const BIT_ERRORS: [Counter; 4] = [
    Counter::SymbolErrors,
    Counter::RcvErrors,
    Counter::UncorrectableErrors,
    Counter::FmConfigErrors,
];
/// In both directions together. Management packets alone come to far less.
const BYTES_OF_A_LOADED_LINK: f64 = 1e8;

/// Gives a verdict on the links of `ports`, or on every cable if there are none, and keeps in
/// `assessment` only what bears on them.
pub(crate) fn accept(
    snapshot: &Snapshot,
    policy: &Policy,
    ports: &[PortId],
    assessment: &mut Assessment,
) {
    let (topology, limits) = (&*snapshot.topology, &policy.limits);
    let far = |port: PortId| topology.port(port).far();
    let asked: FxHashSet<PortId> =
        ports.iter().flat_map(|port| [Some(*port), far(*port)]).flatten().collect();
    let is_asked = |port: &PortId| asked.is_empty() || asked.contains(port);
    let mut adapters = ports.to_vec();
    adapters.retain(|port| topology.node_of(*port).is_adapter());
    let names = ports.iter().filter_map(|port| topology.node_of(*port).host_name());
    let names = names.chain(policy.absent_from_acceptance.iter().map(String::as_str));
    let mut concern = Concern::new(topology, names, adapters);
    let is_of_asked_switch = |finding: &Finding| {
        let Subject::Switch { guid } = finding.subject else { return false };
        let agent = topology.find_port(PortKey { guid, port: 0 });
        finding.kind == FindingKind::LinkMissing
            && agent.is_some_and(|agent| topology.ports_of_agent(agent).all(|port| is_asked(&port)))
    };
    // A load test congests the fabric on purpose, and old totals say nothing of this watch.
    assessment.findings.retain(|finding| {
        finding.kind != FindingKind::Congestion
            && !is_old(finding)
            && (asked.is_empty()
                || finding.ports.iter().any(is_asked)
                || concern.is_lacking(finding)
                || is_of_asked_switch(finding))
    });
    assessment.findings.extend(absent_nodes(&policy.absent_from_acceptance));
    let mut faults: FxHashMap<PortId, &Finding> = FxHashMap::default();
    let silenced = assessment.silenced.iter().map(|silenced| &silenced.finding);
    for finding in
        assessment.findings.iter().chain(silenced).filter(|finding| fails_its_links(finding))
    {
        for port in &finding.ports {
            faults.entry(*port).or_insert(finding);
        }
    }

    let is_cable = |(a, b): &(PortId, PortId)| {
        !topology.node_of(*a).is_aggregation_node() && !topology.node_of(*b).is_aggregation_node()
    };
    let linked = topology.sorted_links().into_iter().filter(is_cable).map(|(a, b)| (a, Some(b)));
    // A link that has gone down, has a silent end, or was asked about and is not there.
    let mut seen = FxHashSet::default();
    let unlinked = topology.ports().filter(|(id, port)| {
        port.peer.is_none()
            && port.number > 0
            && (port.far_end_silent || port.last_peer.is_some() || asked.contains(id))
    });
    let unlinked = unlinked.map(|(id, port)| (id, port.last_peer)).filter(|(id, far)| {
        seen.insert(*id);
        far.is_none_or(|far| far == *id || !seen.contains(&far))
    });
    let judge = |(near, far): (PortId, Option<PortId>)| {
        let fault = [Some(near), far].into_iter().flatten().find_map(|port| faults.get(&port));
        let verdict = match (fault, far) {
            (Some(finding), _) => LinkVerdict::Fail(finding.kind),
            _ if !topology.port(near).is_linked() => LinkVerdict::Fail(FindingKind::LinkNotActive),
            (None, None) => LinkVerdict::TooEarly(Doubt::NotWatched),
            (None, Some(far)) => watch(
                [near, far].map(|port| snapshot.sample(port)),
                topology.link_rate(near),
                limits,
            ),
        };
        Acceptance { near, far, verdict }
    };
    let mut links =
        Vec::from_iter(linked.chain(unlinked).filter(|(near, _)| is_asked(near)).map(judge));
    let mut listed =
        FxHashSet::from_iter(links.iter().flat_map(|it| it.far.into_iter().chain([it.near])));
    for finding in &assessment.findings {
        for near in missing_links(topology, finding) {
            if listed.insert(near) {
                links.push(Acceptance {
                    near,
                    far: None,
                    verdict: LinkVerdict::Fail(finding.kind),
                });
            }
        }
    }
    assessment.acceptance = Some(links);
    assessment.settle();
}

fn absent_nodes(names: &[String]) -> Option<Finding> {
    if names.is_empty() {
        return None;
    }
    let list = host_list::compress(names.iter().map(String::as_str));
    let subject = Subject::Host { name: list.clone() };
    Some(Finding {
        summary: format!(
            "No node on the fabric has the name of {list}, so its links are not accepted."
        ),
        advice: "Check the name, and that the node is on and its ports are up.".to_owned(),
        evidence: Observation::FewLinks { hosts: list, links: 0, usual_links: 1 }.into(),
        ..Finding::new(FindingKind::HostMissing, Severity::Critical, subject)
    })
}

/// One empty port for each link that `finding` says is not there.
fn missing_links(topology: &Topology, finding: &Finding) -> Vec<PortId> {
    let mut empty = finding.ports.clone();
    empty.retain(|port| topology.port(*port).number > 0 && !topology.port(*port).is_linked());
    match &finding.evidence.observed {
        _ if finding.kind == FindingKind::Miscabled => empty.clear(),
        Observation::Design(evidence) if !evidence.hosts.is_empty() => {}
        // Both ends of an uplink are named.
        Observation::Design(evidence) => {
            empty.retain(|port| !evidence.far_switches.contains(&topology.node_of(*port).guid));
        }
        Observation::MissingCables { planned, .. } => empty.truncate(planned.len()),
        _ => empty.clear(),
    }
    empty
}

fn is_old(finding: &Finding) -> bool {
    finding.evidence.observed.is_lifetime_total() && finding.evidence.also.is_empty()
}

fn fails_its_links(finding: &Finding) -> bool {
    use FindingKind::*;

    if let (SlowLink, Observation::Probe(probe)) = (finding.kind, &finding.evidence.observed) {
        return probe.other_links_in_doubt == Some(0);
    }
    !is_old(finding)
        && matches!(
            finding.kind,
            BadCable
                | LinkMarginal
                | ModuleAlarm
                | LinkMisconfigured
                | PcieDegraded
                | LinkFlapping
                | LinkNotActive
                | LinkDegraded
                | Miscabled
                | LinkUnexpected
        )
}

/// The verdict on a link that has no finding.
fn watch(ends: [Sample; 2], rate: Option<LinkRate>, limits: &Limits) -> LinkVerdict {
    let doubt = LinkVerdict::TooEarly;
    let seconds = ends
        .each_ref()
        .map(|end| end.seconds(Counter::RcvErrors).filter(|_| end.status == PortStatus::Ok));
    let (Some(rate), [Some(a), Some(b)]) = (rate, seconds) else { return doubt(Doubt::NotWatched) };
    let watched = || BIT_ERRORS.into_iter().chain([Counter::LinkDowned]);
    if ends.iter().any(|end| watched().any(|counter| end.saturated.contains(counter))) {
        return doubt(Doubt::CounterSaturated);
    }
    let has_restarted = |end: &Sample| {
        watched().any(|counter| (end.cleared | end.rejected).contains(counter))
            || end.rise(Counter::LinkDowned) > Some(0)
    };
    if ends.iter().any(|end| end.has_restarted() || has_restarted(end)) {
        return doubt(Doubt::Restarted);
    }
    let errors =
        |end: &Sample| BIT_ERRORS.into_iter().filter_map(|counter| end.rise(counter)).max();
    let errors = ends.iter().filter_map(errors).max().unwrap_or(0);
    let needed = (most_expected(errors) / limits.errors_allowed_per_second(rate))
        .max(limits.seconds_for_acceptance(rate));
    if a.min(b) < needed {
        return doubt(Doubt::TooShort(
            Duration::try_from_secs_f64(needed.ceil()).unwrap_or(Duration::MAX),
        ));
    }
    // A narrow data counter that is full cannot show that the link was idle.
    let sent = |end: &Sample| match end.rise(Counter::XmitData) {
        Some(rise) if !end.saturated.contains(Counter::XmitData) => {
            rise as f64 * end.technology.units_per_count(Counter::XmitData)
        }
        _ => f64::INFINITY,
    };
    if sent(&ends[0]) + sent(&ends[1]) < BYTES_OF_A_LOADED_LINK {
        doubt(Doubt::Idle)
    } else {
        LinkVerdict::Pass
    }
}

/// The largest mean that could have given so few `errors`, with 95% confidence: 3 for none. It is
/// Wilson and Hilferty's form of the Poisson bound.
fn most_expected(errors: u64) -> f64 {
    let k = errors as f64 + 1.0;
    (k * (1.0 - 1.0 / (9.0 * k) + 1.645 / (3.0 * k.sqrt())).powi(3)).max(3.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_agrees_with_the_poisson_table() {
        for (errors, exact) in [(0, 2.996), (1, 4.744), (5, 10.513), (100, 118.079)] {
            assert!((most_expected(errors) / exact - 1.0).abs() < 0.005, "{errors}");
        }
    }
}
