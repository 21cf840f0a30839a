//! A small JSON file that a command writes for a server to read.

use std::io;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::{disk, text_file};

const VERSION: u32 = 1;
const LIMIT_MIB: u64 = 64;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// The default if there is no such file.
pub(super) fn read<T: DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    if !path.exists() {
        return Ok(T::default());
    }
    let text = text_file::read(path, LIMIT_MIB).map_err(io::Error::other)?;
    let damaged = |error| io::Error::other(format!("it is damaged ({error}); remove it"));
    if serde_json::from_str::<Versioned<IgnoredAny>>(&text).map_err(damaged)?.version != VERSION {
        return Err(io::Error::other("it is of a later version; upgrade fabwatch"));
    }
    serde_json::from_str(&text).map_err(damaged)
}

pub(super) fn write(path: &Path, contents: impl Serialize) -> io::Result<()> {
    disk::replace(path, |out| {
        Ok(serde_json::to_writer(out, &Versioned { version: VERSION, contents })?)
    })
}
