//! Decides which files to drop, roll up or merge next.

use std::ops::Range;
use std::time::Duration;

use fabwatch_model::Technology;

use super::clock::Stamp;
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
pub(super) struct FileInfo {
    pub(super) segment: Segment,
    pub(super) bytes: u64,
    /// `None` if it could not be read, so that it can only be dropped.
    pub(super) content: Option<Content>,
}

impl FileInfo {
    fn stamps(&self) -> [Stamp; 2] {
        let by_name = [self.segment.from, self.segment.to].map(Stamp::of_second);
        self.content.map_or(by_name, |content| content.stamps)
    }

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
    /// Of its first and last sweeps.
    pub(super) stamps: [Stamp; 2],
    pub(super) technology: Technology,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Task {
    /// Of the oldest file.
    Drop,
    RollUp(usize),
    /// These two make room, before the file's time.
    DropEarly,
    RollUpEarly(usize),
    Merge(Range<usize>),
}

#[derive(Debug)]
pub(super) struct Inventory<'a> {
    /// In order of writing.
    pub(super) files: &'a [FileInfo],
    /// Of everything else in the directory.
    pub(super) other_bytes: u64,
    pub(super) retention: Retention,
    /// The latest sweep, stored or not.
    pub(super) now: Option<Stamp>,
    /// False while writing fails.
    pub(super) can_write: bool,
}

impl Inventory<'_> {
    pub(super) fn next_task(&self) -> Option<Task> {
        // The newest file stays as it is: it holds the last number, and the present.
        let older = &self.files[..self.files.len().checked_sub(1)?];
        let ages = self.ages();
        let older_than =
            |age: Duration| &older[..ages.partition_point(|it| *it > age).min(older.len())];
        let is_detailed = |file: &FileInfo| !file.segment.is_rolled_up && file.content.is_some();
        if !older_than(self.retention.age.0).is_empty() {
            return Some(Task::Drop);
        }
        // Single sweeps take several times the room that they will.
        if self.can_write
            && let Some(merge) = self.merge(TIERS[0])
        {
            return Some(merge);
        }
        // An eighth is kept free for the file that a merge writes.
        let size = self.retention.size.0;
        let bytes: u64 = self.files.iter().map(|file| file.bytes).sum();
        if bytes + self.other_bytes > size - size / 8 && !older.is_empty() {
            let detailed: u64 =
                older.iter().filter(|file| is_detailed(file)).map(|file| file.bytes).sum();
            return Some(match older.iter().position(is_detailed) {
                Some(index) if self.can_write && detailed > size / 2 => Task::RollUpEarly(index),
                _ => Task::DropEarly,
            });
        }
        if !self.can_write {
            return None;
        }
        let due = older_than(self.retention.detail.0).iter().position(is_detailed);
        let merge = TIERS.into_iter().skip(1).find_map(|sweeps| self.merge(sweeps));
        merge.or(due.map(Task::RollUp))
    }

    /// For each file, the time that is known to have passed since its last sweep.
    fn ages(&self) -> Vec<Duration> {
        let mut ages = vec![Duration::ZERO; self.files.len()];
        let (mut age, mut next) = (Duration::ZERO, self.now);
        for (index, file) in self.files.iter().enumerate().rev() {
            let [first, last] = file.stamps();
            age += next.and_then(|next| last.proven_gap(next, self.retention)).unwrap_or_default();
            ages[index] = age;
            age += first.gap(last);
            next = Some(first);
        }
        ages
    }

    /// The newest sweeps, however few.
    pub(super) fn last_merge(&self) -> Option<Task> {
        let is_loose =
            |file: &&FileInfo| file.content.is_some_and(|content| content.sweeps < TIERS[0]);
        let loose = self.files.iter().rev().take(MAX_INPUTS).take_while(is_loose).count();
        let can_merge = |files: &[FileInfo]| {
            files.windows(2).all(|pair| self.follows(&pair[0], &pair[1]))
                && self.fullness(files) <= 1.0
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
                start = index + 1;
                sweeps = 0;
                continue;
            };
            let joins = index > start && self.follows(&self.files[index - 1], file);
            let overflows = joins && self.fullness(&self.files[start..=index]) > 1.0;
            if overflows && index - start > 1 {
                return Some(Task::Merge(start..index.min(start + MAX_INPUTS)));
            }
            if overflows || !joins {
                start = index;
                sweeps = 0;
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
    fn fullness(&self, files: &[FileInfo]) -> f64 {
        let (first, last) = (files[0].segment, files[files.len() - 1].segment);
        let max_span = match first.is_rolled_up {
            true => (self.retention.age.0 / 8).min(30 * DAY),
            false => (self.retention.age.min(self.retention.detail).0 / 4).min(DAY),
        };
        let contents = || files.iter().filter_map(|file| file.content);
        let shares = [
            contents().map(|content| content.rows).sum::<u64>() as f64 / MAX_ROWS as f64,
            contents().map(|content| content.sweeps).sum::<u64>() as f64 / MAX_SWEEPS as f64,
            files.iter().map(FileInfo::merged_bytes).sum::<u64>() as f64
                / (self.retention.size.0 / 8) as f64,
            (last.to - first.from) as f64 / max_span.as_secs_f64().max(1.0),
        ];
        shares.into_iter().fold(0.0, f64::max)
    }

    /// A merge across missing sweeps would take the place of their file, should that be put back.
    /// One across a step of the calendar would hide the step from `ages`.
    fn follows(&self, a: &FileInfo, b: &FileInfo) -> bool {
        let ([_, end], [start, _]) = (a.stamps(), b.stamps());
        a.segment.last + 1 == b.segment.first
            && a.segment.is_rolled_up == b.segment.is_rolled_up
            && a.content.zip(b.content).is_some_and(|(a, b)| a.technology == b.technology)
            && end.time_us < start.time_us
            && end.proven_gap(start, self.retention).is_some()
    }
}
