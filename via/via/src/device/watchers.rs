//! Threads and handlers that wait for something, and telling them when it comes.
//!
//! The program's closures are neither called nor dropped here, under the lock: either could call
//! back into the provider. They go to the callback thread as jobs.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

use super::{Device, FaultHandler};
use crate::lock::hold;
use crate::protocol::queue::{Finished, Target};
use crate::slab::Key;
use crate::{Error, ErrorKind, Fault, Result, Side};

pub(crate) type Job = Box<dyn FnOnce() + Send>;
pub(crate) type Callback = Box<dyn FnOnce(Notice) + Send>;

/// What a handler is called with.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// From a work queue.
    Descriptor(Finished),
    /// From a completion queue: a VI and one of its queues.
    Entry(Key, Side),
}

/// Wakes one thread once.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    fn raise(&self) {
        *hold(&self.raised) = true;
        self.changed.notify_one();
    }

    pub fn wait(&self, deadline: Option<Instant>) {
        let (raised, unraised) = (hold(&self.raised), |raised: &mut bool| !*raised);
        match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
            Some(left) => drop(self.changed.wait_timeout_while(raised, left, unraised)),
            None => {
                drop(
                    self.changed
                        .wait_while(raised, unraised)
                        .unwrap_or_else(PoisonError::into_inner),
                );
            }
        }
    }
}

pub(crate) enum Watcher {
    Thread(Arc<Signal>),
    Handler(Callback),
}

impl Device {
    /// Acts on the news that the protocol has left.
    #[inline]
    pub(super) fn settle(&mut self) {
        if self.host.outbox.has_news {
            self.spread_news();
        }
    }

    #[cold]
    fn spread_news(&mut self) {
        self.host.outbox.has_news = false;
        for (key, ended) in std::mem::take(&mut self.host.outbox.ended) {
            self.take_ended_link(key, ended);
        }
        for fault in std::mem::take(&mut self.host.outbox.faults) {
            self.report(fault);
        }
        while let Some(target) = self.host.outbox.ready.pop() {
            self.tell_watchers(target);
        }
    }

    pub fn report(&self, fault: Fault) {
        if let Some(handler) = self.fault_handler.clone() {
            self.services.run_later(Box::new(move || handler(fault)));
        }
    }

    pub fn set_fault_handler(&mut self, handler: FaultHandler) {
        let old = self.fault_handler.replace(handler);
        self.services.run_later(Box::new(move || drop(old)));
    }

    fn take(&mut self, target: Target) -> Option<Notice> {
        match target {
            Target::Queue(key, side) => {
                self.slot(key).ok()?.vi.dequeue(side).map(Notice::Descriptor)
            }
            Target::Cq(key) => {
                self.cq(key).ok()?.entries.pop().map(|(vi, side)| Notice::Entry(vi, side))
            }
            Target::Pairing(_) => None,
        }
    }

    fn mark_watched(&mut self, target: Target) {
        if self.watchers.get(&target).is_some_and(|watchers| watchers.is_empty()) {
            self.watchers.remove(&target);
        }
        let watched = self.watchers.contains_key(&target);
        let flag = match target {
            Target::Queue(key, Side::Send) => {
                self.slot(key).map(|s| &mut s.vi.queues.sends.watched)
            }
            Target::Queue(key, _) => self.slot(key).map(|s| &mut s.vi.queues.receives.watched),
            Target::Cq(key) => self.cq(key).map(|cq| &mut cq.watched),
            Target::Pairing(_) => return,
        };
        if let Ok(flag) = flag {
            *flag = watched;
        }
    }

    /// Gives each handler in turn what is ready, and wakes every thread to look for itself.
    fn tell_watchers(&mut self, target: Target) {
        let Some(watchers) = self.watchers.remove(&target) else { return };
        let unserved = |watcher| match watcher {
            Watcher::Thread(signal) => {
                signal.raise();
                None
            }
            Watcher::Handler(handler) => {
                let Some(notice) = self.take(target) else {
                    return Some(Watcher::Handler(handler));
                };
                self.services.run_later(Box::new(move || handler(notice)));
                None
            }
        };
        let unserved = watchers.into_iter().filter_map(unserved).collect();
        self.watchers.insert(target, unserved);
        self.mark_watched(target);
    }

    /// For an object that is being destroyed: wakes its threads and cancels its handlers.
    pub(super) fn dismiss_watchers(&mut self, target: Target) {
        for watcher in self.watchers.remove(&target).into_iter().flatten() {
            match watcher {
                Watcher::Thread(signal) => signal.raise(),
                Watcher::Handler(handler) => self.services.run_later(Box::new(|| drop(handler))),
            }
        }
    }

    /// Checks that a handler may be registered.
    pub fn check_notifiable(&mut self, target: Target) -> Result<()> {
        match target {
            Target::Queue(key, side) => {
                self.check_untied(key, side)?;
                if self.slot(key)?.vi.depth(side) == 0 {
                    return Err(Error::new(ErrorKind::EmptyQueue, "post before asking for notice"));
                }
                Ok(())
            }
            Target::Cq(key) => self.cq(key).map(drop),
            Target::Pairing(key) => self.slot(key).map(drop),
        }
    }

    pub fn add_watcher(&mut self, target: Target, watcher: Watcher) {
        if matches!(watcher, Watcher::Handler(_)) {
            self.host.outbox.wake(target);
        }
        self.watchers.entry(target).or_default().push_back(watcher);
        self.mark_watched(target);
        self.rest();
    }

    pub fn remove_thread(&mut self, target: Target, signal: &Arc<Signal>) {
        if let Some(watchers) = self.watchers.get_mut(&target) {
            watchers.retain(|w| !matches!(w, Watcher::Thread(other) if Arc::ptr_eq(other, signal)));
            self.mark_watched(target);
        }
    }
}
