//! Findings as rows, with their ports found in the topology that is shown.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use fabwatch_model::text::excerpt;
use fabwatch_model::{
    FabricStatus, FindingPort, FindingRecord, FindingState, Observation, PortId, PortIndex,
    Severity, Topology, host_list,
};
use serde::{Deserialize, Serialize};

use crate::PortLabel;

/// The most in one list of a document.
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
    /// The start of the list of the hosts that it names.
    #[serde(default)]
    pub host_list: String,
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
    pub(crate) record: Arc<FindingRecord>,
    pub(crate) ports: Vec<PortId>,
    pub(crate) victims: Vec<PortId>,
}

/// Every open finding, the worst first.
#[derive(Debug)]
pub(crate) struct ShownFindings {
    pub(crate) all: Vec<ShownFinding>,
    worst_at: HashMap<PortId, Severity>,
}

impl ShownFindings {
    pub(crate) fn new(status: &FabricStatus, topology: &Topology) -> Self {
        let index = LazyCell::new(|| PortIndex::new(topology));
        let all = Vec::from_iter(status.findings.iter().map(|it| ShownFinding::new(it, &index)));
        let named =
            all.iter().rev().flat_map(|it| it.ports.iter().map(|port| (*port, it.record.severity)));
        Self { worst_at: named.collect(), all }
    }

    /// That of the worst finding that names one of `ports`.
    pub(crate) fn severity_at(&self, ports: impl Iterator<Item = PortId>) -> Option<Severity> {
        ports.filter_map(|port| self.worst_at.get(&port).copied()).max()
    }

    /// The worst of those that are wanted.
    pub(crate) fn rows(
        &self,
        topology: &Topology,
        is_wanted: impl Fn(&ShownFinding) -> bool,
    ) -> Vec<FindingRow> {
        self.all.iter().filter(|it| is_wanted(it)).take(ROWS).map(|it| it.row(topology)).collect()
    }

    /// Every one, since marks name them by their places. Only the worst, and `lit`, have their words.
    pub(crate) fn for_map(&self, topology: &Topology, lit: Option<&str>) -> Vec<FindingRow> {
        let row = |(place, finding): (usize, &ShownFinding)| {
            let mut row = finding.row(topology);
            if place >= ROWS && lit != Some(&row.id) {
                (row.summary, row.advice, row.host_list) = Default::default();
                row.ports.truncate(1);
            }
            row
        };
        self.all.iter().enumerate().map(row).collect()
    }
}

impl ShownFinding {
    pub(crate) fn new(record: &Arc<FindingRecord>, index: &PortIndex<'_>) -> Self {
        let find = |port: &FindingPort| index.find(port.key());
        Self {
            record: Arc::clone(record),
            ports: record.ports.iter().filter_map(find).collect(),
            victims: record.victims.iter().filter_map(|victim| find(&victim.port)).collect(),
        }
    }

    pub(crate) fn row(&self, topology: &Topology) -> FindingRow {
        let record = &self.record;
        let labels = self.ports.iter().take(PORTS_A_ROW).map(|port| PortLabel::of(topology, *port));
        FindingRow {
            id: record.id.clone(),
            kind: record.kind.name().to_owned(),
            severity: record.severity.name().to_owned(),
            state: record.life.map_or(FindingState::Open, |life| life.state).name().to_owned(),
            opened: record.life.map(|life| format!("{:.6}", life.opened)),
            ports: labels.collect(),
            host_list: excerpt(&host_list::compress(record.hosts.iter().map(String::as_str))),
            victims: match record.evidence.observed {
                Observation::Congestion { victims, .. } => victims,
                _ => 0,
            },
            summary: record.summary.clone(),
            advice: record.advice.clone(),
        }
    }
}
