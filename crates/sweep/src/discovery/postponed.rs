//! What a first discovery leaves for later, for as long as the fabric gives it no cause for doubt.
//!
//! A link between two switches is found from one end. Only a look back from the other shows that the
//! switch seen was not a second one with the same GUID. Such looks are made together, as tours.
//! An outline also leaves out all that a sweep does not need.

use fabwatch_model::{NodeId, PortId};
use fabwatch_wire::ib::DirectedPath;

use super::Explorer;
use super::task::{Kind, Task};

#[derive(Debug, Default)]
pub(super) struct Postponed {
    may_tour: bool,
    pub(super) is_outline: bool,
    /// What an outline has left out.
    tasks: Vec<Task>,
    /// The ports that have yet to be looked back through, and those that tours have been sent for.
    unprobed: Vec<PortId>,
    toured: Vec<PortId>,
}

impl Postponed {
    pub(super) fn new(is_outline: bool) -> Self {
        Self { may_tour: true, is_outline, ..Self::default() }
    }
}

impl Explorer {
    /// Keeps `task` for later, if an outline does without it.
    pub(super) fn leaves_out_of_outline(&mut self, task: Task) -> bool {
        let can_wait = self.postponed.is_outline
            && match task.kind {
                Kind::Describe | Kind::SwitchInfo => true,
                Kind::Explore => self.was_found_from_afar(task.port),
                _ => false,
            };
        if can_wait {
            self.postponed.tasks.push(task);
        }
        can_wait
    }

    /// Keeps the first look through `port` for a tour, if one can stand in for it.
    pub(super) fn leaves_to_tour(&mut self, port: PortId) -> bool {
        let can_wait = self.postponed.may_tour && self.was_found_from_afar(port);
        if can_wait {
            self.postponed.unprobed.push(port);
        }
        can_wait
    }

    pub(super) fn end_outline(&mut self) {
        self.postponed.is_outline = false;
        for task in std::mem::take(&mut self.postponed.tasks) {
            self.queue_task(task);
        }
    }

    /// For when a switch or a link is in doubt: routes may then need any link, and must be right.
    pub(super) fn stop_postponing(&mut self) {
        self.end_outline();
        self.postponed.may_tour = false;
        for port in std::mem::take(&mut self.postponed.unprobed) {
            self.queue(Kind::Probe, port);
        }
        // One duplicate can lead a tour astray, and another could lead it back.
        if self.has_duplicate_switches {
            for port in std::mem::take(&mut self.postponed.toured) {
                self.queue(Kind::Probe, port);
            }
        }
    }

    /// Queues the tours, and after those a probe of each link that they did not show. Returns whether
    /// there is more to do.
    pub(super) fn look_back(&mut self) -> bool {
        if self.postponed.is_outline {
            return false;
        }
        self.postponed.may_tour = false;
        let unprobed = std::mem::take(&mut self.postponed.unprobed);
        self.queue_tours_through(&unprobed);
        for port in std::mem::replace(&mut self.postponed.toured, unprobed) {
            if self.was_found_from_afar(port) {
                self.queue(Kind::Probe, port);
            }
        }
        self.has_tasks() || !self.postponed.toured.is_empty()
    }

    /// Whether `port` joins two switches, and has been seen only from the other.
    fn was_found_from_afar(&self, port: PortId) -> bool {
        self.ports[port.index()].seen.is_none()
            && self.topology.node_of(port).is_switch()
            && self.switch_behind(port).is_some()
    }

    fn switch_behind(&self, port: PortId) -> Option<NodeId> {
        let node = self.topology.port(self.topology.port(port).peer?).node;
        self.topology.node(node).is_switch().then_some(node)
    }

    /// No tour meets a switch twice, which would let a wrong turn be undone by the way that it came.
    fn queue_tours_through(&mut self, ports: &[PortId]) {
        let mut exits = vec![Vec::new(); self.nodes.len()];
        for &port in ports.iter().rev().filter(|port| self.was_found_from_afar(**port)) {
            exits[self.topology.port(port).node.index()].push(port);
        }
        let mut last_tour = vec![usize::MAX; self.nodes.len()];
        for start in (0..).map(NodeId).take(exits.len()) {
            while let Some(&first) = exits[start.index()].last() {
                let Some(approach) = self.path_to(first) else { break };
                let (number, mut tour, mut at) = (self.tours.len(), Vec::new(), start);
                let mut useful = 0;
                while approach.exits().len() + tour.len() < DirectedPath::MAX_HOPS {
                    last_tour[at.index()] = number;
                    let fresh = |exit: &PortId| {
                        self.switch_behind(*exit).filter(|next| last_tour[next.index()] != number)
                    };
                    let exit = match exits[at.index()].iter().rposition(|it| fresh(it).is_some()) {
                        Some(index) => {
                            useful = tour.len() + 1;
                            Some(exits[at.index()].remove(index))
                        }
                        // On to the neighbour that has the most left.
                        None => {
                            let left =
                                |exit: PortId| Some((exits[fresh(&exit)?.index()].len(), exit));
                            let best =
                                self.topology.node(at).external_ports().filter_map(left).max();
                            best.filter(|(left, _)| *left > 0).map(|(_, exit)| exit)
                        }
                    };
                    let Some((exit, next)) =
                        exit.and_then(|it| Some((it, self.switch_behind(it)?)))
                    else {
                        break;
                    };
                    tour.push(exit);
                    at = next;
                }
                tour.truncate(useful);
                let (Some(&first), Ok(index)) = (tour.first(), number.try_into()) else { break };
                self.tours.push(tour);
                self.queue(Kind::Tour(index), first);
            }
        }
    }
}
