//! The policy, as the configuration and the flags write it.

use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fabwatch_formats::squeue::{self, Listing};
use fabwatch_formats::{retirements, silences, text_file};
use fabwatch_health::{HoldTimes, Limits, Policy, Rejudge, Silence};
use fabwatch_model::text::excerpt;
use fabwatch_model::{Check, FindingKind, Jobs, Plan, Snapshot, Source, host_list};
use fabwatch_monitor::{LivePolicy, PolicyFiles};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::config::Settings;
use crate::exit::Usage;
use crate::input;

/// Every `[[silence]]`.
#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Vec<SilenceEntry>")]
pub struct Silences(pub Vec<Silence>);

/// One, with its host lists not yet expanded.
#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct SilenceEntry(Silence);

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
        let targets = match on {
            Some(Targets::One(target)) => vec![target],
            Some(Targets::Several(targets)) => targets,
            None => Vec::new(),
        };
        if targets.is_empty() && kind.is_none() {
            return Err(
                "this silence would hide everything; give it `on`, `kind` or both".to_owned()
            );
        }
        if reason.trim().is_empty() {
            return Err("a silence needs a `reason`, such as a ticket's number".to_owned());
        }
        for list in Silence::lists(&targets) {
            host_list::count(list).map_err(|error| error.to_string())?;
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

impl TryFrom<Vec<SilenceEntry>> for Silences {
    type Error = String;

    fn try_from(entries: Vec<SilenceEntry>) -> Result<Self, String> {
        host_list::limit_total(entries.iter().flat_map(|entry| &entry.0.targets))
            .map_err(|why| format!("the silences {why}"))?;
        Ok(Self(entries.into_iter().map(|entry| entry.0.with_lists_expanded()).collect()))
    }
}

/// The configuration's `[limit]`, with each `KEY=VALUE` of `flags` over them.
fn limits(mut written: toml::Table, flags: &[String]) -> Result<Limits, Usage> {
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

#[derive(Debug, Default, Args)]
pub struct PolicyArgs {
    /// Name the jobs that findings touch, from the output of squeue or sacct; - is standard input
    #[arg(long, value_name = "FILE")]
    pub jobs: Option<PathBuf>,
    /// Change a limit, as in stalled=0.1 or bit_error_rate=1e-13; it can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub limit: Vec<String>,
}

/// For a command that judges once.
pub fn load(args: &PolicyArgs, settings: &Settings) -> Result<Policy> {
    load_for(args, settings, None)
}

/// With the jobs that ran when `stored` was taken, if it has a time, and else those that run now.
pub fn load_for(
    args: &PolicyArgs,
    settings: &Settings,
    stored: Option<(&Source, &Snapshot)>,
) -> Result<Policy> {
    let mut policy = without_files(settings, &args.limit)?;
    let Some(path) = args.jobs.as_ref().or(settings.jobs.as_ref()) else { return Ok(policy) };
    let parse = || anyhow::Ok(Listing::parse(&text_file::read(path, squeue::LIMIT_MIB)?)?);
    let listing = parse().with_context(|| path.display().to_string())?;
    let jobs = match stored {
        Some((source, snapshot)) if snapshot.time != Snapshot::UNKNOWN_TIME => {
            // A list that came with a dump has been copied, so its file's time says nothing.
            let listed = matches!(source, Source::Past { .. }).then(|| written_at(path));
            let (jobs, note) = listing.running_at(snapshot.time, listed);
            policy.notes.extend(note);
            jobs
        }
        _ => listing.running_now(),
    };
    Ok(Policy { jobs: Some(Arc::new(Jobs::new(jobs))), ..policy })
}

/// What comes through a pipe is written now.
fn written_at(path: &Path) -> Timestamp {
    let file = path.metadata().ok().filter(Metadata::is_file);
    let written = file.and_then(|file| Timestamp::try_from(file.modified().ok()?).ok());
    written.unwrap_or_else(Timestamp::now)
}

#[derive(Debug, Default, Args)]
pub struct CheckChoice {
    /// Make only these checks, separated by commas [default: all that the source can give]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = check_names())]
    pub checks: Option<Vec<Check>>,
}

fn check_names() -> impl TypedValueParser<Value = Check> {
    PossibleValuesParser::new(Check::ALL.map(Check::name)).try_map(|name| {
        Check::ALL.into_iter().find(|check| check.name() == name).ok_or("no such check")
    })
}

impl CheckChoice {
    /// Those of the flag, or else those of the configuration.
    pub fn or_configured(&self, settings: &Settings) -> Option<Vec<Check>> {
        self.checks.clone().or(settings.checks.clone())
    }
}

/// The flags of the commands that go on watching.
#[derive(Debug, Default, Args)]
pub struct LivePolicyArgs {
    /// Change a limit, as in stalled=0.1 or bit_error_rate=1e-13; may be repeated
    #[arg(long, value_name = "KEY=VALUE", help_heading = "Findings")]
    pub limit: Vec<String>,
    /// Name the jobs in this output of squeue, which is read again whenever it changes
    #[arg(long, value_name = "FILE", help_heading = "Findings")]
    pub jobs: Option<PathBuf>,
    /// Raise no alert for hosts that this output of sinfo has as drained or powered down
    #[arg(long, value_name = "FILE", help_heading = "Findings")]
    pub nodes: Option<PathBuf>,
    /// Compare the cables with this plan, as `check --plan` does
    #[arg(long, value_name = "FILE", help_heading = "Findings")]
    pub plan: Option<PathBuf>,
    #[command(flatten)]
    pub choice: CheckChoice,
}

pub fn load_live(
    args: &LivePolicyArgs,
    settings: &Settings,
    hold_times: HoldTimes,
    state_dir: Option<&Path>,
) -> Result<LivePolicy> {
    let policy = without_files(settings, &args.limit)?;
    let policy = Policy {
        plan: plan(args.plan.as_deref(), settings)?,
        checks: args.choice.or_configured(settings),
        hold_times,
        ..policy
    };
    let files = PolicyFiles {
        jobs: args.jobs.clone().or(settings.jobs.clone()),
        nodes: args.nodes.clone().or(settings.nodes.clone()),
        retirements: state_dir.map(|directory| directory.join(retirements::FILE)),
        silences: state_dir.map(|directory| directory.join(silences::FILE)),
    };
    Ok(LivePolicy::new(policy, files))
}

/// That of the flag, or else that of the configuration.
pub fn plan(flag: Option<&Path>, settings: &Settings) -> Result<Option<Arc<Plan>>> {
    let path = flag.or(settings.plan.as_deref());
    Ok(path.map(input::read_plan).transpose()?.map(Arc::new))
}

/// The limits, the scoring and the silences. `flags` are those of [`limits`].
pub fn without_files(settings: &Settings, flags: &[String]) -> Result<Policy, Usage> {
    settings.scoring.validate().map_err(|why| Usage(format!("in [scores]: {why}")))?;
    let rejudge = match (flags.is_empty(), settings.written_limits.is_empty()) {
        (false, _) => Rejudge::ForLimits,
        (true, false) => Rejudge::IfLimitsDiffer,
        (true, true) => Rejudge::Never,
    };
    Ok(Policy {
        rejudge,
        scoring: settings.scoring.clone(),
        limits: limits(settings.written_limits.clone(), flags)?,
        silences: fabwatch_health::Silences::new(settings.silences.clone(), Timestamp::now())
            .into(),
        ..Policy::default()
    })
}
