//! The header that starts every packet: six big-endian words, followed by the payload.
//!
//! ```text
//! 0  version:8  kind:8  flags:8  report:8  payload length:32
//! 1  addressee's NIC:32  VI:32
//! 2  sender's NIC:32  VI:32
//! 3  message number:32  message length:32
//! 4  immediate:32  memory handle:32
//! 5  RDMA address:64
//! ```

use crate::descriptor::Place;
use crate::slab::Key;

const VERSION: u8 = 1;
const HAS_IMMEDIATE: u64 = 1 << 40;
const FROM_RECEIVING_SIDE: u64 = 2 << 40;
/// Only within the shared-memory link, and then word 5 is the payload's address in the sender.
const IS_LENT: u64 = 4 << 40;

pub(crate) const HEADER_SIZE: usize = 48;

/// One end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint(pub u64);

impl Endpoint {
    pub fn new(nic: u32, vi: Key) -> Self {
        Self(join(nic, vi))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The start, or all, of a message sent without asking.
    Eager = 1,
    /// Asks leave to send a message.
    Request,
    /// Asks leave to write.
    WriteRequest,
    ReadRequest,
    GoAhead,
    /// More of the message in progress.
    Data,
    /// Ends a message or write that asked.
    Done,
    ReadData,
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Report {
    InvalidSender = 1,
    QueueEmpty,
    Descriptor,
    Protection,
    Completion,
}

/// The words in host order. Any value is representable: the accessors do the checking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header(pub [u64; 6]);

#[inline]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
fn high(word: u64) -> u32 {
    (word >> 32) as u32
}

#[inline]
fn low(word: u64) -> u32 {
    (word & 0xFFFF_FFFF) as u32
}

impl Header {
    #[inline]
    pub fn new(kind: Kind, to: Endpoint, from: Endpoint, number: u32, length: u32) -> Self {
        let first = u64::from(VERSION) << 56 | (kind as u64) << 48;
        Self([first, to.0, from.0, join(number, length), 0, 0])
    }

    #[inline]
    pub fn with_payload(mut self, bytes: u32) -> Self {
        self.0[0] = join(high(self.0[0]), bytes);
        self
    }

    #[inline]
    pub fn with_immediate(mut self, immediate: Option<u32>) -> Self {
        if let Some(immediate) = immediate {
            self.0[0] |= HAS_IMMEDIATE;
            self.0[4] |= join(immediate, 0);
        }
        self
    }

    pub fn with_remote(mut self, remote: Place) -> Self {
        self.0[4] |= join(0, remote.handle);
        self.0[5] = remote.address;
        self
    }

    #[inline]
    pub fn with_report(mut self, report: Report, from_receiving_side: bool) -> Self {
        self.0[0] |= (report as u64) << 32;
        self.0[0] |= if from_receiving_side { FROM_RECEIVING_SIDE } else { 0 };
        self
    }

    pub fn lent_at(mut self, address: u64) -> Self {
        self.0[0] |= IS_LENT;
        self.0[5] = address;
        self
    }

    /// The reverse of `lent_at`.
    pub fn take_loan(&mut self) -> Option<u64> {
        let is_lent = self.0[0] & IS_LENT != 0;
        self.0[0] &= !IS_LENT;
        is_lent.then(|| std::mem::take(&mut self.0[5]))
    }

    /// `None` for an unknown kind or version.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        Some(match self.0[0].to_be_bytes() {
            [VERSION, 1, ..] => Kind::Eager,
            [VERSION, 2, ..] => Kind::Request,
            [VERSION, 3, ..] => Kind::WriteRequest,
            [VERSION, 4, ..] => Kind::ReadRequest,
            [VERSION, 5, ..] => Kind::GoAhead,
            [VERSION, 6, ..] => Kind::Data,
            [VERSION, 7, ..] => Kind::Done,
            [VERSION, 8, ..] => Kind::ReadData,
            [VERSION, 9, ..] => Kind::Report,
            _ => return None,
        })
    }

    /// Whether it is an eager message with all its data.
    #[inline]
    pub fn is_whole_message(&self) -> bool {
        self.0[0] & !HAS_IMMEDIATE
            == u64::from(VERSION) << 56 | (Kind::Eager as u64) << 48 | u64::from(self.length())
    }

    pub fn report(&self) -> Option<Report> {
        use Report::{Completion, Descriptor, InvalidSender, Protection, QueueEmpty};
        let code = self.0[0].to_be_bytes()[3];
        let known = [InvalidSender, QueueEmpty, Descriptor, Protection, Completion];
        known.into_iter().find(|report| *report as u8 == code)
    }

    /// Whether a report concerns the addressee's send queue.
    pub fn is_from_receiving_side(&self) -> bool {
        self.0[0] & FROM_RECEIVING_SIDE != 0
    }

    #[inline]
    pub fn payload(&self) -> u32 {
        low(self.0[0])
    }

    #[inline]
    pub fn to(&self) -> Endpoint {
        Endpoint(self.0[1])
    }

    #[inline]
    pub fn sender(&self) -> Endpoint {
        Endpoint(self.0[2])
    }

    #[inline]
    pub fn number(&self) -> u32 {
        high(self.0[3])
    }

    #[inline]
    pub fn length(&self) -> u32 {
        low(self.0[3])
    }

    #[inline]
    pub fn immediate(&self) -> Option<u32> {
        (self.0[0] & HAS_IMMEDIATE != 0).then_some(high(self.0[4]))
    }

    pub fn remote(&self) -> Place {
        Place { address: self.0[5], handle: low(self.0[4]) }
    }

    pub fn to_bytes(self) -> [u8; HEADER_SIZE] {
        let mut bytes = [0; HEADER_SIZE];
        bytes.copy_from_slice(self.0.map(u64::to_be_bytes).as_flattened());
        bytes
    }

    pub fn from_bytes(bytes: &[u8; HEADER_SIZE]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self(std::array::from_fn(|at| u64::from_be_bytes(words[at])))
    }
}
