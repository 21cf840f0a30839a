//! Turns a table of bit positions, as the specification prints them, into a view over bytes.

use core::fmt;

/// A buffer ended before the structure that was read from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Truncated {
    /// The size of the structure, in bytes.
    pub need: usize,
    /// The size of the buffer.
    pub got: usize,
}

impl fmt::Display for Truncated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the datagram has {} bytes where {} are needed", self.got, self.need)
    }
}

impl core::error::Error for Truncated {}

/// One field of a [`Layout`], for programs that print a structure without knowing it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// The name of the field's getter.
    pub name: &'static str,
    /// Its value.
    pub value: u64,
}

pub trait Sealed {}

/// A structure of fixed size that can overlay any buffer. Its `Default` is all zeros.
pub trait Layout: Sealed + Default + Clone + AsRef<[u8]> {
    /// The size in bytes.
    const LEN: usize;

    /// Borrows the structure from the start of `bytes`.
    fn parse(bytes: &[u8]) -> Result<&Self, Truncated>;

    /// Borrows the structure from the start of `bytes`, for writing.
    fn parse_mut(bytes: &mut [u8]) -> Result<&mut Self, Truncated>;

    /// The bytes, as they travel.
    fn as_bytes(&self) -> &[u8] {
        self.as_ref()
    }

    /// The numeric fields in wire order. Keys are left out, here and in `Debug`.
    fn fields(&self) -> impl Iterator<Item = Field>;
}

/// Reads `width` bits, starting `bit` bits below the top of `bytes[byte]`.
#[inline(always)]
pub(crate) fn read_bits(bytes: &[u8], byte: usize, bit: usize, width: usize) -> u64 {
    let len = (bit + width).div_ceil(8);
    let mut word = [0; 8];
    word[..len].copy_from_slice(&bytes[byte..byte + len]);
    u64::from_be_bytes(word) << bit >> (64 - width)
}

/// Writes the low `width` bits of `value` where [`read_bits`] finds them.
#[inline(always)]
pub(crate) fn write_bits(bytes: &mut [u8], byte: usize, bit: usize, width: usize, value: u64) {
    let len = (bit + width).div_ceil(8);
    let mask = u64::MAX << (64 - width) >> bit;
    let kept = (read_bits(bytes, byte, 0, len * 8) << (64 - len * 8)) & !mask;
    let word = kept | (value << (64 - width) >> bit);
    bytes[byte..byte + len].copy_from_slice(&word.to_be_bytes()[..len]);
}

/// Overlays `T` on the end of a MAD. The sizes are compared when the call is compiled.
pub(crate) fn overlay<T: Layout, const ROOM: usize>(data: &[u8]) -> &T {
    const { assert!(T::LEN <= ROOM) };
    T::parse(&data[..ROOM]).expect("the attribute fits")
}

pub(crate) fn overlay_mut<T: Layout, const ROOM: usize>(data: &mut [u8]) -> &mut T {
    const { assert!(T::LEN <= ROOM) };
    T::parse_mut(&mut data[..ROOM]).expect("the attribute fits")
}

/// Borrows `T` from `offset` on. An error counts from the start of `bytes`.
#[inline]
pub(crate) fn parse_at<T: Layout>(bytes: &[u8], offset: usize) -> Result<&T, Truncated> {
    let truncated = Truncated { need: offset.saturating_add(T::LEN), got: bytes.len() };
    bytes.get(offset..).and_then(|rest| T::parse(rest).ok()).ok_or(truncated)
}

#[inline]
pub(crate) fn parse_at_mut<T: Layout>(
    bytes: &mut [u8],
    offset: usize,
) -> Result<&mut T, Truncated> {
    let truncated = Truncated { need: offset.saturating_add(T::LEN), got: bytes.len() };
    bytes.get_mut(offset..).and_then(|rest| T::parse_mut(rest).ok()).ok_or(truncated)
}

/// Each field is `getter, setter: type = [byte, bit from the top, width in bits]`.
/// Fields under `secret` get accessors but are never listed or printed.
macro_rules! layout {
    (
        $(#[$doc:meta])*
        $name:ident[$len:expr] { $($get:ident, $set:ident: $ty:ty = $at:tt;)* }
        $(secret { $($key_get:ident, $key_set:ident = $key_at:tt;)* })?
    ) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::KnownLayout, zerocopy::Immutable)]
        #[repr(transparent)]
        pub struct $name([u8; $len]);

        impl $name {
            $(accessors!($len, $get, $set, $ty, $at);)*
            $($(accessors!($len, $key_get, $key_set, u64, $key_at);)*)?
        }

        impl crate::layout::Sealed for $name {}

        impl crate::Layout for $name {
            const LEN: usize = $len;

            #[inline]
            fn parse(bytes: &[u8]) -> Result<&Self, crate::Truncated> {
                let truncated = crate::Truncated { need: $len, got: bytes.len() };
                let (this, _) = zerocopy::FromBytes::ref_from_prefix(bytes).map_err(|_| truncated)?;
                Ok(this)
            }

            #[inline]
            fn parse_mut(bytes: &mut [u8]) -> Result<&mut Self, crate::Truncated> {
                let truncated = crate::Truncated { need: $len, got: bytes.len() };
                let (this, _) = zerocopy::FromBytes::mut_from_prefix(bytes).map_err(|_| truncated)?;
                Ok(this)
            }

            fn fields(&self) -> impl Iterator<Item = crate::Field> {
                [$(crate::Field { name: stringify!($get), value: self.$get().into() }),*].into_iter()
            }
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self([0; $len])
            }
        }

        impl AsRef<[u8]> for $name {
            #[inline]
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                let mut out = f.debug_struct(stringify!($name));
                for field in crate::Layout::fields(self) {
                    out.field(field.name, &field.value);
                }
                out.finish_non_exhaustive()
            }
        }
    };
}

macro_rules! accessors {
    ($len:expr, $get:ident, $set:ident, $ty:ty, [$byte:literal, $bit:literal, $width:literal]) => {
        #[doc = concat!("The ", $width, "-bit field at byte ", $byte, ", bit ", $bit, ".")]
        #[inline]
        #[allow(clippy::cast_possible_truncation, clippy::int_plus_one)]
        pub fn $get(&self) -> $ty {
            const { assert!($width <= <$ty>::BITS && $byte * 8 + $bit + $width <= $len * 8) };
            crate::layout::read_bits(&self.0, $byte, $bit, $width) as $ty
        }

        #[doc = concat!("Sets [`Self::", stringify!($get), "`] to the low bits of `value`.")]
        #[inline]
        pub fn $set(&mut self, value: $ty) -> &mut Self {
            crate::layout::write_bits(&mut self.0, $byte, $bit, $width, value.into());
            self
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_changes_its_own_bits_and_no_others() {
        for bit in 0..8 {
            for width in 1..=64 - bit {
                let mut bytes = [0xFF; 10];
                write_bits(&mut bytes, 1, bit, width, 0);
                let zeros: u32 = bytes.iter().map(|byte| byte.count_zeros()).sum();
                assert_eq!(zeros as usize, width);
                assert_eq!(read_bits(&bytes, 1, bit, width), 0);

                let value = 0xA5C3_9617_5E2D_B4F1;
                write_bits(&mut bytes, 1, bit, width, value);
                assert_eq!(read_bits(&bytes, 1, bit, width), value & (u64::MAX >> (64 - width)));
            }
        }
    }
}
