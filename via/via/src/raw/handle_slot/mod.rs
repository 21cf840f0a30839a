//! A NIC handle's place in the table: its lock, and a shortcut to one of its VIs.
//!
//! Most of a short message's cost is in finding the VI and seeing that nothing is in its way. A
//! shortcut remembers both. Every other way to the device closes it, so while it is open only the
//! calls that take it have changed anything, and they keep what it remembers true.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::RawNic;
use crate::device::{Device, Shortcut};
use crate::lock::{BiasedLock, Guard};
use crate::slab::Key;
use crate::{Side, unlikely_if};

type DeviceGuard<'a> = Guard<'a, Option<Box<Device>>>;

pub(super) struct HandleSlot {
    /// The VI that the shortcut leads to, for each side, or zero. Written only under the lock.
    leads_to: [AtomicU64; 2],
    lock: BiasedLock<Option<Box<Device>>>,
}

/// Never zero. It equals the VI's handle in C, so the compiler compares that as it comes.
#[inline(always)]
fn name(nic: RawNic, vi: Key) -> u64 {
    1 << 62 | u64::from(nic.0) << 32 | u64::from(vi)
}

impl HandleSlot {
    pub const fn new() -> Self {
        Self { leads_to: [const { AtomicU64::new(0) }; 2], lock: BiasedLock::new(None) }
    }

    #[inline(always)]
    fn close_shortcut<'a>(&self, guard: DeviceGuard<'a>) -> DeviceGuard<'a> {
        for name in &self.leads_to {
            name.store(0, Relaxed);
        }
        guard
    }

    #[inline(always)]
    pub fn lock(&self) -> DeviceGuard<'_> {
        self.close_shortcut(self.lock.lock())
    }

    pub fn lock_plainly(&self) -> DeviceGuard<'_> {
        self.close_shortcut(self.lock.lock_plainly())
    }

    #[inline(always)]
    pub fn lock_if_favoured(&self) -> Option<DeviceGuard<'_>> {
        self.lock.lock_if_favoured().map(|guard| self.close_shortcut(guard))
    }

    /// Opens the shortcut for each side of the VI that has nothing in its way.
    #[cold]
    #[inline(never)]
    pub fn open_shortcut(&self, mut guard: DeviceGuard<'_>, vi: Key) {
        let Some(device) = guard.as_deref_mut() else { return };
        let name = name(RawNic(device.id), vi);
        for (leads_to, is_clear) in self.leads_to.iter().zip(device.prepare_shortcut(vi)) {
            leads_to.store(if is_clear { name } else { 0 }, Relaxed);
        }
    }

    /// Acts through the shortcut, if it is open for this side of this VI.
    #[inline(always)]
    pub fn by_shortcut<T>(
        &self,
        (nic, vi, side): (RawNic, Key, Side),
        action: impl FnOnce(Shortcut<'_>) -> Option<T>,
    ) -> Option<T> {
        let is_closed = || self.leads_to[side as usize].load(Relaxed) != name(nic, vi);
        // The first look spares other calls the lock. The second is the one that counts.
        unlikely_if(is_closed())?;
        let mut guard = self.lock.lock_if_favoured()?;
        unlikely_if(is_closed())?;
        // SAFETY: opening it set its target, and any other use of the device would have
        // closed it.
        action(unsafe { guard.as_deref_mut()?.shortcut() })
    }
}

#[cfg(test)]
mod tests;
