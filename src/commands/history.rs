use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use fabwatch_history::{Error, History, Order, Query, csv, duckdb_views, json};
use fabwatch_model::{Counter, When};

use super::print;
use crate::args::Format;
use crate::exit::{Usage, note};
use crate::past;
use crate::views::history::{self as view, Series};

/// About 300 MB when every port is replayed.
const SAMPLES_IN_MEMORY: usize = 400_000;
const DEFAULT_TOP: usize = 10;

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("question").args(["busiest", "worst", "by", "events", "findings", "duckdb"]))]
pub struct HistoryArgs {
    /// The directory that `serve --history` writes
    #[arg(long, value_name = "DIR")]
    history: PathBuf,
    /// Only these nodes or ports
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// From this time on, such as "2026-12-24 03:00" or "8h ago"
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<When>,
    /// Up to this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<When>,
    /// Rank the links by the data that they carried
    #[arg(long)]
    busiest: bool,
    /// Rank the links by their drops and errors
    #[arg(long)]
    worst: bool,
    /// Rank the links by the rise of one counter, such as xmit_wait
    #[arg(long, value_name = "COUNTER", value_parser = counter)]
    by: Option<Counter>,
    /// List the events: links down and up, reboots, findings
    #[arg(long)]
    events: bool,
    /// List when each finding opened, changed and closed, and when the server started and stopped
    #[arg(long)]
    findings: bool,
    /// Print the statements that give DuckDB its views of this history
    #[arg(long, conflicts_with_all = ["targets", "since", "until", "top", "format"])]
    duckdb: bool,
    /// How many links to rank [default: 10], or of the newest events or changes to list [default: all]; 0 is all
    #[arg(long, value_name = "N", requires = "question")]
    top: Option<usize>,
    /// How to print the result [default: table]
    #[arg(long)]
    format: Option<Format>,
}

fn counter(name: &str) -> Result<Counter, String> {
    Counter::from_name(name)
        .ok_or_else(|| format!("the counters are {}", Counter::ALL.map(Counter::name).join(", ")))
}

pub fn run(args: &HistoryArgs) -> Result<ExitCode> {
    let [since, until] = [args.since, args.until].map(|when| when.map(|when| when.0));
    if let Some((since, until)) = since.zip(until).filter(|(since, until)| since > until) {
        return Err(
            Usage(format!("--since is {since:.0}, which is after --until, {until:.0}")).into()
        );
    }
    let query = Query { since, until, targets: args.targets.clone() };
    let format = args.format.unwrap_or_default();
    let top = args.top.map(super::row_limit);
    let order = [(args.busiest, Order::Busiest), (args.worst, Order::Worst)]
        .into_iter()
        .find_map(|(is_asked, order)| is_asked.then_some(order))
        .or(args.by.map(Order::Counter));

    past::reading(&args.history, |history| match order {
        Some(order) => {
            let ranking = history.ranking(&query, order, top.unwrap_or(DEFAULT_TOP))?;
            if ranking.period.is_none() {
                note_no_sweeps(history)?;
            }
            print(|out| match format {
                Format::Table => view::write_ranking(out, &ranking),
                Format::Json => json::write_ranking(out, &ranking),
                Format::Csv => csv::write_ranking(out, &ranking),
            })
        }
        None if args.events => {
            let events = history.events(&query, top.unwrap_or(usize::MAX))?;
            let source = history.source()?;
            print(|out| match format {
                Format::Table => view::write_events(out, &source, &events),
                Format::Json => json::write_events(out, &source, &events),
                Format::Csv => csv::write_events(out, &source, &events),
            })
        }
        None if args.findings => {
            let changes = history.finding_changes(&query, top.unwrap_or(usize::MAX))?;
            let source = history.source()?;
            print(|out| match format {
                Format::Table => view::write_finding_changes(out, &source, &changes),
                Format::Json => json::write_finding_changes(out, &source, &changes),
                Format::Csv => csv::write_finding_changes(out, &source, &changes),
            })
        }
        None if args.duckdb => {
            let root =
                args.history.canonicalize().with_context(|| args.history.display().to_string())?;
            print(|out| out.write_all(duckdb_views(&root).as_bytes()))
        }
        None if format == Format::Table && query.targets.is_empty() => {
            let summary = history.summary(&query)?;
            print(|out| view::write_summary(out, &summary))
        }
        None => replay(history, &query, format),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn replay(history: &mut History, query: &Query, format: Format) -> Result<()> {
    history.samples_in_memory = SAMPLES_IN_MEMORY;
    history.replays_stats = format == Format::Json;
    let (mut series, mut table, mut outcome) = (Series::default(), csv::Sweeps::default(), Ok(0));
    print(|out| {
        let replayed = history.sweeps(query, |sweep| match format {
            Format::Table => series.write(out, sweep),
            Format::Json => json::write_sweep(out, sweep),
            Format::Csv => table.write(out, sweep),
        });
        match replayed {
            Err(Error::Output(error)) => return Err(error),
            other => outcome = other,
        }
        Ok(())
    })?;
    if outcome? == 0 { note_no_sweeps(history) } else { Ok(()) }
}

fn note_no_sweeps(history: &History) -> Result<()> {
    let (first, last) = history.extent()?;
    note(format_args!("no sweep lies in that period; the history runs from {first} to {last}"));
    Ok(())
}
