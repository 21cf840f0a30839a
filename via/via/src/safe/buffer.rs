//! Registered memory that the program owns.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::descriptor::Segment;
use crate::memory::Span;
use crate::raw::Key;
use crate::{Access, Error, Result, Tag, limits};

/// Zeroed memory, aligned for a descriptor and registered for as long as it lives.
#[derive(Debug)]
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
    handle: Key,
    tag: Tag,
}

// SAFETY: it owns its bytes, which belong to no thread.
unsafe impl Send for Allocation {}
// SAFETY: a shared buffer is only read, and a window is only copied under the NIC's lock.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(tag: &Tag, size: usize, access: Access) -> Result<Self> {
        let refused = || Error::resource(format!("cannot allocate {size} bytes; ask for less"));
        let layout = Layout::from_size_align(size.max(1), 64).map_err(|_| refused())?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(refused)?;
        let mut memory = Self { start, layout, handle: 0, tag: tag.clone() };
        // SAFETY: `drop` deregisters before it frees. A buffer lends out references only while it
        // is not posted and is closed to peers, and a window never does.
        memory.handle =
            unsafe { tag.nic().raw().register(start.as_ptr(), layout.size(), tag.key(), access) }?;
        Ok(memory)
    }

    fn address(&self) -> u64 {
        self.start.addr().get() as u64
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // It fails only if the memory was never registered.
        let _ = self.tag.nic().raw().deregister(self.handle, self.address());
        // SAFETY: it was allocated with this layout, and the provider can no longer reach it.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// Bytes to send or to receive into. Posting moves the buffer to the provider, and its
/// [`Completion`](crate::Completion) gives it back, so it cannot be touched in between:
///
/// ```compile_fail,E0382
/// # fn misuse(vi: &via::Vi, mut buffer: via::Buffer) {
/// vi.post_receive(buffer);
/// buffer[0] = 1;
/// # }
/// ```
///
/// It derefs to its first `len` bytes. A send, a write and a read move that many; a receive may
/// fill its capacity, and sets its length to what came.
#[derive(Debug)]
pub struct Buffer {
    memory: Allocation,
    len: usize,
    capacity: usize,
}

impl Buffer {
    pub(super) fn new(tag: &Tag, capacity: usize) -> Result<Self> {
        let most = limits::TRANSFER_SIZE;
        if capacity > most {
            return Err(Error::invalid(format!(
                "a buffer holds at most {most} bytes; use several"
            )));
        }
        Ok(Self { memory: Allocation::new(tag, capacity, Access::NONE)?, len: capacity, capacity })
    }

    /// The most that it can hold.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Sets the length. The bytes keep whatever they last held.
    ///
    /// # Panics
    /// If `len` is above the capacity.
    pub fn set_len(&mut self, len: usize) {
        assert!(len <= self.capacity, "length {len} is above the capacity {}", self.capacity);
        self.len = len;
    }

    pub(super) fn segment(&self, len: usize) -> Segment {
        let length = u32::try_from(len).expect("within the transfer limit");
        Segment { address: self.memory.address(), handle: self.memory.handle, length }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and the provider has them only while it owns `self`.
        unsafe { std::slice::from_raw_parts(self.memory.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.memory.start.as_ptr(), self.len) }
    }
}

impl From<Buffer> for Vec<Buffer> {
    fn from(buffer: Buffer) -> Self {
        vec![buffer]
    }
}

/// Memory that peers may use by RDMA at any moment. So it is copied in and out, and never lent:
///
/// ```compile_fail,E0608
/// # fn misuse(window: &via::Window) {
/// let bytes: &[u8] = &window[..];
/// # }
/// ```
///
/// The last 8 bytes of a peer's write appear after all the others.
#[derive(Debug)]
pub struct Window {
    memory: Allocation,
    size: usize,
}

impl Window {
    pub(super) fn new(tag: &Tag, size: usize, access: Access) -> Result<Self> {
        Ok(Self { memory: Allocation::new(tag, size, access)?, size })
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// What a peer needs in order to reach its first byte.
    pub fn remote(&self) -> RemoteMemory {
        RemoteMemory { address: self.memory.address(), handle: self.memory.handle }
    }

    fn copy(&self, offset: usize, len: usize, copy: impl FnOnce(Span<'_>) -> usize) -> Result<()> {
        let size = self.size;
        if offset.checked_add(len).is_none_or(|end| end > size) {
            return Err(Error::invalid(format!(
                "{len} bytes at {offset} leave a window of {size}"
            )));
        }
        // SAFETY: the window outlives the span, and no reference to its bytes ever exists.
        let whole = unsafe { Span::new(self.memory.start.as_ptr(), size) };
        // Only an adapter acts for a peer outside this lock, and it never stores a last word.
        self.memory.tag.nic().raw().with(|_| Ok(copy(whole.part(offset, len)))).map(drop)
    }

    /// Copies bytes out.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.copy(offset, into.len(), |span| Span::of(into).copy_from(span))
    }

    /// Copies bytes in.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.copy(offset, bytes.len(), |span| span.fill(bytes))
    }
}

/// A place in a peer's memory: its address there, and the handle of its region. The program
/// passes these to the peer itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RemoteMemory {
    address: u64,
    handle: u32,
}

impl RemoteMemory {
    /// From the values that the peer sent.
    pub fn new(address: u64, handle: u32) -> Self {
        Self { address, handle }
    }

    /// The address in the peer's process.
    pub fn address(self) -> u64 {
        self.address
    }

    /// The handle of the peer's region.
    pub fn handle(self) -> u32 {
        self.handle
    }

    /// The place this many bytes further on.
    #[must_use]
    pub fn offset(self, bytes: u64) -> Self {
        Self { address: self.address.wrapping_add(bytes), ..self }
    }
}
