//! The result of a lookup, and the list of silences.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use fabwatch_formats::csv;
use fabwatch_formats::json::{Document, write_value};
use fabwatch_formats::silences::StoredSilence;
use fabwatch_model::host_list;
use fabwatch_model::text::{counted, excerpt, printable};
use fabwatch_view::{Listed, Listing};
use serde_json::{Value, json};

use super::style::{Style, columns};
use crate::args::Format;
use crate::exit::note;

pub fn write(
    out: &mut impl Write,
    format: Format,
    what: Listed,
    listing: &Listing,
) -> io::Result<()> {
    let head = &listing.head;
    match format {
        Format::Table => {
            let rows =
                [&listing.headings].into_iter().chain(listing.rows.iter().map(|row| &row.cells));
            if !listing.rows.is_empty() {
                columns(out, "", &Vec::from_iter(rows.cloned()), |_| false)?;
            }
            Style::of_stdout().paragraph(out, "", &format!("In {}: {}.", head.title, listing.total))
        }
        Format::Json => Document::begin_from(out, &head.source)?
            .field("time", &format!("{:.6}", head.time))?
            .list(what.name(), &listing.rows, |out, row| write_value(out, &row.fields))?
            .end(),
        Format::Csv => write_csv(
            out,
            head.source["simulated"] == true,
            listing.rows.iter().map(|row| &row.fields),
        ),
    }
}

/// A name comes from the fabric, so one that `scontrol` would take for more than a name is left out.
pub fn write_host_list(out: &mut impl Write, listing: &Listing) -> io::Result<()> {
    let is_plain = |name: &&str| {
        !name.eq_ignore_ascii_case("all")
            && !name.starts_with('-')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let names = listing.rows.iter().filter_map(|row| row.fields["name"].as_str());
    let (plain, others): (Vec<&str>, Vec<&str>) = names.partition(is_plain);
    if let Some(first) = others.first() {
        let names = counted(others.len(), "name");
        note(format_args!(
            "left out {names} that Slurm could misread, such as {:?}",
            excerpt(first)
        ));
    }
    match host_list::compress(plain) {
        list if list.is_empty() => Ok(()),
        list => writeln!(out, "{}", printable(&list)),
    }
}

pub fn write_silences(
    out: &mut impl Write,
    format: Format,
    silences: &[StoredSilence],
) -> io::Result<()> {
    match format {
        Format::Table if silences.is_empty() => writeln!(out, "No silence is in force."),
        Format::Table => {
            let row = |it: &StoredSilence| {
                let kind = it.kind.map_or("any", |kind| kind.name()).to_owned();
                vec![
                    it.id.to_string(),
                    it.targets.join(" "),
                    kind,
                    format!("{:.0}", it.until),
                    it.reason.clone(),
                ]
            };
            let heading = ["ID", "TARGETS", "KIND", "UNTIL", "REASON"].map(str::to_owned).into();
            columns(
                out,
                "",
                &Vec::from_iter([heading].into_iter().chain(silences.iter().map(row))),
                |column| column == 0,
            )
        }
        Format::Json => write_value(out, &json!({"schema": 1, "silences": silences}))
            .and_then(|()| writeln!(out)),
        Format::Csv => {
            write_csv(out, false, Vec::from_iter(silences.iter().map(|it| json!(it))).iter())
        }
    }
}

/// A column for each field that any row has, such as `ends.0.rx_power.2`.
pub(super) fn write_csv<'a>(
    out: &mut impl Write,
    is_simulated: bool,
    rows: impl Iterator<Item = &'a Value>,
) -> io::Result<()> {
    fn flatten(name: String, value: &Value, cells: &mut Vec<(String, String)>) {
        let inner = |key: &dyn std::fmt::Display| {
            if name.is_empty() { key.to_string() } else { format!("{name}.{key}") }
        };
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| flatten(inner(key), value, cells))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(key, value)| flatten(inner(&key), value, cells))
            }
            Value::Null => {}
            Value::String(text) => cells.push((name, text.clone())),
            other => cells.push((name, other.to_string())),
        }
    }
    let (mut names, mut known, mut flat) = (Vec::new(), HashSet::new(), Vec::new());
    for row in rows {
        let mut cells = Vec::new();
        flatten(String::new(), row, &mut cells);
        names.extend(
            cells.iter().map(|(name, _)| name.clone()).filter(|name| known.insert(name.clone())),
        );
        flat.push(BTreeMap::from_iter(cells));
    }
    let mut table = csv::Table::marked(out, is_simulated);
    table.header(&names)?;
    for cells in flat {
        table.row(names.iter().map(|name| cells.get(name).map_or("", String::as_str)))?;
    }
    table.finish()
}
