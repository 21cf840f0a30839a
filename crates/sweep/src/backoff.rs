//! When a node that stays silent is asked again.

use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// The wait after each silence is a third of the time that the node has been silent, so a short
/// outage is soon seen to end, whatever the interval of the sweeps.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    silent_since: Duration,
    next_try: Duration,
}

impl Backoff {
    pub(crate) fn new(now: Duration) -> Self {
        Self { silent_since: now, next_try: now }
    }

    pub(crate) fn is_due(self, now: Duration) -> bool {
        now >= self.next_try
    }

    pub(crate) fn note_try(&mut self, now: Duration) {
        self.next_try = now + (now.saturating_sub(self.silent_since) / 3).min(LONGEST_WAIT);
    }

    pub(crate) fn make_due(&mut self) {
        self.next_try = Duration::ZERO;
    }
}
