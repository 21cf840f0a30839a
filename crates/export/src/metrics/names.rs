//! infiniband_exporter's names for the counters.

use fabwatch_model::Counter::{self, *};

/// The middle of `infiniband_switch_port_…_total`; `None` if that exporter lacks the counter.
pub(super) fn compatible(counter: Counter, is_fork: bool) -> Option<&'static str> {
    Some(match counter {
        XmitData => "transmit_data_bytes",
        RcvData => "receive_data_bytes",
        XmitPackets => "transmit_packets",
        RcvPackets => "receive_packets",
        UnicastXmitPackets => "unicast_transmit_packets",
        UnicastRcvPackets => "unicast_receive_packets",
        MulticastXmitPackets => "multicast_transmit_packets",
        MulticastRcvPackets => "multicast_receive_packets",
        XmitWait => "transmit_wait",
        SymbolErrors => "symbol_error",
        LinkErrorRecoveries => "link_error_recovery",
        RcvErrors => "receive_errors",
        RcvRemotePhysicalErrors => "receive_remote_physical_errors",
        RcvSwitchRelayErrors => "receive_switch_relay_errors",
        XmitDiscards => "transmit_discards",
        XmitConstraintErrors => "transmit_constraint_errors",
        RcvConstraintErrors => "receive_constraint_errors",
        ExcessiveBufferOverruns => "excessive_buffer_overrun_errors",
        // Dashboards have the original's misspelling.
        DlidMappingErrors if !is_fork => "dli_mapping_errors",
        LinkDowned
        | LocalLinkIntegrityErrors
        | Vl15Dropped
        | Qp1Dropped
        | LocalPhysicalErrors
        | MalformedPacketErrors
        | BufferOverrunErrors
        | DlidMappingErrors
        | VlMappingErrors
        | LoopingErrors => counter.name(),
        _ => return None,
    })
}
