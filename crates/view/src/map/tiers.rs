//! The switches as a graph, and how far each is above the hosts. Names play no part in that.

use std::collections::VecDeque;

use fabwatch_health::scores::Link;
use fabwatch_model::{NodeId, NodeKind, Topology};

/// A longer chain of switches shares the top tier.
const HIGHEST_TIER: usize = 6;

/// A hub is a switch, or an adapter that is cabled to none. Hubs are known by their place in `hubs`.
#[derive(Debug)]
pub(super) struct Graph {
    /// In the order of their names.
    pub(super) hubs: Vec<NodeId>,
    /// By node.
    pub(super) hub_of: Vec<Option<usize>>,
    /// Each once, in rising order. Links that went down count, so that no fault moves a switch.
    pub(super) neighbours: Vec<Vec<usize>>,
    pub(super) hosts: Vec<usize>,
}

impl Graph {
    pub(super) fn new(topology: &Topology, links: &[Link]) -> Self {
        let nodes = |link: &Link| link.ends().map(|end| topology.port(end).node);
        let is_switch = |node: &NodeId| topology.node(*node).is_switch();
        let mut is_hub = vec![false; topology.node_slots()];
        for (id, node) in topology.nodes() {
            is_hub[id.index()] = node.is_switch();
        }
        for link in links {
            let has_switch = nodes(link).any(|node| is_switch(&node));
            let hubs = nodes(link).filter(|node| !has_switch || is_switch(node));
            for node in hubs {
                is_hub[node.index()] = true;
            }
        }
        let mut hubs = Vec::from_iter((0..).map(NodeId).take(is_hub.len()));
        hubs.retain(|node| is_hub[node.index()]);
        hubs.sort_by_cached_key(|id| {
            (natural(&topology.node(*id).label()), topology.node(*id).guid)
        });
        let mut hub_of = vec![None; is_hub.len()];
        for (hub, node) in hubs.iter().enumerate() {
            hub_of[node.index()] = Some(hub);
        }

        let (mut neighbours, mut hosts) = (vec![Vec::new(); hubs.len()], vec![0; hubs.len()]);
        for link in links {
            let Some(far) = link.far.filter(|far| !topology.is_management_link(*far)) else {
                continue;
            };
            let [a, b] = [link.near, far].map(|end| topology.port(end).node);
            for (here, there) in [(a, b), (b, a)] {
                let beyond = topology.node(there);
                match (hub_of[here.index()], hub_of[there.index()]) {
                    (Some(here), Some(there)) if here != there => neighbours[here].push(there),
                    (Some(here), None) if beyond.kind == NodeKind::Host => {
                        hosts[here] += usize::from(!beyond.is_aggregation_node());
                    }
                    _ => {}
                }
            }
        }
        for list in &mut neighbours {
            list.sort_unstable();
            list.dedup();
        }
        Self { hubs, hub_of, neighbours, hosts }
    }

    /// By hub. Leaves are 0.
    pub(super) fn tiers(&self) -> Vec<usize> {
        let all = 0..self.hubs.len();
        let mut leaves = Vec::from_iter(all.clone().filter(|hub| self.is_leaf(*hub)));
        let tiers = self.heights(&leaves);
        leaves.extend(all.filter(|hub| tiers[*hub] == 2 && self.is_empty_leaf(*hub, &tiers)));
        self.heights(&leaves)
    }

    /// Spines often carry a few hosts, for storage or management.
    fn is_leaf(&self, hub: usize) -> bool {
        let neighbours = &self.neighbours[hub];
        let fuller = neighbours.iter().filter(|it| self.hosts[**it] > 2 * self.hosts[hub]).count();
        self.hosts[hub] > 0 && (fuller < 2 || 2 * fuller <= neighbours.len())
    }

    /// One with no hosts yet is as far from them as a core is, but is cabled as a leaf is.
    fn is_empty_leaf(&self, hub: usize, tiers: &[usize]) -> bool {
        let own = &self.neighbours[hub];
        let is_alike = |leaf: &usize| {
            let shared = own.iter().filter(|it| self.neighbours[*leaf].binary_search(it).is_ok());
            4 * shared.count() >= 3 * own.len()
        };
        own.iter().all(|it| tiers[*it] == 1)
            && self.neighbours[own[0]].iter().filter(|it| tiers[**it] == 0).any(is_alike)
    }

    fn heights(&self, leaves: &[usize]) -> Vec<usize> {
        let mut heights = vec![None; self.hubs.len()];
        for leaf in leaves.iter() {
            heights[*leaf] = Some(0);
        }
        let mut queue = VecDeque::from_iter(leaves.iter().map(|leaf| (*leaf, 0)));
        while let Some((hub, height)) = queue.pop_front() {
            for next in &self.neighbours[hub] {
                if heights[*next].is_none() {
                    heights[*next] = Some(HIGHEST_TIER.min(height + 1));
                    queue.push_back((*next, height + 1));
                }
            }
        }
        heights.into_iter().map(|height| height.unwrap_or(0)).collect()
    }

    /// The connected parts of the hubs that are `included`, each in rising order.
    pub(super) fn parts(&self, included: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
        let mut is_left = Vec::from_iter((0..self.hubs.len()).map(included));
        let mut parts = Vec::new();
        for start in 0..is_left.len() {
            let (mut part, mut stack) = (Vec::new(), vec![start]);
            while let Some(hub) = stack.pop() {
                if std::mem::take(&mut is_left[hub]) {
                    part.push(hub);
                    stack.extend(&self.neighbours[hub]);
                }
            }
            part.sort_unstable();
            if !part.is_empty() {
                parts.push(part);
            }
        }
        parts
    }
}

/// A key by which `leaf9` comes before `leaf10`.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}
