//! Groups and virtual fabrics.

use fabwatch_health::scores::{Category, CategoryStats, GroupStats, SortKey, Spread, TrafficStats};
use fabwatch_model::text::{counted, grouped};
use fabwatch_view::{Overview, words};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::charts;
use super::text::{self, left, panel, put, right};
use crate::app::{App, Cursor};

const CELL: usize = 7;
const BYTES: usize = 9;

pub(super) fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let Some(overview) = &app.overview else { return };
    let count = overview.groups.len() + overview.virtual_fabrics.len();
    let rows =
        u16::try_from(count + 3).unwrap_or(u16::MAX).min(area.height.saturating_sub(15).max(6));
    let [above, below] =
        Layout::vertical([Constraint::Length(rows), Constraint::Fill(1)]).areas(area);
    app.height = usize::from(rows) - 3;
    app.place.cursor.settle(count, app.height);
    list(overview, Some(app.place.cursor), above, buffer);
    let Some((name, group)) = named(overview).nth(app.place.cursor.at) else { return };

    let mut remarks = vec![counted(group.ports, "port")];
    if group.unanswered_ports > 0 {
        remarks.push(format!("{} silent", group.unanswered_ports));
    }
    remarks.extend(group.slowest_gbps.zip(group.fastest_gbps).map(|(slowest, fastest)| {
        if slowest < fastest {
            format!("{slowest:.0} to {fastest:.0} Gb/s")
        } else {
            format!("{fastest:.0} Gb/s")
        }
    }));
    let inner = panel(&name, &remarks.join(", "), below, buffer);
    let lines = [traffic(group), vec![Line::default()], categories(overview, group)].concat();
    let used = u16::try_from(lines.len() + 1).unwrap_or(u16::MAX);
    put(lines, inner, buffer);

    let parts = Vec::from_iter(parts(group));
    let rest =
        Rect { y: inner.y + used, height: inner.height.saturating_sub(used).min(14), ..inner };
    let boxes = Layout::horizontal(vec![Constraint::Max(74); parts.len()]).split(rest);
    for ((name, part), area) in parts.into_iter().zip(boxes.iter()) {
        if area.height >= 6 && area.width >= 44 && part.utilization.is_some() {
            charts::histogram(part, panel(name, "ports by utilization", *area, buffer), buffer);
        }
    }
}

fn named(overview: &Overview) -> impl Iterator<Item = (String, &GroupStats)> {
    let lanes =
        overview.virtual_fabrics.iter().map(|fabric| (format!("VF {}", fabric.name), fabric));
    overview.groups.iter().map(|group| (group.name.clone(), group)).chain(lanes)
}

fn parts(group: &GroupStats) -> impl Iterator<Item = (&'static str, &TrafficStats)> {
    let parts =
        [("internal", &group.internal), ("sent", &group.sent), ("received", &group.received)];
    parts.into_iter().filter(|(_, traffic)| traffic.ports > 0)
}

fn total(traffic: &TrafficStats, room: usize) -> Span<'static> {
    match traffic.ports {
        0 => left("", room),
        _ => right(&words::amount(traffic.bytes_per_second.map(|it| it.total), "B"), room),
    }
}

/// A row each: its traffic, and its worst score in each category.
pub(super) fn list(overview: &Overview, cursor: Option<Cursor>, area: Rect, buffer: &mut Buffer) {
    let top = cursor.unwrap_or_default().top;
    let below =
        named(overview).count().saturating_sub(top + usize::from(area.height).saturating_sub(3));
    let remark = if below > 0 {
        format!("↓ {below} more")
    } else {
        "bytes a second, and worst scores".to_owned()
    };
    let inner = panel("Groups", &remark, area, buffer);
    let fixed = 3 * BYTES + CELL * overview.thresholds.len();
    let longest = named(overview).map(|(name, _)| text::width(&name)).max().unwrap_or(0);
    let names = (longest + 2).min(usize::from(inner.width).saturating_sub(fixed).max(7));
    let slack =
        usize::from(inner.width).saturating_sub(names + fixed) / (3 + overview.thresholds.len());
    let (bytes, cell) = (BYTES + slack.min(6), CELL + slack.min(6));
    let shown = usize::from(inner.width).saturating_sub(names + 3 * bytes) / cell;

    let keys = || overview.thresholds.iter().take(shown);
    let mut header = Line::from(left("", names)).dim();
    header.extend(["INTERNAL", "SENT", "RECEIVED"].map(|name| right(name, bytes)));
    header.extend(
        keys().map(|(category, _)| right(words::heading(SortKey::Category(*category)), cell)),
    );
    let row = |(name, group): (String, &GroupStats)| {
        let mut scores = Category::ALL.into_iter().filter_map(|it| group.category(it));
        let mark = if scores.any(|stats| stats.unknown > 0) { "?" } else { " " };
        let mut line = Line::from(vec![left(&name, names - 1), mark.magenta()]);
        line.extend([&group.internal, &group.sent, &group.received].map(|part| total(part, bytes)));
        line.extend(keys().map(|(category, threshold)| match group.category(*category) {
            Some(stats) => text::figure(
                SortKey::Category(*category),
                stats.max.map(f64::from),
                Some(threshold),
                cell,
            ),
            None => left("", cell),
        }));
        line
    };
    put([header].into_iter().chain(named(overview).skip(top).map(row)), inner, buffer);
    if let Some(it) = cursor {
        text::highlight(inner, 1 + it.at - it.top, 0..names - 1, buffer);
    }
}

fn traffic(group: &GroupStats) -> Vec<Line<'static>> {
    let mut header = Line::from(left("TRAFFIC", 9)).dim();
    header.extend(["PORTS", "BYTES/S", "PKT/S"].map(|name| right(name, BYTES)));
    header.extend(["LEAST", "MEAN", "MOST", "STALL"].map(|name| right(name, CELL)));
    header.push_span("  0 to 100%");
    let row = |(name, part): (&str, &TrafficStats)| {
        let mut line = Line::from(vec![
            left(name, 9),
            right(&grouped(part.ports as u64), BYTES),
            total(part, BYTES),
        ]);
        line.push_span(right(&words::number(part.packets_per_second.map(|it| it.total)), BYTES));
        let shares: [fn(Spread) -> f64; 3] = [|it| it.min, |it| it.mean, |it| it.max];
        line.extend(shares.map(|share| right(&words::percent(part.utilization.map(share)), CELL)));
        line.extend([
            text::figure(SortKey::Stall, part.stall.map(|it| it.max), None, CELL),
            "  ".into(),
        ]);
        let counts = part.buckets.map(|count| Some(count as f64));
        line.extend(charts::series(&counts, None, (10, 1), Style::new().cyan()).concat());
        line
    };
    [header].into_iter().chain(parts(group).map(row)).collect()
}

/// How many are in each quarter of the threshold. An external link counts once.
fn categories(overview: &Overview, group: &GroupStats) -> Vec<Line<'static>> {
    let mut header = Line::from(left("SCORE", 15)).dim();
    header.extend(
        ["WORST", "LIMIT", "<25%", "<50%", "<75%", "<100%", "OVER"].map(|it| right(it, CELL)),
    );
    header.push_span(right("UNKNOWN", BYTES));
    let row = |(category, threshold): (&Category, &u32)| {
        let CategoryStats { max, buckets, unknown } = group.category(*category)?;
        let count = |count: usize, room, style: Style| {
            right(&grouped(count as u64), room).style(if count == 0 {
                Style::new().dim()
            } else {
                style
            })
        };
        let mut line = Line::from(vec![
            left(&text::spaced(category.name()), 15),
            text::figure(SortKey::Category(*category), max.map(f64::from), Some(threshold), CELL),
            right(&words::number(Some(f64::from(*threshold))), CELL).dim(),
        ]);
        let plain = Style::new();
        let styles = [plain, plain, plain.yellow(), plain.yellow(), plain.red().bold()];
        line.extend(
            buckets.into_iter().zip(styles).map(|(ports, style)| count(ports, CELL, style)),
        );
        line.push_span(count(unknown, BYTES, plain.magenta()));
        Some(line)
    };
    [header].into_iter().chain(overview.thresholds.iter().filter_map(row)).collect()
}
