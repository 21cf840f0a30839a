//! Performance management: counters, their clearing, and records of errors.
//!
//! A reply has a block for each port that was asked for, each followed by one for every virtual
//! lane (VL). A [`Shape`] finds them.
//!
//! ```
//! use fabwatch_wire::opa::PortMask;
//! use fabwatch_wire::opa::perf::{DataPortCounters, PerfRequest, Shape};
//!
//! let (ports, vls) = (PortMask::from_iter([5, 9]), 0x8001);
//! let request = PerfRequest::get::<DataPortCounters>(ports, vls);
//! let shape = Shape::<DataPortCounters>::new(ports.len(), vls);
//!
//! // What an agent would send back.
//! let mut reply = request.as_ref().to_vec();
//! reply.resize(shape.reply_len(), 0);
//! shape.port_mut(&mut reply, 1)?.set_port(9).set_xmit_data(77);
//!
//! assert_eq!(shape.port(&reply, 1)?.xmit_data(), 77);
//! assert!(shape.vl(&reply[..700], 1, 1).is_err());
//! # Ok::<(), fabwatch_wire::Truncated>(())
//! ```

mod blocks;
mod error_info;

use core::marker::PhantomData;

pub use self::blocks::*;
pub use self::error_info::ErrorInfo;
use super::{MAX_MAD_LEN, PortMask, padded_len};
use crate::layout::{overlay, overlay_mut, parse_at, parse_at_mut};
use crate::{AttributeId, Class, Layout, MadHeader, Method, Status, Truncated};

/// Where the attribute starts.
pub const DATA_OFFSET: usize = MadHeader::LEN;

/// The attribute that zeroes counters. It is a [`Selection`] alone.
pub const CLEAR_PORT_STATUS: AttributeId = AttributeId(0x41);

/// The status of a request whose reply would not fit in a MAD.
pub const TOO_LARGE: Status = Status(0x0100);
/// The status of a request whose modifier and port mask disagree.
pub const PORT_COUNT_MISMATCH: Status = Status(0x0200);
/// The status of a request that the agent could not carry out.
pub const FAILED: Status = Status(0x0300);

impl ClassPortInfo {
    /// Its attribute number.
    pub const ID: AttributeId = AttributeId(0x01);
}

/// What a reply holds for one port.
pub trait PortBlock: Layout {
    /// The attribute's number.
    const ID: AttributeId;
    /// The bytes between the header and the first port.
    const HEAD_LEN: usize;
    /// What follows it for each virtual lane.
    type Vl: Layout;
}

/// An attribute that one request can read from many ports of a switch.
pub trait MultiPort: PortBlock {}

macro_rules! port_blocks {
    ($($block:ty = $id:literal, $head:expr, $vl:ty;)*) => {
        $(impl PortBlock for $block {
            const ID: AttributeId = AttributeId($id);
            const HEAD_LEN: usize = $head;
            type Vl = $vl;
        })*
    };
}

port_blocks! {
    PortStatus = 0x40, 0, VlStatus;
    DataPortCounters = 0x42, Selection::LEN, VlDataCounters;
    ErrorPortCounters = 0x43, Selection::LEN, VlErrorCounters;
    ErrorInfo = 0x44, Selection::LEN, NoVl;
}

impl MultiPort for DataPortCounters {}
impl MultiPort for ErrorPortCounters {}
impl MultiPort for ErrorInfo {}

/// Where the blocks of a reply lie. Ports and lanes are counted from 0, in rising order of their
/// numbers; the slices are whole MADs.
#[derive(Debug, Clone)]
pub struct Shape<A> {
    ports: usize,
    stride: usize,
    block: PhantomData<A>,
}

impl<A: PortBlock> Shape<A> {
    const START: usize = DATA_OFFSET + A::HEAD_LEN;

    /// For so many ports, each with the lanes whose bits are set in `vls`.
    #[inline]
    pub fn new(ports: usize, vls: u32) -> Self {
        let stride = A::LEN + vls.count_ones() as usize * A::Vl::LEN;
        Self { ports, stride, block: PhantomData }
    }

    /// The most ports that fit in a MAD with the lanes in `vls`.
    #[inline]
    pub fn max_ports(vls: u32) -> usize {
        // The vendor's manager never fills the last byte, so no switch is known to allow that.
        (MAX_MAD_LEN - 1 - Self::START) / Self::new(1, vls).stride
    }

    /// The length of the whole reply.
    #[inline]
    pub fn reply_len(&self) -> usize {
        self.offset(self.ports, None)
    }

    /// A port's block.
    #[inline]
    pub fn port<'a>(&self, mad: &'a [u8], port: usize) -> Result<&'a A, Truncated> {
        parse_at(mad, self.offset(port, None))
    }

    /// The same, for writing.
    #[inline]
    pub fn port_mut<'a>(&self, mad: &'a mut [u8], port: usize) -> Result<&'a mut A, Truncated> {
        parse_at_mut(mad, self.offset(port, None))
    }

    /// A lane's block.
    #[inline]
    pub fn vl<'a>(&self, mad: &'a [u8], port: usize, vl: usize) -> Result<&'a A::Vl, Truncated> {
        parse_at(mad, self.offset(port, Some(vl)))
    }

    /// The same, for writing.
    #[inline]
    pub fn vl_mut<'a>(
        &self,
        mad: &'a mut [u8],
        port: usize,
        vl: usize,
    ) -> Result<&'a mut A::Vl, Truncated> {
        parse_at_mut(mad, self.offset(port, Some(vl)))
    }

    #[inline]
    fn offset(&self, port: usize, vl: Option<usize>) -> usize {
        let within = vl.map_or(0, |vl| vl.saturating_mul(A::Vl::LEN).saturating_add(A::LEN));
        port.saturating_mul(self.stride).saturating_add(within).saturating_add(Self::START)
    }
}

/// A request to a performance agent. `as_ref` gives its bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PerfRequest {
    bytes: [u8; DATA_OFFSET + Selection::LEN],
    len: usize,
    reply_len: usize,
}

impl PerfRequest {
    /// A Get of [`ClassPortInfo`].
    pub fn class_port_info() -> Self {
        Self::new(Method::GET, ClassPortInfo::ID, 0, 0, DATA_OFFSET + ClassPortInfo::LEN)
    }

    /// A Get of [`PortStatus`]. An adapter takes port 0 for the one that the request came in by.
    pub fn port_status(port: u8, vls: u32) -> Self {
        let reply_len = Shape::<PortStatus>::new(1, vls).reply_len();
        let mut request = Self::new(Method::GET, PortStatus::ID, 1, 8, reply_len);
        request.bytes[DATA_OFFSET] = port;
        request.bytes[DATA_OFFSET + 4..][..4].copy_from_slice(&vls.to_be_bytes());
        request
    }

    /// A Get of `A` from `ports`. `select` names virtual lanes; [`ErrorInfo`] ignores it.
    pub fn get<A: MultiPort>(ports: PortMask, select: u32) -> Self {
        let reply_len = Shape::<A>::new(ports.len(), select).reply_len();
        Self::new(Method::GET, A::ID, ports.len(), Selection::LEN, reply_len).select(ports, select)
    }

    /// A Set that zeroes `counters` on `ports`. Bit 31 is the first counter of a [`PortStatus`],
    /// and bit 5 its last.
    pub fn clear_counters(ports: PortMask, counters: u32) -> Self {
        // The modifier is 1 however many ports there are, and the echo may lack the padding.
        Self::new(Method::SET, CLEAR_PORT_STATUS, 1, Selection::LEN, DATA_OFFSET + 36)
            .select(ports, counters)
    }

    /// A Set that empties `records` on `ports`: [`ErrorInfo::SELECT_RCV`] and its like.
    pub fn clear_error_info(ports: PortMask, records: u32) -> Self {
        Self::new(Method::SET, ErrorInfo::ID, ports.len(), Selection::LEN, DATA_OFFSET + 36)
            .select(ports, records)
    }

    /// Sets the codes, 0 to 15, of the steps in which two noisy counters enter the error summary of
    /// [`DataPortCounters`]. A code of 0 means every error; else a step is 2 to the power of the
    /// code plus 8 for link integrity, and plus 2 for error recovery.
    #[must_use]
    pub fn with_resolutions(mut self, link_integrity: u8, error_recovery: u8) -> Self {
        self.selection_mut()
            .set_link_integrity_resolution(link_integrity)
            .set_error_recovery_resolution(error_recovery);
        self
    }

    /// The common header.
    #[inline]
    pub fn header(&self) -> &MadHeader {
        overlay::<_, DATA_OFFSET>(&self.bytes)
    }

    /// The least length of a successful reply.
    #[inline]
    pub fn reply_len(&self) -> usize {
        self.reply_len
    }

    fn new(
        method: Method,
        id: AttributeId,
        count: usize,
        payload: usize,
        reply_len: usize,
    ) -> Self {
        let modifier = u32::from(u8::try_from(count).unwrap_or(u8::MAX)) << 24;
        let mut bytes = [0; _];
        *overlay_mut::<_, DATA_OFFSET>(&mut bytes) =
            super::header(Class::PERF, method, id, modifier);
        Self { bytes, len: padded_len(DATA_OFFSET + payload), reply_len }
    }

    fn select(mut self, ports: PortMask, select: u32) -> Self {
        self.selection_mut().set_ports(ports).set_select(select);
        self
    }

    fn selection_mut(&mut self) -> &mut Selection {
        overlay_mut::<_, { Selection::LEN }>(&mut self.bytes[DATA_OFFSET..])
    }
}

impl AsRef<[u8]> for PerfRequest {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
