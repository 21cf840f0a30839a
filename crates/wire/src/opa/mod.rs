//! Omni-Path's MADs. They have InfiniBand's header and vary in length, so a reply is read from a
//! slice of bytes and every access to it can fail.

pub mod perf;
pub mod smp;

mod port_mask;

pub use port_mask::PortMask;

use crate::{AttributeId, Class, MadHeader, Method};

/// The base version of every MAD, and the version of every class.
pub const VERSION: u8 = 0x80;

/// The size of the longest MAD.
pub const MAX_MAD_LEN: usize = 2048;

/// The highest LID that a port can have, where the top four of 24 bits mean multicast.
pub const MAX_UNICAST_LID: u32 = 0xEF_FFFF;

/// The partition key of a host that may manage the fabric.
pub const FULL_MANAGEMENT_KEY: u16 = 0xFFFF;

/// The partition key of every other host.
pub const LIMITED_MANAGEMENT_KEY: u16 = 0x7FFF;

/// The length at which a MAD of `len` bytes travels: whole words, and no less than Linux accepts.
pub const fn padded_len(len: usize) -> usize {
    if len < 40 { 40 } else { len.next_multiple_of(8) }
}

fn header(class: Class, method: Method, attribute: AttributeId, modifier: u32) -> MadHeader {
    let mut header = MadHeader::new(class, VERSION, method, attribute);
    header.set_base_version(VERSION).set_modifier(modifier);
    header
}
