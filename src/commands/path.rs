use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use fabwatch_formats::{csv, json};
use fabwatch_health::{judge, path_ends, questions, trace};
use fabwatch_model::{RouteEnd, Span};

use super::diagnosis::{self, RuleArgs, Rules};
use super::print;
use crate::args::{FabricArgs, Format};
use crate::config::Settings;
use crate::views;

#[derive(Debug, Args)]
pub struct PathArgs {
    /// A host's name, or an adapter's or a switch's name, GUID (0x…) or LID
    a: String,
    /// The same, for the other end
    b: String,
    /// How long to watch the counters [default: 2s]
    #[arg(long, value_name = "TIME")]
    interval: Option<Span>,
    /// How to print the result [default: table]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    fabric: FabricArgs,
}

pub fn run(args: &PathArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let (rules, names) = (Rules::load(&args.rules, &settings)?, [args.a.as_str(), args.b.as_str()]);

    let (source, snapshot, (report, traces)) = diagnosis::watch(
        &settings,
        args.interval,
        |topology| Ok(path_ends(topology, names)?),
        |monitor, snapshot, ends| {
            Ok(monitor.follow_up(ends.clone(), |inspection| {
                let mut report = judge(snapshot, &rules.limits, inspection);
                rules.finish(&mut report, &snapshot.topology);
                let traces = trace(snapshot, &inspection.routes, &ends, &mut report);
                let questions = questions(&snapshot.topology, &report);
                ((report, traces), questions)
            })?)
        },
    )?;
    print(|out| match args.format.unwrap_or(settings.format) {
        Format::Table => views::path::write(out, &source, &snapshot, &report, &traces),
        Format::Json => json::write_traces(out, &source, &snapshot, &report, &traces),
        Format::Csv => csv::write_traces(out, &source, &snapshot.topology, &report, &traces),
    })?;
    Ok(ExitCode::from(u8::from(traces.iter().any(|trace| trace.end != RouteEnd::Arrived))))
}
