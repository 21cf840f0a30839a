//! Times and long lengths of time as people type them.

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SpanRelativeTo, Timestamp};

use crate::text::excerpt;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a time; write it like \"2026-12-24 03:00\", 2026-12-24T02:00:00Z, 03:00, \"yesterday 23:30\", \"8h ago\" or now"
)]
pub struct WhenError(String);

/// Without a zone or `Z`, a time is local. A time of day alone is the last such.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct When(pub Timestamp);

impl FromStr for When {
    type Err = WhenError;

    fn from_str(text: &str) -> Result<Self, WhenError> {
        parse(text, Timestamp::now(), &TimeZone::system())
            .map(Self)
            .ok_or_else(|| WhenError(excerpt(text)))
    }
}

/// A day is 24 hours, and a year 365 days. Months differ too much to be taken.
pub fn parse_length(text: &str) -> Option<Duration> {
    let span: jiff::Span =
        text.trim().parse().ok().filter(|span: &jiff::Span| !span.is_negative())?;
    let rest = span.years(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    rest.unsigned_abs().checked_add(YEAR * u32::from(span.get_years().unsigned_abs()))
}

fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let text = text.trim().to_ascii_lowercase();
    if text == "now" {
        return Some(now);
    }
    let length = text.strip_suffix("ago").or(text.strip_prefix('-')).unwrap_or(&text);
    // The parser of lengths would take 03:00:00 for three hours.
    if !length.contains(':')
        && let Some(length) = parse_length(length)
    {
        return now.checked_sub(length).ok();
    }
    // Seconds since 1970, as `date +%s` and Slurm can print them.
    let seconds = text.strip_prefix('@').unwrap_or(&text).parse::<f64>().ok();
    if let Some(seconds) = seconds.filter(|seconds| *seconds >= 1e9) {
        return Timestamp::UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?).ok();
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    let (text, zone) = match text.strip_suffix("utc") {
        Some(rest) => (rest.trim_end(), &TimeZone::UTC),
        None => (&*text, zone),
    };
    let today = zone.to_datetime(now).date();
    let on = |date: Date, time: Time| zone.to_timestamp(date.to_datetime(time)).ok();
    let clock = |text: &str| match text.trim() {
        "" => Some(Time::midnight()),
        text => {
            ["%H:%M", "%H:%M:%S%.f"].into_iter().find_map(|form| Time::strptime(form, text).ok())
        }
    };
    if let Some(rest) = text.strip_prefix("yesterday") {
        on(today.yesterday().ok()?, clock(rest)?)
    } else if let Some(rest) = text.strip_prefix("today") {
        on(today, clock(rest)?)
    } else if !text.is_empty()
        && let Some(time) = clock(text)
    {
        on(today, time).filter(|time| *time <= now).or_else(|| on(today.yesterday().ok()?, time))
    } else {
        let with_clock = |(date, time): (&str, &str)| on(date.parse().ok()?, clock(time)?);
        let plain = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        text.split_once(' ').and_then(with_clock).or_else(plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let now = "2026-12-24T09:00:00Z".parse().unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(1));
        for (text, expected) in [
            ("now", "2026-12-24T09:00:00Z"),
            ("8h ago", "2026-12-24T01:00:00Z"),
            ("8 hours ago", "2026-12-24T01:00:00Z"),
            ("-90m", "2026-12-24T07:30:00Z"),
            ("40d", "2026-11-14T09:00:00Z"),
            ("2026-12-24 03:00", "2026-12-24T02:00:00Z"),
            ("2026-12-24 3:00", "2026-12-24T02:00:00Z"),
            ("2026-12-24 03:00 UTC", "2026-12-24T03:00:00Z"),
            ("2026-12-24T03:00:07", "2026-12-24T02:00:07Z"),
            ("2026-12-24T03:00:00.123456Z", "2026-12-24T03:00:00.123456Z"),
            ("2026-12-24 03:00-05:00", "2026-12-24T08:00:00Z"),
            ("2026-12-24", "2026-12-23T23:00:00Z"),
            ("03:00", "2026-12-24T02:00:00Z"),
            ("03:00:00", "2026-12-24T02:00:00Z"),
            ("23:30", "2026-12-23T22:30:00Z"),
            ("Yesterday 08:00", "2026-12-23T07:00:00Z"),
            ("today", "2026-12-23T23:00:00Z"),
            ("@1798102800", "2026-12-24T09:00:00Z"),
        ] {
            assert_eq!(parse(text, now, &zone), Some(expected.parse().unwrap()), "{text}");
        }
        for text in ["", "8", "ago", "25:00", "2026-13-01", "24/12/2026", "1e300", "last night"] {
            assert_eq!(parse(text, now, &zone), None, "{text}");
        }
    }
}
