//! The fabric as it was at one time.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{CounterSet, Reading, Snapshot, Source, Topology};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::replay::SnapshotBuilder;
use super::{History, Query, Said, rows_of};
use crate::error::{Error, Result};
use crate::samples::{
    Decoder, Details, GaugeDecoder, Key, MEASURED_AT, Record, SampleFile, Stored, TIME,
    is_measured, ports_in,
};
use crate::topology::{self, Timeline};

/// A sweep stands for this long after it, or for three intervals if that is longer.
const MIN_REACH: Duration = Duration::from_secs(60);

/// A measurement stands for this long: three rounds, at the usual pace.
const MEASUREMENT_REACH: Duration = Duration::from_secs(15 * 60);

/// The fabric at one time, as it was read and as it was judged.
#[derive(Debug)]
pub struct PastSweep {
    pub source: Source,
    pub snapshot: Snapshot,
    /// `None` if the server of that time stored no findings.
    pub said: Option<Said>,
    /// After this time the sweep says nothing of the fabric.
    pub good_until: Timestamp,
}

impl PastSweep {
    /// For a `time` that the sweep does not reach.
    pub fn gap_at(&self, time: Option<Timestamp>) -> Option<Error> {
        let wanted = time.filter(|time| *time > self.good_until)?;
        Some(Error::Gap { wanted, last: self.snapshot.time })
    }
}

impl History {
    /// Of [`Self::sweep_at`], unless that sweep is too long before `time`.
    pub fn snapshot_at(
        &mut self,
        time: Option<Timestamp>,
        window: Duration,
    ) -> Result<(Source, Snapshot), Error> {
        let sweep = self.sweep_at(time, window)?;
        sweep.gap_at(time).map_or(Ok((sweep.source, sweep.snapshot)), Err)
    }

    /// The last sweep that began at or before `time`, or the newest. Its rises span `window`, and at
    /// least the time since the sweep before. Where the clock was set back, the later writing counts.
    pub fn sweep_at(
        &mut self,
        time: Option<Timestamp>,
        window: Duration,
    ) -> Result<PastSweep, Error> {
        let (file, index) = self.locate(time)?;
        let said = self.said_at(&file, index, time)?;
        let record = file.records[index];
        let details =
            Details::parse(file.details()?[index]).map_err(|error| file.file.damaged(error))?;
        let mut last = FxHashMap::default();
        add_up(&file, &[record], None, &mut last)?;
        drop(file);

        // Each sweep brings the rises since the one before it, so the window's first is left out.
        let interval = Duration::from_micros(
            last.values()
                .map(|port| port.recorded.micros)
                .filter(|micros| *micros > 0)
                .min()
                .unwrap_or(0),
        );
        let usual = match &said {
            Some(Said { status, unwatched_since: Some(_) }) => status.interval,
            Some(Said { status, .. }) => status.interval.max(interval),
            None => interval,
        };
        let good_until = record
            .time()
            .checked_add(MIN_REACH.max(usual.saturating_mul(3)))
            .unwrap_or(Timestamp::MAX);
        if window > interval {
            let since = record.time().checked_sub(window - interval / 2).unwrap_or(Timestamp::MIN);
            let query =
                Query { since: Some(since), until: Some(record.time()), ..Query::default() };
            let mut sums = FxHashMap::default();
            self.visit(&query, record.number.saturating_sub(1), |_, file, range| {
                add_up(file, &file.records[range], None, &mut sums)
            })?;
            for (key, port) in &mut last {
                if let Some(mut sum) = sums.remove(key) {
                    sum.extend(std::mem::take(port));
                    *port = sum;
                }
            }
        }

        self.add_measurements(record, &mut last)?;
        let mut builder = SnapshotBuilder::at(None, self, record, false, None)?;
        let mut snapshot = builder.snapshot(record, details, last, false);
        let before = |now: &Reading| {
            let recorded = now.recorded.as_ref().filter(|recorded| !recorded.has_rise.is_empty());
            recorded.map(|recorded| recorded.to_reading(now.technology(), true))
        };
        if snapshot.readings.iter().any(|now| before(now).is_some()) {
            let earlier = snapshot.readings.iter().map(|now| before(now).unwrap_or_default());
            snapshot.earlier = Arc::new(earlier.collect());
        }
        Ok(PastSweep { source: self.marked(builder.timeline.source), snapshot, said, good_until })
    }

    /// Gives each port the last measurement that was made of it before the sweep `record`.
    fn add_measurements(
        &mut self,
        record: Record,
        ports: &mut FxHashMap<Key, Stored>,
    ) -> Result<()> {
        let since = record.time().checked_sub(MEASUREMENT_REACH).ok();
        let query = Query { since, until: Some(record.time()), ..Query::default() };
        self.visit(&query, record.number, |_, file, range| {
            if !file.file.names().any(|name| name == MEASURED_AT) {
                return Ok(());
            }
            for group in file.file.groups() {
                let table = file.read(group, None, |name| name == TIME || is_measured(name))?;
                let decoder = GaugeDecoder::new(&table);
                for (key, all) in ports_in(&table) {
                    let rows = rows_of(&table, all, &file.records[range.clone()]);
                    if let Some(measurement) = decoder.last_measurement(rows) {
                        ports.entry(key).or_default().measurement = Some(measurement);
                    }
                }
            }
            Ok(())
        })
    }

    /// The topology at `time`, or the newest, and when it was last seen so.
    pub fn topology_at(
        &mut self,
        time: Option<Timestamp>,
    ) -> Result<(Source, Arc<Topology>, Timestamp), Error> {
        let (file, index) = self.locate(time)?;
        let record = file.records[index];
        let mut timeline = Timeline::open(&self.directory, record.topology)?;
        match time.filter(|time| *time < record.time() && file.segment.is_rolled_up) {
            Some(time) => timeline.advance_to_time(time)?,
            None => timeline.advance_to_sweep(record.number)?,
        }
        let seen = time.map_or(record.time(), |time| time.min(record.time()));
        Ok((self.marked(timeline.source), timeline.topology, seen))
    }

    /// Where the newest sweeps came from.
    pub fn source(&mut self) -> Result<Source, Error> {
        for number in topology::numbers(&self.directory)?.into_iter().rev() {
            match topology::source(&self.directory, number) {
                Err(error) => self.skip(error)?,
                Ok(source) => return Ok(self.marked(source)),
            }
        }
        Ok(self.marked(Source::File(self.directory.root().display().to_string())))
    }

    fn locate(&mut self, time: Option<Timestamp>) -> Result<(SampleFile, usize)> {
        let query = Query { until: time, ..Query::default() };
        let (mut segments, mut below) = (self.segments()?, u64::MAX);
        while let Some(&segment) =
            segments.iter().rfind(|s| s.first < below && query.may_be_in(**s))
        {
            match SampleFile::open(&self.directory, segment) {
                Ok(file) => {
                    let has_begun = |record: &Record| query.overlaps(record.since(), record.time());
                    if let Some(index) = file.records.iter().rposition(has_begun) {
                        self.skip_set_aside_sweeps(|lost| {
                            lost.last > segment.last && query.may_be_in(lost)
                        })?;
                        return Ok((file, index));
                    }
                }
                Err(error) => {
                    segments = self.segments()?;
                    if !segments.contains(&segment) {
                        continue;
                    }
                    self.skip(error)?;
                }
            }
            below = segment.first;
        }
        match (time, self.extent()?.0) {
            (Some(wanted), first) if wanted.as_second() <= first.as_second() => {
                Err(Error::TooEarly { wanted, first })
            }
            _ => Err(Error::Empty(self.directory.root().to_owned())),
        }
    }
}

/// Adds the samples of `records` to each port's sum. With `counters`, only those are read.
pub(super) fn add_up(
    file: &SampleFile,
    records: &[Record],
    counters: Option<CounterSet>,
    sums: &mut FxHashMap<Key, Stored>,
) -> Result<()> {
    let is_needed =
        |name: &str| name == TIME || counters.is_none_or(|set| Decoder::needs(name, set));
    for group in file.file.groups() {
        let table = file.read(group, None, is_needed)?;
        let mut decoder = Decoder::new(&table);
        for (key, all) in ports_in(&table) {
            decoder.begin_port(all.start);
            let rows = rows_of(&table, all, records);
            if !rows.is_empty() {
                let stored = decoder.decode(rows);
                match sums.get_mut(&key) {
                    Some(sum) => sum.extend(stored),
                    None => drop(sums.insert(key, stored)),
                }
            }
        }
    }
    Ok(())
}
