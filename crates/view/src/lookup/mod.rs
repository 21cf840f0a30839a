//! Looking things up: a line for each host, switch, port, cable, manager or route, and a ticket.

mod devices;
mod links;
mod ticket;

use fabwatch_model::{PortId, Selector, Topology};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::words::UNKNOWN;
use crate::{Head, Refusal, SweepView};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    Hosts,
    Switches,
    Ports,
    Cables,
    Managers,
    Routes,
    Ticket,
}

impl Listed {
    const ALL: [Self; 7] = [
        Self::Hosts,
        Self::Switches,
        Self::Ports,
        Self::Cables,
        Self::Managers,
        Self::Routes,
        Self::Ticket,
    ];

    /// That of its command, and of its list in JSON.
    pub fn name(self) -> &'static str {
        ["hosts", "switches", "ports", "cables", "managers", "routes", "ticket"][self as usize]
    }
}

impl std::str::FromStr for Listed {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|it| it.name() == name)
            .ok_or_else(|| format!("give one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// Which rows are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Unhealthy,
    Healthy,
    Down,
    Errors,
}

impl Keep {
    const ALL: [Self; 4] = [Self::Unhealthy, Self::Healthy, Self::Down, Self::Errors];

    pub fn name(self) -> &'static str {
        ["unhealthy", "healthy", "down", "errors"][self as usize]
    }
}

impl std::str::FromStr for Keep {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|it| it.name() == name)
            .ok_or_else(|| format!("give one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Debug, Clone)]
pub struct Lookup {
    pub what: Listed,
    /// All, if there are none.
    pub targets: Vec<String>,
    pub only: Option<Keep>,
}

/// Its texts hold names from the fabric, and so are untrusted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Listing {
    #[serde(flatten)]
    pub head: Head,
    pub headings: Vec<String>,
    pub rows: Vec<ListedRow>,
    /// A sentence that sums the rows up.
    pub total: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListedRow {
    /// For people, under the headings.
    pub cells: Vec<String>,
    /// For programs.
    pub fields: Value,
}

/// The headings, the rows and the total.
type Parts = (&'static [&'static str], Vec<ListedRow>, String);

impl Lookup {
    /// The ports that its targets name, with the empty ones of a whole node, each once.
    pub fn ports(&self, topology: &Topology) -> Result<Vec<PortId>, Refusal> {
        let (selector, mut is_taken, mut ports) =
            (Selector::new(topology), vec![false; topology.port_slots()], Vec::new());
        let all = [String::from("all")];
        for target in if self.targets.is_empty() { &all[..] } else { &self.targets } {
            let named = selector
                .select_with_empty(target)
                .or_else(|why| Selector::of_absent(topology).select_with_empty(target).or(Err(why)))
                .map_err(|why| Refusal::Missing(why.to_string()))?;
            ports.extend(
                named
                    .into_iter()
                    .filter(|port| !std::mem::replace(&mut is_taken[port.index()], true)),
            );
        }
        Ok(ports)
    }
}

impl SweepView {
    pub fn look_up(&self, lookup: &Lookup) -> Result<Listing, Refusal> {
        let ports = || lookup.ports(self.topology());
        let (headings, rows, total) = match lookup.what {
            Listed::Hosts => devices::hosts(self, lookup)?,
            Listed::Switches => devices::switches(self, &ports()?),
            Listed::Managers => devices::managers(self),
            Listed::Routes => devices::routes(self, &ports()?)?,
            Listed::Ports => links::ports(self, ports()?, lookup.only),
            Listed::Cables => links::cables(self, &ports()?),
            Listed::Ticket => ticket::ticket(self, &ports()?)?,
        };
        Ok(Listing {
            head: self.head(),
            headings: headings.iter().map(|it| (*it).to_owned()).collect(),
            rows,
            total,
        })
    }
}

fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| UNKNOWN.to_owned(), |value| value.to_string())
}

/// As a target is written: `leaf3:7`, or the name alone of a node with one port.
fn target(topology: &Topology, port: PortId) -> String {
    let (node, number) = (topology.node_of(port), topology.port(port).number);
    if number == 0 || node.port_count == 1 {
        topology.label(node)
    } else {
        format!("{}:{number}", topology.label(node))
    }
}

fn port_fields(topology: &Topology, port: PortId) -> Value {
    let node = topology.node_of(port);
    json!({"guid": node.guid, "port": topology.port(port).number, "name": node.name(), "panel": topology.panel_label(port)})
}

/// The fields of both objects.
fn joined(mut first: Value, second: impl Into<Value>) -> Value {
    if let (Some(first), Value::Object(second)) = (first.as_object_mut(), second.into()) {
        first.extend(second);
    }
    first
}
