//! A provider of the Virtual Interface Architecture, over shared memory, TCP and RDMA verbs.
//!
//! A [`Vi`] is one end of a connection. The program posts work on its two queues, and takes each
//! back as a [`Completion`]. A message takes the oldest posted receive, so post one in time.
//!
//! ```
//! use via::{Address, Attributes, Config, Nic, Reliability, Side};
//!
//! let mut config = Config::default();
//! config.port = 0;
//! let nic = Nic::open(config)?;
//! let tag = nic.tag()?;
//! let attributes = Attributes::new(Reliability::Delivery);
//! let (left, right) = (tag.vi(attributes)?, tag.vi(attributes)?);
//! right.post_receive(tag.buffer(64)?)?;
//!
//! left.pair("left", &Address::new(nic.address(), "right")?, None)?;
//! right.pair("right", &Address::new(nic.address(), "left")?, None)?;
//! left.wait_paired()?;
//!
//! let mut message = tag.buffer(5)?;
//! message.copy_from_slice(b"hello");
//! left.post_send(message)?;
//! assert_eq!(*right.wait(Side::Receive, None)?.buffers[0], *b"hello");
//! # Ok::<(), via::Error>(())
//! ```
#![warn(missing_docs)]
#![cfg_attr(not(feature = "raw"), allow(dead_code, reason = "some parts serve only the C library"))]

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("the provider runs on 64-bit Linux");

mod address;
mod attributes;
mod config;
mod descriptor;
mod device;
mod error;
#[cfg(any(test, feature = "fuzz"))]
mod fixture;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
pub mod limits;
mod link;
mod lock;
mod memory;
mod poller;
mod protocol;
#[cfg(feature = "raw")]
#[doc(hidden)]
pub mod raw;
#[cfg(not(feature = "raw"))]
mod raw;
mod safe;
mod setup;
mod slab;

pub use self::address::Address;
pub use self::attributes::{
    Access, Attributes, Fault, FaultKind, Reliability, Side, State, Transport, ViId,
};
pub use self::config::{Config, DEFAULT_PORT, SharedKey};
pub use self::error::{Error, ErrorKind, Result};
pub use self::link::verbs::RdmaPort;
pub use self::safe::{
    AcceptError, Buffer, Completion, CompletionQueue, Failure, Listener, Nic, Operation, PostError,
    RemoteMemory, Request, Tag, Vi, Window, Work,
};

/// `None` if the condition holds. The fence emits no code. It stops the compiler from merging the
/// checks of a quick path, which are cheapest as one compare and one branch each.
#[inline(always)]
fn unlikely_if(condition: bool) -> Option<()> {
    #[cold]
    #[inline(always)]
    fn rarely() {
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Acquire);
    }
    if condition {
        rarely();
        return None;
    }
    Some(())
}
