//! The history's JSON documents, for the command and for the server alike.

use std::io::{self, Write};

use fabwatch_formats::json::{Document, write_sweep_excerpt, write_value};
use fabwatch_model::{Counter, Event, Source};
use serde_json::{Map, Value, json};

use crate::{FindingChange, RankedEnd, Ranking, Sweep};

/// As `sweep` printed it.
pub fn write_sweep(out: &mut impl Write, sweep: &Sweep<'_>) -> io::Result<()> {
    let source = sweep.source.clone().lacking(sweep.left_out);
    write_sweep_excerpt(out, &source, sweep.snapshot, sweep.excerpt)
}

pub fn write_ranking(out: &mut impl Write, ranking: &Ranking) -> io::Result<()> {
    let end = |end: &RankedEnd| {
        let rises =
            end.rises.iter().map(|(counter, rise)| (counter.name().to_owned(), json!(rise)));
        let rates = end.rises.iter().filter_map(|(counter, _)| {
            Some((counter.rate_name().to_owned(), json!(end.rate(*counter)?)))
        });
        json!({
            "guid": end.port.guid,
            "port": end.port.port,
            "name": end.port.name,
            "seconds": (end.seconds > 0.0).then_some(end.seconds),
            "rises": rises.collect::<Map<_, _>>(),
            "rates": rates.collect::<Map<_, _>>(),
            "lower_bounds": end.lower_bounds.iter().map(Counter::name).collect::<Value>(),
        })
    };
    Document::begin(out, &ranking.source)?
        .field("order", &ranking.order.name())?
        .field("since", &ranking.period.map(|period| format!("{:.6}", period.0)))?
        .field("until", &ranking.period.map(|period| format!("{:.6}", period.1)))?
        .field("links_read", &ranking.links_read)?
        .field("links_risen", &ranking.links_risen)?
        .list("links", &ranking.links, |out, link| {
            let link = json!({
                "a": link.ends.first().map(end),
                "b": link.ends.get(1).map(end),
                "width": link.rate.map(|rate| rate.width),
                "speed": link.rate.map(|rate| rate.speed.name()),
                "gbps": link.rate.map(|rate| rate.gbps()),
            });
            write_value(out, &link)
        })?
        .end()
}

pub fn write_events(out: &mut impl Write, source: &Source, events: &[Event]) -> io::Result<()> {
    Document::begin(out, source)?
        .list("events", events, |out, event| write_value(out, event))?
        .end()
}

pub fn write_finding_changes(
    out: &mut impl Write,
    source: &Source,
    changes: &[FindingChange],
) -> io::Result<()> {
    let write = |out: &mut _, FindingChange { time, change, finding }: &FindingChange| {
        write_value(
            out,
            &json!({"time": format!("{time:.6}"), "change": change.name(), "finding": finding}),
        )
    };
    Document::begin(out, source)?.list("changes", changes, write)?.end()
}
