//! A tracked finding in the server's state. Version 1 of that lacks the fields that have a default.

use fabwatch_model::{
    Evidence, FindingKind, FindingPort, FindingRecord, FindingState, Guid, Life, Observation,
    PortKey, Severity, SilenceNote, Subject, rfc3339,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::tracked::{Clocks, Phase, Tracked};

/// Victims are left out: the first sweep of the next run has them again.
#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    kind: FindingKind,
    /// A switch or a cable, by GUID and port.
    subject: Option<(Guid, u8)>,
    phase: Phase,
    is_critical: bool,
    ports: Vec<FindingPort>,
    summary: String,
    advice: String,
    evidence: Evidence,
    #[serde(with = "rfc3339")]
    opened: Timestamp,
    #[serde(with = "rfc3339")]
    last_seen: Timestamp,
    #[serde(flatten)]
    clocks: Clocks,
    #[serde(default)]
    identity: Option<Identity>,
    #[serde(default)]
    hosts: Vec<String>,
    #[serde(default)]
    silence: Option<SilenceNote>,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    key: String,
    id: String,
    subject: Subject,
}

impl Stored {
    /// Version 1 knew every finding by a cable or a switch.
    fn version_1_identity(&self) -> Identity {
        let subject = match (&self.evidence.observed, self.subject) {
            (Observation::HostLinks { host, .. }, _) => {
                Subject::Host { name: fabwatch_model::Hosts::key(host) }
            }
            (Observation::AllSilent { .. }, _) | (_, None) => Subject::Fabric,
            (_, Some((guid, 0))) => Subject::Switch { guid },
            (Observation::Congestion { .. } | Observation::Discards { .. }, Some((guid, port))) => {
                Subject::Port(self.ports.first().map_or(PortKey { guid, port }, FindingPort::key))
            }
            (_, Some((guid, port))) => Subject::Cable(PortKey { guid, port }),
        };
        let id = subject.id(self.kind, self.evidence.observed.is_lifetime_total());
        Identity { key: id.clone(), id, subject }
    }
}

impl From<Stored> for Tracked {
    fn from(mut stored: Stored) -> Self {
        let Identity { key, id, subject } =
            stored.identity.take().unwrap_or_else(|| stored.version_1_identity());
        let state =
            if stored.clocks.misses == 0 { FindingState::Open } else { FindingState::Holding };
        let record = FindingRecord {
            id,
            kind: stored.kind,
            severity: if stored.is_critical { Severity::Critical } else { Severity::Warning },
            subject,
            life: Some(Life { state, opened: stored.opened, last_seen: stored.last_seen }),
            hosts: stored.hosts,
            ports: stored.ports,
            summary: stored.summary,
            advice: stored.advice,
            evidence: stored.evidence,
            victims: Vec::new(),
            silence: stored.silence,
        };
        Self {
            key,
            record: record.into(),
            phase: stored.phase,
            clocks: stored.clocks,
            outage: Default::default(),
        }
    }
}

impl From<Tracked> for Stored {
    fn from(Tracked { key, record, phase, clocks, .. }: Tracked) -> Self {
        let record = std::sync::Arc::unwrap_or_clone(record);
        Self {
            kind: record.kind,
            subject: record.subject.key().map(|key| (key.guid, key.port)),
            phase,
            is_critical: record.severity == Severity::Critical,
            ports: record.ports,
            summary: record.summary,
            advice: record.advice,
            evidence: record.evidence,
            opened: record.life.map(|life| life.opened).unwrap_or_default(),
            last_seen: record.life.map(|life| life.last_seen).unwrap_or_default(),
            clocks,
            identity: Some(Identity { key, id: record.id, subject: record.subject }),
            hosts: record.hosts,
            silence: record.silence,
        }
    }
}
