//! Links in the order of one figure.

use std::str::FromStr;

use fabwatch_model::text::excerpt;
use fabwatch_model::{PortId, Topology};
use serde::{Deserialize, Serialize};

use super::{Category, PortScore, Scores};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum SortKey {
    #[default]
    Utilization,
    /// Utilization from the lowest up, by the quieter end.
    Idle,
    Packets,
    Stall,
    Errors,
    Discards,
    Category(Category),
    Name,
}

impl SortKey {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Utilization, Self::Idle, Self::Packets, Self::Stall, Self::Errors, Self::Discards]
            .into_iter()
            .chain(Category::ALL.map(Self::Category))
            .chain([Self::Name])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utilization => "utilization",
            Self::Idle => "idle",
            Self::Packets => "packets",
            Self::Stall => "stall",
            Self::Errors => "errors",
            Self::Discards => "discards",
            Self::Category(category) => category.name(),
            Self::Name => "name",
        }
    }

    pub fn of(self, score: &PortScore) -> Option<f64> {
        match self {
            Self::Utilization | Self::Idle => score.utilization,
            Self::Packets => score.packets,
            Self::Stall => score.stall,
            Self::Errors => score.errors,
            Self::Discards => score.discards,
            Self::Category(category) => score.category(category).map(f64::from),
            Self::Name => None,
        }
    }
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.to_ascii_lowercase().replace('-', "_");
        Self::all().find(|key| key.name() == name).ok_or_else(|| {
            let known = Vec::from_iter(Self::all().map(Self::name)).join(", ");
            format!("links cannot be sorted by {:?}; give one of {known}", excerpt(text))
        })
    }
}

impl From<SortKey> for &str {
    fn from(key: SortKey) -> Self {
        key.name()
    }
}

impl TryFrom<String> for SortKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A cable that is up, or that went down while watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link {
    pub near: PortId,
    /// `None` if nothing there says who it is.
    pub far: Option<PortId>,
}

impl Link {
    pub fn at(topology: &Topology, near: PortId) -> Self {
        let port = topology.port(near);
        Self { near, far: port.peer.or(port.last_peer.filter(|_| !port.far_end_silent)) }
    }

    pub fn ends(self) -> impl Iterator<Item = PortId> {
        [self.near].into_iter().chain(self.far)
    }
}

/// Each link once, in the order of their names.
pub fn links(topology: &Topology) -> Vec<Link> {
    let mut is_listed = vec![false; topology.port_slots()];
    let nodes = topology.sorted_nodes().into_iter();
    let link = |near: PortId| {
        let link = Link::at(topology, near);
        let is_known = link
            .far
            .is_some_and(|far| is_listed[far.index()] && Link::at(topology, far).far == Some(near));
        is_listed[near.index()] = true;
        (!is_known && (link.far.is_some() || topology.port(near).is_linked())).then_some(link)
    };
    nodes.flat_map(|node| topology.node(node).external_ports()).filter_map(link).collect()
}

impl Scores {
    /// Worst first, each with the end that ranks it as `near`. Equals keep their order, and links
    /// with neither end known come last.
    pub fn rank(&self, links: impl IntoIterator<Item = Link>, key: SortKey) -> Vec<Link> {
        let sign = if key == SortKey::Idle { -1.0 } else { 1.0 };
        let value = |port| key.of(self.port(port)).map_or(f64::NEG_INFINITY, |it| sign * it);
        let turned = |link: Link| match link.far {
            Some(far) if value(far) > value(link.near) => {
                (value(far), Link { near: far, far: Some(link.near) })
            }
            _ => (value(link.near), link),
        };
        let mut ranked = Vec::from_iter(links.into_iter().map(turned));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, link)| link).collect()
    }
}
