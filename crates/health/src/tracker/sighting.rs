//! One sweep's word on a tracked finding, and what makes two such words the same finding.

use fabwatch_model::{Finding, FindingKind, Hosts, Observation, Severity, Subject, Topology};

/// The key of the outage of many hosts at once.
pub(super) const MANY_HOSTS: &str = "hosts";

#[derive(Debug, Clone)]
pub(super) struct Sighting<'a> {
    /// The finding's id, or [`outage_key`] for the stages of an outage.
    pub(super) key: String,
    pub(super) finding: &'a Finding,
    /// It is a lesser problem within `finding`: enough to keep its own finding open, not to open one.
    pub(super) is_mention: bool,
}

impl<'a> Sighting<'a> {
    pub(super) fn all_in(topology: &Topology, finding: &'a Finding) -> Vec<Self> {
        let sighting = |kind, observed: &Observation, is_mention| {
            let is_stage =
                matches!(
                    kind,
                    FindingKind::NodeSilent
                        | FindingKind::LinkNotActive
                        | FindingKind::NodeRebooted
                        | FindingKind::HostMissing
                ) && !matches!(observed, Observation::FewLinks { .. } | Observation::Design(_));
            let outage = if is_stage { outage_key(topology, finding) } else { None };
            let key =
                outage.unwrap_or_else(|| finding.subject.id(kind, observed.is_lifetime_total()));
            Self { key, finding, is_mention }
        };
        let mut all = vec![sighting(finding.kind, &finding.evidence.observed, false)];
        for (kind, observed) in &finding.evidence.also {
            all.push(sighting(*kind, observed, true));
        }
        all
    }

    /// A restart is over, while whatever else its node shows is not.
    pub(super) fn rank(&self) -> (bool, Severity, bool) {
        (!self.is_mention, self.finding.severity, self.finding.kind != FindingKind::NodeRebooted)
    }

    /// A counter that rose is proof. A state may be a passing one, and must be seen twice.
    pub(super) fn is_proof(&self) -> bool {
        match self.finding.kind {
            FindingKind::BadCable | FindingKind::NodeRebooted => true,
            // After one drop, the link may simply be down.
            FindingKind::LinkFlapping => self.finding.severity == Severity::Critical,
            _ => false,
        }
    }

    /// The mean time between its errors or drops.
    pub(super) fn gap(&self) -> Option<f64> {
        let (_, count, seconds) = self.finding.evidence.observed.counted()?;
        if count < 2 { None } else { Some(seconds? / count as f64) }
    }
}

/// A node that restarts falls silent, loses its links, gets them back one by one, and shows reset
/// counters. All of that is tracked as one finding, under the key of its host or its switch.
pub(super) fn outage_key(topology: &Topology, finding: &Finding) -> Option<String> {
    match &finding.subject {
        _ if matches!(finding.evidence.observed, Observation::ManyHosts { .. }) => {
            Some(MANY_HOSTS.to_owned())
        }
        Subject::Switch { guid } => Some(format!("switch:{guid}")),
        Subject::Host { name } => Some(host_key(name)),
        Subject::Cable(_) => {
            let mut nodes = finding.ports.iter().map(|port| topology.node_of(*port));
            nodes.find_map(|node| node.host_name()).map(host_key)
        }
        _ => None,
    }
}

pub(super) fn host_key(host: &str) -> String {
    format!("host:{}", Hosts::key(host))
}
