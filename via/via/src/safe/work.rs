//! What is posted, and what comes back.

use crate::descriptor::{Control, Segment, control, status};
use crate::{Buffer, RemoteMemory, Side};

/// Something for the send queue. A [`Buffer`] alone converts to a plain send.
#[derive(Debug)]
pub struct Work {
    pub(super) buffers: Vec<Buffer>,
    control: u16,
    immediate: u32,
    remote: Option<RemoteMemory>,
}

impl Work {
    /// A message gathered from one buffer, several or none.
    pub fn send(buffers: impl Into<Vec<Buffer>>) -> Self {
        Self {
            buffers: buffers.into(),
            control: control::OP_SEND_RECEIVE,
            immediate: 0,
            remote: None,
        }
    }

    /// An RDMA write of the buffers' bytes.
    pub fn write(buffers: impl Into<Vec<Buffer>>, to: RemoteMemory) -> Self {
        Self { control: control::OP_WRITE, remote: Some(to), ..Self::send(buffers) }
    }

    /// An RDMA read that fills each buffer to its length.
    pub fn read(buffers: impl Into<Vec<Buffer>>, from: RemoteMemory) -> Self {
        Self { control: control::OP_READ, remote: Some(from), ..Self::send(buffers) }
    }

    /// Carries a number to the peer's receive. A write then uses one; a read fails.
    #[must_use]
    pub fn with_immediate(self, immediate: u32) -> Self {
        Self { control: self.control | control::IMMEDIATE, immediate, ..self }
    }

    /// Waits for the RDMA reads posted before it.
    #[must_use]
    pub fn fenced(self) -> Self {
        Self { control: self.control | control::FENCE, ..self }
    }

    pub(super) fn segment_count(&self) -> usize {
        self.buffers.len() + usize::from(self.remote.is_some())
    }

    /// The descriptor that asks for this work.
    pub(super) fn describe(&self, side: Side) -> (Control, impl Iterator<Item = Segment>) {
        let extent = move |buffer: &Buffer| match side {
            Side::Send => buffer.len(),
            Side::Receive => buffer.capacity(),
        };
        let length: usize =
            if side == Side::Send { self.buffers.iter().map(extent).sum() } else { 0 };
        let fields = Control {
            segments: u16::try_from(self.segment_count()).unwrap_or(u16::MAX),
            control: self.control,
            immediate: self.immediate,
            length: u32::try_from(length).unwrap_or(u32::MAX),
            ..Control::default()
        };
        let remote =
            self.remote.map(|at| Segment { address: at.address(), handle: at.handle(), length: 0 });
        (fields, remote.into_iter().chain(self.buffers.iter().map(move |b| b.segment(extent(b)))))
    }
}

impl From<Buffer> for Work {
    fn from(buffer: Buffer) -> Self {
        Self::send(buffer)
    }
}

/// What a completed descriptor did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Sent a message.
    Send,
    /// Received a message.
    Receive,
    /// Wrote to the peer's memory.
    Write,
    /// Was told of the peer's write, which had an immediate.
    RemoteWrite,
    /// Read the peer's memory.
    Read,
}

/// Why a descriptor failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// The work makes no sense on this VI.
    #[error("the work is malformed: a read takes no immediate, and needs a reliable VI")]
    Format,
    /// Memory on this side failed protection.
    #[error("the memory is not registered for this use under the VI's tag")]
    Protection,
    /// The message is too long.
    #[error("the message is longer than its receive, or than the VI's maximum transfer size")]
    Length,
    /// It was never finished, because the VI was not connected.
    #[error("the VI is not connected")]
    Flushed,
    /// The link failed while it was under way.
    #[error("the link to the peer failed")]
    Transport,
    /// The peer refused the RDMA operation.
    #[error("the peer's VI or memory does not allow this RDMA operation")]
    RemoteProtection,
    /// The peer had no receive for it.
    #[error("the peer had no receive posted, or one that did not fit")]
    RemoteReceive,
}

/// A finished descriptor, with its buffers.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion {
    /// What it did, or was to do.
    pub operation: Operation,
    /// The number of bytes moved, or why it failed.
    pub result: Result<usize, Failure>,
    /// The number that the peer sent with it.
    pub immediate: Option<u32>,
    /// The buffers, in the order posted. Those of a receive have the lengths that it filled.
    pub buffers: Vec<Buffer>,
}

impl Completion {
    pub(super) fn new(status: u32, fields: Control, mut buffers: Vec<Buffer>) -> Self {
        let operation = match status & status::OP_MASK {
            status::OP_RECEIVE => Operation::Receive,
            status::OP_WRITE => Operation::Write,
            status::OP_REMOTE_WRITE => Operation::RemoteWrite,
            status::OP_READ => Operation::Read,
            _ => Operation::Send,
        };
        let result = match status & status::ERRORS {
            0 => Ok(fields.length as usize),
            status::FORMAT => Err(Failure::Format),
            status::PROTECTION => Err(Failure::Protection),
            status::LENGTH => Err(Failure::Length),
            status::FLUSHED => Err(Failure::Flushed),
            status::RDMA_PROTECTION => Err(Failure::RemoteProtection),
            status::REMOTE_DESCRIPTOR => Err(Failure::RemoteReceive),
            _ => Err(Failure::Transport),
        };
        if matches!(operation, Operation::Receive | Operation::RemoteWrite) {
            let mut filled = if operation == Operation::Receive { result.unwrap_or(0) } else { 0 };
            for buffer in &mut buffers {
                buffer.set_len(filled.min(buffer.capacity()));
                filled -= buffer.len();
            }
        }
        let has_immediate = result.is_ok() && status & status::IMMEDIATE != 0;
        Self { operation, result, immediate: has_immediate.then_some(fields.immediate), buffers }
    }
}
