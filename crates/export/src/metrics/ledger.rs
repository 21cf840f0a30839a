//! What the metrics remember from sweep to sweep.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Counter, CounterSet, FindingRecord, Guid, LinkState, PortStatus, Sample, Snapshot, Topology,
};
use rustc_hash::FxHashMap;

use super::rows::{Link, Row};
use super::table::{State, Table, devices, failures, sum};
use super::{Alert, total};

/// A total that differs from its counter: node GUID, port, counter name, total, and last reading.
pub type SavedTotal = (Guid, u8, String, u64, u64);

type Resumed = (Counter, u64, u64);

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

    pub fn alerts(&self, findings: &[Arc<FindingRecord>]) -> Vec<Alert> {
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
            let before @ State { known, doubted, partial, .. } = self.table.states[index];
            let mut state = State { known, doubted, partial, ..State::default() };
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
            let is_whole = !sample.unread.contains(counter);
            if !state.known.contains(counter) {
                state.partial.insert_if(counter, !is_whole);
                self.start(index, counter, now, now);
                continue;
            }
            let total = &mut self.table.totals[counter as usize][index];
            let reading = &mut self.readings[counter as usize][index];
            // The narrow form alone may be far behind. Such a fall is no clear, nor the leap a rise.
            if (!is_whole && now < *reading) || (is_whole && state.partial.contains(counter)) {
                let rise = sample.rise(counter).unwrap_or(0);
                *total = total.saturating_add(rise);
                *reading = if is_whole { now } else { reading.saturating_add(rise) };
                self.has_carried |= is_whole;
                continue;
            }
            match total::rise(sample, counter, (*reading, now), was_doubted.contains(counter)) {
                Some(rise) => {
                    self.has_carried |= Some(rise) != now.checked_sub(*reading);
                    (*total, *reading) = (total.saturating_add(rise), now);
                }
                None => state.doubted |= counter.into(),
            }
        }
        state.known |= state.shown;
        state.partial = state.partial - (sample.known - sample.unread);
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
