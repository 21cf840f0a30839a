//! Those parts of the switches' forwarding tables that have been read, and where they lead.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Lid, LinkState, NodeId, PortId, Topology};

/// A forwarding table is read in blocks of this many LIDs.
pub const LIDS_PER_BLOCK: u32 = 64;
pub const FIRST_MULTICAST_LID: u32 = 0xC000;

/// A copy shares its tables.
#[derive(Debug, Clone, Default)]
pub struct Routes {
    tables: FxHashMap<NodeId, Arc<Table>>,
    /// Every table was asked for, and not only the blocks on some routes.
    pub is_whole: bool,
    /// The virtual lane of each service level, by the ports that a packet enters and leaves a switch by.
    pub lanes: FxHashMap<(PortId, PortId), [u8; 16]>,
    /// What the subnet administrator gives for the path from a port to a LID.
    pub service_levels: FxHashMap<(PortId, Lid), u8>,
}

/// One switch's.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Table {
    /// Entries above this LID are not used.
    pub top: Option<Lid>,
    /// Whether it may choose other exits than the table's; `None` if it does not say.
    pub is_adaptive: Option<bool>,
    /// The exit ports of each multicast LID that has any.
    pub multicast: BTreeMap<u32, Vec<u8>>,
    /// Each LID's exit port, in rising order of blocks; `None` if the switch did not answer.
    blocks: Vec<(u32, Option<[u8; 64]>)>,
}

impl Table {
    pub const NO_ROUTE: u8 = u8::MAX;

    pub fn blocks(&self) -> &[(u32, Option<[u8; 64]>)] {
        &self.blocks
    }

    /// `None` if it has not been asked for.
    pub fn block(&self, block: u32) -> Option<&Option<[u8; 64]>> {
        let at = self.blocks.binary_search_by_key(&block, |(known, _)| *known).ok()?;
        Some(&self.blocks[at].1)
    }

    pub fn set_block(&mut self, block: u32, exits: Option<[u8; 64]>) {
        match self.blocks.binary_search_by_key(&block, |(known, _)| *known) {
            Ok(at) => self.blocks[at].1 = exits,
            Err(at) => self.blocks.insert(at, (block, exits)),
        }
    }

    /// The other LIDs of a block that is new have no route.
    #[inline]
    pub fn set_exit(&mut self, lid: Lid, exit: u8) {
        let (block, entry) = (lid.0 / LIDS_PER_BLOCK, (lid.0 % LIDS_PER_BLOCK) as usize);
        // Files give LIDs in rising order.
        if let Some((last, Some(exits))) = self.blocks.last_mut()
            && *last == block
        {
            exits[entry] = exit;
            return;
        }
        let mut exits = self.block(block).copied().flatten().unwrap_or([Self::NO_ROUTE; 64]);
        exits[entry] = exit;
        self.set_block(block, Some(exits));
    }

    /// For a file, which leaves out the LIDs that have no route.
    pub fn add_empty_blocks(&mut self, blocks: &[u32]) {
        for block in blocks {
            if self.block(*block).is_none() {
                self.set_block(*block, Some([Self::NO_ROUTE; 64]));
            }
        }
        self.blocks.shrink_to_fit();
    }

    /// Every LID that has a route, with its exit port.
    pub fn entries(&self) -> impl Iterator<Item = (Lid, u8)> {
        let blocks = self.blocks.iter().filter_map(|(block, exits)| Some((block, (*exits)?)));
        let all = blocks.flat_map(|(block, exits)| (block * LIDS_PER_BLOCK..).map(Lid).zip(exits));
        all.filter(|(lid, exit)| *exit != Self::NO_ROUTE && !self.is_above_top(*lid))
    }

    pub fn is_above_top(&self, lid: Lid) -> bool {
        self.top.is_some_and(|top| lid > top)
    }
}

impl Topology {
    /// The LIDs at which an agent receives: more than one if it has an LMC.
    pub fn lids_of(&self, agent: PortId) -> impl Iterator<Item = Lid> + use<> {
        let (port, lmc) = (self.port(agent), self.port(agent).lmc);
        port.lid.into_iter().flat_map(move |lid| (lid.0..lid.0.saturating_add(1 << lmc)).map(Lid))
    }

    /// The blocks of a forwarding table that hold some adapter's LID, in rising order.
    pub fn host_blocks(&self) -> Vec<u32> {
        let hosts = self.agents().filter(|agent| self.node_of(*agent).is_adapter());
        let mut blocks =
            Vec::from_iter(hosts.flat_map(|it| self.lids_of(it)).map(|lid| lid.0 / LIDS_PER_BLOCK));
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub from: PortId,
    pub to: PortId,
    /// The port that sends at each hop.
    pub hops: Vec<PortId>,
    pub end: RouteEnd,
    /// A switch on it routes adaptively, so it is one route of many.
    pub is_adaptive: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RouteEnd {
    Arrived,
    /// This block of this switch's table is needed to go on.
    Unread(NodeId, u32),
    Unanswered(NodeId),
    NoLid,
    NoEntry(NodeId),
    NotActive(PortId),
    Loop(NodeId),
    /// It was delivered to this port instead.
    Astray(PortId),
}

impl RouteEnd {
    pub fn name(self) -> &'static str {
        match self {
            Self::Arrived => "arrived",
            Self::Unread(..) | Self::Unanswered(_) => "table_unread",
            Self::NoLid => "no_lid",
            Self::NoEntry(_) => "no_route",
            Self::NotActive(_) => "link_not_active",
            Self::Loop(_) => "loop",
            Self::Astray(_) => "astray",
        }
    }

    /// Why the route does not arrive, if it does not. It holds names, and so is untrusted.
    pub fn problem(self, topology: &Topology) -> Option<String> {
        let name = |switch| topology.label(topology.node(switch));
        Some(match self {
            Self::Arrived => return None,
            Self::Unread(switch, _) | Self::Unanswered(switch) => {
                format!("The forwarding table of {} could not be read.", name(switch))
            }
            Self::NoLid => "The destination has no LID.".to_owned(),
            Self::NoEntry(switch) => format!("{} has no route to the destination.", name(switch)),
            Self::NotActive(port) => {
                format!("It leaves by {}, which has no Active link.", topology.port_label(port))
            }
            Self::Loop(switch) => format!("It comes back to {}, in a loop.", name(switch)),
            Self::Astray(port) => {
                format!("It ends at {}, which is not the destination.", topology.port_label(port))
            }
        })
    }
}

impl Routes {
    /// `check` reads the tables of a larger fabric only when it is told to.
    pub const USUAL_MOST_BLOCKS: usize = 100_000;

    /// The blocks of all switches' tables that hold hosts' LIDs.
    pub fn block_total(topology: &Topology) -> usize {
        topology.host_blocks().len() * topology.count(crate::NodeKind::Switch)
    }

    pub fn table(&self, switch: NodeId) -> Option<&Table> {
        self.tables.get(&switch).map(Arc::as_ref)
    }

    pub fn table_mut(&mut self, switch: NodeId) -> &mut Table {
        Arc::make_mut(self.tables.entry(switch).or_default())
    }

    pub fn block_count(&self) -> usize {
        self.tables.values().map(|table| table.blocks.len()).sum()
    }

    /// Takes over the tables of `newer`.
    pub fn extend_with(&mut self, newer: &Self) {
        for (switch, table) in &newer.tables {
            let own = self.table_mut(*switch);
            (own.top, own.is_adaptive) = (table.top, table.is_adaptive);
            for (block, exits) in &table.blocks {
                own.set_block(*block, *exits);
            }
        }
    }

    /// The way that packets take from one agent to the base LID of another.
    pub fn follow(&self, topology: &Topology, from: PortId, to: PortId) -> Route {
        let mut route =
            Route { from, to, hops: Vec::new(), end: RouteEnd::Arrived, is_adaptive: false };
        if let Err(end) = self.extend(topology, &mut route) {
            route.end = end;
        }
        route
    }

    fn extend(&self, topology: &Topology, route: &mut Route) -> Result<(), RouteEnd> {
        let lid = topology.lid_of(route.to).ok_or(RouteEnd::NoLid)?;
        let mut at = route.from;
        while topology.agent_of(at) != topology.agent_of(route.to) {
            let node = topology.port(at).node;
            let exit = match topology.node(node).is_switch() {
                false if route.hops.is_empty() => at,
                false => return Err(RouteEnd::Astray(at)),
                true if route.hops.iter().any(|hop| topology.port(*hop).node == node) => {
                    return Err(RouteEnd::Loop(node));
                }
                true => self.exit(topology, node, lid)?,
            };
            route.is_adaptive |=
                self.table(node).is_some_and(|table| table.is_adaptive == Some(true));
            let port = topology.port(exit);
            if port.number == 0 {
                return Err(RouteEnd::Astray(exit));
            }
            let is_active = port.state.is_none_or(|state| state == LinkState::Active);
            at = port.peer.filter(|_| is_active).ok_or(RouteEnd::NotActive(exit))?;
            route.hops.push(exit);
        }
        Ok(())
    }

    fn exit(&self, topology: &Topology, switch: NodeId, lid: Lid) -> Result<PortId, RouteEnd> {
        let block = lid.0 / LIDS_PER_BLOCK;
        let table = self.table(switch).ok_or(RouteEnd::Unread(switch, block))?;
        if table.is_above_top(lid) {
            return Err(RouteEnd::NoEntry(switch));
        }
        let exits = table.block(block).ok_or(RouteEnd::Unread(switch, block))?;
        let number =
            exits.as_ref().ok_or(RouteEnd::Unanswered(switch))?[(lid.0 % LIDS_PER_BLOCK) as usize];
        let exit = if number != u8::MAX { topology.node(switch).port(number) } else { None };
        exit.ok_or(RouteEnd::NoEntry(switch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Guid, NodeKind};

    /// Host, switch, switch, host in a row, to LID 70; each switch's port 1 faces the first host.
    fn end_with(exits: [Option<u8>; 2], top: u32) -> (usize, &'static str) {
        let (mut topology, mut routes) = (Topology::default(), Routes::default());
        let kinds = [NodeKind::Host, NodeKind::Switch, NodeKind::Switch, NodeKind::Host];
        let nodes = kinds.map(|kind| topology.add_node(Guid(1), kind, 3).unwrap());
        let port = |topology: &Topology, node: usize, number| {
            topology.node(nodes[node]).port(number).unwrap()
        };
        for node in 0..3 {
            topology.connect(port(&topology, node, 2), port(&topology, node + 1, 1));
        }
        let (from, to) = (port(&topology, 0, 2), port(&topology, 3, 1));
        topology.port_mut(to).lid = Some(Lid(70));
        for (switch, exit) in nodes[1..].iter().zip(exits) {
            routes.table_mut(*switch).set_block(1, exit.map(|exit| [exit; 64]));
            routes.table_mut(*switch).top = Some(Lid(top));
        }
        let route = routes.follow(&topology, from, to);
        (route.hops.len(), route.end.name())
    }

    #[test]
    fn every_way_of_not_arriving_is_told_apart() {
        assert_eq!(end_with([Some(2), Some(2)], 70), (3, "arrived"));
        assert_eq!(end_with([Some(2), Some(2)], 69), (1, "no_route"));
        assert_eq!(end_with([Some(2), Some(255)], 70), (2, "no_route"));
        assert_eq!(end_with([Some(2), Some(1)], 70), (3, "loop"));
        assert_eq!(end_with([Some(2), Some(3)], 70), (2, "link_not_active"));
        assert_eq!(end_with([Some(1), Some(2)], 70), (2, "astray"));
        assert_eq!(end_with([Some(2), Some(0)], 70), (2, "astray"));
        assert_eq!(end_with([Some(2), None], 70), (2, "table_unread"));
    }
}
