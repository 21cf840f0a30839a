//! Transports. A link carries one connection's packets, reliably and in order, and knows nothing
//! of what they mean.

mod attach;
mod bulk;
mod choice;
mod ring;
pub(crate) mod send_queue;
pub(crate) mod shm;
pub(crate) mod tcp;
pub(crate) mod verbs;

use std::fmt::Debug;
use std::ops::Range;
use std::os::fd::BorrowedFd;

use crate::Transport;
use crate::memory::Span;
use crate::protocol::packet::Header;

/// Why a link carries no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    /// The peer closed it or died, and everything that it sent has been read.
    Closed,
    /// The network failed, or the peer sent nonsense.
    Failed,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Peek {
    Nothing,
    /// A packet whose payload has all come. Its RDMA address may be missing.
    Whole(Header),
    /// Something that only `next` can deal with.
    Other,
}

/// What to be woken for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interest {
    pub data: bool,
    pub room: bool,
}

/// The longest span of the protocol's own that `read` is given. Any longer one is registered
/// memory, and is given again until some of it has been read or it is withdrawn.
pub(crate) const SCRATCH: usize = 4096;

/// Says whether the peer may go on reading a lent payload, given whether it answers an RDMA read.
pub(crate) type MayStay<'a> = &'a dyn Fn(&Range<u64>, bool) -> bool;

/// A payload that was withdrawn before the peer had read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recalled {
    /// With what `accepted` was just before its packet was taken.
    Send(u64),
    Read,
}

/// No method but `withdraw` blocks.
pub(crate) trait Link: Send + Debug {
    fn transport(&self) -> Transport;

    /// The most that one packet carries.
    fn max_payload(&self) -> u32;

    /// Takes the whole packet or, for lack of room, none of it. It may stay here until `flush`,
    /// and its payload may be read until it has left.
    fn send(&mut self, header: &Header, payload: Span<'_>) -> bool;

    fn flush(&mut self);

    /// How much has been taken, in any unit. A packet has left when `departed` reaches the value
    /// that this had just after it was taken.
    fn accepted(&self) -> u64;

    fn departed(&self) -> u64;

    /// The next packet, if one has come. The last one's payload must have been read.
    fn next(&mut self) -> Result<Option<Header>, Loss>;

    /// Looks at the next packet and leaves it there. The last one's payload must have been read.
    fn peek(&mut self) -> Peek;

    /// Takes the whole packet that `peek` showed. `into` is as long as its payload.
    fn take(&mut self, into: Span<'_>);

    /// Reads as much of the current payload as has come. `into` is no longer than what is left.
    fn read(&mut self, into: Span<'_>) -> Result<usize, Loss>;

    /// The descriptor to sleep on.
    fn fd(&self) -> BorrowedFd<'_>;

    /// What to watch it for, when armed for `wanted` or else when polled.
    fn watch(&self, wanted: Option<Interest>) -> Interest;

    /// Has the descriptor signal from now on. Returns false if there is work to do already.
    fn arm(&mut self, wanted: Interest) -> bool;

    /// Spares the peer the trouble of signalling.
    fn disarm(&mut self);

    /// The descriptor has signalled.
    fn woken(&mut self);

    /// Discards what arrives, and once `sent_all` tells the peer that this is the end. Returns
    /// whether the link can be dropped without the peer missing anything.
    fn close(&mut self, sent_all: bool) -> bool;

    /// The bytes that were taken and could still be lost if the link were dropped. It is 0 where a
    /// packet that has left is with the peer, and once the peer has closed its end.
    fn undelivered(&self) -> usize {
        0
    }

    /// Copies the payloads that it has left where they lie, if it can, so that they have left.
    fn copy_loans(&mut self) {}

    /// Ends all use of this memory between calls, but for the payloads that may stay. A link that
    /// only copies makes none.
    fn withdraw(&mut self, _extent: &Range<u64>, _may_stay: MayStay<'_>) -> Option<Recalled> {
        None
    }
}

/// Any link. Shared memory is fast enough for an indirect call to show, so it is spared one.
#[derive(Debug)]
pub(crate) enum AnyLink {
    Shm(shm::ShmLink),
    Other(Box<dyn Link>),
}

macro_rules! forward {
    ($(fn $name:ident(&$($mutable:ident)? $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        fn $name(&$($mutable)? self $(, $argument: $kind)*) $(-> $result)? {
            match self {
                Self::Shm(link) => link.$name($($argument),*),
                Self::Other(link) => link.$name($($argument),*),
            }
        }
    )*};
}

impl Link for AnyLink {
    forward! {
        fn transport(&) -> Transport;
        fn max_payload(&) -> u32;
        fn send(&mut, header: &Header, payload: Span<'_>) -> bool;
        fn flush(&mut);
        fn accepted(&) -> u64;
        fn departed(&) -> u64;
        fn next(&mut) -> Result<Option<Header>, Loss>;
        fn peek(&mut) -> Peek;
        fn take(&mut, into: Span<'_>);
        fn read(&mut, into: Span<'_>) -> Result<usize, Loss>;
        fn fd(&) -> BorrowedFd<'_>;
        fn watch(&, wanted: Option<Interest>) -> Interest;
        fn arm(&mut, wanted: Interest) -> bool;
        fn disarm(&mut);
        fn woken(&mut);
        fn close(&mut, sent_all: bool) -> bool;
        fn undelivered(&) -> usize;
        fn copy_loans(&mut);
        fn withdraw(&mut, extent: &Range<u64>, may_stay: MayStay<'_>) -> Option<Recalled>;
    }
}
