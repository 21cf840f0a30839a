//! Internal to fabwatch: discovery and the counter dispatcher.

mod addresses;
mod clear;
mod discovery;
mod dispatch;
mod driver;
pub mod ib;
mod identity;
mod inspect;
pub mod opa;
mod owners;
mod phases;
mod query;
mod reader;
mod rota;

pub use addresses::Addresses;
pub use clear::{ClearScope, clear};
pub use discovery::{EMPTY_PORT_PERIOD, Explorer, PortDetail, Suspicions};
pub use driver::{Driver, SweepError};
pub use inspect::{Inspector, Ticks};
pub use owners::{Ownership, verify_owners};
pub use query::{Answer, Attribute, Place, Query, Route, Value, locate, query};
pub use reader::{CounterReader, ReadOptions};
pub use rota::Rota;

/// The phase of every SMP that keeps a known topology true.
pub const TOPOLOGY_CHECKS: &str = "topology_checks";
