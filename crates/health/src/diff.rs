//! What differs between two looks at a fabric, however each was taken.

use fabwatch_model::host_list;
use fabwatch_model::text::counted;
use fabwatch_model::{
    Difference, DifferenceKind, NamedPort, Node, NodeId, PortId, Topology, name_key,
};
use rustc_hash::FxHashMap;

/// In the order of [`DifferenceKind`], and within a kind by name.
pub fn diff(old: &Topology, new: &Topology) -> Vec<Difference> {
    let mut pairing =
        Pairing { old, new, in_new: old.counterparts(new), in_old: vec![None; new.node_slots()] };
    for (id, _) in old.nodes() {
        pairing.in_new[id.index()].inspect(|found| pairing.in_old[found.index()] = Some(id));
    }
    let mut differences = pairing.replacements();
    differences.extend(pairing.nodes());
    differences.extend(pairing.links());
    differences.extend(pairing.manager());
    differences.sort_by_key(|difference| difference.kind);
    differences
}

struct Pairing<'a> {
    old: &'a Topology,
    new: &'a Topology,
    /// By node of the other.
    in_new: Vec<Option<NodeId>>,
    in_old: Vec<Option<NodeId>>,
}

fn named(topology: &Topology, port: PortId) -> NamedPort {
    let node = topology.node_of(port);
    NamedPort {
        guid: node.guid,
        port: topology.port(port).number,
        name: node.name().map(str::to_owned),
    }
}

/// The port that stands for a node: a switch's port 0, or else the first with a cable.
fn face(topology: &Topology, node: &Node) -> Vec<NamedPort> {
    let is_face = |port: &PortId| node.is_switch() || topology.port(*port).is_linked();
    let port = node.ports().find(is_face).or(node.ports().next());
    Vec::from_iter(port.map(|port| named(topology, port)))
}

fn difference(kind: DifferenceKind, ports: Vec<NamedPort>, summary: String) -> Difference {
    Difference { kind, ports, summary, from: None, to: None, is_implied: false }
}

fn changed(difference: Difference, from: impl ToString, to: impl ToString) -> Difference {
    Difference { from: Some(from.to_string()), to: Some(to.to_string()), ..difference }
}

fn noun(node: &Node) -> &'static str {
    if node.kind == fabwatch_model::NodeKind::Host { "adapter" } else { node.kind.name() }
}

/// `kept` has each node's counterpart in the other look.
fn is_unkept_switch(topology: &Topology, kept: &[Option<NodeId>], port: PortId) -> bool {
    topology.node_of(port).is_switch() && kept[topology.port(port).node.index()].is_none()
}

fn peers(topology: &Topology, node: &Node) -> Vec<PortId> {
    node.ports().filter_map(|port| topology.port(port).peer).collect()
}

fn hangs_on_unkept(topology: &Topology, kept: &[Option<NodeId>], node: &Node) -> bool {
    let peers = peers(topology, node);
    !node.is_switch()
        && !peers.is_empty()
        && peers.iter().all(|it| is_unkept_switch(topology, kept, *it))
}

/// What came or went with a switch.
fn company(topology: &Topology, kept: &[Option<NodeId>], node: &Node) -> String {
    let peers = peers(topology, node);
    if !node.is_switch() || peers.is_empty() {
        return String::new();
    }
    let unkept = peers.iter().filter(|it| kept[topology.port(**it).node.index()].is_none());
    let adapters =
        Vec::from_iter(unkept.map(|it| topology.node_of(*it)).filter(|it| it.is_adapter()));
    let mut text = format!(", with {}", counted(peers.len(), "link"));
    if !adapters.is_empty() {
        text += &format!(" and {}", counted(adapters.len(), "adapter"));
    }
    let hosts = host_list::compress(adapters.iter().filter_map(|it| it.host_name()));
    if hosts.is_empty() { text } else { format!("{text} of {hosts}") }
}

/// Some files hold names after a node name map, and some lose white space.
fn has_same_name(old: &Node, new: &Node) -> bool {
    let names = |node: &Node| {
        [&node.description, &node.mapped_name].map(|name| {
            name.as_deref().map(|name| Vec::from_iter(name.split_whitespace().map(str::to_owned)))
        })
    };
    let ([old_own, old_mapped], [new_own, new_mapped]) = (names(old), names(new));
    old_own.is_none()
        || new_own.is_none()
        || old_own == new_own
        || old_own == new_mapped
        || old_mapped == new_own
}

impl Pairing<'_> {
    fn port_in_new(&self, port: PortId) -> Option<PortId> {
        let port = self.old.port(port);
        self.new.node(self.in_new[port.node.index()]?).port(port.number)
    }

    fn port_in_old(&self, port: PortId) -> Option<PortId> {
        let port = self.new.port(port);
        self.old.node(self.in_old[port.node.index()]?).port(port.number)
    }

    /// Pairs each node that has gone with a new one of the same name, or in the same place.
    fn replacements(&mut self) -> Vec<Difference> {
        let unique_names = |topology: &Topology| {
            let mut names: FxHashMap<String, Option<NodeId>> = FxHashMap::default();
            for (id, node) in topology.nodes() {
                let name = name_key(node.description.as_deref().unwrap_or_default());
                names.entry(name).and_modify(|first| *first = None).or_insert(Some(id));
            }
            names.retain(|name, id| id.is_some() && !name.is_empty());
            names
        };
        let (old_names, new_names) = (unique_names(self.old), unique_names(self.new));
        let mut differences = Vec::new();
        // Switches come first, and so give their adapters a place to be known by.
        for by_name in [true, false] {
            for id in self.old.sorted_nodes() {
                let was = self.old.node(id);
                if self.in_new[id.index()].is_some() {
                    continue;
                }
                let name = name_key(was.description.as_deref().unwrap_or_default());
                let found = match by_name {
                    true => old_names.get(&name).and(new_names.get(&name)).copied().flatten(),
                    false => self.in_place_of(was),
                };
                let is_free = |found: &NodeId| {
                    self.in_old[found.index()].is_none() && self.new.node(*found).kind == was.kind
                };
                if let Some(found) = found.filter(is_free) {
                    self.in_new[id.index()] = Some(found);
                    self.in_old[found.index()] = Some(id);
                    differences.push(self.replacement(was, self.new.node(found)));
                }
            }
        }
        differences
    }

    /// The node to which most of the cables of `was` lead now.
    fn in_place_of(&self, was: &Node) -> Option<NodeId> {
        let neighbours = was.ports().filter_map(|port| self.port_in_new(self.old.port(port).peer?));
        let mut nodes: Vec<Option<NodeId>> =
            neighbours.map(|port| Some(self.new.port(self.new.port(port).peer?).node)).collect();
        nodes.sort_unstable();
        nodes.chunk_by(PartialEq::eq).find(|same| 2 * same.len() > nodes.len())?[0]
    }

    fn replacement(&self, was: &Node, is: &Node) -> Difference {
        let name =
            if has_same_name(was, is) { String::new() } else { format!(", called {}", is.label()) };
        let summary = format!(
            "The {} {} was replaced: {} is now {}{name}.",
            noun(was),
            was.label(),
            was.guid,
            is.guid
        );
        let ports = [face(self.new, is), face(self.old, was)].concat();
        changed(difference(DifferenceKind::NodeReplaced, ports, summary), was.guid, is.guid)
    }

    fn nodes(&self) -> Vec<Difference> {
        let mut differences = Vec::new();
        let whole = |kind, topology: &Topology, node: &Node, verb: &str| {
            let kept =
                if kind == DifferenceKind::NodeRemoved { &self.in_new } else { &self.in_old };
            let (noun, company) = (noun(node), company(topology, kept, node));
            let summary = format!("The {noun} {} ({}) {verb}{company}.", node.label(), node.guid);
            Difference {
                is_implied: hangs_on_unkept(topology, kept, node),
                ..difference(kind, face(topology, node), summary)
            }
        };
        for id in self.old.sorted_nodes() {
            let was = self.old.node(id);
            match self.in_new[id.index()].map(|id| self.new.node(id)) {
                None => {
                    differences.push(whole(DifferenceKind::NodeRemoved, self.old, was, "has gone"))
                }
                Some(is) if !has_same_name(was, is) && self.is_same_device(was, is) => {
                    let [from, to] = [was, is]
                        .map(|node| node.description.as_deref().unwrap_or_default().trim());
                    let summary = format!(
                        "The {} {} was called \"{from}\", and is now \"{to}\".",
                        noun(is),
                        is.guid
                    );
                    differences.push(changed(
                        difference(DifferenceKind::NodeRenamed, face(self.new, is), summary),
                        from,
                        to,
                    ));
                }
                Some(_) => {}
            }
        }
        let added =
            self.new.sorted_nodes().into_iter().filter(|id| self.in_old[id.index()].is_none());
        differences.extend(
            added.map(|id| whole(DifferenceKind::NodeAdded, self.new, self.new.node(id), "is new")),
        );
        differences
    }

    fn is_same_device(&self, was: &Node, is: &Node) -> bool {
        self.old.guids(was).any(|guid| self.new.guids(is).any(|other| other == guid))
    }

    fn links(&self) -> Vec<Difference> {
        let link = |kind, topology: &Topology, ends: [PortId; 2], verb: &str| {
            let [a, b] = ends.map(|port| topology.port_label(port));
            let ports = ends.map(|port| named(topology, port)).into();
            let kept =
                if kind == DifferenceKind::LinkRemoved { &self.in_new } else { &self.in_old };
            let is_implied = ends.iter().any(|end| is_unkept_switch(topology, kept, *end));
            Difference {
                is_implied,
                ..difference(kind, ports, format!("The link between {a} and {b} {verb}."))
            }
        };
        let linked = |topology: &Topology, a: Option<PortId>, b: Option<PortId>| {
            let ends = [a?, b?];
            [(ends[0], ends[1]), (ends[1], ends[0])]
                .iter()
                .any(|(near, far)| topology.port(*near).peer == Some(*far))
                .then_some(ends)
        };
        let mut differences = Vec::new();
        for (a, b) in self.old.sorted_links() {
            let Some(ends) = linked(self.new, self.port_in_new(a), self.port_in_new(b)) else {
                differences.push(link(DifferenceKind::LinkRemoved, self.old, [a, b], "has gone"));
                continue;
            };
            if let (Some(from), Some(to)) = (self.old.link_rate(a), self.new.link_rate(ends[0]))
                && from != to
            {
                let verb = format!("went from {from} to {to}");
                differences.push(changed(
                    link(DifferenceKind::LinkRateChanged, self.new, ends, &verb),
                    from,
                    to,
                ));
            }
        }
        for (a, b) in self.new.sorted_links() {
            if linked(self.old, self.port_in_old(a), self.port_in_old(b)).is_none() {
                differences.push(link(DifferenceKind::LinkAdded, self.new, [a, b], "is new"));
            }
        }
        differences
    }

    /// Only if both know their master.
    fn manager(&self) -> Option<Difference> {
        let (was, is) = (self.old.master()?, self.new.master()?);
        let (from, to) = (self.old.port_label(was), self.new.port_label(is));
        let summary = format!("The master subnet manager moved from {from} to {to}.");
        let ports = vec![named(self.new, is), named(self.old, was)];
        (self.port_in_new(was) != Some(is))
            .then(|| changed(difference(DifferenceKind::ManagerChanged, ports, summary), from, to))
    }
}
