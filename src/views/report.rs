//! The result of `check`. Its first line stands alone, as monitoring systems show only that.

use std::io::{self, IsTerminal, Write};

use fabwatch_formats::Source;
use fabwatch_model::text::{counted, grouped, printable};
use fabwatch_model::{Finding, Report, Severity, Snapshot, Span, Topology, Verdict};

use super::{census, is_dumb_terminal, or_dash};

const FINDINGS_SHOWN: usize = 15;
const PORTS_SHOWN: usize = 6;
const MAX_WIDTH: usize = 100;

struct Style {
    has_colour: bool,
    /// Only on a terminal are sentences broken into lines.
    width: Option<usize>,
}

impl Style {
    fn of_stdout() -> Self {
        let is_terminal = io::stdout().is_terminal();
        let width = terminal_size::terminal_size_of(io::stdout())
            .map(|(width, _)| usize::from(width.0).min(MAX_WIDTH));
        Self {
            has_colour: is_terminal
                && !is_dumb_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            width,
        }
    }

    fn verdict(&self, verdict: Verdict) -> String {
        let colour = match verdict {
            Verdict::Ok => 32,
            Verdict::Warning => 33,
            Verdict::Critical => 31,
            Verdict::Unknown => 35,
        };
        let word = verdict.name().to_uppercase();
        if self.has_colour { format!("\x1b[1;{colour}m{word}\x1b[0m") } else { word }
    }

    fn paragraph(&self, out: &mut impl Write, indent: &str, text: &str) -> io::Result<()> {
        let mut line = String::new();
        for word in printable(text).split(' ') {
            if !line.is_empty()
                && self.width.is_some_and(|width| {
                    indent.len() + line.chars().count() + word.chars().count() > width
                })
            {
                writeln!(out, "{indent}{}", std::mem::take(&mut line).trim_end())?;
            }
            line.extend([word, " "]);
        }
        writeln!(out, "{indent}{}", line.trim_end())
    }
}

pub fn write(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    report: &Report,
    shows_all: bool,
) -> io::Result<()> {
    let style = Style::of_stdout();
    let count =
        |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
    let found = match (count(Severity::Critical), count(Severity::Warning)) {
        _ if report.verdict == Verdict::Unknown => "some ports could not be read twice".to_owned(),
        (0, 0) => "nothing wrong".to_owned(),
        (0, warnings) => counted(warnings, "warning"),
        (critical, 0) => counted(critical, "critical finding"),
        (critical, warnings) => format!(
            "{} and {}",
            counted(critical, "critical finding"),
            counted(warnings, "warning")
        ),
    };
    writeln!(out, "{}: {found} in {source}", style.verdict(report.verdict))?;
    style.paragraph(out, "", &format!("{}. {}", census(&snapshot.topology), coverage(report)))?;

    snapshot.stats.send_error.iter().try_for_each(|error| {
        style.paragraph(out, "", &format!("Some requests were not sent: {error}."))
    })?;

    let (findings_shown, ports_shown) =
        if shows_all { (usize::MAX, usize::MAX) } else { (FINDINGS_SHOWN, PORTS_SHOWN) };
    for finding in report.findings.iter().take(findings_shown) {
        writeln!(out, "\n{} {}", style.verdict(finding.severity.into()), finding.kind.name())?;
        style.paragraph(out, "  ", &finding.summary)?;
        write_ports(out, &snapshot.topology, finding, ports_shown)?;
        style.paragraph(out, "  ", &format!("Next: {}", finding.advice))?;
    }
    if report.findings.len() > findings_shown {
        writeln!(
            out,
            "\n{} not shown; --all lists them.",
            counted(report.findings.len() - findings_shown, "more finding")
        )?;
    }
    if report.verdict == Verdict::Ok && report.watched < report.needed_for_proof {
        let needed = report.needed_for_proof.as_secs() + 1;
        style.paragraph(out, "", &format!("That is too short to show that every link meets its error limit; --interval {needed}s would."))?;
    }
    Ok(())
}

fn coverage(report: &Report) -> String {
    let (linked, watched) = (counted(report.linked_ports, "port"), Span(report.watched));
    match report.judged_ports {
        0 => "No counters could be watched.".to_owned(),
        judged if judged == report.linked_ports => format!("Watched all {linked} for {watched}."),
        judged => format!("Watched {} of {linked} for {watched}.", grouped(judged as u64)),
    }
}

fn write_ports(
    out: &mut impl Write,
    topology: &Topology,
    finding: &Finding,
    shown: usize,
) -> io::Result<()> {
    for port in finding.ports.iter().take(shown) {
        let (node, number) = (topology.node_of(*port), topology.port(*port).number);
        let name = printable(node.name().unwrap_or_default());
        writeln!(
            out,
            "{}",
            format!(
                "    {}  port {number:<3} LID {:<5} {name}",
                node.guid,
                or_dash(topology.lid_of(*port))
            )
            .trim_end()
        )?;
    }
    if finding.ports.len() > shown {
        writeln!(
            out,
            "    and {}; --all lists them",
            counted(finding.ports.len() - shown, "more port")
        )?;
    }
    Ok(())
}
