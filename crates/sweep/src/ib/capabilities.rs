use fabwatch_model::Counter::*;
use fabwatch_model::CounterSet;
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::ib::perf;

/// The counters that an agent offers in each form.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Capabilities {
    pub(super) narrow: CounterSet,
    pub(super) wide: CounterSet,
    /// No bit announces these: they are assumed until the agent refuses them.
    pub(super) details: CounterSet,
}

impl Capabilities {
    /// An agent that refuses ClassPortInfo is given a zeroed one, and so the bare minimum.
    pub(super) fn new(info: &ClassPortInfo) -> Self {
        let has = |bit| info.capability_mask() & bit != 0;
        let mut optional = CounterSet::NONE;
        optional.insert_if(XmitWait, has(perf::CAP_XMIT_WAIT));
        optional.insert_if(Qp1Dropped, has(perf::CAP_QP1_DROPPED));
        let errors = CounterSet::range(SymbolErrors, Vl15Dropped) | optional;
        let data_and_packets = CounterSet::range(XmitData, RcvPackets);

        let mut wide = match (has(perf::CAP_EXTENDED), has(perf::CAP_EXTENDED_NO_IETF)) {
            (true, _) => CounterSet::range(XmitData, MulticastRcvPackets),
            (false, true) => data_and_packets,
            (false, false) => CounterSet::NONE,
        };
        if !wide.is_empty() && info.capability_mask2() & perf::CAP2_WIDE_ERRORS != 0 {
            wide |= errors;
        }
        Self { narrow: data_and_packets | errors, wide, details: CounterSet::DETAILS }
    }
}
