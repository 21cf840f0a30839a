//! The file in a server's state directory through which `silence` speaks to it. Only `silence` writes it.

use std::io;
use std::path::Path;

use fabwatch_model::{FindingKind, rfc3339};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::versioned;

pub const FILE: &str = "silences.json";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredSilence {
    pub id: u64,
    pub kind: Option<FindingKind>,
    /// As they were typed.
    pub targets: Vec<String>,
    pub reason: String,
    #[serde(with = "rfc3339")]
    pub until: Timestamp,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SilenceFile {
    /// No id is given twice.
    pub last_id: u64,
    pub silences: Vec<StoredSilence>,
}

/// Empty if there is no such file.
pub fn read(path: &Path) -> io::Result<SilenceFile> {
    versioned::read(path)
}

pub fn write(path: &Path, file: SilenceFile) -> io::Result<()> {
    versioned::write(path, file)
}
