//! The subnet managers, and what they have set wrongly: routes, partitions and ports' settings.

use fabwatch_model::{NodeId, PortId, PortSettings, Topology};
use fabwatch_wire::ib::sa::McMemberRecord;
use fabwatch_wire::ib::smp::{PortInfo, SmInfo};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use crate::counters::Time;
use crate::fabric::Fabric;
use crate::scenario::{Fault, Scenario};
use crate::up_down;

/// OpenSM's: 2,048 bytes and 10 Gb/s.
const USUAL_BROADCAST: (u8, u8) = (4, 3);
const MASTER_PRIORITY: u8 = 14;
const LANE_COUNTS: [u8; 5] = [1, 2, 4, 8, 15];

/// Written in bytes, and kept as its code.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "u16")]
pub(crate) struct Mtu(u8);

impl TryFrom<u16> for Mtu {
    type Error = &'static str;

    fn try_from(bytes: u16) -> Result<Self, Self::Error> {
        let code = (1..=5).find(|code| PortSettings::mtu_of_code(*code) == bytes);
        code.map(Self).ok_or("an `mtu` is 256, 512, 1024, 2048 or 4096")
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PlantedSettings {
    mtu: Option<Mtu>,
    vls: Option<u8>,
    manager_lid: Option<u16>,
    #[serde(default)]
    violations_per_second: u16,
}

impl PlantedSettings {
    pub(crate) fn needs_infiniband(&self) -> bool {
        self.vls.is_some() || self.violations_per_second > 0
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(crate) mtu: Option<u8>,
    lanes: Option<u8>,
    pub(crate) manager_lid: Option<u16>,
    /// So many P_Key violations a second, from a second before then.
    violations: (u16, Time),
    wrong_keys: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hang {
    Whole,
    Administrator,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Manager {
    is_master: bool,
    priority: u8,
    pub(crate) is_hung: Option<Hang>,
}

#[derive(Debug)]
pub(crate) struct Configuration {
    key_per_port: bool,
    pub(crate) routes_up_and_down: bool,
    /// A switch's exit toward an agent, or none.
    pub(crate) entries: FxHashMap<(NodeId, PortId), Option<u8>>,
    /// The switches that pass the first multicast LID on to each other.
    flooding: FxHashSet<NodeId>,
    pub(crate) keys: FxHashMap<PortId, Vec<u16>>,
    pub(crate) ports: FxHashMap<PortId, Settings>,
    /// The codes of the default partition's group: its MTU and its rate.
    pub(crate) broadcast: (u8, u8),
    managers: FxHashMap<PortId, Manager>,
}

impl Configuration {
    pub(crate) fn new(topology: &Topology, scenario: &Scenario) -> Self {
        Self {
            key_per_port: scenario.key_per_port,
            routes_up_and_down: !up_down::is_layered(topology),
            entries: FxHashMap::default(),
            flooding: FxHashSet::default(),
            keys: FxHashMap::default(),
            ports: FxHashMap::default(),
            broadcast: USUAL_BROADCAST,
            managers: FxHashMap::default(),
        }
    }
}

fn rate_code(gbps: f32) -> Option<u8> {
    (2..).zip(McMemberRecord::GBPS).find(|(_, known)| *known == gbps).map(|(code, _)| code)
}

fn lanes_code(lanes: u8) -> Option<u8> {
    (1..).zip(LANE_COUNTS).find(|(_, known)| *known == lanes).map(|(code, _)| code)
}

pub(crate) fn check(fault: &Fault) -> Result<(), String> {
    Err(match *fault {
        Fault::BroadcastGroup { gbps: Some(gbps), .. } if rate_code(gbps).is_none() => {
            format!("no group has a rate of {gbps}; write one such as 10, 100 or 400")
        }
        Fault::PortSettings(PlantedSettings { vls: Some(vls), .. })
            if lanes_code(vls).is_none() =>
        {
            format!("`vls` is one of {LANE_COUNTS:?}")
        }
        Fault::Manager { priority: 16.., .. } => "a `priority` is from 0 to 15".to_owned(),
        _ => return Ok(()),
    })
}

impl Fabric {
    /// `other` is the port that the fault's `to` names.
    pub(crate) fn plant_configuration(
        &mut self,
        now: Time,
        fault: &Fault,
        (port, other): (PortId, Option<PortId>),
        begins: bool,
    ) {
        let (node, agent) = (self.topology.port(port).node, self.topology.agent_of(port));
        let mut manager = self.manager_at(agent);
        let set = &mut self.configuration;
        match fault {
            Fault::Route { port: exit, .. } => {
                let Some(key) = other.map(|to| (node, self.topology.agent_of(to))) else { return };
                _ = if begins { set.entries.insert(key, *exit) } else { set.entries.remove(&key) };
                self.forget_routes();
            }
            Fault::ShortestRoutes {} if set.routes_up_and_down == begins => {
                set.routes_up_and_down = !begins && !up_down::is_layered(&self.topology);
                self.forget_routes();
            }
            Fault::MulticastLoop {} => {
                _ = if begins { set.flooding.insert(node) } else { set.flooding.remove(&node) }
            }
            Fault::Partitions { keys } => {
                // A manager gives a host's keys to its switch's port too.
                let peer = self.topology.port(port).peer.filter(|_| agent == port);
                for end in [port].into_iter().chain(peer) {
                    _ = if begins {
                        set.keys.insert(end, keys.clone())
                    } else {
                        set.keys.remove(&end)
                    };
                }
            }
            Fault::PortSettings(planted) if begins => {
                let settings = set.ports.entry(port).or_default();
                settings.mtu = planted.mtu.map(|mtu| mtu.0);
                settings.lanes = planted.vls.and_then(lanes_code);
                settings.manager_lid = planted.manager_lid;
                settings.violations = (planted.violations_per_second, now);
            }
            Fault::PortSettings(_) => _ = set.ports.remove(&port),
            Fault::BroadcastGroup { mtu, gbps } => {
                let (usual_mtu, usual_rate) = USUAL_BROADCAST;
                let planted = (
                    mtu.map_or(usual_mtu, |mtu| mtu.0),
                    gbps.and_then(rate_code).unwrap_or(usual_rate),
                );
                set.broadcast = if begins { planted } else { USUAL_BROADCAST };
            }
            Fault::Manager { master, priority } => {
                set.managers
                    .insert(agent, Manager { is_master: *master, priority: *priority, ..manager });
                self.topology.port_mut(agent).runs_manager = begins;
            }
            Fault::HungManager { only_sa } if self.topology.port(agent).runs_manager => {
                manager.is_hung =
                    begins.then_some(if *only_sa { Hang::Administrator } else { Hang::Whole });
                set.managers.insert(agent, manager);
            }
            _ => {}
        }
    }

    /// The one that runs there, if one does.
    pub(crate) fn manager_at(&self, port: PortId) -> Manager {
        let planted = self.configuration.managers.get(&self.topology.agent_of(port));
        planted.copied().unwrap_or(Manager {
            is_master: true,
            priority: MASTER_PRIORITY,
            is_hung: None,
        })
    }

    /// Its GUID, priority and state; `None` if it has hung.
    pub(crate) fn manager_info(&self, port: PortId) -> Option<(u64, u8, u8)> {
        let (manager, guid) =
            (self.manager_at(port), self.topology.port(self.topology.agent_of(port)).guid);
        let state = if manager.is_master { SmInfo::MASTER } else { SmInfo::STANDBY };
        (manager.is_hung != Some(Hang::Whole)).then_some((guid.0, manager.priority, state))
    }

    /// With a key for each port, that is the subnet's XOR the port's GUID.
    pub(crate) fn key_of(&self, port: PortId) -> u64 {
        let guid = self.topology.port(self.topology.agent_of(port)).guid;
        self.m_key ^ if self.configuration.key_per_port { guid.0 } else { 0 }
    }

    pub(crate) fn admits_vendor_key(&self, port: PortId, key: u64) -> bool {
        !self.configuration.key_per_port || key == !self.key_of(port)
    }

    pub(crate) fn note_wrong_key(&mut self, port: PortId) {
        let count = &mut self
            .configuration
            .ports
            .entry(self.topology.agent_of(port))
            .or_default()
            .wrong_keys;
        *count = count.saturating_add(1);
    }

    /// A bit for each of the 64 ports from `first` on that the first multicast LID leaves by.
    pub(crate) fn multicast_mask(&self, switch: NodeId, first: u32) -> u64 {
        let floods = |node: NodeId| self.configuration.flooding.contains(&node);
        let exits = crate::routing::trunks(&self.topology, switch)
            .filter(|(_, next)| floods(switch) && floods(*next));
        let bits = exits
            .filter_map(|(exit, _)| u32::from(self.topology.port(exit).number).checked_sub(first));
        bits.filter_map(|bit| 1_u64.checked_shl(bit)).sum()
    }

    pub(crate) fn add_settings(&self, now: Time, port: PortId, info: &mut PortInfo) {
        let leads_to_a_host =
            self.topology.port(port).peer.is_some_and(|it| !self.topology.node_of(it).is_switch());
        let enforces = u8::from(leads_to_a_host && self.topology.node_of(port).is_switch());
        info.set_enforces_inbound(enforces).set_enforces_outbound(enforces);
        let Some(planted) = self.configuration.ports.get(&port) else { return };
        let (per_second, since) = planted.violations;
        let violations = u64::from(per_second) * (1000 + (now - since) / 1_000_000) / 1000;
        let usual = info.clone();
        info.set_neighbor_mtu(planted.mtu.unwrap_or(usual.neighbor_mtu()))
            .set_operational_vls(planted.lanes.unwrap_or(usual.operational_vls()))
            .set_master_sm_lid(planted.manager_lid.unwrap_or(usual.master_sm_lid()))
            .set_m_key_violations(planted.wrong_keys)
            .set_p_key_violations(violations.try_into().unwrap_or(u16::MAX));
    }
}
