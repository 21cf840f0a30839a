use std::io::{self, Write};

use fabwatch_model::text::is_unsafe;
use fabwatch_model::{Node, NodeId, NodeKind, PortId, Source, Topology};
use rustc_hash::FxHashMap;

/// Names are those after the node name map, as with ibnetdiscover's own.
pub fn write(out: &mut impl Write, source: &Source, topology: &Topology) -> io::Result<()> {
    writeln!(out, "#\n# Topology file: written by fabwatch from {source}\n#")?;
    let mut nodes = topology.sorted_nodes();
    if let Some(origin) = topology.origin {
        writeln!(
            out,
            "# Initiated from node {:016x} port {:016x}",
            topology.node_of(origin).guid.0,
            topology.port(origin).guid.0
        )?;
        // ibsim attaches its clients to the first node.
        nodes.sort_by_key(|id| *id != topology.port(origin).node);
    }
    let ids = unique_ids(topology, &nodes);
    for id in nodes {
        let node = topology.node(id);
        write_node(out, topology, node, &ids[id.index()])?;
        for (near, far) in
            node.external_ports().filter_map(|near| Some((near, topology.port(near).peer?)))
        {
            write_cable(out, topology, near, far, &ids[topology.port(far).node.index()])?;
        }
    }
    Ok(())
}

/// `S-GUID`, with a number after it for each further node that has the same GUID.
fn unique_ids(topology: &Topology, nodes: &[NodeId]) -> Vec<String> {
    let (mut ids, mut uses) = (vec![String::new(); topology.node_slots()], FxHashMap::default());
    for id in nodes {
        let node = topology.node(*id);
        let count =
            uses.entry((node.kind.name(), node.guid)).and_modify(|count| *count += 1).or_insert(1);
        let suffix = if *count > 1 { format!("-{count}") } else { String::new() };
        ids[id.index()] = format!("{}-{:016x}{suffix}", keywords(node.kind).0, node.guid.0);
    }
    ids
}

fn keywords(kind: NodeKind) -> (&'static str, &'static str, &'static str) {
    match kind {
        NodeKind::Switch => ("S", "Switch", "switchguid"),
        NodeKind::Host => ("H", "Ca", "caguid"),
        NodeKind::Router => ("R", "Rt", "rtguid"),
    }
}

fn write_node(out: &mut impl Write, topology: &Topology, node: &Node, id: &str) -> io::Result<()> {
    let (_, keyword, guid_key) = keywords(node.kind);
    writeln!(out, "\nvendid={:#x}\ndevid={:#x}", node.vendor_id, node.device_id)?;
    if node.system_guid.0 != 0 {
        writeln!(out, "sysimgguid={:#x}", node.system_guid.0)?;
    }
    let port0 = node.port(0).map(|id| topology.port(id));
    write!(out, "{guid_key}={:#x}", node.guid.0)?;
    port0.map_or(Ok(()), |port| write!(out, "({:x})", port.guid.0))?;
    write!(out, "\n{keyword}\t{} \"{id}\"\t\t# \"{}\"", node.port_count, quotable(node, false))?;
    let form = if node.enhanced_port0 { "enhanced" } else { "base" };
    port0.map_or(Ok(()), |port| {
        write!(out, " {form} port 0 lid {} lmc {}", port.lid.map_or(0, |lid| lid.0), port.lmc)
    })?;
    writeln!(out)
}

fn write_cable(
    out: &mut impl Write,
    topology: &Topology,
    near: PortId,
    far: PortId,
    far_id: &str,
) -> io::Result<()> {
    let lid = |port| topology.lid_of(port).map_or(0, |lid| lid.0);
    for (end, prefix) in [(near, format_args!("")), (far, format_args!("\t\"{far_id}\""))] {
        write!(out, "{prefix}[{}]", topology.port(end).number)?;
        if !topology.node_of(end).is_switch() {
            write!(out, "({:x}) ", topology.port(end).guid.0)?;
        }
    }
    write!(out, "\t\t# ")?;
    if !topology.node_of(near).is_switch() {
        write!(out, "lid {} lmc {} ", lid(near), topology.port(near).lmc)?;
    }
    write!(out, "\"{}\" lid {}", quotable(topology.node_of(far), true), lid(far))?;
    match topology.link_rate(near) {
        Some(rate) => writeln!(out, " {rate}"),
        None => writeln!(out),
    }
}

/// The format has no escapes; and on a port's line, ibsim takes any `=` for an option.
fn quotable(node: &Node, is_on_port_line: bool) -> String {
    node.name()
        .unwrap_or_default()
        .replace(|c| is_unsafe(c) || c == '"' || (is_on_port_line && c == '='), " ")
}
