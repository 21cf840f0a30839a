//! The lines above and below every page.

use fabwatch_model::Snapshot;
use fabwatch_model::text::counted;
use fabwatch_view::Overview;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::Look;
use super::text::{self, cut, put};
use crate::app::{App, Page, Prompt};
use crate::fetch::TimeCursor;

const TABS: [&str; 8] =
    ["Overview", "Findings", "Links", "Groups", "Hosts", "Switches", "Jobs", "Events"];

pub(super) fn header(app: &App, look: &Look, area: Rect, buffer: &mut Buffer) {
    let (room, clock) = (usize::from(area.width), clock(app, look));
    // Where their names do not fit, the others have only their first letters.
    let with_letters = |letters: usize| {
        let tab = |(index, name): (usize, &str)| match index == app.tab() {
            true => [format!(" {} {name} ", index + 1).reversed().bold(), "".into()],
            false => [
                format!(" {}", index + 1).cyan(),
                format!(" {name:.letters$}").trim_end().to_owned().into(),
            ],
        };
        Line::from_iter(TABS.into_iter().enumerate().flat_map(tab))
    };
    let fitting =
        [8, 4, 2].map(with_letters).into_iter().find(|tabs| tabs.width() + clock.width() <= room);
    let mut tabs = fitting.unwrap_or_else(|| with_letters(0));
    if tabs.width() + clock.width() + 10 <= room {
        tabs.spans.insert(0, " fabwatch ".bold());
    }
    let problem = app.overview.as_ref().and_then(|overview| overview.problem.as_ref());
    let state = match app.trouble.as_ref().or(problem).zip(app.overview.as_ref()) {
        Some((why, _)) if app.trouble.is_some() || app.shown == TimeCursor::Live => {
            Line::from(vec![
                " STALE ".magenta().reversed().bold(),
                format!(" {}", cut(why, room - 8)).into(),
            ])
        }
        _ => app.overview.as_ref().map(|overview| verdict(overview, room)).unwrap_or_default(),
    };
    put([tabs, state], area, buffer);
    put([clock.right_aligned()], area, buffer);
}

fn clock(app: &App, look: &Look) -> Line<'static> {
    let overview = app.overview.as_ref().filter(|it| it.head.time != Snapshot::UNKNOWN_TIME);
    let Some(overview) = overview else { return Line::default() };
    let is_stale = app.trouble.is_some() || overview.problem.is_some();
    let state = match app.shown {
        TimeCursor::Live if app.is_history => " LATEST ".bold(),
        TimeCursor::Live if is_stale => " as of ".into(),
        TimeCursor::Live => " ● LIVE ".green().bold(),
        _ => " PAUSED ".yellow().reversed().bold(),
    };
    let has_date = app.is_history || app.shown != TimeCursor::Live;
    let time = overview.head.time.to_zoned(look.zone.clone());
    let time = time.strftime(if has_date { " %F %T %Z " } else { "%T %Z " });
    Line::from(vec![state, time.to_string().into()])
}

fn verdict(overview: &Overview, room: usize) -> Line<'static> {
    let (fabric, title) = (overview.fabric, &overview.head.title);
    let status = format!(" {} ", cut(&overview.status.to_uppercase(), 10));
    let room = room - status.len() - 1;
    let title = cut(title.strip_prefix("the ").unwrap_or(title), room);
    let census = [
        counted(fabric.hosts, "host"),
        counted(fabric.switches, "switch"),
        counted(fabric.links, "link"),
    ];
    let census = (1..=3).rev().map(|count| format!(" · {}", census[..count].join(", ")));
    let census =
        census.into_iter().find(|census| text::width(&title) + text::width(census) <= room);
    Line::from(vec![
        Span::styled(status, text::severity(&overview.status).reversed().bold()),
        format!(" {title}").into(),
        census.unwrap_or_default().dim(),
    ])
}

pub(super) fn footer(app: &App, area: Rect, buffer: &mut Buffer) {
    let room = usize::from(area.width);
    let line = match (&app.prompt, &app.place.page, &app.notice) {
        (Some(Prompt::Time(typed)), ..) => {
            prompt("Go to", typed, "8h ago, 03:15 or 2027-03-01T03:15", room)
        }
        (Some(_), Page::Links(query), _) => {
            let hint = "part of a name, leaf3:7 or gpu[001-064]";
            prompt("Filter", query.filter.as_deref().unwrap_or_default(), hint, room)
        }
        (.., Some(notice)) => format!(" {}", cut(notice, room - 1)).yellow().bold().into(),
        _ => keys(app, room),
    };
    put([line], area, buffer);
}

fn prompt(name: &str, typed: &str, hint: &str, room: usize) -> Line<'static> {
    let hidden = typed.chars().count().saturating_sub(room - name.len() - 5);
    Line::from(vec![
        format!(" {name}: ").cyan().bold(),
        cut(&String::from_iter(typed.chars().skip(hidden)), room).into(),
        Span::styled(" ", Style::new().reversed()),
        format!(" {}", if typed.is_empty() { hint } else { "Enter accepts, Esc cancels" }).dim(),
    ])
}

/// The page's own first, as many as fit, and always those for help and for leaving.
fn keys(app: &App, room: usize) -> Line<'static> {
    let finding = app.chosen_finding();
    let victims = finding.filter(|finding| finding.victims > 0).map(|_| ("v", "victims"));
    let is_held_up = app.link().is_some_and(|page| page.is_ok_and(|it| !it.held_up_by.is_empty()));
    let mut keys = match app.place.page {
        Page::Overview | Page::Findings => {
            vec![finding.map(|_| ("Enter", "open")), victims, Some(("/", "find"))]
        }
        Page::Links(_) => {
            vec![Some(("Enter", "open")), Some(("←→", "sort")), Some(("/", "filter"))]
        }
        Page::Groups | Page::List(_) => vec![Some(("↑↓", "choose")), Some(("Enter", "links"))],
        Page::Link(_) => {
            vec![Some(("n", "neighbour")), is_held_up.then_some(("Enter", "cause")), victims]
        }
    };
    keys.extend([
        (!app.trail.is_empty()).then_some(("Esc", "back")),
        Some(("Space", if app.moment == TimeCursor::Live { "pause" } else { "resume" })),
        Some(("[ ]", "step")),
        matches!(app.place.page, Page::Link(_)).then_some(("l", "node's links")),
        Some(("t", "time")),
    ]);
    let last = [("?", "help"), ("q", "quit")];
    let size = |(key, words): &(&str, &str)| text::width(key) + words.len() + 3;
    let mut used: usize = last.iter().map(size).sum();
    let fitting = keys.into_iter().flatten().take_while(|key| {
        used += size(key);
        used <= room + 1
    });
    let spans = |(key, words)| [format!(" {key}").cyan().bold(), format!(" {words} ").into()];
    Line::from_iter(fitting.chain(last).flat_map(spans))
}
