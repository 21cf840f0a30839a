//! The safe API: owners for everything that [`raw`](crate::raw) names by number.

mod buffer;
mod nic;
mod vi;
mod work;

pub use self::buffer::{Buffer, RemoteMemory, Window};
pub use self::nic::{CompletionQueue, Listener, Nic, Request, Tag};
pub use self::vi::{AcceptError, PostError, Vi};
pub use self::work::{Completion, Failure, Operation, Work};
