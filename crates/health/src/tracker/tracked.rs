//! One finding's life: pending, open, holding, and then resolved or expired.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Event, EventKind, Finding, FindingKind, FindingPort, FindingRecord, FindingState, Life,
    Severity, Snapshot, Subject,
};
use serde::{Deserialize, Serialize};

use super::sighting::MANY_HOSTS;
use super::stored::Stored;
use super::{BOOT, Sighting};
use crate::HoldTimes;

/// A fault that shows now and then is held for this many of its usual gaps, up to a limit in holds.
const GAPS_HELD: f64 = 5.0;
const MOST_HOLDS: u32 = 12;
const MOST_PORTS_IN_EVENT: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Pending,
    Open,
    /// An old total that has expired or was explained. It is still reported, and must not open again.
    Muted,
    Over,
}

/// A finding as it was last seen, with its past.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub(super) struct Tracked {
    pub(super) key: String,
    /// Shared with whoever shows it. Its id stays from the time that it opens.
    pub(super) record: Arc<FindingRecord>,
    pub(super) phase: Phase,
    pub(super) clocks: Clocks,
    pub(super) outage: HostOutage,
}

/// What the earlier stages of a host's outage showed. It does not outlive the run.
#[derive(Debug, Clone, Default)]
pub(super) struct HostOutage {
    /// The stage that named the most links.
    widest: Option<Arc<FindingRecord>>,
    /// An adapter came back with its counters reset.
    pub(super) has_restarted: bool,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Clocks {
    sightings: u32,
    /// Sweeps since it was last seen.
    pub(super) misses: u32,
    gap_seconds: f64,
    well_for: Duration,
    /// Without new evidence either way.
    stale_for: Duration,
    /// Seen only as a warning, although it is critical.
    milder_for: Duration,
    /// How much longer its host's links may drop without a finding of their own.
    boot_left: Duration,
}

/// What users have been told of a finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Untold,
    Silenced,
    Open(Severity),
}

impl Standing {
    pub(super) fn change_from(self, before: Self) -> Option<EventKind> {
        match (before, self) {
            (Self::Untold | Self::Open(_), Self::Silenced) => Some(EventKind::FindingSilenced),
            (Self::Untold | Self::Silenced, Self::Open(_)) => Some(EventKind::FindingOpened),
            (Self::Open(was), Self::Open(is)) if is > was => Some(EventKind::FindingEscalated),
            _ => None,
        }
    }
}

impl Tracked {
    /// Its key is the tracker's to give.
    pub(super) fn new(snapshot: &Snapshot, finding: &Finding, is_explained: bool) -> Self {
        Self {
            key: String::new(),
            record: FindingRecord::of(finding, snapshot).into(),
            phase: if is_explained { Phase::Muted } else { Phase::Pending },
            clocks: Clocks::default(),
            outage: HostOutage::default(),
        }
    }

    pub(super) fn standing(&self) -> Standing {
        match self.phase {
            Phase::Open if self.record.silence.is_some() => Standing::Silenced,
            Phase::Open => Standing::Open(self.record.severity),
            _ => Standing::Untold,
        }
    }

    pub(super) fn is_booting(&self) -> bool {
        !self.clocks.boot_left.is_zero()
    }

    /// Gives the event if it ends.
    pub(super) fn sighted(
        &mut self,
        snapshot: &Snapshot,
        sighting: &Sighting<'_>,
        step: Duration,
        times: HoldTimes,
    ) -> Option<EventKind> {
        let (finding, clocks) = (sighting.finding, &mut self.clocks);
        let is_new_stage = !sighting.is_mention && finding.kind != self.record.kind;
        if is_new_stage && self.phase != Phase::Open {
            clocks.sightings = 0;
        }
        // All else that is seen is still true, and never expires.
        let is_old_total = self.record.evidence.observed.is_lifetime_total();
        if self.phase == Phase::Muted && !is_old_total {
            self.phase = Phase::Pending;
        }
        let is_aging = is_old_total && self.phase == Phase::Open;
        clocks.stale_for = if is_aging { clocks.stale_for + step } else { Duration::ZERO };
        clocks.sightings = clocks.sightings.saturating_add(1);
        clocks.misses = 0;
        clocks.well_for = Duration::ZERO;
        let shows_boot = finding.kind == FindingKind::NodeRebooted
            || self.key == MANY_HOSTS
            || (matches!(finding.subject, Subject::Host { .. })
                && (is_new_stage || self.phase == Phase::Pending));
        clocks.boot_left = if shows_boot { BOOT } else { clocks.boot_left.saturating_sub(step) };

        let opened = match self.record.life {
            Some(life) if self.phase != Phase::Pending => life.opened,
            _ => snapshot.time,
        };
        if !sighting.is_mention {
            self.describe(snapshot, sighting, step, times.hold);
        }
        let life = Life { state: FindingState::Open, opened, last_seen: snapshot.time };
        Arc::make_mut(&mut self.record).life = Some(life);

        let is_confirmed = self.clocks.sightings > 1 || sighting.is_proof();
        match self.phase {
            Phase::Pending if is_confirmed && !sighting.is_mention => self.phase = Phase::Open,
            Phase::Open if self.clocks.stale_for >= times.expire_after => {
                self.phase = Phase::Muted;
                self.clocks.stale_for = Duration::ZERO;
                return Some(EventKind::FindingExpired);
            }
            _ => {}
        }
        None
    }

    /// A critical finding keeps its words until it has been only a warning for a whole hold, or
    /// its outage has come to another stage.
    fn describe(
        &mut self,
        snapshot: &Snapshot,
        sighting: &Sighting<'_>,
        step: Duration,
        hold: Duration,
    ) {
        let (finding, is_open) = (sighting.finding, self.phase == Phase::Open);
        if is_open && finding.kind == self.record.kind && finding.severity < self.record.severity {
            self.clocks.milder_for += step;
            if self.clocks.milder_for < hold {
                return;
            }
        }
        self.clocks.milder_for = Duration::ZERO;
        self.clocks.gap_seconds = sighting.gap().unwrap_or(0.0);
        let mut record = FindingRecord::of(finding, snapshot);
        if is_open {
            record.id.clone_from(&self.record.id);
        }
        record.silence.clone_from(&self.record.silence);
        self.record = record.into();
        let widest = self.outage.widest.as_ref().map_or(0, |widest| widest.ports.len());
        if finding.ports.len() < widest && finding.kind == FindingKind::NodeRebooted {
            self.tell_restart();
        } else if finding.ports.len() >= widest && matches!(finding.subject, Subject::Host { .. }) {
            self.outage.widest = Some(Arc::clone(&self.record));
        }
    }

    /// The last adapter to return shows its restart alone, or not at all, but it is the whole host
    /// that restarted.
    fn tell_restart(&mut self) {
        let Some(widest) = self.outage.widest.as_deref() else { return };
        let host = widest.hosts.first().map_or("", String::as_str);
        self.record = Arc::new(FindingRecord {
            id: self.record.id.clone(),
            kind: FindingKind::NodeRebooted,
            severity: Severity::Warning,
            life: self.record.life,
            silence: self.record.silence.clone(),
            summary: format!(
                "The host {host} restarted: its links are back, and its counters were reset."
            ),
            advice: crate::rules::host_events::ADVICE.to_owned(),
            ..widest.clone()
        });
    }

    /// `is_well` if its ports were judged, rather than out of sight. Gives the event if it ends.
    pub(super) fn missed(
        &mut self,
        is_well: bool,
        step: Duration,
        times: HoldTimes,
    ) -> Option<EventKind> {
        if self.outage.has_restarted && self.record.kind != FindingKind::NodeRebooted {
            self.tell_restart();
        }
        let clocks = &mut self.clocks;
        clocks.misses = clocks.misses.saturating_add(1);
        clocks.boot_left = clocks.boot_left.saturating_sub(step);
        if is_well {
            clocks.well_for += step;
        } else {
            clocks.stale_for += step;
        }
        if clocks.misses == 1
            && let Some(life) = &mut Arc::make_mut(&mut self.record).life
        {
            life.state = FindingState::Holding;
        }
        let gaps = Duration::try_from_secs_f64(GAPS_HELD * clocks.gap_seconds).unwrap_or_default();
        let hold = gaps.clamp(times.hold, times.hold.saturating_mul(MOST_HOLDS));
        let end = match self.phase {
            Phase::Pending if clocks.misses > 1 => None,
            Phase::Pending if is_well && self.record.kind == FindingKind::LinkFlapping => {
                self.phase = Phase::Open;
                return None;
            }
            _ if is_well && clocks.well_for >= hold => Some(EventKind::FindingResolved),
            _ if !is_well && clocks.stale_for >= times.expire_after => {
                Some(EventKind::FindingExpired)
            }
            _ => return None,
        };
        let was_open = std::mem::replace(&mut self.phase, Phase::Over) == Phase::Open;
        if was_open { end } else { None }
    }

    /// Ends it at once. Gives the event if it was open, with `reason` before the summary.
    pub(super) fn withdraw(&mut self, snapshot: &Snapshot, reason: &str) -> Option<Event> {
        let was_open = std::mem::replace(&mut self.phase, Phase::Over) == Phase::Open;
        let summary = format!("{reason}: {}", self.record.summary);
        was_open.then(|| Event { summary, ..self.event(snapshot, EventKind::FindingResolved) })
    }

    pub(super) fn event(&self, snapshot: &Snapshot, kind: EventKind) -> Event {
        let record = &*self.record;
        let start = match (kind, &record.silence) {
            (EventKind::FindingResolved, _) => "Resolved: ".to_owned(),
            (EventKind::FindingExpired, _) => "Expired: ".to_owned(),
            (_, Some(silence)) => format!("Silenced ({}): ", silence.reason),
            _ => String::new(),
        };
        let ports = record.ports.iter().take(MOST_PORTS_IN_EVENT).map(FindingPort::named).collect();
        Event {
            finding: Some(record.kind.name().to_owned()),
            severity: Some(record.severity.name().to_owned()),
            ..super::event(snapshot, kind, ports, format!("{start}{}", record.summary))
        }
    }
}
