//! The faults that only Omni-Path has.

use fabwatch_model::{PortId, Span};
use fabwatch_wire::opa::perf::{DATA_OFFSET, PortBlock, PortStatus, Selection};
use fabwatch_wire::{Layout, MadHeader};

use crate::counters::Time;
use crate::fabric::Fabric;
use crate::faults::nanoseconds;

const EXCELLENT: u8 = 5;

#[derive(Debug, Clone, Copy)]
pub(crate) enum OpaFault<'a> {
    LostLanes([u8; 2]),
    LinkQuality { floor: u8, step: Span },
    DataVls(&'a [u8]),
    Spoil { even_alone: bool },
    NotAllowed,
}

/// A link quality that falls a grade with each `step`, or at once if that is 0.
#[derive(Debug, Clone, Copy)]
pub(super) struct Decline {
    since: Time,
    step: Time,
    floor: u8,
}

impl Fabric {
    pub(super) fn link_quality(&self, now: Time, id: PortId) -> u8 {
        let port = self.topology.port(id);
        if port.rate.is_none() && port.number != 0 {
            return 0;
        }
        self.opa.qualities.get(&id).map_or(EXCELLENT, |decline| {
            let steps = now.saturating_sub(decline.since).checked_div(decline.step);
            let steps = steps.and_then(|steps| steps.try_into().ok()).unwrap_or(u8::MAX);
            EXCELLENT.saturating_sub(steps).max(decline.floor)
        })
    }

    pub(crate) fn apply(&mut self, now: Time, fault: OpaFault<'_>, ports: &[PortId], begins: bool) {
        if let OpaFault::NotAllowed = fault {
            return self.bar_local_host(begins);
        }
        for port in ports.iter().copied() {
            match fault {
                OpaFault::LostLanes(lost) => {
                    self.impairments[port.index()].lost_lanes = if begins { lost } else { [0; 2] };
                    self.retrain(now, port);
                }
                OpaFault::LinkQuality { floor, step } if begins => {
                    let decline = Decline { since: now, step: nanoseconds(step.0), floor };
                    self.opa.qualities.insert(port, decline);
                }
                OpaFault::LinkQuality { .. } => _ = self.opa.qualities.remove(&port),
                OpaFault::Spoil { even_alone } if begins => {
                    _ = self.opa.spoilers.insert(port, even_alone)
                }
                OpaFault::Spoil { .. } => _ = self.opa.spoilers.remove(&port),
                OpaFault::DataVls(vls) if begins => {
                    for end in [Some(port), self.topology.port(port).peer].into_iter().flatten() {
                        self.topology.port_mut(end).vls =
                            vls.iter().fold(0x8000, |mask, vl| mask | 1 << vl);
                    }
                }
                OpaFault::DataVls(_) | OpaFault::NotAllowed => {}
            }
        }
    }

    /// The manager cannot be on such a host, so it moves to the next.
    fn bar_local_host(&mut self, is_barred: bool) {
        let old = self.manager();
        let runs = std::mem::take(&mut self.topology.port_mut(old).runs_manager);
        let next = self.topology.agents().find(|agent| *agent != self.origin);
        self.opa.is_barred = is_barred;
        self.opa.distant_manager = if is_barred { next } else { None };
        let new = self.manager();
        self.topology.port_mut(new).runs_manager = runs;
    }
}

/// Makes a reply of the performance agent speak of another port: in its first block, or its mask.
pub(crate) fn falsify_port(mad: &mut [u8], in_mask: bool) {
    let is_single =
        MadHeader::parse(mad).is_ok_and(|header| header.attribute_id() == PortStatus::ID);
    let has_blocks = mad.len() > DATA_OFFSET + Selection::LEN;
    let at = if is_single {
        0
    } else if in_mask || !has_blocks {
        31
    } else {
        Selection::LEN
    };
    if let Some(byte) = mad.get_mut(DATA_OFFSET + at) {
        *byte ^= 1;
    }
}
