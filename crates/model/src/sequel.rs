//! Relates two looks at a fabric that were taken apart, and so number its nodes differently.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::{
    Counters, Guid, LinkState, Moment, Node, NodeId, Offsets, PortId, Reading, Snapshot, Topology,
    changes,
};

impl Topology {
    /// For each node of `self`, the same node in `other`.
    pub fn counterparts(&self, other: &Self) -> Vec<Option<NodeId>> {
        let mut by_guid: FxHashMap<Guid, Vec<NodeId>> = FxHashMap::default();
        for (id, node) in other.nodes() {
            for guid in other.guids(node) {
                let nodes = by_guid.entry(guid).or_default();
                if nodes.last() != Some(&id) {
                    nodes.push(id);
                }
            }
        }
        let mut counterparts = vec![None; self.node_slots()];
        let mut is_taken = vec![false; other.node_slots()];
        // Of nodes that share a GUID, those that are where they were go first.
        for needs_same_place in [true, false] {
            for (id, node) in self.nodes() {
                let candidates = self.guids(node).filter_map(|guid| by_guid.get(&guid));
                let mut candidates = candidates.flat_map(|nodes| nodes.iter().take(MAX_DUPLICATES));
                let found = candidates.find(|found| {
                    let counterpart = other.node(**found);
                    !is_taken[found.index()]
                        && counterpart.kind == node.kind
                        && (!needs_same_place || self.place(node) == other.place(counterpart))
                });
                if let (Some(found), None) = (found, counterparts[id.index()]) {
                    counterparts[id.index()] = Some(*found);
                    is_taken[found.index()] = true;
                }
            }
        }
        counterparts
    }

    /// Its own, and its ports': some files know an adapter only by the latter.
    pub fn guids(&self, node: &Node) -> impl Iterator<Item = Guid> {
        let ports = node.ports().take(if node.is_switch() { 0 } else { usize::MAX });
        [node.guid].into_iter().chain(ports.map(|id| self.port(id).guid)).filter(|guid| guid.0 != 0)
    }

    /// The far end of its first cable.
    fn place(&self, node: &Node) -> Option<crate::PortKey> {
        let far = node.ports().find_map(|id| self.port(id).peer)?;
        Some(self.key_of(far))
    }
}

/// Nodes with one GUID that are told apart. It keeps the search linear.
const MAX_DUPLICATES: usize = 64;

impl Snapshot {
    /// The `time` of a file that gives none.
    pub const UNKNOWN_TIME: Timestamp = Timestamp::UNIX_EPOCH;

    /// `self` as the sweep that followed `before`, `gap` after it began.
    pub fn following(self, before: &Self, gap: Duration) -> Self {
        let (old, mut new) = (&*before.topology, Arc::unwrap_or_clone(self.topology));
        let mut nodes = old.counterparts(&new);
        for (id, node) in old.nodes() {
            if nodes[id.index()].is_none() {
                nodes[id.index()] = add_departed(&mut new, old, node);
            }
        }
        let ports: Vec<(PortId, PortId)> = old
            .ports()
            .filter_map(|(id, port)| {
                Some((id, new.node(nodes[port.node.index()]?).port(port.number)?))
            })
            .collect();
        let in_new: FxHashMap<PortId, PortId> = ports.iter().copied().collect();

        // The old fabric under the new one's ids.
        let mut was = new.clone();
        for id in (0..).map(PortId).take(was.port_slots()) {
            was.port_mut(id).peer = None;
        }
        let mut earlier =
            vec![Reading::default(); if before.readings.is_empty() { 0 } else { new.port_slots() }];
        for (from, to) in ports {
            let peer = old.port(from).peer.and_then(|peer| in_new.get(&peer).copied());
            let port = was.port_mut(to);
            port.peer = peer;
            port.rate = old.link_rate(from);
            port.lid = old.port(from).lid;
            let (rate, port) = (new.link_rate(to), new.port_mut(to));
            if peer.is_some() && !port.is_linked() {
                port.last_peer = peer;
                port.state = Some(LinkState::Down);
            } else if peer.is_some() && peer == port.peer {
                let is_faster =
                    |former: &crate::LinkRate| rate.is_some_and(|rate| former.gbps() > rate.gbps());
                port.former_rate = old.link_rate(from).filter(is_faster).or(port.former_rate);
            }
            if let Some(reading) = before.readings.get(from.index()) {
                earlier[to.index()] = reading.clone();
            }
        }

        let elapsed = before.elapsed.saturating_add(gap);
        let mut readings = Arc::unwrap_or_clone(self.readings);
        for reading in &mut readings {
            reading.offsets = Offsets::default();
            move_clock(reading, |at| {
                let since_start = at.elapsed().saturating_sub(self.elapsed);
                let micros = elapsed.saturating_add(since_start).as_micros();
                Moment::new(micros.try_into().unwrap_or(u64::MAX), at.spread_micros())
            });
        }
        Self {
            changes: changes(&was, &new),
            topology: Arc::new(new),
            elapsed,
            earlier: Arc::new(if readings.is_empty() { Vec::new() } else { earlier }),
            readings: Arc::new(readings),
            ..self
        }
    }
}

/// A node that has left, kept so that its links can be reported as down.
fn add_departed(new: &mut Topology, old: &Topology, node: &Node) -> Option<NodeId> {
    let id = new.add_node(node.guid, node.kind, node.port_count)?;
    let added = new.node_mut(id);
    added.description = node.description.clone();
    added.mapped_name = node.mapped_name.clone();
    added.device_id = node.device_id;
    added.present = false;
    for (from, to) in node.ports().zip(added.ports()) {
        new.port_mut(to).lid = old.port(from).lid;
    }
    Some(id)
}

/// What is left over from an earlier sweep cannot be placed on the other clock, and is dropped.
fn move_clock(reading: &mut Reading, moved: impl Fn(Moment) -> Moment) {
    macro_rules! move_banks {
        ($($bank:expr),*) => {$(
            if $bank.is_fresh { $bank.at = moved($bank.at) } else { $bank = Default::default() }
        )*};
    }
    match &mut reading.counters {
        Counters::InfiniBand(ib) => {
            move_banks!(ib.wide, ib.narrow, ib.details);
        }
        Counters::OmniPath(opa) => {
            move_banks!(opa.data, opa.errors);
            opa.errors_read_at = moved(opa.errors_read_at);
        }
    }
}
