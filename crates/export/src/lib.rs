//! Internal to fabwatch: metrics, remote write and webhooks.

mod labels;
pub mod metrics;
pub mod push;
mod series;
mod text;

pub use labels::{Label, LabelError};
pub use series::{Family, Kind, Value};
pub use text::{write_families, write_text};
