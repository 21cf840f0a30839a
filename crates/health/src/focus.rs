//! Is it the fabric? Narrows a report to the links that some hosts use among themselves.

use std::collections::BTreeMap;

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{
    Assessment, Counter, Finding, FindingKind, Hosts, NodeId, Observation, PortId, PortStatus,
    RouteEnd, RouteEvidence, Routes, Scope, Severity, Snapshot, Subject, Topology, host_list,
};
use rustc_hash::FxHashSet;

use crate::concern::Concern;
use crate::reach::{self, Sides};

/// Past this many routes, every shortest path is taken in place of the forwarding tables.
const MAX_ROUTES: usize = 1_000_000;
/// Each costs two searches of the whole fabric; further ones are taken to concern the hosts.
const TRUNKS_TRACED: usize = 256;
/// A host lacks a link if this share of the hosts have more.
const HOSTS_AGREEING: f64 = 0.75;

#[derive(Debug, thiserror::Error)]
#[error(
    "none of {hosts} is on this fabric; `fabwatch topology` shows what its adapters are called, and --node-name-map gives them their hosts' names"
)]
pub struct NoSuchHosts {
    hosts: String,
}

/// Some hosts, and their ports in one topology.
#[derive(Debug)]
pub struct Focus<'a> {
    topology: &'a Topology,
    hosts: Vec<(&'a str, Vec<PortId>)>,
    unnamed_adapters: usize,
}

impl<'a> Focus<'a> {
    pub fn new(topology: &'a Topology, names: &'a [String]) -> Result<Self, NoSuchHosts> {
        let focus = Self::of_any(topology, names);
        if focus.ports().next().is_none() {
            let hosts = excerpt(&host_list::compress(names.iter().map(String::as_str)));
            return Err(NoSuchHosts { hosts });
        }
        Ok(focus)
    }

    /// Even if none of them is on the fabric.
    pub(crate) fn of_any(topology: &'a Topology, names: &'a [String]) -> Self {
        let known = Hosts::new(topology);
        let hosts = names.iter().map(|name| (name.as_str(), known.ports(name))).collect();
        Self { topology, hosts, unnamed_adapters: known.unnamed() }
    }

    fn ports(&self) -> impl Iterator<Item = PortId> {
        self.hosts.iter().flat_map(|(_, ports)| ports).copied()
    }

    /// The switches that the hosts are on. One host alone sends nothing through them.
    fn leaves(&self) -> Vec<NodeId> {
        let peers = self.ports().filter_map(|port| self.topology.port(port).peer);
        let mut leaves: Vec<NodeId> = peers.map(|peer| self.topology.port(peer).node).collect();
        leaves.retain(|node| self.topology.node(*node).is_switch() && self.hosts.len() > 1);
        leaves.sort_unstable();
        leaves.dedup();
        leaves
    }

    /// From each of those switches to each of the hosts' ports; none if they are too many.
    pub fn routes(&self) -> Vec<(PortId, PortId)> {
        let leaves = self.leaves();
        if leaves.len() * self.ports().count() > MAX_ROUTES {
            return Vec::new();
        }
        let linked = || self.ports().filter(|port| self.topology.port(*port).peer.is_some());
        let agents = leaves.into_iter().filter_map(|leaf| self.topology.node(leaf).port(0));
        agents.flat_map(|from| linked().map(move |to| (from, to))).collect()
    }

    /// Whether each port sends for the hosts, and whether the forwarding tables say so.
    fn senders(&self, routes: &Routes) -> (Vec<bool>, bool) {
        let topology = self.topology;
        let mut sends = vec![false; topology.port_slots()];
        for port in self.ports() {
            let far = topology.port(port).far();
            for end in [port].into_iter().chain(far) {
                sends[end.index()] = true;
            }
        }
        let (pairs, leaves) = (self.routes(), self.leaves());
        let mut is_by_tables = !pairs.is_empty() || leaves.is_empty();
        for (from, to) in pairs {
            let route = routes.follow(topology, from, to);
            for hop in route.hops.iter() {
                sends[hop.index()] = true;
            }
            is_by_tables &= !matches!(route.end, RouteEnd::Unread(..) | RouteEnd::Unanswered(_));
            is_by_tables &= !route.is_adaptive;
        }
        if !is_by_tables {
            reach::shortest_paths(topology, &leaves, |port| sends[port.index()] = true);
        }
        (sends, is_by_tables)
    }

    /// Whether it cuts one of them off from another, or if there is only one, from anybody.
    fn is_broken_by(&self, broken: &RouteEvidence) -> bool {
        match &self.hosts[..] {
            [(name, _)] => broken.hosts.iter().any(|it| Hosts::key(it) == Hosts::key(name)),
            _ => self.has_one_of_each(&broken.hosts, &broken.senders),
        }
    }

    /// Whether one of them is in `names`, and another in the host list `others`.
    fn has_one_of_each(&self, names: &[String], others: &str) -> bool {
        let theirs = FxHashSet::from_iter(self.hosts.iter().map(|(name, _)| Hosts::key(name)));
        let among = |names: &[String]| {
            Vec::from_iter(
                names.iter().map(|it| Hosts::key(it)).filter(|it| theirs.contains(it)).take(2),
            )
        };
        let others = among(&host_list::expand(others).unwrap_or_default());
        among(names).iter().any(|name| others.iter().any(|other| other != name))
    }

    pub(crate) fn concern(&'a self, routes: &Routes) -> UsedPart<'a> {
        let (topology, (sends, is_by_tables)) = (self.topology, self.senders(routes));
        // A fault of a cable or a switch concerns traffic in either direction.
        let mut is_used = sends.clone();
        for (port, _) in (0..).map(PortId).zip(&sends).filter(|(_, sends)| **sends) {
            let ends = [port].into_iter().chain(topology.port(port).peer);
            for id in ends.flat_map(|end| [end, topology.agent_of(end)]) {
                is_used[id.index()] = true;
            }
        }
        let (adapters, names) =
            (Vec::from_iter(self.ports()), self.hosts.iter().map(|(name, _)| *name));
        let concern = Concern::new(topology, names, adapters.clone());
        UsedPart { focus: self, sends, is_used, is_by_tables, adapters, concern, traced: 0 }
    }

    /// Keeps the findings that concern the hosts, and adds those that only their list reveals.
    pub fn narrow(&self, assessment: &mut Assessment, snapshot: &Snapshot, routes: &Routes) {
        let (topology, added, all) = (self.topology, self.missing(), assessment.findings.len());
        let mut part = self.concern(routes);
        assessment.findings.retain(|finding| part.includes(finding));
        let UsedPart { sends, is_used, is_by_tables, .. } = part;
        let senders = (0..)
            .map(PortId)
            .zip(sends)
            .filter(|(_, sends)| *sends)
            .map(|(port, _)| port)
            .collect();
        let findings_elsewhere = all - assessment.findings.len();
        for finding in added {
            add_once(topology, &mut assessment.findings, finding);
        }

        let ends = topology.ports().filter(|(id, port)| is_used[id.index()] && port.is_linked());
        let is_judged = |port: PortId| match assessment.is_lifetime {
            true => snapshot.status(port) == PortStatus::Ok,
            false => snapshot.sample(port).seconds(Counter::RcvErrors).is_some(),
        };
        (assessment.linked_ports, assessment.judged_ports) = ends
            .fold((0, 0), |(linked, judged), (id, _)| {
                (linked + 1, judged + usize::from(is_judged(id)))
            });
        assessment.skipped_ports = 0;
        let hosts = self.hosts.iter().map(|(name, _)| (*name).to_owned()).collect();
        assessment.scope = Some(Scope { hosts, senders, is_by_tables, findings_elsewhere });
        assessment.settle();
    }

    /// Links that were down from the start look like empty ports, but for the list of hosts.
    fn missing(&self) -> Vec<Finding> {
        let mut by_links: BTreeMap<usize, Vec<&(&str, Vec<PortId>)>> = BTreeMap::new();
        for host in self.hosts.iter() {
            by_links.entry(host.1.len()).or_default().push(host);
        }
        let found = self.hosts.len() - by_links.get(&0).map_or(0, Vec::len);
        let is_usual = |hosts: &Vec<_>| hosts.len() as f64 >= HOSTS_AGREEING * found as f64;
        let usual =
            by_links.range(1..).find(|(_, hosts)| is_usual(hosts)).map_or(1, |(links, _)| *links);
        let unnamed = match self.unnamed_adapters {
            0 => String::new(),
            count => format!(
                " The fabric has {} without a host's name, which --node-name-map can give.",
                counted(count, "adapter")
            ),
        };
        let finding = |(links, hosts): (&usize, &Vec<&(&str, Vec<PortId>)>)| {
            let list = host_list::compress(hosts.iter().map(|(name, _)| *name));
            let problem = match links {
                0 => format!("No adapter on the fabric has the name of {list}."),
                _ => format!(
                    "Most of these hosts have {usual} links to the fabric, but {list} only {links}."
                ),
            };
            let subject = Subject::Host { name: list.clone() };
            Finding {
                weight: (usual - links) as f64,
                ports: hosts.iter().flat_map(|(_, ports)| ports).copied().collect(),
                summary: format!("{problem}{unnamed}"),
                advice: "Run `ibstat` there, or `opainfo`, to see whether a port is down."
                    .to_owned(),
                evidence: Observation::FewLinks { hosts: list, links: *links, usual_links: usual }
                    .into(),
                ..Finding::new(FindingKind::HostMissing, Severity::Warning, subject)
            }
        };
        by_links.range(..usual).map(finding).collect()
    }
}

/// The links that the hosts use.
pub(crate) struct UsedPart<'a> {
    focus: &'a Focus<'a>,
    /// These two are by port.
    sends: Vec<bool>,
    is_used: Vec<bool>,
    is_by_tables: bool,
    adapters: Vec<PortId>,
    concern: Concern<'a>,
    traced: usize,
}

impl UsedPart<'_> {
    pub(crate) fn includes(&mut self, finding: &Finding) -> bool {
        let Self { focus, sends, is_used, adapters, concern, traced, .. } = self;
        let topology = focus.topology;
        if let Observation::NoSharedPartition { hosts, others, .. } = &finding.evidence.observed {
            return focus.has_one_of_each(hosts, others);
        }
        match finding.kind {
            _ if concern.is_lacking(finding) => true,
            FindingKind::NoSubnetManager | FindingKind::DuplicateManager => true,
            FindingKind::ManagerUnresponsive => finding.severity == Severity::Critical,
            FindingKind::RouteBroken => match &finding.evidence.observed {
                Observation::Unroutable(broken) => focus.is_broken_by(broken),
                _ => true,
            },
            FindingKind::FabricPartitioned
                if adapters.iter().any(|port| !topology.node_of(*port).present) =>
            {
                true
            }
            FindingKind::NodeSilent if finding.subject == Subject::Fabric => true,
            FindingKind::Congestion => finding
                .ports
                .iter()
                .step_by(2)
                .chain(&finding.victims)
                .any(|port| sends[port.index()]),
            FindingKind::Discards => finding.ports.first().is_some_and(|port| sends[port.index()]),
            _ if finding.ports.iter().any(|port| is_used[port.index()]) => true,
            // Routes have left a link that dropped, but they may have used it until then.
            FindingKind::LinkFlapping | FindingKind::LinkNotActive if focus.hosts.len() > 1 => {
                *traced += 1;
                *traced > TRUNKS_TRACED
                    || Sides::of(topology, &finding.ports)
                        .is_some_and(|sides| sides.part(topology, adapters))
            }
            _ => false,
        }
    }
}

/// The list of hosts may show an absence that a plan or the design has shown too.
fn add_once(topology: &Topology, findings: &mut Vec<Finding>, mut added: Finding) {
    if added.kind != FindingKind::HostMissing {
        return findings.push(added);
    }
    let keys = |finding: &Finding| {
        FxHashSet::from_iter(finding.hosts(topology).iter().map(|name| Hosts::key(name)))
    };
    let (hosts, mut told) = (keys(&added), FxHashSet::default());
    findings.retain(|finding| match &finding.evidence.observed {
        Observation::Design(_) if finding.kind == FindingKind::LinkMissing => {
            let its_hosts = keys(finding);
            let is_within = !its_hosts.is_empty() && its_hosts.is_subset(&hosts);
            if is_within {
                added.summary += &format!(" {}", finding.summary);
                added.ports.extend(&finding.ports);
            }
            !is_within
        }
        Observation::Design(_) if finding.kind == FindingKind::Miscabled => true,
        Observation::Design(_) | Observation::MissingCables { .. } => {
            told.extend(keys(finding));
            true
        }
        _ => true,
    });
    if !hosts.is_subset(&told) {
        findings.push(added);
    }
}
