//! Turns what is seen through a port into nodes and cables.
//!
//! A known GUID at a port that is already taken means either that a cable has moved or that two
//! nodes have one GUID. The earlier claim is checked first; only if it holds is there a duplicate.
//! At a port that says it is down, it means a duplicate or a flapping link, and the LIDs decide.

use fabwatch_model::{LinkState, NodeId, NodeKind, Port, PortId, PortKey};

use super::task::{Kind, Task};
use super::{Explorer, NodeMemo, PortMemo};
use crate::SweepError;
use crate::identity::Identity;

/// Where there are no LIDs to compare, a contradiction that comes back so often is no flap.
const DISPUTES_WITHOUT_PROOF: u8 = 6;

impl Explorer {
    pub(super) fn store_probe(&mut self, task: Task, info: &Identity) -> Result<(), SweepError> {
        let near = task.port;
        let Some(kind) = info.kind.filter(|_| info.local_port != 0) else {
            self.note_unanswered_probe(near);
            return Ok(());
        };
        let seen = PortKey { guid: info.guid, port: info.local_port };
        let had_looked = self.ports[near.index()].seen.is_some();
        match self.topology.port(near).peer {
            Some(peer) if self.topology.key_of(peer) == seen => {
                self.note_seen(near, seen);
                if had_looked {
                    self.revisit(peer);
                }
                return Ok(());
            }
            Some(peer) => {
                self.needs_rediscovery |= had_looked
                    && (kind == NodeKind::Switch || self.topology.node_of(peer).is_switch());
                self.unlink(near);
                self.recheck_if_possible(peer);
                self.queue(Kind::Refresh, near);
            }
            // The old cable may have been seen to go at its far end, after routes had taken the new one.
            None => {
                let last_peer = self.topology.port(near).last_peer;
                self.needs_rediscovery |= last_peer.is_some_and(|peer| {
                    self.topology.node_of(peer).is_switch() && self.topology.key_of(peer) != seen
                });
            }
        }
        self.note_seen(near, seen);

        let claimants: Vec<PortId> = self
            .nodes_like(info, kind, true)
            .filter_map(|node| self.topology.node(node).port(seen.port))
            .collect();
        if let Some(&far) =
            claimants.iter().find(|far| self.may_join(near, **far, claimants.len() > 1))
        {
            self.join_known(near, far, info);
        } else if claimants.is_empty() || self.proves_duplicate(task, &claimants) {
            if !claimants.is_empty() && kind == NodeKind::Switch {
                self.has_duplicate_switches = true;
                self.stop_postponing();
            }
            let far = self.admit_node(info, kind)?;
            self.link(near, far);
            self.ports[far.index()].seen = Some(self.topology.key_of(near));
            self.memo_of(far).via = (kind == NodeKind::Switch).then_some(near);
            self.explore_node(far);
        }
        Ok(())
    }

    /// Adds the node, or brings back one that had gone. Returns the port by which it was entered.
    pub(super) fn admit_node(
        &mut self,
        info: &Identity,
        kind: NodeKind,
    ) -> Result<PortId, SweepError> {
        let guid = info.guid;
        let returning = self.nodes_like(info, kind, false).next();
        let id = returning
            .or_else(|| self.edit().add_node(guid, kind, info.port_count))
            .ok_or(SweepError::TooLarge)?;
        if returning.is_none() {
            self.by_guid.entry(guid).or_default().push(id);
            self.nodes.push(NodeMemo::default());
            self.ports.resize(self.topology.port_slots(), PortMemo::default());
        }
        let mapped_name = self.names.get(&guid).cloned();
        let node = self.edit().node_mut(id);
        node.present = true;
        node.mapped_name = mapped_name;
        node.system_guid = info.system_guid;
        node.vendor_id = info.vendor_id;
        node.device_id = info.device_id;
        let entry = node.port(info.local_port).ok_or(SweepError::LocalPortInvalid)?;
        self.store_port_guid(entry, info);
        Ok(entry)
    }

    /// Keeps the node's name and ids, and forgets the rest.
    pub(super) fn remove_node(&mut self, id: NodeId) {
        for port in self.topology.node(id).ports() {
            self.unlink(port);
            self.ports[port.index()] = PortMemo::default();
            self.store_port(
                port,
                Port {
                    state: None,
                    rate: None,
                    lanes: None,
                    far_end_silent: false,
                    ..*self.topology.port(port)
                },
            );
        }
        self.nodes[id.index()] = NodeMemo::default();
        let node = self.edit().node_mut(id);
        node.present = false;
        node.silent = false;
    }

    pub(super) fn note_link_down(&mut self, near: PortId) {
        let had_looked = self.ports[near.index()].seen.take().is_some();
        self.store_port(near, Port { far_end_silent: false, ..*self.topology.port(near) });
        let Some(peer) = self.topology.port(near).peer else { return };
        self.unlink(near);
        if had_looked {
            self.store_port(
                peer,
                Port {
                    state: Some(LinkState::Down),
                    rate: None,
                    lanes: None,
                    ..*self.topology.port(peer)
                },
            );
        } else {
            // Only the peer said that it was joined to this port. It may have seen a duplicate.
            self.recheck_if_possible(peer);
        }
    }

    pub(super) fn note_unanswered_probe(&mut self, near: PortId) {
        let port = *self.topology.port(near);
        match port.peer {
            None => {
                self.ports[near.index()].seen = None;
                self.store_port(
                    near,
                    Port { far_end_silent: port.state != Some(LinkState::Down), ..port },
                );
            }
            // A switch has other links, by which it will be asked.
            Some(peer) if self.topology.node_of(peer).is_switch() => {
                self.ports[near.index()].is_distrusted = true;
                self.routes_are_stale = true;
            }
            Some(peer) => self.note_silent(peer),
        }
    }

    pub(super) fn note_seen(&mut self, near: PortId, seen: PortKey) {
        let memo = &mut self.ports[near.index()];
        self.looks += 1;
        memo.seen = Some(seen);
        memo.seen_at = self.looks;
        memo.is_distrusted = false;
    }

    /// The known nodes that `info` could describe.
    fn nodes_like(
        &self,
        info: &Identity,
        kind: NodeKind,
        present: bool,
    ) -> impl Iterator<Item = NodeId> {
        let same_guid = self.by_guid.get(&info.guid).into_iter().flatten().copied();
        same_guid.filter(move |id| {
            let node = self.topology.node(*id);
            (node.kind, node.port_count, node.present) == (kind, info.port_count, present)
        })
    }

    /// Whether nothing speaks against `far` being the port that was seen from `near`.
    fn may_join(&self, near: PortId, far: PortId, has_duplicates: bool) -> bool {
        let (port, node) = (self.topology.port(far), self.topology.node_of(far));
        if node.silent && !has_duplicates {
            // It cannot be asked about its earlier claim, and has just answered from here.
            return true;
        }
        let PortMemo { disputes, far_lid, .. } = self.ports[near.index()];
        // A cable between duplicates looks like one that loops back, but for their LIDs.
        let is_loop_or_duplicate =
            (node.is_switch() || far == near) && node.guid == self.topology.node_of(near).guid;
        let is_other_duplicate =
            is_loop_or_duplicate && (disputes == 0 || far_lid != self.topology.lid_of(far));
        port.peer.is_none()
            && !is_other_duplicate
            && match self.ports[far.index()].seen {
                _ if !self.can_look_through(far) => true,
                Some(seen) => seen == self.topology.key_of(near),
                None if port.state == Some(LinkState::Down) || has_duplicates => far_lid
                    .is_some_and(|lid| {
                        self.topology.lid_of(far) == Some(lid)
                            && (!has_duplicates || port.state == Some(LinkState::Down))
                    }),
                None => true,
            }
    }

    fn join_known(&mut self, near: PortId, far: PortId, info: &Identity) {
        let before = *self.topology.port(far);
        self.unlink(far);
        self.link(near, far);
        self.store_port_guid(far, info);
        self.note_alive(far);
        if !self.can_look_through(far) {
            self.queue(Kind::Refresh, far);
        } else if self.topology.port(far).state == Some(LinkState::Down) {
            // It flaps. Asking it again would only start the dispute again.
            self.ports[far.index()].seen = Some(self.topology.key_of(near));
            self.store_port(far, Port { state: None, ..*self.topology.port(far) });
        } else if before.far_end_silent || before.far().is_some() {
            self.queue(Kind::Recheck, far);
        }
        // This may be the only way left to a switch.
        self.routes_are_stale |=
            self.topology.node_of(far).is_switch() && self.path_to(far).is_none();
    }

    /// Says whether a new node must be made for what `task` saw. If not, it is asked again later.
    fn proves_duplicate(&mut self, task: Task, claimants: &[PortId]) -> bool {
        let memo = &mut self.ports[task.port.index()];
        if memo.disputes == 0 {
            memo.disputed_at = self.looks;
        }
        memo.disputes = memo.disputes.saturating_add(1);
        let PortMemo { disputes, disputed_at, far_lid, .. } = *memo;
        let (guid, is_switch) = (
            self.topology.key_of(claimants[0]).guid,
            self.topology.node_of(claimants[0]).is_switch(),
        );
        if is_switch {
            self.stop_postponing();
        }
        // With duplicates already proven among hosts, checking every one again would prove nothing.
        let checked =
            &claimants[..if is_switch { claimants.len() } else { claimants.len().min(2) }];
        let is_refuted = |claimant: &PortId| {
            // A cable that has moved is in the topology until its old place has been looked at.
            let was_seen_again = self
                .witness_of(*claimant)
                .is_some_and(|it| self.ports[it.index()].seen_at > disputed_at);
            (self.topology.port(*claimant).peer.is_some()
                && (was_seen_again || !checked.contains(claimant)))
                || far_lid.is_some_and(|lid| self.topology.lid_of(*claimant) != Some(lid))
        };
        let is_proven = disputes >= DISPUTES_WITHOUT_PROOF
            || (disputes > 1 && claimants.iter().all(is_refuted));
        // One switch in a round: its own probes may show that the other disputes are about it.
        if is_proven && (!is_switch || self.round.duplicated.insert(guid)) {
            return true;
        }
        for &claimant in checked {
            // Once a round, or two ports that dispute each other would never let it end.
            if let Some(port) = self.witness_of(claimant)
                && self.round.rechecked.insert(port)
            {
                self.recheck_if_possible(port);
            }
        }
        if is_switch || claimants.contains(&task.port) {
            self.queue(Kind::FarLid, task.port);
            for claimant in claimants.iter() {
                self.queue(Kind::Refresh, self.topology.agent_of(*claimant));
            }
        }
        self.round.deferred.push(task);
        false
    }

    /// The port through which the link of `claimant` can be seen.
    fn witness_of(&self, claimant: PortId) -> Option<PortId> {
        if self.can_look_through(claimant) {
            Some(claimant)
        } else {
            self.topology.port(claimant).peer
        }
    }

    /// Reads again the far end of a link that may have been down.
    fn revisit(&mut self, far: PortId) {
        self.note_alive(far);
        self.queue(Kind::Refresh, far);
        if !self.topology.node_of(far).is_switch() {
            self.queue(Kind::Describe, far);
        }
    }

    fn recheck_if_possible(&mut self, port: PortId) {
        if self.can_look_through(port) && !self.topology.node_of(port).silent {
            self.queue(Kind::Recheck, port);
        }
    }

    fn store_port_guid(&mut self, entry: PortId, info: &Identity) {
        let agent = self.topology.agent_of(entry);
        self.store_port(agent, Port { guid: info.port_guid, ..*self.topology.port(agent) });
        // A name map may go by the GUIDs of ports, which are those that most tools print.
        let node = self.topology.port(agent).node;
        if self.topology.node(node).mapped_name.is_none()
            && let Some(name) = self.names.get(&info.port_guid).cloned()
        {
            self.edit().node_mut(node).mapped_name = Some(name);
        }
    }

    fn link(&mut self, near: PortId, far: PortId) {
        self.edit().connect(near, far);
        for end in [near, far] {
            let memo = &mut self.ports[end.index()];
            memo.disputes = 0;
            memo.far_lid = None;
        }
    }

    fn unlink(&mut self, near: PortId) {
        let Some(far) = self.topology.port(near).peer else { return };
        self.edit().disconnect(near);
        self.has_lost_links = true;
        if [near, far].iter().all(|end| self.topology.node_of(*end).is_switch()) {
            self.stop_postponing();
        }
        for (exit, entry) in [(near, far), (far, near)] {
            self.ports[exit.index()] = PortMemo::default();
            if self.memo_of(entry).via == Some(exit) {
                self.routes_are_stale = true;
                self.round.was_rerouted = true;
            }
        }
    }
}
