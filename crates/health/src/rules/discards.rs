//! Packets that were dropped at a port whose link stayed up.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::text::counted;
use fabwatch_model::{
    Causes, Finding, FindingKind, Observation, PortId, Sample, Severity, Span, Subject,
};

use crate::Context;

const STALL: &str = "Something beyond this port stopped taking data for longer than the switch waits. Look for a hung host, or a job that floods one, with `fabwatch check --interval 200ms`.";

/// Each cause's counter, how it is told, and what to do.
const CAUSES: [(Counter, &str, &str); 5] = [
    (SwHoqLifetimeLimitDiscards, "waited too long at the head of the queue", STALL),
    (SwLifetimeLimitDiscards, "waited too long in the switch", STALL),
    (CongestionDiscards, "waited too long in the switch", STALL),
    (
        NeighborMtuDiscards,
        "were larger than the far end's MTU",
        "Give the sender, often IPoIB or a multicast group, an MTU that every link on the way can carry.",
    ),
    (
        InactiveDiscards,
        "met a port that was not Active",
        "Read the subnet manager's log to see why the port left the Active state.",
    ),
];

/// What each of the causes that is above zero counted, and whether those are totals of unknown age.
pub(crate) fn by_cause(
    context: &Context<'_>,
    port: PortId,
    sample: &Sample,
    causes: &[Counter],
) -> (Vec<(Counter, f64)>, bool) {
    let inspected = context.inspection.causes.get(&port);
    let in_sweep = causes.iter().filter_map(|cause| Some((*cause, sample.rate(*cause)?)));
    let rates = in_sweep.chain(inspected.into_iter().flat_map(|causes| causes.rates()));
    let totals = causes.iter().filter_map(|cause| Some((*cause, sample.value(*cause)?)));
    let totals = totals.chain(inspected.into_iter().flat_map(|causes| causes.totals()).copied());
    let counts = |(cause, count): &(Counter, f64)| causes.contains(cause) && *count > 0.0;
    let rates: Vec<_> = rates.filter(counts).collect();
    if rates.is_empty() {
        (totals.map(|(cause, total)| (cause, total as f64)).filter(counts).collect(), true)
    } else {
        (rates, false)
    }
}

pub(crate) fn causes_evidence(
    (counts, are_totals): &(Vec<(Counter, f64)>, bool),
) -> Option<Causes> {
    let by_cause = counts.iter().copied().collect();
    match are_totals {
        _ if counts.is_empty() => None,
        true => Some(Causes::Totals(by_cause)),
        false => Some(Causes::PerSecond(by_cause)),
    }
}

pub(crate) fn finding(context: &Context<'_>, port: PortId, count: u64) -> Finding {
    let (topology, sample) = (context.topology(), context.snapshot.sample(port));
    let (peer, seconds) = (topology.port(port).peer, sample.seconds(XmitDiscards).unwrap_or(0.0));
    let causes = by_cause(context, port, &sample, &CAUSES.map(|(counter, ..)| counter));
    // Every port that has ever been down has such a total, so it explains nothing new.
    let telling = causes.0.iter().filter(|(cause, _)| !(causes.1 && *cause == InactiveDiscards));
    let main = telling.max_by(|a, b| a.1.total_cmp(&b.1));
    let main = main.and_then(|(main, _)| CAUSES.into_iter().find(|(cause, ..)| cause == main));
    let (why, advice) = match main {
        Some((_, how, advice)) if causes.1 => {
            (format!(" By its totals, such packets {how}."), advice)
        }
        Some((_, how, advice)) => (format!(" They {how}."), advice),
        None => (
            String::new(),
            "The port does not say why. The usual causes are a stall beyond it, and an MTU that the link cannot carry.",
        ),
    };
    Finding {
        weight: count as f64,
        ports: [port].into_iter().chain(peer).collect(),
        summary: format!(
            "{} discarded {} in {} on their way to {}.{why}",
            topology.port_label(port),
            counted(count, "packet"),
            Span(std::time::Duration::from_secs_f64(seconds)),
            peer.map_or("an unknown node".to_owned(), |peer| topology.port_label(peer)),
        ),
        advice: advice.to_owned(),
        evidence: Observation::Discards {
            counter: XmitDiscards,
            count,
            seconds,
            cause: main.map(|(cause, ..)| cause),
            causes: causes_evidence(&causes),
        }
        .into(),
        ..Finding::new(
            FindingKind::Discards,
            Severity::Warning,
            Subject::Port(topology.key_of(port)),
        )
    }
}
