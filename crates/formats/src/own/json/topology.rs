use std::io::{self, Write};

use fabwatch_model::{Guid, Hosts, NodeKind, PortId, Source, SweepStats, Topology};
use serde::Serialize;

use super::{Document, named_ports, write_value};

#[derive(Serialize)]
struct Node<'a> {
    guid: Guid,
    kind: &'static str,
    description: Option<&'a str>,
    name: Option<&'a str>,
    /// Only a node of the kind `host` has the field.
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Option<&'a str>>,
    ports: u8,
    system_guid: Option<Guid>,
    vendor_id: Option<u32>,
    device_id: Option<u16>,
    addresses: Vec<Address>,
}

#[derive(Serialize)]
struct Address {
    port: u8,
    port_guid: Option<Guid>,
    lid: Option<u32>,
    lmc: Option<u8>,
}

#[derive(Serialize)]
struct Link {
    a: End,
    b: End,
    width: Option<u8>,
    speed: Option<&'static str>,
    gbps: Option<f64>,
}

#[derive(Serialize)]
struct End {
    guid: Guid,
    port: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    xmit_lanes: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rcv_lanes: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    down_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    panel: Option<String>,
}

fn known<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// `stats` are those of the discovery; a file has none.
pub fn write_topology(
    out: &mut impl Write,
    source: &Source,
    topology: &Topology,
    stats: Option<&SweepStats>,
) -> io::Result<()> {
    let hosts = Hosts::new(topology);
    let node = |id| {
        let node = topology.node(id);
        let addressed = node
            .ports()
            .map(|id| topology.port(id))
            .filter(|port| port.number == 0 || (!node.is_switch() && port.is_linked()));
        let addresses = addressed.map(|port| Address {
            port: port.number,
            port_guid: known(port.guid),
            lid: port.lid.map(|lid| lid.0),
            lmc: port.lid.map(|_| port.lmc),
        });
        Node {
            guid: node.guid,
            kind: node.kind.name(),
            description: node.description.as_deref(),
            name: node.name(),
            host: (node.kind == NodeKind::Host).then(|| hosts.of(id).map(|host| host.name)),
            ports: node.port_count,
            system_guid: known(node.system_guid),
            vendor_id: known(node.vendor_id),
            device_id: known(node.device_id),
            addresses: addresses.collect(),
        }
    };
    let link = |(a, b): (PortId, PortId)| {
        let rate = topology.usable_rate(a);
        let [a, b] = [a, b].map(|end| End {
            guid: topology.node_of(end).guid,
            port: topology.port(end).number,
            xmit_lanes: topology.port(end).lanes.map(|lanes| lanes.xmit),
            rcv_lanes: topology.port(end).lanes.map(|lanes| lanes.rcv),
            down_reason: topology.down_reason(end).map(|reason| reason.words()),
            panel: topology.panel_label(end).map(Into::into),
        });
        Link {
            a,
            b,
            width: rate.map(|rate| rate.width),
            speed: rate.map(|rate| rate.speed.name()),
            gbps: rate.map(|rate| rate.gbps()),
        }
    };
    Document::begin(out, source)?
        .field("technology", &topology.technology.name())?
        .list("nodes", topology.sorted_nodes(), |out, id| write_value(out, &node(id)))?
        .list("links", topology.sorted_links(), |out, ends| write_value(out, &link(ends)))?
        .field("silent_links", &named_ports(topology, &topology.silent_links()))?
        .field("manager_lid", &topology.manager_lid.map(|lid| lid.0))?
        .field("stats", &stats.map(super::stats))?
        .end()
}
