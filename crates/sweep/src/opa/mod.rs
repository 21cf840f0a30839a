//! Omni-Path's side of discovery and of the sweep.

pub(crate) mod access;
pub(crate) mod clear;
pub(crate) mod counters;
pub(crate) mod decode;
mod error_info;
mod job;
mod packing;
pub(crate) mod query;
mod settings;
mod store;

pub use settings::{ClearClass, Settings};
