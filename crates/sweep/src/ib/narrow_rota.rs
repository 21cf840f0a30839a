//! When the narrow counters of an agent with 64-bit error counters are read all the same.
//!
//! Some agents claim a wide counter and leave it at 0, which shows only once the narrow one counts.
//! So each port's narrow counters keep a turn, and are read whenever a wide error counter moves.

use fabwatch_model::{Counter, CounterSet, IbCounters, Moment, PortId, Reading};

use super::capabilities::Capabilities;

/// Each port has its turn in one sweep of so many.
const TURNS: u32 = 4;
/// However rare sweeps are, narrow counters are never left for longer than this.
const MOST_MICROS: i64 = 60_000_000;

#[derive(Debug, Clone, Copy)]
pub(super) struct NarrowRota {
    pub(super) sweep: u32,
    pub(super) now: Moment,
}

impl NarrowRota {
    /// Whether this sweep may leave out the narrow counters of a port whose forms have always agreed.
    pub(super) fn may_skip(self, port: PortId, offered: &Capabilities, earlier: &Reading) -> bool {
        let narrow = &earlier.infiniband().narrow;
        !port.0.wrapping_add(self.sweep).is_multiple_of(TURNS)
            && (offered.narrow - offered.wide).is_empty()
            && earlier.is_read()
            && earlier.unread.is_empty()
            && !narrow.has.is_empty()
            && (0..MOST_MICROS).contains(&(self.now.signed_micros() - narrow.at.signed_micros()))
    }
}

pub(super) fn have_wide_errors_moved(before: &IbCounters, now: &IbCounters) -> bool {
    (before.may_have_errors() || now.may_have_errors())
        && CounterSet::ERRORS.iter().any(|it| before.wide.get(it) != now.wide.get(it))
}

/// Whether a narrow error counter of this sweep is not what the wide one makes it.
pub(super) fn do_forms_disagree(now: &IbCounters) -> bool {
    let both = now.wide.fresh() & now.narrow.fresh() & CounterSet::ERRORS;
    let differs = |counter: Counter| {
        now.wide.get(counter).map(|wide| wide.min(counter.narrow_max())) != now.narrow.get(counter)
    };
    !both.is_empty() && now.may_have_errors() && both.iter().any(differs)
}
