//! Partitions. Tenants differ on purpose, so hosts are compared only if they are meant to work together.

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{
    Configuration, FULL_MEMBER, Finding, FindingKind, Hosts, Observation, PortId, Severity,
    Subject, Technology, Topology, can_talk, host_list,
};

use super::settings::of_ports;
use crate::Context;
use crate::routes::is_active;

/// Each pair of them is compared.
const MOST_KEY_SETS: usize = 256;
/// On Omni-Path it carries no host's data.
const MANAGEMENT_PARTITION: u16 = 0x7FFF;

fn hexadecimal(keys: &[u16]) -> Vec<String> {
    keys.iter().map(|key| format!("{key:#06x}")).collect()
}

fn adapters<'a>(
    topology: &'a Topology,
    configuration: &'a Configuration,
) -> impl Iterator<Item = (PortId, &'a [u16])> {
    let agents = topology
        .agents()
        .filter(|it| !configuration.keys.is_empty() && topology.node_of(*it).is_adapter());
    agents
        .filter(|it| is_active(topology, *it))
        .filter_map(|port| Some((port, &**configuration.keys.get(&port)?)))
}

pub(crate) fn findings(context: &Context<'_>) -> Vec<Finding> {
    let mut findings = dropped_keys(context);
    findings.extend(unjoinable_groups(context));
    findings
}

/// A switch that does not enforce partitions is held to them only if the manager fills its like.
fn dropped_keys(context: &Context<'_>) -> Vec<Finding> {
    let (topology, configuration) = (context.topology(), &*context.inspection.configuration);
    let (mut lacking, mut mirrored) =
        (BTreeMap::<(u16, bool), Vec<PortId>>::new(), BTreeSet::new());
    for (port, keys) in adapters(topology, configuration) {
        let peer = topology.port(port).peer.filter(|peer| topology.node_of(*peer).is_switch());
        let Some((peer, allowed)) =
            peer.and_then(|peer| Some((peer, configuration.keys.get(&peer)?)))
        else {
            continue;
        };
        let (lacked, passed): (Vec<u16>, Vec<u16>) = keys
            .iter()
            .partition(|key| !allowed.contains(key) && !allowed.contains(&(*key | FULL_MEMBER)));
        mirrored.extend(passed.into_iter().map(|key| key | FULL_MEMBER));
        if let Some(key) = lacked.first() {
            lacking
                .entry((*key, configuration.settings(peer).enforces_partitions))
                .or_default()
                .push(peer);
        }
    }
    lacking.retain(|(key, enforces), _| *enforces || mirrored.contains(&(key | FULL_MEMBER)));
    let finding = |((key, enforces), ports): ((u16, bool), Vec<PortId>)| {
        let host = topology
            .port(ports[0])
            .peer
            .map(|it| topology.label(topology.node_of(it)))
            .unwrap_or_default();
        let effect = if enforces { "drops" } else { "would drop, if it enforced partitions," };
        let problem =
            format!("lacks the partition key {key:#06x} of {host}, and so {effect} its packets");
        let advice = "Make the subnet manager sweep, and look in its log for a partition table that is full.";
        let observed = Observation::Setting {
            setting: "partition_key".to_owned(),
            value: String::new(),
            expected: format!("{key:#06x}"),
        };
        let finding =
            of_ports(topology, FindingKind::PartitionMismatch, ports, (problem, advice), observed);
        Finding {
            severity: if enforces { Severity::Critical } else { Severity::Warning },
            ..finding
        }
    };
    lacking.into_iter().map(finding).collect()
}

fn unjoinable_groups(context: &Context<'_>) -> Vec<Finding> {
    let (topology, configuration) = (context.topology(), &*context.inspection.configuration);
    let mut left_out: BTreeMap<usize, (Vec<PortId>, [String; 3])> = BTreeMap::new();
    for (port, keys) in adapters(topology, configuration) {
        let groups = configuration.broadcast_groups.iter().enumerate();
        for (index, group) in
            groups.filter(|(_, group)| keys.iter().any(|key| key | FULL_MEMBER == group.partition))
        {
            let mtu = configuration.settings(port).mtu_cap;
            // A group's rate is named with the line code's overhead.
            let is_slow = |rate: &fabwatch_model::LinkRate| {
                rate.wire_bits_per_second() < f64::from(group.gbps) * 1e9
                    && !topology.is_plane(port)
            };
            let shortfall = match topology.link_rate(port).filter(is_slow) {
                Some(rate) => ["rate".to_owned(), rate.to_string(), format!("{} Gb/s", group.gbps)],
                None if mtu != 0 && mtu < group.mtu => {
                    ["MTU".to_owned(), mtu.to_string(), group.mtu.to_string()]
                }
                None => continue,
            };
            left_out.entry(index).or_insert((Vec::new(), shortfall)).0.push(port);
        }
    }
    let finding = |(index, (ports, [setting, value, expected])): (
        usize,
        (Vec<PortId>, [String; 3]),
    )| {
        let partition = configuration.broadcast_groups[index].partition;
        let problem = format!(
            "cannot join the broadcast group of partition {partition:#06x}, and so has no IPoIB there: its {setting} is {value}, and the group's {expected}"
        );
        let advice = "If its link is degraded, mend that. Otherwise lower `rate` or `mtu` of that partition in the subnet manager's configuration.";
        let observed = Observation::Setting { setting: setting.to_lowercase(), value, expected };
        of_ports(topology, FindingKind::BroadcastUnjoinable, ports, (problem, advice), observed)
    };
    left_out.into_iter().map(finding).collect()
}

/// A link that is too slow for a broadcast group because it is degraded keeps its one finding.
pub(crate) fn add_or_fold(new: Vec<Finding>, findings: &mut Vec<Finding>) {
    for finding in new {
        let is_of_rate = matches!(&finding.evidence.observed, Observation::Setting { setting, .. } if setting == "rate");
        let degraded = |port: &PortId| {
            findings
                .iter()
                .position(|it| it.kind == FindingKind::LinkDegraded && it.ports.contains(port))
        };
        match finding
            .ports
            .iter()
            .map(|port| degraded(port).filter(|_| is_of_rate))
            .collect::<Option<BTreeSet<_>>>()
        {
            Some(causes) if is_of_rate => {
                for cause in causes {
                    findings[cause].summary +=
                        " That is too slow for a broadcast group, so the host has no IPoIB there.";
                }
            }
            _ => findings.push(finding),
        }
    }
}

/// For the hosts of `--hosts`, the ends of a path, and each job.
pub(crate) fn estranged(context: &Context<'_>) -> Vec<Finding> {
    let (topology, configuration, policy) =
        (context.topology(), &*context.inspection.configuration, context.policy);
    if policy.hosts.is_none() && policy.paths.is_empty() && policy.jobs.is_none() {
        return Vec::new();
    }
    let data_keys = |keys: &[u16]| {
        let is_data = |key: &u16| {
            topology.technology == Technology::InfiniBand
                || key & !FULL_MEMBER != MANAGEMENT_PARTITION
        };
        Vec::from_iter(keys.iter().copied().filter(is_data))
    };
    // On most fabrics all have one key in full, and then nothing more need be asked.
    let mut common: Option<Vec<u16>> = None;
    for (_, keys) in adapters(topology, configuration) {
        common
            .get_or_insert_with(|| data_keys(keys))
            .retain(|key| key & FULL_MEMBER != 0 && keys.contains(key));
    }
    if common.is_none_or(|keys| !keys.is_empty()) {
        return Vec::new();
    }
    let hosts = Hosts::new(topology);
    let member = |name: String, ports: Vec<PortId>| {
        let tables = Vec::from_iter(
            ports.iter().map(|port| configuration.keys.get(port).map(|it| data_keys(it))),
        );
        let keys = BTreeSet::from_iter(Option::<Vec<_>>::from_iter(tables)?.concat());
        Some((Vec::from_iter(keys), (name, *ports.first()?)))
    };
    let of_names = |names: &[String]| {
        Vec::from_iter(names.iter().filter_map(|name| member(name.clone(), hosts.ports(name))))
    };
    let mut findings =
        Vec::from_iter(policy.hosts.iter().filter_map(|names| compare(of_names(names), "")));
    for (a, b) in policy.paths.iter().step_by(2) {
        let name = |port: PortId| {
            topology
                .node_of(port)
                .host_name()
                .map_or_else(|| topology.port_label(port), str::to_owned)
        };
        findings.extend(compare(
            [*a, *b].into_iter().filter_map(|it| member(name(it), vec![it])).collect(),
            "",
        ));
    }
    for job in policy
        .jobs
        .iter()
        .filter(|_| policy.hosts.is_none() && policy.paths.is_empty())
        .flat_map(|jobs| jobs.all())
    {
        findings.extend(compare(
            of_names(&job.hosts()),
            &format!(", though job {} runs on both", job.label.id),
        ));
    }
    findings.dedup_by_key(|finding| finding.id());
    findings
}

/// Each member is its keys, its name and one of its ports.
fn compare(members: Vec<(Vec<u16>, (String, PortId))>, though: &str) -> Option<Finding> {
    let mut sides: BTreeMap<Vec<u16>, Vec<(String, PortId)>> = BTreeMap::new();
    for (keys, member) in members {
        sides.entry(keys).or_default().push(member);
    }
    let mut sides = Vec::from_iter(sides);
    // The smallest side is the likeliest to be wrong.
    sides.sort_by_key(|(_, members)| members.len());
    sides.truncate(MOST_KEY_SETS);
    let pairs = (0..sides.len()).flat_map(|a| (a..sides.len()).rev().map(move |b| (a, b)));
    let (a, b) = pairs
        .filter(|(a, b)| a != b || sides[*a].1.len() > 1)
        .find(|(a, b)| !can_talk(&sides[*a].0, &sides[*b].0))?;
    let [near, far] =
        [a, b].map(|side| host_list::compress(sides[side].1.iter().map(|(name, _)| name.as_str())));
    let keys = [a, b].map(|side| hexadecimal(&sides[side].0));
    let list = |keys: &Vec<String>| {
        if keys.is_empty() { counted(0, "key") } else { excerpt(&keys.join(", ")) }
    };
    let summary = if a == b {
        format!(
            "{} cannot talk to each other{though}: they are only limited members of their partitions ({}).",
            excerpt(&near),
            list(&keys[0])
        )
    } else {
        format!(
            "{} cannot talk to {}{though}: they share no partition in which one is a full member ({} against {}).",
            excerpt(&near),
            excerpt(&far),
            list(&keys[0]),
            list(&keys[1])
        )
    };
    Some(Finding {
        ports: sides[a].1.iter().chain(sides[b].1.first().filter(|_| a != b)).map(|(_, port)| *port).collect(),
        summary,
        advice: "Put them into one partition in the subnet manager's configuration, as full members, or keep them out of one job.".to_owned(),
        evidence: Observation::NoSharedPartition { hosts: sides[a].1.iter().map(|(name, _)| name.clone()).collect(), others: far, keys }.into(),
        ..Finding::new(FindingKind::PartitionMismatch, Severity::Critical, Subject::Host { name: near })
    })
}
