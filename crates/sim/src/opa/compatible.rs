//! The few requests in InfiniBand's format that are answered. It is how a port is told apart.

use fabwatch_model::{Counter::*, PortId};
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf::{self, PerfAttribute, PerfMad, PortCounters, PortCountersExtended};
use fabwatch_wire::ib::smp::{NodeInfo, Smp, SmpAttribute};
use fabwatch_wire::opa::VERSION;
use fabwatch_wire::{Class, Layout, MadHeader, Method, Status};

use crate::counters::{Time, View};
use crate::fabric::Fabric;
use crate::ib;

pub(super) fn answer(fabric: &Fabric, now: Time, entry: PortId, mad: &mut [u8]) -> Option<Status> {
    let header = MadHeader::parse(mad).ok()?.clone();
    let is_switch = fabric.topology.node_of(entry).is_switch();
    if header.class_version() != 1 || (is_switch && !header.class().is_smp()) {
        return Some(Status::BAD_VERSION);
    }
    Some(match (header.class(), header.method(), header.attribute_id()) {
        (Class::SMP | Class::SMP_DIRECTED, Method::GET, NodeInfo::ID) => {
            let info = Smp::parse_mut(mad).ok()?.attribute_mut::<NodeInfo>();
            ib::node_info(fabric, entry, info);
            info.set_base_version(VERSION).set_class_version(VERSION).set_partition_cap(16);
            Status::OK
        }
        (Class::PERF, Method::GET, _) => {
            let number = fabric.topology.port(entry).number;
            counters(&fabric.counters[entry.index()].at(now), number, PerfMad::parse_mut(mad).ok()?)
        }
        _ => Status::UNSUPPORTED,
    })
}

/// The data fields hold flits, as the driver has it, not InfiniBand's words.
fn counters(view: &View<'_>, port: u8, mad: &mut PerfMad) -> Status {
    fn narrow<T: TryFrom<u64> + Default>(view: &View<'_>, counter: fabwatch_model::Counter) -> T {
        T::try_from(view.wide(counter).min(counter.narrow_max())).unwrap_or_default()
    }
    match mad.header().attribute_id() {
        ClassPortInfo::ID => {
            *mad.attribute_mut() = ClassPortInfo::default();
            mad.attribute_mut::<ClassPortInfo>()
                .set_base_version(1)
                .set_class_version(1)
                .set_capability_mask(perf::CAP_EXTENDED)
                .set_response_time(18);
        }
        PortCounters::ID | PortCountersExtended::ID if mad.port_select() != port => {
            return Status::BAD_VALUE;
        }
        PortCounters::ID => {
            mad.attribute_mut::<PortCounters>()
                .set_link_error_recoveries(narrow(view, LinkErrorRecoveries))
                .set_link_downed(narrow(view, LinkDowned))
                .set_rcv_errors(narrow(view, RcvErrors))
                .set_rcv_remote_physical_errors(narrow(view, RcvRemotePhysicalErrors))
                .set_xmit_discards(narrow(view, XmitDiscards))
                .set_xmit_constraint_errors(narrow(view, XmitConstraintErrors))
                .set_rcv_constraint_errors(narrow(view, RcvConstraintErrors))
                .set_local_link_integrity_errors(narrow(view, LocalLinkIntegrityErrors))
                .set_excessive_buffer_overruns(narrow(view, ExcessiveBufferOverruns));
        }
        PortCountersExtended::ID => {
            mad.attribute_mut::<PortCountersExtended>()
                .set_xmit_data(view.wide(XmitData))
                .set_rcv_data(view.wide(RcvData))
                .set_xmit_packets(view.wide(XmitPackets))
                .set_rcv_packets(view.wide(RcvPackets))
                .set_multicast_xmit_packets(view.wide(MulticastXmitPackets))
                .set_multicast_rcv_packets(view.wide(MulticastRcvPackets));
        }
        _ => return Status::UNSUPPORTED,
    }
    Status::OK
}
