use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use fabwatch_client::redact;
use fabwatch_formats::{comparison, csv, json};
use fabwatch_health::{Policy, assess};
use fabwatch_model::{
    Assessment, FabricStatus, LoadTest, SelectError, Selector, Snapshot, Source, Span, Topology,
    Verdict, host_list,
};
use fabwatch_monitor::Monitor;
use fabwatch_probe::{Outcome, TeamOptions};
use fabwatch_top::Remote;
use fabwatch_view::SweepView;

use super::{diagnosis, print, probe, select};
use crate::args::{CheckArgs, FabricArgs, Format, ReportArgs, ReportFormat};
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
    fn hosts(&self, settings: &Settings) -> Result<Option<Vec<String>>, Usage> {
        let list = self.hosts.as_ref().or(settings.hosts.as_ref());
        list.map(|list| host_list::expand(list).map_err(|error| Usage(error.to_string())))
            .transpose()
    }

    fn load(&self, settings: &Settings, stored: Option<(&Source, &Snapshot)>) -> Result<Policy> {
        let (hosts, policy) =
            (self.hosts(settings)?, policy::load_for(&self.policy, settings, stored)?);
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
        let (present, absent_from_acceptance) = split_by_presence(topology, targets)?;
        // If none is there, the names are more likely wrong than all the nodes off.
        let ports = select(topology, if present.is_empty() { targets } else { &present })?;
        if ports.is_empty() && !targets.is_empty() {
            bail!("the targets of --accept have no link; name a port, as in leaf3:7");
        }
        Ok(Policy { accept: Some(ports), absent_from_acceptance, ..policy })
    }
}

/// The targets that name something, and the names that no node has. Host lists are expanded.
fn split_by_presence(
    topology: &Topology,
    targets: &[String],
) -> Result<(Vec<String>, Vec<String>)> {
    let (selector, mut names) = (Selector::new(topology), Vec::new());
    for target in targets {
        match selector.select(target) {
            Err(SelectError::NoSuchNode(_)) if target.contains(['[', ',']) => {
                names.extend(host_list::expand(target)?);
            }
            _ => names.push(target.clone()),
        }
    }
    let is_present =
        |name: &String| !matches!(selector.select(name), Err(SelectError::NoSuchNode(_)));
    Ok(names.into_iter().partition(is_present))
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    let verdict = match (args.server.remote(), args.past.moment()) {
        (Ok(None), Some(moment)) if args.period.is_given() => judge_period(args, moment.directory),
        (Ok(None), _) => judge_now(args),
        (Ok(Some(remote)), _) => ask_server(args, &remote),
        (Err(error), _) => Err(error),
    };
    match verdict {
        // A script takes its one line from standard output, whatever happened.
        Err(error) if args.brief && !exit::is_closed_pipe(&error) => {
            let why = redact::urls(&format!("{error:#}"));
            told(
                Verdict::Unknown,
                print(|out| {
                    views::verdict::write_brief(
                        out,
                        Verdict::Unknown,
                        why.lines().next().unwrap_or_default(),
                    )
                }),
            )
        }
        verdict => verdict,
    }
    .map(exit::of_verdict)
}

/// The verdict stands although nobody read all of it.
fn told(verdict: Verdict, printed: Result<()>) -> Result<Verdict> {
    match printed {
        Err(error) if !exit::is_closed_pipe(&error) => Err(error),
        _ => Ok(verdict),
    }
}

/// For a result that has no page of its own.
fn plain_format(args: &ReportArgs, settings: &Settings) -> Result<Format, Usage> {
    match args.format.unwrap_or(settings.format.into()) {
        ReportFormat::Table => Ok(Format::Table),
        ReportFormat::Json => Ok(Format::Json),
        ReportFormat::Csv => Ok(Format::Csv),
        ReportFormat::Html => {
            Err(Usage("this result has no HTML; the server's page shows it".to_owned()))
        }
    }
}

fn ask_server(args: &CheckArgs, remote: &Remote) -> Result<Verdict> {
    let settings = Settings::load(&args.fabric)?;
    let format = plain_format(&args.report, &settings)?;
    let page = remote.verdict(args.request.hosts.clone().or(settings.hosts), args.brief)?;
    told(
        page.status,
        print(|out| match args.brief {
            true => views::verdict::write_brief(out, page.status, &page.brief),
            false => views::verdict::write(out, format, &page, args.report.all || settings.all),
        }),
    )
}

fn judge_period(args: &CheckArgs, history: &Path) -> Result<Verdict> {
    let settings = Settings::load(&args.fabric)?;
    let (format, jobs) =
        (plain_format(&args.report, &settings)?, args.request.policy.jobs.as_deref());
    let timeline =
        args.period.timeline(history, args.request.hosts(&settings)?, jobs, &settings)?;
    told(
        timeline.status,
        print(|out| match args.brief {
            true => views::verdict::write_brief(out, timeline.status, &timeline.headline()),
            false => timeline.write(out, format),
        }),
    )
}

fn judge_now(args: &CheckArgs) -> Result<Verdict> {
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
    let settings = Settings::load(&args.fabric)?;
    let judged = judge(
        input,
        args.report.interval,
        &args.request,
        args.load.options(&args.fabric)?,
        &settings,
    )?;
    if args.brief { conclude_briefly(judged) } else { conclude(&args.report, &settings, &judged) }
}

pub fn demo(args: &ReportArgs) -> Result<ExitCode> {
    let flags = FabricArgs { sim: Some(fabric::DEMO.to_owned()), ..FabricArgs::default() };
    let settings = Settings::load(&flags)?;
    let judged = judge(Input::Live, args.interval, &CheckRequest::default(), None, &settings)?;
    conclude(args, &settings, &judged).map(|_| ExitCode::SUCCESS)
}

struct Judged {
    source: Source,
    snapshot: Snapshot,
    report: Assessment,
    load: Option<Outcome>,
}

fn judge(
    input: Input<'_>,
    interval: Option<Span>,
    request: &CheckRequest,
    load: Option<TeamOptions>,
    settings: &Settings,
) -> Result<Judged> {
    if let Input::Past(moment) = input {
        let window = interval.unwrap_or_default().0;
        let mut sweep = moment.sweep(window)?;
        input::apply_names(&mut sweep.snapshot.topology, settings)?;
        let policy = request.load(settings, Some((&sweep.source, &sweep.snapshot)))?;
        let policy = request.fit(policy, &sweep.snapshot.topology)?;
        let report = moment.report(&sweep, window, &policy, settings)?;
        return Ok(Judged { source: sweep.source, snapshot: sweep.snapshot, report, load: None });
    }
    let stored = input.stored(settings)?;
    let policy = request.load(settings, stored.as_ref().map(|it| (&it.source, &it.snapshot)))?;
    if let Some(Stored { source, snapshot }) = stored {
        let report = assess(&snapshot, &request.fit(policy, &snapshot.topology)?);
        return Ok(Judged { source, snapshot, report, load: None });
    }
    // A load test and an acceptance judge clean ports too.
    let at_once = load.is_none() && request.accept.is_none() && Monitor::may_watch_at_once(&policy);
    let (source, (snapshot, report, outcome)) =
        diagnosis::watch_from(settings, interval, at_once, |monitor, watch| {
            let policy = request.fit(policy, monitor.topology())?;
            if load.is_none() {
                monitor.sweep_only_if_needed(&policy);
            }
            let (mut snapshot, loaded) = monitor.watch_during(|monitor| {
                monitor.read_ahead(&policy)?;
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
    Ok(Judged { source, snapshot, report, load: outcome })
}

fn conclude_briefly(Judged { source, snapshot, report, .. }: Judged) -> Result<Verdict> {
    let (status, line) = match (&report.scope, &report.problem) {
        (Some(scope), None) => {
            let (hosts, status) = (scope.hosts.join(","), FabricStatus::of(&report, &snapshot));
            let page = SweepView::new(source, snapshot, status.into(), Arc::default())
                .verdict(Some(&hosts), true)?;
            (page.status, page.brief)
        }
        _ => (report.verdict, views::report::headline(&source, &report)),
    };
    told(status, print(|out| views::verdict::write_brief(out, status, &line)))
}

fn conclude(args: &ReportArgs, settings: &Settings, judged: &Judged) -> Result<Verdict> {
    let (Judged { source, snapshot, report, .. }, load) = (judged, judged.load.as_ref());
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
    told(report.verdict, printed)
}
