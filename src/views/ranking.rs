//! Ranked links.

use std::io::{self, Write};

use fabwatch_formats::{csv, json};
use fabwatch_health::scores::{Category, SortKey};
use fabwatch_model::Source;
use fabwatch_model::text::{counted, grouped, printable};
use fabwatch_view::{Head, LinkEnd, LinkTable, words};

use super::style::columns;
use crate::args::Format;

pub fn write(
    out: &mut impl Write,
    source: &Source,
    table: &LinkTable,
    format: Format,
    is_first: bool,
) -> io::Result<()> {
    match format {
        Format::Table => write_table(out, table, is_first),
        Format::Json => json::write_value(out, table).and_then(|()| writeln!(out)),
        Format::Csv => write_csv(out, source, table, is_first),
    }
}

pub(super) fn write_title(
    out: &mut impl Write,
    what: &str,
    head: &Head,
    is_first: bool,
) -> io::Result<()> {
    let span = head.seconds.map_or(String::new(), |seconds| format!(", over {seconds:.1} s"));
    let gap = if is_first { "" } else { "\n" };
    writeln!(out, "{gap}{} in {} at {:.0}{span}\n", printable(what), head.title, head.time)
}

/// A row for each end, since each has figures of its own.
fn write_table(out: &mut impl Write, table: &LinkTable, is_first: bool) -> io::Result<()> {
    let lanes = table.virtual_fabric.iter().map(|name| format!(" on {name}"));
    let group = (table.group.name != "all").then(|| format!(" of {}", table.group.name));
    let what = format!(
        "Links{} by {}",
        String::from_iter(group.into_iter().chain(lanes)),
        table.sort.name()
    );
    write_title(out, &what, &table.head, is_first)?;

    let categories = table.thresholds.keys().map(|category| SortKey::Category(*category));
    let errors = table.virtual_fabric.is_none().then_some(SortKey::Errors);
    let keys = [SortKey::Packets, SortKey::Stall, SortKey::Discards].into_iter();
    let keys = Vec::from_iter(keys.chain(errors).chain(categories));
    let start = ["#", "NODE", "PORT", "RATE", "USED", "SENT/S"].into_iter();
    let header = start.chain(keys.iter().map(|key| words::heading(*key))).chain([""]);
    let mut rows = vec![Vec::from_iter(header.map(str::to_owned))];
    for (rank, link) in (1_usize..).zip(&table.links) {
        let rate = link.rate.clone().unwrap_or_else(|| link.state.clone());
        for (end, [rank, rate]) in link.ends().zip([[rank.to_string(), rate], Default::default()]) {
            let start = [
                rank,
                end.place.label.clone(),
                end.place.port.to_string(),
                rate,
                words::percent(end.figures.utilization),
                words::amount(end.figures.bytes_per_second, "B"),
            ];
            let figures = keys.iter().map(|key| words::figure(*key, end.figures.get(*key)));
            rows.push(start.into_iter().chain(figures).chain([remark(end)]).collect());
        }
    }
    if !table.links.is_empty() {
        columns(out, "", &rows, |column| ![1, 3, rows[0].len() - 1].contains(&column))?;
        writeln!(out)?;
    }
    write!(out, "{} of {}.", grouped(table.links.len() as u64), counted(table.total, "link"))?;
    if table.group.ports == 0
        && let Some(name) = table.virtual_fabric.as_ref()
    {
        write!(out, " No port here has a lane of {}.", printable(name))?;
    }
    if table.unknown > 0 {
        write!(out, " The figure is unknown at an end of {}.", grouped(table.unknown as u64))?;
    }
    if let SortKey::Category(category) = table.sort {
        write!(out, " The threshold is {}.", table.thresholds.get(&category).unwrap_or(&0))?;
    }
    if let Some(missing) = &table.missing {
        write!(out, " Not on the fabric: {}.", printable(missing))?;
    }
    if !table.shared_with.is_empty() {
        write!(out, " It shares lanes with {}.", printable(&table.shared_with.join(", ")))?;
    }
    writeln!(out)
}

fn remark(end: &LinkEnd) -> String {
    match &end.reason {
        Some(reason) => format!("{} ({reason})", end.status),
        None => if end.cleared { "cleared" } else { "" }.to_owned(),
    }
}

pub(super) fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn write_csv(
    out: &mut impl Write,
    source: &Source,
    table: &LinkTable,
    is_first: bool,
) -> io::Result<()> {
    let mut csv = csv::Table::new(out, source);
    let figures = [
        "utilization",
        "stall",
        "discards",
        "bytes_per_second",
        "packets_per_second",
        "errors_per_second",
    ];
    let names =
        [&["guid", "port", "name", "status"][..], &figures, &Category::ALL.map(Category::name)]
            .concat();
    if is_first {
        let ends = ["a", "b"]
            .into_iter()
            .flat_map(|end| names.iter().map(move |name| format!("{end}_{name}")));
        csv.header(["time", "rank", "state", "rate"].map(str::to_owned).into_iter().chain(ends))?;
    }
    let cells = |end: &LinkEnd| {
        let (place, it) = (&end.place, &end.figures);
        let start = [
            place.guid.to_string(),
            place.port.to_string(),
            cell(place.name.as_ref()),
            end.status.clone(),
        ];
        let figures = [
            it.utilization,
            it.stall,
            it.discards,
            it.bytes_per_second,
            it.packets_per_second,
            it.errors_per_second,
        ];
        let scores = Category::ALL.map(|category| cell(it.get(SortKey::Category(category))));
        [&start[..], &figures.map(cell), &scores].concat()
    };
    for (rank, link) in (1_usize..).zip(&table.links) {
        let start = vec![
            format!("{:.6}", table.head.time),
            rank.to_string(),
            link.state.clone(),
            cell(link.rate.as_ref()),
        ];
        let far = link.b.as_ref().map_or_else(|| vec![String::new(); names.len()], cells);
        csv.row([start, cells(&link.a), far].concat())?;
    }
    csv.finish()
}
