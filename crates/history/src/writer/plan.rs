//! Decides which files to drop, roll up or merge next.

use std::ops::Range;
use std::time::Duration;

use fabwatch_model::Technology;

use crate::Retention;
use crate::directory::Segment;

/// Files are merged into ones of at least 8, 64, 512 and 4,096 sweeps, so that each sweep is written
/// only a few times.
const TIERS: [u64; 4] = [8, 64, 512, 4096];
/// A merge holds a row group of each.
const MAX_INPUTS: usize = 16;
/// Finding one sweep means reading all of its file, which at this size takes a second or two.
const MAX_ROWS: u64 = 6_000_000;
const MAX_SWEEPS: u64 = 4096;
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Copy)]
pub(super) struct Facts {
    pub(super) segment: Segment,
    pub(super) bytes: u64,
    /// `None` if it could not be read, so that it can only be dropped.
    pub(super) content: Option<Content>,
}

impl Facts {
    /// About what it adds to a merged file, which has one footer and one set of totals for all.
    fn merged_bytes(&self) -> u64 {
        let usual = |content: Content| 24 * content.rows + 500 * content.sweeps;
        self.content.map_or(self.bytes, usual).min(self.bytes)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Content {
    pub(super) rows: u64,
    pub(super) sweeps: u64,
    /// The times of its first and last sweeps.
    pub(super) times_us: (i64, i64),
    pub(super) technology: Technology,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Task {
    Drop(usize),
    /// Drop the oldest file before its time.
    MakeRoom,
    RollUp(usize),
    Merge(Range<usize>),
}

#[derive(Debug)]
pub(super) struct Planner<'a> {
    /// In order of writing.
    pub(super) files: &'a [Facts],
    /// Of everything else in the directory.
    pub(super) other_bytes: u64,
    pub(super) retention: Retention,
    /// In seconds since 1970, if it can be trusted.
    pub(super) now: Option<i64>,
    /// False while writing fails.
    pub(super) can_write: bool,
}

impl Planner<'_> {
    pub(super) fn next(&self) -> Option<Task> {
        // The newest file stays as it is: it holds the last number, and the present.
        let older = &self.files[..self.files.len().checked_sub(1)?];
        let is_past = |file: &Facts, age: Duration| {
            self.now.is_some_and(|now| now - file.segment.to > age.as_secs().cast_signed())
        };
        let is_detailed = |file: &Facts| !file.segment.is_rolled_up && file.content.is_some();
        if let Some(index) = older.iter().position(|file| is_past(file, self.retention.age.0)) {
            return Some(Task::Drop(index));
        }
        // Single sweeps take several times the room that they will.
        if let Some(merge) = self.merge(TIERS[0]).filter(|_| self.can_write) {
            return Some(merge);
        }
        // An eighth is kept free for the file that a merge writes.
        let size = self.retention.size.0;
        let bytes: u64 = self.files.iter().map(|file| file.bytes).sum();
        if bytes + self.other_bytes > size - size / 8 && !older.is_empty() {
            let detailed: u64 =
                older.iter().filter(|file| is_detailed(file)).map(|file| file.bytes).sum();
            let oldest = older.iter().position(is_detailed);
            return Some(match oldest.filter(|_| self.can_write && detailed > size / 2) {
                Some(index) => Task::RollUp(index),
                None => Task::MakeRoom,
            });
        }
        let due = |file: &Facts| is_detailed(file) && is_past(file, self.retention.detail.0);
        let merge = TIERS.into_iter().skip(1).find_map(|sweeps| self.merge(sweeps));
        merge.or_else(|| older.iter().position(due).map(Task::RollUp)).filter(|_| self.can_write)
    }

    /// The newest sweeps, however few.
    pub(super) fn last_merge(&self) -> Option<Task> {
        let is_loose =
            |file: &&Facts| file.content.is_some_and(|content| content.sweeps < TIERS[0]);
        let loose = self.files.iter().rev().take(MAX_INPUTS).take_while(is_loose).count();
        let can_merge = |files: &[Facts]| {
            files.windows(2).all(|pair| follows(&pair[0], &pair[1])) && self.fullness(files) <= 1.0
        };
        let end = self.files.len();
        let start =
            (end - loose..end.checked_sub(1)?).find(|start| can_merge(&self.files[*start..]))?;
        Some(Task::Merge(start..end))
    }

    /// The first neighbours that have `wanted` sweeps only together, or that fill a file.
    fn merge(&self, wanted: u64) -> Option<Task> {
        let (mut start, mut sweeps) = (0, 0);
        for (index, file) in self.files.iter().enumerate() {
            let is_small = |content: &Content| {
                content.sweeps < wanted && self.fullness(&self.files[index..=index]) <= 0.5
            };
            let Some(content) = file.content.filter(is_small) else {
                (start, sweeps) = (index + 1, 0);
                continue;
            };
            let joins = index > start && follows(&self.files[index - 1], file);
            let overflows = joins && self.fullness(&self.files[start..=index]) > 1.0;
            if overflows && index - start > 1 {
                return Some(Task::Merge(start..index.min(start + MAX_INPUTS)));
            }
            if overflows || !joins {
                (start, sweeps) = (index, 0);
            }
            sweeps += content.sweeps;
            if sweeps >= wanted {
                return Some(Task::Merge(start..(index + 1).min(start + MAX_INPUTS)));
            }
        }
        None
    }

    /// Above 1 if `files` are too much for one. Files are rolled up and dropped whole, so each must
    /// be a small part of what is kept.
    fn fullness(&self, files: &[Facts]) -> f64 {
        let (first, last) = (files[0].segment, files[files.len() - 1].segment);
        let max_span = match first.is_rolled_up {
            true => (self.retention.age.0 / 8).min(30 * DAY),
            false => (self.retention.age.min(self.retention.detail).0 / 4).min(DAY),
        };
        let contents = || files.iter().filter_map(|file| file.content);
        let shares = [
            contents().map(|content| content.rows).sum::<u64>() as f64 / MAX_ROWS as f64,
            contents().map(|content| content.sweeps).sum::<u64>() as f64 / MAX_SWEEPS as f64,
            files.iter().map(Facts::merged_bytes).sum::<u64>() as f64
                / (self.retention.size.0 / 8) as f64,
            (last.to - first.from) as f64 / max_span.as_secs_f64().max(1.0),
        ];
        shares.into_iter().fold(0.0, f64::max)
    }
}

/// A merge across a gap would take the place of the missing file, should that be put back.
fn follows(a: &Facts, b: &Facts) -> bool {
    a.segment.last + 1 == b.segment.first
        && a.segment.is_rolled_up == b.segment.is_rolled_up
        && a.content
            .zip(b.content)
            .is_some_and(|(a, b)| a.times_us.1 < b.times_us.0 && a.technology == b.technology)
}
