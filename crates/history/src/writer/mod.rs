//! Stores each sweep as a file of its own. A thread merges, rolls up and drops them meanwhile.

mod clock;
mod plan;
mod tidy;

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use fabwatch_formats::Source;
use fabwatch_model::{Event, Snapshot};
use jiff::Timestamp;

use self::clock::Clock;
use self::tidy::Tidier;
use crate::directory::{self, Directory, Folder, Segment};
use crate::error::{Error, Result};
use crate::samples::{self, Details, Footer, Record, SampleWriter};
use crate::{Retention, events, topology};

/// Dropping it stops the tidying and releases the directory.
#[derive(Debug)]
pub struct Writer {
    directory: Directory,
    is_furnished: bool,
    next_number: u64,
    topology: Option<topology::Log>,
    events: events::Log,
    clock: Clock,
    tidier: Tidier,
    // Last, so that it is held until the tidying has stopped.
    _lock: File,
}

impl Writer {
    /// Makes the directory if need be. Only one writer can have it at a time.
    pub fn open(root: &Path, retention: Retention) -> Result<Self, Error> {
        let (directory, lock) = Directory::claim(root)?;
        let names = directory.names(Folder::Samples)?;
        let segments = names.iter().filter_map(|name| Segment::parse(directory::plain(name)));
        let newest = segments.max_by_key(|segment| segment.last);
        let next_number = newest.map_or(1, |newest| newest.last + 1);
        let next_number = topology::numbers(&directory)?.into_iter().fold(next_number, u64::max);

        let tidier = Tidier::start(directory.clone(), retention)?;
        let max_span = (retention.age.0 / 8).min(Duration::from_secs(24 * 3600));
        let (events, resumed) = events::Log::open(&directory, max_span);
        resumed.unwrap_or_else(|error| tidier.report(&error));
        let last_time = newest.and_then(|newest| Timestamp::from_second(newest.to).ok());
        Ok(Self {
            is_furnished: directory.furnish().is_ok(),
            directory,
            next_number,
            topology: None,
            events,
            clock: Clock::after(last_time),
            tidier,
            _lock: lock,
        })
    }

    /// Once it has returned, the sweep and the events are on the disk.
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
        let (now, step) = self.clock.observe(snapshot.time, snapshot.elapsed);
        step.into_iter().for_each(|notice| self.tidier.notice(notice));
        if snapshot.earlier.is_empty() {
            self.topology = None;
        }
        self.events.add(events);
        let stored = self.flush_events(snapshot.time).and_then(|()| self.store(source, snapshot));
        self.tidier.wake(now);
        stored.map_err(|error| self.steady(error))
    }

    /// For events that come with no sweep.
    pub fn append_events(&mut self, events: &[Event]) -> Result<(), Error> {
        let Some(last) = events.last() else { return Ok(()) };
        self.events.add(events);
        self.flush_events(last.time).map_err(|error| self.steady(error))
    }

    /// What an administrator should hear of, each once: damage, steps of the clock, data cut short.
    pub fn take_notices(&mut self) -> Vec<String> {
        self.tidier.take_notices()
    }

    /// Waits until nothing is left to merge, roll up or drop.
    pub fn settle(&mut self) {
        self.tidier.settle();
    }

    /// Merges the last few sweeps too, which dropping the writer leaves to the next.
    pub fn close(mut self) -> Vec<String> {
        self.tidier.finish();
        self.take_notices()
    }

    fn flush_events(&mut self, now: Timestamp) -> Result<()> {
        if !self.is_furnished {
            self.directory.furnish()?;
            self.is_furnished = true;
        }
        self.events.flush(&self.directory, self.next_number, now)
    }

    fn store(&mut self, source: &Source, snapshot: &Snapshot) -> Result<()> {
        let record = Record::new(self.next_number, 0, snapshot);
        let log =
            topology::Log::following(self.topology.take(), source, &snapshot.topology, record);
        let log = self.topology.insert(log);
        for fault in log.store(&self.directory)? {
            self.tidier.notice(format!("{fault}; it has been written again, and nothing is lost"));
        }

        let record = Record { topology: log.number(), ..record };
        let table = samples::encode(snapshot, record, &log.ports);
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
    fn steady(&mut self, error: Error) -> Error {
        // Somebody may have removed a folder.
        self.is_furnished &= !error.is_not_found();
        match error {
            Error::Io { cause, .. } => {
                Error::io("write the history in", self.directory.root())(cause)
            }
            other => other,
        }
    }
}
