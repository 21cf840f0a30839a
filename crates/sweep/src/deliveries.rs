//! How well requests get through, which shows where they are lost or slow.

use std::time::Duration;

use fabwatch_mad::{Completion, Failure};
use fabwatch_model::PortId;

/// Some requests that were answered in the end. One that never was says nothing about loss, since
/// its agent may be dead.
#[derive(Debug, Clone, Copy, Default)]
pub struct Delivery {
    pub answered: u64,
    /// The further copies that they took.
    pub resent: u64,
    /// The sum of their round trips.
    pub waited: Duration,
}

impl Delivery {
    pub(crate) fn record(&mut self, done: &Completion) {
        if matches!(done.result, Ok(_) | Err(Failure::Status(_))) {
            self.answered += 1;
            self.resent += u64::from(done.attempts.saturating_sub(1));
            self.waited += done.round_trip;
        }
    }

    pub fn add(&mut self, other: Self) {
        self.answered += other.answered;
        self.resent += other.resent;
        self.waited += other.waited;
    }

    pub fn sent(self) -> u64 {
        self.answered + self.resent
    }
}

#[derive(Debug, Default)]
pub struct Deliveries {
    pub smps: Delivery,
    /// Counter requests. An agent may be listed more than once.
    pub agents: Vec<(PortId, Delivery)>,
    /// The resends whose cause was not loss: BUSY, a redirection, or a reply that was only late.
    pub needless_resends: u64,
}

impl Deliveries {
    pub fn add(&mut self, later: Self) {
        self.smps.add(later.smps);
        self.agents.extend(later.agents);
        self.needless_resends += later.needless_resends;
    }
}
