//! Internal to fabwatch: the daemon behind `serve`.
//!
//! ```text
//! sweeper ─ collector ┬ view ─ web          The supervisor starts them, and answers signals.
//!                     ├ disk writer
//!                     └ remote write, webhooks
//! ```

mod collector;
mod config;
mod disk_writer;
mod gzipped;
pub mod logging;
mod once;
mod state;
mod supervisor;
mod sweeper;
mod totals_file;
mod view;
mod vitals;
mod web;

pub use self::state::read_baseline;
pub use config::{Attached, Config, Fabric, Listen, RoutePrefix, Storage};
pub use once::write_once;
pub use supervisor::{SIGNAL_ECHO, run};
pub use web::Security;

/// Why the server cannot start or go on, with the cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Our locks guard plain values, which a panic elsewhere cannot leave half made.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
