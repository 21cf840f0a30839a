//! Files with a row for each port or cable, and no record of a node of its own.

use fabwatch_model::text::counted;
use fabwatch_model::{Ability, Guid, Lid, LinkRate, LinkState, NodeKind, PortId, Topology};
use rustc_hash::FxHashMap;

use crate::LineError;
use crate::foreign::assembly::{self, Assembly};

/// An adapter with four planes has a port for each.
const MOST_ADAPTER_PORTS: u8 = 4;
const ADAPTER_WORDS: [&str; 7] =
    ["mlx4_", "mlx5_", "HCA-", "qib0", "ConnectX", "BlueField", "Aggregation Node"];
const SWITCH_WORDS: [&str; 5] = ["MF0;", "Quantum", "SwitchIB", "SwitchX", "Infiniscale"];

#[derive(Debug, Clone, Copy)]
pub(crate) struct End<'a> {
    pub(crate) kind: NodeKind,
    pub(crate) node_guid: Guid,
    pub(crate) port_guid: Guid,
    pub(crate) number: u8,
    pub(crate) lid: Option<Lid>,
    pub(crate) description: Option<&'a str>,
    /// What is printed beside a switch's port.
    pub(crate) panel: Option<&'a str>,
    /// The rest are 0 or false where the format lacks them.
    pub(crate) port_count: u8,
    pub(crate) system_guid: Guid,
    pub(crate) vendor_id: u32,
    pub(crate) device_id: u16,
    pub(crate) is_master: bool,
}

impl End<'_> {
    pub(crate) fn new(kind: NodeKind, guid: Guid, number: u8, lid: u32) -> Self {
        Self {
            kind,
            node_guid: guid,
            port_guid: guid,
            number,
            lid: assembly::infiniband_lid(lid),
            description: None,
            panel: None,
            port_count: 0,
            system_guid: Guid(0),
            vendor_id: 0,
            device_id: 0,
            is_master: false,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Row<'a> {
    pub(crate) line: usize,
    pub(crate) near: End<'a>,
    /// `None` for an empty port, and for one whose link is up with nothing known behind it.
    pub(crate) far: Option<End<'a>>,
    pub(crate) rate: Option<LinkRate>,
    pub(crate) state: Option<LinkState>,
    /// The best rate that both ends are capable of.
    pub(crate) best: Option<LinkRate>,
}

impl<'a> Row<'a> {
    pub(crate) fn new(
        line: usize,
        near: End<'a>,
        far: Option<End<'a>>,
        rate: Option<LinkRate>,
    ) -> Self {
        Self { line, near, far, rate, state: None, best: None }
    }
}

pub(crate) fn ends_mut<'r, 'a>(rows: &'r mut [Row<'a>]) -> impl Iterator<Item = &'r mut End<'a>> {
    rows.iter_mut().flat_map(|row| [Some(&mut row.near), row.far.as_mut()]).flatten()
}

/// `how` says what shows that lines are missing.
pub(crate) fn excerpt_warning(line: usize, how: &str) -> LineError {
    let message =
        format!("{how}; the file is truncated or an excerpt, so the fabric may have more");
    LineError::new(line, message)
}

/// For a file that gives an adapter's port GUID for its own. The ports of one adapter have one
/// description, and GUIDs that count up with their numbers.
pub(crate) fn merge_adapters(rows: &mut [Row<'_>]) {
    fn key<'a>(end: &End<'a>) -> (u64, Option<&'a str>) {
        (end.port_guid.0.wrapping_sub(end.number.into()), end.description)
    }
    let mut lowest: FxHashMap<_, Guid> = FxHashMap::default();
    for end in ends_mut(rows).filter(|end| end.kind != NodeKind::Switch) {
        let guid = lowest.entry(key(end)).or_insert(end.port_guid);
        *guid = end.port_guid.min(*guid);
    }
    for end in ends_mut(rows).filter(|end| end.kind != NodeKind::Switch) {
        end.node_guid = lowest[&key(end)];
    }
}

pub(crate) fn is_name_of_adapter(name: &str) -> bool {
    ADAPTER_WORDS.iter().any(|word| name.contains(word))
}

/// For a file that does not state every node's kind. The others go by their ports and names.
pub(crate) fn settle_kinds(rows: &mut [Row<'_>], stated: &FxHashMap<Guid, NodeKind>) {
    // The lowest and the highest port that goes by each GUID.
    let mut numbers: FxHashMap<Guid, [u8; 2]> = FxHashMap::default();
    for end in ends_mut(rows) {
        let [lowest, highest] = numbers.entry(end.port_guid).or_insert([end.number; 2]);
        *lowest = end.number.min(*lowest);
        *highest = end.number.max(*highest);
    }
    for end in ends_mut(rows) {
        let [lowest, highest] = numbers[&end.port_guid];
        let name = end.description.unwrap_or_default();
        let is_name_of_switch = SWITCH_WORDS.iter().any(|word| name.contains(word));
        end.kind = match stated.get(&end.port_guid) {
            Some(kind) => *kind,
            None if name.ends_with("/RT") => NodeKind::Router,
            None if highest > MOST_ADAPTER_PORTS => NodeKind::Switch,
            None if is_name_of_adapter(name) => NodeKind::Host,
            None if lowest < highest || is_name_of_switch => NodeKind::Switch,
            None => NodeKind::Host,
        };
    }
}

pub(crate) struct Listed {
    pub(crate) topology: Topology,
    pub(crate) warnings: Vec<LineError>,
    /// The lines of the cables that were listed from one end only.
    pub(crate) one_sided: Vec<usize>,
}

impl Listed {
    /// What shows that lines are missing, in a format that lists each cable from both ends.
    pub(crate) fn one_sidedness(&self) -> Option<(usize, String)> {
        let how = format!(
            "only one end is listed of {}, the first on this line",
            counted(self.one_sided.len(), "cable")
        );
        Some((*self.one_sided.first()?, how))
    }
}

pub(crate) fn assemble(rows: &[Row<'_>]) -> Result<Listed, LineError> {
    let mut assembly = nodes(rows)?;
    let mut warnings = Vec::new();
    // By port: the line on which it was the near end.
    let mut listed_at = vec![None; assembly.topology.port_slots()];
    for row in rows {
        let at_line = |message| LineError::new(row.line, message);
        let near = describe_port(&mut assembly, &row.near).map_err(at_line)?;
        let Some(far) = &row.far else {
            let port = assembly.topology.port_mut(near);
            if port.peer.is_none() {
                port.state = row.state;
                port.far_end_silent = row.state.is_some_and(|state| state != LinkState::Down);
                port.rate = if port.far_end_silent { row.rate } else { None };
            }
            continue;
        };
        let far = describe_port(&mut assembly, far).map_err(at_line)?;
        let topology = &mut assembly.topology;
        if let Err(conflict) = assembly::join(topology, near, far) {
            warnings.push(keep_second_claim(topology, [near, far], row).ok_or(at_line(conflict))?);
        }
        listed_at[near.index()].get_or_insert(row.line);
        for end in [near, far] {
            let port = topology.port_mut(end);
            // The ends were read at different times. The lower rate is the one to look into.
            let rates = [port.rate, row.rate].into_iter().flatten();
            port.rate = rates.min_by(|a, b| a.gbps().total_cmp(&b.gbps()));
            port.state = row.state;
            if let Some(best) = row.best {
                port.enabled = Ability::new([best.width], [best.speed]);
            }
        }
    }
    let topology = assembly.topology;
    let mut one_sided: Vec<usize> = topology
        .ports()
        .filter(|(_, port)| port.peer.is_some_and(|peer| listed_at[peer.index()].is_none()))
        .filter_map(|(id, _)| listed_at[id.index()])
        .collect();
    one_sided.sort_unstable();
    Ok(Listed { topology, warnings, one_sided })
}

/// Two adapters with one GUID show as one port with two cables. Each switch port keeps its own.
fn keep_second_claim(topology: &mut Topology, ends: [PortId; 2], row: &Row) -> Option<LineError> {
    let is_switch = |end: PortId| topology.node_of(end).is_switch();
    let [switch, host] = if is_switch(ends[0]) { ends } else { [ends[1], ends[0]] };
    let port = topology.port(switch);
    if !is_switch(switch) || is_switch(host) || port.number == 0 {
        return None;
    }
    if port.peer.is_some_and(|peer| peer != host) {
        return None;
    }
    let first = topology.port(host).peer?;
    topology.port_mut(switch).peer = Some(host);
    let message = format!(
        "{} has two cables, to {} and to {}; two adapters may share its GUID",
        topology.port_label(host),
        topology.port_label(first),
        topology.port_label(switch)
    );
    Some(LineError::new(row.line, message))
}

fn nodes(rows: &[Row<'_>]) -> Result<Assembly, LineError> {
    let (mut nodes, mut index) = (Vec::<(usize, End)>::new(), FxHashMap::default());
    for row in rows {
        for end in [Some(row.near), row.far].into_iter().flatten() {
            let at = *index.entry(end.node_guid).or_insert(nodes.len());
            if at == nodes.len() {
                nodes.push((row.line, end));
            }
            let node = &mut nodes[at].1;
            if end.kind == NodeKind::Switch {
                node.kind = NodeKind::Switch;
            }
            node.port_count = node.port_count.max(end.port_count).max(end.number);
            node.description = node.description.or(end.description);
            node.device_id = node.device_id.max(end.device_id);
        }
    }
    let mut assembly = Assembly::default();
    for (line, end) in nodes {
        let id = assembly
            .add(end.node_guid, end.kind, end.port_count.max(1))
            .map_err(|message| LineError::new(line, message))?;
        let node = assembly.topology.node_mut(id);
        node.description = end.description.map(str::to_owned);
        node.system_guid = end.system_guid;
        node.vendor_id = end.vendor_id;
        node.device_id = end.device_id;
    }
    Ok(assembly)
}

fn describe_port(assembly: &mut Assembly, end: &End<'_>) -> Result<PortId, String> {
    let id = assembly.port(end.node_guid, end.number)?;
    let topology = &mut assembly.topology;
    let agent = topology.port_mut(topology.agent_of(id));
    agent.guid = end.port_guid;
    agent.lid = agent.lid.or(end.lid);
    if end.is_master {
        agent.runs_manager = true;
        topology.manager_lid = end.lid;
    }
    if let (Some(label), NodeKind::Switch) = (end.panel, end.kind) {
        topology.set_panel_label(id, label);
    }
    Ok(id)
}
