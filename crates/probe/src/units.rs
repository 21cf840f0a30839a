//! Rates and times as people read and write them.

use std::fmt;
use std::str::FromStr;

use fabwatch_model::text::excerpt;

/// In bytes a second.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Bandwidth(pub f64);

impl Bandwidth {
    pub fn gbps(self) -> f64 {
        self.0 * 8.0 / 1e9
    }
}

impl fmt::Display for Bandwidth {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gbps() {
            gbps @ ..0.9995 => out.pad(&format!("{} Mb/s", three_digits(gbps * 1e3))),
            gbps => out.pad(&format!("{} Gb/s", three_digits(gbps))),
        }
    }
}

impl FromStr for Bandwidth {
    type Err = String;

    /// The unit is required, since bits and bytes are both usual.
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (number, unit) = text.split_at(text.find(['G', 'g', 'M', 'm'])?);
            let prefix = if unit.starts_with(['G', 'g']) { 1e9 } else { 1e6 };
            let bytes = match unit[1..].trim_end() {
                "b/s" | "bps" | "bit" | "bit/s" => 0.125,
                "B/s" => 1.0,
                _ => return None,
            };
            Some(number.trim().parse::<f64>().ok()? * prefix * bytes)
        };
        parse().filter(|rate| rate.is_finite() && *rate > 0.0).map(Self).ok_or_else(|| {
            format!("{:?} is not a rate; write it like 180Gb/s, 900Mb/s or 22GB/s", excerpt(text))
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Micros(pub f64);

impl fmt::Display for Micros {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            micros @ ..999.5 => out.pad(&format!("{} µs", three_digits(micros))),
            micros => out.pad(&format!("{} ms", three_digits(micros / 1e3))),
        }
    }
}

fn three_digits(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

/// The value that `percent` in a hundred do not exceed, by nearest rank.
pub(crate) fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let rank = (values.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_says_whether_it_is_in_bits_or_bytes() {
        for (text, shown) in [
            ("180Gb/s", "180 Gb/s"),
            ("1.5 GB/s", "12.0 Gb/s"),
            ("40mbit", "40.0 Mb/s"),
            ("999.9Mbps", "1.00 Gb/s"),
        ] {
            assert_eq!(text.parse::<Bandwidth>().unwrap().to_string(), shown);
        }
        for text in ["", "100", "100G", "0Gb/s", "-1Gb/s", "infGb/s", "1Gé"] {
            assert!(text.parse::<Bandwidth>().is_err(), "{text}");
        }
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let of = |count: u32, percent| percentile((1..=count).rev().map(f64::from), percent);
        assert_eq!(
            [of(200, 50), of(200, 99), of(200, 100), of(3, 50), of(2, 90)],
            [100.0, 198.0, 200.0, 2.0, 2.0].map(Some)
        );
        assert_eq!(of(0, 50), None);
    }
}
