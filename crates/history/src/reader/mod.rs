//! Reads a history, whether or not it is being written. It takes no lock and writes nothing.

mod at;
mod events;
mod findings;
mod period;
mod ranking;
mod replay;
mod select;
mod summary;

use std::ops::Range;
use std::path::Path;

use fabwatch_model::Source;
use jiff::Timestamp;

pub use self::at::PastSweep;
pub use self::findings::{FindingChange, Said};
pub use self::period::{Episode, Period};
pub use self::ranking::{Order, RankedEnd, RankedLink, Ranking};
pub use self::replay::Sweep;
pub use self::summary::{Stretch, Summary};
use crate::directory::{Directory, Folder, Segment};
use crate::error::{Error, Result};
use crate::samples::{Record, SampleFile, TIME};
use crate::table::{Row, Table};
use crate::topology::Timeline;

/// Which sweeps and ports to read. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct Query {
    /// Both ends count.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// As the command line names ports.
    pub targets: Vec<String>,
}

impl Query {
    /// Times print to the microsecond, so they are compared so.
    fn overlaps(&self, from: Timestamp, to: Timestamp) -> bool {
        self.since.is_none_or(|since| since.as_microsecond() <= to.as_microsecond())
            && self.until.is_none_or(|until| from.as_microsecond() <= until.as_microsecond())
    }

    fn may_be_in(&self, segment: Segment) -> bool {
        self.since.is_none_or(|since| since.as_second() <= segment.to)
            && self.until.is_none_or(|until| segment.from <= until.as_second())
    }
}

#[derive(Debug)]
pub struct History {
    directory: Directory,
    warnings: Vec<String>,
    /// How many samples a replay may hold, at under a kilobyte each. More make it faster.
    pub samples_in_memory: usize,
    /// Without it, a replayed sweep may have empty `stats` and `tallies`, which is faster.
    pub replays_stats: bool,
}

impl History {
    pub fn open(root: &Path) -> Result<Self, Error> {
        Ok(Self {
            directory: Directory::open(root)?,
            warnings: Vec::new(),
            samples_in_memory: 20_000,
            replays_stats: true,
        })
    }

    /// One for each file that had to be left out.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// `source`, with the files that have been left out so far.
    fn marked(&self, source: Source) -> Source {
        source.lacking(&self.warnings)
    }

    /// The seconds in which the first and the last sweep began.
    pub fn extent(&self) -> Result<(Timestamp, Timestamp), Error> {
        let segments = self.segments()?;
        let time = |second: Option<i64>| {
            let time = second.and_then(|second| Timestamp::from_second(second).ok());
            time.ok_or_else(|| Error::Empty(self.directory.root().to_owned()))
        };
        let (first, last) =
            (segments.iter().map(|s| s.from).min(), segments.iter().map(|s| s.to).max());
        Ok((time(first)?, time(last)?))
    }

    fn segments(&self) -> Result<Vec<Segment>> {
        Ok(self.directory.segments()?.0)
    }

    /// Turns the failure to read one file into a warning.
    fn skip(&mut self, error: Error) -> Result<()> {
        match error {
            Error::Damaged { .. } | Error::Newer { .. } => {}
            _ if error.is_not_found() => {}
            _ => return Err(error),
        }
        self.warn(format!("{error}; what needs it is left out"));
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Warns of a file that the writer found damaged, and renamed.
    fn skip_set_aside(&mut self, folder: Folder, name: &str) -> Result<()> {
        let path = self.directory.path(folder, name);
        self.skip(Error::damaged(&path, "it has been set aside"))
    }

    fn skip_set_aside_sweeps(&mut self, is_wanted: impl Fn(Segment) -> bool) -> Result<()> {
        for name in self.directory.set_aside_names(Folder::Samples)? {
            if let Some(lost) = Segment::parse(&name)
                && is_wanted(lost)
                && !self.segments()?.iter().any(|segment| segment.covers(lost))
            {
                self.skip_set_aside(Folder::Samples, &name)?;
            }
        }
        Ok(())
    }

    /// Gives `visit` each file that has sweeps in the period, with those of its records. Each sweep
    /// up to number `last` comes once, even if files are merged meanwhile.
    fn visit(
        &mut self,
        query: &Query,
        last: u64,
        mut visit: impl FnMut(&mut Self, &SampleFile, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        self.skip_set_aside_sweeps(|lost| lost.first <= last && query.may_be_in(lost))?;
        let mut segments = self.segments()?;
        let (mut next, last) = (0, segments.last().map_or(0, |segment| segment.last).min(last));
        loop {
            let rest = &segments[segments.partition_point(|segment| segment.last < next)..];
            let due =
                rest.iter().find(|segment| segment.first <= last && query.may_be_in(**segment));
            let Some(&segment) = due else { return Ok(()) };
            let file = SampleFile::open(&self.directory, segment);
            if file.as_ref().is_err_and(Error::is_not_found) {
                segments = self.segments()?;
                if !segments.contains(&segment) {
                    continue;
                }
            }
            let visited = file.and_then(|file| {
                let is_due = |record: &Record| {
                    (next..=last).contains(&record.number)
                        && query.overlaps(record.since(), record.time())
                };
                match (file.records.iter().position(is_due), file.records.iter().rposition(is_due))
                {
                    (Some(first), Some(last)) => visit(self, &file, first..last + 1),
                    _ => Ok(()),
                }
            });
            visited.or_else(|error| self.skip(error))?;
            next = segment.last + 1;
        }
    }

    fn timeline_of(&self, record: Record) -> Result<Timeline> {
        let mut timeline = Timeline::open(&self.directory, record.topology)?;
        timeline.advance_to_sweep(record.number)?;
        Ok(timeline)
    }
}

/// Those of one port's `rows` that belong to `records`.
fn rows_of(table: &Table, rows: Range<Row>, records: &[Record]) -> Range<Row> {
    let times = table.column(TIME);
    let first_from = |time_us: i64| {
        let (mut low, mut high) = (rows.start, rows.end);
        while low < high {
            let middle = low.midpoint(high);
            if times.get(middle) < Some(time_us) { low = middle + 1 } else { high = middle }
        }
        low
    };
    match records {
        [] => rows.start..rows.start,
        [first, ..] => {
            first_from(first.time_us())..first_from(records[records.len() - 1].time_us() + 1)
        }
    }
}
