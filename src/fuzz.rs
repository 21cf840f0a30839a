//! The entry point of the `configuration` target in `fuzz/`.

use std::path::Path;
use std::sync::Arc;

use fabwatch_view::Rules;

use crate::args::FabricArgs;
use crate::config::Settings;

/// Reads a configuration as the commands do, and opens nothing that it names.
pub fn configuration(path: &Path) -> anyhow::Result<Arc<Rules>> {
    let flags = FabricArgs { config: Some(path.to_owned()), ..FabricArgs::default() };
    Ok(crate::rules::for_views(&Settings::load(&flags)?, &[])?)
}
