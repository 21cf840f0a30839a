//! The attributes that describe a fabric. Fields that only a subnet manager needs are left out.

layout! {
    /// Who a node is. `local_port` is the port by which the request entered it, and `node_type` has
    /// [InfiniBand's codes](crate::ib::smp::NodeInfo::HOST).
    NodeInfo[44] {
        base_version, set_base_version: u8 = [0, 0, 8];
        class_version, set_class_version: u8 = [1, 0, 8];
        node_type, set_node_type: u8 = [2, 0, 8];
        port_count, set_port_count: u8 = [3, 0, 8];
        system_guid, set_system_guid: u64 = [8, 0, 64];
        node_guid, set_node_guid: u64 = [16, 0, 64];
        port_guid, set_port_guid: u64 = [24, 0, 64];
        partition_cap, set_partition_cap: u16 = [32, 0, 16];
        device_id, set_device_id: u16 = [34, 0, 16];
        revision, set_revision: u32 = [36, 0, 32];
        local_port, set_local_port: u8 = [40, 0, 8];
        vendor_id, set_vendor_id: u32 = [41, 0, 24];
    }
}

layout! {
    /// A switch's tables and limits. `port_state_change` is the subnet manager's to clear.
    SwitchInfo[84] {
        linear_fdb_cap, set_linear_fdb_cap: u32 = [0, 0, 32];
        multicast_fdb_cap, set_multicast_fdb_cap: u32 = [8, 0, 32];
        linear_fdb_top, set_linear_fdb_top: u32 = [12, 0, 32];
        multicast_fdb_top, set_multicast_fdb_top: u32 = [16, 0, 32];
        life_time, set_life_time: u8 = [67, 0, 5];
        port_state_change, set_port_state_change: u8 = [67, 5, 1];
        partition_enforcement_cap, set_partition_enforcement_cap: u16 = [70, 0, 16];
        routing_mode_supported, set_routing_mode_supported: u8 = [74, 0, 8];
        routing_mode_enabled, set_routing_mode_enabled: u8 = [75, 0, 8];
        enhanced_port0, set_enhanced_port0: u8 = [76, 4, 1];
        adaptive_routing_enabled, set_adaptive_routing_enabled: u8 = [78, 0, 1];
        adaptive_routing_paused, set_adaptive_routing_paused: u8 = [78, 1, 1];
        adaptive_routing_supported, set_adaptive_routing_supported: u8 = [81, 7, 1];
    }
}

layout! {
    /// A port's address, state, width and speed, and who is at the other end.
    ///
    /// On a switch's external port `lid` is the neighbour's. In a width, bit `n` stands for `n + 1`
    /// lanes. `width_active` is as the link trained; the two `downgrade_` widths are in use now.
    /// `state` has [InfiniBand's codes](crate::ib::smp::PortInfo::STATE_DOWN).
    PortInfo[242] {
        lid, set_lid: u32 = [0, 0, 32];
        vl_cap, set_vl_cap: u8 = [9, 3, 5];
        led_enabled, set_led_enabled: u8 = [17, 1, 1];
        sm_configuration_started, set_sm_configuration_started: u8 = [17, 2, 1];
        neighbor_normal, set_neighbor_normal: u8 = [17, 3, 1];
        offline_reason, set_offline_reason: u8 = [17, 4, 4];
        physical_state, set_physical_state: u8 = [19, 0, 4];
        state, set_state: u8 = [19, 4, 4];
        port_type, set_port_type: u8 = [20, 4, 4];
        m_key_protection, set_m_key_protection: u8 = [22, 0, 2];
        lmc, set_lmc: u8 = [22, 4, 4];
        master_sm_sl, set_master_sm_sl: u8 = [23, 3, 5];
        link_init_reason, set_link_init_reason: u8 = [24, 0, 4];
        operational_vls, set_operational_vls: u8 = [25, 3, 5];
        m_key_violations, set_m_key_violations: u16 = [30, 0, 16];
        p_key_violations, set_p_key_violations: u16 = [32, 0, 16];
        q_key_violations, set_q_key_violations: u16 = [34, 0, 16];
        neighbor_port, set_neighbor_port: u8 = [44, 0, 8];
        link_down_reason, set_link_down_reason: u8 = [45, 0, 8];
        neighbor_link_down_reason, set_neighbor_link_down_reason: u8 = [46, 0, 8];
        speed_supported, set_speed_supported: u16 = [48, 0, 16];
        speed_enabled, set_speed_enabled: u16 = [50, 0, 16];
        speed_active, set_speed_active: u16 = [52, 0, 16];
        width_supported, set_width_supported: u16 = [54, 0, 16];
        width_enabled, set_width_enabled: u16 = [56, 0, 16];
        width_active, set_width_active: u16 = [58, 0, 16];
        downgrade_supported, set_downgrade_supported: u16 = [60, 0, 16];
        downgrade_enabled, set_downgrade_enabled: u16 = [62, 0, 16];
        downgrade_tx_active, set_downgrade_tx_active: u16 = [64, 0, 16];
        downgrade_rx_active, set_downgrade_rx_active: u16 = [66, 0, 16];
        master_sm_lid, set_master_sm_lid: u32 = [108, 0, 32];
        subnet_prefix, set_subnet_prefix: u64 = [120, 0, 64];
        neighbor_guid, set_neighbor_guid: u64 = [208, 0, 64];
        is_sm, set_is_sm: u8 = [219, 6, 1];
        management_allowed, set_management_allowed: u8 = [236, 4, 1];
        neighbor_unauthenticated, set_neighbor_unauthenticated: u8 = [236, 5, 1];
        neighbor_type, set_neighbor_type: u8 = [236, 6, 2];
        mtu_cap, set_mtu_cap: u8 = [237, 4, 4];
        response_time, set_response_time: u8 = [238, 3, 5];
        local_port, set_local_port: u8 = [239, 0, 8];
    }
    secret { m_key, set_m_key = [112, 0, 64]; }
}

impl PortInfo {
    /// The `neighbor_type` of a switch; an adapter's is 0.
    pub const NEIGHBOR_SWITCH: u8 = 1;
    /// The `port_type` of a cage for a QSFP module, which alone has [`CableInfo`].
    pub const TYPE_QSFP: u8 = 4;

    /// The code of the largest packet on virtual lane `vl`, of which there are 32: 1 for 256 bytes
    /// up to 7 for 10,240, and 0 for a lane that is not in use.
    pub fn neighbor_mtu(&self, vl: u8) -> u8 {
        self.0[128 + usize::from(vl % 32 / 2)] >> (4 - vl % 2 * 4) & 0x0F
    }

    /// Sets [`Self::neighbor_mtu`].
    pub fn set_neighbor_mtu(&mut self, vl: u8, code: u8) -> &mut Self {
        let (byte, bit) = (128 + usize::from(vl % 32 / 2), usize::from(vl % 2 * 4));
        crate::layout::write_bits(&mut self.0, byte, bit, 4, code.into());
        self
    }
}

layout! {
    /// The part of a [`PortInfo`] that changes by itself. One MAD holds a whole switch's.
    PortStateInfo[8] {
        led_enabled, set_led_enabled: u8 = [1, 1, 1];
        sm_configuration_started, set_sm_configuration_started: u8 = [1, 2, 1];
        neighbor_normal, set_neighbor_normal: u8 = [1, 3, 1];
        offline_reason, set_offline_reason: u8 = [1, 4, 4];
        physical_state, set_physical_state: u8 = [3, 0, 4];
        state, set_state: u8 = [3, 4, 4];
        downgrade_tx_active, set_downgrade_tx_active: u16 = [4, 0, 16];
        downgrade_rx_active, set_downgrade_rx_active: u16 = [6, 0, 16];
    }
}

layout! {
    /// Up to 64 bytes of the memory in a cable's module, laid out as in SFF-8636.
    CableInfo[64] {}
}

impl CableInfo {
    /// The modifier that asks for `len` bytes, 1 to 64, from `address` below 4,096. They may not
    /// cross a multiple of 128.
    pub fn modifier(port: u8, address: u16, len: u8) -> u32 {
        u32::from(address & 0xFFF) << 19
            | u32::from(len.wrapping_sub(1) & 0x3F) << 13
            | u32::from(port)
    }
}

layout! {
    /// The exit ports for 64 LIDs, one byte each; 0xFF where there is no route.
    LinearForwardingTable[64] {}
}

layout! {
    /// The head of one of the requests that an SMP can bundle. `words` of 8 bytes follow it, in the
    /// request too. The SMP's modifier is the number of them.
    Aggregate[8] {
        attribute_id, set_attribute_id: u16 = [0, 0, 16];
        error, set_error: u8 = [2, 0, 1];
        words, set_words: u8 = [3, 1, 7];
        modifier, set_modifier: u32 = [4, 0, 32];
    }
}

layout! {
    /// The exit ports of 8 multicast LIDs, 64 bits each. Bits 23 and 22 of the modifier choose
    /// which 64 ports.
    MulticastForwardingTable[64] {}
}

layout! {
    /// A fabric manager, with [InfiniBand's states](crate::ib::smp::SmInfo::MASTER). Its key has no field.
    SmInfo[26] {
        guid, set_guid: u64 = [0, 0, 64];
        priority, set_priority: u8 = [24, 0, 4];
        state, set_state: u8 = [25, 4, 4];
    }
}
