//! Omni-Path's agents. An adapter's follow Linux's hfi1 driver. A switch's firmware is not public,
//! so its agents are inferred from what opa-fm sends and accepts.

mod compatible;
mod counters;
mod error_info;
mod faults;
mod links;
mod performance;
mod port_info;
mod subnet;
mod tables;

use fabwatch_model::{Counter, Lid, NodeId, PortId};
use fabwatch_wire::opa::smp::DirectedHeader;
use fabwatch_wire::opa::{FULL_MANAGEMENT_KEY, LIMITED_MANAGEMENT_KEY, VERSION};
use fabwatch_wire::{Class, Layout, Status};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::error_info::{Event, record_of};
pub(crate) use self::faults::{OpaFault, falsify_port};
pub(crate) use self::links::REBOOT;
use crate::counters::Time;
use crate::fabric::Fabric;
use crate::network::Packet;

/// What Omni-Path's hardware holds besides the topology. Only ports with something to say are here.
#[derive(Debug, Default)]
pub(crate) struct State {
    records: FxHashMap<PortId, error_info::Records>,
    qualities: FxHashMap<PortId, faults::Decline>,
    /// Ports that spoil a request, and whether they do so even when asked alone.
    spoilers: FxHashMap<PortId, bool>,
    /// The port of the simulated manager, if the local one may not manage.
    distant_manager: Option<PortId>,
    is_barred: bool,
    /// Switches whose PortStateChange bit is set.
    changed: FxHashSet<NodeId>,
    settings: Settings,
}

/// What a manager has set.
#[derive(Debug, Default)]
struct Settings {
    ports: FxHashMap<PortId, Box<port_info::Setting>>,
    switches: FxHashMap<NodeId, subnet::SwitchSetting>,
    tables: tables::Tables,
}

/// The port by which a request enters the node that answers it.
pub(crate) fn entry(fabric: &mut Fabric, packet: &mut Packet) -> Option<PortId> {
    let (class, lid) = (packet.header().class(), packet.address.lid);
    match class {
        Class::SMP_DIRECTED => {
            let header = DirectedHeader::parse(&packet.bytes).ok()?;
            // A route may go by LID to a switch, and be directed from there.
            let is_pure = header.dr_slid() == DirectedHeader::PERMISSIVE || lid == Lid::PERMISSIVE;
            let start = if is_pure { fabric.origin } else { fabric.linked_owner(lid)? };
            fabric.follow(start, &header.path().ok()?)
        }
        Class::SMP if fabric.configuration.entries.is_empty() => fabric.linked_owner(lid),
        _ => fabric.recipient(lid),
    }
}

/// Fills in the reply to a request that came in by `entry`. `None` if the agent ignores it.
pub(crate) fn answer(
    fabric: &mut Fabric,
    now: Time,
    entry: PortId,
    packet: &mut Packet,
) -> Option<Status> {
    let (class, base_version) = (packet.header().class(), packet.header().base_version());
    let key = packet.address.pkey.unwrap_or_else(|| fabric.management_key(fabric.origin));
    if !admits(fabric, now, entry, class, key) {
        return None;
    }

    match class {
        Class::SA if base_version != VERSION => {
            crate::ib::administrator::answer(fabric, entry, &mut packet.bytes)
        }
        _ if base_version != VERSION => compatible::answer(fabric, now, entry, &mut packet.bytes),
        Class::PERF => performance::answer(fabric, now, entry, packet),
        Class::SMP | Class::SMP_DIRECTED => subnet::answer(fabric, now, entry, &mut packet.bytes),
        _ => Some(Status::UNSUPPORTED),
    }
}

/// Only a full member of the management partition may manage another port.
fn admits(fabric: &mut Fabric, now: Time, entry: PortId, class: Class, key: u16) -> bool {
    let agent = fabric.topology.agent_of(entry);
    let is_local_smp = class.is_smp() && agent == fabric.origin;
    if key == FULL_MANAGEMENT_KEY || (key == LIMITED_MANAGEMENT_KEY && is_local_smp) {
        return true;
    }
    if class.is_smp() {
        let event = Event { code: Some(if agent == entry { 1 } else { 3 }), pkey: Some(key) };
        fabric.expect_event(now, agent, Counter::RcvConstraintErrors, event);
        fabric.counters[agent.index()].add(Counter::RcvConstraintErrors, 1);
        return false;
    }
    key == LIMITED_MANAGEMENT_KEY && fabric.management_key(agent) == LIMITED_MANAGEMENT_KEY
}

impl Fabric {
    pub(crate) fn manager(&self) -> PortId {
        self.opa.distant_manager.unwrap_or(self.origin)
    }

    /// Whether the switch at `port` lets the host there manage. A switch's port 0 always may.
    fn may_manage(&self, port: PortId) -> bool {
        let is_allowed = |end: PortId| {
            if end == self.origin { !self.opa.is_barred } else { end == self.manager() }
        };
        let near = self.topology.port(port);
        near.number == 0 || is_allowed(port) || near.peer.is_some_and(is_allowed)
    }

    /// The better key of the management partition that `port` holds.
    pub(crate) fn management_key(&self, port: PortId) -> u16 {
        let is_full = self.partition_keys(port).contains(&FULL_MANAGEMENT_KEY);
        if is_full { FULL_MANAGEMENT_KEY } else { LIMITED_MANAGEMENT_KEY }
    }
}

/// Writes a field that `wire` does not name, since only a manager needs it. `at` counts bits.
fn put(bytes: &mut [u8], (at, width): (usize, usize), value: u32) {
    for bit in 0..width {
        let (byte, mask) = ((at + bit) / 8, 0x80 >> ((at + bit) % 8));
        bytes[byte] = if value >> (width - 1 - bit) & 1 != 0 {
            bytes[byte] | mask
        } else {
            bytes[byte] & !mask
        };
    }
}

fn get(bytes: &[u8], (at, width): (usize, usize)) -> u32 {
    (at..at + width)
        .fold(0, |value, bit| value << 1 | u32::from(bytes[bit / 8] >> (7 - bit % 8) & 1))
}
