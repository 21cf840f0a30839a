//! Credit loops, in which each link's buffer waits for the next one's, and multicast loops.

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::{Lid, NodeId, PortId, RouteEnd, Routes, Topology};
use rustc_hash::FxHashSet;

use super::cycles::{self, Cycles};
use super::graph::{Graph, TO_UNKNOWN, is_active};
use super::walk::Walks;

/// Each pair is followed by itself to learn its lanes, so beyond these a loop stays only possible.
const MOST_HOSTS: usize = 1500;
const DISCARDING_LANE: u8 = 15;

#[derive(Debug)]
pub(super) struct CreditLoop {
    /// The sending port of each link of one loop.
    pub(super) example: Vec<PortId>,
    pub(super) links: usize,
    /// The lanes of its routes are known, and do not break it.
    pub(super) is_certain: bool,
}

/// What decides whether a loop of links is a loop of their virtual lanes too.
#[derive(Debug, Default)]
pub(super) struct LaneQuestions {
    pub(super) turns: BTreeSet<(PortId, PortId)>,
    pub(super) paths: Vec<(PortId, Lid)>,
}

pub(super) fn credit_loop(
    topology: &Topology,
    graph: &Graph,
    walks: &Walks,
    routes: &Routes,
) -> (Option<CreditLoop>, LaneQuestions) {
    let suspects = cycles::after_cycles(topology.port_slots(), |port| walks.awaited(graph, port));
    let waits = suspects
        .into_iter()
        .flat_map(|port| walks.awaited(graph, port).map(move |next| (PortId(port), PortId(next))));
    let Some(Cycles { members, example }) = cycles::find(waits) else {
        return (None, LaneQuestions::default());
    };
    let possible = CreditLoop { example, links: members.len(), is_certain: false };
    let is_host =
        |port: &PortId| topology.node_of(*port).is_adapter() && is_active(topology, *port);
    let hosts = Vec::from_iter(topology.agents().filter(is_host));
    if hosts.len() > MOST_HOSTS {
        return (Some(possible), LaneQuestions::default());
    }
    let mut lanes = LaneWaits::default();
    for (from, to) in hosts.iter().flat_map(|from| hosts.iter().map(move |to| (*from, *to))) {
        lanes.add(topology, routes, &members, (from, to));
    }
    let on_lanes = |cycles: Cycles<(PortId, u8)>, is_certain| CreditLoop {
        example: cycles.example.iter().map(|(port, _)| *port).collect(),
        links: FxHashSet::from_iter(cycles.members.iter().map(|(port, _)| port)).len(),
        is_certain,
    };
    let found = match cycles::find(lanes.known.iter().copied()) {
        Some(cycles) => Some(on_lanes(cycles, true)),
        // Only base LIDs were followed.
        None if lanes.lacks_a_turn || hosts.iter().any(|host| topology.port(*host).lmc > 0) => {
            Some(possible)
        }
        None => cycles::find(lanes.known.into_iter().chain(lanes.assumed))
            .map(|cycles| on_lanes(cycles, false)),
    };
    (found, lanes.questions)
}

type Wait = ((PortId, u8), (PortId, u8));

#[derive(Default)]
struct LaneWaits {
    known: FxHashSet<Wait>,
    /// Those of every service level, for a path whose own is not known.
    assumed: FxHashSet<Wait>,
    lacks_a_turn: bool,
    questions: LaneQuestions,
}

impl LaneWaits {
    fn add(
        &mut self,
        topology: &Topology,
        routes: &Routes,
        members: &FxHashSet<PortId>,
        (from, to): (PortId, PortId),
    ) {
        let route = routes.follow(topology, from, to);
        let (Some(lid), RouteEnd::Arrived) = (topology.lid_of(to), route.end) else { return };
        let level = routes.service_levels.get(&(from, lid)).map(|level| usize::from(level & 0xF));
        for hops in route
            .hops
            .windows(3)
            .filter(|hops| members.contains(&hops[1]) && members.contains(&hops[2]))
        {
            if self.questions.paths.last() != Some(&(from, lid)) {
                self.questions.paths.push((from, lid));
            }
            let turns =
                [0, 1].map(|at| (topology.port(hops[at]).peer.unwrap_or(hops[at]), hops[at + 1]));
            self.questions.turns.extend(turns);
            let [Some(first), Some(second)] = turns.map(|turn| routes.lanes.get(&turn)) else {
                self.lacks_a_turn = true;
                continue;
            };
            let is_alike =
                first.iter().all(|it| *it == first[0]) && second.iter().all(|it| *it == second[0]);
            let waits =
                if level.is_some() || is_alike { &mut self.known } else { &mut self.assumed };
            for level in level.map_or(0..=15, |level| level..=level) {
                if first[level] != DISCARDING_LANE && second[level] != DISCARDING_LANE {
                    waits.insert(((hops[1], first[level]), (hops[2], second[level])));
                }
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct MulticastLoop {
    pub(super) lids: Vec<u32>,
    /// Of the first of them.
    pub(super) example: Vec<PortId>,
    pub(super) links: usize,
}

/// A switch sends a packet out by every port of its group but the one that it came in by.
pub(super) fn multicast_loop(
    topology: &Topology,
    graph: &Graph,
    routes: &Routes,
) -> Option<MulticastLoop> {
    let trunks = |switch: NodeId, lid: u32| {
        let exits =
            routes.table(switch).and_then(|table| table.multicast.get(&lid)).into_iter().flatten();
        exits
            .filter_map(move |exit| topology.node(switch).port(*exit))
            .filter(|it| graph.leads_to[it.index()] < TO_UNKNOWN)
    };
    let mut senders: BTreeMap<u32, Vec<PortId>> = BTreeMap::new();
    for switch in &graph.switches {
        for lid in routes.table(switch.node).into_iter().flat_map(|table| table.multicast.keys()) {
            senders.entry(*lid).or_default().extend(trunks(switch.node, *lid));
        }
    }
    let mut found: Option<MulticastLoop> = None;
    for (lid, ports) in senders {
        let entries = ports.into_iter().filter_map(|port| Some((port, topology.port(port).peer?)));
        let onward = |(port, entry): (PortId, PortId)| {
            trunks(topology.port(entry).node, lid)
                .filter(move |next| *next != entry)
                .map(move |next| (port, next))
        };
        if let Some(Cycles { members, example }) = cycles::find(entries.flat_map(onward)) {
            found
                .get_or_insert(MulticastLoop { lids: Vec::new(), example, links: members.len() })
                .lids
                .push(lid);
        }
    }
    found
}
