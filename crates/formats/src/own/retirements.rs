//! The file in a server's state directory through which `retire` speaks to it. Only `retire` writes it.

use std::io;
use std::path::Path;

use fabwatch_model::Retirement;
use serde::{Deserialize, Serialize};

use super::versioned;

pub const FILE: &str = "retired.json";

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    retirements: Vec<Retirement>,
}

/// None if there is no such file.
pub fn read(path: &Path) -> io::Result<Vec<Retirement>> {
    versioned::read(path).map(|Contents { retirements }| retirements)
}

pub fn write(path: &Path, retirements: Vec<Retirement>) -> io::Result<()> {
    versioned::write(path, Contents { retirements })
}
