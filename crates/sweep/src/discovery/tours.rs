//! Shows that many links between switches are up with few SMPs.
//!
//! A switch answers for its counters whether or not one of its cables is up, and not every agent
//! counts a link going down. A directed route can be any walk, though: one that crosses many
//! links and ends at the expected port proves them all.

use std::sync::Arc;

use fabwatch_model::{NodeId, PortId};
use fabwatch_wire::ib::DirectedPath;

use super::Explorer;
use super::backlog::Priority;
use super::task::Kind;
use crate::identity::Identity;

const LINKS_PER_TOUR: usize = 32;

impl Explorer {
    /// Schedules tours that cross every trusted link between switches, and a reading of the others.
    pub(super) fn schedule_tours(&mut self) {
        let topology = Arc::clone(&self.topology);
        let switch_peer = |port: PortId| {
            topology.port(port).peer.filter(|peer| topology.node_of(*peer).is_switch())
        };
        let mut is_covered = vec![false; topology.port_slots()];
        // For each switch, its ports that have not been considered.
        let mut unvisited: Vec<_> = (0..)
            .map(NodeId)
            .take(topology.node_slots())
            .map(|id| topology.node(id).external_ports())
            .collect();
        self.tours.clear();

        for (start, node) in topology.nodes().filter(|(_, node)| node.is_switch()) {
            let Some(approach) = node.port(0).and_then(|agent| self.path_to(agent)) else {
                continue;
            };
            let length = LINKS_PER_TOUR.min(DirectedPath::MAX_HOPS - approach.exits().len());
            loop {
                let (mut tour, mut at) = (Vec::new(), start);
                while tour.len() < length {
                    let is_open = |exit: &PortId| {
                        !is_covered[exit.index()]
                            && switch_peer(*exit).is_some()
                            && self.is_trusted(*exit)
                    };
                    let Some((exit, entry)) = unvisited[at.index()]
                        .find(is_open)
                        .and_then(|exit| Some((exit, switch_peer(exit)?)))
                    else {
                        break;
                    };
                    is_covered[exit.index()] = true;
                    is_covered[entry.index()] = true;
                    tour.push(exit);
                    at = topology.port(entry).node;
                }
                let (Some(&first), Ok(index)) = (tour.first(), self.tours.len().try_into()) else {
                    break;
                };
                self.tours.push(tour);
                self.backlog.add(Priority::Routine, Kind::Tour(index), first);
            }
            if self.is_answering(start) {
                let is_left = |port: &PortId| {
                    !is_covered[port.index()]
                        && switch_peer(*port)
                            .is_some_and(|peer| self.is_answering(topology.port(peer).node))
                };
                let left: Vec<PortId> = node.external_ports().filter(is_left).collect();
                for port in left {
                    self.backlog.add(Priority::Routine, Kind::Refresh, port);
                }
            }
        }
    }

    /// If the tour got lost or ended elsewhere, each of its links is looked at alone.
    pub(super) fn end_tour(&mut self, index: u32, end: Option<&Identity>) {
        let tour = std::mem::take(&mut self.tours[index as usize]);
        let far_end = |explorer: &Self, exit: PortId| {
            Some(explorer.topology.key_of(explorer.topology.port(exit).peer?))
        };
        let expected = tour.last().and_then(|exit| far_end(self, *exit));
        let reached =
            end.map(|info| fabwatch_model::PortKey { guid: info.guid, port: info.local_port });
        if reached.is_none() || reached != expected {
            for exit in tour {
                self.queue(Kind::Recheck, exit);
            }
            return;
        }
        for exit in tour {
            if let (None, Some(far)) = (self.ports[exit.index()].seen, far_end(self, exit)) {
                self.note_seen(exit, far);
            }
        }
    }
}
