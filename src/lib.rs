//! Internal to fabwatch: the binary's arguments and views. The work is done in the crates.

mod args;
mod commands;
mod config;
mod exit;
mod fabric;
mod files;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
mod input;
mod interrupt;
mod keys;
mod past;
mod policy;
mod remote;
mod scope;
mod secrets;
mod views;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::commands::serve::{self, ExporterCli, Persona};
use crate::exit::Convention;

#[doc(hidden)]
pub fn run() -> ExitCode {
    let convention = Convention::of(std::env::args_os());
    let outcome = match serve::is_exporter(std::env::args_os().next()) {
        true => parse_and_run(|cli: ExporterCli| serve::run(&cli.args, Persona::Exporter)),
        false => parse_and_run(|cli: Cli| commands::run(cli.command)),
    };
    match outcome {
        Ok(result) => result.unwrap_or_else(|error| convention.report(&error)),
        Err(error) => convention.report_usage(&error),
    }
}

fn parse_and_run<P: Parser>(
    run: impl FnOnce(P) -> anyhow::Result<ExitCode>,
) -> Result<anyhow::Result<ExitCode>, clap::Error> {
    let matches = P::command().try_get_matches()?;
    let parsed = P::from_arg_matches(&matches).map_err(|error| error.format(&mut P::command()))?;
    Ok(files::note_arguments(&matches).map_err(Into::into).and_then(|()| run(parsed)))
}
