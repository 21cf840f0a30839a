use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use fabwatch_formats::{Source, csv, json};
use fabwatch_model::text::counted;
use fabwatch_model::{Snapshot, Span, Verdict};
use fabwatch_monitor::{Monitor, Options};

use super::print;
use crate::args::{CheckArgs, FabricArgs, Format, ReportArgs};
use crate::config::Settings;
use crate::input::{Input, Stored};
use crate::views::{self, Progress};
use crate::{exit, fabric};

const DEFAULT_INTERVAL: Span = Span(Duration::from_secs(2));

pub fn check(args: &CheckArgs) -> Result<ExitCode> {
    let input = Input::of_files(&args.from, args.report.interval);
    judge(input, &args.report, &args.fabric).map(exit::of_verdict)
}

pub fn demo(args: &ReportArgs) -> Result<ExitCode> {
    let flags = FabricArgs { sim: Some(fabric::DEMO.to_owned()), ..FabricArgs::default() };
    judge(Input::Live, args, &flags).map(|_| ExitCode::SUCCESS)
}

fn judge(input: Input<'_>, args: &ReportArgs, flags: &FabricArgs) -> Result<Verdict> {
    let settings = Settings::load(flags)?;
    if let Some(Stored { source, snapshot }) = input.stored(&settings)? {
        return conclude(args, &settings, &source, &snapshot);
    }
    let interval = args.interval.or(settings.interval).unwrap_or(DEFAULT_INTERVAL);
    fabric::attach(&settings, |fabric| {
        let source = &fabric.source;
        let progress = Progress::show(format_args!("Discovering {source}"));
        let options = Options {
            interval: interval.0,
            scope: settings.scope.clone(),
            names: fabric.names,
            virtual_start: fabric.virtual_start,
            ..Options::default()
        };
        let mut monitor = Monitor::start(fabric.driver, options)?;
        progress.update(format_args!(
            "Watching {} for {interval}",
            counted(monitor.topology().link_count(), "link")
        ));
        let snapshot = monitor.watch_once()?;
        drop(progress);
        conclude(args, &settings, source, &snapshot)
    })
}

fn conclude(
    args: &ReportArgs,
    settings: &Settings,
    source: &Source,
    snapshot: &Snapshot,
) -> Result<Verdict> {
    let report = fabwatch_health::check(snapshot);
    let printed = print(|out| match args.format.unwrap_or(settings.format) {
        Format::Table => {
            views::report::write(out, source, snapshot, &report, args.all || settings.all)
        }
        Format::Json => json::write_report(out, source, snapshot, &report),
        Format::Csv => csv::write_report(out, source, &snapshot.topology, &report),
    });
    match printed {
        // The verdict stands although nobody read all of it.
        Err(error) if !exit::is_closed_pipe(&error) => Err(error),
        _ => Ok(report.verdict),
    }
}
