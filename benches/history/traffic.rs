//! Sweeps 10 s apart with noisy traffic. The simulator's own is steady, and would pack too well.
//!
//! Six ports in ten are busy in seven counters: data, packets and unicast packets each way, and
//! wait. A busy port's load is log-normal about a tenth of its link, and varies by 40% from sweep to
//! sweep, as do its packets' size and its wait. Each other counter moves on one port in 200. The
//! times at which ports were read are those of real sweeps of the simulator.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, Moment, Reading, Snapshot, Source};
use fabwatch_monitor::Monitor;
use fastrand::Rng;
use jiff::Timestamp;

pub const BUSY: [Counter; 7] =
    [XmitData, RcvData, XmitPackets, RcvPackets, UnicastXmitPackets, UnicastRcvPackets, XmitWait];
const INTERVAL: Duration = Duration::from_secs(10);
/// What an NDR link carries in an interval.
const FULL_WORDS: f64 = 50e9 / 4.0 * 10.0;

struct Habit {
    /// Its usual share of the link, each way.
    load: [f64; 2],
    words_per_packet: f64,
    others: CounterSet,
    values: [u64; Counter::MAIN],
}

pub struct Traffic {
    pub source: Source,
    monitor: Monitor,
    random: Rng,
    habits: Vec<Habit>,
    last: Arc<Vec<Reading>>,
    ndr: Arc<fabwatch_model::Topology>,
    sweeps: u32,
}

fn log_normal(random: &mut Rng, sigma: f64) -> f64 {
    let normal =
        (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (sigma * normal).exp()
}

#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Counts are positive.
fn whole(count: f64) -> u64 {
    count as u64
}

impl Habit {
    fn new(random: &mut Rng) -> Self {
        let is_busy = random.f64() < 0.6;
        let rare = CounterSet::MAIN - CounterSet::of(&BUSY);
        let mut habit = Self {
            load: [(); 2].map(|()| if is_busy { 0.1 * log_normal(random, 1.0) } else { 0.0 }),
            words_per_packet: 100.0 + 800.0 * random.f64(),
            others: rare.iter().filter(|_| random.f64() < 0.005).collect(),
            values: [0; _],
        };
        // It has been up for a week.
        habit.advance(random, 60_000);
        habit
    }

    fn advance(&mut self, random: &mut Rng, intervals: u64) {
        let mut rises = [0; Counter::MAIN];
        for counter in self.others.iter() {
            rises[counter as usize] = random.u64(..100);
        }
        let ways = [
            [XmitData, XmitPackets, UnicastXmitPackets, MulticastXmitPackets],
            [RcvData, RcvPackets, UnicastRcvPackets, MulticastRcvPackets],
        ];
        for (load, way) in self.load.into_iter().zip(ways) {
            let [data, packets, unicast, multicast] = way.map(|counter| counter as usize);
            if load > 0.0 {
                let words = (load * log_normal(random, 0.4)).min(0.95) * FULL_WORDS;
                rises[data] = whole(words);
                rises[unicast] = whole(words / self.words_per_packet / log_normal(random, 0.4));
            }
            rises[packets] = rises[unicast] + rises[multicast];
        }
        rises[XmitWait as usize] =
            whole(rises[XmitData as usize] as f64 / 1000.0 * log_normal(random, 0.4));
        for (value, rise) in self.values.iter_mut().zip(rises) {
            *value += rise * intervals;
        }
    }
}

impl Traffic {
    pub fn new(hosts: usize) -> Self {
        let ((source, monitor), mut random) = (crate::monitor(hosts), Rng::with_seed(1));
        let mut ndr = fabwatch_model::Topology::clone(monitor.topology());
        for port in ndr.sorted_linked_ports() {
            ndr.port_mut(port).rate = "4xNDR".parse().ok();
        }
        let habits = (0..ndr.port_slots()).map(|_| Habit::new(&mut random)).collect();
        Self { source, monitor, random, habits, last: Arc::default(), ndr: ndr.into(), sweeps: 0 }
    }

    pub fn next_snapshot(&mut self) -> Snapshot {
        let real = self.monitor.next_snapshot().unwrap();
        // A sleeper wakes a little late.
        let elapsed = INTERVAL * self.sweeps + Duration::from_micros(self.random.u64(..200));
        self.sweeps += 1;
        let moved = |at: Moment| {
            let at_here = elapsed + at.elapsed().saturating_sub(real.elapsed);
            Moment::new(at_here.as_micros().try_into().unwrap(), at.spread_micros())
        };
        let mut readings = Vec::clone(&real.readings);
        for (reading, habit) in
            readings.iter_mut().zip(&mut self.habits).filter(|pair| pair.0.is_read())
        {
            habit.advance(&mut self.random, 1);
            let wide: [(Counter, u64); Counter::MAIN] =
                std::array::from_fn(|index| (Counter::ALL[index], habit.values[index]));
            let narrow = wide.map(|(counter, value)| {
                (counter, value.min(counter.narrow_max()).try_into().unwrap())
            });
            let banks = reading.infiniband_mut();
            banks.wide.store(moved(banks.wide.at), CounterSet::NONE, &wide);
            banks.narrow.store(moved(banks.narrow.at), CounterSet::NONE, &narrow);
        }
        let earlier = std::mem::replace(&mut self.last, readings.into());
        Snapshot {
            topology: Arc::clone(&self.ndr),
            time: "2026-01-05T00:00:00Z".parse::<Timestamp>().unwrap() + elapsed,
            elapsed,
            readings: Arc::clone(&self.last),
            earlier,
            ..real
        }
    }
}
