//! The provider's limits. They may rise in a later release, and never fall.

/// Bytes in one message or RDMA operation.
pub const TRANSFER_SIZE: usize = 64 << 20;
/// Segments in one descriptor. The remote address of an RDMA operation counts as one.
pub const SEGMENTS: usize = 252;
/// Descriptors on one work queue, finished or not.
pub const QUEUE_DEPTH: usize = 1 << 16;
/// Entries waiting on one completion queue.
pub const COMPLETIONS: usize = 1 << 20;
/// Bytes in a discriminator.
pub const DISCRIMINATOR: usize = 64;
/// VIs, completion queues, protection tags and memory regions of one NIC handle, each.
pub const OBJECTS: usize = 1 << 18;
/// NIC handles open at once in a process.
pub const NICS: usize = 1 << 10;
