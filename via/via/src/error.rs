//! Why a call failed.

use std::borrow::Cow;
use std::fmt::Display;

/// The result of a call to the provider.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call: a [`kind`](Error::kind) for programs and a message for people.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

/// Boxed, so that a `Result` on the data path fits in registers.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: Cow<'static, str>,
}

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is out of range, or names something that no longer exists.
    InvalidParameter,
    /// A limit was reached, the system refused something, or the object is in use.
    Resource,
    /// The time ran out.
    Timeout,
    /// The server rejected the request.
    Rejected,
    /// Nobody is waiting on that address. It is worth trying again.
    NoMatch,
    /// The host cannot be reached, or does not speak this protocol.
    Unreachable,
    /// The two sides do not hold the same key.
    WrongKey,
    /// The reliability level is unknown, or differs from the peer's.
    Reliability,
    /// The maximum transfer size is out of range, or differs from the peer's.
    TransferSize,
    /// The quality of service differs from the peer's.
    QualityOfService,
    /// The protection tag does not belong to this NIC.
    Tag,
    /// RDMA read was asked for on an unreliable VI.
    RdmaRead,
    /// The VI is not in a state that allows the call.
    State,
    /// Nothing is posted on the queue.
    EmptyQueue,
    /// The name could not be looked up.
    NameService,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Details { kind, message: message.into() }))
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::InvalidParameter, message)
    }

    #[cold]
    pub(crate) fn resource(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Resource, message)
    }

    #[cold]
    pub(crate) fn stale() -> Self {
        Self::invalid("the handle names nothing: it was never issued, or its object is destroyed")
    }

    /// The system refused something, usually for want of memory, threads or file descriptors.
    #[cold]
    pub(crate) fn system(action: &str, cause: impl Display) -> Self {
        Self::resource(format!("cannot {action}: {cause}; check the limits that `ulimit -a` shows"))
    }
}
