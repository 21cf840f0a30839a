//! Ports that the subnet manager has set differently from the other end, or from all the rest.

use std::collections::BTreeMap;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Finding, FindingKind, Inspection, KEY_KINDS, Observation, PortId, PortSettings, Severity,
    Subject, Topology,
};

use crate::Context;
use crate::routes::is_active;

/// From this code on, a packet at the head of a queue waits for ever.
const LIVES_FOR_EVER: u8 = 20;
const MOST_PORTS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    MtuAcross,
    SmallMtu,
    LanesAcross,
    UnusableLane,
    EndlessWait,
    Prefix,
    ManagerLid,
}

/// The ports that have one wrong value, by that and the right one.
type Mismatches = BTreeMap<(Mismatch, u64, u64), Vec<PortId>>;

/// The ports whose settings look wrong, with the other ends of their links.
pub fn doubted_settings(topology: &Topology, inspection: &Inspection) -> Vec<PortId> {
    let ports = mismatches(topology, inspection).into_values().flatten();
    ports.flat_map(|port| [Some(port), topology.port(port).peer]).flatten().collect()
}

fn mismatches(topology: &Topology, inspection: &Inspection) -> Mismatches {
    let (mut found, settings) = (Mismatches::new(), |port| inspection.configuration.settings(port));
    if !inspection.configuration.has_settings() {
        return found;
    }
    let (mut links, mut small, mut endless, mut largest) = (0, Vec::new(), Vec::new(), 0);
    for (near, port) in topology.ports() {
        let Some(far) = port.peer.filter(|far| near < *far && is_active(topology, near)) else {
            continue;
        };
        let (a, b) = (settings(near), settings(far));
        let differs = |a: u16, b: u16| a != b && a != 0 && b != 0;
        let mut across = |mismatch, a: u16, b: u16| {
            if differs(a, b) && !topology.is_inner_link(near) {
                found
                    .entry((mismatch, a.min(b).into(), a.max(b).into()))
                    .or_default()
                    .push(if a < b { near } else { far });
            }
        };
        across(Mismatch::MtuAcross, a.mtu, b.mtu);
        across(Mismatch::LanesAcross, a.data_lanes.into(), b.data_lanes.into());
        if a.mtu == b.mtu
            && a.mtu != 0
            && a.mtu < a.mtu_cap.min(b.mtu_cap)
            && !topology.is_inner_link(near)
        {
            small.push((topology.switch_end(near), a.mtu));
        }
        let waits = |(port, it): &(PortId, PortSettings)| {
            it.head_of_queue_life >= LIVES_FOR_EVER && topology.node_of(*port).is_switch()
        };
        endless.extend([(near, a), (far, b)].into_iter().filter(waits));
        (links, largest) = (links + 1, largest.max(a.mtu));
    }
    // What most links have is meant.
    small.retain(|(_, mtu)| *mtu < largest);
    for (port, mtu) in small.iter().filter(|_| 2 * small.len() <= links) {
        found.entry((Mismatch::SmallMtu, (*mtu).into(), largest.into())).or_default().push(*port);
    }
    for (port, it) in endless.iter().filter(|_| 4 * endless.len() <= links) {
        found
            .entry((Mismatch::EndlessWait, it.head_of_queue_life.into(), 18))
            .or_default()
            .push(*port);
    }

    for (port, lane) in BTreeMap::from_iter(&inspection.configuration.unusable_lanes) {
        if topology.port(*port).is_linked() && is_active(topology, *port) {
            found.entry((Mismatch::UnusableLane, (*lane).into(), 0)).or_default().push(*port);
        }
    }

    let mut masters = inspection.managers.iter().flatten().filter(|it| it.is_master());
    let (Some(master), None) = (masters.next(), masters.next()) else { return found };
    let (lid, prefix) =
        (topology.port(master.agent).lid.map_or(0, |lid| lid.0), settings(master.agent).prefix);
    for agent in topology.agents() {
        let own = settings(agent);
        for (mismatch, value, right) in [
            (Mismatch::ManagerLid, own.manager_lid.into(), lid.into()),
            (Mismatch::Prefix, own.prefix, prefix),
        ] {
            if value != right
                && value != 0
                && right != 0
                && topology.ports_of_agent(agent).any(|it| is_active(topology, it))
            {
                found.entry((mismatch, value, right)).or_default().push(agent);
            }
        }
    }
    found
}

pub(crate) fn findings(context: &Context<'_>) -> Vec<Finding> {
    let topology = context.topology();
    let mut findings = Vec::new();
    for ((mismatch, value, right), ports) in mismatches(topology, context.inspection) {
        let [value, right] = [value, right].map(|it| {
            if mismatch == Mismatch::Prefix { format!("{it:#018x}") } else { it.to_string() }
        });
        let other =
            topology.port(ports[0]).peer.map(|far| topology.port_label(far)).unwrap_or_default();
        let (setting, problem) = match mismatch {
            Mismatch::MtuAcross => ("mtu", format!("has an MTU of {value} bytes and {other} one of {right}, so the larger packets are dropped")),
            Mismatch::SmallMtu => ("mtu", format!("and {other} have an MTU of {value} bytes, though they can do more and other links have {right}")),
            Mismatch::LanesAcross => ("vls", format!("has {value} and {other} {right} virtual lanes for data, so packets on the others are dropped")),
            Mismatch::UnusableLane => ("sl0_vl", format!("maps service level 0 to virtual lane {value}, which carries no data there or has no weight, so that traffic cannot leave")),
            Mismatch::EndlessWait => ("head_of_queue_life", "never drops a packet that cannot leave, so one stuck receiver can stall the fabric".to_owned()),
            Mismatch::Prefix => ("subnet_prefix", format!("has the subnet prefix {value}, and the master has {right}")),
            Mismatch::ManagerLid => ("manager_lid", format!("takes LID {value} for its subnet manager, but the master has LID {right}")),
        };
        let (kind, advice) = match mismatch {
            Mismatch::Prefix | Mismatch::ManagerLid => (
                FindingKind::WrongManager,
                "Another manager has configured it, or the master has missed it. Look for a second manager, and make the master sweep.",
            ),
            _ => (
                FindingKind::LinkMisconfigured,
                "The cable is not to blame. Make the subnet manager sweep; if that does not help, reset the link, and read the manager's options.",
            ),
        };
        let observed = Observation::Setting { setting: setting.to_owned(), value, expected: right };
        findings.push(of_ports(topology, kind, ports, (problem, advice), observed));
    }
    findings.extend(violations(context));
    findings
}

/// `problem` goes on from the name of the first port.
pub(crate) fn of_ports(
    topology: &Topology,
    kind: FindingKind,
    mut ports: Vec<PortId>,
    (problem, advice): (String, &str),
    observed: Observation,
) -> Finding {
    let (count, first) = (ports.len(), ports[0]);
    let more = if count > 1 {
        format!(" It is the same at {}.", counted(count - 1, "more port"))
    } else {
        String::new()
    };
    ports.truncate(MOST_PORTS);
    Finding {
        weight: count as f64,
        ports,
        summary: format!("{} {problem}.{more}", topology.port_label(first)),
        advice: advice.to_owned(),
        evidence: observed.into(),
        ..Finding::new(kind, Severity::Warning, Subject::at(topology, first))
    }
}

/// A file has only totals.
fn violations(context: &Context<'_>) -> Vec<Finding> {
    let (topology, limits, is_total) =
        (context.topology(), context.limits, context.snapshot.earlier.is_empty());
    let (mut by_kind, limit) = (
        [(); 3].map(|()| Vec::new()),
        if is_total { limits.lifetime_errors } else { limits.errors_for_warning },
    );
    for agent in topology.agents() {
        let settings = context.inspection.configuration.settings(agent);
        for (ports, count) in by_kind.iter_mut().zip(if is_total {
            settings.violations
        } else {
            settings.new_violations
        }) {
            if u64::from(count) >= limit {
                ports.push((std::cmp::Reverse(count), agent));
            }
        }
    }
    let advice = [
        "Something sends it management packets with a wrong key: look for a second subnet manager, or a tool that lacks the key.",
        "Something sends to it in a partition that it is not in, or as one limited member to another. Compare its partitions with those of its job's hosts.",
        "A program sends it datagrams with a wrong Q_Key. Look at what runs on that host and its partners.",
    ];
    let mut findings = Vec::new();
    for ((key, advice), mut ports) in KEY_KINDS.into_iter().zip(advice).zip(by_kind) {
        ports.sort_unstable();
        let Some(&(std::cmp::Reverse(count), _)) = ports.first() else { continue };
        let when =
            if is_total { "since that count was last reset" } else { "since it was last asked" };
        let problem = format!("has had {} {key} violations {when}", grouped(count.into()));
        let observed = Observation::Setting {
            setting: format!("{}_violations", key.to_lowercase()),
            value: count.to_string(),
            expected: "0".to_owned(),
        };
        let ports = ports.into_iter().map(|(_, port)| port).collect();
        findings.push(of_ports(
            topology,
            FindingKind::KeyViolations,
            ports,
            (problem, advice),
            observed,
        ));
    }
    findings
}
