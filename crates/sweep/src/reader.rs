//! Reads every port's counters, in the way of the fabric's technology.

use fabwatch_model::{Lid, NodeId, PortId, PortStatus, Reading, Technology, Topology};

use crate::{Addresses, Driver, SweepError, ib, opa};

#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// InfiniBand: read the detail counters too.
    pub details: bool,
    /// For a short watch, where a later sweep cannot make up for this one: also read a switch's
    /// empty ports, for a link that flaps and is down just now, and trust no error summary.
    pub is_thorough: bool,
    /// Clear error counters at this fraction of their maximum. Without it no Set is sent.
    pub clear_at: Option<f64>,
    /// The most nodes to have in progress; without it, as many as the window holds.
    pub parallel_nodes: Option<usize>,
    pub omni_path: opa::Settings,
}

/// Remembers from sweep to sweep what it has learnt about each agent.
#[derive(Debug)]
pub struct CounterReader {
    pub options: ReadOptions,
    /// The nodes to leave out, in rising order.
    excluded: Vec<NodeId>,
    infiniband: ib::counters::Memory,
    omni_path: opa::counters::Memory,
}

/// Who is to be asked in a sweep, and how.
pub(crate) struct Roll<'a> {
    pub(crate) topology: &'a Topology,
    pub(crate) options: &'a ReadOptions,
    /// Each agent that can be asked, with its LID and the number of its linked ports.
    pub(crate) agents: Vec<(PortId, Lid, usize)>,
}

impl CounterReader {
    pub fn new(options: ReadOptions) -> Self {
        Self {
            options,
            excluded: Vec::new(),
            infiniband: <_>::default(),
            omni_path: <_>::default(),
        }
    }

    pub fn exclude(&mut self, mut nodes: Vec<NodeId>) {
        nodes.sort_unstable();
        self.excluded = nodes;
    }

    /// For when the node at `port` has rebooted, perhaps into other firmware, or its link is new.
    pub fn forget(&mut self, port: PortId) {
        self.infiniband.forget(port);
        self.omni_path.forget(port);
    }

    /// Replaces `readings` with one for each port of `topology`. `earlier` are the latest so far.
    pub fn sweep(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        earlier: &[Reading],
        readings: &mut Vec<Reading>,
    ) -> Result<(), SweepError> {
        readings.iter_mut().for_each(Reading::reset);
        readings.reserve_exact(topology.port_slots().saturating_sub(readings.len()));
        readings.resize(topology.port_slots(), Reading::default());

        let addresses = Addresses::new(topology);
        let mut agents = Vec::new();
        for agent in topology.agents() {
            let is_excluded = self.excluded.binary_search(&topology.port(agent).node).is_ok();
            let address = if is_excluded { Err(PortStatus::Excluded) } else { addresses.of(agent) };
            // Until it answers.
            let status = address.err().unwrap_or(PortStatus::Timeout);
            let ports = topology
                .ports_read_at(agent)
                .map(|port| readings[port.index()].status = status)
                .count();
            agents.extend(address.ok().filter(|_| ports > 0).map(|lid| (agent, lid, ports)));
        }
        let roll = Roll { topology, options: &self.options, agents };
        match topology.technology {
            Technology::InfiniBand => self.infiniband.sweep(driver, roll, readings),
            Technology::OmniPath => self.omni_path.sweep(driver, roll, earlier, readings),
        }
    }
}
