//! Whether management packets are being lost, and where that begins.
//!
//! What is lost at a node, or on the way to it, is missed by every node that can be reached only
//! through it. So the candidates are the branches of the tree of such gateways (the dominators of
//! the shortest paths), and the place is the branch that differs most from the rest.

use std::collections::VecDeque;

use fabwatch_model::{Loss, LossPlace, NodeId, PortId, Topology};
use fabwatch_sweep::{Deliveries, Delivery};

/// Resends hide this share of loss at little cost, and a busy fabric may well drop as much.
const TOLERATED: f64 = 0.02;
/// Fewer lost requests than this prove nothing.
const LEAST_LOST: f64 = 10.0;
/// Loss at more places than this has no one beginning.
const MAX_PLACES: usize = 8;
/// If fewer of the resends than this were for loss, they do not show where it is.
const LEAST_SHARE_OF_RESENDS: f64 = 0.8;

#[derive(Debug, Clone, Copy, Default)]
struct Count {
    lost: f64,
    sent: f64,
}

impl Count {
    fn plus(self, other: Self) -> Self {
        Self { lost: self.lost + other.lost, sent: self.sent + other.sent }
    }

    fn minus(self, other: Self) -> Self {
        Self { lost: (self.lost - other.lost).max(0.0), sent: self.sent - other.sent }
    }

    fn share(self) -> f64 {
        self.lost / self.sent.max(1.0)
    }

    fn is_lossy(self) -> bool {
        self.exceeds_tolerance_by(2.0)
    }

    fn exceeds_tolerance_by(self, deviations: f64) -> bool {
        self.lost >= LEAST_LOST && self.lost - deviations * self.lost.sqrt() > TOLERATED * self.sent
    }

    /// The log-likelihood of these counts at their own share of loss.
    fn likelihood(self) -> f64 {
        let term = |count: f64| if count > 0.0 { count * (count / self.sent).ln() } else { 0.0 };
        term(self.lost) + term(self.sent - self.lost)
    }

    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They are counts.
    fn at(self, place: LossPlace) -> Loss {
        Loss { lost: self.lost.round() as u64, sent: self.sent.round() as u64, place }
    }
}

/// A node that loses much may give no answer in a whole sweep, which then shows no loss at it.
#[derive(Debug, Default)]
pub(crate) struct RecentLoss {
    loss: Option<Loss>,
    sweeps_left: u8,
}

impl RecentLoss {
    /// For so many sweeps, the loss at a node still stands for its silence.
    const SWEEPS: u8 = 5;

    /// What this sweep `found`, or else the last loss if a node where it began is among the `unread`.
    pub(crate) fn or_recent(&mut self, found: Option<Loss>, unread: &[PortId]) -> Option<Loss> {
        if found.is_some() {
            *self = Self { loss: found.clone(), sweeps_left: Self::SWEEPS };
            return found;
        }
        self.sweeps_left = self.sweeps_left.checked_sub(1)?;
        let is_unread = |agent: &PortId| unread.contains(agent);
        self.loss
            .clone()
            .filter(|loss| matches!(&loss.place, LossPlace::At(at) if at.iter().any(is_unread)))
    }
}

pub(crate) fn find(topology: &Topology, deliveries: &Deliveries) -> Option<Loss> {
    let resent =
        deliveries.agents.iter().map(|(_, it)| it.resent).sum::<u64>() + deliveries.smps.resent;
    let lost = resent.saturating_sub(deliveries.needless_resends) as f64;
    if lost < LEAST_LOST {
        return None;
    }
    let for_loss = lost / resent as f64;
    let count = |it: Delivery| Count { lost: it.resent as f64 * for_loss, sent: it.sent() as f64 };
    let mut nodes = vec![Count::default(); topology.node_slots()];
    for (agent, delivery) in &deliveries.agents {
        let node = &mut nodes[topology.port(*agent).node.index()];
        *node = node.plus(count(*delivery));
    }
    let (all, smps) = (sum(&nodes), count(deliveries.smps));

    let tree = Gateways::new(topology, topology.origin?);
    if for_loss >= LEAST_SHARE_OF_RESENDS {
        if let Some(loss) = find_places(topology, &tree, nodes.clone()) {
            return Some(loss);
        }
        if all.is_lossy() && is_even(topology, &tree, &nodes) {
            return Some(all.at(LossPlace::Everywhere));
        }
    }
    if all.is_lossy() {
        Some(all.at(LossPlace::Unknown))
    } else if smps.is_lossy() {
        let is_smp_lane = all.sent > 0.0 && all.share() < smps.share() / 4.0;
        Some(smps.at(if is_smp_lane { LossPlace::SmpLane } else { LossPlace::Unknown }))
    } else {
        None
    }
}

fn sum(counts: &[Count]) -> Count {
    counts.iter().copied().fold(Count::default(), Count::plus)
}

/// Takes away the branch that stands out most, until the rest is sound.
fn find_places(topology: &Topology, tree: &Gateways, mut nodes: Vec<Count>) -> Option<Loss> {
    let mut places = Vec::new();
    let mut found = Count::default();
    loop {
        let (all, branches) = (sum(&nodes), tree.branch_sums(&nodes));
        // A node can also lose its own requests, and pass on those of the nodes behind it.
        let parts = tree.order.iter().flat_map(|node| [(*node, false), (*node, true)]);
        let inside = |(node, is_branch): (NodeId, bool)| {
            if is_branch { branches[node.index()] } else { nodes[node.index()] }
        };
        let stands_out = |part: &(NodeId, bool)| {
            let (inside, outside) = (inside(*part), all.minus(inside(*part)));
            // Among many branches, some are unlucky.
            inside.exceeds_tolerance_by(3.0)
                && outside.sent > inside.sent / 100.0 + LEAST_LOST
                && inside.share() > 4.0 * outside.share()
        };
        let contrast = |part| inside(part).likelihood() + all.minus(inside(part)).likelihood();
        let candidates = parts.filter(stands_out);
        let Some(part) = candidates.max_by(|a, b| contrast(*a).total_cmp(&contrast(*b))) else {
            return (!places.is_empty() && !all.is_lossy())
                .then(|| found.at(LossPlace::At(places)));
        };
        if places.len() == MAX_PLACES {
            return None;
        }
        let (worst, is_branch) = part;
        let node = topology.node(worst);
        places.push(node.port(0).or(node.ports().find(|it| topology.port(*it).is_linked()))?);
        found = found.plus(inside(part));
        for &node in &tree.order {
            if node == worst || (is_branch && tree.way_back(node).any(|it| it == worst)) {
                nodes[node.index()] = Count::default();
            }
        }
    }
}

/// Whether most switches lose some requests, and most switches' hosts too.
fn is_even(topology: &Topology, tree: &Gateways, nodes: &[Count]) -> bool {
    let mut switches = vec![Count::default(); nodes.len()];
    let mut hosts = switches.clone();
    for &node in &tree.order[1..] {
        if topology.node(node).is_switch() {
            switches[node.index()] = nodes[node.index()];
        } else {
            let leaf = &mut hosts[tree.gateway[node.index()].index()];
            *leaf = leaf.plus(nodes[node.index()]);
        }
    }
    let share = sum(nodes).share();
    [switches, hosts].into_iter().all(|mut parts| {
        // Only a part that should have lost a few requests can show that it has not.
        parts.retain(|part| part.sent * share >= 2.0);
        let lossy = parts.iter().filter(|part| part.lost > 0.0).count();
        10 * lossy >= 7 * parts.len()
    })
}

/// For each node, the nearest one that lies on all of its shortest paths from the local port.
struct Gateways {
    /// The nodes by their distance; the first is the local one, which is its own gateway.
    order: Vec<NodeId>,
    gateway: Vec<NodeId>,
}

impl Gateways {
    fn new(topology: &Topology, origin: PortId) -> Self {
        let root = topology.port(origin).node;
        let mut gateway = vec![root; topology.node_slots()];
        let mut hops = vec![u32::MAX; topology.node_slots()];
        hops[root.index()] = 0;
        let mut order = vec![root];
        let mut agents = VecDeque::from([origin]);
        while let Some(agent) = agents.pop_front() {
            let near = topology.port(agent).node;
            for far in topology.ports_of_agent(agent).filter_map(|it| topology.port(it).peer) {
                let far = topology.port(far).node;
                if hops[far.index()] == u32::MAX {
                    hops[far.index()] = hops[near.index()] + 1;
                    gateway[far.index()] = near;
                    order.push(far);
                    agents.extend(topology.node(far).port(0));
                } else if hops[far.index()] == hops[near.index()] + 1 {
                    let (mut a, mut b) = (near, gateway[far.index()]);
                    while a != b {
                        let farther =
                            if hops[a.index()] > hops[b.index()] { &mut a } else { &mut b };
                        *farther = gateway[farther.index()];
                    }
                    gateway[far.index()] = a;
                }
            }
        }
        Self { order, gateway }
    }

    /// `node` and each of its gateways.
    fn way_back(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let next = |node: &NodeId| (*node != self.order[0]).then(|| self.gateway[node.index()]);
        std::iter::successors(Some(node), next)
    }

    /// For each node, its count with those of all the nodes behind it.
    fn branch_sums(&self, nodes: &[Count]) -> Vec<Count> {
        let mut sums = nodes.to_vec();
        for node in self.order[1..].iter().rev() {
            let gateway = self.gateway[node.index()].index();
            sums[gateway] = sums[gateway].plus(sums[node.index()]);
        }
        sums
    }
}
