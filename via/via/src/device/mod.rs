//! Everything that one NIC handle owns, behind its one lock.

mod linger;
mod progress;
mod shortcut;
mod watchers;

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use self::linger::Lingering;
use self::progress::PollState;
pub(crate) use self::shortcut::Shortcut;
use self::shortcut::ShortcutTarget;
pub use self::watchers::Notice;
pub(crate) use self::watchers::{Callback, Job, Signal, Watcher};
use crate::descriptor::Place;
use crate::link::{AnyLink, Link};
use crate::memory::Memory;
use crate::poller::{Event, Poller};
use crate::protocol::packet::Endpoint;
use crate::protocol::queue::{Cq, Finished, Outbox, Target};
use crate::protocol::{ALL_MEMORY, Host, Rules, Vi};
use crate::setup::Services;
use crate::slab::{Key, Slab};
use crate::{
    Attributes, Error, ErrorKind, Fault, Reliability, Result, Side, State, Transport, limits,
    unlikely_if,
};

pub(crate) type FaultHandler = Arc<dyn Fn(Fault) + Send + Sync>;

#[derive(Debug)]
struct Slot {
    vi: Vi,
    poll_state: PollState,
    /// Stands for the attempt to connect that is in progress. Setting it cancels the attempt.
    attempt: Option<Arc<Event>>,
    pairing: Pairing,
    peer: Option<Attributes>,
    /// Why the last connection's completed sends may not have arrived.
    delivery_error: Option<Error>,
}

/// Where a VI's peer request stands.
#[derive(Debug)]
enum Pairing {
    None,
    Pending,
    Over(Result<Attributes>),
}

/// A link that is ready to carry a VI.
#[derive(Debug)]
pub(crate) struct Established {
    pub link: AnyLink,
    pub peer: Endpoint,
    pub attributes: Attributes,
}

/// A VI at one moment.
#[derive(Clone, Copy, Debug)]
pub struct ViStatus {
    /// Its state.
    pub state: State,
    /// Its settings.
    pub attributes: Attributes,
    /// Its protection tag.
    pub tag: Key,
    /// Descriptors on the send queue and on the receive queue, finished or not.
    pub depths: [usize; 2],
    /// What carries it, and the peer's settings, while it is connected.
    pub connection: Option<(Transport, Attributes)>,
}

pub(crate) struct Device {
    /// Tells this handle from earlier ones that had its place in the table.
    pub id: u32,
    pub host: Host,
    pub services: Arc<Services>,
    poller: Arc<Poller>,
    vis: Slab<Slot>,
    shortcut_target: ShortcutTarget,
    /// Connections that the sweep looks at. Any other is armed and idle, and costs nothing.
    active: Vec<Key>,
    /// Connections whose links hold small sends back.
    holding: Vec<Key>,
    /// Armed connections with work left over for the helper thread.
    busy: Vec<Key>,
    lingering: Vec<Lingering>,
    ticking: bool,
    watchers: HashMap<Target, VecDeque<Watcher>>,
    fault_handler: Option<FaultHandler>,
}

impl fmt::Debug for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Device").field("id", &self.id).finish_non_exhaustive()
    }
}

fn wrong_state(state: State, action: &str) -> Error {
    Error::new(ErrorKind::State, format!("cannot {action} a VI in state {state:?}; disconnect it"))
}

fn check_cq_size(entries: usize) -> Result<()> {
    let most = limits::COMPLETIONS;
    match entries {
        0 => Err(Error::invalid("a completion queue needs at least one entry")),
        _ if entries > most => Err(Error::resource(format!("a completion queue holds {most}"))),
        _ => Ok(()),
    }
}

impl Device {
    pub fn new(id: u32, services: Arc<Services>, poller: Arc<Poller>) -> Self {
        let config = &services.config;
        let eager_limit = u32::try_from(config.eager_limit).unwrap_or(u32::MAX);
        let rules = Rules { eager_limit, lax: config.compatible };
        Self {
            id,
            host: Host { memory: Memory::new(rules.lax), outbox: Outbox::default(), rules },
            services,
            poller,
            vis: Slab::default(),
            shortcut_target: ShortcutTarget::default(),
            active: Vec::new(),
            holding: Vec::new(),
            busy: Vec::new(),
            lingering: Vec::new(),
            ticking: false,
            watchers: HashMap::new(),
            fault_handler: None,
        }
    }

    /// Ends every connection and every wait. Returns the links that have more to deliver.
    pub fn shut_down(&mut self) -> Vec<Lingering> {
        for key in self.vis.keys() {
            self.remove_vi(key);
        }
        for key in self.host.outbox.cqs.keys() {
            self.dismiss_watchers(Target::Cq(key));
        }
        self.poller.kick.set();
        std::mem::take(&mut self.lingering)
    }

    #[inline]
    fn slot(&mut self, key: Key) -> Result<&mut Slot> {
        self.vis.get_mut(key).ok_or_else(Error::stale)
    }

    #[inline]
    fn cq(&mut self, key: Key) -> Result<&mut Cq> {
        self.host.outbox.cqs.get_mut(key).ok_or_else(Error::stale)
    }

    pub fn create_cq(&mut self, entries: usize) -> Result<Key> {
        check_cq_size(entries)?;
        self.host.outbox.cqs.insert("completion queues", |_| Cq::default())
    }

    /// A completion queue grows as it must, so only the request is checked.
    pub fn resize_cq(&mut self, key: Key, entries: usize) -> Result<()> {
        let waiting = self.cq(key)?.entries.len();
        check_cq_size(entries)?;
        if entries < waiting {
            return Err(Error::resource(format!("{waiting} entries are waiting; take them first")));
        }
        Ok(())
    }

    pub fn destroy_cq(&mut self, key: Key) -> Result<()> {
        if self.cq(key)?.users > 0 {
            return Err(Error::resource("the completion queue is in use; destroy its VIs first"));
        }
        self.host.outbox.cqs.remove(key);
        self.dismiss_watchers(Target::Cq(key));
        Ok(())
    }

    fn check_attributes(&self, attributes: &Attributes) -> Result<()> {
        let most = limits::TRANSFER_SIZE;
        if !(1..=most).contains(&attributes.max_transfer) {
            let message = format!("the maximum transfer size must be from 1 to {most}");
            return Err(Error::new(ErrorKind::TransferSize, message));
        }
        let unreliable = attributes.reliability == Reliability::Unreliable;
        if attributes.access.read && unreliable && !self.host.rules.lax {
            return Err(Error::new(ErrorKind::RdmaRead, "RDMA read needs a reliable VI"));
        }
        Ok(())
    }

    pub fn create_vi(&mut self, tag: Key, with: Attributes, cqs: [Option<Key>; 2]) -> Result<Key> {
        self.check_attributes(&with)?;
        for cq in cqs.into_iter().flatten() {
            self.cq(cq)?;
        }
        self.host.memory.hold_tag(tag)?;
        let slot = |key| Slot {
            vi: Vi::new(key, tag, with, cqs),
            poll_state: PollState::default(),
            attempt: None,
            pairing: Pairing::None,
            peer: None,
            delivery_error: None,
        };
        let key =
            self.vis.insert("VIs", slot).inspect_err(|_| self.host.memory.release_tag(tag))?;
        for cq in cqs.into_iter().flatten() {
            self.cq(cq)?.users += 1;
        }
        Ok(key)
    }

    pub fn set_attributes(&mut self, key: Key, tag: Key, attributes: Attributes) -> Result<()> {
        let Vi { state, queues, .. } = &self.slot(key)?.vi;
        let (state, old_tag, old) = (*state, queues.tag, queues.attributes);
        self.check_attributes(&attributes)?;
        if state != State::Idle && old.agree(&attributes).is_err() {
            return Err(wrong_state(state, "change the level, size or quality of service of"));
        }
        self.host.memory.hold_tag(tag)?;
        self.host.memory.release_tag(old_tag);
        let queues = &mut self.slot(key)?.vi.queues;
        queues.tag = tag;
        queues.attributes = attributes;
        self.withdraw([key], ALL_MEMORY);
        Ok(())
    }

    /// Makes a change to a region that may take rights away.
    pub fn change_region(
        &mut self,
        handle: Key,
        start: u64,
        change: impl FnOnce(&mut Memory) -> Result<()>,
    ) -> Result<()> {
        let extent = self.host.memory.region(handle, start)?.extent();
        // Only an active connection has loans, and in a forked child they are the parent's.
        if !self.active.is_empty() && self.services.process == std::process::id() {
            for &key in &self.active {
                if let Some(slot) = self.vis.get_mut(key) {
                    slot.vi.end_loans(&mut self.host);
                }
            }
        }
        self.settle();
        change(&mut self.host.memory)?;
        if self.services.adapter.is_some() {
            self.withdraw(self.vis.keys(), extent);
        }
        Ok(())
    }

    fn withdraw(&mut self, vis: impl IntoIterator<Item = Key>, extent: Range<u64>) {
        for key in vis {
            let Some(slot) = self.vis.get_mut(key) else { continue };
            slot.vi.withdraw(&mut self.host, extent.clone());
        }
        self.settle();
    }

    pub fn status(&mut self, key: Key) -> Result<ViStatus> {
        let Slot { vi, peer, .. } = self.slot(key)?;
        Ok(ViStatus {
            state: vi.state,
            attributes: vi.queues.attributes,
            tag: vi.queues.tag,
            depths: [vi.depth(Side::Send), vi.depth(Side::Receive)],
            connection: vi.connection.as_ref().map(|c| c.link.transport()).zip(*peer),
        })
    }

    pub fn destroy_vi(&mut self, key: Key) -> Result<()> {
        let status = self.status(key)?;
        if !self.host.rules.lax {
            if status.state != State::Idle {
                return Err(wrong_state(status.state, "destroy"));
            }
            if status.depths != [0, 0] {
                let message = "cannot destroy a VI with descriptors on it; dequeue them";
                return Err(Error::new(ErrorKind::State, message));
            }
        }
        self.remove_vi(key);
        Ok(())
    }

    /// Destroys a VI in any state. Its descriptors are forgotten, not completed.
    pub fn remove_vi(&mut self, key: Key) {
        let Some(slot) = self.vis.get_mut(key) else { return };
        slot.vi.abandon(&mut self.host.outbox, false);
        self.settle();
        let Some(slot) = self.vis.remove(key) else { return };
        slot.attempt.inspect(|attempt| attempt.set());
        self.host.memory.release_tag(slot.vi.queues.tag);
        for side in [Side::Send, Side::Receive] {
            self.dismiss_watchers(Target::Queue(key, side));
            if let Some(cq) = slot.vi.cq(side).and_then(|cq| self.host.outbox.cqs.get_mut(cq)) {
                cq.users -= 1;
                cq.entries.remove_vi(key);
            }
        }
        self.dismiss_watchers(Target::Pairing(key));
    }

    /// Makes an idle VI pending.
    pub fn begin_attempt(&mut self, key: Key, attempt: &Arc<Event>, pairs: bool) -> Result<()> {
        let slot = self.slot(key)?;
        if slot.vi.state != State::Idle {
            return Err(wrong_state(slot.vi.state, "connect"));
        }
        slot.vi.state = State::Pending;
        slot.attempt = Some(attempt.clone());
        slot.pairing = if pairs { Pairing::Pending } else { Pairing::None };
        Ok(())
    }

    /// Makes a pending VI connected or idle, unless the attempt has been cancelled.
    pub fn end_attempt(
        &mut self,
        key: Key,
        attempt: &Arc<Event>,
        outcome: Result<Established>,
    ) -> Result<Attributes> {
        let local = Endpoint::new(self.services.number, key);
        let slot = self.slot(key)?;
        if slot.attempt.take_if(|current| Arc::ptr_eq(current, attempt)).is_none() {
            return Err(Error::new(ErrorKind::State, "the VI was disconnected while connecting"));
        }
        slot.vi.state = State::Idle;
        let outcome = outcome.map(|Established { link, peer, attributes }| {
            slot.vi.connect(link, local, peer);
            slot.peer = Some(attributes);
            attributes
        });
        if matches!(slot.pairing, Pairing::Pending) {
            slot.pairing = Pairing::Over(outcome.clone());
            self.host.outbox.wake(Target::Pairing(key));
        }
        self.enlist(key);
        self.arm(key);
        self.settle();
        outcome
    }

    /// The outcome of the VI's peer request, once it has one.
    pub fn pairing(&mut self, key: Key) -> Result<Option<Attributes>> {
        match &self.slot(key)?.pairing {
            Pairing::None => Err(Error::new(ErrorKind::State, "the VI has made no peer request")),
            Pairing::Pending => Ok(None),
            Pairing::Over(outcome) => outcome.clone().map(Some),
        }
    }

    pub fn disconnect(&mut self, key: Key) -> Result<()> {
        let slot = self.vis.get_mut(key).ok_or_else(Error::stale)?;
        slot.attempt.take().inspect(|attempt| attempt.set());
        slot.pairing = Pairing::None;
        slot.vi.disconnect(&mut self.host);
        self.host.outbox.wake(Target::Pairing(key));
        self.settle();
        Ok(())
    }

    pub fn post_send(&mut self, key: Key, place: Place) -> Result<()> {
        self.slot(key)?;
        self.send(key, place)?;
        self.finish_call();
        Ok(())
    }

    /// `post_send`, if it is the common case.
    #[inline(always)]
    pub fn post_send_quickly(&mut self, key: Key, place: Place) -> Option<()> {
        let Slot { vi, poll_state, .. } = self.vis.get_mut(key)?;
        unlikely_if(!poll_state.is_active())?;
        unlikely_if(!vi.may_send_directly())?;
        unlikely_if(self.poller.sweep_due.load(Relaxed))?;
        vi.send_directly(&self.host.memory, place, vi.longest_direct_send(self.host.rules))?;
        vi.queues.sends.announce(1, &mut self.host.outbox);
        self.settle();
        Some(())
    }

    pub fn post_receive(&mut self, key: Key, place: Place) -> Result<()> {
        let slot = self.vis.get_mut(key).ok_or_else(Error::stale)?;
        let posted = slot.vi.post_receive(&mut self.host, place);
        if slot.vi.connection.as_ref().is_some_and(|connection| connection.is_stalled()) {
            self.serve(key, false);
        }
        self.settle();
        posted
    }

    /// `post_receive`, if it is the common case.
    #[inline(always)]
    pub fn post_receive_quickly(&mut self, key: Key, place: Place) -> Option<()> {
        let vi = &mut self.vis.get_mut(key)?.vi;
        (!self.host.rules.lax && vi.post_receive_express(&self.host.memory, place)).then_some(())
    }

    /// What `done` would give, if it is the common case.
    #[inline(always)]
    pub fn done_quickly(&mut self, key: Key, side: Side) -> Option<Option<Finished>> {
        match side {
            Side::Send => self.vis.get_mut(key)?.vi.dequeue(side).map(Some),
            Side::Receive => self.receive_quickly(key),
        }
    }

    /// The descriptor at the head of a queue, if it has finished.
    #[inline(always)]
    pub fn done(&mut self, key: Key, side: Side) -> Result<Option<Finished>> {
        let vi = &mut self.slot(key)?.vi;
        if let Some(finished) = vi.dequeue(side) {
            return Ok(Some(finished));
        }
        if vi.depth(side) == 0 {
            return Err(Error::new(ErrorKind::EmptyQueue, "nothing is posted on the queue"));
        }
        Ok(self.poll_queue(key, side))
    }

    /// What `done` would give, if a descriptor has finished already.
    #[inline(always)]
    pub fn take_finished(&mut self, key: Key, side: Side) -> Option<Finished> {
        self.vis.get_mut(key)?.vi.dequeue(side)
    }

    /// What `cq_done` would give, if the queue has an entry already.
    #[inline(always)]
    pub fn take_entry(&mut self, key: Key) -> Option<(Key, Side)> {
        self.host.outbox.cqs.get_mut(key)?.entries.pop()
    }

    #[inline]
    pub fn cq_done(&mut self, key: Key) -> Result<Option<(Key, Side)>> {
        if self.cq(key)?.entries.is_empty() {
            self.poll_cq(key);
        }
        Ok(self.cq(key)?.entries.pop())
    }

    /// A count that changes whenever a connection behind the target moves something.
    pub fn traffic(&self, target: Target) -> u32 {
        let vi = |key: &Key| self.vis.get(*key).map(|slot| &slot.vi);
        let count = |vi: &Vi| vi.connection.as_ref().map_or(0, |connection| connection.traffic);
        match target {
            Target::Queue(key, _) => vi(&key).map_or(0, count),
            Target::Cq(cq) => {
                let tied = self.active.iter().filter_map(vi).filter(|vi| vi.is_tied_to(cq));
                tied.map(count).fold(0, u32::wrapping_add)
            }
            Target::Pairing(_) => 0,
        }
    }

    /// Refuses to wait on a work queue whose completions go to a completion queue.
    pub fn check_untied(&mut self, key: Key, side: Side) -> Result<()> {
        match self.slot(key)?.vi.cq(side) {
            Some(_) => {
                Err(Error::resource("the queue is tied to a completion queue; wait on that"))
            }
            None => Ok(()),
        }
    }
}
