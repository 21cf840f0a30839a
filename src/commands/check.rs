use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use fabwatch_formats::{Source, csv, json};
use fabwatch_health::{Focus, NoSuchHosts, questions};
use fabwatch_model::{Inspection, Report, Snapshot, Topology, Verdict, host_list};

use super::diagnosis::{self, RuleArgs, Rules};
use super::print;
use crate::args::{CheckArgs, FabricArgs, Format, ReportArgs};
use crate::config::Settings;
use crate::exit::Usage;
use crate::input::{Input, Stored};
use crate::{exit, fabric, views};

#[derive(Debug, Default, Args)]
pub struct BriefArgs {
    /// Judge only the links that these hosts use, as in 'gpu[001-064]': is it the fabric?
    #[arg(long, value_name = "LIST")]
    hosts: Option<String>,
    #[command(flatten)]
    rules: RuleArgs,
}

/// What is asked of a fabric.
struct Brief<'a> {
    rules: Rules<'a>,
    hosts: Option<Vec<String>>,
}

impl<'a> Brief<'a> {
    fn load(args: &BriefArgs, settings: &'a Settings) -> Result<Self> {
        let hosts = args.hosts.as_ref().or(settings.hosts.as_ref());
        let hosts =
            hosts.map(|list| host_list::expand(list).map_err(|error| Usage(error.to_string())));
        Ok(Self { hosts: hosts.transpose()?, rules: Rules::load(&args.rules, settings)? })
    }

    fn focus<'t>(&'t self, topology: &'t Topology) -> Result<Option<Focus<'t>>, NoSuchHosts> {
        self.hosts.as_ref().map(|hosts| Focus::new(topology, hosts)).transpose()
    }

    fn report(
        &self,
        snapshot: &Snapshot,
        focus: Option<&Focus<'_>>,
        inspection: &Inspection,
    ) -> Report {
        let mut report = fabwatch_health::judge(snapshot, &self.rules.limits, inspection);
        if let Some(focus) = focus {
            focus.narrow(&mut report, snapshot, &inspection.routes);
        }
        self.rules.finish(&mut report, &snapshot.topology);
        report
    }
}

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    let input = Input::of_files(&args.from, args.report.interval);
    judge(input, &args.report, &args.brief, &args.fabric).map(exit::of_verdict)
}

pub fn demo(args: &ReportArgs) -> Result<ExitCode> {
    let flags = FabricArgs { sim: Some(fabric::DEMO.to_owned()), ..FabricArgs::default() };
    judge(Input::Live, args, &BriefArgs::default(), &flags).map(|_| ExitCode::SUCCESS)
}

fn judge(
    input: Input<'_>,
    args: &ReportArgs,
    brief: &BriefArgs,
    flags: &FabricArgs,
) -> Result<Verdict> {
    let settings = Settings::load(flags)?;
    let brief = Brief::load(brief, &settings)?;
    if let Some(Stored { source, snapshot }) = input.stored(&settings)? {
        let focus = brief.focus(&snapshot.topology)?;
        let report = brief.report(&snapshot, focus.as_ref(), &Inspection::default());
        return conclude(args, &settings, &source, &snapshot, &report);
    }
    let (source, snapshot, report) = diagnosis::watch(
        &settings,
        args.interval,
        |topology| Ok(brief.focus(topology).map(drop)?),
        |monitor, snapshot, ()| {
            let focus = brief.focus(&snapshot.topology)?;
            let routes = focus.as_ref().map(Focus::routes).unwrap_or_default();
            Ok(monitor.follow_up(routes, |inspection| {
                let report = brief.report(snapshot, focus.as_ref(), inspection);
                let questions = questions(&snapshot.topology, &report);
                (report, questions)
            })?)
        },
    )?;
    conclude(args, &settings, &source, &snapshot, &report)
}

fn conclude(
    args: &ReportArgs,
    settings: &Settings,
    source: &Source,
    snapshot: &Snapshot,
    report: &Report,
) -> Result<Verdict> {
    let printed = print(|out| match args.format.unwrap_or(settings.format) {
        Format::Table => {
            views::report::write(out, source, snapshot, report, args.all || settings.all)
        }
        Format::Json => json::write_report(out, source, snapshot, report),
        Format::Csv => csv::write_report(out, source, &snapshot.topology, report),
    });
    match printed {
        // The verdict stands although nobody read all of it.
        Err(error) if !exit::is_closed_pipe(&error) => Err(error),
        _ => Ok(report.verdict),
    }
}
