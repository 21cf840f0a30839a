//! The documents of any sweep that is still known.

use crate::{HostPage, HostQuery, JobTable, Listing, Lookup};
use fabwatch_model::Event;
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fabwatch_health::Policy;
use jiff::Timestamp;

use crate::past::Past;
use crate::recent::Recent;
use crate::series::{MAX_POINTS, Point};
use crate::{LinkPage, LinkQuery, LinkTable, Overview, Refusal, SweepView, lock};

/// How many sweeps a series from the history covers, unless its start is given.
const USUAL_SWEEPS: f64 = 120.0;
/// A trend with fewer points is lengthened from the history.
const SHORT_TREND: usize = 60;
pub const EVENTS_LISTED: usize = 1000;
const USUAL_TIMELINE: Duration = Duration::from_secs(86_400);

/// Where a view gets its documents. `at` means the last sweep that began at or before it, and
/// `None` the latest.
pub trait Documents: Send + Sync {
    fn overview(&self, at: Option<Timestamp>) -> Result<Overview, Refusal>;

    fn links(
        &self,
        at: Option<Timestamp>,
        query: &LinkQuery,
        offset: usize,
        limit: usize,
    ) -> Result<LinkTable, Refusal>;

    /// Its series begin at `since`, or cover the recent sweeps.
    fn link(
        &self,
        at: Option<Timestamp>,
        port: &str,
        since: Option<Timestamp>,
    ) -> Result<LinkPage, Refusal>;

    fn look_up(&self, at: Option<Timestamp>, lookup: &Lookup) -> Result<Listing, Refusal>;

    fn jobs(&self, at: Option<Timestamp>) -> Result<JobTable, Refusal>;

    /// The latest [`EVENTS_LISTED`], oldest first.
    fn events(&self, at: Option<Timestamp>) -> Result<Vec<Event>, Refusal>;
}

#[derive(Debug, Default)]
pub struct SweepCache {
    recent: Mutex<Recent>,
    /// The lock lets one request at a time read the history, which bounds their memory.
    past: Mutex<Option<Past>>,
    problem: Mutex<Option<String>>,
    events: Mutex<VecDeque<Event>>,
}

impl SweepCache {
    pub fn push(&self, view: SweepView) {
        lock(&self.recent).push(view);
        *lock(&self.problem) = None;
    }

    /// For whoever keeps no history.
    pub fn push_events(&self, new: Vec<Event>) {
        let mut events = lock(&self.events);
        events.extend(new);
        let surplus = events.len().saturating_sub(EVENTS_LISTED);
        events.drain(..surplus);
    }

    /// Its timeline begins at `since`, or else with the job, or a day back.
    pub fn host_page(
        &self,
        at: Option<Timestamp>,
        query: &HostQuery,
        since: Option<Timestamp>,
    ) -> Result<HostPage, Refusal> {
        let view = self.view(at)?;
        let mut history = lock(&self.past).as_ref().map(Past::history).transpose()?;
        let (names, start) = match query {
            HostQuery::Host(name) => (vec![name.clone()], None),
            HostQuery::Job(id) => {
                let stored = history.as_ref().map(|it| it.job(id)).transpose()?.flatten();
                (view.hosts_of_job(id)?, stored.map(|job| job.start))
            }
        };
        let until = view.snapshot.time;
        let mut since =
            since.or(start).unwrap_or(until.checked_sub(USUAL_TIMELINE).unwrap_or(until));
        if let Some((first, _)) = history.as_ref().and_then(|it| it.extent().ok()) {
            since = since.max(first).min(until);
        }
        let period = history.as_mut().map(|it| it.period(since, until)).transpose()?;
        view.host_page(&names, period.map(|period| (since, period)))
    }

    /// Says why no sweep is coming, until the next is pushed.
    pub fn set_problem(&self, problem: String) {
        *lock(&self.problem) = Some(problem);
    }

    /// Where to look for sweeps that are not in memory, and how to judge them.
    pub fn set_history(&self, directory: Option<PathBuf>, policy: &Arc<Policy>) {
        *lock(&self.past) = directory.map(|directory| Past::new(directory, Arc::clone(policy)));
    }

    /// The same for the server that writes the history. It shows what it said, whatever its
    /// settings have become since.
    pub fn set_own_history(&self, directory: Option<PathBuf>, policy: &Arc<Policy>) {
        *lock(&self.past) =
            directory.map(|directory| Past::new(directory, Arc::clone(policy)).verbatim());
    }

    /// When the oldest sweep in memory began.
    pub fn oldest(&self) -> Option<Timestamp> {
        lock(&self.recent).first_time()
    }

    pub fn view(&self, at: Option<Timestamp>) -> Result<Arc<SweepView>, Refusal> {
        let (view, first) = {
            let mut recent = lock(&self.recent);
            (recent.view(at), recent.first_time())
        };
        if let Some(view) = view {
            return Ok(view);
        }
        match (&mut *lock(&self.past), first) {
            (Some(past), _) => past.view(at),
            (None, Some(first)) => Err(Refusal::Missing(format!(
                "the oldest sweep in memory is of {first:.0}; `serve --history` keeps older ones"
            ))),
            (None, None) => Err(Refusal::Unavailable(
                lock(&self.problem)
                    .clone()
                    .unwrap_or("the first sweep has not finished".to_owned()),
            )),
        }
    }
}

impl Documents for SweepCache {
    fn overview(&self, at: Option<Timestamp>) -> Result<Overview, Refusal> {
        let view = self.view(at)?;
        let (mut trend, views) = lock(&self.recent).trend(view.snapshot.time);
        trend.extend(views.iter().map(|view| view.overview().throughput));
        if trend.len() < SHORT_TREND
            && let Some(past) = &mut *lock(&self.past)
        {
            let first = *trend.first().unwrap_or(&view.overview().throughput);
            let mut earlier = past.trend(&view, first.time);
            earlier.extend(trend.is_empty().then_some(first));
            trend.splice(..0, earlier);
        }
        trend.drain(..trend.len().saturating_sub(MAX_POINTS));
        let problem = lock(&self.problem).clone();
        Ok(Overview { trend, problem, ..view.overview().clone() })
    }

    fn links(
        &self,
        at: Option<Timestamp>,
        query: &LinkQuery,
        offset: usize,
        limit: usize,
    ) -> Result<LinkTable, Refusal> {
        self.view(at)?.links(query, offset, limit)
    }

    fn link(
        &self,
        at: Option<Timestamp>,
        port: &str,
        since: Option<Timestamp>,
    ) -> Result<LinkPage, Refusal> {
        let view = self.view(at)?;
        let (port, head) = (view.port(port)?, view.head());
        if since.is_some_and(|since| since > head.time) {
            return Err(Refusal::Invalid(
                "`since` is after the sweep; give an earlier time".to_owned(),
            ));
        }
        let mut points = lock(&self.recent).trail(view.topology().key_of(port));
        let usual = Duration::try_from_secs_f64(USUAL_SWEEPS * head.seconds.unwrap_or(10.0));
        let start =
            since.unwrap_or(head.time.checked_sub(usual.unwrap_or_default()).unwrap_or(head.time));
        let is_enough = points.first().is_some_and(|first| first.time <= start);
        points.retain(|point| point.time <= head.time && since.is_none_or(|it| it <= point.time));
        if !is_enough && let Some(past) = &mut *lock(&self.past) {
            let stored = past.series(&view, port, start)?;
            // The history may be a sweep behind.
            points.retain(|point| stored.last().is_none_or(|last| last.time < point.time));
            points.splice(..0, stored);
        }
        if points.is_empty() {
            points.push(Point::of(&view.snapshot, Some(port)));
        }
        Ok(view.link(port, points))
    }

    fn look_up(&self, at: Option<Timestamp>, lookup: &Lookup) -> Result<Listing, Refusal> {
        self.view(at)?.look_up(lookup)
    }

    fn jobs(&self, at: Option<Timestamp>) -> Result<JobTable, Refusal> {
        Ok(self.view(at)?.jobs())
    }

    fn events(&self, at: Option<Timestamp>) -> Result<Vec<Event>, Refusal> {
        let query = fabwatch_history::Query { until: at, ..Default::default() };
        if let Some(past) = &*lock(&self.past) {
            return Ok(past.history()?.events(&query, EVENTS_LISTED)?);
        }
        let is_by_then =
            |event: &&Event| at.is_none_or(|at| event.time.as_microsecond() <= at.as_microsecond());
        Ok(lock(&self.events).iter().filter(is_by_then).cloned().collect())
    }
}
