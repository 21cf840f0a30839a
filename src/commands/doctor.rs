use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use fabwatch_doctor::bundle::{self, Manifest};
use fabwatch_doctor::{Anonymous, Check, Outcome, examine_fabric, examine_host};
use fabwatch_health::Policy;
use fabwatch_mad::umad::Umad;
use fabwatch_mad::{Address, Capture, Port, Transport};
use fabwatch_model::Source;
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sweep::{Driver, SweepError};

use super::print;
use crate::args::{FabricArgs, Format};
use crate::config::{Attachment, Settings};
use crate::exit::note;
use crate::interrupt::Interrupt;
use crate::views::{self, Progress};
use crate::{fabric, files};

const WATCH: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
pub struct DoctorArgs {
    /// Also save the result and the MADs of a whole check, without keys, for --replay
    #[arg(long, value_name = "FILE", conflicts_with = "capture")]
    bundle: Option<PathBuf>,
    /// Replace the nodes' names, in the bundle and the result
    #[arg(long)]
    anonymize: bool,
    /// How to print the result [default: table]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    fabric: FabricArgs,
}

pub fn run(args: &DoctorArgs) -> Result<ExitCode> {
    let settings = Settings::load(&args.fabric)?;
    for (flag, path) in [("--bundle", &args.bundle), ("--capture", &settings.capture)] {
        if let Some(path) = path {
            files::will_write(flag, path)?;
        }
    }
    let scratch = args.bundle.as_ref().map(|_| tempfile::NamedTempFile::new());
    let scratch = scratch.transpose().context("cannot create a temporary file; set TMPDIR")?;
    let capture = scratch.as_ref().map(|file| file.path()).or(settings.capture.as_deref());

    let mut checks = Vec::new();
    let (source, opened) = open(&settings, &mut checks)?;
    if let Some((transport, address)) = opened {
        let _progress = Progress::show(format_args!("Examining {source}"));
        checks.extend(examine(args, &settings, transport, address, capture)?);
    }
    let write = |out: &mut Vec<u8>, format| views::doctor::write(out, format, &source, &checks);
    print(|out| {
        views::doctor::write(out, args.format.unwrap_or(settings.format), &source, &checks)
    })?;
    if let (Some(path), Some(scratch)) = (&args.bundle, &scratch) {
        let (mut text, mut json) = (Vec::new(), Vec::new());
        write(&mut text, Format::Table).and_then(|()| write(&mut json, Format::Json))?;
        let manifest = Manifest::new(source.is_simulated(), args.anonymize);
        bundle::write(
            path,
            &manifest,
            &[("doctor.txt", &text), ("doctor.json", &json)],
            Some(scratch.reopen()?),
        )
        .with_context(|| format!("cannot write the bundle {}", path.display()))?;
        let names = if args.anonymize { "" } else { "names, " };
        note(format_args!(
            "wrote {}, which has no keys, but has the fabric's {names}GUIDs and serial numbers",
            path.display()
        ));
    }
    Ok(u8::from(checks.iter().any(|check| check.outcome == Outcome::Failed)).into())
}

type Opened = (Arc<dyn Transport>, Address);

/// A port that cannot be opened is a result here, and no error.
fn open(settings: &Settings, checks: &mut Vec<Check>) -> Result<(Source, Option<Opened>)> {
    let (attachment, key_dir) = (&settings.attachment, settings.key_dir.as_deref());
    let options = match attachment {
        Attachment::Port(options) => options,
        Attachment::Replay(path) => {
            let (source, replay) = fabric::replay(path)?;
            return Ok((source, Some((replay, Address::general(fabwatch_model::Lid(0))))));
        }
        _ => {
            let fabric::Opened { source, transport, address, .. } =
                fabric::open(attachment, key_dir)?;
            return Ok((source, Some((transport, address))));
        }
    };
    checks.extend(examine_host(Path::new("/")));
    if checks.iter().any(|check| check.outcome == Outcome::Failed) {
        return Ok((Source::Host, None));
    }
    Ok(match Umad::open(options) {
        Ok(umad) => {
            crate::fabric::note_other_ports(&umad);
            let (local, address) = (umad.local_port().clone(), umad.local_address());
            checks.push(Check::new(
                "port",
                Outcome::Ok,
                format!("{} port {} is open to this user", local.device, local.port),
            ));
            let transport =
                crate::keys::wrap(Arc::new(umad), fabwatch_model::Guid(local.guid), key_dir)?;
            (fabric::port_source(local.device, local.port), Some((transport, address)))
        }
        Err(error) => {
            checks.push(Check::failed("port", error));
            (Source::Host, None)
        }
    })
}

fn examine(
    args: &DoctorArgs,
    settings: &Settings,
    mut transport: Arc<dyn Transport>,
    address: Address,
    capture: Option<&Path>,
) -> Result<Vec<Check>> {
    if args.anonymize {
        transport = Arc::new(Anonymous::new(transport));
    }
    let capture =
        capture.map(|path| Capture::create(Arc::clone(&transport), address, path).map(Arc::new));
    let capture = capture.transpose().context("cannot create the capture")?;
    if let Some(capture) = &capture {
        transport = capture.clone();
    }
    let interrupt = Interrupt::install()?;
    let driver = || {
        Driver::new(
            Port::new(Arc::clone(&transport), settings.engine.clone()),
            Arc::clone(&interrupt.stop),
        )
    };
    // The check comes first, so that a replay finds its two sweeps first. The doctor explains a failure.
    if args.bundle.is_some() {
        let options =
            Options { interval: WATCH, scope: settings.scope.clone(), ..Options::default() };
        let watched = driver()
            .and_then(|driver| Monitor::start(driver, options)?.assess_once(&Policy::default()));
        if let Err(SweepError::Interrupted) = watched {
            return Err(SweepError::Interrupted.into());
        }
    }
    let checks = match driver() {
        Ok(driver) => examine_fabric(&driver, address.pkey)?,
        Err(error) => vec![Check::failed("port", error)],
    };
    capture.map_or(Ok(()), |capture| capture.finish()).context("the capture is incomplete")?;
    Ok(checks)
}
