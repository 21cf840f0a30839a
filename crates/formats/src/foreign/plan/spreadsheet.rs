//! A spreadsheet saved as text.

use csv::{ReaderBuilder, StringRecord};
use fabwatch_model::Plan;

use super::Parsed;
use super::table::{Layout, Table};
use crate::{LineError, lines};

const SEPARATORS: [u8; 4] = *b",;\t|";
const BYTES_SEARCHED: usize = 1 << 18;
/// A heading of the export of NetBox before 2.11.
const NETBOX_IDS: &str = "termination_a_id";

/// Each row with its line. The text is valid and rows may have any length, so none is an error.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut line, mut counted) = (1, 0);
    builder.from_reader(text.as_bytes()).into_records().map_while(Result::ok).map(move |row| {
        // A row's position is before the empty lines that precede it.
        let at = row.position().and_then(|at| usize::try_from(at.byte()).ok()).unwrap_or(counted);
        let start = at + text.as_bytes()[at..].iter().take_while(|byte| **byte == b'\n').count();
        line += text.as_bytes()[counted..start].iter().filter(|byte| **byte == b'\n').count();
        counted = start;
        (line, row)
    })
}

/// The separator, and the layout that it gives.
fn layout(text: &str) -> Option<(u8, Layout)> {
    let head = &text[..text.floor_char_boundary(BYTES_SEARCHED)];
    let headed = |separator| Some((separator, Layout::of_headings(rows(head, separator))?));
    let bare = |separator| Some((separator, Layout::of_cables(rows(head, separator))?));
    let first = SEPARATORS.into_iter().filter_map(headed).min_by_key(|(_, layout)| layout.line);
    first.or_else(|| SEPARATORS.into_iter().find_map(bare))
}

pub(crate) fn has_header(text: &str) -> bool {
    layout(text).is_some() || has_only_netbox_ids(text)
}

fn has_only_netbox_ids(text: &str) -> bool {
    text.lines().next().is_some_and(|headings| headings.contains(NETBOX_IDS))
}

pub(crate) fn parse(text: &str) -> Result<Parsed, LineError> {
    let Some((separator, layout)) = layout(text) else {
        let message = if has_only_netbox_ids(text) {
            "this export has NetBox's ids and no names; export the cables with the columns \
             Device A, Termination A, Device B and Termination B"
        } else {
            "the headings are missing; add them"
        };
        return Err(LineError::new(1, message));
    };
    let (mut plan, mut warnings) = (Plan::default(), Vec::new());
    let (first_line, last_line) = (layout.line, lines::unfinished(text));
    let cells_needed = layout.columns.last() + 1;
    let mut fewest_cells = None;
    let mut table = Table::new(layout, None, &mut plan, &mut warnings);
    let mut rows = rows(text, separator).skip_while(|(line, _)| *line < first_line).peekable();
    while let Some((line, row)) = rows.next() {
        let is_short = fewest_cells.is_some_and(|fewest| row.len() < fewest);
        if Some(line) == last_line && is_short && !is_prompt(&row) {
            return Err(lines::truncated(line, "it ends in the middle of this row"));
        }
        if has_open_quote(text, &row, separator, rows.peek().is_none()) {
            return Err(LineError::new(
                line,
                "a quote in this row is not closed; add or remove it",
            ));
        }
        if table.read(line, &row)? {
            let fewest: usize = fewest_cells.unwrap_or(usize::MAX);
            fewest_cells = Some(fewest.min(row.len()).max(cells_needed));
        }
    }
    table.finish()?;
    Ok(super::with_faulty_cells(plan, warnings))
}

/// Such a quote draws the rows below into its cell, up to the next quote or the end of the file.
fn has_open_quote(text: &str, row: &StringRecord, separator: u8, is_last: bool) -> bool {
    const LINES_OF_A_NOTE: usize = 5;
    let start = row.position().and_then(|at| usize::try_from(at.byte()).ok()).unwrap_or(0);
    let is_unpaired =
        || text.as_bytes()[start..].iter().filter(|byte| **byte == b'"').count() % 2 == 1;
    let cells = row.iter().filter(|cell| cell.as_bytes().contains(&separator));
    let most_lines = cells.map(|cell| cell.lines().count()).max();
    most_lines.is_some_and(|lines| lines > LINES_OF_A_NOTE || (is_last && is_unpaired()))
}

fn is_prompt(row: &StringRecord) -> bool {
    row.len() == 1 && lines::is_prompt(&row[0])
}
