//! What is read besides the counters: gauges, tables, partitions and managers. `check` reads it all
//! during its watch. A watcher reads it in the time that sweeps leave, each kind when it falls due.

use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_health::{Policy, doubted_settings};
use fabwatch_model::{Change, Check, LinkState, Measurement, PortId, Snapshot};
use fabwatch_sweep::{Allowance, Asking, Depth, SweepError};

use crate::Monitor;
use crate::physical::DueGauges;
use crate::routes::RouteReading;

const MANAGER_PERIOD: Duration = Duration::from_secs(30);
const SETTINGS_PERIOD: Duration = Duration::from_secs(60);
/// A pass over tables or partitions is repeated at this mean rate, within these bounds.
const SMPS_A_SECOND: usize = 100;
const PASS_PERIODS: (u64, u64) = (60, 900);
/// With more switch ports than these, their lanes are read only if the check is named.
const USUAL_MOST_LANE_PORTS: usize = 3000;
/// Sweeps that leave no time are still parted by this much, so that everything is read in the end.
const LEAST_TIME: Duration = Duration::from_millis(25);

#[derive(Debug, Default)]
pub(crate) struct SlowReads {
    has_read_ahead: bool,
    pub(crate) gauges: DueGauges,
    pub(crate) routes: RouteReading,
    pub(crate) read_at: BTreeMap<Check, Duration>,
    /// When each is due, by the driver's clock.
    managers_due: Duration,
    settings_due: Duration,
    keys_due: Duration,
    /// The adapters' ports whose links have come up, until they are Active and so have their keys.
    new_adapters: Vec<PortId>,
}

pub(crate) fn pass_period(smps: usize) -> Duration {
    Duration::from_secs(((smps / SMPS_A_SECOND) as u64).clamp(PASS_PERIODS.0, PASS_PERIODS.1))
}

impl Monitor {
    /// Reads all that `policy` wants, however long that takes, unless that has been done.
    pub fn read_ahead(&mut self, policy: &Policy) -> Result<(), SweepError> {
        if std::mem::replace(&mut self.slow_reads.has_read_ahead, true) {
            return Ok(());
        }
        self.measure_all(policy, Depth::Usual)?;
        self.read_managers(policy)?;
        self.read_partitions(policy, Duration::MAX)?;
        self.read_tables(policy, Duration::MAX)
    }

    /// After a watch: the second reading of what is judged by its change, and whatever is new.
    pub(crate) fn read_again(&mut self, policy: &Policy) -> Result<(), SweepError> {
        self.measure_all(policy, Depth::Errors)?;
        self.measure_due(policy, Duration::MAX, |_, _| {})?;
        self.read_managers(policy)?;
        self.read_partitions(policy, Duration::MAX)?;
        self.read_settings(policy)
    }

    /// For a snapshot that is to be saved: everything at first, and from then on what falls due.
    pub fn add_slow_reads(
        &mut self,
        snapshot: &mut Snapshot,
        policy: &Policy,
    ) -> Result<(), SweepError> {
        if self.slow_reads.has_read_ahead {
            self.read_in_spare_time(policy, |_, _| {})?;
        }
        self.read_ahead(policy)?;
        self.confirm_routes(policy, Duration::MAX)?;
        self.add_answers(snapshot);
        snapshot.stats.add(self.driver.take_stats(Duration::ZERO));
        Ok(())
    }

    /// `complete` sees each new measurement, and may add to it.
    pub fn read_in_spare_time(
        &mut self,
        policy: &Policy,
        complete: impl FnMut(PortId, &mut Measurement),
    ) -> Result<(), SweepError> {
        self.read_managers(policy)?;
        if self.driver.elapsed() >= self.slow_reads.settings_due {
            self.read_settings(policy)?;
        }
        let (start, end) = (self.driver.elapsed(), self.slow_reads_end());
        let share = |quarters: u32| start + (end - start) / 4 * quarters;
        self.read_partitions(policy, share(1))?;
        self.read_tables(policy, share(2))?;
        self.schedule_gauges(policy);
        self.measure_due(policy, end.max(self.driver.elapsed() + LEAST_TIME / 2), complete)?;
        self.read_tables(policy, end)
    }

    pub(crate) fn slow_reads_end(&self) -> Duration {
        let least = self.driver.elapsed() + LEAST_TIME;
        match self.inspector.allowance {
            Some(Allowance::Until { end, .. }) => end.max(least),
            _ => least,
        }
    }

    pub(crate) fn note_for_slow_reads(&mut self, changes: &[Change]) {
        if self.inspector.note_settings(self.explorer.take_settings()) {
            self.slow_reads.managers_due = Duration::ZERO;
        }
        let (topology, reads) = (self.explorer.topology(), &mut self.slow_reads);
        for change in changes {
            reads.routes.note_change(change.ports().iter().map(|port| topology.port(*port).node));
            if let Change::LidChanged { agent, .. } = *change {
                reads.managers_due = Duration::ZERO;
                // What was last read at its old LID may be another node's.
                self.inspector.registers.forget(topology.port(agent).node);
                for port in topology.ports_of_agent(agent).chain([agent]) {
                    self.inspector.forget_measurement(port);
                    reads.gauges.make_urgent(port);
                }
                continue;
            }
            for port in change.ports() {
                self.inspector.forget_measurement(port);
                reads.gauges.make_urgent(port);
                if topology.node_of(port).is_adapter() && matches!(change, Change::LinkAdded(..)) {
                    self.inspector.registers.forget(topology.port(port).node);
                    reads.new_adapters.push(port);
                }
            }
        }
        reads.new_adapters.sort_unstable();
        reads.new_adapters.dedup();
    }

    /// Other checks need the master's administrator too.
    pub fn read_managers(&mut self, policy: &Policy) -> Result<(), SweepError> {
        let topology = self.explorer.topology();
        let is_wanted = [Check::Manager, Check::Routes, Check::Partitions]
            .into_iter()
            .any(|it| policy.wants(it));
        let before = self.inspection().managers.clone().unwrap_or_default();
        let has_gone =
            |port: PortId| !(topology.node_of(port).present && topology.port(port).runs_manager);
        let is_due = self.driver.elapsed() >= self.slow_reads.managers_due
            || before.iter().any(|it| has_gone(it.agent));
        if !(is_wanted && is_due && policy.paths.is_empty()) {
            return Ok(());
        }
        let stopped = self.inspector.read_managers(&Asking::new(&self.driver, &self.explorer))?;
        if !stopped.is_empty() {
            self.explorer.amend(|topology| {
                stopped.iter().for_each(|it| topology.port_mut(*it).runs_manager = false)
            });
        }
        self.slow_reads.managers_due = self.driver.elapsed() + MANAGER_PERIOD;
        self.slow_reads.read_at.insert(Check::Manager, self.driver.elapsed());
        if self.inspection().managers.as_deref().unwrap_or_default() != before {
            self.slow_reads.routes.note_change([]);
        }
        Ok(())
    }

    /// A setting that looks wrong may be from before the manager came to its port.
    fn read_settings(&mut self, policy: &Policy) -> Result<(), SweepError> {
        self.slow_reads.settings_due = self.driver.elapsed() + SETTINGS_PERIOD;
        if !(policy.wants(Check::Partitions) || policy.wants(Check::Manager)) {
            return Ok(());
        }
        let doubted = doubted_settings(self.explorer.topology(), self.inspector.answers());
        self.inspector.read_settings(&Asking::new(&self.driver, &self.explorer), &doubted)
    }

    fn read_partitions(&mut self, policy: &Policy, deadline: Duration) -> Result<(), SweepError> {
        if !policy.wants(Check::Partitions) {
            return Ok(());
        }
        let (asking, topology) =
            (Asking::new(&self.driver, &self.explorer), self.explorer.topology());
        let is_ready = |port: &PortId| {
            topology.node_of(*port).is_adapter()
                && topology.port(*port).state == Some(LinkState::Active)
        };
        let (reads, now) = (&mut self.slow_reads, self.driver.elapsed());
        self.inspector.want_keys(
            &asking,
            reads.new_adapters.extract_if(.., |it| is_ready(it)),
            true,
        );
        if now >= reads.keys_due && !self.inspector.is_reading_keys() {
            let on_paths = |port: &PortId| {
                policy.paths.is_empty() || policy.paths.iter().any(|(from, _)| from == port)
            };
            let adapters = Vec::from_iter(topology.agents().filter(is_ready).filter(on_paths));
            reads.keys_due = now + pass_period(2 * adapters.len());
            reads.read_at.insert(Check::Partitions, now);
            self.inspector.want_keys(&asking, adapters, false);
            let ports = asking.ports_with_lanes();
            if policy.paths.is_empty()
                && (ports.len() <= USUAL_MOST_LANE_PORTS || policy.checks.is_some())
            {
                self.inspector.want_lanes(ports);
            }
        }
        if !self.inspector.is_reading_keys() {
            return self.inspector.read_first_level(&asking, deadline);
        }
        self.inspector.read_keys(&asking, deadline)?;
        if self.inspector.is_reading_keys() {
            Ok(())
        } else {
            self.inspector.read_broadcast_groups(&asking)
        }
    }
}
