use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use fabwatch_formats::{comparison, csv, json};
use fabwatch_health::{Policy, assess};
use fabwatch_model::{Assessment, LoadTest, Snapshot, Source, Topology, Verdict, host_list};
use fabwatch_probe::{Outcome, TeamOptions};

use super::{diagnosis, print, probe, select};
use crate::args::{CheckArgs, FabricArgs, ReportArgs, ReportFormat};
use crate::config::Settings;
use crate::exit::Usage;
use crate::input::{self, Input, Stored};
use crate::policy::{self, CheckChoice, PolicyArgs};
use crate::{exit, fabric, views};

#[derive(Debug, Default, Args)]
pub struct CheckRequest {
    /// Judge only the links that these hosts use, as in 'gpu[001-064]': is it the fabric?
    #[arg(long, value_name = "LIST")]
    hosts: Option<String>,
    /// Say which cable to move, by a CSV, an ibdm .topo, a topology.xml or a file of the fabric
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Give every link, or those of these nodes or ports, pass, fail or too early to tell
    #[arg(long, value_name = "TARGET", num_args = 0..)]
    accept: Option<Vec<String>>,
    #[command(flatten)]
    choice: CheckChoice,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl CheckRequest {
    fn load(&self, settings: &Settings, stored: Option<(&Source, &Snapshot)>) -> Result<Policy> {
        let hosts = self.hosts.as_ref().or(settings.hosts.as_ref());
        let hosts =
            hosts.map(|list| host_list::expand(list).map_err(|error| Usage(error.to_string())));
        let (hosts, policy) =
            (hosts.transpose()?, policy::load_for(&self.policy, settings, stored)?);
        Ok(Policy {
            checks: self.choice.or_configured(settings),
            hosts,
            plan: policy::plan(self.plan.as_deref(), settings)?,
            ..policy
        })
    }

    /// Refuses a policy that does not fit `topology`, and finds the ports that are to be accepted.
    fn fit(&self, policy: Policy, topology: &Topology) -> Result<Policy> {
        policy.validate(topology)?;
        if policy.plan.is_some() {
            input::expect_whole("the file of --from", topology)?;
        }
        let Some(targets) = &self.accept else { return Ok(policy) };
        let ports = select(topology, targets)?;
        if ports.is_empty() && !targets.is_empty() {
            bail!("the targets of --accept have no link; name a port, as in leaf3:7");
        }
        Ok(Policy { accept: Some(ports), ..policy })
    }
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    let files = args.from.iter().chain(&args.request.plan).chain(&args.request.policy.jobs);
    input::expect_one_stdin(
        files.map(PathBuf::as_path).chain(args.fabric.sim.as_deref().map(Path::new)),
    )?;
    if args.from.len() == 1 && args.report.interval.is_some() {
        let problem =
            "one file has no interval; give --from a later file too, or leave --interval out";
        return Err(Usage(problem.to_owned()).into());
    }
    let input = match args.past.moment() {
        Some(moment) => Input::Past(moment),
        None => Input::of_files(&args.from, args.report.interval),
    };
    judge(input, &args.report, &args.request, args.load.options(&args.fabric)?, &args.fabric)
        .map(exit::of_verdict)
}

pub fn demo(args: &ReportArgs) -> Result<ExitCode> {
    let flags = FabricArgs { sim: Some(fabric::DEMO.to_owned()), ..FabricArgs::default() };
    judge(Input::Live, args, &CheckRequest::default(), None, &flags).map(|_| ExitCode::SUCCESS)
}

fn judge(
    input: Input<'_>,
    args: &ReportArgs,
    request: &CheckRequest,
    load: Option<TeamOptions>,
    flags: &FabricArgs,
) -> Result<Verdict> {
    let settings = Settings::load(flags)?;
    if let Input::Past(moment) = input {
        let window = args.interval.unwrap_or_default().0;
        let mut sweep = moment.sweep(window)?;
        input::apply_names(&mut sweep.snapshot.topology, &settings)?;
        let policy = request.load(&settings, Some((&sweep.source, &sweep.snapshot)))?;
        let report = moment.report(&sweep, window, request.fit(policy, &sweep.snapshot.topology)?);
        return conclude(args, &settings, &sweep.source, &sweep.snapshot, &report, None);
    }
    let stored = input.stored(&settings)?;
    let policy = request.load(&settings, stored.as_ref().map(|it| (&it.source, &it.snapshot)))?;
    if let Some(Stored { source, snapshot }) = stored {
        let report = assess(&snapshot, &request.fit(policy, &snapshot.topology)?);
        return conclude(args, &settings, &source, &snapshot, &report, None);
    }
    let (source, (snapshot, report, outcome)) =
        diagnosis::watch(&settings, args.interval, |monitor, watch| {
            let policy = request.fit(policy, monitor.topology())?;
            let (mut snapshot, loaded) = monitor.watch_during(|monitor| {
                load.map(|options| probe::load(monitor, watch, options)).transpose()
            })?;
            watch.progress.update("Looking closer");
            if let Some(loaded) = &loaded {
                let Assessment { findings, notes, .. } = loaded.judge(monitor, &snapshot, &[]);
                Arc::make_mut(&mut snapshot.inspection).load_test =
                    Some(LoadTest { findings, notes });
            }
            let report = monitor.follow_up(&mut snapshot, &policy)?;
            Ok((snapshot, report, loaded.map(|loaded| loaded.outcome)))
        })?;
    conclude(args, &settings, &source, &snapshot, &report, outcome.as_ref())
}

fn conclude(
    args: &ReportArgs,
    settings: &Settings,
    source: &Source,
    snapshot: &Snapshot,
    report: &Assessment,
    load: Option<&Outcome>,
) -> Result<Verdict> {
    let printed = print(|out| match args.format.unwrap_or(settings.format.into()) {
        ReportFormat::Table => {
            views::report::write(out, source, snapshot, report, args.all || settings.all)
        }
        ReportFormat::Json => json::write_report(out, source, snapshot, report),
        ReportFormat::Html => {
            views::html::write_check(out, source, snapshot, report, load, args.all || settings.all)
        }
        ReportFormat::Csv => match &report.acceptance {
            Some(links) => comparison::write_acceptance_csv(out, source, &snapshot.topology, links),
            None => csv::write_report(out, source, &snapshot.topology, report),
        },
    });
    match printed {
        // The verdict stands although nobody read all of it.
        Err(error) if !exit::is_closed_pipe(&error) => Err(error),
        _ => Ok(report.verdict),
    }
}
