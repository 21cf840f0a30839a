//! What is plugged into a port, as its own memory says.

use std::fmt;
use std::ops::Range;

/// A cable's end or a transceiver. Its text is the device's, so untrusted.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Module {
    pub vendor: String,
    pub part: String,
    pub serial: String,
}

/// Addresses in a module's memory. Each checksum is the byte after those that it sums.
struct Map {
    vendor: Range<usize>,
    part: Range<usize>,
    serial: Range<usize>,
    summed: &'static [Range<usize>],
}

const SFF_8636: Map =
    Map { vendor: 148..164, part: 168..184, serial: 196..212, summed: &[128..191, 192..223] };
#[allow(clippy::single_range_in_vec_init)] // It has one checksum.
const CMIS: Map = Map { vendor: 129..145, part: 148..164, serial: 166..182, summed: &[128..222] };

impl Module {
    /// The addresses in page 0 that [`Self::parse`] needs.
    pub const ADDRESSES: Range<usize> = 128..224;

    /// `None` unless it is a QSFP or an OSFP whose checksums agree.
    pub fn parse(memory: &[u8]) -> Option<Self> {
        let start = Self::ADDRESSES.start;
        let bytes = |range: &Range<usize>| memory.get(range.start - start..range.end - start);
        let map = match memory.first()? {
            0x0C | 0x0D | 0x11 => SFF_8636,
            0x18 | 0x19 | 0x1E => CMIS,
            _ => return None,
        };
        for range in map.summed {
            let sum = bytes(range)?.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte));
            memory.get(range.end - start).filter(|checksum| **checksum == sum)?;
        }
        let text = |range| {
            Some(String::from_utf8_lossy(bytes(range)?).trim_matches([' ', '\0']).to_owned())
        };
        Some(Self {
            vendor: text(&map.vendor)?,
            part: text(&map.part)?,
            serial: text(&map.serial)?,
        })
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}, serial {}", self.vendor, self.part, self.serial)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_memory_maps_are_read_and_a_damaged_one_is_not() {
        for (identifier, texts, checksums) in [
            (0x11, [148, 168, 196], &[(128, 191), (192, 223)][..]),
            (0x19, [129, 148, 166], &[(128, 222)]),
        ] {
            let mut page = [0; 256];
            page[128] = identifier;
            for (at, text) in texts.into_iter().zip(["Acme", "AC-100", "S123"]) {
                page[at..at + 16].copy_from_slice(format!("{text:16}").as_bytes());
            }
            for (from, at) in checksums {
                page[*at] =
                    page[*from..*at].iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte));
            }
            let module = Module::parse(&page[Module::ADDRESSES]).unwrap();
            assert_eq!(module.to_string(), "Acme AC-100, serial S123");
            assert_eq!(Module::parse(&page[128..176]), None);
            page[texts[2]] ^= 1;
            assert_eq!(Module::parse(&page[Module::ADDRESSES]), None);
        }
        assert_eq!(Module::parse(&[0; 96]), None);
    }
}
