//! Makes sure that readings are their ports' own. A counter reply does not say who sent it.
//!
//! A reading that goes on from the port's last one is believed. For any other, the owner of the LID
//! is verified and the port is read again, and both must agree with it.

use fabwatch_model::{Counter, PortId, PortStatus, Reading, Sample, Technology, Topology};
use fabwatch_sweep::{Continuity, Keep, LID_CHECKS, Ownership, SweepError, reread, verify_owners};

use crate::ledger::Review;
use crate::{Monitor, answering_agents};

/// A port that waits for this share of the time may be part of a congestion, which takes 5%.
const NOTABLE_STALL: f64 = 0.02;
/// No known device counts more than the time of so many bytes on each lane as one wait.
const MOST_BYTES_PER_WAIT: f64 = 32.0;

/// The ports whose readings cannot be believed.
#[derive(Debug, Default)]
struct Unconfirmed {
    ports: Vec<PortId>,
    has_lid_moved: bool,
}

impl Monitor {
    /// Adds the agents whose first readings are still to be confirmed. A verdict needs only those
    /// that could accuse a port: two clean ports that have exchanged LIDs leave it as it is.
    pub(crate) fn doubt_first_readings(&mut self, review: &mut Review, readings: &[Reading]) {
        if self.unconfirmed.is_empty() {
            return;
        }
        let topology = &**self.explorer.topology();
        let waits = |(port, (now, before)): (PortId, (&Reading, &Reading))| {
            let Some(link) = topology.link_rate(port) else { return false };
            let waits =
                Sample::between(before, now, Some(link)).rate(Counter::XmitWait).unwrap_or(0.0);
            waits * MOST_BYTES_PER_WAIT * f64::from(link.width)
                > NOTABLE_STALL * link.data_bytes_per_second()
        };
        // An agent that cannot be read may have lost its LID to any other, and the root of a
        // congestion is found by the traffic of ports that are clean.
        let doubts_all = !self.options.watches_at_once
            || topology.technology == Technology::OmniPath
            || !review.suspicions.unread_agents.is_empty()
            || (0..).map(PortId).zip(readings.iter().zip(self.ledger.latest())).any(waits);
        let could_accuse = |port: PortId| readings[port.index()].infiniband().may_have_errors();
        let is_doubted = |agent: &mut PortId| {
            doubts_all || read_ports(topology, *agent, readings).any(could_accuse)
        };
        review.doubtful_agents.extend(self.unconfirmed.extract_if(.., is_doubted));
        review.doubtful_agents.sort_unstable();
        review.doubtful_agents.dedup();
    }

    /// Withholds the readings that `review` doubts and that are not confirmed, and may bring the
    /// error counters of others up to date. Returns whether any reading may have changed.
    pub(crate) fn confirm(
        &self,
        review: &Review,
        readings: &mut [Reading],
    ) -> Result<bool, SweepError> {
        let topology = &**self.explorer.topology();
        let mut doubted = review.doubtful_agents.clone();
        let mut rising = review.unwitnessed_rises.clone();
        rising.retain(|port| doubted.binary_search(&topology.agent_of(*port)).is_err());
        for (port, continuity) in rising.iter().zip(self.reread(&rising, readings, Keep::Older)?) {
            if continuity == Continuity::Broken {
                doubted.push(topology.agent_of(*port));
            }
        }
        doubted.sort_unstable();
        doubted.dedup();

        let mut unconfirmed = Unconfirmed::default();
        let mut has_changed = self.examine(&doubted, readings, &mut unconfirmed)?;
        let mut to_clear =
            Vec::from_iter(review.nearly_full.iter().map(|it| topology.agent_of(*it)));
        to_clear.dedup();
        to_clear.retain(|agent| doubted.binary_search(agent).is_err());
        self.verify(to_clear, readings, &mut unconfirmed)?;
        // A subnet manager that moves one LID often moves many.
        if unconfirmed.has_lid_moved || review.has_new_refusal {
            let mut others = Vec::from_iter(answering_agents(topology, readings));
            others.retain(|agent| doubted.binary_search(agent).is_err());
            has_changed |= self.examine(&others, readings, &mut unconfirmed)?;
        }

        for &port in &unconfirmed.ports {
            let is_expected = topology.port(port).is_linked() || topology.port(port).number == 0;
            let status = if is_expected { PortStatus::Unverified } else { PortStatus::NotLinked };
            readings[port.index()] = Reading { status, ..Reading::default() };
        }
        Ok(has_changed || !unconfirmed.ports.is_empty())
    }

    /// Error counters that differ between two readings leave it open which is the port's own. The
    /// second is then kept, and a third must show that it lies between two true ones.
    fn examine(
        &self,
        agents: &[PortId],
        readings: &mut [Reading],
        unconfirmed: &mut Unconfirmed,
    ) -> Result<bool, SweepError> {
        let topology = &**self.explorer.topology();
        let mut ports: Vec<PortId> =
            agents.iter().flat_map(|agent| read_ports(topology, *agent, readings)).collect();
        let mut has_changed = false;
        for keep in [Keep::Newer, Keep::Older] {
            let mut agents = Vec::from_iter(ports.iter().map(|port| topology.agent_of(*port)));
            agents.dedup();
            let owners = self.verify(agents, readings, unconfirmed)?;
            ports.retain(|port| owners.binary_search(&topology.agent_of(*port)).is_ok());

            let (mut rising, mut broken) = (Vec::new(), Vec::new());
            for (&port, continuity) in ports.iter().zip(self.reread(&ports, readings, keep)?) {
                match continuity {
                    Continuity::Steady => {}
                    Continuity::Rising => rising.push(port),
                    Continuity::Unanswered => unconfirmed.ports.push(port),
                    // Its agent's other ports may have caught up with a stranger's values by now.
                    Continuity::Broken => {
                        broken.push(topology.agent_of(port));
                        unconfirmed.has_lid_moved = true;
                    }
                }
            }
            broken.dedup();
            for agent in broken {
                unconfirmed.ports.extend(read_ports(topology, agent, readings));
            }
            has_changed |= !rising.is_empty();
            ports = rising;
        }
        Ok(has_changed)
    }

    /// Returns those of `agents` that have their LIDs, in rising order.
    fn verify(
        &self,
        agents: Vec<PortId>,
        readings: &[Reading],
        unconfirmed: &mut Unconfirmed,
    ) -> Result<Vec<PortId>, SweepError> {
        let mut owners = Vec::new();
        for (agent, ownership) in verify_owners(&self.driver, &self.explorer, LID_CHECKS, agents)? {
            if ownership == Ownership::Confirmed {
                owners.push(agent);
            } else {
                unconfirmed.ports.extend(read_ports(self.explorer.topology(), agent, readings));
                unconfirmed.has_lid_moved |= ownership == Ownership::Lost;
            }
        }
        owners.sort_unstable();
        Ok(owners)
    }

    fn reread(
        &self,
        ports: &[PortId],
        readings: &mut [Reading],
        keep: Keep,
    ) -> Result<Vec<Continuity>, SweepError> {
        let how = (keep, self.options.scope.parallel_nodes);
        reread(&self.driver, self.explorer.topology(), ports, readings, how)
    }
}

/// With a switch's empty ports, which a short watch reads too.
fn read_ports(
    topology: &Topology,
    agent: PortId,
    readings: &[Reading],
) -> impl Iterator<Item = PortId> {
    let is_its = move |port: &PortId| topology.agent_of(*port) == agent;
    topology.node_of(agent).ports().filter(is_its).filter(|port| readings[port.index()].is_read())
}
