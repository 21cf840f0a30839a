//! Internal to fabwatch: sweeps, topologies, events and findings on disk, as Parquet.
//!
//! One [`Writer`] fills a directory, and any number of [`History`] read it meanwhile. The format is
//! in docs/history.md, and what it says there holds for good.

pub mod csv;
mod directory;
mod error;
mod events;
mod findings;
mod identity;
mod jobs;
pub mod json;
mod reader;
mod retention;
mod samples;
mod sql;
mod table;
mod topology;
mod writer;

pub use error::Error;
pub use findings::ChangeKind;
pub use identity::FabricIdentity;
pub use reader::{
    FindingChange, History, Order, PastSweep, Query, RankedEnd, RankedLink, Ranking, Said, Stretch,
    Summary, Sweep,
};
pub use retention::{Age, Retention, RetentionRequest, Size, UnitError};
pub use sql::duckdb_views;
pub use writer::Writer;

/// It changes only if an older reader would misread a newer file. New columns do not change it.
const VERSION: u32 = 1;
pub use self::jobs::StoredJob;
pub use self::reader::{Episode, Period};
