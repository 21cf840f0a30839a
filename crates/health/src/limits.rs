//! Where judgement draws its lines.

use fabwatch_model::{LinkRate, Speed};
use serde::{Deserialize, Serialize};

/// The keys of the configuration's `[limit]`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Up to EDR.
    pub bit_error_rate: f64,
    /// For the errors that are left after correction: from HDR on, and on Omni-Path.
    pub corrected_bit_error_rate: f64,
    /// For those that an Omni-Path link repairs by sending again.
    pub replayed_bit_error_rate: f64,
    /// Errors come in bursts, so a handful proves no rate, however short the watch.
    pub errors_for_warning: u64,
    pub errors_for_critical: u64,
    pub retrainings_per_minute: f64,
    /// The total of symbol errors or damaged packets that is worth a warning.
    pub lifetime_errors: u64,
    pub drops_for_critical: u64,
    /// This and the next two must also be ten times those of the port's peers.
    pub lifetime_drops: u64,
    pub relay_errors_per_second: f64,
    pub dropped_smps_per_second: f64,
    /// A whole class of links at this rate is meant to run below what its ends have enabled.
    pub meant_gbps: f64,
    pub discards_for_warning: u64,
    /// The share of its time from which a port that waits is held up.
    pub stalled: f64,
    /// The share of its rate from which a link is full.
    pub full: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            bit_error_rate: 1e-12,
            corrected_bit_error_rate: 1e-14,
            replayed_bit_error_rate: 1e-8,
            errors_for_warning: 3,
            errors_for_critical: 10,
            retrainings_per_minute: 5.0,
            lifetime_errors: 1000,
            drops_for_critical: 2,
            lifetime_drops: 50,
            relay_errors_per_second: 1000.0,
            dropped_smps_per_second: 100.0,
            meant_gbps: 0.0,
            discards_for_warning: 3,
            stalled: 0.05,
            full: 0.9,
        }
    }
}

impl Limits {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Says which limit is out of range, if one is.
    pub fn validate(&self) -> Result<(), String> {
        let (rates, counts, shares) = (1e-20..=1e-3, 1.0..=1e15, 0.001..=1.0);
        let ranges = [
            ("bit_error_rate", self.bit_error_rate, &rates),
            ("corrected_bit_error_rate", self.corrected_bit_error_rate, &rates),
            ("replayed_bit_error_rate", self.replayed_bit_error_rate, &rates),
            ("errors_for_warning", self.errors_for_warning as f64, &counts),
            ("errors_for_critical", self.errors_for_critical as f64, &counts),
            ("retrainings_per_minute", self.retrainings_per_minute, &(0.0..=1e15)),
            ("lifetime_errors", self.lifetime_errors as f64, &counts),
            ("drops_for_critical", self.drops_for_critical as f64, &counts),
            ("lifetime_drops", self.lifetime_drops as f64, &counts),
            ("relay_errors_per_second", self.relay_errors_per_second, &counts),
            ("dropped_smps_per_second", self.dropped_smps_per_second, &counts),
            ("meant_gbps", self.meant_gbps, &(0.0..=1e5)),
            ("discards_for_warning", self.discards_for_warning as f64, &counts),
            ("stalled", self.stalled, &shares),
            ("full", self.full, &shares),
        ];
        let Some((name, value, range)) =
            ranges.into_iter().find(|(_, value, range)| !range.contains(value))
        else {
            return Ok(());
        };
        Err(format!(
            "the limit `{name}` is {value}; it must be from {:?} to {:?}",
            range.start(),
            range.end()
        ))
    }

    /// Counts a symbol error or a damaged packet as one bit.
    pub(crate) fn errors_allowed_per_second(&self, rate: LinkRate) -> f64 {
        let is_corrected = rate.speed >= Speed::Hdr;
        rate.wire_bits_per_second()
            * if is_corrected { self.corrected_bit_error_rate } else { self.bit_error_rate }
    }

    /// How long a link must run clean to be accepted, and so after a repair too.
    pub fn seconds_for_acceptance(&self, rate: LinkRate) -> f64 {
        // NVIDIA's bring-up procedure asks this uptime of an NDR link before it is judged.
        let is_ndr = matches!(rate.speed, Speed::Ndr | Speed::Xdr);
        self.seconds_for_proof(rate).max(if is_ndr { 125.0 * 60.0 } else { 0.0 })
    }

    /// A link that has no error in this time is within its limit, with 95% confidence.
    pub fn seconds_for_proof(&self, rate: LinkRate) -> f64 {
        3.0 / self.errors_allowed_per_second(rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_follow_the_wire_rate_and_the_generation() {
        let an_hour = |text: &str| {
            (Limits::default().errors_allowed_per_second(text.parse().unwrap()) * 3600.0).round()
        };
        assert_eq!(
            ["4xSDR", "4xQDR", "4xEDR", "1xEDR", "4xHDR", "4xNDR", "4xXDR", "4x25G"].map(an_hour),
            [36.0, 144.0, 371.0, 93.0, 8.0, 15.0, 31.0, 4.0]
        );
    }
}
