//! Every key.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Clear, Widget};

use super::text::{left, panel, put};

const KEYS: [(&str, &str); 18] = [
    ("1 to 8  Tab", "the pages that the top line names"),
    ("↑ ↓ PgUp PgDn", "move; Home and End go all the way"),
    ("Enter  Esc", "open, and go back"),
    ("u p s e", "links by utilization, packets, stall, errors"),
    ("c  ← →", "by the next category, by the next column"),
    ("/", "filter by name, NODE:PORT or host list"),
    ("o", "only silent, skipped or cleared ports"),
    ("n  l", "this link's other end, this node's links"),
    ("v", "a finding's links, with its victims"),
    ("Space", "pause, and go live again"),
    ("[ ]  { }  t", "a sweep back or on, ten minutes, any time"),
    ("q", "quit"),
    ("", ""),
    ("USED  STALL", "share of the rate sent, of the time held up"),
    ("INTEG CONG SMA", "scores: integrity, congestion, management lane,"),
    ("SECUR ROUTE", "security, routing; ! is at the threshold or over"),
    ("●  ▲", "a critical finding, a warning"),
    ("-  ·  ?", "unknown, which is not zero; unknown in part"),
];

pub(super) fn draw(area: Rect, buffer: &mut Buffer) {
    Clear.render(area, buffer);
    let line = |(keys, words): (&str, &'static str)| {
        Line::from(vec![left(keys, 16).cyan().bold(), words.into()])
    };
    put(KEYS.map(line), panel("Keys", "any key closes this", area, buffer), buffer);
}
