//! Findings with memory. The tracker reads no clock: each snapshot tells it the time.

mod activity;
mod episodes;
mod fabric_events;
mod sighting;
mod stored;
mod tracked;
mod trends;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Assessment, Baseline, Check, CheckState, Coverage, Event, EventKind, FabricStatus, Finding,
    FindingKind, FindingPort, FindingRecord, NamedPort, Observation, PortId, PortIndex, PortKey,
    Severity, Snapshot, Subject, Verdict,
};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

pub use self::activity::ErrorActivity;
pub use self::episodes::Episodes;
use self::fabric_events::FabricEvents;
use self::sighting::Sighting;
use self::tracked::{Phase, Tracked};
use self::trends::{Climbs, Trends};
use crate::Policy;
use crate::routes::is_silenced_by_its_route;
use crate::rules::host_events::Symptom;

/// For this long after a node starts, its links may drop and be noisy.
const BOOT: Duration = Duration::from_secs(300);

/// What a tracker hands to the next run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Memory {
    findings: Vec<Tracked>,
    manager: Option<NamedPort>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    trends: Vec<(PortKey, Climbs)>,
}

impl Memory {
    /// The findings that are open, with no verdict: that takes a sweep.
    pub fn status(&self) -> FabricStatus {
        open_findings(self.findings.iter())
    }
}

#[derive(Debug, Default)]
pub struct Tracker {
    /// The monitor keeps it true. It is here to pass from one monitor to the next.
    pub baseline: Arc<Baseline>,
    /// The ports that were retired since the last sweep.
    pub newly_retired: FxHashSet<PortKey>,
    pub trends: Trends,
    /// By [`Sighting::key`].
    findings: BTreeMap<String, Tracked>,
    fabric_events: FabricEvents,
    /// The last snapshot's steady time, so that setting the calendar clock ages nothing.
    elapsed: Option<Duration>,
    /// Since the start or the last restart.
    sweeps: u64,
}

impl Tracker {
    pub fn new(memory: Memory, baseline: Arc<Baseline>) -> Self {
        Self {
            baseline,
            newly_retired: FxHashSet::default(),
            trends: Trends::new(memory.trends),
            findings: memory.findings.into_iter().map(|known| (known.key.clone(), known)).collect(),
            fabric_events: FabricEvents::new(memory.manager),
            elapsed: None,
            sweeps: 0,
        }
    }

    pub fn memory(&self) -> Memory {
        let findings = self.findings.values().cloned().collect();
        Memory {
            findings,
            manager: self.fabric_events.manager.clone(),
            trends: self.trends.stored(),
        }
    }

    /// The next snapshot comes from a new monitor, with its own port ids and clock.
    pub fn restart(&mut self) {
        *self = Self::new(self.memory(), Arc::clone(&self.baseline));
    }

    /// The fabric cannot be seen. The time until the next snapshot counts for nothing.
    pub fn pause(&mut self) {
        self.elapsed = None;
    }

    /// What is open after `assessment` was observed.
    pub fn status(&self, assessment: &Assessment, snapshot: &Snapshot) -> FabricStatus {
        let status = open_findings(self.findings.values());
        let worst = status.findings.first().map(|worst| worst.severity);
        // A first sweep has no rates, and most findings open only when a second one shows them.
        let is_pending = |known: &Tracked| known.phase == Phase::Pending;
        let is_early =
            self.sweeps < 2 || (self.sweeps == 2 && self.findings.values().any(is_pending));
        let most = if is_early { Coverage::Most } else { Coverage::Whole };
        let verdict = Verdict::of(worst, assessment.coverage().min(most));
        let record = |advisory| Arc::new(FindingRecord::of(advisory, snapshot));
        FabricStatus {
            verdict,
            advisories: assessment.advisories.iter().map(record).collect(),
            checked: assessment.checked.clone(),
            notes: assessment.notes.clone(),
            ..status
        }
    }

    /// Takes in a sweep and what was found in it, and says what has happened.
    pub fn observe(
        &mut self,
        snapshot: &Snapshot,
        activity: &[ErrorActivity],
        assessment: &Assessment,
        policy: &Policy,
    ) -> Vec<Event> {
        let since = self.elapsed.replace(snapshot.elapsed).unwrap_or(snapshot.elapsed);
        let step = snapshot.elapsed.saturating_sub(since);
        self.sweeps += 1;
        let mut events = self.fabric_events.observe(snapshot, activity);
        let sightings = self.sightings(snapshot, assessment);
        self.admit(snapshot, &sightings);
        self.note_restarts(snapshot, activity);

        let index = LazyCell::new(|| PortIndex::new(&snapshot.topology));
        let retired = std::mem::take(&mut self.newly_retired);
        let has_broken_route =
            sightings.values().any(|it| it.finding.kind == FindingKind::RouteBroken);
        for (key, known) in &mut self.findings {
            let is_retired = |port: &FindingPort| retired.contains(&port.key());
            if !retired.is_empty()
                && !sightings.contains_key(key)
                && known.record.ports.iter().any(is_retired)
            {
                events.extend(known.withdraw(snapshot, "Retired"));
                continue;
            }
            if has_broken_route
                && known.record.kind == FindingKind::NodeSilent
                && !sightings.contains_key(key)
                && is_silenced_by_its_route(
                    &snapshot.topology,
                    &snapshot.inspection.routes,
                    &known.record.to_finding(&index),
                )
            {
                events.extend(known.withdraw(snapshot, "Explained by a broken route"));
                continue;
            }
            let before = known.standing();
            let ending = match sightings.get(key) {
                Some(sighting) => known.sighted(snapshot, sighting, step, policy.hold_times),
                None => {
                    let is_well = was_judged(snapshot, assessment, &index, &known.record);
                    known.missed(is_well, step, policy.hold_times)
                }
            };
            let record = &known.record;
            let silence = policy.silences.of_record(record, &index, snapshot);
            let silence =
                silence.or_else(|| policy.idle_note(record.kind, &record.subject, &record.hosts));
            if silence != known.record.silence {
                Arc::make_mut(&mut known.record).silence = silence;
            }
            if let Some(kind) = ending.or(known.standing().change_from(before)) {
                events.push(known.event(snapshot, kind));
            }
        }
        self.findings.retain(|_, known| known.phase != Phase::Over);
        events
    }

    /// The worst sighting for each key. Silenced findings are tracked like any other.
    fn sightings<'a>(
        &self,
        snapshot: &Snapshot,
        assessment: &'a Assessment,
    ) -> BTreeMap<String, Sighting<'a>> {
        let silenced = assessment.silenced.iter().map(|silenced| &silenced.finding);
        let mut sightings: BTreeMap<String, Sighting<'_>> = BTreeMap::new();
        for finding in assessment.findings.iter().chain(silenced) {
            if self.is_explained_drop(snapshot, finding) || self.is_part_of_many(finding) {
                continue;
            }
            for sighting in Sighting::all_in(&snapshot.topology, finding) {
                if sightings.get(&sighting.key).is_none_or(|worst| sighting.rank() > worst.rank()) {
                    sightings.insert(sighting.key.clone(), sighting);
                }
            }
        }
        sightings
    }

    /// After a power cut, hosts return a few at a time, and each shows its restart.
    fn is_part_of_many(&self, finding: &Finding) -> bool {
        finding.kind == FindingKind::NodeRebooted
            && matches!(finding.subject, Subject::Host { .. } | Subject::Cable(_))
            && self.findings.get(sighting::MANY_HOSTS).is_some_and(Tracked::is_booting)
    }

    fn is_explained_drop(&self, snapshot: &Snapshot, finding: &Finding) -> bool {
        if finding.kind != FindingKind::LinkFlapping {
            return false;
        }
        // An end that was away tells only now of the drop that took it away.
        let has_returned = |port| self.fabric_events.returned.contains(port);
        if finding.severity == Severity::Warning && finding.ports.iter().any(has_returned) {
            return true;
        }
        let outage = sighting::outage_key(&snapshot.topology, finding);
        Symptom::of(finding) == Some(Symptom::Dropped)
            && outage.and_then(|key| self.findings.get(&key)).is_some_and(Tracked::is_booting)
    }

    fn note_restarts(&mut self, snapshot: &Snapshot, activity: &[ErrorActivity]) {
        for ErrorActivity { port, .. } in activity.iter().filter(|it| it.has_restarted) {
            if self.fabric_events.returned.contains(port)
                && let Some(host) = snapshot.topology.node_of(*port).host_name()
                && let Some(known) = self.findings.get_mut(&sighting::host_key(host))
            {
                known.outage.has_restarted = true;
            }
        }
    }

    /// Begins to track what is seen for the first time.
    fn admit(&mut self, snapshot: &Snapshot, sightings: &BTreeMap<String, Sighting<'_>>) {
        let is_new = |sighting: &&Sighting<'_>| {
            !sighting.is_mention && !self.findings.contains_key(&sighting.key)
        };
        let new = Vec::from_iter(sightings.values().filter(is_new));
        if new.is_empty() {
            return;
        }
        // A host may have been renamed or replaced, and its finding stays that of its cable.
        let unseen = self.findings.iter().filter(|(key, _)| !sightings.contains_key(*key));
        let mut keys_by_id: BTreeMap<String, String> =
            unseen.map(|(key, known)| (known.record.id.clone(), key.clone())).collect();
        for sighting in new {
            let finding = sighting.finding;
            let old_key = keys_by_id.remove(&finding.id());
            let known = old_key.and_then(|key| self.findings.remove(&key)).unwrap_or_else(|| {
                // Errors that we saw coming explain the total that they left.
                let is_explained = finding.evidence.observed.is_lifetime_total()
                    && self.findings.contains_key(&finding.subject.id(finding.kind, false));
                Tracked::new(snapshot, finding, is_explained)
            });
            let key = sighting.key.clone();
            self.findings.insert(key.clone(), Tracked { key, ..known });
        }
    }
}

/// Worst first, then oldest first.
fn open_findings<'a>(all: impl Iterator<Item = &'a Tracked>) -> FabricStatus {
    let open = all.filter(|known| known.phase == Phase::Open);
    let mut open = Vec::from_iter(open.map(|known| Arc::clone(&known.record)));
    open.sort_by_key(|it| (Reverse(it.severity), it.life.map(|life| life.opened), it.kind));
    let (silenced, findings) = open.into_iter().partition(|record| record.silence.is_some());
    FabricStatus { findings, silenced, ..FabricStatus::default() }
}

/// Whether the sweep would have shown the finding, were it still true.
fn was_judged(
    snapshot: &Snapshot,
    assessment: &Assessment,
    index: &PortIndex<'_>,
    record: &FindingRecord,
) -> bool {
    let topology = &*snapshot.topology;
    let is_judged = |port: PortId| {
        let sample = snapshot.sample(port);
        !sample.rated().is_empty() && !sample.has_restarted()
    };
    let is_link_judged = |port: PortId| match topology.port(port) {
        agent if agent.number == 0 => topology.ports_of_agent(port).any(is_judged),
        end => is_judged(port) && end.peer.is_some_and(is_judged),
    };
    let is_of_cabling = matches!(
        record.evidence.observed,
        Observation::Moves { .. } | Observation::MissingCables { .. } | Observation::Design(_)
    ) || record.kind == FindingKind::LinkUnexpected;
    let is_measured = |port: &FindingPort| {
        index.find(port.key()).is_some_and(|it| snapshot.measurement(it).is_some())
    };
    match record.kind.check() {
        Some(Check::Physical | Check::Chassis) => {
            return record.ports.first().is_some_and(is_measured);
        }
        Some(check) if record.kind != FindingKind::NoSubnetManager => {
            return assessment
                .checked
                .iter()
                .any(|it| it.name == check && it.state != CheckState::NotChecked);
        }
        _ => {}
    }
    match &record.subject {
        // The topology alone shows these, and a port may be empty once they are put right.
        _ if is_of_cabling => true,
        Subject::Host { .. } => {
            record.ports.iter().filter_map(|port| index.find(port.key())).any(is_link_judged)
        }
        subject => match subject.key() {
            Some(key) => index.find(key).is_some_and(is_link_judged),
            None => topology.ports().any(|(id, _)| is_judged(id)),
        },
    }
}

fn event(snapshot: &Snapshot, kind: EventKind, ports: Vec<NamedPort>, summary: String) -> Event {
    Event { time: snapshot.time, kind, finding: None, severity: None, ports, summary }
}
