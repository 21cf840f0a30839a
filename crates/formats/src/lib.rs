//! Internal to fabwatch: other people's files, and our own documents.

pub mod csv;
pub mod dot;
pub mod ibnetdiscover;
pub mod json;
pub mod name_map;
mod source;
pub mod text_file;

pub use source::Source;

/// What is wrong at one line of a file. The caller adds the file's name.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct LineError {
    pub line: usize,
    pub message: String,
}
