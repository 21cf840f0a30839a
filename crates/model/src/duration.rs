use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::SignedDuration;

/// A length of time as users write it: `2s`, `1.5m`, `200us`, or a bare number of seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a length of time from 0 to 30 days; write it like 2s, 500ms or 1h30m")]
pub struct SpanError(String);

impl Span {
    const MAX: Duration = Duration::from_secs(30 * 24 * 3600);
}

impl FromStr for Span {
    type Err = SpanError;

    fn from_str(text: &str) -> Result<Self, SpanError> {
        let duration = match text.trim().parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => {
                text.trim().parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok())
            }
        };
        duration
            .filter(|duration| *duration <= Self::MAX)
            .map(Self)
            .ok_or_else(|| SpanError(crate::text::excerpt(text)))
    }
}

/// Rounded for reading.
impl Span {
    /// In one unit, for a sentence: `40 s`, `12 min`, `3.5 h`, `81 days`.
    pub fn roughly(seconds: f64) -> String {
        match seconds {
            ..120.0 => format!("{seconds:.0} s"),
            ..7200.0 => format!("{:.0} min", seconds / 60.0),
            ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
            _ => format!("{:.0} days", seconds / 86_400.0),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs_f64() {
            seconds @ ..0.0095 => write!(f, "{:.2} ms", seconds * 1e3),
            seconds @ ..0.9995 => write!(f, "{:.0} ms", seconds * 1e3),
            seconds @ ..120.0 => write!(f, "{seconds:.1} s"),
            seconds => write!(f, "{:.0} min", seconds / 60.0),
        }
    }
}

impl<'de> serde::Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(untagged, expecting = "expected a length of time, such as \"2s\"")]
        enum Written {
            Text(String),
            Seconds(f64),
        }
        let text = match Written::deserialize(deserializer)? {
            Written::Text(text) => text,
            Written::Seconds(seconds) => seconds.to_string(),
        };
        text.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_fractions_and_bare_seconds_are_read() {
        for (text, micros) in
            [("2s", 2_000_000), ("0", 0), ("0.5", 500_000), ("200us", 200), ("1.5m", 90_000_000)]
        {
            assert_eq!(text.parse::<Span>().unwrap().0, Duration::from_micros(micros));
        }
        for text in ["", "-1s", "-1", "nan", "inf", "1e30", "721h", "soon"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
