//! The calls that a shortcut serves: short messages over shared memory, on a VI
//! that has nothing in its way and nobody to tell.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use super::{Device, Slot};
use crate::descriptor::Place;
use crate::link::AnyLink;
use crate::memory::Memory;
use crate::poller::Poller;
use crate::protocol::Connection;
use crate::protocol::queue::Finished;
use crate::slab::Key;
use crate::{Side, unlikely_if};

/// Quick calls between two tries at opening the shortcut, so that those whom it cannot serve
/// hardly pay for it.
const CALLS_BETWEEN_TRIES: u32 = 16;

/// Where the shortcut leads. Only the handle slot knows whether it is open.
#[derive(Debug)]
pub(super) struct ShortcutTarget {
    slot: NonNull<Slot>,
    longest_send: u32,
    calls: u32,
}

// SAFETY: the pointer is into the device that holds it, and is followed only under its lock.
unsafe impl Send for ShortcutTarget {}

impl Default for ShortcutTarget {
    fn default() -> Self {
        Self { slot: NonNull::dangling(), longest_send: 0, calls: 0 }
    }
}

pub(crate) struct Shortcut<'a> {
    slot: &'a mut Slot,
    longest_send: u32,
    memory: &'a Memory,
    poller: &'a Poller,
}

impl Device {
    /// Counts a quick call, and says whether it is time to try the shortcut.
    #[inline(always)]
    pub fn is_due_a_shortcut(&mut self) -> bool {
        self.shortcut_target.calls = self.shortcut_target.calls.wrapping_add(1);
        self.shortcut_target.calls.is_multiple_of(CALLS_BETWEEN_TRIES)
    }

    /// Says for sends and for receives whether the shortcut may serve them.
    pub fn prepare_shortcut(&mut self, key: Key) -> [bool; 2] {
        let Some(slot) = self.vis.get_mut(key) else { return [false; 2] };
        let is_calm = self.holding.is_empty() && !self.host.outbox.has_news;
        let clear = slot.is_clear().map(|is_clear| is_clear && is_calm && !self.host.rules.lax);
        self.shortcut_target.longest_send = slot.vi.longest_direct_send(self.host.rules);
        self.shortcut_target.slot = NonNull::from(slot);
        clear
    }

    /// # Safety
    /// `prepare_shortcut` said yes for a side, and only this has used the device since.
    #[inline(always)]
    pub unsafe fn shortcut(&mut self) -> Shortcut<'_> {
        // SAFETY: nothing has moved, removed or borrowed the slot since it was chosen.
        let slot = unsafe { self.shortcut_target.slot.as_mut() };
        let shares_memory =
            matches!(slot.vi.connection, Some(Connection { link: AnyLink::Shm(_), .. }));
        // SAFETY: a clear VI has such a link, and no call through a shortcut ends a connection.
        unsafe { std::hint::assert_unchecked(shares_memory) };
        let (memory, poller) = (&self.host.memory, &*self.poller);
        Shortcut { slot, longest_send: self.shortcut_target.longest_send, memory, poller }
    }
}

impl Slot {
    fn is_clear(&self) -> [bool; 2] {
        [
            self.poll_state.is_active() && self.vi.may_send_unannounced(),
            !self.poll_state.is_armed() && self.vi.may_receive_directly(),
        ]
    }
}

impl Shortcut<'_> {
    /// `post`, unless there is more to do.
    #[inline(always)]
    pub fn post(self, side: Side, place: Place) -> Option<()> {
        debug_assert!(self.slot.is_clear()[side as usize]);
        match side {
            Side::Send => {
                unlikely_if(self.poller.sweep_due.load(Relaxed))?;
                self.slot.vi.send_directly(self.memory, place, self.longest_send)
            }
            Side::Receive => self.slot.vi.queue_receive(self.memory, place),
        }
    }

    /// What `done` would give, unless there is more to do.
    #[inline(always)]
    pub fn done(self, side: Side) -> Option<Option<Finished>> {
        debug_assert!(self.slot.is_clear()[side as usize]);
        match side {
            Side::Send => self.slot.vi.dequeue(side).map(Some),
            Side::Receive => {
                unlikely_if(self.poller.sweep_due.load(Relaxed))?;
                self.slot.poll_state.note_poll();
                self.slot.vi.take_directly(self.memory)
            }
        }
    }
}
