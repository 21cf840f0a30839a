//! What findings say is missing, drawn where it belongs.

use std::collections::BTreeMap;

use fabwatch_model::{DesignPart, FindingKind, Hosts, Observation, PortId, PortKey};

use super::{Block, Bundle, Cell, Mark};
use crate::SweepView;

impl SweepView {
    /// `block_at` gives the block of a switch's port. A missing switch gets a block only if `has_room`.
    pub(super) fn draw_missing(
        &self,
        (blocks, bundles): (&mut Vec<Block>, &mut Vec<Bundle>),
        block_at: impl Fn(PortId) -> Option<usize>,
        has_room: bool,
    ) {
        let topology = self.topology();
        for (place, finding) in self.findings().all.iter().enumerate() {
            let (
                Observation::Design(design),
                FindingKind::LinkMissing | FindingKind::HostMissing | FindingKind::SwitchMissing,
            ) = (&finding.record.evidence.observed, finding.record.kind)
            else {
                continue;
            };
            let is_empty = |port: &&PortId| {
                topology.port(**port).number > 0 && topology.port(**port).far().is_none()
            };
            let mut empty: BTreeMap<usize, Vec<PortId>> = BTreeMap::new();
            for port in finding.ports.iter().filter(is_empty) {
                block_at(*port).inspect(|block| empty.entry(*block).or_default().push(*port));
            }
            let mark = |links: usize| Mark {
                links,
                down: links,
                named_by: vec![place],
                ..Mark::default()
            };
            let Some(first) = finding.ports.first().and_then(|port| block_at(*port)) else {
                continue;
            };
            let near = match design.part {
                DesignPart::Adapter | DesignPart::Host => {
                    let label = format!(
                        "{} {} is missing",
                        finding.row(topology).host_list,
                        design.rails.join(",")
                    );
                    for (block, port) in empty
                        .iter()
                        .flat_map(|(block, ports)| ports.iter().map(move |port| (*block, *port)))
                    {
                        let PortKey { guid, port } = topology.key_of(port);
                        let cell =
                            Cell { label: label.clone(), guid, port: Some(port), mark: mark(1) };
                        if blocks[block].guid.is_some() {
                            let at = blocks[block].cells.partition_point(|it| it.port < Some(port));
                            blocks[block].cells.insert(at, cell);
                        }
                    }
                    continue;
                }
                DesignPart::Leaf | DesignPart::Spine if has_room => {
                    let is_leaf = design.part == DesignPart::Leaf;
                    let tier = if is_leaf { 0 } else { blocks[first].tier + 1 };
                    // It belongs in the pod of its hosts' other leaves, or of the switches below it.
                    let ports = design
                        .hosts
                        .first()
                        .map(|host| Hosts::new(topology).ports(host))
                        .unwrap_or_default();
                    let is_earlier = |port: &&PortId| {
                        topology.node_of(**port).rail() < design.rails.first().map(String::as_str)
                    };
                    let sibling = ports.iter().rfind(is_earlier).or(ports.first());
                    let beside = sibling
                        .and_then(|port| block_at(topology.port(*port).far()?))
                        .unwrap_or(first);
                    let has_like =
                        blocks.iter().any(|it| it.tier == tier && it.fold == blocks[beside].fold);
                    blocks.push(Block {
                        label: if is_leaf { "missing leaf" } else { "missing switch" }.to_owned(),
                        guid: None,
                        tier,
                        fold: blocks[beside].fold.filter(|_| has_like),
                        hosts: design.hosts.len(),
                        missing: true,
                        after: is_leaf.then_some(beside),
                        mark: mark(empty.values().map(Vec::len).sum()),
                        cells: Vec::new(),
                    });
                    blocks.len() - 1
                }
                DesignPart::Uplink | DesignPart::Link => first,
                DesignPart::Leaf | DesignPart::Spine => continue,
            };
            for (far, ports) in empty.into_iter().filter(|(block, _)| *block != near) {
                let PortKey { guid, port } = topology.key_of(ports[0]);
                bundles.push(Bundle {
                    blocks: [near.min(far), near.max(far)],
                    guid,
                    port,
                    mark: mark(ports.len()),
                });
            }
        }
    }
}
