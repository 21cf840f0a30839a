//! Which ports a few typed characters mean.

use std::collections::HashSet;

use fabwatch_model::{Hosts, Node, NodeId, PortId, Topology, host_list};

use crate::Refusal;

const MAX_BYTES: usize = 16 << 10;
/// Without `0x`, fewer would match most nodes.
const LEAST_GUID_DIGITS: usize = 6;

/// Part of a name or a GUID, `NODE:PORT`, or a host list. Letter case does not count.
pub(crate) struct Filter {
    nodes: Vec<bool>,
    number: Option<u8>,
}

impl Filter {
    pub(crate) fn new(text: &str, topology: &Topology) -> Result<Self, Refusal> {
        if text.len() > MAX_BYTES {
            return Err(Refusal::Invalid(format!(
                "a filter may have {MAX_BYTES} bytes; write names as ranges, like gpu[001-064]"
            )));
        }
        let text = text.trim().to_lowercase();
        let with_number =
            text.rsplit_once(':').and_then(|(name, number)| Some((name, number.parse().ok()?)));
        let matching = |matches: &dyn Fn(&Node) -> bool| {
            let ids = (0..).map(NodeId).take(topology.node_slots());
            Vec::from_iter(ids.map(|id| matches(topology.node(id))))
        };
        let containing = |part: &str| {
            let is_guid = part.starts_with("0x");
            let may_be_guid =
                part.len() >= LEAST_GUID_DIGITS && part.chars().all(|it| it.is_ascii_hexdigit());
            matching(&|node| {
                node.name().is_some_and(|name| name.to_lowercase().contains(part))
                    || (is_guid && node.guid.to_string().starts_with(part))
                    || (may_be_guid && node.guid.to_string().contains(part))
            })
        };
        let nodes = containing(&text);
        if nodes.contains(&true) {
            return Ok(Self { nodes, number: None });
        }
        let (name, number) =
            with_number.map_or((&*text, None), |(name, number)| (name, Some(number)));
        if !name.contains(['[', ',']) {
            // While `NODE:PORT` is being typed.
            return Ok(Self { nodes: containing(name.trim_end_matches(':')), number });
        }
        let names = host_list::expand(name).map_err(|error| Refusal::Invalid(error.to_string()))?;
        let names: HashSet<String> = names.iter().map(|name| Hosts::key(name)).collect();
        let nodes = matching(&|node| {
            names.contains(&node.host_name().map_or_else(|| Hosts::key(&node.label()), Hosts::key))
        });
        Ok(Self { nodes, number })
    }

    pub(crate) fn matches(&self, topology: &Topology, port: PortId) -> bool {
        let port = topology.port(port);
        self.nodes[port.node.index()] && self.number.is_none_or(|number| number == port.number)
    }
}
