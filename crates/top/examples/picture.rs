//! Prints the README's picture: `cargo run -p fabwatch-top --example picture > docs/top.svg`.
//!
//! The fabric is simulated in virtual time, so the picture is the same each time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_mad::{Config, Port};
use fabwatch_model::Source;
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;
use fabwatch_top::{App, Fetcher, Look, draw};
use fabwatch_view::{Documents, SweepCache, SweepView};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::buffer::Cell;
use ratatui::style::{Color, Modifier};

const SCENARIO: &str = include_str!("busy.toml");
const SWEEPS: usize = 70;
const COLUMNS: u16 = 116;
const ROWS: u16 = 32;
/// In pixels.
const WIDTH: usize = 8;
const HEIGHT: usize = 16;
const MARGIN: usize = 12;
const BACKGROUND: &str = "#14171c";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sim = Sim::new(fat_tree(648)?, &Scenario::parse(SCENARIO)?)?;
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default())?;
    let virtual_start = Some("2027-03-01T14:05:00Z".parse()?);
    let options = Options { interval: Duration::from_secs(2), virtual_start, ..Options::default() };
    let (mut monitor, cache) = (Monitor::start(driver, options)?, SweepCache::default());
    for _ in 0..SWEEPS {
        let snapshot = monitor.next_snapshot()?;
        cache.push(SweepView::assessed(
            Source::Simulator("busy.toml".to_owned()),
            snapshot,
            Arc::default(),
        ));
        cache.overview(None)?;
    }
    let mut app = App::new(None, None, false);
    if let Some(it) = Fetcher::new(&cache, false).fetch(&app.request(), Instant::now()) {
        app.take(it);
    }
    let look = Look { has_colour: true, is_ascii: false, zone: jiff::tz::TimeZone::UTC };
    let mut terminal = Terminal::new(TestBackend::new(COLUMNS, ROWS))?;
    let screen = terminal.draw(|frame| draw(frame, &mut app, &look))?.buffer;

    let [width, height] =
        [usize::from(COLUMNS) * WIDTH, usize::from(ROWS) * HEIGHT].map(|it| it + 2 * MARGIN);
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="13">"#
    );
    println!(r#"<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>"#);
    for (row, cells) in screen.content.chunks(COLUMNS.into()).enumerate() {
        let (mut x, y) = (MARGIN, MARGIN + row * HEIGHT);
        for run in cells.chunk_by(|a, b| a.style() == b.style() && shape(a) == shape(b)) {
            print!("{}", element(run, x, y));
            x += run.len() * WIDTH;
        }
        println!();
    }
    println!("</svg>");
    Ok(())
}

/// Lines and blocks are drawn, since fonts leave gaps between them.
fn shape(cell: &Cell) -> Option<char> {
    cell.symbol().chars().next().filter(|c| ('─'..='█').contains(c))
}

fn element(run: &[Cell], x: usize, y: usize) -> String {
    let (cell, width) = (&run[0], run.len() * WIDTH);
    let colour = match cell.fg {
        _ if cell.modifier.contains(Modifier::DIM) => "#6b7483",
        Color::Red => "#ff6b6b",
        Color::Green => "#6fd08c",
        Color::Yellow => "#e9c46a",
        Color::Magenta => "#d68fe8",
        Color::Cyan => "#56b6d6",
        _ => "#d8dee7",
    };
    let block = |top: usize, height: usize| {
        format!(r#"<path d="M{x} {}h{width}v{height}h-{width}z" fill="{colour}"/>"#, y + top)
    };
    let line =
        |path: &str| format!(r#"<path d="M{x}.5 {y}.5{path}" fill="none" stroke="{colour}"/>"#);
    match shape(cell) {
        Some('─') => line(&format!("m0 8h{width}")),
        Some('│') => line(&"m4 0v16m4-16".repeat(run.len())),
        Some('╭') => line("m8 8q-4 0-4 4v4"),
        Some('╮') => line("m0 8q4 0 4 4v4"),
        Some('╰') => line("m4 0v4q0 4 4 4"),
        Some('╯') => line("m4 0v4q0 4-4 4"),
        Some(eighths @ '▁'..) => {
            let height = (eighths as usize - '▀' as usize) * HEIGHT / 8;
            block(HEIGHT - height, height)
        }
        Some(_) => block(7, 3),
        None => {
            let is_reversed = cell.modifier.contains(Modifier::REVERSED);
            let (behind, ink) =
                if is_reversed { (block(0, HEIGHT), BACKGROUND) } else { (String::new(), colour) };
            let shown = || (x..).step_by(WIDTH).zip(run).filter(|(_, cell)| cell.symbol() != " ");
            let places = Vec::from_iter(shown().map(|(x, _)| x.to_string())).join(" ");
            let text = String::from_iter(shown().map(|(_, cell)| cell.symbol()));
            let text = text.replace('&', "&amp;").replace('<', "&lt;");
            let weight =
                if cell.modifier.contains(Modifier::BOLD) { r#" font-weight="bold""# } else { "" };
            let text = (!text.is_empty()).then(|| {
                format!(r#"<text x="{places}" y="{}" fill="{ink}"{weight}>{text}</text>"#, y + 13)
            });
            behind + &text.unwrap_or_default()
        }
    }
}
