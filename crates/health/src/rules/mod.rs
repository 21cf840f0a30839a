//! Applies every rule that needs only the snapshot and the limits.

pub(crate) mod advisories;
pub(crate) mod cable;
pub(crate) mod chassis;
pub(crate) mod congestion;
pub(crate) mod discards;
pub(crate) mod errors;
pub(crate) mod expectation;
pub(crate) mod half_rate;
pub(crate) mod host_events;
pub(crate) mod identity;
pub(crate) mod lost_planes;
pub(crate) mod management;
pub(crate) mod managers;
pub(crate) mod missing_lids;
pub(crate) mod outages;
pub(crate) mod partitions;
pub(crate) mod physical;
pub(crate) mod saturation;
pub(crate) mod settings;
pub(crate) mod silent_nodes;
pub(crate) mod switches;

use std::time::Duration;

use fabwatch_model::{
    Assessment, Counter, CounterSet, Finding, Inspection, PortId, PortStatus, Sample, Snapshot,
    Topology, text,
};
use rustc_hash::FxHashMap;

use self::congestion::Loads;
use self::expectation::Expectations;
use crate::{Limits, Policy};

/// Everything that a judgement rests on.
pub(crate) struct Context<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) policy: &'a Policy,
    pub(crate) limits: &'a Limits,
    pub(crate) inspection: &'a Inspection,
    pub(crate) expectations: Expectations<'a>,
    pub(crate) peer_levels: cable::PeerLevels,
}

impl<'a> Context<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, policy: &'a Policy) -> Self {
        let limits = &policy.limits;
        let (inspection, expectations) =
            (&*snapshot.inspection, Expectations::new(&snapshot.topology));
        Self { snapshot, policy, limits, inspection, expectations, peer_levels: Default::default() }
    }

    pub(crate) fn topology(&self) -> &'a Topology {
        &self.snapshot.topology
    }
}

pub(crate) fn judge(context: &Context<'_>) -> Assessment {
    let (snapshot, topology) = (context.snapshot, context.topology());
    let mut findings: Vec<Finding> = Vec::new();
    findings.extend(identity::no_manager(snapshot));
    findings.extend(identity::duplicate_guids(topology));
    findings.extend(identity::duplicate_lids(topology));
    findings.extend(missing_lids::findings(snapshot));
    findings.extend(management::findings(snapshot));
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
        let has_evidence = far.is_some()
            || port.far_end_silent
            || snapshot.status(id) == PortStatus::Ok
            || (port.number > 0 && snapshot.measurement(id).is_some());
        if has_evidence && !is_judged_from_far_end {
            let cable = cable::Cable::new(context, id, far);
            findings.extend(cable.judge(expects_active));
            discarded.extend(cable.discards());
            for (end, sample) in cable.ends().filter(|(end, _)| topology.port(*end).is_linked()) {
                tally.add(context, end, sample);
                loads.add(context, end, sample);
            }
        }
    }
    switches::merge_events(snapshot, &mut findings);
    tally.linked += outages::merge_cut(topology, &mut findings);
    host_events::merge(topology, &mut findings);
    outages::merge_hosts(context, &mut findings);
    findings.extend(loads.findings(context, &mut discarded));
    findings
        .extend(discarded.into_iter().map(|(port, count)| discards::finding(context, port, count)));
    findings.extend(saturation::finding(topology, &tally.saturated));
    findings.extend(lost_planes::findings(topology));
    let mut notes = Vec::new();
    if tally.skipped > 0 {
        notes.push(format!("--skip left {} unread.", text::counted(tally.skipped, "port")));
    }
    if tally.other_planes > 0 {
        let planes = text::counted(tally.other_planes, "plane");
        notes.push(format!(
            "Adapters give no counters for {planes}, which only their switches show."
        ));
    }
    notes.extend(loads.note(snapshot));
    let mut assessment = Assessment {
        is_without_counters: snapshot.readings.is_empty(),
        is_partial: topology.is_partial,
        notes,
        ..tally.assessment(findings, snapshot.earlier.is_empty())
    };
    assessment.settle();
    assessment
}

/// What was seen of the linked ports.
#[derive(Default)]
struct Tally {
    linked: usize,
    skipped: usize,
    other_planes: usize,
    read: usize,
    seconds_watched: Vec<f64>,
    seconds_for_proof: f64,
    saturated: Vec<(PortId, CounterSet)>,
}

impl Tally {
    fn add(&mut self, context: &Context<'_>, port: PortId, sample: &Sample) {
        if sample.status == PortStatus::OtherPlane {
            self.other_planes += 1;
            return;
        }
        if sample.status == PortStatus::Excluded {
            self.skipped += 1;
            return;
        }
        self.linked += 1;
        self.read += usize::from(sample.status == PortStatus::Ok);
        self.seconds_watched
            .extend(sample.seconds(Counter::RcvErrors).or(sample.seconds(Counter::LinkDowned)));
        if let Some(rate) = context.topology().link_rate(port) {
            self.seconds_for_proof =
                self.seconds_for_proof.max(context.limits.seconds_for_proof(rate));
        }
        self.saturated.extend(saturation::blinding(sample).map(|counters| (port, counters)));
    }

    fn assessment(mut self, findings: Vec<Finding>, is_lifetime: bool) -> Assessment {
        let judged_ports = self.seconds_watched.len();
        let watched = if judged_ports == 0 {
            0.0
        } else {
            *self.seconds_watched.select_nth_unstable_by(judged_ports / 2, f64::total_cmp).1
        };
        Assessment {
            findings,
            watched: Duration::from_secs_f64(watched),
            needed_for_proof: Duration::from_secs_f64(self.seconds_for_proof),
            linked_ports: self.linked,
            skipped_ports: self.skipped + self.other_planes,
            judged_ports: if is_lifetime { self.read } else { judged_ports },
            is_lifetime,
            ..Assessment::default()
        }
    }
}
