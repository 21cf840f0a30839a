//! What a ticket about a cable needs beyond the counters, and the questions that bring it.

use fabwatch_model::text::percent;
use fabwatch_model::{
    Assessment, Correction, Corrections, CounterSet, EndEvidence, FecEvidence, Finding,
    FindingKind, Measurement, Observation, PortId, Questions, Sample, Topology,
};

use crate::Context;
use crate::reach::neighbours;
use crate::rules::discards;

/// Only the worst findings are followed up, so that a fabric in trouble is not asked much more.
const FINDINGS_FOLLOWED_UP: usize = 32;
const SWITCHES_WATCHED: usize = 24;
/// From this share of the corrections on, one lane stands out.
const ONE_LANE: f64 = 0.8;

/// What would make the worst findings of `assessment` more exact.
pub fn questions(topology: &Topology, assessment: &Assessment) -> Questions {
    let mut questions = Questions::default();
    for finding in assessment.findings.iter().take(FINDINGS_FOLLOWED_UP) {
        if matches!(finding.evidence.observed, Observation::Congestion { is_bursty: true, .. }) {
            let waiting = finding.ports.iter().step_by(2).chain(&finding.victims);
            let beyond =
                waiting.filter_map(|port| Some(topology.port(topology.port(*port).peer?).node));
            for node in beyond.filter(|node| topology.node(*node).is_switch()) {
                if questions.bursts.len() < SWITCHES_WATCHED && !questions.bursts.contains(&node) {
                    questions.bursts.push(node);
                }
            }
        }
        match (finding.kind, &finding.ports[..]) {
            (FindingKind::Discards, [port, ..]) => questions.causes.push(*port),
            (FindingKind::NodeSilent, [port, ..]) if !topology.node_of(*port).silent => {
                let ends = topology.origin.map(|origin| (origin, topology.agent_of(*port)));
                questions.routes.extend(ends.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]));
            }
            // Its ports are pairs: the full links, and then the destination's if that is another.
            (FindingKind::Congestion, ports) => {
                let is_host = |port: &PortId| !topology.node_of(*port).is_switch();
                for link in ports.chunks_exact(2).filter(|link| !is_host(&link[1])) {
                    let beyond = neighbours(topology, topology.port(link[1]).node)
                        .filter_map(|(exit, _)| topology.port(exit).peer);
                    let hosts = beyond.chain(ports.iter().copied()).filter(is_host);
                    questions.routes.extend(hosts.map(|host| (topology.agent_of(link[0]), host)));
                }
            }
            // Those about one cable have its ends in their evidence.
            (kind, ports)
                if !finding.evidence.ends().is_empty()
                    && !matches!(
                        kind,
                        FindingKind::NodeRebooted | FindingKind::PacketsRejected
                    ) =>
            {
                questions.cables.extend(ports);
                if kind == FindingKind::BadCable {
                    questions.causes.extend(ports.first());
                }
            }
            _ => {}
        }
    }
    questions
}

/// Adds to one end's evidence whatever is known of it.
pub(crate) fn describe_end(
    context: &Context<'_>,
    port: PortId,
    sample: &Sample,
    evidence: &mut EndEvidence,
) {
    let causes: Vec<_> = CounterSet::RCV_ERROR_DETAILS.iter().take(3).collect();
    evidence.panel_label = context.topology().panel_label(port).map(|label| label.to_string());
    evidence.module = context.inspection.module(port);
    evidence.measured =
        context.snapshot.measurement(port).map(Measurement::to_json).unwrap_or_default();
    evidence.fec = context.inspection.corrections.get(&port).map(|watched| {
        let per_second = corrections(&watched.rates());
        Box::new(FecEvidence { totals: corrections(watched.totals()), per_second })
    });
    evidence.rcv_error_causes =
        discards::causes_evidence(&discards::by_cause(context, port, sample, &causes));
}

fn corrections<T: Copy + Default>(counts: &[(Correction, T)]) -> Corrections<T> {
    let mut named = Corrections::default();
    for (key, count) in counts.iter().copied() {
        match key {
            Correction::CorrectedBlocks => named.corrected_blocks = Some(count),
            Correction::UncorrectableBlocks => named.uncorrectable_blocks = Some(count),
            Correction::OnLane(lane) => _ = named.corrected_on_lane.insert(lane.to_string(), count),
        }
    }
    named
}

/// Ends the summary with what error correction sees at the first port, and what the cable is.
pub(crate) fn complete(context: &Context<'_>, finding: &mut Finding) {
    let first = finding.ports.first().and_then(|port| context.inspection.corrections.get(port));
    if finding.kind == FindingKind::BadCable {
        finding.summary.extend(first.and_then(|watched| repairs(&watched.rates())));
    }
    let modules: Vec<_> = finding
        .ports
        .iter()
        .filter_map(|port| Some((*port, context.inspection.module(*port)?)))
        .collect();
    match &modules[..] {
        [(_, a), (_, b)] if a == b => finding.summary += &format!(" The cable is {a}."),
        _ => finding.summary.extend(modules.iter().map(|(port, module)| {
            format!(" The module in {} is {module}.", context.topology().port_label(*port))
        })),
    }
}

fn repairs(rates: &[(Correction, f64)]) -> Option<String> {
    let rate = |wanted| rates.iter().find(|(key, _)| *key == wanted).map(|(_, rate)| *rate);
    let corrected = rate(Correction::CorrectedBlocks).filter(|rate| *rate >= 1.0)?;
    let lanes = || {
        rates.iter().filter_map(|(key, rate)| {
            if let Correction::OnLane(lane) = key { Some((*lane, *rate)) } else { None }
        })
    };
    let all: f64 = lanes().map(|(_, rate)| rate).sum();
    let worst = lanes().find(|(_, rate)| *rate > ONE_LANE * all && lanes().count() > 1);
    let worst =
        worst.map(|(lane, rate)| format!(", {} of them on lane {lane}", percent(rate / all)));
    Some(format!(
        " Error correction repairs {} blocks a second{}.",
        crate::rules::cable::rounded(corrected),
        worst.unwrap_or_default()
    ))
}
