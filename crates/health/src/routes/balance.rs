//! Uplinks that carry far more destinations than the others of their switch.

use fabwatch_model::{PortId, Routes};

use super::graph::{Graph, TO_UNKNOWN};
use super::walk::Walks;

/// An uplink stands out with this many times the mean, and this many more.
const TIMES_THE_MEAN: f64 = 3.0;
const ABOVE_THE_MEAN: f64 = 8.0;

#[derive(Debug, Clone, Copy)]
pub(super) struct Skew {
    pub(super) port: PortId,
    pub(super) lids: u32,
    pub(super) mean: f64,
}

/// The worst uplink of each such switch, the worst first. With adaptive routing the table says little.
pub(super) fn skews(graph: &Graph, walks: &Walks, routes: &Routes) -> Vec<Skew> {
    let (tiers, mut skews) = (graph.hops_to(&graph.leaves.concat()), Vec::new());
    for (switch, tier) in graph.switches.iter().zip(&tiers) {
        let leads_up = |port: &u32| {
            let next = graph.leads_to[*port as usize];
            next < TO_UNKNOWN && tiers[next as usize] > *tier
        };
        let uplinks = (switch.first_port + 1..=switch.first_port + u32::from(switch.port_count))
            .filter(leads_up);
        let loads =
            Vec::from_iter(uplinks.map(|port| (walks.channels[port as usize].lids, PortId(port))));
        let mean = loads.iter().map(|(lids, _)| f64::from(*lids)).sum::<f64>() / loads.len() as f64;
        if let Some((lids, port)) = loads.into_iter().max()
            && f64::from(lids) >= (TIMES_THE_MEAN * mean).max(mean + ABOVE_THE_MEAN)
            && routes.table(switch.node).is_some_and(|table| table.is_adaptive != Some(true))
        {
            skews.push(Skew { port, lids, mean });
        }
    }
    skews.sort_by_key(|skew| std::cmp::Reverse(skew.lids));
    skews
}
