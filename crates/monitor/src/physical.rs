//! Whose gauges are read, and when.

use std::collections::BTreeSet;
use std::time::Duration;

use fabwatch_health::Policy;
use fabwatch_model::{Check, Measurement, PortId, Questions, Reading, Topology};
use fabwatch_sweep::{Asking, Depth, Rota, Survey, SweepError};
use jiff::Timestamp;

use crate::Monitor;

const USUAL_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(crate) struct DueGauges {
    /// Their links have changed.
    urgent: BTreeSet<PortId>,
    routine: BTreeSet<PortId>,
    scheduled_until: Option<Duration>,
}

impl DueGauges {
    pub(crate) fn make_urgent(&mut self, port: PortId) {
        self.urgent.insert(port);
    }
}

/// Every agent, for its node, and every port that has a link or had one.
fn measurable(topology: &Topology) -> impl Iterator<Item = PortId> {
    let is_wanted = |port: &PortId| {
        let it = topology.port(*port);
        it.number == 0 || it.is_linked() || topology.node(it.node).is_switch()
    };
    topology.ports().map(|(id, _)| id).filter(is_wanted)
}

fn wants_gauges(policy: &Policy) -> bool {
    policy.wants(Check::Physical) || policy.wants(Check::Chassis)
}

impl Monitor {
    /// A path is judged by its own links, and only its suspects are looked at.
    pub(crate) fn measure_all(&mut self, policy: &Policy, depth: Depth) -> Result<(), SweepError> {
        let topology = self.explorer.topology();
        let has_more = |port: &PortId| {
            depth != Depth::Errors || self.inspection().measurements.get(*port).is_some()
        };
        let ports = measurable(topology).filter(has_more).filter(|_| policy.paths.is_empty());
        let ports = Vec::from_iter(ports.map(|port| (port, depth)));
        self.measure(policy, ports, Duration::MAX, |_, _| {})
    }

    /// All that can be read of both ends of the cables at these ports, and of their nodes.
    pub fn measure_closely(&mut self, ports: &[PortId]) -> Result<(), SweepError> {
        let topology = self.topology();
        let ends = Vec::from_iter(
            ports.iter().flat_map(|port| [Some(*port), topology.port(*port).peer]).flatten(),
        );
        let with_agents =
            Vec::from_iter(ends.iter().flat_map(|port| [*port, topology.agent_of(*port)]));
        self.measure_suspects(&Policy::default(), &with_agents, Duration::MAX, |_, _| {})?;
        self.inspect(&Questions { cables: ends, ..Questions::default() })
    }

    pub(crate) fn measure_suspects(
        &mut self,
        policy: &Policy,
        ports: &[PortId],
        deadline: Duration,
        complete: impl FnMut(PortId, &mut Measurement),
    ) -> Result<(), SweepError> {
        self.measure(
            policy,
            ports.iter().map(|port| (*port, Depth::Everything)).collect(),
            deadline,
            complete,
        )
    }

    /// All at the start, and then each node once in every interval, at a time of its own.
    pub(crate) fn schedule_gauges(&mut self, policy: &Policy) {
        let (topology, due, to) =
            (self.explorer.topology(), &mut self.slow_reads.gauges, self.driver.elapsed());
        // While the last round is unfinished, the next waits.
        if !wants_gauges(policy) || !due.routine.is_empty() {
            return;
        }
        let (from, interval) = (
            due.scheduled_until.replace(to),
            self.options.gauge_interval.unwrap_or(USUAL_INTERVAL),
        );
        let is_due = |port: &PortId| {
            from.is_none_or(|from| Rota { from, to }.is_due(topology.agent_of(*port), interval))
        };
        due.routine.extend(measurable(topology).filter(is_due));
    }

    pub(crate) fn measure_due(
        &mut self,
        policy: &Policy,
        deadline: Duration,
        mut complete: impl FnMut(PortId, &mut Measurement),
    ) -> Result<(), SweepError> {
        for is_urgent in [true, false] {
            let due = &mut self.slow_reads.gauges;
            let mut waiting =
                std::mem::take(if is_urgent { &mut due.urgent } else { &mut due.routine });
            // A node that has just come up answers only from its next sweep on.
            let is_coming = |port: &PortId| is_urgent && self.topology().port(*port).is_linked();
            waiting.retain(|port| wants_gauges(policy) && (self.may_ask(*port) || is_coming(port)));
            let ports = waiting.iter().map(|port| (*port, Depth::Everything)).collect();
            self.measure(policy, ports, deadline, |port, measurement| {
                waiting.remove(&port);
                complete(port, measurement);
            })?;
            let due = &mut self.slow_reads.gauges;
            if is_urgent {
                due.urgent = waiting;
            } else if self.driver.elapsed() >= deadline {
                due.routine = waiting;
            }
        }
        Ok(())
    }

    /// Registers are asked for by LID, and only the counters' reading shows whose that is.
    fn may_ask(&self, port: PortId) -> bool {
        let (topology, latest) = (self.explorer.topology(), self.ledger.latest());
        let was_read = |port: PortId| latest.get(port.index()).is_some_and(Reading::is_read);
        let agent = topology.agent_of(port);
        topology.node_of(port).present
            && (was_read(port) || topology.ports_of_agent(agent).any(was_read))
    }

    fn measure(
        &mut self,
        policy: &Policy,
        mut ports: Vec<(PortId, Depth)>,
        deadline: Duration,
        complete: impl FnMut(PortId, &mut Measurement),
    ) -> Result<(), SweepError> {
        ports.retain(|(port, _)| wants_gauges(policy) && self.may_ask(*port));
        if ports.is_empty() {
            return Ok(());
        }
        ports.sort_unstable();
        ports.dedup();
        let began = self.driver.elapsed();
        let survey = Survey {
            topology: self.explorer.topology(),
            ports: &ports,
            wants_ports: policy.wants(Check::Physical),
            wants_chassis: policy.wants(Check::Chassis),
            began,
            deadline,
            epoch: self.options.virtual_start.unwrap_or_else(|| Timestamp::now() - began),
        };
        self.inspector.measure(&Asking::new(&self.driver, &self.explorer), &survey, complete)
    }
}
