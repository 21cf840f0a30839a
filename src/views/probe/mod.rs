//! The result of `probe`, in each of its formats.

mod data;
mod heat;
mod metrics;
mod table;

use fabwatch_model::{Assessment, Snapshot, Source};
use fabwatch_probe::Outcome;
use jiff::Timestamp;

pub use self::data::{write_csv, write_json};
pub use self::metrics::write_metrics;
pub use self::table::write_table;
pub(super) use self::table::{coverage, headline, host_rows, pair_rows};

#[derive(Debug)]
pub struct Probed {
    /// When it began.
    pub time: Timestamp,
    pub outcome: Outcome,
    pub report: Assessment,
    pub fabric: Option<Source>,
    /// Empty if there is no fabric.
    pub snapshot: Snapshot,
}
