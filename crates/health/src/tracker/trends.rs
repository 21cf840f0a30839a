//! Readings that get worse step after step. Noise and single jumps make no steps, so a few numbers
//! for each port are enough, whether its decline takes an hour or a month.

use std::hash::BuildHasher;

use fabwatch_model::{Gauge, Item, Measurement, PortKey};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

/// So many readings must each have been a step worse than all before.
const STEPS: u8 = 4;
/// A climb is over when its last step is this many of its usual steps ago.
const PATIENCE: f64 = 3.0;
const DAY: f64 = 86_400.0;

/// For the error rate in powers of ten, the light in dB and the temperature in °C: the size of a
/// step, and the least time, which keeps a job's start or a day's warmth from passing for a trend.
const SERIES: [(f64, f64); 3] = [(0.25, 0.0), (0.5, DAY / 4.0), (2.5, 2.0 * DAY)];

/// Each point is a value, which rises as things get worse, and its time in seconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Climb {
    first_step: (f32, u32),
    last_step: (f32, u32),
    steps: u8,
}

impl Climb {
    /// Gives its rise in a second, if it is a trend.
    #[allow(clippy::cast_possible_truncation)] // Seven digits are plenty.
    fn follow(&mut self, value: f64, time: u32, (step, least_seconds): (f64, f64)) -> Option<f64> {
        let (point, level) = ((value as f32, time), f64::from(self.last_step.0));
        if self.last_step.1 == 0
            || time < self.last_step.1
            || value < level - if self.steps == 0 { 0.0 } else { step }
        {
            *self = Self { first_step: point, last_step: point, steps: 0 };
        } else if value >= level + step {
            let first_step = if self.steps == 0 { point } else { self.first_step };
            *self = Self { first_step, last_step: point, steps: self.steps.saturating_add(1) };
        }
        let seconds = f64::from(self.last_step.1 - self.first_step.1);
        let is_recent = f64::from(time - self.last_step.1)
            <= PATIENCE * seconds / f64::from(self.steps.max(2) - 1);
        if !is_recent && self.steps > 1 {
            *self = Self { first_step: point, last_step: point, steps: 0 };
        }
        (self.steps >= STEPS && seconds > least_seconds)
            .then(|| f64::from(self.last_step.0 - self.first_step.0) / seconds)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Climbs {
    /// A hash of the module's serial number: a new module starts afresh.
    module: u32,
    series: [Climb; 3],
}

#[derive(Debug, Default)]
pub struct Trends {
    by_port: FxHashMap<PortKey, Climbs>,
    /// Those that have made some steps. The rest lose nothing by starting again.
    climbing: FxHashMap<PortKey, Climbs>,
}

impl Trends {
    pub(super) fn new(stored: Vec<(PortKey, Climbs)>) -> Self {
        Self { by_port: stored.iter().copied().collect(), climbing: stored.into_iter().collect() }
    }

    pub(super) fn stored(&self) -> Vec<(PortKey, Climbs)> {
        self.climbing.iter().map(|(port, climbs)| (*port, *climbs)).collect()
    }

    /// Takes in a new measurement, and adds the trends that it continues.
    pub fn follow(&mut self, port: PortKey, measured: &mut Measurement) {
        let weakest =
            measured.all(Gauge::RxPower).iter().map(|it| -f64::from(it.value)).reduce(f64::max);
        let rate = measured.get(Gauge::RawBer).filter(|it| *it > 0.0).map(f64::log10);
        let values = [rate, weakest, measured.get(Gauge::ModuleTemperature)];
        let (Ok(time), true) =
            (u32::try_from(measured.time.as_second()), values.iter().any(Option::is_some))
        else {
            return;
        };
        let module = u32::try_from(FxBuildHasher.hash_one(measured.text(Item::ModuleSerial)) >> 32)
            .unwrap_or(0);
        let climbs = self.by_port.entry(port).or_default();
        if climbs.module != module {
            *climbs = Climbs { module, ..Climbs::default() };
        }
        let [rate, light, heat] =
            [0, 1, 2].map(|it| climbs.series[it].follow(values[it]?, time, SERIES[it]));
        let trends = [
            (Gauge::BerDoubling, rate.map(|rise| (2_f64.log10() / rise).round())),
            (Gauge::RxPowerDrift, light.map(|rise| -rise * DAY)),
            (Gauge::TemperatureDrift, heat.map(|rise| rise * DAY)),
        ];
        for (gauge, value) in trends {
            measured.set(gauge, value.unwrap_or(f64::NAN));
        }
        if climbs.series.iter().any(|climb| climb.steps > 1) {
            self.climbing.insert(port, *climbs);
        } else {
            self.climbing.remove(&port);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last of `values`, an hour apart, as a rise in an hour.
    fn trend(values: impl IntoIterator<Item = f64>, series: usize) -> Option<f64> {
        let mut climb = Climb::default();
        let rises =
            (1..).zip(values).map(|(hour, value)| climb.follow(value, 3600 * hour, SERIES[series]));
        Vec::from_iter(rises).pop().flatten().map(|rise| (rise * 3600.0 * 100.0).round() / 100.0)
    }

    #[test]
    fn a_steady_decline_is_a_trend_and_a_jump_a_cycle_or_a_plateau_is_not() {
        let hours = |count: u32| (0..count).map(f64::from);
        assert_eq!(trend(hours(30).map(|hour| -9.0 + 0.1 * hour), 0), Some(0.1));
        assert_eq!(trend(hours(30).map(|hour| if hour < 25.0 { -9.0 } else { -6.0 }), 0), None);
        assert_eq!(trend(hours(60).map(|hour| -9.0 + 0.1 * hour.min(30.0)), 0), None);
        for end in 1..200 {
            assert_eq!(
                trend(
                    hours(end)
                        .map(|hour| 55.0 + 10.0 * (hour / 24.0 * std::f64::consts::TAU).sin()),
                    2
                ),
                None
            );
        }
        assert_eq!(trend(hours(200).map(|hour| 55.0 + 0.1 * hour), 2), Some(0.1));
    }
}
