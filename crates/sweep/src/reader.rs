//! Reads every port's counters, in the way of the fabric's technology.

use std::time::Duration;

use fabwatch_model::{Lid, NodeId, PortId, PortStatus, Reading, Technology, Topology};

use crate::silent_agents::{Group, SilentAgents};
use crate::{Addresses, Driver, SweepError, ib, opa};

#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    /// InfiniBand: read the detail counters too.
    pub details: bool,
    /// Leave every node out, for a watch whose checks have no use for counters.
    pub is_off: bool,
    /// For a short watch, where a later sweep cannot make up for this one: also read a switch's
    /// empty ports, for a link that flaps and is down just now, and trust no error summary.
    pub is_thorough: bool,
    /// InfiniBand: leave most narrow counters out where the wide ones have always said the same. For
    /// a watch without end, in which a later sweep makes up for what this one misses.
    pub spares_narrow: bool,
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
    has_swept: bool,
    silent: SilentAgents,
    unasked: Vec<PortId>,
    infiniband: ib::counters::Memory,
    omni_path: opa::counters::Memory,
}

/// An agent that can be asked.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Target {
    pub(crate) agent: PortId,
    pub(crate) lid: Lid,
    /// How many ports it has to be read.
    pub(crate) ports: usize,
}

/// Who is to be asked in a sweep, and how.
pub(crate) struct Targets<'a> {
    pub(crate) topology: &'a Topology,
    pub(crate) options: &'a ReadOptions,
    pub(crate) agents: &'a [Target],
}

impl CounterReader {
    pub fn new(options: ReadOptions) -> Self {
        Self {
            options,
            excluded: Vec::new(),
            has_swept: false,
            silent: SilentAgents::default(),
            unasked: Vec::new(),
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
        self.retry(port);
    }

    /// Has the next sweep ask `agent`, however long it has been silent.
    pub fn retry(&mut self, agent: PortId) {
        self.silent.retry(agent);
    }

    /// The agents that the last sweep left out for having been silent, in rising order. Their ports
    /// count as timed out.
    pub fn unasked(&self) -> &[PortId] {
        &self.unasked
    }

    /// Replaces `readings` with one for each port of `topology`. `earlier` are the latest so far.
    pub fn sweep(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        earlier: &[Reading],
        readings: &mut Vec<Reading>,
    ) -> Result<(), SweepError> {
        for reading in readings.iter_mut() {
            reading.reset();
        }
        readings.reserve_exact(topology.port_slots().saturating_sub(readings.len()));
        readings.resize(topology.port_slots(), Reading::default());

        let now = driver.elapsed();
        let targets = self.targets(topology, readings);
        if !self.has_swept && topology.technology == Technology::InfiniBand {
            self.try_each_group(driver, topology, &targets, now)?;
        }
        self.has_swept = true;
        self.infiniband.begin_sweep();

        let (mut asked, mut unasked) =
            self.silent.choose(topology, &targets, now, self.options.is_thorough);
        self.read(driver, topology, &asked, earlier, readings)?;
        let returned = self.silent.take_returned(topology, &asked, &mut unasked, readings);
        if !returned.is_empty() {
            self.read(driver, topology, &returned, earlier, readings)?;
            asked.extend(returned);
        }
        excuse_other_planes(topology, &asked, readings);
        self.silent.note_sweep(topology, (&targets, &asked), readings, now);
        self.unasked = unasked.iter().map(|target| target.agent).collect();
        Ok(())
    }

    /// Also gives each port the status that it has until it answers.
    fn targets(&self, topology: &Topology, readings: &mut [Reading]) -> Vec<Target> {
        let addresses = Addresses::new(topology);
        let mut targets = Vec::new();
        for agent in topology.agents() {
            let is_excluded = self.options.is_off
                || self.excluded.binary_search(&topology.port(agent).node).is_ok();
            let address = if is_excluded { Err(PortStatus::Excluded) } else { addresses.of(agent) };
            let mut ports = 0;
            for port in topology.ports_read_at(agent) {
                readings[port.index()].status = address.err().unwrap_or(PortStatus::Timeout);
                ports += 1;
            }
            if let (Ok(lid), 1..) = (address, ports) {
                targets.push(Target { agent, lid, ports });
            }
        }
        targets
    }

    /// Learns from a few switches and hosts whether this port may ask them, before all are asked.
    /// An Omni-Path port says that itself.
    fn try_each_group(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        targets: &[Target],
        now: Duration,
    ) -> Result<(), SweepError> {
        for group in Group::ALL {
            let sample = self.silent.sample(topology, targets, group);
            let Some((first, rest)) = sample.split_at_checked(1) else { continue };
            let mut are_silent = |agents| {
                let targets = Targets { topology, options: &self.options, agents };
                self.infiniband.are_all_silent(driver, targets)
            };
            if are_silent(first)? && are_silent(rest)? {
                self.silent.note_silent_group(group, now);
            }
        }
        Ok(())
    }

    fn read(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        agents: &[Target],
        earlier: &[Reading],
        readings: &mut [Reading],
    ) -> Result<(), SweepError> {
        let targets = Targets { topology, options: &self.options, agents };
        match topology.technology {
            Technology::InfiniBand => self.infiniband.sweep(driver, targets, earlier, readings),
            Technology::OmniPath => self.omni_path.sweep(driver, targets, earlier, readings),
        }
    }
}

/// It is not known whether every multi-plane adapter answers for each of its planes.
fn excuse_other_planes(topology: &Topology, asked: &[Target], readings: &mut [Reading]) {
    for &Target { agent, .. } in asked {
        if readings[agent.index()].status == PortStatus::Refused {
            let mut planes = topology.node_of(agent).external_ports();
            if planes
                .any(|it| topology.share_an_address(it, agent) && readings[it.index()].is_read())
            {
                readings[agent.index()].status = PortStatus::OtherPlane;
            }
        }
    }
}
