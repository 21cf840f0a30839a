//! Hands each sweep's counters, findings and events on: to the metrics, the views, receivers and the disk.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use fabwatch_export::metrics::{Alert, Exposition, Table, TableBuilder};
use fabwatch_export::push::{RemoteWrite, Webhooks};
use fabwatch_export::{Family, Label};
use fabwatch_health::{Memory, Tracker};
use fabwatch_history::{History, Writer};
use fabwatch_model::text::counted;
use fabwatch_model::{
    Baseline, Event, EventKind, FabricStatus, FindingKind, ServerStatus, Severity,
};
use fabwatch_monitor::Handover;
use fabwatch_view::SweepView;
use jiff::Timestamp;

use crate::disk_writer::{Batch, DiskWriter};
use crate::logging::ALWAYS;
use crate::state::{Findings, StateDir, Trouble};
use crate::view::{EventLog, SharedState, Sweep, View};
use crate::vitals::{self, Vitals};
use crate::{Config, Error, Storage, totals_file};

const EVENTS_LOGGED_A_SWEEP: usize = 50;
const EVENTS_SAVED: usize = 1000;
/// How often the state is saved while it changes, unless a finding has opened or ended.
const SAVE_PERIOD: Duration = Duration::from_secs(10);
/// How long each kind of queue may delay a stop.
const FLUSH: Duration = Duration::from_secs(5);
/// Beyond three intervals, the time that a slow sweep may take before `/healthz` fails.
const LATENESS: Duration = Duration::from_secs(30);

pub(crate) enum Message {
    /// The sweeps that follow are a new monitor's.
    Attached,
    Swept(Box<Sweep>),
    Lost(String),
    Configure(Box<Config>),
}

pub(crate) struct Collector {
    config: Config,
    /// `HOST:PORT`, as a scraper would call us.
    instance: String,
    started: Timestamp,
    shared: Arc<SharedState>,
    /// The tracker's, as of the last sweep.
    memory: Memory,
    baseline: Arc<Baseline>,
    status: Arc<FabricStatus>,
    last_alerts: Vec<Alert>,
    tables: TableBuilder,
    pub(crate) handover: Handover,
    vitals: Vitals,
    events: Arc<EventLog>,
    last: Option<Arc<Sweep>>,
    trouble: Option<Trouble>,
    remote_write: RemoteWrite,
    webhooks: Webhooks,
    disk: Option<DiskWriter>,
    unsaved: Unsaved,
    /// The history has yet to learn that ids are new.
    is_new_monitor: bool,
    is_first_sweep: bool,
    is_stopping: bool,
}

#[derive(Debug, Default)]
struct Unsaved {
    baseline: bool,
    findings: bool,
    /// `None` if it is urgent.
    not_before: Option<Instant>,
}

impl Unsaved {
    const ALL: Self = Self { baseline: true, findings: true, not_before: None };
}

/// A server that kept no baseline stored no findings either. Its last topology has what it knew.
fn baseline_of_version_1(history: &Path) -> Option<Baseline> {
    let sweep = History::open(history).ok()?.sweep_at(None, Duration::ZERO).ok()?;
    let topology = &sweep.snapshot.topology;
    let best_rate = |port| topology.port(port).former_rate.or(topology.link_rate(port));
    sweep.said.is_none().then(|| Baseline::default().updated(topology, best_rate))
}

/// The open findings, without their words and figures.
fn gist(status: &FabricStatus) -> BTreeSet<(&str, FindingKind, Severity)> {
    status.findings.iter().map(|it| (it.id.as_str(), it.kind, it.severity)).collect()
}

impl Collector {
    pub(crate) fn new(
        config: Config,
        instance: String,
        shared: Arc<SharedState>,
    ) -> Result<Self, Error> {
        let Storage { history, retention, state_dir } = &config.storage;
        let history = history.as_deref().map(|directory| Writer::open(directory, *retention));
        let history = history.transpose().map_err(|error| Error(error.to_string()))?;
        let state = state_dir.as_deref().map(StateDir::open).transpose()?;
        let findings: Findings =
            state.as_ref().map(StateDir::load_findings).transpose()?.unwrap_or_default();
        let baseline = state.as_ref().map(StateDir::load_baseline).transpose()?.flatten();
        let baseline = baseline
            .or_else(|| baseline_of_version_1(config.storage.history.as_deref()?))
            .unwrap_or_default();
        let next_sweep = history.as_ref().map(Writer::next_number);
        let readings = state.as_ref().map(|it| totals_file::load(it, next_sweep)).transpose()?;
        let count = findings.event_count.max(findings.events.len() as u64);
        let latest = findings.events.into_iter().map(Arc::new).collect();
        let mut collector = Self {
            instance,
            started: Timestamp::now(),
            shared,
            status: findings.tracker.status().into(),
            memory: findings.tracker,
            baseline: Arc::new(baseline),
            tables: TableBuilder::new(config.policy.fixed().hold_times.expire_after),
            handover: Handover::new(readings.unwrap_or_default()),
            vitals: Vitals::default(),
            events: Arc::new(EventLog { latest, count }),
            last: None,
            trouble: findings.trouble,
            last_alerts: Vec::new(),
            remote_write: RemoteWrite::default(),
            webhooks: Webhooks::default(),
            disk: state.map(|state| DiskWriter::start(state, history)).transpose()?,
            unsaved: Unsaved::default(),
            is_new_monitor: true,
            is_first_sweep: true,
            is_stopping: false,
            config: config.clone(),
        };
        collector.configure(config);
        let alerts = collector.alerts();
        collector.webhooks.resume(&alerts, findings.is_posted, findings.unposted_ends);
        Ok(collector)
    }

    /// One that goes on from where the last run stopped.
    pub(crate) fn tracker(&self) -> Tracker {
        Tracker::new(self.memory.clone(), Arc::clone(&self.baseline))
    }

    /// Until every sender has gone.
    pub(crate) fn run(mut self, messages: &Receiver<Message>) -> Result<(), Error> {
        for message in messages {
            match message {
                Message::Attached => {
                    self.is_new_monitor = true;
                    self.is_first_sweep = true;
                    self.vitals.pause();
                }
                Message::Swept(sweep) => {
                    if self.is_new_monitor
                        && let Some(disk) = &mut self.disk
                    {
                        disk.admit(&sweep.source, &sweep.snapshot.topology)?;
                    }
                    self.swept(*sweep);
                }
                Message::Lost(why) => self.lost(why),
                Message::Configure(config) => self.configure(*config),
            }
        }
        self.webhooks.flush(Instant::now() + FLUSH);
        self.unsaved = Unsaved::ALL;
        self.is_stopping = true;
        if self.disk.as_mut().is_some_and(DiskWriter::wait) && self.keep(None) {
            self.disk.take().into_iter().for_each(DiskWriter::close);
        }
        self.remote_write.finish(Instant::now() + FLUSH);
        Ok(())
    }

    fn configure(&mut self, config: Config) {
        // What is pushed gets the two labels that a scrape would have given it.
        let mut labels = config.labels.clone();
        for (name, value) in [("job", "fabwatch"), ("instance", &self.instance)] {
            if !labels.iter().any(|label| label.name == name) {
                labels.push(Label { name: name.to_owned(), value: value.to_owned() });
            }
        }
        self.remote_write.configure(&config.remote_write, &labels);
        self.webhooks.configure(&config.webhooks, &labels);
        self.tables.forget_after = config.policy.fixed().hold_times.expire_after;
        self.shared.cache.set_own_history(config.storage.history.clone(), config.policy.fixed());
        self.config = config;
    }

    fn swept(&mut self, mut sweep: Sweep) {
        self.memory = std::mem::take(&mut sweep.memory);
        // After a kill the server goes on from what was saved, which must not be an older verdict.
        if gist(&self.status) != gist(&sweep.status) {
            self.unsaved.not_before = None;
        }
        self.status = Arc::clone(&sweep.status);
        self.unsaved.baseline |= !Arc::ptr_eq(&self.baseline, &sweep.baseline);
        self.baseline = Arc::clone(&sweep.baseline);
        let mut events = std::mem::take(&mut sweep.events);
        let sweep = Arc::new(sweep);
        let snapshot = &sweep.snapshot;
        if self.trouble.take().is_some() {
            let summary = "The fabric can be swept again.".to_owned();
            events.insert(0, own_event(snapshot.time, EventKind::FabricRegained, summary));
        }
        self.last = Some(Arc::clone(&sweep));
        if std::mem::take(&mut self.is_first_sweep) {
            let (nodes, links) =
                (snapshot.topology.nodes().count(), snapshot.topology.link_count());
            log::info!(target: ALWAYS, nodes, links; "watching {}", sweep.source);
        }
        self.vitals.count_sweep(snapshot, self.config.sweeps.interval);
        log::debug!(
            target: ALWAYS, seconds = snapshot.stats.duration.as_secs_f64(), mads = snapshot.stats.mads_sent();
            "swept"
        );
        let table = self.tables.record(snapshot);
        self.publish(table, snapshot.time, events);
    }

    fn lost(&mut self, why: String) {
        let now = Timestamp::now();
        let mut events = Vec::new();
        let since = self.trouble.as_ref().map_or(now, |trouble| trouble.since);
        match &self.trouble {
            None => events.push(own_event(now, EventKind::FabricLost, lost_summary(&why))),
            // A new run says it again.
            Some(known) if known.why != why || self.shared.view().is_none() => {
                log::warn!("{}", lost_summary(&why))
            }
            Some(_) => {}
        }
        self.trouble = Some(Trouble { why, since });
        self.vitals.pause();
        let table = self.tables.lose_sight();
        self.publish(table, now, events);
    }

    fn publish(&mut self, table: Table, time: Timestamp, events: Vec<Event>) {
        let status = Arc::clone(&self.status);
        self.unsaved.findings |=
            !status.findings.is_empty() || !status.silenced.is_empty() || !events.is_empty();
        self.note(events);

        let (mut alerts, interval) = (self.alerts(), self.config.sweeps.interval);
        Alert::keep_words(&mut alerts, &self.last_alerts);
        self.last_alerts.clone_from(&alerts);
        let between_sweeps = interval.max(self.vitals.gap.unwrap_or_default());
        self.webhooks.update(&alerts, &self.tables.alerts(&status.silenced), time, between_sweeps);
        let is_keeping = self.keep(self.last.clone().filter(|_| self.trouble.is_none()));

        let (shape, families) = (self.config.shape, self.families());
        let exposition = Arc::new(Exposition { time, shape, table, alerts, families });

        let view = View {
            sweep: self.last.clone(),
            sweeps: self.vitals.sweeps,
            interval,
            trouble: self.trouble.as_ref().map(|trouble| trouble.why.clone()),
            good_until: Instant::now() + 3 * between_sweeps + LATENESS,
            status,
            events: Arc::clone(&self.events),
            exposition: Arc::clone(&exposition),
            labels: self.config.labels.clone(),
            metrics: Default::default(),
        };
        if self.shared.expects_scrape(&view) {
            view.gzipped_metrics();
        }
        // Whoever has seen a sweep may count on its being stored.
        if is_keeping && let Some(disk) = self.disk.as_mut() {
            disk.wait();
        }
        match (&view.trouble, self.last.as_deref()) {
            (Some(why), _) => self.shared.cache.set_problem(why.clone()),
            (None, Some(Sweep { source, snapshot, status, policy, .. })) => {
                let (status, policy) = (Arc::clone(status), Arc::clone(policy));
                self.shared.cache.push(SweepView::new(
                    source.clone(),
                    snapshot.clone(),
                    status,
                    policy,
                ));
            }
            (None, None) => {}
        }
        self.shared.publish(view);
        self.remote_write.send(&exposition);
    }

    fn alerts(&self) -> Vec<Alert> {
        let mut alerts = self.tables.alerts(&self.status.findings);
        alerts.extend(self.trouble.as_ref().map(|Trouble { why, since }| {
            let advice = "Check this host's adapter, its driver and its cable. Nothing is watched meanwhile.";
            Alert::new("fabric_lost", Severity::Critical, &lost_summary(why), advice, *since)
        }));
        alerts
    }

    fn note(&mut self, events: Vec<Event>) {
        if let Some(disk) = &mut self.disk {
            disk.add_events(&events);
        }
        events.iter().take(EVENTS_LOGGED_A_SWEEP).for_each(log_event);
        if let more @ 1.. = events.len().saturating_sub(EVENTS_LOGGED_A_SWEEP) {
            log::warn!("{} in this sweep are only in the event log", counted(more, "more event"));
        }
        for event in events {
            if event.finding.is_some() {
                self.unsaved.not_before = None;
            }
            self.vitals.count_event(&event);
            Arc::make_mut(&mut self.events).push(event);
        }
    }

    /// Gives the disk writer what is due, unless it is still busy.
    fn keep(&mut self, sweep: Option<Arc<Sweep>>) -> bool {
        let Some(disk) = &mut self.disk else { return false };
        if !disk.is_ready() {
            return false;
        }
        let (unsaved, mut batch) = (&mut self.unsaved, Batch::default());
        if disk.is_failing {
            *unsaved = Unsaved::ALL;
        }
        if std::mem::take(&mut unsaved.baseline) {
            batch.baseline = Some(Arc::clone(&self.baseline));
        }
        if unsaved.findings && unsaved.not_before <= Some(Instant::now()) {
            let latest = &self.events.latest;
            let events = latest.range(latest.len().saturating_sub(EVENTS_SAVED)..);
            batch.findings = Some(Findings {
                tracker: self.memory.clone(),
                events: events.map(|event| Event::clone(event)).collect(),
                event_count: self.events.count,
                is_posted: self.webhooks.has_told_all(),
                unposted_ends: self.webhooks.unposted_ends(),
                trouble: self.trouble.clone(),
            });
            *unsaved =
                Unsaved { not_before: Some(Instant::now() + SAVE_PERIOD), ..Unsaved::default() };
        }
        let policy = sweep.as_ref().map_or(self.config.policy.fixed(), |sweep| &sweep.policy);
        let status = ServerStatus {
            fabric: Arc::clone(&self.status),
            problem: self.trouble.as_ref().map(|trouble| trouble.why.clone()),
            interval: self.config.sweeps.interval,
            limits: policy.limits.to_json(),
        };
        if sweep.is_none() && status.problem.is_some() && !self.is_stopping {
            batch.status = Some((Timestamp::now(), status));
        } else if let Some(sweep) = sweep {
            batch.status = Some((sweep.snapshot.time, status));
            batch.sweep = Some((sweep.source.clone(), sweep.snapshot.clone()));
            batch.jobs.clone_from(&sweep.policy.jobs);
            batch.begins_run = std::mem::take(&mut self.is_new_monitor);
            batch.readings = Some(self.handover.as_of(&sweep.snapshot));
        }
        disk.submit(batch);
        true
    }

    fn families(&self) -> Vec<Family> {
        let (is_up, interval) = (self.trouble.is_none(), self.config.sweeps.interval);
        let mut families = self.vitals.families(self.last.as_deref(), is_up, interval);
        families.extend(vitals::remote_write(&self.remote_write.counts()));
        families.extend(vitals::webhooks(&self.webhooks.counts()));
        let help = "Sweeps at which the history or the state could not be written.";
        let failures = self.disk.as_ref().map(|disk| disk.failures);
        families.push(Family::counter("fabwatch_storage_failures_total", help).of(failures));
        if self.config.process_metrics {
            families.extend(vitals::process(self.started));
        }
        families
    }
}

fn lost_summary(why: &str) -> String {
    format!("The fabric cannot be swept: {why}.")
}

fn own_event(time: Timestamp, kind: EventKind, summary: String) -> Event {
    Event { time, kind, finding: None, severity: None, ports: Vec::new(), summary }
}

fn log_event(event: &Event) {
    let (kind, summary) = (event.kind.name(), &event.summary);
    match (event.kind, event.finding.as_deref().zip(event.severity.as_deref())) {
        (EventKind::FabricLost, _) => log::error!(target: ALWAYS, event = kind; "{summary}"),
        (EventKind::FabricRegained, _) => log::info!(target: ALWAYS, event = kind; "{summary}"),
        (EventKind::FindingOpened | EventKind::FindingEscalated, Some((finding, severity))) => {
            log::warn!(event = kind, finding, severity; "{summary}");
        }
        _ => log::info!(event = kind; "{summary}"),
    }
}
