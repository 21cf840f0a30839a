//! Directed routes: a tree over the switches, rooted at the local port.

use std::collections::VecDeque;

use fabwatch_model::{NodeId, PortId};
use fabwatch_wire::ib::DirectedPath;

use super::Explorer;

impl Explorer {
    /// The route to the agent of `port`, and on through the ports in `beyond`.
    pub(super) fn path(&self, port: PortId, beyond: &[PortId]) -> Option<DirectedPath> {
        let mut exits = [0; DirectedPath::MAX_HOPS];
        let (mut start, mut nearest) = (exits.len(), port);
        for exit in beyond.iter().rev().copied().chain(self.exits_back_from(port)) {
            start = start.checked_sub(1)?;
            exits[start] = self.topology.port(exit).number;
            nearest = exit;
        }
        self.is_local(nearest).then(|| DirectedPath::new(&exits[start..]).ok())?
    }

    /// The exit ports on the way to the agent of `port`, last first.
    pub(super) fn exits_back_from(&self, port: PortId) -> impl Iterator<Item = PortId> {
        std::iter::successors(self.last_exit(port), |exit| self.last_exit(*exit))
            .take(DirectedPath::MAX_HOPS + 1)
    }

    /// Whether an SMP can leave by `port`: hosts pass none on.
    pub(super) fn can_look_through(&self, port: PortId) -> bool {
        self.topology.node_of(port).is_switch() || port == self.origin
    }

    fn is_local(&self, port: PortId) -> bool {
        self.topology.agent_of(port) == self.origin
    }

    fn last_exit(&self, port: PortId) -> Option<PortId> {
        let near = self.topology.port(port);
        if self.topology.node(near.node).is_switch() {
            self.nodes[near.node.index()].via
        } else {
            near.peer.filter(|peer| {
                port != self.origin
                    && self.can_look_through(*peer)
                    && !self.topology.node_of(*peer).silent
            })
        }
    }

    /// Whether the way to the agent of `port` meets a switch that does not answer for its counters.
    pub(super) fn meets_avoided(&self, port: PortId) -> bool {
        self.exits_back_from(port)
            .chain([port])
            .any(|port| self.nodes[self.topology.port(port).node.index()].is_avoided)
    }

    /// The next try for a switch takes another cable if there is one, in case this one is at fault.
    pub(super) fn distrust_way_to(&mut self, port: PortId) {
        if let Some(via) = self.memo_of(port).via {
            self.ports[via.index()].is_distrusted = true;
            self.routes_are_stale = true;
        }
    }

    /// Whether both ends of the link at `near` have been seen from the other, and it is in no doubt.
    pub(super) fn is_trusted(&self, near: PortId) -> bool {
        let is_sound = |end: PortId| {
            let (memo, node) = (&self.ports[end.index()], self.topology.port(end).node);
            memo.seen.is_some()
                && !memo.is_distrusted
                && !self.nodes[node.index()].is_avoided
                && !self.topology.node(node).silent
        };
        is_sound(near) && self.topology.port(near).peer.is_some_and(is_sound)
    }

    /// Finds the shortest routes over trusted links, and uses the others for what those miss.
    pub(super) fn reroute(&mut self) {
        self.routes_are_stale = false;
        for memo in self.nodes.iter_mut() {
            memo.via = None;
        }
        let mut exits = [VecDeque::new(), VecDeque::new()];
        let mut reached = Some(self.origin);
        loop {
            for exit in
                reached.take().into_iter().flat_map(|agent| self.topology.ports_of_agent(agent))
            {
                if self.ports[exit.index()].seen.is_some() {
                    exits[usize::from(!self.is_trusted(exit))].push_back(exit);
                }
            }
            let Some(exit) = exits.iter_mut().find_map(VecDeque::pop_front) else { return };
            let Some(far) = self.topology.port(exit).peer else { continue };
            let node = self.topology.node_of(far);
            if node.is_switch()
                && !self.is_local(far)
                && self.nodes[self.topology.port(far).node.index()].via.is_none()
            {
                reached = if !node.silent { Some(self.topology.agent_of(far)) } else { None };
                self.memo_of(far).via = Some(exit);
            }
        }
    }

    /// Takes out the nodes that no cable joins to the local port any more.
    pub(super) fn remove_unreachable(&mut self) {
        if std::mem::take(&mut self.has_lost_links) {
            let topology = &self.topology;
            let mut is_reached = vec![false; topology.node_slots()];
            is_reached[topology.port(self.origin).node.index()] = true;
            let mut agents = vec![self.origin];
            while let Some(agent) = agents.pop() {
                for far in
                    topology.ports_of_agent(agent).filter_map(|near| topology.port(near).peer)
                {
                    let is_new =
                        !std::mem::replace(&mut is_reached[topology.port(far).node.index()], true);
                    agents.extend(topology.node_of(far).port(0).filter(|_| is_new));
                }
            }
            let lost: Vec<NodeId> =
                topology.nodes().map(|(id, _)| id).filter(|id| !is_reached[id.index()]).collect();
            for node in lost {
                self.remove_node(node);
            }
            self.has_lost_links = false;
        }
        if self.routes_are_stale {
            self.reroute();
        }
    }
}
