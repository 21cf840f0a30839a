//! The fabric as `serve` stored it.

use std::path::Path;

use anyhow::Result;
use fabwatch_history::History;

use crate::exit::note;

/// Runs `work` on a history, and then names the files that it had to leave out.
pub fn reading<T>(directory: &Path, work: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let mut history = History::open(directory)?;
    let result = work(&mut history);
    history.take_warnings().into_iter().for_each(note);
    result
}
