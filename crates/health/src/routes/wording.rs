//! The audit's results, as findings.

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::text::{counted, excerpt, grouped};
use fabwatch_model::{
    Finding, FindingKind, Observation, PortId, RouteEnd, RouteEvidence, Routes, Severity, Subject,
    Topology, host_list,
};

use super::balance::Skew;
use super::loops::{CreditLoop, MulticastLoop};
use super::walk::{Break, Walks};

/// More breaks of one kind than these have one cause, in the manager.
const MOST_APART: usize = 16;
const LINKS_NAMED: usize = 8;
const DESTINATIONS_LISTED: usize = 1000;
const SWEEP: &str = "The hosts are not to blame. Make the subnet manager sweep and reroute, and read its log. `fabwatch routes SWITCH` shows a table.";

/// Breaks of one kind that cut off the same LIDs have one cause too.
pub(super) fn broken_routes(
    topology: &Topology,
    routes: &Routes,
    breaks: Vec<Break>,
) -> Vec<Finding> {
    let mut by_kind: BTreeMap<&str, BTreeMap<Vec<_>, Vec<Break>>> = BTreeMap::new();
    for broken in breaks.into_iter().filter(|it| it.routes > 0) {
        by_kind
            .entry(broken.end.name())
            .or_default()
            .entry(broken.destinations.clone())
            .or_default()
            .push(broken);
    }
    let mut causes = Vec::new();
    for groups in by_kind.into_values() {
        if groups.len() > MOST_APART {
            causes.push(groups.into_values().flatten().collect());
        } else {
            causes.extend(groups.into_values());
        }
    }
    causes.iter().map(|breaks: &Vec<Break>| broken_route(topology, routes, breaks)).collect()
}

fn host_names(topology: &Topology, ports: impl Iterator<Item = PortId>) -> Vec<String> {
    let names = BTreeSet::from_iter(ports.filter_map(|port| topology.node_of(port).host_name()));
    names.into_iter().map(str::to_owned).collect()
}

fn broken_route(topology: &Topology, routes: &Routes, breaks: &[Break]) -> Finding {
    let first = &breaks[0];
    let (switch, (lid, destination)) = (topology.node(first.switch), first.destinations[0]);
    let destinations = BTreeSet::from_iter(breaks.iter().flat_map(|it| &it.destinations).copied());
    let hosts = host_names(topology, destinations.iter().map(|(_, port)| *port));
    let leaves = BTreeSet::from_iter(breaks.iter().flat_map(|it| &it.leaves));
    let on_leaves = leaves.into_iter().flat_map(|leaf| topology.node(*leaf).external_ports());
    let senders = on_leaves
        .filter_map(|port| topology.port(port).peer)
        .filter(|it| destinations.len() > 1 || *it != destination);
    let senders = host_list::compress(host_names(topology, senders).iter().map(String::as_str));
    let exit = routes
        .table(first.switch)
        .and_then(|table| table.entries().find(|(it, _)| *it == lid))
        .map(|(_, exit)| exit);
    let (count, name) = (breaks.iter().map(|it| it.routes).sum(), topology.label(switch));

    let mut target = format!("LID {lid} ({})", topology.label(topology.node_of(destination)));
    if first.destinations.len() > 1 {
        target += &format!(" and {}", counted(first.destinations.len() - 1, "more LID"));
    }
    let number = exit.unwrap_or(0);
    let mut summary = match first.end {
        RouteEnd::NotActive(_) => {
            format!("{name} sends {target} out of port {number}, which has no Active link.")
        }
        RouteEnd::Loop(_) => {
            format!("{name} sends {target} out of port {number}, and it comes back in a loop.")
        }
        RouteEnd::Astray(port) => {
            format!("{name} delivers {target} to {} instead.", topology.port_label(port))
        }
        _ => format!("{name} has no route to {target}."),
    };
    if breaks.len() > 1 {
        summary += &format!(" It is the same in {}.", counted(breaks.len() - 1, "more place"));
    }
    summary += &format!(" That breaks {}", counted(count, "route"));
    if !hosts.is_empty() && !senders.is_empty() {
        let cut_off = host_list::compress(hosts.iter().map(String::as_str));
        summary += &format!(", from {} to {}", excerpt(&senders), excerpt(&cut_off));
    }
    let subject = match (first.end, exit) {
        (RouteEnd::NoEntry(_), _) | (_, None | Some(0)) => Subject::Switch { guid: switch.guid },
        (_, Some(port)) => Subject::Port(fabwatch_model::PortKey { guid: switch.guid, port }),
    };
    let listed = || destinations.iter().take(DESTINATIONS_LISTED);
    let evidence = RouteEvidence {
        routes: count,
        end: first.end.name().to_owned(),
        switches: BTreeSet::from_iter(breaks.iter().map(|it| topology.node(it.switch).guid))
            .into_iter()
            .collect(),
        lids: listed().map(|(lid, _)| lid.0).collect(),
        exit,
        hosts,
        senders,
    };
    let mut ports =
        Vec::from_iter(switch.port(0).into_iter().chain(listed().map(|(_, port)| *port)));
    ports.dedup();
    Finding {
        weight: count as f64,
        ports,
        summary: summary + ".",
        advice: SWEEP.to_owned(),
        evidence: Observation::Unroutable(evidence.into()).into(),
        ..Finding::new(FindingKind::RouteBroken, Severity::Critical, subject)
    }
}

fn around(topology: &Topology, ports: &[PortId]) -> String {
    let mut names =
        Vec::from_iter(ports.iter().take(LINKS_NAMED).map(|port| topology.port_label(*port)));
    if ports.len() > LINKS_NAMED {
        names.push(format!("{} more", ports.len() - LINKS_NAMED));
    }
    names.join(", ")
}

pub(super) fn credit_loop(topology: &Topology, found: &CreditLoop, is_certain: bool) -> Finding {
    let (links, around) = (counted(found.example.len(), "link"), around(topology, &found.example));
    let (severity, summary) = if is_certain {
        (
            Severity::Critical,
            format!(
                "The routes form a credit loop of {links}, which can deadlock under load: {around}."
            ),
        )
    } else {
        (
            Severity::Warning,
            format!(
                "A credit loop of {links} is possible: {around}. Whether virtual lanes break it is not known."
            ),
        )
    };
    Finding {
        ports: found.example.clone(),
        summary,
        advice: "Use a routing engine that avoids deadlock on this topology, such as updn, ftree, dfsssp or nue, and see in the manager's log that it has not fallen back to minhop.".to_owned(),
        evidence: Observation::Loop { links_in_loops: found.links, is_certain, multicast_lids: Vec::new() }.into(),
        ..Finding::new(FindingKind::CreditLoop, severity, Subject::Fabric)
    }
}

pub(super) fn multicast_loop(topology: &Topology, found: MulticastLoop) -> Finding {
    let more = match found.lids.len() {
        1 => String::new(),
        count => format!(" So do those of {}.", counted(count - 1, "more LID")),
    };
    Finding {
        summary: format!(
            "Packets to the multicast LID {:#x} go round for ever: {}.{more}",
            found.lids[0],
            around(topology, &found.example)
        ),
        advice: "Make the subnet manager sweep and reroute, and see that only one is master."
            .to_owned(),
        ports: found.example,
        evidence: Observation::Loop {
            links_in_loops: found.links,
            is_certain: true,
            multicast_lids: found.lids,
        }
        .into(),
        ..Finding::new(FindingKind::MulticastLoop, Severity::Critical, Subject::Fabric)
    }
}

pub(super) fn skew(topology: &Topology, skew: &Skew) -> String {
    let (port, lids) = (topology.port_label(skew.port), counted(skew.lids, "LID"));
    format!(
        "The table sends {lids} by {port}, and {:.1} by the mean uplink of that switch.",
        skew.mean
    )
}

pub(super) fn unbalanced(topology: &Topology, skews: &[Skew]) -> Option<Finding> {
    let mut summary = skew(topology, skews.first()?);
    if skews.len() > 1 {
        summary += &format!(" It is much the same in {}.", counted(skews.len() - 1, "more switch"));
    }
    Some(Finding {
        ports: skews.iter().map(|skew| skew.port).collect(),
        summary,
        advice: "Have the subnet manager compute all routes anew, as it does when it starts."
            .to_owned(),
        ..Finding::new(FindingKind::UnbalancedRoutes, Severity::Warning, Subject::Fabric)
    })
}

pub(super) fn detours(topology: &Topology, walks: &Walks) -> Option<Finding> {
    let (leaf, destination) = walks.first_detour?;
    Some(Finding {
        ports: topology.node(leaf).port(0).into_iter().chain([destination]).collect(),
        summary: format!(
            "The shortest way is not taken by {} of {}, such as that from {} to {}.",
            grouped(walks.detours as u64),
            counted(walks.routes, "route"),
            topology.label(topology.node(leaf)),
            topology.label(topology.node_of(destination))
        ),
        advice: "Some routing engines do that to avoid a credit loop. In a fat tree, have the manager reroute.".to_owned(),
        ..Finding::new(FindingKind::Detours, Severity::Warning, Subject::Fabric)
    })
}
