//! Findings that are known, and set aside until a given time.

use fabwatch_model::{Finding, FindingKind, Guid, Hosts, PortId, Report, Silenced, Topology};
use jiff::Timestamp;
use rustc_hash::FxHashSet;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Silence {
    /// Any kind, if none.
    pub kind: Option<FindingKind>,
    /// Names or GUIDs, each with `:PORT` after it or not; anywhere, if there are none.
    pub targets: Vec<String>,
    pub reason: String,
    pub until: Timestamp,
}

/// Moves the findings that a silence covers to `report.silenced`, out of the verdict's way.
pub fn silence(report: &mut Report, topology: &Topology, silences: &[Silence], now: Timestamp) {
    for silence in silences {
        let targets: FxHashSet<String> =
            silence.targets.iter().map(|target| spelling(target)).collect();
        let is_named = |port: PortId| names(topology, port).any(|name| targets.contains(&name));
        // Either end names a cable. A finding about more than that needs all of them named.
        let covers = |finding: &Finding| {
            let far = |port: PortId| topology.port(port).far();
            let is_covered = |port: &PortId| is_named(*port) || far(*port).is_some_and(is_named);
            let is_there = match finding.kind {
                FindingKind::Congestion => finding.ports.iter().any(is_covered),
                _ => !finding.ports.is_empty() && finding.ports.iter().all(is_covered),
            };
            silence.kind.is_none_or(|kind| kind == finding.kind) && (targets.is_empty() || is_there)
        };
        if now < silence.until {
            let covered = report.findings.extract_if(.., |finding| covers(finding));
            let (reason, until) = (&silence.reason, silence.until);
            report.silenced.extend(covered.map(|finding| Silenced {
                finding,
                reason: reason.clone(),
                until,
            }));
        } else if report.findings.iter().any(covers) {
            report
                .notes
                .push(format!("The silence \"{}\" ended at {:.0}.", silence.reason, silence.until));
        }
    }
    report.settle();
}

/// GUIDs in full, and names in lower case.
fn spelling(target: &str) -> String {
    let (node, port) = target.split_at(target.rfind(':').unwrap_or(target.len()));
    match node.parse::<Guid>() {
        Ok(guid) if node.starts_with("0x") => format!("{guid}{port}"),
        _ => target.trim().to_ascii_lowercase(),
    }
}

/// All that names `port`. A LID does not: it may be another node's tomorrow.
fn names(topology: &Topology, port: PortId) -> impl Iterator<Item = String> {
    let (node, number) = (topology.node_of(port), topology.port(port).number);
    let guids =
        [node.guid, topology.port(topology.agent_of(port)).guid].map(|guid| guid.to_string());
    let names =
        [Some(node.label()), node.name().map(str::to_owned), node.host_name().map(Hosts::key)];
    let names = names.into_iter().flatten().map(|name| name.trim().to_ascii_lowercase());
    guids.into_iter().chain(names).flat_map(move |name| [format!("{name}:{number}"), name])
}
