//! Scenes and series from a history on disk.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_history::{Error, History, Query};
use fabwatch_model::Inspection;
use jiff::Timestamp;

use crate::scene::{find_port, key_of};
use crate::series::{Point, Thinner};
use crate::{Diagnosis, Refusal, Rules, Scene};

#[derive(Debug)]
pub(crate) struct Past {
    directory: PathBuf,
    rules: Arc<Rules>,
    /// The last that was read, and the time that it was found by.
    scene: Option<(Timestamp, Arc<Scene>)>,
    /// The last that was read, and what was asked for.
    series: Option<(Vec<String>, [Timestamp; 2], Vec<Point>)>,
}

impl Past {
    pub(crate) fn new(directory: PathBuf, rules: Arc<Rules>) -> Self {
        Self { directory, rules, scene: None, series: None }
    }

    /// The last that began at or before `time`, or the newest.
    pub(crate) fn scene(&mut self, time: Option<Timestamp>) -> Result<Arc<Scene>, Refusal> {
        let mut history = History::open(&self.directory)?;
        let wanted = time.map_or_else(|| history.extent().map(|(_, last)| last), Ok)?;
        match self.scene.take() {
            Some((asked, scene)) if asked == wanted || time == Some(scene.head().time) => {
                return Ok(Arc::clone(&self.scene.insert((asked, scene)).1));
            }
            _ => {}
        }
        let (source, snapshot) = match history.snapshot_at(time, Duration::ZERO) {
            Err(Error::Gap { last, .. }) => history.snapshot_at(Some(last), Duration::ZERO)?,
            found => found?,
        };
        let mut report = self.rules.judge(&snapshot, &Inspection::default());
        report.notes.extend(history.take_warnings());
        let diagnosis = Diagnosis::of_report(&report, &snapshot.topology);
        let scene = Scene::new(source, snapshot, diagnosis, Arc::clone(&self.rules));
        Ok(Arc::clone(&self.scene.insert((wanted, scene.into())).1))
    }

    /// The points of the link at `port` from `since` up to `scene`.
    pub(crate) fn series(
        &mut self,
        scene: &Scene,
        port: fabwatch_model::PortId,
        since: Timestamp,
    ) -> Result<Vec<Point>, Refusal> {
        let (topology, until) = (scene.topology(), scene.snapshot.time);
        let ends = fabwatch_health::scores::Link::at(topology, port).ends();
        let keys = ends.map(|end| key_of(topology, end));
        let targets = Vec::from_iter(keys.map(|(guid, number)| format!("{guid}:{number}")));
        if let Some((known, period, points)) = &self.series
            && (known, *period) == (&targets, [since, until])
        {
            return Ok(points.clone());
        }
        let query = Query { since: Some(since), until: Some(until), targets };
        let (key, mut thinner) = (key_of(topology, port), Thinner::new(since, until));
        History::open(&self.directory)?.sweeps(&query, |sweep| {
            thinner.push(Point::of(sweep.snapshot, find_port(&sweep.snapshot.topology, key)));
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
