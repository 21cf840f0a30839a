//! The configuration file, and the settings that it and the flags make together.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use fabwatch_formats::text_file;
use fabwatch_health::scores::Scoring;
use fabwatch_mad::{MKey, umad};
use fabwatch_model::{Guid, Span};
use serde::Deserialize;

use crate::args::{FabricArgs, Format};
use crate::commands::serve::ServeOptions;
use crate::exit::Usage;
use crate::policy::Silences;
use crate::scope::{Class, ScopeArgs};
use crate::secrets;

const VERSION: u32 = 1;
pub const LIMIT_MIB: u64 = 1;

/// Each key is a flag's name, with underscores.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    device: Option<String>,
    port: Option<u8>,
    port_guid: Option<Guid>,
    sim: Option<String>,
    node_name_map: Option<PathBuf>,
    capture: Option<PathBuf>,
    save: Option<PathBuf>,
    plan: Option<PathBuf>,
    checks: Option<Vec<fabwatch_model::Check>>,
    /// Any value, so that no message about its type can repeat it.
    m_key: Option<toml::Value>,
    key_dir: Option<PathBuf>,
    sl: Option<u8>,
    pkey_index: Option<u16>,
    window: Option<u32>,
    node_window: Option<u32>,
    smp_window: Option<u32>,
    max_rate: Option<u32>,
    timeout: Option<Span>,
    resend_after: Option<Span>,
    attempts: Option<u32>,
    smp_timeout: Option<Span>,
    smp_resend_after: Option<Span>,
    format: Option<Format>,
    interval: Option<Span>,
    count: Option<u64>,
    details: Option<bool>,
    clear_at: Option<f64>,
    all: Option<bool>,
    log_failures: Option<usize>,
    skip: Option<Vec<String>>,
    parallel_nodes: Option<u32>,
    no_vl_counters: Option<bool>,
    no_error_info: Option<bool>,
    link_integrity_resolution: Option<u64>,
    error_recovery_resolution: Option<u64>,
    clear_classes: Option<Vec<Class>>,
    hosts: Option<String>,
    jobs: Option<PathBuf>,
    nodes: Option<PathBuf>,
    #[serde(default)]
    limit: toml::Table,
    #[serde(default)]
    silence: Silences,
    #[serde(default)]
    scores: Scoring,
    serve: Option<ServeOptions>,
}

#[derive(Debug)]
pub enum Attachment {
    Port(umad::Options),
    Simulator { spec: String, relative_to: PathBuf },
    Replay(PathBuf),
}

/// From `format` on, the fields are the file's, for a command to use where it has no flag.
#[derive(Debug)]
pub struct Settings {
    pub attachment: Attachment,
    pub engine: fabwatch_mad::Config,
    pub scope: fabwatch_monitor::Scope,
    pub node_name_map: Option<PathBuf>,
    pub key_dir: Option<PathBuf>,
    pub capture: Option<PathBuf>,
    pub format: Format,
    pub interval: Option<Span>,
    pub count: Option<u64>,
    pub details: bool,
    pub clear_at: Option<f64>,
    pub all: bool,
    pub log_failures: Option<usize>,
    pub save: Option<PathBuf>,
    pub plan: Option<PathBuf>,
    pub checks: Option<Vec<fabwatch_model::Check>>,
    pub hosts: Option<String>,
    pub jobs: Option<PathBuf>,
    pub nodes: Option<PathBuf>,
    /// For [`crate::policy::limits`].
    pub written_limits: toml::Table,
    pub silences: Vec<fabwatch_health::Silence>,
    pub scoring: Scoring,
    pub serve: ServeOptions,
}

impl Settings {
    pub fn load(flags: &FabricArgs) -> Result<Self> {
        let file = flags
            .config
            .as_deref()
            .map(|path| read(path).with_context(|| path.display().to_string()))
            .transpose()?
            .unwrap_or_default();
        // Paths in the file mean the same wherever the command is run.
        let directory = flags.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let path = |flag: &Option<PathBuf>, key: &Option<PathBuf>| {
            flag.clone().or(key.as_ref().map(|path| directory.join(path)))
        };
        Ok(Self {
            attachment: attachment(flags, &file, directory)?,
            engine: engine(flags, &file)?,
            scope: flags.scope.resolve(ScopeArgs {
                skip: file.skip.clone().unwrap_or_default(),
                parallel_nodes: file.parallel_nodes,
                no_vl_counters: file.no_vl_counters.unwrap_or(false),
                no_error_info: file.no_error_info.unwrap_or(false),
                link_integrity_resolution: file.link_integrity_resolution,
                error_recovery_resolution: file.error_recovery_resolution,
                clear_classes: file.clear_classes.clone(),
            })?,
            log_failures: file.log_failures,
            node_name_map: path(&flags.node_name_map, &file.node_name_map),
            key_dir: path(&flags.key_dir, &file.key_dir),
            capture: path(&flags.capture, &file.capture),
            format: file.format.unwrap_or_default(),
            interval: file.interval,
            count: file.count,
            details: file.details.unwrap_or(false),
            clear_at: file.clear_at,
            all: file.all.unwrap_or(false),
            save: path(&None, &file.save),
            plan: path(&None, &file.plan),
            checks: file.checks,
            hosts: file.hosts,
            jobs: path(&None, &file.jobs),
            nodes: path(&None, &file.nodes),
            scoring: file.scores,
            written_limits: file.limit,
            silences: file.silence.0,
            serve: file.serve.unwrap_or_default(),
        })
    }
}

fn read(path: &Path) -> Result<File> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    let text = text_file::read(path, LIMIT_MIB)?;
    // toml's own message would quote the line, which may hold a key or a password.
    let explain = |error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        let holds_key = text.lines().nth(line).is_some_and(|line| line.contains("m_key"));
        let written = error.span().and_then(|span| text.get(span)).unwrap_or_default();
        let message = secrets::redact_setting(error.message().trim(), written);
        let (problem, cure) = match message.as_str() {
            _ if holds_key => ("write the key once, in quotes: m_key = \"0x…\"", ""),
            problem if problem.ends_with("expected a sequence") => {
                (problem, "; put the value in brackets, as in [\"…\"]")
            }
            problem if problem.ends_with("`serve`") => {
                (problem, "; the server's keys go under [serve]")
            }
            problem => (problem, ""),
        };
        Usage(format!("line {}: {problem}{cure}", line + 1))
    };
    match toml::from_str::<Versioned>(&text).map_err(explain)?.version {
        None | Some(VERSION) => Ok(toml::from_str(&text).map_err(explain)?),
        Some(other) => Err(Usage(format!(
            "it is of version {other}, and this fabwatch reads version {VERSION}; upgrade fabwatch"
        ))
        .into()),
    }
}

fn attachment(flags: &FabricArgs, file: &File, directory: &Path) -> Result<Attachment, Usage> {
    if let Some(path) = &flags.replay {
        return Ok(Attachment::Replay(path.clone()));
    }
    let mut options = umad::Options::default();
    let sl = within("sl", flags.sl.or(file.sl), 0..=15)?;
    options.sl = sl.unwrap_or(0);
    options.is_sl_fixed = sl.is_some();
    options.pkey_index = flags.pkey_index.or(file.pkey_index);

    // A fabric named by flags replaces the file's choice, except that a port may refine its device.
    let mut guid = flags.port_guid;
    options.device = flags.device.clone();
    options.port = flags.port;
    let (mut sim, mut relative_to) = (&flags.sim, Path::new(""));
    if flags.sim.is_none() && flags.device.is_none() && guid.is_none() {
        options.device = file.device.clone();
        options.port = flags.port.or(file.port);
        if flags.port.is_none() {
            guid = file.port_guid;
            sim = &file.sim;
            relative_to = directory;
        }
    }
    options.port_guid = guid.map(|guid| guid.0);
    match sim {
        Some(_) if options.device.is_some() || options.port.is_some() || guid.is_some() => {
            Err(Usage(
                "the configuration names both `sim` and a real port; remove one of them".to_owned(),
            ))
        }
        Some(spec) => {
            Ok(Attachment::Simulator { spec: spec.clone(), relative_to: relative_to.to_owned() })
        }
        None => Ok(Attachment::Port(options)),
    }
}

fn engine(flags: &FabricArgs, file: &File) -> Result<fabwatch_mad::Config, Usage> {
    let mut config = fabwatch_mad::Config::default();
    // The largest are the kernel's receive queue, and what a switch can be hoped to buffer.
    for (name, value, most, window) in [
        ("window", flags.window.or(file.window), 512, &mut config.windows.general),
        ("node-window", flags.node_window.or(file.node_window), 64, &mut config.windows.per_agent),
        ("smp-window", flags.smp_window.or(file.smp_window), 64, &mut config.windows.smp),
    ] {
        *window = within(name, value, 1..=most)?.map_or(*window, |value| value as usize);
    }
    let times = Span(Duration::from_millis(1))..=Span(Duration::from_secs(60));
    for (name, value, time) in [
        ("timeout", flags.timeout.or(file.timeout), &mut config.general.budget),
        ("resend-after", flags.resend_after.or(file.resend_after), &mut config.general.min_wait),
        ("smp-timeout", flags.smp_timeout.or(file.smp_timeout), &mut config.smp.budget),
        (
            "smp-resend-after",
            flags.smp_resend_after.or(file.smp_resend_after),
            &mut config.smp.min_wait,
        ),
    ] {
        *time = within(name, value, times.clone())?.map_or(*time, |span| span.0);
    }
    let attempts = flags.attempts.or(file.attempts.filter(|_| flags.resend_after.is_none()));
    if let Some(attempts) = within("attempts", attempts, 1..=100)? {
        // Rounded up, so that no further copy fits in.
        config.general.min_wait = config.general.budget / attempts + Duration::from_nanos(1);
        config.general.is_fixed = true;
    }
    config.max_rate = within("max-rate", flags.max_rate.or(file.max_rate), 1..=u32::MAX)?
        .and_then(NonZeroU32::new);
    let in_file = file.m_key.as_ref().map(|key| {
        key.as_integer().map_or(key.as_str().unwrap_or_default().to_owned(), |key| key.to_string())
    });
    config.m_key = flags
        .m_key
        .clone()
        .filter(|key| !key.is_empty())
        .or(in_file)
        .map(|key| m_key(&key))
        .transpose()?;
    Ok(config)
}

fn m_key(text: &str) -> Result<MKey, Usage> {
    let key = text
        .trim()
        .strip_prefix("0x")
        .map_or(text.trim().parse(), |hex| u64::from_str_radix(hex, 16));
    key.map(MKey::new).map_err(|_| {
        Usage(
            "the M_Key (--m-key, FABWATCH_M_KEY or `m_key`) is not a 64-bit number; write it in decimal, or in hex after 0x".to_owned(),
        )
    })
}

pub fn clear_at(fraction: Option<f64>) -> Result<Option<f64>, Usage> {
    match fraction {
        Some(fraction) if !(fraction > 0.0 && fraction <= 1.0) => Err(Usage(format!(
            "--clear-at (`clear_at` in a configuration) is {fraction}; it must be above 0 and at most 1, such as 0.75"
        ))),
        _ => Ok(fraction),
    }
}

pub fn within<T: PartialOrd + std::fmt::Display>(
    flag: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<Option<T>, Usage> {
    match value {
        Some(value) if !range.contains(&value) => Err(Usage(format!(
            "--{flag} (`{}` in a configuration) is {value}; it must be from {} to {}",
            flag.replace('-', "_"),
            range.start(),
            range.end()
        ))),
        _ => Ok(value),
    }
}
