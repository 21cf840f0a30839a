use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::{
    Change, Counter, ErrorRecord, Inspection, Moment, PortId, PortStatus, Reading, Sample,
    SweepStats, Topology,
};

/// One sweep of a whole subnet. Its arrays are indexed by port, and shared read-only.
#[derive(Debug, Clone)]
pub struct Snapshot {
    /// It may be newer than the readings, and so have more ports.
    pub topology: Arc<Topology>,
    /// When the sweep began, by the calendar and by the clock of its `Moment`s.
    pub time: Timestamp,
    pub elapsed: Duration,
    pub readings: Arc<Vec<Reading>>,
    /// Each port's latest reading before this sweep.
    pub earlier: Arc<Vec<Reading>>,
    pub carried: Arc<Carried>,
    /// What was read of some ports only.
    pub inspection: Arc<Inspection>,
    /// What changed in the topology since the sweep before.
    pub changes: Vec<Change>,
    pub stats: SweepStats,
}

impl Snapshot {
    pub fn status(&self, port: PortId) -> PortStatus {
        self.readings.get(port.index()).map_or_else(PortStatus::default, |reading| reading.status)
    }

    pub fn sample(&self, port: PortId) -> Sample {
        let link = self.topology.link_rate(port);
        match (self.earlier.get(port.index()), self.readings.get(port.index())) {
            (Some(earlier), Some(reading)) => Sample::between(earlier, reading, link),
            (_, reading) => {
                Sample::between(&Reading::default(), reading.unwrap_or(&Reading::default()), link)
            }
        }
    }

    /// Omni-Path: the number and the sample of each virtual lane that was read.
    pub fn vl_samples(&self, port: PortId) -> Vec<(u8, Sample)> {
        let Some(now) = self.readings.get(port.index()).filter(|now| now.is_read()) else {
            return Vec::new();
        };
        let (none, link) = (Reading::default(), self.topology.link_rate(port));
        if let Some(recorded) = &now.recorded {
            return recorded
                .vls
                .iter()
                .map(|(number, vl)| (*number, vl.sample(now, link)))
                .collect();
        }
        let before = self.earlier.get(port.index()).unwrap_or(&none);
        let vls = now.omni_path().into_iter().flat_map(|counters| &counters.vls);
        vls.filter_map(|vl| Some((vl.number, Sample::of_vl(before, now, vl.number, link)?)))
            .collect()
    }

    /// Omni-Path: the errors that the port has described.
    pub fn error_records(&self, port: PortId) -> &[ErrorRecord] {
        let counters = self.readings.get(port.index()).and_then(Reading::omni_path);
        counters.and_then(|counters| counters.records.as_deref()).unwrap_or_default()
    }

    /// In a roll-up, a port's last reading can be older than the last sweep.
    pub fn time_of(&self, moment: Moment) -> Timestamp {
        let time = match moment.elapsed().checked_sub(self.elapsed) {
            Some(later) => self.time.checked_add(later),
            None => self.time.checked_sub(self.elapsed - moment.elapsed()),
        };
        time.unwrap_or(self.time)
    }

    /// The counters of `port` that have been zeroed while watched, each with what it would read
    /// had they not been.
    pub fn totals(&self, port: PortId, sample: &Sample) -> Vec<(Counter, u64)> {
        let Some(carried) = self.carried.0.get(&port) else { return Vec::new() };
        let reading = &self.readings[port.index()];
        let total = |&(counter, wide, narrow): &(Counter, u64, u64)| {
            let value = sample.value(counter)?;
            let wide = reading.wide(counter).map(|now| now.saturating_add(wide));
            let narrow = reading.narrow(counter).map(|now| now.saturating_add(narrow));
            Some((counter, wide.max(narrow)?)).filter(|(_, total)| *total > value)
        };
        carried.iter().filter_map(total).collect()
    }
}

/// What each form of a counter, wide and narrow, had reached at the times that it was zeroed.
#[derive(Debug, Clone, Default)]
pub struct Carried(FxHashMap<PortId, Vec<(Counter, u64, u64)>>);

impl Carried {
    /// Each counter, in rising order, with its wide and its narrow sum.
    pub fn of(&self, port: PortId) -> &[(Counter, u64, u64)] {
        self.0.get(&port).map_or(&[], Vec::as_slice)
    }

    pub fn set(&mut self, port: PortId, mut entries: Vec<(Counter, u64, u64)>) {
        entries.sort_unstable();
        if entries.is_empty() {
            self.0.remove(&port)
        } else {
            self.0.insert(port, entries)
        };
    }

    /// Adds what `sample` shows to have been zeroed since `before`.
    pub fn add(&mut self, port: PortId, before: &Reading, sample: &Sample) {
        // A narrow traffic counter has long been full, and has no total to carry.
        let narrow_restarted =
            sample.narrow_restarted - (before.infiniband().wide.has & crate::CounterSet::TRAFFIC);
        for counter in (sample.wide_restarted | narrow_restarted).iter() {
            let entries = self.0.entry(port).or_default();
            let at = entries.binary_search_by_key(&counter, |entry| entry.0).unwrap_or_else(|at| {
                entries.insert(at, (counter, 0, 0));
                at
            });
            let (_, wide, narrow) = &mut entries[at];
            if sample.wide_restarted.contains(counter) {
                *wide = wide.saturating_add(before.wide(counter).unwrap_or(0));
            }
            if narrow_restarted.contains(counter) {
                *narrow = narrow.saturating_add(before.narrow(counter).unwrap_or(0));
            }
        }
    }
}
