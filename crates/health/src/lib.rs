//! Internal to fabwatch: pure functions from a snapshot to findings.

mod cable;
mod errors;
mod identity;
mod saturation;
mod silence;
mod switches;

use std::time::Duration;

use fabwatch_model::{
    Counter, CounterSet, Finding, PortId, PortStatus, Report, Sample, Snapshot, Verdict,
};

/// Judges a snapshot whose ports have been read twice.
pub fn check(snapshot: &Snapshot) -> Report {
    let topology = &*snapshot.topology;
    let mut findings: Vec<Finding> = Vec::new();
    findings.extend(identity::no_manager(snapshot));
    findings.extend(identity::duplicate_guids(topology));
    findings.extend(identity::duplicate_lids(topology));
    findings.extend(silence::silent_nodes(snapshot));

    // Where no manager has ever run, every link is inactive for that one reason.
    let expects_active = !identity::is_unconfigured(topology);
    let mut tally = Tally::default();
    for (id, port) in topology.ports() {
        let far = port.peer.or(port.last_peer);
        // Each cable once, from its lower end, unless the other end has gone or is cabled anew.
        let is_judged_from_far_end = far.is_some_and(|far| {
            let other = topology.port(far);
            far < id
                && topology.node(other.node).present
                && other.peer.or(other.last_peer) == Some(id)
        });
        // A port that looks empty may have a flapping link, so it is judged if it was read.
        let has_evidence =
            far.is_some() || port.far_end_silent || snapshot.status(id) == PortStatus::Ok;
        if has_evidence && !is_judged_from_far_end {
            let cable = cable::Cable::new(snapshot, id, far);
            findings.extend(cable.judge(expects_active));
            cable
                .ends()
                .filter(|(end, _)| topology.port(*end).is_linked())
                .for_each(|(end, sample)| tally.add(snapshot, end, sample));
        }
    }
    switches::merge_events(snapshot, &mut findings);
    findings.extend(saturation::finding(topology, &tally.saturated));
    tally.report(findings, snapshot.earlier.is_empty())
}

/// What was seen of the linked ports.
#[derive(Default)]
struct Tally {
    linked: usize,
    read: usize,
    seconds_watched: Vec<f64>,
    seconds_for_proof: f64,
    saturated: Vec<(PortId, CounterSet)>,
}

impl Tally {
    fn add(&mut self, snapshot: &Snapshot, port: PortId, sample: &Sample) {
        self.linked += 1;
        self.read += usize::from(sample.status == PortStatus::Ok);
        self.seconds_watched.extend(sample.seconds(Counter::SymbolErrors));
        if let Some(rate) = snapshot.topology.link_rate(port) {
            self.seconds_for_proof = self.seconds_for_proof.max(errors::seconds_for_proof(rate));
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
        let mut report = Report {
            verdict: Verdict::Unknown,
            findings,
            watched: Duration::from_secs_f64(watched),
            needed_for_proof: Duration::from_secs_f64(self.seconds_for_proof),
            linked_ports: self.linked,
            judged_ports: if is_lifetime { self.read } else { judged_ports },
            is_lifetime,
        };
        report.settle();
        report
    }
}
