//! `demo --web`: the server on a built-in fabric, with built-in jobs.

use std::net::TcpListener;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use fabwatch_formats::squeue;
use fabwatch_health::Policy;
use fabwatch_model::{Jobs, Span};
use fabwatch_monitor::LivePolicy;
use fabwatch_server::{Listen, logging};

use super::{ExporterCli, Persona, port, settings};
use crate::args::{DemoArgs, FabricArgs};
use crate::exit::note;
use crate::fabric;

const INTERVAL: Span = Span(Duration::from_secs(2));
/// Soon enough to see a chart of error rates move.
const GAUGE_INTERVAL: Span = Span(Duration::from_secs(10));
/// They are the flows of live-demo.toml.
const JOBS: &str = "JOBID NAME USER NODELIST
4211 checkpoint climate gpu[0065-0076,0080]
4215 training vision gpu[0097-0128]
4220 lattice physics gpu[0001-0064]
4226 assembly genomics gpu[0081-0096]
";

pub fn run(demo: &DemoArgs) -> Result<ExitCode> {
    let mut args = ExporterCli::try_parse_from(["fabwatch"])?.args;
    args.fabric = FabricArgs { sim: Some(fabric::LIVE_DEMO.to_owned()), ..FabricArgs::default() };
    args.options.interval = demo.report.interval.or(Some(INTERVAL));
    args.options.gauge_interval = Some(GAUGE_INTERVAL);
    args.options.listen = Vec::from_iter(demo.listen);
    let (mut config, _) = settings::load(&args, Persona::Serve, &port::Pin::default())?;
    let jobs = Some(Jobs::new(squeue::parse(JOBS)?).into());
    config.policy = Arc::new(LivePolicy::new(
        Policy { jobs, ..Policy::clone(config.policy.fixed()) },
        Default::default(),
    ));
    logging::start(config.log);
    // For port 0, the log names the one that was given. A port that is taken is the server's to report.
    let is_open = |listen: &&Listen| listen.0.port() != 0 && TcpListener::bind(listen.0).is_ok();
    if let Some(listen) = config.listen.first().filter(is_open) {
        note(format_args!("open http://{}/ in a browser; Ctrl-C stops the demo", listen.0));
    }
    fabwatch_server::run(config.clone(), || Ok(config.clone()))?;
    Ok(ExitCode::SUCCESS)
}
