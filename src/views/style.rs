//! Colour, paragraphs and columns.

use std::io::{self, IsTerminal, Write};

use fabwatch_model::Verdict;
use fabwatch_model::text::printable;
use unicode_width::UnicodeWidthStr;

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
                && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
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
                && self
                    .width
                    .is_some_and(|width| indent.len() + line.width() + word.width() > width)
            {
                writeln!(out, "{indent}{}", std::mem::take(&mut line).trim_end())?;
            }
            line.extend([word, " "]);
        }
        writeln!(out, "{indent}{}", line.trim_end())
    }
}

/// The terminal columns that `heading` and all of `cells` fit in.
pub(super) fn widest(heading: &str, cells: impl IntoIterator<Item: AsRef<str>>) -> usize {
    cells.into_iter().map(|cell| cell.as_ref().width()).fold(heading.width(), usize::max)
}

/// `text`, filled to `width` terminal columns. `format!` counts characters, which may take two or none.
pub(super) fn pad(text: &str, width: usize) -> String {
    format!("{text}{:1$}", "", width.saturating_sub(text.width()))
}

/// Writes `rows` in columns. Those for which `is_number` holds are set to the right.
pub(super) fn columns(
    out: &mut impl Write,
    indent: &str,
    rows: &[Vec<String>],
    is_number: impl Fn(usize) -> bool,
) -> io::Result<()> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(printable(row.get(column)?).width())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cell = |(column, (text, width)): (usize, (&String, &usize))| {
            let text = printable(text);
            if is_number(column) { format!("{text:>width$}") } else { pad(&text, *width) }
        };
        let cells: Vec<String> = row.iter().zip(&widths).enumerate().map(cell).collect();
        writeln!(out, "{indent}{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_combining_characters_keep_the_columns_straight() {
        let rows = ["計算01", "e\u{301}", "leaf"].map(|name| vec![name.to_owned(), "x".to_owned()]);
        let mut out = Vec::new();
        columns(&mut out, "", &rows, |_| false).unwrap();
        assert_eq!(str::from_utf8(&out).unwrap(), "計算01  x\ne\u{301}       x\nleaf    x\n");
    }
}
