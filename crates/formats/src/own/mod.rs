//! Our own documents and files.

pub mod comparison;
pub mod csv;
pub mod json;
pub mod retirements;
pub mod silences;
pub mod snapshot;
mod versioned;
