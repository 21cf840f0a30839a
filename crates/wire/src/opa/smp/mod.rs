//! Subnet management packets (SMPs).
//!
//! Some attributes come for many ports or blocks at once. Their modifier has the count in its top
//! byte and the first in its low bits: see [`blocks`].
//!
//! ```
//! use fabwatch_wire::ib::DirectedPath;
//! use fabwatch_wire::opa::smp::{self, PortInfo, SmpRequest};
//!
//! let request = SmpRequest::get_directed::<PortInfo>(&DirectedPath::LOCAL, smp::blocks(8, 7));
//!
//! // What an agent would send back.
//! let mut reply = request.as_ref().to_vec();
//! smp::attribute_mut::<PortInfo>(&mut reply, 6)?.set_neighbor_port(3);
//!
//! assert_eq!(smp::attribute::<PortInfo>(&reply, 6)?.neighbor_port(), 3);
//! # Ok::<(), fabwatch_wire::Truncated>(())
//! ```

mod attributes;

use core::fmt;

pub use self::attributes::*;
use super::{MAX_MAD_LEN, padded_len};
pub use crate::ib::smp::{NodeDescription, PKeyTable};
use crate::ib::{DirectedPath, PathTooLong};
use crate::layout::{overlay_mut, parse_at, parse_at_mut};
use crate::{AttributeId, Class, Layout, MadHeader, Method, Truncated};

/// An attribute of the subnet management class.
pub trait SmpAttribute: Layout {
    /// Its number.
    const ID: AttributeId;
    /// Whether the modifier's top byte is a count of blocks.
    const IS_COUNTED: bool;
    /// From one block to the next.
    const STRIDE: usize = Self::LEN.next_multiple_of(8);
}

macro_rules! smp_attributes {
    ($($attribute:ty = $id:literal, $is_counted:literal;)*) => {
        $(impl SmpAttribute for $attribute {
            const ID: AttributeId = AttributeId($id);
            const IS_COUNTED: bool = $is_counted;
        })*
    };
}

smp_attributes! {
    NodeDescription = 0x10, false;
    NodeInfo = 0x11, false;
    SwitchInfo = 0x12, false;
    PortInfo = 0x15, true;
    PKeyTable = 0x16, true;
    LinearForwardingTable = 0x19, true;
    MulticastForwardingTable = 0x1B, true;
    SmInfo = 0x20, false;
    CableInfo = 0x32, false;
    Aggregate = 0x80, false;
    PortStateInfo = 0x87, true;
}

layout! {
    /// What precedes the attribute in an SMP that is routed by LID.
    SmpHeader[32] {}
    secret { m_key, set_m_key = [24, 0, 64]; }
}

layout! {
    /// What precedes the attribute on a directed route. It starts with an [`SmpHeader`].
    DirectedHeader[176] {
        hop_pointer, set_hop_pointer: u8 = [6, 0, 8];
        hop_count, set_hop_count: u8 = [7, 0, 8];
        dr_slid, set_dr_slid: u32 = [32, 0, 32];
        dr_dlid, set_dr_dlid: u32 = [36, 0, 32];
    }
}

/// Where the exit port of the first hop is; the byte before it is unused.
const FIRST_HOP: usize = 41;

impl DirectedHeader {
    /// The `dr_slid` and `dr_dlid` of a route that is directed all the way.
    pub const PERMISSIVE: u32 = u32::MAX;

    /// The route.
    pub fn path(&self) -> Result<DirectedPath, PathTooLong> {
        DirectedPath::new(self.0[FIRST_HOP..].get(..self.hop_count().into()).ok_or(PathTooLong)?)
    }
}

/// The modifier for `count` ports, or blocks of a table, from `first` on.
pub fn blocks(first: u32, count: u8) -> u32 {
    u32::from(count) << 24 | first & 0x00FF_FFFF
}

/// The most blocks of `A` that fit in an SMP of `class`.
pub fn max_blocks<A: SmpAttribute>(class: Class) -> u8 {
    u8::try_from((MAX_MAD_LEN - data_offset(class)) / A::STRIDE).unwrap_or(u8::MAX)
}

/// Where the attribute starts in an SMP of `class`.
pub fn data_offset(class: Class) -> usize {
    if class == Class::SMP_DIRECTED { DirectedHeader::LEN } else { SmpHeader::LEN }
}

/// The block at `index` of a whole SMP. The header says which attribute it really is.
pub fn attribute<A: SmpAttribute>(mad: &[u8], index: usize) -> Result<&A, Truncated> {
    parse_at(mad, block_offset::<A>(mad, index)?)
}

/// The same, for writing.
pub fn attribute_mut<A: SmpAttribute>(mad: &mut [u8], index: usize) -> Result<&mut A, Truncated> {
    parse_at_mut(mad, block_offset::<A>(mad, index)?)
}

fn block_offset<A: SmpAttribute>(mad: &[u8], index: usize) -> Result<usize, Truncated> {
    Ok(index.saturating_mul(A::STRIDE).saturating_add(data_offset(MadHeader::parse(mad)?.class())))
}

/// A Get, with room for its answer. `as_ref` gives its bytes.
#[derive(Clone, PartialEq, Eq)]
pub struct SmpRequest {
    bytes: [u8; MAX_MAD_LEN],
    reply_len: usize,
}

impl SmpRequest {
    /// A Get of `A`, to be routed by LID.
    pub fn get<A: SmpAttribute>(modifier: u32) -> Self {
        Self::new::<A>(Class::SMP, modifier)
    }

    /// A Get of `A` from the node at the end of `path`.
    pub fn get_directed<A: SmpAttribute>(path: &DirectedPath, modifier: u32) -> Self {
        let mut request = Self::new::<A>(Class::SMP_DIRECTED, modifier);
        overlay_mut::<DirectedHeader, { DirectedHeader::LEN }>(&mut request.bytes)
            .set_hop_count(path.hops())
            .set_dr_slid(DirectedHeader::PERMISSIVE)
            .set_dr_dlid(DirectedHeader::PERMISSIVE);
        request.bytes[FIRST_HOP..][..path.exits().len()].copy_from_slice(path.exits());
        request
    }

    /// The least length of a successful reply.
    pub fn reply_len(&self) -> usize {
        self.reply_len
    }

    fn new<A: SmpAttribute>(class: Class, modifier: u32) -> Self {
        let mut bytes = [0; _];
        *overlay_mut::<_, { MadHeader::LEN }>(&mut bytes) =
            super::header(class, Method::GET, A::ID, modifier);
        let len = match A::ID {
            CableInfo::ID => (modifier >> 13 & 0x3F) as usize + 1,
            _ if A::IS_COUNTED => (modifier >> 24).saturating_sub(1) as usize * A::STRIDE + A::LEN,
            _ => A::LEN,
        };
        Self { bytes, reply_len: (data_offset(class) + len).min(MAX_MAD_LEN) }
    }
}

impl AsRef<[u8]> for SmpRequest {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..padded_len(self.reply_len)]
    }
}

impl fmt::Debug for SmpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SmpRequest").field(&MadHeader::parse(&self.bytes)).finish()
    }
}
