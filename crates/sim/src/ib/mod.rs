//! InfiniBand's agents.

pub(crate) mod administrator;
mod performance;
mod subnet;

use fabwatch_model::PortId;
use fabwatch_wire::ib::vendor;
use fabwatch_wire::{Class, Layout, Status};

pub(crate) use self::performance::REDIRECTED_QP;
pub(crate) use self::subnet::node_info;
use crate::counters::Time;
use crate::fabric::Fabric;
use crate::network::Packet;

/// Fills in the reply to a request that came in by `entry`. `None` if the agent ignores it.
pub(crate) fn answer(
    fabric: &mut Fabric,
    now: Time,
    entry: PortId,
    packet: &mut Packet,
) -> Option<Status> {
    match Class(packet.bytes[1]) {
        class if class.is_smp() => {
            subnet::answer(fabric, now, entry, Layout::parse_mut(&mut packet.bytes).ok()?)
        }
        Class::PERF => Some(performance::answer(
            fabric,
            now,
            entry,
            packet.address.qp,
            Layout::parse_mut(&mut packet.bytes).ok()?,
        )),
        Class::SA => administrator::answer(fabric, entry, &mut packet.bytes),
        vendor::CLASS => fabric.answer_vendor(now, entry, &mut packet.bytes),
        _ => Some(Status::UNSUPPORTED),
    }
}
