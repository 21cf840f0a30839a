//! The fabric that a plan describes, for the simulator.

use rustc_hash::FxHashMap;

use super::{Plan, PlannedDevices, PortName};
use crate::{Guid, LinkRate, NodeKind, Topology};

/// Nodes without a GUID get this plus 256 times their position.
const MADE_UP_GUIDS: u64 = 0x10_0000;

impl Plan {
    /// The error gives the line of the first cable that cannot be laid, and why.
    pub fn to_topology(&self) -> Result<Topology, (usize, String)> {
        let plan = self.devices();
        let first_adapter = plan.first_adapter_number();
        let PlannedDevices { devices, mut cables } = plan;
        for cable in &mut cables {
            if let Some(cell) = cable.planned.faulty_cells().find(|cell| cell.end.is_some()) {
                let (cause, cure) = (cell.fault.cause(), cell.fault.cure());
                return Err((cable.planned.line, format!("cannot read {cell}: {cause}; {cure}")));
            }
            for ((device, port), written) in cable.ends.iter_mut().zip(&cable.planned.ends) {
                if let Some((adapter, number)) = port.adapter_number(written.column)
                    && devices[*device].1 == NodeKind::Host
                {
                    let part = format!("mlx5_{}", adapter.saturating_sub(first_adapter));
                    *port = PortName { part, numbers: Vec::from_iter(number) };
                }
            }
        }
        // A node for each switch, however many chips it has, and for each adapter of a host.
        let unit = |(device, port): &'_ (usize, PortName)| -> (usize, String) {
            (
                *device,
                if devices[*device].1 == NodeKind::Switch { "" } else { &port.part }.to_owned(),
            )
        };
        let own_number = |(device, port): &(usize, PortName)| {
            let is_own = port.part.is_empty() || devices[*device].1 != NodeKind::Switch;
            port.number().filter(|number| is_own && *number > 0)
        };
        // By unit: its highest number, and how many ports have none. Those follow the others.
        let mut sizes: FxHashMap<(usize, String), (u8, usize)> = FxHashMap::default();
        for end in cables.iter().flat_map(|cable| &cable.ends) {
            let (highest, unnumbered) = sizes.entry(unit(end)).or_default();
            *highest = own_number(end).unwrap_or(0).max(*highest);
            *unnumbered += usize::from(own_number(end).is_none());
        }
        let mut topology = Topology::default();
        topology.technology = self.technology.unwrap_or_default();
        let (mut nodes, mut ports) = (FxHashMap::default(), FxHashMap::default());
        for cable in &cables {
            let mut ends = Vec::new();
            for (end, written) in cable.ends.iter().zip(&cable.planned.ends) {
                let fail = |why: &str| (cable.planned.line, format!("{written} {why}"));
                let (unit, (first, kind)) = (unit(end), devices[end.0]);
                let (highest, unnumbered) = sizes[&unit];
                if !nodes.contains_key(&unit) {
                    let made_up = Guid(MADE_UP_GUIDS + 256 * topology.node_slots() as u64);
                    let id = u8::try_from(usize::from(highest) + unnumbered)
                        .ok()
                        .and_then(|count| {
                            topology.add_node(first.guid.unwrap_or(made_up), kind, count)
                        })
                        .ok_or_else(|| {
                            fail("is on a device with more ports than one node can have")
                        })?;
                    topology.node_mut(id).description = Some(description(&first.device, &unit.1));
                    nodes.insert(unit.clone(), (id, highest));
                }
                let (id, last) = nodes.get_mut(&unit).expect("it was just added");
                let number = own_number(end).unwrap_or_else(|| {
                    *last += 1;
                    *last
                });
                let port = topology.node(*id).port(number).expect("it was counted");
                if !end.1.is_empty() && ports.insert(end, ()).is_some() {
                    return Err(fail("has a second cable; remove one"));
                }
                if kind == NodeKind::Switch && own_number(end).is_none() {
                    topology.set_panel_label(port, &written.port);
                }
                let rate = cable.planned.rate;
                topology.port_mut(port).rate = rate.speed.map(|speed| LinkRate {
                    width: rate.width.filter(|width| speed.widths().contains(width)).unwrap_or(4),
                    speed,
                });
                ends.push(port);
            }
            topology.connect(ends[0], ends[1]);
        }
        Ok(topology)
    }
}

fn description(device: &str, part: &str) -> String {
    let own = super::name_key(device);
    let words = part.split('/').filter(|word| !word.is_empty() && *word != own);
    [device].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}
