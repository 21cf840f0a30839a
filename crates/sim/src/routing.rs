//! Forwarding tables, as a subnet manager would compute them: shortest paths, spread by LID.
//! Where those could form a credit loop, as in a ring, routes to hosts go up and then down.
//!
//! Entries are worked out when they are wanted, since whole tables grow with the square of a fabric.

use crate::up_down::UpDown;
use std::collections::VecDeque;

use fabwatch_model::{Lid, LinkState, NodeId, PortId, Topology};
use rustc_hash::FxHashMap;

use crate::fabric::Fabric;

const UNREACHABLE: u8 = u8::MAX;
const MAX_HOPS: usize = 64;

/// Valid until a link changes.
#[derive(Debug)]
pub(crate) struct Distances {
    /// Each switch's place in the vectors below, by node.
    places: Vec<usize>,
    switch_count: usize,
    /// The hops from every switch to this one.
    to_switch: FxHashMap<NodeId, Vec<u8>>,
}

impl Distances {
    fn new(topology: &Topology) -> Self {
        let (mut places, mut switch_count) = (vec![0; topology.node_slots()], 0);
        for (id, _) in topology.nodes().filter(|(_, node)| node.is_switch()) {
            places[id.index()] = switch_count;
            switch_count += 1;
        }
        Self { places, switch_count, to_switch: FxHashMap::default() }
    }

    fn hops(&mut self, topology: &Topology, switch: NodeId, goal: NodeId) -> u8 {
        self.nearer(topology, switch, goal);
        self.to_switch[&goal][self.places[switch.index()]]
    }

    /// The exits of `switch` that lead one hop nearer to `goal`.
    fn nearer(&mut self, topology: &Topology, switch: NodeId, goal: NodeId) -> Vec<PortId> {
        let place = |node: NodeId| self.places[node.index()];
        let hops = self.to_switch.entry(goal).or_insert_with(|| {
            let mut hops = vec![UNREACHABLE; self.switch_count];
            hops[place(goal)] = 0;
            let mut queue = VecDeque::from([goal]);
            while let Some(at) = queue.pop_front() {
                let further = hops[place(at)].saturating_add(1);
                for (_, next) in trunks(topology, at) {
                    if further < hops[place(next)] {
                        hops[place(next)] = further;
                        queue.push_back(next);
                    }
                }
            }
            hops
        });
        let is_nearer = |next: NodeId| hops[place(next)] < hops[place(switch)];
        let exits = trunks(topology, switch).filter(|(_, next)| is_nearer(*next));
        exits.map(|(exit, _)| exit).collect()
    }
}

fn active_peer(topology: &Topology, port: PortId) -> Option<PortId> {
    if topology.port(port).state == Some(LinkState::Active) {
        topology.port(port).peer
    } else {
        None
    }
}

/// The Active links from `switch` to switches.
pub(crate) fn trunks(
    topology: &Topology,
    switch: NodeId,
) -> impl Iterator<Item = (PortId, NodeId)> {
    topology.node(switch).external_ports().filter_map(|exit| {
        let next = topology.port(active_peer(topology, exit)?).node;
        topology.node(next).is_switch().then_some((exit, next))
    })
}

impl Fabric {
    /// One block of a switch's forwarding table; 255 is no route.
    pub(crate) fn forwarding_block(&mut self, switch: NodeId, block: u32) -> [u8; 64] {
        let mut lids = (u64::from(block) * 64..).map(|lid| lid.try_into().ok().map(Lid));
        [(); 64].map(|()| {
            let owner = lids.next().flatten().and_then(|lid| self.owner(lid));
            let exit = owner.and_then(|owner| self.exit_toward(switch, owner));
            exit.map_or(u8::MAX, |exit| self.topology.port(exit).number)
        })
    }

    /// The highest LID in every forwarding table.
    pub(crate) fn top_lid(&mut self) -> u32 {
        let topology = &self.topology;
        *self.routing.top_lid.get_or_insert_with(|| {
            let lids = topology.agents().filter_map(|agent| topology.port(agent).lid);
            lids.max().map_or(0, |lid| lid.0)
        })
    }

    /// The sending port of each hop from one host's port to another's.
    pub(crate) fn route(&mut self, from: PortId, to: PortId) -> Option<Vec<PortId>> {
        let mut hops = vec![from];
        loop {
            let entry = active_peer(&self.topology, *hops.last()?)?;
            if !self.topology.node_of(entry).is_switch() {
                return (entry == to || self.topology.share_an_address(entry, to)).then_some(hops);
            }
            if hops.len() > MAX_HOPS {
                return None;
            }
            hops.push(self.exit_toward(self.topology.port(entry).node, to)?);
        }
    }

    /// The agent at which a packet from one agent to the LID of another ends.
    pub(crate) fn deliver(&mut self, from: PortId, to: PortId) -> Option<PortId> {
        let mut at = from;
        for hop in 0..MAX_HOPS {
            let agent = self.topology.agent_of(at);
            if agent == to || self.topology.share_an_address(agent, to) {
                return Some(to);
            }
            let exit = match self.topology.node_of(at).is_switch() {
                true => self.exit_toward(self.topology.port(at).node, to)?,
                false if hop == 0 => at,
                false => return Some(at),
            };
            at = active_peer(&self.topology, exit)?;
        }
        None
    }

    fn exit_toward(&mut self, switch: NodeId, agent: PortId) -> Option<PortId> {
        let topology = &self.topology;
        if let Some(planted) = self.configuration.entries.get(&(switch, agent)) {
            return topology.node(switch).port((*planted)?);
        }
        let is_switch = |port| topology.node_of(port).is_switch();
        // A packet stays on its plane, and arrives at that plane of its adapter.
        let agent = if topology.is_plane(agent) {
            let planes =
                topology.node_of(agent).ports().filter(|it| topology.share_an_address(*it, agent));
            let distances = self.routing.distances.get_or_insert_with(|| Distances::new(topology));
            planes.min_by_key(|plane| {
                let leaf = active_peer(topology, *plane).map(|peer| topology.port(peer).node);
                leaf.map_or(UNREACHABLE, |leaf| distances.hops(topology, switch, leaf))
            })?
        } else {
            agent
        };
        let last_exit = if is_switch(agent) { agent } else { active_peer(topology, agent)? };
        if !is_switch(last_exit) {
            return None;
        }
        let goal = Some(topology.port(last_exit).node)?;
        if goal == switch {
            return Some(last_exit);
        }
        let distances = self.routing.distances.get_or_insert_with(|| Distances::new(topology));
        let exits = if self.configuration.routes_up_and_down && !is_switch(agent) {
            self.routing
                .up_down
                .get_or_insert_with(|| UpDown::new(topology))
                .exits(topology, switch, goal)
        } else {
            distances.nearer(topology, switch, goal)
        };
        // Leaves deal LIDs out in turn. Above them only every so many LIDs arrive, so are shuffled.
        let lid = u64::from(topology.port(agent).lid?.0);
        let peers = topology.node(switch).external_ports().filter_map(|id| topology.port(id).peer);
        let is_leaf = peers.filter(|peer| !is_switch(*peer)).count() > 1;
        let turn = if is_leaf { lid } else { fastrand::Rng::with_seed(lid).u64(..) };
        exits.get(usize::try_from(turn.checked_rem(exits.len() as u64)?).ok()?).copied()
    }
}

/// What has been worked out since a link or a LID last changed.
#[derive(Debug, Default)]
pub(crate) struct Routing {
    distances: Option<Distances>,
    up_down: Option<UpDown>,
    top_lid: Option<u32>,
}
