//! From the wire's fields to the model's terms.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{Ability, ActiveLanes, CounterSet, DownReason, Lid, LinkRate, Port, Speed};
use fabwatch_wire::opa::MAX_UNICAST_LID;
use fabwatch_wire::opa::smp::PortInfo;

const MANAGEMENT_VL: u16 = 1 << 15;

/// In the order of a PortStatus, which is that of a clear's mask from its top bit down.
const WIRE_ORDER: [Counter; 27] = [
    XmitData,
    RcvData,
    XmitPackets,
    RcvPackets,
    MulticastXmitPackets,
    MulticastRcvPackets,
    XmitWait,
    CongestionDiscards,
    RcvFecn,
    RcvBecn,
    XmitTimeCongestion,
    XmitWastedBandwidth,
    XmitWaitData,
    RcvBubble,
    MarkFecn,
    RcvConstraintErrors,
    RcvSwitchRelayErrors,
    XmitDiscards,
    XmitConstraintErrors,
    RcvRemotePhysicalErrors,
    LocalLinkIntegrityErrors,
    RcvErrors,
    ExcessiveBufferOverruns,
    FmConfigErrors,
    LinkErrorRecoveries,
    LinkDowned,
    UncorrectableErrors,
];

pub(super) fn counter_select(counters: CounterSet) -> u32 {
    (0..32)
        .rev()
        .zip(WIRE_ORDER)
        .map(|(bit, counter)| u32::from(counters.contains(counter)) << bit)
        .sum()
}

pub(crate) fn unicast(lid: u32) -> Option<Lid> {
    (1..=MAX_UNICAST_LID).contains(&lid).then_some(Lid(lid))
}

/// The values whose bits are set, where bit 0 stands for the first.
fn named_by<T>(mask: u16, values: [T; 4]) -> impl Iterator<Item = T> {
    (0..).zip(values).filter(move |(bit, _)| mask >> bit & 1 != 0).map(|(_, value)| value)
}

/// `None` for a code that is newer than this program.
fn only<T>(mask: u16, values: [T; 4]) -> Option<T> {
    if mask.is_power_of_two() { named_by(mask, values).next() } else { None }
}

const WIDTHS: [u8; 4] = [1, 2, 3, 4];

pub(crate) fn lanes(xmit: u16, rcv: u16) -> Option<ActiveLanes> {
    Some(ActiveLanes { xmit: only(xmit, WIDTHS)?, rcv: only(rcv, WIDTHS)? })
}

/// The manager gives a packet size to just those lanes that it puts traffic on.
pub(crate) fn vls(info: &PortInfo) -> u16 {
    let data = (0..info.operational_vls().min(8)).filter(|vl| info.neighbor_mtu(*vl) != 0);
    data.fold(MANAGEMENT_VL, |mask, vl| mask | 1 << vl)
}

pub(crate) fn read_link(port: &mut Port, info: &PortInfo, is_up: bool) {
    let rate = only(info.width_active(), WIDTHS).zip(only(info.speed_active(), Speed::OMNI_PATH));
    port.rate = rate.filter(|_| is_up).map(|(width, speed)| LinkRate { width, speed });
    port.lanes =
        if is_up { lanes(info.downgrade_tx_active(), info.downgrade_rx_active()) } else { None };
    port.enabled = Ability::new(
        named_by(info.width_enabled(), WIDTHS),
        named_by(info.speed_enabled(), Speed::OMNI_PATH),
    );
    port.down_reason = DownReason::new(info.link_down_reason());
    port.peer_down_reason = DownReason::new(info.neighbor_link_down_reason());
}

// Several structures have these counters, under the same names.

/// In the order of [`CounterSet::OPA_VL_DATA`].
macro_rules! vl_data {
    ($block:expr) => {
        [
            $block.xmit_data(),
            $block.rcv_data(),
            $block.xmit_packets(),
            $block.rcv_packets(),
            $block.xmit_wait(),
            $block.congestion_discards(),
            $block.rcv_fecn(),
            $block.rcv_becn(),
            $block.xmit_time_congestion(),
            $block.xmit_wasted_bandwidth(),
            $block.xmit_wait_data(),
            $block.rcv_bubble(),
            $block.mark_fecn(),
        ]
    };
}

macro_rules! data_counters {
    ($block:expr) => {
        [
            (XmitData, $block.xmit_data()),
            (RcvData, $block.rcv_data()),
            (XmitPackets, $block.xmit_packets()),
            (RcvPackets, $block.rcv_packets()),
            (MulticastXmitPackets, $block.multicast_xmit_packets()),
            (MulticastRcvPackets, $block.multicast_rcv_packets()),
            (XmitWait, $block.xmit_wait()),
            (CongestionDiscards, $block.congestion_discards()),
            (RcvFecn, $block.rcv_fecn()),
            (RcvBecn, $block.rcv_becn()),
            (XmitTimeCongestion, $block.xmit_time_congestion()),
            (XmitWastedBandwidth, $block.xmit_wasted_bandwidth()),
            (XmitWaitData, $block.xmit_wait_data()),
            (RcvBubble, $block.rcv_bubble()),
            (MarkFecn, $block.mark_fecn()),
        ]
    };
}

macro_rules! error_counters {
    ($block:expr) => {
        [
            (RcvConstraintErrors, $block.rcv_constraint_errors()),
            (RcvSwitchRelayErrors, $block.rcv_switch_relay_errors()),
            (XmitDiscards, $block.xmit_discards()),
            (XmitConstraintErrors, $block.xmit_constraint_errors()),
            (RcvRemotePhysicalErrors, $block.rcv_remote_physical_errors()),
            (LocalLinkIntegrityErrors, $block.local_link_integrity_errors()),
            (RcvErrors, $block.rcv_errors()),
            (ExcessiveBufferOverruns, $block.excessive_buffer_overruns()),
            (FmConfigErrors, $block.fm_config_errors()),
            (LinkErrorRecoveries, $block.link_error_recoveries().into()),
            (LinkDowned, $block.link_downed().into()),
            (UncorrectableErrors, $block.uncorrectable_errors().into()),
        ]
    };
}

pub(crate) use {data_counters, error_counters, vl_data};

#[cfg(test)]
mod tests {
    use super::*;

    /// The mask is that of `opapmaquery -e 0x82000460` in the wire crate's vectors.
    #[test]
    fn a_clear_names_counters_by_the_vendors_bits() {
        let some =
            CounterSet::of(&[XmitData, XmitWait, RcvErrors, LinkDowned, UncorrectableErrors]);
        assert_eq!(counter_select(some), 0x8200_0460);
        assert_eq!(counter_select(CounterSet::OPA_DATA), 0xFFFE_0000);
        assert_eq!(counter_select(CounterSet::OPA_ERRORS), 0x0001_FFE0);
    }

    #[test]
    fn a_width_of_four_is_bit_three_and_an_unknown_code_is_no_width() {
        assert_eq!(lanes(0x8, 0x4), Some(ActiveLanes { xmit: 4, rcv: 3 }));
        assert_eq!([lanes(0, 0x8), lanes(0x10, 0x8), lanes(0xC, 0x8)], [None; 3]);
    }
}
