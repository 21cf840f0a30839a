//! Internal to fabwatch: the types that describe a fabric and what was read from it.

mod change;
mod counter;
mod duration;
mod finding;
mod guid;
mod rate;
mod reading;
mod sample;
mod select;
mod snapshot;
mod stats;
pub mod text;
mod topology;

pub use change::{Change, changes};
pub use counter::{Counter, CounterSet};
pub use duration::{Span, SpanError};
pub use fabwatch_wire::Lid;
pub use finding::{Finding, FindingKind, Report, Severity, Verdict};
pub use guid::{Guid, GuidError};
pub use rate::{Ability, LinkRate, Speed};
pub use reading::{Bank, Moment, PortStatus, Reading};
pub use sample::Sample;
pub use select::{SelectError, Selector};
pub use snapshot::{Carried, Snapshot};
pub use stats::{PhaseStats, SweepStats};
pub use topology::{LinkState, Node, NodeId, NodeKind, Port, PortId, Topology};
