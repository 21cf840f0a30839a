//! The flags of `serve`, most of which are also keys of the configuration's `[serve]` table.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::{Args, ValueEnum};
use fabwatch_client::{Header, Url};
use fabwatch_export::Label;
use fabwatch_export::metrics::Counters;
use fabwatch_history::{Age, Size};
use fabwatch_model::Span;
use fabwatch_server::{Listen, RoutePrefix};
use serde::Deserialize;

use super::exporter::{Collectors, ExporterArgs};
use crate::args::FabricArgs;
use crate::policy::LivePolicyArgs;

#[derive(Debug, Args)]
pub struct ServeArgs {
    /// Check the flags and the files that they name, say what would be done, and stop
    #[arg(long)]
    pub check_config: bool,
    #[command(flatten)]
    pub policy: LivePolicyArgs,
    #[command(flatten)]
    pub options: ServeOptions,
    #[command(flatten)]
    pub fabric: FabricArgs,
    #[command(flatten)]
    pub exporter: ExporterArgs,
}

#[derive(Debug, Clone, Default, Args, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ServeOptions {
    /// From the start of one sweep to the start of the next, 100ms or more [default: 10s]
    #[arg(long, value_name = "TIME")]
    pub interval: Option<Span>,
    /// Also read receive errors and discards by cause, which doubles the MADs
    #[arg(long)]
    pub details: bool,
    /// Clear each narrow error counter that reaches this share of its maximum, such as 0.75
    #[arg(long, value_name = "FRACTION")]
    pub clear_at: Option<f64>,

    /// The least that is logged [default: info]
    #[arg(long, alias = "log.level", value_name = "LEVEL")]
    pub log_level: Option<LogLevel>,
    /// How lines are logged [default: logfmt]
    #[arg(long, alias = "log.format", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    /// Store every sweep and event here, as Parquet
    #[arg(long, value_name = "DIR", help_heading = "Storage")]
    pub history: Option<PathBuf>,
    /// Drop what is older [default: the history's own, or 1y]
    #[arg(long, value_name = "TIME", help_heading = "Storage")]
    pub retain: Option<LongAge>,
    /// Roll up sweeps that are older [default: the history's own, or 7d]
    #[arg(long, value_name = "TIME", help_heading = "Storage")]
    pub retain_detail: Option<LongAge>,
    /// To one row for each such period [default: the history's own, or 5m]
    #[arg(long, value_name = "TIME", help_heading = "Storage")]
    pub rollup: Option<Age>,
    /// Roll up and drop sooner, to stay below this [default: the history's own, or 20GiB]
    #[arg(long, value_name = "SIZE", help_heading = "Storage")]
    pub retain_size: Option<Size>,
    /// Keep findings, events and totals here across restarts [default: with the history]
    #[arg(long, value_name = "DIR", help_heading = "Storage")]
    pub state_dir: Option<PathBuf>,

    /// HOST:PORT, or :PORT for every interface; may be repeated [default: 127.0.0.1:9315]
    #[arg(
        long,
        visible_alias = "web.listen-address",
        value_name = "ADDRESS",
        help_heading = "Web"
    )]
    pub listen: Vec<Listen>,
    /// On loopback, also answer requests for this host name, or with '*' for any; may be repeated
    #[arg(long, value_name = "NAME", help_heading = "Web")]
    pub allow_host: Vec<String>,
    /// TLS and passwords, in the format of Prometheus's exporters
    #[arg(
        long = "web.config.file",
        alias = "web-config-file",
        value_name = "FILE",
        help_heading = "Web"
    )]
    pub web_config_file: Option<PathBuf>,
    /// Serve everything under this path
    #[arg(long, alias = "web.route-prefix", value_name = "PATH", help_heading = "Web")]
    pub route_prefix: Option<RoutePrefix>,

    /// Add a label to every series and alert; may be repeated
    #[arg(long, value_name = "NAME=VALUE", help_heading = "Metrics")]
    pub label: Vec<Label>,
    /// Export only these counters: names, or data, traffic, errors, details, none [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = "Metrics")]
    pub counters: Vec<Counters>,
    /// Whose infiniband_exporter the series follow [default: treydock]
    #[arg(long, help_heading = "Metrics")]
    pub shape: Option<ShapeName>,
    /// Leave out the process_* series
    #[arg(long, alias = "web.disable-exporter-metrics", help_heading = "Metrics")]
    pub no_process_metrics: bool,
    /// Push every sweep by Prometheus remote write; may be repeated
    #[arg(long, value_name = "URL", help_heading = "Metrics")]
    pub remote_write: Vec<Url>,
    /// Send this with each push, such as "X-Scope-OrgID: hpc"; may be repeated
    #[arg(long, value_name = "HEADER", help_heading = "Metrics")]
    pub remote_write_header: Vec<Header>,
    /// How much may wait for each URL before the oldest is dropped [default: 256]
    #[arg(long, value_name = "MIB", help_heading = "Metrics")]
    pub remote_write_queue_mib: Option<usize>,
    /// Trust these authorities for remote write and webhooks, in place of the system's
    #[arg(long, value_name = "FILE", help_heading = "Metrics")]
    pub ca_file: Option<PathBuf>,

    /// Post findings in Alertmanager's format; may be repeated
    #[arg(long, value_name = "URL", help_heading = "Findings")]
    pub webhook: Vec<Url>,
    /// Send this with each post; may be repeated
    #[arg(long, value_name = "HEADER", help_heading = "Findings")]
    pub webhook_header: Vec<Header>,
    /// How long a finding's ports must be well before it is resolved [default: 5m]
    #[arg(long, value_name = "TIME", help_heading = "Findings")]
    pub hold: Option<Span>,
    /// How often each port's error rates and module, and each chassis, are read [default: 5m]
    #[arg(long, value_name = "TIME", help_heading = "Load")]
    pub gauge_interval: Option<Span>,
    /// When series that are no longer read, and findings about old totals, end [default: 24h]
    #[arg(long, value_name = "TIME", help_heading = "Findings")]
    pub expire_after: Option<Span>,

    #[command(flatten)]
    pub collector: Collectors,
}

impl ServeOptions {
    /// These flags over `file`, whose paths are relative to `directory`.
    pub fn over(self, file: Self, directory: &Path) -> Self {
        fn list<T>(flags: Vec<T>, file: Vec<T>) -> Vec<T> {
            if flags.is_empty() { file } else { flags }
        }
        let path =
            |flag: Option<PathBuf>, key: Option<PathBuf>| flag.or(key.map(|it| directory.join(it)));
        Self {
            interval: self.interval.or(file.interval),
            details: self.details || file.details,
            clear_at: self.clear_at.or(file.clear_at),
            history: path(self.history, file.history),
            retain: self.retain.or(file.retain),
            retain_detail: self.retain_detail.or(file.retain_detail),
            rollup: self.rollup.or(file.rollup),
            retain_size: self.retain_size.or(file.retain_size),
            state_dir: path(self.state_dir, file.state_dir),
            log_level: self.log_level.or(file.log_level),
            log_format: self.log_format.or(file.log_format),
            listen: list(self.listen, file.listen),
            allow_host: list(self.allow_host, file.allow_host),
            web_config_file: path(self.web_config_file, file.web_config_file),
            route_prefix: self.route_prefix.or(file.route_prefix),
            label: list(self.label, file.label),
            counters: list(self.counters, file.counters),
            shape: self.shape.or(file.shape),
            no_process_metrics: self.no_process_metrics || file.no_process_metrics,
            remote_write: list(self.remote_write, file.remote_write),
            remote_write_header: list(self.remote_write_header, file.remote_write_header),
            remote_write_queue_mib: self.remote_write_queue_mib.or(file.remote_write_queue_mib),
            ca_file: path(self.ca_file, file.ca_file),
            webhook: list(self.webhook, file.webhook),
            webhook_header: list(self.webhook_header, file.webhook_header),
            hold: self.hold.or(file.hold),
            gauge_interval: self.gauge_interval.or(file.gauge_interval),
            expire_after: self.expire_after.or(file.expire_after),
            collector: self.collector.over(file.collector),
        }
    }
}

/// An age at which data is lost, so `6m` must not be taken for minutes if months were meant.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct LongAge(pub Age);

impl FromStr for LongAge {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().strip_suffix(['m', 'M']).map(|number| number.trim().parse::<u32>()) {
            Some(Ok(number)) => Err(format!(
                "{number}m could be minutes or months; write {number}min, or {}d",
                30 * u64::from(number)
            )),
            _ => text.parse().map(Self).map_err(|error| error.to_string()),
        }
    }
}

impl TryFrom<String> for LongAge {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ShapeName {
    Treydock,
    Fork,
}

#[derive(Debug, Clone, Copy, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Logfmt,
    Json,
}
