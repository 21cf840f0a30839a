//! The dump's tables of firmware, temperatures, modules and error rates.
//!
//! Devices' own text is in these rows. If that breaks a table, the rest of the file still serves.

use fabwatch_model::{Fec, FecCode, Gauge, Item, Measurement, Measurements, PortId};
use jiff::Timestamp;

use super::db_csv::port;
use super::module;
use super::sections::{Row, Section, Sections};
use crate::LineError;
use crate::foreign::assembly::Assembly;

/// ibdiagnet numbers them otherwise than the registers do.
const FEC_MODES: [(u8, FecCode, bool); 7] = [
    (0, FecCode::None, false),
    (1, FecCode::Firecode, false),
    (2, FecCode::Rs528, false),
    (3, FecCode::Rs271, false),
    (4, FecCode::Rs544, false),
    (13, FecCode::Rs544, true),
    (14, FecCode::Rs271, true),
];

type Store = fn(&Section<'_>, &Row<'_, '_>, &mut Measurement) -> Result<(), String>;

pub(super) fn read(
    assembly: &Assembly,
    sections: &Sections<'_>,
    time: Timestamp,
    warnings: &mut Vec<LineError>,
) -> Measurements {
    let tables: [(&str, bool, Store); 6] = [
        ("NODES_INFO", false, firmware),
        ("WARNINGS_FW_CHECK", false, firmware_warning),
        ("TEMP_SENSING", false, temperature),
        ("EXTENDED_PORT_INFO", true, error_correction),
        ("CABLE_INFO", true, cable),
        ("PHY_DB16", true, error_rates),
    ];
    let mut all = Measurements::default();
    for (name, is_of_ports, store) in tables {
        let Some(table) = sections.get(name) else { continue };
        let (Some(guid), number) =
            (table.find(&["NodeGUID"]), table.find(&["PortNum", "PortNumber"]))
        else {
            continue;
        };
        let read = table.each(|row| {
            let ports: Vec<PortId> = match number.filter(|_| is_of_ports) {
                Some(number) => vec![port(assembly, row, [guid, number])?],
                None if is_of_ports => Vec::new(),
                None => {
                    let ports = assembly
                        .find(row.guid(guid)?)
                        .into_iter()
                        .flat_map(|id| assembly.topology.node(id).ports());
                    ports.filter(|it| assembly.topology.agent_of(*it) == *it).collect()
                }
            };
            let mut measurement = Measurement::at(time);
            store(table, row, &mut measurement)?;
            ports.into_iter().for_each(|port| all.update(port, &measurement));
            Ok(())
        });
        warnings.extend(read.err());
    }
    all
}

fn firmware(table: &Section<'_>, row: &Row<'_, '_>, into: &mut Measurement) -> Result<(), String> {
    let number = |name: String| row.optional::<u32>(table.find(&[&name]));
    for form in ["FWInfo", "FWInfoExtended"] {
        let [major, minor, build] =
            ["Major", "Minor", "SubMinor"].map(|part| number(format!("{form}{part}")));
        if let (Some(major @ 1..), Some(minor), Some(build)) = (major?, minor?, build?) {
            into.set_text(Item::Firmware, format!("{major}.{minor}.{build:04}"));
        }
    }
    if let Some(psid) = table
        .find(&["FWInfoPSID"])
        .map(|it| row.text(it))
        .filter(|it| !["UNKNOWN", "N/A"].contains(it))
    {
        into.set_text(Item::Psid, psid);
    }
    into.set(
        Gauge::Uptime,
        number("HWInfoUpTime".to_owned())?.filter(|it| *it > 0).map_or(f64::NAN, f64::from),
    );
    Ok(())
}

fn firmware_warning(
    table: &Section<'_>,
    row: &Row<'_, '_>,
    into: &mut Measurement,
) -> Result<(), String> {
    let [event, summary] =
        ["EventName", "Summary"].map(|name| table.find(&[name]).map_or("", |it| row.text(it)));
    if event == "NODE_WRONG_FW_VERSION" {
        into.set_text(Item::FirmwareWarning, summary);
    }
    Ok(())
}

fn temperature(
    table: &Section<'_>,
    row: &Row<'_, '_>,
    into: &mut Measurement,
) -> Result<(), String> {
    let celsius =
        table.find(&["CurrentTemperature"]).and_then(|it| row.text(it).parse::<f64>().ok());
    into.set(Gauge::ChipTemperature, celsius.filter(|it| *it > 0.0).unwrap_or(f64::NAN));
    Ok(())
}

fn error_correction(
    table: &Section<'_>,
    row: &Row<'_, '_>,
    into: &mut Measurement,
) -> Result<(), String> {
    let mode = row.optional::<u8>(table.find(&["FECModeActive"]))?;
    if let Some((_, code, retransmits)) =
        FEC_MODES.into_iter().find(|(known, ..)| Some(*known) == mode)
    {
        into.set_text(Item::Fec, Fec { code, retransmits }.name());
    }
    Ok(())
}

fn cable(table: &Section<'_>, row: &Row<'_, '_>, into: &mut Measurement) -> Result<(), String> {
    for (column, name) in table.headings.iter().enumerate() {
        module::store(name, row.text(column), into);
    }
    module::finish(into);
    Ok(())
}

/// The columns are only numbered. Public parsers take these pairs for coefficient and magnitude.
fn error_rates(
    table: &Section<'_>,
    row: &Row<'_, '_>,
    into: &mut Measurement,
) -> Result<(), String> {
    for (gauge, first) in [(Gauge::RawBer, 12), (Gauge::EffectiveBer, 14), (Gauge::SymbolBer, 16)] {
        let [coefficient, magnitude] =
            [first, first + 1].map(|it| row.optional::<u8>(table.find(&[&format!("field{it}")])));
        match coefficient?.zip(magnitude?) {
            Some((_, 255)) => into.set(gauge, 0.0),
            Some((coefficient @ 1..=15, magnitude @ 1..)) => {
                into.set(gauge, f64::from(coefficient) * 10_f64.powi(-i32::from(magnitude)))
            }
            _ => {}
        }
    }
    Ok(())
}
