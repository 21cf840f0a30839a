//! Hosts against rails, in the groups that share their leaves.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fabwatch_health::scores::Link;
use fabwatch_model::text::excerpt;
use fabwatch_model::{
    FindingKind, Hosts, NodeId, Observation, PortId, Severity, Verdict, host_list,
};
use serde::Serialize;

use crate::{Head, HostVerdict, SweepView};

#[derive(Debug, Clone, Serialize)]
pub struct RailPage {
    #[serde(flatten)]
    pub head: Head,
    pub groups: Vec<RailGroup>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RailGroup {
    /// The start of the list of its hosts.
    pub label: String,
    pub rails: Vec<Rail>,
    pub hosts: Vec<RailHost>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rail {
    pub name: String,
    /// The switch that most of its adapters are on.
    pub leaf: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RailHost {
    pub name: String,
    pub status: Verdict,
    pub reason: String,
    /// A letter for each rail: `o` ok, `w` warning, `c` critical, `d` down, `m` missing, `-` none is expected.
    pub cells: String,
}

/// An adapter's port, or `None` for one that a finding says is missing.
type Cells<'a> = BTreeMap<(usize, &'a str), Option<PortId>>;

impl SweepView {
    pub fn rails(&self) -> RailPage {
        let (topology, hosts) = (self.topology(), Hosts::new(self.topology()));
        // The rails' names stand for the host's model, so that storage is not lined up with GPU hosts.
        let mut groups: Vec<Vec<(&HostVerdict, Cells<'_>)>> = Vec::new();
        let mut group_on: HashMap<(NodeId, &str), usize> = HashMap::new();
        for verdict in self.host_verdicts().values() {
            let mut cells = Cells::new();
            for rail in
                verdict.findings.iter().filter(|it| it.kind != FindingKind::Miscabled).flat_map(
                    |it| match &it.evidence.observed {
                        Observation::Design(design) => &design.rails[..],
                        _ => &[],
                    },
                )
            {
                cells.insert((rail.len(), rail), None);
            }
            for port in hosts.ports(&verdict.name) {
                let rail = topology.node_of(port).rail().unwrap_or("adapter");
                let cell = cells.entry((rail.len(), rail)).or_default();
                // A port that is at fault stands for its whole adapter.
                if cell.is_none_or(|known| self.letter(known) == 'o') {
                    *cell = Some(port);
                }
            }
            let places = Vec::from_iter(
                cells.iter().filter_map(|((_, rail), port)| Some((self.leaf_of((*port)?)?, *rail))),
            );
            let known = commonest(places.iter().filter_map(|place| group_on.get(place).copied()));
            let group = known.unwrap_or(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push((verdict, cells));
            for place in places {
                group_on.entry(place).or_insert(group);
            }
        }
        let mut groups = Vec::from_iter(groups.iter().map(|members| self.rail_group(members)));
        groups.sort_by_key(|group| std::cmp::Reverse(group.rails.len()));
        RailPage { head: self.head(), groups }
    }

    fn rail_group(&self, members: &[(&HostVerdict, Cells<'_>)]) -> RailGroup {
        let keys = BTreeSet::from_iter(members.iter().flat_map(|(_, cells)| cells.keys().copied()));
        let rail = |key: &(usize, &str)| {
            let leaf = commonest(
                members.iter().filter_map(|(_, cells)| self.leaf_of((*cells.get(key)?)?)),
            );
            Rail {
                name: key.1.to_owned(),
                leaf: leaf.map(|it| self.topology().label(self.topology().node(it))),
            }
        };
        let host = |(verdict, cells): &(&HostVerdict, Cells<'_>)| RailHost {
            name: verdict.name.clone(),
            status: verdict.status,
            reason: verdict.reason.clone(),
            cells: keys
                .iter()
                .map(|key| {
                    cells.get(key).map_or('-', |port| port.map_or('m', |port| self.letter(port)))
                })
                .collect(),
        };
        RailGroup {
            label: excerpt(&host_list::compress(
                members.iter().map(|(verdict, _)| verdict.name.as_str()),
            )),
            rails: keys.iter().map(rail).collect(),
            hosts: members.iter().map(host).collect(),
        }
    }

    fn leaf_of(&self, port: PortId) -> Option<NodeId> {
        Some(self.topology().port(self.topology().port(port).far()?).node)
    }

    fn letter(&self, port: PortId) -> char {
        match self.findings().severity_at(Link::at(self.topology(), port).ends()) {
            _ if !self.topology().port(port).is_linked() => 'd',
            Some(Severity::Critical) => 'c',
            Some(Severity::Warning) => 'w',
            None => 'o',
        }
    }
}

fn commonest<T: Ord + Copy>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable();
    items.chunk_by(PartialEq::eq).max_by_key(|same| same.len()).map(|same| same[0])
}
