//! A live twin of a fabric that was saved: its cables, their rates, and its counters.

use fabwatch_model::{Counter, LinkRate, LinkState, PortId, Reading, Snapshot, Span, Topology};

use crate::fabric::Fabric;
use crate::opa::OpaFault;
use crate::{Scenario, ScenarioError, Sim};

impl Sim {
    /// Runs `scenario` on the fabric of `saved`, whose counters go on from where they were.
    pub fn twin(saved: &Snapshot, scenario: &Scenario) -> Result<Self, ScenarioError> {
        Self::prepared(cabled(&saved.topology), scenario, |fabric| {
            for (id, _) in saved.topology.ports() {
                hold_back(fabric, &saved.topology, id);
                weaken(fabric, saved, id);
            }
            for (id, _) in saved.topology.ports() {
                if let Some(reading) = saved.readings.get(id.index()).filter(|read| read.is_read())
                {
                    fabric.counters[id.index()].start_from(totals(reading));
                }
            }
        })
    }
}

/// Only whole cables can be simulated. The manager runs where the fabric is seen from.
fn cabled(saved: &Topology) -> Topology {
    let mut topology = saved.clone();
    for id in (0..).map(PortId).take(saved.port_slots()) {
        let is_whole = |peer: &PortId| {
            saved.port(*peer).peer == Some(id)
                && [id, *peer].iter().all(|end| saved.node_of(*end).present)
        };
        let port = topology.port_mut(id);
        port.peer = port.peer.filter(is_whole);
        port.last_peer = None;
        port.far_end_silent = false;
        port.runs_manager = false;
    }
    topology.origin = saved.master().or(saved.origin);
    topology
}

/// A link that ran below what both ends had enabled, or was not Active, stays so.
fn hold_back(fabric: &mut Fabric, saved: &Topology, id: PortId) {
    let (port, Some(peer)) = (saved.port(id), fabric.topology.port(id).peer) else { return };
    let slowed = |rate: &LinkRate| {
        port.enabled
            .best_with(saved.port(peer).enabled)
            .is_some_and(|best| best.gbps() > rate.gbps())
    };
    let slow_rate = saved.link_rate(id).filter(slowed);
    let is_waiting = matches!(port.state, Some(LinkState::Initialize | LinkState::Armed));
    let impairment = &mut fabric.impairments[id.index()];
    impairment.not_active = is_waiting;
    if let Some(rate) = slow_rate {
        impairment.width = Some(rate.width);
        impairment.speed = Some(rate.speed);
        fabric.topology.port_mut(id).enabled = port.enabled;
    }
    if slow_rate.is_some() || is_waiting {
        fabric.retrain(0, id);
    }
}

/// So do an Omni-Path port's lost lanes and poor signal.
fn weaken(fabric: &mut Fabric, saved: &Snapshot, id: PortId) {
    let port = saved.topology.port(id);
    let lost = if port.lanes_lost() > 0 { port.rate.zip(port.lanes) } else { None };
    if let Some((rate, lanes)) = lost {
        let lost = [lanes.xmit, lanes.rcv].map(|lanes| rate.width.saturating_sub(lanes));
        fabric.apply(0, OpaFault::LostLanes(lost), &[id], true);
    }
    let quality = saved.readings.get(id.index()).and_then(|reading| reading.omni_path()?.quality);
    if let Some(floor @ 1..=4) = quality {
        fabric.apply(0, OpaFault::LinkQuality { floor, step: Span::default() }, &[id], true);
    }
}

/// Each counter's wide and narrow form. One that was not read is like the other.
fn totals(reading: &Reading) -> impl Iterator<Item = (Counter, u64, u64)> {
    Counter::ALL.into_iter().filter_map(|counter| {
        let ib = reading.infiniband();
        let wide = reading.omni_path().map_or(ib.wide.get(counter), |opa| opa.get(counter));
        let narrow = ib.narrow.get(counter).or(ib.details.get(counter));
        Some((counter, wide.or(narrow)?, narrow.or(wide)?))
    })
}
