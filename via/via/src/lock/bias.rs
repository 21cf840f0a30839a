//! How the favoured thread enters, and how another takes its bias away. It is written against
//! [`Machine`], so that loom checks the code that runs.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};

pub(super) const THREAD_SLOTS: usize = 16;

pub(super) trait Atomic<T> {
    fn get(&self, order: Ordering) -> T;
    fn set(&self, value: T, order: Ordering);
}

pub(super) trait Machine {
    type Word: Atomic<usize>;
    type Flag: Atomic<bool>;

    /// Costs nothing, and acts as a full barrier only against `heavy_barrier`.
    fn light_barrier();
    fn heavy_barrier();
    fn pause(times_so_far: u32);
}

/// A thread is named by a multiple of `THREAD_SLOTS` that is not 0.
#[derive(Debug)]
pub(super) struct Bias<M: Machine> {
    /// The favoured thread, with its slot in the low bits, or 0.
    pub owner: M::Word,
    pub inside: [M::Flag; THREAD_SLOTS],
}

impl<M: Machine> Bias<M> {
    /// Lets `thread` in if it has the bias. It leaves by [`Self::leave`] with the flag.
    #[inline(always)]
    pub fn enter(&self, thread: usize) -> Option<&M::Flag> {
        let owner = self.owner.get(Relaxed);
        let flag = self.inside.get(owner ^ thread)?;
        // A set flag means that a signal handler has re-entered: better to block than to alias.
        if flag.get(Relaxed) {
            return None;
        }
        flag.set(true, Relaxed);
        M::light_barrier();
        if self.owner.get(Acquire) != owner {
            Self::leave(flag);
            return None;
        }
        Some(flag)
    }

    #[inline(always)]
    pub fn leave(flag: &M::Flag) {
        flag.set(false, Release);
    }

    /// The caller holds the mutex, and has withdrawn any earlier bias.
    pub fn grant(&self, thread: usize, slot: usize) {
        self.owner.set(thread | slot, Relaxed);
    }

    /// Returns once the favoured thread is out and stays out. The caller holds the mutex.
    pub fn withdraw(&self, thread: usize) {
        let owner = self.owner.get(Relaxed);
        if owner == 0 {
            return;
        }
        self.owner.set(0, SeqCst);
        if owner ^ thread >= THREAD_SLOTS {
            M::heavy_barrier();
        }
        let mut pauses = 0_u32;
        while self.inside[owner % THREAD_SLOTS].get(Acquire) {
            M::pause(pauses);
            pauses = pauses.saturating_add(1);
        }
    }
}

/// For the `AtomicUsize` and `AtomicBool` of std or of loom.
macro_rules! atomic {
    ($atomic:ty, $value:ty) => {
        impl $crate::lock::bias::Atomic<$value> for $atomic {
            #[inline(always)]
            fn get(&self, order: std::sync::atomic::Ordering) -> $value {
                self.load(order)
            }

            #[inline(always)]
            fn set(&self, value: $value, order: std::sync::atomic::Ordering) {
                self.store(value, order);
            }
        }
    };
}
atomic!(std::sync::atomic::AtomicUsize, usize);
atomic!(std::sync::atomic::AtomicBool, bool);

#[cfg(test)]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::atomic::{AtomicBool, AtomicUsize, fence};
    use loom::sync::{Arc, Mutex};

    use super::*;

    atomic!(AtomicUsize, usize);
    atomic!(AtomicBool, bool);

    /// `membarrier` promises that it and a compiler barrier act as two full barriers.
    struct Model<const HAS_MEMBARRIER: bool>;

    impl<const HAS_MEMBARRIER: bool> Machine for Model<HAS_MEMBARRIER> {
        type Word = AtomicUsize;
        type Flag = AtomicBool;

        fn light_barrier() {
            Self::heavy_barrier();
        }

        fn heavy_barrier() {
            if HAS_MEMBARRIER {
                fence(SeqCst);
            }
        }

        fn pause(_: u32) {
            loom::thread::yield_now();
        }
    }

    struct Counter<M: Machine> {
        bias: Bias<M>,
        mutex: Mutex<()>,
        count: UnsafeCell<u32>,
    }

    impl<M: Machine> Counter<M> {
        /// Each turn at the mutex earns the bias, so that it changes hands as often as it can.
        fn add_one(&self, slot: usize) {
            let thread = (slot + 1) * THREAD_SLOTS;
            // SAFETY: loom panics before a racing access.
            let add = || self.count.with_mut(|count| unsafe { *count += 1 });
            if let Some(flag) = self.bias.enter(thread) {
                add();
                return Bias::<M>::leave(flag);
            }
            let _held = self.mutex.lock().unwrap();
            self.bias.withdraw(thread);
            self.bias.grant(thread, slot);
            add();
        }
    }

    fn explore<const HAS_MEMBARRIER: bool>() {
        let mut explorer = loom::model::Builder::new();
        explorer.preemption_bound = Some(3);
        explorer.check(|| {
            let bias = Bias { owner: AtomicUsize::new(0), inside: Default::default() };
            let counter = Arc::new(Counter::<Model<HAS_MEMBARRIER>> {
                bias,
                mutex: Mutex::new(()),
                count: UnsafeCell::new(0),
            });
            counter.add_one(0);
            let shared = counter.clone();
            let other = loom::thread::spawn(move || (0..2).for_each(|_| shared.add_one(1)));
            (0..2).for_each(|_| counter.add_one(0));
            other.join().unwrap();
            // SAFETY: loom panics before a racing access.
            assert_eq!(counter.count.with(|count| unsafe { *count }), 5);
        });
    }

    #[test]
    fn loom_no_two_threads_are_inside_while_the_bias_changes_hands() {
        explore::<true>();
    }

    #[test]
    #[should_panic(expected = "Causality violation")]
    fn loom_finds_the_race_that_the_barrier_prevents() {
        explore::<false>();
    }
}
