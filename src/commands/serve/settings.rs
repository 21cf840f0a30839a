//! Flags, the configuration and the defaults, made into what the server takes.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use fabwatch_client::{Client, Url};
use fabwatch_export::metrics::{Collector, Shape};
use fabwatch_export::push::Delivery;
use fabwatch_formats::text_file;
use fabwatch_health::HoldTimes;
use fabwatch_history::{Error, History, RetentionRequest};
use fabwatch_model::{Source, Span};
use fabwatch_server::logging::{self, LevelFilter};
use fabwatch_server::{Config, Listen, Security, Storage};
use fabwatch_sim::DIRECTORY_VARIABLE;

use super::Persona;
use super::args::{LogFormat, LogLevel, ServeArgs, ServeOptions, ShapeName};
use super::port::{Pin, Reattachable};
use crate::config::{self, Attachment, Settings, within};
use crate::exit::Usage;
use crate::{fabric, files, policy};

const PORT: u16 = 9315;
const USUAL_INTERVAL: Duration = Duration::from_secs(10);
const LEAST_INTERVAL: Duration = Duration::from_millis(100);
const A_DAY: Duration = Duration::from_secs(86_400);
const REMOTE_WRITE_QUEUE_MIB: usize = 256;
const WEBHOOK_QUEUE_MIB: usize = 16;

/// Also gives what the user should be warned of.
pub fn load(args: &ServeArgs, persona: Persona, pin: &Pin) -> Result<(Config, Vec<String>)> {
    let mut flags = args.fabric.clone();
    flags.node_name_map = flags.node_name_map.or(args.exporter.node_name_map.clone());
    let mut settings = Settings::load(&flags)?;
    if settings.capture.is_some() {
        let problem =
            "a capture of `serve` would grow without end; capture `fabwatch sweep` instead";
        return Err(Usage(problem.to_owned()).into());
    }
    let directory = flags.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let options = args.options.clone().over(std::mem::take(&mut settings.serve), directory);
    refuse_twins(&options)?;
    let named = [
        &args.policy.jobs,
        &settings.jobs,
        &settings.nodes,
        &flags.node_name_map,
        &options.web_config_file,
        &options.ca_file,
    ];
    for path in named.into_iter().flatten() {
        files::will_read(path)?;
    }
    let is_simulated = match settings.attachment {
        Attachment::Replay(_) => return Err(fabric::replay_must_end().into()),
        // Under `sim run`, the server decides once it has opened the adapter.
        Attachment::Port(_) if std::env::var_os(DIRECTORY_VARIABLE).is_some() => None,
        Attachment::Port(_) => Some(false),
        Attachment::Simulator { .. } => Some(true),
    };
    check_storage(&options, is_simulated)?;

    let interval = options.interval.or(settings.interval).map_or(USUAL_INTERVAL, |span| span.0);
    if interval < LEAST_INTERVAL {
        let problem =
            "--interval (`interval` in a configuration) must be 100ms or more for `serve`";
        return Err(Usage(problem.to_owned()).into());
    }
    let details = options.details || settings.details;
    let shape = shape(&options, persona, details);
    let wants_details = |side: Collector| side.is_enabled && side.rcv_error_details;
    let sweeps = fabwatch_monitor::Options {
        interval,
        details: details || wants_details(shape.switches) || wants_details(shape.hosts),
        clear_at: config::clear_at(options.clear_at.or(settings.clear_at))?,
        scope: settings.scope.clone(),
        gauge_interval: within(
            "gauge-interval",
            options.gauge_interval,
            Span(LEAST_INTERVAL)..=Span(A_DAY),
        )?
        .map(|span| span.0),
        names: fabric::read_names(&settings)?,
        ..Default::default()
    };

    let usual = HoldTimes::default();
    let hold_times = HoldTimes {
        hold: options.hold.map_or(usual.hold, |span| span.0),
        expire_after: options.expire_after.map_or(usual.expire_after, |span| span.0),
    };
    let state_dir = options.state_dir.as_deref().or(options.history.as_deref());
    let policy = Arc::new(policy::load_live(&args.policy, &settings, hold_times, state_dir)?);

    let web_config = options.web_config_file.as_deref();
    let security =
        web_config.map(Security::read).transpose().map_err(|it| Usage(it.to_string()))?;
    let allowed_hosts = allowed_hosts(&options)?;
    let client = client(&options)?;
    let queue = within("remote-write-queue-mib", options.remote_write_queue_mib, 1..=65_536)?;
    let delivery = |urls, headers, mib: usize| Delivery {
        urls,
        headers,
        client: client.clone(),
        queue_bytes: mib << 20,
    };
    let (mut warnings, storage) = (warnings(args), storage(&options));
    warnings.extend(policy.current().notes.iter().cloned());
    if let (true, Attachment::Simulator { spec, relative_to }) =
        (args.check_config, &settings.attachment)
    {
        fabric::simulate(spec, relative_to)?;
    }
    let config = Config {
        fabric: Arc::new(Reattachable { settings, pin: pin.clone() }),
        sweeps,
        waits_for_fabric: persona == Persona::Exporter,
        policy,
        shape,
        log: log(&options),
        labels: options.label,
        process_metrics: !options.no_process_metrics,
        remote_write: delivery(
            options.remote_write,
            options.remote_write_header,
            queue.unwrap_or(REMOTE_WRITE_QUEUE_MIB),
        ),
        webhooks: delivery(options.webhook, options.webhook_header, WEBHOOK_QUEUE_MIB),
        storage,
        listen: match persona {
            _ if !options.listen.is_empty() => options.listen,
            Persona::Serve => vec![Listen((Ipv4Addr::LOCALHOST, PORT).into())],
            Persona::Exporter => vec![Listen((Ipv6Addr::UNSPECIFIED, PORT).into())],
        },
        allowed_hosts,
        route_prefix: options.route_prefix.unwrap_or_default(),
        security: security.unwrap_or_default().into(),
    };
    Ok((config, warnings))
}

/// A port is dropped, since a tunnel or a proxy may change it.
fn allowed_hosts(options: &ServeOptions) -> Result<Vec<String>, Usage> {
    let problem = "--allow-host (`allow_host` in a configuration) takes one host's name, such as fabwatch.example, or '*' for any";
    let host = |text: &String| match fabwatch_client::host_of(text) {
        Some(host) if host == "*" || !host.contains(['*', ',']) => Ok(host),
        _ => Err(Usage(problem.to_owned())),
    };
    options.allow_host.iter().map(host).collect()
}

fn refuse_twins(options: &ServeOptions) -> Result<(), Usage> {
    fn has_repeats<T: PartialEq>(list: &[T]) -> bool {
        list.iter().enumerate().any(|(index, item)| list[..index].contains(item))
    }
    let names = Vec::from_iter(options.label.iter().map(|label| &label.name));
    let flags = [
        ("label", has_repeats(&names)),
        ("remote-write", has_repeats(&options.remote_write)),
        ("webhook", has_repeats(&options.webhook)),
    ];
    flags.into_iter().find(|(_, has_repeats)| *has_repeats).map_or(Ok(()), |(flag, _)| {
        Err(Usage(format!("the same --{flag} is given twice; remove one")))
    })
}

fn check_storage(options: &ServeOptions, is_simulated: Option<bool>) -> Result<(), Usage> {
    for (flag, path) in [("history", &options.history), ("state-dir", &options.state_dir)] {
        if let Some(path) = path.as_ref().filter(|path| path.exists() && !path.is_dir()) {
            return Err(Usage(format!("{} is a file; --{flag} needs a directory", path.display())));
        }
    }
    if options.retain.zip(options.retain_detail).is_some_and(|(all, detail)| all.0 < detail.0) {
        return Err(Usage("--retain is shorter than --retain-detail; make it longer".to_owned()));
    }
    let Some(directory) = &options.history else { return Ok(()) };
    if let Err(error @ Error::Occupied { .. }) = RetentionRequest::default().resolve(directory) {
        return Err(Usage(error.to_string()));
    }
    // The writer reports a history that cannot be read. One with no sweep gives a file as its source.
    match History::open(directory).and_then(|mut history| history.source()) {
        Ok(stored)
            if !matches!(stored, Source::File(_))
                && is_simulated == Some(!stored.is_simulated()) =>
        {
            Err(Usage(format!(
                "the history in {} is of {stored}, and simulated sweeps must not mix with real ones; give this fabric a directory of its own",
                directory.display()
            )))
        }
        _ => Ok(()),
    }
}

fn shape(options: &ServeOptions, persona: Persona, details: bool) -> Shape {
    let is_fork = options.shape == Some(ShapeName::Fork);
    let is_on = |name: &str, usual| options.collector.get(name).unwrap_or(usual);
    let collector = |name: &str, usual| Collector {
        is_enabled: is_on(name, usual),
        base_metrics: is_on(&format!("{name}.base-metrics"), true),
        rcv_error_details: is_on(&format!("{name}.rcv-err-details"), details),
    };
    let chosen = options.counters.iter().map(|counters| counters.0).reduce(|a, b| a | b);
    Shape {
        switches: collector("switch", true),
        hosts: collector("hca", is_fork || persona == Persona::Serve),
        counters: chosen.unwrap_or(Shape::default().counters),
        is_fork,
        port_state: is_on("switch.port-state", is_fork),
        chassis: is_on("ibswinfo", persona == Persona::Serve),
        is_once: false,
    }
}

fn storage(options: &ServeOptions) -> Storage {
    Storage {
        history: options.history.clone(),
        retention: RetentionRequest {
            age: options.retain.map(|age| age.0),
            detail: options.retain_detail.map(|age| age.0),
            period: options.rollup,
            size: options.retain_size,
        },
        state_dir: options.state_dir.clone().or(options.history.clone()),
    }
}

fn client(options: &ServeOptions) -> Result<Client> {
    let is_secure = options.remote_write.iter().chain(&options.webhook).any(Url::is_secure);
    let Some(path) = &options.ca_file else {
        return Client::new(None, is_secure).map_err(|why| anyhow!(why));
    };
    let read = || {
        let pem = text_file::read(path, config::LIMIT_MIB)?;
        Client::new(Some(pem.as_bytes()), is_secure).map_err(|why| anyhow!(why))
    };
    read().with_context(|| path.display().to_string())
}

fn log(options: &ServeOptions) -> logging::Settings {
    let level = match options.log_level.unwrap_or(LogLevel::Info) {
        LogLevel::Debug => LevelFilter::Debug,
        LogLevel::Info => LevelFilter::Info,
        LogLevel::Warn => LevelFilter::Warn,
        LogLevel::Error => LevelFilter::Error,
    };
    logging::Settings { level, is_json: options.log_format == Some(LogFormat::Json) }
}

fn warnings(args: &ServeArgs) -> Vec<String> {
    let mut warnings = Vec::new();
    if !args.exporter.idle.is_empty() {
        let flags = args.exporter.idle.join(", --");
        warnings
            .push(format!("fabwatch runs no other program, so these have no effect: --{flags}"));
    }
    warnings
}
