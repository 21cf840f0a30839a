//! The engine reckons in whole nanoseconds, since arithmetic on `Instant`s is many times slower.

use std::time::{Duration, Instant};

/// A length of time, or the time since the [`Clock`]'s start.
pub(super) type Nanos = u64;

pub(super) const MILLISECOND: Nanos = 1_000_000;

/// It stops at a century, so that a few can be added.
pub(super) fn nanos(time: Duration) -> Nanos {
    time.as_secs().min(3_155_760_000) * 1_000_000_000 + u64::from(time.subsec_nanos())
}

/// One moment, as the caller gave it and as the engine counts it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Time {
    pub(super) instant: Instant,
    pub(super) nanos: Nanos,
}

#[derive(Debug, Default)]
pub(super) struct Clock {
    start: Option<Instant>,
}

impl Clock {
    /// The clock starts this long before the first time that it is given, since a caller's times
    /// need not come in order.
    const LEAD: Duration = Duration::from_secs(3600);

    #[inline]
    pub(super) fn time(&mut self, instant: Instant) -> Time {
        let start =
            *self.start.get_or_insert_with(|| instant.checked_sub(Self::LEAD).unwrap_or(instant));
        Time { instant, nanos: nanos(instant.saturating_duration_since(start)) }
    }

    pub(super) fn instant(&self, time: Nanos) -> Option<Instant> {
        self.start?.checked_add(Duration::from_nanos(time))
    }
}
