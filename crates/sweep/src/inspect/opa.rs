//! Omni-Path's attributes for an inspection. Its sweep already has the causes of discards.

use fabwatch_mad::Request;
use fabwatch_model::PortId;
use fabwatch_wire::opa::smp::{self, CableInfo};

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
        Some(Request::opa_directed::<CableInfo>(&asking.path_to(*port)?, modifier))
    };
    // The reply ends with the bytes that were asked for, short of a whole attribute.
    asking.ask(ports, request, |_, reply| {
        let data = reply.get(smp::data_offset(reply.header().class())..)?;
        Some(data.get(..MODULE_CHUNK.into())?.to_vec())
    })
}
