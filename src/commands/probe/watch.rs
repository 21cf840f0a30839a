//! A probe, between two sweeps of the fabric if there is one.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;
use fabwatch_formats::Recording;
use fabwatch_health::Policy;
use fabwatch_mad::umad::Umad;
use fabwatch_model::text::counted;
use fabwatch_model::{Assessment, Finding, PortId, Questions, Routes, Snapshot, Span, Topology};
use fabwatch_monitor::Monitor;
use fabwatch_probe::{Outcome, Pattern, RouteMap, Step, Swept, Team, TeamOptions, conclude};
use jiff::Timestamp;

use super::args::RunArgs;
use crate::commands::diagnosis::{self, Watch};
use crate::config::{Attachment, Settings};
use crate::policy::{self, PolicyArgs};
use crate::views::Progress;
use crate::views::probe::Probed;

pub(super) fn probe(args: &RunArgs, settings: &Settings, options: TeamOptions) -> Result<Probed> {
    let (time, policy) = (Timestamp::now(), policy::load(&PolicyArgs::default(), settings)?);
    let progress =
        Progress::show(format_args!("Calling {}", counted(options.hosts.len(), "agent")));
    if let Err(notes) = find_fabric(args, settings) {
        let outcome =
            Team::gather(options)?.probe(None, &|adapter, step| show(&progress, adapter, step))?;
        let mut report = conclude(&outcome, None);
        report.notes.extend(notes);
        let snapshot = Recording::new(Topology::default()).into_snapshot();
        return Ok(Probed { time, outcome, report, fabric: None, snapshot });
    }
    drop(progress);
    let (fabric, (snapshot, outcome, report)) =
        diagnosis::watch(settings, Some(Span::default()), |monitor, watch| {
            let (mut snapshot, loaded) =
                monitor.watch_during(|monitor| load(monitor, watch, options))?;
            // Jobs and silences are applied below, to the findings that are on the probe's paths.
            let of_fabric = Policy { limits: policy.limits.clone(), ..Policy::default() };
            let checked = monitor.follow_up(&mut snapshot, &of_fabric)?;
            let mut report = loaded.judge(monitor, &snapshot, &checked.findings);
            policy.annotate(&mut report, &snapshot);
            Ok((snapshot, loaded.outcome, report))
        })?;
    Ok(Probed { time, outcome, report, fabric: Some(fabric), snapshot })
}

/// If no fabric is to be read, the error has what the report should say of that.
fn find_fabric(args: &RunArgs, settings: &Settings) -> Result<(), Option<String>> {
    match &settings.attachment {
        _ if args.no_fabric => Err(None),
        Attachment::Port(port)
            if port.device.is_none() && port.port.is_none() && port.port_guid.is_none() =>
        {
            let note = "No link is named, since this host cannot read a fabric; `fabwatch check` says why.";
            match args.local {
                Some(_) => Err(None),
                None => Umad::open(port).map(drop).map_err(|_| Some(note.to_owned())),
            }
        }
        _ => Ok(()),
    }
}

/// A probe that was made while a fabric was watched.
#[derive(Debug)]
pub struct Loaded {
    pub outcome: Outcome,
}

/// Probes, and reads the routes that the suspects take. A lasting probe fills the watch.
pub fn load(monitor: &mut Monitor, watch: &Watch<'_>, mut options: TeamOptions) -> Result<Loaded> {
    if let Pattern::Lasting(time) = &mut options.plan.pattern {
        *time = watch.interval.0;
    }
    watch.progress.update(format_args!("Calling {}", counted(options.hosts.len(), "agent")));
    let team = Team::gather(TeamOptions { stop: Arc::clone(&watch.interrupt.stop), ..options })?;
    let outcome = with_route_map(monitor, |route_map| {
        team.probe(Some(route_map), &|adapter, step| show(watch.progress, adapter, step))
    })?;
    Ok(Loaded { outcome })
}

impl Loaded {
    /// The probe's findings, and those of the fabric's `findings` that lie on its paths.
    pub fn judge(
        &self,
        monitor: &mut Monitor,
        snapshot: &Snapshot,
        findings: &[Finding],
    ) -> Assessment {
        with_route_map(monitor, |route_map| {
            conclude(&self.outcome, Some(&Swept { route_map, snapshot, findings }))
        })
    }
}

fn with_route_map<T>(monitor: &mut Monitor, work: impl FnOnce(&RouteMap<'_>) -> T) -> T {
    let (topology, monitor) = (Arc::clone(monitor.topology()), RefCell::new(monitor));
    let read = |routes: Vec<(PortId, PortId)>| {
        let mut monitor = monitor.borrow_mut();
        // The report says which routes stayed unknown, and the next sweep meets the same error.
        let read = monitor.inspect(&Questions { routes, ..Questions::default() });
        read.map_or_else(|_| Routes::default(), |()| Routes::clone(&monitor.inspection().routes))
    };
    work(&RouteMap::new(topology, &read))
}

fn show(progress: &Progress, adapter: Option<&str>, step: Step) {
    let adapter = adapter
        .map(|name| format!(" over {}", fabwatch_model::text::printable(name)))
        .unwrap_or_default();
    match step {
        Step::Round { number, of: Some(of) } => {
            progress.update(format_args!("Round {number} of {of}{adapter}"))
        }
        Step::Round { number, of: None } => {
            progress.update(format_args!("Round {number}{adapter}"))
        }
        Step::Retest { pairs_left } => progress
            .update(format_args!("Testing suspects{adapter}: {}", counted(pairs_left, "pair"))),
    }
}
