//! The table PM_INFO: both forms of each port's counters, as totals.

use std::time::Duration;

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, IbCounters, Moment, PortStatus, Reading};

use super::db_csv::port;
use super::sections::Section;
use crate::LineError;
use crate::assembly::Assembly;

/// Each counter's heading, and what older versions called it. `Ext` or `Extended` follows for
/// the 64-bit form.
const HEADINGS: [(Counter, &[&str]); 32] = [
    (XmitData, &["portxmitdata"]),
    (RcvData, &["portrcvdata"]),
    (XmitPackets, &["portxmitpkts"]),
    (RcvPackets, &["portrcvpkts"]),
    (UnicastXmitPackets, &["portunicastxmitpkts"]),
    (UnicastRcvPackets, &["portunicastrcvpkts"]),
    (MulticastXmitPackets, &["portmulticastxmitpkts"]),
    (MulticastRcvPackets, &["portmulticastrcvpkts"]),
    (XmitWait, &["portxmitwait"]),
    (SymbolErrors, &["symbolerrorcounter"]),
    (LinkErrorRecoveries, &["linkerrorrecoverycounter"]),
    (LinkDowned, &["linkdownedcounter", "linkdowncounter"]),
    (RcvErrors, &["portrcverrors"]),
    (RcvRemotePhysicalErrors, &["portrcvremotephysicalerrors"]),
    (RcvSwitchRelayErrors, &["portrcvswitchrelayerrors"]),
    (XmitDiscards, &["portxmitdiscards", "portxmitdiscard"]),
    (XmitConstraintErrors, &["portxmitconstrainterrors"]),
    (RcvConstraintErrors, &["portrcvconstrainterrors"]),
    (LocalLinkIntegrityErrors, &["locallinkintegrityerrors"]),
    (ExcessiveBufferOverruns, &["excessivebufferoverrunerrors", "excessivebuffererrors"]),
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

/// The dump gives one time, to the second, and reads the counters some time after it.
const READ_WITHIN: Duration = Duration::from_secs(10);

/// The counter under a heading, and whether it is the wide form.
fn counter(heading: &str) -> Option<(Counter, bool)> {
    let stem = heading.strip_suffix("extended").or(heading.strip_suffix("ext"));
    let (counter, _) =
        HEADINGS.iter().find(|(_, names)| names.contains(&stem.unwrap_or(heading)))?;
    Some((*counter, stem.is_some() || counter.narrow_max() == 0))
}

pub(super) fn read(assembly: &Assembly, table: &Section<'_>) -> Result<Vec<Reading>, LineError> {
    let (topology, ports) = (&assembly.topology, table.port_columns()?);
    let columns: Vec<(usize, (Counter, bool))> =
        (0..).zip(&table.headings).filter_map(|(at, name)| Some((at, counter(name)?))).collect();
    if columns.is_empty() {
        let message = "PM_INFO names no counter that is known; use the file as ibdiagnet wrote it";
        return Err(LineError::new(table.line + 1, message));
    }
    let at = Moment::between(Duration::ZERO, READ_WITHIN);
    let mut readings = crate::saved::unanswered(topology);
    table.each(|row| {
        let mut reading = IbCounters::default();
        for &(column, (counter, is_wide)) in &columns {
            let (column, one) = (Some(column), CounterSet::from(counter));
            if CounterSet::DETAILS.contains(counter) {
                if let Some(value) = row.optional(column)? {
                    reading.details.store(at, one, &[(counter, value)]);
                }
            } else if is_wide {
                if let Some(value) = row.optional(column)? {
                    reading.wide.store(at, one, &[(counter, value)]);
                }
            } else if let Some(value) = row.optional(column)? {
                reading.narrow.store(at, one, &[(counter, value)]);
            }
        }
        let id = port(assembly, row, ports)?;
        if reading.wide.is_fresh || reading.narrow.is_fresh {
            let port = &mut readings[id.index()];
            (port.status, *port.infiniband_mut()) = (PortStatus::Ok, reading);
        }
        Ok(())
    })?;
    Ok(readings)
}

/// From the table PM_PORT_SAMPLES_CONTROL.
pub(super) fn read_ticks(
    assembly: &Assembly,
    table: &Section<'_>,
    readings: &mut [Reading],
) -> Result<(), LineError> {
    let (ports, tick) = (table.port_columns()?, table.find(&["Tick"]));
    table.each(|row| {
        if let Some(reading) = readings.get_mut(port(assembly, row, ports)?.index()) {
            reading.tick = row.optional(tick)?;
        }
        Ok(())
    })
}
