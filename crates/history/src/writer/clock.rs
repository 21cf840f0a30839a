//! Notices when the calendar is stepped, by holding it against the steady clock.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// A step forward of less than this does no harm.
const LEAP: SignedDuration = SignedDuration::from_mins(10);
/// For this long after a leap, nothing is dropped for its age: the new time may be the wrong one.
const DOUBT: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug)]
pub(super) struct Clock {
    last_time: Option<Timestamp>,
    last_elapsed: Option<Duration>,
    doubt_left: Duration,
}

impl Clock {
    pub(super) fn after(last_time: Option<Timestamp>) -> Self {
        Self { last_time, last_elapsed: None, doubt_left: Duration::ZERO }
    }

    /// Returns the time by which ages may be judged, and a message if the calendar was stepped.
    pub(super) fn observe(
        &mut self,
        time: Timestamp,
        elapsed: Duration,
    ) -> (Option<Timestamp>, Option<String>) {
        let passed = self.last_elapsed.replace(elapsed).and_then(|last| elapsed.checked_sub(last));
        self.doubt_left = self.doubt_left.saturating_sub(passed.unwrap_or_default());
        let notice = self.last_time.replace(time).and_then(|last| {
            if time < last {
                return Some(format!(
                    "the clock was set back from {last:.0} to {time:.0}; the history keeps every sweep, in the order of writing, so some times come twice"
                ));
            }
            (time.duration_since(last.checked_add(passed?).ok()?) > LEAP).then(|| {
                self.doubt_left = DOUBT;
                format!(
                    "the clock leapt from {last:.0} to {time:.0}; in case that is wrong, no history is dropped for its age for a day"
                )
            })
        });
        (self.doubt_left.is_zero().then_some(time), notice)
    }
}
