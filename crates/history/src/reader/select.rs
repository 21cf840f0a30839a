//! Finds the ports that a query names, though names and cables change over time.

use fabwatch_model::{NodeId, SelectError, Selector, Topology};

use super::{History, Query};
use crate::error::Result;
use crate::samples::Key;
use crate::topology::{self, Timeline};

impl History {
    /// The ports, sorted, that the targets stood for at the start or the end of the period or of a
    /// run in it. So a host's name covers the adapter that it had before. `None` is every port.
    pub(super) fn select(&mut self, query: &Query) -> Result<Option<Vec<Key>>> {
        if query.targets.is_empty() {
            return Ok(None);
        }
        let segments = self.segments()?;
        let in_period = || segments.iter().filter(|segment| query.may_be_in(**segment));
        let first = in_period().map(|segment| segment.first).min().unwrap_or(u64::MAX);
        let last = in_period().map(|segment| segment.last).max().unwrap_or(u64::MAX);
        let numbers = topology::numbers(&self.directory)?;
        let up_to = |sweep: u64| numbers.partition_point(|number| *number <= sweep);

        let mut found = Found { targets: &query.targets, keys: Vec::new(), misses: Vec::new() };
        for number in &numbers[up_to(first).saturating_sub(1)..up_to(last)] {
            let looked = self.look(*number, &[first, last], &mut found);
            looked.or_else(|error| self.skip(error))?;
        }
        // A name that a node had only at some other time.
        for number in numbers.iter().rev() {
            if found.misses.iter().any(Option::is_some) {
                let looked = self.look(*number, &[0, u64::MAX], &mut found);
                looked.or_else(|error| self.skip(error))?;
            }
        }
        if let Some(error) = found.misses.into_iter().flatten().next() {
            return Err(error.into());
        }
        found.keys.sort_unstable();
        found.keys.dedup();
        Ok(Some(found.keys))
    }

    fn look(&self, number: u64, sweeps: &[u64], found: &mut Found<'_>) -> Result<()> {
        let (mut timeline, mut seen) = (Timeline::open(&self.directory, number)?, None);
        for sweep in sweeps {
            timeline.advance_to_sweep(*sweep)?;
            if seen.replace(timeline.applied) != Some(timeline.applied) {
                found.add(Topology::clone(&timeline.topology));
            }
        }
        Ok(())
    }
}

struct Found<'a> {
    targets: &'a [String],
    keys: Vec<Key>,
    /// For each target, why it has named nothing so far.
    misses: Vec<Option<SelectError>>,
}

impl Found<'_> {
    fn add(&mut self, mut topology: Topology) {
        // What is away or unplugged at this moment may have samples at another.
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            topology.node_mut(id).present = true;
            for port in topology.node(id).ports() {
                topology.port_mut(port).far_end_silent = true;
            }
        }
        let (selector, keys) = (Selector::new(&topology), Key::all(&topology));
        for (index, target) in self.targets.iter().enumerate() {
            let ports = selector.select(target);

            self.keys.extend(ports.iter().flatten().map(|port| keys[port.index()]));
            match self.misses.get_mut(index) {
                Some(miss) => *miss = miss.take().and(ports.err()),
                None => self.misses.push(ports.err()),
            }
        }
    }
}
