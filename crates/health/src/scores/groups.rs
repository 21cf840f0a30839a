//! Sets of ports: the built-in ones, a site's own, and those of a virtual fabric.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Node, NodeKind, PortId, Selector, Topology, host_list};

use super::{Scoring, VlSet};

/// Each with opa-fm's name for it.
const BUILT_IN: [(&str, &str, Option<NodeKind>); 3] = [
    ("all", "All", None),
    ("hosts", "HFIs", Some(NodeKind::Host)),
    ("switches", "SWs", Some(NodeKind::Switch)),
];

#[derive(Debug, Clone)]
pub struct Group {
    pub name: String,
    /// The names in its definition that no node on the fabric has.
    pub missing: Vec<String>,
    is_member: Vec<bool>,
}

impl Group {
    /// The built-in groups, and then the configured ones.
    pub fn every(topology: &Topology, scoring: &Scoring) -> Vec<Self> {
        let selector = (!scoring.groups.is_empty()).then(|| Selector::new(topology));
        let configured = selector.iter().flat_map(|selector| {
            let group = |(name, targets): (&String, &Vec<String>)| {
                Self::of_targets(name, topology, selector, targets)
            };
            scoring.groups.iter().map(group)
        });
        let built_in = BUILT_IN.map(|(name, _, kind)| Self::of_kind(name, topology, kind));
        built_in.into_iter().chain(configured).collect()
    }

    /// A built-in or configured group, or else the ports of a target such as `gpu[001-064]`.
    pub fn named(name: &str, topology: &Topology, scoring: &Scoring) -> Result<Self, String> {
        if let Some((name, _, kind)) = built_in(name) {
            return Ok(Self::of_kind(name, topology, kind));
        }
        let selector = Selector::new(topology);
        if let Some(targets) = scoring.groups.get(name) {
            return Ok(Self::of_targets(name, topology, &selector, targets));
        }
        if name.contains('[') && selector.select(name).is_err() {
            host_list::expand(name).map_err(|error| error.to_string())?;
        }
        let group = Self::of_targets(name, topology, &selector, &[name.to_owned()]);
        if group.is_member.contains(&true) {
            return Ok(group);
        }
        let known = BUILT_IN.iter().map(|it| it.0).chain(scoring.groups.keys().map(String::as_str));
        Err(format!(
            "no group or node is called {:?}; give a host list, a node, or one of {}",
            excerpt(name),
            Vec::from_iter(known).join(", ")
        ))
    }

    /// Those of its ports that use one of `vls`.
    pub fn using(mut self, topology: &Topology, vls: VlSet) -> Self {
        for (id, is_member) in (0..).map(PortId).zip(&mut self.is_member) {
            *is_member &= (topology.port(id).vls | VlSet::MANAGEMENT.0) & vls.0 != 0;
        }
        self
    }

    pub fn contains(&self, port: PortId) -> bool {
        self.is_member.get(port.index()) == Some(&true)
    }

    pub(super) fn is_built_in(name: &str) -> bool {
        built_in(name).is_some()
    }

    fn of_kind(name: &str, topology: &Topology, kind: Option<NodeKind>) -> Self {
        // An aggregation node is part of its switch.
        let kind_of =
            |node: &Node| if node.is_aggregation_node() { NodeKind::Switch } else { node.kind };
        let is_member = |id| kind.is_none_or(|kind| kind_of(topology.node_of(id)) == kind);
        let is_member = (0..).map(PortId).take(topology.port_slots()).map(is_member).collect();
        Self { name: name.to_owned(), missing: Vec::new(), is_member }
    }

    /// A host that is down must not take its group with it.
    fn of_targets(
        name: &str,
        topology: &Topology,
        selector: &Selector<'_>,
        targets: &[String],
    ) -> Self {
        let (mut is_member, mut missing) = (vec![false; topology.port_slots()], Vec::new());
        let mut add = |target: &str| {
            let ports = selector.select(target);
            for port in ports.iter().flatten() {
                is_member[port.index()] = true;
            }
            ports.is_ok()
        };
        for target in targets {
            if !add(target) {
                let list = target.contains(['[', ',']).then(|| host_list::expand(target).ok());
                let names = list.flatten().unwrap_or_else(|| vec![target.clone()]);
                missing.extend(names.into_iter().filter(|name| !add(name)));
            }
        }
        Self { name: name.to_owned(), missing, is_member }
    }
}

fn built_in(name: &str) -> Option<(&'static str, &'static str, Option<NodeKind>)> {
    let is_it = |known: &str| known.eq_ignore_ascii_case(name);
    BUILT_IN.into_iter().find(|(ours, theirs, _)| is_it(ours) || is_it(theirs))
}
