//! Whether a port's physical errors mean anything.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{LinkRate, Sample, Severity, Speed, Technology};

use crate::Limits;

/// A counter that accuses the link into a port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Physical {
    pub(crate) counter: Counter,
    /// What people call one of its events.
    noun: &'static str,
    rule: Rule,
    /// How many symbol errors one of them is worth in a lifetime total.
    worth: u64,
    /// How many a sound link may have each time that it drops and trains again.
    per_drop: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Rule {
    BitErrors,
    /// Bit errors that the link repaired, and so are no loss and no total worth reporting.
    Replays,
    Retrainings,
    Never,
}

impl Physical {
    const fn new(
        counter: Counter,
        noun: &'static str,
        rule: Rule,
        worth: u64,
        per_drop: u64,
    ) -> Self {
        Self { counter, noun, rule, worth, per_drop }
    }
}

const DAMAGED_PACKETS: Physical =
    Physical::new(RcvErrors, "damaged packet", Rule::BitErrors, 1, 50);
const OVERRUNS: Physical =
    Physical::new(ExcessiveBufferOverruns, "buffer overrun", Rule::Never, 100, 1);

/// InfiniBand's.
pub(crate) const PHYSICAL: [Physical; 5] = [
    Physical::new(SymbolErrors, "symbol error", Rule::BitErrors, 1, 1000),
    DAMAGED_PACKETS,
    Physical::new(LinkErrorRecoveries, "link retraining", Rule::Retrainings, 10, 3),
    Physical::new(LocalLinkIntegrityErrors, "error burst", Rule::Never, 100, 1),
    OVERRUNS,
];

/// An Omni-Path link retrains in the ordinary course of things, and rates that in its quality.
const OMNI_PATH: [Physical; 5] = [
    DAMAGED_PACKETS,
    Physical::new(UncorrectableErrors, "uncorrectable error", Rule::BitErrors, 10, 1),
    Physical::new(FmConfigErrors, "link protocol error", Rule::BitErrors, 1, 50),
    Physical::new(LocalLinkIntegrityErrors, "replay", Rule::Replays, 0, 100_000),
    OVERRUNS,
];

pub(crate) fn physical(technology: Technology) -> &'static [Physical] {
    match technology {
        Technology::InfiniBand => &PHYSICAL,
        Technology::OmniPath => &OMNI_PATH,
    }
}

/// A counter that is over its limit on a link.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Violation {
    pub(crate) counter: Counter,
    pub(crate) noun: &'static str,
    pub(crate) severity: Severity,
    pub(crate) count: u64,
    /// The time in which they came; `None` for a lifetime total.
    pub(crate) seconds: Option<f64>,
    pub(crate) limit_per_hour: Option<f64>,
}

/// Errors that came while we watched. Without a known rate, the most lenient limit applies.
pub(crate) fn growing(
    sample: &Sample,
    rate: Option<LinkRate>,
    drops: u64,
    limits: &Limits,
) -> impl Iterator<Item = Violation> {
    let assumed = rate.unwrap_or(LinkRate { width: 12, speed: Speed::Edr });
    let risen = physical(sample.technology)
        .iter()
        .filter(|physical| sample.risen().contains(physical.counter));
    risen.filter_map(move |&Physical { counter, noun, rule, per_drop, .. }| {
        let (count, seconds) = (sample.rise(counter)?, sample.seconds(counter)?);
        let excess =
            count.checked_sub(per_drop.saturating_mul(drops)).filter(|excess| *excess > 0)?;
        let (severity, limit) = match rule {
            Rule::BitErrors => {
                let allowed = limits.errors_allowed_per_second(assumed);
                (judge_count(excess, allowed * seconds, limits)?, Some(allowed))
            }
            Rule::Replays => {
                let allowed = assumed.wire_bits_per_second() * limits.replayed_bit_error_rate;
                (
                    judge_count(excess, allowed * seconds, limits)?.min(Severity::Warning),
                    Some(allowed),
                )
            }
            Rule::Retrainings
                if excess < limits.errors_for_warning
                    || excess as f64 / seconds * 60.0 <= limits.retrainings_per_minute =>
            {
                (Severity::Warning, None)
            }
            Rule::Retrainings | Rule::Never => (Severity::Critical, None),
        };
        Some(Violation {
            counter,
            noun,
            severity,
            count,
            seconds: Some(seconds),
            limit_per_hour: limit.filter(|_| rate.is_some()).map(|limit| limit * 3600.0),
        })
    })
}

/// A link right at its limit has `expected` errors, give or take their square root. Only a count
/// four such steps above is unlikely enough, among a hundred thousand ports, to be reported.
pub(crate) fn judge_count(count: u64, expected: f64, limits: &Limits) -> Option<Severity> {
    if count as f64 <= expected + 4.0 * expected.sqrt() {
        None
    } else if count >= limits.errors_for_critical {
        Some(Severity::Critical)
    } else {
        (count >= limits.errors_for_warning).then_some(Severity::Warning)
    }
}

/// Totals that were already large when the watch began, and so are of unknown age.
pub(crate) fn lifetime(sample: &Sample, limits: &Limits) -> impl Iterator<Item = Violation> {
    let counted = physical(sample.technology)
        .iter()
        .filter(|physical| sample.nonzero().contains(physical.counter));
    counted.filter_map(|&Physical { counter, noun, worth, .. }| {
        let count = sample.plausible_errors(counter).filter(|count| {
            let old = count.saturating_sub(sample.rise(counter).unwrap_or(0));
            old.saturating_mul(worth) >= limits.lifetime_errors
        })?;
        Some(Violation {
            counter,
            noun,
            severity: Severity::Warning,
            count,
            seconds: None,
            limit_per_hour: None,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_must_be_both_large_and_unlikely() {
        let limits = Limits::default();
        assert_eq!(
            [2, 3, 9, 10].map(|count| judge_count(count, 0.2, &limits)),
            [None, Some(Severity::Warning), Some(Severity::Warning), Some(Severity::Critical)]
        );
        assert_eq!(
            [371, 448, 449].map(|count| judge_count(count, 371.0, &limits)),
            [None, None, Some(Severity::Critical)]
        );
    }
}
