//! What is wrong, and what to do.

use fabwatch_model::text::{counted, grouped};
use fabwatch_view::{FindingRow, Overview};
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::Look;
use super::text::{self, left, panel, put, wrap};
use crate::app::{App, Cursor};

pub(super) fn draw(app: &mut App, look: &Look, area: Rect, buffer: &mut Buffer) {
    let Some(overview) = &app.overview else { return };
    let room = usize::from(area.width) - 4;
    app.place.cursor.at = app.place.cursor.at.min(overview.findings.len().saturating_sub(1));
    let chosen = overview.findings.get(app.place.cursor.at);
    let mut lines = chosen.map(|finding| paragraphs(finding, room)).unwrap_or_default();
    lines.extend(chosen.map(|_| Line::default()));
    for place in chosen.iter().flat_map(|finding| &finding.ports) {
        let panel = place.panel.as_ref().map_or(String::new(), |panel| format!("  panel {panel}"));
        let name = place.name.as_deref().unwrap_or_default();
        lines.push(
            left(&format!("{}  port {:<3} {name}{panel}", place.guid, place.port), room)
                .dim()
                .into(),
        );
    }
    let advisories = overview.advisories.iter().map(|advisory| format!("Advisory: {advisory}"));
    let notes = overview.notes.iter().map(|note| format!("Note: {note}"));
    let notes =
        notes.chain([fabwatch_model::Checked::sentences(&overview.checked)]).chain(advisories);
    let notes = notes.flat_map(|note| wrap(&note, room));
    lines.extend(chosen.map(|_| Line::default()));
    lines.extend(notes.map(|line| Line::from(line).dim()));
    let rows =
        u16::try_from(overview.findings.len() + 2).unwrap_or(u16::MAX).clamp(5, area.height / 2);
    let below = if lines.is_empty() { 0 } else { area.height - rows };
    let [above, below] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(below)]).areas(area);
    app.height = list(overview, &mut app.place.cursor, above, buffer);

    let opened = chosen.and_then(|finding| finding.opened.as_ref()?.parse::<Timestamp>().ok());
    let opened = opened
        .map(|time| time.to_zoned(look.zone.clone()).strftime("open since %b %d %T").to_string());
    let title = chosen.map_or("Notes".to_owned(), title);
    put(lines, panel(&title, &opened.unwrap_or_default(), below, buffer), buffer);
}

pub(super) fn title(finding: &FindingRow) -> String {
    let state = if finding.state == "holding" { ", not seen in this sweep" } else { "" };
    format!("{} {}{state}", finding.severity.to_uppercase(), text::spaced(&finding.kind))
}

/// Its summary and its advice in full.
pub(super) fn paragraphs(finding: &FindingRow, room: usize) -> Vec<Line<'static>> {
    let advice = wrap(&finding.advice, room.saturating_sub(6)).into_iter().enumerate();
    let advice = advice.map(|(index, line)| {
        Line::from(vec![left(if index == 0 { "Next:" } else { "" }, 6).cyan().bold(), line.into()])
    });
    wrap(&finding.summary, room).into_iter().map(Line::from).chain(advice).collect()
}

/// Its summary with ports named briefly, so that a narrow line reaches what is wrong.
fn to_the_point(finding: &FindingRow) -> String {
    let mut text = finding.summary.clone();
    for place in finding.ports.iter().filter(|it| it.port > 0) {
        let panel = place.panel.as_ref().map_or(String::new(), |it| format!(" (panel {it})"));
        let brief = text::port(place, 24);
        text = text
            .replace(&format!("{} port {}{panel} ", place.label, place.port), &format!("{brief} "));
    }
    text.strip_prefix("The link between ")
        .map_or_else(|| text.clone(), |rest| rest.replacen(" and ", " - ", 1))
}

/// One line each. Gives how many there is room for.
pub(super) fn list(
    overview: &Overview,
    cursor: &mut Cursor,
    area: Rect,
    buffer: &mut Buffer,
) -> usize {
    let (findings, counts) = (&overview.findings, overview.finding_counts);
    let height = usize::from(area.height).saturating_sub(2);
    cursor.settle(findings.len(), height);
    let below = (counts.critical + counts.warning).saturating_sub(cursor.top + height);
    let remarks = [
        (counts.critical, format!("{} critical", grouped(counts.critical as u64))),
        (counts.warning, counted(counts.warning, "warning")),
        (counts.silenced, format!("{} silenced", counts.silenced)),
        (below, format!("↓ {} more", grouped(below as u64))),
    ];
    let remarks = Vec::from_iter(remarks.into_iter().filter(|it| it.0 > 0).map(|it| it.1));
    let inner = panel("Findings", &remarks.join(", "), area, buffer);
    if findings.is_empty() {
        let text = match overview.head.seconds {
            _ if overview.status == "ok" => "Nothing is wrong.",
            None => "Rates need a second sweep.",
            Some(_) => "Nothing was found, but some ports could not be judged.",
        };
        text::message(text, inner, buffer);
        return height;
    }
    let kinds = findings.iter().map(|finding| finding.kind.len().min(20)).max().unwrap_or(0);
    let line = |finding: &FindingRow| {
        let severity = if finding.severity == "critical" { "CRIT" } else { "warn" };
        let summary =
            left(&to_the_point(finding), usize::from(inner.width).saturating_sub(kinds + 7));
        Line::from(vec![
            left(severity, 5).style(text::severity(&finding.severity).bold()),
            left(&text::spaced(&finding.kind), kinds + 1).style(text::severity(&finding.severity)),
            " ".into(),
            if finding.state == "holding" { summary.dim() } else { summary },
        ])
    };
    put(findings.iter().skip(cursor.top).map(line), inner, buffer);
    text::highlight(inner, cursor.at - cursor.top, 0..kinds + 6, buffer);
    height
}
