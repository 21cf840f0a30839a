//! The result of `path`.

use std::io::{self, Write};

use fabwatch_model::text::{counted, percent};
use fabwatch_model::{Assessment, Hop, Snapshot, Source, Span, Trace};

use super::findings::{self, short_name};
use super::or_dash;
use super::style::{Style, columns};

pub fn write(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
    traces: &[Trace],
) -> io::Result<()> {
    let (style, topology) = (Style::of_stdout(), &*snapshot.topology);
    writeln!(out, "Routes in {source}, watched for {}", Span(report.watched))?;
    let row = |hop: &Hop| {
        let far = topology.port(hop.port).peer.map(|far| short_name(topology, far));
        let [used, stalled] = [hop.used, hop.stalled].map(|share| or_dash(share.map(percent)));
        vec![
            short_name(topology, hop.port),
            or_dash(far),
            or_dash(topology.xmit_rate(hop.port)),
            used,
            stalled,
            health(report, hop),
        ]
    };
    for trace in traces {
        let (from, to, lid) = (
            short_name(topology, trace.from),
            short_name(topology, trace.to),
            or_dash(topology.lid_of(trace.to)),
        );
        writeln!(out)?;
        style.paragraph(
            out,
            "",
            &format!("{from} to {to} (LID {lid}): {}", counted(trace.hops.len(), "hop")),
        )?;
        let heading =
            ["FROM", "TO", "RATE", "USED", "STALLED", "HEALTH"].map(str::to_owned).to_vec();
        let rows: Vec<_> = [heading].into_iter().chain(trace.hops.iter().map(row)).collect();
        columns(out, "  ", if trace.hops.is_empty() { &[] } else { &rows }, |column| {
            (3..=4).contains(&column)
        })?;
        if let Some(problem) = trace.end.problem(topology) {
            style.paragraph(out, "  ", &format!("It does not arrive. {problem}"))?;
        }
        if trace.is_adaptive == Some(true) {
            style.paragraph(out, "  ", "Adaptive routing is on, so this is one path of many.")?;
        }
    }
    if traces.iter().any(|trace| trace.is_adaptive.is_none()) {
        writeln!(out)?;
        style.paragraph(out, "", "Not every switch says whether it routes adaptively. If one does, packets take other paths too.")?;
    }
    findings::write(out, &style, snapshot, report, false)
}

fn health(report: &Assessment, hop: &Hop) -> String {
    let kinds = hop.findings.iter().map(|index| report.findings[*index].kind.name());
    let words: Vec<&str> = kinds.chain((!hop.held_up_by.is_empty()).then_some("held up")).collect();
    match hop.used {
        _ if !words.is_empty() => words.join(", "),
        Some(_) => "ok".to_owned(),
        None => "unknown".to_owned(),
    }
}
