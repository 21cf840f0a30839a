//! One end of a connection with no threads, for the tests and the fuzzer to drive by hand.
#![allow(unsafe_code)]

use crate::descriptor::{self, Control, Place, Segment};
use crate::memory::{Memory, Span};
use crate::protocol::queue::Outbox;
use crate::protocol::{Host, Rules, Vi};
use crate::slab::Key;
use crate::{Access, Attributes, Reliability, Side};

/// What the arena holds where nothing has been stored.
pub(crate) const BLANK: u8 = 0xEE;

pub(crate) struct End {
    pub host: Host,
    pub vi: Vi,
    pub tag: Key,
    /// Reached only through `start`.
    arena: Vec<u8>,
    start: *mut u8,
    used: usize,
}

impl End {
    pub fn new(level: Reliability, arena: usize) -> Self {
        let mut memory = Memory::new(false);
        let tag = memory.create_tag().expect("the table is empty");
        memory.hold_tag(tag).expect("the tag is live");
        let rules = Rules { eager_limit: u32::MAX, lax: false };
        let attributes = Attributes::new(level).with_access(Access::READ_WRITE);
        let mut arena = Vec::with_capacity(arena);
        let start: *mut u8 = arena.as_mut_ptr();
        Self {
            host: Host { memory, outbox: Outbox::default(), rules },
            vi: Vi::new(1, tag, attributes, [None; 2]),
            tag,
            used: start.align_offset(64),
            start,
            arena,
        }
    }

    fn span(&self, address: u64, length: usize) -> Span<'_> {
        let offset = usize::try_from(address).expect("an address") - self.start.addr();
        assert!(offset + length <= self.used && self.used <= self.arena.capacity());
        // SAFETY: the range is in the arena, to which no reference is ever made.
        unsafe { Span::new(self.start.add(offset), length) }
    }

    /// Registers fresh memory as a region of its own, with unregistered blanks after it.
    pub fn region(&mut self, bytes: &[u8], access: Access) -> Segment {
        let start = self.start.wrapping_add(self.used);
        let (address, room) = (start.addr() as u64, (bytes.len() + 1).next_multiple_of(64));
        self.used += room;
        self.span(address, room).fill(&vec![BLANK; room]);
        self.span(address, room).fill(bytes);
        // SAFETY: the arena outlives the table, and no reference to it is ever made.
        let handle =
            unsafe { self.host.memory.register(start, bytes.len().max(1), self.tag, access) };
        let length = bytes.len().try_into().expect("a small region");
        Segment { address, handle: handle.expect("the table has room"), length }
    }

    /// Registers memory without the cost of filling it. It must not be read.
    #[cfg(test)]
    pub fn unused(&mut self, length: u32) -> Segment {
        let start = self.start.wrapping_add(self.used);
        self.used += length as usize;
        let span = self.span(start.addr() as u64, length as usize).len();
        // SAFETY: as in `region`.
        let handle = unsafe { self.host.memory.register(start, span, self.tag, Access::NONE) };
        Segment { address: start.addr() as u64, handle: handle.unwrap(), length }
    }

    pub fn blank(&mut self, length: usize, access: Access) -> Segment {
        self.region(&vec![BLANK; length], access)
    }

    pub fn bytes(&self, segment: Segment) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.span(segment.address, segment.length as usize).append_to(&mut bytes);
        bytes
    }

    /// Makes a descriptor in a region of its own. `edit` may spoil it.
    pub fn describe(&mut self, segments: &[Segment], edit: impl FnOnce(&mut Control)) -> Place {
        let mut fields = Control {
            segments: segments.len().try_into().expect("few segments"),
            length: segments.iter().fold(0, |sum, segment| segment.length.wrapping_add(sum)),
            status: u32::MAX,
            ..Control::default()
        };
        edit(&mut fields);
        let mut bytes = vec![0; descriptor::size_with(segments.len())];
        descriptor::write(&mut bytes, fields, segments.iter().copied());
        let Segment { address, handle, .. } = self.region(&bytes, Access::NONE);
        Place { address, handle }
    }

    pub fn post(&mut self, side: Side, place: Place) -> Place {
        match side {
            Side::Send if self.vi.send_express(&mut self.host, place).is_some() => {
                self.vi.transmit(&mut self.host);
                Ok(())
            }
            Side::Send => self.vi.post_send(&mut self.host, place),
            Side::Receive if self.vi.post_receive_express(&self.host.memory, place) => Ok(()),
            Side::Receive => self.vi.post_receive(&mut self.host, place),
        }
        .expect("the queue has room");
        place
    }

    pub fn fields(&self, place: Place) -> Control {
        descriptor::read(&self.bytes(Segment { address: place.address, handle: 0, length: 32 }))
    }
}
