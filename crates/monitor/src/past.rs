//! The fastest that each cable has run, so that one that comes back slower is noticed.

use fabwatch_model::{LinkRate, PortId};
use fabwatch_sweep::Explorer;

/// By port: its peer, and their best rate.
#[derive(Debug, Default)]
pub(crate) struct Past(Vec<Option<(PortId, LinkRate)>>);

impl Past {
    /// Notes every link's rate, and sets the `former_rate` of those that have been faster.
    pub(crate) fn review(&mut self, explorer: &mut Explorer) {
        let topology = explorer.topology();
        self.0.resize(topology.port_slots(), None);
        let mut corrections = Vec::new();
        for (id, port) in topology.ports() {
            let Some((peer, rate)) = port.peer.zip(topology.link_rate(id)) else { continue };
            let best = &mut self.0[id.index()];
            let faster = best.filter(|(with, best)| *with == peer && best.gbps() > rate.gbps());
            *best = faster.or(Some((peer, rate)));
            let former = faster.map(|(_, rate)| rate);
            if former != port.former_rate {
                corrections.push((id, former));
            }
        }
        explorer.set_former_rates(&corrections);
    }
}
