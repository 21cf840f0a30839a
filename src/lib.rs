//! Internal to fabwatch: the binary's arguments and views. The work is done in the crates.

mod args;
mod commands;
mod config;
mod exit;
mod fabric;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
mod input;
mod interrupt;
mod past;
mod rules;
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
        true => ExporterCli::try_parse().map(|cli| serve::run(&cli.args, Persona::Exporter)),
        false => Cli::try_parse().map(|cli| commands::run(cli.command)),
    };
    match outcome {
        Ok(result) => result.unwrap_or_else(|error| convention.report(&error)),
        Err(error) => convention.report_usage(&error),
    }
}
