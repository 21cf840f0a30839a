//! Tables of links. A row names first the end that ranks it, and each cell is of the worse end.

use std::collections::BTreeMap;

use fabwatch_health::scores::{Category, SortKey};
use fabwatch_model::text::{counted, grouped};
use fabwatch_view::{Figures, LinkQuery, LinkRow, LinkTable, words};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::charts;
use super::text::{self, left, panel, put, right};
use crate::app::{App, Page};

const CELL: usize = 7;
const BYTES: usize = 9;
const RATE: usize = 8;
const METER: usize = 11;
/// The mark of a finding, and the arrow between the names.
const MARKS: usize = 2 + 3;

pub(super) fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    app.height = usize::from(area.height).saturating_sub(3);
    let total = app.table().and_then(Result::ok).map(|table| table.total);
    if let Some(total) = total {
        app.place.cursor.settle(total, app.height);
    }
    let (Page::Links(query), cursor) = (&app.place.page, app.place.cursor) else { return };
    let table = match app.table() {
        Some(Ok(table)) => table,
        other => {
            let why = other.and_then(Result::err).map_or("Loading".to_owned(), ToString::to_string);
            return text::message(&why, panel("Links", "", area, buffer), buffer);
        }
    };
    let mut remark = format!(
        "{} of {}",
        grouped(table.total.min(cursor.at + 1) as u64),
        grouped(table.total as u64)
    );
    if table.unknown > 0 {
        remark = format!("{} unknown · {remark}", grouped(table.unknown as u64));
    }
    let inner = panel(&title(app, query, table), &remark, area, buffer);
    if table.total == 0 {
        return text::message("No link matches. Esc goes back.", inner, buffer);
    }
    let columns = Columns::new(&table.links, &app.sort_keys(), table.sort, inner.width);
    let row = |index: usize| {
        let link = index.checked_sub(table.offset).and_then(|at| table.links.get(at));
        link.map(|link| columns.row(link, &table.thresholds)).unwrap_or_default()
    };
    put([columns.header()].into_iter().chain((cursor.top..table.total).map(row)), inner, buffer);
    text::highlight(inner, 1 + cursor.at - cursor.top, 2..MARKS + 2 * columns.name, buffer);
}

fn title(app: &App, query: &LinkQuery, table: &LinkTable) -> String {
    let mut ends = table.links.iter().take(1).flat_map(LinkRow::ends);
    let node = ends.find(|end| end.place.guid.to_string() == table.group.name);
    let group = node.map_or(&table.group.name, |end| &end.place.label);
    let mut findings = app.overview.iter().flat_map(|overview| &overview.findings);
    let finding = findings.find(|finding| Some(&finding.id) == query.finding.as_ref());
    let parts = [
        finding.map(|finding| match finding.victims {
            0 => format!("of the finding {}", text::spaced(&finding.kind)),
            victims => format!("of a congestion root and {}", counted(victims, "victim")),
        }),
        query.job.as_ref().map(|id| format!("of job {id}")),
        (group != "all").then(|| format!("of {group}")),
        table.virtual_fabric.as_ref().map(|name| format!("on {name}")),
        (!table.shared_with.is_empty())
            .then(|| format!("(shared with {})", table.shared_with.join(", "))),
        query.filter.as_ref().map(|text| format!("matching {}", text::cut(text, 30))),
        query.only.map(|only| format!("with {}", text::spaced(only.name()))),
        Some(format!("by {}", text::spaced(table.sort.name()))),
    ];
    parts.into_iter().flatten().fold("Links".to_owned(), |title, part| title + " " + &part)
}

/// As many as fit, and always the one that is sorted by.
pub(super) struct Columns {
    name: usize,
    keys: Vec<SortKey>,
    sort: SortKey,
    has_bytes: bool,
    has_rate: bool,
    meter: usize,
    cell: usize,
}

impl Columns {
    pub(super) fn new(links: &[LinkRow], keys: &[SortKey], sort: SortKey, width: u16) -> Self {
        let width = usize::from(width);
        let labels =
            links.iter().flat_map(LinkRow::ends).map(|end| text::width(&end.place.label) + 3);
        let longest = labels.max().unwrap_or(0).max(12);
        let name = longest
            .min(width.saturating_sub(MARKS + 3 * CELL) / 2)
            .min((width * 3 / 10).max(25))
            .min(width.saturating_sub(MARKS + 3 * CELL + RATE).max(36) / 2);
        let mut room = width.saturating_sub(MARKS + 2 * name);
        let mut take = |columns: usize| room.checked_sub(columns).map(|rest| room = rest).is_some();

        let figures =
            || keys.iter().copied().filter(|key| !matches!(key, SortKey::Name | SortKey::Idle));
        let is_category = |key: &SortKey| matches!(key, SortKey::Category(_));
        let mut wanted = Vec::from_iter(figures());
        wanted.sort_by_key(|key| match key {
            SortKey::Utilization => 0,
            _ if *key == sort => 0,
            _ if is_category(key) && is_category(&sort) => 1,
            SortKey::Errors => 2,
            SortKey::Stall => 3,
            SortKey::Packets => 4,
            _ => 5,
        });
        let (first, rest) =
            wanted.split_at(wanted.len().min(if is_category(&sort) { 4 } else { 3 }));
        let mut chosen = Vec::from_iter(first.iter().filter(|_| take(CELL)));
        let has_rate = !is_category(&sort) && take(RATE);
        let has_bytes = !is_category(&sort) && take(BYTES);
        let meter = if !is_category(&sort) && take(METER) { METER } else { 0 };
        chosen.extend(rest.iter().filter(|_| take(CELL)));
        let (has_bytes, has_rate) = (has_bytes || take(BYTES), has_rate || take(RATE));
        let meter = if meter > 0 || take(METER) { METER } else { 0 };

        let keys = Vec::from_iter(figures().filter(|key| chosen.contains(&key)));
        let longer = (room / 2).min(longest - name);
        let (name, spare) = (name + longer, room - 2 * longer);
        let wider = (spare / keys.len().max(1)).min(2);
        let meter = if meter > 0 { (meter + spare - wider * keys.len()).min(4 * METER) } else { 0 };
        let cell = CELL + wider;
        Self { name, keys, sort, has_bytes, has_rate, meter, cell }
    }

    pub(super) fn header(&self) -> Line<'static> {
        let sorted = Style::new().not_dim().bold().cyan();
        let from = if self.sort == SortKey::Name {
            left("FROM▲", self.name).style(sorted)
        } else {
            left("FROM", self.name)
        };
        let mut line =
            Line::from(vec!["  ".into(), from, "   ".into(), left("TO", self.name)]).dim();
        if self.has_rate {
            line.push_span(right("RATE", RATE));
        }
        for key in &self.keys {
            let name = words::heading(*key);
            line.push_span(match self.sort {
                SortKey::Idle if *key == SortKey::Utilization => {
                    right(&format!("▲{name}"), self.cell).style(sorted)
                }
                sort if sort == *key => right(&format!("▼{name}"), self.cell).style(sorted),
                _ => right(name, self.cell),
            });
            if *key == SortKey::Utilization {
                line.push_span(left("", self.meter));
                if self.has_bytes {
                    line.push_span(right("BYTES/S", BYTES));
                }
            }
        }
        line
    }

    pub(super) fn row(
        &self,
        link: &LinkRow,
        thresholds: &BTreeMap<Category, u32>,
    ) -> Line<'static> {
        let mark = match link.severity.as_deref() {
            Some(severity) => Span::styled(
                if severity == "critical" { "● " } else { "▲ " },
                text::severity(severity),
            ),
            None if link.ends().any(|end| end.status != "ok") => "? ".magenta(),
            None => "  ".into(),
        };
        let far =
            link.b.as_ref().map_or("unknown".to_owned(), |end| text::port(&end.place, self.name));
        let near = left(&text::port(&link.a.place, self.name), self.name);
        let mut line = Line::from(vec![mark, near, " → ".dim(), left(&far, self.name)]);
        if self.has_rate {
            line.push_span(right(link.rate.as_deref().unwrap_or(words::UNKNOWN), RATE).dim());
        }
        if link.state != "active" {
            line.push_span(format!("   {}", text::cut(&text::spaced(&link.state), 12)).red());
            return line;
        }
        // With an end unknown, a link is known to be bad but never to be good.
        let worse = |figure: &dyn Fn(&Figures) -> Option<f64>| {
            let values = || link.ends().map(|end| figure(&end.figures));
            let most = values().flatten().reduce(f64::max);
            most.filter(|most| *most > 0.0 || values().all(|value| value.is_some()))
        };
        let of_traffic = |figure: &dyn Fn(&Figures) -> Option<f64>| {
            if self.sort == SortKey::Idle { figure(&link.a.figures) } else { worse(figure) }
        };
        for key in &self.keys {
            let threshold = if let SortKey::Category(it) = key { thresholds.get(it) } else { None };
            if *key != SortKey::Utilization {
                line.push_span(text::figure(*key, worse(&|it| it.get(*key)), threshold, self.cell));
                continue;
            }
            let used = of_traffic(&|it| it.utilization);
            line.push_span(text::figure(*key, used, None, self.cell));
            if self.meter > 0 {
                line.push_span(" ");
                line.extend(charts::meter(used, self.meter - 1));
            }
            if self.has_bytes {
                line.push_span({
                    right(&words::amount(of_traffic(&|it| it.bytes_per_second), "B"), BYTES)
                });
            }
        }
        line
    }
}
