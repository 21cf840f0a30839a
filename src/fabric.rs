//! Attaches to the fabric that the settings name.

use fabwatch_monitor::Options;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use fabwatch_doctor::{Replay, bundle};
use fabwatch_formats::saved::Contents;
use fabwatch_formats::{Recording, name_map, text_file};
use fabwatch_mad::umad::{LocalPort, Umad};
use fabwatch_mad::{Address, Capture, Port, Transport};
use fabwatch_model::{Guid, Lid, PortKey, Snapshot, Source};
use fabwatch_sim::{
    ADAPTER_TYPE, Clock, Scenario, Sim, fat_tree, opa_fat_tree, rail_tree, xdr_tree,
};
use fabwatch_sweep::Driver;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use crate::config::{self, Attachment, Settings};
use crate::exit::{Usage, note};
use crate::interrupt::Interrupt;
use crate::{files, input, keys};

/// `--sim` takes this for the fabric of `fabwatch demo`.
pub const DEMO: &str = "demo";
const DEMO_SCENARIO: &str = include_str!("demo.toml");
/// And this for that of `fabwatch demo --web`.
pub const LIVE_DEMO: &str = "live-demo";
const LIVE_DEMO_SCENARIO: &str = include_str!("live-demo.toml");

#[derive(Debug)]
pub struct Fabric {
    pub source: Source,
    pub driver: Driver,
    pub names: FxHashMap<Guid, String>,
    /// Those of the file that a simulator is the twin of.
    pub panel_labels: Vec<(PortKey, String)>,
    /// The calendar time at which a simulator's own clock began.
    pub virtual_start: Option<Timestamp>,
    pub interrupt: Interrupt,
}

/// A way to send MADs, before an engine is put on it.
pub struct Opened {
    pub source: Source,
    pub transport: Arc<dyn Transport>,
    pub address: Address,
    pub clock: Clock,
    pub panel_labels: Vec<(PortKey, String)>,
}

impl Fabric {
    /// What every command that sweeps it gives its monitor.
    pub fn options(&self, settings: &Settings, interval: Duration) -> Options {
        Options {
            interval,
            scope: settings.scope.clone(),
            names: self.names.clone(),
            panel_labels: self.panel_labels.clone(),
            virtual_start: self.virtual_start,
            ..Options::default()
        }
    }
}

/// Runs `work` on the fabric, and completes the capture however the work ends.
pub fn attach<T>(settings: &Settings, work: impl FnOnce(Fabric) -> Result<T>) -> Result<T> {
    let names = read_names(settings)?;
    let mut recording = None;
    let Opened { source, mut transport, address, clock, panel_labels } = match &settings.attachment
    {
        Attachment::Replay(path) => {
            let (source, replay) = replay(path)?;
            Opened {
                source,
                transport: recording.insert(replay).clone(),
                address: Address::general(Lid(0)),
                clock: Clock::Virtual,
                panel_labels: Vec::new(),
            }
        }
        other => open(other, settings.key_dir.as_deref())?,
    };
    let mut capture = None;
    if let Some(path) = &settings.capture {
        files::will_write("--capture", path)?;
        let created = Capture::create(transport, address, path)
            .with_context(|| format!("cannot create the capture {}", path.display()))?;
        transport = capture.insert((Arc::new(created), path)).0.clone();
    }
    let interrupt = Interrupt::install()?;
    let mut driver =
        Driver::new(Port::new(transport, settings.engine.clone()), Arc::clone(&interrupt.stop))?;
    let mut virtual_start = (clock == Clock::Virtual).then(Timestamp::now);
    if let Some(replay) = recording {
        virtual_start = Timestamp::UNIX_EPOCH.checked_add(replay.start).ok();
        driver.date_replies_by(move |reply| replay.moment_of(reply));
    }
    let result = work(Fabric { source, driver, names, panel_labels, virtual_start, interrupt });
    let captured = capture.map_or(Ok(()), |(capture, path)| {
        capture.finish().with_context(|| format!("the capture {} is incomplete", path.display()))
    });
    result.and_then(|result| captured.map(|()| result))
}

pub fn open(attachment: &Attachment, key_dir: Option<&Path>) -> Result<Opened> {
    match attachment {
        Attachment::Port(options) => {
            let umad = Umad::open(options).map_err(|error| {
                anyhow!("{error}\nTo try fabwatch without hardware, run `fabwatch demo`.")
            })?;
            note_other_ports(&umad);
            let (local, address) = (umad.local_port().clone(), umad.local_address());
            Ok(Opened {
                source: port_source(local.device, local.port),
                transport: keys::wrap(Arc::new(umad), Guid(local.guid), key_dir)?,
                address,
                clock: Clock::Real,
                panel_labels: Vec::new(),
            })
        }
        Attachment::Replay(_) => Err(replay_must_end().into()),
        Attachment::Simulator { spec, relative_to } => {
            let (sim, clock) = simulate(spec, relative_to)?;
            let local = sim.local_guid();
            Ok(Opened {
                source: Source::Simulator(spec.clone()),
                address: Address::general(sim.local_lid()),
                clock,
                panel_labels: sim.panel_labels(),
                transport: keys::wrap(Arc::new(sim), local, key_dir)?,
            })
        }
    }
}

/// The adapter that `sim run` shows gives its type as the simulator.
pub fn port_source(device: String, port: u8) -> Source {
    let file = Path::new("/sys/class/infiniband").join(&device).join("hca_type");
    let is_simulated = fs::read_to_string(file).is_ok_and(|text| text.trim() == ADAPTER_TYPE);
    Source::Port { device, port, is_simulated }
}

/// A host's ports can be on different fabrics, and all that is reported is of the chosen one.
pub fn note_other_ports(umad: &Umad) {
    let name = |local: &LocalPort| format!("{} port {}", local.device, local.port);
    let others = Vec::from_iter(umad.other_ports().iter().map(name));
    if !others.is_empty() {
        note(format_args!(
            "using {}; -C and -P can choose {}",
            name(umad.local_port()),
            others.join(", ")
        ));
    }
}

pub fn replay_must_end() -> Usage {
    Usage("this command runs for ever, and a capture does not; leave --replay out".to_owned())
}

pub fn replay(path: &Path) -> Result<(Source, Arc<Replay>)> {
    let read = || {
        let (manifest, capture) = if path == Path::new("-") {
            bundle::read(io::stdin().lock())?
        } else {
            bundle::read(File::open(path)?)?
        };
        anyhow::Ok((manifest, Replay::new(capture)?))
    };
    let file = path.display().to_string();
    let (manifest, replay) = read().with_context(|| file.clone())?;
    if replay.is_cut_short {
        note(format_args!(
            "{file}: it is cut short; the nodes whose answers are missing will look silent"
        ));
    }
    Ok((
        Source::Recording { file, earlier: None, is_simulated: manifest.simulated },
        Arc::new(replay),
    ))
}

pub fn simulate(spec: &str, relative_to: &Path) -> Result<(Sim, Clock)> {
    let path = relative_to.join(spec);
    let in_file = || path.display().to_string();
    let text = match path.extension() {
        _ if spec == DEMO => DEMO_SCENARIO.to_owned(),
        _ if spec == LIVE_DEMO => LIVE_DEMO_SCENARIO.to_owned(),
        Some(extension) if extension.eq_ignore_ascii_case("toml") => {
            files::will_read(&path)?;
            text_file::read(&path, config::LIMIT_MIB).with_context(in_file)?
        }
        _ => {
            return Ok((
                Sim::twin(&original(spec, relative_to)?, &Scenario::default())
                    .with_context(in_file)?,
                Clock::Real,
            ));
        }
    };
    let scenario = Scenario::parse(&text).with_context(in_file)?;
    let fabric = scenario
        .fabric
        .as_deref()
        .context("it names no fabric; add a line such as fabric = \"ib:648\"")
        .with_context(in_file)?;
    let original = original(fabric, path.parent().unwrap_or(relative_to)).with_context(in_file)?;
    Ok((Sim::twin(&original, &scenario).with_context(in_file)?, scenario.clock))
}

/// The fabric that the simulator is to be a twin of.
fn original(spec: &str, relative_to: &Path) -> Result<Snapshot> {
    let usage = |problem: &str| Usage(format!("cannot simulate {spec:?}: {problem}"));
    match spec.split_once(':') {
        Some((shape @ ("ib" | "opa" | "rail" | "xdr"), hosts)) => {
            let build = match shape { "ib" => fat_tree, "opa" => opa_fat_tree, "rail" => rail_tree, _ => xdr_tree };
            let hosts = hosts
                .parse()
                .map_err(|_| usage("write the number of hosts after the colon, as in ib:648 or opa:1152"))?;
            Ok(Recording::new(build(hosts).map_err(|error| usage(&error.to_string()))?)
                .into_snapshot())
        }
        _ if spec == "-" => read_original(Path::new(spec)),
        _ if !relative_to.join(spec).exists() => Err(usage(
            "there is no such file; give ib:HOSTS, opa:HOSTS, rail:HOSTS, xdr:HOSTS, a file of a fabric or a scenario.toml",
        )
        .into()),
        _ => read_original(&relative_to.join(spec)),
    }
}

/// A plan becomes the fabric that it asks for.
fn read_original(path: &Path) -> Result<Snapshot> {
    let mut recording = match input::read(path)? {
        Contents::Fabric(recording) => recording,
        Contents::Tables(_) => return Err(input::lacks_links(path)),
        Contents::Plan(plan, _) => Recording::new(
            plan.to_topology()
                .map_err(|(line, why)| anyhow!("{}: line {line}: {why}", path.display()))?,
        ),
    };
    fabwatch_health::enable_expected_rates(&mut recording.topology);
    Ok(recording.into_snapshot())
}

pub fn read_names(settings: &Settings) -> Result<FxHashMap<Guid, String>> {
    let read = |path: &PathBuf| {
        files::will_read(path)?;
        let parse = || anyhow::Ok(name_map::parse(&text_file::read(path, name_map::LIMIT_MIB)?)?);
        let map = parse().with_context(|| path.display().to_string())?;
        input::warn(path, &map.warnings);
        if map.names.is_empty() {
            note(format_args!("{}: it names no node", path.display()));
        }
        Ok(map.names)
    };
    settings.node_name_map.as_ref().map_or(Ok(FxHashMap::default()), read)
}
