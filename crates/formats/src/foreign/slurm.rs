//! Slurm's `topology.conf` for its tree plugin: each switch has either nodes or switches under it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Write};

use fabwatch_model::text::counted;
use fabwatch_model::{Node, NodeId, NodeKind, Source, Topology, host_list};
use rustc_hash::{FxHashMap, FxHashSet};

/// Slurm keeps this many bytes of a name, and we add to some.
const MAX_NAME_BYTES: usize = 48;

struct Tree<'a> {
    topology: &'a Topology,
    /// In the order of every output.
    switches: Vec<NodeId>,
    /// These are by node.
    hosts: Vec<BTreeSet<&'a str>>,
    neighbours: Vec<BTreeSet<NodeId>>,
    /// 0 for a leaf. `None` for a switch that leads to no host.
    levels: Vec<Option<usize>>,
}

/// What Slurm would take for syntax cannot be a host's name.
fn slurm_host(node: &Node) -> Option<&str> {
    node.host_name().filter(|name| name.chars().all(is_plain))
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

/// What the file leaves out, if anything.
pub fn gap(topology: &Topology) -> Option<String> {
    let is_unnamed = |node: &Node| {
        node.kind == NodeKind::Host && slurm_host(node).is_none() && !node.is_aggregation_node()
    };
    let count = topology.nodes().filter(|(_, node)| is_unnamed(node)).count();
    (count > 0).then(|| {
        format!(
            "left out: {} without a host's name, which --node-name-map can give",
            counted(count, "adapter")
        )
    })
}

pub fn write(out: &mut impl Write, source: &Source, topology: &Topology) -> io::Result<()> {
    writeln!(
        out,
        "# topology.conf for TopologyPlugin=topology/tree, written by fabwatch from {source}"
    )?;
    gap(topology).map_or(Ok(()), |gap| writeln!(out, "# {gap}"))?;
    let tree = Tree::new(topology);
    let names = tree.names();
    let mut placed: Vec<NodeId> =
        tree.switches.iter().copied().filter(|id| tree.levels[id.index()].is_some()).collect();
    placed.sort_by_key(|id| tree.levels[id.index()]);
    let mut has_parent = vec![false; topology.node_slots()];
    for id in &placed {
        let (name, hosts) = (&names[id.index()], &tree.hosts[id.index()]);
        let hosts = (!hosts.is_empty()).then(|| host_list::compress(hosts.iter().copied()));
        if let (Some(0), Some(hosts)) = (tree.levels[id.index()], &hosts) {
            writeln!(out, "SwitchName={name} Nodes={hosts}")?;
            continue;
        }
        // Its own hosts get a leaf that is not there.
        let own = hosts.map(|hosts| (format!("{name}-hosts"), hosts));
        own.iter()
            .try_for_each(|(leaf, hosts)| writeln!(out, "SwitchName={leaf} Nodes={hosts}"))?;
        for child in tree.children(*id) {
            has_parent[child.index()] = true;
        }
        let children = tree.children(*id).map(|child| names[child.index()].as_str());
        let children =
            host_list::compress(children.chain(own.as_ref().map(|(leaf, _)| leaf.as_str())));
        writeln!(out, "SwitchName={name} Switches={children}")?;
    }
    let tops: Vec<NodeId> = placed.into_iter().filter(|id| !has_parent[id.index()]).collect();
    if tops.len() > 1 && !tree.has_root(&tops) {
        let tops = host_list::compress(tops.iter().map(|id| names[id.index()].as_str()));
        writeln!(
            out,
            "# No switch is above every host. This one is made up, so that a job can span them all."
        )?;
        writeln!(out, "SwitchName=fabwatch-root Switches={tops}")?;
    }
    Ok(())
}

impl<'a> Tree<'a> {
    fn new(topology: &'a Topology) -> Self {
        let slots = topology.node_slots();
        let mut switches = topology.sorted_nodes();
        switches.retain(|id| topology.node(*id).is_switch());
        // The chips of a multi-plane switch all have the same cables, so the first stands for it.
        let (mut first_chips, mut stands_for) = (FxHashMap::default(), FxHashMap::default());
        for id in &switches {
            let node = topology.node(*id);
            if node.ports().any(|port| topology.is_management_link(port)) {
                stands_for.insert(*id, *first_chips.entry(node.system_guid).or_insert(*id));
            }
        }
        let switch_of = |chip: NodeId| stands_for.get(&chip).copied().unwrap_or(chip);
        let mut hosts = vec![BTreeSet::new(); slots];
        let mut neighbours = vec![BTreeSet::new(); slots];
        for chip in &switches {
            let id = switch_of(*chip);
            for peer in topology.node(*chip).ports().filter_map(|port| topology.port(port).peer) {
                hosts[id.index()].extend(slurm_host(topology.node_of(peer)));
                if topology.node_of(peer).is_switch() && !topology.is_management_link(peer) {
                    neighbours[id.index()].insert(switch_of(topology.port(peer).node));
                }
            }
        }
        switches.retain(|id| switch_of(*id) == *id);
        // Of two neighbours with hosts, the leaf is the one with more: the other is a spine with
        // a manager or a file server on it.
        let mut levels = vec![None; slots];
        let mut with_hosts: Vec<NodeId> =
            switches.iter().copied().filter(|id| !hosts[id.index()].is_empty()).collect();
        with_hosts.sort_by_key(|id| Reverse(hosts[id.index()].len()));
        let mut queue = VecDeque::new();
        for id in with_hosts {
            if neighbours[id.index()].iter().all(|other: &NodeId| levels[other.index()].is_none()) {
                levels[id.index()] = Some(0);
                queue.push_back((id, 0));
            }
        }
        while let Some((id, level)) = queue.pop_front() {
            for other in &neighbours[id.index()] {
                if levels[other.index()].is_none() {
                    levels[other.index()] = Some(level + 1);
                    queue.push_back((*other, level + 1));
                }
            }
        }
        Self { topology, switches, hosts, neighbours, levels }
    }

    fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let is_below = move |other: &NodeId| self.levels[other.index()] < self.levels[id.index()];
        self.neighbours[id.index()].iter().copied().filter(is_below)
    }

    /// Whether the best placed of `tops` has every host under it.
    fn has_root(&self, tops: &[NodeId]) -> bool {
        let best = tops.iter().copied().max_by_key(|id| {
            (self.levels[id.index()], self.children(*id).count(), self.hosts[id.index()].len())
        });
        let (mut below, mut stack) = (FxHashSet::from_iter(best), Vec::from_iter(best));
        while let Some(id) = stack.pop() {
            stack.extend(self.children(id).filter(|child| below.insert(*child)));
        }
        let reached: FxHashSet<&str> =
            below.iter().flat_map(|id| &self.hosts[id.index()]).copied().collect();
        self.hosts.iter().flatten().all(|host| reached.contains(host))
    }

    /// By node: its own name if that is unique, and else one from its GUID.
    fn names(&self) -> Vec<String> {
        let mut names = vec![String::new(); self.topology.node_slots()];
        let mut uses: FxHashMap<String, usize> = FxHashMap::default();
        for id in &self.switches {
            let node = self.topology.node(*id);
            let has_planes = node.ports().any(|port| self.topology.is_management_link(port));
            let label = node.label();
            let label =
                if has_planes { label.split(':').next().unwrap_or_default() } else { &label };
            let label = label.strip_prefix("MF0;").unwrap_or(label);
            let words = label.split(|c| !is_plain(c)).filter(|word| !word.is_empty());
            names[id.index()] = words.collect::<Vec<_>>().join("-");
            *uses.entry(names[id.index()].clone()).or_default() += 1;
        }
        let mut times_seen: FxHashMap<_, usize> = FxHashMap::default();
        for id in &self.switches {
            let (name, guid) = (&mut names[id.index()], self.topology.node(*id).guid);
            if uses[name] > 1
                || !(1..=MAX_NAME_BYTES).contains(&name.len())
                || name.ends_with("-hosts")
            {
                let count = times_seen.entry(guid).and_modify(|count| *count += 1).or_insert(1);
                // The letter keeps the GUID's last digits from being read as a range's number.
                let number = if *count > 1 { format!("-{count}") } else { String::new() };
                *name = format!("sw-{:016x}{number}x", guid.0);
            }
        }
        names
    }
}

#[cfg(test)]
mod tests {
    use fabwatch_model::Guid;

    use super::*;

    #[test]
    fn switches_with_one_guid_are_numbered() {
        let mut topology = Topology::default();
        for _ in 0..3 {
            topology.add_node(Guid(0xAB), NodeKind::Switch, 1).unwrap();
        }
        let mut names = Tree::new(&topology).names();
        names.sort();
        assert_eq!(names, ["-2x", "-3x", "x"].map(|end| format!("sw-00000000000000ab{end}")));
    }
}
