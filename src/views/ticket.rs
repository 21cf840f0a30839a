//! One text or page for a vendor.

use std::io::{self, Write};

use fabwatch_model::text::printable;
use fabwatch_view::{ListedRow, Listing};

use super::style::columns;

const STYLE: &str = "body{font:15px system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}\
    th,td{text-align:left;vertical-align:top;padding:.15rem 1rem .15rem 0}th{font-weight:400;color:#555}";

fn opening(target: &str, listing: &Listing) -> [String; 2] {
    let (head, version) = (&listing.head, env!("CARGO_PKG_VERSION"));
    let time = if head.time == fabwatch_model::Snapshot::UNKNOWN_TIME {
        String::new()
    } else {
        format!(" at {:.0}", head.time)
    };
    [
        format!("Report on {target}"),
        format!("{}. Read from {}{time} by fabwatch {version}.", listing.total, head.title),
    ]
}

/// Each section's title, and its items with their values.
fn sections(listing: &Listing) -> impl Iterator<Item = (&str, Vec<Vec<String>>)> {
    let title = |row: &ListedRow| row.cells.first().cloned();
    let items = |rows: &[ListedRow]| {
        rows.iter().map(|row| row.cells.iter().skip(1).cloned().collect()).collect()
    };
    listing
        .rows
        .chunk_by(move |a, b| title(a) == title(b))
        .map(move |rows| (rows[0].cells.first().map_or("", String::as_str), items(rows)))
}

pub fn write_text(out: &mut impl Write, target: &str, listing: &Listing) -> io::Result<()> {
    opening(target, listing).iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    for (title, items) in sections(listing) {
        writeln!(out, "\n{}", printable(title))?;
        columns(out, "  ", &items, |_| false)?;
    }
    Ok(())
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn write_html(out: &mut impl Write, target: &str, listing: &Listing) -> io::Result<()> {
    let [title, source] = opening(target, listing).map(|it| escaped(&it));
    writeln!(
        out,
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>{title}</title><style>{STYLE}</style>"
    )?;
    writeln!(out, "<h1>{title}</h1>\n<p>{source}</p>")?;
    for (title, items) in sections(listing) {
        writeln!(out, "<h2>{}</h2>\n<table>", escaped(title))?;
        for item in items {
            let [name, value] = [0, 1].map(|at| escaped(item.get(at).map_or("", String::as_str)));
            writeln!(out, "<tr><th>{name}</th><td>{value}</td></tr>")?;
        }
        writeln!(out, "</table>")?;
    }
    writeln!(out, "</html>")
}
