//! The fabric as `serve` stored it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args};
use fabwatch_health::{Policy, Rejudge, recall};
use fabwatch_history::{History, PastSweep, Said};
use fabwatch_model::{Assessment, Source, Span, Verdict, When};
use jiff::Timestamp;

use crate::exit::note;
use crate::input::Seen;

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
    pub fn report(self, sweep: &PastSweep, window: Duration, mut policy: Policy) -> Assessment {
        if !window.is_zero() {
            policy.rejudge = Rejudge::ForInterval;
        }
        let said = sweep.said.as_ref();
        let mut report = recall(&sweep.snapshot, said.map(|said| &said.status), &policy);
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
        report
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
