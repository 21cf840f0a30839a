//! Sorts the switches into pods, tier by tier: those that share the switches above them are peers.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::{NodeId, Topology};
use rustc_hash::FxHashMap;

use super::usual::{FEWEST_PEERS, commonest, is_most, reached_by_a_third, usual};
use super::wiring::{Link, Neighbour, Wiring};

const MOST_TIERS: usize = 5;

/// What a port leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Host,
    Up,
    Down,
    /// A switch, outside every pod.
    Across,
}

#[derive(Debug, Clone)]
pub(super) struct Member {
    pub(super) switch: NodeId,
    pub(super) uplinks: Vec<Link>,
    /// How many of them lead to each switch.
    pub(super) counts: BTreeMap<Neighbour, usize>,
    /// Its links to adapters and to the tier below.
    pub(super) downlinks: usize,
}

/// Two or more switches of one tier under the same switches.
#[derive(Debug)]
pub(super) struct Pod {
    /// 0 for leaves.
    pub(super) tier: usize,
    pub(super) members: Vec<Member>,
    /// The switches that half of the members or more are linked to.
    pub(super) above: Vec<Neighbour>,
    /// The commonest number of links between a member and one of those.
    pub(super) links_per_pair: usize,
    /// The links that a member usually has to each switch above, where there is such a number.
    pub(super) usual: BTreeMap<Neighbour, usize>,
    /// `None` if the members have too little in common to be judged.
    pub(super) usual_total: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Tiers {
    /// Empty unless the fabric is a tree with its hosts on the leaves.
    pub(super) pods: Vec<Pod>,
    /// By port, for those with a link.
    pub(super) sides: Vec<Option<Side>>,
}

impl Tiers {
    pub(super) fn new(topology: &Topology, wiring: &Wiring) -> Self {
        let mut tiers = Self { pods: Vec::new(), sides: vec![None; topology.port_slots()] };
        let mut is_leaf = vec![false; topology.node_slots()];
        for id in &wiring.switches {
            let chip = wiring.chip(*id);
            for (links, side) in [(&chip.adapters, Side::Host), (&chip.trunks, Side::Across)] {
                for link in links {
                    tiers.sides[link.port.index()] = Some(side);
                }
            }
            // A spine may have a few hosts too, but fewer than its neighbours have on average.
            let beyond: usize =
                chip.trunks.iter().map(|link| wiring.chip(link.far_node).adapters.len()).sum();
            is_leaf[id.index()] =
                !chip.adapters.is_empty() && chip.adapters.len() * chip.trunks.len() >= beyond;
        }
        if !is_tree(wiring, &is_leaf) {
            return tiers;
        }
        for id in leaves_without_hosts(wiring, &is_leaf) {
            is_leaf[id.index()] = true;
        }
        let mut lower =
            Vec::from_iter(wiring.switches.iter().copied().filter(|id| is_leaf[id.index()]));
        let mut is_reached = is_leaf.clone();
        for tier in 0..MOST_TIERS {
            // A leaf without peers may be a core switch with a host, so it counts from tier 1 on.
            let leads_up = |link: &Link| tier > 0 || !is_leaf[link.far_node.index()];
            let members = lower.iter().filter_map(|id| tiers.member(wiring, *id, leads_up));
            let mut groups = by_shared_neighbours(members.collect());
            let mut next = Vec::new();
            for link in groups.iter().flatten().flat_map(|member| &member.uplinks) {
                if !std::mem::replace(&mut is_reached[link.far_node.index()], true) {
                    next.push(link.far_node);
                }
            }
            // With storage on the core, cores and spines both get here. The busier are the lower.
            groups.sort_by_cached_key(|group| {
                Reverse(group.iter().map(|member| member.downlinks).sum::<usize>())
            });
            for group in groups {
                tiers.add(tier, group);
            }
            lower = next;
        }
        tiers
    }

    fn member(
        &self,
        wiring: &Wiring,
        switch: NodeId,
        leads_up: impl Fn(&Link) -> bool,
    ) -> Option<Member> {
        let chip = wiring.chip(switch);
        let mut member = Member {
            switch,
            uplinks: Vec::new(),
            counts: BTreeMap::new(),
            downlinks: chip.adapters.len(),
        };
        for link in &chip.trunks {
            match self.sides[link.port.index()] {
                Some(Side::Across) if leads_up(link) => {
                    member.uplinks.push(*link);
                    *member.counts.entry(wiring.neighbour(switch, link.far_node)).or_default() += 1;
                }
                Some(Side::Down) => member.downlinks += 1,
                _ => {}
            }
        }
        (!member.uplinks.is_empty()).then_some(member)
    }

    fn add(&mut self, tier: usize, mut members: Vec<Member>) {
        let is_free = |link: &Link| self.sides[link.port.index()] == Some(Side::Across);
        members.retain(|member| member.uplinks.iter().all(is_free));
        let mut switches = Vec::from_iter(members.iter().map(|member| member.switch));
        switches.sort_unstable();
        // Switches that are linked to each other are a mesh, as at the top of a dragonfly.
        let uplinks = members.iter().flat_map(|member| &member.uplinks);
        let count = uplinks.clone().count();
        let among = uplinks.filter(|link| switches.binary_search(&link.far_node).is_ok()).count();
        if members.len() < 2 || !is_most(count - among, count) {
            return;
        }
        for link in members.iter().flat_map(|member| &member.uplinks) {
            self.sides[link.far.index()] = Some(Side::Down);
            self.sides[link.port.index()] = Some(Side::Up);
        }
        let pod = Pod::new(tier, members);
        if !pod.usual.is_empty() {
            return self.pods.push(pod);
        }
        // Racks of two generations may share the spines, each with its own number of links.
        let mut kinds: BTreeMap<usize, Vec<Member>> = BTreeMap::new();
        for member in &pod.members {
            let (links, _) = commonest(member.counts.values().copied()).unwrap_or_default();
            kinds.entry(links).or_default().push(member.clone());
        }
        if pod.usual_total.is_none() && kinds.values().any(|kind| kind.len() >= FEWEST_PEERS) {
            let kinds = kinds.into_values().filter(|kind| kind.len() > 1);
            self.pods.extend(kinds.map(|kind| Pod::new(tier, kind)));
        } else {
            self.pods.push(pod);
        }
    }
}

/// In a ring, a torus or a dragonfly, every switch has hosts and is linked to its like.
fn is_tree(wiring: &Wiring, is_leaf: &[bool]) -> bool {
    let (mut adapters, mut on_leaves, mut trunks, mut uplinks) = (0, 0, 0, 0);
    for id in &wiring.switches {
        let chip = wiring.chip(*id);
        adapters += chip.adapters.len();
        if is_leaf[id.index()] {
            on_leaves += chip.adapters.len();
            trunks += chip.trunks.len();
            uplinks += chip.trunks.iter().filter(|link| !is_leaf[link.far_node.index()]).count();
        }
    }
    is_most(on_leaves, adapters) && is_most(uplinks, trunks)
}

/// They are as far from the hosts as core switches are. But a core joins pods, while these are
/// linked only to the switches above one leaf, and to most of them.
fn leaves_without_hosts(wiring: &Wiring, is_leaf: &[bool]) -> Vec<NodeId> {
    let neighbours = |id: &NodeId| {
        let trunks = wiring.chip(*id).trunks.iter();
        BTreeSet::from_iter(trunks.map(|link| wiring.neighbour(*id, link.far_node)))
    };
    let (leaves, mut others): (Vec<NodeId>, Vec<NodeId>) =
        wiring.switches.iter().partition(|id| is_leaf[id.index()]);
    let sets = BTreeSet::from_iter(leaves.iter().map(neighbours));
    let mut sets_with: FxHashMap<Neighbour, Vec<&BTreeSet<Neighbour>>> = FxHashMap::default();
    for set in &sets {
        for neighbour in set {
            sets_with.entry(*neighbour).or_default().push(set);
        }
    }
    others.retain(|id| {
        let (chip, own) = (wiring.chip(*id), neighbours(id));
        let mut sets = own.first().and_then(|first| sets_with.get(first)).into_iter().flatten();
        !chip.trunks.iter().any(|link| is_leaf[link.far_node.index()])
            && sets.any(|set| own.is_subset(set) && 2 * own.len() >= set.len())
    });
    others
}

/// A switch joins the group whose founder has more than half of its neighbours. The commonest sets
/// of neighbours found groups first, so that one odd switch cannot join two pods.
fn by_shared_neighbours(members: Vec<Member>) -> Vec<Vec<Member>> {
    let mut alike: BTreeMap<Vec<Neighbour>, Vec<Member>> = BTreeMap::new();
    for member in members {
        alike.entry(member.counts.keys().copied().collect()).or_default().push(member);
    }
    let mut alike = Vec::from_iter(alike);
    alike.sort_by_key(|(neighbours, members)| Reverse((members.len(), neighbours.len())));
    let mut groups: Vec<Vec<Member>> = Vec::new();
    let mut groups_under: FxHashMap<Neighbour, Vec<usize>> = FxHashMap::default();
    for (neighbours, members) in alike {
        let shared = neighbours.iter().filter_map(|it| groups_under.get(it)).flatten();
        match commonest(shared.copied().map(Reverse)) {
            Some((Reverse(group), count)) if 2 * count > neighbours.len() => {
                groups[group].extend(members);
            }
            _ => {
                for neighbour in neighbours {
                    groups_under.entry(neighbour).or_default().push(groups.len());
                }
                groups.push(members);
            }
        }
    }
    groups
}

impl Pod {
    fn new(tier: usize, members: Vec<Member>) -> Self {
        let size = members.len();
        let mut links_to: BTreeMap<Neighbour, Vec<usize>> = BTreeMap::new();
        for (neighbour, count) in members.iter().flat_map(|member| &member.counts) {
            links_to.entry(*neighbour).or_default().push(*count);
        }
        links_to.retain(|_, counts| 2 * counts.len() >= size);
        let pairs = size * links_to.len();
        let (links_per_pair, agreeing) =
            commonest(links_to.values().flatten().copied()).unwrap_or((1, 0));
        // Then the pairs speak for each other, even in a small pod or under a spine with many faults.
        let is_even = pairs >= FEWEST_PEERS && is_most(agreeing, pairs);
        let mut usual_links = BTreeMap::new();
        for (neighbour, counts) in &links_to {
            let zeros = std::iter::repeat_n(0, size - counts.len());
            let even = counts.iter().filter(|count| **count == links_per_pair).count();
            let has_enough_peers = counts.len() == size || pairs >= 2 * FEWEST_PEERS;
            if let Some(count) = usual(counts.iter().copied().chain(zeros)) {
                usual_links.insert(*neighbour, count);
            } else if is_even && 2 * even >= size && has_enough_peers {
                usual_links.insert(*neighbour, links_per_pair);
            }
        }
        let totals = members.iter().map(|member| member.uplinks.len());
        let usual_total = match usual_links.len() {
            known if known > 0 && is_most(known, links_to.len()) => {
                // Links beyond the pattern are expected only if most members have them.
                let (total, in_pattern) =
                    (reached_by_a_third(totals.clone()), usual_links.values().sum());
                let is_common = 2 * totals.filter(|it| *it >= total).count() > size;
                Some(if is_common { total } else { total.min(in_pattern) })
            }
            _ => usual(totals),
        };
        if usual_total.is_none() {
            usual_links.clear();
        }
        let above = links_to.into_keys().collect();
        Self { tier, members, above, links_per_pair, usual: usual_links, usual_total }
    }

    /// For each port number, the switch above that half of the members or more reach by it.
    pub(super) fn usual_ports(
        &self,
        topology: &Topology,
        wiring: &Wiring,
    ) -> BTreeMap<u8, Neighbour> {
        let mut reached: BTreeMap<u8, Vec<Neighbour>> = BTreeMap::new();
        for member in &self.members {
            for link in &member.uplinks {
                let neighbour = wiring.neighbour(member.switch, link.far_node);
                reached.entry(topology.port(link.port).number).or_default().push(neighbour);
            }
        }
        let usual_one = |(number, neighbours): (u8, Vec<Neighbour>)| {
            let (neighbour, count) = commonest(neighbours)?;
            (2 * count >= self.members.len()).then_some((number, neighbour))
        };
        reached.into_iter().filter_map(usual_one).collect()
    }
}
