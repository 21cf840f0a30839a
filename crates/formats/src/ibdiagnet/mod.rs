//! What `ibdiagnet` leaves in its directory.

mod counters;
pub(crate) mod db_csv;
pub(crate) mod lst;
mod sections;

use fabwatch_model::Speed;
use jiff::Timestamp;

/// These tools name a speed by one lane's gigabits.
pub(crate) fn lane_speed(text: &str) -> Option<Speed> {
    const NAMES: [&str; 9] = ["2.5", "5", "10", "FDR10", "14", "25", "50", "100", "200"];
    NAMES.into_iter().zip(Speed::INFINIBAND).find(|(name, _)| *name == text).map(|(_, speed)| speed)
}

/// `2025-03-31 23:43:18 CEST +0200`.
fn timestamp(text: &str) -> Option<Timestamp> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [date, time, .., offset] => format!("{date}T{time}{offset}").parse().ok(),
        _ => None,
    }
}

/// The time in the comments at the top of a file.
fn time_in_heading(text: &str) -> Option<Timestamp> {
    crate::lines::numbered(text).take(20).find_map(|(_, line)| {
        timestamp(line.strip_prefix("# Running timestamp")?.split_once(':')?.1)
    })
}
