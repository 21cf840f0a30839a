//! `check --history` for a period or a job: what was wrong, from when to when.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use fabwatch_formats::{squeue, text_file};
use fabwatch_history::{History, StoredJob};
use fabwatch_model::text::excerpt;
use fabwatch_model::{Verdict, When};
use jiff::Timestamp;

use crate::config::Settings;
use crate::exit::Usage;
use crate::views::timeline::Timeline;
use crate::{input, past};

/// With more of the period than this unwatched, it cannot be cleared.
const MOST_UNWATCHED: f64 = 0.05;

#[derive(Debug, Default, Args)]
pub struct PeriodArgs {
    /// Say what a history has as wrong from this time on, each fault with its start and end
    #[arg(long, value_name = "TIME", requires = "history", conflicts_with_all = ["at", "interval", "accept"], allow_hyphen_values = true)]
    since: Option<When>,
    /// And until this time [default: now]
    #[arg(long, value_name = "TIME", requires = "since", allow_hyphen_values = true)]
    until: Option<When>,
    /// The same for the hosts and the time of this job, which the history or --jobs has
    #[arg(long, value_name = "ID", requires = "history", conflicts_with_all = ["at", "interval", "accept", "since", "hosts"])]
    job: Option<String>,
}

impl PeriodArgs {
    pub fn is_given(&self) -> bool {
        self.since.is_some() || self.job.is_some()
    }

    /// `listing` is the file of `--jobs`.
    pub fn timeline(
        &self,
        directory: &Path,
        hosts: Option<Vec<String>>,
        listing: Option<&Path>,
        settings: &Settings,
    ) -> Result<Timeline> {
        past::reading(directory, |history| {
            let job = self.job.as_deref().map(|id| find_job(history, id, listing)).transpose()?;
            let since =
                job.as_ref().map(|job| job.start).or(self.since.map(|it| it.0)).unwrap_or_default();
            let until = job.as_ref().map_or(self.until.map(|it| it.0), |job| job.end);
            // What has not happened yet is no gap in the watch. A history may be ahead of this clock.
            let until = match (until, Timestamp::now()) {
                (Some(until), now) if since >= now => until,
                (until, now) => until.map_or(now, |until| until.min(now)),
            };
            if until <= since {
                return Err(Usage(format!(
                    "the period would end at {until:.0}, before it begins; give an earlier --since"
                ))
                .into());
            }
            let (hosts, mut period) =
                (job.as_ref().map(|it| it.job.hosts()).or(hosts), history.period(since, until)?);
            let judged_anew = past::judge_oldest_part(history, &mut period, settings)?;
            let mut checked = Vec::new();
            if let Some(time) = period.last_sweep {
                let mut sweep = history.sweep_at(Some(time), Duration::ZERO)?;
                input::apply_names(&mut sweep.snapshot.topology, settings)?;
                checked =
                    sweep.said.map(|said| said.status.fabric.checked.clone()).unwrap_or_default();
                if let Some(hosts) = &hosts {
                    fabwatch_health::Focus::new(&sweep.snapshot.topology, hosts)?;
                    let kept = fabwatch_health::concerning(
                        &sweep.snapshot,
                        hosts,
                        period.episodes.iter().map(|it| &it.record),
                    );
                    period.episodes =
                        kept.into_iter().map(|index| period.episodes[index].clone()).collect();
                }
            }
            let seconds =
                |(from, to): (Timestamp, Timestamp)| to.duration_since(from).as_secs_f64();
            let is_watched = period.unwatched.iter().copied().map(seconds).sum::<f64>()
                <= MOST_UNWATCHED * seconds((since, until));
            let status = match period.episodes.iter().map(|it| it.record.severity).max() {
                Some(worst) => worst.into(),
                None if is_watched => Verdict::Ok,
                None => Verdict::Unknown,
            };
            Ok(Timeline {
                source: history.source()?,
                status,
                since,
                until,
                job: job.map(|it| it.job),
                hosts,
                period,
                judged_anew,
                checked,
            })
        })
    }
}

/// Slurm's own times are exact, where the history's are those of its sweeps.
fn find_job(history: &History, id: &str, listing: Option<&Path>) -> Result<StoredJob> {
    if let Some(path) = listing {
        let read =
            || anyhow::Ok(squeue::Listing::parse(&text_file::read(path, squeue::LIMIT_MIB)?)?);
        if let Some((job, start, end)) =
            read().with_context(|| path.display().to_string())?.find(id)
        {
            return Ok(StoredJob { job, start, end });
        }
    }
    match history.job(id)? {
        Some(job) => Ok(job),
        None => bail!(
            "the hosts and times of job {:?} are not known; give --jobs the output of `sacct -XP -j ID -o JobID,State,Start,End,NodeList`, or run `serve` with --jobs",
            excerpt(id)
        ),
    }
}
