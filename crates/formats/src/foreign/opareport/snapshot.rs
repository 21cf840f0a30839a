//! `opareport -o snapshot`. It holds management keys, which are never read.

use fabwatch_model::Counter::{self, *};
use fabwatch_model::{
    Ability, ActiveLanes, Configuration, CounterSet, DownReason, Guid, Inspection, Lid, LinkRate,
    LinkState, Manager, ManagerState, Moment, NodeId, OpaCounters, PortId, PortSettings,
    PortStatus, Routes, Speed, Table, Technology,
};
use jiff::Timestamp;

use super::{Element, walk};
use crate::foreign::assembly::{self, Assembly};
use crate::{LineError, Recording, lines};

const MASTER: u8 = 3;
/// The file gives one time, to the second, and its counters were read around it.
const READ_AT: (u64, u32) = (5_000_000, 5_000_000);
const COUNTERS: [(&str, Counter); 27] = [
    ("XmitData", XmitData),
    ("RcvData", RcvData),
    ("XmitPkts", XmitPackets),
    ("RcvPkts", RcvPackets),
    ("MulticastXmitPkts", MulticastXmitPackets),
    ("MulticastRcvPkts", MulticastRcvPackets),
    ("XmitWait", XmitWait),
    ("CongDiscards", CongestionDiscards),
    ("RcvFECN", RcvFecn),
    ("RcvBECN", RcvBecn),
    ("XmitTimeCong", XmitTimeCongestion),
    ("XmitWastedBW", XmitWastedBandwidth),
    ("XmitWaitData", XmitWaitData),
    ("RcvBubble", RcvBubble),
    ("MarkFECN", MarkFecn),
    ("RcvConstraintErrors", RcvConstraintErrors),
    ("RcvSwitchRelayErrors", RcvSwitchRelayErrors),
    ("XmitDiscards", XmitDiscards),
    ("XmitConstraintErrors", XmitConstraintErrors),
    ("RcvRemotePhysicalErrors", RcvRemotePhysicalErrors),
    ("LocalLinkIntegrityErrors", LocalLinkIntegrityErrors),
    ("RcvErrors", RcvErrors),
    ("ExcessiveBufferOverruns", ExcessiveBufferOverruns),
    ("FMConfigErrors", FmConfigErrors),
    ("LinkErrorRecovery", LinkErrorRecoveries),
    ("LinkDowned", LinkDowned),
    ("UncorrectableErrors", UncorrectableErrors),
];

#[derive(Default)]
struct NodeTags {
    guid: Option<Guid>,
    kind: Option<u8>,
    port_count: Option<u8>,
    description: Option<String>,
    system_guid: Guid,
    vendor_id: u32,
    device_id: u16,
    ports: Vec<PortTags>,
    table: Table,
}

/// Widths and speeds are the masks of the wire.
#[derive(Default)]
struct PortTags {
    number: Option<u8>,
    guid: Guid,
    lid: u32,
    lmc: u8,
    state: u8,
    width: u16,
    speed: u16,
    widths: u16,
    speeds: u16,
    xmit_width: u16,
    rcv_width: u16,
    down_reasons: [u8; 2],
    counters: Option<OpaCounters>,
    settings: PortSettings,
    keys: Vec<u16>,
}

#[derive(Default)]
struct Reader {
    assembly: Assembly,
    node: NodeTags,
    port: PortTags,
    counters: Vec<(PortId, OpaCounters)>,
    /// Each end's node and port, and the line.
    link: [(Option<Guid>, Option<u8>); 2],
    links: Vec<([(Guid, u8); 2], usize)>,
    /// A port's GUID, and the manager's state and priority.
    manager: (Guid, [u8; 2]),
    managers: Vec<(Guid, [u8; 2])>,
    tables: Vec<(NodeId, Table)>,
    configuration: Configuration,
}

pub(crate) fn parse(text: &str, start: usize) -> Result<Recording, LineError> {
    let mut reader = Reader::default();
    reader.assembly.topology.technology = Technology::OmniPath;
    let time = walk(text, start, |element| reader.visit(element))?;
    let Reader { mut assembly, links, managers, counters, tables, configuration, .. } = reader;
    if assembly.topology.node_slots() == 0 {
        let message = "this snapshot has no node; make one with `opareport -s -o snapshot`";
        return Err(LineError::new(lines::at(text, start), message));
    }
    for ([a, b], line) in links {
        let mut join = || {
            let (a, b) = (assembly.port(a.0, a.1)?, assembly.port(b.0, b.1)?);
            assembly::join(&mut assembly.topology, a, b)
        };
        join().map_err(|message| LineError::new(line, message))?;
    }
    let mut topology = assembly.topology;
    let (listed, mut managers) = (rustc_hash::FxHashMap::from_iter(managers), Vec::new());
    for agent in topology.agents().collect::<Vec<_>>() {
        let port = topology.port_mut(agent);
        let Some(&[state, priority]) = listed.get(&port.guid) else { continue };
        port.runs_manager = true;
        if state == MASTER {
            topology.manager_lid = port.lid;
        }
        managers.push(Manager {
            agent,
            state: ManagerState::from_code(state),
            priority: Some(priority),
            sa_answers: None,
        });
    }
    let (mut routes, blocks) = (Routes::default(), topology.host_blocks());
    for (switch, mut table) in tables {
        table.add_empty_blocks(&blocks);
        *routes.table_mut(switch) = table;
        routes.is_whole = true;
    }
    let (routes, configuration) = (routes.into(), configuration.into());
    let inspection = Inspection {
        routes,
        configuration,
        managers: Some(managers).filter(|it| !it.is_empty()),
        ..Inspection::default()
    };
    let mut readings =
        if counters.is_empty() { Vec::new() } else { crate::saved::unanswered(&topology) };
    for (port, counters) in counters {
        let reading = &mut readings[port.index()];
        reading.status = PortStatus::Ok;
        *reading.omni_path_mut() = counters;
    }
    let time = time.and_then(|seconds| Timestamp::from_second(seconds).ok());
    Ok(Recording { time, readings, inspection, ..Recording::new(topology) })
}

fn widths(mask: u16) -> impl Iterator<Item = u8> {
    (1..=4).filter(move |lanes| mask >> (lanes - 1) & 1 != 0)
}

fn speeds(mask: u16) -> impl Iterator<Item = Speed> {
    (0..).zip(Speed::OMNI_PATH).filter(move |(bit, _)| mask >> bit & 1 != 0).map(|(_, speed)| speed)
}

impl Reader {
    fn visit(&mut self, element: &Element<'_, '_>) -> Result<(), String> {
        let guid = || element.number().map(Guid);
        match element.path {
            ["Nodes", "Node", .., "LinearFDB", "Value"] => {
                let lid = element
                    .attribute()
                    .filter(|lid| *lid < 1 << 24)
                    .ok_or("a route's <Value> needs a LID; correct it")?;
                self.node.table.set_exit(Lid(lid), element.number()?);
            }
            ["Nodes", "Node", "PortInfo", "PortStatus", name] => self.count(name, element)?,
            ["Nodes", "Node", "PortInfo", .., name] => self.describe_port(name, element)?,
            ["Nodes", "Node", "PortInfo"] if self.node.ports.len() > usize::from(u8::MAX) => {
                return Err("a node has at most 255 ports; correct the file".to_owned());
            }
            ["Nodes", "Node", "PortInfo"] => self.node.ports.push(std::mem::take(&mut self.port)),
            ["Nodes", "Node", name] => match *name {
                "NodeGUID" => self.node.guid = Some(guid()?),
                "NodeType_Int" => self.node.kind = Some(element.number()?),
                "NumPorts" => self.node.port_count = Some(element.number()?),
                "NodeDesc" => self.node.description = Some(element.text.to_owned()),
                "SystemImageGUID" => self.node.system_guid = guid()?,
                "VendorID" => self.node.vendor_id = element.number()?,
                "DeviceID" => self.node.device_id = element.number()?,
                _ => {}
            },
            ["Nodes", "Node"] => self.add_node()?,
            ["Links", "Link", end @ ("From" | "To"), name] => {
                let end = &mut self.link[usize::from(*end == "To")];
                match *name {
                    "NodeGUID" => end.0 = Some(guid()?),
                    "PortNum" => end.1 = Some(element.number()?),
                    _ => {}
                }
            }
            ["Links", "Link"] => {
                let [a, b] = std::mem::take(&mut self.link).map(|(guid, port)| guid.zip(port));
                let ends = a.zip(b).ok_or(
                    "a <Link> needs <From> and <To>, each with <NodeGUID> and <PortNum>; add them",
                )?;
                self.links.push((ends.into(), element.line));
            }
            ["SMs", "SM", "PortGUID"] => self.manager.0 = guid()?,
            ["SMs", "SM", "State_Int"] => self.manager.1[0] = element.number()?,
            ["SMs", "SM", "Priority"] => self.manager.1[1] = element.number()?,
            ["SMs", "SM"] => self.managers.push(std::mem::take(&mut self.manager)),
            _ => {}
        }
        Ok(())
    }

    fn describe_port(&mut self, name: &str, element: &Element<'_, '_>) -> Result<(), String> {
        let port = &mut self.port;
        match name {
            "PortNum" => port.number = Some(element.number()?),
            "GUID" => port.guid = Guid(element.number()?),
            "EndPortLID" => port.lid = element.number()?,
            "LMC" => port.lmc = element.number()?,
            "PortState_Int" => port.state = element.number()?,
            "LinkWidthActive_Int" => port.width = element.number()?,
            "LinkSpeedActive_Int" => port.speed = element.number()?,
            "LinkWidthEnabled_Int" => port.widths = element.number()?,
            "LinkSpeedEnabled_Int" => port.speeds = element.number()?,
            "LinkWidthDowngradeTxActive_Int" => port.xmit_width = element.number()?,
            "LinkWidthDowngradeRxActive_Int" => port.rcv_width = element.number()?,
            "PKey" if port.keys.len() < usize::from(u16::MAX) => port.keys.push(element.number()?),
            "SMLID" => port.settings.manager_lid = element.number()?,
            "MTUActive" => {
                let (lane, mtu) = (element.attribute(), element.text.trim().parse().unwrap_or(0));
                port.settings.mtu = if lane == Some(0) { mtu } else { port.settings.mtu };
                port.settings.data_lanes =
                    port.settings.data_lanes.saturating_add(u8::from(lane < Some(8) && mtu > 0));
            }
            // Of a log of reasons, the last stays.
            "LinkDownReason_Int" => port.down_reasons[0] = element.number()?,
            "NeighborLinkDownReason_Int" => port.down_reasons[1] = element.number()?,
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, name: &str, element: &Element<'_, '_>) -> Result<(), String> {
        let at = Moment::new(READ_AT.0, READ_AT.1);
        let counters = self.port.counters.get_or_insert_default();
        if name == "LinkQualityIndicator" {
            counters.quality = Some(element.number()?);
        } else if let Some((_, counter)) = COUNTERS.iter().find(|(tag, _)| *tag == name) {
            let value = [(*counter, element.number()?)];
            if CounterSet::OPA_DATA.contains(*counter) {
                counters.data.store(at, (*counter).into(), &value);
            } else {
                counters.errors.store(at, (*counter).into(), &value);
                counters.errors_read_at = at;
            }
        }
        Ok(())
    }

    fn add_node(&mut self) -> Result<(), String> {
        let tags = std::mem::take(&mut self.node);
        let (Some(guid), Some(kind), Some(port_count)) = (tags.guid, tags.kind, tags.port_count)
        else {
            return Err("a <Node> needs <NodeGUID>, <NodeType_Int> and <NumPorts>; add them".into());
        };
        if self.assembly.find(guid).is_some() {
            return Err(format!("node {guid} is described twice; remove one"));
        }
        let id = self.assembly.add(guid, assembly::node_kind(kind)?, port_count)?;
        let node = self.assembly.topology.node_mut(id);
        node.description = tags.description;
        node.system_guid = tags.system_guid;
        node.vendor_id = tags.vendor_id;
        node.device_id = tags.device_id;
        if !tags.table.blocks().is_empty() && node.is_switch() {
            self.tables.push((id, tags.table));
        }
        tags.ports.into_iter().try_for_each(|port| self.add_port(id, port))
    }

    fn add_port(&mut self, node: NodeId, tags: PortTags) -> Result<(), String> {
        let topology = &mut self.assembly.topology;
        let number = tags.number.ok_or("a <PortInfo> of this node lacks <PortNum>; add it")?;
        let id = assembly::port_of(topology, node, number)?;
        let is_agent = topology.agent_of(id) == id;
        if tags.settings != PortSettings::default() {
            self.configuration
                .set_settings(id, PortSettings { enforces_partitions: true, ..tags.settings });
        }
        if !tags.keys.is_empty() {
            self.configuration.set_keys(id, tags.keys);
        }
        let port = topology.port_mut(id);
        port.state = assembly::link_state(tags.state);
        if is_agent {
            port.guid = tags.guid;
            port.lmc = tags.lmc.min(7);
            port.lid = (tags.lid != 0).then_some(Lid(tags.lid));
        }
        if number == 0 {
            return Ok(());
        }
        port.enabled = Ability::new(widths(tags.widths), speeds(tags.speeds));
        [port.down_reason, port.peer_down_reason] = tags.down_reasons.map(DownReason::new);
        if port.state > Some(LinkState::Down) {
            let rate = widths(tags.width).max().zip(speeds(tags.speed).max());
            port.rate = rate.map(|(width, speed)| LinkRate { width, speed });
            let lanes = widths(tags.xmit_width).max().zip(widths(tags.rcv_width).max());
            port.lanes = lanes.map(|(xmit, rcv)| ActiveLanes { xmit, rcv });
            self.counters.extend(tags.counters.map(|counters| (id, counters)));
        }
        Ok(())
    }
}
