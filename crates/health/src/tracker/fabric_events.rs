//! The events of the fabric itself: links, reboots, replaced nodes and the master manager.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::text::counted;
use fabwatch_model::{
    Change, Event, EventKind, Manager, NamedPort, PortId, PortStatus, Snapshot, Topology, changes,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{BOOT, ErrorActivity};

#[derive(Debug, Default)]
pub(super) struct FabricEvents {
    pub(super) manager: Option<NamedPort>,
    /// That of the last snapshot that was observed, which may not be the last one made.
    topology: Option<Arc<Topology>>,
    /// When each port's link last dropped or came up.
    disturbed: FxHashMap<PortId, Duration>,
    /// The ends of links that have come up, until they have been read.
    returning: FxHashSet<PortId>,
    /// Those that were read in this sweep.
    pub(super) returned: FxHashSet<PortId>,
    /// Drops of the last sweep. Only this one's topology says whether the link came back.
    drops: Vec<(PortId, Event)>,
    /// As they last answered.
    managers: Option<Vec<Manager>>,
}

impl FabricEvents {
    pub(super) fn new(manager: Option<NamedPort>) -> Self {
        Self { manager, ..Self::default() }
    }

    pub(super) fn observe(
        &mut self,
        snapshot: &Snapshot,
        activity: &[ErrorActivity],
    ) -> Vec<Event> {
        let topology = &snapshot.topology;
        let old = self.topology.replace(Arc::clone(topology)).unwrap_or(Arc::clone(topology));
        let changes =
            if Arc::ptr_eq(&old, topology) { Vec::new() } else { changes(&old, topology) };
        let mut changed = FxHashSet::default();
        for change in &changes {
            if let Change::LinkAdded(a, b) | Change::LinkRemoved(a, b) = *change {
                changed.extend([a, b]);
            }
            if let Change::LinkAdded(a, b) = *change {
                self.returning.extend([a, b]);
            }
        }
        self.returned =
            self.returning.extract_if(|port| snapshot.status(*port) == PortStatus::Ok).collect();
        self.disturbed.retain(|_, time| snapshot.elapsed < *time + BOOT);
        self.disturbed.extend(changed.iter().map(|port| (*port, snapshot.elapsed)));

        let bounces = self.drops.drain(..).filter(|(port, _)| !changed.contains(port));
        let mut events: Vec<Event> = bounces.map(|(_, event)| event).collect();
        for change in &changes {
            events.extend(of_change(&old, snapshot, change));
            events.extend(replacement(&old, snapshot, change));
        }
        events.extend(self.read_counters(snapshot, activity, &changed));
        events.extend(self.new_manager(snapshot));
        events.extend(self.new_states(snapshot));
        events
    }

    /// Notes the drops, and returns the reboots.
    fn read_counters(
        &mut self,
        snapshot: &Snapshot,
        activity: &[ErrorActivity],
        changed: &FxHashSet<PortId>,
    ) -> Vec<Event> {
        let topology = &*snapshot.topology;
        let mut restarted = Vec::new();
        for &ErrorActivity { port: id, drops, has_restarted } in activity {
            if has_restarted {
                restarted.push(id);
            }
            let Some(far) = topology.port(id).peer.filter(|_| drops > 0) else { continue };
            self.disturbed.extend([(id, snapshot.elapsed), (far, snapshot.elapsed)]);
            if topology.switch_end(id) == id && !changed.contains(&id) {
                let summary = format!(
                    "The link between {} and {} had {}, and came back.",
                    topology.port_label(id),
                    topology.port_label(far),
                    counted(drops, "drop")
                );
                self.drops.push((id, event(snapshot, EventKind::LinkBounced, &[id, far], summary)));
            }
        }
        // Counters that are reset soon after their link dropped show a reboot, not a clear.
        restarted.retain(|port| self.disturbed.contains_key(port));
        restarted.dedup_by_key(|port| topology.port(*port).node);
        // A switch that boots drops all its links. After one cable was changed, this is a clear.
        let links = |port: &PortId| topology.ports_of_agent(topology.agent_of(*port));
        restarted.retain(|port| {
            2 * links(port).filter(|end| self.disturbed.contains_key(end)).count()
                > links(port).count()
        });
        // Those drops are explained now, and cannot make a later clear a second boot.
        for end in restarted.iter().flat_map(links) {
            self.disturbed.remove(&end);
        }
        let reboot = |port: PortId| {
            let summary = format!("{} restarted.", topology.label(topology.node_of(port)));
            event(snapshot, EventKind::NodeRebooted, &[topology.agent_of(port)], summary)
        };
        restarted.into_iter().map(reboot).collect()
    }

    fn new_states(&mut self, snapshot: &Snapshot) -> Vec<Event> {
        let Some(now) = &snapshot.inspection.managers else { return Vec::new() };
        let Some(before) = self.managers.replace(now.clone()) else { return Vec::new() };
        let state = |all: &[Manager], agent| {
            all.iter().find(|it| it.agent == agent).map_or("not running", Manager::state_name)
        };
        let agents = BTreeSet::from_iter(before.iter().chain(now).map(|it| it.agent));
        let changed =
            agents.into_iter().filter(|agent| state(&before, *agent) != state(now, *agent));
        let describe = |agent| {
            let (place, was, is) =
                (snapshot.topology.port_label(agent), state(&before, agent), state(now, agent));
            let summary = format!("The subnet manager on {place} is now {is}. It was {was}.");
            event(snapshot, EventKind::ManagerStateChanged, &[agent], summary)
        };
        changed.map(describe).collect()
    }

    fn new_manager(&mut self, snapshot: &Snapshot) -> Option<Event> {
        let topology = &*snapshot.topology;
        let lid = topology.manager_lid?;
        let agent = topology.agents().find(|agent| topology.port(*agent).lid == Some(lid))?;
        let new = NamedPort::of(topology, agent);
        let old = self.manager.replace(new.clone())?;
        ((old.guid, old.port) != (new.guid, new.port)).then(|| {
            let summary = format!(
                "The master subnet manager is now on {}. It was on {}.",
                topology.port_label(agent),
                old.name.clone().unwrap_or(old.guid.to_string())
            );
            super::event(snapshot, EventKind::ManagerChanged, vec![new, old], summary)
        })
    }
}

fn of_change(old: &Topology, snapshot: &Snapshot, change: &Change) -> Option<Event> {
    // A link beyond a break has only left our sight, or come back into it.
    let is_beyond = |topology: &Topology, ends: [PortId; 2]| {
        ends.iter()
            .all(|end| end.index() < topology.port_slots() && !topology.node_of(*end).present)
    };
    let kind = match *change {
        Change::LinkRemoved(a, b) if is_beyond(&snapshot.topology, [a, b]) => return None,
        Change::LinkAdded(a, b) if is_beyond(old, [a, b]) => return None,
        Change::LinkRemoved(..) => EventKind::LinkDown,
        Change::LinkAdded(..) => EventKind::LinkUp,
        Change::RateChanged { .. } => EventKind::LinkRateChanged,
        Change::LidChanged { .. } => EventKind::LidChanged,
    };
    Some(event(snapshot, kind, &change.ports(), change.summary(&snapshot.topology)))
}

/// An adapter that was never seen before, on the cable of one that has gone.
fn replacement(old: &Topology, snapshot: &Snapshot, change: &Change) -> Option<Event> {
    let topology = &*snapshot.topology;
    // The newer end of a link has the higher id.
    let Change::LinkAdded(place, new) = *change else { return None };
    if place.index() >= old.port_slots() || new.index() < old.port_slots() {
        return None;
    }
    let former = old.port(place).far()?;
    let [was, is] = [former, new].map(|port| topology.node_of(port));
    (!was.present && was.kind == is.kind).then(|| {
        let summary = format!(
            "At {}, {} ({}) has replaced {} ({}).",
            topology.port_label(place),
            is.label(),
            is.guid,
            was.label(),
            was.guid
        );
        event(snapshot, EventKind::NodeReplaced, &[new, former, place], summary)
    })
}

fn event(snapshot: &Snapshot, kind: EventKind, ports: &[PortId], summary: String) -> Event {
    let ports = ports.iter().map(|port| NamedPort::of(&snapshot.topology, *port)).collect();
    super::event(snapshot, kind, ports, summary)
}
