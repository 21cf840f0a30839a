//! The checks between sweeps, which get the time that the counters leave.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{PortId, Technology};
use fabwatch_sweep::{Allowance, Ownership, Rota, SweepError, TOPOLOGY_CHECKS, verify_owners};
use rustc_hash::FxHashSet;

use crate::{Monitor, answering_agents};

/// Sweeps that leave no time are still parted by this much, or by this fraction of a sweep if that
/// is more. With no checks at all, a LID that has moved would never be found again.
const LEAST_TIME: Duration = Duration::from_millis(250);
const LEAST_FRACTION: u32 = 25;

/// How often each LID's owner is verified when nothing is amiss. An Omni-Path sweep takes far
/// fewer MADs for each LID, so the same share of them buys fewer checks.
fn owner_period(technology: Technology) -> Duration {
    Duration::from_secs(if technology == Technology::OmniPath { 240 } else { 120 })
}

/// The agents whose LIDs are due to be verified, oldest first.
#[derive(Debug, Default)]
pub(crate) struct DueOwners {
    queue: VecDeque<PortId>,
    waiting: FxHashSet<PortId>,
    scheduled_until: Duration,
}

impl DueOwners {
    pub(crate) fn new(now: Duration) -> Self {
        Self { scheduled_until: now, ..Self::default() }
    }

    fn add(&mut self, agent: PortId) {
        if self.waiting.insert(agent) {
            self.queue.push_back(agent);
        }
    }

    fn take_oldest(&mut self) -> Option<PortId> {
        let agent = self.queue.pop_front()?;
        self.waiting.remove(&agent);
        Some(agent)
    }
}

impl Monitor {
    /// The last moment at which an SMP that will time out can leave without delaying the next sweep.
    fn spare_time_ends(&self) -> Duration {
        let margin = self.driver.port.config().smp.budget + Duration::from_millis(10);
        self.next_sweep.unwrap_or_default().saturating_sub(margin)
    }

    /// Questions about findings come before the checks, and may take half of the time.
    pub(crate) fn allowance_for_inspection(&self) -> Allowance {
        let now = self.driver.elapsed();
        let end = now + self.spare_time_ends().saturating_sub(now) / 2;
        Allowance::Until { end, at_least: LEAST_TIME }
    }

    fn least_spare_time(&self) -> Duration {
        LEAST_TIME.max(self.last_sweep_took / LEAST_FRACTION)
    }

    /// Makes the checks for which there is time before the next sweep.
    pub(crate) fn check_in_spare_time(&mut self) -> Result<(), SweepError> {
        let (now, least) = (self.driver.elapsed(), self.least_spare_time());
        let end = self.spare_time_ends().max(now + least);
        self.verify_due_owners(now + (end - now) / 3)?;
        let suspicions = std::mem::take(&mut self.suspicions);
        let allowance = Allowance::Until { end, at_least: least / 2 };
        self.explorer.maintain(&self.driver, &suspicions, allowance)
    }

    /// Makes all the checks that are due, and the routine ones that would fall due within `ahead`.
    pub(crate) fn check_everything(&mut self, ahead: Duration) -> Result<(), SweepError> {
        self.verify_due_owners(Duration::MAX)?;
        let suspicions = std::mem::take(&mut self.suspicions);
        self.explorer.maintain(&self.driver, &suspicions, Allowance::Unlimited { ahead })
    }

    fn verify_due_owners(&mut self, until: Duration) -> Result<(), SweepError> {
        let topology = Arc::clone(&self.published);
        let rota = Rota { from: self.due_owners.scheduled_until, to: self.driver.elapsed() };
        self.due_owners.scheduled_until = rota.to;
        for agent in answering_agents(&topology, self.ledger.latest()) {
            if rota.is_due(agent, owner_period(topology.technology)) {
                self.due_owners.add(agent);
            }
        }
        // A subnet manager that moves one LID often moves many.
        if self.verify_oldest_owners(until)? {
            for agent in answering_agents(&topology, self.ledger.latest()) {
                self.due_owners.add(agent);
            }
            self.verify_oldest_owners(until)?;
        }
        Ok(())
    }

    /// Returns whether an agent has lost its LID.
    fn verify_oldest_owners(&mut self, until: Duration) -> Result<bool, SweepError> {
        let mut is_first = true;
        let agents = std::iter::from_fn(|| {
            let has_time = std::mem::take(&mut is_first) || self.driver.elapsed() < until;
            if has_time { self.due_owners.take_oldest() } else { None }
        });
        let mut has_lid_moved = false;
        for (agent, ownership) in
            verify_owners(&self.driver, &self.explorer, TOPOLOGY_CHECKS, agents)?
        {
            if ownership != Ownership::Confirmed {
                self.suspicions.unread_agents.push(agent);
            }
            has_lid_moved |= ownership == Ownership::Lost;
        }
        Ok(has_lid_moved)
    }
}
