//! The worst findings as rows, with their ports found in the topology that is shown.

use std::cell::LazyCell;

use fabwatch_model::{
    FabricStatus, FindingPort, FindingRecord, FindingState, Observation, PortId, PortIndex,
    Severity, Topology,
};
use serde::{Deserialize, Serialize};

use crate::PortLabel;

const ROWS: usize = 200;
const PORTS_A_ROW: usize = 8;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FindingRow {
    /// For [`LinkQuery::finding`](crate::LinkQuery::finding).
    pub id: String,
    pub kind: String,
    pub severity: String,
    /// `open`, or `holding` if this sweep did not show it.
    pub state: String,
    pub opened: Option<String>,
    /// The first few. For a cable both ends, the one that shows the fault first.
    pub ports: Vec<PortLabel>,
    /// How many ports wait because of it.
    pub victims: usize,
    pub summary: String,
    pub advice: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingCounts {
    pub critical: usize,
    pub warning: usize,
    pub silenced: usize,
}

impl FindingCounts {
    pub(crate) fn of(status: &FabricStatus) -> Self {
        let count = |severity| status.findings.iter().filter(|it| it.severity == severity).count();
        Self {
            critical: count(Severity::Critical),
            warning: count(Severity::Warning),
            silenced: status.silenced.len(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct ShownFinding {
    pub(crate) row: FindingRow,
    pub(crate) ports: Vec<PortId>,
    pub(crate) victims: Vec<PortId>,
}

impl ShownFinding {
    pub(crate) fn worst_of(status: &FabricStatus, topology: &Topology) -> Vec<Self> {
        let index = LazyCell::new(|| PortIndex::new(topology));
        status.findings.iter().take(ROWS).map(|it| Self::new(it, topology, &index)).collect()
    }

    fn new(record: &FindingRecord, topology: &Topology, index: &PortIndex<'_>) -> Self {
        let find = |port: &FindingPort| index.find(port.key());
        let ports = Vec::from_iter(record.ports.iter().filter_map(find));
        let labels = ports.iter().take(PORTS_A_ROW).map(|port| PortLabel::of(topology, *port));
        let row = FindingRow {
            id: record.id.clone(),
            kind: record.kind.name().to_owned(),
            severity: record.severity.name().to_owned(),
            state: record.life.map_or(FindingState::Open, |life| life.state).name().to_owned(),
            opened: record.life.map(|life| format!("{:.6}", life.opened)),
            ports: labels.collect(),
            victims: match record.evidence.observed {
                Observation::Congestion { victims, .. } => victims,
                _ => 0,
            },
            summary: record.summary.clone(),
            advice: record.advice.clone(),
        };
        let victims = record.victims.iter().filter_map(|victim| find(&victim.port)).collect();
        Self { row, ports, victims }
    }
}
