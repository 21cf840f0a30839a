//! `probe`: where the agents come from, and how the result is printed.

mod args;
mod watch;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fabwatch_model::Span;
use fabwatch_probe::slurm::{Role, Task};
use fabwatch_probe::{Agent, AgentOptions, DEFAULT_PORT, TeamOptions, key};

use self::args::{AgentArgs, ProbeCommand, ProbeFormat, RunArgs};
pub use self::args::{LoadArgs, ProbeArgs};
pub use self::watch::load;
use super::print;
use crate::args::Format;
use crate::config::Settings;
use crate::exit::{self, Usage, note};
use crate::interrupt::Interrupt;
use crate::views;

pub const STATUSES: &str = "Exit status: 0 nothing wrong, 1 warning, 2 critical, 3 could not tell.";
/// How much later than the first task of a job step the last may start.
const LAUNCH_TIME: Duration = Duration::from_secs(30);
/// The controller also waits for the slowest task, and may read a large fabric's names first.
const CONTROLLER_TIME: Duration = Duration::from_secs(120);

pub fn run(args: &ProbeArgs) -> Result<ExitCode> {
    match &args.command {
        Some(ProbeCommand::Agent(args)) => agent(args).map(|()| ExitCode::SUCCESS),
        Some(ProbeCommand::Key { file }) => {
            let path = key_path(file.as_deref())?;
            let done = if key::create(&path)? { "made the key" } else { "kept the key" };
            key::read(Some(&path))?;
            note(format_args!("{done} {}; every host needs a copy", path.display()));
            Ok(ExitCode::SUCCESS)
        }
        Some(ProbeCommand::Run(args)) => probe(args),
        None => probe(&args.run),
    }
}

fn key_path(named: Option<&Path>) -> Result<PathBuf> {
    named
        .map(Path::to_owned)
        .or_else(key::default_path)
        .context("HOME is not set; name the key's file")
}

fn agent(args: &AgentArgs) -> Result<()> {
    let key = key::read(args.key_file.as_deref())?;
    let usual = if key.is_some() { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
    let holders =
        if key.is_some() { "holders of the key" } else { "this host only, having no key" };
    let agent = Agent::start(AgentOptions {
        listen: args.listen.unwrap_or((usual, DEFAULT_PORT).into()),
        key,
        max_duration: args.max_duration.0,
        max_memory: args.max_memory,
        ..AgentOptions::default()
    })?;
    let interrupt = Interrupt::install()?;
    note(format_args!("listening on {} for {holders}", agent.address()));
    Ok(agent.serve(&interrupt.stop, &note)?)
}

fn probe(args: &RunArgs) -> Result<ExitCode> {
    if let Some(list) = &args.hosts {
        let options = args.options(args::expand(list)?)?;
        return direct(args, TeamOptions { key: args.team.key()?, ..options });
    }
    if let Some(count) = args.local {
        let mut options =
            args.options((1..=count).map(|number| format!("local{number}")).collect())?;
        options.key = Some(key::ephemeral()?);
        let mut agents = Vec::new();
        for host in 0..options.hosts.len() {
            let agent = own_agent((Ipv4Addr::LOCALHOST, 0).into(), &options)?.spawn();
            options.hosts[host].1 = agent.address.to_string();
            agents.push(agent);
        }
        return direct(args, options);
    }
    let task = Task::from_variables(|name| std::env::var(name).ok())?;
    let usage = "say which hosts to probe with --hosts, or try --local; inside a Slurm job, run `srun fabwatch probe`";
    as_task(args, task.ok_or_else(|| Usage(usage.to_owned()))?)
}

/// An agent that serves only this command, and so allows what that asks.
fn own_agent(listen: SocketAddr, options: &TeamOptions) -> Result<Agent> {
    let (key, max_duration) = (options.key.clone(), options.load.duration);
    Ok(Agent::start(AgentOptions {
        listen,
        key,
        max_duration,
        max_memory: options.load.memory(),
        ..AgentOptions::default()
    })?)
}

fn as_task(args: &RunArgs, task: Task) -> Result<ExitCode> {
    let prepare = || {
        let options = args.options(task.hosts)?;
        let path = key_path(args.team.key_file.as_deref())?;
        if args.team.key_file.is_none() && key::create(&path)? {
            note(format_args!("made the key {}", path.display()));
        }
        let port = args.team.agent_port.unwrap_or(task.port);
        let options =
            TeamOptions { key: key::read(Some(&path))?, port, start_time: LAUNCH_TIME, ..options };
        anyhow::Ok((own_agent((Ipv4Addr::UNSPECIFIED, port).into(), &options)?, options))
    };
    match task.role {
        Role::Idle => {}
        Role::Controller => {
            let (agent, options) = prepare()?;
            let _agent = agent.spawn();
            return direct(args, options);
        }
        // srun exits with its tasks' highest status, which must be the controller's verdict.
        Role::Agent => {
            let serve = |(agent, _): (Agent, _)| {
                let has_come = agent.serve_one(&AtomicBool::new(false), CONTROLLER_TIME)?;
                ensure!(has_come, "no controller with this key came in {}", Span(CONTROLLER_TIME));
                Ok(())
            };
            if let Err(error) = prepare().and_then(serve)
                && !error.is::<Usage>()
            {
                note(format_args!("{error:#}"));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn direct(args: &RunArgs, options: TeamOptions) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let probed = watch::probe(args, &settings, options)?;
    let format = args.format.unwrap_or(match settings.format {
        Format::Table => ProbeFormat::Table,
        Format::Json => ProbeFormat::Json,
        Format::Csv => ProbeFormat::Csv,
    });
    let printed = print(|out| match format {
        ProbeFormat::Table => views::probe::write_table(out, &probed, args.all || settings.all),
        ProbeFormat::Json => views::probe::write_json(out, &probed),
        ProbeFormat::Csv => views::probe::write_csv(out, &probed),
        ProbeFormat::Metrics => views::probe::write_metrics(out, &probed),
        ProbeFormat::Html => views::html::write_probe(out, &probed),
    });
    match printed {
        Err(error) if !exit::is_closed_pipe(&error) => Err(error),
        _ => Ok(exit::of_verdict(probed.report.verdict)),
    }
}
