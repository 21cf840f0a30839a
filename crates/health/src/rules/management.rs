//! Trouble with the management packets themselves: loss, and sweeps that come late.

use std::time::Duration;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Finding, FindingKind, Lateness, LatenessCause, Loss, LossPlace, Observation, PortId, Severity,
    Snapshot, Span, Subject, Topology,
};

/// A sweep that takes less is too quick to worry about, however short the interval is.
const LONG_SWEEP: Duration = Duration::from_secs(3);
/// About so many copies of a counter request are sent before it times out.
const COPIES: i32 = 6;
/// A node is not called silent if loss alone would silence some port in one sweep of so many.
const SWEEPS_PER_FALSE_ALARM: f64 = 100_000.0;

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let stats = &snapshot.stats;
    let mut findings = Vec::from_iter(stats.loss.as_ref().map(|loss| lost_packets(snapshot, loss)));
    if let Some(lateness) = stats.lateness
        && lateness.took >= LONG_SWEEP
        && lateness.cause != LatenessCause::Loss
    {
        findings.push(late_sweeps(snapshot, lateness));
    }
    findings
}

/// What keeps a sweep from being whole or on time, for a command that judges nothing else.
pub fn sweep_troubles(snapshot: &Snapshot) -> Vec<Finding> {
    let stats = &snapshot.stats;
    let mut findings = Vec::from_iter(crate::rules::silent_nodes::shared_silence(snapshot));
    findings.extend(stats.loss.as_ref().map(|loss| lost_packets(snapshot, loss)));
    findings.extend(stats.lateness.map(|lateness| late_sweeps(snapshot, lateness)));
    findings
}

/// Whether loss is enough to explain that `agent`, or the node behind a port, gave no answer in
/// `rounds` sweeps or discoveries.
pub(crate) fn explains_silence(snapshot: &Snapshot, agent: PortId, rounds: i32) -> bool {
    let (topology, Some(loss)) = (&*snapshot.topology, &snapshot.stats.loss) else { return false };
    let (copies, ports) = match &loss.place {
        LossPlace::At(places) => {
            let mut ends = [Some(agent), topology.port(agent).peer].into_iter().flatten();
            if !ends.any(|end| places.contains(&topology.agent_of(end))) {
                return false;
            }
            (COPIES, places.len())
        }
        // Where all nodes lose, each request is made twice.
        _ => (2 * COPIES, topology.port_slots()),
    };
    loss.share().powi(rounds * copies) * ports as f64 * SWEEPS_PER_FALSE_ALARM > 1.0
}

fn lost_packets(snapshot: &Snapshot, loss: &Loss) -> Finding {
    let topology = &*snapshot.topology;
    let amount =
        format!("{:.0}% ({} of {})", 100.0 * loss.share(), grouped(loss.lost), grouped(loss.sent));
    let mut places = Vec::new();
    let (begins, mut summary, advice) = match &loss.place {
        LossPlace::Everywhere => (
            "local_link",
            format!(
                "{amount} of the management packets are lost, to all nodes alike, so the loss most likely begins at this host or its link{}.",
                local_link(topology)
            ),
            "Look at that link's errors and at this host's load, and run fabwatch on another host to compare.",
        ),
        LossPlace::At(agents) => {
            places.clone_from(agents);
            let names = Vec::from_iter(agents.iter().map(|agent| topology.port_label(*agent)));
            (
                "nodes",
                format!(
                    "Management packets are lost from {} on: {amount} of those sent there. The rest of the fabric answers well.",
                    names.join(", ")
                ),
                "Look at the errors of the links that lead there, and at the load on that node's management processor.",
            )
        }
        LossPlace::SmpLane => (
            "smp_lane",
            format!("{amount} of the SMPs are lost, while counter requests get through."),
            "SMPs have no flow control. Look for vl15_dropped, and for a subnet manager or another tool that sends too many.",
        ),
        LossPlace::Unknown => (
            "unknown",
            format!("{amount} of the management packets are lost, at no one place."),
            "Look for vl15_dropped and qp1_dropped, and for other tools that poll the fabric.",
        ),
    };
    let is_missed = |port: &PortId| snapshot.status(*port).is_no_response();
    let unread_ports = topology.ports().map(|(id, _)| id).filter(is_missed).count();
    if unread_ports > 0 {
        summary += &format!(" {} could not be read.", counted(unread_ports, "port"));
    }
    if let Some(late) = snapshot.stats.lateness.filter(|it| it.cause == LatenessCause::Loss) {
        summary +=
            &format!(" The resends make a sweep take {}, so sweeps are late.", Span(late.took));
    }
    let observed = Observation::ManagementLoss {
        lost: loss.lost,
        sent: loss.sent,
        share: loss.share(),
        begins_at: begins.to_owned(),
        unread_ports,
    };
    Finding {
        ports: places,
        summary,
        advice: advice.to_owned(),
        evidence: observed.into(),
        ..Finding::new(FindingKind::ManagementLoss, Severity::Warning, Subject::Fabric)
    }
}

fn local_link(topology: &Topology) -> String {
    let peer = topology.origin.and_then(|origin| topology.port(origin).peer);
    peer.map(|peer| format!(" to {}", topology.port_label(peer))).unwrap_or_default()
}

fn late_sweeps(snapshot: &Snapshot, Lateness { took, interval, cause }: Lateness) -> Finding {
    let (why, advice) = match cause {
        LatenessCause::SlowAgents { count, slowest, round_trip } => {
            let (slowest, time) = (snapshot.topology.port_label(slowest), Span(round_trip));
            let why = if count == 1 {
                format!("{slowest} is slow, and takes {time} to answer")
            } else {
                format!("{} are slow, and take {time} to answer", counted(count, "node"))
            };
            (
                why,
                "Their management processors are busy: look for other tools that poll the fabric, or give a longer --interval.",
            )
        }
        LatenessCause::Loss => {
            ("lost requests have to be sent again".to_owned(), "Find the cause of the loss.")
        }
        LatenessCause::Timeouts => (
            format!("it waited for {}", counted(snapshot.stats.timeouts(), "timeout")),
            "Nodes that stay silent are asked ever more rarely; --skip leaves them out at once.",
        ),
        LatenessCause::Size => (
            format!("it needs {}", counted(snapshot.stats.mads_sent(), "MAD")),
            "Give a longer --interval.",
        ),
    };
    let observed = Observation::SweepsLate {
        sweep_seconds: took.as_secs_f64(),
        interval_seconds: interval.as_secs_f64(),
        late_because: cause.name().to_owned(),
    };
    Finding {
        summary: format!(
            "The sweep took {}, longer than --interval, so the next one starts late: {why}.",
            Span(took)
        ),
        advice: advice.to_owned(),
        evidence: observed.into(),
        ..Finding::new(FindingKind::SweepsLate, Severity::Warning, Subject::Fabric)
    }
}
