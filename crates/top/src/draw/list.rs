//! The pages that are one plain table: hosts, switches, jobs and events.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::Look;
use super::text::{self, left, panel, put, wrap};
use crate::app::{App, Page};

/// Below the table, for the last cell of the chosen row in full.
const DETAIL_LINES: usize = 3;
/// The last column keeps at least this much, since it says what is wrong.
const LAST_COLUMN: usize = 12;
const WIDEST: usize = 26;

pub(super) fn draw(app: &mut App, look: &Look, area: Rect, buffer: &mut Buffer) {
    app.height = usize::from(area.height).saturating_sub(3 + DETAIL_LINES);
    if let Some(total) = app.list().and_then(Result::ok).map(|list| list.rows.len()) {
        app.place.cursor.settle(total, app.height);
    }
    let (Page::List(kind), cursor) = (&app.place.page, app.place.cursor) else { return };
    let list = match app.list() {
        Some(Ok(list)) if !list.rows.is_empty() => list,
        other => {
            let why = match other {
                Some(Ok(list)) => list.total.clone(),
                Some(Err(refusal)) => refusal.to_string(),
                None => "Loading".to_owned(),
            };
            return text::message(&why, panel(kind.title(), "", area, buffer), buffer);
        }
    };
    let inner = panel(kind.title(), &list.total, area, buffer);
    let room = usize::from(inner.width);
    let shown = list.rows.iter().skip(cursor.top).take(app.height);
    let local = |cell: &String| match cell.parse::<jiff::Timestamp>() {
        Ok(time) => time.to_zoned(look.zone.clone()).strftime("%b %d %T").to_string(),
        Err(_) => cell.clone(),
    };
    let mut rows = vec![list.headings.clone()];
    rows.extend(shown.map(|row| row.cells.iter().map(local).collect()));

    let last = list.headings.len() - 1;
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|it| text::width(it).min(WIDEST) + 2)
            .max()
    };
    let mut widths = Vec::from_iter((0..last).filter_map(width));
    // A GUID is the first thing to go.
    if let Some(column) = list.headings[..last].iter().position(|it| it == "GUID")
        && widths.iter().sum::<usize>() + LAST_COLUMN > room
    {
        widths[column] = 0;
    }
    widths.push(room.saturating_sub(widths.iter().sum()) + 2);
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).filter(|(_, width)| **width > 2).flat_map(|(cell, width)| {
                let is_verdict = ["ok", "warning", "critical", "unknown"].contains(&cell.as_str());
                [
                    left(cell, width - 2).style(if is_verdict {
                        text::severity(cell)
                    } else {
                        Style::new()
                    }),
                    "  ".into(),
                ]
            });
        Line::from_iter(cells)
    };
    let mut lines = Vec::from_iter(rows.iter().map(line));
    lines[0] = lines[0].clone().dim();
    lines.resize(1 + app.height, Line::default());
    let whole = list.rows[cursor.at].cells.last().filter(|it| text::width(it) + 2 > widths[last]);
    lines.extend(whole.into_iter().flat_map(|it| wrap(it, room)).map(Line::from));
    put(lines, inner, buffer);
    text::highlight(inner, 1 + cursor.at - cursor.top, 0..widths[0].saturating_sub(2), buffer);
}
