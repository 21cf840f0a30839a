//! All that a vendor asks about a cable or a switch.

use std::collections::BTreeSet;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{PortId, Topology};
use serde_json::json;

use super::links::{cables_at, errors, measured, state};
use super::{ListedRow, Parts, or_unknown, target};
use crate::{Refusal, SweepView};

/// A director has fewer.
const MOST_CABLES: usize = 2048;

pub(super) fn ticket(view: &SweepView, ports: &[PortId]) -> Result<Parts, Refusal> {
    let (snapshot, topology, mut rows) = (&view.snapshot, view.topology(), Vec::new());
    let cables = cables_at(snapshot, ports);
    if cables.len() > MOST_CABLES {
        return Err(Refusal::Invalid(format!(
            "that names {}; name one port, host or switch",
            counted(cables.len(), "cable")
        )));
    }
    let mut add = |section: &str, item: &str, value: String| {
        let fields = json!({"section": section, "item": item, "value": value});
        rows.push(ListedRow { cells: vec![section.to_owned(), item.to_owned(), value], fields });
    };
    let agents = BTreeSet::from_iter(
        ports.iter().chain(cables.iter().flatten()).map(|port| topology.agent_of(*port)),
    );
    let own_agents = ports.iter().map(|port| topology.agent_of(*port));
    let keys = BTreeSet::from_iter(
        cables.iter().flatten().copied().chain(own_agents).map(|port| topology.key_of(port)),
    );
    let findings = view.status.findings.iter().chain(&view.status.silenced);
    let findings = Vec::from_iter(
        findings.filter(|it| it.ports.iter().any(|port| keys.contains(&port.key()))),
    );
    for finding in &findings {
        let since = finding.life.map(|life| format!(" It has been open since {:.0}.", life.opened));
        add(
            "Findings",
            &format!("{} {}", finding.severity.name(), finding.kind.name()),
            format!("{}{}", finding.summary, since.unwrap_or_default()),
        );
    }
    let switches = agents.iter().filter(|it| topology.port(**it).number == 0);
    for &port in switches.chain(cables.iter().flatten()) {
        let section = topology.port_label(port);
        for (item, value) in
            identity(topology, port).into_iter().chain(measured(snapshot, port).in_words())
        {
            add(&section, item, value);
        }
        if topology.port(port).number > 0 {
            add(&section, "state", state(snapshot, port).to_owned());
            errors(snapshot, port)
                .into_iter()
                .for_each(|(counter, count)| add(&section, counter.name(), grouped(count)));
        }
    }
    Ok((
        &["SECTION", "ITEM", "VALUE"],
        rows,
        format!("{}, with {}", counted(cables.len(), "cable"), counted(findings.len(), "finding")),
    ))
}

fn identity(topology: &Topology, port: PortId) -> Vec<(&'static str, String)> {
    let node = topology.node_of(port);
    let mut lines = vec![
        ("description", or_unknown(node.description.as_ref())),
        ("GUID", node.guid.to_string()),
        ("LID", or_unknown(topology.lid_of(port))),
        ("device", format!("{:#06x} of vendor {:#08x}", node.device_id, node.vendor_id)),
    ];
    lines.extend(topology.port(port).far().map(|far| ("other end", target(topology, far))));
    lines.extend(
        topology
            .link_rate(port)
            .filter(|_| topology.port(port).is_linked())
            .map(|rate| ("rate", rate.to_string())),
    );
    lines
}
