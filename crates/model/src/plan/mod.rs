//! The cables that a fabric should have, as somebody wrote them down.

mod build;
mod cell;
mod port_name;

use std::fmt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::cell::CellFault;
pub use self::port_name::PortName;
use crate::{Guid, LinkRate, NodeKind, PortId, Speed, Technology, Topology};

/// It may contradict itself, and list a cable from both ends. Its text is untrusted.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Plan {
    /// `None` if the format serves both.
    pub technology: Option<Technology>,
    pub cables: Vec<PlannedCable>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlannedCable {
    pub ends: [PlannedEnd; 2],
    pub rate: PlannedRate,
    /// The text of a rate or a width that could not be read.
    pub unread_rate: Option<String>,
    /// What is written on the cable.
    pub label: Option<String>,
    /// Where the file has it; 0 in a plan that was made from a topology.
    pub line: usize,
    /// The sheet of a workbook, whose row is then `line`.
    pub sheet: Option<Arc<str>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PlannedEnd {
    /// A node, a host or a chassis. Empty if there is only the GUID.
    pub device: String,
    pub guid: Option<Guid>,
    pub kind: Option<NodeKind>,
    /// As written.
    pub port: String,
    pub column: PortColumn,
}

/// What the plan's column of ports holds at one end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum PortColumn {
    #[default]
    Port,
    /// On a host, a number counts its adapters, as under NVIDIA's heading `HCA/Port`.
    Adapter,
    PatchPanel,
    /// There is none, so the plan does not say which port of a host is meant.
    Absent,
}

/// A cell for which a cable cannot be checked.
#[derive(Debug, Clone, Copy)]
pub struct FaultyCell<'a> {
    pub fault: CellFault,
    pub text: &'a str,
    /// `None` for the rate.
    pub end: Option<&'a PlannedEnd>,
}

/// The least that a link should run at. What is `None` may be anything.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PlannedRate {
    pub width: Option<u8>,
    pub speed: Option<Speed>,
    /// As it is sold, which for the older speeds counts the line code.
    pub gbps: Option<f64>,
}

/// How a fabric compared with a plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PlanTally {
    /// The plan's.
    pub switches: usize,
    pub hosts: usize,
    pub routers: usize,
    pub cables: usize,
    pub cables_in_place: usize,
    /// The fabric's links that the plan is not about.
    pub links_outside: usize,
}

/// The devices of a plan, and which two each cable joins.
#[derive(Debug)]
pub struct PlannedDevices<'a> {
    /// Each device's first mention and its kind.
    pub devices: Vec<(&'a PlannedEnd, NodeKind)>,
    /// Each cable once.
    pub cables: Vec<ListedCable<'a>>,
}

#[derive(Debug)]
pub struct ListedCable<'a> {
    pub planned: &'a PlannedCable,
    /// Each end's index in `devices`, and its port.
    pub ends: [(usize, PortName); 2],
}

impl Plan {
    /// Asks for a fabric to be as it was.
    pub fn of_topology(topology: &Topology) -> Self {
        let end = |port: PortId| {
            let node = topology.node_of(port);
            PlannedEnd {
                device: node.name().unwrap_or_default().trim().to_owned(),
                guid: Some(node.guid),
                kind: Some(node.kind),
                port: topology.port(port).number.to_string(),
                column: PortColumn::Port,
            }
        };
        let cable = |(a, b)| PlannedCable {
            ends: [end(a), end(b)],
            rate: topology.link_rate(a).map(PlannedRate::from).unwrap_or_default(),
            ..PlannedCable::default()
        };
        let cables = topology.sorted_links().into_iter().map(cable).collect();
        Self { technology: Some(topology.technology), cables }
    }

    pub fn devices(&self) -> PlannedDevices<'_> {
        // A device that some rows give a GUID is the same in those that give only its name.
        let mut guids = FxHashMap::default();
        for end in self.cables.iter().flat_map(|cable| &cable.ends) {
            if let Some(guid) = end.guid {
                let known = guids.entry(name_key(&end.device)).or_insert(Some(guid));
                if *known != Some(guid) || end.device.is_empty() {
                    *known = None;
                }
            }
        }
        let (mut index, mut firsts) = (FxHashMap::default(), Vec::new());
        // By device: the kind that the plan states, and whether its ports are a switch's.
        let mut kinds: Vec<(Option<NodeKind>, bool)> = Vec::new();
        let (mut listed, mut cables) = (FxHashSet::default(), Vec::new());
        for planned in &self.cables {
            let ends = planned.ends.each_ref().map(|end| {
                let name = name_key(&end.device);
                let key = end.guid.or(guids.get(&name).copied().flatten()).ok_or(name);
                let device = *index.entry(key).or_insert(firsts.len());
                if device == firsts.len() {
                    firsts.push(end);
                    kinds.push((None, false));
                }
                if firsts[device].guid.is_none() {
                    firsts[device] = end;
                }
                (device, PortName::parse(&end.port))
            });
            for (near, far) in [(0, 1), (1, 0)] {
                let (written, (device, port)) = (&planned.ends[near], &ends[near]);
                let faces_host = ends[far].1.is_on_host()
                    || (planned.ends[far].column == PortColumn::Adapter
                        && written.column != PortColumn::Adapter);
                let (kind, is_switch) = &mut kinds[*device];
                *kind = kind.or(written.kind);
                *is_switch |=
                    port.is_on_switch(written.column) || (faces_host && !port.is_on_host());
            }
            let mut both = ends.clone();
            both.sort();
            // Two rows that both say `TBD` are two cables.
            if listed.insert(both)
                || planned.faulty_cells().next().is_some_and(|cell| cell.end.is_some())
            {
                cables.push(ListedCable { planned, ends });
            }
        }
        let kind = |(stated, is_switch): (Option<NodeKind>, bool)| {
            stated.unwrap_or(if is_switch { NodeKind::Switch } else { NodeKind::Host })
        };
        PlannedDevices {
            devices: firsts.into_iter().zip(kinds.into_iter().map(kind)).collect(),
            cables,
        }
    }
}

impl PlannedDevices<'_> {
    /// Each end that numbers an adapter: its device, and the number.
    pub fn adapter_numbers(&self) -> impl Iterator<Item = (usize, u16)> {
        let ends = self.cables.iter().flat_map(|cable| cable.ends.iter().zip(&cable.planned.ends));
        ends.filter_map(|((device, port), written)| {
            Some((*device, port.adapter_number(written.column)?.0))
        })
    }

    /// Adapters are counted from 1, unless the plan has an adapter 0.
    pub fn first_adapter_number(&self) -> u16 {
        u16::from(self.adapter_numbers().all(|(_, number)| number > 0))
    }

    pub fn count(&self, kind: NodeKind) -> usize {
        self.devices.iter().filter(|(end, its)| *its == kind && end.names_device()).count()
    }
}

/// The spelling in which two names of one device are equal.
pub fn name_key(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl PlannedCable {
    /// `line 7`, or `line 7 of the sheet "Compute"`. `None` if it is from no file.
    pub fn place(&self) -> Option<String> {
        match (self.line, &self.sheet) {
            (0, _) => None,
            (line, None) => Some(format!("line {line}")),
            (line, Some(sheet)) => Some(format!("line {line} of the sheet {sheet:?}")),
        }
    }

    /// The cells that cannot be read, whatever the fabric.
    pub fn faulty_cells(&self) -> impl Iterator<Item = FaultyCell<'_>> {
        let rate = self.unread_rate.as_deref();
        let rate = rate.map(|text| FaultyCell { fault: CellFault::Rate, text, end: None });
        self.ends.iter().filter_map(PlannedEnd::faulty_cell).chain(rate)
    }
}

/// `"TBD" as the port of leaf3`.
impl fmt::Display for FaultyCell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = crate::text::excerpt(self.text);
        match self.end {
            None => write!(f, "{text:?} as the rate"),
            Some(end) if end.names_device() => {
                write!(f, "{text:?} as the port of {}", end.device_label())
            }
            Some(_) => write!(f, "{text:?} as a device"),
        }
    }
}

impl PlannedEnd {
    /// False if the device's cell is empty, or holds something other than a name.
    pub fn names_device(&self) -> bool {
        self.guid.is_some() || CellFault::of_device(&self.device).is_none()
    }

    /// The cell that cannot be read, whatever the fabric.
    pub fn faulty_cell(&self) -> Option<FaultyCell<'_>> {
        let (fault, text) = if !self.names_device() {
            (CellFault::of_device(&self.device)?, &self.device)
        } else if self.column == PortColumn::PatchPanel {
            (CellFault::PatchPanel, &self.port)
        } else {
            (CellFault::of_port(&self.port)?, &self.port)
        };
        Some(FaultyCell { fault, text, end: Some(self) })
    }

    /// Its name, or else its GUID.
    pub fn device_label(&self) -> String {
        match self.guid {
            Some(guid) if self.device.is_empty() => guid.to_string(),
            _ => crate::topology::short_name(&self.device).to_owned(),
        }
    }
}

/// `leaf3 port 7`, or with the port as it was written.
impl fmt::Display for PlannedEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.device_label();
        match &self.port {
            port if port.is_empty() => f.write_str(&device),
            port if port.starts_with(&self.device) && !self.device.is_empty() => f.write_str(port),
            port if self.column == PortColumn::Adapter && port.parse::<u8>().is_ok() => {
                write!(f, "{device} HCA/port {port}")
            }
            port if port.to_lowercase().contains("port") => write!(f, "{device} {port}"),
            port => write!(f, "{device} port {port}"),
        }
    }
}

impl PlannedRate {
    pub fn is_met_by(self, rate: LinkRate) -> bool {
        let lanes = |speed| LinkRate { width: 1, speed }.gbps();
        self.width.is_none_or(|width| rate.width >= width)
            && self
                .speed
                .is_none_or(|speed| rate.speed >= speed || lanes(rate.speed) > lanes(speed))
            && self.gbps.is_none_or(|gbps| rate.wire_bits_per_second() >= gbps * 1e9)
    }
}

impl From<LinkRate> for PlannedRate {
    fn from(rate: LinkRate) -> Self {
        Self { width: Some(rate.width), speed: Some(rate.speed), gbps: None }
    }
}

impl fmt::Display for PlannedRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(gbps) = self.gbps {
            return write!(f, "{gbps} Gb/s");
        }
        self.width.map_or(Ok(()), |width| write!(f, "{width}x"))?;
        f.write_str(self.speed.map_or("", Speed::name))
    }
}
