//! Who moves each connection along: the program's own calls, or the helper thread.
//!
//! While the program polls a connection, its link is disarmed and the helper thread never takes
//! the lock. The helper only raises a flag at each tick, and the program's next call sweeps the
//! active connections and arms those that it has stopped polling. If a flag goes unanswered, the
//! helper arms them all. With nothing active the tick stops, and the process is wholly asleep.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Device, Slot};
use crate::descriptor::Place;
use crate::link::{Interest, Link};
use crate::poller::{TICK, Wakeup};
use crate::protocol::queue::Finished;
use crate::protocol::{Connection, EndedLink};
use crate::slab::Key;
use crate::{Result, Side};

/// A connection with no traffic for this long is left to its doorbell.
const QUIET: Duration = Duration::from_millis(10);
/// Sends in a row that go out at once, before the rest are gathered.
const PROMPT_SENDS: u32 = 2;
/// So many sends in a row are a stream, which a poll for room or for credit does not end.
const STREAM: u32 = 32;
/// Polls that must find traffic before a link that has needed the helper for RDMA is disarmed.
const POLLS_BEFORE_DISARMING: u32 = 64;

#[derive(Debug, Default)]
pub(super) struct PollState {
    /// Whether it is on each of the device's lists.
    active: bool,
    holding: bool,
    busy: bool,
    armed: bool,
    watched_for: Interest,
    /// Since the last sweep: polled by name, and polled through a completion queue.
    polled: bool,
    polled_by_cq: bool,
    quiet: bool,
    /// The traffic count, and the sweep that first saw it.
    traffic: u32,
    still_since: Option<Instant>,
    /// The first sweep after the link was last armed.
    armed_since: Option<Instant>,
    /// Sends since the last poll or, in a stream, since the last sweep.
    burst: u32,
    /// While above zero the link stays armed: the program seems to watch memory, not queues.
    polls_before_disarming: u32,
}

impl PollState {
    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.active
    }

    pub fn is_armed(&self) -> bool {
        self.armed
    }

    #[inline(always)]
    pub fn note_poll(&mut self) {
        self.polled = true;
    }

    #[inline(always)]
    fn end_burst(&mut self) {
        if self.burst < STREAM {
            self.burst = 0;
        }
    }
}

impl Slot {
    fn is_watched(&self) -> bool {
        self.vi.queues.sends.watched || self.vi.queues.receives.watched
    }

    fn counts(&self) -> (u32, u32) {
        self.vi.connection.as_ref().map_or((0, 0), |c| (c.traffic, c.remote_operations))
    }
}

impl Device {
    #[inline(always)]
    pub(super) fn finish_call(&mut self) {
        if self.poller.sweep_due.load(Relaxed) {
            self.sweep(Instant::now(), true);
        }
        self.settle();
    }

    /// Posts a send, and sees to it that what is unsent will go.
    #[inline(never)]
    pub(super) fn send(&mut self, key: Key, place: Place) -> Result<()> {
        let Some(Slot { vi, poll_state, .. }) = self.vis.get_mut(key) else { return Ok(()) };
        poll_state.burst = poll_state.burst.saturating_add(1);
        let mut posted = Ok(());
        if vi.send_express(&mut self.host, place).is_none() {
            posted = vi.post_send(&mut self.host, place);
        } else if (vi.is_holding() && poll_state.burst <= PROMPT_SENDS) || vi.has_sends_to_retire()
        {
            vi.transmit(&mut self.host);
        }
        let holds = vi.is_holding();
        if holds && !std::mem::replace(&mut poll_state.holding, true) {
            self.holding.push(key);
        }
        let waits = |it: &Connection| holds || it.wants_room() || it.has_more_to_send();
        let rearm = poll_state.armed && vi.connection.as_ref().is_some_and(waits);
        if !poll_state.active {
            self.enlist(key);
        }
        if rearm {
            self.arm(key);
        }
        posted.inspect_err(|_| self.settle())
    }

    /// Sends what has been held back: the program has stopped posting and started waiting.
    #[inline(never)]
    fn release_held(&mut self) {
        while let Some(key) = self.holding.pop() {
            let Some(slot) = self.vis.get_mut(key) else { continue };
            slot.poll_state.holding = false;
            slot.poll_state.end_burst();
            slot.vi.transmit(&mut self.host);
            if slot.poll_state.armed {
                self.arm(key);
            }
        }
    }

    #[inline(always)]
    pub(super) fn poll_queue(&mut self, key: Key, side: Side) -> Option<Finished> {
        if !self.holding.is_empty() {
            self.release_held();
        }
        let slot = self.vis.get_mut(key)?;
        slot.poll_state.polled = true;
        slot.poll_state.end_burst();
        let finished = if slot.poll_state.armed {
            self.poll_armed(key);
            self.vis.get_mut(key)?.vi.dequeue(side)
        } else {
            slot.vi.advance(&mut self.host);
            slot.vi.dequeue(side)
        };
        self.finish_call();
        finished
    }

    /// `done` for the receive queue, if it is the common case.
    #[inline(always)]
    pub fn receive_quickly(&mut self, key: Key) -> Option<Option<Finished>> {
        let Slot { vi, poll_state, .. } = self.vis.get_mut(key)?;
        if let Some(finished) = vi.dequeue(Side::Receive) {
            return Some(Some(finished));
        }
        if poll_state.armed || !self.holding.is_empty() || self.poller.sweep_due.load(Relaxed) {
            return None;
        }
        poll_state.polled = true;
        vi.receive_directly(&self.host.memory)
    }

    pub(super) fn poll_cq(&mut self, cq: Key) {
        if !self.holding.is_empty() {
            self.release_held();
        }
        for at in 0..self.active.len() {
            let key = self.active[at];
            let Some(slot) = self.vis.get_mut(key) else { continue };
            if !slot.vi.is_tied_to(cq) {
                continue;
            }
            slot.poll_state.polled_by_cq = true;
            slot.poll_state.end_burst();
            if !slot.poll_state.armed {
                slot.vi.advance(&mut self.host);
            } else if !slot.poll_state.quiet {
                self.poll_armed(key);
            }
        }
        self.finish_call();
    }

    /// Polls a link that is armed, and disarms it unless someone relies on the helper thread.
    #[inline(never)]
    fn poll_armed(&mut self, key: Key) {
        self.enlist(key);
        let Some(slot) = self.vis.get_mut(key) else { return };
        let cqs =
            [Side::Send, Side::Receive].map(|side| self.host.outbox.cqs.get(slot.vi.cq(side)?));
        let watched = slot.is_watched() || cqs.into_iter().flatten().any(|cq| cq.watched);
        let before = slot.counts();
        slot.vi.advance(&mut self.host);
        if !watched && slot.poll_state.polls_before_disarming == 0 {
            slot.poll_state.armed = false;
            if let Some(connection) = &mut slot.vi.connection {
                connection.link.disarm();
            }
            self.watch(key, None);
        } else if slot.counts() != before {
            slot.poll_state.polls_before_disarming =
                slot.poll_state.polls_before_disarming.saturating_sub(1);
            self.arm(key);
        }
    }

    pub(super) fn enlist(&mut self, key: Key) {
        let Some(slot) = self.vis.get_mut(key) else { return };
        if slot.vi.connection.is_some() && !std::mem::replace(&mut slot.poll_state.active, true) {
            slot.poll_state.still_since = None;
            slot.poll_state.quiet = false;
            self.active.push(key);
            self.update_tick();
        }
    }

    fn update_tick(&mut self) {
        let needed = !self.active.is_empty() || !self.lingering.is_empty();
        if std::mem::replace(&mut self.ticking, needed) != needed {
            self.poller.set_ticking(needed);
        }
    }

    /// Leaves a connection to the helper thread.
    pub(super) fn arm(&mut self, key: Key) {
        let Some(slot) = self.vis.get_mut(key) else { return };
        let Some(connection) = slot.vi.connection.as_mut() else { return };
        let wanted = Interest { data: connection.wants_data(), room: connection.wants_room() };
        let idle = connection.link.arm(wanted) && !connection.has_more_to_send();
        slot.poll_state.armed = true;
        slot.poll_state.armed_since = None;
        if !idle && !std::mem::replace(&mut slot.poll_state.busy, true) {
            if self.busy.is_empty() {
                self.poller.kick.set();
            }
            self.busy.push(key);
        }
        self.watch(key, Some(wanted));
    }

    fn watch(&mut self, key: Key, wanted: Option<Interest>) {
        let Some(slot) = self.vis.get_mut(key) else { return };
        let Some(Connection { link, .. }) = slot.vi.connection.as_ref() else { return };
        let new = link.watch(wanted);
        match self.poller.watch(link.fd(), key, slot.poll_state.watched_for, new) {
            Ok(()) => slot.poll_state.watched_for = new,
            // A connection that cannot wake anyone would hang its program.
            Err(_) => slot.vi.lose(&mut self.host),
        }
    }

    /// Arms every connection: the caller is about to sleep, or to rely on a handler.
    pub fn rest(&mut self) {
        self.release_held();
        for at in 0..self.active.len() {
            let key = self.active[at];
            if self.vis.get(key).is_some_and(|slot| !slot.poll_state.armed) {
                self.arm(key);
            }
        }
        self.settle();
    }

    /// Gives a connection a turn that the program did not ask for, and returns whether anything
    /// moved. With `unattended`, the program is known not to be polling it.
    pub(super) fn serve(&mut self, key: Key, unattended: bool) -> bool {
        let Some(slot) = self.vis.get_mut(key) else { return false };
        let before = slot.counts();
        slot.vi.advance(&mut self.host);
        let (traffic, remote_operations) = slot.counts();
        slot.poll_state.quiet &= traffic == before.0;
        if remote_operations != before.1
            && (unattended || slot.poll_state.polls_before_disarming > 0)
        {
            slot.poll_state.polls_before_disarming = POLLS_BEFORE_DISARMING;
        }
        let moved = traffic != before.0;
        if moved && slot.poll_state.armed {
            self.arm(key);
        }
        moved
    }

    /// The helper thread's whole job.
    pub fn help(&mut self, wakeup: &Wakeup) {
        for key in std::mem::take(&mut self.busy) {
            if let Some(slot) = self.vis.get_mut(key) {
                slot.poll_state.busy = false;
            }
            self.help_one(key, false);
        }
        for &key in &wakeup.links {
            self.help_one(key, true);
        }
        if wakeup.neglected {
            self.sweep(Instant::now(), false);
        }
        self.settle();
    }

    fn help_one(&mut self, key: Key, signalled: bool) {
        self.enlist(key);
        let Some(slot) = self.vis.get_mut(key) else { return };
        let Some(connection) = slot.vi.connection.as_mut() else { return };
        if signalled {
            connection.link.woken();
        }
        let armed = slot.poll_state.armed;
        let moved = self.serve(key, false);
        if !armed {
            self.watch(key, None);
        } else if !moved {
            self.arm(key);
        }
    }

    /// `attended` says that the program is making calls.
    #[cold]
    fn sweep(&mut self, now: Instant, attended: bool) {
        self.poller.sweep_due.store(false, Relaxed);
        self.release_held();
        let mut active = std::mem::take(&mut self.active);
        active.retain(|key| self.review(*key, now, attended));
        self.active = active;
        self.advance_lingering(now);
        self.update_tick();
    }

    /// Returns whether the connection stays active.
    fn review(&mut self, key: Key, now: Instant, attended: bool) -> bool {
        let Some(slot) = self.vis.get_mut(key) else { return false };
        let poll_state = &mut slot.poll_state;
        let polled =
            attended && (poll_state.polled || (poll_state.polled_by_cq && !poll_state.quiet));
        let armed = poll_state.armed;
        // A connection that is being polled is left alone: between two of its calls the program
        // may have no receive posted.
        if !polled || armed {
            self.serve(key, !polled && !armed);
        }
        if !polled && !armed {
            self.arm(key);
        }
        let Some(Slot { vi, poll_state, .. }) = self.vis.get_mut(key) else {
            return false;
        };
        let Some(connection) = vi.connection.as_mut() else { return false };
        poll_state.polled = false;
        poll_state.polled_by_cq = false;
        poll_state.burst = 0;
        if std::mem::replace(&mut poll_state.traffic, connection.traffic) != connection.traffic {
            poll_state.still_since = None;
        }
        let still_for = now.saturating_duration_since(*poll_state.still_since.get_or_insert(now));
        let stalled = connection.is_stalled();
        connection.stall_has_timed_out = stalled && still_for >= self.services.config.peer_timeout;
        poll_state.quiet = still_for >= QUIET;
        // An armed link needs one more look, well after any packet that raced with its arming.
        let armed_for = now.saturating_duration_since(*poll_state.armed_since.get_or_insert(now));
        poll_state.active = polled || stalled || !poll_state.quiet || armed_for < TICK / 2;
        poll_state.active
    }

    /// Takes over the link of a connection that has ended.
    pub(super) fn take_ended_link(&mut self, key: Key, ended: EndedLink) {
        if let Some(slot) = self.vis.get_mut(key) {
            let watched_for = std::mem::take(&mut slot.poll_state).watched_for;
            // If this fails the descriptor was not being watched.
            let _ = self.poller.watch(ended.link.fd(), key, watched_for, Interest::default());
        }
        self.active.retain(|active| *active != key);
        self.linger(key, ended);
        self.update_tick();
    }
}
