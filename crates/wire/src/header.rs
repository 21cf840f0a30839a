//! The header that starts every MAD, and the codes in it. Codes keep values that have no name.

use core::fmt;

use crate::layout::{read_bits, write_bits};

/// A local identifier: a port's address in its subnet. InfiniBand uses the low 16 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lid(pub u32);

impl Lid {
    /// The address of directed-route SMPs.
    pub const PERMISSIVE: Self = Self(0xFFFF);
}

impl From<u16> for Lid {
    fn from(lid: u16) -> Self {
        Self(lid.into())
    }
}

impl fmt::Display for Lid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A management class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class(pub u8);

impl Class {
    /// Subnet management, routed by LID.
    pub const SMP: Self = Self(0x01);
    /// Subnet administration.
    pub const SA: Self = Self(0x03);
    /// Performance management.
    pub const PERF: Self = Self(0x04);
    /// Subnet management, by directed route.
    pub const SMP_DIRECTED: Self = Self(0x81);

    /// Whether the class travels on queue pair 0 and the lane without flow control.
    pub fn is_smp(self) -> bool {
        self == Self::SMP || self == Self::SMP_DIRECTED
    }
}

/// What a MAD asks for, or that it is an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Method(pub u8);

impl Method {
    /// Read an attribute.
    pub const GET: Self = Self(0x01);
    /// Write an attribute.
    pub const SET: Self = Self(0x02);
    /// The answer to a Get or a Set.
    pub const GET_RESPONSE: Self = Self(0x81);
    const TRAP: Self = Self(0x05);
    const TRAP_REPRESS: Self = Self(0x07);

    /// Whether this method answers another.
    pub fn is_response(self) -> bool {
        self.0 & 0x80 != 0 || self == Self::TRAP_REPRESS
    }

    /// The method that answers this one.
    pub fn response(self) -> Self {
        match self {
            Self::SET => Self::GET_RESPONSE,
            Self::TRAP => Self::TRAP_REPRESS,
            _ => Self(self.0 | 0x80),
        }
    }
}

/// The number of an attribute within its class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct AttributeId(pub u16);

/// An agent's verdict on a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Status(pub u16);

impl Status {
    /// Success.
    pub const OK: Self = Self(0);
    /// The agent had no time; the reply has no data.
    pub const BUSY: Self = Self(0x01);
    /// Ask elsewhere; the data is a [`ClassPortInfo`](crate::ib::ClassPortInfo) that says where.
    pub const REDIRECT: Self = Self(0x02);
    /// The agent does not know this class or version.
    pub const BAD_VERSION: Self = Self(0x04);
    /// The agent does not know this method.
    pub const BAD_METHOD: Self = Self(0x08);
    /// The agent does not offer this attribute with this method.
    pub const UNSUPPORTED: Self = Self(0x0C);
    /// A field or the modifier is out of range, such as a port that does not exist.
    pub const BAD_VALUE: Self = Self(0x1C);

    /// Whether the busy bit is set.
    pub fn is_busy(self) -> bool {
        self.0 & Self::BUSY.0 != 0
    }

    /// Whether the redirect bit is set.
    pub fn is_redirect(self) -> bool {
        self.0 & Self::REDIRECT.0 != 0
    }

    /// The three-bit code alone, to compare with [`Self::UNSUPPORTED`] and its like.
    pub fn code(self) -> Self {
        Self(self.0 & 0x1C)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match self.code() {
            Self::BAD_VERSION => "class or version not supported",
            Self::BAD_METHOD => "method not supported",
            Self::UNSUPPORTED => "attribute not supported",
            Self::BAD_VALUE => "invalid port or value",
            _ if self.is_busy() => "busy",
            _ if self.is_redirect() => "redirected",
            _ if *self == Self::OK => "success",
            _ => "error of its class",
        };
        write!(f, "{meaning} (status {:#06x})", self.0)
    }
}

layout! {
    /// The 24 bytes that start every MAD.
    MadHeader[24] {
        base_version, set_base_version: u8 = [0, 0, 8];
        class_version, set_class_version: u8 = [2, 0, 8];
        class_specific, set_class_specific: u16 = [6, 0, 16];
        transaction_id, set_transaction_id: u64 = [8, 0, 64];
        modifier, set_modifier: u32 = [20, 0, 32];
    }
}

/// In a directed-route SMP the top bit of the status says that it is on its way back.
const DIRECTION: u16 = 0x8000;

impl MadHeader {
    /// A header of base version 1, with status, transaction id and modifier zero.
    #[inline]
    pub fn new(class: Class, class_version: u8, method: Method, attribute: AttributeId) -> Self {
        let mut header = Self::default();
        header.0[..4].copy_from_slice(&[1, class.0, class_version, method.0]);
        header.set_attribute_id(attribute);
        header
    }

    /// The management class.
    #[inline]
    pub fn class(&self) -> Class {
        Class(self.0[1])
    }

    /// The method.
    #[inline]
    pub fn method(&self) -> Method {
        Method(self.0[3])
    }

    /// The attribute that the data holds.
    #[inline]
    pub fn attribute_id(&self) -> AttributeId {
        AttributeId(u16::from_be_bytes([self.0[16], self.0[17]]))
    }

    /// Sets [`Self::attribute_id`].
    #[inline]
    pub fn set_attribute_id(&mut self, attribute: AttributeId) -> &mut Self {
        write_bits(&mut self.0, 16, 0, 16, attribute.0.into());
        self
    }

    /// The low half of the transaction id: the kernel overwrites the high half.
    #[inline]
    #[allow(clippy::cast_possible_truncation)]
    pub fn low_transaction_id(&self) -> u32 {
        read_bits(&self.0, 12, 0, 32) as u32
    }

    /// The status, without the direction bit of a directed-route SMP.
    #[inline]
    pub fn status(&self) -> Status {
        Status(u16::from_be_bytes([self.0[4], self.0[5]]) & !self.direction_bit())
    }

    /// Turns a request's header into the header of its answer.
    #[inline]
    pub fn make_response(&mut self, status: Status) -> &mut Self {
        self.0[3] = self.method().response().0;
        let word = status.0 | self.direction_bit();
        write_bits(&mut self.0, 4, 0, 16, word.into());
        self
    }

    #[inline]
    fn direction_bit(&self) -> u16 {
        if self.class() == Class::SMP_DIRECTED { DIRECTION } else { 0 }
    }
}
