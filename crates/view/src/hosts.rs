//! Each host's own verdict, by which a scheduler drains it. Only its own adapters and links count,
//! and the routes to it: a missing uplink or congestion would drain hosts that can still work.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabwatch_model::text::{excerpt, printable};
use fabwatch_model::{
    FindingKind, FindingRecord, Host, Hosts, InactiveState, LinkState, Observation, PortId,
    PortStatus, Topology, Verdict,
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::SweepView;

const FAULTS_NAMED: usize = 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostVerdict {
    pub name: String,
    pub status: Verdict,
    /// Those that are Active, and those that it should have.
    pub links: usize,
    pub expected_links: usize,
    /// What is wrong, in a few words; empty if nothing is.
    pub reason: String,
    #[serde(skip)]
    pub(crate) findings: Vec<Arc<FindingRecord>>,
}

impl HostVerdict {
    /// `gpu005: 7 of 8 links; mlx5_3 (leaf3 1/3/1) down since 03:12`
    pub fn line(&self) -> String {
        let reason =
            if self.reason.is_empty() { String::new() } else { format!("; {}", self.reason) };
        printable(&format!(
            "{}: {} of {} links{reason}",
            self.name, self.links, self.expected_links
        ))
        .into_owned()
    }
}

/// In a few words, if it is a fault of the hosts that it names.
fn fault(record: &FindingRecord) -> Option<&'static str> {
    use FindingKind::*;
    let observed = &record.evidence.observed;
    // Old errors may be those of a cable that has been replaced.
    let kind = match record.evidence.also.keys().next() {
        _ if !observed.is_lifetime_total() && record.kind != NodeRebooted => record.kind,
        other => *other.filter(|it| !record.evidence.also[*it].is_lifetime_total())?,
    };
    Some(match kind {
        LinkNotActive if matches!(observed, Observation::Inactive { state, .. } if *state != InactiveState::Down) => {
            "not Active"
        }
        LinkNotActive => "down",
        LinkMissing | HostMissing | SwitchMissing => "missing",
        PlaneDown => "lacks a plane",
        Miscabled => "miscabled",
        BadCable => "has errors",
        LinkFlapping => "flapping",
        LinkDegraded => "slow",
        LinkMarginal => "marginal",
        ModuleAlarm => "module alarm",
        PcieDegraded => "PCIe degraded",
        NodeSilent => "silent",
        RouteBroken => "route broken",
        DuplicateGuid | DuplicateLid => "bad address",
        LidMissing => "no LID",
        LinkMisconfigured | WrongManager | BroadcastUnjoinable => "misconfigured",
        PartitionMismatch if matches!(observed, Observation::Setting { .. }) => "misconfigured",
        _ => return None,
    })
}

/// `mlx5_3 (leaf3 1/3/1) down since 03:12`
fn describe(topology: &Topology, ports: &[PortId], record: &FindingRecord) -> String {
    let is_named = |port: PortId| record.ports.iter().any(|it| it.key() == topology.key_of(port));
    let named = Vec::from_iter(
        ports.iter().filter(|it| is_named(**it) || topology.port(**it).far().is_some_and(is_named)),
    );
    let rail = |port: &&PortId| topology.node_of(**port).rail().unwrap_or("adapter");
    let what = match (&record.evidence.observed, &named[..]) {
        (Observation::Design(design), _) if !design.rails.is_empty() => design.rails.join(","),
        (_, [port]) => {
            let place = topology.port(**port).far().map(|far| {
                let label = topology.panel_label(far).map_or_else(
                    || format!("port {}", topology.port(far).number),
                    |it| it.to_string(),
                );
                format!(" ({} {label})", topology.label(topology.node_of(far)))
            });
            format!("{}{}", rail(port), place.unwrap_or_default())
        }
        (_, [_, _] | [_, _, _]) => Vec::from_iter(named.iter().map(rail)).join(","),
        _ => "links".to_owned(),
    };
    let since = record.life.map(|life| {
        let is_recent = life.last_seen.duration_since(life.opened).as_hours() < 20;
        format!(
            " since {}",
            life.opened.to_zoned(TimeZone::system()).strftime(if is_recent { "%R" } else { "%F" })
        )
    });
    format!("{} {}{}", excerpt(&what), fault(record).unwrap_or_default(), since.unwrap_or_default())
}

impl SweepView {
    /// By [`Hosts::key`], with the hosts that only a finding knows.
    pub(crate) fn host_verdicts(&self) -> &BTreeMap<String, HostVerdict> {
        self.hosts.get_or_init(|| {
            // A host that is out of service has its alerts quietened, and must still know when it is well.
            let idle = self
                .status
                .silenced
                .iter()
                .filter(|it| it.silence.as_ref().is_some_and(|note| note.until.is_none()));
            let mut faults: BTreeMap<String, (&str, Vec<Arc<FindingRecord>>)> = BTreeMap::new();
            for record in self.status.findings.iter().chain(idle).filter(|it| fault(it).is_some()) {
                for host in &record.hosts {
                    faults
                        .entry(Hosts::key(host))
                        .or_insert((host, Vec::new()))
                        .1
                        .push(Arc::clone(record));
                }
            }
            let (hosts, mut verdicts) = (Hosts::new(self.topology()), BTreeMap::new());
            for host in hosts.iter() {
                let key = Hosts::key(host.name);
                let findings = faults.remove(&key).unwrap_or_default().1;
                verdicts.insert(key, self.judge_host(host, &hosts.ports(host.name), findings));
            }
            for (key, (name, findings)) in faults {
                verdicts.insert(
                    key,
                    self.judge_host(&Host { name, adapters: Vec::new() }, &[], findings),
                );
            }
            verdicts
        })
    }

    fn judge_host(
        &self,
        host: &Host<'_>,
        ports: &[PortId],
        mut findings: Vec<Arc<FindingRecord>>,
    ) -> HostVerdict {
        let topology = self.topology();
        findings.sort_by_key(|record| std::cmp::Reverse(record.severity));
        // The planes of one port are one link.
        let cables = Vec::from_iter(ports.chunk_by(|a, b| topology.share_an_address(*a, *b)));
        let is_active = |port: &PortId| {
            topology.port(*port).is_linked()
                && topology.port(*port).state.is_none_or(|it| it == LinkState::Active)
        };
        let links = cables.iter().filter(|planes| planes.iter().any(is_active)).count();
        let usual = |record: &Arc<FindingRecord>| match &record.evidence.observed {
            Observation::Design(design) if record.kind != FindingKind::Miscabled => {
                design.usual_links.or(Some(cables.len() + design.rails.len()))
            }
            Observation::FewLinks { usual_links, .. } => Some(*usual_links),
            _ => None,
        };
        let mut reasons = Vec::from_iter(
            findings.iter().take(FAULTS_NAMED).map(|it| describe(topology, ports, it)),
        );
        if findings.len() > FAULTS_NAMED {
            reasons.push(format!("{} more", findings.len() - FAULTS_NAMED));
        }
        let is_read = |port: &PortId| {
            self.snapshot.readings.is_empty() || self.snapshot.status(*port) == PortStatus::Ok
        };
        let status = match findings.first() {
            Some(worst) => worst.severity.into(),
            None if links > 0
                && (self.status.verdict != Verdict::Unknown || ports.iter().any(is_read)) =>
            {
                Verdict::Ok
            }
            None => {
                reasons.push(if links == 0 { "out of sight" } else { "not read" }.to_owned());
                Verdict::Unknown
            }
        };
        let expected_links = findings.iter().filter_map(usual).fold(cables.len(), usize::max);
        HostVerdict {
            name: host.name.to_owned(),
            status,
            links,
            expected_links,
            reason: reasons.join("; "),
            findings,
        }
    }
}
