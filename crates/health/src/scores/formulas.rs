//! One port's score, from its own counters and its neighbour's.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{CounterSet, PortId, Sample, Snapshot, Technology};

use super::traffic::Traffic;
use super::{Category, PortScore, Scoring, VlSet};

/// Counts are scaled to this interval, opa-fm's usual one, so a threshold means the same at any.
const REFERENCE_SECONDS: f64 = 10.0;
const FLIT_BYTES: f64 = 8.0;
const BEST_QUALITY: u8 = 5;

pub(super) struct End<'a> {
    snapshot: &'a Snapshot,
    port: PortId,
    sample: Sample,
    lanes: Vec<(u8, Sample)>,
    vls: Option<VlSet>,
}

impl<'a> End<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, port: PortId, vls: Option<VlSet>) -> Self {
        let (sample, lanes) = (snapshot.sample(port), snapshot.vl_samples(port));
        Self { snapshot, port, sample, lanes, vls }
    }

    fn traffic(&self) -> Traffic<'_> {
        Traffic { port: &self.sample, lanes: &self.lanes, vls: self.vls }
    }

    pub(super) fn score(&self, far: Option<&Self>, scoring: &Scoring) -> PortScore {
        let (ours, theirs) = (self.traffic(), far.map(Self::traffic));
        // Both ends count the same traffic, so either will do.
        let sent = |xmit, rcv| {
            let rates = [ours.rate(xmit), theirs.and_then(|theirs| theirs.rate(rcv))];
            rates.into_iter().flatten().reduce(f64::max)
        };
        let bytes = sent(XmitData, RcvData);
        let capacity = self.snapshot.topology.xmit_rate(self.port);
        let category = |category: Category| {
            let applies = category.applies(self.sample.technology, self.vls);
            applies.then(|| self.category(category, far, scoring)).flatten().map(whole)
        };
        let stalls = ours.parts().map(|part| self.snapshot.stalled(self.port, part));
        let discards = ours.rate(XmitDiscards).zip(ours.rate(XmitPackets));
        PortScore {
            status: self.sample.status,
            was_cleared: !self.sample.cleared.is_empty(),
            bytes,
            packets: sent(XmitPackets, RcvPackets),
            errors: self.vls.is_none().then(|| errors_per_second(&self.sample)).flatten(),
            utilization: bytes
                .zip(capacity)
                .map(|(bytes, rate)| (bytes / rate.data_bytes_per_second()).min(1.0)),
            stall: stalls.reduce(|a, b| Some(a?.max(b?))).flatten(),
            discards: discards.map(|(lost, packets)| ratio(lost, packets + lost)),
            categories: Category::ALL.map(category),
        }
    }

    fn category(&self, category: Category, far: Option<&Self>, scoring: &Scoring) -> Option<f64> {
        let of_far = |counter, weight| {
            far.and_then(|far| weighted(&far.sample, &[(counter, weight)])).unwrap_or(0.0)
        };
        let own = |counter, weight| weighted(&self.sample, &[(counter, weight)]);
        match (category, self.sample.technology) {
            (Category::Integrity, _) => {
                let overruns = scoring.integrity_weights.excessive_buffer_overruns;
                Some(self.integrity(scoring)? + of_far(ExcessiveBufferOverruns, overruns))
            }
            (Category::Congestion, Technology::OmniPath) => self.congestion(far, self.vls, scoring),
            (Category::Congestion, Technology::InfiniBand) => {
                let stalled = self.snapshot.stalled(self.port, &self.sample)?;
                let used = self.snapshot.used(self.port, &self.sample)?;
                let weight = scoring.congestion_weights.xmit_wait;
                Some(term(stalled, used + stalled, weight * 1e4))
            }
            (Category::SmaCongestion, Technology::OmniPath) => {
                self.congestion(far, Some(VlSet::MANAGEMENT), scoring)
            }
            // InfiniBand's management lane does not wait: it drops.
            (Category::SmaCongestion, Technology::InfiniBand) => {
                own(Vl15Dropped, scoring.congestion_weights.congestion_discards)
            }
            (Category::Bubble, _) => self.bubble(far),
            (Category::Security, _) => {
                Some(own(XmitConstraintErrors, 1.0)? + of_far(RcvConstraintErrors, 1.0))
            }
            (Category::Routing, _) => own(RcvSwitchRelayErrors, 1.0),
        }
    }

    fn integrity(&self, scoring: &Scoring) -> Option<f64> {
        let weights = &scoring.integrity_weights;
        let counted = [
            (SymbolErrors, weights.symbol_errors),
            (RcvErrors, weights.rcv_errors),
            (LocalLinkIntegrityErrors, weights.local_link_integrity_errors),
            (LinkErrorRecoveries, weights.link_error_recoveries),
            (LinkDowned, weights.link_downed),
            (UncorrectableErrors, weights.uncorrectable_errors),
            (FmConfigErrors, weights.fm_config_errors),
        ];
        let shortfall = self.sample.quality.map_or(0, |it| BEST_QUALITY.saturating_sub(it));
        let lanes_lost = self.snapshot.topology.port(self.port).lanes_lost();
        Some(
            weighted(&self.sample, &counted)?
                + weights.link_quality * f64::from((1_u8 << shortfall) - 1)
                + weights.lanes_lost * f64::from(lanes_lost),
        )
    }

    fn congestion(&self, far: Option<&Self>, vls: Option<VlSet>, scoring: &Scoring) -> Option<f64> {
        let (ours, weights) = (Traffic { vls, ..self.traffic() }, &scoring.congestion_weights);
        let (bytes, tick) = (ours.rate(XmitData)?, self.bytes_per_tick(self.port));
        let of_time = |ticks: f64, scale| term(ticks * tick, bytes + ticks * tick, scale);
        let marked = |traffic: Traffic<'_>, marks, packets, weight: f64| {
            let rates = traffic.rate(marks).zip(traffic.rate(packets));
            rates.map_or(0.0, |(marks, packets)| term(marks, packets, weight * 1e3))
        };
        let theirs = far.map(|far| Traffic { vls, ..far.traffic() });
        let is_switch = self.snapshot.topology.node_of(self.port).is_switch();
        let discards = ours.rate(CongestionDiscards).unwrap_or(0.0);
        Some(
            of_time(ours.concentrated_wait()?, weights.xmit_wait * 1e4)
                + of_time(
                    ours.rate(XmitTimeCongestion).unwrap_or(0.0),
                    weights.xmit_time_congestion * 1e3,
                )
                + marked(ours, MarkFecn, XmitPackets, weights.mark_fecn)
                + theirs.map_or(0.0, |it| marked(it, RcvFecn, RcvPackets, weights.rcv_fecn))
                + if is_switch { 0.0 } else { marked(ours, RcvBecn, RcvPackets, weights.rcv_becn) }
                + discards * weights.congestion_discards * REFERENCE_SECONDS,
        )
    }

    fn bubble(&self, far: Option<&Self>) -> Option<f64> {
        let ours = self.traffic();
        let ticks = ours.rate(XmitWastedBandwidth)? + ours.rate(XmitWaitData)?;
        let wasted = ticks * self.bytes_per_tick(self.port);
        let arrived = far.and_then(|far| {
            let bubbles = far.traffic().rate(RcvBubble)? * self.bytes_per_tick(far.port);
            Some(term(bubbles, far.traffic().rate(RcvData)? + bubbles, 1e4))
        });
        Some(term(wasted, ours.rate(XmitData)? + wasted, 1e4).max(arrived.unwrap_or(0.0)))
    }

    /// For a time that `counting` has counted on the lanes on which this end sends.
    fn bytes_per_tick(&self, counting: PortId) -> f64 {
        let topology = &self.snapshot.topology;
        let lanes = topology.xmit_rate(self.port).map_or(4, |rate| rate.width.max(1));
        let flits =
            if topology.node_of(counting).is_switch() { 8.0 / f64::from(lanes) } else { 1.0 };
        flits * FLIT_BYTES
    }
}

fn ratio(part: f64, all: f64) -> f64 {
    if all > 0.0 { part / all } else { 0.0 }
}

/// Rounded down, as opa-fm's divisions of whole numbers are.
fn term(part: f64, all: f64, scale: f64) -> f64 {
    (ratio(part, all) * scale + 1e-9).floor()
}

/// One event never rounds to nothing, however long the interval.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // The cast saturates.
fn whole(score: f64) -> u32 {
    (score.round() as u32).max(u32::from(score > 0.0))
}

/// The counters whose rise, if they have one, is only a lower bound.
fn blind(sample: &Sample) -> CounterSet {
    sample.saturated | sample.rejected | sample.unread | sample.cleared
}

/// The weighted sum of rises in the reference interval. A counter that cannot show its rise makes
/// that a lower bound, and a lower bound of 0 is no knowledge.
fn weighted(sample: &Sample, weights: &[(Counter, f64)]) -> Option<f64> {
    let blind = blind(sample);
    let (mut sum, mut is_blind) = (None, false);
    for &(counter, weight) in weights {
        is_blind |= weight > 0.0 && blind.contains(counter);
        if let Some((rise, seconds)) = sample.rise(counter).zip(sample.seconds(counter)) {
            *sum.get_or_insert(0.0) += weight * rise as f64 * REFERENCE_SECONDS / seconds;
        }
    }
    sum.filter(|sum| *sum > 0.0 || !is_blind)
}

fn errors_per_second(sample: &Sample) -> Option<f64> {
    let errors = CounterSet::ERRORS | CounterSet::OPA_ERRORS;
    let rate = |counter| Some(sample.rise(counter)? as f64 / sample.seconds(counter)?);
    let sum = (sample.risen() & errors).iter().filter_map(rate).fold(0.0, |sum, rate| sum + rate);
    let is_blind = (sample.rated() & errors).is_empty() || !(blind(sample) & errors).is_empty();
    (sum > 0.0 || !is_blind).then_some(sum)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fabwatch_model::{Moment, PortStatus, Reading};

    use super::*;

    #[test]
    fn a_counter_that_someone_cleared_is_not_known_to_be_still() {
        let reading = |second, errors| {
            let at = Moment::between(Duration::from_secs(second), Duration::from_secs(second));
            let mut reading = Reading { status: PortStatus::Ok, ..Reading::default() };
            reading.infiniband_mut().narrow.store(at, CounterSet::ERRORS, &[(RcvErrors, errors)]);
            reading
        };
        for (later, due) in [(900, Some(0.0)), (0, None)] {
            let sample = Sample::between(&reading(0, 900), &reading(2, later), None);
            assert_eq!(
                [weighted(&sample, &[(RcvErrors, 1.0)]), errors_per_second(&sample)],
                [due; 2]
            );
        }
    }
}
