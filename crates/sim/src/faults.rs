//! Aims a scenario's faults at ports, and starts and ends them on time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use fabwatch_model::{Counter, CounterSet, DownReason, Lid, NodeId, PortId, Selector};

use crate::counters::Time;
use crate::fabric::{Behaviour, Fabric, Impairment};
use crate::fit;
use crate::flows::Flow;
use crate::opa::{self, Event};
use crate::scenario::{Fault, Offer, ScenarioError, Share, TimedFault};

pub(crate) fn nanoseconds(duration: Duration) -> Time {
    duration.as_nanos().try_into().unwrap_or(Time::MAX)
}

#[derive(Debug)]
struct Aimed {
    timed: TimedFault,
    ports: Vec<PortId>,
    /// The port that `to` or `of` names.
    other: Option<PortId>,
    /// What `lid_change` or `no_manager` replaced, by port.
    old_lids: Vec<Option<Lid>>,
    flows: Vec<Flow>,
}

#[derive(Debug, Default)]
pub(crate) struct Schedule {
    faults: Vec<Aimed>,
    /// When, which fault, and whether it begins.
    due: BinaryHeap<Reverse<(Time, usize, bool)>>,
}

impl Schedule {
    /// Adds faults whose times count from `now`.
    pub(crate) fn add(
        &mut self,
        now: Time,
        faults: &[TimedFault],
        fabric: &Fabric,
        random: &mut fastrand::Rng,
    ) -> Result<(), ScenarioError> {
        if faults.is_empty() {
            return Ok(());
        }
        let selector = Selector::new(&fabric.topology);
        for timed in faults {
            let aimed = aim(timed, &selector, fabric, random)
                .map_err(|message| ScenarioError { line: timed.line, message })?;
            self.due.push(Reverse((now + nanoseconds(timed.when.at.0), self.faults.len(), true)));
            self.faults.push(aimed);
        }
        Ok(())
    }

    pub(crate) fn next_at(&self) -> Option<Time> {
        self.due.peek().map(|Reverse((at, ..))| *at)
    }

    /// Begins or ends the fault that is due first.
    pub(crate) fn step(&mut self, fabric: &mut Fabric) {
        let Some(Reverse((now, index, begins))) = self.due.pop() else { return };
        let aimed = &mut self.faults[index];
        if begins {
            let when = &aimed.timed.when;
            let later = [(when.lasting, false), (when.every, true)];
            self.due.extend(later.into_iter().filter_map(|(span, begins)| {
                Some(Reverse((now + nanoseconds(span?.0), index, begins)))
            }));
        }
        aimed.apply(now, fabric, index, begins);
        if self.next_at() != Some(now) {
            fabric.reflow(now);
        }
    }
}

fn aim(
    timed: &TimedFault,
    selector: &Selector<'_>,
    fabric: &Fabric,
    random: &mut fastrand::Rng,
) -> Result<Aimed, String> {
    fit::check(&timed.fault, fabric.topology.technology)?;
    let select = |target: &str| selector.select(target).map_err(|error| error.to_string());
    let mut ports = select(timed.when.on.as_deref().unwrap_or("all"))?;
    if let Some(Share(share)) = timed.when.share {
        // The local node is spared: without it nothing else can be seen.
        let node_of = |port: &PortId| fabric.topology.port(*port).node;
        ports.retain(|port| node_of(port) != node_of(&fabric.origin));
        let mut nodes: Vec<&[PortId]> = ports.chunk_by(|a, b| node_of(a) == node_of(b)).collect();
        random.shuffle(&mut nodes);
        let wanted = (nodes.len() as f64 * share).round();
        ports = (0..)
            .zip(nodes)
            .take_while(|(taken, _)| f64::from(*taken) < wanted)
            .flat_map(|(_, ports)| ports)
            .copied()
            .collect();
    }
    let other = match &timed.fault {
        Fault::Plug { to: other }
        | Fault::DuplicateGuid { of: other }
        | Fault::Route { to: other, .. } => select(other)?.first().copied(),
        _ => None,
    };
    if matches!(timed.fault, Fault::Plug { .. })
        && (ports.len() != 1
            || ports.iter().chain(&other).any(|port| fabric.topology.port(*port).number == 0))
    {
        return Err("`plug` joins two ports; write `on` and `to` as NODE:PORT".to_owned());
    }
    let is_switch = |port: &PortId| fabric.topology.node_of(*port).is_switch();
    let flows = match &timed.fault {
        Fault::Flow { to, load } => {
            let mut ends = [ports.clone(), select(to)?];
            for ports in ends.iter_mut() {
                ports.retain(|port| !is_switch(port));
            }
            pair(ends, load.map_or(1.0, |share| share.0), random)?
        }
        Fault::Errors { .. }
            if ports.iter().any(|port| fabric.topology.port(*port).number == 0) =>
        {
            return Err(
                "port 0 has no link for errors to come by; plant them with `count`".to_owned()
            );
        }
        Fault::ChipTemperature { .. }
        | Fault::Fan { .. }
        | Fault::PowerSupply { .. }
        | Fault::Route { .. }
            if !ports.iter().any(is_switch) =>
        {
            return Err("this kind of fault is a switch's; name one in `on`".to_owned());
        }
        Fault::Pcie { .. } | Fault::Partitions { .. } if ports.is_empty() => {
            return Err("name an adapter that has a link in `on`".to_owned());
        }
        Fault::SlowReceiver { .. } if ports.iter().any(is_switch) => {
            return Err("only a host can be a slow receiver; name one in `on`".to_owned());
        }
        _ => Vec::new(),
    };
    Ok(Aimed { timed: timed.clone(), ports, other, old_lids: Vec::new(), flows })
}

/// Deals the receivers out to the senders, in an order drawn from the seed.
fn pair(
    [senders, mut receivers]: [Vec<PortId>; 2],
    load: f64,
    random: &mut fastrand::Rng,
) -> Result<Vec<Flow>, String> {
    if receivers.is_empty() {
        return Err("a flow goes from hosts to hosts; name some in `to`".to_owned());
    }
    random.shuffle(&mut receivers);
    let pairs = senders.into_iter().zip(receivers.into_iter().cycle());
    Ok(pairs.filter(|(from, to)| from != to).map(|(from, to)| Flow { from, to, load }).collect())
}

impl Aimed {
    fn apply(&mut self, now: Time, fabric: &mut Fabric, index: usize, begins: bool) {
        let chance = |share: &Share| if begins { share.0 } else { 0.0 };
        let every_counter = CounterSet::from_iter(Counter::ALL);
        match &self.timed.fault {
            Fault::Loss { probability } => {
                self.behave(fabric, |agent| agent.loss = chance(probability))
            }
            Fault::Duplicate { probability } => {
                self.behave(fabric, |agent| agent.duplicate = chance(probability))
            }
            Fault::Reorder { probability } => {
                self.behave(fabric, |agent| agent.reorder = chance(probability))
            }
            Fault::Truncate { probability } => {
                self.behave(fabric, |agent| agent.truncate = chance(probability))
            }
            Fault::WrongReply { probability } => {
                self.behave(fabric, |agent| agent.wrong_reply = chance(probability))
            }
            Fault::Busy { probability } => {
                self.behave(fabric, |agent| agent.busy = chance(probability))
            }
            Fault::Redirect {} => self.behave(fabric, |agent| agent.redirects = begins),
            Fault::Silent { to } => {
                self.behave(fabric, |agent| agent.silent_to = begins.then_some(*to))
            }
            Fault::Agent { counters } => self.behave(fabric, |agent| {
                agent.offer = if begins { *counters } else { Offer::default() }
            }),
            Fault::Slow { latency } => {
                let latency = if begins { latency.0 } else { fabric.latency };
                self.behave(fabric, |agent| agent.latency = latency);
            }
            Fault::Clears { outcome } => {
                self.behave(fabric, |agent| agent.clearing = begins.then_some(*outcome))
            }
            Fault::Errors { counter, per_second, code } => {
                self.describe_errors(now, fabric, *counter, code.filter(|_| begins));
                let rate = if begins { *per_second } else { 0.0 };
                for port in self.ports.iter() {
                    fabric.counters[port.index()].set_rate(now, *counter, rate);
                }
            }
            Fault::LinkDown { reason } | Fault::Flap { reason } => {
                hold_down(now, fabric, &self.ports, reason.map(DownReason), begins)
            }
            Fault::Reboot {} => {
                let ports: Vec<PortId> = self
                    .nodes(fabric)
                    .into_iter()
                    .flat_map(|node| fabric.topology.node(node).external_ports())
                    .collect();
                hold_down(now, fabric, &ports, Some(opa::REBOOT), begins);
                for node in self.nodes(fabric) {
                    fabric.note_reboot(now, node);
                    for port in fabric.topology.node(node).ports() {
                        fabric.counters[port.index()].zero(now, every_counter, every_counter);
                        fabric.forget_after_reboot(now, port);
                    }
                }
            }
            Fault::Degrade { width, speed } => {
                impair(now, fabric, &self.ports, |end| {
                    end.width = if begins { *width } else { None };
                    end.speed = if begins { *speed } else { None };
                });
            }
            Fault::NotActive {} => impair(now, fabric, &self.ports, |end| end.not_active = begins),
            Fault::Flow { .. } => {
                fabric.flows.running.remove(&index);
                if begins {
                    fabric.flows.running.insert(index, self.flows.clone());
                }
                fabric.flows.is_stale = true;
            }
            Fault::SlowReceiver { load } => {
                for port in &self.ports {
                    fabric.flows.drains.insert(*port, if begins { load.0 } else { 1.0 });
                    fabric.update_traffic(now, *port);
                }
                fabric.flows.is_stale = true;
            }
            Fault::AdaptiveRouting {} => {
                self.behave(fabric, |agent| agent.routes_adaptively = begins)
            }
            Fault::LidChange { lid } => {
                let agents: Vec<PortId> =
                    self.ports.iter().map(|port| fabric.topology.agent_of(*port)).collect();
                if begins {
                    self.old_lids =
                        agents.iter().map(|agent| fabric.topology.port(*agent).lid).collect();
                }
                for (agent, old) in agents.into_iter().zip(&self.old_lids) {
                    fabric.set_lid(agent, if begins { Some(Lid(*lid)) } else { *old });
                }
            }
            Fault::NoManager { never_configured } => {
                let manager = fabric.manager();
                fabric.topology.port_mut(manager).runs_manager = !begins;
                let is_configured = !(begins && *never_configured);
                if fabric.is_omni_path() && is_configured != fabric.is_configured {
                    self.old_lids = fabric.replace_configuration(&self.old_lids);
                }
                fabric.is_configured = is_configured;
                for port in (0..).map(PortId).take(fabric.topology.port_slots()) {
                    fabric.retrain(now, port);
                }
            }
            fault @ (Fault::LostLanes { .. }
            | Fault::LinkQuality { .. }
            | Fault::DataVls { .. }
            | Fault::Spoil { .. }
            | Fault::NotAllowed {}) => fault
                .for_omni_path()
                .into_iter()
                .for_each(|fault| fabric.apply(now, fault, &self.ports, begins)),
            fault @ (Fault::BitErrors(_)
            | Fault::Module(_)
            | Fault::ChipTemperature { .. }
            | Fault::Fan { .. }
            | Fault::PowerSupply { .. }
            | Fault::Firmware { .. }
            | Fault::Pcie { .. }
            | Fault::Registers { .. }) => {
                for port in &self.ports {
                    fabric.plant_physical(now, fault, *port, begins);
                }
            }
            fault @ (Fault::Route { .. }
            | Fault::ShortestRoutes {}
            | Fault::MulticastLoop {}
            | Fault::Partitions { .. }
            | Fault::PortSettings(_)
            | Fault::BroadcastGroup { .. }
            | Fault::Manager { .. }
            | Fault::HungManager { .. }) => {
                for port in &self.ports {
                    fabric.plant_configuration(now, fault, (*port, self.other), begins);
                }
            }
            // The rest happen at a stroke, and have no end.
            _ if !begins => {}
            Fault::Count { counter, add, code } => {
                self.describe_errors(now, fabric, *counter, *code);
                for port in self.ports.iter() {
                    fabric.counters[port.index()].add(*counter, *add);
                }
            }
            Fault::ForeignClear { wide } => {
                let (wide, narrow) = match (*wide, fabric.is_omni_path()) {
                    (true, _) => (every_counter, every_counter),
                    (false, true) => (CounterSet::OPA_ERRORS, CounterSet::OPA_ERRORS),
                    (false, false) => (CounterSet::NONE, every_counter),
                };
                for port in self.ports.iter() {
                    fabric.counters[port.index()].zero(now, wide, narrow);
                }
            }
            Fault::Describe { text } => {
                for node in self.nodes(fabric) {
                    fabric.topology.node_mut(node).description = Some(text.clone())
                }
            }
            Fault::Plug { .. } => {
                for (a, b) in self.ports.iter().zip(self.other) {
                    plug(now, fabric, *a, b);
                }
            }
            Fault::DuplicateGuid { .. } => {
                let Some(guid) = self.other.map(|other| fabric.topology.node_of(other).guid) else {
                    return;
                };
                for node in self.nodes(fabric) {
                    fabric.topology.node_mut(node).guid = guid;
                }
            }
        }
    }

    fn describe_errors(&self, now: Time, fabric: &mut Fabric, counter: Counter, code: Option<u8>) {
        if fabric.is_omni_path() {
            let event = Event { code, pkey: None };
            for port in self.ports.iter() {
                fabric.expect_event(now, *port, counter, event);
            }
        }
    }

    fn nodes(&self, fabric: &Fabric) -> Vec<NodeId> {
        let mut nodes: Vec<NodeId> =
            self.ports.iter().map(|port| fabric.topology.port(*port).node).collect();
        nodes.dedup();
        nodes
    }

    fn behave(&self, fabric: &mut Fabric, change: impl Fn(&mut Behaviour)) {
        for node in self.nodes(fabric) {
            change(&mut fabric.behaviours[node.index()]);
        }
    }
}

fn impair(now: Time, fabric: &mut Fabric, ports: &[PortId], change: impl Fn(&mut Impairment)) {
    for port in ports {
        change(&mut fabric.impairments[port.index()]);
        fabric.retrain(now, *port);
    }
}

fn hold_down(
    now: Time,
    fabric: &mut Fabric,
    ports: &[PortId],
    reason: Option<DownReason>,
    begins: bool,
) {
    impair(now, fabric, ports, |end| {
        end.reason = if begins { reason } else { None };
        end.down = end.down.saturating_add_signed(if begins { 1 } else { -1 })
    });
}

/// Pulls whatever is in the two ports, and joins them.
fn plug(now: Time, fabric: &mut Fabric, a: PortId, b: PortId) {
    for end in [a, b] {
        let old_peer = fabric.topology.port(end).peer;
        fabric.topology.disconnect(end);
        for port in [Some(end), old_peer].into_iter().flatten() {
            fabric.retrain(now, port);
        }
    }
    fabric.topology.connect(a, b);
    fabric.retrain(now, a);
}
