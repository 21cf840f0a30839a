//! Protection tags and registered memory. The provider touches a program's memory only through
//! a [`Span`], and gets one only from the checks here.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Release};

use crate::slab::{Key, Slab};
use crate::unlikely_if;
use crate::{Access, Error, ErrorKind, Result};

/// The null tag of old programs, which matches every other. Only the compatibility mode takes it.
pub const ANY_TAG: Key = 0;

/// Bytes that may be copied from or to while `'a` lasts. Never a Rust reference: a C program may
/// be spinning on them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a ()>,
}

/// # Safety
/// Both pointers are valid for `len` bytes, which is from one to two `T`s.
#[inline(always)]
unsafe fn copy_ends<T>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the first and the last `T` lie within `len` bytes.
    unsafe {
        let last = len - size_of::<T>();
        let ends = (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
        to.cast::<T>().write_unaligned(ends.0);
        to.add(last).cast::<T>().write_unaligned(ends.1);
    }
}

/// Cold, so that callers keep their values in registers when they do not come here.
///
/// # Safety
/// Both pointers are valid for `len` bytes.
#[cold]
#[inline(never)]
unsafe fn copy_any(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the pointers, and they may overlap.
    unsafe { ptr::copy(from, to, len) }
}

impl<'a> Span<'a> {
    pub const EMPTY: Self = Self { start: ptr::dangling_mut(), len: 0, borrow: PhantomData };

    /// # Safety
    /// The bytes must stay mapped for `'a`, with no Rust reference to them in use.
    #[inline]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    #[inline]
    pub fn of(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }

    #[inline]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// At most `len` bytes, from `offset` on.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        let offset = offset.min(self.len);
        Self { start: self.start.wrapping_add(offset), len: len.min(self.len - offset), ..self }
    }

    /// Copies as much as both spans hold, and returns how much that was.
    #[inline(always)]
    pub fn copy_from(self, source: Span<'_>) -> usize {
        let (to, from, len) = (self.start, source.start, self.len.min(source.len));
        // SAFETY: both spans are valid for `len` bytes, and each arm's width is at most that.
        unsafe {
            // A call would be a large part of the cost of a short message.
            if (8..=16).contains(&len) {
                copy_ends::<u64>(from, to, len);
            } else if (17..=32).contains(&len) {
                copy_ends::<u128>(from, to, len);
            } else if (33..=64).contains(&len) {
                copy_ends::<[u128; 2]>(from, to, len);
            } else if len > 64 {
                copy_any(from, to, len);
            } else if len >= 4 {
                copy_ends::<u32>(from, to, len);
            } else if len >= 2 {
                copy_ends::<u16>(from, to, len);
            } else if len == 1 {
                copy_ends::<u8>(from, to, len);
            }
        }
        len
    }

    /// Like `copy_from`, but past the cache where the processor can. The spans must not overlap.
    pub fn stream_from(self, source: Span<'_>) {
        let len = self.len.min(source.len);
        let head = self.start.align_offset(16).min(len);
        let body = if cfg!(target_arch = "x86_64") { (len - head) / 16 * 16 } else { 0 };
        self.copy_from(source.part(0, head));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: both spans hold `head + body` bytes, and each store is aligned. The fence orders
        // these stores before any later one.
        unsafe {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
            for at in (head..head + body).step_by(16) {
                let bytes = _mm_loadu_si128(source.start.add(at).cast());
                _mm_stream_si128(self.start.add(at).cast(), bytes);
            }
            _mm_sfence();
        }
        self.part(head + body, len).copy_from(source.part(head + body, len));
    }

    /// Copies from a slice as much as fits, and returns how much that was.
    #[inline]
    pub fn fill(self, bytes: &[u8]) -> usize {
        // SAFETY: the slice outlives the span, which is only read.
        self.copy_from(unsafe { Span::new(bytes.as_ptr().cast_mut(), bytes.len()) })
    }

    pub fn append_to(self, buffer: &mut Vec<u8>) {
        buffer.reserve(self.len);
        // SAFETY: the room was just reserved, and is initialised before the length covers it.
        unsafe {
            Span::new(buffer.as_mut_ptr().add(buffer.len()), self.len).copy_from(self);
            buffer.set_len(buffer.len() + self.len);
        }
    }

    /// Stores the final bytes of an RDMA write so that they become visible after all before them,
    /// and the largest aligned word among them last and whole.
    pub fn publish(self, bytes: &[u8]) {
        assert_eq!(self.len, bytes.len());
        let end = self.start.addr() + self.len;
        let fits = |width: &usize| *width <= self.len && end.is_multiple_of(*width);
        let Some(width) = [8, 4, 2, 1].into_iter().find(fits) else { return };
        let (body, word) = bytes.split_at(self.len - width);
        // SAFETY: every store lies in the span, and the last is aligned to its width.
        unsafe {
            for (at, byte) in body.iter().enumerate() {
                AtomicU8::from_ptr(self.start.add(at)).store(*byte, Release);
            }
            let last = self.start.add(body.len());
            match *word {
                [a] => AtomicU8::from_ptr(last).store(a, Release),
                [a, b] => {
                    AtomicU16::from_ptr(last.cast()).store(u16::from_ne_bytes([a, b]), Release)
                }
                [a, b, c, d] => {
                    AtomicU32::from_ptr(last.cast())
                        .store(u32::from_ne_bytes([a, b, c, d]), Release);
                }
                _ => {
                    let word = u64::from_ne_bytes(word.try_into().expect("the only width left"));
                    AtomicU64::from_ptr(last.cast()).store(word, Release);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    start: u64,
    len: u64,
    pub tag: Key,
    pub access: Access,
}

/// The range, if it lies in the extent.
///
/// # Safety
/// The extent must be that of a region that stays registered for `'a`.
#[inline(always)]
unsafe fn within<'a>(start: u64, extent: u64, address: u64, len: u32) -> Option<Span<'a>> {
    // An address below the start wraps to beyond any extent.
    unlikely_if(extent < len.into())?;
    unlikely_if(extent - u64::from(len) < address.wrapping_sub(start))?;
    let start = ptr::with_exposed_provenance_mut(usize::try_from(address).ok()?);
    // SAFETY: the range is inside a region, which `register`'s caller keeps valid.
    Some(unsafe { Span::new(start, len as usize) })
}

impl Region {
    pub fn extent(&self) -> Range<u64> {
        self.start..self.start + self.len
    }

    fn span(&self, tag: Key, address: u64, len: u32) -> Option<Span<'_>> {
        if self.tag != tag && self.tag != ANY_TAG && tag != ANY_TAG {
            return None;
        }
        // SAFETY: the region cannot be removed while it is borrowed.
        unsafe { within(self.start, self.len, address, len) }
    }
}

/// What the data path needs of a region, arranged to be checked in few instructions.
#[derive(Clone, Copy, Debug)]
#[repr(align(32))]
struct Grant {
    handle: Key,
    tag: Key,
    start: u64,
    len: u64,
}

/// Whatever is asked for, it covers no byte.
const NO_GRANT: Grant = Grant { handle: Key::MAX, tag: Key::MAX, start: 0, len: 0 };

/// A region takes the entry that its handle's low bits name, from any other that had it.
const GRANTS: usize = 1024;

#[derive(Debug)]
pub(crate) struct Memory {
    regions: Slab<Region>,
    grants: [Grant; GRANTS],
    /// How many VIs and regions use each tag.
    tags: Slab<usize>,
    takes_any_tag: bool,
}

impl Memory {
    pub fn new(takes_any_tag: bool) -> Self {
        let grants = [NO_GRANT; GRANTS];
        Self { regions: Slab::default(), grants, tags: Slab::default(), takes_any_tag }
    }

    pub fn create_tag(&mut self) -> Result<Key> {
        self.tags.insert("protection tags", |_| 0)
    }

    pub fn destroy_tag(&mut self, tag: Key) -> Result<()> {
        if *self.tags.get(tag).ok_or_else(Error::stale)? > 0 {
            return Err(Error::resource("the tag is in use; destroy its VIs and regions first"));
        }
        self.tags.remove(tag);
        Ok(())
    }

    pub fn hold_tag(&mut self, tag: Key) -> Result<()> {
        match self.tags.get_mut(tag) {
            Some(users) => *users += 1,
            None if tag == ANY_TAG && self.takes_any_tag => {}
            None => return Err(Error::new(ErrorKind::Tag, "the tag is not one of this NIC's")),
        }
        Ok(())
    }

    pub fn release_tag(&mut self, tag: Key) {
        if let Some(users) = self.tags.get_mut(tag) {
            *users -= 1;
        }
    }

    /// # Safety
    /// Until it is deregistered the memory must stay mapped, and no Rust reference may be used on
    /// any part of it that a posted descriptor names or that `access` opens to the peer.
    pub unsafe fn register(
        &mut self,
        start: *mut u8,
        len: usize,
        tag: Key,
        access: Access,
    ) -> Result<Key> {
        if start.is_null() || len == 0 || start.addr().checked_add(len).is_none() {
            return Err(Error::invalid("a region needs an address and at least one byte"));
        }
        self.hold_tag(tag)?;
        let region =
            Region { start: start.expose_provenance() as u64, len: len as u64, tag, access };
        let handle = self.regions.insert("memory regions", |_| region);
        handle.inspect(|handle| self.renew_grant(*handle)).inspect_err(|_| self.release_tag(tag))
    }

    /// Called after every change to a region.
    fn renew_grant(&mut self, handle: Key) {
        let grant = &mut self.grants[handle as usize % GRANTS];
        if let Some(&Region { tag, start, len, .. }) = self.regions.get(handle) {
            *grant = Grant { handle, tag, start, len };
        } else if grant.handle == handle {
            *grant = NO_GRANT;
        }
    }

    /// The region with this handle, which must have been registered at this address.
    pub fn region(&self, handle: Key, start: u64) -> Result<Region> {
        self.regions.get(handle).copied().filter(|r| r.start == start).ok_or_else(Error::stale)
    }

    pub fn deregister(&mut self, handle: Key, start: u64) -> Result<()> {
        let tag = self.region(handle, start)?.tag;
        self.release_tag(tag);
        self.regions.remove(handle);
        self.renew_grant(handle);
        Ok(())
    }

    pub fn protect(&mut self, handle: Key, start: u64, tag: Key, access: Access) -> Result<()> {
        let old = self.region(handle, start)?;
        self.hold_tag(tag)?;
        self.release_tag(old.tag);
        *self.regions.get_mut(handle).ok_or_else(Error::stale)? = Region { tag, access, ..old };
        self.renew_grant(handle);
        Ok(())
    }

    pub fn is_live(&self, handle: Key) -> bool {
        self.regions.get(handle).is_some()
    }

    /// A range for the program's own descriptors to use.
    #[inline(always)]
    pub fn local(&self, tag: Key, handle: Key, address: u64, len: u32) -> Option<Span<'_>> {
        self.granted(tag, handle, address, len).or_else(|| self.look_up(tag, handle, address, len))
    }

    /// As `local`, but it may miss a range that is allowed.
    #[inline(always)]
    pub fn granted(&self, tag: Key, handle: Key, address: u64, len: u32) -> Option<Span<'_>> {
        let grant = &self.grants[handle as usize % GRANTS];
        unlikely_if(grant.handle != handle)?;
        unlikely_if(grant.tag != tag)?;
        // SAFETY: a grant describes a live region, which cannot be removed while it is borrowed.
        unsafe { within(grant.start, grant.len, address, len) }
    }

    #[cold]
    fn look_up(&self, tag: Key, handle: Key, address: u64, len: u32) -> Option<Span<'_>> {
        self.regions.get(handle)?.span(tag, address, len)
    }

    /// Whether any region of the tag holds the range, and if need be opens it to the peer's reads.
    pub fn covers(&self, tag: Key, range: &Range<u64>, for_reads: bool) -> bool {
        let Ok(len) = u32::try_from(range.end - range.start) else { return false };
        let regions = self.regions.keys().into_iter().filter_map(|key| self.regions.get(key));
        let mut allowed = regions.filter(|region| region.access.read || !for_reads);
        allowed.any(|region| region.span(tag, range.start, len).is_some())
    }

    /// A range for the peer to write.
    pub fn writable(&self, tag: Key, handle: Key, address: u64, len: u32) -> Option<Span<'_>> {
        self.regions.get(handle).filter(|region| region.access.write)?.span(tag, address, len)
    }

    /// A range for the peer to read.
    pub fn readable(&self, tag: Key, handle: Key, address: u64, len: u32) -> Option<Span<'_>> {
        self.regions.get(handle).filter(|region| region.access.read)?.span(tag, address, len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_and_publishes_every_short_length_at_every_alignment() {
        let source: Vec<u8> = (1..=72).collect();
        for offset in 0..8 {
            for len in 0..=72 {
                let mut expected = [0; 80];
                expected[offset..offset + len].copy_from_slice(&source[..len]);
                let (mut copied, mut published) = ([0; 80], [0; 80]);
                assert_eq!(Span::of(&mut copied).part(offset, len).fill(&source), len);
                Span::of(&mut published).part(offset, len).publish(&source[..len]);
                assert_eq!((copied, published), (expected, expected));
            }
        }
    }
}
