//! Charts made of block characters. What is unknown is a dot, and what is not nothing is seen.

use fabwatch_health::scores::TrafficStats;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::text::{self, put};

const RISING: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// How many of `steps` a share fills.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // From 0 to `steps`.
fn filled(share: f64, steps: usize) -> usize {
    ((share.clamp(0.0, 1.0) * steps as f64).round() as usize)
        .max(usize::from(share > 0.0))
        .min(steps)
}

/// The cell in `row`, counted from the bottom, of a column that fills `share` of `rows`.
fn column(share: Option<f64>, row: usize, rows: usize, style: Style) -> Span<'static> {
    match share.map(|share| filled(share, 8 * rows)) {
        None if row == 0 => "·".dim(),
        Some(0) if row == 0 => RISING[1].dim(),
        eighths => Span::styled(RISING[eighths.unwrap_or(0).saturating_sub(8 * row).min(8)], style),
    }
}

/// The last `columns` values, newest at the right, from 0 up to `top` or else their greatest.
pub(super) fn series(
    values: &[Option<f64>],
    top: Option<f64>,
    (columns, rows): (usize, usize),
    style: Style,
) -> Vec<Vec<Span<'static>>> {
    let values = &values[values.len().saturating_sub(columns)..];
    let peak = values.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    // With room above the peak, charts in neighbouring rows stay apart.
    let top = top.unwrap_or(peak / (1.0 - 0.375 / rows.max(1) as f64));
    let line = |row| {
        let cells = values.iter().map(|value| column(value.map(|it| it / top), row, rows, style));
        [text::left("", columns - values.len())].into_iter().chain(cells).collect()
    };
    (0..rows).rev().map(line).collect()
}

pub(super) fn meter(share: Option<f64>, columns: usize) -> [Span<'static>; 2] {
    let Some(share) = share else { return [text::left("", columns), "".into()] };
    let full = filled(share, columns);
    [Span::styled("━".repeat(full), text::load(share)), "·".repeat(columns - full).dim()]
}

/// The ports in each tenth of utilization, each bar with its count above it.
pub(super) fn histogram(traffic: &TrafficStats, area: Rect, buffer: &mut Buffer) {
    let (step, rows) = (usize::from(area.width) / 10, usize::from(area.height).saturating_sub(2));
    let most = traffic.buckets.into_iter().max().unwrap_or(0);
    if most == 0 || step < 4 {
        return text::message(if most == 0 { "No rates" } else { "" }, area, buffer);
    }
    let bar = |row: usize, (tenth, count): (usize, usize)| {
        let eighths = filled(count as f64 / most as f64, 8 * rows);
        let cell = RISING[eighths.saturating_sub(8 * row).min(8)];
        if row == eighths.div_ceil(8) {
            let label = match count.to_string() {
                digits if digits.len() < step || count < 1000 => digits,
                _ => format!("{}k", (count + 500) / 1000),
            };
            let label = Span::from(format!("{label:^0$} ", step - 1));
            return if count == 0 { label.dim() } else { label };
        }
        Span::styled(cell.repeat(step - 1) + " ", text::load(tenth as f64 / 10.0))
    };
    let line =
        |row| Line::from_iter(traffic.buckets.into_iter().enumerate().map(|it| bar(row, it)));
    let axis = (0..10).map(|tenth| text::left(&format!("{}%", 10 * tenth), step).dim());
    put((0..=rows).rev().map(line).chain([Line::from_iter(axis)]), area, buffer);
}
