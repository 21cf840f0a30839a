//! Open findings, with the labels that join them to their ports' series.

use std::sync::Arc;

use fabwatch_model::text::printable;
use fabwatch_model::{FindingRecord, Guid, PortKey, Severity, Subject};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::rows::{Rows, decimal};
use crate::Kind;
use crate::series::Sink;

/// So many findings, the worst, have their words in a series.
const MOST_WORDED: usize = 500;

/// Its texts are safe to print. One that does not apply is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    pub(crate) kind: String,
    pub(crate) severity: Severity,
    pub(crate) guid: String,
    pub(crate) port: &'static str,
    pub(crate) name: String,
    /// If the finding names just one.
    pub(crate) host: String,
    pub(crate) peer: String,
    pub(crate) peer_port: &'static str,
    pub(crate) summary: String,
    pub(crate) advice: String,
    /// The summary and the advice when it opened or grew worse. As labels they must not change with each sweep.
    first_words: [String; 2],
    pub(crate) since: Timestamp,
    /// The reason of the silence that covers it.
    pub(crate) silenced: String,
}

impl Alert {
    /// One about no port in particular.
    pub fn new(
        kind: &str,
        severity: Severity,
        summary: &str,
        advice: &str,
        since: Timestamp,
    ) -> Self {
        Self {
            kind: kind.to_owned(),
            severity,
            guid: String::new(),
            port: "",
            name: String::new(),
            host: String::new(),
            silenced: String::new(),
            peer: String::new(),
            peer_port: "",
            summary: printable(summary).into_owned(),
            advice: printable(advice).into_owned(),
            first_words: [summary, advice].map(|text| printable(text).into_owned()),
            since,
        }
    }

    /// Lets each of `alerts` that was already among `earlier` keep the words that it had there.
    pub fn keep_words(alerts: &mut [Self], earlier: &[Self]) {
        let place = |it: &Self| {
            (it.kind.clone(), it.guid.clone(), it.port, it.name.clone(), it.severity.name())
        };
        let words = FxHashMap::from_iter(
            earlier.iter().take(MOST_WORDED).map(|it| (place(it), &it.first_words)),
        );
        for alert in alerts.iter_mut().take(MOST_WORDED) {
            if let Some(words) = words.get(&place(alert)) {
                alert.first_words.clone_from(words);
            }
        }
    }

    /// Of findings with one kind and place, only the first is kept.
    pub(super) fn all(rows: &Rows, findings: &[Arc<FindingRecord>]) -> Vec<Self> {
        let mut taken = FxHashSet::default();
        let alerts = findings.iter().map(|finding| Self::of(rows, finding));
        let place = |it: &Self| (it.kind.clone(), it.guid.clone(), it.port, it.name.clone());
        alerts.filter(|it| taken.insert(place(it))).collect()
    }

    fn of(rows: &Rows, finding: &FindingRecord) -> Self {
        let FindingRecord { kind, severity, summary, advice, .. } = finding;
        let since = finding.life.map(|life| life.opened).unwrap_or_default();
        let mut alert = Self::new(kind.name(), *severity, summary, advice, since);
        if let Some(silence) = &finding.silence {
            alert.silenced = printable(&silence.reason).into_owned();
        }
        if let Subject::Host { name } | Subject::Planned { name } = &finding.subject {
            alert.name = printable(name).into_owned();
        }
        // The hosts of a finding about the whole fabric change, and labels must not.
        if let [host] = &finding.hosts[..]
            && finding.subject != Subject::Fabric
        {
            alert.host = printable(host).into_owned();
        }
        let Some(PortKey { guid: node, port: number }) = finding.subject.key() else {
            return alert;
        };
        let row = rows.find(PortKey { guid: node, port: number }).map(|index| &rows.all[index]);
        // The finding has the names, also after a restart that found the link down.
        let name = |guid: Guid| {
            let port = finding.ports.iter().find(|port| port.guid == guid)?;
            Some(printable(port.name.as_deref()?.trim()).into_owned())
        };
        alert.guid = match row {
            Some(row) if !row.is_switch() => row.device.guid.clone(),
            _ => node.to_string(),
        };
        alert.name = name(node).or(row.map(|row| row.device.name.clone())).unwrap_or_default();
        if number > 0 {
            alert.port = decimal(number);
            let mut ends = finding.ports.iter().take(2);
            let far = ends.find(|port| (port.guid, port.port) != (node, number));
            if let Some((device, port)) = row.and_then(|row| row.peer.as_ref()) {
                alert.peer = device.name.clone();
                alert.peer_port = decimal(*port);
            } else if let Some(far) = far {
                alert.peer = name(far.guid).unwrap_or_default();
                alert.peer_port = decimal(far.port);
            }
        }
        alert
    }
}

pub(super) fn visit(alerts: &[Alert], sink: &mut impl Sink) {
    sink.family("fabwatch_findings", Kind::Gauge, "Findings that are open.");
    for severity in [Severity::Warning, Severity::Critical] {
        let count = alerts.iter().filter(|alert| alert.severity == severity).count();
        sink.sample(&[("severity", severity.name())], count);
    }
    sink.family("fabwatch_finding", Kind::Gauge, "1 for each finding that is open.");
    for alert in alerts {
        let labels = [
            ("guid", &*alert.guid),
            ("host", &alert.host),
            ("kind", &alert.kind),
            ("name", &alert.name),
            ("peer", &alert.peer),
            ("peer_port", alert.peer_port),
            ("port", alert.port),
            ("severity", alert.severity.name()),
        ];
        sink.sample(&labels, true);
    }
    sink.family(
        "fabwatch_finding_info",
        Kind::Gauge,
        "What was said of each open finding when it opened.",
    );
    for alert in alerts.iter().take(MOST_WORDED) {
        let labels = [
            ("advice", &*alert.first_words[1]),
            ("guid", &alert.guid),
            ("kind", &alert.kind),
            ("name", &alert.name),
            ("port", alert.port),
            ("summary", &alert.first_words[0]),
        ];
        sink.sample(&labels, true);
    }
}
