//! Copies long payloads into a ring, through the cache or past it.
//!
//! Between cores that share a cache, ordinary stores are twice as fast as those that go straight to
//! memory. Between cores that do not, they can be seven times slower, since each line must first be
//! taken from the reader. Threads move, so the writer times both ways as it goes.

use std::time::Instant;

use crate::memory::Span;

/// A shorter payload is not worth two looks at the clock.
const LONG: usize = 16 << 10;
/// One payload in so many goes the slower way, in case it no longer is.
const TRIAL_PERIOD: u8 = 128;
/// What bypasses the cache costs its reader as much again, so it must be clearly faster to write.
const BYPASS_PENALTY: u32 = 3;

#[inline(always)]
pub(super) fn has_choice(payload: Span<'_>) -> bool {
    cfg!(target_arch = "x86_64") && payload.len() >= LONG
}

#[derive(Debug, Default)]
pub(super) struct Copier {
    /// Nanoseconds for `LONG` bytes, through the cache and past it. 0 until that way is tried.
    costs: [u32; 2],
    since_trial: u8,
}

impl Copier {
    pub fn copy(&mut self, into: Span<'_>, payload: Span<'_>) {
        let (bypasses, start) = (self.next_bypasses(), Instant::now());
        if bypasses {
            into.stream_from(payload)
        } else {
            _ = into.copy_from(payload)
        }
        let cost = start.elapsed().as_nanos() * LONG as u128 / payload.len().max(1) as u128;
        self.record(bypasses, cost.try_into().unwrap_or(u32::MAX));
    }

    fn next_bypasses(&mut self) -> bool {
        self.since_trial = (self.since_trial + 1) % TRIAL_PERIOD;
        let is_bypass_cheaper = self.costs[1].saturating_mul(BYPASS_PENALTY) < self.costs[0];
        is_bypass_cheaper != (self.since_trial == 0)
    }

    /// An interrupt or a page fault can only slow a copy, so a cost falls at once and rises by steps.
    fn record(&mut self, bypassed: bool, cost: u32) {
        let known = &mut self.costs[usize::from(bypassed)];
        *known = if *known == 0 { cost } else { cost.min(known.saturating_add(*known / 8 + 1)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 256 copies bypass the cache, when the two ways cost so much.
    fn bypasses(copier: &mut Copier, costs: [u32; 2]) -> usize {
        let copy = |_: &u32| {
            let bypasses = copier.next_bypasses();
            copier.record(bypasses, costs[usize::from(bypasses)]);
            bypasses
        };
        (0..256).filter(copy).count()
    }

    #[test]
    fn the_faster_way_is_followed_as_the_reader_moves_and_one_slow_copy_changes_nothing() {
        let (mut copier, near, far) = (Copier::default(), [600, 650], [7000, 650]);
        for (costs, expected) in [(near, 2), (far, 254), (near, 2)] {
            bypasses(&mut copier, costs);
            assert_eq!(bypasses(&mut copier, costs), expected);
        }
        copier.record(false, u32::MAX);
        assert_eq!(bypasses(&mut copier, near), 2);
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
