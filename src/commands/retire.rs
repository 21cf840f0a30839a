//! `retire`: tells a server that something is gone on purpose.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use fabwatch_formats::retirements;
use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{Retirement, Selector};
use jiff::Timestamp;

use crate::exit::note;

#[derive(Debug, Args)]
pub struct RetireArgs {
    /// A name, a GUID (0x…) or a host list, with :PORT after it for one link
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<String>,
    #[command(flatten)]
    state: StateArgs,
}

#[derive(Debug, Args)]
#[group(required = true, multiple = false)]
pub struct StateArgs {
    /// The directory in which `serve` keeps its state
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Its history, if the state is kept there
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
}

impl StateArgs {
    pub fn directory(&self) -> &Path {
        self.state_dir.as_deref().or(self.history.as_deref()).unwrap_or(Path::new(""))
    }
}

pub fn run(args: &RetireArgs) -> Result<ExitCode> {
    let directory = args.state.directory();
    let baseline = fabwatch_server::read_baseline(directory)?;
    let topology = baseline.topology();
    let (selector, mut ports) = (Selector::new(&topology), Vec::new());
    for target in &args.targets {
        selector.expect_unique_names(target)?;
        let named = selector.select(target)?.into_iter();
        let links = Vec::from_iter(named.filter_map(|it| Some([it, topology.port(it).peer?])));
        if links.is_empty() {
            bail!(
                "the server knows no link at {:?}, so there is nothing to retire",
                excerpt(target)
            );
        }
        ports.extend(links.concat().into_iter().map(|port| topology.key_of(port)));
    }
    ports.sort_unstable();
    ports.dedup();
    let links = counted(ports.len().div_ceil(2), "link");

    let path = directory.join(retirements::FILE);
    let update = || {
        let mut all = retirements::read(&path)?;
        all.retain(|waiting| waiting.number > baseline.last_retirement);
        let last = all.last().map_or(baseline.last_retirement, |last| last.number);
        all.push(Retirement::after(last, Timestamp::now(), ports));
        retirements::write(&path, all)
    };
    update().with_context(|| path.display().to_string())?;
    note(format_args!(
        "at its next sweep, the server forgets those of the {links} that are down, and takes the rest at their present rates"
    ));
    Ok(ExitCode::SUCCESS)
}
