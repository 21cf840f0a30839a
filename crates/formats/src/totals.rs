//! InfiniBand's counters, as other tools name them and print their totals.

use std::time::Duration;

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, IbCounters, Moment};

/// Each counter's name, squashed, and what older releases called it. `Ext` or `Extended` follows
/// for the 64-bit form.
const NAMES: [(Counter, &[&str]); 32] = [
    (XmitData, &["portxmitdata", "xmtdata"]),
    (RcvData, &["portrcvdata", "rcvdata"]),
    (XmitPackets, &["portxmitpkts", "xmtpkts"]),
    (RcvPackets, &["portrcvpkts", "rcvpkts"]),
    (UnicastXmitPackets, &["portunicastxmitpkts"]),
    (UnicastRcvPackets, &["portunicastrcvpkts"]),
    (MulticastXmitPackets, &["portmulticastxmitpkts"]),
    (MulticastRcvPackets, &["portmulticastrcvpkts"]),
    (XmitWait, &["portxmitwait", "xmtwait"]),
    (SymbolErrors, &["symbolerrorcounter", "symbolerrors"]),
    (LinkErrorRecoveries, &["linkerrorrecoverycounter", "linkrecovers"]),
    (LinkDowned, &["linkdownedcounter", "linkdowncounter", "linkdowned"]),
    (RcvErrors, &["portrcverrors", "rcverrors"]),
    (RcvRemotePhysicalErrors, &["portrcvremotephysicalerrors", "rcvremotephyserrors"]),
    (RcvSwitchRelayErrors, &["portrcvswitchrelayerrors", "rcvswrelayerrors"]),
    (XmitDiscards, &["portxmitdiscards", "portxmitdiscard", "xmtdiscards"]),
    (XmitConstraintErrors, &["portxmitconstrainterrors", "xmtconstrainterrors"]),
    (RcvConstraintErrors, &["portrcvconstrainterrors", "rcvconstrainterrors"]),
    (LocalLinkIntegrityErrors, &["locallinkintegrityerrors", "linkintegrityerrors"]),
    (
        ExcessiveBufferOverruns,
        &["excessivebufferoverrunerrors", "excessivebuffererrors", "excbufoverrunerrors"],
    ),
    (Vl15Dropped, &["vl15dropped"]),
    (Qp1Dropped, &["qp1dropped"]),
    (LocalPhysicalErrors, &["portlocalphysicalerrors"]),
    (MalformedPacketErrors, &["portmalformedpacketerrors"]),
    (BufferOverrunErrors, &["portbufferoverrunerrors"]),
    (DlidMappingErrors, &["portdlidmappingerrors"]),
    (VlMappingErrors, &["portvlmappingerrors"]),
    (LoopingErrors, &["portloopingerrors"]),
    (InactiveDiscards, &["portinactivediscards"]),
    (NeighborMtuDiscards, &["portneighbormtudiscards"]),
    (SwLifetimeLimitDiscards, &["portswlifetimelimitdiscards"]),
    (SwHoqLifetimeLimitDiscards, &["portswhoqlifetimelimitdiscards"]),
];

/// A file gives at most one time, to the second, and its counters were read some time after it.
const READ_WITHIN: Duration = Duration::from_secs(10);

/// The counter with a squashed name, and whether that is the name of its wide form.
pub(crate) fn counter(name: &str) -> Option<(Counter, bool)> {
    let stem = name.strip_suffix("extended").or(name.strip_suffix("ext"));
    let (counter, _) = NAMES.iter().find(|(_, names)| names.contains(&stem.unwrap_or(name)))?;
    Some((*counter, stem.is_some() || counter.narrow_max() == 0))
}

pub(crate) fn store(
    counters: &mut IbCounters,
    counter: Counter,
    value: u64,
    is_wide: bool,
) -> Result<(), String> {
    let (at, one) = (Moment::between(Duration::ZERO, READ_WITHIN), CounterSet::from(counter));
    let too_large = |_| format!("{value} is too large for {}; correct it", counter.name());
    if CounterSet::DETAILS.contains(counter) {
        counters.details.store(at, one, &[(counter, value.try_into().map_err(too_large)?)]);
    } else if is_wide {
        counters.wide.store(at, one, &[(counter, value)]);
    } else {
        counters.narrow.store(at, one, &[(counter, value.try_into().map_err(too_large)?)]);
    }
    Ok(())
}
