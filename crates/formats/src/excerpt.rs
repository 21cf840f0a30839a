use fabwatch_model::{PortId, Snapshot, Tallies, Technology};
use jiff::Timestamp;

/// What to print of a sweep, which a history may have narrowed or rolled up.
#[derive(Debug, Clone, Default)]
pub struct Excerpt {
    /// In the order of every output.
    pub ports: Vec<PortId>,
    /// Omni-Path: the switches' ports 0, and how all ports of the fabric fared.
    pub management_ports: Vec<PortId>,
    pub tallies: Tallies,
    /// If it stands for several sweeps, when the first of them began.
    pub rolled_up_since: Option<Timestamp>,
}

impl Excerpt {
    pub fn whole(snapshot: &Snapshot) -> Self {
        let topology = &*snapshot.topology;
        let mut whole = Self { ports: topology.sorted_linked_ports(), ..Self::default() };
        if topology.technology == Technology::OmniPath {
            let nodes = topology.sorted_nodes().into_iter();
            whole.management_ports = nodes.filter_map(|node| topology.node(node).port(0)).collect();
            whole.tallies = snapshot.tallies();
        }
        whole
    }
}
