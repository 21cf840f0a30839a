//! Subnet management packets (SMPs) and the attributes that describe a fabric.

pub use super::configuration::*;
use super::{DATA_OFFSET, DirectedPath, MAD_LEN, PathTooLong, attribute_ids, mad_parts};
use crate::{AttributeId, Class, Layout, MadHeader, Method};

/// An attribute of the subnet management class.
pub trait SmpAttribute: Layout {
    /// Its number.
    const ID: AttributeId;
}

attribute_ids!(SmpAttribute {
    NodeDescription = 0x10,
    NodeInfo = 0x11,
    SwitchInfo = 0x12,
    PortInfo = 0x15,
    PKeyTable = 0x16,
    SlToVlTable = 0x17,
    VlArbitrationTable = 0x18,
    LinearForwardingTable = 0x19,
    MulticastForwardingTable = 0x1B,
    SmInfo = 0x20,
    MlnxAdaptiveRoutingInfo = 0xFF20,
    MlnxCableInfo = 0xFF60,
    MlnxExtPortInfo = 0xFF90,
});

layout! {
    /// A whole SMP. The hop and `dr_` fields mean something only on a directed route.
    Smp[MAD_LEN] {
        hop_pointer, set_hop_pointer: u8 = [6, 0, 8];
        hop_count, set_hop_count: u8 = [7, 0, 8];
        dr_slid, set_dr_slid: u16 = [32, 0, 16];
        dr_dlid, set_dr_dlid: u16 = [34, 0, 16];
    }
    secret { m_key, set_m_key = [24, 0, 64]; }
}

mad_parts!(Smp, SmpAttribute, DATA_OFFSET, 64);

/// Where the exit port of the first hop is; the byte before it is unused.
const FIRST_HOP: usize = 129;

impl Smp {
    /// The class version of SMPs.
    pub const VERSION: u8 = 1;

    /// A Get of `A`, to be routed by LID.
    pub fn get<A: SmpAttribute>(modifier: u32) -> Self {
        Self::new_get(Class::SMP, A::ID, modifier)
    }

    /// A Get of `A` from the node at the end of `path`.
    pub fn get_directed<A: SmpAttribute>(path: &DirectedPath, modifier: u32) -> Self {
        let mut smp = Self::new_get(Class::SMP_DIRECTED, A::ID, modifier);
        smp.set_hop_count(path.hops()).set_dr_slid(0xFFFF).set_dr_dlid(0xFFFF);
        smp.0[FIRST_HOP..][..path.exits().len()].copy_from_slice(path.exits());
        smp
    }

    /// The route of a directed-route SMP.
    pub fn path(&self) -> Result<DirectedPath, PathTooLong> {
        let exits = self.0[FIRST_HOP..].get(..self.hop_count().into());
        DirectedPath::new(exits.ok_or(PathTooLong)?)
    }

    fn new_get(class: Class, attribute: AttributeId, modifier: u32) -> Self {
        let mut smp = Self::default();
        *smp.header_mut() = MadHeader::new(class, Self::VERSION, Method::GET, attribute);
        smp.header_mut().set_modifier(modifier);
        smp
    }
}

layout! {
    /// A node's name, chosen by whoever owns the node: untrusted bytes.
    NodeDescription[64] {}
}

impl NodeDescription {
    /// A description of the first 64 bytes of `text`.
    pub fn new(text: &[u8]) -> Self {
        let mut description = Self::default();
        for (to, from) in description.0.iter_mut().zip(text) {
            *to = *from;
        }
        description
    }

    /// The bytes before the first zero, or all 64. They need not be UTF-8.
    pub fn text(&self) -> &[u8] {
        self.0.split(|byte| *byte == 0).next().unwrap_or_default()
    }
}

layout! {
    /// Who a node is. `local_port` is the port by which the request entered it.
    NodeInfo[40] {
        base_version, set_base_version: u8 = [0, 0, 8];
        class_version, set_class_version: u8 = [1, 0, 8];
        node_type, set_node_type: u8 = [2, 0, 8];
        port_count, set_port_count: u8 = [3, 0, 8];
        system_guid, set_system_guid: u64 = [4, 0, 64];
        node_guid, set_node_guid: u64 = [12, 0, 64];
        port_guid, set_port_guid: u64 = [20, 0, 64];
        partition_cap, set_partition_cap: u16 = [28, 0, 16];
        device_id, set_device_id: u16 = [30, 0, 16];
        revision, set_revision: u32 = [32, 0, 32];
        local_port, set_local_port: u8 = [36, 0, 8];
        vendor_id, set_vendor_id: u32 = [37, 0, 24];
    }
}

impl NodeInfo {
    /// The `node_type` of a channel adapter.
    pub const HOST: u8 = 1;
    /// The `node_type` of a switch.
    pub const SWITCH: u8 = 2;
    /// The `node_type` of a router.
    pub const ROUTER: u8 = 3;
}

layout! {
    /// A switch's tables and limits. `port_state_change` is the subnet manager's to clear.
    SwitchInfo[64] {
        linear_fdb_cap, set_linear_fdb_cap: u16 = [0, 0, 16];
        random_fdb_cap, set_random_fdb_cap: u16 = [2, 0, 16];
        multicast_fdb_cap, set_multicast_fdb_cap: u16 = [4, 0, 16];
        linear_fdb_top, set_linear_fdb_top: u16 = [6, 0, 16];
        default_port, set_default_port: u8 = [8, 0, 8];
        default_multicast_primary_port, set_default_multicast_primary_port: u8 = [9, 0, 8];
        default_multicast_other_port, set_default_multicast_other_port: u8 = [10, 0, 8];
        life_time, set_life_time: u8 = [11, 0, 5];
        port_state_change, set_port_state_change: u8 = [11, 5, 1];
        optimized_sl_to_vl, set_optimized_sl_to_vl: u8 = [11, 6, 2];
        lids_per_port, set_lids_per_port: u16 = [12, 0, 16];
        partition_enforcement_cap, set_partition_enforcement_cap: u16 = [14, 0, 16];
        inbound_enforcement_cap, set_inbound_enforcement_cap: u8 = [16, 0, 1];
        outbound_enforcement_cap, set_outbound_enforcement_cap: u8 = [16, 1, 1];
        filter_raw_inbound_cap, set_filter_raw_inbound_cap: u8 = [16, 2, 1];
        filter_raw_outbound_cap, set_filter_raw_outbound_cap: u8 = [16, 3, 1];
        enhanced_port0, set_enhanced_port0: u8 = [16, 4, 1];
        multicast_fdb_top, set_multicast_fdb_top: u16 = [18, 0, 16];
    }
}

layout! {
    /// A port's address, state, width and speed. The modifier is the port's number.
    ///
    /// On a switch, the LID and both capability masks are those of port 0.
    PortInfo[64] {
        gid_prefix, set_gid_prefix: u64 = [8, 0, 64];
        lid, set_lid: u16 = [16, 0, 16];
        master_sm_lid, set_master_sm_lid: u16 = [18, 0, 16];
        capability_mask, set_capability_mask: u32 = [20, 0, 32];
        local_port, set_local_port: u8 = [28, 0, 8];
        width_enabled, set_width_enabled: u8 = [29, 0, 8];
        width_supported, set_width_supported: u8 = [30, 0, 8];
        width_active, set_width_active: u8 = [31, 0, 8];
        speed_supported, set_speed_supported: u8 = [32, 0, 4];
        state, set_state: u8 = [32, 4, 4];
        physical_state, set_physical_state: u8 = [33, 0, 4];
        link_down_default_state, set_link_down_default_state: u8 = [33, 4, 4];
        m_key_protection, set_m_key_protection: u8 = [34, 0, 2];
        lmc, set_lmc: u8 = [34, 5, 3];
        speed_active, set_speed_active: u8 = [35, 0, 4];
        speed_enabled, set_speed_enabled: u8 = [35, 4, 4];
        neighbor_mtu, set_neighbor_mtu: u8 = [36, 0, 4];
        master_sm_sl, set_master_sm_sl: u8 = [36, 4, 4];
        vl_cap, set_vl_cap: u8 = [37, 0, 4];
        mtu_cap, set_mtu_cap: u8 = [41, 4, 4];
        head_of_queue_life, set_head_of_queue_life: u8 = [42, 3, 5];
        operational_vls, set_operational_vls: u8 = [43, 0, 4];
        enforces_inbound, set_enforces_inbound: u8 = [43, 4, 1];
        enforces_outbound, set_enforces_outbound: u8 = [43, 5, 1];
        m_key_violations, set_m_key_violations: u16 = [44, 0, 16];
        p_key_violations, set_p_key_violations: u16 = [46, 0, 16];
        q_key_violations, set_q_key_violations: u16 = [48, 0, 16];
        speed_ext2_active, set_speed_ext2_active: u8 = [56, 1, 2];
        speed_ext2_supported, set_speed_ext2_supported: u8 = [56, 3, 2];
        speed_ext2_enabled, set_speed_ext2_enabled: u8 = [56, 5, 3];
        capability_mask2, set_capability_mask2: u16 = [60, 0, 16];
        speed_ext_active, set_speed_ext_active: u8 = [62, 0, 4];
        speed_ext_supported, set_speed_ext_supported: u8 = [62, 4, 4];
        speed_ext_enabled, set_speed_ext_enabled: u8 = [63, 3, 5];
    }
    secret { m_key, set_m_key = [0, 0, 64]; }
}

impl PortInfo {
    /// In the modifier: the asker understands extended speeds, which a switch may else withhold.
    pub const MODIFIER_EXTENDED_SPEEDS: u32 = 1 << 31;

    /// In `capability_mask`: a subnet manager runs on this port.
    pub const CAP_IS_SM: u32 = 1 << 1;
    /// In `capability_mask`: this device has no queue pair 0; another one carries its SMPs.
    pub const CAP_SM_DISABLED: u32 = 1 << 10;
    /// In `capability_mask`: the `speed_ext` fields are valid.
    pub const CAP_EXTENDED_SPEEDS: u32 = 1 << 14;
    /// In `capability_mask`: `capability_mask2` is valid.
    pub const CAP_MASK2: u32 = 1 << 15;
    /// In `capability_mask2`: the `speed_ext2` fields are valid.
    pub const CAP2_EXTENDED_SPEEDS2: u16 = 1 << 11;

    /// The `state` of a port without a link.
    pub const STATE_DOWN: u8 = 1;
    /// The `state` of a link that waits for a subnet manager.
    pub const STATE_INITIALIZE: u8 = 2;
    /// The `state` of a link that a subnet manager has half configured.
    pub const STATE_ARMED: u8 = 3;
    /// The `state` of a link that carries data.
    pub const STATE_ACTIVE: u8 = 4;

    /// The `physical_state` of a port that looks for a peer.
    pub const PHYSICAL_POLLING: u8 = 2;
    /// The `physical_state` of a trained link.
    pub const PHYSICAL_LINK_UP: u8 = 5;
    /// The `physical_state` of a link that is retraining.
    pub const PHYSICAL_ERROR_RECOVERY: u8 = 6;

    /// The `speed_ext_enabled` that turns every extended speed off.
    pub const SPEED_EXT_DISABLED: u8 = 30;
}

layout! {
    /// Mellanox's addition to [`PortInfo`], which alone tells FDR10 from QDR.
    MlnxExtPortInfo[64] {
        speed_supported, set_speed_supported: u8 = [7, 0, 8];
        speed_enabled, set_speed_enabled: u8 = [11, 0, 8];
        speed_active, set_speed_active: u8 = [15, 0, 8];
    }
}

impl MlnxExtPortInfo {
    /// FDR10's bit in the three speed fields.
    pub const FDR10: u8 = 1;
}

layout! {
    /// The exit ports for 64 LIDs. The modifier is the first LID divided by 64.
    LinearForwardingTable[64] {}
}

impl LinearForwardingTable {
    /// The exit of a LID that has no route.
    pub const NO_ROUTE: u8 = 0xFF;

    /// A block with these exits.
    pub fn new(exits: [u8; 64]) -> Self {
        Self(exits)
    }

    /// Each LID's exit port.
    pub fn exits(&self) -> &[u8; 64] {
        &self.0
    }
}

layout! {
    /// Whether a Mellanox switch may choose other exits than its forwarding table's.
    MlnxAdaptiveRoutingInfo[64] {
        enabled, set_enabled: u8 = [3, 7, 1];
    }
}

layout! {
    /// Mellanox's window on the memory of the module in a port, whose number is the modifier. A Get
    /// fills in these fields, and may not cross a multiple of 128.
    MlnxCableInfo[64] {
        i2c_address, set_i2c_address: u8 = [0, 0, 8];
        page, set_page: u8 = [1, 0, 8];
        address, set_address: u16 = [2, 0, 16];
        size, set_size: u16 = [6, 0, 16];
    }
}

impl MlnxCableInfo {
    /// The `i2c_address` of a QSFP's or an OSFP's memory.
    pub const MODULE: u8 = 0x50;
    /// The largest `size`.
    pub const MAX_SIZE: u16 = 48;

    /// The memory, of which the first `size` bytes are valid.
    pub fn data(&self) -> &[u8] {
        &self.0[16..]
    }

    /// The same, for writing.
    pub fn data_mut(&mut self) -> &mut [u8] {
        &mut self.0[16..]
    }
}
