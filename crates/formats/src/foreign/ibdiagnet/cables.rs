//! `ibdiagnet2.cables`: the module in each port. It has no links, so alone it is a partial fabric.

use std::collections::BTreeMap;

use fabwatch_model::{Guid, Measurement, NodeKind};

use super::module;
use crate::foreign::assembly::{self, Assembly};
use crate::{LineError, Recording, lines};

struct Block<'a> {
    line: usize,
    lid: u32,
    name: &'a str,
    measurement: Measurement,
}

/// `Port=1 Lid=0x0018 GUID=0x… Port Name=leaf3/U1/P1`
fn heading(line: &str) -> Option<(Guid, u8, u32, &str)> {
    let (start, name) = line.split_once(" Port Name=")?;
    let value = |key| start.split_whitespace().find_map(|word| word.strip_prefix(key));
    Some((
        Guid(lines::number(value("GUID=")?)?),
        lines::number(value("Port=")?)?,
        lines::number(value("Lid=")?)?,
        name,
    ))
}

pub(crate) fn is_start(line: &str) -> bool {
    line.starts_with("Port=") && heading(line).is_some()
}

pub(crate) fn parse(text: &str) -> Result<Recording, LineError> {
    super::expect_end_mark(text)?;
    let time = super::time_in_heading(text);
    let (mut nodes, mut current) = (BTreeMap::<Guid, BTreeMap<u8, Block<'_>>>::new(), None);
    for (line, text) in lines::numbered(text) {
        if text.starts_with("Port=") {
            let cure = "a port looks like Port=1 Lid=0x0018 GUID=0x… Port Name=…; use the file as ibdiagnet wrote it";
            let (guid, port, lid, name) =
                heading(text).ok_or_else(|| LineError::new(line, cure))?;
            let block =
                Block { line, lid, name, measurement: Measurement::at(time.unwrap_or_default()) };
            current = Some(nodes.entry(guid).or_default().entry(port).or_insert(block));
        } else if let (Some(block), Some((name, value))) = (&mut current, text.split_once(':')) {
            module::store(&lines::squashed(name), value, &mut block.measurement);
        }
    }
    let (mut assembly, mut recording) =
        (Assembly::default(), Recording { time, ..Recording::default() });
    for (guid, ports) in nodes {
        let (Some((_, first)), Some(last)) = (ports.first_key_value(), ports.keys().last()) else {
            continue;
        };
        // An adapter's ports each have a GUID of their own.
        let kind = if ports.len() > 1 || *last > 2 { NodeKind::Switch } else { NodeKind::Host };
        let (at, lid) = (first.line, assembly::infiniband_lid(first.lid));
        let id = assembly.add(guid, kind, *last).map_err(|message| LineError::new(at, message))?;
        let name = first.name.split('/').next().filter(|name| *name != format!("S{:016x}", guid.0));
        assembly.topology.node_mut(id).description = name.map(str::to_owned);
        for (number, mut block) in ports {
            let port = assembly
                .port(guid, number)
                .map_err(|message| LineError::new(block.line, message))?;
            let agent = assembly.topology.port_mut(assembly.topology.agent_of(port));
            (agent.guid, agent.lid) = (guid, lid);
            module::finish(&mut block.measurement);
            recording.inspection.measurements.set(port, block.measurement);
        }
    }
    assembly.topology.is_partial = true;
    Ok(Recording { topology: assembly.topology, is_of_modules: true, ..recording })
}
