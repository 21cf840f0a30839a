//! The documents of `check` and `path`.

use std::io::{self, Write};

use fabwatch_model::{
    Assessment, FindingRecord, Hop, PortId, Scope, Snapshot, Source, SweepStats, Topology, Trace,
    host_list,
};
use serde_json::{Value, json};

use super::{Document, named_port, stats, write_value};

use crate::own::comparison;

pub fn write_report(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
) -> io::Result<()> {
    let topology = &*snapshot.topology;
    let fabric = census(topology, report);
    let basis = if report.is_lifetime { "lifetime_totals" } else { "rates" };
    let document = begin(out, source, snapshot, report)?
        .field("status", &report.verdict.name())?
        .field("basis", &(report.judged_ports > 0).then_some(basis))?
        .field("fabric", &fabric)?;
    let document = match &report.findings_from {
        Some(from) => {
            document.field("findings_from", &from.name())?.field("problem", &report.problem)?
        }
        None => document,
    };
    let document = match &report.scope {
        Some(found) => document.field("scope", &scope(snapshot, found))?,
        None => document,
    };
    let document = match &report.plan {
        Some(tally) => document.field("plan", &comparison::plan_tally_json(tally))?,
        None => document,
    };
    let document = match &report.acceptance {
        Some(links) => document.list("links", links, |out, link| {
            write_value(out, &comparison::acceptance_json(topology, link))
        })?,
        None => document,
    };
    end(document, snapshot, report)
}

pub fn write_traces(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
    traces: &[Trace],
) -> io::Result<()> {
    let topology = &*snapshot.topology;
    let hop = |hop: &Hop| {
        let mut link = link(topology, hop.port, hop.used, hop.stalled);
        link["findings"] = json!(hop.findings);
        link["held_up_by"] = json!(hop.held_up_by);
        link
    };
    let document = begin(out, source, snapshot, report)?.list("routes", traces, |out, trace| {
        let route = json!({
            "from": named_port(topology, trace.from),
            "to": named_port(topology, trace.to),
            "lid": topology.lid_of(trace.to).map(|lid| lid.0),
            "end": trace.end.name(),
            "problem": trace.end.problem(topology),
            "adaptive": trace.is_adaptive,
            "hops": trace.hops.iter().map(hop).collect::<Value>(),
        });
        write_value(out, &route)
    })?;
    end(document, snapshot, report)
}

fn begin<'a, W: Write>(
    out: &'a mut W,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
) -> io::Result<Document<'a, W>> {
    let was_watched = report.judged_ports > 0 && !report.is_lifetime;
    Document::begin(out, source)?
        .field(
            "time",
            &(snapshot.time != Snapshot::UNKNOWN_TIME).then(|| format!("{:.6}", snapshot.time)),
        )?
        .field("watched_seconds", &was_watched.then_some(report.watched.as_secs_f64()))
}

fn end<W: Write>(
    document: Document<'_, W>,
    snapshot: &Snapshot,
    report: &Assessment,
) -> io::Result<()> {
    document
        .list("findings", &report.findings, |out, found| {
            write_value(out, &report.record_of(found, snapshot))
        })?
        .list("silenced", &report.silenced, |out, silenced| {
            write_value(out, &report.record_of_silenced(silenced, snapshot))
        })?
        .list("advisories", &report.advisories, |out, advisory| {
            write_value(out, &FindingRecord::of(advisory, snapshot))
        })?
        .field("checked", &report.checked)?
        .field("notes", &report.notes)?
        // A file was not swept.
        .field("stats", &(snapshot.stats != SweepStats::default()).then(|| stats(&snapshot.stats)))?
        .end()
}

fn scope(snapshot: &Snapshot, scope: &Scope) -> Value {
    let loaded = |port: &PortId| {
        let sample = snapshot.sample(*port);
        link(
            &snapshot.topology,
            *port,
            snapshot.used(*port, &sample),
            snapshot.stalled(*port, &sample),
        )
    };
    json!({
        "hosts": host_list::compress(scope.hosts.iter().map(String::as_str)),
        "links_by": if scope.is_by_tables { "forwarding_tables" } else { "shortest_paths" },
        "findings_elsewhere": scope.findings_elsewhere,
        "links": scope.senders.iter().map(loaded).collect::<Value>(),
    })
}

/// One direction of a link.
fn link(topology: &Topology, sender: PortId, used: Option<f64>, stalled: Option<f64>) -> Value {
    let far = topology.port(sender).far();
    json!({
        "from": named_port(topology, sender),
        "to": far.map(|far| named_port(topology, far)),
        "rate": topology.xmit_rate(sender).map(|rate| rate.to_string()),
        "used": used,
        "stalled": stalled,
    })
}

/// A report's field `fabric`.
pub fn census(topology: &Topology, report: &Assessment) -> Value {
    let census = topology.census();
    json!({
        "switches": census.switches,
        "hosts": census.hosts,
        "adapters": census.adapters,
        "routers": census.routers,
        "links": census.links,
        "ports": report.linked_ports,
        "ports_judged": report.judged_ports,
    })
}
