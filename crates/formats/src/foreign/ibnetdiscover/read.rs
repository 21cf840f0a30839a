//! Builds a topology from the lines. Every cable is listed at both ends, and the two must agree:
//! that is how a damaged or shortened file is told from a smaller fabric.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, LinkRate, NodeId, NodeKind, PortId, Speed, Topology};
use rustc_hash::FxHashMap;

use super::line::{self, Comment, Line, NodeLine, PortLine, Property};
use crate::foreign::assembly;
use crate::{LineError, Recording, lines};

/// Hand-written ibsim files have no GUIDs; their nodes get this plus 256 times their position.
const MADE_UP_GUIDS: u64 = 0x10_0000;

#[derive(Default)]
struct Reader<'a> {
    topology: Topology,
    by_id: FxHashMap<&'a str, NodeId>,
    /// By `Property`, for the next node.
    properties: [Option<u64>; 4],
    current: Option<(NodeId, &'a str)>,
    /// By port: its line, and the far end that it names.
    claims: Vec<Option<(usize, &'a str, u8)>>,
    /// The cables to routers, each with its line and the id of its near end.
    to_routers: Vec<(usize, &'a str, PortLine<'a>)>,
}

/// The topology alone, for a text that is known to be of this format.
pub fn parse(text: &str) -> Result<Topology, LineError> {
    read(text).map(|recording| recording.topology).map_err(|error| lines::blame_cut(text, error))
}

pub(crate) fn read(text: &str) -> Result<Recording, LineError> {
    let (mut reader, mut origin) = (Reader::default(), None);
    let mut is_grouped = false;
    // The lines of cables without a rate, and how many have one.
    let (mut without_rate, mut with_rate) = (Vec::new(), 0);
    for (number, content) in lines::numbered(text) {
        let at_line = |message| LineError { line: number, message };
        match line::parse(content).map_err(at_line)? {
            Line::Property(property, value) => {
                reader.properties[property as usize] = Some(value);
                reader.current = None;
            }
            Line::Node(NodeLine { comment, .. }) | Line::Port(PortLine { comment, .. })
                if comment.is_broken() =>
            {
                return Err(at_line(
                    "a name's closing quote is missing; if the line was wrapped, join its halves"
                        .to_owned(),
                ));
            }
            Line::Node(node) => reader.add_node(&node).map_err(at_line)?,
            Line::Port(port) => {
                reader.add_port(number, &port).map_err(at_line)?;
                if port.comment.is_complete() {
                    with_rate += 1
                } else {
                    without_rate.push(number)
                }
                if port.far_id.starts_with("R-")
                    && let Some((_, near_id)) = reader.current
                {
                    reader.to_routers.push((number, near_id, port));
                }
            }
            Line::Origin(node, port) => origin = Some((node, port)),
            Line::NonChassisNodes => is_grouped = true,
            Line::Other => {}
        }
    }
    let cut = |how: &str| Err(lines::truncated(lines::last(text), how));
    if reader.topology.node_slots() == 0 {
        return cut("it ends without a Switch, Ca or Rt line");
    }
    if reader.properties.iter().any(Option::is_some) {
        return cut("it ends in the middle of a node");
    }
    let lacks_rates = with_rate >= without_rate.len();
    if lacks_rates && without_rate.last().is_some_and(|line| lines::is_unfinished(text, *line)) {
        return cut("it ends in the middle of this line");
    }
    let mut warnings = if is_grouped { reader.add_missing_routers()? } else { Vec::new() };
    reader.connect()?;
    let mut topology = reader.topology;
    if topology.link_count() == 0
        && origin.is_some_and(|(guid, _)| topology.nodes().all(|(_, node)| node.guid != guid))
    {
        return cut("it ends before the first cable");
    }
    let is_origin = |agent: &PortId| {
        origin == Some((topology.node_of(*agent).guid, topology.port(*agent).guid))
    };
    let origin = topology.agents().find(is_origin);
    topology.origin = origin;
    // Ours for an Omni-Path fabric has its rates.
    let speed = topology.ports().find_map(|(_, port)| Some(port.rate?.speed));
    topology.technology = speed.map(Speed::technology).unwrap_or_default();
    let unknown = "this cable's rate cannot be read; if the line was wrapped, join its halves";
    if lacks_rates {
        warnings.extend(without_rate.into_iter().map(|line| LineError::new(line, unknown)));
    }
    Ok(Recording { warnings, ..Recording::new(topology) })
}

impl<'a> Reader<'a> {
    fn add_node(&mut self, line: &NodeLine<'a>) -> Result<(), String> {
        let properties = std::mem::take(&mut self.properties);
        let property = |property: Property| properties[property as usize];
        let in_id = line
            .id
            .split_once('-')
            .filter(|(kind, digits)| kind.len() == 1 && digits.len() == 16)
            .and_then(|(_, digits)| digits.parse().ok());
        let made_up = Guid(MADE_UP_GUIDS + 256 * self.topology.node_slots() as u64);
        // ibdiagnet writes the system's GUID after `switchguid=`, for every chip of a director.
        let guid = in_id.or(property(Property::NodeGuid).map(Guid)).unwrap_or(made_up);

        let id = assembly::add_node(&mut self.topology, guid, line.kind, line.port_count)?;
        if self.by_id.insert(line.id, id).is_some() {
            return Err(format!(
                "{:?} is described twice; if the file holds two runs of ibnetdiscover, keep one",
                excerpt(line.id)
            ));
        }
        self.claims.resize(self.topology.port_slots(), None);
        self.current = Some((id, line.id));

        let node = self.topology.node_mut(id);
        // In a hand-written file, the id is the name.
        let name_in_id = if in_id.is_none() { Some(line.id) } else { None };
        node.description = line.comment.description.or(name_in_id).map(str::to_owned);
        node.system_guid = Guid(property(Property::SystemGuid).unwrap_or(0));
        node.vendor_id = property(Property::Vendor)
            .unwrap_or(0)
            .try_into()
            .map_err(|_| "its vendid is too large; correct it")?;
        node.device_id = property(Property::Device)
            .unwrap_or(0)
            .try_into()
            .map_err(|_| "its devid is too large; correct it")?;
        node.enhanced_port0 =
            line.kind == NodeKind::Switch && line.comment.after.contains("enhanced");
        if let Some(port0) = node.port(0) {
            let port = self.topology.port_mut(port0);
            port.guid = guid;
            (port.lid, port.lmc) = line::address(line.comment.after);
        }
        Ok(())
    }

    fn add_port(&mut self, number: usize, line: &PortLine<'a>) -> Result<(), String> {
        let (node, _) = self
            .current
            .ok_or("this port belongs to no node; the Switch, Ca or Rt line above it is missing")?;
        let node = self.topology.node(node);
        let id = if line.number > 0 { node.port(line.number) } else { None };
        let id = id.ok_or_else(|| {
            format!(
                "there is no port {} on a node of {} ports; correct one of the two",
                line.number, node.port_count
            )
        })?;
        if let Some((first, ..)) =
            self.claims[id.index()].replace((number, line.far_id, line.far_number))
        {
            return Err(format!(
                "port {} is also on line {first}; remove one, or restore the node's line between them",
                line.number
            ));
        }
        let is_switch = node.is_switch();
        let port = self.topology.port_mut(id);
        port.rate = line.comment.rate();
        if !is_switch {
            port.guid = line.last_note.and_then(|guid| guid.parse().ok()).unwrap_or_default();
            (port.lid, port.lmc) = line::address(line.comment.before);
        } else if let Some(label) = line.first_note {
            self.topology.set_panel_label(id, label);
        }
        Ok(())
    }

    /// `--grouping` leaves out a router that is in a chassis. The cables to it say who it is.
    fn add_missing_routers(&mut self) -> Result<Vec<LineError>, LineError> {
        let mut cables = std::mem::take(&mut self.to_routers);
        cables.retain(|(.., cable)| !self.by_id.contains_key(cable.far_id));
        // A router's highest port comes first, and gives its number of ports.
        cables.sort_by_key(|(.., cable)| std::cmp::Reverse(cable.far_number));
        let mut warnings = Vec::new();
        for (line, near_id, cable) in cables {
            let at_line = |message| LineError::new(line, message);
            let description = cable.comment.description;
            if !self.by_id.contains_key(cable.far_id) {
                let comment = Comment { description, ..Comment::default() };
                let port_count = cable.far_number;
                let router =
                    NodeLine { kind: NodeKind::Router, port_count, id: cable.far_id, comment };
                self.add_node(&router).map_err(at_line)?;
                warnings.push(at_line(format!(
                    "`ibnetdiscover --grouping` left out the router {:?}, so only its cables are known",
                    excerpt(description.unwrap_or(cable.far_id))
                )));
            }
            let router = self.by_id[cable.far_id];
            let id =
                assembly::port_of(&self.topology, router, cable.far_number).map_err(at_line)?;
            self.claims[id.index()] = Some((line, near_id, cable.number));
            let port = self.topology.port_mut(id);
            port.guid = cable.far_guid.unwrap_or_default();
            port.rate = cable.comment.rate();
            (port.lid, port.lmc) = line::address(cable.comment.after);
        }
        Ok(warnings)
    }

    fn connect(&mut self) -> Result<(), LineError> {
        for (near, claim) in (0..).map(PortId).zip(&self.claims) {
            let Some((line, far_id, far_number)) = *claim else { continue };
            let at_line = |problem: &str| LineError {
                line,
                message: format!(
                    "this cable leads to {:?} port {far_number}, {problem}",
                    excerpt(far_id)
                ),
            };
            let far = self.far_end(near).ok_or_else(|| at_line("which the file does not describe; it is truncated or incomplete, so save it again"))?;
            match self.claims[far.index()] {
                None => {
                    return Err(at_line(
                        "which does not list it; the file is truncated or incomplete, so save it again",
                    ));
                }
                Some((other, ..)) if self.far_end(far) != Some(near) => {
                    return Err(at_line(&format!(
                        "but line {other} joins that port to another; correct one of them"
                    )));
                }
                Some(_) => self.topology.connect(near, far),
            }
            // The ends were read at different times. The lower rate is the one to look into.
            if let (Some(a), Some(b)) =
                (self.topology.port(near).rate, self.topology.port(far).rate)
            {
                self.topology.port_mut(near).rate =
                    Some(LinkRate { width: a.width.min(b.width), speed: a.speed.min(b.speed) });
            }
        }
        Ok(())
    }

    fn far_end(&self, near: PortId) -> Option<PortId> {
        let (_, id, number) = self.claims[near.index()]?;
        self.topology.node(*self.by_id.get(id)?).port(number)
    }
}
