//! The plain values that describe a VI and its troubles.

use std::fmt;

use crate::slab::Key;
use crate::{Error, ErrorKind, Result};

/// What a connection promises. Both ends must choose the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reliability {
    /// A message that finds no receive is lost, and the connection lives on.
    Unreliable = 1,
    /// Exactly once and in order, or the connection breaks. A send completes when it has left.
    Delivery = 2,
    /// As `Delivery`, but a send completes when the peer has placed it in memory.
    Reception = 4,
}

impl Reliability {
    pub(crate) fn from_bit(bit: u8) -> Option<Self> {
        [Self::Unreliable, Self::Delivery, Self::Reception].into_iter().find(|l| *l as u8 == bit)
    }
}

/// The four states of a VI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Not connected. Receives wait, and sends are flushed.
    Idle = 0,
    /// Carrying data.
    Connected = 1,
    /// A connection is being made. Receives wait, and sends are flushed.
    Pending = 2,
    /// The connection broke. Everything is flushed until the VI is disconnected.
    Error = 3,
}

/// What carries a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transport {
    /// Rings in memory shared by two processes of one user.
    SharedMemory,
    /// One TCP connection.
    Tcp,
    /// A reliable connection between two RDMA adapters, which is made over TCP.
    Verbs,
}

impl fmt::Display for Transport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::SharedMemory => "shm",
            Self::Tcp => "tcp",
            Self::Verbs => "verbs",
        })
    }
}

/// What the peer may do by RDMA. Both the VI and the memory must allow an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// The peer may write.
    pub write: bool,
    /// The peer may read.
    pub read: bool,
}

impl Access {
    /// No RDMA.
    pub const NONE: Self = Self { write: false, read: false };
    /// RDMA write only.
    pub const WRITE: Self = Self { write: true, read: false };
    /// RDMA read only.
    pub const READ: Self = Self { write: false, read: true };
    /// Both.
    pub const READ_WRITE: Self = Self { write: true, read: true };
}

/// The settings of a VI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// Must equal the peer's.
    pub reliability: Reliability,
    /// The longest message, in bytes. Must equal the peer's.
    pub max_transfer: usize,
    /// Has no effect, but must equal the peer's.
    pub quality_of_service: u64,
    /// What the peer may do through this VI.
    pub access: Access,
}

impl Attributes {
    /// Messages of up to 64 MiB, and no RDMA.
    pub fn new(reliability: Reliability) -> Self {
        Self { reliability, max_transfer: 64 << 20, quality_of_service: 0, access: Access::NONE }
    }

    /// Lets the peer use RDMA.
    #[must_use]
    pub fn with_access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Checks the settings on which both ends of a connection must agree.
    pub(crate) fn agree(&self, peer: &Self) -> Result<()> {
        let kind = if self.reliability != peer.reliability {
            ErrorKind::Reliability
        } else if self.max_transfer != peer.max_transfer {
            ErrorKind::TransferSize
        } else if self.quality_of_service != peer.quality_of_service {
            ErrorKind::QualityOfService
        } else {
            return Ok(());
        };
        Err(Error::new(
            kind,
            format!("this VI has {self:?} and its peer {peer:?}; make them agree"),
        ))
    }
}

/// The two work queues of a VI.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Sends, RDMA writes and RDMA reads.
    Send,
    /// Receives.
    Receive,
}

/// Tells apart the VIs of one NIC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ViId(pub(crate) Key);

/// An error that no descriptor can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FaultKind {
    /// A posted descriptor was misaligned or not in registered memory.
    BadPost,
    /// The connection broke, and the VI is in [`State::Error`].
    ConnectionLost,
    /// A message arrived on a reliable VI with no receive posted.
    ReceiveQueueEmpty,
    /// A work queue or a completion queue is full.
    Overrun,
    /// The peer tried an RDMA write that it may not do.
    WriteRefused,
    /// The peer left in the middle of an RDMA write.
    WriteAborted,
    /// The peer tried an RDMA read that it may not do.
    ReadRefused,
    /// A descriptor could not be completed because its own memory fails protection.
    CompletionRefused,
    /// The link failed in the middle of the peer's RDMA write.
    RdmaTransport,
    /// The provider's own thread failed. The NIC handle is unusable.
    Catastrophic,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::BadPost => "a posted descriptor is not 64-byte aligned in registered memory",
            Self::ConnectionLost => "the connection is lost; disconnect the VI to use it again",
            Self::ReceiveQueueEmpty => "a message found no receive; post receives in advance",
            Self::Overrun => "a queue is full; dequeue what has finished",
            Self::WriteRefused => "the peer's RDMA write was refused; check handle, tag and rights",
            Self::WriteAborted => "the peer left in the middle of an RDMA write",
            Self::ReadRefused => "the peer's RDMA read was refused; check handle, tag and rights",
            Self::CompletionRefused => "a descriptor is not in its region under the VI's tag",
            Self::RdmaTransport => "the link failed in the middle of an RDMA write",
            Self::Catastrophic => "the provider's thread failed; close the NIC and open it again",
        })
    }
}

/// An asynchronous error, as given to the handler set by [`Nic::on_fault`](crate::Nic::on_fault).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub(crate) kind: FaultKind,
    pub(crate) vi: Key,
    pub(crate) cq: Key,
    pub(crate) descriptor: u64,
    /// A `STATUS_OP_*` value.
    pub(crate) operation: u32,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, vi: Key) -> Self {
        Self { kind, vi, cq: 0, descriptor: 0, operation: 0 }
    }

    /// What happened.
    pub fn kind(&self) -> FaultKind {
        self.kind
    }

    /// The VI that it happened to, if it was one VI.
    pub fn vi(&self) -> Option<ViId> {
        (self.vi != 0).then_some(ViId(self.vi))
    }
}
