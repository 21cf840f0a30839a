//! Stores what a node says about itself and its ports.

use fabwatch_model::{Ability, LinkRate, LinkState, Port, PortId, Speed};

use fabwatch_wire::ib::smp::{MlnxExtPortInfo, NodeDescription, PortInfo, SwitchInfo};

use super::Explorer;
use super::task::{Kind, Task};
use crate::ib::decode::{self, SpeedFields, unicast};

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
            self.topology
                .node_of(port)
                .external_ports()
                .for_each(|port| self.queue(Kind::Explore, port));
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
        let (id, description) = (self.topology.port(port).node, Some(decode::description(wire)));
        if self.topology.node(id).description != description {
            self.edit().node_mut(id).description = description;
        }
    }

    pub(super) fn store_switch_info(&mut self, port: PortId, info: &SwitchInfo) {
        let id = self.topology.port(port).node;
        self.edit().node_mut(id).enhanced_port0 = info.enhanced_port0() != 0;
    }

    pub(super) fn store_port_info(&mut self, task: Task, info: &PortInfo) {
        let id = task.port;
        let mut port = *self.topology.port(id);

        if self.topology.agent_of(id) == id {
            if port.lid.is_some_and(|lid| unicast(info.lid()) != Some(lid)) {
                // A new LID may as well be a new node in the same place.
                let last_exit = self.exits_back_from(id).next();
                last_exit.into_iter().for_each(|exit| self.queue(Kind::Probe, exit));
            }
            self.memo_of(id).speed_fields = SpeedFields::of(info);
            (port.lid, port.lmc) = (unicast(info.lid()), info.lmc());
            port.runs_manager = info.capability_mask() & PortInfo::CAP_IS_SM != 0;
        }
        if id == self.origin && self.topology.manager_lid != unicast(info.master_sm_lid()) {
            self.edit().manager_lid = unicast(info.master_sm_lid());
        }
        port.state = Some(decode::link_state(info));
        let is_up = port.state != Some(LinkState::Down);
        if port.number != 0 {
            self.read_rate(id, &mut port, info, is_up);
        }
        self.store_port(id, port);

        let is_unexplored = port.peer.is_none() || self.ports[id.index()].seen.is_none();
        if port.number == 0 {
            self.queue_switch_ports(id);
        } else if !is_up {
            self.note_link_down(id);
        } else if self.can_look_through(id)
            && (task.kind == Kind::Recheck || (task.kind == Kind::Explore && is_unexplored))
        {
            self.queue_task(Task { kind: Kind::Probe, failures: 0, ..task });
        }
    }

    fn read_rate(&mut self, id: PortId, port: &mut Port, info: &PortInfo, is_up: bool) {
        let (fields, old) = (self.memo_of(id).speed_fields, *port);
        // A port without a link claims a rate that means nothing.
        (port.rate, port.enabled) = (fields.rate(info).filter(|_| is_up), fields.enabled(info));
        let node = self.topology.node_of(id);
        if let Some(rate) = port.rate.filter(|rate| {
            rate.speed == Speed::Qdr && decode::knows_fdr10(node.vendor_id, node.device_id)
        }) {
            // The last answer stands until the next one comes.
            let was_fdr10 = old.rate.is_some_and(|rate| rate.speed == Speed::Fdr10);
            set_fdr10(
                port,
                rate,
                was_fdr10,
                old.enabled.speeds().any(|speed| speed == Speed::Fdr10),
            );
            self.queue(Kind::Fdr10, id);
        }
    }

    pub(super) fn store_fdr10(&mut self, id: PortId, info: &MlnxExtPortInfo) {
        let mut port = *self.topology.port(id);
        if let Some(rate) = port.rate.filter(|rate| matches!(rate.speed, Speed::Qdr | Speed::Fdr10))
        {
            let [is_active, is_enabled] = [info.speed_active(), info.speed_enabled()]
                .map(|speeds| speeds & MlnxExtPortInfo::FDR10 != 0);
            set_fdr10(&mut port, rate, is_active, is_enabled);
            self.store_port(id, port);
        }
    }

    /// Writes only a change, so that an unchanged topology stays shared with its snapshots.
    pub(super) fn store_port(&mut self, id: PortId, port: Port) {
        if *self.topology.port(id) != port {
            *self.edit().port_mut(id) = port;
        }
    }
}

fn set_fdr10(port: &mut Port, rate: LinkRate, is_active: bool, is_enabled: bool) {
    port.rate = Some(LinkRate { speed: if is_active { Speed::Fdr10 } else { Speed::Qdr }, ..rate });
    let others = port.enabled.speeds().filter(|speed| *speed != Speed::Fdr10);
    port.enabled =
        Ability::new(port.enabled.widths(), others.chain(is_enabled.then_some(Speed::Fdr10)));
}
