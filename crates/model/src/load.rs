//! How much of its time a port spent sending, and how much waiting for the far end to make room.

use crate::{Counter, PortId, Sample, Snapshot, Technology};

/// Sending and waiting cannot add up to more than this share of the time, unless the scale is wrong.
const MOST_PLAUSIBLE: f64 = 1.2;
const FLIT_BYTES: f64 = 8.0;

impl Snapshot {
    /// The share of the link's rate at which `port` sent, from 0 to 1.
    pub fn used(&self, port: PortId, sample: &Sample) -> Option<f64> {
        let capacity = self.topology.xmit_rate(port)?.data_bytes_per_second();
        Some((sample.rate(Counter::XmitData)? / capacity).min(1.0))
    }

    /// The share of the time in which `port` had data and could not send it, from 0 to 1. `None` if
    /// the unit of its `xmit_wait` is unknown.
    pub fn stalled(&self, port: PortId, sample: &Sample) -> Option<f64> {
        let waits = sample.rate(Counter::XmitWait)?;
        if waits == 0.0 {
            return Some(0.0);
        }
        let rate = self.topology.xmit_rate(port)?;
        let lanes = f64::from(rate.width);
        let bytes_per_wait = match (self.topology.technology, self.readings[port.index()].tick) {
            // An adapter counts the flits that it could have sent, and a switch counts cycles.
            (Technology::OmniPath, _) if self.topology.node_of(port).is_switch() => {
                FLIT_BYTES * 2.0 * 4.0 / lanes
            }
            (Technology::OmniPath, _) => FLIT_BYTES,
            // NVIDIA documents these two: from Quantum on, and before it.
            (Technology::InfiniBand, Some(7)) => 8.0,
            (Technology::InfiniBand, Some(31)) => 32.0 * lanes,
            (Technology::InfiniBand, _) => return None,
        };
        let stalled = waits * bytes_per_wait / rate.data_bytes_per_second();
        let used = self.used(port, sample).unwrap_or(0.0);
        (stalled + used <= MOST_PLAUSIBLE).then_some(stalled.min(1.0))
    }
}
