//! The file in a server's state directory through which `retire` speaks to it. Only `retire` writes it.

use std::io;
use std::path::Path;

use fabwatch_model::Retirement;
use serde::{Deserialize, Serialize};

use crate::{disk, text_file};

pub const FILE: &str = "retired.json";
const VERSION: u32 = 1;
const LIMIT_MIB: u64 = 64;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    retirements: Vec<Retirement>,
}

/// None if there is no such file.
pub fn read(path: &Path) -> io::Result<Vec<Retirement>> {
    if !path.exists() {
        return Ok(Vec::new());
    }
    let text = text_file::read(path, LIMIT_MIB).map_err(io::Error::other)?;
    match serde_json::from_str(&text) {
        Ok(Contents { version: VERSION, retirements }) => Ok(retirements),
        Ok(_) => Err(io::Error::other("it is of a later version; upgrade fabwatch")),
        Err(error) => Err(io::Error::other(format!("it is damaged ({error}); remove it"))),
    }
}

pub fn write(path: &Path, retirements: Vec<Retirement>) -> io::Result<()> {
    let contents = Contents { version: VERSION, retirements };
    disk::replace(path, |out| Ok(serde_json::to_writer(out, &contents)?))
}
