//! Internal to fabwatch: the repeating loop of sweeps, with the topology kept true between them.

mod follow_up;
mod governor;
mod ledger;
mod live_policy;
mod past;
mod watch;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Change, Guid, PortId, PortStatus, Reading, SelectError, Selector, Snapshot, Technology,
    Topology, changes,
};
use fabwatch_sweep::{
    CounterReader, Driver, Explorer, Inspector, Ownership, PortDetail, ReadOptions, Rota,
    Suspicions, SweepError, Ticks, ib, opa, verify_owners,
};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use self::governor::Governor;
use self::ledger::{Ledger, Review};
pub use self::live_policy::LivePolicy;
use self::past::Past;
pub use self::watcher::{Round, RoundError, Watcher};

/// How often each LID's owner is verified when nothing is amiss. An Omni-Path sweep takes far
/// fewer MADs for each LID, so the same share of them buys fewer checks.
fn owner_period(technology: Technology) -> Duration {
    Duration::from_secs(if technology == Technology::OmniPath { 240 } else { 120 })
}

/// Silent nodes are waited for until the next sweep is due, but at least this long.
const MIN_PATIENCE: Duration = Duration::from_millis(500);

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
    pub scope: Scope,
    /// A target to skip that is not in the fabric at the start is no error: it may be switched off.
    pub skips_the_absent: bool,
    pub names: FxHashMap<Guid, String>,
    /// The calendar time at the start, for a clock that is not the real one.
    pub virtual_start: Option<Timestamp>,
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
    past: Past,
    suspicions: Suspicions,
    /// The topology of the last snapshot.
    published: Arc<Topology>,
    /// On the driver's clock; `None` before the first sweep.
    next_sweep: Option<Duration>,
    maintained: Duration,
}

impl Monitor {
    /// Discovers the fabric.
    pub fn start(driver: Driver, mut options: Options) -> Result<Self, SweepError> {
        let mut explorer =
            Explorer::discover(&driver, PortDetail::BothEnds, std::mem::take(&mut options.names))?;
        let mut past = Past::default();
        past.review(&mut explorer);
        let mut reader = CounterReader::new(ReadOptions {
            details: options.details,
            is_thorough: false,
            clear_at: options.clear_at,
            parallel_nodes: options.scope.parallel_nodes,
            omni_path: options.scope.omni_path.clone(),
        });
        let excluded = exclude(&mut reader, explorer.topology(), &options.scope.skip);
        if !options.skips_the_absent {
            excluded.map_err(SweepError::Skip)?;
        }
        Ok(Self {
            reader,
            ledger: Ledger::default(),
            governor: Governor::new(driver.port.config().windows),
            ticks: Ticks::default(),
            inspector: Inspector::default(),
            past,
            suspicions: Suspicions::default(),
            published: Arc::clone(explorer.topology()),
            next_sweep: None,
            maintained: driver.elapsed(),
            driver,
            options,
            explorer,
        })
    }

    pub fn topology(&self) -> &Arc<Topology> {
        self.explorer.topology()
    }

    /// Checks the topology, waits until a sweep is due, and makes it. The first is due at once.
    ///
    /// Drop the last snapshot first, and its memory is used again.
    pub fn next_snapshot(&mut self) -> Result<Snapshot, SweepError> {
        if self.next_sweep.is_some() {
            self.maintain(Duration::ZERO)?;
        }
        self.sweep_when_due()
    }

    fn sweep_when_due(&mut self) -> Result<Snapshot, SweepError> {
        let due = self.next_sweep.unwrap_or_default().max(self.driver.elapsed());
        self.driver.sleep_until(due)?;
        self.next_sweep = Some(due + self.options.interval);

        let elapsed = self.driver.elapsed();
        let time = self.options.virtual_start.map_or_else(Timestamp::now, |start| start + elapsed);
        let (changes, topology) = self.publish();
        let mut readings = self.ledger.spare_readings();
        self.reader.sweep(&self.driver, &topology, self.ledger.latest(), &mut readings)?;

        let mut review = self.ledger.review(&topology, &mut readings, self.options.clear_at);
        self.withhold_unverified(&topology, &mut review, &mut readings)?;
        if let Some(fraction) = self.options.clear_at {
            ib::clear_nearly_full(
                &self.driver,
                &topology,
                &review.nearly_full,
                fraction,
                &mut readings,
            )?;
        }
        let duration = self.driver.elapsed() - elapsed;
        if self.options.ticks_at_once || !self.ledger.latest().is_empty() {
            self.ticks.fill(&self.driver, &topology, self.ledger.latest(), &mut readings)?;
        }
        review.rebooted_agents.iter().for_each(|agent| self.reader.forget(*agent));
        self.driver.port.set_windows(self.governor.adapt(review.drops));
        let (earlier, readings, carried) = self.ledger.commit(&topology, &review, readings);
        self.suspicions = review.suspicions;

        let stats = self.driver.take_stats(duration);
        Ok(Snapshot {
            topology,
            time,
            elapsed,
            readings,
            earlier,
            carried,
            inspection: Arc::default(),
            changes,
            stats,
        })
    }

    fn publish(&mut self) -> (Vec<Change>, Arc<Topology>) {
        if !Arc::ptr_eq(&self.published, self.explorer.topology()) {
            self.past.review(&mut self.explorer);
        }
        let topology = Arc::clone(self.explorer.topology());
        let old = std::mem::replace(&mut self.published, Arc::clone(&topology));
        let changes =
            if Arc::ptr_eq(&old, &topology) { Vec::new() } else { changes(&old, &topology) };
        if !Arc::ptr_eq(&old, &topology) {
            // A node that was there at the start may be away just now.
            _ = exclude(&mut self.reader, &topology, &self.options.scope.skip);
        }
        for change in &changes {
            match *change {
                Change::LidChanged { from, to, .. } => {
                    [from, to].into_iter().for_each(|lid| self.driver.port.forget(lid))
                }
                // A host that comes back may have new firmware.
                Change::LinkAdded(a, b) => {
                    [a, b].into_iter().for_each(|port| self.reader.forget(port))
                }
                _ => {}
            }
        }
        (changes, topology)
    }

    /// A counter that fell or leapt may be another node's. Its sample stands only if the LID does.
    fn withhold_unverified(
        &self,
        topology: &Topology,
        review: &mut Review,
        readings: &mut [Reading],
    ) -> Result<(), SweepError> {
        for (agent, ownership) in
            self.find_unverified(topology, &review.doubtful_agents, readings)?
        {
            for port in topology.ports_read_at(agent) {
                readings[port.index()] =
                    Reading { status: PortStatus::Unverified, ..Reading::default() };
                // With no verdict, the same fall would be doubted in every sweep, so start afresh.
                if ownership == Ownership::Lost {
                    self.ledger.fill_gaps(port, &mut readings[port.index()]);
                }
            }
            review.suspicions.unread_agents.push(agent);
        }
        review.nearly_full.retain(|port| readings[port.index()].status == PortStatus::Ok);
        Ok(())
    }

    /// Verifies `agents`, and if one has lost its LID, every agent that answered: a manager that
    /// moves one LID often moves many.
    fn find_unverified(
        &self,
        topology: &Topology,
        agents: &[PortId],
        readings: &[Reading],
    ) -> Result<Vec<(PortId, Ownership)>, SweepError> {
        let mut verdicts = verify_owners(&self.driver, topology, agents)?;
        if verdicts.iter().any(|(_, ownership)| *ownership == Ownership::Lost) {
            verdicts = verify_owners(
                &self.driver,
                topology,
                &Vec::from_iter(answering_agents(topology, readings)),
            )?;
        }
        verdicts.retain(|(_, ownership)| *ownership != Ownership::Confirmed);
        Ok(verdicts)
    }

    /// Also makes the routine checks of the topology that would fall due within `ahead`.
    fn maintain(&mut self, ahead: Duration) -> Result<(), SweepError> {
        let rota = Rota { from: self.maintained, to: self.driver.elapsed() };
        self.maintained = rota.to;
        let topology = Arc::clone(&self.published);
        let due: Vec<PortId> = answering_agents(&topology, self.ledger.latest())
            .filter(|agent| rota.is_due(*agent, owner_period(topology.technology)))
            .collect();
        for (agent, ownership) in self.find_unverified(&topology, &due, self.ledger.latest())? {
            self.suspicions.unread_agents.push(agent);
            if ownership == Ownership::Lost {
                topology.ports_read_at(agent).for_each(|port| self.ledger.discard(port));
            }
        }
        // What is sent at the last moment can still take a budget, and so can checking its route.
        let margin = 2 * self.driver.port.config().smp.budget;
        let patience_ends =
            self.next_sweep.unwrap_or_default().saturating_sub(margin).max(rota.to + MIN_PATIENCE);
        let rota = Rota { to: rota.to + ahead, ..rota };
        self.explorer.maintain(
            &self.driver,
            &std::mem::take(&mut self.suspicions),
            rota,
            patience_ends,
        )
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
