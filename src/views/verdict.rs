//! A server's verdict, and the one line of `check --brief`.

use std::io::{self, Write};

use fabwatch_formats::json::write_value;
use fabwatch_model::Checked;
use fabwatch_model::text::{counted, printable};
use fabwatch_view::VerdictPage;
use serde_json::json;

use super::style::Style;
use crate::args::Format;

const FINDINGS_SHOWN: usize = 15;

pub fn write_brief(
    out: &mut impl Write,
    status: fabwatch_model::Verdict,
    line: &str,
) -> io::Result<()> {
    writeln!(out, "{} {}", status.name().to_uppercase(), printable(line))
}

pub fn write(
    out: &mut impl Write,
    format: Format,
    page: &VerdictPage,
    shows_all: bool,
) -> io::Result<()> {
    let style = Style::of_stdout();
    match format {
        Format::Json => return write_value(out, page).and_then(|()| writeln!(out)),
        Format::Csv => {
            let row = |it: &fabwatch_model::FindingRecord| json!({"id": it.id, "severity": it.severity, "kind": it.kind, "hosts": it.hosts.join(" "), "summary": it.summary, "advice": it.advice});
            return super::listing::write_csv(
                out,
                page.head.source["simulated"] == true,
                Vec::from_iter(page.findings.iter().map(row)).iter(),
            );
        }
        Format::Table => {}
    }
    let found = if page.hosts.is_empty() {
        counted(page.findings.len(), "finding")
    } else {
        page.brief.clone()
    };
    writeln!(
        out,
        "{}: {}",
        style.verdict(page.status),
        printable(&format!("{found} in {}", page.head.title))
    )?;
    style.paragraph(
        out,
        "",
        &format!(
            "The server's last sweep was at {:.0}. {}",
            page.head.time,
            Checked::sentences(&page.checked)
        ),
    )?;
    let shown = if shows_all { usize::MAX } else { FINDINGS_SHOWN };
    for record in page.findings.iter().take(shown) {
        let since = record.life.map(|life| format!(", since {:.0}", life.opened));
        writeln!(
            out,
            "\n{} {}{}",
            style.verdict(record.severity.into()),
            record.kind.name(),
            since.unwrap_or_default()
        )?;
        style.paragraph(out, "  ", &record.summary)?;
        style.paragraph(out, "  ", &format!("Next: {}", record.advice))?;
    }
    let mut remarks = Vec::from_iter((page.findings.len() > shown).then(|| {
        format!(
            "{} not shown; --all lists them.",
            counted(page.findings.len() - shown, "more finding")
        )
    }));
    remarks.extend(
        (!page.silenced.is_empty())
            .then(|| format!("{} silenced.", counted(page.silenced.len(), "finding"))),
    );
    remarks
        .extend(page.advisories.iter().map(|it| format!("Advisory: {} {}", it.summary, it.advice)));
    remarks.extend(page.notes.iter().cloned());
    if !remarks.is_empty() {
        writeln!(out)?;
    }
    remarks.iter().try_for_each(|remark| style.paragraph(out, "", remark))
}
