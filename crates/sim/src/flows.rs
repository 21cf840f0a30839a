//! Traffic from host to host, what it does to the counters, and the truth about its bottlenecks.

use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_model::{Counter, PortId};
use rustc_hash::FxHashMap;

use crate::back_pressure::{self, Demand, Lane};
use crate::counters::Time;
use crate::fabric::Fabric;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Flow {
    pub(crate) from: PortId,
    pub(crate) to: PortId,
    /// The share of its first link that it would like.
    pub(crate) load: f64,
}

/// A link that has really held others up.
#[derive(Debug, Clone, PartialEq)]
pub struct Bottleneck {
    /// Its sending port.
    pub port: PortId,
    /// `slow_receiver`, `degraded_link`, `incast` or `crowded_uplink`.
    pub cause: &'static str,
    /// The most ports that waited because of it at once.
    pub victims: usize,
    pub lasted: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Flows {
    /// By the fault that began them.
    pub(crate) running: BTreeMap<usize, Vec<Flow>>,
    /// The share of its link's rate at which a host takes data in, by its port.
    pub(crate) drains: FxHashMap<PortId, f64>,
    /// Set when a flow, a link or a LID changes.
    pub(crate) is_stale: bool,
    lanes: FxHashMap<PortId, Lane>,
    present: Vec<Bottleneck>,
    since: Time,
    past: BTreeMap<PortId, Bottleneck>,
}

impl Flows {
    pub(crate) fn bytes_per_second(&self, sender: PortId) -> f64 {
        self.lanes.get(&sender).map_or(0.0, |lane| lane.bytes_per_second)
    }

    pub(crate) fn drain(&self, receiver: PortId) -> f64 {
        self.drains.get(&receiver).copied().unwrap_or(1.0)
    }

    /// Every bottleneck up to `now`.
    pub(crate) fn record(&mut self, now: Time) -> impl Iterator<Item = &Bottleneck> {
        let lasted = Duration::from_nanos(now - std::mem::replace(&mut self.since, now));
        if !lasted.is_zero() {
            for found in self.present.iter() {
                let known = self.past.entry(found.port).or_insert_with(|| found.clone());
                known.victims = known.victims.max(found.victims);
                known.lasted += lasted;
            }
        }
        self.past.values()
    }
}

impl Fabric {
    /// Routes the flows afresh if anything has changed, and makes the counters follow.
    pub(crate) fn reflow(&mut self, now: Time) {
        let is_idle = self.flows.running.is_empty() && self.flows.lanes.is_empty();
        if !std::mem::take(&mut self.flows.is_stale) || is_idle {
            return;
        }
        let flows: Vec<Flow> = self.flows.running.values().flatten().copied().collect();
        let demand = |flow: Flow| {
            let hops = self.route(flow.from, flow.to)?;
            Some(Demand { bytes_per_second: flow.load * self.capacity(flow.from), hops })
        };
        let demands: Vec<Demand> = flows.into_iter().filter_map(demand).collect();
        let lanes = back_pressure::share(&demands, |port| {
            self.capacity(port) * self.drain_beyond(port) * (1.0 - self.background(port))
        });
        _ = self.flows.record(now);
        self.flows.present = self.bottlenecks(&demands, &lanes);

        let old = std::mem::replace(&mut self.flows.lanes, lanes);
        let senders: Vec<PortId> = old.keys().chain(self.flows.lanes.keys()).copied().collect();
        for sender in senders {
            self.update_traffic(now, sender);
            let waits = self.stalled_share(sender) * self.waits_per_stalled_second(sender);
            self.counters[sender.index()].set_rate(now, Counter::XmitWait, waits);
        }
    }

    pub(crate) fn capacity(&self, port: PortId) -> f64 {
        self.topology.xmit_rate(port).map_or(0.0, |rate| rate.data_bytes_per_second())
    }

    fn drain_beyond(&self, sender: PortId) -> f64 {
        self.topology.port(sender).peer.map_or(1.0, |receiver| self.flows.drain(receiver))
    }

    /// A port that is held up always has data, so it waits whenever it does not send.
    fn stalled_share(&self, port: PortId) -> f64 {
        let Some(lane) = self.flows.lanes.get(&port) else { return 0.0 };
        if lane.held_by.is_none() && lane.slowed.is_empty() {
            return 0.0;
        }
        let background = self.background(port) * self.drain_beyond(port);
        (1.0 - background - lane.bytes_per_second / self.capacity(port)).max(0.0)
    }

    fn bottlenecks(&self, demands: &[Demand], lanes: &FxHashMap<PortId, Lane>) -> Vec<Bottleneck> {
        let mut victims: FxHashMap<PortId, usize> = FxHashMap::default();
        for root in lanes.values().filter_map(|lane| lane.held_by) {
            *victims.entry(root).or_default() += 1;
        }
        let bottleneck = |(port, victims): (PortId, usize)| {
            let mut last_hops = lanes[&port].slowed.iter().map(|flow| demands[*flow].hops.last());
            let first = last_hops.next().flatten();
            let ends = [Some(port), self.topology.port(port).peer].into_iter().flatten();
            let mut impairments = ends.map(|end| self.impairments[end.index()]);
            let cause = if self.drain_beyond(port) < 1.0 {
                "slow_receiver"
            } else if self.topology.xmit_rate(port) != self.topology.link_rate(port)
                || impairments.any(|end| end.width.is_some() || end.speed.is_some())
            {
                "degraded_link"
            } else if first == Some(&port)
                || (last_hops.len() > 0 && last_hops.all(|last| last == first))
            {
                "incast"
            } else {
                "crowded_uplink"
            };
            Bottleneck { port, cause, victims, lasted: Duration::ZERO }
        };
        victims.into_iter().map(bottleneck).collect()
    }
}
