//! `sim run`: any program, on a simulated fabric.

use std::ffi::OsString;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use fabwatch_sim::RunError;

use crate::exit::note;
use crate::{fabric, files};

#[derive(Debug, Subcommand)]
pub enum SimCommand {
    /// Run any program with a simulated fabric as its only adapter
    #[command(after_help = "Example: fabwatch sim run ib:648 -- ibnetdiscover\n\n\
        The exit status is the command's: 128 more than the number of a signal that ended it, \
        127 if it was not found, and 126 if it could not be run.")]
    Run(RunArgs),
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The fabric: ib:HOSTS, opa:HOSTS, rail:HOSTS, xdr:HOSTS, a topology file, or a scenario.toml
    spec: String,
    /// Start with no LIDs and no active link, for opa-fm to bring up
    #[arg(long)]
    unconfigured: bool,
    /// List every request that the programs send in a CSV file
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// The program and its arguments; its children see the same fabric
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(SimCommand::Run(args): &SimCommand) -> Result<ExitCode> {
    let (sim, _) = fabric::simulate(&args.spec, Path::new(""))?;
    if args.unconfigured {
        sim.unconfigure()?;
    }
    let create = |path: &PathBuf| {
        files::will_write("--trace", path)?;
        File::create(path).with_context(|| format!("cannot create the trace {}", path.display()))
    };
    let trace = args.trace.as_ref().map(create).transpose()?;
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let code = match sim.run(command, trace) {
        Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1),
        Err(RunError::Start(program, error)) => {
            note(format_args!("cannot run {program:?}: {error}"));
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        }
        Err(error) => return Err(error.into()),
    };
    Ok(u8::try_from(code).unwrap_or(1).into())
}
