//! Copies long payloads into a ring, through the cache or past it.
//!
//! Between cores that share a cache, ordinary stores are twice as fast as those that go straight to
//! memory. Between cores that do not, they can be seven times slower, since each line must first be
//! taken from the reader. Threads move, so the writer times both ways as it goes.

use std::time::Instant;

use super::choice::{Choice, LAP, Terms};
use crate::memory::Span;

/// The room for long payloads in a ring.
pub(super) const RING_BYTES: u32 = 1 << 20;
/// A shorter payload is not worth two looks at the clock.
const LONG: usize = 16 << 10;
/// What bypasses the cache costs its reader as much again, so it must be clearly faster to write.
pub(super) const TERMS: Terms = Terms { trial: LAP + LAP / 4, period: 128 * LAP, handicap: 2 };

#[inline(always)]
pub(super) fn has_choice(payload: Span<'_>) -> bool {
    cfg!(target_arch = "x86_64") && payload.len() >= LONG
}

#[derive(Debug, Default)]
pub(super) struct Copier {
    /// Through the cache first, and past it second. A cost is the nanoseconds for `LONG` bytes.
    way: Choice,
}

impl Copier {
    pub fn copy(&mut self, into: Span<'_>, payload: Span<'_>) {
        let start = Instant::now();
        if self.way.is_second {
            into.stream_from(payload)
        } else {
            _ = into.copy_from(payload)
        }
        let cost = start.elapsed().as_nanos() * LONG as u128 / payload.len().max(1) as u128;
        self.way.record(&TERMS, payload.len(), cost.try_into().unwrap_or(u32::MAX));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
