use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use fabwatch_formats::comparison;

use super::print;
use crate::args::{FabricArgs, Format, LIVE_FLAGS};
use crate::config::Settings;
use crate::exit::{self, note};
use crate::input::{self, Input};
use crate::views;

#[derive(Debug, Args)]
pub struct DiffArgs {
    /// A snapshot, or the output of ibnetdiscover, ibdiagnet or opareport; - is standard input
    pub old: PathBuf,
    /// The same, taken later [default: the fabric as it is now]
    #[arg(conflicts_with_all = LIVE_FLAGS)]
    pub new: Option<PathBuf>,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

pub fn run(args: &DiffArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let later = args.new.as_deref().or(args.fabric.sim.as_deref().map(Path::new));
    input::expect_one_stdin([args.old.as_path()].into_iter().chain(later))?;
    let old = Input::File(&args.old).topology(&settings)?;
    let new = args.new.as_deref().map_or(Input::Live, Input::File).topology(&settings)?;
    let technologies = [&old, &new].map(|seen| seen.topology.technology.title());
    if technologies[0] != technologies[1] {
        bail!(
            "{} is {} and {} is {}; compare two looks at one fabric",
            old.source,
            technologies[0],
            new.source,
            technologies[1]
        );
    }
    let differences = fabwatch_health::diff(&old.topology, &new.topology);
    let printed = print(|out| match args.format.unwrap_or(settings.format) {
        Format::Table => {
            views::comparison::write_diff(out, [&old.source, &new.source], &differences)
        }
        Format::Json => comparison::write_diff_json(out, [&old.source, &new.source], &differences),
        Format::Csv => comparison::write_diff_csv(out, &new.source, &differences),
    });
    views::topology::gaps(&new.topology).into_iter().for_each(note);
    match printed {
        // They differ although nobody read how.
        Err(error) if !exit::is_closed_pipe(&error) => Err(error),
        _ => Ok(u8::from(!differences.is_empty()).into()),
    }
}
