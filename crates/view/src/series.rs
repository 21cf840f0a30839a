//! One link's figures over time.

use fabwatch_model::Gauge;
use std::time::Duration;

use fabwatch_health::scores::{PortScore, Scoring};
use fabwatch_model::{Counter, PortId, Snapshot};
use jiff::Timestamp;

use crate::sweep_view::to_microseconds;

/// The most in a document, but for those that mark gaps.
pub(crate) const MAX_POINTS: usize = 300;
/// A step of this many times the span of its rates has left time out.
const GAP: f64 = 2.5;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Figure {
    Utilization,
    Stall,
    Rate(Counter),
    /// By its place in [`CHARTED`].
    Gauge(usize),
}

/// Of one with lanes, the lowest is kept.
pub(crate) const CHARTED: [Gauge; 4] =
    [Gauge::RawBer, Gauge::EffectiveBer, Gauge::RxPower, Gauge::ModuleTemperature];

const FIGURES: usize = Counter::COUNT + 2 + CHARTED.len();

impl Figure {
    fn index(self) -> usize {
        match self {
            Self::Rate(counter) => counter as usize,
            Self::Utilization => Counter::COUNT,
            Self::Stall => Counter::COUNT + 1,
            Self::Gauge(place) => Counter::COUNT + 2 + place,
        }
    }
}

/// Both ends of a link in one sweep, or their means over several.
#[derive(Debug, Clone)]
pub(crate) struct Point {
    pub(crate) time: Timestamp,
    seconds: f64,
    /// NaN is unknown: an `Option` would double the size.
    ends: [[f64; FIGURES]; 2],
}

impl Point {
    fn unknown(time: Timestamp) -> Self {
        Self { time: to_microseconds(time), seconds: 0.0, ends: [[f64::NAN; _]; 2] }
    }

    pub(crate) fn of(snapshot: &Snapshot, port: Option<PortId>) -> Self {
        let mut point = Self::unknown(snapshot.time);
        let Some(port) = port else { return point };
        // No figure here depends on the weights.
        let (near, far) = PortScore::of_link(snapshot, &Scoring::default(), port, None);
        let ends = [Some((port, near)), snapshot.topology.port(port).peer.zip(far)];
        for (figures, (port, score)) in point.ends.iter_mut().zip(ends.into_iter().flatten()) {
            let sample = snapshot.sample(port);
            let rates = sample.rated().iter().map(|it| (Figure::Rate(it), sample.rate(it)));
            let shares = [(Figure::Utilization, score.utilization), (Figure::Stall, score.stall)];
            let lowest = |gauge: Gauge| {
                snapshot.measurement(port)?.all(gauge).iter().map(|it| it.number()).reduce(f64::min)
            };
            let gauges = (0..).map(Figure::Gauge).zip(CHARTED.map(lowest));
            for (figure, value) in rates.chain(shares).chain(gauges) {
                figures[figure.index()] = value.unwrap_or(f64::NAN);
            }
            point.seconds = point.seconds.max(sample.seconds(Counter::XmitData).unwrap_or(0.0));
        }
        point
    }

    pub(crate) fn get(&self, end: usize, figure: Figure) -> Option<f64> {
        Some(self.ends[end][figure.index()]).filter(|value| !value.is_nan())
    }

    pub(crate) fn is_gap(&self) -> bool {
        self.seconds == 0.0
    }

    /// Each figure's mean over the time in which it is known.
    fn mean(points: &[Self]) -> Option<Self> {
        let mut mean = Self::unknown(points.last()?.time);
        mean.seconds = points.iter().map(|point| point.seconds).sum();
        for (end, figures) in mean.ends.iter_mut().enumerate() {
            for (index, figure) in figures.iter_mut().enumerate() {
                let values = points.iter().map(|point| (point.ends[end][index], point.seconds));
                let (sum, seconds) = values
                    .filter(|(value, _)| !value.is_nan())
                    .fold((0.0, 0.0), |sums, (value, time)| (sums.0 + value * time, sums.1 + time));
                *figure = sum / seconds;
            }
        }
        Some(mean)
    }
}

/// Takes any number of points in order of time, and gives at most [`MAX_POINTS`].
#[derive(Debug)]
pub(crate) struct Thinner {
    since: Timestamp,
    step: Duration,
    done: Vec<Point>,
    pending: Vec<Point>,
}

impl Thinner {
    pub(crate) fn new(since: Timestamp, until: Timestamp) -> Self {
        let step = until.duration_since(since).unsigned_abs().div_f64((MAX_POINTS - 1) as f64);
        Self { since, step: step + Duration::from_nanos(1), done: Vec::new(), pending: Vec::new() }
    }

    pub(crate) fn push(&mut self, point: Point) {
        let slot = |point: &Point| {
            point.time.duration_since(self.since).unsigned_abs().as_nanos() / self.step.as_nanos()
        };
        if self.pending.first().is_some_and(|first| slot(first) < slot(&point)) {
            self.done.extend(Point::mean(&std::mem::take(&mut self.pending)));
        } else if self.pending.len() >= MAX_POINTS {
            self.pending = Vec::from_iter(Point::mean(&self.pending));
        }
        self.pending.push(point);
    }

    pub(crate) fn finish(mut self) -> Vec<Point> {
        self.done.extend(Point::mean(&self.pending));
        self.done
    }
}

/// Puts an unknown point wherever no sweep covers the time between two, so that no chart joins them.
pub(crate) fn with_gaps(points: Vec<Point>) -> Vec<Point> {
    let mut marked: Vec<Point> = Vec::with_capacity(points.len());
    for point in points {
        if point.seconds > 0.0
            && let Some(last) = marked.last()
        {
            let step = point.time.duration_since(last.time);
            if step.as_secs_f64() > GAP * point.seconds {
                marked.push(Point::unknown(last.time.checked_add(step / 2).unwrap_or(last.time)));
            }
        }
        marked.push(point);
    }
    marked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_long_series_keeps_its_mean_and_its_gap() {
        let mut thinner = Thinner::new(time(0), time(30_000));
        for second in (0..30_000).filter(|second| !(10_000..12_000).contains(second)) {
            let mut point = Point { seconds: 1.0, ..Point::unknown(time(second)) };
            point.ends[0][Figure::Stall.index()] = if second % 2 == 0 { 0.2 } else { 0.6 };
            thinner.push(point);
        }
        let points = with_gaps(thinner.finish());
        let stalls = Vec::from_iter(points.iter().map(|point| point.get(0, Figure::Stall)));
        assert!((270..=MAX_POINTS).contains(&points.len()));
        assert_eq!(stalls.iter().filter(|stall| stall.is_none()).count(), 1);
        assert!(stalls.iter().flatten().all(|stall| (stall - 0.4).abs() < 0.01));
        assert!(points.iter().all(|point| point.get(1, Figure::Stall).is_none()));
    }
}
