//! Puts the records of an ErrorInfo into words.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, ErrorRecord};
use fabwatch_wire::opa::perf::ErrorInfo;

/// The counter and the selection bit of each record.
const RECORDS: [(Counter, u32); 7] = [
    (RcvErrors, ErrorInfo::SELECT_RCV),
    (ExcessiveBufferOverruns, ErrorInfo::SELECT_OVERRUN),
    (XmitConstraintErrors, ErrorInfo::SELECT_XMIT_CONSTRAINT),
    (RcvConstraintErrors, ErrorInfo::SELECT_RCV_CONSTRAINT),
    (RcvSwitchRelayErrors, ErrorInfo::SELECT_RELAY),
    (UncorrectableErrors, ErrorInfo::SELECT_UNCORRECTABLE),
    (FmConfigErrors, ErrorInfo::SELECT_FM_CONFIG),
];

/// The counters whose change means that the records may have changed. A link that goes down may
/// have had a reason, and empties some of them.
pub(super) fn triggers() -> CounterSet {
    RECORDS.into_iter().map(|(counter, _)| counter).chain([LinkDowned]).collect()
}

pub(super) fn record_select(counters: CounterSet) -> u32 {
    RECORDS.into_iter().filter(|(counter, _)| counters.contains(*counter)).map(|(_, bit)| bit).sum()
}

/// The records that hold an event. None is known to be new.
pub(super) fn records(info: &ErrorInfo) -> impl Iterator<Item = ErrorRecord> {
    let held = |status: u8, words: fn(&ErrorInfo) -> String| (status != 0).then(|| words(info));
    let causes = [
        held(info.rcv_status(), receive),
        held(info.overrun_status(), |info| {
            format!("the buffer of service channel {} overflowed", info.overrun_sc())
        }),
        held(info.xmit_constraint_status(), |info| {
            let (pkey, source) = (info.xmit_constraint_pkey(), info.xmit_constraint_slid());
            format!("a packet from LID {source} in partition {pkey:#06x} was not allowed out")
        }),
        held(info.rcv_constraint_status(), rcv_constraint),
        held(info.relay_status(), relay),
        held(info.uncorrectable_status(), uncorrectable),
        held(info.fm_config_status(), fm_config),
    ];
    let record = |((counter, _), cause): (_, Option<String>)| {
        Some(ErrorRecord { counter, cause: cause?, is_new: false })
    };
    RECORDS.into_iter().zip(causes).filter_map(record)
}

fn receive(info: &ErrorInfo) -> String {
    let fault = match info.rcv_code() {
        1 => "had an invalid length",
        2 => "was longer than its header said",
        3 => "was shorter than its header said",
        4 => "had an invalid source LID",
        5 => "had an invalid destination LID",
        6 => "had an unsupported format",
        7 => "was on an invalid service channel",
        9 => "arrived without its head",
        11 => "was preempted wrongly",
        12 => "on the management lane was preempted",
        13 => "had an invalid virtual lane marker",
        code => return format!("a packet had receive error {code}"),
    };
    format!("a packet {fault}")
}

fn rcv_constraint(info: &ErrorInfo) -> String {
    let why = match info.rcv_constraint_code() {
        1 => "the port is not in that partition".to_owned(),
        2 => "that LID is not the neighbour's".to_owned(),
        3 => "the switch's port 0 is not in that partition".to_owned(),
        code => format!("code {code}"),
    };
    let (pkey, source) = (info.rcv_constraint_pkey(), info.rcv_constraint_slid());
    format!("a packet from LID {source} in partition {pkey:#06x} was refused: {why}")
}

fn relay(info: &ErrorInfo) -> String {
    let (source, target, exit) = (info.relay_slid(), info.relay_dlid(), info.relay_egress_port());
    match info.relay_code() {
        0 => {
            format!("a packet from LID {source} was for LID {target}, beyond the forwarding table")
        }
        2 => format!(
            "a packet from LID {source} to LID {target} was routed to port {exit}, which cannot take it"
        ),
        3 => format!(
            "a packet from LID {source} on service channel {} had no channel at port {exit}",
            info.relay_egress_sc()
        ),
        code => format!("a packet from LID {source} could not be forwarded (code {code})"),
    }
}

fn uncorrectable(info: &ErrorInfo) -> String {
    let part = match info.uncorrectable_code() {
        0 => "a packet's head",
        1 => "a packet's body",
        2 => "a packet's tail",
        3 => "a link command",
        4 => "the device's own data",
        code => return format!("data was damaged beyond repair (code {code})"),
    };
    format!("{part} was damaged beyond repair")
}

fn fm_config(info: &ErrorInfo) -> String {
    let detail = info.fm_config_detail();
    let too_close = |flits: &str| format!("{flits} came only {detail} flits apart");
    match info.fm_config_code() {
        0 => too_close("two packet heads"),
        1 => too_close("two packet tails"),
        2 => too_close("two control flits"),
        3 => format!("a credit was acknowledged on unsupported virtual lane {detail}"),
        4 => format!("a marker named unsupported virtual lane {detail}"),
        5 => format!("preemption went too deep on virtual lane {detail}"),
        6 => format!("an unknown control flit arrived, starting {detail:#04x}"),
        7 => format!("service channel {detail} passed its multicast limit"),
        8 => too_close("two markers"),
        code => format!("the link broke a configured rule (code {code})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_records_that_hold_an_event_are_told() {
        let mut info = ErrorInfo::default();
        info.set_rcv_code(5).set_uncorrectable_code(1);
        assert_eq!(records(&info).count(), 0);

        info.set_rcv_status(1).set_relay_status(1).set_relay_code(2).set_relay_slid(7);
        info.set_relay_egress_port(12).set_relay_dlid(0x12_8A04);
        let told = Vec::from_iter(records(&info).map(|record| (record.counter, record.cause)));
        let relay =
            "a packet from LID 7 to LID 1214980 was routed to port 12, which cannot take it";
        assert_eq!(
            told,
            [
                (RcvErrors, "a packet had an invalid destination LID".into()),
                (RcvSwitchRelayErrors, relay.into())
            ]
        );
        assert_eq!(record_select(told.iter().map(|(counter, _)| *counter).collect()), 0x8800_0000);
    }
}
