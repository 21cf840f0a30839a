//! Which ports of a device a plan can mean by what it calls one.

use std::rc::Rc;

use fabwatch_model::{
    CellFault, Hosts, ListedCable, NodeId, PlannedDevices, PlannedEnd, PortColumn, PortId,
    PortName, Topology,
};
use rustc_hash::FxHashMap;

use super::adapters::{self, AdapterNumbers};

/// What the only adapter of a host is called, by one driver or tool or another.
const FIRST_ADAPTERS: [&str; 5] = ["mlx4_0", "mlx5_0", "hfi1_0", "qib0", "u1"];
/// The port counts of Quantum and Quantum-2 in split mode, where `1/7` is not port 7.
const SPLIT_PORT_COUNTS: [u8; 4] = [80, 81, 128, 129];

#[derive(Debug, Clone, Default)]
pub(super) struct Target {
    /// In rising order. None if the device was not found. With a fault, they are those of the device
    /// or board, and tell only whether a cable leads there.
    pub(super) ports: Rc<[PortId]>,
    /// Why the plan's cell names no port.
    pub(super) fault: Option<CellFault>,
}

impl Target {
    pub(super) fn exact(&self) -> Option<PortId> {
        match (&*self.ports, self.fault) {
            ([port], None) => Some(*port),
            _ => None,
        }
    }

    pub(super) fn has(&self, port: PortId) -> bool {
        self.ports.binary_search(&port).is_ok()
    }

    /// Whether the fabric lacks the device, or the device lacks the port.
    pub(super) fn is_absent(&self) -> bool {
        self.ports.is_empty() || self.fault == Some(CellFault::NoSuchPort)
    }
}

/// The nodes of a device that the name of an adapter, a chip or a board means.
struct Part {
    nodes: Vec<NodeId>,
    /// Whether the nodes' names bear the part's name out.
    is_known: bool,
    /// Whether the numbers after it are those of a chip's ports, not of a board's sockets.
    is_chip: bool,
    all_ports: Rc<[PortId]>,
}

pub(super) struct Targets<'a> {
    topology: &'a Topology,
    adapter_numbers: AdapterNumbers,
    /// By device and name. The empty name is the whole device.
    parts: FxHashMap<(usize, String), Rc<Part>>,
    /// By device.
    labels: FxHashMap<usize, FxHashMap<PortName, Vec<PortId>>>,
}

/// One end of a cable, on a device that was found.
#[derive(Clone, Copy)]
struct End<'a> {
    device: usize,
    nodes: &'a [NodeId],
    written: &'a PlannedEnd,
    name: &'a PortName,
}

impl<'a> Targets<'a> {
    /// `nodes` are by device, and hold every host that is found.
    pub(super) fn new(
        topology: &'a Topology,
        plan: &PlannedDevices<'_>,
        nodes: &[Vec<NodeId>],
    ) -> Self {
        Self {
            topology,
            adapter_numbers: AdapterNumbers::new(topology, plan, nodes),
            parts: FxHashMap::default(),
            labels: FxHashMap::default(),
        }
    }

    /// `nodes` are those of the device at that end, and the same in every call that has any.
    pub(super) fn of(&mut self, cable: &ListedCable<'_>, end: usize, nodes: &[NodeId]) -> Target {
        let (written, (device, name)) = (&cable.planned.ends[end], &cable.ends[end]);
        let unreadable = written.faulty_cell().map(|cell| cell.fault);
        if nodes.is_empty() {
            return Target { fault: unreadable, ..Target::default() };
        }
        let end = End { device: *device, nodes, written, name };
        let ports = match unreadable {
            Some(fault) => Err(fault),
            None if self.topology.node(nodes[0]).is_switch() => self.on_switch(end),
            None => self.on_host(end),
        };
        let fault = match ports {
            Ok(ports) if !ports.is_empty() => return Target { ports: ports.into(), fault: None },
            Ok(_) => CellFault::NoSuchPort,
            Err(fault) => fault,
        };
        let board = if fault == CellFault::Socket { name.part.as_str() } else { "" };
        Target { ports: Rc::clone(&self.part(end, board).all_ports), fault: Some(fault) }
    }

    fn on_switch(&mut self, end: End<'_>) -> Result<Vec<PortId>, CellFault> {
        let (topology, name) = (self.topology, end.name);
        if end.written.port.is_empty() {
            return Err(CellFault::Empty);
        }
        // A plain number is the port's own, whatever the panel says.
        if let ("", [number], [_]) = (&*name.part, &name.numbers[..], end.nodes) {
            return Ok(numbered(topology, end.nodes, *number));
        }
        let labels = self.labels.entry(end.device).or_insert_with(|| labels(topology, end.nodes));
        if let Some([port]) = labels.get(name).map(Vec::as_slice) {
            return Ok(vec![*port]);
        }
        let has_labels = !labels.is_empty();
        let part = self.part(end, &name.part);
        let is_split = SPLIT_PORT_COUNTS.contains(&topology.node(end.nodes[0]).port_count);
        match name.numbers[..] {
            [] => Err(CellFault::UnknownName),
            _ if part.nodes.is_empty() => Err(CellFault::NoSuchPort),
            _ if !part.is_known && end.nodes.len() == 1 => Err(CellFault::UnknownName),
            _ if !part.is_chip => Err(CellFault::Socket),
            [number] => Ok(numbered(topology, &part.nodes, number)),
            _ if has_labels => Err(CellFault::NoSuchPort),
            // A managed switch calls its port 7 `1/7`.
            [1, number] if !is_split => Ok(numbered(topology, &part.nodes, number)),
            _ => Err(CellFault::Socket),
        }
    }

    fn on_host(&mut self, end: End<'_>) -> Result<Vec<PortId>, CellFault> {
        let (topology, name) = (self.topology, end.name);
        let whole = self.part(end, "");
        let has_one_port = whole.all_ports.len() == 1;
        if end.written.port.is_empty() {
            let is_meant = end.written.column == PortColumn::Absent || has_one_port;
            return if is_meant { Ok(whole.all_ports.to_vec()) } else { Err(CellFault::Empty) };
        }
        if let Some((adapter, port)) = name.adapter_number(end.written.column) {
            return self.on_numbered_adapter(end, adapter, port);
        }
        let part = self.part(end, &name.part);
        let is_plain = name.part.is_empty() && !name.numbers.is_empty();
        let is_only_adapter = end.nodes.len() == 1
            && adapter_words(&name.part).iter().any(|word| FIRST_ADAPTERS.contains(&&**word));
        if !(is_plain || part.is_known || is_only_adapter) {
            let is_interface = name.part.split('/').any(|word| word.starts_with("ib"));
            return Err(if is_interface { CellFault::Interface } else { CellFault::UnknownName });
        }
        match name.numbers[..] {
            [] => Ok(part.all_ports.to_vec()),
            [number] => Ok(numbered(topology, &part.nodes, number)),
            [1, number] if part.nodes.len() <= 1 => Ok(numbered(topology, &part.nodes, number)),
            _ => Err(CellFault::UnknownName),
        }
    }

    fn on_numbered_adapter(
        &self,
        end: End<'_>,
        adapter: u16,
        port: Option<u16>,
    ) -> Result<Vec<PortId>, CellFault> {
        let topology = self.topology;
        let in_name = |id: &NodeId| adapters::number_in_name(topology.node(*id));
        let position = self.adapter_numbers.position(adapter);
        if let [only] = end.nodes {
            // The device's cell has named the adapter already.
            if end.written.guid.is_some() || end.written.device.contains(' ') {
                return Ok(numbered(topology, end.nodes, port.unwrap_or(1)));
            }
            // The second port of a host's only adapter is its second connection.
            if position == 1 && port.is_none() && topology.node(*only).port_count == 2 {
                return Ok(numbered(topology, end.nodes, 2));
            }
            if position == 0 && in_name(only).is_none() {
                return Ok(numbered(topology, end.nodes, port.unwrap_or(1)));
            }
        }
        let wanted = self.adapter_numbers.in_name(end.device, adapter);
        if wanted.is_none() || end.nodes.iter().all(|id| in_name(id).is_none()) {
            return Err(CellFault::AdapterNumber);
        }
        let nodes: Vec<NodeId> =
            end.nodes.iter().copied().filter(|id| in_name(id) == wanted).collect();
        Ok(numbered(topology, &nodes, port.unwrap_or(1)))
    }

    fn part(&mut self, end: End<'_>, name: &str) -> Rc<Part> {
        let entry = self.parts.entry((end.device, name.to_owned()));
        Rc::clone(entry.or_insert_with(|| Rc::new(part(self.topology, end, name))))
    }
}

/// The port of that number on each of `nodes` that has one.
fn numbered(topology: &Topology, nodes: &[NodeId], number: u16) -> Vec<PortId> {
    let Ok(number @ 1..) = u8::try_from(number) else { return Vec::new() };
    nodes.iter().filter_map(|id| topology.node(*id).port(number)).collect()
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

/// The words of a name, in which the adapter `HCA-2` is ibdm's `U2`.
fn adapter_words(name: &str) -> Vec<String> {
    let word = |word: String| word.trim_matches(['(', ')', '[', ']']).replace("hca-", "u");
    PortName::words(name).map(word).collect()
}

fn part(topology: &Topology, end: End<'_>, name: &str) -> Part {
    let words_of = |id: &NodeId| {
        let node = topology.node(*id);
        let names = [node.description.as_deref(), node.mapped_name.as_deref()];
        names.into_iter().flatten().flat_map(adapter_words).collect::<Vec<String>>()
    };
    let words: Vec<Vec<String>> = end.nodes.iter().map(words_of).collect();
    let stem = |word: &str| word.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    // The device's own name, as in `gpu7 mlx5_0`, chooses none of its nodes.
    let hosts = end.nodes.iter().filter_map(|id| topology.node(*id).host_name());
    let own_names = hosts.chain(end.written.device.split_whitespace().take(1));
    let own: Vec<String> = own_names.flat_map(|name| adapter_words(&Hosts::key(name))).collect();
    let mut wanted = adapter_words(name);
    wanted.retain(|word| !own.contains(&Hosts::key(word)));
    // Nor does a word of a kind that no node has, such as a slot beside `mlx5_0`.
    let is_telling =
        |wanted: &&String| words.iter().flatten().any(|word| stem(word) == stem(wanted));
    let telling: Vec<&String> = wanted.iter().filter(is_telling).collect();
    let fits =
        |(_, words): &(&NodeId, &Vec<String>)| telling.iter().all(|word| words.contains(word));
    let nodes: Vec<NodeId> = end.nodes.iter().zip(&words).filter(fits).map(|(id, _)| *id).collect();
    let is_known = if topology.node(end.nodes[0]).is_switch() {
        wanted.iter().all(|word| word == "u1" || is_telling(&word))
    } else {
        !telling.is_empty()
    };
    let names_chip =
        wanted.last().is_none_or(|word| stem(word) == "u" || word.ends_with(['a', 'b']));
    let is_chip = names_chip && is_known && nodes.len() <= 1;
    let all_ports = nodes.iter().flat_map(|id| topology.node(*id).external_ports()).collect();
    Part { nodes, is_known, is_chip, all_ports }
}
