//! Each port's last reading, and what a new sweep shows against them.

use std::sync::Arc;

use fabwatch_model::{
    Counter, CounterSet, LastReadings, PlainStep, PortId, PortStatus, Reading, Sample, Technology,
    Topology,
};
use fabwatch_sweep::{Suspicions, ib};

use crate::governor::Drops;

type Readings = Arc<Vec<Reading>>;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    latest: Readings,
    /// Kept only for its memory.
    before_latest: Readings,
}

/// What stands out in a sweep.
#[derive(Debug, Default)]
pub(crate) struct Review {
    pub(crate) suspicions: Suspicions,
    /// Their readings are the first, or do not go on from the last; in rising order.
    pub(crate) doubtful_agents: Vec<PortId>,
    /// Ports whose errors have risen in a reply that has nothing else to show whose it is.
    pub(crate) unwitnessed_rises: Vec<PortId>,
    /// An agent has begun to refuse, as a smaller switch does that has been given its LID.
    pub(crate) has_new_refusal: bool,
    pub(crate) rebooted_agents: Vec<PortId>,
    pub(crate) nearly_full: Vec<PortId>,
    pub(crate) drops: Drops,
    ports_with_new_offsets: Vec<PortId>,
}

impl Ledger {
    pub(crate) fn latest(&self) -> &[Reading] {
        &self.latest
    }

    /// Takes the last readings that an earlier monitor had of ports that this one has just found.
    pub(crate) fn resume(&mut self, last: &mut LastReadings, topology: &Arc<Topology>, epoch: i64) {
        last.resume(topology, &mut self.latest, epoch);
    }

    pub(crate) fn spare_readings(&mut self) -> Vec<Reading> {
        Arc::into_inner(std::mem::take(&mut self.before_latest)).unwrap_or_default()
    }

    pub(crate) fn fill_gaps(&self, port: PortId, reading: &mut Reading) {
        if let Some(older) = self.latest.get(port.index()) {
            reading.fill_gaps_from(older);
        }
    }

    /// Also fills the gaps in `readings`, so that they can be the base of the next sweep.
    pub(crate) fn review(
        &self,
        topology: &Topology,
        readings: &mut [Reading],
        clear_at: Option<f64>,
    ) -> Review {
        let mut review = Review::default();
        for (port, reading) in (0..).map(PortId).zip(readings) {
            self.fill_gaps(port, reading);
            let agent = || topology.agent_of(port);
            if reading.status != PortStatus::Ok {
                let is_left_out = match reading.status {
                    status if status.is_left_out() => true,
                    // Its switch answers for its other ports.
                    PortStatus::NotActive => {
                        topology.technology == Technology::OmniPath && agent() != port
                    }
                    _ => false,
                };
                review.has_new_refusal |= reading.status == PortStatus::Refused
                    && self.latest.get(port.index()).is_some_and(Reading::is_read);
                if !is_left_out {
                    review.suspicions.unread_agents.push(agent());
                }
                continue;
            }
            if clear_at.is_some_and(|fraction| !ib::nearly_full(reading, fraction).is_empty()) {
                review.nearly_full.push(port);
            }
            let Some(before) = self.latest.get(port.index()) else {
                review.doubtful_agents.push(agent());
                continue;
            };
            if !before.is_read() && topology.node_of(port).silent {
                review.suspicions.returned_agents.push(agent());
            }
            let link = topology.link_rate(port);
            if PlainStep::between(before, reading, link).is_some() {
                continue;
            }
            let sample = Sample::between(before, reading, link);
            let rose = |counter| sample.risen().contains(counter);
            review.drops.smp |= rose(Counter::Vl15Dropped);
            review.drops.general |= rose(Counter::Qp1Dropped);
            if !(sample.cleared | sample.rejected).is_empty() || has_new_bank(before, reading) {
                review.doubtful_agents.push(agent());
            } else if has_unwitnessed_rise(before, reading, &sample) {
                review.unwitnessed_rises.push(port);
            }
            if sample.has_restarted() {
                review.rebooted_agents.push(agent());
            }
            if sample.has_new_offsets() {
                review.ports_with_new_offsets.push(port);
            }
            // A leap may also mean that the link is faster than we think.
            if rose(Counter::LinkDowned)
                || rose(Counter::LinkErrorRecoveries)
                || sample.has_restarted()
                || !sample.rejected.is_empty()
            {
                review.suspicions.disturbed_ports.push(port);
            }
        }
        // An agent's ports are neighbours in the array.
        for agents in [
            &mut review.suspicions.unread_agents,
            &mut review.suspicions.returned_agents,
            &mut review.doubtful_agents,
            &mut review.rebooted_agents,
        ] {
            agents.dedup();
        }
        review
    }

    /// Makes `readings` the latest. Returns those before, and those.
    pub(crate) fn commit(
        &mut self,
        topology: &Topology,
        review: &Review,
        mut readings: Vec<Reading>,
    ) -> (Readings, Readings) {
        // Ports that were cleared have been read again since the review.
        let mut ports = [&review.ports_with_new_offsets[..], &review.nearly_full].concat();
        ports.sort_unstable();
        ports.dedup();
        for (port, before) in
            ports.into_iter().filter_map(|port| Some((port, self.latest.get(port.index())?)))
        {
            readings[port.index()].continue_totals(before, topology.link_rate(port));
        }
        self.before_latest = std::mem::replace(&mut self.latest, Arc::new(readings));
        (Arc::clone(&self.before_latest), Arc::clone(&self.latest))
    }
}

/// Whether some of the counters have been read for the first time.
fn has_new_bank(before: &Reading, now: &Reading) -> bool {
    let banks = |reading: &Reading| match reading.omni_path() {
        Some(counters) => [counters.data.has, counters.errors.has],
        None => [reading.infiniband().wide.has, reading.infiniband().narrow.has],
    };
    banks(before).into_iter().zip(banks(now)).any(|(had, has)| had.is_empty() && !has.is_empty())
}

/// Wide traffic counters tell ports apart, so they vouch for the errors in the same reply.
fn has_unwitnessed_rise(before: &Reading, now: &Reading, sample: &Sample) -> bool {
    let risen = sample.risen() & (CounterSet::ERRORS | CounterSet::OPA_ERRORS);
    if risen.is_empty() {
        return false;
    }
    if let Some(counters) = now.omni_path() {
        return counters.errors_read_at != counters.data.at;
    }
    let (before, now) = (before.infiniband(), now.infiniband());
    risen.iter().any(|counter| {
        let wide_rose = now.wide.is_fresh && now.wide.get(counter) > before.wide.get(counter);
        !wide_rose
    })
}
