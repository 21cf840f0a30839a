//! What a sweep cost.

use std::time::Duration;

use crate::PortId;

/// The requests of one kind. Phases overlap, so their times do not add up.
#[derive(Debug, Clone, PartialEq)]
pub struct PhaseStats {
    pub name: &'static str,
    /// Resends included.
    pub mads: u64,
    pub retries: u64,
    pub timeouts: u64,
    /// From its first send to its last end.
    pub duration: Duration,
    /// The least, mean and greatest round trip, if anything was answered.
    pub round_trip: Option<[Duration; 3]>,
}

impl PhaseStats {
    fn add(&mut self, later: &Self) {
        let share = later.mads as f64 / self.mads.saturating_add(later.mads).max(1) as f64;
        self.round_trip = match (self.round_trip, later.round_trip) {
            (Some(a), Some(b)) => Some([
                a[0].min(b[0]),
                a[1].mul_f64(1.0 - share) + b[1].mul_f64(share),
                a[2].max(b[2]),
            ]),
            (a, b) => a.or(b),
        };
        self.mads = self.mads.saturating_add(later.mads);
        self.retries = self.retries.saturating_add(later.retries);
        self.timeouts = self.timeouts.saturating_add(later.timeouts);
        self.duration += later.duration;
    }
}

/// More management packets were lost than a sound fabric loses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loss {
    /// Of the requests that it concerns, resends included.
    pub lost: u64,
    pub sent: u64,
    pub place: LossPlace,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LossPlace {
    /// All nodes lose alike, so it begins on the way that all requests share.
    Everywhere,
    /// Only these agents, the worst first, and the nodes that can be reached only through them.
    At(Vec<PortId>),
    /// SMPs are lost, but counter requests are not.
    SmpLane,
    Unknown,
}

impl Loss {
    pub fn share(&self) -> f64 {
        self.lost as f64 / self.sent.max(1) as f64
    }
}

/// A sweep took longer than the interval, so the next one starts late.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lateness {
    pub took: Duration,
    pub interval: Duration,
    pub cause: LatenessCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LatenessCause {
    /// So many agents answer slowly, with this mean round trip.
    SlowAgents {
        count: usize,
        slowest: PortId,
        round_trip: Duration,
    },
    Loss,
    /// The wait for nodes that do not answer.
    Timeouts,
    /// The fabric is too large for the interval.
    Size,
}

impl LatenessCause {
    pub fn name(self) -> &'static str {
        match self {
            Self::SlowAgents { .. } => "slow_agents",
            Self::Loss => "loss",
            Self::Timeouts => "timeouts",
            Self::Size => "size",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SweepStats {
    /// Reading the counters; discovery and the topology checks lie outside it.
    pub duration: Duration,
    /// Everything sent since the sweep before ended.
    pub phases: Vec<PhaseStats>,
    pub busy: u64,
    pub redirects: u64,
    /// Late, duplicate, stray and misfit replies.
    pub dropped_replies: u64,
    /// Requests that the local port would not send, and why it refused the first.
    pub send_failures: u64,
    pub send_error: Option<String>,
    pub smp_window: usize,
    pub window: usize,
    pub node_window: usize,
    /// The time spent on decoding and storing counter replies.
    pub storing: Option<Duration>,
    /// Agents that were not asked, having long been silent.
    pub unasked_agents: usize,
    /// How long the oldest topology check has been waiting for time.
    pub checks_behind: Duration,
    pub loss: Option<Loss>,
    pub lateness: Option<Lateness>,
}

impl SweepStats {
    /// Adds a later sweep's costs. Its windows replace these.
    pub fn add(&mut self, later: Self) {
        let mut phases = std::mem::take(&mut self.phases);
        for phase in later.phases {
            match phases.iter_mut().find(|known| known.name == phase.name) {
                Some(known) => known.add(&phase),
                None => phases.push(phase),
            }
        }
        *self = Self {
            duration: self.duration + later.duration,
            phases,
            busy: self.busy.saturating_add(later.busy),
            redirects: self.redirects.saturating_add(later.redirects),
            dropped_replies: self.dropped_replies.saturating_add(later.dropped_replies),
            send_failures: self.send_failures.saturating_add(later.send_failures),
            send_error: self.send_error.take().or(later.send_error),
            storing: [self.storing, later.storing]
                .into_iter()
                .flatten()
                .reduce(Duration::saturating_add),
            loss: later.loss.or(self.loss.take()),
            lateness: later.lateness.or(self.lateness),
            ..later
        };
    }

    pub fn mads_sent(&self) -> u64 {
        self.phases.iter().map(|phase| phase.mads).fold(0, u64::saturating_add)
    }

    pub fn retries(&self) -> u64 {
        self.phases.iter().map(|phase| phase.retries).fold(0, u64::saturating_add)
    }

    pub fn timeouts(&self) -> u64 {
        self.phases.iter().map(|phase| phase.timeouts).fold(0, u64::saturating_add)
    }

    /// The MADs of the phase called `name`.
    pub fn mads_in(&self, name: &str) -> u64 {
        self.phases.iter().filter(|phase| phase.name == name).map(|phase| phase.mads).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_from_a_file_stop_at_the_largest_number() {
        let phase = |name| PhaseStats {
            name,
            mads: u64::MAX,
            retries: u64::MAX,
            timeouts: u64::MAX,
            duration: Duration::ZERO,
            round_trip: Some([Duration::from_secs(1); 3]),
        };
        let phases = vec![phase("a"), phase("b")];
        let mut stats = SweepStats { phases, busy: u64::MAX, ..SweepStats::default() };
        stats.add(stats.clone());
        assert_eq!(
            [stats.mads_sent(), stats.retries(), stats.timeouts(), stats.busy],
            [u64::MAX; 4]
        );
    }
}
