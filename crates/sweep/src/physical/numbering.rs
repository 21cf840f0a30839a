//! Which number a register wants for a port. A chip's own numbers need not be InfiniBand's.
//!
//! Registers are documented to take either, but the vendor's tool uses only the chip's own. So where
//! a model's port map shows that the two differ, each of its switches is asked for its map. Either
//! way is tried on one node first, and every reading is held against what we know of its port.

use fabwatch_model::{Node, NodeId, PortId, Speed, Topology};
use fabwatch_wire::ib::vendor::{self, LinkStatus, PortIndex, PortMapping, Register};
use rustc_hash::FxHashMap;

use super::Survey;
use super::queue::{self, Question, Queue, Refusal, Reply};
use crate::{Driver, SweepError};

/// In the order of their bits in a [`LinkStatus`].
const WIDTHS: [u8; 3] = [1, 2, 4];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// InfiniBand's numbers, said to be such.
    InfiniBand,
    /// The same numbers, as the chip's own.
    Local,
    /// The chip's own, from each switch's port map.
    Mapped,
    /// No way gave the ports that we know, so nothing is read of them.
    Unusable,
}

/// A device id, and a number of ports, which tells a switch in split mode.
type Model = (u16, u8);

fn model(node: &Node) -> Model {
    (node.device_id, node.port_count)
}

#[derive(Debug, Default)]
struct PortMap {
    /// The chip's own numbers up to this one have been asked about.
    asked: u16,
    local_by_ib: FxHashMap<u16, u16>,
}

/// The trial of one way on one node. It outlasts a deadline.
#[derive(Debug)]
struct Trial {
    agent: PortId,
    numbering: Option<Numbering>,
    asked: usize,
    agreeing: usize,
    /// It knows no port by the number of one that has a link. Numbers that are shifted show only so.
    has_refused: bool,
}

#[derive(Debug, Default)]
pub(super) struct PortNumbers {
    models: FxHashMap<Model, Numbering>,
    trials: FxHashMap<Model, Trial>,
    maps: FxHashMap<NodeId, PortMap>,
}

/// Whether a register describes a link like the one at `port`.
pub(super) fn agrees(topology: &Topology, port: PortId, status: &LinkStatus) -> bool {
    let is_up = [LinkStatus::ACTIVE, LinkStatus::PHYSICALLY_UP].contains(&status.state());
    let width = WIDTHS.get(status.width().trailing_zeros() as usize);
    let speed = Speed::INFINIBAND.get(status.speed().trailing_zeros() as usize);
    match topology.link_rate(port) {
        _ if !topology.port(port).is_linked() => !is_up,
        Some(rate) => is_up && width == Some(&rate.width) && speed == Some(&rate.speed),
        None => is_up,
    }
}

/// Not those that lead to an aggregation node or to another chip of the switch.
fn takes_a_cable(topology: &Topology, port: PortId) -> bool {
    topology.port(port).number > 0 && !topology.is_inner_link(port)
}

impl PortNumbers {
    pub(super) fn forget(&mut self, node: NodeId) {
        self.maps.remove(&node);
    }

    pub(super) fn of_model(&self, node: &Node) -> Option<Numbering> {
        self.models.get(&model(node)).copied()
    }

    pub(super) fn is_settled(&self, topology: &Topology, agent: PortId) -> bool {
        self.of_model(topology.node_of(agent)).is_some_and(|it| {
            it != Numbering::Mapped || self.next_in_map(topology, agent).is_none()
        })
    }

    pub(super) fn index(&self, topology: &Topology, port: PortId) -> Option<PortIndex> {
        if !takes_a_cable(topology, port) {
            return None;
        }
        self.index_by(self.of_model(topology.node_of(port))?, topology, port)
    }

    fn index_by(
        &self,
        numbering: Numbering,
        topology: &Topology,
        port: PortId,
    ) -> Option<PortIndex> {
        let (node, number) = (topology.port(port).node, topology.port(port).number);
        let is_plane = !topology.node(node).is_switch() && topology.is_plane(port);
        let (number, plane) = if is_plane { (1, number) } else { (u16::from(number), 0) };
        let number = match numbering {
            Numbering::Mapped => *self.maps.get(&node)?.local_by_ib.get(&number)?,
            Numbering::Unusable => return None,
            Numbering::InfiniBand | Numbering::Local => number,
        };
        Some(PortIndex { number, is_ib_number: numbering == Numbering::InfiniBand, plane })
    }

    /// A switch may have twice as many numbers of its own, for its ports when split.
    fn next_in_map(&self, topology: &Topology, agent: PortId) -> Option<u16> {
        let (node, map) = (topology.node_of(agent), self.maps.get(&topology.port(agent).node));
        let (asked, found) = map.map_or((0, 0), |map| (map.asked, map.local_by_ib.len()));
        let has_more = asked < 2 * u16::from(node.port_count) + 2 && found < node.port_count.into();
        (node.is_switch() && has_more).then(|| asked + 1)
    }

    fn store_mapping(&mut self, node: NodeId, local: u16, result: Result<&[u8], Refusal>) {
        let map = self.maps.entry(node).or_default();
        match result.map(vendor::register::<PortMapping>) {
            Ok(Ok(mapping)) if mapping.ib_port() != 0 => {
                map.local_by_ib.entry(mapping.ib_port()).or_insert(local);
                map.asked = local;
            }
            Err(Refusal::Unsupported) => map.asked = u16::MAX,
            Err(Refusal::Silence) => {}
            _ => map.asked = local,
        }
    }

    /// Settles the models of `queues`, and reads the maps that they need.
    pub(super) fn learn(
        &mut self,
        driver: &Driver,
        survey: &Survey<'_>,
        queues: &[Queue],
    ) -> Result<(), SweepError> {
        let topology = survey.topology;
        let mut samples: FxHashMap<Model, &Queue> = FxHashMap::default();
        for queue in queues.iter().filter(|it| self.of_model(topology.node_of(it.agent)).is_none())
        {
            let model = model(topology.node_of(queue.agent));
            let is_on_trial = self.trials.get(&model).is_some_and(|it| it.agent == queue.agent);
            if is_on_trial || !samples.contains_key(&model) {
                samples.insert(model, queue);
            }
        }
        let mut samples = Vec::from_iter(samples.into_values().cloned());
        samples.sort_by_key(|queue| queue.agent);
        queue::run(driver, survey, &mut samples, |_, queue, reply| {
            self.try_next(topology, queue, reply)
        })?;

        let mut mapped = queues.to_vec();
        mapped.retain(|it| self.of_model(topology.node_of(it.agent)) == Some(Numbering::Mapped));
        queue::run(driver, survey, &mut mapped, |_, queue, reply| {
            self.ask_for_map(topology, queue, reply.as_ref());
        })
    }

    /// Whether there is more to ask.
    fn ask_for_map(
        &mut self,
        topology: &Topology,
        queue: &mut Queue,
        reply: Option<&Reply<'_>>,
    ) -> bool {
        if let Some(Reply { question: Question::Register(Register::PortMapping(local)), result }) =
            reply
        {
            let result = if queue.is_given_up() { Err(Refusal::Unsupported) } else { *result };
            self.store_mapping(topology.port(queue.agent).node, *local, result);
        }
        let next = self.next_in_map(topology, queue.agent);
        if let Some(local) = next {
            queue.ask(Register::PortMapping(local));
        }
        next.is_some()
    }

    fn try_next(&mut self, topology: &Topology, queue: &mut Queue, reply: Option<Reply<'_>>) {
        if self.ask_for_map(topology, queue, reply.as_ref()) {
            return;
        }
        let (id, node) = (topology.port(queue.agent).node, topology.node_of(queue.agent));
        let is_its = |port: &PortId| {
            topology.agent_of(*port) == queue.agent && takes_a_cable(topology, *port)
        };
        let ports = Vec::from_iter(node.ports().filter(is_its));
        let fresh = Trial {
            agent: queue.agent,
            numbering: None,
            asked: 0,
            agreeing: 0,
            has_refused: false,
        };
        let mut trial =
            self.trials.remove(&model(node)).filter(|it| it.agent == queue.agent).unwrap_or(fresh);
        if let Some(Reply { question: Question::Register(Register::LinkStatus(_)), result }) = reply
        {
            trial.has_refused |= result.is_err_and(|why| !matches!(why, Refusal::Silence))
                && topology.port(ports[trial.asked]).is_linked();
            let status = result.ok().and_then(|bytes| vendor::page(bytes).ok());
            trial.agreeing +=
                usize::from(status.is_some_and(|it| agrees(topology, ports[trial.asked], it)));
            trial.asked = if queue.is_given_up() { ports.len() } else { trial.asked + 1 };
        }
        let differs =
            self.maps.get(&id).is_some_and(|map| map.local_by_ib.iter().any(|(a, b)| a != b));
        let mut numbering = trial.numbering.unwrap_or(if differs {
            Numbering::Mapped
        } else {
            Numbering::InfiniBand
        });
        loop {
            let Some(port) = ports.get(trial.asked) else {
                // A few links may have changed since we looked.
                let is_right = 10 * trial.agreeing >= 9 * ports.len() && !trial.has_refused;
                // Only a map can show that a switch's own numbers are InfiniBand's.
                let may_be_local = !node.is_switch()
                    || self.maps.get(&id).is_some_and(|map| !map.local_by_ib.is_empty());
                if is_right
                    || numbering != Numbering::InfiniBand
                    || !may_be_local
                    || queue.is_given_up()
                {
                    self.models.insert(
                        model(node),
                        if is_right { numbering } else { Numbering::Unusable },
                    );
                    return;
                }
                numbering = Numbering::Local;
                trial.asked = 0;
                trial.agreeing = 0;
                trial.has_refused = false;
                continue;
            };
            match self.index_by(numbering, topology, *port) {
                Some(index) => break queue.ask(Register::LinkStatus(index)),
                None => {
                    trial.asked += 1;
                    trial.agreeing += usize::from(!topology.port(*port).is_linked());
                }
            }
        }
        self.trials.insert(model(node), Trial { numbering: Some(numbering), ..trial });
    }
}
