//! Each port's last reading, handed from one monitor or one run to the next. The next goes on from
//! them, so totals do not fall and what was counted in between is a rise.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{PortId, PortKey, Reading, Snapshot, Topology};

/// With their times in microseconds since 1970.
type ByGuid = FxHashMap<PortKey, Reading>;

#[derive(Debug, Clone, Default)]
pub struct LastReadings {
    /// The topology and the readings of the latest sweep, and when their clock read 0.
    swept: Option<(Arc<Topology>, Arc<Vec<Reading>>, i64)>,
    /// Of ports that the present monitor has not found.
    others: Arc<ByGuid>,
}

impl LastReadings {
    /// Their times are in microseconds since 1970.
    pub fn new(readings: impl IntoIterator<Item = (PortKey, Reading)>) -> Self {
        Self { swept: None, others: Arc::new(readings.into_iter().collect()) }
    }

    pub fn note(&mut self, snapshot: &Snapshot) {
        let (topology, readings) = (Arc::clone(&snapshot.topology), Arc::clone(&snapshot.readings));
        self.swept =
            Some((topology, readings, Snapshot::epoch_of(snapshot.time, snapshot.elapsed)));
    }

    /// Gives a monitor's `latest` readings those of the ports that it has just found. `epoch` is when
    /// its clock read 0, in microseconds since 1970. A monitor that has no readings is a new one.
    pub fn resume(&mut self, topology: &Arc<Topology>, latest: &mut Arc<Vec<Reading>>, epoch: i64) {
        if latest.is_empty() && self.swept.is_some() {
            *self = Self::new(self.iter().map(|(key, reading, epoch)| {
                let mut reading = reading.clone();
                reading.shift_times(epoch);
                (key, reading)
            }));
        }
        let new_ports = (0..).map(PortId).take(topology.port_slots()).skip(latest.len());
        let found = new_ports.filter(|port| self.others.contains_key(&topology.key_of(*port)));
        let found = Vec::from_iter(found);
        if found.is_empty() {
            return;
        }
        let (others, readings) = (Arc::make_mut(&mut self.others), Arc::make_mut(latest));
        readings.resize(topology.port_slots(), Reading::default());
        for port in found {
            if let Some(mut last) = others.remove(&topology.key_of(port)) {
                last.shift_times(epoch.saturating_neg());
                readings[port.index()].fill_gaps_from(&last);
            }
        }
        others.shrink_to_fit();
        // The sweep that follows may fail.
        self.swept = Some((Arc::clone(topology), Arc::clone(latest), epoch));
    }

    /// Each reading, and when its clock read 0. Of nodes with one GUID, the first that is present counts.
    pub fn iter(&self) -> impl Iterator<Item = (PortKey, &Reading, i64)> {
        let swept = self.swept.iter().flat_map(|(topology, readings, epoch)| {
            let mut seen = FxHashSet::default();
            let all = || topology.all_node_ids().map(|id| topology.node(id));
            let nodes = all().filter(|node| node.present).chain(all().filter(|node| !node.present));
            let ports =
                nodes.filter(move |node| seen.insert(node.guid)).flat_map(|node| node.ports());
            ports.filter_map(|id| Some((topology.key_of(id), readings.get(id.index())?, *epoch)))
        });
        let others = self.others.iter().map(|(key, reading)| (*key, reading, 0));
        swept.chain(others).filter(|(_, reading, _)| reading.has_counts())
    }
}
