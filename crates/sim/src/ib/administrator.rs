//! As much of a subnet administrator as infiniband-diags and fabwatch need: paths and broadcast groups.

use fabwatch_model::{Lid, PortId};
use fabwatch_wire::ib::sa::{McMemberRecord, PathRecord, RECORD_OFFSET, SaAttribute, SaMad};
use fabwatch_wire::ib::{ClassPortInfo, MAD_LEN};
use fabwatch_wire::{Layout, Method, Status};

use crate::fabric::Fabric;
use crate::local::DEFAULT_PREFIX;

const GET_TABLE: Method = Method(0x12);
const NO_RECORDS: Status = Status(0x0300);
const BY_DESTINATION_GID: u64 = 0x04;
const BY_DESTINATION_LID: u64 = 0x10;
/// RMPP's version, its type for data, and the flag that makes it count.
const AS_TRANSFER: [u8; 3] = [1, 1, 1];

/// Only the port of the simulated manager has one.
pub(crate) fn answer(fabric: &mut Fabric, entry: PortId, bytes: &mut Vec<u8>) -> Option<Status> {
    if !fabric.topology.port(entry).runs_manager {
        return Some(Status::UNSUPPORTED);
    }
    if fabric.manager_at(entry).is_hung.is_some() {
        return None;
    }
    let mad = SaMad::parse_mut(bytes).ok()?;
    let (method, mask) = (mad.header().method(), mad.component_mask());
    match (method, mad.header().attribute_id()) {
        (Method::GET, <ClassPortInfo as SaAttribute>::ID) => {
            mad.attribute_mut::<ClassPortInfo>()
                .set_base_version(1)
                .set_class_version(SaMad::VERSION);
            return Some(Status::OK);
        }
        (Method::GET, McMemberRecord::ID) => {
            let (group, (mtu, rate)) =
                (mad.attribute_mut::<McMemberRecord>(), fabric.configuration.broadcast);
            let is_default = *group == McMemberRecord::broadcast(0xFFFF);
            group.set_pkey(0xFFFF).set_mtu(mtu).set_rate(rate);
            return Some(if is_default { Status::OK } else { NO_RECORDS });
        }
        (Method::GET, PathRecord::ID) if mask == PathRecord::BY_LIDS => {
            mad.attribute_mut::<PathRecord>().set_pkey(0xFFFF).set_sl(0);
            return Some(Status::OK);
        }
        _ => {}
    }
    if mad.header().attribute_id() != PathRecord::ID || ![Method::GET, GET_TABLE].contains(&method)
    {
        return Some(Status::UNSUPPORTED);
    }
    mad.set_record_stride(8);
    let pattern = mad.attribute::<PathRecord>().clone();
    let agents: Vec<PortId> = fabric.topology.agents().collect();
    let paths = agents.into_iter().filter_map(|agent| path(fabric, agent)).filter(|path| {
        (mask & BY_DESTINATION_GID == 0 || path.destination_guid() == pattern.destination_guid())
            && (mask & BY_DESTINATION_LID == 0
                || path.destination_lid() == pattern.destination_lid())
    });
    bytes.truncate(RECORD_OFFSET);
    let wanted = if method == GET_TABLE { usize::MAX } else { 1 };
    for path in paths.take(wanted) {
        bytes.extend_from_slice(path.as_bytes());
    }
    if method == GET_TABLE {
        bytes[24..27].copy_from_slice(&AS_TRANSFER);
        return Some(Status::OK);
    }
    let status = if bytes.len() == RECORD_OFFSET { NO_RECORDS } else { Status::OK };
    bytes.resize(MAD_LEN, 0);
    Some(status)
}

fn path(fabric: &mut Fabric, to: PortId) -> Option<PathRecord> {
    let [source, destination] = [fabric.origin, to].map(|port| *fabric.topology.port(port));
    fabric.owner(destination.lid?)?;
    let short = |lid: Option<Lid>| lid?.0.try_into().ok();
    let mut path = PathRecord::default();
    path.set_source_prefix(DEFAULT_PREFIX)
        .set_source_guid(source.guid.0)
        .set_source_lid(short(source.lid)?)
        .set_destination_prefix(DEFAULT_PREFIX)
        .set_destination_guid(destination.guid.0)
        .set_destination_lid(short(destination.lid)?)
        .set_pkey(0xFFFF);
    Some(path)
}
