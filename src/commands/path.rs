use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use fabwatch_formats::{csv, json};
use fabwatch_health::{Policy, path_ends};
use fabwatch_model::{RouteEnd, Span};

use super::{diagnosis, print};
use crate::args::{FabricArgs, Format};
use crate::config::Settings;
use crate::policy::{self, PolicyArgs};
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
    policy: PolicyArgs,
    #[command(flatten)]
    fabric: FabricArgs,
}

pub fn run(args: &PathArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let policy = policy::load(&args.policy, &settings)?;
    let (source, (snapshot, report)) = diagnosis::watch(&settings, args.interval, |monitor, _| {
        let ends = path_ends(monitor.topology(), [&args.a, &args.b])?;
        let (snapshot, mut report) =
            monitor.assess_once(&Policy { paths: ends.pairs, ..policy })?;
        report.notes.extend(ends.missing_rails);
        Ok((snapshot, report))
    })?;
    let traces = &report.traces;
    print(|out| match args.format.unwrap_or(settings.format) {
        Format::Table => views::path::write(out, &source, &snapshot, &report, traces),
        Format::Json => json::write_traces(out, &source, &snapshot, &report, traces),
        Format::Csv => csv::write_traces(out, &source, &snapshot.topology, &report, traces),
    })?;
    Ok(ExitCode::from(u8::from(traces.iter().any(|trace| trace.end != RouteEnd::Arrived))))
}
