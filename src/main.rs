//! The one binary: arguments and views. The work is done in the crates.

mod args;
mod commands;
mod config;
mod exit;
mod fabric;
mod input;
mod interrupt;
mod scope;
mod views;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::exit::Convention;

fn main() -> ExitCode {
    let convention = Convention::of(std::env::args_os().nth(1));
    match Cli::try_parse() {
        Ok(cli) => commands::run(cli.command).unwrap_or_else(|error| convention.report(&error)),
        Err(error) => convention.report_usage(&error),
    }
}
