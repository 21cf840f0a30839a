//! What a request asks, apart from how it was put. A later run takes other routes to a node, and
//! groups ports otherwise, so a recorded answer is filed under its node and port.

use std::hash::BuildHasher;
use std::ops::Range;

use fabwatch_mad::wire::ib::{self, DirectedPath};
use fabwatch_mad::wire::opa::perf::{
    self, DataPortCounters, ErrorInfo, ErrorPortCounters, PortBlock, Selection, Shape,
};
use fabwatch_mad::wire::opa::smp::{
    DirectedHeader, LinearForwardingTable, PortInfo, PortStateInfo, SmpAttribute,
};
use fabwatch_mad::wire::{Class, Layout, MadHeader, Method, opa};
use rustc_hash::FxBuildHasher;

/// The attributes of an SMP from here on are a vendor's.
const FIRST_VENDOR_ATTRIBUTE: u16 = 0xFF00;
/// The routes of a directed SMP follow its data.
pub(super) const SMP_DATA_LEN: usize = 64;
/// Where what a request asks begins, after the key that a capture blanks.
const AFTER_KEY: usize = MadHeader::LEN + 8;
const AFTER_SA_KEY: usize = MadHeader::LEN + 20;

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
    /// `Class::SMP` for a directed one too, since either gets the same answer.
    class: Class,
    method: u8,
    attribute: u16,
    /// The port, or the modifier.
    index: u32,
    /// Omni-Path's mask of virtual lanes.
    lanes: u32,
    /// A hash of the request's data, where that says what is asked, as a register's number does.
    payload: u64,
}

impl Subject {
    /// Whether each sweep asks it once. A reading that confirms another selects otherwise.
    pub(super) fn is_of_counters(&self) -> bool {
        let is_confirmation = match self.base_version {
            opa::VERSION => self.attribute == perf::PortStatus::ID.0 && self.lanes == 1 << 15,
            _ => self.lanes != 0,
        };
        self.class == Class::PERF && !is_confirmation
    }
}

/// 0 for data that is all zeros, however long it is.
fn hash_of(data: Option<&[u8]>) -> u64 {
    let data = data.unwrap_or_default();
    let last = data.iter().rposition(|byte| *byte != 0);
    last.map_or(0, |last| FxBuildHasher.hash_one(&data[..=last]))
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
    let class = if is_smp { Class::SMP } else { header.class() };
    let subject = |index, lanes| Subject {
        base_version: header.base_version(),
        class,
        method: header.method().0,
        attribute: attribute.0,
        index,
        lanes,
        payload: 0,
    };
    if !is_smp && class != Class::PERF {
        let payload =
            hash_of(request.get(if class == Class::SA { AFTER_SA_KEY } else { AFTER_KEY }..));
        let subject = Subject { payload, ..subject(header.modifier(), 0) };
        return vec![(subject, MadHeader::LEN..opa::MAX_MAD_LEN)];
    }
    if is_smp && !is_opa(header) && attribute.0 >= FIRST_VENDOR_ATTRIBUTE {
        let payload = hash_of(request.get(start..start + SMP_DATA_LEN));
        let subject = Subject { payload, ..subject(header.modifier(), 0) };
        return vec![(subject, start..opa::MAX_MAD_LEN)];
    }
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
        // A Get that confirms a reading has a CounterSelect, and is not one of the sweeps' series.
        (false, false, _) if header.method() == Method::GET => {
            whole(byte(ib::perf::PORT_SELECT_OFFSET), byte(ib::perf::PORT_SELECT_OFFSET + 1))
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

#[cfg(test)]
mod tests {
    use fabwatch_mad::wire::{AttributeId, Method};

    use super::*;

    /// Of a Get whose byte `at` is 1.
    fn subject(class: Class, attribute: u16, at: usize) -> Subject {
        let header = MadHeader::new(class, 1, Method::GET, AttributeId(attribute));
        let mut request = header.as_bytes().to_vec();
        request.resize(256, 0);
        request[at] = 1;
        subjects(&header, &request)[0].0
    }

    #[test]
    fn classes_and_registers_are_told_apart_but_keys_and_routes_are_not() {
        let (vendor, key, route) = (Class(0x0A), 25, 129);
        assert_ne!(subject(vendor, 0x51, key), subject(Class(0x09), 0x51, key));
        assert_ne!(subject(vendor, 0x51, 36), subject(vendor, 0x51, 37));
        assert_eq!(subject(vendor, 0x51, key), subject(vendor, 0x51, key + 1));
        assert_ne!(subject(Class::SMP, 0xFF52, 68), subject(Class::SMP, 0xFF52, 69));
        assert_eq!(subject(Class::SMP, 0xFF52, key), subject(Class::SMP_DIRECTED, 0xFF52, route));
    }
}
