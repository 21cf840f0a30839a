//! Holds each switch's uplinks against those of its pod.

use std::collections::BTreeMap;

use fabwatch_model::{NodeId, PortId, Topology};
use rustc_hash::FxHashMap;

use super::moves::Move;
use super::tiers::{Member, Pod};
use super::usual::{FEWEST_PEERS, commonest, reached_by_a_third, stem};
use super::wiring::{Neighbour, Wiring};

/// A switch with more uplinks than this in other places was cabled to a pattern of its own.
const MOST_MISPLACED: usize = 2;

/// The links that one switch lacks to one other.
#[derive(Debug, Clone)]
pub(super) struct MissingTrunk {
    /// `None` if the peers agree only on their totals.
    pub(super) to: Option<Neighbour>,
    pub(super) count: usize,
    /// The empty ports at each end, as far as the pattern tells them.
    pub(super) ports: Vec<PortId>,
    pub(super) far_ports: Vec<PortId>,
}

#[derive(Debug, Clone)]
pub(super) struct Shortfall {
    pub(super) switch: NodeId,
    pub(super) links: usize,
    pub(super) trunks: Vec<MissingTrunk>,
    /// It looks like a switch that was given fewer uplinks on purpose.
    pub(super) seems_meant: bool,
}

impl Shortfall {
    pub(super) fn missing(&self) -> usize {
        self.trunks.iter().map(|trunk| trunk.count).sum()
    }
}

pub(super) fn compare(
    topology: &Topology,
    wiring: &Wiring,
    pod: &Pod,
) -> (Vec<Shortfall>, Vec<Move>) {
    let is_whole = |member: &&Member| {
        Some(member.uplinks.len()) >= pod.usual_total && deficits(pod, member).next().is_none()
    };
    let (whole, odd): (Vec<&Member>, Vec<&Member>) = pod.members.iter().partition(is_whole);
    let (mut shortfalls, mut moves) = (Vec::new(), Vec::new());
    let (Some(usual_total), false) = (pod.usual_total, odd.is_empty()) else {
        return (shortfalls, moves);
    };
    let mut times_seen = FxHashMap::default();
    for member in &odd {
        *times_seen.entry(&member.counts).or_default() += 1;
    }
    let peers = Peers {
        topology,
        wiring,
        pod,
        usual_total,
        usual_ports: pod.usual_ports(topology, wiring),
        usual_outward: reached_by_a_third(pod.members.iter().map(|it| outward(wiring, it))),
        usual_downlinks: reached_by_a_third(whole.iter().map(|member| member.downlinks)),
        kinds: whole.iter().map(|member| kind(topology, wiring, member.switch)).collect(),
        times_seen,
    };
    let is_strict = pod.members.len() >= FEWEST_PEERS && whole.len() >= odd.len();
    for member in odd {
        match peers.shortfall(member) {
            Some(shortfall) => shortfalls.push(shortfall),
            None if is_strict => moves.extend(peers.misplaced(member)),
            None => {}
        }
    }
    (shortfalls, moves)
}

/// The switches above to which it has fewer links than usual, and how many fewer.
fn deficits<'a>(pod: &'a Pod, member: &'a Member) -> impl Iterator<Item = (Neighbour, usize)> + 'a {
    pod.usual.iter().filter_map(|(above, usual)| {
        let count = member.counts.get(above).copied().unwrap_or(0);
        (count < *usual).then(|| (*above, usual - count))
    })
}

/// Its links that do not lead down: the uplinks, and any to its own tier.
fn outward(wiring: &Wiring, member: &Member) -> usize {
    let chip = wiring.chip(member.switch);
    chip.trunks.len() + chip.adapters.len() - member.downlinks
}

/// A switch's number of ports, and what most of its hosts are called.
fn kind(topology: &Topology, wiring: &Wiring, switch: NodeId) -> (u8, Option<String>) {
    let adapters = wiring.chip(switch).adapters.iter();
    let names = adapters.filter_map(|link| topology.node(link.far_node).host_name());
    (topology.node(switch).port_count, commonest(names.map(stem)).map(|(stem, _)| stem))
}

struct Peers<'a> {
    topology: &'a Topology,
    wiring: &'a Wiring,
    pod: &'a Pod,
    usual_total: usize,
    usual_ports: BTreeMap<u8, Neighbour>,
    usual_outward: usize,
    usual_downlinks: usize,
    /// Those of the members that lack nothing.
    kinds: Vec<(u8, Option<String>)>,
    /// How many of the other members have each set of uplinks.
    times_seen: FxHashMap<&'a BTreeMap<Neighbour, usize>, usize>,
}

impl Peers<'_> {
    fn shortfall(&self, member: &Member) -> Option<Shortfall> {
        let fewer = (self.usual_total.saturating_sub(member.uplinks.len()))
            .min(self.usual_outward.saturating_sub(outward(self.wiring, member)))
            .min(self.wiring.chip(member.switch).empty.len());
        let mut trunks = Vec::from_iter(deficits(self.pod, member).map(|(above, count)| {
            let ports = self.empty_ports_to(member, Some(above));
            MissingTrunk { to: Some(above), count, ports, far_ports: Vec::new() }
        }));
        let lacking: usize = trunks.iter().map(|trunk| trunk.count).sum();
        let at_empty_ports: usize = trunks.iter().map(|it| it.count.min(it.ports.len())).sum();
        if at_empty_ports >= fewer && (fewer > 0 || self.pod.members.len() >= FEWEST_PEERS) {
            for trunk in &mut trunks {
                trunk.count = trunk.count.min(trunk.ports.len());
            }
        } else if lacking != fewer {
            let ports = self.empty_ports_to(member, None);
            trunks = vec![MissingTrunk { to: None, count: fewer, ports, far_ports: Vec::new() }];
        }
        for trunk in &mut trunks {
            if let Some(above) = trunk.to {
                // A switch that is full has no room for the link, so none was planned.
                let empty = self.wiring.empty_ports(above);
                trunk.count = trunk.count.min(empty.len());
                trunk.far_ports = self.far_ports(member, above, empty, trunk.count);
            }
            if trunk.ports.len() > trunk.count {
                trunk.ports.clear();
            }
        }
        trunks.retain(|trunk| trunk.count > 0);
        let (switch, links) = (member.switch, member.uplinks.len());
        let shortfall = Shortfall { switch, links, trunks, seems_meant: false };
        let missing = shortfall.missing();
        (missing > 0)
            .then(|| Shortfall { seems_meant: self.seems_meant(member, missing), ..shortfall })
    }

    /// Its empty ports by which its peers reach `above`, or with `None` any switch above.
    fn empty_ports_to(&self, member: &Member, above: Option<Neighbour>) -> Vec<PortId> {
        let is_uplink = |port: &PortId| {
            let number = self.topology.port(*port).number;
            match above {
                Some(above) => self.usual_ports.get(&number) == Some(&above),
                None => {
                    let uses = |peer: &&Member| {
                        peer.uplinks
                            .iter()
                            .any(|link| self.topology.port(link.port).number == number)
                    };
                    let asked = self.pod.members.iter().take(4 * FEWEST_PEERS);
                    2 * asked.clone().filter(uses).count() >= asked.count()
                }
            }
        };
        self.wiring.chip(member.switch).empty.iter().copied().filter(is_uplink).collect()
    }

    /// Those with the numbers that the member has on the other switches above; failing that, the
    /// only holes among the ports in use.
    fn far_ports(
        &self,
        member: &Member,
        above: Neighbour,
        empty: Vec<PortId>,
        count: usize,
    ) -> Vec<PortId> {
        let Neighbour::Chip(chip) = above else { return Vec::new() };
        let number = |port: PortId| self.topology.port(port).number;
        let is_its_number =
            |port: &PortId| member.uplinks.iter().any(|link| number(link.far) == number(*port));
        let last_in_use = self.wiring.chip(chip).trunks.last().map(|link| link.port);
        let by_number = Vec::from_iter(empty.iter().copied().filter(is_its_number));
        let holes = Vec::from_iter(empty.into_iter().filter(|port| Some(*port) < last_in_use));
        [by_number, holes].into_iter().find(|ports| ports.len() == count).unwrap_or_default()
    }

    /// Failed cables are few and fall anywhere. A design takes many away, and for a reason.
    fn seems_meant(&self, member: &Member, missing: usize) -> bool {
        let (links, all) = (member.uplinks.len(), member.uplinks.len() + missing);
        let lacks_many = 2 * missing >= all || (missing > 1 && 4 * missing >= all);
        let serves_fewer = member.downlinks < self.usual_downlinks;
        let mut counts = member.counts.values();
        let first = counts.next();
        let is_even = member.counts.len() > 1
            && member.counts.keys().eq(self.pod.usual.keys())
            && counts.all(|count| Some(count) == first)
            && deficits(self.pod, member).count() == member.counts.len();
        if !lacks_many {
            return is_even && (member.counts.len() > 2 || serves_fewer);
        }
        let is_no_more_oversubscribed = member.downlinks * all <= self.usual_downlinks * links;
        let is_part_filled = 2 * member.downlinks <= self.usual_downlinks;
        is_even
            || is_no_more_oversubscribed
            || is_part_filled
            || self.times_seen.get(&member.counts).is_some_and(|times| *times > 1)
            || !self.kinds.contains(&kind(self.topology, self.wiring, member.switch))
    }

    /// Its uplinks that are in the usual port for one switch, and lead to another that has too many.
    fn misplaced(&self, member: &Member) -> Vec<Move> {
        let mut lacking = BTreeMap::from_iter(deficits(self.pod, member));
        let mut moves = Vec::new();
        if lacking.values().sum::<usize>() > MOST_MISPLACED {
            return moves;
        }
        for link in &self.wiring.chip(member.switch).trunks {
            let reached = self.wiring.neighbour(member.switch, link.far_node);
            let is_surplus = member
                .counts
                .get(&reached)
                .is_none_or(|count| Some(count) > self.pod.usual.get(&reached));
            if let Some(home @ Neighbour::Chip(to)) =
                self.usual_ports.get(&self.topology.port(link.port).number)
                && let Some(count) = lacking.get_mut(home)
                && *count > 0
                && is_surplus
            {
                *count -= 1;
                let is_wrong_alone = !self.wiring.chip(*to).empty.is_empty();
                moves.push(Move { stays: link.port, from: link.far, to: *to, is_wrong_alone });
            }
        }
        moves
    }
}
