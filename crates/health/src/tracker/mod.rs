//! Findings with memory. The tracker reads no clock: each snapshot tells it the time.

mod episodes;
mod happenings;
mod tracked;

use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_model::{
    Counter, CounterSet, Event, EventKind, Finding, FindingKind, Guid, NamedPort, NodeId, PortId,
    PortStatus, Report, Severity, Snapshot,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::episodes::Episodes;
use self::happenings::Happenings;
pub use self::tracked::Tracked;
use self::tracked::{Key, Phase, Sighting};

/// How long findings last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Patience {
    /// A finding is resolved once its ports have been well for this long.
    pub hold: Duration,
    /// It expires after this long without new evidence either way.
    pub expire_after: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self { hold: Duration::from_secs(300), expire_after: Duration::from_secs(24 * 3600) }
    }
}

/// What a tracker hands to the next run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    findings: Vec<Tracked>,
    manager: Option<NamedPort>,
}

#[derive(Debug)]
pub struct Tracker {
    pub patience: Patience,
    findings: BTreeMap<Key, Tracked>,
    episodes: Episodes,
    happenings: Happenings,
    /// The last snapshot's steady time, so that setting the calendar clock ages nothing.
    elapsed: Option<Duration>,
}

impl Tracker {
    pub fn new(patience: Patience, memory: Memory) -> Self {
        Self {
            patience,
            findings: memory.findings.into_iter().map(|known| (known.key(), known)).collect(),
            episodes: Episodes::default(),
            happenings: Happenings::new(memory.manager),
            elapsed: None,
        }
    }

    pub fn memory(&self) -> Memory {
        let findings = self.findings.values().cloned().collect();
        Memory { findings, manager: self.happenings.manager.clone() }
    }

    /// The next snapshot comes from a new monitor, with its own port ids and clock.
    pub fn restart(&mut self) {
        *self = Self::new(self.patience, self.memory());
    }

    /// The fabric cannot be seen. The time until the next snapshot counts for nothing.
    pub fn pause(&mut self) {
        self.elapsed = None;
    }

    /// Those that are open, worst first, then oldest first.
    pub fn open(&self) -> Vec<Tracked> {
        let open = self.findings.values().filter(|known| known.phase == Phase::Open);
        let mut open: Vec<Tracked> = open.cloned().collect();
        open.sort_by_key(|known| (std::cmp::Reverse(known.severity()), known.opened));
        open
    }

    /// Takes in a sweep and what was found in it, and says what has happened. `judge` is how they
    /// were found; it is given a longer view of ports whose errors keep coming.
    pub fn observe(
        &mut self,
        snapshot: &Snapshot,
        findings: &[Finding],
        judge: impl FnOnce(&Snapshot) -> Report,
    ) -> Vec<Event> {
        let since = self.elapsed.replace(snapshot.elapsed).unwrap_or(snapshot.elapsed);
        let step = snapshot.elapsed.saturating_sub(since);
        let stirred = stirred(snapshot);
        let mut events = self.happenings.observe(snapshot, &stirred);

        let slow = self.episodes.observe(snapshot, &stirred, judge);
        let mut sightings: BTreeMap<Key, Sighting<'_>> = BTreeMap::new();
        // An end that was away tells only now of the drop that took it away.
        let is_old_drop = |finding: &Finding| {
            finding.kind == FindingKind::LinkFlapping
                && finding.severity == Severity::Warning
                && finding.ports.iter().any(|port| self.happenings.returned.contains(port))
        };
        for finding in slow.iter().chain(findings).filter(|finding| !is_old_drop(finding)) {
            for (key, sighting) in Sighting::all_in(&snapshot.topology, finding) {
                let worst = sightings.entry(key).or_insert(sighting);
                if sighting.rank() > worst.rank() {
                    *worst = sighting;
                }
            }
        }
        for (key, sighting) in sightings.iter().filter(|(_, sighting)| !sighting.is_mention) {
            if !self.findings.contains_key(key) {
                // Errors that we saw coming explain the total that they left.
                let is_explained = self.findings.contains_key(&key.growing());
                let new = Tracked::new(snapshot, key, sighting, is_explained);
                self.findings.insert(key.clone(), new);
            }
        }

        let mut sight = Sight { snapshot, nodes: None };
        for (key, known) in &mut self.findings {
            let happened = match sightings.get(key) {
                Some(sighting) => known.sighted(snapshot, sighting, step, self.patience),
                None => known.missed(sight.covers(key), step, self.patience),
            };
            events.extend(happened.map(|kind| known.event(snapshot, kind)));
        }
        self.findings.retain(|_, known| known.phase != Phase::Over);
        events
    }
}

/// A port that counted an error or a drop, or whose counters began again.
struct Stir {
    port: PortId,
    risen: CounterSet,
    drops: u64,
    has_restarted: bool,
}

fn stirred(snapshot: &Snapshot) -> Vec<Stir> {
    let physical = crate::errors::physical(snapshot.topology.technology).iter();
    let watched: CounterSet = physical.map(|it| it.counter).chain([Counter::LinkDowned]).collect();
    let stir = |port: PortId| {
        let sample = snapshot.sample(port);
        let (risen, has_restarted) = (sample.risen() & watched, sample.has_restarted());
        let drops = sample.rise(Counter::LinkDowned).unwrap_or(0);
        (has_restarted || !risen.is_empty()).then_some(Stir { port, risen, drops, has_restarted })
    };
    let ports = snapshot.topology.ports().map(|(id, _)| id);
    ports.filter(|id| snapshot.status(*id) == PortStatus::Ok).filter_map(stir).collect()
}

/// Which ports a sweep could judge.
struct Sight<'a> {
    snapshot: &'a Snapshot,
    nodes: Option<FxHashMap<Guid, NodeId>>,
}

impl Sight<'_> {
    fn covers(&mut self, key: &Key) -> bool {
        let (snapshot, topology) = (self.snapshot, &*self.snapshot.topology);
        let is_judged = |port| {
            let sample = snapshot.sample(port);
            !sample.rated().is_empty() && !sample.has_restarted()
        };
        let Some((guid, number)) = key.subject else {
            return topology.ports().any(|(id, _)| is_judged(id));
        };
        let nodes = self
            .nodes
            .get_or_insert_with(|| topology.nodes().map(|(id, node)| (node.guid, id)).collect());
        match nodes.get(&guid).and_then(|node| topology.node(*node).port(number)) {
            Some(agent) if number == 0 => topology.ports_of_agent(agent).any(is_judged),
            Some(port) => is_judged(port) && topology.port(port).peer.is_some_and(is_judged),
            None => false,
        }
    }
}

fn event(snapshot: &Snapshot, kind: EventKind, ports: Vec<NamedPort>, summary: String) -> Event {
    Event { time: snapshot.time, kind, finding: None, severity: None, ports, summary }
}
