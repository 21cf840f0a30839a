//! Reads JSON that we wrote: the values of a snapshot, and the document of `topology`.

use fabwatch_model::text::excerpt;
use fabwatch_model::{Guid, Lid, LinkRate, NodeKind, Technology};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::foreign::assembly::{self, Assembly};
use crate::{LineError, Recording, lines};

/// JSON values, one after another.
pub(crate) struct Values<'a> {
    text: &'a str,
    offset: usize,
}

impl<'a> Values<'a> {
    pub(crate) fn new(text: &'a str, offset: usize) -> Self {
        Self { text, offset }
    }

    /// Where the next one begins.
    pub(crate) fn offset(&self) -> usize {
        self.text.len() - self.text[self.offset..].trim_start().len()
    }

    pub(crate) fn next<T: DeserializeOwned>(&mut self) -> Result<T, LineError> {
        let start = self.offset();
        let mut stream = serde_json::Deserializer::from_str(&self.text[start..]).into_iter();
        match stream.next() {
            Some(Ok(value)) => {
                self.offset = start + stream.byte_offset();
                Ok(value)
            }
            Some(Err(error)) if !error.is_eof() && !self.is_cut_at(start, &error) => {
                let cause = error.to_string();
                let cause = excerpt(cause.split(" at line ").next().unwrap_or_default());
                let message = format!(
                    "the JSON is not as fabwatch wrote it ({cause}); copy or save it again"
                );
                Err(LineError::new(self.line_of(start, &error), message))
            }
            _ => Err(lines::truncated(lines::last(self.text), "it ends before its JSON does")),
        }
    }

    fn line_of(&self, start: usize, error: &serde_json::Error) -> usize {
        lines::at(self.text, start) + error.line().saturating_sub(1)
    }

    /// A line end that was added after a cut breaks a string, past the last line.
    fn is_cut_at(&self, start: usize, error: &serde_json::Error) -> bool {
        self.line_of(start, error) > lines::last(self.text)
    }
}

#[derive(Deserialize)]
struct Document {
    schema: Option<u32>,
    #[serde(default)]
    source: serde_json::Value,
    technology: Option<String>,
    nodes: Option<Vec<Node>>,
    links: Option<Vec<Link>>,
    #[serde(default)]
    silent_links: Vec<End>,
    manager_lid: Option<u32>,
}

#[derive(Deserialize)]
struct Node {
    guid: Guid,
    kind: String,
    ports: u8,
    description: Option<String>,
    name: Option<String>,
    system_guid: Option<Guid>,
    vendor_id: Option<u32>,
    device_id: Option<u16>,
    #[serde(default)]
    addresses: Vec<Address>,
}

#[derive(Deserialize)]
struct Address {
    port: u8,
    port_guid: Option<Guid>,
    lid: Option<u32>,
    lmc: Option<u8>,
}

#[derive(Deserialize)]
struct Link {
    a: End,
    b: End,
    width: Option<u8>,
    speed: Option<String>,
}

#[derive(Deserialize)]
struct End {
    guid: Guid,
    port: u8,
    panel: Option<String>,
}

pub(crate) fn parse_topology(text: &str, start: usize) -> Result<Recording, LineError> {
    let document = Values::new(text, start).next()?;
    assemble(document).map_err(|message| LineError::new(lines::at(text, start), message))
}

fn assemble(document: Document) -> Result<Recording, String> {
    let (Some(super::SCHEMA), Some(nodes), Some(links)) =
        (document.schema, document.nodes, document.links)
    else {
        return Err("this JSON is no topology of schema 1; save one with `fabwatch topology --format json`, or a snapshot with `fabwatch sweep --save FILE`".to_owned());
    };
    let mut assembly = Assembly::default();
    let is_named = |known: &Technology| document.technology.as_deref() == Some(known.name());
    assembly.topology.technology = Technology::ALL.into_iter().find(is_named).unwrap_or_default();
    assembly.topology.manager_lid = document.manager_lid.map(Lid);
    nodes.into_iter().try_for_each(|node| add_node(&mut assembly, node))?;
    for link in links {
        let (a, b) =
            (assembly.port(link.a.guid, link.a.port)?, assembly.port(link.b.guid, link.b.port)?);
        assembly::join(&mut assembly.topology, a, b)?;
        let rate = link.width.zip(link.speed);
        let rate =
            rate.and_then(|(width, speed)| format!("{width}x{speed}").parse::<LinkRate>().ok());
        for (id, end) in [(a, link.a), (b, link.b)] {
            assembly.topology.port_mut(id).rate = rate;
            for label in end.panel.iter() {
                assembly.topology.set_panel_label(id, label);
            }
        }
    }
    for end in document.silent_links {
        let id = assembly.port(end.guid, end.port)?;
        assembly.topology.port_mut(id).far_end_silent = true;
    }
    Ok(Recording {
        is_simulated: document.source["simulated"] == true,
        ..Recording::new(assembly.topology)
    })
}

fn add_node(assembly: &mut Assembly, stored: Node) -> Result<(), String> {
    if assembly.find(stored.guid).is_some() {
        return Err(format!(
            "two nodes have the GUID {}, so their links cannot be told apart; save the fabric with `fabwatch sweep --save FILE`",
            stored.guid
        ));
    }
    let kinds = [NodeKind::Switch, NodeKind::Router, NodeKind::Host];
    let kind = kinds.into_iter().find(|kind| kind.name() == stored.kind).ok_or_else(|| {
        format!("{:?} is no kind of node; write switch, host or router", excerpt(&stored.kind))
    })?;
    let id = assembly.add(stored.guid, kind, stored.ports)?;
    let node = assembly.topology.node_mut(id);
    node.mapped_name = stored.name.filter(|name| Some(name) != stored.description.as_ref());
    node.description = stored.description;
    node.system_guid = stored.system_guid.unwrap_or_default();
    node.vendor_id = stored.vendor_id.unwrap_or(0);
    node.device_id = stored.device_id.unwrap_or(0);
    for address in stored.addresses {
        let id = assembly::port_of(&assembly.topology, id, address.port)?;
        let port = assembly.topology.port_mut(id);
        port.guid = address.port_guid.unwrap_or_default();
        port.lid = address.lid.map(Lid);
        port.lmc = address.lmc.unwrap_or(0).min(7);
    }
    Ok(())
}
