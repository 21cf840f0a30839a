//! What is sent rather than scraped.

mod outbox;
mod protobuf;
mod remote_write;
mod webhook;

pub use self::outbox::{Counts, Delivery};
pub use self::remote_write::RemoteWrite;
pub use self::webhook::{Ends, Webhooks};
