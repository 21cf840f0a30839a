//! The bytes of management datagrams (MADs), with no state and no I/O.
//!
//! Every structure is a view over its bytes. `parse` checks the length once and borrows the
//! buffer; after that no accessor can fail. Getters and setters carry the specification's names.
//! The structures also implement `zerocopy`'s traits, which are not part of the stable interface.
//!
//! ```
//! use fabwatch_wire::ib::perf::{PerfMad, PortCounters};
//! use fabwatch_wire::Layout;
//!
//! let request = PerfMad::get::<PortCounters>(3);
//! assert_eq!(request.as_bytes().len(), 256);
//!
//! // What an agent would send back.
//! let mut reply = request.clone();
//! reply.attribute_mut::<PortCounters>().set_symbol_errors(77);
//!
//! let counters = PerfMad::parse(reply.as_bytes())?.attribute::<PortCounters>();
//! assert_eq!((counters.port_select(), counters.symbol_errors()), (3, 77));
//! # Ok::<(), fabwatch_wire::Truncated>(())
//! ```
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[macro_use]
mod layout;

mod header;
pub mod ib;
pub mod opa;

pub use header::{AttributeId, Class, Lid, MadHeader, Method, Status};
pub use layout::{Field, Layout, Truncated};
