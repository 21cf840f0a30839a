//! Tells time that has passed from a step of the calendar, by holding that against the steady clock.

use std::time::Duration;

use jiff::Timestamp;

use crate::Retention;
use crate::samples::Record;

/// A step forward of less than this does no harm, unless the retention is very short.
const HARMLESS_STEP: Duration = Duration::from_secs(600);

/// One instant on both clocks, in microseconds since 1970.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stamp {
    pub(super) time_us: i64,
    /// When the steady clock of its run read 0, if that is known.
    pub(super) epoch_us: Option<i64>,
}

impl Stamp {
    pub(super) fn of(record: Record) -> Self {
        Self { time_us: record.time_us(), epoch_us: Some(record.epoch_us()) }
    }

    pub(super) fn of_second(second: i64) -> Self {
        Self { time_us: second.saturating_mul(1_000_000), epoch_us: None }
    }

    /// The time from this sweep to the `next`, or `None` if it is long and only the calendar says
    /// so. A server that was stopped for a year cannot be told from a clock that is a year ahead.
    pub(super) fn proven_gap(self, next: Self, retention: Retention) -> Option<Duration> {
        let gap = self.gap(next);
        let shortest = retention.age.min(retention.detail).0;
        let tolerance = (shortest / 8).clamp(Duration::from_secs(1), HARMLESS_STEP);
        let is_one_run = self
            .epoch_us
            .zip(next.epoch_us)
            .is_some_and(|(a, b)| Duration::from_micros(a.abs_diff(b)) <= tolerance);
        (gap <= tolerance || is_one_run).then_some(gap)
    }

    /// By the calendar. It is zero if that was set back.
    pub(super) fn gap(self, next: Self) -> Duration {
        Duration::from_micros(next.time_us.saturating_sub(self.time_us).try_into().unwrap_or(0))
    }

    pub(super) fn time(self) -> Timestamp {
        Timestamp::from_microsecond(self.time_us).unwrap_or_default()
    }
}
