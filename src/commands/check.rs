use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use fabwatch_formats::{Source, comparison, csv, json};
use fabwatch_health::{Focus, NoSuchHosts, questions};
use fabwatch_model::{Inspection, Plan, PortId, Report, Snapshot, Topology, Verdict, host_list};
use fabwatch_probe::{Outcome, TeamOptions};

use super::diagnosis::{self, RuleArgs, Rules};
use super::{print, probe, select};
use crate::args::{CheckArgs, FabricArgs, ReportArgs, ReportFormat};
use crate::config::Settings;
use crate::exit::Usage;
use crate::input::{self, Input, Stored};
use crate::{exit, fabric, past, views};

#[derive(Debug, Default, Args)]
pub struct BriefArgs {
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
    rules: RuleArgs,
}

/// What is asked of a fabric.
struct Brief {
    rules: Rules,
    hosts: Option<Vec<String>>,
    plan: Option<Plan>,
    accept: Option<Vec<String>>,
}

impl Brief {
    fn load(args: &BriefArgs, settings: &Settings) -> Result<Self> {
        let hosts = args.hosts.as_ref().or(settings.hosts.as_ref());
        let hosts =
            hosts.map(|list| host_list::expand(list).map_err(|error| Usage(error.to_string())));
        let plan = args.plan.as_deref().or(settings.plan.as_deref());
        Ok(Self {
            hosts: hosts.transpose()?,
            rules: Rules::load(&args.rules, settings)?,
            plan: plan.map(input::read_plan).transpose()?,
            accept: args.accept.clone(),
        })
    }

    /// Refuses what does not fit `topology`, and gives the ports that are to be accepted.
    fn prepare(&self, topology: &Topology) -> Result<Vec<PortId>> {
        self.focus(topology)?;
        self.plan.iter().try_for_each(|plan| fabwatch_health::expect_technology(plan, topology))?;
        if self.plan.is_some() {
            input::expect_whole("the file of --from", topology)?;
        }
        match self.accept.as_deref() {
            None | Some([]) => Ok(Vec::new()),
            Some(targets) => Some(select(topology, targets)?)
                .filter(|ports| !ports.is_empty())
                .context("the targets of --accept have no link; name a port, as in leaf3:7"),
        }
    }

    fn focus<'t>(&'t self, topology: &'t Topology) -> Result<Option<Focus<'t>>, NoSuchHosts> {
        self.hosts.as_ref().map(|hosts| Focus::new(topology, hosts)).transpose()
    }

    fn report(
        &self,
        snapshot: &Snapshot,
        focus: Option<&Focus<'_>>,
        accepted: &[PortId],
        inspection: &Inspection,
        probed: Option<&Report>,
    ) -> Report {
        let mut report = fabwatch_health::judge(snapshot, &self.rules.limits, inspection);
        if let Some(plan) = &self.plan {
            fabwatch_health::check_plan(plan, snapshot, &mut report);
        }
        if let Some(focus) = focus {
            focus.narrow(&mut report, snapshot, &inspection.routes);
        }
        if let Some(probed) = probed {
            report.findings.extend(probed.findings.iter().cloned());
            report.notes.extend(probed.notes.iter().cloned());
            report.settle();
        }
        self.rules.finish(&mut report, &snapshot.topology);
        if self.accept.is_some() {
            let of_hosts = report.scope.as_ref().filter(|_| accepted.is_empty());
            let ports = of_hosts.map_or(accepted.to_vec(), |scope| scope.senders.clone());
            fabwatch_health::accept(snapshot, &self.rules.limits, &ports, &mut report);
        }
        report
    }
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    let files = args.from.iter().chain(&args.brief.plan).chain(&args.brief.rules.jobs);
    input::expect_one_stdin(
        files.map(PathBuf::as_path).chain(args.fabric.sim.as_deref().map(Path::new)),
    )?;
    if args.from.len() == 1 && args.report.interval.is_some() {
        let problem =
            "one file has no interval; give --from a later file too, or leave --interval out";
        return Err(Usage(problem.to_owned()).into());
    }
    let input = match args.past.moment() {
        Some(moment) => Input::Past(moment, args.report.interval.unwrap_or_default().0),
        None => Input::of_files(&args.from, args.report.interval),
    };
    judge(input, &args.report, &args.brief, args.load.options()?, &args.fabric)
        .map(exit::of_verdict)
}

pub fn demo(args: &ReportArgs) -> Result<ExitCode> {
    let flags = FabricArgs { sim: Some(fabric::DEMO.to_owned()), ..FabricArgs::default() };
    judge(Input::Live, args, &BriefArgs::default(), None, &flags).map(|_| ExitCode::SUCCESS)
}

fn judge(
    input: Input<'_>,
    args: &ReportArgs,
    brief: &BriefArgs,
    load: Option<TeamOptions>,
    flags: &FabricArgs,
) -> Result<Verdict> {
    let settings = Settings::load(flags)?;
    let brief = Brief::load(brief, &settings)?;
    if let Some(Stored { source, snapshot, inspection }) = input.stored(&settings)? {
        let focus = brief.focus(&snapshot.topology)?;
        let accepted = brief.prepare(&snapshot.topology)?;
        let mut report = brief.report(&snapshot, focus.as_ref(), &accepted, &inspection, None);
        if let Input::Past(_, window) = input {
            past::note_shortfall(&mut report, window);
        }
        return conclude(args, &settings, &source, &snapshot, &report, None);
    }
    let (source, snapshot, (report, outcome)) = diagnosis::watch_during(
        &settings,
        args.interval,
        |topology| brief.prepare(topology),
        |monitor, watch| load.map(|options| probe::load(monitor, watch, options)).transpose(),
        |monitor, snapshot, accepted, loaded| {
            let probed = loaded.as_ref().map(|loaded| loaded.judge(monitor, snapshot, &[]));
            let focus = brief.focus(&snapshot.topology)?;
            let routes = focus.as_ref().map(Focus::routes).unwrap_or_default();
            let report = monitor.follow_up(routes, |inspection| {
                let report =
                    brief.report(snapshot, focus.as_ref(), &accepted, inspection, probed.as_ref());
                let questions = questions(&snapshot.topology, &report);
                (report, questions)
            })?;
            Ok((report, loaded.map(|loaded| loaded.outcome)))
        },
    )?;
    conclude(args, &settings, &source, &snapshot, &report, outcome.as_ref())
}

fn conclude(
    args: &ReportArgs,
    settings: &Settings,
    source: &Source,
    snapshot: &Snapshot,
    report: &Report,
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
