//! Internal to fabwatch: other people's files, and our own documents.

mod assembly;
pub mod comparison;
pub mod csv;
mod diags;
pub mod disk;
pub mod dot;
mod excerpt;
mod ibdiagnet;
pub mod ibnetdiscover;
pub mod json;
mod lines;
pub mod name_map;
mod opareport;
mod plan;
mod port_list;
pub mod retirements;
pub mod saved;
pub mod sinfo;
pub mod slurm;
pub mod snapshot;
pub mod squeue;
pub mod text_file;
mod totals;

pub use excerpt::Excerpt;
pub use fabwatch_model::Source;
pub use saved::Recording;

/// What is wrong at one line of a file. The caller adds the file's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub(crate) fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}
