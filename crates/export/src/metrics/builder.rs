//! Makes the table of each sweep from that of the sweep before.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Counter, CounterSet, FindingRecord, LinkState, PortStatus, Reading, Sample, Snapshot, Topology,
};

use super::Alert;
use super::rows::Link;
use super::table::{State, Table, devices, failures, sum};

#[derive(Debug)]
pub struct TableBuilder {
    /// How long a link that is down keeps its series.
    pub forget_after: Duration,
    table: Table,
    topology: Option<Arc<Topology>>,
    /// The time for which the fabric has been watched, and the last snapshot's own.
    watched: Duration,
    elapsed: Option<Duration>,
}

impl TableBuilder {
    pub fn new(forget_after: Duration) -> Self {
        Self {
            forget_after,
            table: Table { totals: vec![Vec::new(); Counter::COUNT], ..Table::default() },
            topology: None,
            watched: Duration::ZERO,
            elapsed: None,
        }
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
            let before = self.table.states[index];
            let mut state = State { known: before.known, ..State::default() };
            match row.link {
                Link::Up(port, _) if snapshot.status(port) == PortStatus::Ok => {
                    let sample = snapshot.sample(port);
                    self.set_totals(index, &snapshot.readings[port.index()], &sample, &mut state);
                    let delay = sample.at.elapsed().saturating_sub(snapshot.elapsed);
                    state.delay_ms = delay.as_millis().try_into().unwrap_or(0);
                    state.stalled = snapshot.stalled(port, &sample);
                }
                // Only the next sweep tells a link that has dropped from a node that is silent.
                Link::Up(port, LinkState::Active) => {
                    state.shown = if before.was_missed { CounterSet::NONE } else { before.shown };
                    state.status = snapshot.status(port);
                    state.was_missed = true;
                }
                // These carry no data, so their totals stand.
                Link::Up(port, _) => {
                    state.shown = state.known;
                    state.status = snapshot.status(port);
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
        self.table.gauges = super::gauges::Gauges::of(snapshot);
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

    fn set_totals(&mut self, row: usize, reading: &Reading, sample: &Sample, state: &mut State) {
        let rows = self.table.rows.all.len();
        for counter in sample.known.iter() {
            if CounterSet::ERRORS.contains(counter) && sample.plausible_errors(counter).is_none() {
                continue;
            }
            let totals = &mut self.table.totals[counter as usize];
            if totals.len() < rows {
                totals.resize(rows, 0);
            }
            // A row passes to another node if that has the same GUID, and must not fall then.
            totals[row] = totals[row].max(reading.total(counter));
            state.shown |= counter.into();
        }
        state.known |= state.shown;
        state.status = PortStatus::Ok;
        state.saturated = sample.saturated;
    }
}
