//! Chooses between two ways of moving long payloads by timing both as they are used.

use super::bulk::RING_BYTES;

/// The bytes that go once round the ring. The first lap of a way meets the cache as the other way
/// left it, which makes it look up to five times slower than it is, so that lap is not timed.
pub(super) const LAP: usize = RING_BYTES as usize;

pub(super) struct Terms {
    /// The slower way has a trial of so many bytes, in case it no longer is slower.
    pub trial: usize,
    /// The bytes between two trials.
    pub period: usize,
    /// The second way must be faster by this factor.
    pub handicap: u32,
}

#[derive(Debug, Default)]
pub(super) struct Choice {
    /// 0 until that way is tried.
    costs: [u32; 2],
    pub is_second: bool,
    /// The bytes moved since the way last changed.
    run: usize,
}

impl Choice {
    pub fn record(&mut self, terms: &Terms, bytes: usize, cost: u32) {
        if self.run >= LAP {
            // An interrupt or a page fault can only slow a copy, so a cost falls at once and rises by steps.
            let known = &mut self.costs[usize::from(self.is_second)];
            *known =
                if *known == 0 { cost } else { cost.min(known.saturating_add(*known / 4 + 1)) };
        }
        self.run += bytes;
        let is_second_cheaper = self.costs[1].saturating_mul(terms.handicap) < self.costs[0];
        let turn = if self.is_second == is_second_cheaper { terms.period } else { terms.trial };
        if self.run >= turn {
            self.is_second = !self.is_second;
            self.run = 0;
            // What this way cost before the other had its turn says nothing of now.
            self.costs[usize::from(self.is_second)] = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::bulk::TERMS;

    const CHUNK: usize = 64 << 10;
    const NEAR: [u32; 2] = [560, 560];
    const FAR: [u32; 2] = [2600, 600];

    /// How many of two periods' 4,136 copies go the second way, when the two ways cost so much
    /// once settled. Until then they cost what was measured on an AMD EPYC.
    fn going_second(choice: &mut Choice, settled: [u32; 2]) -> usize {
        let copies = 2 * (TERMS.period + TERMS.trial) / CHUNK;
        let copy = |_: &usize| {
            let way = choice.is_second;
            let costs = if choice.run < LAP { [2600, 1400] } else { settled };
            choice.record(&TERMS, CHUNK, costs[usize::from(way)]);
            way
        };
        (0..copies).filter(copy).count()
    }

    #[test]
    fn the_faster_way_is_followed_as_the_reader_moves_though_its_first_lap_is_slow() {
        let mut choice = Choice::default();
        assert_eq!(going_second(&mut choice, FAR), 4096);
        for (costs, expected) in [(NEAR, 40), (FAR, 4096), (NEAR, 40)] {
            going_second(&mut choice, costs);
            assert_eq!(going_second(&mut choice, costs), expected);
        }
    }

    #[test]
    fn one_slow_copy_changes_nothing() {
        let mut choice = Choice::default();
        going_second(&mut choice, NEAR);
        choice.record(&TERMS, CHUNK, u32::MAX);
        assert!(!choice.is_second);
        assert_eq!(going_second(&mut choice, NEAR), 40);
    }
}
