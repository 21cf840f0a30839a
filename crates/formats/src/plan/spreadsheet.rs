//! A spreadsheet saved as text: a row for each cable, under headings that say which column is what.

use csv::{ReaderBuilder, StringRecord};
use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, NodeKind, Plan, PlannedCable, PlannedEnd, Technology};

use super::Parsed;
use super::columns::{Columns, Role};
use crate::{LineError, lines};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Title rows come before the headings, but not this many.
const ROWS_SEARCHED: usize = 100;
const BYTES_SEARCHED: usize = 1 << 18;

struct Layout {
    separator: u8,
    columns: Columns,
    /// The line of the headings, or of the first cable if there are none.
    line: usize,
    has_headings: bool,
}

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

fn layout(text: &str) -> Option<Layout> {
    let head = &text[..text.floor_char_boundary(BYTES_SEARCHED)];
    let with_headings = |separator| {
        let mut above = Vec::new();
        rows(head, separator).take(ROWS_SEARCHED).find_map(|(line, row)| {
            let cells: Vec<String> = row.iter().map(lines::squashed).collect();
            let columns = Columns::of_two_rows(&above, &cells).or(Columns::of_headings(&cells));
            above = cells;
            Some(Layout { separator, columns: columns?, line, has_headings: true })
        })
    };
    let without = |separator| {
        rows(head, separator).take(ROWS_SEARCHED).find_map(|(line, row)| {
            let columns = Columns::of_cable(&row.iter().collect::<Vec<_>>())?;
            Some(Layout { separator, columns, line, has_headings: false })
        })
    };
    let headed = SEPARATORS.into_iter().filter_map(with_headings).min_by_key(|found| found.line);
    headed.or_else(|| SEPARATORS.into_iter().find_map(without))
}

pub(crate) fn has_header(text: &str) -> bool {
    layout(text).is_some()
}

pub(crate) fn parse(text: &str) -> Result<Parsed, LineError> {
    let layout = layout(text).ok_or(LineError::new(1, "the headings are missing; add them"))?;
    let (mut plan, mut warnings) = (Plan::default(), Vec::new());
    let (mut headings, mut fewest_cells) = (None, usize::MAX);
    let last_line = lines::unfinished(text);
    let mut rows =
        rows(text, layout.separator).skip_while(|(line, _)| *line < layout.line).peekable();
    while let Some((line, row)) = rows.next() {
        let at_line = |message| LineError::new(line, message);
        if layout.has_headings && *headings.get_or_insert_with(|| row.clone()) == row {
            continue;
        }
        let is_short = row.len() < fewest_cells && fewest_cells < usize::MAX;
        if Some(line) == last_line && is_short && !is_prompt(&row) {
            return Err(lines::truncated(line, "it ends in the middle of this row"));
        }
        if has_open_quote(text, &row, layout.separator, rows.peek().is_none()) {
            return Err(at_line("a quote in this row is not closed; add or remove it".to_owned()));
        }
        // `Xrow` marks the sample row of Omni-Path's template.
        if row.get(0).is_some_and(|first| first.starts_with("# ") || first == "Xrow") {
            continue;
        }
        match cable(&layout.columns, &row, plan.cables.last()).map_err(at_line)? {
            Row::Cable(cable) => {
                let rate =
                    layout.columns.rate.and_then(|column| row.get(column)).unwrap_or_default();
                if cable.rate.speed.is_none() && cable.rate.gbps.is_none() && !is_blank(rate) {
                    warnings.push(at_line(format!(
                        "{:?} is no rate such as HDR or 200G, so any will do for this cable",
                        excerpt(rate)
                    )));
                }
                fewest_cells = fewest_cells.min(row.len()).max(layout.columns.last() + 1);
                super::add(&mut plan, PlannedCable { line, ..*cable }).map_err(at_line)?;
            }
            Row::OneEnd(name) => warnings.push(at_line(format!(
                "this row has {:?} but no other end, so it is ignored",
                excerpt(&name)
            ))),
            Row::Other => {}
        }
    }
    if plan.cables.is_empty() {
        let message = "no row under these headings names two devices; check the columns";
        return Err(LineError::new(layout.line, message));
    }
    if !layout.has_headings && layout.columns.rate.is_some() {
        plan.technology = Some(Technology::OmniPath);
    }
    Ok((plan, warnings))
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

fn is_blank(text: &str) -> bool {
    ["", "-", "n/a", "none"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn is_prompt(row: &StringRecord) -> bool {
    row.len() == 1 && lines::is_prompt(&row[0])
}

enum Row {
    Cable(Box<PlannedCable>),
    OneEnd(String),
    /// Empty, a subtitle or part of a side table.
    Other,
}

fn cable(
    columns: &Columns,
    row: &StringRecord,
    above: Option<&PlannedCable>,
) -> Result<Row, String> {
    let cell = |column: Option<usize>| {
        let text = column.and_then(|column| row.get(column)).unwrap_or_default();
        // Ours and Excel's guard against formulas.
        let text = text.strip_prefix('\'').unwrap_or(text);
        if is_blank(text) { "" } else { text }
    };
    let mut ends = [PlannedEnd::default(), PlannedEnd::default()];
    for (index, end) in ends.iter_mut().enumerate() {
        let cell = |role| cell(columns.get(index, role));
        end.device = cell(Role::Device).to_owned();
        if is_chip(cell(Role::Chip)) {
            end.device = format!("{} {}", end.device, cell(Role::Chip));
        }
        end.port = match (cell(Role::Adapter), cell(Role::Port)) {
            ("", part) | (part, "") => part.to_owned(),
            (adapter, port) => format!("{adapter}/{port}"),
        };
        end.kind =
            super::kind(cell(Role::Kind)).or(columns.is_switch[index].then_some(NodeKind::Switch));
        end.guid = guid(cell(Role::Guid))?;
    }
    let is_named = |end: &PlannedEnd| !end.device.is_empty() || end.guid.is_some();
    // A merged cell is saved in its first row only.
    for (index, other) in [(0, 1), (1, 0)] {
        if let Some(above) = above.map(|cable| &cable.ends[index])
            && is_named(&ends[other])
            && !is_named(&ends[index])
            && !ends[index].port.is_empty()
        {
            ends[index] =
                PlannedEnd { port: std::mem::take(&mut ends[index].port), ..above.clone() };
        }
    }
    let has_port = ends.iter().any(|end| end.port.contains(|c: char| c.is_ascii_digit()));
    Ok(match ends.each_ref().map(is_named) {
        [true, true] if !has_port => {
            return Err(format!(
                "the cable from {:?} to {:?} has no port number; write one such as 7, P7 or 1/4/1",
                excerpt(&ends[0].device),
                excerpt(&ends[1].device)
            ));
        }
        [true, true] => {
            let mut rate = super::rate(cell(columns.rate));
            rate.width =
                rate.width.or(cell(columns.width).trim_end_matches(['x', 'X']).parse().ok());
            let label =
                Some(cell(columns.label)).filter(|text| !text.is_empty()).map(str::to_owned);
            Row::Cable(Box::new(PlannedCable { ends, rate, label, line: 0 }))
        }
        [a, b] if (a || b) && has_port => {
            Row::OneEnd(std::mem::take(&mut ends[usize::from(b)].device))
        }
        _ => Row::Other,
    })
}

/// `L108A` or `S203B`: a leaf's or a spine's chip in an Omni-Path director.
fn is_chip(text: &str) -> bool {
    matches!(text.as_bytes(), [b'L' | b'S', b'1' | b'2', b'0'..=b'9', b'0'..=b'9', b'A' | b'B'])
}

fn guid(text: &str) -> Result<Option<Guid>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    text.parse().map(Some).map_err(|error| format!("{error}, in a cell formatted as text"))
}
