//! Internal to fabwatch: the repeating loop of sweeps, with the topology kept true between them.

mod checks;
mod confirm;
mod follow_up;
mod governor;
mod handover;
mod lateness;
mod ledger;
mod live_policy;
mod loss;
mod past;
mod physical;
mod routes;
mod slow_reads;
mod watch;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Change, Guid, Lateness, PortId, PortStatus, Reading, SelectError, Selector, Snapshot,
    SweepStats, Topology, changes,
};
use fabwatch_sweep::{
    CounterReader, Deliveries, Driver, Explorer, Inspector, PortDetail, ReadOptions, Suspicions,
    SweepError, Ticks, ib, opa,
};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::checks::DueOwners;
use self::governor::Governor;
pub use self::handover::Handover;
use self::ledger::Ledger;
pub use self::live_policy::{LivePolicy, PolicyFiles};
use self::loss::RecentLoss;
use self::past::BestRates;
use self::slow_reads::SlowReads;
pub use self::watcher::{Round, RoundError, Watcher};

/// A watch is often shorter than its sweeps, and that is no trouble until they take this long.
const LONG_SWEEP_OF_A_WATCH: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// From the start of one sweep to the start of the next.
    pub interval: Duration,
    /// Read the detail counters too.
    pub details: bool,
    /// Clear error counters at this fraction of their maximum. Without it no Set is sent.
    pub clear_at: Option<f64>,
    /// Read the unit of `xmit_wait` in the first sweep too, which has no rates to scale.
    pub ticks_at_once: bool,
    /// For a watch that wants only a verdict: its first sweep is made during the discovery, and
    /// only the readings that could accuse a port are confirmed.
    pub watches_at_once: bool,
    pub scope: Scope,
    /// A target to skip that is not in the fabric at the start is no error: it may be switched off.
    pub skips_the_absent: bool,
    pub names: FxHashMap<Guid, String>,
    pub panel_labels: Vec<(fabwatch_model::PortKey, String)>,
    /// The calendar time at the start, for a clock that is not the real one.
    pub virtual_start: Option<Timestamp>,
    /// The readings to go on from. The monitor keeps them up to date for the next.
    pub handover: Option<Handover>,
    /// How often a watcher reads each port's gauges; `None` for every 5 minutes.
    pub gauge_interval: Option<Duration>,
}

/// Which nodes a sweep reads, and what of them.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Targets whose nodes are left out.
    pub skip: Vec<String>,
    pub parallel_nodes: Option<usize>,
    pub omni_path: opa::Settings,
}

#[derive(Debug)]
pub struct Monitor {
    driver: Driver,
    options: Options,
    explorer: Explorer,
    reader: CounterReader,
    ledger: Ledger,
    governor: Governor,
    ticks: Ticks,
    inspector: Inspector,
    best_rates: BestRates,
    suspicions: Suspicions,
    /// The topology of the last snapshot.
    published: Arc<Topology>,
    /// On the driver's clock; `None` before the first sweep.
    next_sweep: Option<Duration>,
    has_not_swept: bool,
    /// A watch's first sweep, if it was made during the discovery.
    early_sweep: Option<Snapshot>,
    /// The cost of that sweep, if it had to be made again.
    discarded: SweepStats,
    /// The agents whose first readings were not confirmed, in rising order.
    unconfirmed: Vec<PortId>,
    last_sweep_took: Duration,
    due_owners: DueOwners,
    /// Of the last sweep, or of a whole watch.
    deliveries: Deliveries,
    recent_loss: RecentLoss,
    slow_reads: SlowReads,
}

impl Monitor {
    /// Discovers the fabric.
    pub fn start(driver: Driver, mut options: Options) -> Result<Self, SweepError> {
        let names = std::mem::take(&mut options.names);
        // Which nodes to skip is known only by their names.
        let sweeps_early = options.watches_at_once && options.scope.skip.is_empty();
        let mut explorer = match sweeps_early {
            true => Explorer::outline(&driver, names)?,
            false => Explorer::discover(&driver, PortDetail::BothEnds, names)?,
        };
        explorer.set_panel_labels(&options.panel_labels);
        let mut best_rates = BestRates::default();
        best_rates.review(&mut explorer);
        let mut reader = CounterReader::new(ReadOptions {
            is_off: false,
            details: options.details,
            is_thorough: false,
            spares_narrow: false,
            clear_at: options.clear_at,
            parallel_nodes: options.scope.parallel_nodes,
            omni_path: options.scope.omni_path.clone(),
        });
        let excluded = exclude(&mut reader, explorer.topology(), &options.scope.skip);
        if !options.skips_the_absent {
            excluded.map_err(SweepError::Skip)?;
        }
        let mut monitor = Self {
            reader,
            ledger: Ledger::default(),
            governor: Governor::new(driver.port.config().windows),
            ticks: Ticks::default(),
            inspector: Inspector::default(),
            best_rates,
            suspicions: Suspicions::default(),
            published: Arc::clone(explorer.topology()),
            next_sweep: None,
            has_not_swept: true,
            early_sweep: None,
            discarded: SweepStats::default(),
            unconfirmed: Vec::new(),
            last_sweep_took: Duration::ZERO,
            due_owners: DueOwners::new(driver.elapsed()),
            deliveries: Deliveries::default(),
            recent_loss: RecentLoss::default(),
            slow_reads: SlowReads::default(),
            driver,
            options,
            explorer,
        };
        if sweeps_early {
            monitor.sweep_outline()?;
        }
        Ok(monitor)
    }

    /// For a watch without end: see [`ReadOptions::spares_narrow`].
    pub fn spare_narrow_counters(&mut self) {
        self.reader.options.spares_narrow = true;
    }

    pub fn topology(&self) -> &Arc<Topology> {
        self.explorer.topology()
    }

    /// Checks the topology, waits until a sweep is due, and makes it. The first is due at once.
    ///
    /// Drop the last snapshot first, and its memory is used again.
    pub fn next_snapshot(&mut self) -> Result<Snapshot, SweepError> {
        if self.next_sweep.is_some() {
            self.check_in_spare_time()?;
        }
        let snapshot = self.sweep_when_due()?;
        self.inspector.allowance = Some(self.allowance_for_inspection());
        Ok(snapshot)
    }

    fn sweep_when_due(&mut self) -> Result<Snapshot, SweepError> {
        let due = self.next_sweep.unwrap_or_default().max(self.driver.elapsed());
        self.driver.sleep_until(due)?;
        let is_first = self.has_not_swept;
        self.has_not_swept = false;
        self.next_sweep = Some(due + self.options.interval);

        let elapsed = self.driver.elapsed();
        let time = self.options.virtual_start.map_or_else(Timestamp::now, |start| start + elapsed);
        let (changes, topology) = self.publish();
        if let Some(handover) = &self.options.handover {
            self.ledger.resume(&mut handover.lock(), &topology, Snapshot::epoch_of(time, elapsed));
        }
        let mut readings = self.ledger.spare_readings();
        self.reader.sweep(&self.driver, &topology, self.ledger.latest(), &mut readings)?;

        let mut review = self.ledger.review(&topology, &mut readings, self.options.clear_at);
        if is_first {
            self.unconfirmed = answering_agents(&topology, &readings).collect();
            review.doubtful_agents.clear();
        }
        self.doubt_first_readings(&mut review, &readings);
        let read_at = self.driver.elapsed();
        if self.confirm(&review, &mut readings)? {
            review = self.ledger.review(&topology, &mut readings, self.options.clear_at);
            // A noisy port's first reading is now its second, and must be an interval old too.
            if is_first {
                self.next_sweep = Some(read_at + self.options.interval);
            }
        }
        let confirming = self.driver.elapsed() - read_at;
        if let Some(fraction) = self.options.clear_at {
            ib::clear_nearly_full(
                &self.driver,
                &topology,
                &review.nearly_full,
                fraction,
                &mut readings,
            )?;
        }
        let duration = self.driver.elapsed() - elapsed - confirming;
        // Only the first sweep has to confirm every reading.
        self.last_sweep_took = if is_first { duration } else { duration + confirming };
        if self.options.ticks_at_once || !self.ledger.latest().is_empty() {
            self.ticks.fill(&self.driver, &topology, self.ledger.latest(), &mut readings)?;
        }
        for agent in &review.rebooted_agents {
            self.reader.forget(*agent);
            self.inspector.registers.forget(topology.port(*agent).node);
            self.slow_reads.gauges.make_urgent(*agent);
        }
        // A link that has come up again may lead to a node that has too.
        for port in &review.suspicions.disturbed_ports {
            self.slow_reads.gauges.make_urgent(*port);
            if let Some(peer) = topology.port(*port).peer {
                self.reader.retry(topology.agent_of(peer));
            }
        }
        review.suspicions.unasked_agents = self.reader.unasked().to_vec();
        self.driver.port.set_windows(self.governor.adapt(review.drops));
        let (earlier, readings) = self.ledger.commit(&topology, &review, readings);
        self.suspicions = review.suspicions;

        let stats = self.sweep_stats(duration);
        let snapshot = Snapshot {
            topology,
            time,
            elapsed,
            readings,
            earlier,
            inspection: Arc::default(),
            changes,
            stats,
        };
        if let Some(handover) = &self.options.handover {
            handover.lock().note(&snapshot);
        }
        Ok(snapshot)
    }

    fn sweep_stats(&mut self, duration: Duration) -> SweepStats {
        let mut stats = self.driver.take_stats(duration);
        stats.unasked_agents = self.reader.unasked().len();
        if let Some(due) = self.explorer.oldest_waiting_check() {
            stats.checks_behind = self.driver.elapsed().saturating_sub(due);
        }
        let is_watch = self.reader.options.is_thorough;
        if !is_watch {
            self.deliveries = Deliveries::default();
        }
        self.deliveries.add(self.driver.take_deliveries());
        let found = loss::find(self.explorer.topology(), &self.deliveries);
        stats.loss = self.recent_loss.or_recent(found, &self.suspicions.unread_agents);

        let (took, interval) = (self.last_sweep_took, self.options.interval);
        let is_late = took > interval && !interval.is_zero();
        if is_late && (!is_watch || took > LONG_SWEEP_OF_A_WATCH) {
            let config = self.driver.port.config();
            let cause = lateness::cause((took, interval), &stats, &self.deliveries, &config);
            stats.lateness = Some(Lateness { took, interval, cause });
        }
        stats
    }

    fn publish(&mut self) -> (Vec<Change>, Arc<Topology>) {
        if !Arc::ptr_eq(&self.published, self.explorer.topology()) {
            self.best_rates.review(&mut self.explorer);
        }
        let topology = Arc::clone(self.explorer.topology());
        let old = std::mem::replace(&mut self.published, Arc::clone(&topology));
        let changes =
            if Arc::ptr_eq(&old, &topology) { Vec::new() } else { changes(&old, &topology) };
        if !Arc::ptr_eq(&old, &topology) {
            // A node that was there at the start may be away just now.
            _ = exclude(&mut self.reader, &topology, &self.options.scope.skip);
            let was_silent = |it: &PortId| it.index() < old.port_slots() && old.node_of(*it).silent;
            for agent in topology.agents().filter(was_silent) {
                if !topology.node_of(agent).silent {
                    self.reader.retry(agent);
                }
            }
        }
        self.note_for_slow_reads(&changes);
        for change in &changes {
            match *change {
                Change::LidChanged { agent, from, to } => {
                    self.driver.port.forget(from);
                    self.driver.port.forget(to);
                    self.reader.retry(agent);
                }
                // A host that comes back may have new firmware.
                Change::LinkAdded(a, b) => {
                    for port in [a, b] {
                        self.reader.forget(port);
                        self.reader.retry(topology.agent_of(port));
                    }
                }
                _ => {}
            }
        }
        (changes, topology)
    }
}

/// Leaves out the nodes of every target that can be found, and reports the first that cannot.
fn exclude(
    reader: &mut CounterReader,
    topology: &Topology,
    targets: &[String],
) -> Result<(), SelectError> {
    if targets.is_empty() {
        return Ok(());
    }
    let selector = Selector::new(topology);
    let found = Vec::from_iter(targets.iter().map(|target| selector.select(target)));
    reader
        .exclude(found.iter().flatten().flatten().map(|port| topology.port(*port).node).collect());
    found.into_iter().try_for_each(|ports| ports.map(drop))
}

fn answering_agents(topology: &Topology, readings: &[Reading]) -> impl Iterator<Item = PortId> {
    let has_answered = |port: PortId| {
        readings.get(port.index()).is_some_and(|reading| reading.status == PortStatus::Ok)
    };
    topology.agents().filter(move |agent| topology.ports_of_agent(*agent).any(has_answered))
}
