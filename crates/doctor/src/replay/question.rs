//! What a request asks, apart from how it was put. A later run takes other routes to a node, and
//! groups ports otherwise, so a recorded answer is filed under its node and port.

use std::ops::Range;

use fabwatch_mad::wire::ib::{self, DirectedPath};
use fabwatch_mad::wire::opa::perf::{
    self, DataPortCounters, ErrorInfo, ErrorPortCounters, PortBlock, Selection, Shape,
};
use fabwatch_mad::wire::opa::smp::{
    DirectedHeader, LinearForwardingTable, PortInfo, PortStateInfo, SmpAttribute,
};
use fabwatch_mad::wire::{Class, Layout, MadHeader, opa};

/// A switch, or one port of another node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Agent {
    pub(super) guid: u64,
    /// 0 on a switch.
    pub(super) port: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Target {
    Lid {
        lid: u16,
        qp: u32,
    },
    /// By a hash of its exits.
    Route(u64),
    Agent(Agent),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) target: Target,
    pub(super) subject: Subject,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    base_version: u8,
    pub(super) is_smp: bool,
    method: u8,
    attribute: u16,
    /// The port, or the modifier.
    index: u32,
    /// Omni-Path's mask of virtual lanes.
    lanes: u32,
}

pub(super) fn path(header: &MadHeader, mad: &[u8]) -> Option<DirectedPath> {
    match header.class() {
        Class::SMP_DIRECTED if is_opa(header) => DirectedHeader::parse(mad).ok()?.path().ok(),
        Class::SMP_DIRECTED => ib::smp::Smp::parse(mad).ok()?.path().ok(),
        _ => None,
    }
}

pub(super) fn is_opa(header: &MadHeader) -> bool {
    header.base_version() == opa::VERSION
}

pub(super) fn data_offset(header: &MadHeader) -> usize {
    match (is_opa(header), header.class().is_smp()) {
        (false, _) => ib::DATA_OFFSET,
        (true, true) => opa::smp::data_offset(header.class()),
        (true, false) => perf::DATA_OFFSET,
    }
}

/// Each thing that `request` asks, with the place of its answer in the reply. The last may end
/// beyond the reply.
pub(super) fn subjects(header: &MadHeader, request: &[u8]) -> Vec<(Subject, Range<usize>)> {
    let (start, attribute, is_smp) =
        (data_offset(header), header.attribute_id(), header.class().is_smp());
    let subject = |index, lanes| Subject {
        base_version: header.base_version(),
        is_smp,
        method: header.method().0,
        attribute: attribute.0,
        index,
        lanes,
    };
    let whole = |index, lanes| vec![(subject(index, lanes), start..opa::MAX_MAD_LEN)];
    let byte = |at: usize| request.get(at).copied().map_or(0, u32::from);
    let blocks = |first: usize, stride: usize, subjects: &mut dyn Iterator<Item = Subject>| {
        let places = (first..opa::MAX_MAD_LEN).step_by(stride).map(|at| at..at + stride);
        Vec::from_iter(subjects.zip(places))
    };
    let counted = |stride| {
        let first = header.modifier() & 0x00FF_FFFF;
        blocks(
            start,
            stride,
            &mut (first..first + (header.modifier() >> 24)).map(|index| subject(index, 0)),
        )
    };
    let selection = request
        .get(start..)
        .and_then(|data| Selection::parse(data).ok())
        .cloned()
        .unwrap_or_default();
    let selected = |one_port: usize| {
        let first = start + Selection::LEN;
        blocks(
            first,
            one_port - first,
            &mut selection.ports().iter().map(|port| subject(port.into(), selection.select())),
        )
    };
    match (is_opa(header), is_smp, attribute) {
        // An agent answers the same with or without the flag for extended speeds.
        (false, true, _) => {
            whole(header.modifier() & !ib::smp::PortInfo::MODIFIER_EXTENDED_SPEEDS, 0)
        }
        (false, false, _) => whole(byte(ib::perf::PORT_SELECT_OFFSET), 0),
        (true, true, PortInfo::ID) => counted(PortInfo::STRIDE),
        (true, true, PortStateInfo::ID) => counted(PortStateInfo::STRIDE),
        (true, true, LinearForwardingTable::ID) => counted(LinearForwardingTable::STRIDE),
        (true, true, _) => whole(header.modifier(), 0),
        (true, false, DataPortCounters::ID) => {
            selected(Shape::<DataPortCounters>::new(1, selection.select()).reply_len())
        }
        (true, false, ErrorPortCounters::ID) => {
            selected(Shape::<ErrorPortCounters>::new(1, selection.select()).reply_len())
        }
        (true, false, ErrorInfo::ID) => selected(Shape::<ErrorInfo>::new(1, 0).reply_len()),
        (true, false, _) => {
            whole(byte(start), (4..8).fold(0, |lanes, at| lanes << 8 | byte(start + at)))
        }
    }
}
