//! Finds the MADs in a pcap file of ERF records, as `--capture` writes it.

use std::ops::Range;
use std::time::Duration;

use fabwatch_mad::wire::{Layout, MadHeader};

pub(crate) const MAGIC: [u8; 4] = 0xA1B2_C3D4_u32.to_le_bytes();
const FILE_HEADER_LEN: usize = 24;
const RECORD_HEADER_LEN: usize = 16;
const ERF_HEADER_LEN: usize = 16;
const ERF_INFINIBAND: u8 = 21;
const ERF_OMNI_PATH: u8 = 29;
/// The local route, base transport and datagram headers.
const HEADERS_LEN: usize = 8 + 12 + 8;
const UD_SEND_ONLY: u8 = 0x64;

#[derive(Debug, Clone)]
pub(crate) struct Packet {
    /// Since 1970.
    pub(crate) time: Duration,
    /// The agent's end, whichever way the packet goes.
    pub(crate) lid: u16,
    pub(crate) qp: u32,
    /// Where in the file the MAD is. It is at least a header long.
    pub(crate) mad: Range<usize>,
}

/// The packets, and whether the file ends within one.
pub(crate) fn packets(file: &[u8]) -> (Vec<Packet>, bool) {
    let (mut packets, mut at) = (Vec::new(), FILE_HEADER_LEN);
    while at < file.len() {
        let word =
            |index: usize| Some(u32::from_le_bytes(*file.get(at + 4 * index..)?.first_chunk()?));
        let (Some(seconds), Some(micros), Some(len)) = (word(0), word(1), word(2)) else {
            return (packets, true);
        };
        let start = at + RECORD_HEADER_LEN;
        at = start.saturating_add(len as usize);
        let Some(record) = file.get(start..at) else { return (packets, true) };
        let time = Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into());
        packets.extend(packet(time, start, record));
    }
    (packets, false)
}

fn packet(time: Duration, start: usize, record: &[u8]) -> Option<Packet> {
    let checksums = match *record.get(8)? {
        ERF_INFINIBAND => 6,
        ERF_OMNI_PATH => 4,
        _ => return None,
    };
    let (headers, rest) = record.get(ERF_HEADER_LEN..)?.split_first_chunk::<HEADERS_LEN>()?;
    let padding = usize::from(headers[9] >> 4 & 3);
    if headers[8] != UD_SEND_ONLY {
        return None;
    }
    let mad = rest.get(..rest.len().checked_sub(checksums + padding)?)?;
    let (lid, qp) =
        if MadHeader::parse(mad).ok()?.method().is_response() { (6, 25) } else { (2, 13) };
    let first = start + ERF_HEADER_LEN + HEADERS_LEN;
    Some(Packet {
        time,
        lid: u16::from_be_bytes([headers[lid], headers[lid + 1]]),
        qp: u32::from_be_bytes([0, headers[qp], headers[qp + 1], headers[qp + 2]]),
        mad: first..first + mad.len(),
    })
}
