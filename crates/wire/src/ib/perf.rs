//! Performance management: a port's counters.
//!
//! Counters stop at all ones; they do not wrap. Data counters count words of four bytes.

use super::{DATA_OFFSET, MAD_LEN, attribute_ids, mad_parts};
use crate::ib::ClassPortInfo;
use crate::{AttributeId, Class, Layout, MadHeader, Method};

/// In [`ClassPortInfo::capability_mask`]: [`PortCountersExtended`] is offered.
pub const CAP_EXTENDED: u16 = 1 << 9;
/// The same, without the unicast and multicast counters.
pub const CAP_EXTENDED_NO_IETF: u16 = 1 << 10;
/// `xmit_wait` counts.
pub const CAP_XMIT_WAIT: u16 = 1 << 12;
/// `qp1_dropped` counts.
pub const CAP_QP1_DROPPED: u16 = 1 << 15;
/// In [`ClassPortInfo::capability_mask2`]: [`PortCountersExtended`] goes on past its eighth counter.
pub const CAP2_WIDE_ERRORS: u32 = 1 << 1;

/// Where a MAD of this class names its port.
pub const PORT_SELECT_OFFSET: usize = DATA_OFFSET + 1;

/// An attribute of the performance class.
pub trait PerfAttribute: Layout {
    /// Its number.
    const ID: AttributeId;
}

attribute_ids!(PerfAttribute {
    ClassPortInfo = 0x01,
    PortSamplesControl = 0x10,
    PortCounters = 0x12,
    PortRcvErrorDetails = 0x15,
    PortXmitDiscardDetails = 0x16,
    PortVlXmitWait = 0x1C,
    PortCountersExtended = 0x1D,
    PortExtendedSpeedsCounters = 0x1F,
});

layout! {
    /// A whole performance MAD. Every attribute but [`ClassPortInfo`] starts with these fields.
    PerfMad[MAD_LEN] {
        port_select, set_port_select: u8 = [65, 0, 8];
        counter_select, set_counter_select: u16 = [66, 0, 16];
    }
}

mad_parts!(PerfMad, PerfAttribute, DATA_OFFSET, 192);

impl PerfMad {
    /// The class version of performance MADs.
    pub const VERSION: u8 = 1;

    /// A Get of `A` for one port. [`ClassPortInfo`] ignores the port.
    pub fn get<A: PerfAttribute>(port: u8) -> Self {
        let mut mad = Self::new(Method::GET, A::ID);
        mad.set_port_select(port);
        mad
    }

    /// A Set, which zeroes the counters that the selection masks of `attribute` name.
    pub fn set<A: PerfAttribute>(attribute: &A) -> Self {
        let mut mad = Self::new(Method::SET, A::ID);
        mad.attribute_mut::<A>().clone_from(attribute);
        mad
    }

    fn new(method: Method, attribute: AttributeId) -> Self {
        let mut mad = Self::default();
        *mad.header_mut() = MadHeader::new(Class::PERF, Self::VERSION, method, attribute);
        mad
    }
}

layout! {
    /// The narrow counters, which every agent has.
    ///
    /// Bits 0 to 11 of `counter_select` name the error counters in wire order (leaving out
    /// `qp1_dropped`), and bits 12 to 15 the data and packet counters. In `counter_select2`, bit 0
    /// is `xmit_wait` and bit 1 `qp1_dropped`.
    PortCounters[44] {
        port_select, set_port_select: u8 = [1, 0, 8];
        counter_select, set_counter_select: u16 = [2, 0, 16];
        symbol_errors, set_symbol_errors: u16 = [4, 0, 16];
        link_error_recoveries, set_link_error_recoveries: u8 = [6, 0, 8];
        link_downed, set_link_downed: u8 = [7, 0, 8];
        rcv_errors, set_rcv_errors: u16 = [8, 0, 16];
        rcv_remote_physical_errors, set_rcv_remote_physical_errors: u16 = [10, 0, 16];
        rcv_switch_relay_errors, set_rcv_switch_relay_errors: u16 = [12, 0, 16];
        xmit_discards, set_xmit_discards: u16 = [14, 0, 16];
        xmit_constraint_errors, set_xmit_constraint_errors: u8 = [16, 0, 8];
        rcv_constraint_errors, set_rcv_constraint_errors: u8 = [17, 0, 8];
        counter_select2, set_counter_select2: u8 = [18, 0, 8];
        local_link_integrity_errors, set_local_link_integrity_errors: u8 = [19, 0, 4];
        excessive_buffer_overruns, set_excessive_buffer_overruns: u8 = [19, 4, 4];
        qp1_dropped, set_qp1_dropped: u16 = [20, 0, 16];
        vl15_dropped, set_vl15_dropped: u16 = [22, 0, 16];
        xmit_data, set_xmit_data: u32 = [24, 0, 32];
        rcv_data, set_rcv_data: u32 = [28, 0, 32];
        xmit_packets, set_xmit_packets: u32 = [32, 0, 32];
        rcv_packets, set_rcv_packets: u32 = [36, 0, 32];
        xmit_wait, set_xmit_wait: u32 = [40, 0, 32];
    }
}

layout! {
    /// The 64-bit counters.
    ///
    /// `counter_select` names the first eight in wire order, and `counter_select2` the rest, which
    /// are valid only with [`CAP2_WIDE_ERRORS`].
    PortCountersExtended[192] {
        port_select, set_port_select: u8 = [1, 0, 8];
        counter_select, set_counter_select: u16 = [2, 0, 16];
        counter_select2, set_counter_select2: u32 = [4, 0, 32];
        xmit_data, set_xmit_data: u64 = [8, 0, 64];
        rcv_data, set_rcv_data: u64 = [16, 0, 64];
        xmit_packets, set_xmit_packets: u64 = [24, 0, 64];
        rcv_packets, set_rcv_packets: u64 = [32, 0, 64];
        unicast_xmit_packets, set_unicast_xmit_packets: u64 = [40, 0, 64];
        unicast_rcv_packets, set_unicast_rcv_packets: u64 = [48, 0, 64];
        multicast_xmit_packets, set_multicast_xmit_packets: u64 = [56, 0, 64];
        multicast_rcv_packets, set_multicast_rcv_packets: u64 = [64, 0, 64];
        symbol_errors, set_symbol_errors: u64 = [72, 0, 64];
        link_error_recoveries, set_link_error_recoveries: u64 = [80, 0, 64];
        link_downed, set_link_downed: u64 = [88, 0, 64];
        rcv_errors, set_rcv_errors: u64 = [96, 0, 64];
        rcv_remote_physical_errors, set_rcv_remote_physical_errors: u64 = [104, 0, 64];
        rcv_switch_relay_errors, set_rcv_switch_relay_errors: u64 = [112, 0, 64];
        xmit_discards, set_xmit_discards: u64 = [120, 0, 64];
        xmit_constraint_errors, set_xmit_constraint_errors: u64 = [128, 0, 64];
        rcv_constraint_errors, set_rcv_constraint_errors: u64 = [136, 0, 64];
        local_link_integrity_errors, set_local_link_integrity_errors: u64 = [144, 0, 64];
        excessive_buffer_overruns, set_excessive_buffer_overruns: u64 = [152, 0, 64];
        vl15_dropped, set_vl15_dropped: u64 = [160, 0, 64];
        xmit_wait, set_xmit_wait: u64 = [168, 0, 64];
        qp1_dropped, set_qp1_dropped: u64 = [176, 0, 64];
    }
}

layout! {
    /// Receive and relay errors by cause. `counter_select` names them in wire order.
    PortRcvErrorDetails[16] {
        port_select, set_port_select: u8 = [1, 0, 8];
        counter_select, set_counter_select: u16 = [2, 0, 16];
        local_physical_errors, set_local_physical_errors: u16 = [4, 0, 16];
        malformed_packet_errors, set_malformed_packet_errors: u16 = [6, 0, 16];
        buffer_overrun_errors, set_buffer_overrun_errors: u16 = [8, 0, 16];
        dlid_mapping_errors, set_dlid_mapping_errors: u16 = [10, 0, 16];
        vl_mapping_errors, set_vl_mapping_errors: u16 = [12, 0, 16];
        looping_errors, set_looping_errors: u16 = [14, 0, 16];
    }
}

layout! {
    /// Discards by cause. `counter_select` names them in wire order.
    PortXmitDiscardDetails[12] {
        port_select, set_port_select: u8 = [1, 0, 8];
        counter_select, set_counter_select: u16 = [2, 0, 16];
        inactive_discards, set_inactive_discards: u16 = [4, 0, 16];
        neighbor_mtu_discards, set_neighbor_mtu_discards: u16 = [6, 0, 16];
        sw_lifetime_limit_discards, set_sw_lifetime_limit_discards: u16 = [8, 0, 16];
        sw_hoq_lifetime_limit_discards, set_sw_hoq_lifetime_limit_discards: u16 = [10, 0, 16];
    }
}

layout! {
    /// Ticks spent waiting to send, by virtual lane.
    PortVlXmitWait[36] {
        port_select, set_port_select: u8 = [1, 0, 8];
        counter_select, set_counter_select: u16 = [2, 0, 16];
        vl0, set_vl0: u16 = [4, 0, 16];
        vl1, set_vl1: u16 = [6, 0, 16];
        vl2, set_vl2: u16 = [8, 0, 16];
        vl3, set_vl3: u16 = [10, 0, 16];
        vl4, set_vl4: u16 = [12, 0, 16];
        vl5, set_vl5: u16 = [14, 0, 16];
        vl6, set_vl6: u16 = [16, 0, 16];
        vl7, set_vl7: u16 = [18, 0, 16];
        vl8, set_vl8: u16 = [20, 0, 16];
        vl9, set_vl9: u16 = [22, 0, 16];
        vl10, set_vl10: u16 = [24, 0, 16];
        vl11, set_vl11: u16 = [26, 0, 16];
        vl12, set_vl12: u16 = [28, 0, 16];
        vl13, set_vl13: u16 = [30, 0, 16];
        vl14, set_vl14: u16 = [32, 0, 16];
        vl15, set_vl15: u16 = [34, 0, 16];
    }
}

layout! {
    /// The sampling mechanism. Its `tick` is also the unit of `xmit_wait`.
    PortSamplesControl[68] {
        port_select, set_port_select: u8 = [1, 0, 8];
        tick, set_tick: u8 = [2, 0, 8];
    }
}

layout! {
    /// Forward error correction, from FDR on.
    ///
    /// With a Reed-Solomon code the three `fec_` totals count, and [`Self::corrected_on_lane`] is in
    /// symbols. Otherwise the totals are reserved, and both counters of each lane are in blocks.
    PortExtendedSpeedsCounters[152] {
        port_select, set_port_select: u8 = [1, 0, 8];
        sync_header_errors, set_sync_header_errors: u16 = [16, 0, 16];
        unknown_blocks, set_unknown_blocks: u16 = [18, 0, 16];
        fec_corrected_blocks, set_fec_corrected_blocks: u32 = [140, 0, 32];
        fec_uncorrectable_blocks, set_fec_uncorrectable_blocks: u32 = [144, 0, 32];
        fec_corrected_symbols, set_fec_corrected_symbols: u32 = [148, 0, 32];
    }
}

impl PortExtendedSpeedsCounters {
    const LANES: usize = 12;
    const CORRECTED: usize = 44;
    const UNCORRECTABLE: usize = 92;

    /// What was corrected on each of the twelve lanes.
    pub fn corrected_on_lane(&self) -> [u32; 12] {
        self.lanes(Self::CORRECTED)
    }

    /// The blocks that could not be corrected on each lane.
    pub fn uncorrectable_on_lane(&self) -> [u32; 12] {
        self.lanes(Self::UNCORRECTABLE)
    }

    /// Sets [`Self::corrected_on_lane`].
    pub fn set_corrected_on_lane(&mut self, counts: [u32; 12]) -> &mut Self {
        self.set_lanes(Self::CORRECTED, counts)
    }

    /// Sets [`Self::uncorrectable_on_lane`].
    pub fn set_uncorrectable_on_lane(&mut self, counts: [u32; 12]) -> &mut Self {
        self.set_lanes(Self::UNCORRECTABLE, counts)
    }

    fn lanes(&self, start: usize) -> [u32; Self::LANES] {
        let (words, _) = self.0[start..].as_chunks();
        core::array::from_fn(|lane| u32::from_be_bytes(words[lane]))
    }

    fn set_lanes(&mut self, start: usize, counts: [u32; Self::LANES]) -> &mut Self {
        let (words, _) = self.0[start..].as_chunks_mut();
        for (word, count) in words.iter_mut().zip(counts) {
            *word = count.to_be_bytes();
        }
        self
    }
}
