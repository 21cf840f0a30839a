use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fabwatch_formats::{csv, json, snapshot};
use fabwatch_model::FindingKind;
use fabwatch_model::text::printable;
use fabwatch_monitor::{Monitor, Options};

use super::print;
use crate::args::{Format, SweepArgs};
use crate::config::Settings;
use crate::exit::{Usage, note};
use crate::views::{self, Progress};
use crate::{fabric, files, policy};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(10);
const ONE_RANKING_INTERVAL: Duration = Duration::from_secs(2);
const DEFAULT_LOG_FAILURES: usize = 10;

pub fn run(args: &SweepArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    let format = args.format.unwrap_or(settings.format);
    let (policy, given) =
        (Arc::new(policy::without_files(&settings, &[])?), args.count.or(settings.count));
    let ranking = Some(&args.ranking).filter(|ranking| ranking.is_wanted());
    // A ranking needs rates, so its first sweep prints nothing.
    let (unprinted, usual_interval) = match (ranking, given) {
        (None, _) => (0, DEFAULT_INTERVAL),
        (Some(_), None) => (1, ONE_RANKING_INTERVAL),
        (Some(_), Some(_)) => (1, DEFAULT_INTERVAL),
    };
    let count = if given == Some(0) { 0 } else { given.unwrap_or(1).max(1 + unprinted) };
    let clear_at = args.clear_at.or(settings.clear_at);
    if let Some(fraction) = clear_at.filter(|fraction| !(*fraction > 0.0 && *fraction <= 1.0)) {
        return Err(Usage(format!("--clear-at (`clear_at` in a configuration) is {fraction}; it must be above 0 and at most 1, such as 0.75")).into());
    }
    let interval = args.interval.or(settings.interval).map_or(usual_interval, |span| span.0);
    let log_failures = args.log_failures.or(settings.log_failures).unwrap_or(DEFAULT_LOG_FAILURES);
    let save = args.save.as_ref().or(settings.save.as_ref());
    if count == 0 && save.is_some_and(|path| path.as_os_str() == "-") {
        return Err(Usage(
            "--save - writes the last sweep, and --count 0 has none; name a file".to_owned(),
        )
        .into());
    }
    if let Some(path) = save.filter(|path| path.as_os_str() != "-") {
        files::will_write("--save", path)?;
    }
    fabric::attach(&settings, |fabric| {
        let source = &fabric.source;
        let options = Options {
            details: args.details || settings.details,
            clear_at,
            ticks_at_once: save.is_some(),
            ..fabric.options(&settings, interval)
        };
        let progress = Progress::show(format_args!("Discovering {source}"));
        let mut monitor = Monitor::start(fabric.driver, options)?;
        drop(progress);
        ranking.map_or(Ok(()), |ranking| ranking.validate(monitor.topology(), &policy))?;

        for done in (0..).take_while(|done| count == 0 || *done < count) {
            let mut snapshot = monitor.next_snapshot()?;
            if save.is_some() {
                monitor.add_slow_reads(&mut snapshot, &policy)?;
            }
            match save {
                Some(path) if path.as_os_str() == "-" => {
                    if done + 1 == count {
                        print(|out| snapshot::write(out, source, &snapshot))?;
                    }
                    continue;
                }
                Some(path) => snapshot::save(path, source, &snapshot)
                    .with_context(|| format!("cannot save the snapshot {}", path.display()))?,
                None => {}
            }
            match ranking {
                Some(_) if done < unprinted => continue,
                Some(ranking) => {
                    ranking.print((source, &snapshot), &policy, format, done == unprinted)?
                }
                None => print(|out| match format {
                    Format::Table => views::sweep::write(out, source, &snapshot, done == 0),
                    Format::Json => json::write_sweep(out, source, &snapshot),
                    Format::Csv => csv::write_sweep(out, source, &snapshot, done == 0),
                })?,
            }
            if format != Format::Table || ranking.is_some() {
                views::sweep::gaps(&snapshot).into_iter().for_each(note);
                views::failures::of(&snapshot, log_failures).into_iter().for_each(note);
            }
            for finding in fabwatch_health::sweep_troubles(&snapshot) {
                if finding.kind != FindingKind::SweepsLate || done + 1 != count {
                    let summary = printable(&finding.summary);
                    note(format_args!("{}: {summary} {}", finding.kind.name(), finding.advice));
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}
