//! Internal to fabwatch: the live terminal view.
//!
//! ```text
//! keys ─ App ─ Request ─ Fetcher ─ Documents (a cache of our own sweeps, a history, or a server)
//!         └ draw
//! ```
//!
//! The fetcher has a thread of its own, so that no key waits for a sweep or a server.

mod app;
mod draw;
mod fetch;
mod keys;
mod list;
mod live;
mod remote;
mod terminal;

pub use app::App;
pub use draw::{Look, draw};
pub use fetch::Fetcher;
pub use live::sweep;
pub use remote::Remote;
pub use terminal::run;
