//! The topology text that `ibnetdiscover` prints and ibsim loads.

mod line;
pub(crate) mod ports;
mod read;
mod write;

pub(crate) use line::is_start;
pub use read::parse;
pub(crate) use read::read;
pub use write::write;
