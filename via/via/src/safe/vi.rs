//! A VI that owns whatever is posted on it.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lock::hold;
use crate::raw::{Finished, Key, Notice, RawNic, ViStatus};
use crate::{
    Address, Attributes, Buffer, Completion, CompletionQueue, Error, Request, Result, Side, State,
    Tag, Transport, ViId, Work, descriptor, limits,
};

/// The memory of one work queue's descriptors.
#[derive(Debug, Default)]
struct DescriptorStore {
    /// Each posted descriptor, with the buffers that it names.
    posted: VecDeque<(Buffer, Vec<Buffer>)>,
    spare: Vec<Buffer>,
}

impl DescriptorStore {
    fn redeem(&mut self, finished: Finished) -> Completion {
        // It is the first, unless threads are dequeuing side by side.
        let is_it =
            |(descriptor, _): &(Buffer, _)| descriptor.segment(0).address == finished.descriptor;
        let entry = self.posted.iter().position(is_it).and_then(|at| self.posted.remove(at));
        let (descriptor, buffers) = entry.expect("every descriptor is entered when it is posted");
        let completion = Completion::new(finished.status, descriptor::read(&descriptor), buffers);
        self.spare.push(descriptor);
        completion
    }
}

/// A post that was refused, with its buffers.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct PostError {
    /// Why.
    pub error: Error,
    /// The buffers, untouched.
    pub buffers: Vec<Buffer>,
}

impl From<PostError> for Error {
    fn from(refused: PostError) -> Self {
        refused.error
    }
}

/// A request that was not accepted.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct AcceptError {
    /// Why.
    pub error: Error,
    /// The request, if the caller is still waiting and another VI might suit it.
    pub request: Option<Request>,
}

impl From<AcceptError> for Error {
    fn from(refused: AcceptError) -> Self {
        refused.error
    }
}

/// One end of a connection, with a send queue and a receive queue.
///
/// Each queue completes in posting order. Dropping the VI disconnects it and frees what is posted.
#[derive(Debug)]
pub struct Vi {
    key: Key,
    stores: [Arc<Mutex<DescriptorStore>>; 2],
    tag: Tag,
    _queues: [Option<CompletionQueue>; 2],
}

impl Drop for Vi {
    fn drop(&mut self) {
        // First, so that the provider has let go of the buffers before the stores free them.
        let _ = self.raw().with(|device| {
            device.remove_vi(self.key);
            Ok(())
        });
    }
}

impl Vi {
    pub(super) fn new(
        tag: &Tag,
        with: Attributes,
        queues: [Option<CompletionQueue>; 2],
    ) -> Result<Self> {
        let foreign = || Error::invalid("the completion queue belongs to another NIC handle");
        let [sends, receives] = queues.each_ref().map(|queue| {
            queue.as_ref().map(|queue| queue.key_on(tag.nic()).ok_or_else(foreign)).transpose()
        });
        let key = tag.nic().raw().create_vi(tag.key(), with, [sends?, receives?])?;
        Ok(Self { key, stores: Default::default(), tag: tag.clone(), _queues: queues })
    }

    fn raw(&self) -> RawNic {
        self.tag.nic().raw()
    }

    fn status(&self) -> ViStatus {
        self.raw().status(self.key).expect("a VI keeps itself and its NIC alive")
    }

    /// How completion queues and faults name it.
    pub fn id(&self) -> ViId {
        ViId(self.key)
    }

    /// Its state now.
    pub fn state(&self) -> State {
        self.status().state
    }

    /// Its settings.
    pub fn attributes(&self) -> Attributes {
        self.status().attributes
    }

    /// Changes its settings. Unless it is idle, only the access may differ.
    pub fn set_attributes(&self, attributes: Attributes) -> Result<()> {
        self.raw().set_attributes(self.key, self.tag.key(), attributes)
    }

    /// What carries it, while it is connected.
    pub fn transport(&self) -> Option<Transport> {
        self.status().connection.map(|(transport, _)| transport)
    }

    /// The settings that the peer connected with, while it is connected.
    pub fn peer_attributes(&self) -> Option<Attributes> {
        self.status().connection.map(|(_, attributes)| attributes)
    }

    fn own_address(&self, discriminator: &[u8]) -> Result<Address> {
        Address::new(self.tag.nic().address(), discriminator)
    }

    /// Asks a server once. [`NoMatch`](crate::ErrorKind::NoMatch) means it is not listening yet.
    pub fn connect(&self, server: &Address, timeout: Option<Duration>) -> Result<()> {
        self.connect_as([], server, timeout)
    }

    /// The same, and shows the server a discriminator of this side's.
    pub fn connect_as(
        &self,
        discriminator: impl AsRef<[u8]>,
        server: &Address,
        timeout: Option<Duration>,
    ) -> Result<()> {
        let own = self.own_address(discriminator.as_ref())?;
        self.raw().request(self.key, own, server, timeout).map(drop)
    }

    /// Connects to a caller whose settings agree.
    pub fn accept(&self, request: Request) -> Result<(), AcceptError> {
        let mut request = Some(*request.raw);
        let accepted = self.raw().accept(self.key, &mut request);
        let request = request.map(|request| Request { raw: Box::new(request) });
        accepted.map_err(|error| AcceptError { error, request })
    }

    /// Starts to connect with a peer that does the same with the addresses swapped, before or
    /// after. The outcome comes from [`poll_paired`](Self::poll_paired) or
    /// [`wait_paired`](Self::wait_paired).
    pub fn pair(
        &self,
        discriminator: impl AsRef<[u8]>,
        peer: &Address,
        timeout: Option<Duration>,
    ) -> Result<()> {
        self.raw().pair(self.key, self.own_address(discriminator.as_ref())?, peer.clone(), timeout)
    }

    /// Whether the peer has been met yet.
    pub fn poll_paired(&self) -> Result<bool> {
        Ok(self.raw().pairing(self.key)?.is_some())
    }

    /// Sleeps until the peer has been met, or the time given to [`pair`](Self::pair) is up.
    pub fn wait_paired(&self) -> Result<()> {
        self.raw().wait_pairing(self.key).map(drop)
    }

    /// Makes the VI idle. What was unfinished completes as [`Flushed`](crate::Failure::Flushed).
    ///
    /// At Reliable Delivery it returns once the peer's host has every send that completed. If that
    /// host takes nothing for the peer timeout, the VI is idle all the same, and the error is
    /// [`Unreachable`](crate::ErrorKind::Unreachable).
    pub fn disconnect(&self) -> Result<()> {
        self.raw().disconnect(self.key)
    }

    /// Posts a send, an RDMA write or an RDMA read.
    pub fn post_send(&self, work: impl Into<Work>) -> Result<(), PostError> {
        self.post(Side::Send, work.into())
    }

    /// Posts one buffer, several or none, to be filled in order by one message.
    pub fn post_receive(&self, buffers: impl Into<Vec<Buffer>>) -> Result<(), PostError> {
        self.post(Side::Receive, Work::send(buffers))
    }

    fn post(&self, side: Side, work: Work) -> Result<(), PostError> {
        let mut store = hold(&self.stores[side as usize]);
        let mut post = || {
            let (count, most) = (work.segment_count(), limits::SEGMENTS);
            if count > most {
                return Err(Error::invalid(format!("{count} segments; the most is {most}")));
            }
            let size = descriptor::size_with(count.max(2));
            let spare = store.spare.pop().filter(|spare| spare.len() >= size);
            let mut descriptor = spare.map_or_else(|| self.tag.buffer(size), Ok)?;
            let (fields, segments) = work.describe(side);
            descriptor::write(&mut descriptor, fields, segments);
            let place = descriptor.segment(0);
            // SAFETY: the descriptor and its buffers go into the store, where nothing touches
            // them until they are dequeued or the VI is destroyed.
            unsafe { self.raw().post_somehow(self.key, side, place.address, place.handle) }?;
            Ok(descriptor)
        };
        match post() {
            Ok(descriptor) => store.posted.push_back((descriptor, work.buffers)),
            Err(error) => return Err(PostError { error, buffers: work.buffers }),
        }
        Ok(())
    }

    fn redeem(&self, side: Side, finished: Finished) -> Completion {
        hold(&self.stores[side as usize]).redeem(finished)
    }

    /// Takes the oldest descriptor of a queue if it has finished. With nothing posted it fails.
    pub fn poll(&self, side: Side) -> Result<Option<Completion>> {
        let finished = self.raw().done_somehow(self.key, side)?;
        Ok(finished.map(|finished| self.redeem(side, finished)))
    }

    /// Sleeps until the oldest descriptor of a queue finishes. `None` waits for ever. It fails on
    /// a queue that has nothing posted, or that is tied to a completion queue.
    pub fn wait(&self, side: Side, timeout: Option<Duration>) -> Result<Completion> {
        self.raw().wait(self.key, side, timeout).map(|finished| self.redeem(side, finished))
    }

    /// Gives the next descriptor that finishes to a handler. It fails where `wait` would.
    pub fn notify(
        &self,
        side: Side,
        handler: impl FnOnce(Completion) + Send + 'static,
    ) -> Result<()> {
        let store = self.stores[side as usize].clone();
        self.raw().notify(self.key, side, move |notice| {
            if let Notice::Descriptor(finished) = notice {
                let completion = hold(&store).redeem(finished);
                handler(completion);
            }
        })
    }
}
