//! Handles. They look like pointers to C, and are numbers: a kind, a NIC and a key. So a stale or
//! invented one is looked up and refused, never followed.

use via::raw::{Key, RawNic};

use crate::boundary::{Outcome, Return};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Nic = 1,
    Vi,
    Cq,
    Tag,
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Handle(u64);

impl Handle {
    pub const NULL: Self = Self(0);

    #[inline]
    pub fn new(kind: Kind, nic: RawNic, key: Key) -> Self {
        Self((kind as u64) << (32 + RawNic::BITS) | u64::from(nic.0) << 32 | u64::from(key))
    }

    pub fn of_nic(nic: RawNic) -> Self {
        Self::new(Kind::Nic, nic, 0)
    }

    /// Null for the key 0.
    pub fn or_null(kind: Kind, nic: RawNic, key: Key) -> Self {
        if key == 0 { Self::NULL } else { Self::new(kind, nic, key) }
    }

    #[inline]
    pub fn open(self, kind: Kind) -> Outcome<(RawNic, Key)> {
        if self.0 >> (32 + RawNic::BITS) != kind as u64 {
            return Err(Return::InvalidParameter);
        }
        let nic = RawNic((self.0 >> 32) as u32 % (1 << RawNic::BITS));
        Ok((nic, (self.0 & 0xFFFF_FFFF) as u32))
    }

    /// An open NIC.
    pub fn nic(self) -> Outcome<RawNic> {
        match self.open(Kind::Nic)? {
            (nic, 0) => Ok(nic.is_compatible().map(|_| nic)?),
            _ => Err(Return::InvalidParameter),
        }
    }

    /// The key of an object that must belong to this NIC, or `None` for null.
    pub fn key_on(self, kind: Kind, nic: RawNic) -> Outcome<Option<Key>> {
        match self.open(kind) {
            _ if self == Self::NULL => Ok(None),
            Ok((owner, key @ 1..)) if owner == nic => Ok(Some(key)),
            _ => Err(Return::InvalidParameter),
        }
    }

    /// A tag among attributes. Null becomes the key 0, which only the compatibility mode takes.
    pub fn tag_on(self, nic: RawNic) -> Outcome<Key> {
        self.key_on(Kind::Tag, nic).map(|key| key.unwrap_or(0)).map_err(|_| Return::InvalidTag)
    }
}

impl std::fmt::LowerHex for Handle {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}
