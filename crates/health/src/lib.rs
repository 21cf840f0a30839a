//! Internal to fabwatch: pure functions from a snapshot to findings.

mod accept;
mod cable;
mod congestion;
mod diff;
mod discards;
mod errors;
mod expectation;
mod focus;
mod host_events;
mod identity;
mod jobs;
mod limits;
mod missing_lids;
mod plan;
mod reach;
mod saturation;
pub mod scores;
mod silences;
mod silent_nodes;
mod switches;
mod ticket;
mod trace;
mod tracker;

use std::time::Duration;

use fabwatch_model::{
    Counter, CounterSet, Finding, Inspection, PortId, PortStatus, Report, Sample, Snapshot,
    Topology, text,
};
use rustc_hash::FxHashMap;

pub use self::accept::accept;
use self::congestion::Loads;
pub use self::diff::diff;
use self::expectation::Expectations;
pub use self::expectation::enable_lost_lanes;
pub use self::focus::{Focus, NoSuchHosts};
pub use self::jobs::name_jobs;
pub use self::limits::Limits;
pub use self::plan::{WrongTechnology, check_plan, expect_technology, plan_contradiction};
pub use self::silences::{Silence, Silences};
pub use self::ticket::questions;
pub use self::trace::{EndsError, path_ends, trace};
pub use self::tracker::{Memory, Patience, Tracked, Tracker};

/// Everything that a judgement rests on.
struct Case<'a> {
    snapshot: &'a Snapshot,
    limits: &'a Limits,
    inspection: &'a Inspection,
    expectations: Expectations<'a>,
}

impl<'a> Case<'a> {
    fn topology(&self) -> &'a Topology {
        &self.snapshot.topology
    }
}

/// [`judge`] by the default limits, with nothing inspected.
pub fn check(snapshot: &Snapshot) -> Report {
    judge(snapshot, &Limits::default(), &Inspection::default())
}

/// Judges rates, or lifetime totals if `snapshot` has no earlier readings. `inspection` has the
/// answers, if any, to the [`questions`] that an earlier report raised.
pub fn judge(snapshot: &Snapshot, limits: &Limits, inspection: &Inspection) -> Report {
    let topology = &*snapshot.topology;
    let case = Case { snapshot, limits, inspection, expectations: Expectations::new(topology) };
    let mut findings: Vec<Finding> = Vec::new();
    findings.extend(identity::no_manager(snapshot));
    findings.extend(identity::duplicate_guids(topology));
    findings.extend(identity::duplicate_lids(topology));
    findings.extend(missing_lids::findings(snapshot));
    findings.extend(silent_nodes::findings(snapshot));

    // Where no manager has ever run, every link is inactive for that one reason.
    let expects_active = !identity::is_unconfigured(topology);
    let (mut tally, mut loads) = (Tally::default(), Loads::new(snapshot));
    let mut discarded = FxHashMap::default();
    for (id, port) in topology.ports() {
        let far = port.far();
        // Each cable once, from its lower end, unless the other end has gone or is cabled anew.
        let is_judged_from_far_end = far.is_some_and(|far| {
            let other = topology.port(far);
            far < id && topology.node(other.node).present && other.far() == Some(id)
        });
        // A port that looks empty may have a flapping link, so it is judged if it was read.
        let has_evidence =
            far.is_some() || port.far_end_silent || snapshot.status(id) == PortStatus::Ok;
        if has_evidence && !is_judged_from_far_end {
            let cable = cable::Cable::new(&case, id, far);
            findings.extend(cable.judge(expects_active));
            discarded.extend(cable.discards());
            for (end, sample) in cable.ends().filter(|(end, _)| topology.port(*end).is_linked()) {
                tally.add(&case, end, sample);
                loads.add(&case, end, sample);
            }
        }
    }
    switches::merge_events(snapshot, &mut findings);
    host_events::merge(topology, &mut findings);
    findings.extend(loads.findings(&case, &mut discarded));
    findings
        .extend(discarded.into_iter().map(|(port, count)| discards::finding(&case, port, count)));
    findings.extend(saturation::finding(topology, &tally.saturated));
    let skipped = (tally.skipped > 0)
        .then(|| format!("--skip left {} unread.", text::counted(tally.skipped, "port")));
    let mut report = Report {
        is_without_counters: snapshot.readings.is_empty(),
        is_partial: topology.is_partial,
        notes: Vec::from_iter(skipped.into_iter().chain(loads.note(snapshot))),
        ..tally.report(findings, snapshot.earlier.is_empty())
    };
    report.settle();
    report
}

/// What was seen of the linked ports.
#[derive(Default)]
struct Tally {
    linked: usize,
    skipped: usize,
    read: usize,
    seconds_watched: Vec<f64>,
    seconds_for_proof: f64,
    saturated: Vec<(PortId, CounterSet)>,
}

impl Tally {
    fn add(&mut self, case: &Case<'_>, port: PortId, sample: &Sample) {
        if sample.status == PortStatus::Excluded {
            self.skipped += 1;
            return;
        }
        self.linked += 1;
        self.read += usize::from(sample.status == PortStatus::Ok);
        self.seconds_watched
            .extend(sample.seconds(Counter::RcvErrors).or(sample.seconds(Counter::LinkDowned)));
        if let Some(rate) = case.topology().link_rate(port) {
            self.seconds_for_proof =
                self.seconds_for_proof.max(case.limits.seconds_for_proof(rate));
        }
        self.saturated.extend(saturation::blinding(sample).map(|counters| (port, counters)));
    }

    fn report(mut self, findings: Vec<Finding>, is_lifetime: bool) -> Report {
        let judged_ports = self.seconds_watched.len();
        let watched = if judged_ports == 0 {
            0.0
        } else {
            *self.seconds_watched.select_nth_unstable_by(judged_ports / 2, f64::total_cmp).1
        };
        Report {
            findings,
            watched: Duration::from_secs_f64(watched),
            needed_for_proof: Duration::from_secs_f64(self.seconds_for_proof),
            linked_ports: self.linked,
            skipped_ports: self.skipped,
            judged_ports: if is_lifetime { self.read } else { judged_ports },
            is_lifetime,
            ..Report::default()
        }
    }
}
