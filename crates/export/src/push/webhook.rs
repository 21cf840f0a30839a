//! Findings in Alertmanager's two formats: the one that it takes, and the one that it sends.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::outbox::{Counts, Delivery, Outbox, Protocol, Request};
use crate::Label;
use crate::metrics::Alert;

const PROTOCOL: Protocol = ("a webhook", &[("content-type", "application/json")]);
const ALERTS_A_REQUEST: usize = 500;
/// How often Alertmanager is told of the open alerts again.
const REFRESH: Duration = Duration::from_secs(60);
/// An alert's `endsAt` lies this many refreshes ahead, as with Prometheus. Without one, Alertmanager
/// would apply its own `resolve_timeout`, which may be shorter than a refresh.
const REFRESHES_MISSED: u32 = 4;
/// Other receivers are reminded as often as Alertmanager would remind them.
const REPEAT: Duration = Duration::from_secs(4 * 3600);

/// An alert's labels are its identity.
type Labels = BTreeMap<String, String>;

/// Alerts that have ended, as they are posted, by fingerprint.
pub type Ends = BTreeMap<String, Value>;

#[derive(Debug, Default)]
pub struct Webhooks {
    outboxes: Vec<Outbox>,
    labels: Vec<Label>,
    firing: BTreeMap<Labels, Alert>,
    /// Those that were firing when a silence came to cover them.
    silenced: BTreeMap<Labels, Alert>,
    unposted_ends: Ends,
}

impl Webhooks {
    pub fn configure(&mut self, delivery: &Delivery, labels: &[Label]) {
        self.outboxes = Outbox::all(PROTOCOL, delivery, std::mem::take(&mut self.outboxes));
        self.labels = labels.to_vec();
    }

    /// Whether there are receivers, and they have been told everything.
    pub fn has_told_all(&self) -> bool {
        let is_told = |outbox: &Outbox| {
            outbox.last_full_update().is_some() && outbox.is_idle() && !outbox.has_lost_some()
        };
        !self.outboxes.is_empty() && self.outboxes.iter().all(is_told)
    }

    /// The ends that some receiver may not have taken. Without them, its tickets would stay open.
    pub fn unposted_ends(&self) -> Ends {
        if self.has_told_all() { Ends::new() } else { self.unposted_ends.clone() }
    }

    /// An earlier run left `alerts` firing. If it posted them all, only Alertmanager, which forgets,
    /// is told again.
    pub fn resume(&mut self, alerts: &[Alert], were_posted: bool, unposted_ends: Ends) {
        self.unposted_ends = unposted_ends;
        self.firing = self.by_labels(alerts);
        for outbox in &mut self.outboxes {
            if were_posted && !is_alertmanager(outbox) {
                outbox.mark_full_update();
            }
        }
    }

    pub fn counts(&self) -> Vec<(String, Counts)> {
        Outbox::counts(&self.outboxes)
    }

    /// Posts those of `alerts` that are new, those that are now among `silenced` as such, and those
    /// that have ended as resolved at `time`. The next call comes after `interval`.
    pub fn update(
        &mut self,
        alerts: &[Alert],
        silenced: &[Alert],
        time: Timestamp,
        interval: Duration,
    ) {
        let firing = self.by_labels(alerts);
        let before = std::mem::replace(&mut self.firing, firing);
        let mut silenced = self.by_labels(silenced);
        silenced
            .retain(|labels, _| before.contains_key(labels) || self.silenced.contains_key(labels));
        let was_silenced = std::mem::replace(&mut self.silenced, silenced);
        if self.outboxes.is_empty() || self.has_told_all() {
            self.unposted_ends.clear();
        }
        for labels in self.firing.keys().filter(|labels| !before.contains_key(*labels)) {
            self.unposted_ends.remove(&fingerprint(labels));
        }

        for outbox in &mut self.outboxes {
            let is_alertmanager = is_alertmanager(outbox);
            // A receiver that refused or missed a post must not wait hours to hear of an open finding.
            let period = if is_alertmanager || outbox.has_lost_some() { REFRESH } else { REPEAT };
            let is_due = outbox
                .last_full_update()
                .is_none_or(|last| last.elapsed() >= period && outbox.is_idle());
            let has_missed_some = outbox.has_lost_some() || outbox.last_full_update().is_none();
            let mut ends =
                if is_due && has_missed_some { self.unposted_ends.clone() } else { Ends::new() };
            if is_due {
                outbox.mark_full_update();
            }
            let lapses = is_alertmanager.then(|| {
                let wait = interval.max(REFRESH).saturating_mul(REFRESHES_MISSED);
                time.checked_add(wait).unwrap_or(Timestamp::MAX)
            });
            let new =
                self.firing.iter().filter(|(labels, _)| is_due || !before.contains_key(*labels));
            let mut news =
                Vec::from_iter(new.map(|(labels, alert)| entry(labels, alert, "firing", lapses)));
            for (labels, alert) in before.iter().chain(&was_silenced) {
                let was_firing = before.contains_key(labels);
                let status = match self.silenced.get(labels) {
                    _ if self.firing.contains_key(labels) => None,
                    Some(alert) if was_firing => Some((alert, "silenced")),
                    // Alertmanager knows no silence but its own, so its alert ended with ours.
                    None if was_firing || !is_alertmanager => Some((alert, "resolved")),
                    _ => None,
                };
                if let Some((alert, status)) = status {
                    ends.insert(fingerprint(labels), entry(labels, alert, status, Some(time)));
                }
            }
            news.extend(ends.values().cloned());
            self.unposted_ends.extend(ends);
            for alerts in news.chunks(ALERTS_A_REQUEST) {
                let body = if is_alertmanager { json!(alerts) } else { notification(alerts) };
                let body = body.to_string().into_bytes().into();
                outbox.push(Request { body, items: alerts.len() as u64 });
            }
        }
    }

    pub fn flush(&self, deadline: Instant) {
        for outbox in &self.outboxes {
            outbox.flush(deadline);
        }
    }

    fn by_labels(&self, alerts: &[Alert]) -> BTreeMap<Labels, Alert> {
        alerts.iter().map(|alert| (self.labels_of(alert), alert.clone())).collect()
    }

    fn labels_of(&self, alert: &Alert) -> Labels {
        let words = alert.kind.split('_').filter_map(|word| word.split_at_checked(1));
        let title: String = words.map(|(first, rest)| first.to_uppercase() + rest).collect();
        let ours = [
            ("alertname", &*format!("Fabwatch{title}")),
            ("kind", &alert.kind),
            ("severity", alert.severity.name()),
            ("guid", &alert.guid),
            ("port", alert.port),
            ("name", &alert.name),
            ("host", &alert.host),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let added = self.labels.iter().map(|label| (label.name.clone(), label.value.clone()));
        ours.into_iter().filter(|(_, value)| !value.is_empty()).chain(added).collect()
    }
}

fn is_alertmanager(outbox: &Outbox) -> bool {
    outbox.url().path_ends_with("/api/v2/alerts")
}

fn entry(labels: &Labels, alert: &Alert, status: &str, ends: Option<Timestamp>) -> Value {
    let annotations = [
        ("summary", &*alert.summary),
        ("description", &alert.advice),
        ("peer", &alert.peer),
        ("peer_port", alert.peer_port),
        ("silenced", &alert.silenced),
    ];
    let annotations = annotations.into_iter().filter(|(_, text)| !text.is_empty());
    // An end before the start, after the clock was set back, would be refused.
    let ends_at = ends.map(|time| format!("{:.3}", time.max(alert.since)));
    json!({
        "status": status,
        "labels": labels,
        "annotations": annotations.collect::<BTreeMap<_, _>>(),
        "startsAt": format!("{:.3}", alert.since),
        "endsAt": ends_at.as_deref().unwrap_or("0001-01-01T00:00:00Z"),
        "generatorURL": "",
        "fingerprint": fingerprint(labels),
    })
}

/// Prometheus's: FNV-1a over the sorted names and values, with 0xFF after each.
fn fingerprint(labels: &Labels) -> String {
    let texts = labels.iter().flat_map(|(name, value)| [name, value]);
    let hash = texts
        .flat_map(|text| text.bytes().chain([0xFF]))
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    format!("{hash:016x}")
}

fn notification(alerts: &[Value]) -> Value {
    let common = |field: &str| -> Map<String, Value> {
        let first = alerts[0][field].as_object().into_iter().flatten();
        first
            .filter(|(name, value)| alerts.iter().all(|alert| alert[field][name] == **value))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    };
    let is_any = |status: &&str| alerts.iter().any(|alert| alert["status"] == *status);
    json!({
        "version": "4",
        "groupKey": "{}:{}",
        "truncatedAlerts": 0,
        "status": (["firing", "silenced"].into_iter().find(is_any).unwrap_or("resolved")),
        "receiver": "fabwatch",
        "groupLabels": {},
        "commonLabels": common("labels"),
        "commonAnnotations": common("annotations"),
        "externalURL": "",
        "alerts": alerts,
    })
}
