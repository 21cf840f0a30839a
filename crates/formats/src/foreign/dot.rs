//! A topology for Graphviz.

use std::io::{self, Write};

use fabwatch_model::text::printable;
use fabwatch_model::{Source, Topology};

pub fn write(out: &mut impl Write, source: &Source, topology: &Topology) -> io::Result<()> {
    writeln!(out, "graph fabric {{\n  label={};", quoted(&source.to_string()))?;
    // Positions name the nodes, since GUIDs can be duplicates.
    let mut positions = vec![0; topology.node_slots()];
    for (position, id) in topology.sorted_nodes().into_iter().enumerate() {
        let node = topology.node(id);
        let shape = if node.is_switch() { "box" } else { "ellipse" };
        writeln!(
            out,
            "  n{position} [label={}, tooltip=\"{}\", shape={shape}];",
            quoted(&topology.label(node)),
            node.guid
        )?;
        positions[id.index()] = position;
    }
    for (a, b) in topology.sorted_links() {
        let rate = topology.link_rate(a).map(|rate| rate.to_string()).unwrap_or_default();
        let [(a, a_port), (b, b_port)] = [a, b]
            .map(|end| topology.port(end))
            .map(|port| (positions[port.node.index()], port.number));
        writeln!(
            out,
            "  n{a} -- n{b} [taillabel={a_port}, headlabel={b_port}, label=\"{rate}\"];"
        )?;
    }
    writeln!(out, "}}")
}

/// Graphviz reads escapes and entities even inside quotes.
fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    )
}
