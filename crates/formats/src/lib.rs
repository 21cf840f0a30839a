//! Internal to fabwatch: other people's files, and our own documents.

pub mod disk;
mod excerpt;
mod folder;
mod foreign;
mod lines;
mod own;
pub mod saved;
pub mod text_file;
mod totals;

pub use excerpt::Excerpt;
pub use foreign::{dot, ibnetdiscover, key_files, name_map, sinfo, slurm, squeue};
pub use own::{comparison, csv, json, retirements, silences, snapshot};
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
