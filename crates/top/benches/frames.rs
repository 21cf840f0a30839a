//! What a frame of `top` costs at 648 and at 11,664 hosts. Prints a Markdown table.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_mad::{Config, Port};
use fabwatch_model::{Snapshot, Source};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;
use fabwatch_top::{App, Fetcher, Look, draw};
use fabwatch_view::{Documents, LinkQuery, SweepCache, SweepView};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::{Terminal, TerminalOptions, Viewport};

const HOSTS: [usize; 2] = [648, 11_664];
const SWEEPS: usize = 6;
const FRAMES: usize = 300;
const SCREEN: Rect = Rect::new(0, 0, 160, 48);
const FAULTS: &str = r#"
clock = "virtual"
fault = [
    { kind = "errors", on = "leaf003:7", counter = "symbol_errors", per_second = 41 },
    { kind = "degrade", on = "cn00217", width = 1 },
    { kind = "flow", on = "cn[00100-00131]", to = "cn00400" },
]"#;
/// The keys that lead to each page from the overview, and one to press for each frame.
const PAGES: [(&str, &[KeyCode], KeyCode); 5] = [
    ("overview", &[], KeyCode::Down),
    ("findings", &[KeyCode::Char('2')], KeyCode::Down),
    ("links, a screen further each frame", &[KeyCode::Char('3')], KeyCode::PageDown),
    ("groups", &[KeyCode::Char('4')], KeyCode::Down),
    ("a link, from its other end each frame", &[KeyCode::Enter], KeyCode::Char('n')),
];

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e3
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (black_box(work()), start.elapsed())
}

/// With the milliseconds of a sweep, and of making the overview and a sorted table from it.
fn cache(hosts: usize) -> (SweepCache, [f64; 2]) {
    let sim = Sim::new(fat_tree(hosts).unwrap(), &Scenario::parse(FAULTS).unwrap()).unwrap();
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default()).unwrap();
    let start = Some(Snapshot::UNKNOWN_TIME);
    let options =
        Options { interval: Duration::from_secs(2), virtual_start: start, ..Options::default() };
    let (mut monitor, cache) = (Monitor::start(driver, options).unwrap(), SweepCache::default());
    let (mut sweeps, mut documents) = (Vec::new(), Vec::new());
    for _ in 0..SWEEPS {
        let (snapshot, time) = timed(|| monitor.next_snapshot().unwrap());
        sweeps.push(time);
        cache.push(SweepView::assessed(
            Source::Simulator(format!("ib:{hosts}")),
            snapshot,
            Arc::default(),
        ));
        let make = || {
            (
                cache.overview(None).unwrap(),
                cache.links(None, &LinkQuery::default(), 0, 100).unwrap(),
            )
        };
        documents.push(timed(make).1);
    }
    (cache, [median(sweeps), median(documents)])
}

/// From a key to the bytes for the terminal: fetching, drawing, and writing every cell.
fn frame(cache: &SweepCache, way: &[KeyCode], key: KeyCode) -> f64 {
    let look = Look { has_colour: true, is_ascii: false, zone: jiff::tz::TimeZone::UTC };
    let (mut app, mut fetcher) = (App::new(None, None, false), Fetcher::new(cache, false));
    let mut press = |key: KeyCode| {
        let options = TerminalOptions { viewport: Viewport::Fixed(SCREEN) };
        let mut terminal =
            Terminal::with_options(CrosstermBackend::new(Vec::new()), options).unwrap();
        let work = || {
            _ = app.press(key.into());
            if let Some(it) = fetcher.fetch(&app.request(), Instant::now()) {
                app.take(it);
            }
            terminal.draw(|frame| draw(frame, &mut app, &look)).map(drop).unwrap();
        };
        timed(work).1
    };
    for key in [KeyCode::Null].iter().chain(way) {
        press(*key);
    }
    // Back to the start now and then, so that the smaller table never rests at its end.
    median(
        (0..FRAMES)
            .map(|index| press(if index % 20 == 19 { KeyCode::Home } else { key }))
            .collect(),
    )
}

fn main() {
    let caches = HOSTS.map(cache);
    println!("| Milliseconds, median | `ib:648` | `ib:11664` | Ratio |\n|---|--:|--:|--:|");
    let row = |name: &str, [small, large]: [f64; 2]| {
        println!("| {name} | {small:.2} | {large:.2} | {:.1} |", large / small);
    };
    for (name, way, key) in PAGES {
        row(&format!("frame: {name}"), caches.each_ref().map(|(cache, _)| frame(cache, way, key)));
    }
    row(
        "once a sweep, on another thread: scores, overview and a sort",
        caches.each_ref().map(|it| it.1[1]),
    );
    row("for comparison, the sweep of the simulator", caches.each_ref().map(|it| it.1[0]));
}
