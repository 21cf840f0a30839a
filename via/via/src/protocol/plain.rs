//! Descriptors of one segment that are quickly shown to be sound. Any other is left for the general
//! path to judge.

use super::Queues;
use super::packet::{Endpoint, Header, Kind};
use super::receive::complete;
use crate::descriptor::{Descriptor, Place, Segment, control, status};
use crate::memory::{Memory, Span};
use crate::slab::Key;
use crate::unlikely_if;

/// The longest message that is copied without a call. The quickest paths take only these, and so
/// keep their values in registers.
pub(super) const SHORT: u32 = 64;

/// A sound send of one segment.
#[derive(Clone, Copy)]
pub(super) struct Message<'m> {
    pub descriptor: Descriptor<'m>,
    pub data: Span<'m>,
    pub length: u32,
    has_immediate: bool,
}

impl<'m> Message<'m> {
    #[inline(always)]
    pub fn at(memory: &'m Memory, tag: Key, place: Place) -> Option<Self> {
        let descriptor = Descriptor::granted(memory, tag, place)?;
        let has_immediate = descriptor.plain(control::IMMEDIATE)? != 0;
        let Segment { address, handle, length } = descriptor.segment(0);
        let data = memory.granted(tag, handle, address, length)?;
        unlikely_if(descriptor.length() != length)?;
        Some(Self { descriptor, data, length, has_immediate })
    }

    #[inline(always)]
    pub fn header(&self, to: Endpoint, from: Endpoint, number: u32) -> Header {
        Header::new(Kind::Eager, to, from, number, self.length)
            .with_payload(self.length)
            .with_immediate(self.has_immediate.then(|| self.descriptor.immediate()))
    }
}

/// A sound receive of one segment.
pub(super) struct PlainReceive<'m> {
    pub descriptor: Descriptor<'m>,
    /// No longer than the VI's messages may be.
    buffer: Span<'m>,
}

impl<'m> PlainReceive<'m> {
    #[inline(always)]
    pub fn at_head(vi: &Queues, memory: &'m Memory) -> Option<Self> {
        Self::at(memory, vi.tag, vi.attributes.max_transfer, vi.receives.oldest_unfinished()?)
    }

    #[inline(always)]
    pub fn at(memory: &'m Memory, tag: Key, max_transfer: usize, place: Place) -> Option<Self> {
        let descriptor = Descriptor::granted(memory, tag, place)?;
        descriptor.plain(control::IMMEDIATE | control::FENCE)?;
        unlikely_if(descriptor.length() as usize > max_transfer)?;
        let Segment { address, handle, length } = descriptor.segment(0);
        let buffer = memory.granted(tag, handle, address, length)?;
        Some(Self { descriptor, buffer: buffer.part(0, max_transfer) })
    }

    /// Where the packet's payload goes, if it is a message from the peer that fits.
    #[inline(always)]
    pub fn room_for(&self, header: &Header, local: Endpoint, peer: Endpoint) -> Option<Span<'m>> {
        let length = header.payload() as usize;
        unlikely_if(!header.is_whole_message())?;
        unlikely_if((header.to().0 ^ local.0) | (header.sender().0 ^ peer.0) != 0)?;
        unlikely_if(length > self.buffer.len())?;
        Some(self.buffer.part(0, length))
    }

    /// Returns the status that it gave the descriptor.
    #[inline(always)]
    pub fn complete(&self, header: &Header) -> u32 {
        complete(self.descriptor, status::OP_RECEIVE, header.payload(), header.immediate())
    }
}
