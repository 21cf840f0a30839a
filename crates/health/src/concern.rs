//! Whether something that is missing concerns some hosts. It has no link by which they could use
//! it, so it goes by their names, and by where the routes among them would run.

use fabwatch_model::{
    DesignPart, Finding, FindingKind, Hosts, NodeId, Observation, PortId, PortKey, Topology,
};
use rustc_hash::FxHashSet;

use crate::reach::{Sides, neighbours};

/// Each costs two searches of the whole fabric; further ones are taken to concern the hosts.
const LINKS_TRACED: usize = 256;

pub(crate) struct Concern<'a> {
    topology: &'a Topology,
    hosts: FxHashSet<String>,
    adapters: Vec<PortId>,
    leaves: FxHashSet<NodeId>,
    traced: usize,
}

impl<'a> Concern<'a> {
    /// `adapters` are the ports of the hosts in `names`.
    pub(crate) fn new<'n>(
        topology: &'a Topology,
        names: impl Iterator<Item = &'n str>,
        adapters: Vec<PortId>,
    ) -> Self {
        let peers = adapters.iter().filter_map(|port| topology.port(*port).peer);
        let leaves = peers.map(|peer| topology.port(peer).node).collect();
        Self { topology, hosts: names.map(Hosts::key).collect(), adapters, leaves, traced: 0 }
    }

    /// False for every finding that is not about an absence.
    pub(crate) fn is_lacking(&mut self, finding: &Finding) -> bool {
        let topology = self.topology;
        let (named, part) = match &finding.evidence.observed {
            Observation::Design(it) if finding.kind != FindingKind::Miscabled => {
                (&it.hosts, Some(it.part))
            }
            Observation::MissingCables { hosts, .. } | Observation::LostPlanes { hosts, .. } => {
                (hosts, None)
            }
            _ => return false,
        };
        if !named.is_empty() {
            return named.iter().any(|name| self.hosts.contains(&Hosts::key(name)));
        }
        let has_routes = self.hosts.len() > 1 && self.leaves.len() > 1;
        if !has_routes || matches!(part, Some(DesignPart::Host | DesignPart::Leaf)) {
            return false;
        }
        let links = self.missing_links(finding);
        if !links.is_empty() {
            return links.into_iter().any(|ends| {
                self.traced += 1;
                self.traced > LINKS_TRACED
                    || Sides::between(topology, ends).part(topology, &self.adapters)
            });
        }
        let of_subject = finding.subject.key().and_then(|key| topology.find_port(key));
        let switches = FxHashSet::from_iter(
            finding.ports.iter().chain(&of_subject).map(|port| topology.port(*port).node),
        );
        // A core switch is missed by one spine of each pod, and only routes between pods use it.
        let is_their_spine = |switch: &&NodeId| {
            neighbours(topology, **switch).any(|(_, next)| self.leaves.contains(&next))
        };
        !switches.is_disjoint(&self.leaves)
            || (part == Some(DesignPart::Spine)
                && switches.iter().filter(is_their_spine).count() > 1)
    }

    /// The switches at the ends of each, if both are known.
    fn missing_links(&self, finding: &Finding) -> Vec<[NodeId; 2]> {
        let topology = self.topology;
        let node = |port: PortId| topology.port(port).node;
        match (&finding.evidence.observed, &finding.ports[..]) {
            (Observation::Design(evidence), _) => {
                let near = finding.subject.key().and_then(|key| topology.find_port(key));
                let far = evidence.far_switches.iter().map(|guid| PortKey { guid: *guid, port: 0 });
                far.filter_map(|far| Some([near?, topology.find_port(far)?].map(node))).collect()
            }
            (Observation::MissingCables { planned, .. }, [a, b]) if planned.len() == 1 => {
                vec![[*a, *b].map(node)]
            }
            _ => Vec::new(),
        }
    }
}
