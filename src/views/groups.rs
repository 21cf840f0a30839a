//! The statistics of groups and virtual fabrics.

use std::collections::BTreeMap;
use std::io::{self, Write};

use fabwatch_formats::{csv, json};
use fabwatch_health::scores::{Category, CategoryStats, GroupStats, SortKey, TrafficStats};
use fabwatch_model::Source;
use fabwatch_model::text::grouped;
use fabwatch_view::{GroupTable, words};

use super::ranking::{cell, write_title};
use super::style::columns;
use crate::args::Format;

/// What stays inside a group, or leaves it, or arrives.
struct Part<'a> {
    kind: &'static str,
    group: &'a str,
    name: &'static str,
    traffic: &'a TrafficStats,
    /// External links are scored once, beside what is sent on them.
    categories: Option<&'a BTreeMap<Category, CategoryStats>>,
}

impl<'a> Part<'a> {
    fn all(table: &'a GroupTable) -> impl Iterator<Item = Self> {
        let of = |kind, stats: &'a GroupStats| {
            let parts = [
                ("internal", &stats.internal, Some(&stats.internal_categories)),
                ("sent", &stats.sent, Some(&stats.external_categories)),
                ("received", &stats.received, None),
            ];
            let parts = parts
                .into_iter()
                .filter(|part| part.1.ports > 0 || (stats.ports == 0 && part.0 == "internal"));
            parts.map(move |(name, traffic, categories)| Self {
                kind,
                group: &stats.name,
                name,
                traffic,
                categories,
            })
        };
        let groups = table.groups.iter().flat_map(move |stats| of("group", stats));
        groups
            .chain(table.virtual_fabrics.iter().flat_map(move |stats| of("virtual_fabric", stats)))
    }
}

pub fn write(
    out: &mut impl Write,
    source: &Source,
    table: &GroupTable,
    format: Format,
    is_first: bool,
) -> io::Result<()> {
    match format {
        Format::Table => write_table(out, table, is_first),
        Format::Json => json::write_value(out, table).and_then(|()| writeln!(out)),
        Format::Csv => write_csv(out, source, table, is_first),
    }
}

fn write_table(out: &mut impl Write, table: &GroupTable, is_first: bool) -> io::Result<()> {
    write_title(out, "Groups", &table.head, is_first)?;
    let headings = table.thresholds.keys().map(|it| words::heading(SortKey::Category(*it)));
    let start = ["GROUP", "TRAFFIC", "PORTS", "BYTES/S", "PKT/S", "MEAN", "MOST"].into_iter();
    let mut rows =
        vec![Vec::from_iter(start.chain(headings).chain(["UNKNOWN"]).map(str::to_owned))];
    for Part { group, name, traffic, categories, .. } in Part::all(table) {
        let start = [
            if name == "received" { "" } else { group }.to_owned(),
            name.to_owned(),
            grouped(traffic.ports as u64),
            words::amount(traffic.bytes_per_second.map(|it| it.total), "B"),
            words::number(traffic.packets_per_second.map(|it| it.total)),
            words::percent(traffic.utilization.map(|it| it.mean)),
            words::percent(traffic.utilization.map(|it| it.max)),
        ];
        let worst = |category| match categories.and_then(|categories| categories.get(category)) {
            Some(CategoryStats { max, buckets: [.., over @ 1..=usize::MAX], .. }) => {
                format!("{} ({})", words::number(max.map(f64::from)), grouped(*over as u64))
            }
            Some(stats) => words::number(stats.max.map(f64::from)),
            None => String::new(),
        };
        let unknown = categories.into_iter().flat_map(|it| it.values()).map(|it| it.unknown);
        let unknown = grouped(unknown.fold(traffic.unknown, usize::max) as u64);
        rows.push(
            start.into_iter().chain(table.thresholds.keys().map(worst)).chain([unknown]).collect(),
        );
    }
    columns(out, "", &rows, |column| column > 1)?;
    writeln!(
        out,
        "\nA category shows its worst score, and in brackets how many are at or over its threshold."
    )
}

fn write_csv(
    out: &mut impl Write,
    source: &Source,
    table: &GroupTable,
    is_first: bool,
) -> io::Result<()> {
    let mut csv = csv::Table::new(out, source);
    if is_first {
        let mut names =
            Vec::from(["time", "kind", "name", "traffic", "ports", "unknown"].map(str::to_owned));
        for figure in ["bytes_per_second", "packets_per_second", "utilization", "stall", "discards"]
        {
            names.extend(["total", "mean", "min", "max"].map(|part| format!("{figure}_{part}")));
        }
        names.extend((0..10).map(|bucket| format!("utilization_bucket_{bucket}")));
        for category in Category::ALL.map(Category::name) {
            names.extend(["max", "unknown"].map(|part| format!("{category}_{part}")));
            names
                .extend((0..Category::BUCKETS).map(|bucket| format!("{category}_bucket_{bucket}")));
        }
        csv.header(names)?;
    }
    for Part { kind, group, name, traffic: it, categories } in Part::all(table) {
        let mut cells = vec![format!("{:.6}", table.head.time)];
        cells.extend([kind, group, name].map(str::to_owned));
        cells.extend([it.ports, it.unknown].map(|count| count.to_string()));
        for spread in
            [it.bytes_per_second, it.packets_per_second, it.utilization, it.stall, it.discards]
        {
            cells.extend(
                (0..4).map(|part| cell(spread.map(|it| [it.total, it.mean, it.min, it.max][part]))),
            );
        }
        cells.extend(it.buckets.map(|count| count.to_string()));
        for category in Category::ALL {
            let stats = categories.and_then(|categories| categories.get(&category));
            cells.extend([cell(stats.and_then(|it| it.max)), cell(stats.map(|it| it.unknown))]);
            cells.extend(
                (0..Category::BUCKETS).map(|bucket| cell(stats.map(|it| it.buckets[bucket]))),
            );
        }
        csv.row(cells)?;
    }
    csv.finish()
}
