//! `serve`, which is also the whole program under the name `infiniband_exporter`.

mod args;
pub mod demo;
mod exporter;
mod memory;
mod port;
mod settings;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use fabwatch_history::Retention;
use fabwatch_model::Span;
use fabwatch_model::text::percent;
use fabwatch_server::{Config, Storage, logging};

pub use self::args::{ServeArgs, ServeOptions};
use super::print;
use crate::exit::Usage;
use crate::files;

/// Whose defaults apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Persona {
    Serve,
    Exporter,
}

/// fabwatch as a replacement for infiniband_exporter. Unlike `fabwatch serve`, it listens on every
/// interface, and leaves the adapters out unless --collector.hca is given.
#[derive(Debug, Parser)]
#[command(name = "infiniband_exporter", version, max_term_width = 100)]
pub struct ExporterCli {
    #[command(flatten)]
    pub args: ServeArgs,
}

pub fn is_exporter(program: Option<OsString>) -> bool {
    let name = program.as_ref().and_then(|program| Path::new(program).file_name());
    name.is_some_and(|name| name == "infiniband_exporter" || name == "infiniband-exporter")
}

pub fn run(args: &ServeArgs, persona: Persona) -> Result<ExitCode> {
    memory::give_back_large_blocks();
    let pin = port::Pin::default();
    let (config, warnings) = settings::load(args, persona, &pin)?;
    let exporter = &args.exporter;
    let output = if exporter.run_once { exporter.output.as_deref() } else { None };
    if exporter.run_once && output.is_none() {
        return Err(Usage("--exporter.runonce needs --exporter.output FILE".to_owned()).into());
    }
    if exporter.run_once && config.storage.history.is_some() {
        return Err(
            Usage("--exporter.runonce keeps no history; leave one of them out".to_owned()).into()
        );
    }
    if let Some(output) = output {
        files::will_write("--exporter.output", output)?;
    }
    logging::start(config.log);
    for warning in warnings.iter() {
        logging::warn(warning);
    }

    match output {
        _ if args.check_config => {
            let Storage { history, retention, .. } = &config.storage;
            let retention = history.as_deref().map(|it| retention.resolve(it)).transpose()?;
            print(|out| describe(out, &config, retention, output))?;
        }
        Some(output) => fabwatch_server::write_once(&config, output, &exporter.lock_file)?,
        None => fabwatch_server::run(config, || {
            let loaded = settings::load(args, persona, &pin);
            loaded.map(|(config, _)| config).map_err(|error| format!("{error:#}"))
        })?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(
    out: &mut impl Write,
    config: &Config,
    retention: Option<Retention>,
    output: Option<&Path>,
) -> io::Result<()> {
    writeln!(out, "The settings are valid. The fabric was not tried.")?;
    if let Some(output) = output {
        return writeln!(out, "Sweep once, into {}.", output.display());
    }
    writeln!(out, "Sweep every {}.", Span(config.sweeps.interval))?;
    if let Some(share) = config.sweeps.clear_at {
        writeln!(out, "Clear error counters that reach {} of their maximum.", percent(share))?;
    }
    for address in &config.listen {
        writeln!(out, "Listen on {}, with {}.", address.0, config.security)?;
    }
    for (what, delivery) in
        [("Push metrics", &config.remote_write), ("Post findings", &config.webhooks)]
    {
        delivery.urls.iter().try_for_each(|url| writeln!(out, "{what} to {url}."))?;
    }
    if let Some((directory, retention)) = config.storage.history.as_ref().zip(retention) {
        writeln!(out, "Keep the history in {} {retention}.", directory.display())?;
    }
    match &config.storage.state_dir {
        Some(directory) => writeln!(out, "Keep findings in {}.", directory.display()),
        None => writeln!(out, "Forget findings at a restart."),
    }
}
