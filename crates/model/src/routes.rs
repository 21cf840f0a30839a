//! Those parts of the switches' forwarding tables that have been read, and where they lead.

use rustc_hash::FxHashMap;

use crate::{Lid, LinkState, NodeId, PortId, Topology};

/// A forwarding table is read in blocks of this many LIDs.
const LIDS_PER_BLOCK: u32 = 64;

#[derive(Debug, Clone, Default)]
pub struct Routes {
    pub switches: FxHashMap<NodeId, Routing>,
    /// Each LID's exit port, by switch and block; `None` if the switch did not answer.
    pub blocks: FxHashMap<(NodeId, u32), Option<[u8; 64]>>,
}

/// What a switch says of its table as a whole.
#[derive(Debug, Clone, Copy, Default)]
pub struct Routing {
    /// Entries above this LID are not used.
    pub top: Option<Lid>,
    /// Whether it may choose other exits than the table's; `None` if it does not say.
    pub is_adaptive: Option<bool>,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
                self.switches.get(&node).is_some_and(|switch| switch.is_adaptive == Some(true));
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
        if self.switches.get(&switch).and_then(|routing| routing.top).is_some_and(|top| lid > top) {
            return Err(RouteEnd::NoEntry(switch));
        }
        let block = lid.0 / LIDS_PER_BLOCK;
        let exits = self.blocks.get(&(switch, block)).ok_or(RouteEnd::Unread(switch, block))?;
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
            routes.blocks.insert((*switch, 1), exit.map(|exit| [exit; 64]));
            routes.switches.insert(*switch, Routing { top: Some(Lid(top)), is_adaptive: None });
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
