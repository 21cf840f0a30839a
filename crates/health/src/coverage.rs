//! Says which checks an assessment made, and why it left the others out.

use crate::routes::is_active;
use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Assessment, Check, CheckState, FindingKind, Gauge, Item, Measurement, Node, Snapshot,
    Technology,
};

use crate::Policy;
use crate::rules::identity;

/// Marks every check that no rule has marked itself.
pub(crate) fn complete(snapshot: &Snapshot, policy: &Policy, assessment: &mut Assessment) {
    for check in Check::ALL {
        if !policy.wants(check) {
            assessment.mark(check, CheckState::NotChecked, "--checks leaves it out");
        } else if !assessment.checked.iter().any(|marked| marked.name == check) {
            let (state, reason) = extent(check, snapshot, assessment);
            assessment.mark(check, state, reason);
        }
    }
    let is_named = |check| policy.checks.as_ref().is_some_and(|named| named.contains(&check));
    assessment.lacks_a_named_check =
        assessment.checked.iter().any(|it| it.state == CheckState::NotChecked && is_named(it.name));
}

fn extent(check: Check, snapshot: &Snapshot, assessment: &Assessment) -> (CheckState, String) {
    match check {
        Check::Counters => counters(assessment),
        Check::Design | Check::Routes => {
            (CheckState::NotChecked, "a path is judged by its own links".to_owned())
        }
        Check::Physical => physical(snapshot),
        Check::Chassis => chassis(snapshot),
        Check::Partitions => partitions(snapshot),
        Check::Manager => manager(snapshot, assessment),
    }
}

/// `is_known` has an entry for each `noun` that `what` should be known of.
fn share(is_known: impl Iterator<Item = bool>, what: &str, noun: &str) -> (CheckState, String) {
    let (known, all) =
        is_known.fold((0, 0), |(known, all), is_known| (known + u64::from(is_known), all + 1));
    match known {
        0 => (CheckState::NotChecked, format!("no {noun} has given its {what}")),
        _ if known < all => (
            CheckState::Partly,
            format!("only {} of {} gave their {what}", grouped(known), counted(all, noun)),
        ),
        _ => (CheckState::Checked, String::new()),
    }
}

fn physical(snapshot: &Snapshot) -> (CheckState, String) {
    let topology = &*snapshot.topology;
    let cabled =
        || topology.ports().filter(|(id, port)| port.is_linked() && !topology.is_inner_link(*id));
    let measured = || cabled().map(|(id, _)| snapshot.measurement(id));
    let has_module = |it: &Measurement| it.text(Item::ModuleSerial).is_some();
    if topology.technology == Technology::OmniPath {
        return share(measured().map(|it| it.is_some_and(has_module)), "module", "port");
    }
    match share(
        measured().map(|it| it.is_some_and(|it| it.has(Gauge::RawBer))),
        "error rates",
        "port",
    ) {
        (CheckState::NotChecked, _)
            if snapshot.inspection.measurements.iter().any(|(_, it)| has_module(it)) =>
        {
            (CheckState::Partly, "modules are known, but no error rates".to_owned())
        }
        extent => extent,
    }
}

fn chassis(snapshot: &Snapshot) -> (CheckState, String) {
    let topology = &*snapshot.topology;
    if topology.technology == Technology::OmniPath {
        return (CheckState::NotChecked, "Omni-Path's devices do not give it in-band".to_owned());
    }
    let has = |node: &Node, gauge| {
        node.ports()
            .take(if node.is_switch() { 1 } else { 8 })
            .any(|it| snapshot.measurement(it).is_some_and(|it| it.has(gauge)))
    };
    let devices = || {
        topology.nodes().map(|(_, node)| node).filter(|node| node.is_switch() || node.is_adapter())
    };
    let is_known = |node: &Node| {
        has(node, if node.is_switch() { Gauge::ChipTemperature } else { Gauge::PcieLanes })
    };
    share(devices().map(is_known), "temperature or PCIe link", "device")
}

fn partitions(snapshot: &Snapshot) -> (CheckState, String) {
    let (topology, configuration) = (&*snapshot.topology, &snapshot.inspection.configuration);
    let adapters = topology
        .agents()
        .filter(|it| topology.node_of(*it).is_adapter() && is_active(topology, *it));
    match share(
        adapters.map(|port| configuration.keys.contains_key(&port)),
        "partitions",
        "adapter",
    ) {
        (CheckState::NotChecked, _) if configuration.has_settings() => {
            (CheckState::Partly, "the links' settings are known, but no partitions".to_owned())
        }
        extent => extent,
    }
}

fn manager(snapshot: &Snapshot, assessment: &Assessment) -> (CheckState, String) {
    let is_unmanaged =
        || assessment.findings.iter().any(|it| it.kind == FindingKind::NoSubnetManager);
    let managers = snapshot.inspection.managers.as_deref();
    let (state, reason) = match managers {
        Some(managers) if managers.iter().any(|it| it.is_master() && it.sa_answers.is_none()) => {
            (CheckState::Partly, "the master's subnet administrator was not asked")
        }
        Some(managers) if !managers.is_empty() || is_unmanaged() => (CheckState::Checked, ""),
        _ if identity::has_manager(&snapshot.topology) || is_unmanaged() => (
            CheckState::Partly,
            "the ports say where a manager runs, but it was not asked whether it works",
        ),
        _ => (CheckState::NotChecked, "nothing that was read shows a manager"),
    };
    (state, reason.to_owned())
}

fn counters(assessment: &Assessment) -> (CheckState, String) {
    let all = assessment.linked_ports + assessment.skipped_ports;
    match assessment.judged_ports {
        _ if assessment.is_without_counters => {
            (CheckState::NotChecked, "the source has no counters".to_owned())
        }
        0 => (CheckState::NotChecked, "no port could be read twice".to_owned()),
        _ if assessment.is_partial => {
            (CheckState::Partly, "the file lists only some ports".to_owned())
        }
        judged if judged < all => {
            let judged = grouped(judged as u64);
            (CheckState::Partly, format!("only {judged} of {} were read", counted(all, "port")))
        }
        _ if assessment.is_lifetime => {
            (CheckState::Partly, "one reading shows totals of unknown age, and no rates".to_owned())
        }
        _ => (CheckState::Checked, String::new()),
    }
}
