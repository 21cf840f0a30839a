//! The latest sweeps, in memory. Whole ones are large, so what charts need is kept for longer.

use std::collections::VecDeque;
use std::sync::Arc;

use fabwatch_model::PortKey;
use jiff::{SignedDuration, Timestamp};

use crate::series::{MAX_POINTS, Point};
use crate::{SweepView, Throughput};

/// For whole sweeps, while someone is looking and while nobody is.
const VIEWED_BYTES: usize = 256 << 20;
const IDLE_BYTES: usize = 8 << 20;
/// Someone is looking for this long after a request, by the sweeps' clock.
const VIEWED_FOR: SignedDuration = SignedDuration::from_mins(10);
/// The links whose points are kept after their sweeps have gone.
const TRAILS: usize = 16;
/// The sweeps that stay for as long as someone who has paused keeps asking for them.
const HELD: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Recent {
    /// Oldest first, as are the next two.
    views: VecDeque<Arc<SweepView>>,
    older_trend: VecDeque<Throughput>,
    trails: VecDeque<(PortKey, VecDeque<Point>)>,
    held: Vec<Arc<SweepView>>,
    viewed: Option<Timestamp>,
}

impl Recent {
    pub(crate) fn push(&mut self, view: SweepView) {
        let time = view.snapshot.time;
        // The calendar clock was set back.
        if self.views.back().is_some_and(|last| last.snapshot.time > time) {
            *self = Self::default();
        }
        let is_viewed = self.viewed.is_some_and(|viewed| time.duration_since(viewed) < VIEWED_FOR);
        if !is_viewed {
            self.trails.clear();
            self.held.clear();
        }
        for (key, points) in &mut self.trails {
            keep(points, point(&view, *key));
        }
        let room = if is_viewed { VIEWED_BYTES } else { IDLE_BYTES } / view.bytes().max(1);
        self.views.push_back(view.into());
        for old in self.views.drain(..self.views.len().saturating_sub(room.clamp(1, MAX_POINTS))) {
            let unknown = Throughput {
                time: old.snapshot.time,
                bytes_per_second: None,
                packets_per_second: None,
                stalled_ports: None,
            };
            match old.overview.get() {
                _ if !is_viewed => self.older_trend.clear(),
                overview => {
                    keep(&mut self.older_trend, overview.map_or(unknown, |it| it.throughput))
                }
            }
        }
    }

    /// The last that began at or before `time`, or the latest.
    pub(crate) fn view(&mut self, time: Option<Timestamp>) -> Option<Arc<SweepView>> {
        self.viewed = self.views.back().map(|latest| latest.snapshot.time);
        let Some(time) = time else { return self.views.back().cloned() };
        let is_it =
            |view: &&Arc<SweepView>| view.snapshot.time.as_microsecond() == time.as_microsecond();
        let view = self.views.iter().rfind(|view| view.began_by(time));
        let view = Arc::clone(view.or_else(|| self.held.iter().find(is_it))?);
        self.held.retain(|held| !Arc::ptr_eq(held, &view));
        self.held.truncate(HELD - 1);
        self.held.insert(0, Arc::clone(&view));
        Some(view)
    }

    pub(crate) fn first_time(&self) -> Option<Timestamp> {
        self.views.front().map(|view| view.snapshot.time)
    }

    /// The throughput of the sweeps that have gone, and then those that are here, up to `time`.
    pub(crate) fn trend(&self, time: Timestamp) -> (Vec<Throughput>, Vec<Arc<SweepView>>) {
        let older = self.older_trend.iter().filter(|point| point.time <= time);
        let views = self.views.iter().filter(|view| view.began_by(time));
        (older.copied().collect(), views.cloned().collect())
    }

    /// The points of the link at `key`, which from now on are kept for longer.
    pub(crate) fn trail(&mut self, key: PortKey) -> Vec<Point> {
        let known = self.trails.iter().position(|(known, _)| *known == key);
        let trail = known.and_then(|at| self.trails.remove(at));
        let trail =
            trail.unwrap_or_else(|| (key, self.views.iter().map(|it| point(it, key)).collect()));
        let points = trail.1.iter().cloned().collect();
        self.trails.truncate(TRAILS - 1);
        self.trails.push_front(trail);
        points
    }
}

impl SweepView {
    pub(crate) fn began_by(&self, time: Timestamp) -> bool {
        self.snapshot.time.as_microsecond() <= time.as_microsecond()
    }
}

fn point(view: &SweepView, key: PortKey) -> Point {
    Point::of(&view.snapshot, view.topology().find_port(key))
}

fn keep<T>(points: &mut VecDeque<T>, point: T) {
    points.drain(..(points.len() + 1).saturating_sub(MAX_POINTS));
    points.push_back(point);
}
