//! Copies long payloads into a ring, through the cache or past it.
//!
//! Between cores that share a cache, ordinary stores are twice as fast as those that go straight to
//! memory. Between cores that do not, they can be seven times slower, since each line must first be
//! taken from the reader. Threads move, so the writer times both ways as it goes.

use std::time::Instant;

use crate::memory::Span;

/// The room for long payloads in a ring.
pub(super) const RING_BYTES: u32 = 1 << 20;
/// A shorter payload is not worth two looks at the clock.
const LONG: usize = 16 << 10;
/// The bytes that go once round the ring. The first lap of a way meets the cache as the other way
/// left it, which makes it look up to five times slower than it is, so that lap is not timed.
const LAP: usize = RING_BYTES as usize;
/// The slower way has a trial this long, in case it no longer is slower.
const TRIAL: usize = LAP + LAP / 4;
/// The bytes between two trials.
const PERIOD: usize = 128 * LAP;
/// What bypasses the cache costs its reader as much again, so it must be clearly faster to write.
const BYPASS_PENALTY: u32 = 2;

#[inline(always)]
pub(super) fn has_choice(payload: Span<'_>) -> bool {
    cfg!(target_arch = "x86_64") && payload.len() >= LONG
}

#[derive(Debug, Default)]
pub(super) struct Copier {
    /// Nanoseconds for `LONG` bytes, through the cache and past it. 0 until that way is tried.
    costs: [u32; 2],
    bypasses: bool,
    /// The bytes copied since the way last changed.
    run: usize,
}

impl Copier {
    pub fn copy(&mut self, into: Span<'_>, payload: Span<'_>) {
        let start = Instant::now();
        if self.bypasses {
            into.stream_from(payload)
        } else {
            _ = into.copy_from(payload)
        }
        let cost = start.elapsed().as_nanos() * LONG as u128 / payload.len().max(1) as u128;
        self.record(payload.len(), cost.try_into().unwrap_or(u32::MAX));
    }

    fn record(&mut self, bytes: usize, cost: u32) {
        if self.run >= LAP {
            // An interrupt or a page fault can only slow a copy, so a cost falls at once and rises by steps.
            let known = &mut self.costs[usize::from(self.bypasses)];
            *known =
                if *known == 0 { cost } else { cost.min(known.saturating_add(*known / 4 + 1)) };
        }
        self.run += bytes;
        let is_bypass_cheaper = self.costs[1].saturating_mul(BYPASS_PENALTY) < self.costs[0];
        let turn = if self.bypasses == is_bypass_cheaper { PERIOD } else { TRIAL };
        if self.run >= turn {
            self.bypasses = !self.bypasses;
            self.run = 0;
            // What this way cost before the other had its turn says nothing of now.
            self.costs[usize::from(self.bypasses)] = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNK: usize = 64 << 10;
    const NEAR: [u32; 2] = [560, 560];
    const FAR: [u32; 2] = [2600, 600];

    /// How many of two periods' 4,136 copies bypass the cache, when the two ways cost so much
    /// once settled. Until then they cost what was measured on an AMD EPYC.
    fn bypassing(copier: &mut Copier, settled: [u32; 2]) -> usize {
        let copies = 2 * (PERIOD + TRIAL) / CHUNK;
        let copy = |_: &usize| {
            let way = copier.bypasses;
            let costs = if copier.run < LAP { [2600, 1400] } else { settled };
            copier.record(CHUNK, costs[usize::from(way)]);
            way
        };
        (0..copies).filter(copy).count()
    }

    #[test]
    fn the_faster_way_is_followed_as_the_reader_moves_though_its_first_lap_is_slow() {
        let mut copier = Copier::default();
        assert_eq!(bypassing(&mut copier, FAR), 4096);
        for (costs, expected) in [(NEAR, 40), (FAR, 4096), (NEAR, 40)] {
            bypassing(&mut copier, costs);
            assert_eq!(bypassing(&mut copier, costs), expected);
        }
    }

    #[test]
    fn one_slow_copy_changes_nothing() {
        let mut copier = Copier::default();
        bypassing(&mut copier, NEAR);
        copier.record(CHUNK, u32::MAX);
        assert!(!copier.bypasses);
        assert_eq!(bypassing(&mut copier, NEAR), 40);
    }

    #[test]
    fn a_bypass_copies_exactly_its_bytes_at_any_alignment() {
        let mut source = Vec::from_iter(1..=255_u8);
        for (start, len) in (0..20).flat_map(|start| (0..200).map(move |len| (start, len))) {
            let (mut target, mut expected) = ([0; 256], [0; 256]);
            expected[start..][..len].copy_from_slice(&source[3..][..len]);
            let payload = Span::of(&mut source[3..][..len]);
            Span::of(&mut target[start..]).stream_from(payload);
            assert_eq!(target, expected);
        }
    }
}
