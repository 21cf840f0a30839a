use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;
use fabwatch_formats::comparison;
use fabwatch_model::When;

use super::print;
use crate::args::{FabricArgs, Format, LIVE_FLAGS};
use crate::config::Settings;
use crate::exit::{self, Usage, note};
use crate::input::{self, Input};
use crate::past::{self, HistoryAt, PastArgs};
use crate::views;

#[derive(Debug, Args)]
#[command(group = past::excluding(["new"]))]
pub struct DiffArgs {
    /// A snapshot, or the output of ibnetdiscover, ibdiagnet or opareport; - is standard input
    #[arg(required_unless_present = "history")]
    pub old: Option<PathBuf>,
    /// The same, taken later [default: the fabric as it is now]
    #[arg(conflicts_with_all = LIVE_FLAGS)]
    pub new: Option<PathBuf>,
    #[command(flatten)]
    pub past: PastArgs,
    /// Compare --at with this time [default: the newest sweep, or the fabric that -C or --sim names]
    #[arg(long, value_name = "TIME", requires = "at", conflicts_with = "old", conflicts_with_all = LIVE_FLAGS, allow_hyphen_values = true)]
    pub to: Option<When>,
    /// How to print the result [default: table]
    #[arg(long)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub fabric: FabricArgs,
}

impl DiffArgs {
    /// The earlier and the later.
    fn inputs(&self) -> Result<[Input<'_>; 2], Usage> {
        let FabricArgs { device, port, port_guid, sim, replay, .. } = &self.fabric;
        let is_live = device.is_some()
            || port.is_some()
            || port_guid.is_some()
            || sim.is_some()
            || replay.is_some();
        match (self.old.as_deref().map(Input::File), self.past.moment()) {
            (Some(old), None) => Ok([old, self.new.as_deref().map_or(Input::Live, Input::File)]),
            (Some(old), Some(then)) if !is_live => Ok([old, Input::Past(then)]),
            (None, Some(then)) if is_live => Ok([Input::Past(then), Input::Live]),
            (None, Some(then)) if then.time.is_some() => {
                let later = HistoryAt { time: self.to.map(|when| when.0), ..then };
                Ok([then, later].map(Input::Past))
            }
            _ => Err(Usage(
                "compare --history with one thing: a file, a fabric that -C or --sim names, or its own past, as in --at \"8h ago\"".to_owned(),
            )),
        }
    }
}

pub fn run(args: &DiffArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let later = args.new.as_deref().or(args.fabric.sim.as_deref().map(Path::new));
    input::expect_one_stdin(args.old.as_deref().into_iter().chain(later))?;
    let [old, new] = args.inputs()?;
    let (old, new) = (old.topology(&settings)?, new.topology(&settings)?);
    input::expect_whole(&old.source, &old.topology)?;
    input::expect_whole(&new.source, &new.topology)?;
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
