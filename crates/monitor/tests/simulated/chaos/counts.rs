//! Holds each port's rises to what its counters truly rose by.

use std::collections::HashMap;
use std::time::Duration;

use fabwatch_model::Counter::{self, LinkErrorRecoveries, XmitData, XmitDiscards};
use fabwatch_model::{PortId, Sample, Snapshot, Technology, Topology};
use fabwatch_sim::Sim;

/// Traffic, the errors of [`faults`], and the counter that fills and that `--clear-at` zeroes.
const COUNTERS: [Counter; 3] = [XmitData, XmitDiscards, LinkErrorRecoveries];

/// Steady errors on a few ports, and bursts on all. Both end before the last sweeps.
pub fn faults(truth: &Topology, span: Duration, interval: Duration, seed: u64) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (name, mut faults) = (XmitDiscards.name(), Vec::new());
    let ports = truth.sorted_linked_ports();
    for _ in 0..6 {
        let port = *random.choice(&ports).unwrap();
        let on = format!("{}:{}", truth.node_of(port).label(), truth.port(port).number);
        let (rate, lasting) = (random.u32(20..400), span.as_secs_f64() * 0.7 * random.f64());
        faults.push(format!(
            "kind = 'errors', on = '{on}', counter = '{name}', per_second = {rate}, for = {lasting}"
        ));
    }
    // With so many, some fall between a port's reads of the narrow and the wide form.
    for _ in 0..60 {
        let at = interval.as_secs_f64() * (f64::from(random.u8(..5)) + random.f64().powi(3));
        let add = random.u8(1..);
        faults.push(format!("kind = 'count', counter = '{name}', add = {add}, at = {at}"));
    }
    faults
}

#[derive(Debug)]
pub struct Counts {
    accounts: HashMap<(PortId, Counter), Account>,
    /// By the simulator's port: the true counts before this sweep.
    true_before: Vec<[u64; COUNTERS.len()]>,
    /// A fault zeroes every form that some port has, and with them what they had just counted.
    may_lose: bool,
    /// An agent's wide error counters read 0, which may show only when its narrow ones have their turn.
    may_lag: bool,
    /// How often rises were held to one number, and not merely to bounds.
    pub exact: u64,
}

#[derive(Debug)]
struct Account {
    first_total: u64,
    /// What the counter truly was before and after the sweep that first read it.
    first_true: (u64, u64),
    rises: u64,
    may_lose: bool,
}

impl Counts {
    pub fn new(technology: Technology, faults: &[String]) -> Self {
        let has = |words: &str| faults.iter().any(|fault| fault.contains(words));
        let has_one_form = technology == Technology::OmniPath || has("'agent'");
        let may_lose =
            has("'reboot'") || has("wide = true") || (has_one_form && has("'foreign_clear'"));
        let (accounts, true_before) = Default::default();
        Self { accounts, true_before, may_lose, may_lag: has("'wide_traffic'"), exact: 0 }
    }

    /// Call it before each sweep.
    pub fn note_truth(&mut self, sim: &Sim, truth: &Topology) {
        let ports = (0..).map(PortId).take(truth.port_slots());
        self.true_before = ports.map(|id| COUNTERS.map(|it| sim.true_count(id, it))).collect();
    }

    /// `port` of `snapshot` is the simulator's `real`.
    pub fn check(
        &mut self,
        sim: &Sim,
        (snapshot, port, sample): (&Snapshot, PortId, &Sample),
        real: PortId,
    ) -> Result<(), String> {
        let Some(reading) = snapshot.readings.get(port.index()) else { return Ok(()) };
        for (counter, true_before) in COUNTERS.into_iter().zip(self.true_before[real.index()]) {
            let (total, true_now) = (reading.total(counter), sim.true_count(real, counter));
            if snapshot.earlier.get(port.index()).is_some_and(|it| it.total(counter) > total) {
                return Err(format!("has a total of {counter:?} that fell"));
            }
            let Some(account) = self.accounts.get_mut(&(real, counter)) else {
                if sample.known.contains(counter) {
                    let account = Account {
                        first_total: total,
                        first_true: (true_before, true_now),
                        rises: 0,
                        may_lose: self.may_lose
                            || counter == LinkErrorRecoveries
                            || sample.saturated.contains(counter),
                    };
                    self.accounts.insert((real, counter), account);
                }
                continue;
            };
            account.rises += sample.rise(counter).unwrap_or(0);
            account.may_lose |= sample.saturated.contains(counter);
            let (rises, total_rise) = (account.rises, total - account.first_total);
            if rises != total_rise {
                return Err(format!("has {rises} {counter:?}, and its total rose by {total_rise}"));
            }
            let is_current = (sample.known - sample.unread - sample.rejected).contains(counter)
                && (reading.has_fresh_errors() || !self.may_lag || counter == XmitData);
            let least = match is_current && !account.may_lose {
                true => true_before.saturating_sub(account.first_true.1),
                false => 0,
            };
            // Beside a full narrow form, a wide one that reads 0 and then comes back looks the same
            // as one that was cleared before a burst.
            let is_misled = self.may_lag && counter == LinkErrorRecoveries;
            let most = if is_misled { u64::MAX } else { true_now - account.first_true.0 };
            if !(least..=most).contains(&rises) {
                return Err(format!("has {rises} {counter:?}, where it had {least} to {most}"));
            }
            self.exact += u64::from(least == most && most > 0);
        }
        Ok(())
    }
}
