//! A NIC handle, and the objects that hang from it. Each keeps its parent alive.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::raw::{self, Key, Notice, RawNic};
use crate::{
    Access, Address, Attributes, Buffer, Config, Fault, RdmaPort, Result, Side, Vi, ViId, Window,
};

#[derive(Debug)]
struct OpenNic {
    raw: RawNic,
    address: SocketAddr,
}

impl Drop for OpenNic {
    fn drop(&mut self) {
        // A program that must know whether its last sends arrived calls `Vi::disconnect`.
        let _ = self.raw.close();
    }
}

/// A handle to this host's NIC. It closes when its clones and all that it made are dropped.
///
/// Any thread may use it, but they take turns. Threads that must not share a lock open one each.
#[derive(Clone, Debug)]
pub struct Nic(Arc<OpenNic>);

impl Nic {
    /// Opens a handle.
    pub fn open(config: Config) -> Result<Self> {
        let raw = RawNic::open(config)?;
        Ok(Self(Arc::new(OpenNic { raw, address: raw.address()? })))
    }

    pub(super) fn raw(&self) -> RawNic {
        self.0.raw
    }

    /// Where peers reach this NIC.
    pub fn address(&self) -> SocketAddr {
        self.0.address
    }

    /// Over verbs, the port in use.
    pub fn rdma_port(&self) -> Option<RdmaPort> {
        Some(self.raw().rdma_ports().ok()??.0)
    }

    /// Over verbs, the other active ports that [`Config::adapter`] would have allowed.
    pub fn other_rdma_ports(&self) -> Vec<RdmaPort> {
        self.raw().rdma_ports().ok().flatten().map_or(Vec::new(), |(_, others)| others)
    }

    /// The addresses of `host`, `host:port` or `[address]:port`; never none. The port defaults to
    /// this NIC's.
    pub fn resolve(&self, name: &str) -> Result<Vec<SocketAddr>> {
        self.raw().resolve(name)
    }

    /// Sets the handler of asynchronous errors. Like every handler, it runs on a thread of the
    /// NIC's own, and may call the provider.
    pub fn on_fault(&self, handler: impl Fn(Fault) + Send + Sync + 'static) -> Result<()> {
        self.raw().on_fault(handler)
    }

    /// Makes a protection tag.
    pub fn tag(&self) -> Result<Tag> {
        Ok(Tag(Arc::new(LiveTag { key: self.raw().create_tag()?, nic: self.clone() })))
    }

    /// Makes a completion queue. It grows as needed, up to
    /// [`limits::COMPLETIONS`](crate::limits::COMPLETIONS) entries.
    pub fn completion_queue(&self) -> Result<CompletionQueue> {
        Ok(CompletionQueue(Arc::new(LiveCq { key: self.raw().create_cq(1)?, nic: self.clone() })))
    }

    /// Opens a discriminator for requests, until the listener is dropped.
    pub fn listen(&self, discriminator: impl AsRef<[u8]>) -> Result<Listener> {
        Ok(Listener { raw: self.raw().listen(discriminator.as_ref())?, _nic: self.clone() })
    }
}

#[derive(Debug)]
struct LiveTag {
    key: Key,
    nic: Nic,
}

impl Drop for LiveTag {
    fn drop(&mut self) {
        // Whatever used the tag held it, so it is free.
        let _ = self.nic.raw().destroy_tag(self.key);
    }
}

/// A protection tag. A VI, and its peer, can reach only memory made from the same tag.
#[derive(Clone, Debug)]
pub struct Tag(Arc<LiveTag>);

impl Tag {
    pub(super) fn key(&self) -> Key {
        self.0.key
    }

    pub(super) fn nic(&self) -> &Nic {
        &self.0.nic
    }

    /// Makes a zeroed buffer, with its length at its capacity.
    pub fn buffer(&self, capacity: usize) -> Result<Buffer> {
        Buffer::new(self, capacity)
    }

    /// Makes zeroed memory that peers may use by RDMA.
    pub fn window(&self, size: usize, access: Access) -> Result<Window> {
        Window::new(self, size, access)
    }

    /// Makes an idle VI.
    pub fn vi(&self, attributes: Attributes) -> Result<Vi> {
        self.vi_with_queues(attributes, None, None)
    }

    /// Makes an idle VI whose sends or receives are announced on completion queues.
    pub fn vi_with_queues(
        &self,
        attributes: Attributes,
        sends: Option<&CompletionQueue>,
        receives: Option<&CompletionQueue>,
    ) -> Result<Vi> {
        Vi::new(self, attributes, [sends.cloned(), receives.cloned()])
    }
}

#[derive(Debug)]
struct LiveCq {
    key: Key,
    nic: Nic,
}

impl Drop for LiveCq {
    fn drop(&mut self) {
        // Its VIs held it, so it has none.
        let _ = self.nic.raw().destroy_cq(self.key);
    }
}

/// Says which of many work queues has finished something, to be taken with [`Vi::poll`].
#[derive(Clone, Debug)]
pub struct CompletionQueue(Arc<LiveCq>);

impl CompletionQueue {
    /// Its key, if it belongs to this NIC.
    pub(super) fn key_on(&self, nic: &Nic) -> Option<Key> {
        (self.0.nic.raw() == nic.raw()).then_some(self.0.key)
    }

    /// The next entry, if there is one.
    pub fn poll(&self) -> Result<Option<(ViId, Side)>> {
        Ok(self.0.nic.raw().cq_done(self.0.key)?.map(|(vi, side)| (ViId(vi), side)))
    }

    /// Sleeps until there is an entry. `None` waits for ever.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<(ViId, Side)> {
        self.0.nic.raw().cq_wait(self.0.key, timeout).map(|(vi, side)| (ViId(vi), side))
    }

    /// Gives one entry, present or future, to a handler.
    pub fn notify(&self, handler: impl FnOnce(ViId, Side) + Send + 'static) -> Result<()> {
        self.0.nic.raw().cq_notify(self.0.key, |notice| {
            if let Notice::Entry(vi, side) = notice {
                handler(ViId(vi), side);
            }
        })
    }
}

/// A discriminator that is open for requests.
#[derive(Debug)]
pub struct Listener {
    raw: Arc<raw::Listener>,
    _nic: Nic,
}

impl Listener {
    /// Sleeps until a request comes. `None` waits for ever.
    pub fn wait(&self, timeout: Option<Duration>) -> Result<Request> {
        self.raw.wait(timeout).map(|request| Request { raw: Box::new(request) })
    }
}

/// A request to connect, for [`Vi::accept`]. If it is dropped the caller finds no match.
#[derive(Debug)]
pub struct Request {
    pub(super) raw: Box<raw::Request>,
}

impl Request {
    /// Who is calling.
    pub fn address(&self) -> &Address {
        self.raw.address()
    }

    /// The settings of the caller's VI.
    pub fn attributes(&self) -> Attributes {
        self.raw.attributes()
    }

    /// Tells the caller no.
    pub fn reject(self) {
        self.raw.reject();
    }
}
