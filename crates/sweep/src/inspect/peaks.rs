//! How full some switches' links get in bursts, which the average over a whole interval hides.

use std::time::Duration;

use fabwatch_model::{Counter, NodeId, PortId, Sample, Topology};
use rustc_hash::FxHashMap;

use super::Inspector;
use crate::{CounterReader, Driver, ReadOptions, SweepError};

const GLIMPSE: Duration = Duration::from_millis(50);
/// Slow agents get fewer glimpses, not a longer look.
const LOOK: Duration = Duration::from_millis(1200);

impl Inspector {
    /// Sweeps `switches` alone, again and again, for a little over a second.
    pub fn find_peaks(
        &mut self,
        driver: &Driver,
        topology: &Topology,
        switches: &[NodeId],
    ) -> Result<(), SweepError> {
        let mut reader = CounterReader::new(ReadOptions::default());
        reader.exclude(
            topology.nodes().map(|(id, _)| id).filter(|id| !switches.contains(id)).collect(),
        );
        let (mut earlier, mut readings) = (Vec::new(), Vec::new());
        let mut highest: FxHashMap<PortId, [f64; 2]> = FxHashMap::default();
        let end = driver.elapsed() + LOOK;
        while driver.elapsed() < end {
            let next = driver.elapsed() + GLIMPSE;
            reader.sweep(driver, topology, &earlier, &mut readings)?;
            for port in switches.iter().flat_map(|switch| topology.node(*switch).external_ports()) {
                let Some((before, rate)) = earlier.get(port.index()).zip(topology.xmit_rate(port))
                else {
                    continue;
                };
                let sample =
                    Sample::between(before, &readings[port.index()], topology.link_rate(port));
                let used =
                    sample.rate(Counter::XmitData).unwrap_or(0.0) / rate.data_bytes_per_second();
                let [first, second] = highest.entry(port).or_default();
                (*first, *second) = (first.max(used), second.max(first.min(used)));
            }
            std::mem::swap(&mut earlier, &mut readings);
            driver.sleep_until(next)?;
        }
        // One glimpse may look full only because the reply before it was stale.
        self.answers.peaks =
            highest.into_iter().map(|(port, [_, second])| (port, second)).collect();
        Ok(())
    }
}
