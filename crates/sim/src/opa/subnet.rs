//! The subnet management agent.

use crate::configuration::Hang;
use fabwatch_model::PortId;
use fabwatch_wire::opa::smp::{
    self, Aggregate, CableInfo, NodeDescription, NodeInfo, PortInfo, PortStateInfo, SmInfo,
    SmpAttribute, SmpHeader, SwitchInfo,
};
use fabwatch_wire::opa::{MAX_MAD_LEN, VERSION};
use fabwatch_wire::{AttributeId, Layout, MadHeader, Method, Status, ib};

use super::{get, put};
use crate::counters::Time;
use crate::fabric::Fabric;

pub(super) type SwitchSetting = [u8; SwitchInfo::LEN];

/// In a modifier: every port from the first on, and that the manager begins to configure them.
const ALL_PORTS: u32 = 0x100;
const BEGINS_CONFIGURATION: u32 = 0x200;
const MAX_SEGMENTS: u32 = 117;
const USUAL_LINEAR_CAP: u32 = 0xC000;

/// One attribute of a request: the whole of it, or a segment of an aggregate.
pub(super) struct Request<'a> {
    pub(super) entry: PortId,
    pub(super) is_set: bool,
    pub(super) attribute: AttributeId,
    pub(super) modifier: u32,
    /// All the room that there is. It is zero for a Get.
    pub(super) data: &'a mut [u8],
}

pub(super) fn answer(
    fabric: &mut Fabric,
    now: Time,
    entry: PortId,
    mad: &mut Vec<u8>,
) -> Option<Status> {
    let header = MadHeader::parse(mad).ok()?.clone();
    if fabric.m_key != 0 && SmpHeader::parse(mad).ok()?.m_key() != fabric.m_key {
        return None;
    }
    let (start, attribute) = (smp::data_offset(header.class()), header.attribute_id());
    if attribute == SmInfo::ID && fabric.manager_at(entry).is_hung == Some(Hang::Whole) {
        return None;
    }
    let is_set = header.method() == Method::SET;
    if !is_set && attribute != Aggregate::ID {
        mad.truncate(start);
    }
    mad.resize(MAX_MAD_LEN, 0);
    let request =
        Request { entry, is_set, attribute, modifier: header.modifier(), data: &mut mad[start..] };
    let (status, len) = match header.method() {
        _ if header.class_version() != VERSION => (Status::BAD_VERSION, 0),
        Method::GET | Method::SET if attribute == Aggregate::ID => aggregate(fabric, now, request),
        Method::GET | Method::SET => {
            serve(fabric, now, request).map_or_else(|refusal| (refusal, 0), |len| (Status::OK, len))
        }
        _ => (Status::BAD_METHOD, 0),
    };
    mad.truncate((start + len).next_multiple_of(8));
    Some(status)
}

/// It stops at the first segment that fails, and marks it.
fn aggregate(fabric: &mut Fabric, now: Time, request: Request<'_>) -> (Status, usize) {
    let (count, mut done) = (request.modifier & 0xFF, 0);
    if !(1..=MAX_SEGMENTS).contains(&count) {
        return (Status::BAD_VALUE, 0);
    }
    for _ in 0..count {
        let split = request.data[done..].split_at_mut_checked(Aggregate::LEN);
        let Some((Ok(head), rest)) = split.map(|(head, rest)| (Aggregate::parse_mut(head), rest))
        else {
            return (Status::BAD_VALUE, done);
        };
        let Some(data) = rest.get_mut(..usize::from(head.words()) * 8) else {
            return (Status::BAD_VALUE, done);
        };
        done += Aggregate::LEN + data.len();
        if !request.is_set {
            data.fill(0);
        }
        let (attribute, modifier) = (AttributeId(head.attribute_id()), head.modifier());
        let segment =
            Request { entry: request.entry, is_set: request.is_set, attribute, modifier, data };
        if let Err(refusal) = serve(fabric, now, segment) {
            head.set_error(1);
            return (refusal, done);
        }
    }
    (Status::OK, done)
}

/// Gives the length of the answer.
fn serve(fabric: &mut Fabric, now: Time, mut request: Request<'_>) -> Result<usize, Status> {
    let node = fabric.topology.node_of(request.entry);
    match (request.attribute, request.is_set) {
        (NodeDescription::ID | NodeInfo::ID, false) if request.modifier != 0 => {
            Err(Status::BAD_VALUE)
        }
        (NodeDescription::ID, false) => {
            let text = node.description.as_deref().unwrap_or_default();
            request.reply(0, NodeDescription::new(text.as_bytes()).as_bytes())
        }
        (NodeInfo::ID, false) => request.reply(0, node_info(fabric, request.entry).as_bytes()),
        (SwitchInfo::ID, _) if node.is_switch() => switch_info(fabric, &mut request),
        (PortInfo::ID | PortStateInfo::ID, _) => ports(fabric, now, &mut request),
        (SmInfo::ID, false) if fabric.topology.port(request.entry).runs_manager => {
            let (guid, priority, state) =
                fabric.manager_info(request.entry).ok_or(Status::UNSUPPORTED)?;
            request.reply(
                0,
                SmInfo::default().set_guid(guid).set_priority(priority).set_state(state).as_bytes(),
            )
        }
        (CableInfo::ID, false) => cable_info(fabric, &mut request),
        _ => fabric.table(&mut request),
    }
}

impl Request<'_> {
    /// Puts `bytes` at `at`, and gives their end.
    pub(super) fn reply(&mut self, at: usize, bytes: &[u8]) -> Result<usize, Status> {
        let room = self.data.get_mut(at..at + bytes.len()).ok_or(Status::BAD_VALUE)?;
        room.copy_from_slice(bytes);
        Ok(at + bytes.len())
    }

    pub(super) fn given(&self, at: usize, len: usize) -> Result<&[u8], Status> {
        self.data.get(at..at + len).ok_or(Status::BAD_VALUE)
    }

    /// The port with this number on a switch. An adapter answers for the one that was entered.
    pub(super) fn port(&self, fabric: &Fabric, number: u32) -> Result<PortId, Status> {
        let node = fabric.topology.node_of(self.entry);
        let numbered = number.try_into().ok().and_then(|number| node.port(number));
        if node.is_switch() { numbered.ok_or(Status::BAD_VALUE) } else { Ok(self.entry) }
    }

    /// The ports that the modifier names, each with the place of its block.
    pub(super) fn ports(&self, fabric: &Fabric) -> Result<Vec<(usize, PortId)>, Status> {
        let node = fabric.topology.node_of(self.entry);
        let (first, count) = (self.modifier & 0xFF, self.modifier >> 24);
        if count == 0 || (count > 1 && !node.is_switch()) {
            return Err(Status::BAD_VALUE);
        }
        let is_for_all = self.is_set && self.modifier & ALL_PORTS != 0 && node.is_switch();
        let end = (first + count).max(if is_for_all { u32::from(node.port_count) + 1 } else { 0 });
        let block = |number: u32| ((number - first) % count) as usize;
        (first..end).map(|number| Ok((block(number), self.port(fabric, number)?))).collect()
    }
}

fn node_info(fabric: &Fabric, entry: PortId) -> NodeInfo {
    let (topology, mut info) = (&fabric.topology, NodeInfo::default());
    let node = topology.node_of(entry);
    let (node_type, partitions) = if node.is_switch() {
        (ib::smp::NodeInfo::SWITCH, 32)
    } else {
        (ib::smp::NodeInfo::HOST, 16)
    };
    info.set_base_version(VERSION)
        .set_class_version(VERSION)
        .set_node_type(node_type)
        .set_port_count(node.port_count)
        .set_system_guid(node.system_guid.0)
        .set_node_guid(node.guid.0)
        .set_port_guid(topology.port(topology.agent_of(entry)).guid.0)
        .set_partition_cap(partitions)
        .set_device_id(node.device_id)
        .set_local_port(topology.port(entry).number)
        .set_vendor_id(node.vendor_id);
    info
}

fn switch_info(fabric: &mut Fabric, request: &mut Request<'_>) -> Result<usize, Status> {
    const PORT_STATE_CHANGE: (usize, usize) = (67 * 8 + 5, 1);
    let node = fabric.topology.port(request.entry).node;
    if request.is_set {
        let new: SwitchSetting =
            request.given(0, SwitchInfo::LEN)?.try_into().map_err(|_| Status::BAD_VALUE)?;
        // Writing 1 clears it.
        if get(&new, PORT_STATE_CHANGE) != 0 {
            fabric.opa.changed.remove(&node);
        }
        fabric.opa.settings.switches.insert(node, new);
    }
    let set = fabric.opa.settings.switches.get(&node).copied();
    let mut setting = set.unwrap_or([0; _]);
    put(&mut setting, PORT_STATE_CHANGE, fabric.opa.changed.contains(&node).into());
    let info = SwitchInfo::parse_mut(&mut setting).map_err(|_| Status::BAD_VALUE)?;
    if set.is_none() {
        let is_adaptive = fabric.behaviours[node.index()].routes_adaptively;
        info.set_linear_fdb_top(fabric.top_lid())
            .set_adaptive_routing_supported(is_adaptive.into())
            .set_adaptive_routing_enabled(is_adaptive.into());
    }
    info.set_linear_fdb_cap(USUAL_LINEAR_CAP.max(info.linear_fdb_top().saturating_add(1)))
        .set_multicast_fdb_cap(8192)
        .set_partition_enforcement_cap(32)
        .set_routing_mode_supported(1)
        .set_routing_mode_enabled(1)
        .set_enhanced_port0(1);
    request.reply(0, &setting)
}

fn ports(fabric: &mut Fabric, now: Time, request: &mut Request<'_>) -> Result<usize, Status> {
    let is_whole = request.attribute == PortInfo::ID;
    let (len, stride) = if is_whole { (PortInfo::LEN, PortInfo::STRIDE) } else { (8, 8) };
    let ports = request.ports(fabric)?;
    let count = (request.modifier >> 24) as usize;
    request.given((count - 1) * stride, len)?;
    for (block, port) in ports.iter().copied() {
        if request.modifier & BEGINS_CONFIGURATION != 0 {
            fabric.begin_configuration(port);
        }
        match (request.is_set, request.given(block * stride, len)?) {
            (false, _) => {}
            (true, given) => match given.try_into() {
                Ok(setting) => fabric.set_port_info(now, port, setting)?,
                Err(_) => fabric.order_state(now, port, given[3] & 0xF)?,
            },
        }
    }
    ports.into_iter().take(count).try_fold(0, |_, (block, port)| {
        if is_whole {
            request.reply(block * stride, &fabric.port_info(request.entry, port))
        } else {
            request.reply(block * stride, &fabric.port_state_info(port))
        }
    })
}

fn cable_info(fabric: &Fabric, request: &mut Request<'_>) -> Result<usize, Status> {
    let address = (request.modifier >> 19 & 0xFFF) as usize;
    let len = (request.modifier >> 13 & 0x3F) as usize + 1;
    let memory = fabric.module_memory(request.port(fabric, request.modifier & 0xFF)?);
    let memory = memory.filter(|_| address % 128 + len <= 128).ok_or(Status::BAD_VALUE)?;
    request.reply(0, memory.get(address..address + len).unwrap_or(&[0; 64][..len]))
}
