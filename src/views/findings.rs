//! Findings, as paragraphs; and many bad cables, as one table.

use std::io::{self, Write};
use std::time::Duration;

use fabwatch_model::text::{counted, grouped, percent, printable};
use fabwatch_model::{
    Assessment, Counter, EndEvidence, Finding, FindingKind, FindingRecord, PortId, Silenced,
    Snapshot, Span, Topology,
};

use super::or_dash;
use super::style::{Style, columns};

const FINDINGS_SHOWN: usize = 15;
const PORTS_SHOWN: usize = 6;
const VICTIMS_SHOWN: usize = 3;
const SILENCED_SHOWN: usize = 3;
/// From this many alike, bad cables are rows.
const MIN_ROWS: usize = 4;
const COUNTER_HEADINGS: [(Counter, &str); 7] = [
    (Counter::SymbolErrors, "SYMBOL"),
    (Counter::RcvErrors, "DAMAGED"),
    (Counter::LinkErrorRecoveries, "RETRAINED"),
    (Counter::LocalLinkIntegrityErrors, "INTEGRITY"),
    (Counter::ExcessiveBufferOverruns, "OVERRUNS"),
    (Counter::UncorrectableErrors, "UNCORRECTABLE"),
    (Counter::FmConfigErrors, "PROTOCOL"),
];

/// Every finding of `report`, and then what was silenced or could not be judged.
pub(super) fn write(
    out: &mut impl Write,
    style: &Style,
    snapshot: &Snapshot,
    report: &Assessment,
    shows_all: bool,
) -> io::Result<()> {
    let most = |usual: usize| if shows_all { usize::MAX } else { usual };
    let (shown, hidden) = report.findings.split_at(report.findings.len().min(most(FINDINGS_SHOWN)));
    let mut in_rows = Vec::new();
    for group in shown.chunk_by(are_alike) {
        if group.len() >= MIN_ROWS && !shows_all {
            write_rows(out, style, &snapshot.topology, group)?;
            in_rows.extend(group.iter().filter_map(|finding| finding.ports.first().copied()));
            continue;
        }
        for finding in group {
            writeln!(out, "\n{} {}", style.verdict(finding.severity.into()), finding.kind.name())?;
            style.paragraph(out, "  ", &finding.summary)?;
            // The rows have marked their stuck counters.
            if !(finding.kind == FindingKind::CounterSaturated
                && finding.ports.iter().all(|port| in_rows.contains(port)))
            {
                write_ports(out, &snapshot.topology, &finding.ports, most(PORTS_SHOWN))?;
            }
            write_victims(
                out,
                style,
                snapshot,
                finding,
                report.stored_record(finding),
                most(VICTIMS_SHOWN),
            )?;
            style.paragraph(out, "  ", &format!("Next: {}", finding.advice))?;
        }
    }
    if !hidden.is_empty() {
        writeln!(out, "\n{} not shown; --all lists them.", counted(hidden.len(), "more finding"))?;
    }
    if !(report.silenced.is_empty() && report.notes.is_empty() && report.advisories.is_empty()) {
        writeln!(out)?;
    }
    for silenced in report.silenced.iter().take(most(SILENCED_SHOWN)) {
        style.paragraph(out, "", &silence(&snapshot.topology, silenced))?;
    }
    if report.silenced.len() > most(SILENCED_SHOWN) {
        writeln!(
            out,
            "{} silenced; --all lists them.",
            counted(report.silenced.len() - SILENCED_SHOWN, "more finding")
        )?;
    }
    for advisory in &report.advisories {
        style.paragraph(out, "", &advice(advisory))?;
    }
    report.notes.iter().try_for_each(|note| style.paragraph(out, "", note))
}

pub(super) fn advice(advisory: &Finding) -> String {
    format!("Advisory: {} {}", advisory.summary, advisory.advice)
}

pub(super) fn silence(topology: &Topology, Silenced { finding, note }: &Silenced) -> String {
    let place = finding.ports.first().map(|port| format!(" at {}", topology.port_label(*port)));
    let until = note.until.map(|until| format!(" until {}", until.strftime("%F %R UTC")));
    let (kind, reason) = (finding.kind.name(), &note.reason);
    format!(
        "Silenced{}: {kind}{} ({reason}).",
        until.unwrap_or_default(),
        place.unwrap_or_default()
    )
}

/// Whether a row says all that there is to say of each, and one heading and advice serve both.
fn are_alike(a: &Finding, b: &Finding) -> bool {
    let is_plain = |finding: &Finding| {
        finding.kind == FindingKind::BadCable
            && finding.evidence.also.is_empty()
            && finding.evidence.jobs().is_empty()
    };
    is_plain(a) && is_plain(b) && (a.severity, &a.advice) == (b.severity, &b.advice)
}

fn receiving_end(finding: &Finding) -> Option<&EndEvidence> {
    finding.evidence.ends().first()
}

fn write_rows(
    out: &mut impl Write,
    style: &Style,
    topology: &Topology,
    findings: &[Finding],
) -> io::Result<()> {
    let first = &findings[0];
    let seconds = first.evidence.observed.counted().and_then(|(.., seconds)| seconds);
    let basis = match seconds {
        Some(seconds) => format!("their errors in {}", Span(Duration::from_secs_f64(seconds))),
        None => "lifetime totals of unknown age".to_owned(),
    };
    let (severity, links) = (style.verdict(first.severity.into()), counted(findings.len(), "link"));
    writeln!(out, "\n{severity} {}: {links}, by {basis}", first.kind.name())?;

    let count = |finding: &Finding, counter: &Counter| {
        let end = receiving_end(finding)?;
        if seconds.is_some() { &end.rises } else { &end.totals }.get(counter).copied()
    };
    let serial = |finding: &Finding| Some(receiving_end(finding)?.module.as_ref()?.serial.clone());
    let mut counters = COUNTER_HEADINGS.to_vec();
    counters
        .retain(|(counter, _)| findings.iter().any(|finding| count(finding, counter) > Some(0)));
    let has_serials = findings.iter().any(|finding| serial(finding).is_some());
    let row = |finding: &Finding| -> Vec<String> {
        let cell = |(counter, _): &(Counter, &str)| {
            let is_stuck =
                receiving_end(finding).is_some_and(|end| end.saturated.contains(counter));
            or_dash(
                count(finding, counter)
                    .map(|count| format!("{}{}", if is_stuck { "≥" } else { "" }, grouped(count))),
            )
        };
        let ends = [0, 1]
            .map(|end| or_dash(finding.ports.get(end).map(|port| short_name(topology, *port))));
        ends.into_iter()
            .chain(counters.iter().map(cell))
            .chain(has_serials.then(|| or_dash(serial(finding))))
            .collect()
    };
    let heading = ["RECEIVING END", "OTHER END"]
        .into_iter()
        .chain(counters.iter().map(|(_, heading)| *heading));
    let heading = heading.chain(has_serials.then_some("SERIAL")).map(str::to_owned).collect();
    let rows: Vec<Vec<String>> = [heading].into_iter().chain(findings.iter().map(row)).collect();
    columns(out, "", &rows, |column| (2..2 + counters.len()).contains(&column))?;
    style.paragraph(out, "  ", &format!("Next: {}", first.advice))
}

/// A port as a target is written, with a GUID where a name is not one node's alone.
/// `leaf3:7 1/4/1` ends in the label on the panel.
pub(super) fn short_name(topology: &Topology, port: PortId) -> String {
    let (node, number) = (topology.node_of(port), topology.port(port).number);
    let mut name = if topology.has_namesake(node) { node.guid.to_string() } else { node.label() };
    if number > 0 && node.port_count > 1 {
        name += &format!(":{number}");
    }
    if let Some(panel) = topology.panel_label(port) {
        name += &format!(" {panel}");
    }
    name
}

fn write_ports(
    out: &mut impl Write,
    topology: &Topology,
    ports: &[PortId],
    shown: usize,
) -> io::Result<()> {
    for port in ports.iter().take(shown) {
        let (node, number) = (topology.node_of(*port), topology.port(*port).number);
        let (name, lid) =
            (printable(node.name().unwrap_or_default()), or_dash(topology.lid_of(*port)));
        writeln!(
            out,
            "{}",
            format!("    {}  port {number:<3} LID {lid:<5} {name}", node.guid).trim_end()
        )?;
    }
    if ports.len() > shown {
        writeln!(out, "    and {}; --all lists them", counted(ports.len() - shown, "more port"))?;
    }
    Ok(())
}

fn write_victims(
    out: &mut impl Write,
    style: &Style,
    snapshot: &Snapshot,
    finding: &Finding,
    stored: Option<&FindingRecord>,
    shown: usize,
) -> io::Result<()> {
    let victims = &finding.victims;
    if victims.is_empty() {
        return Ok(());
    }
    let victim = |port: &PortId| {
        let key = snapshot.topology.key_of(*port);
        let stalled = match stored {
            Some(record) => {
                record.victims.iter().find(|it| it.port.key() == key).and_then(|it| it.stalled)
            }
            None => snapshot.stalled(*port, &snapshot.sample(*port)),
        };
        let stalled = stalled.map(percent);
        format!("{} ({})", snapshot.topology.port_label(*port), or_dash(stalled))
    };
    let more = (victims.len() > shown)
        .then(|| format!("and {} more", grouped((victims.len() - shown) as u64)));
    let named: Vec<String> = victims.iter().take(shown).map(victim).chain(more).collect();
    style.paragraph(out, "  ", &format!("Held up: {}.", named.join(", ")))
}
