//! Each command: its settings, one call into the crates, and a view.

pub mod check;
mod clear;
mod diagnosis;
pub mod diff;
pub mod doctor;
pub mod generate;
pub mod history;
pub mod lookup;
pub mod path;
pub mod probe;
mod query;
pub mod ranking;
pub mod retire;
pub mod serve;
pub mod silence;
pub mod sim;
mod sweep;
pub mod timeline;
pub mod top;
mod topology;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result};
use fabwatch_model::{PortId, Selector, Topology};
use fabwatch_view::Listed;

use crate::args::Command;

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(args) => check::check(&args),
        Command::Demo(args) if args.web => serve::demo::run(&args),
        Command::Demo(args) => check::demo(&args.report),
        Command::Sweep(args) => sweep::run(&args),
        Command::Top(args) => top::run(&args),
        Command::Serve(args) => serve::run(&args, serve::Persona::Serve),
        Command::Retire(args) => retire::run(&args),
        Command::Silence(command) => silence::run(&command),
        Command::Hosts(args) => lookup::hosts(&args),
        Command::Switches(args) => lookup::list(Listed::Switches, &args),
        Command::Ports(args) => lookup::ports(&args),
        Command::Cables(args) => lookup::list(Listed::Cables, &args),
        Command::Managers(args) => lookup::managers(&args),
        Command::Routes(args) => lookup::routes(&args),
        Command::Ticket(args) => lookup::ticket(&args),
        Command::History(args) => history::run(&args),
        Command::Topology(args) => topology::run(&args),
        Command::Path(args) => path::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Query(args) => query::run(&args),
        Command::Clear(args) => clear::run(&args),
        Command::Probe(args) => probe::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Sim(command) => sim::run(&command),
        Command::Generate(command) => generate::run(&command),
    }
}

type Output = BufWriter<File>;

/// Writes one result to standard output, and flushes it.
fn print(write: impl FnOnce(&mut Output) -> io::Result<()>) -> Result<()> {
    // Not through `Stdout`, whose search for line ends would take a twentieth of a sweep's time.
    let stdout = io::stdout().as_fd().try_clone_to_owned().context("cannot write the result")?;
    let mut out = BufWriter::with_capacity(1 << 16, File::from(stdout));
    write(&mut out).and_then(|()| out.flush()).context("cannot write the result")
}

/// The ports that `targets` name, each once, in the order given.
fn select<'a>(
    topology: &Topology,
    targets: impl IntoIterator<Item = &'a String>,
) -> Result<Vec<PortId>> {
    let selector = Selector::new(topology);
    let (mut ports, mut is_taken) = (Vec::new(), vec![false; topology.port_slots()]);
    for target in targets {
        ports.extend(
            selector
                .select(target)?
                .into_iter()
                .filter(|port| !std::mem::replace(&mut is_taken[port.index()], true)),
        );
    }
    Ok(ports)
}

/// `--top 0` asks for every row.
fn row_limit(top: usize) -> usize {
    if top == 0 { usize::MAX } else { top }
}
