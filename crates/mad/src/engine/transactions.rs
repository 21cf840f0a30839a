//! Transaction ids. Each copy of a request has its own, so every reply gives a true round trip.

use super::clock::Time;
use crate::Address;

/// How many of the latest ids can be told as late or duplicate, rather than stray.
const REMEMBERED: u32 = 1 << 16;

/// One send of a request.
#[derive(Debug, Clone, Copy)]
pub(super) struct SentCopy {
    pub(super) slot: usize,
    pub(super) to: Address,
    pub(super) sent: Time,
    /// It was answered, or the transport gave it up.
    pub(super) settled: bool,
    /// The same request's copy before this one.
    pub(super) previous: Option<u32>,
}

#[derive(Debug)]
pub(super) struct Transactions {
    /// Each is in the place that the low bits of its id name. At least half of the places are free.
    places: Vec<Option<(u32, SentCopy)>>,
    open: usize,
    latest: u32,
    issued: u32,
    answered: Vec<bool>,
}

impl Default for Transactions {
    fn default() -> Self {
        Self {
            places: vec![None; 512],
            open: 0,
            latest: 0,
            issued: 0,
            answered: vec![false; REMEMBERED as usize],
        }
    }
}

impl Transactions {
    /// Ids are never 0, which stands for a response in a `Transmit`.
    #[inline]
    pub(super) fn open(&mut self, copy: SentCopy) -> u32 {
        self.open += 1;
        if 2 * self.open > self.places.len() {
            self.grow();
        }
        loop {
            self.latest = self.latest.checked_add(1).unwrap_or(1);
            self.issued = (self.issued + 1).min(REMEMBERED);
            self.answered[(self.latest % REMEMBERED) as usize] = false;
            let place = self.place_of(self.latest);
            if let free @ None = &mut self.places[place] {
                *free = Some((self.latest, copy));
                return self.latest;
            }
        }
    }

    #[inline]
    pub(super) fn get(&self, id: u32) -> Option<&SentCopy> {
        let (owner, copy) = self.places[self.place_of(id)].as_ref()?;
        (*owner == id).then_some(copy)
    }

    #[inline]
    pub(super) fn settle(&mut self, id: u32) {
        let place = self.place_of(id);
        if let Some((_, copy)) = self.places[place].as_mut().filter(|(owner, _)| *owner == id) {
            copy.settled = true;
        }
    }

    /// Notes a reply to `id`, and says whether it is the first; `None` if `id` is not a recent one.
    #[inline]
    pub(super) fn note_reply(&mut self, id: u32) -> Option<bool> {
        let is_recent = self.latest.wrapping_sub(id) < self.issued;
        is_recent.then(|| !std::mem::replace(&mut self.answered[(id % REMEMBERED) as usize], true))
    }

    /// Closes `last` and every copy before it.
    #[inline]
    pub(super) fn close(&mut self, mut last: Option<u32>) {
        while let Some((id, copy)) = last.and_then(|id| Some((id, self.get(id)?))) {
            last = copy.previous;
            let place = self.place_of(id);
            self.places[place] = None;
            self.open -= 1;
        }
    }

    #[inline]
    fn place_of(&self, id: u32) -> usize {
        id as usize & (self.places.len() - 1)
    }

    /// Ids that differ in their low bits still do so with one bit more.
    #[cold]
    fn grow(&mut self) {
        let larger = vec![None; 2 * self.places.len()];
        for (id, copy) in std::mem::replace(&mut self.places, larger).into_iter().flatten() {
            let place = self.place_of(id);
            self.places[place] = Some((id, copy));
        }
    }
}
