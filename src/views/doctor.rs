use std::io::{self, Write};

use fabwatch_doctor::{Check, Outcome};
use fabwatch_formats::csv;
use fabwatch_formats::json::{Document, write_value};
use fabwatch_model::Source;
use fabwatch_model::text::{counted, printable};
use serde_json::json;

use crate::args::Format;

pub fn write(
    out: &mut impl Write,
    format: Format,
    source: &Source,
    checks: &[Check],
) -> io::Result<()> {
    let worst = checks
        .iter()
        .map(|check| check.outcome)
        .filter(|outcome| *outcome != Outcome::Absent)
        .max();
    match format {
        Format::Table => write_table(out, source, checks),
        Format::Json => Document::begin(out, source)?
            .field("status", &worst.map(Outcome::name))?
            .list("checks", checks, |out, check| {
                write_value(out, &json!({"name": check.name, "status": check.outcome.name(), "detail": check.detail, "advice": check.advice}))
            })?
            .end(),
        Format::Csv => {
            let mut table = csv::Table::new(out, source);
            table.header(["name", "status", "detail", "advice"])?;
            for check in checks {
                table.row([&check.name, check.outcome.name(), &check.detail, check.advice.as_deref().unwrap_or_default()])?;
            }
            table.finish()
        }
    }
}

fn write_table(out: &mut impl Write, source: &Source, checks: &[Check]) -> io::Result<()> {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let mut last_advice = None;
    for check in checks {
        let outcome = check.outcome.name();
        let outcome = if check.outcome >= Outcome::Warning {
            outcome.to_uppercase()
        } else {
            outcome.to_owned()
        };
        let advice =
            check.advice.as_ref().filter(|advice| last_advice.replace(*advice) != Some(*advice));
        let advice = advice.map(|advice| format!("Next: {advice}."));
        for (index, line) in check.detail.lines().chain(advice.as_deref()).enumerate() {
            let (outcome, name) = if index == 0 { (&*outcome, &*check.name) } else { ("", "") };
            writeln!(out, "{outcome:<7}  {name:<width$}  {}", printable(line))?;
        }
    }
    let count = |outcome| checks.iter().filter(|check| check.outcome == outcome).count();
    match (count(Outcome::Failed), count(Outcome::Warning)) {
        (0, 0) => writeln!(out, "\nfabwatch can read {source}. Next: `fabwatch check`."),
        (0, warnings) => {
            writeln!(out, "\nfabwatch can read {source}, with {}.", counted(warnings, "warning"))
        }
        (failures, _) => writeln!(
            out,
            "\n{} failed on {source}. Start with the first.",
            counted(failures, "check")
        ),
    }
}
