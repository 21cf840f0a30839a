//! One link, with its two ends side by side.

use fabwatch_health::scores::{Category, SortKey};
use fabwatch_model::text::grouped;
use fabwatch_model::{Gauge, Item};
use fabwatch_view::{CounterRow, EndPage, LinkEnd, LinkPage, words};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::text::{self, left, panel, put, right, wrap};
use super::{charts, findings};
use crate::app::App;

const LABEL: usize = 26;
const GAP: usize = 2;
const RATE: usize = 9;
/// From this width of an end on, totals have all their digits.
const ROOMY: usize = 48;

pub(super) fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let page = match app.link() {
        Some(Ok(page)) => page,
        other => {
            let why = other.and_then(Result::err).map_or("Loading".to_owned(), ToString::to_string);
            return text::message(&why, panel("Link", "", area, buffer), buffer);
        }
    };
    let room = usize::from(area.width) - 4;
    let label = if room >= 100 { LABEL + 4 } else { LABEL.min(room * 3 / 8) };
    let sheet = Sheet {
        page,
        label,
        end: ((room - label) / 2).saturating_sub(GAP),
        chart_rows: if area.height >= 36 { 3 } else { 1 },
    };
    let mut lines = sheet.findings(room);
    lines.extend((!lines.is_empty()).then(Line::default));
    let names_at = lines.len();
    lines.push(sheet.names());
    let sections = [
        sheet.identity(),
        sheet.counters(true),
        sheet.records(room),
        sheet.load(),
        sheet.lanes(),
        sheet.gauges(),
        sheet.counters(false),
    ];
    let sections = Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty()));
    lines.extend(sections.join(&Line::default()));

    let height = usize::from(area.height).saturating_sub(2);
    let top = app.place.cursor.at.min(lines.len().saturating_sub(height));
    // The names stay in sight.
    lines.swap(names_at, top.max(names_at));
    let below = lines.len().saturating_sub(top + height);
    let state = [
        page.link.rate.clone(),
        Some(text::spaced(&page.link.state)),
        (below > 0).then(|| format!("↓ {below} more")),
    ];
    let state = Vec::from_iter(state.into_iter().flatten()).join(" · ");
    let inner = panel("Link", &state, area, buffer);
    put(lines.into_iter().skip(top), inner, buffer);
    app.place.cursor.at = top;
    app.height = height - 1;
}

struct Sheet<'a> {
    page: &'a LinkPage,
    /// The widths of the first column, and of each end's.
    label: usize,
    end: usize,
    chart_rows: usize,
}

type Cells = Vec<Span<'static>>;

impl<'a> Sheet<'a> {
    fn ends(&self) -> impl Iterator<Item = (&'a LinkEnd, &'a EndPage)> + use<'a> {
        self.page.link.ends().zip([&self.page.a].into_iter().chain(&self.page.b))
    }

    fn line(&self, label: &str, cells: impl Fn(&LinkEnd, &EndPage) -> Cells) -> Line<'static> {
        let mut line = Line::from(left(label, self.label));
        for (end, page) in self.ends() {
            let cells = cells(end, page);
            let filler = self.end.saturating_sub(cells.iter().map(Span::width).sum());
            line.extend([left("", GAP)].into_iter().chain(cells).chain([left("", filler)]));
        }
        line
    }

    fn words(
        &self,
        label: &str,
        words: impl Fn(&LinkEnd, &EndPage) -> Option<String>,
    ) -> Option<Line<'static>> {
        let line = || {
            self.line(label, |end, page| {
                vec![left(&words(end, page).unwrap_or_default(), self.end)]
            })
        };
        self.ends().any(|(end, page)| words(end, page).is_some()).then(line)
    }

    fn names(&self) -> Line<'static> {
        let mut line = self.line("", |end, _| {
            vec![
                left(&format!(" {}", text::port(&end.place, self.end - 1)), self.end)
                    .reversed()
                    .bold(),
            ]
        });
        if self.page.link.b.is_none() {
            line.push_span("  does not say who it is".magenta());
        }
        line
    }

    fn findings(&self, room: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        for finding in &self.page.findings {
            lines.push(
                left(&findings::title(finding), room)
                    .style(text::severity(&finding.severity).bold())
                    .into(),
            );
            lines.extend(findings::paragraphs(finding, room));
        }
        for root in self.page.held_up_by.iter().filter_map(|finding| finding.ports.first()) {
            let words = format!("Held up by the congestion at {}", text::port(root, 40));
            lines.push(left(&words, room).yellow().bold().into());
        }
        lines
    }

    fn identity(&self) -> Vec<Line<'static>> {
        let kind = |end: &LinkEnd| match end.lid {
            Some(lid) => format!("{}, LID {lid}", end.place.kind),
            None => end.place.kind.clone(),
        };
        let gap = |end: &LinkEnd, _: &EndPage| Some(text::spaced(end.reason.as_ref()?));
        let cut_name = |end: &LinkEnd, part: usize| {
            let is_cut = text::width(&end.place.label) + 4 > self.end;
            if is_cut { wrap(&end.place.label, self.end).into_iter().nth(part) } else { None }
        };
        let lines = [
            self.words("name", |end, _| cut_name(end, 0)),
            self.words("", |end, _| cut_name(end, 1)),
            self.words("node", |end, _| Some(kind(end))),
            self.words("GUID", |end, _| Some(end.place.guid.to_string())),
            self.words("front panel", |end, _| end.place.panel.clone()),
            self.words("not read", gap).map(|line| line.magenta().bold()),
            self.words("lanes lost", |_, page| {
                (page.lanes_lost > 0).then(|| page.lanes_lost.to_string())
            })
            .map(Stylize::yellow),
            self.words("last taken down by", |_, page| page.down_reason.clone()),
            self.words("cable", |_, page| {
                let texts = [Item::ModulePart, Item::ModuleSerial]
                    .map(|item| page.measured.get(item.name())?.as_str());
                Some(Vec::from_iter(texts.into_iter().flatten()).join(" "))
                    .filter(|it| !it.is_empty())
            }),
        ];
        lines.into_iter().flatten().collect()
    }

    fn gauges(&self) -> Vec<Line<'static>> {
        let titles = Item::ALL.iter().map(|item| item.title());
        let titles = titles.chain(Gauge::ALL.iter().map(|gauge| gauge.info().title));
        let gauges = titles.map(|title| {
            self.words(title, |_, page| {
                page.gauges.iter().find(|(it, _)| it == title).map(|(_, text)| text.clone())
            })
        });
        gauges.flatten().collect()
    }

    fn load(&self) -> Vec<Line<'static>> {
        type Series = fn(&EndPage) -> &[Option<f64>];
        let charted: [(_, _, Series, _); 2] = [
            (
                "utilization, sending",
                SortKey::Utilization,
                |page| &page.utilization,
                Style::new().cyan(),
            ),
            ("stalled", SortKey::Stall, |page| &page.stall, Style::new().yellow()),
        ];
        let mut lines = Vec::new();
        for (label, key, series, style) in charted {
            let size = (self.end.saturating_sub(6), self.chart_rows);
            lines.extend((0..size.1).map(|row| {
                let is_last = row + 1 == size.1;
                self.line(if is_last { label } else { "" }, |end, page| {
                    let now = words::percent(end.figures.get(key));
                    let chart =
                        charts::series(series(page), Some(1.0), size, style).swap_remove(row);
                    let scale = left(if row == 0 { "100%" } else { "" }, 6).dim();
                    [vec![if is_last { left(&now, 6).bold() } else { scale }], chart].concat()
                })
            }));
        }
        // One line does for the scores that are all 0, or all unknown, at each end.
        let usual = |end: &LinkEnd| end.figures.scores.values().any(Option::is_some).then_some(0.0);
        let is_notable = |category: &&Category| {
            self.ends().any(|(end, _)| end.figures.get(SortKey::Category(**category)) != usual(end))
        };
        let notable = Vec::from_iter(self.page.thresholds.keys().filter(is_notable));
        for category in &notable {
            let (key, threshold) =
                (SortKey::Category(**category), self.page.thresholds.get(category));
            lines.push(self.line(&format!("{} score", text::spaced(category.name())), |end, _| {
                let score = text::figure(key, end.figures.get(key), threshold, 7);
                vec![Span::styled(score.content.trim_start().to_owned(), score.style)]
            }));
        }
        if notable.len() < self.page.thresholds.len() {
            let label = if notable.is_empty() { "all scores" } else { "other scores" };
            lines.push(self.line(label, |end, _| vec![words::number(usual(end)).dim()]));
        }
        lines
    }

    fn lanes(&self) -> Vec<Line<'static>> {
        let mut numbers =
            Vec::from_iter(self.ends().flat_map(|(_, page)| &page.vls).map(|lane| lane.vl));
        numbers.sort_unstable();
        numbers.dedup();
        let scores = [Category::Congestion, Category::Bubble].map(SortKey::Category);
        let keys = [
            SortKey::Utilization,
            SortKey::Stall,
            scores[0],
            scores[1],
            SortKey::Packets,
            SortKey::Discards,
        ];
        let keys = &keys[..keys.len().min(self.end / 7)];
        let header = self.line("VIRTUAL LANE", |_, _| {
            keys.iter().map(|key| right(words::heading(*key), 7)).collect()
        });
        let row = |number: &u8| {
            self.line(&format!("VL{number}"), |_, page| {
                let lane = page.vls.iter().find(|lane| lane.vl == *number);
                let cell = |key: &SortKey| {
                    let threshold = if let SortKey::Category(it) = key {
                        self.page.thresholds.get(it)
                    } else {
                        None
                    };
                    text::figure(*key, lane.and_then(|lane| lane.figures.get(*key)), threshold, 7)
                };
                keys.iter().map(cell).collect()
            })
        };
        (!numbers.is_empty())
            .then(|| header.dim())
            .into_iter()
            .chain(numbers.iter().map(row))
            .collect()
    }

    fn records(&self, room: usize) -> Vec<Line<'static>> {
        let mut lines = Vec::new();
        for (end, page) in self.ends() {
            for record in &page.error_info {
                let age = if record.new { ", new in this sweep" } else { "" };
                let words = format!(
                    "{}: {} ({}{age})",
                    text::port(&end.place, 40),
                    record.cause,
                    record.counter
                );
                lines.extend(wrap(&words, room).into_iter().map(|line| Line::from(line).yellow()));
            }
        }
        (!lines.is_empty())
            .then(|| Line::from("ERROR RECORDS").dim())
            .into_iter()
            .chain(lines)
            .collect()
    }

    /// The errors that have risen; or else traffic, old errors, and what has never moved.
    fn counters(&self, are_risen: bool) -> Vec<Line<'static>> {
        let all = || self.ends().flat_map(|(_, page)| &page.counters);
        let mut names: Vec<&str> = Vec::new();
        for row in all() {
            if !names.contains(&&*row.name) {
                names.push(&*row.name);
            }
        }
        let rank = |row: &CounterRow| match row.series.iter().flatten().any(|rate| *rate > 0.0) {
            has_risen
                if row.is_error
                    && (has_risen || row.flag.as_deref().is_some_and(|it| it != "coarse")) =>
            {
                0
            }
            _ if row.value.unwrap_or(0) == 0 => 3,
            _ => 1 + u8::from(row.is_error),
        };
        let best_rank = |name: &&str| all().filter(|row| row.name == *name).map(rank).min();
        names.retain(|name| (best_rank(name) == Some(0)) == are_risen);
        names.sort_by_cached_key(best_rank);

        let total = if self.end >= ROOMY { 18 } else { 7 };
        let chart = self.end.saturating_sub(total + RATE + 1);
        let header = self.line("COUNTER", |_, _| vec![right("TOTAL", total), right("/S", RATE)]);
        let row = |name: &&str| {
            let line = self.line(name, |_, page| {
                match page.counters.iter().find(|row| row.name == *name) {
                    Some(row) => counter(row, total, chart),
                    None => vec![right(words::UNKNOWN, total).dim()],
                }
            });
            match best_rank(name) {
                Some(0) => line.bold(),
                Some(3) => line.dim(),
                _ => line,
            }
        };
        (!names.is_empty()).then(|| header.dim()).into_iter().chain(names.iter().map(row)).collect()
    }
}

fn counter(row: &CounterRow, total_room: usize, chart_room: usize) -> Cells {
    let value = row.value.map(|value| value as f64);
    let exact = row.value.map(grouped).filter(|digits| digits.len() <= total_room);
    let (total, rate) = match row.unit_bytes {
        Some(unit) => (words::amount(value.map(|it| it * unit), "B"), words::amount(row.rate, "B")),
        None => (exact.unwrap_or_else(|| words::number(value)), words::number(row.rate)),
    };
    let style = if row.is_error { Style::new().red() } else { Style::new().cyan() };
    let rate = match right(&rate, RATE) {
        rate if row.rate.unwrap_or(0.0) == 0.0 => rate.dim(),
        rate if row.is_error => rate.style(style),
        rate => rate,
    };
    let mut cells = vec![right(&total, total_room), rate, " ".into()];
    match &row.flag {
        Some(flag) if flag != "coarse" => {
            let flag = text::cut(flag, chart_room);
            let room = chart_room - text::width(&flag);
            cells.push(flag.magenta());
            cells.extend(charts::series(&row.series, None, (room, 1), style).concat());
        }
        _ => cells.extend(charts::series(&row.series, None, (chart_room, 1), style).concat()),
    }
    cells
}
