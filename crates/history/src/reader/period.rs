//! What was wrong during a period, each fault once and at its worst, and when nobody was watching.

use fabwatch_model::FindingKind;
use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_model::{FindingRecord, FindingState, Observation};
use jiff::Timestamp;

use super::{History, Query};
use crate::directory::Folder;
use crate::error::Error;
use crate::findings::{ChangeKind, Entry, Overall};
use crate::jobs::{self, StoredJob};

/// A server is taken to watch for so many of its intervals after its last sweep.
const INTERVALS_OF_GRACE: u32 = 3;

#[derive(Debug, Clone)]
pub struct Episode {
    /// As it was at its worst in the period.
    pub record: FindingRecord,
    pub start: Timestamp,
    /// When it was last seen; `None` if it outlasted the period.
    pub end: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct Period {
    /// In the order of their starts.
    pub episodes: Vec<Episode>,
    pub unwatched: Vec<(Timestamp, Timestamp)>,
    /// The last sweep that began in it.
    pub last_sweep: Option<Timestamp>,
}

/// Severity first, and then the figure that the finding rests on.
fn badness(record: &FindingRecord) -> (fabwatch_model::Severity, u64) {
    let figure = match record.evidence.observed {
        Observation::Congestion { worst_stalled, stalled, .. } => {
            worst_stalled.unwrap_or(0.0).max(stalled)
        }
        Observation::Gauge { value, limit: Some(limit), .. } => (value - limit).abs(),
        ref other => {
            other.counted().map_or(0.0, |(_, count, seconds)| count as f64 / seconds.unwrap_or(1.0))
        }
    };
    (record.severity, figure.max(0.0).to_bits())
}

/// A link that changes its rate drops to do so. That is a part of its time as a slow link.
fn drop_retrainings(episodes: &mut Vec<Episode>, slack: Duration) {
    let slow = episodes.iter().filter(|it| it.record.kind == FindingKind::LinkDegraded);
    let edges =
        Vec::from_iter(slow.map(|it| (it.record.subject.clone(), [Some(it.start), it.end])));
    episodes.retain(|episode| {
        let is_near = |edge: &Option<Timestamp>| {
            [Some(episode.start), episode.end].iter().all(|time| {
                time.zip(*edge).is_some_and(|(a, b)| a.duration_since(b).unsigned_abs() <= slack)
            })
        };
        episode.record.kind != FindingKind::LinkFlapping
            || !edges.iter().any(|(subject, edges)| {
                *subject == episode.record.subject && edges.iter().any(is_near)
            })
    });
}

struct Reader {
    since: Timestamp,
    period: Period,
    /// By id. The time is that of the last entry.
    open: BTreeMap<String, (Episode, Timestamp)>,
    /// Since when nobody has been watching.
    gap: Option<Timestamp>,
    interval: Duration,
}

impl Reader {
    fn take(&mut self, entry: &Entry, record: Option<FindingRecord>) {
        let time = entry.time.max(self.since);
        match (entry.change, record) {
            (ChangeKind::ServerStopped | ChangeKind::ServerDied, _) => {
                _ = self.gap.get_or_insert(time)
            }
            (ChangeKind::Verdict, _) => {
                let Ok(overall) = serde_json::from_str::<Overall>(&entry.json) else { return };
                self.interval =
                    Duration::try_from_secs_f64(overall.interval_seconds).unwrap_or_default();
                if overall.problem.is_some() {
                    self.gap.get_or_insert(time);
                } else if !entry.is_carried || entry.time <= self.since {
                    self.period.unwatched.extend(
                        self.gap.take().filter(|from| *from < time).map(|from| (from, time)),
                    );
                }
            }
            (ChangeKind::Closed, _) => {
                if let Some((episode, _)) = self.open.remove(&entry.id) {
                    self.period
                        .episodes
                        .push(Episode { end: episode.end.or(Some(entry.time)), ..episode });
                }
            }
            (_, Some(record)) => {
                let Some(life) = record.life else { return };
                let end = (life.state == FindingState::Holding).then_some(life.last_seen);
                // What was said before the period counts only until something is said within it.
                let known = self
                    .open
                    .remove(&entry.id)
                    .filter(|(it, at)| *at >= self.since && badness(&it.record) > badness(&record));
                let record = known.map_or(record, |(episode, _)| episode.record);
                self.open.insert(
                    entry.id.clone(),
                    (Episode { record, start: life.opened, end }, entry.time),
                );
            }
            _ => {}
        }
    }
}

impl History {
    pub fn job(&self, id: &str) -> Result<Option<StoredJob>, Error> {
        jobs::find(self.directory.root(), id)
    }

    pub fn jobs_at(&self, time: Timestamp) -> Result<Option<fabwatch_model::Jobs>, Error> {
        jobs::running_at(self.directory.root(), time)
    }

    /// It reads only the findings of that time, whatever the size of the history.
    pub fn period(&mut self, since: Timestamp, until: Timestamp) -> Result<Period, Error> {
        let query = Query { since: Some(since), until: Some(until), targets: Vec::new() };
        let mut segments = self.segments()?;
        let newest = segments.iter().map(|it| it.times()[1]).max().unwrap_or(since);
        segments.retain(|segment| query.may_be_in(*segment));
        let (Some(first), Some(last)) = (segments.first(), segments.last()) else {
            return Ok(Period { unwatched: vec![(since, until)], ..Period::default() });
        };
        let files = self.directory.numbered(Folder::Findings)?;
        let from = files.partition_point(|file| file.0 <= first.first).saturating_sub(1);
        let mut reader = Reader {
            since,
            period: Period::default(),
            open: BTreeMap::new(),
            gap: Some(since),
            interval: Duration::ZERO,
        };
        for (_, path) in files[from..].iter().take_while(|file| file.0 <= last.last + 1) {
            let Some(entries) = self.read_findings(path)? else {
                return Ok(Period { unwatched: vec![(since, until)], ..Period::default() });
            };
            for entry in entries.iter().filter(|entry| entry.time <= until) {
                let is_of_finding = !entry.id.is_empty() && entry.change != ChangeKind::Closed;
                reader.take(entry, if is_of_finding { self.record_of(path, entry) } else { None });
            }
        }
        let Reader { mut period, open, gap, interval, .. } = reader;
        // A segment's name has its times to the second.
        let watched_until = newest
            .checked_add(interval * INTERVALS_OF_GRACE + Duration::from_secs(1))
            .unwrap_or(newest);
        period.unwatched.extend(
            gap.or(Some(newest).filter(|_| watched_until < until))
                .filter(|it| *it < until)
                .map(|it| (it.max(since), until)),
        );
        period.unwatched.retain(|(from, to)| to.duration_since(*from).as_secs() > 0);
        period.episodes.extend(open.into_values().map(|(episode, _)| episode));
        period.episodes.retain(|episode| episode.end.is_none_or(|end| end >= since));
        drop_retrainings(&mut period.episodes, interval * INTERVALS_OF_GRACE);
        period.episodes.sort_by_key(|episode| episode.start);
        period.last_sweep =
            last.times()[1].checked_add(Duration::from_secs(1)).ok().map(|end| end.min(until));
        Ok(period)
    }
}
