//! Follows every route between hosts. For one LID each switch has one exit, so a walk can stop at
//! the first switch that an earlier one has passed, and each entry is looked at once.
//!
//! The ports of a large fabric do not fit the processor's cache. So they are read before the walks to
//! a block of LIDs and written after them, switch by switch, and a walk touches only its LID's row.

use fabwatch_model::{LIDS_PER_BLOCK, Lid, NodeId, PortId, RouteEnd, Routes, Table, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Graph, NO_PORT, NOT_ACTIVE, TO_ADAPTER, TO_UNKNOWN, is_active};

/// All the routes that end wrongly in one way at one place.
#[derive(Debug, Clone)]
pub(super) struct Break {
    /// That of its first route.
    pub(super) end: RouteEnd,
    pub(super) switch: NodeId,
    pub(super) destinations: Vec<(Lid, PortId)>,
    /// The switches of the hosts that send.
    pub(super) leaves: FxHashSet<NodeId>,
    pub(super) routes: usize,
}

/// What the routes that arrive make of a switch's port.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Channel {
    pub(super) lids: u32,
    /// A bit for each of the next switch's ports 1 to 64 by which they go on to another switch.
    waits_for: u64,
}

#[derive(Debug, Default)]
pub(super) struct Walks {
    /// By port.
    pub(super) channels: Vec<Channel>,
    /// The same as `waits_for`, for higher ports.
    high_waits: FxHashMap<u32, [u64; 3]>,
    pub(super) breaks: Vec<Break>,
    /// The blocks that broken routes pass through, and those that are needed and were never asked for.
    pub(super) accused: Vec<(NodeId, u32)>,
    pub(super) unread: Vec<(NodeId, u32)>,
    /// Each is a pair of a sending port and a LID.
    pub(super) routes: usize,
    pub(super) unknown_routes: usize,
    pub(super) detours: usize,
    pub(super) first_detour: Option<(NodeId, PortId)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Unvisited,
    OnThisWalk,
    /// After so many more switches.
    Arrives(u8),
    Unknown,
    /// A place in [`Walks::breaks`].
    Broken(u32),
}

/// A switch's entry for one LID.
#[derive(Debug, Clone, Copy, Default)]
struct Entry {
    /// As in [`Graph::leads_to`]; `NO_PORT` if the exit is none of the switch's.
    leads_to: u32,
    exit: u8,
    /// Whether a route that arrives leaves by it for another switch.
    is_used: bool,
    /// The next switch's exit, if that leads to a switch too; otherwise 0.
    onward: u8,
}

/// The blocks of a switch's table that are still to be walked.
struct Remainder<'a> {
    top: Option<Lid>,
    blocks: &'a [(u32, Option<[u8; 64]>)],
}

impl Remainder<'_> {
    /// As [`Table::block`], with no route above the top. Blocks are taken in rising order.
    #[inline]
    fn take(&mut self, block: u32) -> Option<Option<[u8; 64]>> {
        let first = block * LIDS_PER_BLOCK;
        let used = self
            .top
            .map_or(64, |top| top.0.saturating_add(1).saturating_sub(first).min(64) as usize);
        if used == 0 {
            return Some(Some([Table::NO_ROUTE; 64]));
        }
        while self.blocks.first()?.0 < block {
            self.blocks = &self.blocks[1..];
        }
        let (_, mut exits) = *self.blocks.first().filter(|(number, _)| *number == block)?;
        self.blocks = &self.blocks[1..];
        if let Some(exits) = exits.as_mut().filter(|_| used < 64) {
            exits[used..].fill(Table::NO_ROUTE);
        }
        Some(exits)
    }
}

struct Walker<'a> {
    topology: &'a Topology,
    graph: &'a Graph,
    walks: Walks,
    /// All of these are by switch. The entries are those of one block, LID by LID.
    entries: Vec<Entry>,
    /// `None` if the block was never asked for, and else whether it was given.
    has_block: Vec<Option<bool>>,
    outcomes: Vec<Outcome>,
    is_listed: Vec<bool>,
    least_hops: FxHashMap<u32, Vec<u8>>,
    break_places: FxHashMap<RouteEnd, u32>,
    path: Vec<u32>,
}

impl Walks {
    pub(super) fn new(topology: &Topology, graph: &Graph, routes: &Routes) -> Self {
        let count = graph.switches.len();
        let mut walker = Walker {
            topology,
            graph,
            walks: Self {
                channels: vec![Channel::default(); graph.leads_to.len()],
                ..Self::default()
            },
            entries: vec![Entry::default(); 64 * count],
            has_block: vec![None; count],
            outcomes: vec![Outcome::Unvisited; count],
            is_listed: vec![false; count],
            least_hops: FxHashMap::default(),
            break_places: FxHashMap::default(),
            path: Vec::new(),
        };
        let remainder = |table: Option<_>| Remainder {
            top: table.and_then(|table: &Table| table.top),
            blocks: table.map_or(&[], Table::blocks),
        };
        let mut tables =
            Vec::from_iter(graph.switches.iter().map(|it| remainder(routes.table(it.node))));
        for block in
            destinations(topology).chunk_by(|a, b| a.0.0 / LIDS_PER_BLOCK == b.0.0 / LIDS_PER_BLOCK)
        {
            if walker.load(&mut tables, block[0].0.0 / LIDS_PER_BLOCK) || routes.is_whole {
                for destination in block {
                    walker.walk_to(*destination);
                }
                walker.count_uses();
            }
        }
        walker.walks
    }

    /// The ports that packets sent by `port` wait for at the next switch.
    pub(super) fn awaited(&self, graph: &Graph, port: u32) -> impl Iterator<Item = u32> + use<> {
        let channel = self.channels[port as usize];
        let next = graph.switches.get(graph.leads_to[port as usize] as usize);
        let first = next.map_or(0, |next| next.first_port + 1);
        let [b, c, d] = self.high_waits.get(&port).copied().unwrap_or_default();
        let bits = |word: u64| {
            let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            rests.take_while(|rest| *rest != 0).map(u64::trailing_zeros)
        };
        (0..)
            .zip([channel.waits_for, b, c, d])
            .flat_map(move |(index, word)| bits(word).map(move |bit| first + 64 * index + bit))
    }
}

/// Every LID of every Active adapter, in rising order. One that two claim has a finding of its own.
fn destinations(topology: &Topology) -> Vec<(Lid, PortId)> {
    let contested = FxHashSet::from_iter(topology.lid_conflicts().concat());
    let is_host = |port: &PortId| {
        topology.node_of(*port).is_adapter()
            && is_active(topology, *port)
            && !contested.contains(port)
    };
    let hosts = topology.agents().filter(is_host);
    let mut all =
        Vec::from_iter(hosts.flat_map(|port| topology.lids_of(port).map(move |lid| (lid, port))));
    all.sort_unstable();
    all
}

impl Walker<'_> {
    /// Whether any switch has the block.
    fn load(&mut self, tables: &mut [Remainder<'_>], block: u32) -> bool {
        // In a loop of their own, the reads of many tables wait for memory together.
        let blocks = Vec::from_iter(tables.iter_mut().map(|table| table.take(block)));
        for (place, exits) in blocks.into_iter().enumerate() {
            self.has_block[place] = exits.map(|exits| exits.is_some());
            let exits = exits.flatten().unwrap_or([Table::NO_ROUTE; 64]);
            let switch = &self.graph.switches[place];
            let ports =
                &self.graph.leads_to[switch.first_port as usize..][..=switch.port_count.into()];
            let column = self.entries[place..].iter_mut().step_by(tables.len());
            for (entry, exit) in column.zip(exits) {
                let leads_to = ports.get(usize::from(exit)).filter(|_| exit != Table::NO_ROUTE);
                *entry =
                    Entry { leads_to: *leads_to.unwrap_or(&NO_PORT), exit, ..Entry::default() };
            }
        }
        self.is_listed.fill(false);
        self.has_block.iter().any(Option::is_some)
    }

    /// Adds what the walks to one block have used to the channels.
    fn count_uses(&mut self) {
        let switches = &self.graph.switches;
        for (place, switch) in switches.iter().enumerate() {
            for entry in self.entries[place..].iter().step_by(switches.len()) {
                if !entry.is_used {
                    continue;
                }
                let port = switch.first_port + u32::from(entry.exit);
                let channel = &mut self.walks.channels[port as usize];
                channel.lids += 1;
                match usize::from(entry.onward).checked_sub(1) {
                    Some(bit @ ..64) => channel.waits_for |= 1 << bit,
                    Some(bit) => {
                        self.walks.high_waits.entry(port).or_default()[bit / 64 - 1] |=
                            1 << (bit % 64)
                    }
                    None => {}
                }
            }
        }
    }

    fn walk_to(&mut self, (lid, port): (Lid, PortId)) {
        let (topology, graph) = (self.topology, self.graph);
        let Some(goal) = topology.port(port).peer.and_then(|peer| graph.place_of(topology, peer))
        else {
            return;
        };
        let least_hops = self.least_hops.remove(&goal).unwrap_or_else(|| graph.hops_to(&[goal]));
        self.outcomes.fill(Outcome::Unvisited);
        for &leaf in &graph.leaves[graph.switches[goal as usize].part as usize] {
            let switch = &graph.switches[leaf as usize];
            let senders = (switch.hosts - u32::from(leaf == goal)) as usize;
            if senders == 0 {
                continue;
            }
            self.walks.routes += senders;
            match self.walk_from(leaf, (lid, port)) {
                Outcome::Arrives(hops) if hops > least_hops[leaf as usize] => {
                    self.walks.detours += senders;
                    self.walks.first_detour.get_or_insert((switch.node, port));
                }
                Outcome::Broken(place) => {
                    let broken = &mut self.walks.breaks[place as usize];
                    broken.routes += senders;
                    broken.leaves.insert(switch.node);
                    if broken.destinations.last() != Some(&(lid, port)) {
                        broken.destinations.push((lid, port));
                    }
                }
                Outcome::Unknown => self.walks.unknown_routes += senders,
                _ => {}
            }
        }
        self.least_hops.insert(goal, least_hops);
    }

    #[inline]
    fn walk_from(&mut self, leaf: u32, (lid, destination): (Lid, PortId)) -> Outcome {
        let row = (lid.0 % LIDS_PER_BLOCK) as usize * self.graph.switches.len();
        let mut at = leaf as usize;
        // The exit of the switch that the walk has come to, if that leads to another switch.
        let mut onward = 0;
        let mut outcome = loop {
            let entry = self.entries[row + at];
            let goes_on = entry.leads_to < NO_PORT;
            match self.outcomes[at] {
                Outcome::Unvisited => {}
                Outcome::OnThisWalk => break self.note_loop(at),
                known => {
                    onward = if goes_on { entry.exit } else { 0 };
                    break known;
                }
            }
            if !goes_on {
                self.outcomes[at] = self.end_at(at, entry, (lid, destination));
                break self.outcomes[at];
            }
            self.outcomes[at] = Outcome::OnThisWalk;
            self.path.push(u32::try_from(at).unwrap_or(0));
            at = entry.leads_to as usize;
        };
        while let Some(place) = self.path.pop() {
            if let Outcome::Arrives(hops) = outcome {
                outcome = Outcome::Arrives(hops.saturating_add(1));
                let entry = &mut self.entries[row + place as usize];
                entry.is_used = true;
                entry.onward = std::mem::replace(&mut onward, entry.exit);
            } else if outcome != Outcome::Unknown {
                self.accuse(place as usize, lid);
            }
            self.outcomes[place as usize] = outcome;
        }
        outcome
    }

    /// At a switch whose `exit` leads to no other.
    fn end_at(
        &mut self,
        at: usize,
        Entry { exit, leads_to, .. }: Entry,
        (lid, destination): (Lid, PortId),
    ) -> Outcome {
        let (topology, switch) = (self.topology, &self.graph.switches[at]);
        let port = PortId(switch.first_port + u32::from(exit));
        let (key, end) = match (self.has_block[at], leads_to) {
            (None, _) => {
                if !std::mem::replace(&mut self.is_listed[at], true) {
                    self.walks.unread.push((switch.node, lid.0 / LIDS_PER_BLOCK));
                }
                return Outcome::Unknown;
            }
            (Some(false), _) | (_, TO_UNKNOWN) => return Outcome::Unknown,
            (_, TO_ADAPTER) => {
                let receiver = topology.port(port).peer.unwrap_or(port);
                if receiver == destination || topology.share_an_address(receiver, destination) {
                    return Outcome::Arrives(0);
                }
                (RouteEnd::Astray(PortId(switch.first_port)), RouteEnd::Astray(receiver))
            }
            (_, NOT_ACTIVE) => (RouteEnd::NotActive(port), RouteEnd::NotActive(port)),
            _ => (RouteEnd::NoEntry(switch.node), RouteEnd::NoEntry(switch.node)),
        };
        self.accuse(at, lid);
        self.note_break(key, end, switch.node)
    }

    /// It goes by its first switch, wherever a walk enters it.
    fn note_loop(&mut self, at: usize) -> Outcome {
        let around = self.path.iter().skip_while(|place| **place as usize != at);
        let node = self.graph.switches[around.min().map_or(at, |place| *place as usize)].node;
        self.note_break(RouteEnd::Loop(node), RouteEnd::Loop(node), node)
    }

    fn note_break(&mut self, key: RouteEnd, end: RouteEnd, switch: NodeId) -> Outcome {
        let breaks = &mut self.walks.breaks;
        Outcome::Broken(*self.break_places.entry(key).or_insert_with(|| {
            breaks.push(Break {
                end,
                switch,
                destinations: Vec::new(),
                leaves: FxHashSet::default(),
                routes: 0,
            });
            u32::try_from(breaks.len() - 1).unwrap_or(0)
        }))
    }

    fn accuse(&mut self, at: usize, lid: Lid) {
        if !std::mem::replace(&mut self.is_listed[at], true) {
            self.walks.accused.push((self.graph.switches[at].node, lid.0 / LIDS_PER_BLOCK));
        }
    }
}
