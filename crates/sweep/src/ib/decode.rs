//! From the wire's fields to the model's terms.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{Ability, Lid, LinkRate, Speed};
use fabwatch_wire::ib::MAX_UNICAST_LID;
use fabwatch_wire::ib::perf::{
    PortCounters, PortCountersExtended, PortRcvErrorDetails, PortXmitDiscardDetails,
};
use fabwatch_wire::ib::smp::PortInfo;

/// Each width's bit and its lanes.
const WIDTHS: [(u8, u8); 5] = [(1, 1), (2, 4), (4, 8), (8, 12), (16, 2)];
/// The speeds of each speed field, from bit 0 up.
const BASIC_SPEEDS: &[Speed] = &[Speed::Sdr, Speed::Ddr, Speed::Qdr];
const EXTENDED_SPEEDS: &[Speed] = &[Speed::Fdr, Speed::Edr, Speed::Hdr, Speed::Ndr];
const EXTENDED2_SPEEDS: &[Speed] = &[Speed::Xdr];

/// Which speed fields of a node's PortInfo are valid. A switch says so in port 0's.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SpeedFields {
    pub(crate) extended: bool,
    extended2: bool,
}

impl SpeedFields {
    pub(crate) fn of(info: &PortInfo) -> Self {
        let has = |bit| info.capability_mask() & bit != 0;
        let extended = has(PortInfo::CAP_EXTENDED_SPEEDS);
        Self {
            extended,
            extended2: extended
                && has(PortInfo::CAP_MASK2)
                && info.capability_mask2() & PortInfo::CAP2_EXTENDED_SPEEDS2 != 0,
        }
    }

    /// `None` for a width or speed that is newer than this program: an older field would be wrong.
    pub(crate) fn rate(self, info: &PortInfo) -> Option<LinkRate> {
        let (mask, speeds) = match (info.speed_ext2_active(), info.speed_ext_active()) {
            (mask @ 1.., _) if self.extended2 => (mask, EXTENDED2_SPEEDS),
            (_, mask @ 1..) if self.extended => (mask, EXTENDED_SPEEDS),
            _ => (info.speed_active(), BASIC_SPEEDS),
        };
        let speed =
            *speeds.get(mask.trailing_zeros() as usize).filter(|_| mask.is_power_of_two())?;
        let (_, width) = WIDTHS.into_iter().find(|(bit, _)| *bit == info.width_active())?;
        Some(LinkRate { width, speed })
    }

    pub(crate) fn enabled(self, info: &PortInfo) -> Ability {
        let has_extended =
            self.extended && info.speed_ext_enabled() != PortInfo::SPEED_EXT_DISABLED;
        let fields = [
            (info.speed_enabled(), BASIC_SPEEDS),
            (if has_extended { info.speed_ext_enabled() } else { 0 }, EXTENDED_SPEEDS),
            (if self.extended2 { info.speed_ext2_enabled() } else { 0 }, EXTENDED2_SPEEDS),
        ];
        let speeds = fields.into_iter().flat_map(|(mask, speeds)| {
            (0..).zip(speeds).filter(move |(bit, _)| mask >> bit & 1 != 0)
        });
        let widths = WIDTHS.into_iter().filter(|(bit, _)| info.width_enabled() & bit != 0);
        Ability::new(widths.map(|(_, lanes)| lanes), speeds.map(|(_, speed)| *speed))
    }
}

pub(crate) fn unicast(lid: u16) -> Option<Lid> {
    (1..=MAX_UNICAST_LID).contains(&lid).then_some(lid.into())
}

/// Whether a device can run at FDR10, and so knows the attribute that tells it from QDR. Others
/// may not answer it at all.
pub(crate) fn knows_fdr10(vendor_id: u32, device_id: u16) -> bool {
    const BULL: u32 = 0x119F;
    let mellanox = matches!(device_id, 0x1003..=0x101B | 0xA2D2 | 0xC738..=0xC73B | 0xC839 | 0xCB20 | 0xCF08 | 0xCF09 | 0xD2F0);
    let bull_adapter = matches!(
        device_id,
        0x1B33
            | 0x1B40
            | 0x1B41
            | 0x1B60
            | 0x1B61
            | 0x1B73
            | 0x1B83
            | 0x1B93
            | 0x1B94
            | 0x1BB4
            | 0x1BB5
            | 0x1BC4..=0x1BC6
    );
    let bull_switch = matches!(device_id, 0x1B02 | 0x1B50 | 0x1BA0 | 0x1BD0..=0x1BD5 | 0x1BF0);
    mellanox || (vendor_id == BULL && (bull_adapter || bull_switch))
}

pub(crate) fn narrow_counters(wire: &PortCounters) -> [(Counter, u32); 18] {
    [
        (XmitData, wire.xmit_data()),
        (RcvData, wire.rcv_data()),
        (XmitPackets, wire.xmit_packets()),
        (RcvPackets, wire.rcv_packets()),
        (XmitWait, wire.xmit_wait()),
        (SymbolErrors, wire.symbol_errors().into()),
        (LinkErrorRecoveries, wire.link_error_recoveries().into()),
        (LinkDowned, wire.link_downed().into()),
        (RcvErrors, wire.rcv_errors().into()),
        (RcvRemotePhysicalErrors, wire.rcv_remote_physical_errors().into()),
        (RcvSwitchRelayErrors, wire.rcv_switch_relay_errors().into()),
        (XmitDiscards, wire.xmit_discards().into()),
        (XmitConstraintErrors, wire.xmit_constraint_errors().into()),
        (RcvConstraintErrors, wire.rcv_constraint_errors().into()),
        (LocalLinkIntegrityErrors, wire.local_link_integrity_errors().into()),
        (ExcessiveBufferOverruns, wire.excessive_buffer_overruns().into()),
        (Vl15Dropped, wire.vl15_dropped().into()),
        (Qp1Dropped, wire.qp1_dropped().into()),
    ]
}

pub(crate) fn wide_counters(wire: &PortCountersExtended) -> [(Counter, u64); Counter::MAIN] {
    [
        (XmitData, wire.xmit_data()),
        (RcvData, wire.rcv_data()),
        (XmitPackets, wire.xmit_packets()),
        (RcvPackets, wire.rcv_packets()),
        (UnicastXmitPackets, wire.unicast_xmit_packets()),
        (UnicastRcvPackets, wire.unicast_rcv_packets()),
        (MulticastXmitPackets, wire.multicast_xmit_packets()),
        (MulticastRcvPackets, wire.multicast_rcv_packets()),
        (XmitWait, wire.xmit_wait()),
        (SymbolErrors, wire.symbol_errors()),
        (LinkErrorRecoveries, wire.link_error_recoveries()),
        (LinkDowned, wire.link_downed()),
        (RcvErrors, wire.rcv_errors()),
        (RcvRemotePhysicalErrors, wire.rcv_remote_physical_errors()),
        (RcvSwitchRelayErrors, wire.rcv_switch_relay_errors()),
        (XmitDiscards, wire.xmit_discards()),
        (XmitConstraintErrors, wire.xmit_constraint_errors()),
        (RcvConstraintErrors, wire.rcv_constraint_errors()),
        (LocalLinkIntegrityErrors, wire.local_link_integrity_errors()),
        (ExcessiveBufferOverruns, wire.excessive_buffer_overruns()),
        (Vl15Dropped, wire.vl15_dropped()),
        (Qp1Dropped, wire.qp1_dropped()),
    ]
}

pub(crate) fn rcv_error_details(wire: &PortRcvErrorDetails) -> [(Counter, u16); 6] {
    [
        (LocalPhysicalErrors, wire.local_physical_errors()),
        (MalformedPacketErrors, wire.malformed_packet_errors()),
        (BufferOverrunErrors, wire.buffer_overrun_errors()),
        (DlidMappingErrors, wire.dlid_mapping_errors()),
        (VlMappingErrors, wire.vl_mapping_errors()),
        (LoopingErrors, wire.looping_errors()),
    ]
}

pub(crate) fn discard_details(wire: &PortXmitDiscardDetails) -> [(Counter, u16); 4] {
    [
        (InactiveDiscards, wire.inactive_discards()),
        (NeighborMtuDiscards, wire.neighbor_mtu_discards()),
        (SwLifetimeLimitDiscards, wire.sw_lifetime_limit_discards()),
        (SwHoqLifetimeLimitDiscards, wire.sw_hoq_lifetime_limit_discards()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bytes 20 to 23, 31, 35, 56 and 60 to 62 of a PortInfo, by hand from the specification.
    fn rate(
        capabilities: u32,
        width: u8,
        speed: u8,
        extended2: u8,
        capabilities2: u16,
        extended: u8,
    ) -> Option<String> {
        let mut bytes = [0; 64];
        bytes[20..24].copy_from_slice(&capabilities.to_be_bytes());
        bytes[60..62].copy_from_slice(&capabilities2.to_be_bytes());
        bytes[31] = width;
        bytes[35] = speed;
        bytes[56] = extended2;
        bytes[62] = extended;
        let info = fabwatch_wire::Layout::parse(&bytes).unwrap();
        SpeedFields::of(info).rate(info).map(|rate| rate.to_string())
    }

    #[test]
    fn a_speed_field_counts_only_with_its_capability_bits() {
        assert_eq!(rate(0xC000, 2, 0x40, 0x20, 0x0800, 0x80).unwrap(), "4xXDR");
        assert_eq!(rate(0xC000, 16, 0x40, 0x20, 0, 0x80).unwrap(), "2xNDR");
        assert_eq!(rate(0x4000, 8, 0x40, 0x20, 0x0800, 0x10).unwrap(), "12xFDR");
        assert_eq!(rate(0, 4, 0x20, 0x20, 0x0800, 0x80).unwrap(), "8xDDR");
    }

    #[test]
    fn an_unknown_width_or_speed_is_no_rate() {
        assert_eq!(rate(0xC000, 2, 0x40, 0x40, 0x0800, 0x80), None);
        assert_eq!(rate(0, 32, 0x40, 0, 0, 0), None);
        assert_eq!(rate(0, 2, 0, 0, 0, 0), None);
    }
}
