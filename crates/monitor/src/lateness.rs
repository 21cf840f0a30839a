//! Why a sweep took longer than the interval.

use std::time::Duration;

use fabwatch_mad::Config;
use fabwatch_model::{LatenessCause, PortId, SweepStats};
use fabwatch_sweep::{Deliveries, Delivery};
use rustc_hash::FxHashMap;

/// An agent whose mean round trip is this long counts as slow.
const SLOW: Duration = Duration::from_millis(10);
/// A node that stops answering is waited for during so many budgets at most.
const SILENT_BUDGETS: u32 = 3;

pub(crate) fn cause(
    (took, interval): (Duration, Duration),
    stats: &SweepStats,
    deliveries: &Deliveries,
    config: &Config,
) -> LatenessCause {
    if let Some(cause) = slow_agents(took, deliveries, config) {
        cause
    } else if stats.loss.is_some() {
        LatenessCause::Loss
    } else if stats.timeouts() > 0 && took <= interval + SILENT_BUDGETS * config.general.budget {
        LatenessCause::Timeouts
    } else {
        LatenessCause::Size
    }
}

/// The slow agents, if waiting for them explains a good part of the time.
fn slow_agents(took: Duration, deliveries: &Deliveries, config: &Config) -> Option<LatenessCause> {
    let mut agents: FxHashMap<PortId, Delivery> = FxHashMap::default();
    for (agent, delivery) in &deliveries.agents {
        agents.entry(*agent).or_default().add(*delivery);
    }
    agents.retain(|_, delivery| round_trip(*delivery) >= SLOW);
    let (&slowest, longest) = agents.iter().max_by_key(|(agent, it)| (it.waited, **agent))?;
    let mut all = Delivery::default();
    for delivery in agents.values() {
        all.add(*delivery);
    }
    let least_time = (all.waited.div_f64(config.windows.general.max(1) as f64))
        .max(longest.waited.div_f64(config.windows.per_agent.max(1) as f64));
    let cause =
        LatenessCause::SlowAgents { count: agents.len(), slowest, round_trip: round_trip(all) };
    (least_time >= took / 3).then_some(cause)
}

fn round_trip(delivery: Delivery) -> Duration {
    delivery.waited.div_f64(delivery.answered.max(1) as f64)
}
