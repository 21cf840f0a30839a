//! Findings and the verdict in the form that leaves the program: for JSON, views, alerts and the
//! history. Ports go by GUID and name here, so a record outlives the topology that it was made in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Assessment, Checked, Evidence, Finding, FindingKind, Guid, NamedPort, PortId, PortIndex,
    PortKey, Severity, Silenced, Snapshot, Subject, Topology, Verdict, rfc3339,
};

/// The worst of a finding's victims are listed, and its evidence counts them all.
const VICTIMS_LISTED: usize = 1000;

/// Its texts hold names from the fabric, and so are untrusted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FindingRecord {
    /// The same in every sweep and every run.
    pub id: String,
    pub kind: FindingKind,
    pub severity: Severity,
    pub subject: Subject,
    /// `None` if it comes from one judgement, and was not tracked.
    #[serde(flatten)]
    pub life: Option<Life>,
    pub hosts: Vec<String>,
    pub ports: Vec<FindingPort>,
    pub summary: String,
    pub advice: String,
    pub evidence: Evidence,
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "worst_victims")]
    pub victims: Vec<Victim>,
    #[serde(flatten)]
    pub silence: Option<SilenceNote>,
}

fn worst_victims<S: serde::Serializer>(victims: &[Victim], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(victims.iter().take(VICTIMS_LISTED))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life {
    pub state: FindingState,
    #[serde(with = "rfc3339")]
    pub opened: Timestamp,
    #[serde(with = "rfc3339")]
    pub last_seen: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingState {
    Open,
    /// The last sweep did not show it, but it has not been well for long enough.
    Holding,
}

impl FindingState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Holding => "holding",
        }
    }
}

/// Why a finding is set aside, and for how long. The reason is untrusted, like all text from a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SilenceNote {
    pub reason: String,
    /// `None` for a host that is out of service: it lasts until the host is back.
    #[serde(with = "as_written")]
    pub until: Option<Timestamp>,
}

/// Without a fraction of a second, unless the user wrote one.
mod as_written {
    use super::{Deserialize, Serialize, Timestamp};

    pub fn serialize<S: serde::Serializer>(
        time: &Option<Timestamp>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        time.map(|time| time.to_string()).serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Timestamp>, D::Error> {
        let text = Option::<String>::deserialize(from)?;
        text.map(|text| text.parse().map_err(serde::de::Error::custom)).transpose()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingPort {
    pub guid: Guid,
    pub port: u8,
    pub name: Option<String>,
    /// What is printed beside the port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub panel: Option<String>,
}

impl FindingPort {
    pub fn of(topology: &Topology, id: PortId) -> Self {
        let NamedPort { guid, port, name } = NamedPort::of(topology, id);
        Self { guid, port, name, panel: topology.panel_label(id).map(|label| label.to_string()) }
    }

    pub fn key(&self) -> PortKey {
        PortKey { guid: self.guid, port: self.port }
    }

    /// What people call its node, if that has a name.
    pub fn node_label(&self) -> Option<&str> {
        self.name.as_deref().map(crate::topology::short_name)
    }

    pub fn named(&self) -> NamedPort {
        NamedPort { guid: self.guid, port: self.port, name: self.name.clone() }
    }
}

/// A port that waits because of congestion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Victim {
    #[serde(flatten)]
    pub port: FindingPort,
    pub stalled: Option<f64>,
}

impl FindingRecord {
    pub fn of(finding: &Finding, snapshot: &Snapshot) -> Self {
        let topology = &*snapshot.topology;
        let victim = |port: &PortId| Victim {
            port: FindingPort::of(topology, *port),
            stalled: snapshot.stalled(*port, &snapshot.sample(*port)),
        };
        Self {
            id: finding.id(),
            kind: finding.kind,
            severity: finding.severity,
            subject: finding.subject.clone(),
            life: None,
            hosts: finding.hosts(topology),
            ports: finding.ports.iter().map(|port| FindingPort::of(topology, *port)).collect(),
            summary: finding.summary.clone(),
            advice: finding.advice.clone(),
            evidence: finding.evidence.clone(),
            victims: finding.victims.iter().map(victim).collect(),
            silence: None,
        }
    }

    /// Ports that `index` does not have are left out.
    pub fn to_finding(&self, index: &PortIndex<'_>) -> Finding {
        Finding {
            ports: self.ports.iter().filter_map(|port| index.find(port.key())).collect(),
            victims: self.victims.iter().filter_map(|it| index.find(it.port.key())).collect(),
            summary: self.summary.clone(),
            advice: self.advice.clone(),
            evidence: self.evidence.clone(),
            ..Finding::new(self.kind, self.severity, self.subject.clone())
        }
    }
}

impl Assessment {
    /// A finding that was read from a history keeps its life, and its ports and hosts of the time.
    pub fn record_of(&self, finding: &Finding, snapshot: &Snapshot) -> FindingRecord {
        match self.stored_record(finding) {
            Some(stored) => FindingRecord {
                summary: finding.summary.clone(),
                evidence: finding.evidence.clone(),
                ..stored.clone()
            },
            None => FindingRecord::of(finding, snapshot),
        }
    }

    pub fn record_of_silenced(&self, silenced: &Silenced, snapshot: &Snapshot) -> FindingRecord {
        let silence = silenced.note.clone();
        FindingRecord { silence: Some(silence), ..self.record_of(&silenced.finding, snapshot) }
    }

    pub fn stored_record(&self, finding: &Finding) -> Option<&FindingRecord> {
        let Some(FindingsFrom::Stored(records)) = &self.findings_from else { return None };
        let mut candidates = records.get(&finding.id())?.iter().map(Arc::as_ref);
        // Only the names of jobs are ever added to a stored summary.
        candidates.find(|record| finding.summary.starts_with(&record.summary))
    }
}

/// Where the findings of a report on the past come from.
#[derive(Debug, Clone, PartialEq)]
pub enum FindingsFrom {
    /// By [`Finding::id`], which nodes with one GUID can share.
    Stored(BTreeMap<String, Vec<Arc<FindingRecord>>>),
    JudgedAnew,
}

impl FindingsFrom {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Stored(_) => "stored",
            Self::JudgedAnew => "judged_anew",
        }
    }
}

/// What a server says at one moment, and by what settings. The history stores it.
#[derive(Debug, Clone, Default)]
pub struct ServerStatus {
    pub fabric: Arc<FabricStatus>,
    /// Why it cannot sweep. `fabric` is then that of its last sweep.
    pub problem: Option<String>,
    pub interval: Duration,
    /// As JSON.
    pub limits: String,
}

/// What is said of a fabric at one moment.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FabricStatus {
    pub verdict: Verdict,
    /// Worst first.
    pub findings: Vec<Arc<FindingRecord>>,
    pub silenced: Vec<Arc<FindingRecord>>,
    pub advisories: Vec<Arc<FindingRecord>>,
    pub checked: Vec<Checked>,
    pub notes: Vec<String>,
}

impl FabricStatus {
    /// Of one judgement, with no memory of earlier ones.
    pub fn of(report: &Assessment, snapshot: &Snapshot) -> Self {
        let open = |finding| Arc::new(report.record_of(finding, snapshot));
        let silenced = |silenced| Arc::new(report.record_of_silenced(silenced, snapshot));
        Self {
            verdict: report.verdict,
            findings: report.findings.iter().map(open).collect(),
            silenced: report.silenced.iter().map(silenced).collect(),
            advisories: report.advisories.iter().map(open).collect(),
            checked: report.checked.clone(),
            notes: report.notes.clone(),
        }
    }
}
