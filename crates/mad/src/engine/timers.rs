//! Deadlines: when a request is overdue, when it is resent, and when it is given up.

use std::time::{Duration, Instant};

use slab::Slab;

use super::clock::{MILLISECOND, Nanos, Time, nanos};
use super::deadlines::Deadline;
use super::transactions::SentCopy;
use super::{Engine, GENERAL_LANE, Key, Pending, SMP_LANE};
use crate::{Failure, Timing};

/// The least time before a request counts as overdue, or is resent whatever the settings say.
const TICK: Nanos = MILLISECOND;
const MAX_BUDGET: Nanos = 3_600_000 * MILLISECOND;
/// Up to one part in so many is added to a wait, so that requests lost together are not resent together.
const JITTER_PARTS: u64 = 8;
/// After so many answers with no loss among them, a lane counts as reliable again.
const LOSS_MEMORY: u16 = 256;

/// A lane's [`Timing`], made sane.
#[derive(Debug, Clone, Copy)]
pub(super) struct Waits {
    least: Nanos,
    /// The least wait of an SMP while there is no sign of loss. A switch's processor can be busy for
    /// many times its usual round trip, and a copy would only lengthen its queue.
    pub(super) cautious: Nanos,
    budget: Nanos,
    is_fixed: bool,
}

impl Waits {
    pub(super) fn new(timing: Timing) -> Self {
        let sane = |time: Duration| nanos(time).clamp(TICK, MAX_BUDGET);
        Self {
            least: sane(timing.min_wait),
            cautious: sane(timing.min_wait.max(timing.budget / 4)),
            budget: sane(timing.budget),
            is_fixed: timing.is_fixed,
        }
    }
}

fn still_counts<T>(requests: &Slab<Pending<T>>, &(at, key): &Deadline) -> bool {
    requests.get(key.slot).is_some_and(|it| it.serial == key.serial && it.timer == Some(at))
}

impl<T> Engine<T> {
    /// When [`Self::handle_timeout`] should be called next.
    pub fn poll_timeout(&mut self) -> Option<Instant> {
        let first = self.deadlines.first(|it| still_counts(&self.requests, it));
        self.wake_at(first.map(|(at, _)| at))
    }

    /// Cheaper than [`Self::poll_timeout`], and perhaps earlier.
    pub(crate) fn earliest_timeout(&self) -> Option<Instant> {
        self.wake_at(self.deadlines.lower_bound())
    }

    fn wake_at(&self, deadline: Option<Nanos>) -> Option<Instant> {
        deadline.and_then(|at| self.clock.instant(at)).into_iter().chain(self.pacer.wake_at).min()
    }

    /// Acts on every deadline up to `now`. Hand over all waiting datagrams first, so that a pause
    /// of this program is not taken for silence.
    pub fn handle_timeout(&mut self, now: Instant) {
        self.pacer.wake_at.take_if(|at| *at <= now);
        let now = self.clock.time(now);
        while let Some(key) =
            self.deadlines.pop_due(now.nanos, |it| still_counts(&self.requests, it))
        {
            self.requests[key.slot].timer = None;
            self.fire(now, key);
        }
    }

    /// How long replies may be left to gather. With many in flight, one wake-up then serves a
    /// dozen; a tenth of the round trip costs little, and a much shorter sleep cannot be had.
    pub(crate) fn affordable_pause(&self) -> Duration {
        let lane = &self.lanes[GENERAL_LANE];
        let pause =
            Duration::from_nanos(lane.round_trip.mean() / 10).min(Duration::from_micros(100));
        if lane.in_flight >= 64 && pause >= Duration::from_micros(50) {
            pause
        } else {
            Duration::ZERO
        }
    }

    /// Learns from the answer to copy `id`. An agent serves in order, so a copy that a later one has
    /// overtaken was lost; and if a later one is still under way, it was sent too soon.
    #[inline]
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

    fn fire(&mut self, time: Time, key: Key) {
        let now = time.nanos;
        let pending = &self.requests[key.slot];
        let Some(live) = &pending.live else { return self.release(key.slot) };
        let expires_at = live.expires_at.unwrap_or(now);
        let resend_at = live.resend_at.unwrap_or(expires_at);
        if now >= expires_at {
            let failure = live.busy.map_or(Failure::Timeout, Failure::Status);
            self.stats.timeouts += u64::from(live.busy.is_none());
            // The agent that redirected us may be well although its stand-in is not.
            self.agents[pending.agent].redirect = None;
            return self.end(time, key.slot, Err(failure), None);
        }
        let last_copy = pending.last_copy.and_then(|id| self.transactions.get(id));
        let (sent_at, is_awaited) =
            last_copy.map_or((now, false), |copy| (copy.sent.nanos, !copy.settled));
        if now >= resend_at && live.is_once && live.busy.is_none() {
            self.leave_lane(key.slot);
            return self.set_timer(key.slot, expires_at);
        }
        if now >= resend_at {
            // Many routes lead to one switch, so its queue shows only in the lane as a whole. While
            // slow answers keep coming, this SMP is likely in that queue, and a copy would lengthen it.
            let slowest = self.lanes[SMP_LANE].slowest_of_late(now);
            let due = sent_at + 2 * slowest + slowest / JITTER_PARTS;
            if pending.lane == SMP_LANE && is_awaited && due > now && !self.config.smp.is_fixed {
                return self.set_timer(key.slot, due.min(expires_at));
            }
            return self.queue_resend(key);
        }
        // A late request that younger ones have overtaken is in no queue that the window protects.
        // While none has, the whole fabric may be slow, and more requests would make it worse.
        let mut next = resend_at.min(expires_at);
        if self.lanes[pending.lane].answered_up_to >= Some(sent_at) {
            self.leave_lane(key.slot);
        } else if pending.holds_lane {
            next = next.min(now + now.saturating_sub(sent_at).max(1));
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
    #[inline]
    pub(super) fn start_timer(&mut self, now: Nanos, slot: usize) {
        let (waits, expected) = self.timing(slot);
        let pending = &mut self.requests[slot];
        let Some(live) = &mut pending.live else { return };
        let expires_at = *live.expires_at.get_or_insert(now + waits.budget);

        let mut wait = waits.least;
        if !waits.is_fixed {
            // However slow the agent has been, there is time for a second copy.
            wait = wait.max(expected.min(waits.budget / 2));
            let unanswered = live.attempts.saturating_sub(1 + u32::from(live.redirects)).min(32);
            for _ in 0..unanswered {
                wait += wait / 2;
            }
            wait += (wait / JITTER_PARTS / 256) * u64::from(self.jitter.u8(..));
        }
        let resend_at = now + wait;
        live.resend_at = Some(resend_at);

        let mut next = resend_at.min(expires_at);
        if pending.lane == GENERAL_LANE && pending.holds_lane {
            next = next.min(now + expected.max(TICK));
        }
        self.set_timer(slot, next);
    }

    /// Keeps an ended request in its windows for as long as its last copy may still be answered.
    pub(super) fn linger(&mut self, now: Nanos, slot: usize) {
        let (waits, expected) = self.timing(slot);
        if self.requests[slot].lane == GENERAL_LANE {
            self.leave_lane(slot);
        }
        self.set_timer(slot, now + expected.max(waits.least).min(waits.budget));
    }

    /// The settings for a request, and how long its agent may take.
    #[inline]
    fn timing(&self, slot: usize) -> (Waits, Nanos) {
        let pending = &self.requests[slot];
        let (lane, mut waits) = (&self.lanes[pending.lane], self.waits[pending.lane]);
        if pending.lane == SMP_LANE && lane.loss_memory == 0 && !waits.is_fixed {
            waits.least = waits.cautious;
        }
        (waits, self.agents[pending.agent].round_trip.or(lane.round_trip).timeout())
    }

    #[inline]
    fn set_timer(&mut self, slot: usize, at: Nanos) {
        let pending = &mut self.requests[slot];
        pending.timer = Some(at);
        self.deadlines.push((at, Key { serial: pending.serial, slot }));
    }
}
