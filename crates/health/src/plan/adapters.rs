//! Which adapter of a host a plan means by a number, as under NVIDIA's heading `HCA/Port`.

use std::collections::BTreeSet;

use fabwatch_model::{Node, NodeId, PlannedDevices, Topology};
use rustc_hash::FxHashMap;

/// The number from 0 in an adapter's name: 2 for `gpu7 mlx5_2` and for `gpu7 HCA-3`.
pub(super) fn number_in_name(node: &Node) -> Option<u16> {
    let names = [node.mapped_name.as_deref(), node.description.as_deref()];
    names.into_iter().flatten().flat_map(str::split_whitespace).find_map(|word| {
        match word.to_ascii_lowercase().split_once(['_', '-'])? {
            ("mlx4" | "mlx5" | "hfi1", number) => number.parse().ok(),
            ("hca", number) => number.parse::<u16>().ok()?.checked_sub(1),
            _ => None,
        }
    })
}

/// An adapter without a link is not in the fabric, so counting those of one host would shift the
/// rest. Hosts to which the plan gives the same highest number are taken to be built alike.
pub(super) struct AdapterNumbers {
    first: u16,
    /// By device: how many adapters the plan counts on it.
    counts: FxHashMap<usize, u16>,
    /// By that count: the numbers in the names of those hosts' adapters.
    in_names: FxHashMap<u16, BTreeSet<u16>>,
}

impl AdapterNumbers {
    /// `nodes` are by device.
    pub(super) fn new(
        topology: &Topology,
        plan: &PlannedDevices<'_>,
        nodes: &[Vec<NodeId>],
    ) -> Self {
        let first = plan.first_adapter_number();
        let mut counts: FxHashMap<usize, u16> = FxHashMap::default();
        for (device, number) in plan.adapter_numbers() {
            let count = counts.entry(device).or_default();
            *count = (number - first + 1).max(*count);
        }
        let mut in_names: FxHashMap<u16, BTreeSet<u16>> = FxHashMap::default();
        for (device, count) in &counts {
            let numbers = nodes[*device].iter().filter_map(|id| number_in_name(topology.node(*id)));
            in_names.entry(*count).or_default().extend(numbers);
        }
        Self { first, counts, in_names }
    }

    /// The position from 0 of the adapter that the plan calls `number`.
    pub(super) fn position(&self, number: u16) -> u16 {
        number - self.first
    }

    /// What [`number_in_name`] gives for that adapter, or `None` if the names leave it open.
    pub(super) fn in_name(&self, device: usize, number: u16) -> Option<u16> {
        let count = self.counts[&device];
        let seen = &self.in_names[&count];
        let within = seen.range(..count).count();
        // A plan that counts from 0 has taken its numbers from the names.
        if self.first == 0 || within == seen.len() || within == usize::from(count) {
            // NVIDIA's rule: 1 is mlx5_0, 2 is mlx5_1.
            Some(self.position(number))
        } else if seen.len() == usize::from(count) {
            // The names have gaps where adapters serve other networks.
            seen.iter().nth(self.position(number).into()).copied()
        } else {
            None
        }
    }
}
