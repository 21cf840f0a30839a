//! The topology text that `ibnetdiscover` prints and ibsim loads.

mod line;
mod read;
mod write;

pub use read::parse;
pub use write::write;

/// The largest subnet takes about 40 MiB.
pub const LIMIT_MIB: u64 = 256;
