//! The local port, as its host's kernel knows it.

use fabwatch_model::{Guid, Lid, LinkRate, LinkState};
use fabwatch_wire::opa::FULL_MANAGEMENT_KEY;

use crate::fabric::Fabric;

pub(crate) const DEFAULT_PREFIX: u64 = 0xFE80 << 48;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LocalPort {
    pub(crate) is_omni_path: bool,
    pub(crate) guid: Guid,
    pub(crate) prefix: u64,
    /// This and the manager's are 0 until a manager has set them.
    pub(crate) lid: Lid,
    pub(crate) manager_lid: Lid,
    pub(crate) lmc: u8,
    pub(crate) runs_manager: bool,
    pub(crate) state: LinkState,
    pub(crate) rate: Option<LinkRate>,
    pub(crate) pkeys: [u16; 16],
}

impl LocalPort {
    pub(crate) fn of(fabric: &Fabric) -> Self {
        let port = fabric.topology.port(fabric.origin);
        let is_omni_path = fabric.is_omni_path();
        let lid = port.lid.filter(|_| fabric.is_configured || is_omni_path).unwrap_or(Lid(0));
        let state = port.state.unwrap_or(LinkState::Down);
        let ((manager_lid, prefix), pkeys) = if is_omni_path {
            // hfi1 gives the full key up with its link, since the next neighbour may not grant it.
            let is_lost = |key| key == FULL_MANAGEMENT_KEY && state == LinkState::Down;
            let keys = fabric.partition_keys(fabric.origin);
            (fabric.subnet_of(fabric.origin), keys.map(|key| if is_lost(key) { 0 } else { key }))
        } else {
            (
                (lid, DEFAULT_PREFIX),
                std::array::from_fn(|index| if index == 0 { 0xFFFF } else { 0 }),
            )
        };
        Self {
            is_omni_path,
            guid: port.guid,
            prefix,
            lid,
            manager_lid,
            lmc: port.lmc,
            runs_manager: port.runs_manager || fabric.has_outside_manager,
            state,
            rate: port.rate,
            pkeys,
        }
    }

    pub(crate) fn max_mad_len(&self) -> usize {
        if self.is_omni_path { 2048 } else { 256 }
    }

    /// Where the key that a packet came with is in the table, or else its partition's other key.
    pub(crate) fn index_of(&self, pkey: Option<u16>) -> u16 {
        let find = |wanted| (0..).zip(self.pkeys).find(|(_, held)| *held == wanted);
        let pkey = pkey.unwrap_or(0xFFFF);
        find(pkey).or_else(|| find(pkey ^ 0x8000)).map_or(0, |(index, _)| index)
    }
}
