//! Chooses what leaves next.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::clock::MILLISECOND;
use super::transactions::SentCopy;
use super::{Engine, GENERAL_LANE, Lane, SMP_LANE};
use crate::{Address, Failure};

/// A datagram to hand to the transport.
#[non_exhaustive]
pub struct Transmit<'a> {
    /// Where it goes.
    pub to: Address,
    /// Its bytes.
    pub mad: &'a [u8],
    /// How long a reply is still wanted; zero if this is itself a reply.
    pub timeout: Duration,
    /// Names it to [`Engine::handle_send_error`].
    pub id: u32,
}

/// Leaves the bytes out: they can hold keys.
impl fmt::Debug for Transmit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transmit")
            .field("to", &self.to)
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// Spaces requests evenly under a rate limit.
#[derive(Debug, Default)]
pub(super) struct Pacer {
    next_at: Option<Instant>,
    /// Set while something waits for the limit alone.
    pub(super) wake_at: Option<Instant>,
}

impl Pacer {
    /// Sleeps come in milliseconds, so this much unused allowance may be made up for.
    const BURST: Duration = Duration::from_millis(2);

    fn allows(&mut self, now: Instant, rate: NonZeroU32) -> bool {
        let due = self.next_at.unwrap_or(now);
        self.wake_at = (due > now).then_some(due);
        if due <= now {
            let earliest = now.checked_sub(Self::BURST).unwrap_or(now);
            self.next_at = Some(due.max(earliest) + Duration::from_secs(1) / rate.get());
        }
        due <= now
    }
}

impl<T> Engine<T> {
    /// The next datagram that the windows allow.
    pub fn poll_transmit(&mut self, now: Instant) -> Option<Transmit<'_>> {
        if let Some((to, mad)) = self.responses.pop_front() {
            let mad = self.responding.insert(mad);
            return Some(Transmit { to, mad, timeout: Duration::ZERO, id: 0 });
        }
        let (lane, is_resend) = if self.head_may_go(SMP_LANE, true) {
            (SMP_LANE, true)
        } else if self.head_may_go(SMP_LANE, false) {
            (SMP_LANE, false)
        } else if self.head_may_go(GENERAL_LANE, true) {
            (GENERAL_LANE, true)
        } else if self.head_may_go(GENERAL_LANE, false) {
            (GENERAL_LANE, false)
        } else {
            return None;
        };
        if self.config.max_rate.is_some_and(|rate| !self.pacer.allows(now, rate)) {
            return None;
        }
        let queues = &mut self.lanes[lane];
        let key = if is_resend { queues.resends.pop_front() } else { queues.fresh.pop_front() }?;
        if !is_resend || lane == SMP_LANE {
            queues.in_flight += 1;
            self.requests[key.slot].holds_lane = true;
        }
        self.send_copy(now, key.slot)
    }

    /// False if [`Self::poll_transmit`] would give nothing. It saves its caller a look at the clock.
    pub(crate) fn has_queued(&self) -> bool {
        let is_queued = |lane: &Lane| !lane.fresh.is_empty() || !lane.resends.is_empty();
        !self.responses.is_empty() || self.lanes.iter().any(is_queued)
    }

    /// The transport refused the [`Transmit`] with this `id`. Its request ends.
    pub fn handle_send_error(&mut self, now: Instant, id: u32, error: io::Error) {
        self.stats.send_failures += 1;
        if let Some(slot) = self.transactions.get(id).map(|copy| copy.slot) {
            self.transactions.settle(id);
            let now = self.clock.time(now);
            self.end(now, slot, Err(Failure::Transport(Arc::new(error))), None);
        }
    }

    #[inline(always)]
    fn head_may_go(&mut self, lane: usize, is_resend: bool) -> bool {
        loop {
            let queues = &self.lanes[lane];
            let queue = if is_resend { &queues.resends } else { &queues.fresh };
            let Some(&head) = queue.front() else { return false };
            if self.is_live(head) {
                return (is_resend && lane == GENERAL_LANE) || queues.in_flight < self.window(lane);
            }
            let queues = &mut self.lanes[lane];
            if is_resend { &mut queues.resends } else { &mut queues.fresh }.pop_front();
        }
    }

    fn send_copy(&mut self, now: Instant, slot: usize) -> Option<Transmit<'_>> {
        let sent = self.clock.time(now);
        let pending = &mut self.requests[slot];
        let live = pending.live.as_mut()?;
        let to = self.agents[pending.agent].redirect.as_deref().copied().unwrap_or(live.to);
        let copy = SentCopy { slot, to, sent, settled: false, previous: pending.last_copy };
        let id = self.transactions.open(copy);
        pending.last_copy = Some(id);
        live.mad.header_mut().set_transaction_id(id.into());
        live.attempts += 1;
        // This copy may be carried out, whatever became of the last.
        live.busy = if !live.is_once { live.busy } else { None };
        self.stats.sent += 1;
        self.stats.resent += u64::from(live.attempts > 1);

        self.start_timer(sent.nanos, slot);
        let live = self.requests[slot].live.as_ref()?;
        // The kernel drops a reply that comes after this, so it gets all the time that is left.
        let timeout = live.expires_at?.saturating_sub(sent.nanos).max(MILLISECOND);
        Some(Transmit { to, mad: &live.mad, timeout: Duration::from_nanos(timeout), id })
    }
}
