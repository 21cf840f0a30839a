//! Stores what a node says about itself and its ports.

use fabwatch_model::{Lid, LinkState, Port, PortId};
use fabwatch_wire::ib::smp::{NodeDescription, PortInfo};

use super::Explorer;
use super::task::{Kind, Task};

/// What a PortInfo says on both technologies. The first three count only for an agent's port.
#[derive(Debug, Clone, Copy)]
pub(super) struct PortFacts {
    pub(super) lid: Option<Lid>,
    pub(super) lmc: u8,
    pub(super) runs_manager: bool,
    pub(super) manager_lid: Option<Lid>,
    pub(super) state: LinkState,
}

impl Explorer {
    /// Queues the first questions for the node that was entered by `port`.
    pub(super) fn explore_node(&mut self, port: PortId) {
        let agent = self.topology.agent_of(port);
        self.queue(Kind::Explore, agent);
        self.queue(Kind::Describe, agent);
        if self.topology.node_of(port).is_switch() {
            self.queue(Kind::SwitchInfo, agent);
        }
    }

    /// A switch's ports wait for its port 0, which says how to read their speeds.
    pub(super) fn queue_switch_ports(&mut self, port: PortId) {
        if self.topology.port(port).number == 0
            && !std::mem::replace(&mut self.memo_of(port).has_port_tasks, true)
        {
            for port in self.topology.node_of(port).external_ports() {
                self.queue(Kind::Explore, port);
            }
        }
    }

    pub(super) fn ask_who_is_there(&mut self, agent: PortId) {
        let last_exit = self.exits_back_from(agent).next();
        if let Some(exit) = last_exit {
            self.queue(Kind::Probe, exit);
        }
    }

    pub(super) fn note_silent(&mut self, port: PortId) {
        let id = self.topology.port(port).node;
        if !self.topology.node(id).silent {
            self.edit().node_mut(id).silent = true;
            self.routes_are_stale |= self.topology.node(id).is_switch();
        }
    }

    /// What happened to a node while it was silent is unknown, so it is read afresh.
    pub(super) fn note_alive(&mut self, port: PortId) {
        let id = self.topology.port(port).node;
        if self.topology.node(id).silent {
            self.edit().node_mut(id).silent = false;
            self.routes_are_stale |= self.topology.node(id).is_switch();
            self.memo_of(port).has_port_tasks = false;
            self.explore_node(port);
        }
    }

    pub(super) fn store_description(&mut self, port: PortId, wire: &NodeDescription) {
        let (id, description) = (
            self.topology.port(port).node,
            Some(String::from_utf8_lossy(wire.text()).into_owned()),
        );
        if self.topology.node(id).description != description {
            self.edit().node_mut(id).description = description;
        }
    }

    pub(super) fn store_enhanced_port0(&mut self, port: PortId, is_enhanced: bool) {
        let id = self.topology.port(port).node;
        self.edit().node_mut(id).enhanced_port0 = is_enhanced;
    }

    /// `port` has its new rate already. Returns the probe that should follow, if one should.
    pub(super) fn store_port_facts(
        &mut self,
        task: Task,
        mut port: Port,
        facts: PortFacts,
    ) -> Option<Task> {
        let id = task.port;
        if self.topology.agent_of(id) == id {
            if port.lid.is_some_and(|lid| facts.lid != Some(lid)) {
                // A new LID may as well be a new node in the same place.
                self.ask_who_is_there(id);
            }
            port.lid = facts.lid;
            port.lmc = facts.lmc;
            port.runs_manager = facts.runs_manager;
        }
        if id == self.origin && self.topology.manager_lid != facts.manager_lid {
            self.edit().manager_lid = facts.manager_lid;
        }
        port.state = Some(facts.state);
        self.store_port(id, port);

        let is_unexplored = port.peer.is_none() || self.ports[id.index()].seen.is_none();
        if port.number == 0 {
            self.queue_switch_ports(id);
        } else if facts.state == LinkState::Down {
            self.note_link_down(id);
        } else if self.can_look_through(id)
            && (task.kind == Kind::Recheck
                || (task.kind == Kind::Explore && is_unexplored && !self.leaves_to_tour(id)))
        {
            return Some(Task { kind: Kind::Probe, failures: 0, ..task });
        }
        None
    }

    /// Writes only a change, so that an unchanged topology stays shared with its snapshots.
    pub(super) fn store_port(&mut self, id: PortId, port: Port) {
        if *self.topology.port(id) != port {
            *self.edit().port_mut(id) = port;
        }
    }
}

/// Both technologies have the same codes.
pub(super) fn link_state(state: u8, physical_state: u8) -> LinkState {
    match state {
        PortInfo::STATE_INITIALIZE => LinkState::Initialize,
        PortInfo::STATE_ARMED => LinkState::Armed,
        // The one value above Active is ActiveDefer: the link is retraining, but keeps its state.
        PortInfo::STATE_ACTIVE.. => LinkState::Active,
        _ if physical_state == PortInfo::PHYSICAL_LINK_UP => LinkState::Initialize,
        _ => LinkState::Down,
    }
}
