//! One watch of the fabric, for `check`: a first and a last reading of as many ports as can be had.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::Policy;
use fabwatch_model::{Check, PortId, PortStatus, Reading, Snapshot};
use fabwatch_sweep::{EMPTY_PORT_PERIOD, SweepError};

use crate::Monitor;
use crate::ledger::Ledger;

/// Before a sweep that is made for the sake of ports that were missed.
const CATCH_UP_WAIT: Duration = Duration::from_secs(1);
/// From this length on, a port that misses the first sweep is not left until the last.
const LONG_WATCH: Duration = Duration::from_secs(10);
/// A link that is found at the very end needs two.
const MAX_EXTRA_SWEEPS: usize = 2;

impl Monitor {
    /// Two sweeps an interval apart, and then a look at whatever they found amiss, so that a node
    /// that has gone is told from one that is silent. The snapshot's rises span the whole watch.
    pub fn watch_once(&mut self) -> Result<Snapshot, SweepError> {
        self.watch_during(|_| Ok::<_, SweepError>(())).map(|(snapshot, ())| snapshot)
    }

    /// Has a watch read no counters, unless `policy` judges them. Registers need the sweeps too,
    /// which see to it that each LID is still its port's.
    pub fn sweep_only_if_needed(&mut self, policy: &Policy) {
        let readers = [Check::Counters, Check::Physical, Check::Chassis];
        self.reader.options.is_off = !readers.into_iter().any(|check| policy.wants(check));
    }

    /// Whether [`crate::Options::watches_at_once`] suits `policy`. The other checks ask every node
    /// by its LID, which must therefore have been confirmed.
    pub fn may_watch_at_once(policy: &Policy) -> bool {
        let suits =
            |check| matches!(check, Check::Counters | Check::Design) || !policy.wants(check);
        policy.wants(Check::Counters) && Check::ALL.into_iter().all(suits)
    }

    /// Makes a watch's first sweep, and then the rest of the discovery.
    pub(crate) fn sweep_outline(&mut self) -> Result<(), SweepError> {
        self.reader.options.is_thorough = true;
        let first = self.sweep_when_due()?;
        self.explorer.fill_in(&self.driver)?;
        self.explorer.set_panel_labels(&self.options.panel_labels);
        let (changes, _) = self.publish();
        if changes.is_empty() {
            self.early_sweep = Some(first);
        } else {
            // The outline was wrong, as with duplicate GUIDs, so readings may be at the wrong ports.
            self.ledger = Ledger::default();
            self.has_not_swept = true;
            self.next_sweep = None;
            self.discarded = first.stats;
        }
        Ok(())
    }

    /// [`Self::watch_once`], with `work` done between the sweeps. The watch lasts at least as long as that.
    pub fn watch_during<T, E: From<SweepError>>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<(Snapshot, T), E> {
        self.reader.options.is_thorough = true;
        self.inspector.allowance = None;
        let mut stats = std::mem::take(&mut self.discarded);
        let first = self.early_sweep.take().map_or_else(|| self.sweep_when_due(), Ok)?;
        let (mut baseline, end) = (first.readings, self.next_sweep);
        stats.add(first.stats);

        if self.options.interval >= LONG_WATCH && !self.suspicions.unread_agents.is_empty() {
            self.check_everything(Duration::ZERO)?;
            let again = self.catch_up()?;
            fill_baseline(&mut baseline, &again.readings);
            stats.add(again.stats);
            self.next_sweep = end;
        }

        let result = work(self)?;
        let mut last = self.sweep_when_due()?;
        for extra_sweeps in 0.. {
            self.check_everything(if extra_sweeps == 0 {
                EMPTY_PORT_PERIOD
            } else {
                Duration::ZERO
            })?;
            let swept = Arc::clone(&last.topology);
            (last.changes, last.topology) = self.publish();
            stats.add(std::mem::take(&mut last.stats));
            let may_gain = |port: PortId| match (has_reading(&baseline, port), last.status(port)) {
                (has_first, PortStatus::Ok) => !has_first,
                (_, PortStatus::NotLinked) => true,
                // It has answered before, or the topology has something new on it.
                (has_first, _) => {
                    let agent = swept.agent_of(port);
                    (has_first && extra_sweeps == 0)
                        || swept.port(agent) != last.topology.port(agent)
                }
            };
            if extra_sweeps == MAX_EXTRA_SWEEPS
                || !last.topology.ports().any(|(id, port)| port.is_linked() && may_gain(id))
            {
                break;
            }
            fill_baseline(&mut baseline, &last.readings);
            last = self.catch_up()?;
        }
        stats.add(self.driver.take_stats(Duration::ZERO));
        Ok((Snapshot { earlier: baseline, stats, ..last }, result))
    }

    fn catch_up(&mut self) -> Result<Snapshot, SweepError> {
        self.next_sweep = Some(self.driver.elapsed() + CATCH_UP_WAIT.min(self.options.interval));
        self.sweep_when_due()
    }
}

fn has_reading(readings: &[Reading], port: PortId) -> bool {
    readings
        .get(port.index())
        .is_some_and(|reading| reading.is_read() && reading.has_fresh_errors())
}

/// Gives the ports that have no first reading the one in `later`.
fn fill_baseline(baseline: &mut Arc<Vec<Reading>>, later: &[Reading]) {
    let baseline = Arc::make_mut(baseline);
    baseline.resize(later.len(), Reading::default());
    for port in (0..).map(PortId).take(later.len()) {
        if !has_reading(baseline, port) {
            baseline[port.index()] = later[port.index()].clone();
        }
    }
}
