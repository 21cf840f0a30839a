//! Error rates, from the differences of a port's counts.
//!
//! One error in two seconds is over every limit, and proves nothing. So a rate is taken over the
//! time since its baseline only when that time can tell, and otherwise since the last clear. The
//! baseline moves on only then, so that rare errors add up until they can.

use fabwatch_model::{Gauge, LinkRate, Measurement, PortId};
use fabwatch_wire::ib::vendor::{BitErrors, Histogram, HistogramBins, Retransmissions};
use rustc_hash::FxHashMap;

/// So many errors give a rate within a factor of two.
const ENOUGH_ERRORS: f64 = 20.0;
/// A bin with fewer codewords is too uncertain to draw a line through.
const ENOUGH_CODEWORDS: u64 = 10;
const BINS_FITTED: usize = 3;
/// Below this rate before correction, the tail of a histogram is old or is chance.
const LEAST_BER_FOR_A_TAIL: f64 = 1e-7;
const MOST_LANES: usize = 4;

/// So many errors among so many bits or codewords.
#[derive(Debug, Clone, Copy, Default)]
struct Share {
    errors: u64,
    among: u64,
}

impl Share {
    fn rate(self) -> f64 {
        self.errors as f64 / self.among as f64
    }

    /// The part of `self` since `baseline` if that can tell, and else the whole.
    fn recent(self, baseline: &mut Self) -> Self {
        let since =
            self.errors.checked_sub(baseline.errors).zip(self.among.checked_sub(baseline.among));
        let (Some((errors, among)), 1..) = (since, baseline.among) else {
            // It is the first reading, or somebody has cleared the counts.
            *baseline = self;
            return self;
        };
        if among == 0 || (errors as f64).max(self.rate() * among as f64) < ENOUGH_ERRORS {
            return self;
        }
        *baseline = self;
        Self { errors, among }
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Baseline {
    raw: Share,
    lanes: [u64; MOST_LANES],
    effective: Share,
    symbol: Share,
    retransmitted: Share,
}

#[derive(Debug, Default)]
pub(super) struct ErrorBaselines {
    by_port: Vec<Baseline>,
    /// Only of the ports whose tail is judged.
    histograms: FxHashMap<PortId, [u64; 16]>,
}

/// To two digits, which is all that a rate is good for, and packs well.
fn rounded(value: f64) -> f64 {
    let scale = 10_f64.powf(1.0 - value.log10().floor());
    if value > 0.0 { (value * scale).round() / scale } else { value }
}

impl ErrorBaselines {
    fn of(&mut self, port: PortId) -> &mut Baseline {
        if self.by_port.len() <= port.index() {
            self.by_port.resize(port.index() + 1, Baseline::default());
        }
        &mut self.by_port[port.index()]
    }

    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Positive, and saturates.
    pub(super) fn store_rates(
        &mut self,
        port: PortId,
        rate: Option<LinkRate>,
        counts: &BitErrors,
        into: &mut Measurement,
    ) {
        let Some(rate) = rate else { return };
        let by_the_clock = rate.wire_bits_per_second() * counts.milliseconds() as f64 / 1e3;
        let among =
            if counts.received_bits() > 0 { counts.received_bits() } else { by_the_clock as u64 };
        if among == 0 {
            return;
        }
        let width = usize::from(rate.width).min(MOST_LANES);
        let (baseline, mut lanes) = (self.of(port), [0; MOST_LANES]);
        lanes[..width].copy_from_slice(&counts.lane_errors()[..width]);

        let whole = Share { errors: lanes.into_iter().fold(0, u64::saturating_add), among };
        let raw = whole.recent(&mut baseline.raw);
        for (lane, (now, before)) in (0..).zip(lanes.into_iter().zip(baseline.lanes).take(width)) {
            let errors = if raw.among == among { now } else { now.saturating_sub(before) };
            into.set_at(
                Gauge::LaneBer,
                lane,
                rounded(Share { errors, ..raw }.rate() * width as f64),
            );
        }
        if baseline.raw.among == among {
            baseline.lanes = lanes;
        }
        let effective =
            Share { errors: counts.effective_errors(), among }.recent(&mut baseline.effective);
        let symbol = Share { errors: counts.symbol_errors(), among }.recent(&mut baseline.symbol);
        for (share, rate, count) in [
            (raw, Gauge::RawBer, Gauge::RawErrors),
            (effective, Gauge::EffectiveBer, Gauge::EffectiveErrors),
            (symbol, Gauge::SymbolBer, Gauge::SymbolErrors),
        ] {
            into.set(rate, rounded(share.rate()));
            into.set(
                count,
                if share.errors < 1000 {
                    share.errors as f64
                } else {
                    rounded(share.errors as f64)
                },
            );
        }
    }

    pub(super) fn store_retransmissions(
        &mut self,
        port: PortId,
        counts: &Retransmissions,
        into: &mut Measurement,
    ) {
        let whole = Share { errors: counts.sent_again(), among: counts.sent() };
        into.set(
            Gauge::Retransmitted,
            rounded(whole.recent(&mut self.of(port).retransmitted).rate()),
        );
    }

    pub(super) fn store_histogram(
        &mut self,
        port: PortId,
        bins: Option<&HistogramBins>,
        counts: &Histogram,
        into: &mut Measurement,
    ) {
        let Some(bins) = bins.filter(|bins| bins.most_correctable() > 0) else { return };
        let symbols = bins.ranges().map(|range| f64::from(range & 0x3F));
        let used = usize::from(bins.count()).min(symbols.len());
        let (totals, before) = (counts.bins(), self.histograms.remove(&port).unwrap_or_default());
        if let Some(worst) = totals[..used].iter().rposition(|count| *count > 0) {
            into.set(Gauge::FecWorstBin, symbols[worst]);
        }
        if into.get(Gauge::RawBer) < Some(LEAST_BER_FOR_A_TAIL) {
            return;
        }
        self.histograms.insert(port, totals);
        let was_cleared = totals.iter().zip(before).any(|(now, before)| *now < before);
        let recent = totals
            .iter()
            .zip(before)
            .map(|(now, before)| now - if was_cleared { 0 } else { before });
        let points = Vec::from_iter(symbols.into_iter().zip(recent).take(used));
        if let Some(loss) = predicted_loss(&points, bins.most_correctable()) {
            into.set(Gauge::CodewordLoss, rounded(loss));
        }
    }
}

/// The share of codewords with more errors than can be corrected, if the tail goes on as its last
/// well-filled bins do. Each point is a number of symbols, and the codewords that had so many wrong.
fn predicted_loss(points: &[(f64, u64)], most_correctable: u8) -> Option<f64> {
    let filled = Vec::from_iter(
        points.iter().filter(|(symbols, count)| *symbols > 0.0 && *count >= ENOUGH_CODEWORDS),
    );
    let tail = &filled[filled.len().checked_sub(BINS_FITTED)?..];
    let ((first_symbols, first), (symbols, last)) = (*tail[0], *tail[BINS_FITTED - 1]);
    let step = (last as f64 / first as f64).powf(1.0 / (symbols - first_symbols));
    let all: f64 = points.iter().map(|(_, count)| *count as f64).sum();
    let beyond = last as f64 * step.powf(f64::from(most_correctable) + 1.0 - symbols);
    // A tail that does not fall is that of a few bursts, which say nothing of the next bin.
    (step < 0.9).then(|| (beyond / (1.0 - step) / all).max(1e-30))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_errors_add_up_until_they_can_tell_and_a_cure_shows_at_once() {
        let mut baseline = Share::default();
        let mut rate = |errors, among| Share { errors, among }.recent(&mut baseline).rate();
        assert_eq!(rate(10, 1000), 0.01);
        assert_eq!(rate(11, 1002), 11.0 / 1002.0);
        assert_eq!(rate(40, 1010), 3.0);
        assert_eq!(rate(40, 2010), 40.0 / 2010.0);
        assert_eq!(rate(40, 20_000), 0.0);
        assert_eq!(rate(1, 10), 0.1);
    }

    #[test]
    fn a_real_flat_tail_predicts_no_loss_and_a_long_one_does() {
        let loss = |counts: &[u64]| {
            predicted_loss(&Vec::from_iter((0..).map(f64::from).zip(counts.iter().copied())), 15)
        };
        let healthy = [22_858_119_037_881, 65_755_507, 7970, 177, 64, 2, 1, 1, 3];
        assert!(loss(&healthy).unwrap() < 1e-20);
        let long = Vec::from_iter((0..12).map(|bin| 1_000_000_000 >> (2 * bin)));
        assert!((loss(&long).unwrap() / 0.25_f64.powi(16) - 1.0).abs() < 0.1);
        assert_eq!(loss(&[1000, 100, 3]), None);
    }
}
