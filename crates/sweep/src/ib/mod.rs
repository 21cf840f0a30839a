//! InfiniBand's side of discovery and of the sweep.

mod capabilities;
pub(crate) mod clear;
pub(crate) mod counters;
pub(crate) mod decode;
mod narrow_rota;
pub(crate) mod query;

pub use clear::{clear_nearly_full, nearly_full};
