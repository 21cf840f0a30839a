//! opa-fm's analysis, for both technologies: each port's load and its score in six categories,
//! statistics of groups, and ranked links. docs/scores.md has the formulas.

mod formulas;
mod groups;
mod ranking;
mod settings;
mod statistics;
mod traffic;

use fabwatch_model::{PortId, PortStatus, Snapshot, Technology};
use serde::{Deserialize, Serialize};

use self::formulas::End;
pub use self::groups::Group;
pub use self::ranking::{Link, SortKey, links};
pub use self::settings::{Scoring, VlSet};
pub use self::statistics::{CategoryStats, GroupStats, Spread, TrafficStats};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    Integrity,
    Congestion,
    /// Congestion of the management lane, VL15.
    SmaCongestion,
    /// Idle flits in the middle of packets.
    Bubble,
    Security,
    Routing,
}

impl Category {
    pub const ALL: [Self; 6] = [
        Self::Integrity,
        Self::Congestion,
        Self::SmaCongestion,
        Self::Bubble,
        Self::Security,
        Self::Routing,
    ];
    /// The last bucket holds the scores at or over the threshold.
    pub const BUCKETS: usize = 5;

    pub fn name(self) -> &'static str {
        ["integrity", "congestion", "sma_congestion", "bubble", "security", "routing"]
            [self as usize]
    }

    /// Whether ports of `technology`, or their lanes `vls`, have counters for it.
    pub fn applies(self, technology: Technology, vls: Option<VlSet>) -> bool {
        match (self, vls) {
            (Self::Bubble, _) => technology == Technology::OmniPath,
            (Self::Congestion, _) | (_, None) => true,
            (_, Some(_)) => false,
        }
    }

    /// Each of the first four buckets is a quarter of the threshold. A threshold of 0 is never met.
    pub fn bucket(score: u32, threshold: u32) -> usize {
        let quarters = (4 * u64::from(score)).checked_div(threshold.into()).unwrap_or(0);
        quarters.min(4) as usize
    }
}

/// One port over one interval. Traffic is what it sent. Whatever is unknown is `None`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PortScore {
    pub status: PortStatus,
    /// Someone else zeroed one of its counters.
    pub was_cleared: bool,
    /// A second.
    pub bytes: Option<f64>,
    pub packets: Option<f64>,
    pub errors: Option<f64>,
    /// Shares, from 0 to 1: of the link's rate, of the time, and of the packets.
    pub utilization: Option<f64>,
    pub stall: Option<f64>,
    pub discards: Option<f64>,
    categories: [Option<u32>; 6],
}

impl PortScore {
    pub fn category(&self, category: Category) -> Option<u32> {
        self.categories[category as usize]
    }

    /// Of `port` and the port at the other end of its cable. With `vls`, of those lanes alone.
    pub fn of_link(
        snapshot: &Snapshot,
        scoring: &Scoring,
        port: PortId,
        vls: Option<VlSet>,
    ) -> (Self, Option<Self>) {
        let near = End::new(snapshot, port, vls);
        let far = snapshot.topology.port(port).peer.map(|far| End::new(snapshot, far, vls));
        (near.score(far.as_ref(), scoring), far.as_ref().map(|far| far.score(Some(&near), scoring)))
    }
}

/// Every port's score in one sweep.
#[derive(Debug, Clone)]
pub struct Scores {
    by_port: Vec<PortScore>,
    vls: Option<VlSet>,
}

impl Scores {
    /// With `vls`, of the virtual fabric that has those lanes.
    pub fn new(snapshot: &Snapshot, scoring: &Scoring, vls: Option<VlSet>) -> Self {
        let topology = &*snapshot.topology;
        let mut by_port = vec![PortScore::default(); topology.port_slots()];
        for (id, port) in topology.ports() {
            let far = port.peer.filter(|far| topology.port(*far).peer == Some(id));
            let has_link = port.is_linked() || port.last_peer.is_some();
            if has_link && far.is_none_or(|far| id <= far) {
                let (near_score, far_score) = PortScore::of_link(snapshot, scoring, id, vls);
                by_port[id.index()] = near_score;
                if let Some((far, score)) = far.zip(far_score) {
                    by_port[far.index()] = score;
                }
            }
        }
        Self { by_port, vls }
    }

    pub fn port(&self, port: PortId) -> &PortScore {
        &self.by_port[port.index()]
    }

    pub fn vls(&self) -> Option<VlSet> {
        self.vls
    }
}
