//! Limits and silences, as the configuration and `--limit` write them.

use std::sync::Arc;

use fabwatch_health::{Limits, Silence};
use fabwatch_model::text::excerpt;
use fabwatch_model::{FindingKind, host_list};
use fabwatch_view::Rules;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::config::Settings;
use crate::exit::Usage;

/// One `[[silence]]`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct SilenceEntry(pub Silence);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    kind: Option<FindingKind>,
    on: Option<Targets>,
    reason: String,
    until: toml::Value,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
enum Targets {
    One(String),
    Several(Vec<String>),
}

impl TryFrom<Written> for SilenceEntry {
    type Error = String;

    fn try_from(Written { kind, on, reason, until }: Written) -> Result<Self, String> {
        let written = match on {
            Some(Targets::One(target)) => vec![target],
            Some(Targets::Several(targets)) => targets,
            None => Vec::new(),
        };
        if written.is_empty() && kind.is_none() {
            return Err(
                "this silence would hide everything; give it `on`, `kind` or both".to_owned()
            );
        }
        if reason.trim().is_empty() {
            return Err("a silence needs a `reason`, such as a ticket's number".to_owned());
        }
        let mut targets = Vec::new();
        for target in written {
            // A switch's name may have spaces, and brackets that are no range.
            let is_list = target.contains(['[', ',']) && !target.trim().contains(' ');
            if is_list {
                targets.extend(host_list::expand(&target).map_err(|error| error.to_string())?);
            }
            targets.push(target);
            if targets.len() > host_list::MAX_HOSTS {
                return Err(format!("a silence names at most {} nodes", host_list::MAX_HOSTS));
            }
        }
        let text = until
            .as_datetime()
            .map_or(until.as_str().unwrap_or_default().to_owned(), ToString::to_string);
        let in_utc = || text.parse::<DateTime>().and_then(|time| TimeZone::UTC.to_timestamp(time));
        let until = text.parse::<Timestamp>().or_else(|_| in_utc());
        let until =
            until.map_err(|_| "write `until` like 2027-03-01 or 2027-03-01T18:00:00+01:00")?;
        Ok(Self(Silence { kind, targets, reason, until }))
    }
}

/// The configuration's `[limit]`, with each `KEY=VALUE` of `flags` over them.
pub fn limits(mut written: toml::Table, flags: &[String]) -> Result<Limits, Usage> {
    for flag in flags {
        let malformed =
            || Usage(format!("write --limit like stalled=0.1, not {:?}", excerpt(flag)));
        let (key, value) = flag.split_once('=').ok_or_else(malformed)?;
        let value = value
            .trim()
            .parse::<i64>()
            .map(toml::Value::from)
            .or(value.trim().parse::<f64>().map(toml::Value::from));
        written.insert(key.trim().replace('-', "_"), value.map_err(|_| malformed())?);
    }
    let limits = Limits::deserialize(written).map_err(|error| {
        Usage(format!("in the limits: {}", error.to_string().trim().replace('\n', " ")))
    })?;
    limits.validate().map_err(Usage)?;
    Ok(limits)
}

/// All that judges and scores the sweeps of a view. `flags` are those of [`limits`].
pub fn for_views(settings: &Settings, flags: &[String]) -> Result<Arc<Rules>, Usage> {
    settings.scoring.validate().map_err(|why| Usage(format!("in [scores]: {why}")))?;
    Ok(Arc::new(Rules {
        scoring: settings.scoring.clone(),
        limits: limits(settings.written_limits.clone(), flags)?,
        silences: settings.silences.clone(),
        jobs: None,
    }))
}
