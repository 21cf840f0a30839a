//! The findings of a comparison with a plan, as somebody at the rack needs them.

use fabwatch_model::text::counted;
use fabwatch_model::{
    CableEvidence, CableMove, ExpectedBy, Finding, FindingKind, LinkRate, ListedCable, Observation,
    PlanLine, PlanLineEnd, PlannedCable, PlannedDevices, PlannedEnd, PortId, Severity, Subject,
    Topology,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::Target;

const NAMES_SHOWN: usize = 5;

/// A cable with one end right, and the other in the wrong port.
pub(super) struct Move<'a> {
    pub(super) planned: &'a PlannedCable,
    pub(super) stays: PortId,
    pub(super) from: PortId,
    /// `None` if the plan does not mean exactly one port of the fabric.
    pub(super) to: Option<PortId>,
    pub(super) to_written: &'a PlannedEnd,
    pub(super) is_to_found: bool,
}

fn finding(
    kind: FindingKind,
    subject: Subject,
    ports: Vec<PortId>,
    [summary, advice]: [String; 2],
    observed: Observation,
) -> Finding {
    let is_critical = matches!(kind, FindingKind::Miscabled | FindingKind::LinkMissing);
    let severity = if is_critical { Severity::Critical } else { Severity::Warning };
    Finding {
        ports,
        summary,
        advice,
        evidence: observed.into(),
        ..Finding::new(kind, severity, subject)
    }
}

/// `the plan (line 7, cable A17)`.
fn the_plan(cable: &PlannedCable) -> String {
    let line = cable.place();
    let label = cable.label.as_ref().map(|label| format!("cable {label}"));
    match Vec::from_iter(line.into_iter().chain(label)) {
        details if details.is_empty() => "the plan".to_owned(),
        details => format!("the plan ({})", details.join(", ")),
    }
}

fn as_planned(cable: &PlannedCable) -> PlanLine {
    let end = |end: &PlannedEnd| PlanLineEnd { device: end.device_label(), port: end.port.clone() };
    PlanLine {
        line: (cable.line > 0).then_some(cable.line),
        sheet: cable.sheet.as_deref().map(str::to_owned),
        label: cable.label.clone(),
        ends: cable.ends.each_ref().map(end),
    }
}

/// Two cables that are in each other's port make one finding.
pub(super) fn moves(topology: &Topology, moves: &[Move<'_>]) -> Vec<Finding> {
    let leaving: FxHashMap<PortId, &Move<'_>> =
        moves.iter().map(|step| (step.from, step)).collect();
    let of_move = |step: &Move<'_>| {
        let partner =
            step.to.and_then(|to| leaving.get(&to)).filter(|other| other.to == Some(step.from));
        match partner {
            Some(other) => (step.from < other.from).then(|| swap(topology, [step, other])),
            None => Some(single(topology, step)),
        }
    };
    moves.iter().filter_map(of_move).collect()
}

fn move_evidence(topology: &Topology, step: &Move<'_>) -> CableMove {
    CableMove {
        stays: topology.key_of(step.stays),
        from: topology.key_of(step.from),
        to: step.to.map(|to| topology.key_of(to)),
        planned: as_planned(step.planned),
    }
}

fn swap(topology: &Topology, pair: [&Move<'_>; 2]) -> Finding {
    let [first, second] = pair.map(|step| topology.port_label(step.stays));
    let [a, b] = pair.map(|step| topology.port_label(step.from));
    let texts = [
        format!(
            "Two cables are in each other's place: {first} leads to {a}, where {} has {b}, and {second} the other way round.",
            the_plan(pair[0].planned)
        ),
        format!("Swap the cables in {a} and {b}."),
    ];
    let ports = vec![pair[0].from, pair[1].from, pair[0].stays, pair[1].stays];
    let evidence = Observation::Moves {
        moves: pair.map(|step| move_evidence(topology, step)).into(),
        expected_by: ExpectedBy::Plan,
    };
    // Whichever was discovered first, the finding has the same id.
    let [a, b] = pair.map(|step| Subject::at(topology, step.from));
    finding(FindingKind::Miscabled, a.min(b), ports, texts, evidence)
}

fn single(topology: &Topology, step: &Move<'_>) -> Finding {
    let [stays, from] = [step.stays, step.from].map(|port| topology.port_label(port));
    let to = step.to.map_or(step.to_written.to_string(), |to| topology.port_label(to));
    let is_taken = step.to.is_some_and(|to| topology.port(to).is_linked());
    let (absence, advice) = match step.is_to_found {
        true if is_taken => ("", format!("Free {to}, and move the cable from {from} into it.")),
        true => ("", format!("Move the cable from {from} to {to}.")),
        false => (
            ", which is not in the fabric",
            format!("Move the cable from {from} to {to}, or correct the name of either."),
        ),
    };
    let summary =
        format!("{stays} leads to {from}, where {} has {to}{absence}.", the_plan(step.planned));
    let ports = [step.from, step.stays].into_iter().chain(step.to).collect();
    let evidence = Observation::Moves {
        moves: vec![move_evidence(topology, step)],
        expected_by: ExpectedBy::Plan,
    };
    finding(
        FindingKind::Miscabled,
        Subject::at(topology, step.from),
        ports,
        [summary, advice],
        evidence,
    )
}

pub(super) fn missing_cable(
    topology: &Topology,
    cable: &PlannedCable,
    ends: &[Target; 2],
    hosts: Vec<String>,
) -> Finding {
    let [a, b] = [0, 1].map(|end| {
        ends[end].exact().map_or(cable.ends[end].to_string(), |port| topology.port_label(port))
    });
    let summary = format!("There is no link between {a} and {b}, as {} has.", the_plan(cable));
    let advice = match ends.iter().position(Target::is_absent) {
        Some(end) => format!(
            "{} shows no port {:?}. If that is an adapter, plug its cable in; otherwise correct the plan.",
            cable.ends[end].device_label(),
            cable.ends[end].port
        ),
        None => "Plug that cable in. If it is there, reseat it and see that neither port is disabled; then replace it.".to_owned(),
    };
    let ports = Vec::from_iter(ends.iter().filter_map(Target::exact));
    let keys = ports.iter().map(|port| (topology.node_of(*port).kind, topology.key_of(*port)));
    let subject = match keys.min() {
        Some((_, key)) => Subject::Cable(key),
        None => Subject::Planned { name: format!("{} to {}", cable.ends[0], cable.ends[1]) },
    };
    finding(
        FindingKind::LinkMissing,
        subject,
        ports,
        [summary, advice],
        Observation::MissingCables {
            planned: vec![as_planned(cable)],
            expected_by: ExpectedBy::Plan,
            hosts,
        },
    )
}

/// `cables` are those of `device`, each with the port at its other end.
pub(super) fn missing_device(
    topology: &Topology,
    name: &PlannedEnd,
    device: usize,
    cables: &[(&ListedCable<'_>, Option<PortId>)],
    hosts: Vec<String>,
) -> Finding {
    let (first, port) = cables[0];
    let other = &first.planned.ends[usize::from(first.ends[0].0 == device)];
    let other = port.map_or(other.to_string(), |port| topology.port_label(port));
    let more = match cables.len() {
        1 => String::new(),
        count => format!(", and {}", counted(count - 1, "more cable")),
    };
    let texts = [
        format!("{} is not in the fabric, though {} has it at {other}{more}.", name.device_label(), the_plan(first.planned)),
        "See that it has power and that its cables are in. If it is there by another name, correct the plan or give --node-name-map.".to_owned(),
    ];
    let subject = Subject::Planned { name: name.device_label() };
    let planned = cables.iter().map(|(cable, _)| as_planned(cable.planned)).collect();
    let ports = cables.iter().filter_map(|(_, port)| *port).collect();
    Finding {
        weight: cables.len() as f64,
        ..finding(
            FindingKind::LinkMissing,
            subject,
            ports,
            texts,
            Observation::MissingCables { planned, expected_by: ExpectedBy::Plan, hosts },
        )
    }
}

/// The cables of which neither end was found. `is_all` if no device of the plan was.
pub(super) fn missing_part(
    plan: &PlannedDevices<'_>,
    cables: &[&ListedCable<'_>],
    is_all: bool,
) -> Option<Finding> {
    let mut seen = FxHashSet::default();
    let devices = cables.iter().flat_map(|cable| &cable.ends).map(|(device, _)| *device);
    let names: Vec<String> = devices
        .filter(|device| seen.insert(*device))
        .map(|device| plan.devices[device].0.device_label())
        .collect();
    let shown = names.get(..NAMES_SHOWN).unwrap_or(&names).join(", ");
    let advice = match is_all {
        true => {
            "Check that this is the plan of this fabric. `fabwatch topology` shows what its nodes are called, and --node-name-map gives them the plan's names."
        }
        false => "Restore the links that lead there first, and check again.",
    };
    let summary = format!(
        "Neither end was found of {} of the plan, among {} such as {shown}.",
        counted(cables.len(), "cable"),
        counted(names.len(), "device")
    );
    let evidence = Observation::MissingPart { cables: cables.len(), devices: names };
    (!cables.is_empty()).then(|| {
        finding(
            FindingKind::LinkMissing,
            Subject::Fabric,
            Vec::new(),
            [summary, advice.to_owned()],
            evidence,
        )
    })
}

pub(super) fn unexpected(topology: &Topology, link: [PortId; 2]) -> Finding {
    let [a, b] = link.map(|port| topology.port_label(port));
    let texts = [
        format!("The link between {a} and {b} is not in the plan."),
        "Remove that cable, or add it to the plan.".to_owned(),
    ];
    finding(
        FindingKind::LinkUnexpected,
        Subject::at(topology, link[0]),
        link.into(),
        texts,
        Observation::Nothing {},
    )
}

pub(super) fn slow(
    topology: &Topology,
    cable: &PlannedCable,
    link: [PortId; 2],
    rate: LinkRate,
) -> Finding {
    let [a, b] = link.map(|port| topology.port_label(port));
    let texts = [
        format!("The link between {a} and {b} runs at {rate} ({} Gb/s), where {} has {}.", rate.gbps(), the_plan(cable), cable.rate),
        "Check that the cable and both ports are made for that rate; then reseat it, and then replace it.".to_owned(),
    ];
    let observed = Observation::SlowerThanPlanned {
        gbps: rate.gbps(),
        expected_rate: cable.rate.to_string(),
        planned: vec![as_planned(cable)],
    };
    let subject = Subject::at(topology, link[0]);
    let mut finding = finding(FindingKind::LinkDegraded, subject, link.into(), texts, observed);
    finding.evidence.cable = Some(CableEvidence { rate: Some(rate.to_string()), ends: Vec::new() });
    finding
}
