//! The result of `check`. Its first line stands alone, as monitoring systems show only that.

use std::io::{self, Write};

use fabwatch_model::text::{counted, grouped, percent, printable};
use fabwatch_model::{
    Assessment, CheckState, Checked, CongestionCause, FindingsFrom, Observation, PortId, Sample,
    Scope, Severity, Snapshot, Source, Span, Verdict,
};

use super::style::Style;
use super::{acceptance, findings};

pub fn write(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
    shows_all: bool,
) -> io::Result<()> {
    let style = Style::of_stdout();
    writeln!(out, "{}: {}", style.verdict(report.verdict), headline(source, report))?;
    for paragraph in opening(snapshot, report, shows_all) {
        style.paragraph(out, "", &paragraph)?;
    }
    findings::write(out, &style, snapshot, report, shows_all)?;
    caveat(report).map_or(Ok(()), |text| style.paragraph(out, "", &text))
}

pub fn headline(source: &Source, report: &Assessment) -> String {
    let hosts =
        report.scope.as_ref().map(|scope| format!(" for {}", counted(scope.hosts.len(), "host")));
    let covered = match report.verdict {
        Verdict::Ok if report.acceptance.is_none() => format!(" (checked: {})", covered(report)),
        _ => String::new(),
    };
    format!("{}{} in {source}{covered}", found(report), hosts.unwrap_or_default())
}

/// `links, counters, manager in part`. The links' states and rates are always judged.
fn covered(report: &Assessment) -> String {
    let name = |check: &Checked| match check.state {
        CheckState::Checked => Some(check.name.name().to_owned()),
        CheckState::Partly => Some(format!("{} in part", check.name.name())),
        CheckState::NotChecked => None,
    };
    Vec::from_iter(["links".to_owned()].into_iter().chain(report.checked.iter().filter_map(name)))
        .join(", ")
}

/// The paragraphs before the findings.
pub(super) fn opening(snapshot: &Snapshot, report: &Assessment, shows_all: bool) -> Vec<String> {
    let mut paragraphs = vec![format!("{}. {}", snapshot.topology.census(), coverage(report))];
    paragraphs.push(Checked::sentences(&report.checked));
    for Checked { name, reason, .. } in &report.checked {
        if let Some(reason) = reason
            && (shows_all || report.lacks_a_named_check)
        {
            paragraphs.push(format!("For {}, {reason}.", name.name()));
        }
    }
    paragraphs.extend(report.scope.as_ref().map(|scope| answer(snapshot, report, scope)));
    if let Some(FindingsFrom::Stored(_)) = report.findings_from {
        paragraphs.push("The findings are those that the server had open then.".to_owned());
    }
    let error = snapshot.stats.send_error.as_ref();
    paragraphs.extend(error.map(|error| format!("Some requests were not sent: {error}.")));
    if let Some(links) = &report.acceptance {
        paragraphs.extend(acceptance::details(&snapshot.topology, links, shows_all));
    }
    paragraphs
}

/// What a clean result does not show.
pub(super) fn caveat(report: &Assessment) -> Option<String> {
    let is_short = report.verdict == Verdict::Ok
        && report.acceptance.is_none()
        && !matches!(report.findings_from, Some(FindingsFrom::Stored(_)))
        && !report.is_without_counters
        && !report.is_lifetime
        && report.watched < report.needed_for_proof;
    let needed = report.needed_for_proof.as_secs() + 1;
    is_short.then(|| format!("That is too short to show that every link meets its error limit; --interval {needed}s would."))
}

fn found(report: &Assessment) -> String {
    if let Some(problem) = &report.problem {
        return printable(problem).into_owned();
    }
    if let Some(links) = &report.acceptance {
        return acceptance::tally(links);
    }
    let count =
        |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    match (count(Severity::Critical), count(Severity::Warning)) {
        _ if report.verdict == Verdict::Unknown && report.is_partial => {
            "only part of the fabric is".to_owned()
        }
        _ if report.verdict == Verdict::Unknown && report.lacks_a_named_check => {
            "a check that was asked for could not be made".to_owned()
        }
        _ if report.verdict == Verdict::Unknown && report.linked_ports == 0 => {
            "no port to judge".to_owned()
        }
        _ if report.verdict == Verdict::Unknown && report.is_lifetime => {
            "some ports lack counters".to_owned()
        }
        _ if report.verdict == Verdict::Unknown => "some ports could not be read twice".to_owned(),
        (0, 0) if report.silenced.is_empty() => "nothing wrong".to_owned(),
        (0, 0) => format!("nothing but {}", counted(report.silenced.len(), "silenced finding")),
        (0, warnings) => counted(warnings, "warning"),
        (critical, 0) => counted(critical, "critical finding"),
        (critical, warnings) => format!(
            "{} and {}",
            counted(critical, "critical finding"),
            counted(warnings, "warning")
        ),
    }
}

fn coverage(report: &Assessment) -> String {
    let theirs = if report.scope.is_some() { " on these hosts' links" } else { "" };
    let all = report.linked_ports + report.skipped_ports;
    let ports = match counted(all, "port") {
        _ if report.is_partial => {
            format!("the {} with errors", counted(report.judged_ports, "port"))
        }
        linked if report.judged_ports == all => format!("all {linked}{theirs}"),
        linked => format!("{} of {linked}{theirs}", grouped(report.judged_ports as u64)),
    };
    match report.judged_ports {
        _ if report.is_without_counters => "No counters were judged, only the links.".to_owned(),
        0 => "No counters could be watched.".to_owned(),
        _ if report.is_lifetime => format!("Judged lifetime totals of {ports}."),
        _ => format!("Watched {ports} for {}.", Span(report.watched)),
    }
}

/// Is it the fabric?
fn answer(snapshot: &Snapshot, report: &Assessment, scope: &Scope) -> String {
    let is_host = |finding: &fabwatch_model::Finding| {
        use CongestionCause::{Incast, SlowReceiver};
        matches!(
            finding.evidence.observed,
            Observation::Congestion { cause: SlowReceiver | Incast, .. }
        )
    };
    let verdict = match report.verdict {
        Verdict::Unknown => "Too little was seen to clear the fabric.",
        Verdict::Ok if report.is_without_counters => {
            "The links show no fault; errors and congestion need counters."
        }
        Verdict::Ok if report.is_lifetime => {
            "The fabric's totals show no fault; congestion needs two readings."
        }
        Verdict::Ok if !report.silenced.is_empty() => {
            "It is not the fabric as far as it was checked, unless it is what was silenced."
        }
        Verdict::Ok => "It was not the fabric in that time, as far as it was checked.",
        _ if report.findings.iter().all(is_host) => {
            "The hardware is sound, but traffic to a host is backing up."
        }
        _ => "It may be the fabric.",
    };
    let most = |share: fn(&Snapshot, PortId, &Sample) -> Option<f64>| {
        scope
            .senders
            .iter()
            .filter_map(|port| share(snapshot, *port, &snapshot.sample(*port)))
            .reduce(f64::max)
            .map(percent)
    };
    let load = most(Snapshot::used).zip(most(Snapshot::stalled)).map(|(used, stalled)| {
        format!(" On average, their links were at most {used} used and {stalled} stalled.")
    });
    let routes = match (scope.hosts.len(), scope.is_by_tables) {
        (1, _) => "",
        (_, true) => " The routes judged were those of the forwarding tables.",
        (_, false) => " The routes judged were all the shortest.",
    };
    let elsewhere = (scope.findings_elsewhere > 0).then(|| {
        format!(" Elsewhere the fabric has {}.", counted(scope.findings_elsewhere, "finding"))
    });
    format!("{verdict}{routes}{}{}", load.unwrap_or_default(), elsewhere.unwrap_or_default())
}
