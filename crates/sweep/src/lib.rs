//! Internal to fabwatch: discovery and the counter dispatcher.

mod addresses;
mod backoff;
mod clear;
mod deliveries;
mod discovery;
mod dispatch;
mod driver;
pub mod ib;
mod identity;
mod ignored;
mod inspect;
mod keys;
pub mod opa;
mod owners;
mod phases;
mod physical;
mod query;
mod reader;
mod reread;
mod rota;
mod settings;
mod silent_agents;

pub use addresses::Addresses;
pub use clear::{ClearScope, clear};
pub use deliveries::{Deliveries, Delivery};
pub use discovery::{Allowance, EMPTY_PORT_PERIOD, Explorer, PortDetail, Suspicions};
pub use driver::{Driver, SweepError};
pub use inspect::{Asking, Inspector, Ticks};
pub use keys::{Keyed, Keys};
pub use owners::{Ownership, drops_lid_routed_smps, verify_owners};
pub use physical::{Depth, Numbering, RegisterReader, Survey};
pub use query::{Answer, Attribute, Place, Query, Route, Value, locate, query};
pub use reader::{CounterReader, ReadOptions};
pub use reread::{Continuity, Keep, reread};
pub use rota::Rota;

/// The phase of every SMP that keeps a known topology true.
pub const TOPOLOGY_CHECKS: &str = "topology_checks";
/// The phase of the requests that show whose a reading is.
pub const LID_CHECKS: &str = "lid_checks";
