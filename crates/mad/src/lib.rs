//! Requests and replies of management datagrams (MADs), many at a time.
//!
//! | Layer | Job |
//! |---|---|
//! | [`Engine`] | windows, matching, retries, BUSY and redirection, with no I/O, threads or clock |
//! | [`Transport`] | moves datagrams: [`umad::Umad`] on Linux, [`Capture`] around any other |
//! | [`Port`] | drives the one over the other: batches, [`Session`]s and handlers, from any thread |
//!
//! # Read a counter from a thousand nodes
//!
//! ```no_run
//! use fabwatch_mad::umad::{Options, Umad};
//! use fabwatch_mad::wire::ib::perf::{PerfMad, PortCounters};
//! use fabwatch_mad::wire::Lid;
//! use fabwatch_mad::{Binding, Config, Port, Request};
//!
//! let port = Port::new(Umad::open(&Options::default())?, Config::default());
//! port.bind(Binding::IB_PERF)?;
//!
//! let requests = (1..=1000).map(|lid| Request::ib_perf(Lid(lid), PerfMad::get::<PortCounters>(1)));
//! for (index, result) in port.batch(requests)?.iter().enumerate() {
//!     match result {
//!         Ok(reply) => {
//!             let counters = reply.parse::<PerfMad>()?.attribute::<PortCounters>();
//!             println!("LID {}: {} symbol errors", index + 1, counters.symbol_errors());
//!         }
//!         Err(failure) => println!("LID {}: {failure}", index + 1),
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Port::register`] shows an agent, and [`Engine`] a request driven by hand. The example
//! `vendor_batch` sends a batch in a vendor's class, and reads the data of a refusal.
//!
//! # No RMPP
//!
//! Each request and each reply is one datagram. The crate neither segments nor reassembles by the
//! reliable multi-packet protocol (RMPP), and does not ask the kernel to. So it cannot read a table
//! of the subnet administrator: the reply to `GetTable` would be only its first segment.
#![warn(missing_docs)]

mod address;
mod capture;
mod config;
mod engine;
mod error;
mod outcome;
mod pool;
mod port;
mod request;
mod transport;
#[cfg(target_os = "linux")]
pub mod umad;

pub use address::{Address, Binding, GlobalRoute};
pub use capture::Capture;
pub use config::{Config, MKey, Timing, Windows};
pub use engine::{Engine, Transmit};
pub use error::Error;
pub use fabwatch_wire as wire;
pub use outcome::{Completion, Event, Failure, Incoming, Stats};
pub use pool::Mad;
pub use port::{Context, Port, Session};
pub use request::{MAX_MAD_LEN, Request};
pub use transport::{Received, Transport};
