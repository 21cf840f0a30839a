//! Omni-Path's attributes for an inspection. Its sweep already has the causes of discards.

use fabwatch_mad::Request;
use fabwatch_model::{Lid, NodeId, PortId, Routing};
use fabwatch_wire::Layout;
use fabwatch_wire::opa::smp::{self, CableInfo, LinearForwardingTable, SwitchInfo};

use super::{Asking, MODULE_CHUNK};
use crate::SweepError;

pub(super) fn module_memory(
    asking: &Asking<'_>,
    ports: &[PortId],
    address: u16,
) -> Result<Vec<Option<Vec<u8>>>, SweepError> {
    let request = |port: &PortId| {
        let modifier =
            CableInfo::modifier(asking.topology.port(*port).number, address, MODULE_CHUNK);
        Some(Request::opa_directed::<CableInfo>(&(asking.path_to)(*port)?, modifier))
    };
    // The reply ends with the bytes that were asked for, short of a whole attribute.
    asking.ask(ports, request, |_, reply| {
        let data = reply.get(smp::data_offset(reply.header().class())..)?;
        Some(data.get(..MODULE_CHUNK.into())?.to_vec())
    })
}

pub(super) fn routings(
    asking: &Asking<'_>,
    switches: &[NodeId],
) -> Result<Vec<Option<Routing>>, SweepError> {
    let request = |switch: &NodeId| {
        Some(Request::opa_directed::<SwitchInfo>(&asking.path_to_switch(*switch)?, 0))
    };
    asking.ask(switches, request, |_, reply| {
        let info: &SwitchInfo = smp::attribute(reply, 0).ok()?;
        let is_adaptive =
            info.adaptive_routing_enabled() != 0 && info.adaptive_routing_paused() == 0;
        Some(Routing { top: Some(Lid(info.linear_fdb_top())), is_adaptive: Some(is_adaptive) })
    })
}

pub(super) fn blocks(
    asking: &Asking<'_>,
    blocks: &[(NodeId, u32)],
) -> Result<Vec<Option<[u8; 64]>>, SweepError> {
    let request = |(switch, block): &(NodeId, u32)| {
        Some(Request::opa_directed::<LinearForwardingTable>(
            &asking.path_to_switch(*switch)?,
            smp::blocks(*block, 1),
        ))
    };
    asking.ask(blocks, request, |_, reply| {
        smp::attribute::<LinearForwardingTable>(reply, 0).ok()?.as_bytes().try_into().ok()
    })
}
