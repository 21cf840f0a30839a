//! What the fabric has been: each cable's fastest rate, and the baseline that outlives a run.

use fabwatch_model::{Baseline, LinkRate, PortId, PortIndex, PortKey};
use fabwatch_sweep::Explorer;

use crate::Monitor;

/// By port: its peer, and their best rate.
#[derive(Debug, Default)]
pub(crate) struct BestRates(Vec<Option<(PortId, LinkRate)>>);

impl BestRates {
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
        if !corrections.is_empty() {
            explorer.amend(|topology| {
                for (port, rate) in &corrections {
                    topology.port_mut(*port).former_rate = *rate;
                }
            });
        }
    }
}

impl Monitor {
    /// Before the first sweep: what an earlier run saw and this one does not is gone, not unknown.
    pub(crate) fn recall(&mut self, baseline: &Baseline) {
        let mut rates = Vec::new();
        self.explorer.amend(|topology| rates = baseline.recall(topology));
        self.best_rates.0.resize(self.explorer.topology().port_slots(), None);
        for (near, far, rate) in rates {
            self.best_rates.0[near.index()] = Some((far, rate));
        }
        self.best_rates.review(&mut self.explorer);
        self.published = self.explorer.topology().clone();
    }

    pub(crate) fn update_baseline(&self, baseline: &Baseline) -> Baseline {
        let best_rate = |port: PortId| Some((*self.best_rates.0.get(port.index())?)?.1);
        baseline.updated(self.explorer.topology(), best_rate)
    }

    /// Forgets the links that `ports` once had, and the rates that their links once had.
    pub(crate) fn retire(&mut self, ports: &[PortKey]) {
        let index = PortIndex::new(self.explorer.topology());
        let ports = Vec::from_iter(ports.iter().filter_map(|key| index.find(*key)));
        for port in &ports {
            if let Some(best) = self.best_rates.0.get_mut(port.index()) {
                *best = None;
            }
        }
        self.explorer.amend(|topology| {
            for port in &ports {
                topology.port_mut(*port).last_peer = None;
            }
        });
        self.best_rates.review(&mut self.explorer);
    }
}
