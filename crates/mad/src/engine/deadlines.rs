//! The queue of deadlines. Nearly every request is answered before its own, so new ones wait
//! unsorted, and are sorted only once one of them is due.
//!
//! Entries are not removed when a request ends or its timer moves. `counts` says which still do.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Key;
use super::clock::Nanos;

pub(super) type Deadline = (Nanos, Key);

/// So many entries are added between two weedings, at most.
const WEED_AFTER: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Deadlines {
    unsorted: Vec<Deadline>,
    first_unsorted: Option<Nanos>,
    /// How many were left by the last weeding.
    kept: usize,
    sorted: BinaryHeap<Reverse<Deadline>>,
}

impl Deadlines {
    #[inline]
    pub(super) fn push(&mut self, deadline: Deadline) {
        let (at, _) = deadline;
        self.first_unsorted = Some(self.first_unsorted.map_or(at, |first| first.min(at)));
        self.unsorted.push(deadline);
    }

    /// No deadline comes before this.
    pub(super) fn lower_bound(&self) -> Option<Nanos> {
        let first_sorted = self.sorted.peek().map(|Reverse((at, _))| *at);
        first_sorted.into_iter().chain(self.first_unsorted).min()
    }

    pub(super) fn first(&mut self, counts: impl Fn(&Deadline) -> bool) -> Option<Deadline> {
        self.sort(&counts);
        self.first_sorted(&counts)
    }

    pub(super) fn pop_due(
        &mut self,
        now: Nanos,
        counts: impl Fn(&Deadline) -> bool,
    ) -> Option<Key> {
        let may_be_due = |first: Option<Nanos>| first.is_some_and(|at| at <= now);
        if may_be_due(self.first_unsorted) || self.unsorted.len() > self.kept + WEED_AFTER {
            self.unsorted.retain(&counts);
            self.first_unsorted = self.unsorted.iter().map(|(at, _)| *at).min();
            self.kept = self.unsorted.len();
            if may_be_due(self.first_unsorted) {
                self.sort(&counts);
            }
        }
        let (_, key) = self.first_sorted(&counts).filter(|(at, _)| *at <= now)?;
        self.sorted.pop();
        Some(key)
    }

    fn sort(&mut self, counts: &impl Fn(&Deadline) -> bool) {
        self.sorted.extend(self.unsorted.drain(..).filter(counts).map(Reverse));
        self.first_unsorted = None;
        self.kept = 0;
    }

    fn first_sorted(&mut self, counts: &impl Fn(&Deadline) -> bool) -> Option<Deadline> {
        while let Some(&Reverse(deadline)) = self.sorted.peek() {
            if counts(&deadline) {
                return Some(deadline);
            }
            self.sorted.pop();
        }
        None
    }
}
