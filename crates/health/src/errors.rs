//! Whether a port's physical errors mean anything.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{LinkRate, Sample, Severity, Speed};

/// A counter that accuses the link into a port.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Physical {
    pub(crate) counter: Counter,
    /// What people call one of its events.
    noun: &'static str,
    /// The lifetime total from which it is worth a warning.
    large_total: u64,
    /// How many a sound link may have each time that it drops and trains again.
    per_drop: u64,
}

pub(crate) const PHYSICAL: [Physical; 5] = [
    Physical { counter: SymbolErrors, noun: "symbol error", large_total: 1000, per_drop: 1000 },
    Physical { counter: RcvErrors, noun: "damaged packet", large_total: 1000, per_drop: 50 },
    Physical {
        counter: LinkErrorRecoveries,
        noun: "link retraining",
        large_total: 100,
        per_drop: 3,
    },
    Physical {
        counter: LocalLinkIntegrityErrors,
        noun: "error burst",
        large_total: 10,
        per_drop: 1,
    },
    Physical {
        counter: ExcessiveBufferOverruns,
        noun: "buffer overrun",
        large_total: 10,
        per_drop: 1,
    },
];

/// Errors come in bursts, so a handful proves no rate, however short the watch.
const ERRORS_FOR_WARNING: u64 = 3;
const ERRORS_FOR_CRITICAL: u64 = 10;
const RETRAININGS_A_MINUTE: f64 = 5.0;

/// One counter's case against a link.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Charge {
    pub(crate) counter: Counter,
    pub(crate) noun: &'static str,
    pub(crate) severity: Severity,
    pub(crate) count: u64,
    /// The time in which they came; `None` for a lifetime total.
    pub(crate) seconds: Option<f64>,
    pub(crate) limit_per_hour: Option<f64>,
}

/// The bit error rate that a link may have, counting a symbol error as one bit. From HDR on,
/// symbol errors are those left after error correction, and the vendor's limit is far tighter.
fn errors_allowed_per_second(rate: LinkRate) -> f64 {
    rate.wire_bits_per_second() * if rate.speed >= Speed::Hdr { 1e-14 } else { 1e-12 }
}

/// A link that has no error in this time is within its limit, with 95% confidence.
pub(crate) fn seconds_for_proof(rate: LinkRate) -> f64 {
    3.0 / errors_allowed_per_second(rate)
}

/// Errors that came while we watched. Without a known rate, the most lenient limit applies.
pub(crate) fn growing(
    sample: &Sample,
    rate: Option<LinkRate>,
    drops: u64,
) -> impl Iterator<Item = Charge> {
    let allowed =
        errors_allowed_per_second(rate.unwrap_or(LinkRate { width: 12, speed: Speed::Edr }));
    PHYSICAL.into_iter().filter_map(move |Physical { counter, noun, per_drop, .. }| {
        let (count, seconds) = (sample.rise(counter)?, sample.seconds(counter)?);
        let excess =
            count.checked_sub(per_drop.saturating_mul(drops)).filter(|excess| *excess > 0)?;
        let (severity, limit) = match counter {
            SymbolErrors | RcvErrors => (judge_count(excess, allowed * seconds)?, Some(allowed)),
            LinkErrorRecoveries
                if excess >= ERRORS_FOR_WARNING
                    && excess as f64 / seconds * 60.0 > RETRAININGS_A_MINUTE =>
            {
                (Severity::Critical, None)
            }
            LinkErrorRecoveries => (Severity::Warning, None),
            _ => (Severity::Critical, None),
        };
        Some(Charge {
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
fn judge_count(count: u64, expected: f64) -> Option<Severity> {
    match count {
        _ if count as f64 <= expected + 4.0 * expected.sqrt() => None,
        ERRORS_FOR_CRITICAL.. => Some(Severity::Critical),
        ERRORS_FOR_WARNING.. => Some(Severity::Warning),
        _ => None,
    }
}

/// Totals that were already large when the watch began, and so are of unknown age.
pub(crate) fn lifetime(sample: &Sample) -> impl Iterator<Item = Charge> {
    PHYSICAL.into_iter().filter_map(|Physical { counter, noun, large_total, .. }| {
        let count = sample.plausible_errors(counter).filter(|count| {
            count.saturating_sub(sample.rise(counter).unwrap_or(0)) >= large_total
        })?;
        Some(Charge {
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
    fn limits_follow_the_wire_rate_and_the_generation() {
        let an_hour =
            |text: &str| (errors_allowed_per_second(text.parse().unwrap()) * 3600.0).round();
        assert_eq!(
            ["4xSDR", "4xQDR", "4xEDR", "1xEDR", "4xHDR", "4xNDR", "4xXDR"].map(an_hour),
            [36.0, 144.0, 371.0, 93.0, 8.0, 15.0, 31.0]
        );
    }

    #[test]
    fn a_count_must_be_both_large_and_unlikely() {
        assert_eq!(
            [2, 3, 9, 10].map(|count| judge_count(count, 0.2)),
            [None, Some(Severity::Warning), Some(Severity::Warning), Some(Severity::Critical)]
        );
        assert_eq!(
            [371, 448, 449].map(|count| judge_count(count, 371.0)),
            [None, None, Some(Severity::Critical)]
        );
    }
}
