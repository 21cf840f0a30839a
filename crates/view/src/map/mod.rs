//! The fabric as blocks in tiers. Hosts are folded into their switch, and in a large fabric switches
//! into pods.

mod layout;
mod mark;
mod missing;
mod tiers;

use std::collections::{BTreeMap, HashSet};

use fabwatch_health::scores::Link;
use fabwatch_model::{Guid, Hosts, Node, PortId, PortKey, host_list};
use serde::{Deserialize, Serialize};

pub(crate) use self::layout::Layout;
pub use self::mark::Mark;
use self::mark::Marker;
use crate::filter::Filter;
use crate::{FindingRow, Head, Refusal, SweepView};

/// A longer host list is no help as a block's label.
const LABEL_CHARACTERS: usize = 28;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MapQuery {
    /// A node. A folded map then shows the switches of its fold, and the folds that they reach.
    pub open: Option<String>,
    /// These two choose links, as in a [`LinkQuery`](crate::LinkQuery).
    pub filter: Option<String>,
    pub job: Option<String>,
    /// The id of the finding that is lit. If it, or what `filter` chooses, is outside `open`, its fold opens instead.
    pub finding: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Map {
    #[serde(flatten)]
    pub head: Head,
    pub findings: Vec<FindingRow>,
    pub folds: Vec<MapFold>,
    /// The place in `folds` of the one that is open.
    pub open: Option<usize>,
    /// How many links of the whole fabric the query chose, if it asks for any.
    pub chosen: Option<usize>,
    /// Those of one tier are in order from left to right.
    pub blocks: Vec<Block>,
    pub bundles: Vec<Bundle>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MapFold {
    /// `pod`, `plane` or `group`.
    pub kind: String,
    pub number: usize,
    /// Of its first switch, which will do for [`MapQuery::open`].
    pub guid: Guid,
}

/// One switch with its hosts as cells, or a fold's switches of one tier with each as a cell.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub label: String,
    /// `None` if it is folded.
    pub guid: Option<Guid>,
    pub tier: usize,
    pub fold: Option<usize>,
    pub hosts: usize,
    /// It stands for a switch that a finding says is missing.
    #[serde(default)]
    pub missing: bool,
    /// For a missing leaf, the place of the block beside which it belongs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
    #[serde(flatten)]
    pub mark: Mark,
    pub cells: Vec<Cell>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub label: String,
    /// The switch's, and for a host the port of it that the host is on.
    pub guid: Guid,
    pub port: Option<u8>,
    #[serde(flatten)]
    pub mark: Mark,
}

/// All links between two blocks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub blocks: [usize; 2],
    /// One end of the link that most deserves a look.
    pub guid: Guid,
    pub port: u8,
    #[serde(flatten)]
    pub mark: Mark,
}

impl SweepView {
    pub fn map(&self, query: &MapQuery) -> Result<Map, Refusal> {
        let topology = self.topology();
        let layout = self.layout.get_or_init(|| Layout::new(topology, self.all_links()));
        let hub_at = |port: PortId| layout.graph.hub_of[topology.port(port).node.index()];
        let open = query.open.as_ref().map(|name| self.node_named(name)).transpose()?;
        let open = open.filter(|_| layout.is_folded).and_then(|node| {
            let ends = topology.node(node).ports().flat_map(|port| Link::at(topology, port).ends());
            ends.filter_map(hub_at).map(|hub| layout.fold_of[hub]).next()
        });
        let filter = query.filter.as_ref().map(|text| Filter::new(text, topology)).transpose()?;
        let lit =
            self.findings().all.iter().find(|it| Some(&it.record.id) == query.finding.as_ref());
        let lit_ports = match (lit, &filter) {
            _ if open.is_none() => Vec::new(),
            (Some(finding), _) => finding.ports.clone(),
            (_, Some(filter)) => topology
                .ports()
                .map(|(id, _)| id)
                .filter(|it| filter.matches(topology, *it))
                .collect(),
            _ => Vec::new(),
        };
        // What is lit must not lie hidden behind another fold that is open.
        let ends = lit_ports.iter().flat_map(|port| Link::at(topology, *port).ends());
        let lit_folds = Vec::from_iter(ends.filter_map(hub_at).map(|hub| layout.fold_of[hub]));
        let open = open.map(|open| {
            if lit_folds.contains(&open) {
                open
            } else {
                lit_folds.first().copied().unwrap_or(open)
            }
        });
        let is_open = |hub: usize| !layout.is_folded || open == Some(layout.fold_of[hub]);
        let is_drawn = |ends: &[usize]| open.is_none() || ends.iter().any(|hub| is_open(*hub));
        let (mut blocks, places) = self.blocks(layout, is_open, |hub| {
            is_drawn(&[hub]) || is_drawn(&layout.graph.neighbours[hub])
        });

        let job = query.job.as_ref().map(|id| self.job_ports(id)).transpose()?;
        let mut chosen = (filter.is_some() || job.is_some()).then_some(0);
        let scores = self.scores(None);
        let marker = Marker::new(&self.snapshot, &scores, &self.findings().all);
        let mut of_hubs = vec![Mark::default(); places.len()];
        let mut bundles: BTreeMap<[usize; 2], (Mark, Mark, PortId)> = BTreeMap::new();
        for link in self.all_links().iter().copied() {
            let is_chosen = chosen.is_some()
                && filter
                    .as_ref()
                    .is_none_or(|it| link.ends().any(|end| it.matches(topology, end)))
                && job.as_ref().is_none_or(|job| link.ends().any(|end| job.contains(&end)));
            chosen = chosen.map(|count| count + usize::from(is_chosen));
            let mark = marker.link(link, is_chosen);
            let mut hubs = link.ends().filter_map(|end| Some((end, hub_at(end)?)));
            let Some((port, hub)) = hubs.next() else { continue };
            of_hubs[hub].add(&mark);
            match (hubs.next(), places[hub]) {
                (Some((_, other)), place) => {
                    if other != hub {
                        of_hubs[other].add(&mark);
                    }
                    let ends =
                        if is_drawn(&[hub, other]) { place.zip(places[other]) } else { None };
                    let Some((a, b)) = ends.filter(|(a, b)| a != b) else { continue };
                    let new = || (Mark::default(), mark.clone(), port);
                    let (all, best, end) = bundles.entry([a.min(b), a.max(b)]).or_insert_with(new);
                    all.add(&mark);
                    if mark.interest() > best.interest() {
                        *best = mark;
                        *end = port;
                    }
                }
                (None, Some(place)) if is_open(hub) => {
                    blocks[place].cells.extend(self.host_cell(port, mark));
                }
                (None, _) => {}
            }
        }
        for (hub, mut mark) in of_hubs.into_iter().enumerate() {
            let (Some(place), node) = (places[hub], topology.node(layout.graph.hubs[hub])) else {
                continue;
            };
            for it in node.ports().filter_map(|port| marker.findings(port)) {
                mark.add(it);
            }
            blocks[place].mark.add(&mark);
            if !is_open(hub) {
                let cell = Cell { label: topology.label(node), guid: node.guid, port: None, mark };
                blocks[place].cells.push(cell);
            }
        }
        let bundle = |(blocks, (mark, _, end))| {
            let PortKey { guid, port } = topology.key_of(end);
            Bundle { blocks, guid, port, mark }
        };
        let folds = layout.folds.iter().map_while(|fold| {
            let guid = topology.node(layout.graph.hubs[fold.hubs[0]]).guid;
            Some(MapFold { kind: fold.kind?.to_owned(), number: fold.number, guid })
        });
        let mut bundles = Vec::from_iter(bundles.into_iter().map(bundle));
        self.draw_missing(
            (&mut blocks, &mut bundles),
            |port| places[hub_at(port)?],
            !layout.is_folded,
        );
        Ok(Map {
            head: self.head(),
            findings: self.findings().for_map(topology, query.finding.as_deref()),
            folds: folds.collect(),
            open,
            chosen,
            blocks,
            bundles,
        })
    }

    /// A machine with an adapter on several of them counts once.
    fn machines_on<'n>(&self, switches: impl Iterator<Item = &'n Node>) -> usize {
        let topology = self.topology();
        let ports = switches.flat_map(Node::external_ports);
        let far_ends = ports.filter_map(|port| Link::at(topology, port).far);
        let names = far_ends.filter_map(|far| topology.node_of(far).host_name());
        names.map(Hosts::key).collect::<HashSet<_>>().len()
    }

    /// The blocks with nothing in them yet, and each hub's place among them.
    fn blocks(
        &self,
        layout: &Layout,
        is_open: impl Fn(usize) -> bool,
        is_shown: impl Fn(usize) -> bool,
    ) -> (Vec<Block>, Vec<Option<usize>>) {
        let (mut blocks, mut places) = (Vec::new(), vec![None; layout.tiers.len()]);
        let node = |hub: usize| self.topology().node(layout.graph.hubs[hub]);
        for (index, fold) in layout.folds.iter().enumerate() {
            let mut hubs = fold.hubs.clone();
            hubs.sort_by_key(|hub| layout.tiers[*hub]);
            let are_one =
                |a: &usize, b: &usize| !is_open(*a) && layout.tiers[*a] == layout.tiers[*b];
            for hubs in hubs.chunk_by(are_one).filter(|hubs| hubs.iter().any(|hub| is_shown(*hub)))
            {
                for hub in hubs.iter() {
                    places[*hub] = Some(blocks.len());
                }
                blocks.push(Block {
                    label: joint_label(&Vec::from_iter(
                        hubs.iter().map(|hub| self.topology().label(node(*hub))),
                    )),
                    guid: is_open(hubs[0]).then(|| node(hubs[0]).guid),
                    tier: layout.tiers[hubs[0]],
                    fold: fold.kind.map(|_| index),
                    hosts: self.machines_on(hubs.iter().map(|hub| node(*hub))),
                    missing: false,
                    after: None,
                    mark: Mark::default(),
                    cells: Vec::new(),
                });
            }
        }
        (blocks, places)
    }

    /// A switch's own aggregation node gets none while it is well.
    fn host_cell(&self, port: PortId, mark: Mark) -> Option<Cell> {
        let topology = self.topology();
        let host = Link::at(topology, port).far.map(|far| topology.node_of(far));
        let PortKey { guid, port: number } = topology.key_of(port);
        let label =
            host.map_or("a node that does not answer".to_owned(), |host| topology.label(host));
        let is_hidden = host.is_some_and(|it| it.is_aggregation_node()) && mark.named_by.is_empty();
        (!is_hidden).then_some(Cell { label, guid, port: Some(number), mark })
    }
}

/// `leaf[001-018]`, or where the names are no short range, `rack1-top +17`.
fn joint_label(labels: &[String]) -> String {
    let [first, rest @ ..] = labels else { return String::new() };
    if rest.is_empty() {
        return first.clone();
    }
    Some(host_list::compress(labels.iter().map(String::as_str)))
        .filter(|list| list.chars().count() <= LABEL_CHARACTERS && list.contains(['[', ',']))
        .unwrap_or_else(|| format!("{first} +{}", rest.len()))
}
