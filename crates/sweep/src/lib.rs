//! Internal to fabwatch: discovery and the counter dispatcher.

mod dispatch;
mod driver;
pub mod ib;
mod phases;
mod rota;

pub use driver::{Driver, SweepError};
pub use rota::Rota;
