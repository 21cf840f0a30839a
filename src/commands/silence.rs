//! `silence`: sets findings aside for a time, through a file in a server's state directory.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use fabwatch_formats::disk::Lock;
use fabwatch_formats::silences::{self, SilenceFile, StoredSilence};
use fabwatch_health::Silence;
use fabwatch_model::text::excerpt;
use fabwatch_model::{FindingKind, Selector, host_list, parse_length};
use jiff::Timestamp;

use super::print;
use super::retire::StateArgs;
use crate::args::Format;
use crate::exit::{Usage, note};
use crate::views;

#[derive(Debug, Subcommand)]
pub enum SilenceCommand {
    /// Silence the findings at some nodes or ports, from the server's next sweep on
    Add(AddArgs),
    /// List those that are in force
    List {
        /// How to print the result
        #[arg(long, default_value = "table")]
        format: Format,
        #[command(flatten)]
        state: StateArgs,
    },
    /// End some
    Remove {
        /// A number from `silence list`, or a target as it was given
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        state: StateArgs,
    },
}

#[derive(Debug, Args)]
pub struct AddArgs {
    /// A name, a GUID (0x…) or a host list, with :PORT after it for one link
    #[arg(value_name = "TARGET", required_unless_present = "kind")]
    targets: Vec<String>,
    /// Only findings of this kind, such as bad_cable
    #[arg(long, value_parser = kind)]
    kind: Option<FindingKind>,
    /// For how long, such as 4h or 3d
    #[arg(long = "for", value_name = "TIME", value_parser = length)]
    length: Duration,
    /// Why, such as a ticket's number
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    state: StateArgs,
}

fn kind(name: &str) -> Result<FindingKind, String> {
    serde_json::from_value(name.into()).map_err(|error| error.to_string())
}

fn length(text: &str) -> Result<Duration, &'static str> {
    parse_length(text).filter(|it| !it.is_zero()).ok_or("write a time such as 30m, 4h or 3d")
}

pub fn run(command: &SilenceCommand) -> Result<ExitCode> {
    match command {
        SilenceCommand::Add(args) => add(args)?,
        SilenceCommand::List { format, state } => {
            fabwatch_server::read_baseline(state.directory())?;
            let file = in_force(state)?;
            print(|out| views::listing::write_silences(out, *format, &file.silences))?;
        }
        SilenceCommand::Remove { ids, state } => update(state, |file| {
            for id in ids {
                let count = file.silences.len();
                file.silences.retain(|it| it.id.to_string() != *id && !it.targets.contains(id));
                if file.silences.len() == count {
                    bail!("no silence is {:?}; `fabwatch silence list` shows them", excerpt(id));
                }
            }
            Ok(())
        })?,
    }
    Ok(ExitCode::SUCCESS)
}

fn add(args: &AddArgs) -> Result<()> {
    if args.reason.trim().is_empty() {
        return Err(
            Usage("a silence needs a --reason, such as a ticket's number".to_owned()).into()
        );
    }
    let until = Timestamp::now()
        .checked_add(args.length)
        .map_err(|_| Usage("--for is too long; give a shorter time".to_owned()))?;
    let topology = fabwatch_server::read_baseline(args.state.directory())?.topology();
    let (selector, mut targets) = (Selector::new(&topology), Vec::new());
    host_list::limit_total(&args.targets).map_err(|why| Usage(format!("the targets {why}")))?;
    for target in &args.targets {
        let is_plain = |(_, port): (&str, &str)| port.parse::<u8>().is_ok();
        let is_label = target.contains('/') && !target.rsplit_once(':').is_some_and(is_plain);
        match selector.select(target).as_deref() {
            // Findings go by a port's number, and not by the label on its panel.
            Ok([port]) if is_label => targets.push(topology.key_of(*port).to_string()),
            Ok(_) => targets.push(target.clone()),
            Err(_) => {
                Silence::lists(std::slice::from_ref(target))
                    .try_for_each(|list| host_list::count(list).map(drop))?;
                note(format_args!(
                    "{:?} matches nothing that the server has seen; the silence is kept in case it appears",
                    excerpt(target)
                ));
                targets.push(target.clone());
            }
        }
    }
    update(&args.state, |file| {
        file.last_id += 1;
        file.silences.push(StoredSilence {
            id: file.last_id,
            kind: args.kind,
            targets,
            reason: args.reason.clone(),
            until,
        });
        note(format_args!(
            "silence {} is in force from the server's next sweep until {until:.0}",
            file.last_id
        ));
        Ok(())
    })
}

fn in_force(state: &StateArgs) -> Result<SilenceFile> {
    let path = state.directory().join(silences::FILE);
    let mut file = silences::read(&path).with_context(|| path.display().to_string())?;
    file.silences.retain(|silence| Timestamp::now() < silence.until);
    Ok(file)
}

fn update(state: &StateArgs, change: impl FnOnce(&mut SilenceFile) -> Result<()>) -> Result<()> {
    fabwatch_server::read_baseline(state.directory())?;
    let path = state.directory().join(silences::FILE);
    let lock = Lock::take(&path.with_added_extension("lock"))
        .with_context(|| format!("cannot write to {}", state.directory().display()))?;
    let _lock = lock.context("somebody else is changing the silences; try again")?;
    let mut file = in_force(state)?;
    change(&mut file)?;
    silences::write(&path, file).with_context(|| path.display().to_string())
}
