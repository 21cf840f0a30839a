//! One node with all its ports, and the search for one.

use fabwatch_health::scores::Link;
use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, NodeId, PortId, PortKey, Selector};
use fabwatch_model::{Item, Lid, Owner};
use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::{FindingRow, Head, LinkRow, Refusal, SweepView};

const NODES_FOUND: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeRow {
    pub guid: Guid,
    pub name: Option<String>,
    pub label: String,
    pub kind: String,
    /// A switch's, or that of an adapter's first port that has one.
    pub lid: Option<u32>,
    /// An adapter's machine.
    #[serde(default)]
    pub host: Option<String>,
    /// It has left the fabric.
    #[serde(default)]
    pub is_gone: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodePage {
    #[serde(flatten)]
    pub head: Head,
    pub node: NodeRow,
    pub vendor_id: u32,
    pub device_id: u16,
    /// False if it has left the fabric.
    pub present: bool,
    /// Those that name one of its ports, or the other end of one's link.
    pub findings: Vec<FindingRow>,
    pub ports: Vec<PanelPort>,
    /// What was read of the chassis or the card, each as a title and a text.
    #[serde(default)]
    pub gauges: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PanelPort {
    pub port: u8,
    pub panel: Option<String>,
    /// With this port as `a`; `None` if it has had no cable.
    pub link: Option<LinkRow>,
    /// A finding says that a cable belongs here.
    #[serde(default)]
    pub is_missed: bool,
    /// It has no socket, as with an aggregation node's.
    #[serde(default)]
    pub is_internal: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeList {
    #[serde(flatten)]
    pub head: Head,
    pub total: usize,
    /// The first few: exact matches, then switches, and then by name.
    pub nodes: Vec<NodeRow>,
}

impl SweepView {
    pub fn node(&self, target: &str) -> Result<NodePage, Refusal> {
        let (topology, id, scores) = (self.topology(), self.node_named(target)?, self.scores(None));
        let node = topology.node(id);
        let port = |port: PortId| {
            let link = Link::at(topology, port);
            let is_cabled = link.far.is_some() || topology.port(port).is_linked();
            PanelPort {
                port: topology.port(port).number,
                panel: topology.panel_label(port).map(|label| label.to_string()),
                link: is_cabled.then(|| self.row(link, &scores)),
                is_missed: !is_cabled && self.findings().severity_at([port].into_iter()).is_some(),
                is_internal: topology.is_inner_link(port)
                    || link.far.is_some_and(|far| topology.node_of(far).is_aggregation_node()),
            }
        };
        let is_here =
            |port: &PortId| Link::at(topology, *port).ends().any(|it| topology.port(it).node == id);
        let mut measured = node
            .ports()
            .find_map(|port| self.snapshot.measurement(port))
            .cloned()
            .unwrap_or_default();
        measured.retain(|gauge| matches!(gauge.info().owner, Owner::Switch | Owner::Adapter));
        let is_of_node =
            |title: &str| Item::ALL.iter().all(|item| item.title() != title || item.is_of_node());
        let gauges = measured.in_words().into_iter().filter(|(title, _)| is_of_node(title));
        Ok(NodePage {
            head: self.head(),
            node: self.node_row(id),
            vendor_id: node.vendor_id,
            device_id: node.device_id,
            present: node.present,
            findings: self.findings().rows(topology, |it| it.ports.iter().any(is_here)),
            gauges: gauges.map(|(title, text)| (title.to_owned(), text)).collect(),
            ports: node.external_ports().map(port).collect(),
        })
    }

    /// `filter` is as in a [`LinkQuery`](crate::LinkQuery).
    pub fn nodes(&self, filter: &str) -> Result<NodeList, Refusal> {
        let topology = self.topology();
        let (typed, filter) = (filter.trim().to_lowercase(), Filter::new(filter, topology)?);
        let has_lid = |port: PortId| {
            typed
                .parse()
                .ok()
                .filter(|_| !typed.starts_with('0'))
                .is_some_and(|lid| topology.port(port).lid == Some(Lid(lid)))
        };
        let all = (0..).map(NodeId).take(topology.node_slots()).map(|id| (id, topology.node(id)));
        let mut found = Vec::from_iter(all.filter(|(_, node)| {
            node.ports().any(|port| filter.matches(topology, port) || has_lid(port))
        }));
        found.sort_by_cached_key(|&(_, node)| {
            let label = topology.label(node).to_lowercase();
            let is_it = label == typed
                || node.host_name().is_some_and(|it| it.eq_ignore_ascii_case(&typed))
                || node.ports().any(has_lid);
            (!is_it, !label.starts_with(&typed), node.kind, label, node.guid)
        });
        let nodes = found.iter().take(NODES_FOUND).map(|(id, _)| self.node_row(*id)).collect();
        Ok(NodeList { head: self.head(), total: found.len(), nodes })
    }

    /// By its GUID, one that has left the fabric is found too.
    pub(crate) fn node_named(&self, target: &str) -> Result<NodeId, Refusal> {
        let topology = self.topology();
        let guid = if target.starts_with("0x") { target.parse().ok() } else { None };
        let ports = match guid.and_then(|guid| topology.find_port(PortKey { guid, port: 1 })) {
            Some(port) => vec![port],
            None => Selector::new(topology)
                .select(target)
                .map_err(|error| Refusal::Missing(error.to_string()))?,
        };
        let mut nodes = ports.iter().map(|port| topology.port(*port).node);
        nodes.next().filter(|first| nodes.all(|node| node == *first)).ok_or_else(|| {
            Refusal::Invalid(format!("{:?} is not one node; give its GUID", excerpt(target)))
        })
    }

    pub(crate) fn node_row(&self, id: NodeId) -> NodeRow {
        let (topology, node) = (self.topology(), self.topology().node(id));
        NodeRow {
            guid: node.guid,
            name: node.name().map(str::to_owned),
            label: topology.label(node),
            kind: node.kind.name().to_owned(),
            lid: node.ports().find_map(|port| topology.port(port).lid).map(|lid| lid.0),
            host: node.host_name().map(str::to_owned),
            is_gone: !node.present,
        }
    }
}
