//! Stores each sweep as a file of its own. A thread merges, rolls up and drops them meanwhile.

mod clock;
mod compactor;
mod schedule;

use crate::jobs::JobLog;
use fabwatch_model::Jobs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_formats::disk::Lock;
use fabwatch_model::{Event, Measurements, Reading, ServerStatus, Snapshot, Source};
use jiff::Timestamp;

use self::clock::Stamp;
use self::compactor::Compactor;
use crate::directory::{self, Directory, Folder, Segment};
use crate::error::{Error, Result};
use crate::events::EventLog;
use crate::findings::FindingLog;
use crate::samples::{self, Details, Footer, Record, SampleFile, SampleWriter};
use crate::topology::{self, TopologyLog};
use crate::{FabricIdentity, Retention, RetentionRequest};

/// Dropping it stops the compaction and releases the directory.
#[derive(Debug)]
pub struct Writer {
    directory: Directory,
    retention: Retention,
    is_retention_stored: bool,
    /// Whether the folders are known to have been there, so that a missing one is a loss.
    is_furnished: bool,
    next_number: u64,
    topology: Option<TopologyLog>,
    events: EventLog,
    findings: FindingLog,
    /// From the first list of jobs on.
    jobs: Option<JobLog>,
    /// What the next append is to store, with its time.
    status: Option<(Timestamp, ServerStatus)>,
    last_sweep: Option<Stamp>,
    is_new_run: bool,
    /// The readings that the stored rises of this run lead up to.
    stored_readings: Arc<Vec<Reading>>,
    stored_measurements: Measurements,
    /// Another writer may have stored another fabric while our lock was gone.
    found_on_relock: Option<FabricIdentity>,
    compactor: Compactor,
    // Last, so that it is held until the compaction has stopped.
    lock: Lock,
}

impl Writer {
    /// `root` must be a history, empty or absent. Only one writer can have it at a time.
    pub fn open(root: &Path, retention: impl Into<RetentionRequest>) -> Result<Self, Error> {
        let directory = Directory::open_or_empty(root)?;
        let lock = directory.lock()?;
        let retention = retention.into().resolve(root)?;
        let (next_number, last_sweep) = find_end(&directory)?;
        let compactor = Compactor::start(directory.clone(), retention)?;
        let findings = open_findings(&directory, retention, &compactor);
        let (events, resumed) = EventLog::open(&directory, max_span(retention));
        if let Err(error) = resumed {
            compactor.report(&error);
        }
        Ok(Self {
            is_furnished: directory.furnish().is_ok(),
            directory,
            retention,
            is_retention_stored: false,
            next_number,
            topology: None,
            events,
            findings,
            jobs: None,
            status: None,
            last_sweep,
            is_new_run: true,
            stored_readings: Arc::default(),
            stored_measurements: Measurements::default(),
            found_on_relock: None,
            compactor,
            lock,
        })
    }

    /// The fabric of the stored sweeps. The caller holds each new run's first sweep against it.
    pub fn identity(&self) -> Result<FabricIdentity, Error> {
        FabricIdentity::stored(&self.directory)
    }

    /// The number that the next sweep will have.
    pub fn next_number(&self) -> u64 {
        self.next_number
    }

    /// The next snapshot is of a new monitor, even if it has `earlier` readings.
    pub fn begin_run(&mut self) {
        self.is_new_run = true;
    }

    /// What the server says as of `time`, with or without a sweep. The next append stores how that
    /// differs from what it said before.
    pub fn set_status(&mut self, time: Timestamp, status: ServerStatus) {
        self.status = Some((time, status));
    }

    /// Once it has returned, the sweep, the status and the events are on the disk.
    ///
    /// After an error it can be called again, and the events that waited are then stored too. The
    /// error's text stays the same while its cause does. A snapshot with no `earlier` begins a new
    /// run, in which ports may have other ids.
    pub fn append(
        &mut self,
        source: &Source,
        snapshot: &Snapshot,
        events: &[Event],
    ) -> Result<(), Error> {
        let now = Stamp::of(Record::new(0, 0, snapshot));
        let is_new_run = std::mem::take(&mut self.is_new_run) || snapshot.earlier.is_empty();
        self.note_clock(now, is_new_run);
        if is_new_run {
            self.topology = None;
            self.stored_readings = Arc::default();
            self.stored_measurements = Measurements::default();
        }
        // The rises of sweeps that could not be stored are stored with this one.
        if self.stored_readings.is_empty() {
            self.stored_readings = Arc::clone(&snapshot.earlier);
        }
        let snapshot = &Snapshot { earlier: Arc::clone(&self.stored_readings), ..snapshot.clone() };
        self.events.add(events);
        self.keep_lock().map_err(|error| self.failed(error))?;
        if let Some(Err(error)) =
            self.found_on_relock.as_ref().map(|it| it.expect(source, &snapshot.topology))
        {
            return Err(self.failed(error));
        }
        self.found_on_relock = None;
        let stored = self
            .flush_logs(snapshot.time)
            .and_then(|()| self.store_retention())
            .and_then(|()| self.store(source, snapshot));
        if stored.is_ok() {
            self.stored_readings = Arc::clone(&snapshot.readings);
            self.stored_measurements = snapshot.inspection.measurements.clone();
        }
        // Even after a failure, since dropping old files can make room on a full disk.
        self.compactor.wake(now);
        stored.map_err(|error| self.failed(error))
    }

    /// The jobs that run at `time`.
    pub fn set_jobs(&mut self, time: Timestamp, jobs: &Arc<Jobs>) -> Result<(), Error> {
        let oldest = || Some(self.directory.segments().ok()?.0.first()?.times()[0]);
        self.jobs
            .get_or_insert_with(|| JobLog::open(self.directory.root()))
            .observe(time, jobs, oldest)
    }

    /// For events that come with no sweep.
    pub fn append_events(&mut self, events: &[Event]) -> Result<(), Error> {
        self.events.add(events);
        self.keep_lock().map_err(|error| self.failed(error))?;
        let time = self.status.as_ref().map(|status| status.0).or(self.events.last_waiting());
        let Some(time) = time else { return Ok(()) };
        self.flush_logs(time).map_err(|error| self.failed(error))
    }

    /// What was done in the ordinary course: each drop and roll-up, and the retention in force.
    pub fn take_remarks(&mut self) -> Vec<String> {
        self.compactor.take_remarks()
    }

    /// What an administrator should hear of, each once: damage, steps of the clock, data cut short.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.compactor.take_notices()
    }

    /// Waits until nothing is left to merge, roll up or drop.
    pub fn settle(&mut self) {
        self.compactor.settle();
    }

    /// Stores the stop, and merges the last few sweeps, which dropping the writer leaves to the next. It stores
    /// nothing afterwards.
    pub fn finish(&mut self) {
        if !self.lock.is_in_place() {
            return;
        }
        self.findings.stop(self.next_number);
        if let Err(error) = self.findings.flush(&self.directory, false) {
            self.compactor.notice(error.to_string());
        }
        if self.topology.is_some() {
            self.compactor.finish();
        }
    }

    /// `finish`, with the last notices.
    pub fn close(mut self) -> Vec<String> {
        self.finish();
        self.take_notices()
    }

    fn note_clock(&mut self, now: Stamp, is_new_run: bool) {
        let Some(last) = self.last_sweep.replace(now) else { return };
        let (from, to) = (last.time(), now.time());
        if to < from {
            self.compactor.notice(format!(
                "the clock was set back from {from:.0} to {to:.0}; the history keeps every sweep, in the order of writing, so some times come twice"
            ));
        }
        if last.proven_gap(now, self.retention).is_some() {
            return;
        }
        if is_new_run || last.epoch_us.is_none() {
            self.compactor.remark(format!(
                "the last sweep was at {from:.0}, and the clock says {to:.0}; in case it is wrong, the time between does not count towards the age of the history"
            ));
        } else {
            self.compactor.notice(format!(
                "the clock leapt from {from:.0} to {to:.0}; in case that is wrong, the leap does not count towards the age of the history"
            ));
        }
    }

    /// Locks the directory again if somebody has removed it, or its lock.
    fn keep_lock(&mut self) -> Result<()> {
        if self.lock.is_in_place() {
            return Ok(());
        }
        let lock = self.directory.lock()?;
        let (next_number, last_sweep) = find_end(&self.directory)?;
        self.found_on_relock = Some(self.identity()?);
        self.lock = lock;
        self.next_number = self.next_number.max(next_number);
        self.topology = None;
        self.events.begin_new_file();
        self.findings = open_findings(&self.directory, self.retention, &self.compactor);
        self.is_furnished = false;
        let (root, now) = (self.directory.root().display(), Timestamp::now());
        self.compactor.notice(match last_sweep {
            None => format!(
                "the history in {root} was removed, so all that it held is lost; it is locked again, and begins anew at {now:.0}"
            ),
            Some(_) => format!(
                "the lock of the history in {root} was removed, and other files may be lost with it; it is locked again at {now:.0}"
            ),
        });
        Ok(())
    }

    fn flush_logs(&mut self, now: Timestamp) -> Result<()> {
        if let Some((time, status)) = self.status.take() {
            self.findings.observe(time, self.next_number, &status);
        }
        let made = self.directory.furnish()?;
        for folder in &made {
            if self.is_furnished {
                self.compactor.notice(format!(
                    "the folder {} of the history in {} was removed, so what it held is lost; it begins anew at {now:.0}",
                    folder.name(),
                    self.directory.root().display()
                ));
            }
        }
        self.is_furnished = true;
        self.findings.flush(&self.directory, made.contains(&Folder::Findings))?;
        self.events.flush(&self.directory, self.next_number, now)
    }

    /// With the first sweep and not before, so that a server that is refused changes nothing.
    fn store_retention(&mut self) -> Result<()> {
        if self.is_retention_stored && Retention::path(&self.directory).exists() {
            return Ok(());
        }
        let old = Retention::stored(&self.directory).unwrap_or_else(|error| {
            self.compactor.report(&error);
            None
        });
        let (new, mut change) = (self.retention, String::new());
        if old != Some(new) {
            new.store(&self.directory)?;
            if let Some(old) = old {
                change = format!(", and no longer {old}");
            }
        }
        self.compactor.remark(format!("the history is kept {new}{change}"));
        self.is_retention_stored = true;
        Ok(())
    }

    fn store(&mut self, source: &Source, snapshot: &Snapshot) -> Result<()> {
        let record = Record::new(self.next_number, 0, snapshot);
        let log = TopologyLog::following(self.topology.take(), source, &snapshot.topology, record);
        let log = self.topology.insert(log);
        for fault in log.store(&self.directory)? {
            self.compactor
                .notice(format!("{fault}; it has been written again, and nothing is lost"));
        }

        let record = Record { topology: log.number(), ..record };
        let table = samples::encode(snapshot, record, &log.ports, &self.stored_measurements);
        let details = vec![Details::of(snapshot).line()];
        let (place, footer) = (
            (record.number, false),
            Footer { technology: snapshot.topology.technology, records: vec![record], details },
        );
        let mut writer = SampleWriter::create(
            &self.directory,
            place,
            footer,
            &table.schema(),
            table.rows.into(),
        )?;
        writer.write(table)?;
        writer.commit()?;
        self.next_number += 1;
        Ok(())
    }

    /// Names the directory in place of a file, whose name would change with every sweep.
    fn failed(&mut self, error: Error) -> Error {
        if self.events.limit_waiting() {
            let notice = "too many events wait for the history, so the oldest are dropped";
            self.compactor.notice(notice.to_owned());
        }
        match error {
            Error::Io { cause, .. } => {
                Error::io("write the history in", self.directory.root())(cause)
            }
            other => other,
        }
    }
}

/// Of a file of events or findings. Files go whole, so each must be a small part of what is kept.
fn max_span(retention: Retention) -> Duration {
    (retention.age.0 / 8).min(Duration::from_secs(24 * 3600))
}

fn open_findings(directory: &Directory, retention: Retention, compactor: &Compactor) -> FindingLog {
    let newest = directory.segments().ok().and_then(|(segments, _)| segments.last().copied());
    let file = newest.and_then(|segment| SampleFile::open(directory, segment).ok());
    let last_sweep = file.and_then(|file| Some(file.records.last()?.time()));
    let (log, resumed) = FindingLog::open(directory, max_span(retention), last_sweep);
    if let Err(error) = resumed {
        compactor.report(&error);
    }
    log
}

/// The number of the next sweep, and the time of the last.
fn find_end(directory: &Directory) -> Result<(u64, Option<Stamp>)> {
    let names = directory.names(Folder::Samples)?;
    let segments = names.iter().filter_map(|name| Segment::parse(directory::plain(name)));
    let newest = segments.max_by_key(|segment| segment.last);
    let next_number = newest.map_or(1, |newest| newest.last + 1);
    let next_number = topology::numbers(directory)?.into_iter().fold(next_number, u64::max);
    Ok((next_number, newest.map(|newest| Stamp::of_second(newest.to))))
}
