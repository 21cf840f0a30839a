//! What is too dear to read from every port, and is asked for when a finding needs it.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{
    Configuration, Counter, Finding, Manager, Measurements, Module, NodeId, PortId, PortKey,
    Reading, Routes,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Questions {
    /// The ports whose module and error correction matter.
    pub cables: Vec<PortId>,
    /// Those whose receive errors or discards should be split by cause.
    pub causes: Vec<PortId>,
    /// From one agent to another.
    pub routes: Vec<(PortId, PortId)>,
    /// The switches in which a link may be full in bursts.
    pub bursts: Vec<NodeId>,
}

/// The answers. A port that does not offer something has no entry for it.
#[derive(Debug, Clone, Default)]
pub struct Inspection {
    pub measurements: Measurements,
    pub modules: FxHashMap<PortId, Module>,
    /// The switches' ports that hold a cable and have had no link while watched.
    pub unlinked_cables: FxHashMap<PortId, UnlinkedCable>,
    pub corrections: FxHashMap<PortId, Watched<Correction>>,
    pub causes: FxHashMap<PortId, Watched<Counter>>,
    pub routes: Arc<Routes>,
    /// The entries that look wrong have yet to be read again, so they prove nothing.
    pub are_routes_unconfirmed: bool,
    pub configuration: Arc<Configuration>,
    /// `None` if they were not asked.
    pub managers: Option<Vec<Manager>>,
    /// When the reading for each check that goes in passes last began, by the sweeps' clock.
    pub read_at: std::collections::BTreeMap<crate::Check, Duration>,
    /// The share of its rate that a port used in its busiest moments.
    pub peaks: FxHashMap<PortId, f64>,
    /// For a port whose errors keep coming, its reading from before the first of them.
    pub baselines: FxHashMap<PortId, Reading>,
    /// When each link that went down in a long watch did so, by both its ends.
    pub lost_at: FxHashMap<PortId, Duration>,
    /// The ports that are empty on purpose.
    pub retired: Vec<PortKey>,
    pub load_test: Option<LoadTest>,
}

impl Inspection {
    /// What is plugged into `port`, by whichever way that was read.
    pub fn module(&self, port: PortId) -> Option<Module> {
        let measured = self.measurements.get(port).and_then(|measurement| measurement.module());
        measured.or_else(|| self.modules.get(&port).cloned())
    }
}

#[derive(Debug, Clone)]
pub struct UnlinkedCable {
    pub module: Module,
    /// The port's `link_downed`.
    pub drops: Option<u64>,
    pub is_disabled: bool,
}

/// What a probe found that ran during the watch.
#[derive(Debug, Clone)]
pub struct LoadTest {
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

/// The counters of forward error correction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Correction {
    CorrectedBlocks,
    UncorrectableBlocks,
    /// Corrected symbols with a Reed-Solomon code, and else corrected blocks.
    OnLane(u8),
}

/// The last two readings of some counters. One that is stuck at its maximum is left out.
#[derive(Debug, Clone)]
pub struct Watched<K> {
    latest: (Duration, Vec<(K, u64)>),
    earlier: Option<(Duration, Vec<(K, u64)>)>,
}

impl<K> Default for Watched<K> {
    fn default() -> Self {
        Self { latest: (Duration::ZERO, Vec::new()), earlier: None }
    }
}

impl<K: Copy + PartialEq> Watched<K> {
    pub fn record(&mut self, at: Duration, totals: Vec<(K, u64)>) {
        let before = std::mem::replace(&mut self.latest, (at, totals));
        self.earlier = Some(before).filter(|(then, totals)| *then < at && !totals.is_empty());
    }

    pub fn totals(&self) -> &[(K, u64)] {
        &self.latest.1
    }

    /// Events a second, of each counter that was read twice and did not fall.
    pub fn rates(&self) -> Vec<(K, f64)> {
        let Some((then, before)) = &self.earlier else { return Vec::new() };
        let seconds = (self.latest.0 - *then).as_secs_f64();
        let rate = |(key, now): &(K, u64)| {
            let (_, before) = before.iter().find(|(known, _)| known == key)?;
            Some((*key, now.checked_sub(*before)? as f64 / seconds))
        };
        self.totals().iter().filter_map(rate).collect()
    }
}
