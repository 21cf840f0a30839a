//! Findings in one form, whether they come from one report or from a tracker's memory.

use fabwatch_health::Tracked;
use fabwatch_model::{Finding, NodeId, PortId, Report, Severity, Topology, Verdict};
use serde::{Deserialize, Serialize};

use crate::PortLabel;
use crate::scene::find_port;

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

#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) row: FindingRow,
    pub(crate) ports: Vec<PortId>,
    pub(crate) victims: Vec<PortId>,
    /// The ids of the jobs that it touches.
    pub(crate) jobs: Vec<String>,
}

/// What is wrong in one scene. It keeps the worst findings, and counts the rest.
#[derive(Debug, Default)]
pub struct Diagnosis {
    pub(crate) verdict: Verdict,
    pub(crate) counts: FindingCounts,
    pub(crate) entries: Vec<Entry>,
    pub(crate) notes: Vec<String>,
}

impl Diagnosis {
    pub fn of_report(report: &Report, topology: &Topology) -> Self {
        let entry = |finding: &Finding| {
            let kind = finding.kind.name();
            let row = FindingRow {
                id: finding.id(),
                kind: kind.to_owned(),
                severity: finding.severity.name().to_owned(),
                state: "open".to_owned(),
                opened: None,
                ports: labels(topology, &finding.ports),
                victims: finding.victims.len(),
                summary: finding.summary.clone(),
                advice: finding.advice.clone(),
            };
            let (ports, victims) = (finding.ports.clone(), finding.victims.clone());
            Entry { row, ports, victims, jobs: job_ids(finding) }
        };
        Self {
            verdict: report.verdict,
            counts: count(report, report.findings.iter().map(|finding| finding.severity)),
            entries: report.findings.iter().take(ROWS).map(entry).collect(),
            notes: report.notes.clone(),
        }
    }

    /// `open` is what a tracker holds after it was given `report`.
    pub fn of_tracked(open: &[Tracked], report: &Report, topology: &Topology) -> Self {
        // A search for each port would take too long when whole switches are named.
        let is_large = open.iter().take(ROWS).map(|it| it.ports.len()).sum::<usize>() > 64;
        let nodes = topology.nodes().map(|(id, node)| (node.guid, id));
        let mut nodes: Vec<(_, NodeId)> = if is_large { nodes.collect() } else { Vec::new() };
        nodes.sort_unstable();
        let find = |guid, number| match nodes.binary_search_by_key(&guid, |node| node.0) {
            Ok(at) => topology.node(nodes[at].1).port(number),
            Err(_) => find_port(topology, (guid, number)),
        };
        let entry = |tracked: &Tracked| {
            let ports =
                Vec::from_iter(tracked.ports.iter().filter_map(|it| find(it.guid, it.port)));
            let now = report.findings.iter().find(|finding| {
                finding.kind.name() == tracked.kind && finding.ports.first() == ports.first()
            });
            let victims = now.map(|finding| finding.victims.clone()).unwrap_or_default();
            let row = FindingRow {
                id: tracked.id(),
                kind: tracked.kind.clone(),
                severity: tracked.severity().name().to_owned(),
                state: tracked.state().to_owned(),
                opened: Some(format!("{:.6}", tracked.opened)),
                ports: labels(topology, &ports),
                victims: victims.len(),
                summary: tracked.summary.clone(),
                advice: tracked.advice.clone(),
            };
            Entry { row, ports, victims, jobs: now.map(job_ids).unwrap_or_default() }
        };
        let verdict = match open.first() {
            Some(worst) => worst.severity().into(),
            None if report.judged_ports == report.linked_ports && !report.is_lifetime => {
                Verdict::Ok
            }
            None => Verdict::Unknown,
        };
        Self {
            verdict,
            counts: count(report, open.iter().map(Tracked::severity)),
            entries: open.iter().take(ROWS).map(entry).collect(),
            notes: report.notes.clone(),
        }
    }
}

fn job_ids(finding: &Finding) -> Vec<String> {
    finding.evidence.jobs().iter().map(|touched| touched.job.id.clone()).collect()
}

fn labels(topology: &Topology, ports: &[PortId]) -> Vec<PortLabel> {
    ports.iter().take(PORTS_A_ROW).map(|port| PortLabel::of(topology, *port)).collect()
}

fn count(report: &Report, severities: impl ExactSizeIterator<Item = Severity>) -> FindingCounts {
    let all = severities.len();
    let critical = severities.filter(|severity| *severity == Severity::Critical).count();
    FindingCounts { critical, warning: all - critical, silenced: report.silenced.len() }
}
