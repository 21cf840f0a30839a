//! Internal to fabwatch: the documents that `top`, the page and ranked lists show, and the server offers.
//!
//! A [`SweepView`] is one sweep, and makes the documents about it. A [`SweepCache`] holds the recent ones and
//! reaches into a history for older ones. Every document's size is bounded whatever the fabric's,
//! and every name in one is untrusted. docs/views.md has their fields.

mod filter;
mod findings;
mod groups;
mod host_page;
mod hosts;
mod jobs;
mod link;
mod links;
mod lookup;
mod map;
mod node;
mod overview;
mod past;
mod rails;
mod recent;
mod row;
mod series;
mod sweep_cache;
mod sweep_view;
mod verdict;
pub mod words;

pub use findings::{FindingCounts, FindingRow};
pub use groups::GroupTable;
pub use host_page::{HostPage, HostQuery};
pub use hosts::HostVerdict;
pub use jobs::{JobRow, JobTable};
pub use link::{CounterRow, EndPage, LaneRow, LinkPage, RecordRow};
pub use links::{LinkQuery, LinkTable, Only};
pub use lookup::{Keep, Listed, ListedRow, Listing, Lookup};
pub use map::{Block, Bundle, Cell, Map, MapFold, MapQuery, Mark};
pub use node::{NodeList, NodePage, NodeRow, PanelPort};
pub use overview::{Overview, SweepHealth, Throughput};
pub use rails::RailPage;
pub use row::{Figures, LinkEnd, LinkRow, PortLabel};
pub use sweep_cache::{Documents, EVENTS_LISTED, SweepCache};
pub use sweep_view::{Head, SweepView};
pub use verdict::VerdictPage;

/// Why there is no document. The text may quote a request or a name, so is untrusted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The request is at fault.
    #[error("{0}")]
    Invalid(String),
    /// There is no such sweep or port.
    #[error("{0}")]
    Missing(String),
    /// Asking again later may help.
    #[error("{0}")]
    Unavailable(String),
}

/// These locks guard plain values, which a panic elsewhere cannot leave half made.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
