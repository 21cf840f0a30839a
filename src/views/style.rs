//! Colour, paragraphs and columns.

use std::io::{self, IsTerminal, Write};

use fabwatch_model::Verdict;
use fabwatch_model::text::printable;

use super::is_dumb_terminal;

const MAX_WIDTH: usize = 100;

pub(super) struct Style {
    has_colour: bool,
    /// Only on a terminal are sentences broken into lines.
    width: Option<usize>,
}

impl Style {
    pub(super) fn of_stdout() -> Self {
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

    pub(super) fn verdict(&self, verdict: Verdict) -> String {
        self.shaded(verdict, &verdict.name().to_uppercase())
    }

    pub(super) fn shaded(&self, verdict: Verdict, text: &str) -> String {
        let colour = match verdict {
            Verdict::Ok => 32,
            Verdict::Warning => 33,
            Verdict::Critical => 31,
            Verdict::Unknown => 35,
        };
        if self.has_colour { format!("\x1b[1;{colour}m{text}\x1b[0m") } else { text.to_owned() }
    }

    pub(super) fn paragraph(
        &self,
        out: &mut impl Write,
        indent: &str,
        text: &str,
    ) -> io::Result<()> {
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

/// Writes `rows` in columns. Those for which `is_number` holds are set to the right.
pub(super) fn columns(
    out: &mut impl Write,
    indent: &str,
    rows: &[Vec<String>],
    is_number: impl Fn(usize) -> bool,
) -> io::Result<()> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(printable(row.get(column)?).chars().count()))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cell = |(column, (text, width)): (usize, (&String, &usize))| {
            let text = printable(text);
            if is_number(column) { format!("{text:>width$}") } else { format!("{text:width$}") }
        };
        let cells: Vec<String> = row.iter().zip(&widths).enumerate().map(cell).collect();
        writeln!(out, "{indent}{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}
