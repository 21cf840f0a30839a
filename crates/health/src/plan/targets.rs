//! Which ports of a device a plan can mean by what it calls one.

use std::rc::Rc;

use fabwatch_model::{NodeId, PortId, PortName, Topology};
use rustc_hash::FxHashMap;

#[derive(Debug, Clone, Default)]
pub(super) struct Target {
    /// In rising order. None if the device was not found, or has no such port.
    pub(super) ports: Rc<[PortId]>,
    /// The plan means one of them, but the fabric does not tell which.
    pub(super) is_loose: bool,
}

impl Target {
    pub(super) fn exact(&self) -> Option<PortId> {
        if let [port] = *self.ports { Some(port) } else { None }
    }

    pub(super) fn has(&self, port: PortId) -> bool {
        self.ports.binary_search(&port).is_ok()
    }
}

/// The nodes of a device that a part's name means.
struct Part {
    nodes: Vec<NodeId>,
    /// Whether its ports have the numbers of its chip.
    is_chip: bool,
    all_ports: Rc<[PortId]>,
}

pub(super) struct Targets<'a> {
    topology: &'a Topology,
    parts: FxHashMap<(usize, String), Part>,
    /// By device.
    labels: FxHashMap<usize, FxHashMap<PortName, Vec<PortId>>>,
}

impl<'a> Targets<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        Self { topology, parts: FxHashMap::default(), labels: FxHashMap::default() }
    }

    /// `nodes` are those of `device`, and the same in every call that has any.
    pub(super) fn of(&mut self, device: usize, nodes: &[NodeId], name: &PortName) -> Target {
        let topology = self.topology;
        let exactly = |ports: Vec<PortId>| Target { ports: ports.into(), is_loose: false };
        let numbered = |nodes: &[NodeId], number: Option<u8>| {
            let number = number.filter(|number| *number > 0);
            nodes.iter().filter_map(|id| topology.node(*id).port(number?)).collect()
        };
        if nodes.is_empty() {
            return Target::default();
        }
        // A plain number is the port's own, whatever the panel says.
        if name.part.is_empty() && name.numbers.len() == 1 {
            let is_chassis = nodes.len() > 1 && topology.node(nodes[0]).is_switch();
            return Target { is_loose: is_chassis, ..exactly(numbered(nodes, name.number())) };
        }
        let labels = self.labels.entry(device).or_insert_with(|| labels(topology, nodes));
        if let Some(ports) = labels.get(name) {
            return exactly(ports.clone());
        }
        let has_labels = !labels.is_empty();
        let part = self
            .parts
            .entry((device, name.part.clone()))
            .or_insert_with(|| part(topology, nodes, &name.part));
        match name.numbers[..] {
            [] => Target { ports: Rc::clone(&part.all_ports), is_loose: false },
            [_] if part.is_chip => exactly(numbered(&part.nodes, name.number())),
            // A managed switch calls its port 7 `1/7`.
            [1, number] if part.is_chip && !has_labels => {
                exactly(numbered(&part.nodes, number.try_into().ok()))
            }
            _ if has_labels && part.is_chip => Target::default(),
            _ => Target { ports: Rc::clone(&part.all_ports), is_loose: true },
        }
    }
}

/// Each label as it is, and with the chip's `1/` added or left out.
fn labels(topology: &Topology, nodes: &[NodeId]) -> FxHashMap<PortName, Vec<PortId>> {
    let mut labels: FxHashMap<PortName, Vec<PortId>> = FxHashMap::default();
    for port in nodes.iter().flat_map(|id| topology.node(*id).external_ports()) {
        let Some(name) = topology.panel_label(port).map(|label| PortName::parse(&label)) else {
            continue;
        };
        let numbers = match &name.numbers[..] {
            [1, rest @ ..] if rest.len() > 1 => rest.to_vec(),
            numbers => [&[1], numbers].concat(),
        };
        for name in [PortName { numbers, ..name.clone() }, name] {
            labels.entry(name).or_default().push(port);
        }
    }
    labels
}

fn part(topology: &Topology, nodes: &[NodeId], name: &str) -> Part {
    let words_of = |id: &NodeId| {
        let node = topology.node(*id);
        let names = [node.description.as_deref(), node.mapped_name.as_deref()];
        // ibdm's U2 is the adapter that calls itself HCA-2.
        let words = names.into_iter().flatten().flat_map(PortName::words);
        words.map(|word| word.replace("hca-", "u")).collect::<Vec<String>>()
    };
    let words: Vec<Vec<String>> = nodes.iter().map(words_of).collect();
    let stem = |word: &str| word.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    let wanted: Vec<String> = PortName::words(name).map(|word| word.replace("hca-", "u")).collect();
    // A word of a kind that no node has, such as a slot beside `mlx5_0`, cannot choose among them.
    let is_telling =
        |wanted: &&String| words.iter().flatten().any(|word| stem(word) == stem(wanted));
    let telling: Vec<&String> = wanted.iter().filter(is_telling).collect();
    let fits =
        |(_, words): &(&NodeId, &Vec<String>)| telling.iter().all(|word| words.contains(word));
    let chosen: Vec<NodeId> = nodes.iter().zip(&words).filter(fits).map(|(id, _)| *id).collect();
    // The sockets of a board are not numbered as the ports of its chips are.
    let names_chip =
        wanted.last().is_none_or(|word| stem(word) == "u" || word.ends_with(['a', 'b']));
    let is_known = wanted.iter().all(|word| stem(word) == "u" || is_telling(&word));
    let is_chip =
        !topology.node(nodes[0]).is_switch() || (names_chip && is_known && chosen.len() <= 1);
    let all_ports = chosen.iter().flat_map(|id| topology.node(*id).external_ports()).collect();
    Part { nodes: chosen, is_chip, all_ports }
}
