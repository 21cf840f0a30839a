//! What is worth knowing, and is no fault. An advisory never changes the verdict.

use std::collections::BTreeMap;

use fabwatch_model::text::{counted, excerpt};
use fabwatch_model::{Finding, FindingKind, NodeId, PortId, Severity, Subject, Topology};

const NAMES_SHOWN: usize = 3;

pub(crate) fn no_standby_manager(topology: &Topology) -> Option<Finding> {
    let mut managers = topology.agents().filter(|agent| topology.port(*agent).runs_manager);
    let only = managers.next()?;
    if managers.next().is_some() {
        return None;
    }
    Some(Finding {
        ports: vec![only],
        summary: format!(
            "The only subnet manager runs on {}. While it is down, no link can become Active.",
            topology.port_label(only)
        ),
        advice: "Start a second one on another host or switch, with a lower priority.".to_owned(),
        ..Finding::new(FindingKind::NoStandbyManager, Severity::Warning, Subject::Fabric)
    })
}

/// The chips of one switch share a name by design, and so do aggregation nodes.
pub(crate) fn shared_names(topology: &Topology) -> Option<Finding> {
    let mut bearers: BTreeMap<String, Vec<NodeId>> = BTreeMap::new();
    for (id, node) in topology.nodes() {
        if topology.has_namesake(node) && !node.is_aggregation_node() {
            bearers.entry(node.label()).or_default().push(id);
        }
    }
    let system = |id: &NodeId| topology.node(*id).system_guid;
    bearers.retain(|_, ids| {
        let is_one_system =
            system(&ids[0]).0 != 0 && ids.iter().all(|id| system(id) == system(&ids[0]));
        ids.len() > 1 && !is_one_system
    });
    let mut groups = Vec::from_iter(bearers);
    groups.sort_by_key(|(_, ids)| std::cmp::Reverse(ids.len()));
    let nodes = groups.iter().flat_map(|(_, ids)| ids).map(|id| topology.node(*id));
    let ports: Vec<PortId> = nodes.filter_map(|node| node.ports().next()).collect();
    if ports.is_empty() {
        return None;
    }
    let shown = groups.iter().take(NAMES_SHOWN);
    let shown = shown.map(|(name, ids)| format!("{} are \"{}\"", ids.len(), excerpt(name)));
    let more = if groups.len() > NAMES_SHOWN { ", and so on" } else { "" };
    Some(Finding {
        summary: format!(
            "{} have a name that is not theirs alone: {}{more}.",
            counted(ports.len(), "node"),
            Vec::from_iter(shown).join(", ")
        ),
        advice: "Run rdma-ndd on the hosts, or give the nodes names with --node-name-map."
            .to_owned(),
        ports,
        ..Finding::new(FindingKind::SharedName, Severity::Warning, Subject::Fabric)
    })
}
