//! The entry point of the `configuration` target in `fuzz/`.

use std::path::Path;

use fabwatch_health::Policy;

use crate::args::FabricArgs;
use crate::config::Settings;

/// Reads a configuration as the commands do, and opens nothing that it names.
pub fn configuration(path: &Path) -> anyhow::Result<Policy> {
    let flags = FabricArgs { config: Some(path.to_owned()), ..FabricArgs::default() };
    Ok(crate::policy::without_files(&Settings::load(&flags)?, &[])?)
}
