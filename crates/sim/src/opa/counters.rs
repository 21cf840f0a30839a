//! A port's counters, in the blocks that replies are made of.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, PortId};
use fabwatch_wire::opa::perf::{
    DataPortCounters, ErrorPortCounters, PortBlock, PortStatus, Selection, VlDataCounters,
    VlErrorCounters, VlStatus,
};

use crate::counters::{Time, View};
use crate::fabric::Fabric;

/// In the order of a selection mask, from bit 31 down.
pub(super) const BY_BIT: [Counter; 27] = [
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

/// An adapter leaves these at 0.
pub(super) const SWITCH_ONLY: CounterSet = CounterSet::of(&[
    CongestionDiscards,
    XmitTimeCongestion,
    XmitWastedBandwidth,
    XmitWaitData,
    RcvBubble,
    MarkFecn,
    RcvSwitchRelayErrors,
]);

/// One port at one time.
pub(super) struct Reading<'a> {
    view: View<'a>,
    number: u8,
    quality: u8,
    is_switch: bool,
    data_vls: u16,
}

impl<'a> Reading<'a> {
    pub(super) fn new(fabric: &'a Fabric, now: Time, id: PortId) -> Self {
        let port = fabric.topology.port(id);
        Self {
            view: fabric.counters[id.index()].at(now),
            number: port.number,
            quality: fabric.link_quality(now, id),
            is_switch: fabric.topology.node(port.node).is_switch(),
            data_vls: port.vls & 0xFF,
        }
    }

    #[inline]
    fn get(&self, counter: Counter) -> u64 {
        if self.is_switch || !SWITCH_ONLY.contains(counter) { self.view.wide(counter) } else { 0 }
    }

    /// The data lanes share a count evenly, in a way that never falls and always adds up.
    #[inline]
    fn share(&self, count: u64, vl: u8) -> u64 {
        let (lanes, before) = (self.data_vls.count_ones(), self.data_vls & ((1 << vl) - 1));
        match lanes {
            _ if self.data_vls >> vl & 1 == 0 => 0,
            1 => count,
            _ => {
                count / u64::from(lanes)
                    + u64::from(count % u64::from(lanes) > before.count_ones().into())
            }
        }
    }

    fn discards_of(&self, vl: u8) -> u64 {
        self.share(self.view.second_form(XmitDiscards), vl)
    }

    fn summary(&self, request: &Selection) -> u64 {
        let shift = |code: u8, base: u8| if code == 0 { 0 } else { code + base };
        let term = |counter| match counter {
            LocalLinkIntegrityErrors => {
                self.get(counter) >> shift(request.link_integrity_resolution(), 8)
            }
            LinkErrorRecoveries => {
                self.get(counter) >> shift(request.error_recovery_resolution(), 2)
            }
            _ => self.get(counter).min(counter.opa_max()),
        };
        CounterSet::OPA_ERRORS.iter().map(term).fold(0, u64::wrapping_add)
    }
}

/// The blocks name the same counters with the same setters, and share no trait.
macro_rules! fill_lane_data {
    ($block:expr, $value:expr) => {
        $block
            .set_xmit_data($value(XmitData))
            .set_rcv_data($value(RcvData))
            .set_xmit_packets($value(XmitPackets))
            .set_rcv_packets($value(RcvPackets))
            .set_xmit_wait($value(XmitWait))
            .set_congestion_discards($value(CongestionDiscards))
            .set_rcv_fecn($value(RcvFecn))
            .set_rcv_becn($value(RcvBecn))
            .set_xmit_time_congestion($value(XmitTimeCongestion))
            .set_xmit_wasted_bandwidth($value(XmitWastedBandwidth))
            .set_xmit_wait_data($value(XmitWaitData))
            .set_rcv_bubble($value(RcvBubble))
            .set_mark_fecn($value(MarkFecn))
    };
}

macro_rules! fill_data {
    ($block:expr, $port:expr) => {
        fill_lane_data!($block, |counter| $port.get(counter))
            .set_multicast_xmit_packets($port.get(MulticastXmitPackets))
            .set_multicast_rcv_packets($port.get(MulticastRcvPackets))
            .set_port($port.number)
            .set_link_quality($port.quality)
    };
}

macro_rules! fill_errors {
    ($block:expr, $port:expr) => {
        $block
            .set_port($port.number)
            .set_rcv_constraint_errors($port.get(RcvConstraintErrors))
            .set_rcv_switch_relay_errors($port.get(RcvSwitchRelayErrors))
            .set_xmit_discards($port.get(XmitDiscards))
            .set_xmit_constraint_errors($port.get(XmitConstraintErrors))
            .set_rcv_remote_physical_errors($port.get(RcvRemotePhysicalErrors))
            .set_local_link_integrity_errors($port.get(LocalLinkIntegrityErrors))
            .set_rcv_errors($port.get(RcvErrors))
            .set_excessive_buffer_overruns($port.get(ExcessiveBufferOverruns))
            .set_fm_config_errors($port.get(FmConfigErrors))
            .set_link_error_recoveries(
                $port.get(LinkErrorRecoveries).try_into().unwrap_or(u32::MAX),
            )
            .set_link_downed($port.get(LinkDowned).try_into().unwrap_or(u32::MAX))
            .set_uncorrectable_errors($port.get(UncorrectableErrors).try_into().unwrap_or(u8::MAX))
    };
}

/// A block of counters. It is all zeros beforehand.
pub(super) trait Fill: PortBlock {
    fn fill(&mut self, port: &Reading<'_>, request: &Selection);
    fn fill_vl(block: &mut Self::Vl, port: &Reading<'_>, vl: u8);
}

impl Fill for PortStatus {
    fn fill(&mut self, port: &Reading<'_>, request: &Selection) {
        fill_errors!(fill_data!(self, port), port).set_vl_select(request.select());
    }

    fn fill_vl(block: &mut VlStatus, port: &Reading<'_>, vl: u8) {
        fill_lane_data!(block, |counter| port.share(port.get(counter), vl))
            .set_xmit_discards(port.discards_of(vl));
    }
}

impl Fill for DataPortCounters {
    fn fill(&mut self, port: &Reading<'_>, request: &Selection) {
        fill_data!(self, port).set_error_summary(port.summary(request));
    }

    fn fill_vl(block: &mut VlDataCounters, port: &Reading<'_>, vl: u8) {
        if port.data_vls >> vl & 1 != 0 {
            fill_lane_data!(block, |counter| port.share(port.get(counter), vl));
        }
    }
}

impl Fill for ErrorPortCounters {
    fn fill(&mut self, port: &Reading<'_>, _: &Selection) {
        fill_errors!(self, port);
    }

    fn fill_vl(block: &mut VlErrorCounters, port: &Reading<'_>, vl: u8) {
        block.set_xmit_discards(port.discards_of(vl));
    }
}
