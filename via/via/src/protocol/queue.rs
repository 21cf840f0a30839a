//! Work queues, and the news that the protocol leaves for its driver.

use std::ops::{Index, IndexMut};

use super::EndedLink;
use super::completions::Completions;
use crate::descriptor::{Cursor, Place};
use crate::slab::{Key, Slab};
use crate::{Fault, FaultKind, Side, limits, unlikely_if};

/// Something that a thread or a handler can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Queue(Key, Side),
    Cq(Key),
    /// The end of a VI's peer request.
    Pairing(Key),
}

#[derive(Debug, Default)]
pub(crate) struct Cq {
    pub entries: Completions,
    /// Work queues tied to this one.
    pub users: usize,
    pub watched: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub cqs: Slab<Cq>,
    /// Room to check a segment list in, without allocating.
    pub scratch: Cursor,
    /// Whether any of the lists below has something in it.
    pub has_news: bool,
    pub faults: Vec<Fault>,
    pub ready: Vec<Target>,
    pub ended: Vec<(Key, EndedLink)>,
}

impl Outbox {
    #[cold]
    pub fn raise(&mut self, fault: Fault) {
        self.faults.push(fault);
        self.has_news = true;
    }

    #[cold]
    pub fn wake(&mut self, target: Target) {
        if self.ready.last() != Some(&target) {
            self.ready.push(target);
        }
        self.has_news = true;
    }

    #[inline(always)]
    fn enter(&mut self, key: Key, queue: (Key, Side), count: u32) {
        let Some(cq) = self.cqs.get_mut(key) else { return };
        let is_plain = !cq.watched && cq.entries.len() + (count as usize) < limits::COMPLETIONS;
        if !(is_plain && cq.entries.try_push(queue, count)) {
            self.enter_otherwise(key, queue, count);
        }
    }

    /// Cold only so that the callers keep their values in registers.
    #[cold]
    #[inline(never)]
    fn enter_otherwise(&mut self, key: Key, queue: (Key, Side), count: u32) {
        let Some(cq) = self.cqs.get_mut(key) else { return };
        let room = u32::try_from(limits::COMPLETIONS - cq.entries.len()).unwrap_or(u32::MAX);
        if room == 0 {
            return;
        }
        cq.entries.push(queue, count.min(room));
        let (watched, full) = (cq.watched, count >= room);
        if watched {
            self.wake(Target::Cq(key));
        }
        if full {
            self.raise(Fault { cq: key, ..Fault::new(FaultKind::Overrun, 0) });
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry<T> {
    pub place: Place,
    /// The provider's own copy: the descriptor's may be out of reach by the time it is dequeued.
    pub status: u32,
    pub work: T,
}

/// A descriptor that has left its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finished {
    /// Its address.
    pub descriptor: u64,
    /// Its status.
    pub status: u32,
}

/// Descriptors in posting order, each known by a number that wraps. Those from `head` to `done`
/// have completed, and those from `done` to `tail` have not.
#[derive(Debug)]
pub(crate) struct WorkQueue<T> {
    /// Empty, or a power of two long.
    entries: Vec<Entry<T>>,
    head: u32,
    pub done: u32,
    pub tail: u32,
    vi: Key,
    side: Side,
    pub cq: Option<Key>,
    pub watched: bool,
}

impl<T: Copy + Default> WorkQueue<T> {
    pub fn new(vi: Key, side: Side, cq: Option<Key>) -> Self {
        // Starting just short of the wrap makes every test cross it.
        let start = u32::MAX - 2;
        let entries = Vec::new();
        Self { entries, head: start, done: start, tail: start, vi, side, cq, watched: false }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tail.wrapping_sub(self.head) as usize
    }

    #[inline]
    pub fn unfinished(&self) -> u32 {
        self.tail.wrapping_sub(self.done)
    }

    #[inline(always)]
    pub fn oldest_unfinished(&self) -> Option<Place> {
        let entry = self.entries.get(self.done as usize & self.entries.len().wrapping_sub(1))?;
        (self.unfinished() > 0).then_some(entry.place)
    }

    /// Whether the next entry to finish can go straight to the program: none is ahead of it, and
    /// nobody is to be told.
    #[inline(always)]
    pub fn can_bypass(&self) -> bool {
        self.head == self.done && !self.is_announced()
    }

    /// Whether anybody is told when an entry finishes.
    #[inline(always)]
    pub fn is_announced(&self) -> bool {
        self.cq.is_some() || self.watched
    }

    /// Completes and dequeues that entry.
    #[inline(always)]
    pub fn bypass(&mut self) {
        self.done = self.done.wrapping_add(1);
        self.head = self.done;
    }

    #[inline(always)]
    pub fn push(&mut self, place: Place, work: T) {
        if self.len() == self.entries.len() {
            self.grow();
        }
        let tail = self.tail;
        self[tail] = Entry { place, status: 0, work };
        self.tail = tail.wrapping_add(1);
    }

    /// Adds an entry if there is room for it without growing.
    #[inline(always)]
    pub fn try_push(&mut self, place: Place) -> Option<()> {
        let tail = self.tail;
        self.next_entry()?.place = place;
        self.tail = tail.wrapping_add(1);
        Some(())
    }

    /// The unused entry at the tail, if there is one without growing.
    #[inline(always)]
    pub fn next_entry(&mut self) -> Option<&mut Entry<T>> {
        unlikely_if(!self.has_room())?;
        let at = self.tail as usize & (self.entries.len() - 1);
        self.entries.get_mut(at)
    }

    /// Whether another entry fits without growing.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.len() < self.entries.len()
    }

    /// Adds an entry and completes it. There must be room, and nothing unfinished.
    #[inline(always)]
    pub fn push_completed(&mut self, place: Place, status: u32, outbox: &mut Outbox) {
        let tail = self.tail;
        let entry = &mut self[tail];
        entry.place.address = place.address;
        entry.status = status;
        self.tail = tail.wrapping_add(1);
        self.done = tail.wrapping_add(1);
        self.announce(1, outbox);
    }

    #[cold]
    fn grow(&mut self) {
        // In two copies end to end, every number still finds its entry.
        self.entries.extend_from_within(..);
        self.entries.resize(self.entries.len().max(8), Entry::default());
    }

    /// Completes the oldest unfinished entry.
    #[inline(always)]
    pub fn complete(&mut self, status: u32, outbox: &mut Outbox) {
        let done = self.done;
        self[done].status = status;
        self.done = done.wrapping_add(1);
        self.announce(1, outbox);
    }

    /// Offers the unfinished entries to `finish` in turn, `most` at most, until it gives no status.
    /// Returns how many it finished, which are still to be announced.
    #[inline(always)]
    pub fn complete_while(
        &mut self,
        most: u32,
        mut finish: impl FnMut(Place) -> Option<u32>,
    ) -> u32 {
        let start = self.done as usize & self.entries.len().wrapping_sub(1);
        let end = (start + most.min(self.unfinished()) as usize).min(self.entries.len());
        let mut count = 0;
        for entry in self.entries.get_mut(start..end).unwrap_or_default() {
            let Some(status) = finish(entry.place) else { break };
            entry.status = status;
            count += 1;
        }
        self.done = self.done.wrapping_add(count);
        count
    }

    /// Tells of the last `count` entries to finish.
    #[inline(always)]
    pub fn announce(&self, count: u32, outbox: &mut Outbox) {
        if let Some(cq) = self.cq {
            outbox.enter(cq, (self.vi, self.side), count);
        }
        if self.watched {
            outbox.wake(Target::Queue(self.vi, self.side));
        }
    }

    #[inline(always)]
    pub fn dequeue(&mut self) -> Option<Finished> {
        if self.head == self.done {
            return None;
        }
        let entry = self.entries.get(self.head as usize & self.entries.len().wrapping_sub(1))?;
        let finished = Finished { descriptor: entry.place.address, status: entry.status };
        self.head = self.head.wrapping_add(1);
        Some(finished)
    }
}

impl<T> Index<u32> for WorkQueue<T> {
    type Output = Entry<T>;

    #[inline]
    fn index(&self, number: u32) -> &Entry<T> {
        &self.entries[number as usize & self.entries.len().wrapping_sub(1)]
    }
}

impl<T> IndexMut<u32> for WorkQueue<T> {
    #[inline]
    fn index_mut(&mut self, number: u32) -> &mut Entry<T> {
        let mask = self.entries.len().wrapping_sub(1);
        &mut self.entries[number as usize & mask]
    }
}
