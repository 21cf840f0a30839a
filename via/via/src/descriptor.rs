//! Descriptors, as they lie in the program's memory.
//!
//! The program, or a peer by RDMA, can change one at any moment. So each field is read once, and
//! it is the copy that is checked and used.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, Ordering::Release};

use crate::memory::{Memory, Span};
use crate::slab::Key;
use crate::unlikely_if;

pub(crate) const ALIGNMENT: u64 = 64;

/// The bits of a descriptor's `Control` field.
pub(crate) mod control {
    pub const OP_SEND_RECEIVE: u16 = 0;
    pub const OP_WRITE: u16 = 1;
    pub const OP_READ: u16 = 2;
    pub const OP_MASK: u16 = 3;
    pub const IMMEDIATE: u16 = 4;
    pub const FENCE: u16 = 8;
    pub const RESERVED: u16 = 0xFFF0;
}

/// The bits of a descriptor's `Status` field.
pub(crate) mod status {
    pub const DONE: u32 = 1;
    pub const FORMAT: u32 = 2;
    pub const PROTECTION: u32 = 4;
    pub const LENGTH: u32 = 8;
    pub const FLUSHED: u32 = 0x20;
    pub const TRANSPORT: u32 = 0x40;
    pub const RDMA_PROTECTION: u32 = 0x80;
    pub const REMOTE_DESCRIPTOR: u32 = 0x100;
    pub const ERRORS: u32 = 0x1FE;
    pub const OP_SEND: u32 = 0;
    pub const OP_RECEIVE: u32 = 0x1_0000;
    pub const OP_WRITE: u32 = 0x2_0000;
    pub const OP_REMOTE_WRITE: u32 = 0x3_0000;
    pub const OP_READ: u32 = 0x4_0000;
    pub const OP_MASK: u32 = 0x7_0000;
    pub const IMMEDIATE: u32 = 0x8_0000;
}

/// `VIP_CONTROL_SEGMENT`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Control {
    pub next: u64,
    pub next_handle: u32,
    pub segments: u16,
    pub control: u16,
    pub reserved: u32,
    pub immediate: u32,
    pub length: u32,
    pub status: u32,
}

/// `VIP_DATA_SEGMENT`, or `VIP_ADDRESS_SEGMENT` with its reserved word in `length`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Segment {
    pub address: u64,
    pub handle: Key,
    pub length: u32,
}

const CONTROL_SIZE: u32 = 32;
const SEGMENT_SIZE: u32 = 16;
const _: () = assert!(size_of::<Control>() == CONTROL_SIZE as usize);
const _: () = assert!(size_of::<Segment>() == SEGMENT_SIZE as usize);

/// Where the program says that a descriptor is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub address: u64,
    pub handle: Key,
}

/// A descriptor whose control segment has passed protection.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Descriptor<'m> {
    span: Span<'m>,
}

impl<'m> Descriptor<'m> {
    #[inline(always)]
    pub fn at(memory: &'m Memory, tag: Key, place: Place) -> Option<Self> {
        Self::with_segments(memory, tag, place, 0)
    }

    /// A descriptor whose first `count` segments have passed too.
    #[inline(always)]
    pub fn with_segments(memory: &'m Memory, tag: Key, place: Place, count: u16) -> Option<Self> {
        let size = CONTROL_SIZE + SEGMENT_SIZE * u32::from(count);
        let span = memory.local(tag, place.handle, place.address, size)?;
        place.address.is_multiple_of(ALIGNMENT).then_some(Self { span })
    }

    /// One with a first segment, if that can be shown quickly.
    #[inline(always)]
    pub fn granted(memory: &'m Memory, tag: Key, place: Place) -> Option<Self> {
        let span = memory.granted(tag, place.handle, place.address, CONTROL_SIZE + SEGMENT_SIZE)?;
        unlikely_if(!place.address.is_multiple_of(ALIGNMENT))?;
        Some(Self { span })
    }

    #[inline(always)]
    pub fn address(self) -> u64 {
        self.span.start().addr() as u64
    }

    #[inline]
    fn fields(self) -> *mut Control {
        self.span.start().cast()
    }

    /// The fields that the program sets. The others read as zero.
    #[inline]
    pub fn control(self) -> Control {
        let fields = self.fields();
        // SAFETY: the span is aligned and holds a control segment.
        unsafe {
            Control {
                segments: (&raw const (*fields).segments).read_volatile(),
                control: (&raw const (*fields).control).read_volatile(),
                reserved: (&raw const (*fields).reserved).read_volatile(),
                immediate: (&raw const (*fields).immediate).read_volatile(),
                length: (&raw const (*fields).length).read_volatile(),
                ..Control::default()
            }
        }
    }

    /// The `Control` field, if there is one segment, and no bit is set there but those `allowed`,
    /// nor any in the reserved word.
    #[inline(always)]
    pub fn plain(self, allowed: u16) -> Option<u16> {
        let pair = |segments: u16, control: u16| {
            let ([a, b], [c, d]) = (segments.to_ne_bytes(), control.to_ne_bytes());
            u32::from_ne_bytes([a, b, c, d])
        };
        let fields = self.fields();
        // SAFETY: the span is aligned and holds a control segment, in which these two share a word.
        let both =
            unsafe { fields.byte_add(offset_of!(Control, segments)).cast::<u32>().read_volatile() };
        unlikely_if(both & !pair(0, allowed) != pair(1, 0))?;
        // SAFETY: as above.
        unlikely_if(unsafe { (&raw const (*fields).reserved).read_volatile() } != 0)?;
        let [_, _, c, d] = both.to_ne_bytes();
        Some(u16::from_ne_bytes([c, d]))
    }

    #[inline(always)]
    pub fn length(self) -> u32 {
        // SAFETY: the span is aligned and holds a control segment.
        unsafe { (&raw const (*self.fields()).length).read_volatile() }
    }

    #[inline(always)]
    pub fn immediate(self) -> u32 {
        // SAFETY: the span is aligned and holds a control segment.
        unsafe { (&raw const (*self.fields()).immediate).read_volatile() }
    }

    #[inline]
    pub fn segment(self, index: u16) -> Segment {
        let offset = (CONTROL_SIZE + SEGMENT_SIZE * u32::from(index)) as usize;
        assert!(offset + SEGMENT_SIZE as usize <= self.span.len());
        // SAFETY: the segment is in the span, at a multiple of 16 from its aligned start.
        unsafe {
            let segment = self.span.start().add(offset).cast::<Segment>();
            Segment {
                address: (&raw const (*segment).address).read_volatile(),
                handle: (&raw const (*segment).handle).read_volatile(),
                length: (&raw const (*segment).length).read_volatile(),
            }
        }
    }

    #[inline]
    pub fn set_length(self, length: u32) {
        // SAFETY: the span is aligned and holds a control segment.
        unsafe { (&raw mut (*self.fields()).length).write_volatile(length) }
    }

    #[inline]
    pub fn set_immediate(self, immediate: u32) {
        // SAFETY: the span is aligned and holds a control segment.
        unsafe { (&raw mut (*self.fields()).immediate).write_volatile(immediate) }
    }

    /// A program that spins on the status sees everything else first.
    #[inline]
    pub fn set_status(self, status: u32) {
        // SAFETY: the span is aligned and holds a control segment.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.fields()).status) }.store(status, Release);
    }
}

/// A private copy of a descriptor's data segments, used up as the data moves.
#[derive(Debug, Default)]
pub(crate) struct Cursor {
    /// None is empty, and the next to use is last.
    remaining: Vec<Segment>,
}

impl Cursor {
    /// Takes segments `first..count`, and returns the sum of their lengths.
    pub fn load(&mut self, descriptor: Descriptor<'_>, first: u16, count: u16) -> u64 {
        self.remaining.clear();
        let segments = (first..count).rev().map(|index| descriptor.segment(index));
        self.remaining.extend(segments.filter(|segment| segment.length > 0));
        self.remaining.iter().map(|segment| u64::from(segment.length)).sum()
    }

    /// Forgets all but the first `bytes` bytes.
    pub fn trim(&mut self, mut bytes: u32) {
        for segment in self.remaining.iter_mut().rev() {
            segment.length = segment.length.min(bytes);
            bytes -= segment.length;
        }
        self.remaining.retain(|segment| segment.length > 0);
    }

    pub fn passes(&self, memory: &Memory, tag: Key) -> bool {
        self.remaining.iter().all(|s| memory.local(tag, s.handle, s.address, s.length).is_some())
    }

    /// The next piece, of at most `most` bytes. It is checked afresh, since the program may have
    /// deregistered it since the last.
    pub fn piece<'m>(&self, memory: &'m Memory, tag: Key, most: u32) -> Option<Span<'m>> {
        let segment = self.remaining.last()?;
        memory.local(tag, segment.handle, segment.address, segment.length.min(most))
    }

    /// Moves past some or all of the last piece.
    pub fn advance(&mut self, bytes: u32) {
        let Some(segment) = self.remaining.last_mut() else { return };
        segment.address += u64::from(bytes);
        segment.length -= bytes;
        if segment.length == 0 {
            self.remaining.pop();
        }
    }
}

/// Lays a descriptor out at the start of `bytes`.
pub(crate) fn write(bytes: &mut [u8], fields: Control, segments: impl Iterator<Item = Segment>) {
    let (head, rest) = bytes.split_at_mut(CONTROL_SIZE as usize);
    // SAFETY: `head` is the size of a `Control`, which has no padding.
    unsafe { head.as_mut_ptr().cast::<Control>().write_unaligned(fields) };
    for (segment, room) in segments.zip(rest.chunks_exact_mut(SEGMENT_SIZE as usize)) {
        // SAFETY: `room` is the size of a `Segment`, which has no padding.
        unsafe { room.as_mut_ptr().cast::<Segment>().write_unaligned(segment) };
    }
}

/// The control segment at the start of `bytes`.
pub(crate) fn read(bytes: &[u8]) -> Control {
    // SAFETY: the slice is the size of a `Control`, for which any bytes are valid.
    unsafe { bytes[..CONTROL_SIZE as usize].as_ptr().cast::<Control>().read_unaligned() }
}

/// The bytes that a descriptor with this many segments takes.
pub(crate) fn size_with(segments: usize) -> usize {
    CONTROL_SIZE as usize + SEGMENT_SIZE as usize * segments
}
