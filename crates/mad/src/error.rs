use std::io;
use std::sync::Arc;

use fabwatch_wire::{AttributeId, Class};

use crate::MAX_MAD_LEN;

/// A call could not be made. What befalls a single request is a [`Failure`](crate::Failure).
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The class and version were bound before.
    #[error("class {:#04x} version {} is already bound on this port; bind it once", (.0).0, .1)]
    AlreadyBound(Class, u8),
    /// The class and version have not been bound.
    #[error("class {:#04x} version {} is not bound on this port; bind it first", (.0).0, .1)]
    NotBound(Class, u8),
    /// The class is a vendor's, and the binding has no OUI of 24 bits.
    #[error("vendor class {:#04x} needs its vendor's OUI, from 1 to 0xffffff; give it with `Binding::with_oui`", (.0).0)]
    NeedsOui(Class),
    /// The class and attribute have a handler.
    #[error("class {:#04x} attribute {:#06x} has a handler; unregister it first", (.0).0, (.1).0)]
    HandlerExists(Class, AttributeId),
    /// The datagram's length is impossible.
    #[error("a MAD has 24 to {MAX_MAD_LEN} bytes, but this one has {0}")]
    BadLength(usize),
    /// The transport refused a binding, sent none of a batch, or stopped working.
    #[error("{0}")]
    Transport(Arc<io::Error>),
}
