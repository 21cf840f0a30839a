//! One finding's life: pending, open, holding, and then resolved or expired.

use std::time::Duration;

use fabwatch_model::{
    Event, EventKind, Evidence, Finding, FindingKind, Guid, InactiveState, NamedPort, Observation,
    PortId, Severity, Snapshot, Topology, rfc3339,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Patience;

/// A fault that shows now and then is held for this many of its usual gaps, up to a limit in holds.
const GAPS_HELD: f64 = 5.0;
const MOST_HOLDS: u32 = 12;
const MOST_PORTS_IN_EVENT: usize = 256;

/// What makes two sightings the same finding.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    kind: String,
    /// A switch, or a cable by its switch end. `None` for the fabric as a whole.
    pub(super) subject: Option<(Guid, u8)>,
    is_old_total: bool,
}

impl Key {
    pub(super) fn growing(&self) -> Self {
        Self { is_old_total: false, ..self.clone() }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Sighting<'a> {
    finding: &'a Finding,
    /// It is a lesser problem within `finding`: enough to keep its own finding open, not to open one.
    pub(super) is_mention: bool,
}

impl<'a> Sighting<'a> {
    pub(super) fn all_in(
        topology: &Topology,
        finding: &'a Finding,
    ) -> impl Iterator<Item = (Key, Self)> + use<'a> {
        let subject = match finding.kind {
            FindingKind::NoSubnetManager | FindingKind::CounterSaturated => None,
            _ => finding.ports.first().map(|first| {
                let port = switch_end(topology, *first);
                (topology.node_of(port).guid, topology.port(port).number)
            }),
        };
        let lesser =
            finding.evidence.also.iter().map(|(kind, observed)| (kind.name(), observed, true));
        [(finding.kind.name(), &finding.evidence.observed, false)].into_iter().chain(lesser).map(
            move |(kind, observed, is_mention)| {
                let is_old_total = observed.is_lifetime_total();
                (Key { kind: kind.to_owned(), subject, is_old_total }, Self { finding, is_mention })
            },
        )
    }

    pub(super) fn rank(&self) -> (bool, Severity) {
        (!self.is_mention, self.finding.severity)
    }

    /// A counter that rose is proof. A state may be a passing one, and must be seen twice.
    fn is_proof(&self) -> bool {
        match self.finding.kind {
            FindingKind::BadCable | FindingKind::NodeRebooted => true,
            // After one drop, the link may simply be down.
            FindingKind::LinkFlapping => self.finding.severity == Severity::Critical,
            _ => false,
        }
    }

    /// It would be reported for ever: an old total, or a link to a node that was taken away.
    fn is_standing(&self) -> bool {
        match &self.finding.evidence.observed {
            Observation::Inactive { state } => *state == InactiveState::Down,
            Observation::SwitchLinks { .. } | Observation::HostLinks { .. } => {
                self.finding.kind == FindingKind::LinkNotActive
            }
            observed => observed.is_lifetime_total(),
        }
    }

    /// The mean time between its errors or drops.
    fn gap(&self) -> Option<f64> {
        let (_, count, seconds) = self.finding.evidence.observed.counted()?;
        if count < 2 { None } else { Some(seconds? / count as f64) }
    }
}

/// The end that stays when an adapter is replaced, whichever end showed the fault.
pub(super) fn switch_end(topology: &Topology, port: PortId) -> PortId {
    let near = topology.port(port);
    let order = |end: &PortId| (topology.node_of(*end).kind, topology.node_of(*end).guid, *end);
    near.far().map_or(port, |far| std::cmp::min_by_key(port, far, order))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Pending,
    Open,
    /// It is still reported, but has expired or was explained, and must not open again.
    Muted,
    Over,
}

/// A finding as it was last seen, with its past. It is stored, so fields may only be added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tracked {
    pub kind: String,
    subject: Option<(Guid, u8)>,
    is_old_total: bool,
    pub(super) phase: Phase,
    is_critical: bool,
    pub ports: Vec<NamedPort>,
    /// It holds names, and so is untrusted.
    pub summary: String,
    pub advice: String,
    pub evidence: Evidence,
    #[serde(with = "rfc3339")]
    pub opened: Timestamp,
    #[serde(with = "rfc3339")]
    pub last_seen: Timestamp,
    sightings: u32,
    /// Sweeps since it was last seen.
    misses: u32,
    gap_seconds: f64,
    well_for: Duration,
    /// Without new evidence either way.
    stale_for: Duration,
    /// Seen only as a warning, although it is critical.
    milder_for: Duration,
}

impl Tracked {
    pub(super) fn new(
        snapshot: &Snapshot,
        key: &Key,
        sighting: &Sighting<'_>,
        is_explained: bool,
    ) -> Self {
        Self {
            kind: key.kind.clone(),
            subject: key.subject,
            is_old_total: key.is_old_total,
            phase: if is_explained { Phase::Muted } else { Phase::Pending },
            is_critical: sighting.finding.severity == Severity::Critical,
            ports: Vec::new(),
            summary: String::new(),
            advice: String::new(),
            evidence: Evidence::default(),
            opened: snapshot.time,
            last_seen: snapshot.time,
            sightings: 0,
            misses: 0,
            gap_seconds: 0.0,
            well_for: Duration::ZERO,
            stale_for: Duration::ZERO,
            milder_for: Duration::ZERO,
        }
    }

    pub fn severity(&self) -> Severity {
        if self.is_critical { Severity::Critical } else { Severity::Warning }
    }

    /// `holding` if the last sweep did not show it.
    pub fn state(&self) -> &'static str {
        if self.misses == 0 { "open" } else { "holding" }
    }

    /// The switch, or the cable's switch end, by node GUID and port. It never changes.
    pub fn subject(&self) -> Option<(Guid, u8)> {
        self.subject
    }

    /// The same in every sweep and every run.
    pub fn id(&self) -> String {
        let total = if self.is_old_total { ":total" } else { "" };
        match self.subject {
            Some((guid, port)) => format!("{}:{guid}:{port}{total}", self.kind),
            None => self.kind.clone(),
        }
    }

    pub(super) fn key(&self) -> Key {
        Key { kind: self.kind.clone(), subject: self.subject, is_old_total: self.is_old_total }
    }

    pub(super) fn sighted(
        &mut self,
        snapshot: &Snapshot,
        sighting: &Sighting<'_>,
        step: Duration,
        patience: Patience,
    ) -> Option<EventKind> {
        // A link that was up in between has gone down anew.
        let is_news = !sighting.is_standing() || !self.well_for.is_zero() || self.sightings == 0;
        if is_news && self.phase == Phase::Muted && !self.is_old_total {
            self.phase = Phase::Pending;
        }
        let is_aging = !is_news && self.phase != Phase::Muted;
        self.stale_for = if is_aging { self.stale_for + step } else { Duration::ZERO };
        self.sightings = self.sightings.saturating_add(1);
        (self.last_seen, self.misses, self.well_for) = (snapshot.time, 0, Duration::ZERO);

        let was_critical = self.is_critical;
        if !sighting.is_mention {
            self.describe(&snapshot.topology, sighting, step, patience.hold);
        }
        match self.phase {
            Phase::Pending
                if !sighting.is_mention && (self.sightings > 1 || sighting.is_proof()) =>
            {
                (self.phase, self.opened) = (Phase::Open, snapshot.time);
                Some(EventKind::FindingOpened)
            }
            Phase::Open if self.stale_for >= patience.expire_after => {
                (self.phase, self.stale_for) = (Phase::Muted, Duration::ZERO);
                Some(EventKind::FindingExpired)
            }
            Phase::Open if self.is_critical && !was_critical => Some(EventKind::FindingEscalated),
            _ => None,
        }
    }

    /// A critical finding keeps its words until it has been only a warning for a whole hold.
    fn describe(
        &mut self,
        topology: &Topology,
        sighting: &Sighting<'_>,
        step: Duration,
        hold: Duration,
    ) {
        let finding = sighting.finding;
        let is_critical = finding.severity == Severity::Critical;
        if self.is_critical && !is_critical && self.phase == Phase::Open {
            self.milder_for += step;
            if self.milder_for < hold {
                return;
            }
        }
        (self.is_critical, self.milder_for) = (is_critical, Duration::ZERO);
        self.gap_seconds = sighting.gap().unwrap_or(0.0);
        self.ports = finding.ports.iter().map(|port| NamedPort::of(topology, *port)).collect();
        self.summary.clone_from(&finding.summary);
        self.advice.clone_from(&finding.advice);
        self.evidence.clone_from(&finding.evidence);
    }

    /// `is_well` if its ports were judged, rather than out of sight.
    pub(super) fn missed(
        &mut self,
        is_well: bool,
        step: Duration,
        patience: Patience,
    ) -> Option<EventKind> {
        self.misses = self.misses.saturating_add(1);
        *(if is_well { &mut self.well_for } else { &mut self.stale_for }) += step;
        let gaps = Duration::try_from_secs_f64(GAPS_HELD * self.gap_seconds).unwrap_or_default();
        let hold = gaps.clamp(patience.hold, patience.hold * MOST_HOLDS);
        let end = match self.phase {
            Phase::Pending if self.misses > 1 => None,
            Phase::Pending if is_well && self.kind == FindingKind::LinkFlapping.name() => {
                self.phase = Phase::Open;
                return Some(EventKind::FindingOpened);
            }
            _ if is_well && self.well_for >= hold => Some(EventKind::FindingResolved),
            _ if !is_well && self.stale_for >= patience.expire_after => {
                Some(EventKind::FindingExpired)
            }
            _ => return None,
        };
        let was_open = std::mem::replace(&mut self.phase, Phase::Over) == Phase::Open;
        end.filter(|_| was_open)
    }

    pub(super) fn event(&self, snapshot: &Snapshot, kind: EventKind) -> Event {
        let start = match kind {
            EventKind::FindingResolved => "Resolved: ",
            EventKind::FindingExpired => "Expired: ",
            _ => "",
        };
        let ports = self.ports.iter().take(MOST_PORTS_IN_EVENT).cloned().collect();
        Event {
            finding: Some(self.kind.clone()),
            severity: Some(self.severity().name().to_owned()),
            ..super::event(snapshot, kind, ports, format!("{start}{}", self.summary))
        }
    }
}
