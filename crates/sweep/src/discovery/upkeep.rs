//! Keeps a topology true between sweeps, for a small share of their cost.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{LinkState, NodeId, Port, PortId};

use super::Explorer;
use super::task::{Kind, Task};
use crate::{Driver, Rota, SweepError, TOPOLOGY_CHECKS};

/// How often each empty port and each silent node is looked at. With a sweep every 10 s, a new
/// link is in the output within a minute.
pub const EMPTY_PORT_PERIOD: Duration = Duration::from_secs(40);
/// The same for links that wait for the subnet manager.
const INACTIVE_LINK_PERIOD: Duration = Duration::from_secs(10);
/// And for everything else: names, rates, and where the manager runs.
const REFRESH_PERIOD: Duration = Duration::from_secs(600);

/// What a sweep found amiss.
#[derive(Debug, Clone, Default)]
pub struct Suspicions {
    /// Agents that could not be read at their LID.
    pub unread_agents: Vec<PortId>,
    /// Ports whose link has dropped or retrained.
    pub disturbed_ports: Vec<PortId>,
}

impl Explorer {
    /// Follows up a sweep's suspicions, and makes the routine checks that `rota` says are due.
    /// Nodes that are likely to stay silent are waited for only until `patience_ends`.
    pub fn maintain(
        &mut self,
        driver: &Driver,
        suspicions: &Suspicions,
        rota: Rota,
        patience_ends: Duration,
    ) -> Result<(), SweepError> {
        let run = |explorer: &mut Self| explorer.run(driver, TOPOLOGY_CHECKS, Some(patience_ends));

        let was_managed = self.is_managed();
        // Without a manager no agent can be read, and that says nothing about any of them.
        let unread_agents = if was_managed { &suspicions.unread_agents[..] } else { &[] };
        self.avoid(unread_agents);
        self.queue(Kind::Explore, self.origin);
        self.queue_follow_ups(unread_agents, &suspicions.disturbed_ports);
        run(self)?;
        // When a manager arrives, every LID and link state is new.
        self.needs_rediscovery |= !was_managed && self.is_managed();
        if !self.needs_rediscovery {
            if self.is_omni_path() {
                self.queue_surveys()
            } else {
                self.queue_tours()
            }
            self.queue_rota(unread_agents, rota);
            run(self)?;
            self.queue_long_shots(unread_agents, rota);
            run(self)?;
        }
        match self.needs_rediscovery.then(|| self.rediscover(driver)) {
            // The old topology is untouched, and serves until the next try.
            None | Some(Err(SweepError::LocalPortSilent(_))) => Ok(()),
            Some(result) => result,
        }
    }

    pub(super) fn is_answering(&self, node: NodeId) -> bool {
        !self.nodes[node.index()].is_avoided && !self.topology.node(node).silent
    }

    fn is_managed(&self) -> bool {
        self.topology.manager_lid.is_some()
            && self.topology.port(self.origin).state == Some(LinkState::Active)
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

    /// Only nodes that are known to answer are asked here, so this is quick.
    fn queue_follow_ups(&mut self, unread_agents: &[PortId], disturbed_ports: &[PortId]) {
        let topology = Arc::clone(&self.topology);
        let can_ask = |explorer: &Self, port: PortId| {
            explorer.can_look_through(port) && explorer.is_answering(topology.port(port).node)
        };
        let unread_ports = unread_agents.iter().flat_map(|agent| topology.ports_of_agent(*agent));
        for neighbour in unread_ports.filter_map(|port| topology.port(port).peer) {
            if can_ask(self, neighbour) {
                self.queue(Kind::Refresh, neighbour);
            }
        }
        // Both ends of a link may be listed, and one look serves both.
        let witness = |port: &PortId| {
            [Some(*port), topology.port(*port).peer]
                .into_iter()
                .flatten()
                .filter(|end| can_ask(self, *end))
                .min()
        };
        let mut witnesses: Vec<PortId> = disturbed_ports.iter().filter_map(witness).collect();
        witnesses.sort_unstable();
        witnesses.dedup();
        witnesses.into_iter().for_each(|port| self.queue(Kind::Recheck, port));
    }

    fn queue_rota(&mut self, unread_agents: &[PortId], rota: Rota) {
        let mut unread_agents = unread_agents.to_vec();
        unread_agents.sort_unstable();
        let topology = Arc::clone(&self.topology);
        let is_managed = self.is_managed();
        for agent in topology.agents().filter(|agent| !topology.node_of(*agent).silent) {
            let node = topology.node_of(agent);
            if rota.is_due(agent, REFRESH_PERIOD) && unread_agents.binary_search(&agent).is_err() {
                self.queue(Kind::Refresh, agent);
                self.queue(Kind::Describe, agent);
            }
            for id in node.external_ports().filter(|_| node.is_switch()) {
                let port = topology.port(id);
                let (kind, period) = match port.state {
                    _ if port.far_end_silent => (Kind::Refresh, EMPTY_PORT_PERIOD),
                    // A survey covers the rest. A switch's ports are due together, and share SMPs.
                    _ if self.is_omni_path() => {
                        if rota.is_due(agent, REFRESH_PERIOD) {
                            self.queue(Kind::Refresh, id);
                        }
                        continue;
                    }
                    _ if port.peer.is_none() => (Kind::Explore, EMPTY_PORT_PERIOD),
                    Some(LinkState::Initialize | LinkState::Armed) if is_managed => {
                        (Kind::Refresh, INACTIVE_LINK_PERIOD)
                    }
                    _ => (Kind::Refresh, REFRESH_PERIOD),
                };
                if rota.is_due(id, period) {
                    self.queue(kind, id);
                }
            }
        }
    }

    /// Asks the silent themselves. One that answers here has most likely been given a new LID.
    fn queue_long_shots(&mut self, unread_agents: &[PortId], rota: Rota) {
        let topology = Arc::clone(&self.topology);
        let is_due = |port: &PortId| rota.is_due(*port, EMPTY_PORT_PERIOD);
        let newly_silent =
            unread_agents.iter().copied().filter(|agent| !topology.node_of(*agent).silent);
        let long_silent =
            topology.agents().filter(|agent| topology.node_of(*agent).silent).filter(is_due);
        let is_in_doubt =
            |(id, port): &(PortId, &Port)| port.far_end_silent || self.ports[id.index()].is_shunned;
        let links = topology.ports().filter(is_in_doubt).map(|(id, _)| id).filter(is_due);

        let tasks: Vec<Task> = newly_silent
            .chain(long_silent)
            .map(|agent| Task::new(Kind::Refresh, agent))
            .chain(links.map(|port| Task::new(Kind::Probe, port)))
            .collect();
        tasks.into_iter().for_each(|task| self.queue_task(Task { is_long_shot: true, ..task }));
    }
}
