//! Internal to fabwatch: active tests of the data path.
//!
//! An [`Agent`] on each host exchanges messages with the peer that its controller names. A [`Team`]
//! is that controller. [`survey`] chooses the pairs, and [`conclude`] says who is to blame.

mod adapters;
mod agent;
mod blame;
mod control;
mod cross_checks;
mod exchange;
mod findings;
mod heat;
pub mod key;
mod load;
mod outcome;
mod paths;
mod rails;
mod rdma;
mod results;
mod schedule;
pub mod slurm;
mod survey;
mod team;
mod units;

pub use self::agent::{Agent, AgentOptions, BackgroundAgent, DEFAULT_PORT};
pub use self::blame::Limits;
pub use self::findings::{Swept, conclude};
pub use self::heat::HeatMap;
pub use self::load::{Load, Transport, VerbsPath};
pub use self::outcome::{End, HostSummary, Outcome, Rail};
pub use self::paths::{Paths, RouteMap};
pub use self::results::{Direction, Flow, Latency, Measurement, Pair, Results, Tested};
pub use self::schedule::Pattern;
pub use self::survey::{Network, Step, TestPlan, Trial, survey};
pub use self::team::{Team, TeamOptions};
pub use self::units::{Bandwidth, Micros};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The settings, the key or the hosts do not allow a probe. The text is untrusted.
    #[error("{0}")]
    Setup(String),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Provider(#[from] via::Error),
}
