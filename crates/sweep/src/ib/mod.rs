//! InfiniBand's side of discovery and of the sweep.

mod capabilities;
mod clear;
mod counters;
mod decode;
mod discovery;
mod owners;
mod query;

pub use clear::{ClearScope, clear, clear_nearly_full, nearly_full};
pub use counters::{Addresses, CounterReader};
pub use discovery::{EMPTY_PORT_PERIOD, Explorer, PortDetail, Suspicions};
pub use owners::{Ownership, verify_owners};
pub use query::{Answer, Attribute, Place, Query, Route, Value, locate, query};

/// The phase of every SMP that keeps a known topology true.
pub const TOPOLOGY_CHECKS: &str = "topology_checks";
