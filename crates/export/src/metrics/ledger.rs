//! What the metrics remember from sweep to sweep.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::Tracked;
use fabwatch_model::{
    Counter, CounterSet, Guid, LinkState, PortStatus, Sample, Snapshot, Technology, Topology,
};
use rustc_hash::FxHashMap;

use super::rows::{Link, Row, Rows};
use super::{Alert, total};

/// A total that differs from its counter: node GUID, port, counter name, total, and last reading.
pub type SavedTotal = (Guid, u8, String, u64, u64);

type Resumed = (Counter, u64, u64);

/// What one sweep made of a row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct State {
    /// The totals that are exported.
    pub(super) shown: CounterSet,
    pub(super) saturated: CounterSet,
    pub(super) status: PortStatus,
    pub(super) delay_ms: u32,
    pub(super) stalled: Option<f64>,
    pub(super) quality: Option<u8>,
    /// The counters that have a total.
    known: CounterSet,
    doubted: CounterSet,
    was_missed: bool,
}

/// Devices that failed, and that timed out.
pub(super) type Failures = [u64; 2];

/// Every port's totals and state after one sweep.
#[derive(Debug, Clone, Default)]
pub struct Table {
    pub(super) rows: Arc<Rows>,
    pub(super) states: Vec<State>,
    /// By counter and row. A counter that no port has takes no memory.
    pub(super) totals: Vec<Vec<u64>>,
    pub(super) technology: Technology,
    /// Since the start: of hosts, of switches, and the times that the fabric was out of reach.
    pub(super) failures: [Failures; 2],
    pub(super) losses: u64,
    pub(super) is_lost: bool,
    pub(super) sweep_seconds: f64,
    pub(super) discovery_seconds: f64,
}

impl Table {
    /// The listed rows of switches, or of other nodes.
    pub(super) fn side(&self, is_switch: bool) -> Vec<Line<'_>> {
        let lines = self.rows.listed.iter().map(|index| Line {
            index: *index,
            row: &self.rows.all[*index],
            state: &self.states[*index],
        });
        lines.filter(|line| line.row.is_switch() == is_switch).collect()
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) index: usize,
    pub(super) row: &'a Row,
    pub(super) state: &'a State,
}

pub(super) fn devices<'a, 'b>(lines: &'b [Line<'a>]) -> impl Iterator<Item = &'b [Line<'a>]> {
    lines.chunk_by(|a, b| a.row.device.guid == b.row.device.guid)
}

/// Whether one device failed, and whether it timed out.
pub(super) fn failures(ports: &[Line<'_>]) -> Failures {
    let statuses = || ports.iter().map(|line| line.state.status);
    let is_error = |status| {
        !matches!(
            status,
            PortStatus::Ok | PortStatus::Timeout | PortStatus::NotLinked | PortStatus::Excluded
        )
    };
    [statuses().any(is_error).into(), statuses().any(|status| status == PortStatus::Timeout).into()]
}

pub(super) fn sum(a: Failures, b: Failures) -> Failures {
    [a[0] + b[0], a[1] + b[1]]
}

#[derive(Debug)]
pub struct Ledger {
    /// How long a link that is down keeps its series.
    pub forget_after: Duration,
    table: Table,
    /// Like the totals: what each counter last read.
    readings: Vec<Vec<u64>>,
    /// From an earlier run, for ports that have not been read in this one.
    saved: FxHashMap<(Guid, u8), Vec<Resumed>>,
    topology: Option<Arc<Topology>>,
    /// The time for which the fabric has been watched, and the last snapshot's own.
    watched: Duration,
    elapsed: Option<Duration>,
    has_carried: bool,
}

impl Ledger {
    pub fn new(forget_after: Duration, totals: Vec<SavedTotal>) -> Self {
        let mut saved: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (guid, port, name, total, reading) in totals {
            let counter = Counter::from_name(&name);
            saved.entry((guid, port)).or_default().extend(counter.map(|it| (it, total, reading)));
        }
        let columns = vec![Vec::new(); Counter::COUNT];
        Self {
            forget_after,
            table: Table { totals: columns.clone(), ..Table::default() },
            readings: columns,
            saved,
            topology: None,
            watched: Duration::ZERO,
            elapsed: None,
            has_carried: false,
        }
    }

    /// Whether a clear has been carried over since this was last asked.
    pub fn take_has_carried(&mut self) -> bool {
        std::mem::take(&mut self.has_carried)
    }

    /// What the next run needs, so that its totals go on from these. Only with `all` can it also
    /// carry a clear that is made in between.
    pub fn saved_totals(&self, all: bool) -> Vec<SavedTotal> {
        let mut totals = Vec::new();
        let mut add = |(guid, port), counter: Counter, total, reading| {
            if total != reading || (all && total > 0) {
                totals.push((guid, port, counter.name().to_owned(), total, reading));
            }
        };
        for (index, row) in self.table.rows.all.iter().enumerate() {
            for counter in self.table.states[index].known.iter() {
                let [total, reading] =
                    [&self.table.totals, &self.readings].map(|it| it[counter as usize][index]);
                add(row.key(), counter, total, reading);
            }
        }
        for (key, saved) in &self.saved {
            saved
                .iter()
                .for_each(|(counter, total, reading)| add(*key, *counter, *total, *reading));
        }
        totals
    }

    pub fn alerts(&self, findings: &[Tracked]) -> Vec<Alert> {
        Alert::all(&self.table.rows, findings)
    }

    /// The fabric is out of reach. Old totals would pass for an idle fabric, so there are no ports.
    pub fn lose_sight(&mut self) -> Table {
        self.elapsed = None;
        self.table.losses += 1;
        let Table { failures, losses, .. } = self.table;
        Table { failures, losses, is_lost: true, ..Table::default() }
    }

    /// Takes in a sweep. One from a new monitor needs no notice.
    pub fn record(&mut self, snapshot: &Snapshot) -> Table {
        let since = self.elapsed.replace(snapshot.elapsed).unwrap_or(snapshot.elapsed);
        self.watched += snapshot.elapsed.saturating_sub(since);
        self.follow(&snapshot.topology);

        let rows = Arc::clone(&self.table.rows);
        self.table.states.resize(rows.all.len(), State::default());
        for (index, row) in rows.all.iter().enumerate() {
            let before = self.table.states[index];
            let mut state =
                State { known: before.known, doubted: before.doubted, ..State::default() };
            match row.link {
                Link::Up(port, _) if snapshot.status(port) == PortStatus::Ok => {
                    let sample = snapshot.sample(port);
                    self.add_sample(index, row, &sample, &mut state);
                    let delay = sample.at.elapsed().saturating_sub(snapshot.elapsed);
                    state.delay_ms = delay.as_millis().try_into().unwrap_or(0);
                    (state.stalled, state.quality) =
                        (snapshot.stalled(port, &sample), sample.quality);
                }
                // Only the next sweep tells a link that has dropped from a node that is silent.
                Link::Up(port, LinkState::Active) => {
                    state.shown = if before.was_missed { CounterSet::NONE } else { before.shown };
                    (state.status, state.was_missed) = (snapshot.status(port), true);
                }
                // These carry no data, so their totals stand.
                Link::Up(port, _) => {
                    (state.shown, state.status) = (state.known, snapshot.status(port))
                }
                Link::Down => state.shown = state.known,
                Link::OutOfSight => {}
            }
            self.table.states[index] = state;
        }

        for is_switch in [false, true] {
            let now = devices(&self.table.side(is_switch)).map(failures).fold([0; 2], sum);
            let ever = &mut self.table.failures[usize::from(is_switch)];
            *ever = sum(*ever, now);
        }
        let phases = snapshot.stats.phases.iter();
        let checks = phases.filter(|phase| matches!(phase.name, "discovery" | "topology_checks"));
        self.table.discovery_seconds =
            checks.map(|phase| phase.duration).sum::<Duration>().as_secs_f64();
        self.table.sweep_seconds = snapshot.stats.duration.as_secs_f64();
        self.table.technology = snapshot.topology.technology;
        self.table.clone()
    }

    fn follow(&mut self, topology: &Arc<Topology>) {
        let forgotten = self.watched.checked_sub(self.forget_after);
        let old = self.topology.replace(Arc::clone(topology));
        let is_new = !old.is_some_and(|old| Arc::ptr_eq(&old, topology));
        if is_new {
            Arc::make_mut(&mut self.table.rows).follow(topology, self.watched);
        }
        if is_new || self.table.rows.first_lost.is_some_and(|lost| Some(lost) <= forgotten) {
            Arc::make_mut(&mut self.table.rows).list(forgotten);
        }
    }

    fn add_sample(&mut self, index: usize, row: &Row, sample: &Sample, state: &mut State) {
        if state.known.is_empty() {
            for (counter, total, reading) in self.saved.remove(&row.key()).unwrap_or_default() {
                self.start(index, counter, total, reading);
                state.known |= counter.into();
            }
        }
        let was_doubted = std::mem::take(&mut state.doubted);
        for counter in sample.known.iter() {
            let Some(now) = total::reading(sample, counter) else { continue };
            state.shown |= counter.into();
            if !state.known.contains(counter) {
                self.start(index, counter, now, now);
                continue;
            }
            let total = &mut self.table.totals[counter as usize][index];
            let reading = &mut self.readings[counter as usize][index];
            match total::rise(sample, counter, (*reading, now), was_doubted.contains(counter)) {
                Some(rise) => {
                    self.has_carried |= Some(rise) != now.checked_sub(*reading);
                    (*total, *reading) = (total.saturating_add(rise), now);
                }
                None => state.doubted |= counter.into(),
            }
        }
        state.known |= state.shown;
        (state.status, state.saturated) = (PortStatus::Ok, sample.saturated);
    }

    fn start(&mut self, index: usize, counter: Counter, total: u64, reading: u64) {
        let rows = self.table.rows.all.len();
        for (columns, value) in [(&mut self.table.totals, total), (&mut self.readings, reading)] {
            columns[counter as usize].resize(rows, 0);
            columns[counter as usize][index] = value;
        }
    }
}
