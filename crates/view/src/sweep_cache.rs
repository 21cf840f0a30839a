//! The documents of any sweep that is still known.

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
}

#[derive(Debug, Default)]
pub struct SweepCache {
    recent: Mutex<Recent>,
    /// The lock lets one request at a time read the history, which bounds their memory.
    past: Mutex<Option<Past>>,
    problem: Mutex<Option<String>>,
}

impl SweepCache {
    pub fn push(&self, view: SweepView) {
        lock(&self.recent).push(view);
        *lock(&self.problem) = None;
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
        let is_enough =
            points.first().is_some_and(|first| first.time <= since.unwrap_or(head.time));
        points.retain(|point| point.time <= head.time && since.is_none_or(|it| it <= point.time));
        if !is_enough && let Some(past) = &mut *lock(&self.past) {
            let usual = Duration::try_from_secs_f64(USUAL_SWEEPS * head.seconds.unwrap_or(10.0));
            let usual = head.time.checked_sub(usual.unwrap_or_default()).unwrap_or(head.time);
            let stored = past.series(&view, port, since.unwrap_or(usual))?;
            // The history may be a sweep behind.
            points.retain(|point| stored.last().is_none_or(|last| last.time < point.time));
            points.splice(..0, stored);
        }
        if points.is_empty() {
            points.push(Point::of(&view.snapshot, Some(port)));
        }
        Ok(view.link(port, points))
    }
}
