//! Traffic for one host fills many links on its way there, and each is a root. The cause is one.

use std::collections::BTreeMap;

use fabwatch_model::host_list;
use fabwatch_model::text::counted;
use fabwatch_model::{CongestionCause, Finding, Hosts, Observation, PortId, Subject, Topology};
use rustc_hash::FxHashSet;

/// Joins the findings that have the same cause at the same host.
pub(super) fn merge(topology: &Topology, findings: Vec<Finding>) -> Vec<Finding> {
    let (mut kept, mut groups) = (Vec::new(), BTreeMap::<_, Vec<Finding>>::new());
    for mut finding in findings {
        let (Observation::Congestion { cause, .. }, &[.., exit, adapter]) =
            (&finding.evidence.observed, &finding.ports[..])
        else {
            continue;
        };
        if !matches!(cause, CongestionCause::Incast | CongestionCause::SlowReceiver) {
            kept.push(finding);
            continue;
        }
        let host = topology.node_of(adapter).host_name().map(Hosts::key).ok_or(adapter);
        let is_incast = *cause == CongestionCause::Incast;
        // The root may move from link to link, while the host stays.
        finding.subject = Subject::Port(topology.key_of(exit));
        groups.entry((is_incast, host)).or_default().push(finding);
    }
    let mut joined = Vec::new();
    for ((is_incast, host), mut group) in groups {
        // Between two rails, the same senders may fill an uplink before they reach the host.
        if is_incast && group.len() > 1 {
            let senders =
                FxHashSet::from_iter(group.iter().flat_map(|it| waiting_hosts(topology, it)));
            group.extend(kept.extract_if(.., |it| {
                let own = waiting_hosts(topology, it);
                is_crowded_uplink(it)
                    && !own.is_empty()
                    && own.iter().all(|host| senders.contains(host))
            }));
        }
        joined.extend(join(topology, host.ok(), group));
    }
    kept.extend(joined);
    kept
}

fn is_crowded_uplink(finding: &Finding) -> bool {
    matches!(
        finding.evidence.observed,
        Observation::Congestion { cause: CongestionCause::CrowdedUplink, .. }
    )
}

fn waiting_hosts<'a>(topology: &'a Topology, finding: &Finding) -> Vec<&'a str> {
    finding.victims.iter().filter_map(|port| topology.node_of(*port).host_name()).collect()
}

/// The worst root speaks for all.
fn join(topology: &Topology, host: Option<String>, mut group: Vec<Finding>) -> Option<Finding> {
    let rank = |it: &Finding| (!is_crowded_uplink(it), it.severity);
    group.sort_by(|a, b| rank(a).cmp(&rank(b)).then(a.weight.total_cmp(&b.weight)));
    let mut worst = group.pop()?;
    if group.is_empty() {
        return Some(worst);
    }
    if let Some(name) = host
        && group.iter().any(|other| other.subject != worst.subject)
    {
        worst.subject = Subject::Host { name };
    }
    let mut named = FxHashSet::from_iter(worst.ports.iter().copied());
    let mut waiting = FxHashSet::from_iter(worst.victims.iter().copied());
    let (mut more_discards, mut has_bursts) = (0, false);
    for other in group.iter().rev() {
        for link in other.ports.chunks(2).filter(|link| named.insert(link[0])) {
            worst.ports.extend(link);
        }
        worst.victims.extend(other.victims.iter().filter(|port| waiting.insert(**port)));
        worst.weight += other.weight;
        worst.severity = worst.severity.max(other.severity);
        if let Observation::Congestion { discards, is_bursty, .. } = other.evidence.observed {
            more_discards += discards;
            has_bursts |= is_bursty;
        }
    }
    worst.summary += &format!(
        " The same holds for {} on the way to that host, and {} wait in all.",
        counted(group.len(), "more link"),
        counted(worst.victims.len(), "port")
    );
    if let Observation::Congestion { victims, waiting_hosts, discards, is_bursty, .. } =
        &mut worst.evidence.observed
    {
        let host_at = |port: &PortId| topology.node_of(*port).host_name();
        let hosts = host_list::compress(worst.victims.iter().filter_map(host_at));
        *victims = worst.victims.len();
        *waiting_hosts = (!hosts.is_empty()).then_some(hosts);
        *discards += more_discards;
        *is_bursty |= has_bursts;
    }
    Some(worst)
}
