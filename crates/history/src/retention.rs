//! How much history is kept, and the units in which people say so.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use fabwatch_model::text::{counted, excerpt};
use jiff::SpanRelativeTo;
use serde::Deserialize;

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    /// Older data is dropped.
    pub age: Age,
    /// Older sweeps are rolled up, to one row for each `period`.
    pub detail: Age,
    pub period: Age,
    /// Of the whole directory. To stay below it, sweeps are rolled up and dropped sooner.
    pub size: Size,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            age: Age(365 * DAY),
            detail: Age(7 * DAY),
            period: Age(Duration::from_secs(300)),
            size: Size(20 << 30),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum UnitError {
    #[error(
        "{0:?} is not a length of time from 1 second to 100 years; write it like 90m, 36h, 7d or 1y"
    )]
    Age(String),
    #[error("{0:?} is not a size of 64 KiB or more; write it like 500MB or 20GiB")]
    Size(String),
}

/// A length of time that may run to years: `90m`, `7d`, `2w`, `1y`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Age(pub Duration);

/// A day is 24 hours, and a year 365 days. Months differ too much to be taken.
pub(crate) fn parse_length(text: &str) -> Option<Duration> {
    let span: jiff::Span =
        text.trim().parse().ok().filter(|span: &jiff::Span| !span.is_negative())?;
    let rest = span.years(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    rest.unsigned_abs().checked_add(365 * DAY * u32::from(span.get_years().unsigned_abs()))
}

impl FromStr for Age {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let is_sane = |length: &Duration| (Duration::from_secs(1)..=36_500 * DAY).contains(length);
        parse_length(text).filter(is_sane).map(Self).ok_or_else(|| UnitError::Age(excerpt(text)))
    }
}

impl fmt::Display for Age {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let units = [(DAY.as_secs(), "day"), (3600, "hour"), (60, "minute")];
        let whole = units.into_iter().find(|(unit, _)| seconds.is_multiple_of(*unit));
        let (unit, name) = whole.unwrap_or((1, "second"));
        out.write_str(&counted(seconds / unit, name))
    }
}

impl TryFrom<String> for Age {
    type Error = UnitError;

    fn try_from(text: String) -> Result<Self, UnitError> {
        text.parse()
    }
}

/// Bytes: `500MB` counts in thousands, and `20GiB` or `20G` in 1,024s.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = UnitError;

    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // In range by then.
    fn from_str(text: &str) -> Result<Self, UnitError> {
        let lower = text.trim().to_ascii_lowercase();
        let digits = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
        let factor = match lower.as_bytes()[digits.len()..] {
            [] | [b'b'] => Some(1.0),
            [prefix, ref rest @ ..] if matches!(rest, [] | [b'b'] | [b'i', b'b']) => {
                let base: f64 = if rest == b"b" { 1000.0 } else { 1024.0 };
                (1..)
                    .zip(b"kmgtp")
                    .find(|(_, known)| **known == prefix)
                    .map(|(power, _)| base.powi(power))
            }
            _ => None,
        };
        let bytes =
            digits.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
        let bytes = bytes.filter(|bytes| (65_536.0..1e19).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or_else(|| UnitError::Size(excerpt(text)))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shift, unit) = if self.0 < 1 << 30 { (20, "MiB") } else { (30, "GiB") };
        write!(out, "{:.1} {unit}", self.0 as f64 / f64::from(1 << shift))
    }
}

impl TryFrom<String> for Size {
    type Error = UnitError;

    fn try_from(text: String) -> Result<Self, UnitError> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_run_from_seconds_to_years() {
        for (text, seconds) in [
            ("90m", 5400),
            ("1.5h", 5400),
            ("7d", 604_800),
            ("2 weeks", 1_209_600),
            ("1y", 31_536_000),
        ] {
            assert_eq!(text.parse::<Age>().unwrap().0.as_secs(), seconds, "{text}");
        }
        for text in ["", "7", "0s", "-1d", "1d ago", "3mo", "101y", "soon"] {
            assert!(text.parse::<Age>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_or_binary() {
        for (text, bytes) in
            [("500MB", 500_000_000), ("20GiB", 20 << 30), ("1.5 g", 3 << 29), ("100000", 100_000)]
        {
            assert_eq!(text.parse::<Size>().unwrap().0, bytes, "{text}");
        }
        for text in ["", "20", "-1GB", "GB", "1XB", "1Gbit", "nan", "1e30"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
