//! One frame. Its cost depends on the screen and not on the fabric, since every document is bounded.

mod charts;
mod findings;
mod frame;
mod groups;
mod help;
mod link;
mod links;
mod list;
mod overview;
mod text;

use jiff::tz::TimeZone;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Color;
use ratatui::widgets::{Paragraph, Widget, Wrap};

use crate::app::{App, Page};

const LEAST: (u16, u16) = (60, 16);

/// What the terminal can show.
#[derive(Debug, Clone)]
pub struct Look {
    pub has_colour: bool,
    pub is_ascii: bool,
    pub zone: TimeZone,
}

pub fn draw(frame: &mut Frame<'_>, app: &mut App, look: &Look) {
    let (area, buffer) = (frame.area(), frame.buffer_mut());
    if area.width < LEAST.0 || area.height < LEAST.1 {
        let text =
            format!("fabwatch top needs {} columns and {} lines. q quits.", LEAST.0, LEAST.1);
        return Paragraph::new(text).wrap(Wrap { trim: true }).render(area, buffer);
    }
    let rows = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(1)];
    let [header, body, footer] = Layout::vertical(rows).areas(area);
    match &app.place.page {
        _ if app.overview.is_none() => {
            text::message(
                app.trouble.as_deref().unwrap_or("Waiting for the first sweep"),
                body,
                buffer,
            );
        }
        Page::Overview => overview::draw(app, body, buffer),
        Page::Findings => findings::draw(app, look, body, buffer),
        Page::Links(_) => links::draw(app, body, buffer),
        Page::List(_) => list::draw(app, look, body, buffer),
        Page::Groups => groups::draw(app, body, buffer),
        Page::Link(_) => link::draw(app, body, buffer),
    }
    frame::header(app, look, header, buffer);
    frame::footer(app, footer, buffer);
    if app.shows_help {
        help::draw(body, buffer);
    }
    simplify(look, area, buffer);
}

/// Nothing is said by colour alone, so it can simply be taken away.
fn simplify(look: &Look, area: Rect, buffer: &mut Buffer) {
    for position in area.positions() {
        let cell = &mut buffer[position];
        if !look.has_colour {
            cell.fg = Color::Reset;
            cell.bg = Color::Reset;
        }
        if look.is_ascii && !cell.symbol().is_ascii() {
            cell.set_char(match cell.symbol().chars().next().unwrap_or(' ') {
                '─' => '-',
                '│' | '▏' | '▎' | '▍' | '▌' => '|',
                '╭' | '╮' | '╰' | '╯' => '+',
                '▁' => '_',
                '▂' | '▃' | '·' => '.',
                '▄' | '▅' => 'o',
                '▆' | '▇' | '█' | '▋' | '▊' | '▉' | '━' => '#',
                '▸' | '→' => '>',
                '←' => '<',
                '▲' | '↑' => '^',
                '▼' | '↓' => 'v',
                '●' => '*',
                '…' => '~',
                _ => '?',
            });
        }
    }
}
