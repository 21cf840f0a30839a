//! Internal to fabwatch: a simulated fabric's agents, traffic and faults, behind a `Transport`
//! or served as a device.
//!
//! This is the other side of the wire. It shares no code with the sweeper but the layouts.

mod back_pressure;
mod configuration;
mod counters;
mod device;
mod fabric;
mod fat_tree;
mod faults;
mod fit;
mod flows;
mod ib;
mod local;
mod network;
mod opa;
mod physical;
mod routing;
mod scenario;
mod transport;
mod twin;
mod up_down;

pub use device::RunError;
pub use fabwatch_sim_preload::DIRECTORY_VARIABLE;
pub use fat_tree::{TooManyHosts, fat_tree, opa_fat_tree, rail_tree, xdr_tree};
pub use flows::Bottleneck;
pub use network::Observed;
pub use scenario::{Clock, Scenario, ScenarioError};
pub use transport::Sim;

/// What sysfs gives as `hca_type` for the adapter of [`Sim::run`].
pub const ADAPTER_TYPE: &str = "fabwatch simulator";
