//! Transaction ids. Each copy of a request has its own, so every reply gives a true round trip.

use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::Address;

/// How many of the latest ids can be told as late or duplicate, rather than stray.
const REMEMBERED: u32 = 1 << 16;

/// One send of a request.
#[derive(Debug, Clone, Copy)]
pub(super) struct SentCopy {
    pub(super) slot: usize,
    pub(super) to: Address,
    pub(super) sent_at: Instant,
    /// It was answered, or the transport gave it up.
    pub(super) settled: bool,
    /// The same request's copy before this one.
    pub(super) previous: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Transactions {
    open: FxHashMap<u32, SentCopy>,
    latest: u32,
    issued: u32,
    answered: Vec<bool>,
}

impl Default for Transactions {
    fn default() -> Self {
        Self {
            open: FxHashMap::default(),
            latest: 0,
            issued: 0,
            answered: vec![false; REMEMBERED as usize],
        }
    }
}

impl Transactions {
    /// Ids are never 0, which stands for a response in a `Transmit`.
    pub(super) fn open(&mut self, copy: SentCopy) -> u32 {
        self.latest = self.latest.checked_add(1).unwrap_or(1);
        self.issued = (self.issued + 1).min(REMEMBERED);
        self.answered[(self.latest % REMEMBERED) as usize] = false;
        self.open.insert(self.latest, copy);
        self.latest
    }

    pub(super) fn get(&self, id: u32) -> Option<&SentCopy> {
        self.open.get(&id)
    }

    pub(super) fn settle(&mut self, id: u32) {
        if let Some(copy) = self.open.get_mut(&id) {
            copy.settled = true;
        }
    }

    /// Notes a reply to `id`, and says whether it is the first; `None` if `id` is not a recent one.
    pub(super) fn note_reply(&mut self, id: u32) -> Option<bool> {
        let is_recent = self.latest.wrapping_sub(id) < self.issued;
        is_recent.then(|| !std::mem::replace(&mut self.answered[(id % REMEMBERED) as usize], true))
    }

    /// Closes `last` and every copy before it.
    pub(super) fn close(&mut self, mut last: Option<u32>) {
        while let Some(copy) = last.and_then(|id| self.open.remove(&id)) {
            last = copy.previous;
        }
    }
}
