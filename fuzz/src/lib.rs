//! What the fuzz targets in `bin/` share. `.ci/fuzz` builds and runs them.

pub mod fabric;
pub mod outputs;

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

/// Writes a target's first inputs into the directory that `FUZZ_PLANT_SEEDS` names, if it is set.
pub fn plant(seeds: fn() -> Vec<Vec<u8>>) {
    let Some(corpus) = std::env::var_os("FUZZ_PLANT_SEEDS") else { return };
    for (index, seed) in seeds().into_iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed).unwrap();
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// The examples in one language on a page of the manual.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let blocks = text.split("```").filter_map(|block| block.strip_prefix(language));
    blocks.map(str::to_owned).collect()
}

/// Input may be refused, but not without a word.
pub fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    result.inspect_err(|error| assert!(!error.to_string().is_empty())).ok()
}
