//! The pipeline, for ever: sweep, assess, ask, track. `serve` and `top` both run it.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Episodes, ErrorActivity, Memory, Policy, Tracker, assess, questions};
use fabwatch_model::{
    Assessment, Baseline, Change, Check, Event, FabricStatus, Inspection, PortId, PortStatus,
    Questions, Snapshot, Topology,
};
use fabwatch_sweep::SweepError;
use rustc_hash::FxHashMap;

use crate::Monitor;

/// A cable is still asked about for this long after it had a finding, so that one whose errors
/// come and go keeps its serial number.
const SUSPECT_FOR: Duration = Duration::from_secs(60);
const MOST_SUSPECTS: usize = 128;
/// A search for bursts sweeps some switches 24 times, so it is made rarely, and only in spare time.
const BURST_SEARCH_PERIOD: Duration = Duration::from_secs(60);
const BURST_SEARCH_NEEDS: Duration = Duration::from_millis(1500);

/// One sweep, and all that was made of it.
#[derive(Debug)]
pub struct Round {
    pub snapshot: Snapshot,
    pub policy: Arc<Policy>,
    /// This sweep by itself.
    pub assessment: Assessment,
    /// The findings that are open, and the verdict.
    pub status: Arc<FabricStatus>,
    pub events: Vec<Event>,
    /// The tracker's, as of these events.
    pub memory: Memory,
    /// The same `Arc` for as long as nothing in it changes.
    pub baseline: Arc<Baseline>,
}

#[derive(Debug, thiserror::Error)]
pub enum RoundError {
    /// The next round may succeed. Such a sweep shows every link gone, which says nothing of any.
    #[error("the local port's link is down")]
    CutOff,
    #[error("the local port sends nothing: {0}")]
    NothingSent(String),
    #[error(transparent)]
    Sweep(#[from] SweepError),
}

#[derive(Debug)]
pub struct Watcher {
    monitor: Monitor,
    episodes: Episodes,
    /// The topology that the baseline was last brought up to.
    remembered: Option<Arc<Topology>>,
    /// What the last assessment left open.
    questions: Questions,
    /// When each of these cables last had a finding.
    suspects: FxHashMap<PortId, Duration>,
    last_burst_search: Option<Duration>,
    /// When each link that is down went down, by both its ends.
    lost_at: FxHashMap<PortId, Duration>,
    /// That of the last round.
    policy: Option<Arc<Policy>>,
}

impl Watcher {
    /// `tracker` may come from an earlier watcher, and is then given to every round of this one.
    pub fn new(mut monitor: Monitor, tracker: &mut Tracker) -> Self {
        tracker.restart();
        monitor.recall(&tracker.baseline);
        monitor.spare_narrow_counters();
        Self {
            monitor,
            episodes: Episodes::default(),
            remembered: None,
            questions: Questions::default(),
            suspects: FxHashMap::default(),
            last_burst_search: None,
            lost_at: FxHashMap::default(),
            policy: None,
        }
    }

    /// Waits until a sweep is due. `policy` is asked for after that, so that it is the latest.
    pub fn next_round(
        &mut self,
        tracker: &mut Tracker,
        policy: impl FnOnce() -> Arc<Policy>,
    ) -> Result<Round, RoundError> {
        let mut snapshot = self.sweep(tracker).inspect_err(|_| tracker.pause())?;
        let (policy, activity) = (policy(), ErrorActivity::all_in(&snapshot));
        self.keep_baseline(&mut snapshot, &policy, tracker);
        let retired = tracker.baseline.retired.clone();
        let baselines = self.episodes.baselines(&snapshot, &activity);
        self.note_changes(&snapshot);
        let lost_at = self.lost_at.clone();
        snapshot.inspection =
            Inspection { baselines, lost_at, retired, ..Inspection::default() }.into();
        self.policy = Some(Arc::clone(&policy));
        self.monitor.inspect_empty_ports(&policy)?;
        self.monitor.check_routes_in_doubt(&policy)?;
        let mut assessment = self.assess(&mut snapshot, &policy);
        // Only a new suspect is waited for, so that its first alert has its serial number.
        if self.note_questions(&snapshot, &assessment) {
            let (topology, deadline) = (&snapshot.topology, self.monitor.slow_reads_end());
            let follow = |port, it: &mut _| tracker.trends.follow(topology.key_of(port), it);
            self.monitor.measure_suspects(&policy, &self.questions.cables, deadline, follow)?;
            self.monitor.inspect(&self.questions)?;
            assessment = self.assess(&mut snapshot, &policy);
        }
        let events = tracker.observe(&snapshot, &activity, &assessment, &policy);
        let (status, memory) = (tracker.status(&assessment, &snapshot).into(), tracker.memory());
        Ok(Round {
            snapshot,
            policy,
            assessment,
            status,
            events,
            memory,
            baseline: Arc::clone(&tracker.baseline),
        })
    }

    /// For a run of one round, which leaves no time between sweeps.
    pub fn add_chassis(&mut self, round: &mut Round) -> Result<(), SweepError> {
        self.monitor
            .read_ahead(&Policy { checks: Some(vec![Check::Chassis]), ..Policy::default() })?;
        self.monitor.add_answers(&mut round.snapshot);
        Ok(())
    }

    fn sweep(&mut self, tracker: &mut Tracker) -> Result<Snapshot, RoundError> {
        self.ask_in_spare_time()?;
        if let Some(policy) = self.policy.clone() {
            let topology = Arc::clone(self.monitor.topology());
            self.monitor.read_in_spare_time(&policy, |port, it| {
                tracker.trends.follow(topology.key_of(port), it)
            })?;
        }
        let snapshot = self.monitor.next_snapshot()?;
        let has_answer = || snapshot.readings.iter().any(|it| it.status == PortStatus::Ok);
        if let Some(error) = &snapshot.stats.send_error
            && !has_answer()
        {
            return Err(RoundError::NothingSent(error.clone()));
        }
        let topology = &snapshot.topology;
        if topology.origin.is_some_and(|origin| topology.ports_of_agent(origin).next().is_none()) {
            return Err(RoundError::CutOff);
        }
        Ok(snapshot)
    }

    /// Carries out new retirements, and adds to the baseline what is new in the topology.
    fn keep_baseline(&mut self, snapshot: &mut Snapshot, policy: &Policy, tracker: &mut Tracker) {
        for retirement in &policy.retirements {
            if retirement.number > tracker.baseline.last_retirement {
                self.monitor.retire(&retirement.ports);
                snapshot.topology = Arc::clone(self.monitor.topology());
                tracker.newly_retired.extend(&retirement.ports);
                let baseline = Arc::make_mut(&mut tracker.baseline);
                baseline.retired.extend(&retirement.ports);
                baseline.last_retirement = retirement.number;
            }
        }
        let old = self.remembered.replace(Arc::clone(&snapshot.topology));
        if old.is_none_or(|old| !Arc::ptr_eq(&old, &snapshot.topology)) {
            let baseline = self.monitor.update_baseline(&tracker.baseline);
            if baseline != *tracker.baseline {
                tracker.baseline = baseline.into();
            }
        }
    }

    fn note_changes(&mut self, snapshot: &Snapshot) {
        for change in &snapshot.changes {
            if let Change::LinkRemoved(a, b) = *change {
                self.lost_at.extend([(a, snapshot.elapsed), (b, snapshot.elapsed)]);
            }
        }
        self.lost_at.retain(|port, _| !snapshot.topology.port(*port).is_linked());
    }

    fn ask_in_spare_time(&mut self) -> Result<(), SweepError> {
        self.monitor.inspect(&self.questions)?;
        let now = self.monitor.driver.elapsed();
        let has_time = self.monitor.next_sweep.is_some_and(|due| now + BURST_SEARCH_NEEDS <= due);
        let is_due = self.last_burst_search.is_none_or(|last| now >= last + BURST_SEARCH_PERIOD);
        if has_time && is_due && !self.questions.bursts.is_empty() {
            self.last_burst_search = Some(now);
            self.monitor.find_bursts(&self.questions.bursts)?;
        }
        Ok(())
    }

    fn assess(&self, snapshot: &mut Snapshot, policy: &Policy) -> Assessment {
        self.monitor.add_answers(snapshot);
        // Traffic moves on, and the peaks of an old search would then accuse the wrong link.
        if self.last_burst_search.is_some_and(|at| snapshot.elapsed > at + 2 * BURST_SEARCH_PERIOD)
        {
            Arc::make_mut(&mut snapshot.inspection).peaks.clear();
        }
        assess(snapshot, policy)
    }

    /// Whether they are about a cable that was not suspected before.
    fn note_questions(&mut self, snapshot: &Snapshot, assessment: &Assessment) -> bool {
        let now = snapshot.elapsed;
        self.questions = questions(&snapshot.topology, assessment);
        let mut has_new_suspect = false;
        for port in &self.questions.cables {
            has_new_suspect |= self.suspects.insert(*port, now).is_none();
        }
        self.suspects.retain(|_, last| now < *last + SUSPECT_FOR);
        let recent = self.suspects.iter().filter(|(_, last)| **last < now).map(|(port, _)| *port);
        self.questions.cables.extend(recent);
        self.questions.cables.truncate(MOST_SUSPECTS);
        has_new_suspect
    }
}
