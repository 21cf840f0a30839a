//! One link, as every view shows it.

use std::collections::BTreeMap;

use fabwatch_health::scores::{Category, Link, PortScore, Scores, SortKey, VlSet};
use fabwatch_model::{Guid, LinkState, PortId, Technology, Topology};
use serde::{Deserialize, Serialize};

use crate::SweepView;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkRow {
    /// The end that ranks it.
    pub a: LinkEnd,
    pub b: Option<LinkEnd>,
    /// `active`, `not_active` or `down`.
    pub state: String,
    /// Such as `4xEDR`.
    pub rate: Option<String>,
    pub gbps: Option<f64>,
    /// Of the worst finding that names one of its ends.
    pub severity: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortLabel {
    pub guid: Guid,
    pub port: u8,
    pub name: Option<String>,
    /// What people call the node: its short name, or its GUID.
    pub label: String,
    pub kind: String,
    pub panel: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinkEnd {
    #[serde(flatten)]
    pub place: PortLabel,
    pub lid: Option<u32>,
    pub status: String,
    pub reason: Option<String>,
    pub cleared: bool,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A [`PortScore`]'s. Traffic is what the port sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub utilization: Option<f64>,
    pub stall: Option<f64>,
    pub discards: Option<f64>,
    pub bytes_per_second: Option<f64>,
    pub packets_per_second: Option<f64>,
    pub errors_per_second: Option<f64>,
    /// A category that the technology lacks is absent.
    pub scores: BTreeMap<Category, Option<u32>>,
}

impl PortLabel {
    pub fn of(topology: &Topology, port: PortId) -> Self {
        let node = topology.node_of(port);
        Self {
            guid: node.guid,
            port: topology.port(port).number,
            name: node.name().map(str::to_owned),
            label: topology.label(node),
            kind: node.kind.name().to_owned(),
            panel: topology.panel_label(port).map(|panel| panel.to_string()),
        }
    }

    /// What asks for its link's page.
    pub fn target(&self) -> String {
        format!("{}:{}", self.guid, self.port)
    }
}

impl Figures {
    pub(crate) fn of(score: &PortScore, technology: Technology, vls: Option<VlSet>) -> Self {
        let categories = Category::ALL.into_iter().filter(|it| it.applies(technology, vls));
        Self {
            utilization: score.utilization,
            stall: score.stall,
            discards: score.discards,
            bytes_per_second: score.bytes,
            packets_per_second: score.packets,
            errors_per_second: score.errors,
            scores: categories.map(|category| (category, score.category(category))).collect(),
        }
    }

    pub fn get(&self, key: SortKey) -> Option<f64> {
        match key {
            SortKey::Utilization | SortKey::Idle => self.utilization,
            SortKey::Packets => self.packets_per_second,
            SortKey::Stall => self.stall,
            SortKey::Errors => self.errors_per_second,
            SortKey::Discards => self.discards,
            SortKey::Category(category) => self.scores.get(&category)?.map(f64::from),
            SortKey::Name => None,
        }
    }
}

impl LinkRow {
    pub fn ends(&self) -> impl Iterator<Item = &LinkEnd> {
        [&self.a].into_iter().chain(&self.b)
    }
}

impl SweepView {
    pub(crate) fn row(&self, link: Link, scores: &Scores) -> LinkRow {
        let topology = self.topology();
        let end = |port: PortId| {
            let score = scores.port(port);
            LinkEnd {
                place: PortLabel::of(topology, port),
                lid: topology.lid_of(port).map(|lid| lid.0),
                status: score.status.name().to_owned(),
                reason: score.status.reason().map(str::to_owned),
                cleared: score.was_cleared,
                figures: Figures::of(score, topology.technology, scores.vls()),
            }
        };
        let near = topology.port(link.near);
        let rate = if near.is_linked() { topology.usable_rate(link.near) } else { None };
        let state = match near.state {
            _ if !near.is_linked() => "down",
            None | Some(LinkState::Active) => "active",
            Some(_) => "not_active",
        };
        LinkRow {
            a: end(link.near),
            b: link.far.map(end),
            state: state.to_owned(),
            rate: rate.map(|rate| rate.to_string()),
            gbps: rate.map(|rate| rate.gbps()),
            severity: self.findings().severity_at(link.ends()).map(|it| it.name().to_owned()),
        }
    }
}
