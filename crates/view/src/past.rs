//! Scenes and series from a history on disk.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Policy, recall};
use fabwatch_history::{Error, History, PastSweep, Query, Said};
use fabwatch_model::FabricStatus;
use jiff::Timestamp;

use crate::series::{Point, Thinner};
use crate::{Refusal, SweepView, Throughput};

const TREND_SWEEPS: usize = 60;
/// In all those sweeps together.
const TREND_PORTS: usize = 200_000;

#[derive(Debug)]
pub(crate) struct Past {
    directory: PathBuf,
    policy: Arc<Policy>,
    /// Whether the policy applies only where no findings are stored.
    is_verbatim: bool,
    /// The last that was read, and the time that it was found by.
    view: Option<(Timestamp, Arc<SweepView>)>,
    /// The last that was read, and what was asked for.
    series: Option<(Vec<String>, [Timestamp; 2], Vec<Point>)>,
    trend: Option<(Timestamp, Vec<Throughput>)>,
}

impl Past {
    pub(crate) fn new(directory: PathBuf, policy: Arc<Policy>) -> Self {
        Self { directory, policy, is_verbatim: false, view: None, series: None, trend: None }
    }

    pub(crate) fn verbatim(self) -> Self {
        Self { is_verbatim: true, ..self }
    }

    /// The last that began at or before `time`, or the newest.
    pub(crate) fn view(&mut self, time: Option<Timestamp>) -> Result<Arc<SweepView>, Refusal> {
        let mut history = History::open(&self.directory)?;
        let wanted = time.map_or_else(|| history.extent().map(|(_, last)| last), Ok)?;
        match self.view.take() {
            Some((asked, view)) if asked == wanted || time == Some(view.head().time) => {
                return Ok(Arc::clone(&self.view.insert((asked, view)).1));
            }
            _ => {}
        }
        let PastSweep { source, snapshot, said, .. } = history.sweep_at(time, Duration::ZERO)?;
        let stored = said.as_ref().map(|said| &said.status);
        let policy = match history.jobs_at(snapshot.time)? {
            Some(jobs) => {
                Arc::new(Policy { jobs: Some(jobs.into()), ..Policy::clone(&self.policy) })
            }
            None => Arc::clone(&self.policy),
        };
        let mut status = match stored {
            Some(stored) if self.is_verbatim => FabricStatus::clone(&stored.fabric),
            _ => FabricStatus::of(&recall(&snapshot, stored, &self.policy), &snapshot),
        };
        if let Some(problem) = stored.and_then(|stored| stored.problem.as_ref()) {
            status
                .notes
                .push(format!("After this sweep the fabric could not be swept: {problem}."));
        }
        status.notes.extend(said.as_ref().and_then(Said::note));
        status.notes.extend(history.take_warnings());
        let view = SweepView::new(source, snapshot, status.into(), policy);
        Ok(Arc::clone(&self.view.insert((wanted, view.into())).1))
    }

    pub(crate) fn history(&self) -> Result<History, Refusal> {
        Ok(History::open(&self.directory)?)
    }

    /// The throughput of the sweeps before `until`, as many as can be read in a moment.
    pub(crate) fn trend(&mut self, view: &SweepView, until: Timestamp) -> Vec<Throughput> {
        if let Some((_, trend)) = self.trend.as_ref().filter(|(known, _)| *known == until) {
            return trend.clone();
        }
        let sweeps = (TREND_PORTS / view.topology().port_slots().max(1)).clamp(2, TREND_SWEEPS);
        let span = Duration::try_from_secs_f64(sweeps as f64 * view.head().seconds.unwrap_or(10.0))
            .unwrap_or_default();
        let query = Query {
            since: until.checked_sub(span).ok(),
            until: until.checked_sub(Duration::from_micros(1)).ok(),
            targets: Vec::new(),
        };
        let mut trend = Vec::new();
        // The overview can do without.
        _ = self.history().map(|mut history| {
            history.sweeps(&query, |sweep| {
                let view = SweepView::new(
                    view.source.clone(),
                    sweep.snapshot.clone(),
                    Arc::default(),
                    Arc::clone(&self.policy),
                );
                trend.push(view.overview().throughput);
                Ok(())
            })
        });
        self.trend.insert((until, trend)).1.clone()
    }

    /// The points of the link at `port` from `since` up to `view`.
    pub(crate) fn series(
        &mut self,
        view: &SweepView,
        port: fabwatch_model::PortId,
        since: Timestamp,
    ) -> Result<Vec<Point>, Refusal> {
        let (topology, until) = (view.topology(), view.snapshot.time);
        let ends = fabwatch_health::scores::Link::at(topology, port).ends();
        let targets = Vec::from_iter(ends.map(|end| topology.key_of(end).to_string()));
        if let Some((known, period, points)) = &self.series
            && (known, *period) == (&targets, [since, until])
        {
            return Ok(points.clone());
        }
        let query = Query { since: Some(since), until: Some(until), targets };
        let mut history = History::open(&self.directory)?;
        // A short history gets as many points as a long one.
        let start = history.extent().map_or(since, |(first, _)| first.clamp(since, until));
        let (key, mut thinner) = (topology.key_of(port), Thinner::new(start, until));
        history.sweeps(&query, |sweep| {
            thinner.push(Point::of(sweep.snapshot, sweep.snapshot.topology.find_port(key)));
            Ok(())
        })?;
        Ok(self.series.insert((query.targets, [since, until], thinner.finish())).2.clone())
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::TooEarly { .. } | Error::Gap { .. } | Error::Select(_) => {
                Self::Missing(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}
