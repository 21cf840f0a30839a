use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Address, Binding};

/// Moves datagrams between a [`Port`](crate::Port) and a fabric, real or not.
///
/// A port makes one call at a time, except that one thread may be in `wait` or `pause` while
/// another binds or sends.
pub trait Transport: Send + Sync {
    /// Prepares for MADs of a class and version.
    fn bind(&self, binding: &Binding) -> io::Result<()>;

    /// Sends `mad`. A reply is wanted for `timeout`, which is zero if `mad` is itself a reply.
    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()>;

    /// Replaces the contents of `mad` with the next datagram, without waiting.
    /// An error means that the transport is broken for good.
    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>>;

    /// Returns when there may be something to receive, or after `timeout`.
    fn wait(&self, timeout: Duration) -> io::Result<()>;

    /// Lets replies gather for `time` before a wait, where being woken for each is costly.
    fn pause(&self, time: Duration) {
        let _ = time;
    }

    /// False while the transport must receive before it can take another datagram.
    fn can_send(&self) -> bool {
        true
    }

    /// The time, which a simulator may keep by itself.
    fn now(&self) -> Instant {
        Instant::now()
    }
}

/// What [`Transport::receive`] put into the buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Received {
    /// A datagram from this address.
    From(Address),
    /// The header, at least, of a request of ours that will get no reply.
    Lost,
}

/// Lets the owner of a port keep hold of its transport.
impl<T: Transport + ?Sized> Transport for Arc<T> {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        (**self).bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        (**self).send(to, mad, timeout)
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        (**self).receive(mad)
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        (**self).wait(timeout)
    }

    fn pause(&self, time: Duration) {
        (**self).pause(time);
    }

    fn can_send(&self) -> bool {
        (**self).can_send()
    }

    fn now(&self) -> Instant {
        (**self).now()
    }
}
