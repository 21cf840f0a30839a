//! What `check`, `path` and `probe` share: the rules of a judgement, and one watch of the fabric.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use fabwatch_formats::{Source, squeue, text_file};
use fabwatch_health::{Limits, Silences};
use fabwatch_model::text::counted;
use fabwatch_model::{Jobs, Report, Snapshot, Span, Topology};
use fabwatch_monitor::{Monitor, Options};
use jiff::Timestamp;

use crate::config::Settings;
use crate::interrupt::Interrupt;
use crate::views::Progress;
use crate::{fabric, rules};

const DEFAULT_INTERVAL: Span = Span(Duration::from_secs(2));

#[derive(Debug, Default, Args)]
pub struct RuleArgs {
    /// Name the jobs that findings touch, from the output of squeue; - is standard input
    #[arg(long, value_name = "FILE")]
    pub jobs: Option<PathBuf>,
    /// Change a limit, as in stalled=0.1 or bit_error_rate=1e-13; it can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub limit: Vec<String>,
}

#[derive(Debug)]
pub struct Rules {
    pub limits: Limits,
    silences: Silences,
    jobs: Option<Jobs>,
}

impl Rules {
    pub fn load(args: &RuleArgs, settings: &Settings) -> Result<Self> {
        let read = |path: &PathBuf| {
            let parse = || anyhow::Ok(squeue::parse(&text_file::read(path, squeue::LIMIT_MIB)?)?);
            parse().with_context(|| path.display().to_string())
        };
        Ok(Self {
            limits: rules::limits(settings.written_limits.clone(), &args.limit)?,
            silences: Silences::new(settings.silences.clone()),
            jobs: args
                .jobs
                .as_ref()
                .or(settings.jobs.as_ref())
                .map(read)
                .transpose()?
                .map(Jobs::new),
        })
    }

    /// Names the jobs in the findings of `report`, and sets aside those that are silenced.
    pub fn finish(&self, report: &mut Report, topology: &Topology) {
        self.jobs.iter().for_each(|jobs| fabwatch_health::name_jobs(report, topology, jobs));
        self.silences.apply(report, topology, Timestamp::now());
    }
}

/// Watches the fabric once, and hands the result to `judge`. `prepare` sees the topology first, so
/// that a wrong name is refused without a wait.
pub fn watch<P, T>(
    settings: &Settings,
    interval: Option<Span>,
    prepare: impl FnOnce(&Topology) -> Result<P>,
    judge: impl FnOnce(&mut Monitor, &Snapshot, P) -> Result<T>,
) -> Result<(Source, Snapshot, T)> {
    let judge = |monitor: &mut Monitor, snapshot: &Snapshot, prepared, ()| {
        judge(monitor, snapshot, prepared)
    };
    watch_during(settings, interval, prepare, |_, _| Ok(()), judge)
}

/// What work between the two sweeps may know.
#[derive(Debug)]
pub struct Watch<'a> {
    pub source: &'a Source,
    pub interval: Span,
    pub progress: &'a Progress,
    pub interrupt: &'a Interrupt,
}

/// The same, with `work` done between the sweeps.
pub fn watch_during<P, W, T>(
    settings: &Settings,
    interval: Option<Span>,
    prepare: impl FnOnce(&Topology) -> Result<P>,
    work: impl FnOnce(&mut Monitor, &Watch<'_>) -> Result<W>,
    judge: impl FnOnce(&mut Monitor, &Snapshot, P, W) -> Result<T>,
) -> Result<(Source, Snapshot, T)> {
    let interval = interval.or(settings.interval).unwrap_or(DEFAULT_INTERVAL);
    fabric::attach(settings, |fabric| {
        let progress = Progress::show(format_args!("Discovering {}", fabric.source));
        let options = Options {
            interval: interval.0,
            scope: settings.scope.clone(),
            names: fabric.names,
            virtual_start: fabric.virtual_start,
            ..Options::default()
        };
        let mut monitor = Monitor::start(fabric.driver, options)?;
        let prepared = prepare(monitor.topology())?;
        progress.update(format_args!(
            "Watching {} for {interval}",
            counted(monitor.topology().link_count(), "link")
        ));
        let watch = Watch {
            source: &fabric.source,
            interval,
            progress: &progress,
            interrupt: &fabric.interrupt,
        };
        let (mut snapshot, worked) = monitor.watch_during(|monitor| work(monitor, &watch))?;
        progress.update("Looking closer");
        let judged = judge(&mut monitor, &snapshot, prepared, worked)?;
        snapshot.stats.add(monitor.take_stats());
        Ok((fabric.source, snapshot, judged))
    })
}
