//! A mutex that costs its usual user no atomic read-modify-write.
//!
//! Such an instruction waits for every earlier store, and after a send that means waiting for a
//! cache line to come back from the peer's core. So a thread that takes the lock many times in a
//! row is given its *bias*: it then enters by setting a plain flag. Any other thread takes the
//! mutex, withdraws the bias, has the kernel run a barrier on every thread of the process, and
//! waits for the flag to clear. Without `membarrier` nobody is given the bias.
#![allow(unsafe_code)]

mod bias;

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

use self::bias::{Bias, Machine, THREAD_SLOTS};

/// Turns in a row that earn the bias: enough to repay the barrier that withdraws it.
const STREAK: u32 = 256;

/// Locks a mutex whose data stays consistent whatever panics.
pub(crate) fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
struct Linux;

impl Machine for Linux {
    type Word = AtomicUsize;
    type Flag = AtomicBool;

    #[inline(always)]
    fn light_barrier() {
        compiler_fence(SeqCst);
    }

    fn heavy_barrier() {
        // Going on without the barrier could let two threads in. The kernel refuses it only for
        // want of memory, which passes.
        while membarrier(MembarrierCommand::PrivateExpedited).is_err() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn pause(times_so_far: u32) {
        if times_so_far < 200 {
            std::hint::spin_loop();
        } else {
            std::thread::sleep(Duration::from_micros(20));
        }
    }
}

#[derive(Debug)]
struct Turns {
    last: usize,
    streak: u32,
    /// The thread that each of the bias's flags belongs to, for good: a thread that lost the bias
    /// may still be about to touch its flag.
    thread_slots: [usize; THREAD_SLOTS],
}

#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct BiasedLock<T> {
    bias: Bias<Linux>,
    value: UnsafeCell<T>,
    turns: Mutex<Turns>,
    /// Kept here so that a `Guard` fits in registers.
    held: UnsafeCell<Option<Held>>,
}

type Held = MutexGuard<'static, Turns>;

// SAFETY: the lock gives one thread at a time access to the value.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub(crate) struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    /// `None` if it holds the mutex.
    flag: Option<&'a AtomicBool>,
    /// It stays on its thread.
    value: PhantomData<*mut T>,
}

/// Differs among live threads, and is a multiple of `THREAD_SLOTS`.
#[inline]
fn this_thread() -> usize {
    let thread: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the x86-64 ELF ABI keeps the thread pointer at offset 0 of the FS segment.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) thread, options(nostack, pure, readonly));
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        // SAFETY: the call has no preconditions.
        thread = unsafe { libc::pthread_self() } as usize;
    }
    thread * THREAD_SLOTS
}

impl<T> BiasedLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            bias: Bias {
                owner: AtomicUsize::new(0),
                inside: [const { AtomicBool::new(false) }; THREAD_SLOTS],
            },
            value: UnsafeCell::new(value),
            turns: Mutex::new(Turns { last: 0, streak: 0, thread_slots: [0; THREAD_SLOTS] }),
            held: UnsafeCell::new(None),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.lock_if_favoured().unwrap_or_else(|| self.lock_otherwise())
    }

    #[cold]
    #[inline(never)]
    fn lock_otherwise(&self) -> Guard<'_, T> {
        self.guard(self.take_turn())
    }

    /// Locks only if that takes no call: for the thread that has the bias.
    #[inline(always)]
    pub fn lock_if_favoured(&self) -> Option<Guard<'_, T>> {
        let flag = self.bias.enter(this_thread())?;
        Some(Guard { lock: self, flag: Some(flag), value: PhantomData })
    }

    fn guard(&self, turns: MutexGuard<'_, Turns>) -> Guard<'_, T> {
        // SAFETY: `held` is used only by the mutex's holder, and is emptied when the guard, which
        // borrows `self`, is dropped.
        unsafe {
            *self.held.get() = Some(std::mem::transmute::<MutexGuard<'_, Turns>, Held>(turns))
        };
        Guard { lock: self, flag: None, value: PhantomData }
    }

    /// Locks without earning the bias, and gives it up if this thread has it.
    pub fn lock_plainly(&self) -> Guard<'_, T> {
        let mut turns = hold(&self.turns);
        self.bias.withdraw(this_thread());
        turns.streak = 0;
        self.guard(turns)
    }

    #[cold]
    fn take_turn(&self) -> MutexGuard<'_, Turns> {
        let me = this_thread();
        let mut turns = hold(&self.turns);
        self.bias.withdraw(me);
        turns.streak = if turns.last == me { turns.streak.saturating_add(1) } else { 0 };
        turns.last = me;
        if turns.streak == STREAK
            && let Some(slot) = turns.thread_slots.iter().position(|slot| *slot == me || *slot == 0)
            && barrier_is_ready()
        {
            turns.thread_slots[slot] = me;
            self.bias.grant(me, slot);
        }
        turns
    }

    #[cold]
    #[inline(never)]
    fn unlock(&self) {
        // SAFETY: the caller holds the mutex until the value taken is dropped.
        drop(unsafe { (*self.held.get()).take() });
    }
}

static BARRIER: AtomicBool = AtomicBool::new(false);

fn barrier_is_ready() -> bool {
    BARRIER.load(Acquire)
}

/// Registers for the barrier. That takes milliseconds once a process has several threads, so it
/// is done when a NIC is opened and not on the data path.
pub(crate) fn prepare() {
    let ready = membarrier(MembarrierCommand::RegisterPrivateExpedited)
        .and_then(|()| membarrier(MembarrierCommand::PrivateExpedited));
    BARRIER.store(ready.is_ok(), Release);
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard proves that no other thread is inside.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard proves that no other thread is inside.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.flag {
            Some(flag) => Bias::<Linux>::leave(flag),
            None => self.lock.unlock(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn a_thread_is_favoured_after_another_has_been() {
        prepare();
        let lock = BiasedLock::new(());
        let earn = || {
            assert!(lock.lock_if_favoured().is_none());
            for _ in 0..=STREAK {
                drop(lock.lock());
            }
            assert_eq!(lock.lock_if_favoured().is_some(), barrier_is_ready());
        };
        earn();
        std::thread::scope(|scope| drop(scope.spawn(earn)));
        earn();
    }

    #[test]
    fn no_update_is_lost_while_the_bias_changes_hands() {
        prepare();
        let lock = BiasedLock::new(0_u64);
        let step = |mut count: Guard<'_, u64>| *count = std::hint::black_box(*count) + 1;
        let stop = AtomicBool::new(false);
        let busy = || {
            let mut steps = 0;
            while !stop.load(Relaxed) {
                step(lock.lock());
                steps += 1;
            }
            steps
        };
        let steps = std::thread::scope(|scope| {
            let busy = scope.spawn(busy);
            for _ in 0..300 {
                while barrier_is_ready() && lock.bias.owner.load(Relaxed) == 0 {
                    std::thread::sleep(Duration::from_micros(10));
                }
                for _ in 0..2 * STREAK {
                    step(lock.lock());
                }
                step(lock.lock_plainly());
            }
            stop.store(true, Relaxed);
            busy.join().unwrap()
        });
        assert_eq!(*lock.lock(), steps + 300 * (2 * u64::from(STREAK) + 1));
    }
}
