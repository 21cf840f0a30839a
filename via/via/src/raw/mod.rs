//! The provider as C sees it: plain numbers for handles, and descriptors in the caller's memory.
//! Both the safe API and `fabwatch-vipl` are built on it. It may change in any release.
#![allow(unsafe_code)]

mod connect;
mod handle_slot;
mod queues;
mod wait;

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use self::handle_slot::HandleSlot;
use crate::device::Device;
pub use crate::device::{Notice, ViStatus};
use crate::link::send_queue;
use crate::lock;
use crate::poller::{Poller, Wakeup};
pub use crate::protocol::queue::Finished;
use crate::setup::Services;
pub use crate::setup::{Listener, Request};
pub use crate::slab::Key;
use crate::{
    Access, Attributes, Config, Error, Fault, FaultKind, RdmaPort, Result, address, limits,
};

/// The kernel has no event for an empty send queue, so a link that is closing is polled.
const LINGER_POLL: Duration = Duration::from_micros(200);

/// The locks are never freed, so a call can race with closing its NIC and merely be refused.
static HANDLE_SLOTS: [HandleSlot; limits::NICS] = [const { HandleSlot::new() }; limits::NICS];
static TAKEN: [AtomicBool; limits::NICS] = [const { AtomicBool::new(false) }; limits::NICS];
static OPENINGS: AtomicU32 = AtomicU32::new(0);

/// A NIC handle: its place in the table, and above that a count that tells it from earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawNic(pub u32);

/// What the C library needs of a [`Fault`]: its VI and CQ or 0, its descriptor and its operation.
pub fn fault_details(fault: &Fault) -> (Key, Key, u64, u32) {
    (fault.vi, fault.cq, fault.descriptor, fault.operation)
}

impl RawNic {
    /// How many bits a handle uses.
    pub const BITS: u32 = 29;

    /// Opens a handle and starts its threads.
    pub fn open(config: Config) -> Result<Self> {
        lock::prepare();
        let poller = Poller::new().map_err(|cause| Error::system("make a poller", cause))?;
        let (poller, services) = (Arc::new(poller), Services::start(config)?);
        let Some((place, _)) = (0..).zip(&TAKEN).find(|(_, taken)| !taken.swap(true, AcqRel))
        else {
            services.stop();
            let most = limits::NICS;
            return Err(Error::resource(format!("{most} NIC handles are open; close some")));
        };
        let place_bits = limits::NICS.ilog2();
        let opening = OPENINGS.fetch_add(1, Relaxed) % (1 << (Self::BITS - place_bits));
        let nic = Self(opening << place_bits | place);
        let device = Device::new(nic.0, services.clone(), poller.clone());
        *nic.handle_slot().lock_plainly() = Some(Box::new(device));
        services
            .spawn("via-helper", move || nic.help(&poller))
            .inspect_err(|_| drop(nic.close()))?;
        Ok(nic)
    }

    /// Frees all that the handle owns, without touching any descriptor. The handle is closed even
    /// if the error says that completed sends may be lost.
    pub fn close(self) -> Result<()> {
        // In a forked child the connections and threads are the parent's.
        let is_own = |device: &mut Box<Device>| {
            device.id == self.0 && device.services.process == std::process::id()
        };
        let mut device =
            self.handle_slot().lock_plainly().take_if(is_own).ok_or_else(Error::stale)?;
        TAKEN[self.0 as usize % limits::NICS].store(false, Release);
        let mut lingering = device.shut_down();
        let mut delivered = Ok(());
        while !lingering.is_empty() {
            std::thread::sleep(LINGER_POLL);
            lingering.retain_mut(|link| {
                let Some(outcome) = link.advance(Instant::now()) else { return true };
                if outcome.is_err() {
                    delivered = outcome;
                }
                false
            });
        }
        device.services.stop();
        delivered
    }

    #[inline]
    fn handle_slot(self) -> &'static HandleSlot {
        &HANDLE_SLOTS[self.0 as usize % limits::NICS]
    }

    #[inline(always)]
    fn device(self, slot: &mut Option<Box<Device>>) -> Result<&mut Device> {
        slot.as_deref_mut().filter(|device| device.id == self.0).ok_or_else(Error::stale)
    }

    #[inline(always)]
    pub(crate) fn with<T>(self, action: impl FnOnce(&mut Device) -> Result<T>) -> Result<T> {
        action(self.device(&mut self.handle_slot().lock())?)
    }

    /// For a thread that is about to sleep, and should not keep the lock's bias meanwhile.
    fn with_plainly<T>(self, action: impl FnOnce(&mut Device) -> T) -> Result<T> {
        self.device(&mut self.handle_slot().lock_plainly()).map(action)
    }

    fn help(self, poller: &Poller) {
        let serve = || {
            let mut wakeup = Wakeup::default();
            loop {
                poller.wait(&mut wakeup).expect("the poller is valid");
                send_queue::pause_while_draining();
                let needed = wakeup.kicked || wakeup.neglected || !wakeup.links.is_empty();
                if needed && self.with_plainly(|device| device.help(&wakeup)).is_err() {
                    return;
                }
            }
        };
        if catch_unwind(AssertUnwindSafe(serve)).is_err() {
            let _ =
                self.with_plainly(|device| device.report(Fault::new(FaultKind::Catastrophic, 0)));
        }
    }

    fn services(self) -> Result<Arc<Services>> {
        self.with(|device| Ok(device.services.clone()))
    }

    /// The address that peers reach this NIC at.
    pub fn address(self) -> Result<SocketAddr> {
        Ok(self.services()?.address)
    }

    /// Over verbs: the port in use, and the active ones that were passed over for it.
    pub fn rdma_ports(self) -> Result<Option<(RdmaPort, Vec<RdmaPort>)>> {
        let services = self.services()?;
        Ok(services.adapter.as_ref().map(|it| (it.port.clone(), it.other_ports.clone())))
    }

    /// Whether the compatibility mode is on.
    pub fn is_compatible(self) -> Result<bool> {
        self.with(|device| Ok(device.host.rules.lax))
    }

    /// Looks up a host.
    pub fn resolve(self, name: &str) -> Result<Vec<SocketAddr>> {
        address::resolve(name, self.address()?)
    }

    /// Sets the handler of asynchronous errors.
    pub fn on_fault(self, handler: impl Fn(Fault) + Send + Sync + 'static) -> Result<()> {
        let handler = Arc::new(handler);
        self.with(|device| {
            device.set_fault_handler(handler.clone());
            Ok(())
        })
    }

    /// Makes a protection tag.
    pub fn create_tag(self) -> Result<Key> {
        self.with(|device| device.host.memory.create_tag())
    }

    /// Destroys a tag that nothing uses.
    pub fn destroy_tag(self, tag: Key) -> Result<()> {
        self.with(|device| device.host.memory.destroy_tag(tag))
    }

    /// Registers memory.
    ///
    /// # Safety
    /// Until it is deregistered the memory must stay mapped, and no Rust reference may be used on
    /// any part of it that a posted descriptor names or that `access` opens to the peer.
    pub unsafe fn register(
        self,
        start: *mut u8,
        len: usize,
        tag: Key,
        access: Access,
    ) -> Result<Key> {
        // SAFETY: the caller makes the same promise.
        self.with(|device| unsafe { device.host.memory.register(start, len, tag, access) })
    }

    /// After this the provider does not touch the region again.
    pub fn deregister(self, handle: Key, start: u64) -> Result<()> {
        self.with(|device| device.change_region(handle, start, |it| it.deregister(handle, start)))
    }

    /// A region's tag and rights.
    pub fn protection(self, handle: Key, start: u64) -> Result<(Key, Access)> {
        self.with(|device| device.host.memory.region(handle, start).map(|r| (r.tag, r.access)))
    }

    /// Changes a region's tag and rights.
    ///
    /// # Safety
    /// As for `register`.
    pub unsafe fn protect(self, handle: Key, start: u64, tag: Key, access: Access) -> Result<()> {
        self.with(|device| {
            device.change_region(handle, start, |it| it.protect(handle, start, tag, access))
        })
    }

    /// Makes a completion queue.
    pub fn create_cq(self, entries: usize) -> Result<Key> {
        self.with(|device| device.create_cq(entries))
    }

    /// Has a completion queue hold at least this many entries.
    pub fn resize_cq(self, cq: Key, entries: usize) -> Result<()> {
        self.with(|device| device.resize_cq(cq, entries))
    }

    /// Destroys a completion queue that no VI uses.
    pub fn destroy_cq(self, cq: Key) -> Result<()> {
        self.with(|device| device.destroy_cq(cq))
    }

    /// Makes a VI. The completion queues are for its sends and its receives.
    pub fn create_vi(self, tag: Key, attributes: Attributes, cqs: [Option<Key>; 2]) -> Result<Key> {
        self.with(|device| device.create_vi(tag, attributes, cqs))
    }

    /// Destroys a VI that is idle and empty.
    pub fn destroy_vi(self, vi: Key) -> Result<()> {
        self.with(|device| device.destroy_vi(vi))
    }

    /// Changes a VI's tag and settings.
    pub fn set_attributes(self, vi: Key, tag: Key, attributes: Attributes) -> Result<()> {
        self.with(|device| device.set_attributes(vi, tag, attributes))
    }

    /// A VI as it is now.
    pub fn status(self, vi: Key) -> Result<ViStatus> {
        self.with(|device| device.status(vi))
    }
}
