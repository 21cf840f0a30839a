//! Keeps a topology true between sweeps, for a small share of their cost and in the time that they
//! leave.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{LinkState, NodeId, PortId};

use super::backlog::Priority;
use super::run::Turn;
use super::task::Kind;
use super::{Explorer, is_managed};
use crate::backoff::Backoff;
use crate::{Driver, Rota, SweepError};

/// How often each empty port is looked at, and at first each silent node. With a sweep every 10 s,
/// a new link is in the output within a minute.
pub const EMPTY_PORT_PERIOD: Duration = Duration::from_secs(40);
/// Each Omni-Path switch is asked for its ports' states after every sweep, or this often if the
/// interval is under half of it.
pub(super) const SURVEY_PERIOD: Duration = Duration::from_secs(9);
/// How often to look at links that wait for the subnet manager.
const INACTIVE_LINK_PERIOD: Duration = Duration::from_secs(10);
/// And for everything else: names, rates, and where the manager runs.
const REFRESH_PERIOD: Duration = Duration::from_secs(600);
/// A link that has dropped is looked for after every sweep for this long, so that its outage gets
/// its true length. Of a mass outage, only so many are.
const OUTAGE_WATCH: Duration = Duration::from_secs(300);
const OUTAGES_WATCHED: usize = 32;
/// How long silent nodes are waited for when no sweep is to follow.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a sweep found amiss.
#[derive(Debug, Clone, Default)]
pub struct Suspicions {
    /// Agents that could not be read at their LID.
    pub unread_agents: Vec<PortId>,
    /// Those of them that were not asked, having long been silent; in rising order.
    pub unasked_agents: Vec<PortId>,
    /// Agents of silent nodes that have begun to give their counters again.
    pub returned_agents: Vec<PortId>,
    /// Ports whose link has dropped or retrained.
    pub disturbed_ports: Vec<PortId>,
}

/// The time that the checks may take.
#[derive(Debug, Clone, Copy)]
pub enum Allowance {
    /// They send nothing after `end` by the driver's clock, unless that leaves them less than
    /// `at_least`. What is left waits for the next time.
    Until { end: Duration, at_least: Duration },
    /// All are made, with the looks for new links that would fall due within `ahead`.
    Unlimited { ahead: Duration },
}

impl Allowance {
    /// For work that begins `now`.
    pub(crate) fn deadline(self, now: Duration) -> Duration {
        match self {
            Self::Until { end, at_least } => end.max(now + at_least),
            Self::Unlimited { .. } => Duration::MAX,
        }
    }
}

impl Explorer {
    /// Follows up a sweep's suspicions, and makes the routine checks that are due.
    pub fn maintain(
        &mut self,
        driver: &Driver,
        suspicions: &Suspicions,
        allowance: Allowance,
    ) -> Result<(), SweepError> {
        // Without a manager no agent can be read, and that says nothing about any of them.
        let is_managed = is_managed(&self.settled);
        let unread_agents = if is_managed { &suspicions.unread_agents[..] } else { &[] };
        self.avoid(unread_agents);
        self.backlog.now = driver.elapsed();
        self.schedule_follow_ups(unread_agents, suspicions);

        let now = driver.elapsed();
        let deadline = allowance.deadline(now);
        let (patience_ends, ahead) = match allowance {
            Allowance::Until { .. } => (Duration::MAX, Duration::ZERO),
            Allowance::Unlimited { ahead } => (now + PATIENCE, ahead),
        };
        let turn = |backlog| Turn { backlog, deadline, patience_ends };
        if self.round.is_paused && !self.settle(driver, turn(None))? {
            return Ok(());
        }
        if !self.settle(driver, turn(Some((Priority::FollowUp, deadline))))? {
            return Ok(());
        }

        let rota = Rota { from: self.scheduled_until, to: now + ahead };
        self.scheduled_until = now;
        self.backlog.now = now;
        if self.is_omni_path() {
            let is_interval_short = deadline.saturating_sub(rota.from) < SURVEY_PERIOD;
            self.schedule_surveys(is_interval_short.then_some(rota));
        } else if !self.backlog.has_tours() {
            self.schedule_tours();
        }
        self.schedule_routine(unread_agents, rota, Rota { to: now, ..rota });
        self.schedule_silent(rota);
        // A long backlog of either kind leaves the other kind half of the time.
        for priority in [Priority::Routine, Priority::Unlikely, Priority::Routine] {
            let now = driver.elapsed();
            let halfway = now + deadline.saturating_sub(now) / 2;
            let until = match priority {
                // A timeout calls for a check of its route, which takes time as well.
                Priority::Unlikely => {
                    halfway.max(deadline.saturating_sub(driver.port.config().smp.budget * 9 / 8))
                }
                _ if self.backlog.is_empty(Priority::Unlikely) => deadline,
                _ => halfway,
            };
            if !self.backlog.is_empty(priority)
                && !self.settle(driver, turn(Some((priority, until))))?
            {
                break;
            }
        }
        Ok(())
    }

    /// When the oldest check that is still waiting fell due.
    pub fn oldest_waiting_check(&self) -> Option<Duration> {
        self.backlog.oldest()
    }

    pub(super) fn is_answering(&self, node: NodeId) -> bool {
        !self.nodes[node.index()].is_avoided && !self.topology.node(node).silent
    }

    fn avoid(&mut self, agents: &[PortId]) {
        let mut is_unread = vec![false; self.nodes.len()];
        for agent in agents
            .iter()
            .filter(|agent| self.topology.port(**agent).number == 0 && **agent != self.origin)
        {
            is_unread[self.topology.port(*agent).node.index()] = true;
        }
        for (memo, is_unread) in self.nodes.iter_mut().zip(is_unread) {
            self.routes_are_stale |=
                std::mem::replace(&mut memo.is_avoided, is_unread) != is_unread;
        }
    }

    fn schedule_follow_ups(&mut self, unread_agents: &[PortId], suspicions: &Suspicions) {
        self.backlog.add(Priority::FollowUp, Kind::Explore, self.origin);
        let topology = Arc::clone(&self.settled);
        // Only nodes that are known to answer are asked first, so that is quick.
        let can_ask = |explorer: &Self, port: PortId| {
            explorer.can_look_through(port) && explorer.is_answering(topology.port(port).node)
        };
        self.schedule_outages(can_ask);
        for &agent in unread_agents {
            if suspicions.unasked_agents.binary_search(&agent).is_ok() {
                continue;
            }
            for port in topology.ports_of_agent(agent) {
                if let Some(neighbour) = topology.port(port).peer
                    && can_ask(self, neighbour)
                {
                    self.backlog.add(Priority::FollowUp, Kind::Refresh, neighbour);
                    self.watch_outage(neighbour);
                }
            }
            // One that answers by directed route has most likely been given a new LID.
            if !topology.node_of(agent).silent {
                self.backlog.add(Priority::Unlikely, Kind::Refresh, agent);
            }
        }
        for &agent in &suspicions.returned_agents {
            self.backlog.add(Priority::Unlikely, Kind::Refresh, agent);
        }
        for &port in &suspicions.disturbed_ports {
            // Both ends of a link may be listed, and one look serves both.
            let ends = [Some(port), topology.port(port).peer].into_iter().flatten();
            if let Some(witness) = ends.filter(|end| can_ask(self, *end)).min() {
                self.backoffs.remove(&witness);
                self.backlog.add(Priority::FollowUp, Kind::Recheck, witness);
                self.watch_outage(witness);
            }
        }
    }

    fn watch_outage(&mut self, port: PortId) {
        if self.outages.len() < OUTAGES_WATCHED && self.outages.iter().all(|(it, _)| *it != port) {
            self.outages.push((port, self.backlog.now));
        }
    }

    fn schedule_outages(&mut self, can_ask: impl Fn(&Self, PortId) -> bool) {
        for (port, since) in std::mem::take(&mut self.outages) {
            let kind = match self.topology.port(port) {
                it if it.state == Some(LinkState::Active) => continue,
                it if it.is_linked() => Kind::Refresh,
                _ => Kind::Explore,
            };
            if self.backlog.now < since + OUTAGE_WATCH && can_ask(self, port) {
                self.backlog.add(Priority::FollowUp, kind, port);
                self.outages.push((port, since));
            }
        }
    }

    /// What is known is read again by `refreshes`, and all else is asked by `rota`.
    fn schedule_routine(&mut self, unread_agents: &[PortId], rota: Rota, refreshes: Rota) {
        let mut unread_agents = unread_agents.to_vec();
        unread_agents.sort_unstable();
        let topology = Arc::clone(&self.topology);
        let is_managed = is_managed(&topology);
        for agent in topology.agents().filter(|agent| !topology.node_of(*agent).silent) {
            let node = topology.node_of(agent);
            if refreshes.is_due(agent, REFRESH_PERIOD)
                && unread_agents.binary_search(&agent).is_err()
            {
                self.backlog.add(Priority::Routine, Kind::Refresh, agent);
                self.backlog.add(Priority::Routine, Kind::Describe, agent);
            }
            if !node.is_switch() {
                continue;
            }
            for id in node.external_ports() {
                let port = topology.port(id);
                let (kind, is_due) = match port.state {
                    _ if port.far_end_silent => (Kind::Refresh, rota.is_due(id, EMPTY_PORT_PERIOD)),
                    // A survey covers the rest. A switch's ports are due together, and share SMPs.
                    _ if self.is_omni_path() => {
                        (Kind::Refresh, refreshes.is_due(agent, REFRESH_PERIOD))
                    }
                    _ if port.peer.is_none() => (Kind::Explore, rota.is_due(id, EMPTY_PORT_PERIOD)),
                    Some(LinkState::Initialize | LinkState::Armed) if is_managed => {
                        (Kind::Refresh, rota.is_due(id, INACTIVE_LINK_PERIOD))
                    }
                    _ => (Kind::Refresh, refreshes.is_due(id, REFRESH_PERIOD)),
                };
                if is_due {
                    self.backlog.add(Priority::Routine, kind, id);
                }
            }
        }
    }

    /// Tries the silent nodes, and the links behind which nothing has answered, ever more rarely.
    fn schedule_silent(&mut self, rota: Rota) {
        let topology = Arc::clone(&self.topology);
        let mut checks = Vec::new();
        for agent in topology.agents().filter(|agent| topology.node_of(*agent).silent) {
            checks.push((Kind::Refresh, agent));
        }
        for (id, port) in topology.ports() {
            if port.far_end_silent || self.ports[id.index()].is_distrusted {
                checks.push((Kind::Probe, id));
            }
        }
        let known = std::mem::take(&mut self.backoffs);
        let now = self.backlog.now;
        for (kind, port) in checks {
            let mut backoff = known.get(&port).copied().unwrap_or(Backoff::new(now));
            if rota.is_due(port, EMPTY_PORT_PERIOD) && backoff.is_due(rota.to) {
                backoff.note_try(now);
                self.backlog.add(Priority::Unlikely, kind, port);
            }
            self.backoffs.insert(port, backoff);
        }
    }
}
