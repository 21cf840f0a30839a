//! An open adapter, and the memory that it may reach for one connection.

use std::ffi::CStr;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::RdmaPort;
use super::abi::{self, Library};
use crate::memory::Span;
use crate::{Config, Error, Result};

/// Turns the library's null into the error that came with it.
pub(super) fn made<T>(object: *mut T) -> io::Result<NonNull<T>> {
    NonNull::new(object).ok_or_else(io::Error::last_os_error)
}

/// Providers return an error's number, or its negative.
pub(super) fn done(code: i32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.saturating_abs())) }
}

/// The port that all the connections of a NIC handle use.
#[derive(Debug)]
pub(crate) struct Adapter {
    pub(super) library: &'static Library,
    pub(super) context: NonNull<abi::Context>,
    /// A copy of the context's table of functions.
    pub(super) calls: abi::Context,
    pub port: RdmaPort,
    /// The active ports that were passed over for it.
    pub other_ports: Vec<RdmaPort>,
    pub(super) gid_index: u8,
    /// The program chose the GID or the traffic class, so even InfiniBand needs a global header.
    pub(super) needs_gid: bool,
    /// The partition that the program chose. Its index can change, so each connection looks it up.
    pub(super) pkey: Option<u16>,
    pub(super) sl: u8,
    pub(super) traffic_class: u8,
    /// Tests turn it off, to be like the adapters that have none.
    pub uses_windows: bool,
}

// SAFETY: libibverbs is thread-safe, and the context is closed only by `drop`.
unsafe impl Send for Adapter {}
// SAFETY: as above.
unsafe impl Sync for Adapter {}

impl Adapter {
    pub fn open(config: &Config) -> Result<Self> {
        let (port, other_ports) = RdmaPort::choose(&RdmaPort::all(), config.adapter.as_deref())?;
        let (gid_index, _) = port.source(config.gid_index)?;
        port.pkey_index(config.pkey)?;
        let library = abi::library()?;
        // SAFETY: the list has `count` devices, which are used only until it is freed.
        let context = unsafe {
            let mut count = 0;
            made((library.get_device_list)(&raw mut count)).and_then(|list| {
                let devices =
                    std::slice::from_raw_parts(list.as_ptr(), count.try_into().unwrap_or(0));
                let device = devices.iter().find(|device| {
                    let name = (library.get_device_name)(**device);
                    !name.is_null() && CStr::from_ptr(name).to_bytes() == port.device.as_bytes()
                });
                let device = device.ok_or_else(|| io::Error::other("libibverbs does not list it"));
                let context = device.and_then(|device| made((library.open_device)(*device)));
                (library.free_device_list)(list.as_ptr());
                context
            })
        };
        let context = context.map_err(|cause| {
            Error::resource(format!(
                "cannot open {port}: {cause}; install its provider (ibverbs-providers), load \
                 ib_uverbs, and check the permissions in /dev/infiniband"
            ))
        })?;
        // SAFETY: the context is open, and its table does not change.
        let calls = unsafe { context.read() };
        Ok(Self {
            library,
            context,
            calls,
            port,
            other_ports,
            gid_index,
            needs_gid: config.gid_index.is_some() || config.traffic_class.is_some(),
            pkey: config.pkey,
            sl: config.sl,
            traffic_class: config.traffic_class.unwrap_or(0),
            uses_windows: true,
        })
    }

    /// The port as it is now: a subnet manager may give it another LID at any time.
    pub(super) fn query(&self) -> Result<abi::PortAttr> {
        let (mut port, context) = (abi::PortAttr::default(), self.context.as_ptr());
        // SAFETY: the context is open, and the call fills no more than is declared.
        let code = unsafe { (self.library.query_port)(context, self.port.number, &raw mut port) };
        if code == 0 && port.state == abi::PORT_ACTIVE {
            Ok(port)
        } else {
            Err(self.port.inactive())
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: whatever was made from the context held the adapter, and is gone.
        unsafe { (self.library.close_device)(self.context.as_ptr()) };
    }
}

/// A protection domain. Each connection has its own, so no key is of use to another peer.
#[derive(Debug)]
pub(super) struct Domain {
    pub adapter: Arc<Adapter>,
    pub raw: NonNull<abi::Pd>,
}

// SAFETY: libibverbs is thread-safe, and the domain is freed only by `drop`.
unsafe impl Send for Domain {}
// SAFETY: as above.
unsafe impl Sync for Domain {}

impl Domain {
    pub fn new(adapter: &Arc<Adapter>) -> io::Result<Arc<Self>> {
        // SAFETY: the context is open.
        let raw = made(unsafe { (adapter.library.alloc_pd)(adapter.context.as_ptr()) })?;
        Ok(Arc::new(Self { adapter: adapter.clone(), raw }))
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: whatever was made in the domain held it, and is gone.
        unsafe { (self.adapter.library.dealloc_pd)(self.raw.as_ptr()) };
    }
}

pub(super) fn extent(span: Span<'_>) -> Range<u64> {
    let start = span.start().addr() as u64;
    start..start + span.len() as u64
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Pinned memory. Once it is dropped the adapter no longer reaches it.
#[derive(Debug)]
pub(super) struct Region {
    domain: Arc<Domain>,
    pub raw: NonNull<abi::Mr>,
    pub extent: Range<u64>,
    pub local_key: u32,
    pub remote_key: u32,
}

// SAFETY: libibverbs is thread-safe, and the region is freed only by `drop`.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    /// # Safety
    /// The memory must stay the provider's to use until the region is dropped.
    pub unsafe fn new(domain: &Arc<Domain>, span: Span<'_>, access: u32) -> io::Result<Self> {
        let register = domain.adapter.library.reg_mr;
        // SAFETY: the domain is live, the span is mapped, and a result that is not null is valid.
        let (raw, keys) = unsafe {
            let raw = made(register(domain.raw.as_ptr(), span.start().cast(), span.len(), access))?;
            (raw, raw.read())
        };
        let (local_key, remote_key) = (keys.lkey, keys.rkey);
        Ok(Self { domain: domain.clone(), raw, extent: extent(span), local_key, remote_key })
    }

    pub fn piece(&self, span: Span<'_>) -> abi::Sge {
        let length = u32::try_from(span.len()).expect("no longer than a packet");
        abi::Sge { addr: extent(span).start, length, lkey: self.local_key }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: it is live, and a window that is bound to it holds it.
        unsafe { (self.domain.adapter.library.dereg_mr)(self.raw.as_ptr()) };
    }
}

/// Pinned memory of the link's own, closed to the peer's RDMA.
#[derive(Debug)]
pub(super) struct Arena {
    /// Before `bytes`, so that it is dropped first.
    pub region: Region,
    bytes: Bytes,
}

/// Never reached by a reference, since the adapter writes to it.
#[derive(Debug)]
struct Bytes(*mut [u8]);

// SAFETY: it owns its bytes, which belong to no thread.
unsafe impl Send for Bytes {}

impl Drop for Bytes {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

impl Arena {
    pub fn new(domain: &Arc<Domain>, size: usize) -> io::Result<Self> {
        let bytes = Bytes(Box::into_raw(vec![0; size].into_boxed_slice()));
        // SAFETY: the bytes outlive the region.
        let region = unsafe {
            Region::new(domain, Span::new(bytes.0.cast(), size), abi::ACCESS_LOCAL_WRITE)
        };
        Ok(Self { region: region?, bytes })
    }

    pub fn span(&self) -> Span<'_> {
        // SAFETY: the bytes live as long as the arena.
        unsafe { Span::new(self.bytes.0.cast(), self.bytes.0.len()) }
    }
}

/// A memory window: a key that the adapter points at a range, and voids again, with no system call.
#[derive(Debug)]
pub(super) struct Window {
    domain: Arc<Domain>,
    raw: NonNull<abi::Mw>,
    pub key: u32,
    /// What it is bound to, which must outlive the binding.
    pub region: Option<Arc<Region>>,
}

// SAFETY: libibverbs is thread-safe, and the window is freed only by `drop`.
unsafe impl Send for Window {}

impl Window {
    /// `None` if the adapter has none to give.
    pub fn new(domain: &Arc<Domain>) -> Option<Self> {
        let adapter = &domain.adapter;
        if !adapter.uses_windows {
            return None;
        }
        let allocate = adapter.calls.alloc_mw?;
        // SAFETY: the domain is live, and a result that is not null is valid.
        let (raw, key) = unsafe {
            let raw = NonNull::new(allocate(domain.raw.as_ptr(), abi::MW_TYPE_2))?;
            (raw, raw.read().rkey)
        };
        Some(Self { domain: domain.clone(), raw, key, region: None })
    }

    /// The request that opens `extent` to the peer's reads, under a new key.
    pub fn bind(&mut self, region: Arc<Region>, extent: &Range<u64>) -> abi::SendWr {
        // SAFETY: the window is live. Providers read its present key here, and we must keep it.
        unsafe { (*self.raw.as_ptr()).rkey = self.key };
        // The low byte of a key is its user's.
        self.key = self.key & !0xFF | self.key.wrapping_add(1) & 0xFF;
        abi::SendWr {
            opcode: abi::WR_BIND_MW,
            mw: self.raw.as_ptr(),
            mw_rkey: self.key,
            mw_mr: self.region.insert(region).raw.as_ptr(),
            mw_addr: extent.start,
            mw_length: extent.end - extent.start,
            mw_access: abi::ACCESS_REMOTE_READ,
            ..Default::default()
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if let Some(free) = self.domain.adapter.calls.dealloc_mw {
            // SAFETY: it is live. Freeing it also unbinds it.
            unsafe { free(self.raw.as_ptr()) };
        }
    }
}
