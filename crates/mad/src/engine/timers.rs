//! Deadlines: when a request is overdue, when it is resent, and when it is given up.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use super::transactions::SentCopy;
use super::{Engine, GENERAL_LANE, Key, SMP_LANE};
use crate::{Failure, Timing};

/// Entries are not removed when a request ends or its timer moves; they are skipped at the top.
pub(super) type Timers = BinaryHeap<Reverse<(Instant, Key)>>;

/// The least time before a request counts as overdue, or is resent whatever the settings say.
const TICK: Duration = Duration::from_millis(1);
const MAX_BUDGET: Duration = Duration::from_secs(3600);
const BACKOFF: f64 = 1.5;
/// Up to this share is added to a wait, so that requests lost together are not resent together.
const JITTER: f64 = 0.125;
/// After so many answers with no loss among them, a lane counts as reliable again.
const LOSS_MEMORY: u16 = 256;

/// The least wait of an SMP while there is no sign of loss. A switch's processor can be busy for
/// many times its usual round trip, and a copy would only lengthen its queue.
pub(super) fn cautious_wait(timing: Timing) -> Duration {
    timing.min_wait.max(timing.budget / 4)
}

/// Like `Duration::mul_f64`, whose exact rounding is slow and not needed.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // It saturates.
fn scaled(time: Duration, factor: f64) -> Duration {
    Duration::from_nanos((time.as_secs_f64() * factor * 1e9) as u64)
}

impl<T> Engine<T> {
    /// When [`Self::handle_timeout`] should be called next.
    pub fn poll_timeout(&mut self) -> Option<Instant> {
        let timer = self.first_timer().map(|(at, _)| at);
        timer.into_iter().chain(self.pacer.wake_at).min()
    }

    /// Acts on every deadline up to `now`. Hand over all waiting datagrams first, so that a pause
    /// of this program is not taken for silence.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.pacer.wake_at.take_if(|at| *at <= now);
        while let Some((_, key)) = self.first_timer().filter(|(at, _)| *at <= now) {
            self.timers.pop();
            self.requests[key.slot].timer = None;
            self.fire(now, key);
        }
    }

    /// How long replies may be left to gather. With many in flight, one wake-up then serves a
    /// dozen; a tenth of the round trip costs little, and a much shorter sleep cannot be had.
    pub(crate) fn affordable_pause(&self) -> Duration {
        let lane = &self.lanes[GENERAL_LANE];
        let pause = (lane.round_trip.mean() / 10).min(Duration::from_micros(100));
        if lane.in_flight >= 64 && pause >= Duration::from_micros(50) {
            pause
        } else {
            Duration::ZERO
        }
    }

    /// Learns from the answer to copy `id`. An agent serves in order, so a copy that a later one has
    /// overtaken was lost; and if a later one is still under way, it was sent too soon.
    pub(super) fn note_loss(&mut self, id: u32, copy: &SentCopy) {
        let pending = &self.requests[copy.slot];
        let previous = copy.previous.and_then(|previous| self.transactions.get(previous));
        let lane = &mut self.lanes[pending.lane];
        lane.loss_memory = if pending.last_copy != Some(id) {
            0
        } else if previous.is_some_and(|previous| !previous.settled) {
            LOSS_MEMORY
        } else {
            lane.loss_memory.saturating_sub(1)
        };
    }

    fn first_timer(&mut self) -> Option<(Instant, Key)> {
        while let Some(&Reverse((at, key))) = self.timers.peek() {
            let pending = self.requests.get(key.slot);
            if pending
                .is_some_and(|pending| pending.serial == key.serial && pending.timer == Some(at))
            {
                return Some((at, key));
            }
            self.timers.pop();
        }
        None
    }

    fn fire(&mut self, now: Instant, key: Key) {
        let pending = &self.requests[key.slot];
        let Some(live) = &pending.live else { return self.release(key.slot) };
        let expires_at = live.expires_at.unwrap_or(now);
        let resend_at = live.resend_at.unwrap_or(expires_at);
        if now >= expires_at {
            let failure = live.busy.map_or(Failure::Timeout, Failure::Status);
            self.stats.timeouts += u64::from(live.busy.is_none());
            // The agent that redirected us may be well although its stand-in is not.
            self.agents[pending.agent].redirect = None;
            return self.end(now, key.slot, Err(failure), None);
        }
        let last_copy = pending.last_copy.and_then(|id| self.transactions.get(id));
        let (sent_at, is_awaited) =
            last_copy.map_or((now, false), |copy| (copy.sent_at, !copy.settled));
        if now >= resend_at && live.is_once && live.busy.is_none() {
            self.leave_lane(key.slot);
            return self.set_timer(key.slot, expires_at);
        }
        if now >= resend_at {
            // Many routes lead to one switch, so its queue shows only in the lane as a whole. While
            // slow answers keep coming, this SMP is likely in that queue, and a copy would lengthen it.
            let due = sent_at + self.lanes[SMP_LANE].slowest_of_late(now).mul_f64(2.0 + JITTER);
            if pending.lane == SMP_LANE && is_awaited && due > now && !self.config.smp.is_fixed {
                return self.set_timer(key.slot, due.min(expires_at));
            }
            return self.queue_resend(key);
        }
        // A late request that younger ones have overtaken is in no queue that the window protects.
        // While none has, the whole fabric may be slow, and more requests would make it worse.
        let mut next = resend_at.min(expires_at);
        if self.lanes[pending.lane].answered_up_to.is_some_and(|up_to| up_to >= sent_at) {
            self.leave_lane(key.slot);
        } else if pending.holds_lane {
            next = next.min(now + (now - sent_at));
        }
        self.set_timer(key.slot, next);
    }

    /// Gives up waiting for the latest copy, and sends another as soon as the windows allow.
    pub(super) fn queue_resend(&mut self, key: Key) {
        self.leave_lane(key.slot);
        let pending = &mut self.requests[key.slot];
        let Some(live) = &mut pending.live else { return };
        if let (Some(_), Some(expires_at)) = (live.resend_at.take(), live.expires_at) {
            self.lanes[pending.lane].resends.push_back(key);
            self.set_timer(key.slot, expires_at);
        }
    }

    /// Times the copy that is about to leave.
    pub(super) fn start_timer(&mut self, now: Instant, slot: usize) {
        let (timing, expected) = self.timing(slot);
        let pending = &mut self.requests[slot];
        let Some(live) = &mut pending.live else { return };
        let expires_at = *live.expires_at.get_or_insert(now + timing.budget);

        let unanswered = live.attempts.saturating_sub(1 + u32::from(live.redirects)).min(32);
        let growth = BACKOFF.powi(unanswered.cast_signed()) * (1.0 + JITTER * self.jitter.f64());
        // However slow the agent has been, there is time for a second copy.
        let wait = expected.min(timing.budget / 2).max(timing.min_wait);
        let wait = if timing.is_fixed { timing.min_wait } else { scaled(wait, growth) };
        let resend_at = now + wait;
        live.resend_at = Some(resend_at);

        let mut next = resend_at.min(expires_at);
        if pending.lane == GENERAL_LANE && pending.holds_lane {
            next = next.min(now + expected.max(TICK));
        }
        self.set_timer(slot, next);
    }

    /// Keeps an ended request in its windows for as long as its last copy may still be answered.
    pub(super) fn linger(&mut self, now: Instant, slot: usize) {
        let (timing, expected) = self.timing(slot);
        if self.requests[slot].lane == GENERAL_LANE {
            self.leave_lane(slot);
        }
        self.set_timer(slot, now + expected.max(timing.min_wait).min(timing.budget));
    }

    /// The settings for a request, made sane, and how long its agent may take.
    fn timing(&self, slot: usize) -> (Timing, Duration) {
        let pending = &self.requests[slot];
        let mut timing =
            if pending.lane == SMP_LANE { self.config.smp } else { self.config.general };
        if pending.lane == SMP_LANE && self.lanes[SMP_LANE].loss_memory == 0 && !timing.is_fixed {
            timing.min_wait = cautious_wait(timing);
        }
        let round_trip =
            self.agents[pending.agent].round_trip.or(self.lanes[pending.lane].round_trip);
        let sane = |time: Duration| time.clamp(TICK, MAX_BUDGET);
        (
            Timing { min_wait: sane(timing.min_wait), budget: sane(timing.budget), ..timing },
            round_trip.timeout(),
        )
    }

    fn set_timer(&mut self, slot: usize, at: Instant) {
        let pending = &mut self.requests[slot];
        pending.timer = Some(at);
        self.timers.push(Reverse((at, Key { serial: pending.serial, slot })));
    }
}
