//! Senders by receivers. A slow sender is a row, and a slow receiver a column.

use std::io::{self, Write};

use fabwatch_model::Verdict;
use fabwatch_model::text::printable;
use fabwatch_probe::{HeatMap, Outcome, Rail};

use crate::views::style::{Style, pad, widest};

/// With their labels, so many columns fit in 100.
const MOST_ROWS: usize = 24;

pub(super) fn write(
    out: &mut impl Write,
    style: &Style,
    outcome: &Outcome,
    rail: &Rail,
) -> io::Result<()> {
    let Some(map) = HeatMap::new(outcome, rail, MOST_ROWS) else { return Ok(()) };
    let labels = Vec::from_iter(map.labels.iter().map(|label| printable(label)));
    let width = widest("FROM \\ TO", &labels);
    let numbers = String::from_iter((1..=labels.len()).map(|number| format!("{number:>3}")));
    writeln!(out, "\n   {:width$}{numbers}", "FROM \\ TO")?;
    for (number, (label, row)) in (1..).zip(labels.iter().zip(&map.cells)) {
        let cell = |share: &Option<f64>| {
            let Some(share) = *share else { return "   ".to_owned() };
            let verdict = outcome.plan.limits.verdict(share);
            let mark = match verdict {
                Verdict::Ok => ".".to_owned(),
                _ if share == 0.0 => "X".to_owned(),
                _ => format!("{:.0}", (10.0 * share).floor()),
            };
            style.shaded(verdict, &format!("{mark:>3}"))
        };
        writeln!(
            out,
            "{}",
            format!("{number:>2} {}{}", pad(label, width), String::from_iter(row.iter().map(cell)))
                .trim_end()
        )?;
    }
    let worst = if labels.len() < rail.ends.len() { " Each cell has its worst pair." } else { "" };
    style.paragraph(
        out,
        "",
        &format!(
            "A dot is as it should be, a digit is so many tenths of {}, and X failed.{worst}",
            map.reference
        ),
    )
}
