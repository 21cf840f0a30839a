//! Counters that rise on every healthy fabric, and so mean something only far above a port's peers.

use std::cell::OnceCell;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Basis, Counter, Finding, FindingKind, Observation, PortId, Sample, Severity, Snapshot,
    Technology,
};

use super::{Cable, REPAIR, rounded, span};

/// A port stands out from this many times the level of its peers.
const FAR_ABOVE: f64 = 10.0;
/// That level is the one which this share of them do not pass.
const SHARE_OF_PEERS: f64 = 0.9;

#[derive(Debug, Clone, Copy)]
enum Measure {
    RelayErrorsPerSecond,
    DroppedSmpsPerSecond,
    LifetimeDrops,
}

impl Measure {
    fn of(self, sample: &Sample) -> Option<f64> {
        match self {
            Self::RelayErrorsPerSecond => sample.rate(Counter::RcvSwitchRelayErrors),
            Self::DroppedSmpsPerSecond => sample.rate(Counter::Vl15Dropped),
            Self::LifetimeDrops => sample.plausible_errors(Counter::LinkDowned).map(|it| it as f64),
        }
    }
}

/// Each costs a pass over all ports, so it is worked out only once some port is over its limit.
#[derive(Debug, Default)]
pub(crate) struct PeerLevels([[OnceCell<f64>; 4]; 3]);

impl PeerLevels {
    /// A port's peers are on the same kind of node, and lead to the same kind.
    fn of(&self, snapshot: &Snapshot, measure: Measure, port: PortId) -> f64 {
        let topology = &*snapshot.topology;
        let class = |port: PortId| {
            let far = topology.port(port).peer.is_some_and(|it| topology.node_of(it).is_switch());
            2 * usize::from(topology.node_of(port).is_switch()) + usize::from(far)
        };
        *self.0[measure as usize][class(port)].get_or_init(|| {
            let linked = topology.ports().filter(|(_, it)| it.is_linked()).map(|(id, _)| id);
            let peers = linked.filter(|peer| class(*peer) == class(port));
            let mut values =
                Vec::from_iter(peers.filter_map(|it| measure.of(&snapshot.sample(it))));
            values.sort_unstable_by(f64::total_cmp);
            // Among a few ports, the highest would otherwise be its own measure.
            values.pop();
            #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // An index.
            let at = (values.len() as f64 * SHARE_OF_PEERS) as usize;
            values.get(at.saturating_sub(1)).copied().unwrap_or(f64::INFINITY)
        })
    }
}

impl Cable<'_> {
    /// The end with the highest `measure`, that value and its peers' level, if it stands out.
    fn outlier(&self, measure: Measure, limit: f64) -> Option<(PortId, &Sample, f64, f64)> {
        let values = self.ends().filter_map(|(port, it)| Some((port, it, measure.of(it)?)));
        let (port, sample, value) = values.max_by(|a, b| a.2.total_cmp(&b.2))?;
        if value < limit {
            return None;
        }
        let level = self.context.peer_levels.of(self.context.snapshot, measure, port);
        (value >= FAR_ABOVE * level).then_some((port, sample, value, level))
    }

    /// Omni-Path has its own limit for relay errors, and no counter of dropped SMPs.
    pub(super) fn unforwarded_packets(&self) -> Option<Finding> {
        let has_risen = |counter| self.ends().any(|(_, sample)| sample.risen().contains(counter));
        if self.topology.technology != Technology::InfiniBand {
            return None;
        }
        let limits = self.context.limits;
        let (counter, (port, sample, _, level), what, advice) = if has_risen(
            Counter::RcvSwitchRelayErrors,
        ) && let Some(found) =
            self.outlier(Measure::RelayErrorsPerSecond, limits.relay_errors_per_second)
        {
            let advice = "The cable is not to blame. Someone sends to a LID that is gone, or the routes have a hole: read the subnet manager's log.";
            (Counter::RcvSwitchRelayErrors, found, "had no route for", advice)
        } else if has_risen(Counter::Vl15Dropped) {
            let found =
                self.outlier(Measure::DroppedSmpsPerSecond, limits.dropped_smps_per_second)?;
            // Each of our own SMPs that was dropped was sent again, or given up.
            let ours =
                self.context.snapshot.stats.retries() + self.context.snapshot.stats.timeouts();
            if found.1.rise(Counter::Vl15Dropped)? <= 2 * ours {
                return None;
            }
            let advice = "The cable is not to blame. Something floods the fabric with SMPs: look for a script that runs discovery in a loop, or a second subnet manager.";
            (Counter::Vl15Dropped, found, "dropped, for lack of room for SMPs,", advice)
        } else {
            return None;
        };
        let (count, seconds) = (sample.rise(counter)?, sample.seconds(counter)?);
        let summary = format!(
            "{} {what} {} from {} in {}. Nine in ten ports like it have {} a second or fewer.",
            self.topology.port_label(port),
            counted(count, "packet"),
            self.other_label(port),
            span(seconds),
            rounded(level)
        );
        Some(self.finding(
            FindingKind::PacketsRejected,
            Severity::Warning,
            count as f64,
            port,
            [summary, advice.to_owned()],
            Observation::Count { counter, count, seconds },
        ))
    }

    /// A link that flapped before the watch, and is quiet now.
    pub(super) fn old_drops(&self) -> Option<Finding> {
        let counter = Counter::LinkDowned;
        if !self.ends().any(|(_, sample)| sample.nonzero().contains(counter)) {
            return None;
        }
        let limit = self.context.limits.lifetime_drops as f64;
        let (port, sample, total, level) = self.outlier(Measure::LifetimeDrops, limit)?;
        let count = sample.plausible_errors(counter)?;
        let is_lower_bound = sample.saturated.contains(counter);
        let summary = format!(
            "{} has gone down {}{} times since its counters were last cleared, and nine in ten links like it {level} times or fewer.",
            self.label(),
            if is_lower_bound { "at least " } else { "" },
            grouped(count)
        );
        let advice = format!(
            "Unless a node on it was restarted that often, it flaps now and then. {REPAIR} Then run `fabwatch clear NODE:PORT` on both ends."
        );
        let observed = Observation::Errors {
            basis: Basis::LifetimeTotal,
            counter,
            count,
            is_lower_bound,
            seconds: None,
            per_hour: None,
            limit_per_hour: None,
        };
        // What is happening now ranks above any total.
        let weight = total / f64::from(u32::MAX);
        let kind = FindingKind::LinkFlapping;
        Some(self.finding(kind, Severity::Warning, weight, port, [summary, advice], observed))
    }
}
