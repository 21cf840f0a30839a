//! InfiniBand's MADs.

pub mod perf;
pub mod sa;
pub mod smp;
pub mod vendor;

mod class_port_info;
mod configuration;
mod path;

pub use class_port_info::ClassPortInfo;
pub use path::{DirectedPath, PathTooLong};

/// The size of every InfiniBand MAD.
pub const MAD_LEN: usize = 256;

/// Where the attribute starts in an SMP or a performance MAD.
pub const DATA_OFFSET: usize = 64;

/// The highest LID that a port can have.
pub const MAX_UNICAST_LID: u16 = 0xBFFF;

/// Gives a whole MAD its header and its attribute, which starts at `$offset` and has `$room` bytes.
macro_rules! mad_parts {
    ($mad:ident, $bound:ident, $offset:expr, $room:expr) => {
        impl $mad {
            /// The common header.
            #[inline]
            pub fn header(&self) -> &crate::MadHeader {
                crate::layout::overlay::<_, 24>(&self.0)
            }

            /// The common header, for writing.
            #[inline]
            pub fn header_mut(&mut self) -> &mut crate::MadHeader {
                crate::layout::overlay_mut::<_, 24>(&mut self.0)
            }

            /// The attribute's bytes, for one that this crate does not name.
            pub fn data(&self) -> &[u8] {
                &self.0[$offset..][..$room]
            }

            /// The same, for writing.
            pub fn data_mut(&mut self) -> &mut [u8] {
                &mut self.0[$offset..][..$room]
            }

            /// The data, read as `A`. The header says which attribute it really is.
            #[inline]
            pub fn attribute<A: $bound>(&self) -> &A {
                crate::layout::overlay::<A, $room>(&self.0[$offset..])
            }

            /// The data as `A`, for writing.
            #[inline]
            pub fn attribute_mut<A: $bound>(&mut self) -> &mut A {
                crate::layout::overlay_mut::<A, $room>(&mut self.0[$offset..])
            }
        }
    };
}

/// Numbers the attributes of a class.
macro_rules! attribute_ids {
    ($bound:ident { $($attribute:ty = $id:literal,)* }) => {
        $(impl $bound for $attribute {
            const ID: crate::AttributeId = crate::AttributeId($id);
        })*
    };
}

use {attribute_ids, mad_parts};
