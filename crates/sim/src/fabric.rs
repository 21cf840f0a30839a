//! The state of the simulated hardware: links, LIDs and who can reach whom.

use crate::configuration::Configuration;
use crate::physical::Physical;
use std::time::Duration;

use fabwatch_model::{
    Ability, Counter, DownReason, Guid, Lid, LinkRate, LinkState, PortId, Speed, Technology,
    Topology,
};
use fabwatch_wire::ib::DirectedPath;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::counters::{Counters, Time};
use crate::flows::Flows;
use crate::routing::Routing;
use crate::scenario::{Clearing, Offer, Requests, Scenario};
use crate::{fit, opa};

/// For files that give no rate.
const DEFAULT_RATE: LinkRate = LinkRate { width: 4, speed: Speed::Edr };
const DEFAULT_OPA_RATE: LinkRate = LinkRate { width: 4, speed: Speed::Opa25 };
/// The mean share of a link that traffic takes.
const DEFAULT_LOAD: f64 = 0.2;

/// How a node's agents treat requests. The probabilities are for each request.
#[derive(Debug, Clone, Default)]
pub(crate) struct Behaviour {
    pub(crate) latency: Duration,
    pub(crate) offer: Offer,
    pub(crate) silent_to: Option<Requests>,
    pub(crate) redirects: bool,
    pub(crate) clearing: Option<Clearing>,
    pub(crate) routes_adaptively: bool,
    pub(crate) loss: f64,
    pub(crate) duplicate: f64,
    pub(crate) reorder: f64,
    pub(crate) truncate: f64,
    pub(crate) wrong_reply: f64,
    pub(crate) busy: f64,
}

/// What holds one end of a link back.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Impairment {
    /// The number of faults that keep it down.
    pub(crate) down: u16,
    pub(crate) not_active: bool,
    pub(crate) width: Option<u8>,
    pub(crate) speed: Option<Speed>,
    /// Omni-Path: the lanes that are out of use, out and in.
    pub(crate) lost_lanes: [u8; 2],
    /// Omni-Path: why this end keeps the link down.
    pub(crate) reason: Option<DownReason>,
    /// Omni-Path: how far an outside manager has brought it since the link came up.
    pub(crate) stage: Option<LinkState>,
}

#[derive(Debug)]
pub(crate) struct Fabric {
    /// Here `peer` is the cable, which stays when its link is down.
    pub(crate) topology: Topology,
    pub(crate) origin: PortId,
    pub(crate) behaviours: Vec<Behaviour>,
    pub(crate) impairments: Vec<Impairment>,
    pub(crate) counters: Vec<Counters>,
    pub(crate) latency: Duration,
    pub(crate) m_key: u64,
    /// False until a subnet manager has run: no LIDs, and no Active link.
    pub(crate) is_configured: bool,
    /// A program under `sim run` has declared itself a subnet manager.
    pub(crate) has_outside_manager: bool,
    pub(crate) routing: Routing,
    pub(crate) flows: Flows,
    pub(crate) opa: opa::State,
    pub(crate) physical: Physical,
    pub(crate) configuration: Configuration,
    pub(crate) seed: u64,
    load: f64,
    /// The agent that gets what is sent to each LID; `None` after any change.
    by_lid: Option<FxHashMap<Lid, PortId>>,
    /// The same for Omni-Path's SMPs, which need a link to be up but not Active.
    pub(crate) linked_lids: Option<FxHashMap<Lid, PortId>>,
}

impl Fabric {
    /// Completes a topology as a subnet manager would.
    pub(crate) fn new(topology: Topology, scenario: &Scenario) -> Result<Self, &'static str> {
        let first_host = || topology.agents().find(|agent| !topology.node_of(*agent).is_switch());
        let origin = topology
            .origin
            .or_else(first_host)
            .or_else(|| topology.agents().next())
            .ok_or("it has no switch and no cable")?;
        let mut fabric = Self {
            origin,
            behaviours: vec![
                Behaviour { latency: scenario.latency, ..Behaviour::default() };
                topology.node_slots()
            ],
            impairments: vec![Impairment::default(); topology.port_slots()],
            counters: vec![Counters::default(); topology.port_slots()],
            latency: scenario.latency,
            m_key: scenario.m_key,
            is_configured: true,
            has_outside_manager: false,
            routing: Routing::default(),
            flows: Flows::default(),
            seed: scenario.seed,
            load: scenario.load.unwrap_or(DEFAULT_LOAD),
            by_lid: None,
            linked_lids: None,
            opa: opa::State::default(),
            physical: Physical::default(),
            configuration: Configuration::new(&topology, scenario),
            topology,
        };
        fabric.topology.origin = Some(origin);
        fabric.topology.port_mut(origin).runs_manager = true;
        if !fabric.is_omni_path() && (scenario.data_vls.is_some() || scenario.first_lid.is_some()) {
            return Err("it is InfiniBand, and `data_vls` and `first_lid` are for Omni-Path");
        }
        fabric.assign_addresses(scenario.first_lid)?;
        let default_rate = if fabric.is_omni_path() { DEFAULT_OPA_RATE } else { DEFAULT_RATE };
        let technology = fabric.topology.technology;
        let rate_of =
            |id| fabric.topology.link_rate(id).filter(|rate| rate.speed.technology() == technology);
        let ids = || (0..).map(PortId).take(fabric.topology.port_slots());
        let rates: Vec<(PortId, LinkRate)> =
            ids().map(|id| (id, rate_of(id).unwrap_or(default_rate))).collect();
        for (id, rate) in &rates {
            let port = fabric.topology.port_mut(*id);
            let speeds = Speed::ALL
                .into_iter()
                .filter(|speed| *speed <= rate.speed && speed.technology() == technology);
            let widths = rate.speed.widths().iter().copied().filter(|width| *width <= rate.width);
            port.enabled = Ability::new(widths, speeds);
            if technology == Technology::OmniPath && (port.vls == 0 || scenario.data_vls.is_some())
            {
                port.vls = 0x8000 | ((1 << scenario.data_vls.unwrap_or(1)) - 1);
            }
        }
        for (id, _) in rates.iter() {
            fabric.train(*id);
        }
        for (id, _) in rates {
            fabric.counters[id.index()] =
                fabric.traffic(id).map(Counters::running).unwrap_or_default();
        }
        Ok(fabric)
    }

    pub(crate) fn is_omni_path(&self) -> bool {
        self.topology.technology == Technology::OmniPath
    }

    /// With `first`, every port is numbered afresh from there.
    fn assign_addresses(&mut self, first: Option<u32>) -> Result<(), &'static str> {
        let is_omni_path = self.is_omni_path();
        let topology = &mut self.topology;
        let addressable: Vec<PortId> =
            topology.ports().map(|(id, _)| id).filter(|id| topology.agent_of(*id) == *id).collect();
        if first.is_some() {
            for id in addressable.iter() {
                topology.port_mut(*id).lid = None;
            }
        }
        let taken: FxHashSet<Lid> = topology.ports().filter_map(|(_, port)| port.lid).collect();
        let max = fit::max_lid(topology.technology);
        if taken.iter().any(|lid| lid.0 > max) {
            return Err("it has a LID above 49151, or on Omni-Path above 15728639");
        }
        let mut free = (first.unwrap_or(1).max(1)..=max)
            .map(Lid)
            .filter(|lid| !taken.contains(lid) && *lid != Lid::PERMISSIVE);
        for id in &addressable {
            let node_guid = topology.node_of(*id).guid;
            let port = topology.port_mut(*id);
            if port.guid == Guid(0) {
                // An Omni-Path adapter's first port has its node's GUID, or the manager quarantines it.
                let offset = port.number.saturating_sub(is_omni_path.into());
                port.guid = Guid(node_guid.0.wrapping_add(offset.into()));
            }
            if port.lid.is_none() && (port.number == 0 || port.peer.is_some()) {
                port.lid = Some(free.next().ok_or("it needs more LIDs than a subnet has")?);
            }
        }
        // Spare ports get what is left, for when they are plugged in.
        for id in addressable {
            let port = topology.port_mut(id);
            port.lid = port.lid.or_else(|| free.next());
        }
        Ok(())
    }

    /// Brings both ends of the cable at `port` into line with what holds them back.
    pub(crate) fn retrain(&mut self, now: Time, port: PortId) {
        for end in [Some(port), self.topology.port(port).peer].into_iter().flatten() {
            let before = *self.topology.port(end);
            self.train(end);
            // A link must drop to change its rate, unless it is slow from the start.
            let rate = self.topology.port(end).rate;
            let has_retrained = before.rate != rate && (now > 0 || rate.is_none());
            if has_retrained && before.rate.is_some() {
                self.counters[end.index()].add(Counter::LinkDowned, 1);
            }
            if has_retrained && before.rate.is_some() {
                self.note_drop(end);
            }
            if has_retrained && self.is_omni_path() {
                self.note_retraining(now, end, before.rate.is_some());
            }
        }
        self.update_traffic(now, port);
        self.forget_routes();
    }

    /// Makes the counters at both ends of the cable at `port` follow what it carries now.
    pub(crate) fn update_traffic(&mut self, now: Time, port: PortId) {
        for end in [Some(port), self.topology.port(port).peer].into_iter().flatten() {
            let traffic = self.traffic(end);
            self.counters[end.index()].set_traffic(now, traffic);
        }
    }

    pub(crate) fn forget_routes(&mut self) {
        self.by_lid = None;
        self.routing = Routing::default();
        self.flows.is_stale = true;
        self.linked_lids = None;
    }

    pub(crate) fn set_lid(&mut self, agent: PortId, lid: Option<Lid>) {
        self.topology.port_mut(agent).lid = lid;
        self.forget_routes();
    }

    fn train(&mut self, id: PortId) {
        let port = self.topology.port(id);
        let ends = [id, port.peer.unwrap_or(id)].map(|end| self.impairments[end.index()]);
        let best =
            port.peer.and_then(|peer| port.enabled.best_with(self.topology.port(peer).enabled));
        let rate = best.filter(|_| ends.iter().all(|end| end.down == 0)).map(|best| LinkRate {
            width: ends.iter().filter_map(|end| end.width).fold(best.width, u8::min),
            speed: ends.iter().filter_map(|end| end.speed).fold(best.speed, Speed::min),
        });
        let state = match (rate, ends[0].stage) {
            (None, _) if port.number != 0 => LinkState::Down,
            _ if ends.iter().any(|end| end.not_active) => LinkState::Initialize,
            (_, Some(stage)) => stage,
            _ if self.is_configured => LinkState::Active,
            _ => LinkState::Initialize,
        };
        let port = self.topology.port_mut(id);
        port.rate = rate;
        port.state = Some(state);
        if self.is_omni_path() {
            self.topology.port_mut(id).lanes = self.active_lanes(id);
            self.impairments[id.index()].stage.take_if(|_| state == LinkState::Down);
        }
    }

    /// Words or flits a second, out and in.
    fn traffic(&self, id: PortId) -> Option<[f64; 2]> {
        let port = self.topology.port(id);
        if !self.is_active(id) {
            return None;
        }
        port.rate?;
        let unit = self.topology.technology.units_per_count(Counter::XmitData);
        let bytes = |(sender, receiver)| {
            self.capacity(sender) * self.background(sender) * self.flows.drain(receiver)
                + self.flows.bytes_per_second(sender)
        };
        Some([(id, port.peer?), (port.peer?, id)].map(|way| bytes(way) / unit))
    }

    /// The steady share of its link that a port sends apart from flows, drawn from the seed.
    pub(crate) fn background(&self, sender: PortId) -> f64 {
        let seed = self.seed ^ u64::from(sender.0).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (2.0 * fastrand::Rng::with_seed(seed).f64() * self.load).min(1.0)
    }

    /// PortSamplesControl's Tick, which goes by the generation of the chip.
    pub(crate) fn tick(&self, port: PortId) -> u8 {
        let fastest = self.topology.port(port).enabled.speeds().last();
        if fastest >= Some(Speed::Hdr) { 7 } else { 31 }
    }

    /// How fast `xmit_wait` rises at a port that can send nothing.
    pub(crate) fn waits_per_stalled_second(&self, port: PortId) -> f64 {
        let Some(rate) = self.topology.port(port).rate else { return 0.0 };
        if self.is_omni_path() {
            // An adapter counts flit times. A switch counts cycles: two flit times on four lanes.
            let full = LinkRate { width: 4, ..rate }.data_bytes_per_second() / 8.0;
            let lanes = self.topology.port(port).lanes.map_or(rate.width, |lanes| lanes.xmit);
            let flits = full * f64::from(lanes) / 4.0;
            return if self.topology.node_of(port).is_switch() {
                flits * f64::from(lanes) / 8.0
            } else {
                flits
            };
        }
        let bytes_per_tick = if self.tick(port) == 7 { 8.0 } else { 32.0 * f64::from(rate.width) };
        rate.data_bytes_per_second() / bytes_per_tick
    }

    fn is_active(&self, port: PortId) -> bool {
        self.topology.port(port).state == Some(LinkState::Active)
    }

    /// The port by which a directed-route SMP enters its last node. Agents forward these, so a
    /// silent switch passes none on.
    pub(crate) fn follow(&self, start: PortId, path: &DirectedPath) -> Option<PortId> {
        let mut at = start;
        for (hop, exit) in path.exits().iter().enumerate() {
            let (node, id) = (self.topology.node_of(at), self.topology.port(at).node);
            let out = node.port(*exit)?;
            let forwards = if hop == 0 {
                node.is_switch() || out == at
            } else {
                node.is_switch() && self.behaviours[id.index()].silent_to != Some(Requests::All)
            };
            let out = self.topology.port(out);
            if !(forwards && out.rate.is_some()) {
                return None;
            }
            at = out.peer?;
        }
        Some(at)
    }

    /// The agent that has `lid`, if Active links lead to it.
    pub(crate) fn owner(&mut self, lid: Lid) -> Option<PortId> {
        if self.by_lid.is_none() {
            self.by_lid = Some(self.reachable_lids(LinkState::Active));
        }
        self.by_lid.as_ref()?.get(&lid).copied()
    }

    /// The agent that a packet to `lid` comes to by the forwarding tables, if its reply comes back.
    pub(crate) fn recipient(&mut self, lid: Lid) -> Option<PortId> {
        let owner = self.owner(lid)?;
        if self.configuration.entries.is_empty() {
            return Some(owner);
        }
        let (recipient, origin) = (self.deliver(self.origin, owner)?, self.origin);
        // An adapter drops what is not for its own LID.
        (recipient == owner && self.deliver(owner, origin) == Some(origin)).then_some(owner)
    }

    pub(crate) fn linked_owner(&mut self, lid: Lid) -> Option<PortId> {
        if self.linked_lids.is_none() {
            self.linked_lids = Some(self.reachable_lids(LinkState::Initialize));
        }
        self.linked_lids.as_ref()?.get(&lid).copied()
    }

    fn reachable_lids(&self, least: LinkState) -> FxHashMap<Lid, PortId> {
        let passes = |port: PortId| self.topology.port(port).state >= Some(least);
        let mut by_lid = FxHashMap::default();
        let mut is_seen = vec![false; self.topology.port_slots()];
        let mut agents = Vec::from_iter(passes(self.origin).then_some(self.origin));
        is_seen[self.origin.index()] = true;
        while let Some(agent) = agents.pop() {
            if let Some(lid) = self.topology.port(agent).lid {
                by_lid.entry(lid).or_insert(agent);
            }
            let exits = self.topology.ports_of_agent(agent).filter(|exit| passes(*exit));
            let neighbours = exits
                .filter_map(|exit| self.topology.port(exit).peer)
                .map(|peer| self.topology.agent_of(peer));
            agents.extend(
                neighbours.filter(|next| !std::mem::replace(&mut is_seen[next.index()], true)),
            );
        }
        by_lid
    }
}
