//! The table PM_INFO: both forms of each port's counters, as totals.

use fabwatch_model::{Counter, IbCounters, PortStatus, Reading};

use super::db_csv::port;
use super::sections::Section;
use crate::foreign::assembly::Assembly;
use crate::{LineError, totals};

pub(super) fn read(assembly: &Assembly, table: &Section<'_>) -> Result<Vec<Reading>, LineError> {
    let (topology, ports) = (&assembly.topology, table.port_columns()?);
    let columns: Vec<(usize, (Counter, bool))> = (0..)
        .zip(&table.headings)
        .filter_map(|(at, name)| Some((at, totals::counter(name)?)))
        .collect();
    if columns.is_empty() {
        let message = "PM_INFO names no counter that is known; use the file as ibdiagnet wrote it";
        return Err(LineError::new(table.line + 1, message));
    }
    let mut readings = crate::saved::unanswered(topology);
    table.each(|row| {
        let mut reading = IbCounters::default();
        for &(column, (counter, is_wide)) in &columns {
            if let Some(value) = row.optional(Some(column))? {
                totals::store(&mut reading, counter, value, is_wide)?;
            }
        }
        let id = port(assembly, row, ports)?;
        if reading.wide.is_fresh || reading.narrow.is_fresh {
            let port = &mut readings[id.index()];
            port.status = PortStatus::Ok;
            *port.infiniband_mut() = reading;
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
