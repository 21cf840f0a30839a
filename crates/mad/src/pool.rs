//! Buffers that go round, so that a steady sweep allocates nothing.

use std::cell::RefCell;
use std::{fmt, mem, ops};

use fabwatch_wire::{Layout, MadHeader, Truncated};

/// Enough for full windows; what a large batch needs beyond it is freed afterwards.
const KEPT_BUFFERS: usize = 1024;

thread_local! {
    static FREE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// The bytes of one MAD, header included. Once it is dropped, its buffer is used again.
pub struct Mad {
    bytes: Vec<u8>,
}

impl Mad {
    /// The caller has checked that `bytes` hold a header.
    #[inline]
    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        let free = FREE.try_with(|free| free.borrow_mut().pop());
        let mut mad = Self { bytes: free.ok().flatten().unwrap_or_default() };
        mad.overwrite(bytes);
        mad
    }

    /// The common header.
    pub fn header(&self) -> &MadHeader {
        MadHeader::parse(&self.bytes).expect("checked when the buffer was filled")
    }

    /// The whole MAD as `L`, such as an [`Smp`](fabwatch_wire::ib::smp::Smp).
    pub fn parse<L: Layout>(&self) -> Result<&L, Truncated> {
        L::parse(&self.bytes)
    }

    pub(crate) fn parse_mut<L: Layout>(&mut self) -> Result<&mut L, Truncated> {
        L::parse_mut(&mut self.bytes)
    }

    pub(crate) fn header_mut(&mut self) -> &mut MadHeader {
        self.parse_mut().expect("checked when the buffer was filled")
    }

    pub(crate) fn overwrite(&mut self, bytes: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
    }
}

impl ops::Deref for Mad {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Mad {
    fn drop(&mut self) {
        // A thread that is ending has no use for it.
        _ = FREE.try_with(|free| {
            let mut free = free.borrow_mut();
            if free.len() < KEPT_BUFFERS {
                free.push(mem::take(&mut self.bytes));
            }
        });
    }
}

/// Shows only the header: the rest can hold keys.
impl fmt::Debug for Mad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = self.header();
        f.debug_struct("Mad")
            .field("class", &header.class())
            .field("method", &header.method())
            .field("attribute", &header.attribute_id())
            .field("len", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
