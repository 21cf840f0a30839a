use crate::{PortStatus, Snapshot};

/// How a sweep's ports fared. A node counts once if any of its ports does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Tallies {
    pub silent_nodes: usize,
    pub silent_ports: usize,
    pub skipped_nodes: usize,
    pub skipped_ports: usize,
    /// Someone else zeroed one of their counters.
    pub unexpectedly_cleared_ports: usize,
    /// We asked for a clear that was not confirmed.
    pub failed_clear_ports: usize,
    /// They send or receive on fewer lanes than their link trained to.
    pub downgraded_ports: usize,
    pub error_info_ports: usize,
}

impl Snapshot {
    pub fn tallies(&self) -> Tallies {
        let mut tallies = Tallies::default();
        for (_, node) in self.topology.nodes() {
            let before = tallies;
            for port in node.ports() {
                tallies.downgraded_ports += usize::from(self.topology.port(port).lanes_lost() > 0);
                match self.status(port) {
                    PortStatus::NotLinked => {}
                    PortStatus::Ok => {
                        let reading = &self.readings[port.index()];
                        tallies.unexpectedly_cleared_ports +=
                            usize::from(!self.sample(port).cleared.is_empty());
                        tallies.failed_clear_ports += usize::from(reading.has_failed_clear());
                        tallies.error_info_ports +=
                            usize::from(!self.error_records(port).is_empty());
                    }
                    status if status.is_no_response() => tallies.silent_ports += 1,
                    _ => tallies.skipped_ports += 1,
                }
            }
            tallies.silent_nodes += usize::from(tallies.silent_ports > before.silent_ports);
            tallies.skipped_nodes += usize::from(tallies.skipped_ports > before.skipped_ports);
        }
        tallies
    }
}
