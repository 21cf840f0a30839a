//! The structures that performance MADs are made of. Data counters count flits of 8 bytes.

use crate::opa::PortMask;

layout! {
    /// An agent's versions and response time, and where it sends requests that it redirects.
    ClassPortInfo[80] {
        base_version, set_base_version: u8 = [0, 0, 8];
        class_version, set_class_version: u8 = [1, 0, 8];
        capability_mask, set_capability_mask: u16 = [2, 0, 16];
        capability_mask2, set_capability_mask2: u32 = [4, 0, 27];
        response_time, set_response_time: u8 = [7, 3, 5];
        redirect_lid, set_redirect_lid: u32 = [28, 0, 32];
        redirect_sl, set_redirect_sl: u8 = [32, 0, 5];
        redirect_qp, set_redirect_qp: u32 = [33, 0, 24];
        redirect_qkey, set_redirect_qkey: u32 = [36, 0, 32];
        redirect_pkey, set_redirect_pkey: u16 = [74, 0, 16];
    }
}

layout! {
    /// The head of every request that can name many ports, and of its reply.
    ///
    /// `select` holds VLs, counters or error records, as the attribute has it. The two resolutions
    /// belong to [`DataPortCounters`].
    Selection[40] {
        select, set_select: u32 = [32, 0, 32];
        link_integrity_resolution, set_link_integrity_resolution: u8 = [39, 0, 4];
        error_recovery_resolution, set_error_recovery_resolution: u8 = [39, 4, 4];
    }
}

impl Selection {
    /// The ports.
    #[inline]
    pub fn ports(&self) -> PortMask {
        PortMask::read(&self.0)
    }

    /// Sets [`Self::ports`].
    #[inline]
    pub fn set_ports(&mut self, ports: PortMask) -> &mut Self {
        ports.write(&mut self.0);
        self
    }
}

layout! {
    /// Every counter of one port. A request has only the first two fields.
    PortStatus[216] {
        port, set_port: u8 = [0, 0, 8];
        vl_select, set_vl_select: u32 = [4, 0, 32];
        xmit_data, set_xmit_data: u64 = [8, 0, 64];
        rcv_data, set_rcv_data: u64 = [16, 0, 64];
        xmit_packets, set_xmit_packets: u64 = [24, 0, 64];
        rcv_packets, set_rcv_packets: u64 = [32, 0, 64];
        multicast_xmit_packets, set_multicast_xmit_packets: u64 = [40, 0, 64];
        multicast_rcv_packets, set_multicast_rcv_packets: u64 = [48, 0, 64];
        xmit_wait, set_xmit_wait: u64 = [56, 0, 64];
        congestion_discards, set_congestion_discards: u64 = [64, 0, 64];
        rcv_fecn, set_rcv_fecn: u64 = [72, 0, 64];
        rcv_becn, set_rcv_becn: u64 = [80, 0, 64];
        xmit_time_congestion, set_xmit_time_congestion: u64 = [88, 0, 64];
        xmit_wasted_bandwidth, set_xmit_wasted_bandwidth: u64 = [96, 0, 64];
        xmit_wait_data, set_xmit_wait_data: u64 = [104, 0, 64];
        rcv_bubble, set_rcv_bubble: u64 = [112, 0, 64];
        mark_fecn, set_mark_fecn: u64 = [120, 0, 64];
        rcv_constraint_errors, set_rcv_constraint_errors: u64 = [128, 0, 64];
        rcv_switch_relay_errors, set_rcv_switch_relay_errors: u64 = [136, 0, 64];
        xmit_discards, set_xmit_discards: u64 = [144, 0, 64];
        xmit_constraint_errors, set_xmit_constraint_errors: u64 = [152, 0, 64];
        rcv_remote_physical_errors, set_rcv_remote_physical_errors: u64 = [160, 0, 64];
        local_link_integrity_errors, set_local_link_integrity_errors: u64 = [168, 0, 64];
        rcv_errors, set_rcv_errors: u64 = [176, 0, 64];
        excessive_buffer_overruns, set_excessive_buffer_overruns: u64 = [184, 0, 64];
        fm_config_errors, set_fm_config_errors: u64 = [192, 0, 64];
        link_error_recoveries, set_link_error_recoveries: u32 = [200, 0, 32];
        link_downed, set_link_downed: u32 = [204, 0, 32];
        uncorrectable_errors, set_uncorrectable_errors: u8 = [208, 0, 8];
        link_quality, set_link_quality: u8 = [209, 5, 3];
    }
}

layout! {
    /// One virtual lane of a [`PortStatus`].
    VlStatus[112] {
        xmit_data, set_xmit_data: u64 = [0, 0, 64];
        rcv_data, set_rcv_data: u64 = [8, 0, 64];
        xmit_packets, set_xmit_packets: u64 = [16, 0, 64];
        rcv_packets, set_rcv_packets: u64 = [24, 0, 64];
        xmit_wait, set_xmit_wait: u64 = [32, 0, 64];
        congestion_discards, set_congestion_discards: u64 = [40, 0, 64];
        rcv_fecn, set_rcv_fecn: u64 = [48, 0, 64];
        rcv_becn, set_rcv_becn: u64 = [56, 0, 64];
        xmit_time_congestion, set_xmit_time_congestion: u64 = [64, 0, 64];
        xmit_wasted_bandwidth, set_xmit_wasted_bandwidth: u64 = [72, 0, 64];
        xmit_wait_data, set_xmit_wait_data: u64 = [80, 0, 64];
        rcv_bubble, set_rcv_bubble: u64 = [88, 0, 64];
        mark_fecn, set_mark_fecn: u64 = [96, 0, 64];
        xmit_discards, set_xmit_discards: u64 = [104, 0, 64];
    }
}

layout! {
    /// A port's data counters, and the sum of its error counters.
    DataPortCounters[136] {
        port, set_port: u8 = [0, 0, 8];
        link_quality, set_link_quality: u8 = [7, 5, 3];
        xmit_data, set_xmit_data: u64 = [8, 0, 64];
        rcv_data, set_rcv_data: u64 = [16, 0, 64];
        xmit_packets, set_xmit_packets: u64 = [24, 0, 64];
        rcv_packets, set_rcv_packets: u64 = [32, 0, 64];
        multicast_xmit_packets, set_multicast_xmit_packets: u64 = [40, 0, 64];
        multicast_rcv_packets, set_multicast_rcv_packets: u64 = [48, 0, 64];
        xmit_wait, set_xmit_wait: u64 = [56, 0, 64];
        congestion_discards, set_congestion_discards: u64 = [64, 0, 64];
        rcv_fecn, set_rcv_fecn: u64 = [72, 0, 64];
        rcv_becn, set_rcv_becn: u64 = [80, 0, 64];
        xmit_time_congestion, set_xmit_time_congestion: u64 = [88, 0, 64];
        xmit_wasted_bandwidth, set_xmit_wasted_bandwidth: u64 = [96, 0, 64];
        xmit_wait_data, set_xmit_wait_data: u64 = [104, 0, 64];
        rcv_bubble, set_rcv_bubble: u64 = [112, 0, 64];
        mark_fecn, set_mark_fecn: u64 = [120, 0, 64];
        error_summary, set_error_summary: u64 = [128, 0, 64];
    }
}

layout! {
    /// One virtual lane of a [`DataPortCounters`].
    VlDataCounters[104] {
        xmit_data, set_xmit_data: u64 = [0, 0, 64];
        rcv_data, set_rcv_data: u64 = [8, 0, 64];
        xmit_packets, set_xmit_packets: u64 = [16, 0, 64];
        rcv_packets, set_rcv_packets: u64 = [24, 0, 64];
        xmit_wait, set_xmit_wait: u64 = [32, 0, 64];
        congestion_discards, set_congestion_discards: u64 = [40, 0, 64];
        rcv_fecn, set_rcv_fecn: u64 = [48, 0, 64];
        rcv_becn, set_rcv_becn: u64 = [56, 0, 64];
        xmit_time_congestion, set_xmit_time_congestion: u64 = [64, 0, 64];
        xmit_wasted_bandwidth, set_xmit_wasted_bandwidth: u64 = [72, 0, 64];
        xmit_wait_data, set_xmit_wait_data: u64 = [80, 0, 64];
        rcv_bubble, set_rcv_bubble: u64 = [88, 0, 64];
        mark_fecn, set_mark_fecn: u64 = [96, 0, 64];
    }
}

layout! {
    /// A port's error counters.
    ErrorPortCounters[96] {
        port, set_port: u8 = [0, 0, 8];
        rcv_constraint_errors, set_rcv_constraint_errors: u64 = [8, 0, 64];
        rcv_switch_relay_errors, set_rcv_switch_relay_errors: u64 = [16, 0, 64];
        xmit_discards, set_xmit_discards: u64 = [24, 0, 64];
        xmit_constraint_errors, set_xmit_constraint_errors: u64 = [32, 0, 64];
        rcv_remote_physical_errors, set_rcv_remote_physical_errors: u64 = [40, 0, 64];
        local_link_integrity_errors, set_local_link_integrity_errors: u64 = [48, 0, 64];
        rcv_errors, set_rcv_errors: u64 = [56, 0, 64];
        excessive_buffer_overruns, set_excessive_buffer_overruns: u64 = [64, 0, 64];
        fm_config_errors, set_fm_config_errors: u64 = [72, 0, 64];
        link_error_recoveries, set_link_error_recoveries: u32 = [80, 0, 32];
        link_downed, set_link_downed: u32 = [84, 0, 32];
        uncorrectable_errors, set_uncorrectable_errors: u8 = [88, 0, 8];
    }
}

layout! {
    /// One virtual lane of an [`ErrorPortCounters`].
    VlErrorCounters[8] {
        xmit_discards, set_xmit_discards: u64 = [0, 0, 64];
    }
}

layout! {
    /// Stands for the virtual lanes of an attribute that has none.
    NoVl[0] {}
}
