use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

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
    /// Each port's latest reading before this sweep, which may be from an earlier run.
    pub earlier: Arc<Vec<Reading>>,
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

    /// When the clock of a snapshot's `Moment`s read 0, in microseconds since 1970.
    pub fn epoch_of(time: Timestamp, elapsed: Duration) -> i64 {
        time.as_microsecond().saturating_sub(elapsed.as_micros().try_into().unwrap_or(0))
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
        let mut totals = Vec::new();
        let Some(reading) = self.readings.get(port.index()) else { return totals };
        for counter in (reading.offsets.counters() & sample.known).iter() {
            let total = reading.total(counter);
            if Some(total) > sample.value(counter) {
                totals.push((counter, total));
            }
        }
        totals
    }
}
