//! Holds each host's adapters against those of its like. The hosts on one set of leaves are a rack.

use std::collections::BTreeMap;

use fabwatch_model::{Host, Hosts, NodeId, PortId, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

use super::moves::Move;
use super::usual::{FEWEST_PEERS, commonest, is_most, stem};
use super::wiring::{Wiring, far_end};

/// This many hosts that agree outvote one that does not.
const FEWEST_AGREEING: usize = FEWEST_PEERS - 1;
/// Among so many hosts of one name, a few with half the links are not another kind of host.
const FEWEST_UNIFORM: usize = 32;
/// Hosts with more links than this are many machines that were given one name.
const MOST_LINKS: usize = 128;

/// Where one link of a host belongs.
#[derive(Debug, Clone)]
pub(super) struct Place {
    /// As in `mlx5_3`, or `mlx5_0 port 2`.
    pub(super) rail: Option<String>,
    pub(super) leaf: NodeId,
    pub(super) port: Option<PortId>,
}

/// A host with fewer links than others on its leaves.
#[derive(Debug, Clone)]
pub(super) struct ShortHost {
    pub(super) name: String,
    pub(super) links: usize,
    pub(super) places: Vec<Place>,
    /// False if it may be another kind of host, unless its ports show that they had a link.
    pub(super) is_certain: bool,
}

/// A rack whose hosts are on fewer leaves than their like in other racks.
#[derive(Debug, Clone)]
pub(super) struct ShortRack {
    pub(super) hosts: Vec<String>,
    pub(super) leaves: Vec<NodeId>,
    pub(super) links: usize,
    pub(super) usual_links: usize,
    pub(super) rails: Vec<String>,
    /// False if it may be another kind of rack, unless the spines show that a leaf is missing.
    pub(super) is_certain: bool,
}

#[derive(Debug, Default)]
pub(super) struct Racks {
    pub(super) short_hosts: Vec<ShortHost>,
    pub(super) short_racks: Vec<ShortRack>,
    /// Those with 3, 6 or 7 links for a host, and none with more. If a rail is dead on every host,
    /// no rack is left to show the usual number.
    pub(super) uneven_racks: Vec<ShortRack>,
    /// Of each host that has any.
    pub(super) moves: Vec<Vec<Move>>,
    /// For a leaf of a rack in which a host has one port number on every leaf: the rack's first leaf.
    pub(super) aligned: FxHashMap<NodeId, NodeId>,
    /// Adapters that could not be judged, since their names tell no host.
    pub(super) unnamed: usize,
    /// Some hosts with several links agree on where those lead.
    pub(super) has_pattern: bool,
}

/// An adapter's name in its host, and the number of its port.
type Rail<'a> = (Option<&'a str>, u8);

struct Attachment<'a> {
    rail: Rail<'a>,
    adapter: PortId,
    port: PortId,
    leaf: NodeId,
}

struct Machine<'a> {
    name: &'a str,
    stem: String,
    links: Vec<Attachment<'a>>,
}

impl<'a> Machine<'a> {
    fn new(topology: &Topology, host: &Host<'a>) -> Option<Self> {
        let mut links = Vec::new();
        for adapter in &host.adapters {
            for own in topology.node(adapter.node).external_ports() {
                if let Some(port) = far_end(topology, own)
                    && topology.node_of(port).is_switch()
                {
                    let rail = (adapter.rail, topology.port(own).number);
                    links.push(Attachment {
                        rail,
                        adapter: own,
                        port,
                        leaf: topology.port(port).node,
                    });
                }
            }
        }
        (!links.is_empty()).then(|| Self { name: host.name, stem: stem(host.name), links })
    }

    fn layout(&self) -> Vec<(Rail<'a>, NodeId)> {
        self.links.iter().map(|link| (link.rail, link.leaf)).collect()
    }

    /// The port number that it has on most of its leaves.
    fn port_number(&self, topology: &Topology) -> Option<u8> {
        let (number, count) =
            commonest(self.links.iter().map(|link| topology.port(link.port).number))?;
        (2 * count > self.links.len()).then_some(number)
    }
}

struct Rack<'a> {
    /// In rising order, and once for each link of a host.
    leaves: Vec<NodeId>,
    hosts: Vec<Machine<'a>>,
    /// The commonest assignment of rails to leaves, and how many hosts have it.
    layout: Vec<(Rail<'a>, NodeId)>,
    agreeing: usize,
    /// What more than half of its hosts are called.
    stem: Option<String>,
    is_aligned: bool,
}

impl<'a> Rack<'a> {
    fn new(topology: &Topology, leaves: Vec<NodeId>, hosts: Vec<Machine<'a>>) -> Self {
        let (layout, agreeing) = commonest(hosts.iter().map(Machine::layout)).unwrap_or_default();
        let stem = commonest(hosts.iter().map(|host| host.stem.as_str()))
            .filter(|(_, count)| 2 * count > hosts.len())
            .map(|(stem, _)| stem.to_owned());
        let aligned = hosts.iter().filter(|host| host.port_number(topology).is_some()).count();
        let is_aligned = leaves.len() > 1 && is_most(aligned, hosts.len());
        Self { leaves, hosts, layout, agreeing, stem, is_aligned }
    }

    fn has_firm_layout(&self) -> bool {
        self.agreeing >= FEWEST_AGREEING && 3 * self.agreeing >= 2 * self.hosts.len()
    }

    /// Hosts are built with 2, 4, 8 or 16 rails.
    fn with_uneven_links(&self) -> Option<ShortRack> {
        let (links, leaves) = (self.leaves.len(), self.distinct_leaves());
        let is_uneven = !links.is_power_of_two() && leaves.len() > 1 && self.has_firm_layout();
        is_uneven.then(|| ShortRack {
            hosts: self.hosts.iter().map(|host| host.name.to_owned()).collect(),
            leaves,
            links,
            usual_links: links.next_power_of_two(),
            rails: Vec::new(),
            is_certain: false,
        })
    }

    fn distinct_leaves(&self) -> Vec<NodeId> {
        let mut leaves = self.leaves.clone();
        leaves.dedup();
        leaves
    }

    /// Its leaves that `other` lacks, or has fewer links to.
    fn leaves_beyond(&self, other: &Self) -> Vec<NodeId> {
        let mut beyond = self.leaves.clone();
        for leaf in &other.leaves {
            if let Ok(index) = beyond.binary_search(leaf) {
                beyond.remove(index);
            }
        }
        beyond
    }

    fn shared(&self, other: &Self) -> usize {
        self.leaves.len() - self.leaves_beyond(other).len()
    }

    /// The one leaf that its hosts have that rail on.
    fn home(&self, rail: Rail<'_>) -> Option<NodeId> {
        let mut homes = self.layout.iter().filter(|(it, _)| *it == rail).map(|(_, leaf)| *leaf);
        homes.next().filter(|first| rail.0.is_some() && homes.all(|leaf| leaf == *first))
    }

    /// Login and storage nodes have other names, and far fewer adapters.
    fn is_like(&self, host: &Machine<'_>) -> bool {
        match &self.stem {
            Some(stem) => *stem == host.stem,
            None => 2 * host.links.len() > self.leaves.len(),
        }
    }

    fn name_of(&self, (name, port): Rail<'_>) -> Option<String> {
        let has_several_ports = self.layout.iter().any(|(it, _)| it.0 == name && it.1 != port);
        Some(if has_several_ports { format!("{} port {port}", name?) } else { name?.to_owned() })
    }
}

pub(super) fn compare(topology: &Topology, wiring: &Wiring) -> Racks {
    let hosts = Hosts::new(topology);
    let mut machines = Vec::from_iter(hosts.iter().filter_map(|host| Machine::new(topology, host)));
    machines.retain(|machine| machine.links.len() <= MOST_LINKS);
    if machines.iter().all(|machine| machine.links.len() == 1) {
        let unnamed = if machines.is_empty() { hosts.unnamed() } else { 0 };
        return Racks { unnamed, ..Racks::default() };
    }
    let survey = Survey::new(topology, wiring, machines);
    let mut found = Racks { unnamed: hosts.unnamed(), ..Racks::default() };
    for rack in &survey.racks {
        let near = survey.near(rack);
        let fuller = near.iter().filter(|it| {
            it.leaves.len() > rack.leaves.len() && it.shared(rack) == rack.leaves.len()
        });
        match fuller.max_by_key(|it| it.hosts.len()) {
            Some(model) => {
                let hosts = rack.hosts.iter();
                found
                    .short_hosts
                    .extend(hosts.filter_map(|host| survey.short_host(host, rack, model)));
            }
            None => match survey.short_rack(rack) {
                Some(short) => found.short_racks.push(short),
                None => found.uneven_racks.extend(rack.with_uneven_links()),
            },
        }
        let is_model = |it: &&&Rack<'_>| {
            it.has_firm_layout()
                && (2 * it.shared(rack) > it.leaves.len() || it.leaves.len() == rack.leaves.len())
        };
        if let Some(model) =
            near.iter().filter(is_model).max_by_key(|it| (it.shared(rack), it.hosts.len()))
        {
            let moves = rack.hosts.iter().map(|host| survey.misplaced(host, rack, model));
            found.moves.extend(moves.filter(|moves| !moves.is_empty()));
        }
        found.has_pattern |= rack.leaves.len() > 1 && rack.has_firm_layout();
        if rack.is_aligned && rack.hosts.len() >= FEWEST_AGREEING {
            for leaf in &rack.leaves {
                found.aligned.entry(*leaf).or_insert(rack.leaves[0]);
            }
        }
    }
    found
}

struct Survey<'a> {
    topology: &'a Topology,
    wiring: &'a Wiring,
    /// The largest first.
    racks: Vec<Rack<'a>>,
    /// The racks on each leaf whose hosts have several links.
    on_leaf: FxHashMap<NodeId, Vec<usize>>,
    /// By stem: the number of links that two fifths of those hosts reach, and racks that have it.
    full: FxHashMap<String, (usize, Vec<usize>)>,
    /// The stems of which hardly any host has fewer links than that.
    uniform: FxHashSet<String>,
    /// The most adapters on one leaf on which none has a host's name.
    largest_unnamed_leaf: usize,
}

impl<'a> Survey<'a> {
    fn new(topology: &'a Topology, wiring: &'a Wiring, machines: Vec<Machine<'a>>) -> Self {
        let mut counts: FxHashMap<String, Vec<usize>> = FxHashMap::default();
        let mut by_leaves: BTreeMap<Vec<NodeId>, Vec<Machine<'a>>> = BTreeMap::new();
        for machine in machines {
            counts.entry(machine.stem.clone()).or_default().push(machine.links.len());
            let mut leaves = Vec::from_iter(machine.links.iter().map(|link| link.leaf));
            leaves.sort_unstable();
            by_leaves.entry(leaves).or_default().push(machine);
        }
        let mut racks = Vec::from_iter(
            by_leaves.into_iter().map(|(leaves, hosts)| Rack::new(topology, leaves, hosts)),
        );
        racks.sort_by_key(|rack| (std::cmp::Reverse(rack.hosts.len()), rack.hosts[0].name));
        let (mut full, mut uniform) = (FxHashMap::default(), FxHashSet::default());
        for (stem, mut counts) in counts {
            if counts.len() >= FEWEST_PEERS {
                counts.sort_unstable_by(|a, b| b.cmp(a));
                let usual = counts[2 * counts.len() / 5];
                if counts.len() >= FEWEST_UNIFORM && counts[7 * counts.len() / 8] >= usual {
                    uniform.insert(stem.clone());
                }
                full.insert(stem, (usual, Vec::new()));
            }
        }
        let mut on_leaf: FxHashMap<NodeId, Vec<usize>> = FxHashMap::default();
        let mut namings = FxHashSet::default();
        for (index, rack) in racks.iter().enumerate().filter(|(_, rack)| rack.leaves.len() > 1) {
            for leaf in rack.distinct_leaves() {
                on_leaf.entry(leaf).or_default().push(index);
            }
            let rails = Vec::from_iter(rack.layout.iter().map(|(rail, _)| *rail));
            if let Some((links, models)) = rack.stem.as_ref().and_then(|stem| full.get_mut(stem))
                && *links == rack.leaves.len()
                && rack.hosts.len() >= FEWEST_AGREEING
                && namings.insert((rack.stem.clone(), rails))
            {
                models.push(index);
            }
        }
        let mut survey =
            Self { topology, wiring, racks, on_leaf, full, uniform, largest_unnamed_leaf: 0 };
        for id in &wiring.switches {
            let adapters = wiring.chip(*id).adapters.len();
            if adapters > survey.largest_unnamed_leaf && survey.unnamed_on(*id) == adapters {
                survey.largest_unnamed_leaf = adapters;
            }
        }
        survey
    }

    /// The racks that share one of its first leaves. More than one is asked, as one may be wrong.
    fn near(&self, rack: &Rack<'_>) -> Vec<&Rack<'a>> {
        let leaves = rack.distinct_leaves();
        let lists = leaves.iter().take(FEWEST_AGREEING).filter_map(|leaf| self.on_leaf.get(leaf));
        let mut indexes = Vec::from_iter(lists.flatten().copied());
        indexes.sort_unstable();
        indexes.dedup();
        indexes.into_iter().map(|index| &self.racks[index]).collect()
    }

    fn unnamed_on(&self, leaf: NodeId) -> usize {
        let adapters = self.wiring.chip(leaf).adapters.iter();
        adapters.filter(|link| self.topology.node(link.far_node).host_name().is_none()).count()
    }

    /// Whether a host with so many links is of the kind that has `usual`, and lacks the rest.
    fn has_most_links(&self, stem: &str, links: usize, usual: usize) -> bool {
        2 * links > usual || (2 * links == usual && self.uniform.contains(stem))
    }

    fn short_host(
        &self,
        host: &Machine<'_>,
        own: &Rack<'_>,
        model: &Rack<'_>,
    ) -> Option<ShortHost> {
        if !model.is_like(host) {
            return None;
        }
        let has_its_names = host.links.iter().all(|link| model.home(link.rail).is_some());
        let mut layout = model.layout.clone();
        // A host whose adapter has died may have given that name to the next one.
        layout.sort_by_key(|(rail, _)| host.links.iter().any(|link| link.rail == *rail));
        let mut places = Vec::new();
        for leaf in model.leaves_beyond(own) {
            let (rail, _) = layout.remove(layout.iter().position(|(_, it)| *it == leaf)?);
            let port = self.usual_port(host, model, leaf);
            let empty = port.filter(|port| self.wiring.chip(leaf).empty.contains(port));
            if empty.is_some() || !self.may_be_there(host, leaf, port) {
                let rail = if has_its_names { model.name_of(rail) } else { None };
                places.push(Place { rail, leaf, port: empty });
            }
        }
        let agreeing = model.hosts.len();
        let is_certain = if self.has_most_links(&host.stem, host.links.len(), model.leaves.len()) {
            let full = self.full.get(&host.stem).map_or(0, |(links, _)| *links);
            agreeing >= own.hosts.len().max(FEWEST_AGREEING) || full >= model.leaves.len()
        } else {
            let is_hole = |place: &Place| {
                let last = self.wiring.chip(place.leaf).adapters.last().map(|link| link.port);
                place.port.is_some() && place.port < last
            };
            let alike = own.hosts.iter().filter(|it| it.stem == host.stem).count();
            agreeing >= FEWEST_AGREEING * alike && places.iter().all(is_hole)
        };
        let (name, links) = (host.name.to_owned(), host.links.len());
        (!places.is_empty()).then_some(ShortHost { name, links, places, is_certain })
    }

    /// The port with the number that it has on its other leaves, or the one hole among its own ports.
    fn usual_port(&self, host: &Machine<'_>, model: &Rack<'_>, leaf: NodeId) -> Option<PortId> {
        let own = host.links.iter().filter(|link| link.leaf == leaf).map(|link| link.port.0);
        let (Some(first), Some(last)) = (own.clone().min(), own.max()) else {
            let number = if model.is_aligned { host.port_number(self.topology) } else { None };
            return self.topology.node(leaf).port(number?);
        };
        let empty = &self.wiring.chip(leaf).empty;
        [first..=last, first.saturating_sub(1)..=last + 1].into_iter().find_map(|range| {
            let within = Vec::from_iter(empty.iter().filter(|port| range.contains(&port.0)));
            if let [only] = within[..] { Some(*only) } else { None }
        })
    }

    /// Whether its adapter may be on `leaf` all the same, silent or without the host's name.
    fn may_be_there(&self, host: &Machine<'_>, leaf: NodeId, usual_port: Option<PortId>) -> bool {
        let topology = self.topology;
        let is_silent = |port: PortId| topology.port(port).far_end_silent;
        let others = host.links.iter().filter(|link| link.leaf != leaf);
        let elsewhere = others.map(|link| self.unnamed_on(link.leaf)).min().unwrap_or(0);
        let occupant = usual_port.and_then(|port| far_end(topology, port));
        let has_unknown_occupant = occupant.is_some_and(|far| {
            let name = topology.node_of(far).host_name();
            name.is_none_or(|name| stem(name) != host.stem)
        });
        has_unknown_occupant
            || self.unnamed_on(leaf) > elsewhere
            || self.wiring.chip(leaf).empty.is_empty()
            || topology.node(leaf).external_ports().any(is_silent)
    }

    fn short_rack(&self, rack: &Rack<'_>) -> Option<ShortRack> {
        let (usual_links, models) = self.full.get(rack.stem.as_ref()?)?;
        let (links, leaves) = (rack.leaves.len(), rack.distinct_leaves());
        let mut models = Vec::from_iter(models.iter().map(|index| &self.racks[*index]));
        models.retain(|model| model.distinct_leaves().len() > leaves.len());
        if links >= *usual_links
            || rack.hosts.len() < FEWEST_AGREEING
            || models.is_empty()
            || self.wiring.has_blind_spot
        {
            return None;
        }
        let has_its_names =
            |model: &&&Rack<'_>| rack.layout.iter().all(|(rail, _)| model.home(*rail).is_some());
        let mut rails = Vec::new();
        if let Some(model) = models.iter().find(has_its_names) {
            let lacking = model.layout.iter().filter(|(rail, _)| rack.home(*rail).is_none());
            rails.extend(lacking.filter_map(|(rail, _)| model.name_of(*rail)));
        }
        Some(ShortRack {
            hosts: rack.hosts.iter().map(|host| host.name.to_owned()).collect(),
            leaves,
            links,
            usual_links: *usual_links,
            rails,
            is_certain: self.has_most_links(rack.stem.as_ref()?, links, *usual_links)
                && self.largest_unnamed_leaf < rack.hosts.len(),
        })
    }

    fn misplaced(&self, host: &Machine<'_>, own: &Rack<'_>, model: &Rack<'_>) -> Vec<Move> {
        let mut moves = Vec::new();
        if !model.is_like(host) || host.links.len() > model.leaves.len() {
            return moves;
        }
        // With an adapter gone, the names of the others may have shifted.
        let may_be_renumbered =
            own.leaves.len() < model.leaves.len() && model.shared(own) == own.leaves.len();
        for link in &host.links {
            // A host with other names for its adapters has another order of them too.
            let Some(home) = model.home(link.rail) else { return Vec::new() };
            if home != link.leaf {
                // The leaf of the same rail in the next rack is where a full leaf's hosts go.
                let racks = self.on_leaf.get(&link.leaf).into_iter().flatten();
                let mut firm =
                    racks.map(|index| &self.racks[*index]).filter(|it| it.has_firm_layout());
                let is_on_other_rail = firm
                    .next()
                    .is_some_and(|it| it.home(link.rail).is_some_and(|leaf| leaf != link.leaf));
                let is_wrong_alone = is_on_other_rail && !may_be_renumbered;
                moves.push(Move { stays: link.adapter, from: link.port, to: home, is_wrong_alone });
            }
        }
        moves
    }
}
