layout! {
    /// The first event of each of seven kinds since its record was cleared.
    ///
    /// A record holds one only if its `_status` is 1. Some fields overlap, and the code says which
    /// apply: a receive error's first flit is a marker for code 13; a relay error has `relay_sc` and
    /// `relay_dlid` for code 0, `relay_egress_port` and `relay_dlid` for 2, and `relay_egress_port`
    /// and `relay_egress_sc` for 3.
    ErrorInfo[72] {
        port, set_port: u8 = [0, 0, 8];
        rcv_status, set_rcv_status: u8 = [8, 0, 1];
        rcv_code, set_rcv_code: u8 = [8, 4, 4];
        rcv_flit1, set_rcv_flit1: u64 = [9, 0, 64];
        rcv_flit2, set_rcv_flit2: u64 = [17, 0, 64];
        rcv_marker_bit, set_rcv_marker_bit: u8 = [17, 0, 1];
        rcv_flit1_bit, set_rcv_flit1_bit: u8 = [25, 0, 1];
        rcv_flit2_bit, set_rcv_flit2_bit: u8 = [25, 1, 1];
        overrun_status, set_overrun_status: u8 = [32, 0, 1];
        overrun_sc, set_overrun_sc: u8 = [32, 1, 5];
        xmit_constraint_status, set_xmit_constraint_status: u8 = [40, 0, 1];
        xmit_constraint_pkey, set_xmit_constraint_pkey: u16 = [42, 0, 16];
        xmit_constraint_slid, set_xmit_constraint_slid: u32 = [44, 0, 32];
        rcv_constraint_status, set_rcv_constraint_status: u8 = [48, 0, 1];
        rcv_constraint_code, set_rcv_constraint_code: u8 = [48, 4, 4];
        rcv_constraint_pkey, set_rcv_constraint_pkey: u16 = [50, 0, 16];
        rcv_constraint_slid, set_rcv_constraint_slid: u32 = [52, 0, 32];
        relay_status, set_relay_status: u8 = [56, 0, 1];
        relay_rc, set_relay_rc: u8 = [56, 1, 3];
        relay_code, set_relay_code: u8 = [56, 4, 4];
        relay_slid, set_relay_slid: u32 = [57, 0, 24];
        relay_sc, set_relay_sc: u8 = [60, 0, 8];
        relay_egress_port, set_relay_egress_port: u8 = [60, 0, 8];
        relay_dlid, set_relay_dlid: u32 = [61, 0, 24];
        relay_egress_sc, set_relay_egress_sc: u8 = [61, 0, 8];
        uncorrectable_status, set_uncorrectable_status: u8 = [64, 0, 1];
        uncorrectable_code, set_uncorrectable_code: u8 = [64, 4, 4];
        fm_config_status, set_fm_config_status: u8 = [66, 0, 1];
        fm_config_code, set_fm_config_code: u8 = [66, 4, 4];
        fm_config_detail, set_fm_config_detail: u8 = [67, 0, 8];
    }
}

impl ErrorInfo {
    /// Selects the record of receive errors.
    pub const SELECT_RCV: u32 = 1 << 31;
    /// Selects the record of buffer overruns.
    pub const SELECT_OVERRUN: u32 = 1 << 30;
    /// Selects the record of packets that might not leave.
    pub const SELECT_XMIT_CONSTRAINT: u32 = 1 << 29;
    /// Selects the record of packets that might not enter.
    pub const SELECT_RCV_CONSTRAINT: u32 = 1 << 28;
    /// Selects the record of packets that could not be forwarded.
    pub const SELECT_RELAY: u32 = 1 << 27;
    /// Selects the record of uncorrectable errors.
    pub const SELECT_UNCORRECTABLE: u32 = 1 << 26;
    /// Selects the record of configuration errors.
    pub const SELECT_FM_CONFIG: u32 = 1 << 25;
}
