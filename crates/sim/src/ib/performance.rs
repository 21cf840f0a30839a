//! The performance agent.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, LinkRate, PortId, Speed};
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::{
    self, PerfAttribute, PerfMad, PortCounters, PortCountersExtended, PortExtendedSpeedsCounters,
    PortRcvErrorDetails, PortSamplesControl, PortVlXmitWait, PortXmitDiscardDetails,
};
use fabwatch_wire::{Method, Status};

use crate::counters::{Time, View};
use crate::fabric::Fabric;
use crate::scenario::Offer;

/// Where an agent that redirects wants its requests.
pub(crate) const REDIRECTED_QP: u32 = 0x48;

/// The counters that the low twelve bits of a selection mask name.
const ERRORS: CounterSet = CounterSet::range(SymbolErrors, Vl15Dropped);

pub(super) fn answer(
    fabric: &mut Fabric,
    now: Time,
    entry: PortId,
    qp: u32,
    mad: &mut PerfMad,
) -> Status {
    let (topology, attribute) = (&fabric.topology, mad.header().attribute_id());
    let behaviour = &fabric.behaviours[topology.port(entry).node.index()];
    let offer = behaviour.offer;
    if behaviour.redirects && qp != REDIRECTED_QP {
        let lid = topology.lid_of(entry).and_then(|lid| lid.0.try_into().ok()).unwrap_or(0);
        *mad.attribute_mut() = ClassPortInfo::default();
        mad.attribute_mut::<ClassPortInfo>()
            .set_redirect_lid(lid)
            .set_redirect_qp(REDIRECTED_QP)
            .set_redirect_qkey(0x8001_0000);
        return Status::REDIRECT;
    }
    if attribute == ClassPortInfo::ID {
        *mad.attribute_mut() = capabilities(offer);
        return Status::OK;
    }
    if offer == Offer::Narrow && attribute != PortCounters::ID {
        return Status::UNSUPPORTED;
    }
    let node = topology.node_of(entry);
    let is_served = |port: &PortId| match offer {
        _ if node.is_switch() || topology.lid_of(entry).is_none() => {
            node.is_switch() || *port == entry
        }
        Offer::FirstPlane => {
            node.ports().find(|it| topology.share_an_address(*it, entry)) == Some(*port)
        }
        _ => topology.share_an_address(*port, entry),
    };
    let Some(port) = node.port(mad.port_select()).filter(is_served) else {
        return Status::BAD_VALUE;
    };
    let counters = &mut fabric.counters[port.index()];
    match mad.header().method() {
        Method::GET => {}
        Method::SET => {
            let (wide, narrow) = selected(mad);
            counters.zero(now, wide, narrow);
        }
        _ => return Status::BAD_METHOD,
    }
    let view = fabric.counters[port.index()].at(now);
    match attribute {
        PortCounters::ID => narrow(&view, offer, mad.attribute_mut()),
        PortCountersExtended::ID => wide(&view, offer, mad.attribute_mut()),
        PortRcvErrorDetails::ID => rcv_error_details(&view, mad.attribute_mut()),
        PortXmitDiscardDetails::ID => discard_details(&view, mad.attribute_mut()),
        PortSamplesControl::ID => {
            _ = mad.attribute_mut::<PortSamplesControl>().set_tick(fabric.tick(port))
        }
        PortExtendedSpeedsCounters::ID => {
            corrections(&view, fabric.topology.port(port).rate, mad.attribute_mut())
        }
        PortVlXmitWait::ID => {
            _ = mad
                .attribute_mut::<PortVlXmitWait>()
                .set_vl0(view.narrow::<u32>(XmitWait).try_into().unwrap_or(u16::MAX))
        }
        _ => return Status::UNSUPPORTED,
    }
    Status::OK
}

fn capabilities(offer: Offer) -> ClassPortInfo {
    let traffic = perf::CAP_EXTENDED | perf::CAP_XMIT_WAIT;
    let (mask, mask2) = match offer {
        Offer::Narrow => (0, 0),
        Offer::WideTraffic => (traffic, 0),
        Offer::Wide | Offer::WideWithoutSymbols | Offer::FirstPlane => {
            (traffic | perf::CAP_QP1_DROPPED, perf::CAP2_WIDE_ERRORS)
        }
    };
    let mut info = ClassPortInfo::default();
    info.set_base_version(1)
        .set_class_version(1)
        .set_capability_mask(mask)
        .set_capability_mask2(mask2)
        .set_response_time(18);
    info
}

/// The wide and the narrow counters that a Set names.
fn selected(mad: &PerfMad) -> (CounterSet, CounterSet) {
    fn pick(mask: impl Into<u32>, by_bit: impl IntoIterator<Item = Counter>) -> CounterSet {
        let mask = mask.into();
        by_bit
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| mask >> bit & 1 != 0)
            .map(|(_, counter)| counter)
            .collect()
    }
    let (mask, last_two) = (mad.counter_select(), [XmitWait, Qp1Dropped]);
    match mad.header().attribute_id() {
        PortCounters::ID => {
            let first =
                pick(mask, ERRORS.iter().chain([XmitData, RcvData, XmitPackets, RcvPackets]));
            (
                CounterSet::NONE,
                first | pick(mad.attribute::<PortCounters>().counter_select2(), last_two),
            )
        }
        PortCountersExtended::ID => {
            let second = pick(
                mad.attribute::<PortCountersExtended>().counter_select2(),
                ERRORS.iter().chain(last_two),
            );
            (
                pick(mask, CounterSet::range(XmitData, MulticastRcvPackets).iter()) | second,
                CounterSet::NONE,
            )
        }
        PortRcvErrorDetails::ID => {
            (CounterSet::NONE, pick(mask, CounterSet::RCV_ERROR_DETAILS.iter()))
        }
        PortXmitDiscardDetails::ID => {
            (CounterSet::NONE, pick(mask, CounterSet::DISCARD_DETAILS.iter()))
        }
        _ => (CounterSet::NONE, CounterSet::NONE),
    }
}

fn narrow(view: &View<'_>, offer: Offer, out: &mut PortCounters) {
    out.set_xmit_data(view.narrow(XmitData))
        .set_rcv_data(view.narrow(RcvData))
        .set_xmit_packets(view.narrow(XmitPackets))
        .set_rcv_packets(view.narrow(RcvPackets))
        .set_symbol_errors(view.narrow(SymbolErrors))
        .set_link_error_recoveries(view.narrow(LinkErrorRecoveries))
        .set_link_downed(view.narrow(LinkDowned))
        .set_rcv_errors(view.narrow(RcvErrors))
        .set_rcv_remote_physical_errors(view.narrow(RcvRemotePhysicalErrors))
        .set_rcv_switch_relay_errors(view.narrow(RcvSwitchRelayErrors))
        .set_xmit_discards(view.narrow(XmitDiscards))
        .set_xmit_constraint_errors(view.narrow(XmitConstraintErrors))
        .set_rcv_constraint_errors(view.narrow(RcvConstraintErrors))
        .set_local_link_integrity_errors(view.narrow(LocalLinkIntegrityErrors))
        .set_excessive_buffer_overruns(view.narrow(ExcessiveBufferOverruns))
        .set_vl15_dropped(view.narrow(Vl15Dropped));
    if offer != Offer::Narrow {
        out.set_xmit_wait(view.narrow(XmitWait)).set_qp1_dropped(view.narrow(Qp1Dropped));
    }
}

fn wide(view: &View<'_>, offer: Offer, out: &mut PortCountersExtended) {
    out.set_xmit_data(view.wide(XmitData))
        .set_rcv_data(view.wide(RcvData))
        .set_xmit_packets(view.wide(XmitPackets))
        .set_rcv_packets(view.wide(RcvPackets))
        .set_unicast_xmit_packets(view.wide(UnicastXmitPackets))
        .set_unicast_rcv_packets(view.wide(UnicastRcvPackets))
        .set_multicast_xmit_packets(view.wide(MulticastXmitPackets))
        .set_multicast_rcv_packets(view.wide(MulticastRcvPackets));
    if offer == Offer::WideTraffic {
        return;
    }
    out.set_symbol_errors(if offer == Offer::Wide { view.wide(SymbolErrors) } else { 0 });
    out.set_link_error_recoveries(view.wide(LinkErrorRecoveries))
        .set_link_downed(view.wide(LinkDowned))
        .set_rcv_errors(view.wide(RcvErrors))
        .set_rcv_remote_physical_errors(view.wide(RcvRemotePhysicalErrors))
        .set_rcv_switch_relay_errors(view.wide(RcvSwitchRelayErrors))
        .set_xmit_discards(view.wide(XmitDiscards))
        .set_xmit_constraint_errors(view.wide(XmitConstraintErrors))
        .set_rcv_constraint_errors(view.wide(RcvConstraintErrors))
        .set_local_link_integrity_errors(view.wide(LocalLinkIntegrityErrors))
        .set_excessive_buffer_overruns(view.wide(ExcessiveBufferOverruns))
        .set_vl15_dropped(view.wide(Vl15Dropped))
        .set_xmit_wait(view.wide(XmitWait))
        .set_qp1_dropped(view.wide(Qp1Dropped));
}

/// Every lane has a few errors corrected. Each symbol error is a block that could not be, and
/// comes with a thousand that could, all on the last lane.
fn corrections(view: &View<'_>, rate: Option<LinkRate>, out: &mut PortExtendedSpeedsCounters) {
    const WORDS_PER_CORRECTION: u64 = 1 << 26;
    let Some(rate) = rate.filter(|rate| rate.speed >= Speed::Fdr) else { return };
    let count = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
    let (last, errors) = (usize::from(rate.width - 1), view.wide(SymbolErrors));
    let (mut corrected, mut uncorrectable) = ([0; 12], [0; 12]);
    corrected[..=last].fill(count(view.wide(RcvData) / WORDS_PER_CORRECTION));
    corrected[last] = corrected[last].saturating_add(count(errors.saturating_mul(1000)));
    uncorrectable[last] = count(errors);
    out.set_corrected_on_lane(corrected);
    if rate.speed == Speed::Fdr {
        out.set_uncorrectable_on_lane(uncorrectable);
    } else {
        let total = corrected.into_iter().fold(0, u32::saturating_add);
        out.set_fec_corrected_blocks(total)
            .set_fec_corrected_symbols(total)
            .set_fec_uncorrectable_blocks(count(errors));
    }
}

fn rcv_error_details(view: &View<'_>, out: &mut PortRcvErrorDetails) {
    out.set_local_physical_errors(view.narrow(LocalPhysicalErrors))
        .set_malformed_packet_errors(view.narrow(MalformedPacketErrors))
        .set_buffer_overrun_errors(view.narrow(BufferOverrunErrors))
        .set_dlid_mapping_errors(view.narrow(DlidMappingErrors))
        .set_vl_mapping_errors(view.narrow(VlMappingErrors))
        .set_looping_errors(view.narrow(LoopingErrors));
}

fn discard_details(view: &View<'_>, out: &mut PortXmitDiscardDetails) {
    out.set_inactive_discards(view.narrow(InactiveDiscards))
        .set_neighbor_mtu_discards(view.narrow(NeighborMtuDiscards))
        .set_sw_lifetime_limit_discards(view.narrow(SwLifetimeLimitDiscards))
        .set_sw_hoq_lifetime_limit_discards(view.narrow(SwHoqLifetimeLimitDiscards));
}
