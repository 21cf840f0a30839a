//! Blocking waits and one-shot handlers.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Finished, Key, Notice, RawNic};
use crate::device::{Callback, Device, Signal, Watcher};
use crate::protocol::queue::Target;
use crate::setup::deadline_after;
use crate::{Attributes, Error, ErrorKind, Result, Side};

/// How long a wait polls with nothing moving before it sleeps: about what sleeping costs.
const SPIN: Duration = Duration::from_micros(50);
/// Two sides that have both slept can take longer than that to answer each other, and would go on
/// sleeping at every message. So after some sleeps a thread polls long enough for its peer to wake.
const LONG_SPIN: Duration = Duration::from_micros(400);
const SLEEPS_PER_LONG_SPIN: u32 = 8;
const POLLS_PER_CLOCK_READ: u32 = 8;

thread_local!(static SLEEPS: Cell<u32> = const { Cell::new(1) });

fn spin() -> Duration {
    if SLEEPS.get().is_multiple_of(SLEEPS_PER_LONG_SPIN) { LONG_SPIN } else { SPIN }
}

impl RawNic {
    fn block<T>(
        self,
        target: Target,
        timeout: Option<Duration>,
        look: impl Fn(&mut Device) -> Result<Option<T>>,
    ) -> Result<T> {
        let timed_out = || Error::new(ErrorKind::Timeout, "nothing finished in time");
        if let Some(found) = self.with(&look)? {
            return Ok(found);
        }
        if timeout == Some(Duration::ZERO) {
            return Err(timed_out());
        }
        let deadline = deadline_after(timeout);
        let mut spin_until = Instant::now() + spin();
        let mut traffic = None;
        loop {
            for _ in 0..POLLS_PER_CLOCK_READ {
                if let Some(found) = self.with(&look)? {
                    return Ok(found);
                }
            }
            let count = self.with(|device| Ok(device.traffic(target)))?;
            let moved = traffic.replace(count).is_some_and(|before| before != count);
            let now = Instant::now();
            if deadline.is_some_and(|deadline| now >= deadline) {
                return Err(timed_out());
            }
            if moved {
                spin_until = now + spin();
            } else if now >= spin_until {
                if let Some(found) = self.sleep(target, deadline, &look)? {
                    return Ok(found);
                }
                spin_until = Instant::now() + spin();
            }
        }
    }

    fn sleep<T>(
        self,
        target: Target,
        deadline: Option<Instant>,
        look: impl Fn(&mut Device) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let signal = Arc::new(Signal::default());
        let found = self.with_plainly(|device| {
            let found = look(device);
            if matches!(found, Ok(None)) {
                device.add_watcher(target, Watcher::Thread(signal.clone()));
            }
            found
        })??;
        if found.is_none() {
            SLEEPS.set(SLEEPS.get().wrapping_add(1));
            signal.wait(deadline);
            self.with_plainly(|device| device.remove_thread(target, &signal))?;
        }
        Ok(found)
    }

    /// Dequeues the head descriptor when it finishes. `None` waits for ever.
    pub fn wait(self, vi: Key, side: Side, timeout: Option<Duration>) -> Result<Finished> {
        let look_quickly = || {
            self.quickly(vi, side == Side::Receive, |device| {
                device.check_untied(vi, side).ok()?;
                device.done_quickly(vi, side)
            })
        };
        if let Some(Some(finished)) = self.done_by_shortcut(vi, side).or_else(look_quickly) {
            return Ok(finished);
        }
        self.block(Target::Queue(vi, side), timeout, |device| {
            device.check_untied(vi, side)?;
            let quick = if side == Side::Receive { device.receive_quickly(vi) } else { None };
            quick.map_or_else(|| device.done(vi, side), Ok)
        })
    }

    /// Takes an entry from a completion queue when it has one.
    pub fn cq_wait(self, cq: Key, timeout: Option<Duration>) -> Result<(Key, Side)> {
        self.block(Target::Cq(cq), timeout, |device| device.cq_done(cq))
    }

    /// The outcome of a peer request, when it has one.
    pub fn wait_pairing(self, vi: Key) -> Result<Attributes> {
        self.block(Target::Pairing(vi), None, |device| device.pairing(vi))
    }

    /// Has the next finished descriptor dequeued and given to a handler.
    pub fn notify(
        self,
        vi: Key,
        side: Side,
        to: impl FnOnce(Notice) + Send + 'static,
    ) -> Result<()> {
        self.add_handler(Target::Queue(vi, side), Box::new(to))
    }

    /// Has the next entry of a completion queue given to a handler.
    pub fn cq_notify(self, cq: Key, to: impl FnOnce(Notice) + Send + 'static) -> Result<()> {
        self.add_handler(Target::Cq(cq), Box::new(to))
    }

    fn add_handler(self, target: Target, handler: Callback) -> Result<()> {
        // Borrowed, so that a refused handler is dropped after the lock is released.
        let mut handler = Some(Watcher::Handler(handler));
        self.with_plainly(|device| {
            device.check_notifiable(target)?;
            if let Some(handler) = handler.take() {
                device.add_watcher(target, handler);
            }
            Ok(())
        })?
    }
}
