//! The fabric as `serve` stored it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use fabwatch_health::{Policy, over_period, recall};
use fabwatch_history::{Episode, History, PastSweep, Period, Said};
use fabwatch_model::{Assessment, FindingRecord, ServerStatus, Source, Span, Verdict, When};
use jiff::Timestamp;

use crate::config::Settings;
use crate::exit::note;
use crate::input::{self, Seen};
use crate::views::timeline::lifetime;

#[derive(Debug, Args)]
pub struct PastArgs {
    /// Take the fabric from the directory that `serve --history` writes
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// As it was then, such as "2026-12-24 03:00" or "8h ago" [default: the newest sweep]
    #[arg(long, value_name = "TIME", requires = "history", allow_hyphen_values = true)]
    at: Option<When>,
}

/// Refuses `others` beside either flag. Were it only `--history`, clap would let `--at` pass alone.
pub fn excluding(others: impl IntoIterator<Item = &'static str>) -> ArgGroup {
    ArgGroup::new("past").args(["history", "at"]).multiple(true).conflicts_with_all(others)
}

impl PastArgs {
    pub fn moment(&self) -> Option<HistoryAt<'_>> {
        let time = self.at.map(|when| when.0);
        self.history.as_deref().map(|directory| HistoryAt { directory, time })
    }
}

/// The last sweep of a history that began at or before a time, or else its newest.
#[derive(Debug, Clone, Copy)]
pub struct HistoryAt<'a> {
    pub directory: &'a Path,
    pub time: Option<Timestamp>,
}

impl HistoryAt<'_> {
    /// With the sum of the rises in the `window` before it.
    pub fn sweep(self, window: Duration) -> Result<PastSweep> {
        let sweep = reading(self.directory, |history| Ok(history.sweep_at(self.time, window)?))?;
        if let Some(gap) = sweep.gap_at(self.time) {
            return Err(gap.into());
        }
        Ok(PastSweep { source: self.source(sweep.source, sweep.snapshot.time), ..sweep })
    }

    /// The findings of that time. The newest sweep stands for the present only while it is fresh.
    pub fn report(
        self,
        sweep: &PastSweep,
        window: Duration,
        policy: &Policy,
        settings: &Settings,
    ) -> Result<Assessment> {
        let said = sweep.said.as_ref();
        let status = match said {
            Some(said) if !window.is_zero() => {
                Some(self.said_during(sweep, &said.status, window, policy, settings)?)
            }
            _ => said.map(|said| said.status.clone()),
        };
        let mut report = recall(&sweep.snapshot, status.as_ref(), policy);
        note_shortfall(&mut report, window);
        report.notes.extend(said.and_then(Said::note));
        if self.time.is_none() && Timestamp::now() > sweep.good_until {
            report.problem.get_or_insert_with(|| "the history is stale".to_owned());
            report.verdict = Verdict::Unknown;
            report.notes.push(format!(
                "Nothing has been stored since {0:.0}, so all this is of that time. See whether `fabwatch serve` runs, or ask for that time with --at {0:.6}.",
                sweep.snapshot.time
            ));
        }
        Ok(report)
    }

    /// Each finding of the `window` before `sweep`, at its worst and with its start and end.
    fn said_during(
        self,
        sweep: &PastSweep,
        last: &ServerStatus,
        window: Duration,
        policy: &Policy,
        settings: &Settings,
    ) -> Result<ServerStatus> {
        let until = sweep.snapshot.time;
        let since = until.checked_sub(window).unwrap_or(Timestamp::MIN);
        let period = reading(self.directory, |history| {
            let mut period = history.period(since, until)?;
            judge_oldest_part(history, &mut period, settings)?;
            Ok(period)
        })?;
        let dated = |episode: Episode| {
            let summary =
                format!("{}, at its worst: {}", lifetime(&episode), episode.record.summary);
            FindingRecord { summary, ..episode.record }
        };
        let stored = period.episodes.into_iter().map(dated).collect();
        Ok(over_period(&sweep.snapshot, last, stored, policy))
    }

    /// This reads no counters.
    pub fn seen(self) -> Result<Seen> {
        let (source, topology, time) =
            reading(self.directory, |history| Ok(history.topology_at(self.time)?))?;
        Ok(Seen { source: self.source(source, time), topology, stats: None })
    }

    fn source(self, of: Source, time: Timestamp) -> Source {
        Source::Past { of: of.into(), history: self.directory.display().to_string(), time }
    }
}

/// Version 1 of the history has no findings, so its part of `period` looks unwatched.
pub fn judge_oldest_part(
    history: &mut History,
    period: &mut Period,
    settings: &Settings,
) -> Result<Option<(Timestamp, Timestamp)>> {
    let Some(&(from, to)) = period.unwatched.first() else { return Ok(None) };
    let before_end = to.checked_sub(Duration::from_micros(1))?;
    let end = match history.sweep_at(Some(before_end), Duration::ZERO) {
        Ok(last) if last.said.is_none() && last.snapshot.time > from => last.snapshot.time,
        _ => return Ok(None),
    };
    let mut snapshot =
        history.sweep_at(Some(end), end.duration_since(from).unsigned_abs())?.snapshot;
    input::apply_names(&mut snapshot.topology, settings)?;
    let report = fabwatch_health::check(&snapshot);
    let start = end.checked_sub(report.watched)?.max(from);
    let episodes = report.findings.iter().map(|finding| Episode {
        record: report.record_of(finding, &snapshot),
        start,
        end: Some(end),
    });
    let goes_on = |old: &Episode| {
        period.episodes.iter().any(|it| it.record.id == old.record.id && it.start <= end)
    };
    let ended = Vec::from_iter(episodes.filter(|episode| !goes_on(episode)));
    period.episodes.splice(..0, ended);
    let rest = [(from, start), (end, to)];
    period
        .unwatched
        .splice(..1, rest.into_iter().filter(|it| it.1.duration_since(it.0).as_secs() > 0));
    Ok(Some((start, end)))
}

/// A night in which `serve` hardly ran must not pass for a quiet one.
fn note_shortfall(report: &mut Assessment, window: Duration) {
    if report.watched < window.mul_f64(0.9) {
        report.notes.push(format!(
            "The history covers only {} of the {} that were asked for; nothing is known of the rest.",
            Span(report.watched),
            Span(window)
        ));
    }
}

/// Runs `work` on a history, and then names the files that it had to leave out.
pub fn reading<T>(directory: &Path, work: impl FnOnce(&mut History) -> Result<T>) -> Result<T> {
    let mut history = History::open(directory)?;
    let result = work(&mut history);
    for warning in history.take_warnings() {
        note(warning);
    }
    result
}
