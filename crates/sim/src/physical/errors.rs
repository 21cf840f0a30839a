//! What error correction counts on a link: healthy noise, and the wear that a fault adds.

use std::f64::consts::{LN_2, TAU};

use fabwatch_model::PortId;

use super::{BitErrorFault, whole};
use crate::counters::Time;
use crate::fabric::Fabric;

/// The counters were last cleared this long before the simulation began.
const AGE_SECONDS: f64 = 3600.0;
/// A link that worsens stays at this rate.
const WORST_RAW: f64 = 5e-4;
pub(super) const CODEWORD_BITS: f64 = 5440.0;
/// Retransmission mends all but this share of what correction leaves.
const LEFT_FOR_TRAFFIC: f64 = 1e-6;
/// Of the codewords with one bad symbol, a share of (1000 × raw)^0.6 have a second, and so on.
const TAIL_POWER: f64 = 0.6;
/// Healthy rates swing by this share over an hour, as with the temperature.
const SWING: f64 = 0.3;

#[derive(Debug, Clone, Copy)]
pub(super) struct Wear {
    fault: BitErrorFault,
    since: f64,
    until: f64,
}

/// Since the last clear.
#[derive(Debug, Default)]
pub(super) struct Counts {
    pub(super) seconds: f64,
    pub(super) bits: f64,
    pub(super) lanes: [f64; 4],
    pub(super) effective: f64,
    /// Codewords, by the symbols that were corrected in them.
    pub(super) bins: [f64; 16],
}

impl Counts {
    pub(super) fn raw(&self) -> u64 {
        self.lanes.into_iter().map(whole).sum()
    }

    pub(super) fn symbol(&self) -> f64 {
        self.effective * LEFT_FOR_TRAFFIC
    }
}

fn seconds(time: Time) -> f64 {
    time as f64 / 1e9
}

impl Wear {
    pub(super) fn new(now: Time, fault: BitErrorFault) -> Self {
        Self { fault, since: seconds(now), until: f64::INFINITY }
    }

    pub(super) fn end(&mut self, now: Time) {
        self.until = self.until.min(seconds(now));
    }

    fn raw(&self) -> f64 {
        self.fault.raw.unwrap_or(1e-6)
    }

    /// The integral over time of the growth of the raw rate to the power of `power`.
    fn exposure(&self, now: f64, power: f64) -> f64 {
        // What is there from the start was there before it.
        let before = if self.since == 0.0 { AGE_SECONDS } else { 0.0 };
        let lasted = now.min(self.until) - self.since;
        let Some(doubling) = self.fault.doubling else { return before + lasted };
        let per_second = LN_2 / doubling.0.as_secs_f64();
        let growing = lasted.min((WORST_RAW / self.raw()).ln().max(0.0) / per_second);
        let level = (power * per_second * growing).exp();
        before + (level - 1.0) / (power * per_second) + level * (lasted - growing)
    }

    /// The share of codewords with so many bad symbols, times the seconds that they came for.
    fn codewords(&self, now: f64, symbols: u8) -> f64 {
        let more = f64::from(symbols - 1) * TAIL_POWER;
        let share =
            (self.raw() * CODEWORD_BITS / 8.0).min(0.3) * (1000.0 * self.raw()).min(0.6).powf(more);
        share * self.exposure(now, 1.0 + more)
    }
}

impl Fabric {
    pub(super) fn error_counts(&self, now: Time, port: PortId) -> Counts {
        let Some(rate) = self.topology.port(port).rate else { return Counts::default() };
        let (now, speed, width) =
            (seconds(now), rate.wire_bits_per_second(), usize::from(rate.width).min(4));
        let mut counts = Counts { seconds: AGE_SECONDS + now, ..Counts::default() };
        counts.bits = counts.seconds * speed;

        let healthy = 10_f64.powf(-11.0 + 3.2 * self.draw(port, 0));
        let angle = TAU * (now / 3600.0 + self.draw(port, 1));
        let exposure = counts.seconds + SWING * 3600.0 / TAU * angle.sin();
        for (purpose, lane) in (2..).zip(&mut counts.lanes[..width]) {
            *lane = healthy * (0.5 + self.draw(port, purpose)) * speed * exposure / width as f64;
        }
        let raw: f64 = counts.lanes.iter().sum();
        counts.bins[1..4].copy_from_slice(&[raw, raw * 1e-4, raw * 2e-6]);
        // Half of all real ports have had a few errors that correction could not mend.
        counts.effective = (2.0 * self.draw(port, 6) - 1.0).max(0.0) * 1e-15 * counts.bits;

        for wear in self.physical.wear.get(&port).into_iter().flatten() {
            let errors = wear.raw() * speed * wear.exposure(now, 1.0);
            match wear.fault.lane {
                Some(lane) => counts.lanes[usize::from(lane) % width] += errors,
                None => {
                    counts.lanes[..width].iter_mut().for_each(|lane| *lane += errors / width as f64)
                }
            }
            for (symbols, bin) in (1..).zip(&mut counts.bins[1..]) {
                *bin += wear.codewords(now, symbols) * speed / CODEWORD_BITS;
            }
            counts.effective += speed
                * match wear.fault.effective {
                    Some(rate) => rate * wear.exposure(now, 1.0),
                    None => wear.codewords(now, 16) * 16.0 / CODEWORD_BITS,
                };
        }
        counts.bins[0] = (counts.bits / CODEWORD_BITS - counts.bins.iter().sum::<f64>()).max(0.0);
        counts
    }
}
