//! Posting and dequeuing. Each has three ways: by the shortcut, quickly, and in general. A way that
//! does not serve does nothing, and leaves the call for the next.

use super::{Finished, Key, RawNic};
use crate::descriptor::Place;
use crate::device::Device;
use crate::{Result, Side};

impl RawNic {
    /// Posts a descriptor.
    ///
    /// # Safety
    /// Until it is dequeued, the descriptor and the memory that it names are the provider's.
    #[inline(always)]
    pub unsafe fn post(self, vi: Key, side: Side, address: u64, handle: Key) -> Result<()> {
        let place = Place { address, handle };
        self.with(
            #[inline(always)]
            move |device| match side {
                Side::Send => device.post_send(vi, place),
                Side::Receive => device.post_receive(vi, place),
            },
        )
    }

    /// `carries` says that the action may move a message, and so counts towards a shortcut.
    #[inline(always)]
    pub(super) fn quickly<T>(
        self,
        vi: Key,
        carries: bool,
        action: impl FnOnce(&mut Device) -> Option<T>,
    ) -> Option<T> {
        let mut guard = self.handle_slot().lock_if_favoured()?;
        let device = guard.as_deref_mut().filter(|device| device.id == self.0)?;
        let outcome = action(device)?;
        if carries && device.is_due_a_shortcut() {
            self.handle_slot().open_shortcut(guard, vi);
        }
        Some(outcome)
    }

    /// `post`, if the shortcut serves. Otherwise it does nothing, and returns false.
    ///
    /// # Safety
    /// As for `post`.
    #[inline(always)]
    pub unsafe fn post_by_shortcut(self, vi: Key, side: Side, address: u64, handle: Key) -> bool {
        let posted = self.handle_slot().by_shortcut(
            (self, vi, side),
            #[inline(always)]
            move |shortcut| shortcut.post(side, Place { address, handle }),
        );
        posted.is_some()
    }

    /// What `done` would give, if the shortcut serves.
    #[inline(always)]
    pub fn done_by_shortcut(self, vi: Key, side: Side) -> Option<Option<Finished>> {
        self.handle_slot().by_shortcut(
            (self, vi, side),
            #[inline(always)]
            move |shortcut| shortcut.done(side),
        )
    }

    /// `post`, if it is the common case. Otherwise it does nothing, and returns false.
    ///
    /// # Safety
    /// As for `post`.
    #[inline(always)]
    pub unsafe fn post_quickly(self, vi: Key, side: Side, address: u64, handle: Key) -> bool {
        let place = Place { address, handle };
        let posted = self.quickly(
            vi,
            side == Side::Send,
            #[inline(always)]
            move |device| match side {
                Side::Send => device.post_send_quickly(vi, place),
                Side::Receive => device.post_receive_quickly(vi, place),
            },
        );
        posted.is_some()
    }

    /// What `done` would give, if it is the common case.
    #[inline(always)]
    pub fn done_quickly(self, vi: Key, side: Side) -> Option<Option<Finished>> {
        self.quickly(
            vi,
            side == Side::Receive,
            #[inline(always)]
            move |device| device.done_quickly(vi, side),
        )
    }

    /// What `done` would give, if a descriptor has finished already.
    #[inline(always)]
    pub fn take_finished(self, vi: Key, side: Side) -> Option<Finished> {
        self.quickly(vi, false, |device| device.take_finished(vi, side))
    }

    /// What `cq_done` would give, if the queue has an entry already.
    #[inline(always)]
    pub fn take_entry(self, cq: Key) -> Option<(Key, Side)> {
        self.quickly(cq, false, |device| device.take_entry(cq))
    }

    /// `post`, by the quickest way that serves.
    ///
    /// # Safety
    /// As for `post`.
    pub(crate) unsafe fn post_somehow(
        self,
        vi: Key,
        side: Side,
        address: u64,
        handle: Key,
    ) -> Result<()> {
        // SAFETY: the caller makes the same promise.
        unsafe {
            let posted = self.post_by_shortcut(vi, side, address, handle)
                || self.post_quickly(vi, side, address, handle);
            if posted { Ok(()) } else { self.post(vi, side, address, handle) }
        }
    }

    /// `done`, by the quickest way that serves.
    pub(crate) fn done_somehow(self, vi: Key, side: Side) -> Result<Option<Finished>> {
        let quick = self.done_by_shortcut(vi, side).or_else(|| self.done_quickly(vi, side));
        quick.map_or_else(|| self.done(vi, side), Ok)
    }

    /// Dequeues the head descriptor if it has finished.
    #[inline(always)]
    pub fn done(self, vi: Key, side: Side) -> Result<Option<Finished>> {
        self.with(
            #[inline(always)]
            move |device| device.done(vi, side),
        )
    }

    /// Takes an entry from a completion queue if it has one.
    #[inline(always)]
    pub fn cq_done(self, cq: Key) -> Result<Option<(Key, Side)>> {
        self.with(|device| device.cq_done(cq))
    }
}
