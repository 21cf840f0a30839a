use std::io::{self, Write};

use fabwatch_model::text::counted;
use fabwatch_model::{Node, PortId, Source, Topology};

use super::{labels, or_dash, some_of};

/// A row for each cable.
pub fn write(out: &mut impl Write, source: &Source, topology: &Topology) -> io::Result<()> {
    // The column of GUIDs tells namesakes apart.
    let (labels, width) = labels(topology, Node::label);
    writeln!(out, "Topology of {source}: {}\n", topology.census())?;
    let heading = |node| format!("{node:<width$}  {:<18}  PORT    LID", "GUID");
    writeln!(out, "{}  {:<8}  {}", heading("NODE"), "RATE", heading("PEER"))?;
    let write_end = |out: &mut dyn Write, end: PortId| {
        let port = topology.port(end);
        write!(
            out,
            "{}  {}  {:>4}  {:>5}",
            labels[port.node.index()],
            topology.node(port.node).guid,
            port.number,
            or_dash(topology.lid_of(end))
        )
    };
    let silent = topology.silent_links().into_iter().map(|near| (near, None));
    for (near, far) in
        topology.sorted_links().into_iter().map(|(near, far)| (near, Some(far))).chain(silent)
    {
        write_end(out, near)?;
        write!(out, "  {:<8}  ", or_dash(topology.usable_rate(near)))?;
        match far {
            Some(far) => write_end(out, far)?,
            None => write!(out, "(no response)")?,
        }
        writeln!(out)?;
    }
    Ok(())
}

/// What discovery could not see.
pub fn gaps(topology: &Topology) -> Vec<String> {
    let links = topology.silent_links();
    let nodes: Vec<String> = topology
        .nodes()
        .filter(|(_, node)| node.silent)
        .map(|(_, node)| topology.label(node))
        .collect();
    let mut gaps = Vec::new();
    if !links.is_empty() {
        gaps.push(format!(
            "nothing answers behind {}: {}",
            counted(links.len(), "linked port"),
            some_of(links.iter().map(|port| topology.port_label(*port)))
        ));
    }
    if !nodes.is_empty() {
        gaps.push(format!(
            "{} stopped answering: {}",
            counted(nodes.len(), "node"),
            some_of(nodes.into_iter())
        ));
    }
    gaps
}
