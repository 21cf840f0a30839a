//! Cells, paragraphs and boxes. Every name passes through `printable` here on its way to the screen.

use std::ops::Range;

use fabwatch_health::scores::{Category, SortKey};
use fabwatch_model::text::printable;
use fabwatch_view::{PortLabel, words};
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub(super) fn width(text: &str) -> usize {
    printable(text).width()
}

/// At most `room` columns, ending in an ellipsis if it was cut.
pub(super) fn cut(text: &str, room: usize) -> String {
    let text = printable(text);
    if text.width() <= room {
        return text.into_owned();
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < room
    };
    text.chars().take_while(fits).chain((room > 0).then_some('…')).collect()
}

pub(super) fn left(text: &str, room: usize) -> Span<'static> {
    let text = cut(text, room);
    format!("{text}{:1$}", "", room.saturating_sub(text.width())).into()
}

pub(super) fn right(text: &str, room: usize) -> Span<'static> {
    let text = cut(text, room);
    format!("{:1$}{text}", "", room.saturating_sub(text.width())).into()
}

/// `leaf3:7`, as commands take it. A long name keeps more of its end, where names differ most.
pub(super) fn port(place: &PortLabel, room: usize) -> String {
    let whole = printable(&format!("{}:{}", place.label, place.port)).into_owned();
    if whole.width() <= room {
        return whole;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= room * 3 / 4
    };
    let end: Vec<char> = whole.chars().rev().take_while(fits).collect();
    let end = String::from_iter(end.into_iter().rev());
    cut(&whole, room - end.width()) + &end
}

/// Lines of at most `room` columns, broken between words.
pub(super) fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < room => line.extend([" ", word]),
            _ => lines.push(cut(word, room)),
        }
    }
    lines
}

/// Draws a box, and gives the room inside its padding.
pub(super) fn panel(title: &str, remark: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    let room = usize::from(area.width).saturating_sub(6);
    let title = cut(title, room);
    let remark = cut(remark, room.saturating_sub(title.width() + 3));
    let mut block =
        Block::bordered().border_type(BorderType::Rounded).border_style(Style::new().dim());
    block = block.title(Line::from(vec!["─".into(), format!(" {title} ").not_dim().bold()]));
    if !remark.is_empty() {
        block = block.title(Line::from(format!(" {remark} ─")).right_aligned());
    }
    block.render(area, buffer);
    area.inner(Margin::new(2, 1))
}

pub(super) fn put<'a>(lines: impl IntoIterator<Item = Line<'a>>, area: Rect, buffer: &mut Buffer) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        line.render(row, buffer);
    }
}

/// Marks a row as the chosen one, in the padding on its left and across `columns`.
pub(super) fn highlight(area: Rect, row: usize, columns: Range<usize>, buffer: &mut Buffer) {
    if let Some(row) = area.rows().nth(row) {
        for cell in row.columns().take(columns.end).skip(columns.start) {
            buffer.set_style(cell, Style::new().reversed().not_dim());
        }
        buffer.set_string(row.x.saturating_sub(1), row.y, "▸", Style::new().bold());
    }
}

/// A sentence in the middle of an area that has nothing else to show.
pub(super) fn message(text: &str, area: Rect, buffer: &mut Buffer) {
    let lines = wrap(text, usize::from(area.width).saturating_sub(4).min(70));
    let above = usize::from(area.height).saturating_sub(lines.len()) / 2;
    let lines = std::iter::repeat_n(String::new(), above).chain(lines);
    put(lines.map(|line| Line::from(line).centered()), area, buffer);
}

pub(super) fn severity(name: &str) -> Style {
    match name {
        "ok" => Style::new().green(),
        "warning" => Style::new().yellow(),
        "critical" => Style::new().red(),
        _ => Style::new().magenta(),
    }
}

pub(super) fn load(share: f64) -> Style {
    match share {
        0.9.. => Style::new().magenta(),
        _ => Style::new().cyan(),
    }
}

/// A figure, faint if it is nothing. `threshold` is for a category, where `!` marks meeting it.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // A score is a u32.
pub(super) fn figure(
    key: SortKey,
    value: Option<f64>,
    threshold: Option<&u32>,
    room: usize,
) -> Span<'static> {
    let text = words::figure(key, value);
    let bucket = value.zip(threshold).map(|(score, limit)| Category::bucket(score as u32, *limit));
    match (value.unwrap_or(0.0), key, bucket) {
        (0.0, ..) => right(&text, room).dim(),
        (_, _, Some(4)) => right(&format!("!{text}"), room).red().bold(),
        (_, _, Some(2 | 3)) | (0.05.., SortKey::Stall, _) => right(&text, room).yellow(),
        (_, SortKey::Errors | SortKey::Discards, _) => right(&text, room).red(),
        _ => right(&text, room),
    }
}

/// `bad cable` for `bad_cable`.
pub(super) fn spaced(name: &str) -> String {
    name.replace('_', " ")
}
