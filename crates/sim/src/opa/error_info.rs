//! The records in which a port describes the first error of each kind since it was last cleared.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::PortId;
use fabwatch_wire::opa::perf::ErrorInfo;

use super::counters::SWITCH_ONLY;
use crate::counters::Time;
use crate::fabric::Fabric;

/// In the order of a selection mask, from bit 31 down: whose errors a record describes, and the
/// codes that it can have. The first is the default.
const KINDS: [(Counter, &[u8]); 7] = [
    (RcvErrors, &[1, 2, 3, 4, 5, 6, 7, 9, 11, 12, 13]),
    (ExcessiveBufferOverruns, &[]),
    (XmitConstraintErrors, &[]),
    (RcvConstraintErrors, &[1, 2, 3]),
    (RcvSwitchRelayErrors, &[0, 2, 3]),
    (UncorrectableErrors, &[1, 0, 2, 3, 4]),
    (FmConfigErrors, &[0, 1, 2, 3, 4, 5, 6, 7, 8]),
];
/// A partition that no simulated port is in.
const STRANGE_PKEY: u16 = 0x8002;
const STRANGE_LID: u32 = 0xBFFF;

/// The place of the record for `counter`, and its codes.
pub(crate) fn record_of(counter: Counter) -> Option<(usize, &'static [u8])> {
    KINDS
        .iter()
        .enumerate()
        .find(|(_, kind)| kind.0 == counter)
        .map(|(index, kind)| (index, kind.1))
}

/// What is known of an error; the rest is made up.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Event {
    pub(crate) code: Option<u8>,
    pub(crate) pkey: Option<u16>,
}

/// Counters are functions of time, so a record is too: it holds an event once its counter has
/// passed `cleared_at`.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Record {
    cleared_at: u64,
    next: Event,
    /// The event that it held when `next` changed.
    first: Option<Event>,
}

pub(super) type Records = [Record; KINDS.len()];

impl Fabric {
    /// Says what the errors that `counter` counts from now on are.
    pub(crate) fn expect_event(&mut self, now: Time, port: PortId, counter: Counter, event: Event) {
        let Some((index, _)) = record_of(counter) else { return };
        let first = self.held_event(now, port, index);
        let record = &mut self.opa.records.entry(port).or_default()[index];
        record.first = first;
        record.next = event;
    }

    pub(super) fn clear_records(&mut self, now: Time, port: PortId, select: u32) {
        for (index, (counter, _)) in KINDS.into_iter().enumerate() {
            if select << index >> 31 != 0 && self.held_event(now, port, index).is_some() {
                let record = &mut self.opa.records.entry(port).or_default()[index];
                record.cleared_at = self.counters[port.index()].at(now).ever(counter);
                record.first = None;
            }
        }
    }

    fn held_event(&self, now: Time, port: PortId, index: usize) -> Option<Event> {
        let record = self.opa.records.get(&port).map(|all| all[index]).unwrap_or_default();
        let counter = KINDS[index].0;
        let has_it = self.topology.node_of(port).is_switch() || !SWITCH_ONLY.contains(counter);
        let has_risen = self.counters[port.index()].at(now).ever(counter) > record.cleared_at;
        (has_it && has_risen).then(|| record.first.unwrap_or(record.next))
    }

    pub(super) fn describe_errors(&self, now: Time, port: PortId, out: &mut ErrorInfo) {
        let number = self.topology.port(port).number;
        let source = self.topology.lid_of(self.origin).map_or(0, |lid| lid.0);
        out.set_port(number);
        for (index, (counter, codes)) in KINDS.into_iter().enumerate() {
            let Some(event) = self.held_event(now, port, index) else { continue };
            let code = event.code.or(codes.first().copied()).unwrap_or(0);
            let pkey = event.pkey.unwrap_or(STRANGE_PKEY);
            match counter {
                RcvErrors => out.set_rcv_status(1).set_rcv_code(code),
                ExcessiveBufferOverruns => out.set_overrun_status(1),
                XmitConstraintErrors => out
                    .set_xmit_constraint_status(1)
                    .set_xmit_constraint_pkey(pkey)
                    .set_xmit_constraint_slid(source),
                RcvConstraintErrors => out
                    .set_rcv_constraint_status(1)
                    .set_rcv_constraint_code(code)
                    .set_rcv_constraint_pkey(pkey)
                    .set_rcv_constraint_slid(source),
                RcvSwitchRelayErrors => out
                    .set_relay_status(1)
                    .set_relay_code(code)
                    .set_relay_slid(source)
                    .set_relay_egress_port(if code == 0 { 0 } else { number })
                    .set_relay_dlid(if code == 3 { 0 } else { STRANGE_LID }),
                UncorrectableErrors => out.set_uncorrectable_status(1).set_uncorrectable_code(code),
                _ => out.set_fm_config_status(1).set_fm_config_code(code),
            };
        }
    }
}
