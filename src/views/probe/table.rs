//! For people: the verdict, the findings, and then each rail's slowest hosts and its heat map.

use std::io::{self, Write};

use fabwatch_model::text::{counted, printable};
use fabwatch_model::{Assessment, Severity, Span, Verdict};
use fabwatch_probe::{Bandwidth, HostSummary, Latency, Micros, Outcome, Rail};

use super::{Probed, heat};
use crate::views::findings;
use crate::views::style::{Style, columns};

const HOSTS_SHOWN: usize = 16;
const LATENCY_HEADINGS: [&str; 3] = ["LATENCY", "99%", "WORST"];

pub fn write_table(out: &mut impl Write, probed: &Probed, shows_all: bool) -> io::Result<()> {
    let (style, Probed { outcome, report, .. }) = (Style::of_stdout(), probed);
    writeln!(out, "{}: {}", style.verdict(report.verdict), headline(probed))?;
    style.paragraph(out, "", &coverage(probed))?;
    findings::write(out, &style, &probed.snapshot, report, shows_all)?;
    for rail in outcome.rails.iter().filter(|rail| !rail.results.pairs.is_empty()) {
        writeln!(out)?;
        if outcome.rails.len() > 1
            && let Some(adapter) = rail.adapter.as_ref()
        {
            writeln!(out, "Over {}:", printable(adapter))?;
        }
        if rail.ends.len() > 2 {
            write_hosts(out, rail, shows_all)?;
            heat::write(out, &style, outcome, rail)?;
        }
        if rail.ends.len() == 2 || shows_all {
            write!(out, "{}", if rail.ends.len() > 2 { "\n" } else { "" })?;
            columns(out, "", &pair_rows(rail), |column| column > 1)?;
        }
    }
    Ok(())
}

pub fn headline(Probed { outcome, report, .. }: &Probed) -> String {
    let hosts = counted(outcome.hosts.len(), "host");
    format!("{} among {hosts}, over {}", found(report), outcome.transport)
}

fn found(report: &Assessment) -> String {
    let count =
        |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    let counts =
        [(count(Severity::Critical), "critical finding"), (count(Severity::Warning), "warning")];
    let found = counts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun));
    match report.verdict {
        Verdict::Ok => "nothing wrong".to_owned(),
        Verdict::Unknown => "nothing could be measured".to_owned(),
        Verdict::Warning | Verdict::Critical => Vec::from_iter(found).join(" and "),
    }
}

pub fn coverage(probed: &Probed) -> String {
    let Outcome { rails, elapsed, plan, .. } = &probed.outcome;
    let pairs: usize = rails.iter().map(|rail| rail.results.pairs.len()).sum();
    let rounds: usize = rails.iter().map(|rail| rail.results.rounds).sum();
    let mut text = format!(
        "Tested {} in {} and {}, and checked {:.1} MB byte by byte.",
        counted(pairs, "pair"),
        counted(rounds, "round"),
        Span(*elapsed),
        probed.outcome.checked_bytes() as f64 / 1e6
    );
    text.extend(probed.fabric.as_ref().map(|fabric| format!(" Swept {fabric} before and after.")));
    if !plan.limits.compares && plan.limits.expected.is_none() {
        text += " These hosts are one machine, so their speed is not judged.";
    }
    text
}

fn latency_cells(latency: Option<Latency>) -> [String; 3] {
    let values = latency.map_or([None; 3], |it| [it.median, it.p99, it.worst].map(Some));
    values.map(|value| crate::views::or_dash(value.map(Micros)))
}

/// With the headings first; and how many hosts are left out.
pub fn host_rows(rail: &Rail, shows_all: bool) -> (Vec<Vec<String>>, usize) {
    let mut hosts = Vec::from_iter(rail.ends.iter().zip(rail.summaries()));
    let hidden = if shows_all { 0 } else { hosts.len().saturating_sub(HOSTS_SHOWN) };
    if hidden > 0 {
        let worst =
            |summary: &Option<HostSummary>| summary.map_or(0.0, |it| it.sends.0.min(it.receives.0));
        hosts.sort_by(|a, b| worst(&a.1).total_cmp(&worst(&b.1)));
        hosts.truncate(HOSTS_SHOWN);
    }
    let headings = ["HOST", "PARTNERS", "SENDS", "RECEIVES"].into_iter().chain(LATENCY_HEADINGS);
    let mut rows = vec![Vec::from_iter(headings.map(str::to_owned))];
    for (end, summary) in hosts {
        let rates =
            [summary.map(|it| it.sends), summary.map(|it| it.receives)].map(crate::views::or_dash);
        let start = [end.label(), summary.map_or(0, |it| it.partners).to_string()];
        rows.push(
            start
                .into_iter()
                .chain(rates)
                .chain(latency_cells(summary.map(|it| it.latency)))
                .collect(),
        );
    }
    (rows, hidden)
}

fn write_hosts(out: &mut impl Write, rail: &Rail, shows_all: bool) -> io::Result<()> {
    let (rows, hidden) = host_rows(rail, shows_all);
    columns(out, "", &rows, |column| column > 0)?;
    if hidden > 0 {
        writeln!(out, "{} not shown; --all lists them.", counted(hidden, "faster host"))?;
    }
    Ok(())
}

/// With the headings first.
pub fn pair_rows(rail: &Rail) -> Vec<Vec<String>> {
    let headings =
        ["A", "B", "A TO B", "B TO A"].into_iter().chain(LATENCY_HEADINGS).chain(["TRIES"]);
    let mut rows = vec![Vec::from_iter(headings.map(str::to_owned))];
    for (pair, tested) in &rail.results.pairs {
        let rate =
            |side: usize| tested.best.map(|best| Bandwidth(best.flows[side].bytes_per_second));
        let cells = pair
            .hosts()
            .map(|host| rail.ends[host].label())
            .into_iter()
            .chain([0, 1].map(rate).map(crate::views::or_dash));
        rows.push(
            cells
                .chain(latency_cells(tested.best.map(|best| best.latency)))
                .chain([tested.tries.to_string()])
                .collect(),
        );
    }
    rows
}
