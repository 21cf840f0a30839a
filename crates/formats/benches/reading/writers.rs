//! One fabric in each of other people's formats: leaves with 32 hosts each, joined in a ring.

use std::fmt::Write;

use fabwatch_formats::{Recording, ibnetdiscover, json, snapshot};
use fabwatch_model::{Guid, Lid, NodeKind, PortId, Source, Topology};

pub type Writer = fn(&Topology) -> String;

pub const ALL: [(&str, Writer); 10] = [
    ("ibdiagnet2.db_csv", dump),
    ("ibdiagnet2.lst", link_list),
    ("ibnetdiscover", |topology| ours(|out, source| ibnetdiscover::write(out, source, topology))),
    ("ibnetdiscover --ports", ports),
    ("opareport snapshot", opa_snapshot),
    ("fabwatch snapshot", our_snapshot),
    ("fabwatch topology JSON", |topology| {
        ours(|out, source| json::write_topology(out, source, topology, None))
    }),
    ("plan: CSV", spreadsheet),
    ("plan: ibdm .topo", ibdm),
    ("plan: topology.xml", opa_topology),
];

pub fn fabric(leaves: u32) -> Topology {
    let mut topology = Topology::default();
    let mut add = |kind, ports, name: String| {
        let number = u32::try_from(topology.node_slots()).unwrap();
        let guid = Guid(0x0002_C903_0000_0000 + 16 * u64::from(number));
        let id = topology.add_node(guid, kind, ports).unwrap();
        topology.node_mut(id).description = Some(name);
        let ports: Vec<PortId> = topology.node(id).ports().collect();
        for port in ports.iter() {
            topology.port_mut(*port).rate = "4xHDR".parse().ok();
        }
        let agent = topology.port_mut(ports[0]);
        agent.guid = guid;
        agent.lid = Some(Lid(number % 49_000 + 1));
        ports
    };
    let switches: Vec<_> =
        (0..leaves).map(|n| add(NodeKind::Switch, 64, format!("leaf{n:04}"))).collect();
    let mut cables = Vec::new();
    for (n, leaf) in switches.iter().enumerate() {
        for (port, id) in leaf.iter().enumerate().take(33).skip(1) {
            cables.push((*id, add(NodeKind::Host, 1, format!("gpu{n:04}-{port:02} mlx5_0"))[0]));
        }
        cables.extend(
            (33..=48).map(|port| (leaf[port], switches[(n + 1) % switches.len()][port + 16])),
        );
    }
    for (a, b) in cables {
        topology.connect(a, b);
    }
    topology
}

fn ours(write: impl FnOnce(&mut Vec<u8>, &Source) -> std::io::Result<()>) -> String {
    let mut out = Vec::new();
    write(&mut out, &Source::File(String::new())).unwrap();
    String::from_utf8(out).unwrap()
}

struct End<'a> {
    guid: Guid,
    name: &'a str,
    port: u8,
    lid: u32,
    is_switch: bool,
}

fn end(topology: &Topology, id: PortId) -> End<'_> {
    let node = topology.node_of(id);
    let (port, lid) = (topology.port(id).number, topology.lid_of(id).unwrap().0);
    End { guid: node.guid, name: node.name().unwrap(), port, lid, is_switch: node.is_switch() }
}

fn each_link(topology: &Topology, row: impl Fn(&End, &End) -> String) -> String {
    topology
        .sorted_links()
        .into_iter()
        .map(|(a, b)| row(&end(topology, a), &end(topology, b)))
        .collect()
}

fn each_port(topology: &Topology, row: impl Fn(&End) -> String) -> String {
    each_link(topology, |a, b| row(a) + &row(b))
}

fn dump(topology: &Topology) -> String {
    let mut text = "START_NODES\nNodeDesc,NumPorts,NodeType,NodeGUID\n".to_owned();
    for (_, node) in topology.nodes() {
        let kind = 1 + u8::from(node.is_switch());
        writeln!(text, "\"{}\",{},{kind},{}", node.name().unwrap(), node.port_count, node.guid)
            .unwrap();
    }
    text += "END_NODES\nSTART_PORTS\nNodeGuid,PortNum,LID,PortState,LinkWidthActv,LinkSpeedActv\n";
    text += &each_port(topology, |end| format!("{},{},{},4,2,1028\n", end.guid, end.port, end.lid));
    text += "END_PORTS\nSTART_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n";
    text += &each_link(topology, |a, b| format!("{},{},{},{}\n", a.guid, a.port, b.guid, b.port));
    text += "END_LINKS\nSTART_PM_INFO\nNodeGUID,PortNumber,SymbolErrorCounter,PortRcvErrors,LinkDownedCounter,PortXmitDataExtended,PortRcvDataExtended,PortXmitWaitExt\n";
    text += &each_port(topology, |end| {
        format!("{},{},0,0,3,53851965980970,53851974640484,2518237310\n", end.guid, end.port)
    });
    text + "END_PM_INFO\n"
}

fn our_snapshot(topology: &Topology) -> String {
    let recording: Recording = crate::read_fabric(&dump(topology));
    ours(|out, source| snapshot::write(out, source, &recording.into_snapshot()))
}

fn link_list(topology: &Topology) -> String {
    let end = |End { guid: Guid(guid), name, port, lid, is_switch }: &End| {
        let kind = if *is_switch { "SW Ports:40" } else { "CA Ports:01" };
        format!(
            "{{ {kind} SystemGUID:{guid:016x} NodeGUID:{guid:016x} PortGUID:{guid:016x} VenID:000002c9 DevID:1021 Rev:00000000 {{{name}}} LID:{lid:04x} PN:{port:02x} }}"
        )
    };
    each_link(topology, |a, b| format!("{} {} PHY=4x LOG=ACT SPD=50\n", end(a), end(b)))
}

fn ports(topology: &Topology) -> String {
    let end = |end: &End| {
        format!(
            "{} {:5} {:2} {}",
            if end.is_switch { "SW" } else { "CA" },
            end.lid,
            end.port,
            end.guid
        )
    };
    let row = |a: &End, b: &End| {
        format!("{} 4x HDR - {} ( '{}' - '{}' )\n", end(a), end(b), a.name, b.name)
    };
    each_link(topology, |a, b| row(a, b) + &row(b, a))
}

fn opa_snapshot(topology: &Topology) -> String {
    let mut text = "<Snapshot unixtime=\"1\">\n<Nodes>\n".to_owned();
    for (_, node) in topology.nodes() {
        let (name, kind) = (node.name().unwrap(), 1 + u8::from(node.is_switch()));
        writeln!(text, "<Node>\n<NodeDesc>{name}</NodeDesc>\n<NodeGUID>{}</NodeGUID>\n<NodeType_Int>{kind}</NodeType_Int>\n<NumPorts>{}</NumPorts>", node.guid, node.port_count).unwrap();
        for port in 1..=node.port_count {
            writeln!(text, "<PortInfo>\n<PortNum>{port}</PortNum>\n<PortState_Int>4</PortState_Int>\n<PortStatus>\n<XmitData>53851965980970</XmitData>\n<RcvErrors>0</RcvErrors>\n</PortStatus>\n</PortInfo>").unwrap();
        }
        text += "</Node>\n";
    }
    let end =
        |end: &End| format!("<NodeGUID>{}</NodeGUID>\n<PortNum>{}</PortNum>\n", end.guid, end.port);
    let links = each_link(topology, |a, b| {
        format!("<Link>\n<From>\n{}</From>\n<To>\n{}</To>\n</Link>\n", end(a), end(b))
    });
    format!("{text}</Nodes>\n<Links>\n{links}</Links>\n</Snapshot>\n")
}

pub fn spreadsheet(topology: &Topology) -> String {
    let rows = each_link(topology, |a, b| {
        format!(
            "{},Port {},Hall 2 row C rack 14,{},Port {},Hall 2 row C rack 15,200000,200G HDR cable\n",
            a.name, a.port, b.name, b.port
        )
    });
    format!("StartDevice,StartPort,StartLocation,EndDevice,EndPort,EndLocation,Speed,Notes\n{rows}")
}

fn ibdm(topology: &Topology) -> String {
    let name = |end: &End| end.name.replace(' ', "_");
    let block = |a: &End, b: &End| {
        format!("MQM8700 {}\n   P{} -4x-50G-> MQM8700 {} P{}\n\n", name(a), a.port, name(b), b.port)
    };
    each_link(topology, |a, b| block(a, b) + &block(b, a))
}

fn opa_topology(topology: &Topology) -> String {
    let end = |end: &End| {
        format!(
            "<Port>\n<PortNum>{}</PortNum>\n<NodeDesc>{}</NodeDesc>\n</Port>\n",
            end.port, end.name
        )
    };
    let links = each_link(topology, |a, b| {
        format!("<Link>\n<Rate>100g</Rate>\n{}{}</Link>\n", end(a), end(b))
    });
    format!("<Report>\n<LinkSummary>\n{links}</LinkSummary>\n</Report>\n")
}
