//! Keeps the accounts of each kind of request.

use std::time::{Duration, Instant};

use fabwatch_mad::{Completion, Failure};
use fabwatch_model::PhaseStats;

#[derive(Debug, Default)]
pub(crate) struct Phases(Vec<Phase>);

#[derive(Debug)]
struct Phase {
    stats: PhaseStats,
    first_sent: Instant,
    last_ended: Instant,
    answers: u32,
    /// The least, the sum and the greatest.
    round_trips: [Duration; 3],
}

impl Phases {
    #[inline]
    pub(crate) fn record(&mut self, name: &'static str, done: &Completion) {
        let has_same_address = |phase: &Phase| std::ptr::eq(phase.stats.name, name);
        let index =
            self.0.iter().position(has_same_address).unwrap_or_else(|| self.enter(name, done));
        let phase = &mut self.0[index];
        phase.stats.mads += u64::from(done.attempts);
        phase.stats.retries += u64::from(done.attempts.saturating_sub(1));
        phase.stats.timeouts += u64::from(matches!(done.result, Err(Failure::Timeout)));
        phase.first_sent = phase.first_sent.min(done.sent_at);
        phase.last_ended = phase.last_ended.max(done.ended_at);
        if done.result.is_ok() {
            let (time, [least, sum, greatest]) = (done.round_trip, phase.round_trips);
            phase.round_trips = [least.min(time), sum + time, greatest.max(time)];
            phase.answers += 1;
        }
    }

    /// The index of the phase, which may be new.
    fn enter(&mut self, name: &'static str, done: &Completion) -> usize {
        self.0.iter().position(|phase| phase.stats.name == name).unwrap_or_else(|| {
            self.0.push(Phase {
                stats: PhaseStats {
                    name,
                    mads: 0,
                    retries: 0,
                    timeouts: 0,
                    duration: Duration::ZERO,
                    round_trip: None,
                },
                first_sent: done.sent_at,
                last_ended: done.ended_at,
                answers: 0,
                round_trips: [Duration::MAX, Duration::ZERO, Duration::ZERO],
            });
            self.0.len() - 1
        })
    }

    pub(crate) fn finish(self) -> Vec<PhaseStats> {
        let finish = |phase: Phase| {
            let [least, sum, greatest] = phase.round_trips;
            let round_trip = sum.checked_div(phase.answers).map(|mean| [least, mean, greatest]);
            PhaseStats { duration: phase.last_ended - phase.first_sent, round_trip, ..phase.stats }
        };
        self.0.into_iter().map(finish).collect()
    }
}
