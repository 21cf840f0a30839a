//! Long MADs in segments (RMPP), as the kernel sends and receives them for an agent.
//!
//! They pass only between programs on the local port, where nothing is lost, so there are no timers.

use super::record::bytes_at;

const TYPE: usize = 25;
const FLAGS: usize = 26;
const SEGMENT: usize = 28;
/// In an acknowledgement, the end of the window.
const PAYLOAD_LEN: usize = 32;
const HEADER_LEN: usize = 36;

const DATA: u8 = 1;
const ACK: u8 = 2;
const ACTIVE: u8 = 1;
const FIRST: u8 = 2;
const LAST: u8 = 4;
const WINDOW: u32 = 64;
const MAX_LEN: usize = 64 << 20;

/// Where the part that is cut up begins, in a class that has RMPP.
pub(super) fn data_offset(class: u8) -> Option<usize> {
    match class {
        0x03 => Some(56),
        0x06 | 0x10 | 0x12 => Some(64),
        0x30..=0x4F => Some(40),
        _ => None,
    }
}

/// [`data_offset`], if `mad` is part of a transfer.
pub(super) fn active_offset(mad: &[u8]) -> Option<usize> {
    data_offset(*mad.get(1)?).filter(|offset| mad.len() >= *offset && mad[FLAGS] & ACTIVE != 0)
}

fn packet_len(mad: &[u8]) -> usize {
    if mad[0] == 0x80 { 2048 } else { 256 }
}

fn word(mad: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(bytes_at(mad, at))
}

fn mark(mad: &mut [u8], kind: u8, flags: u8, segment: u32, payload_len: u32) {
    mad[TYPE - 1..SEGMENT].copy_from_slice(&[1, kind, flags | ACTIVE, 0]);
    mad[SEGMENT..PAYLOAD_LEN].copy_from_slice(&segment.to_be_bytes());
    mad[PAYLOAD_LEN..HEADER_LEN].copy_from_slice(&payload_len.to_be_bytes());
}

#[derive(Debug)]
pub(super) struct Sending {
    mad: Vec<u8>,
    offset: usize,
    sent: u32,
    window_end: u32,
}

impl Sending {
    pub(super) fn new(mad: Vec<u8>, offset: usize) -> Self {
        Self { mad, offset, sent: 0, window_end: 1 }
    }

    /// The next segment that the window allows.
    pub(super) fn next_segment(&mut self) -> Option<Vec<u8>> {
        let count = self.count();
        self.sent = Some(self.sent + 1).filter(|next| *next <= count.min(self.window_end))?;
        let (head, data) = self.mad.split_at(self.offset);
        let part = data.chunks(self.room()).nth(self.sent as usize - 1).unwrap_or_default();
        let each_head = self.offset - HEADER_LEN;
        let (flags, payload_len) = match (self.sent == 1, self.sent == count) {
            (true, is_last) => {
                (FIRST | if is_last { LAST } else { 0 }, data.len() + count as usize * each_head)
            }
            (false, true) => (LAST, part.len() + each_head),
            (false, false) => (0, 0),
        };
        let mut segment = [head, part].concat();
        segment.resize(packet_len(head), 0);
        mark(&mut segment, DATA, flags, self.sent, payload_len.try_into().ok()?);
        Some(segment)
    }

    /// Takes the receiver's answer, and says whether the transfer goes on.
    pub(super) fn hear(&mut self, answer: &[u8]) -> bool {
        self.window_end = self.window_end.max(word(answer, PAYLOAD_LEN));
        answer[TYPE] == ACK && word(answer, SEGMENT) < self.count()
    }

    fn room(&self) -> usize {
        packet_len(&self.mad) - self.offset
    }

    fn count(&self) -> u32 {
        (self.mad.len() - self.offset).div_ceil(self.room()).max(1).try_into().unwrap_or(u32::MAX)
    }
}

pub(super) fn is_data(mad: &[u8]) -> bool {
    mad[TYPE] == DATA
}

#[derive(Debug, Default)]
pub(super) struct Receiving {
    pub(super) mad: Vec<u8>,
    received: u32,
}

impl Receiving {
    /// Takes a segment. Gives the acknowledgement, if one is due, and whether the MAD is whole.
    pub(super) fn take(&mut self, segment: &[u8], offset: usize) -> (Option<Vec<u8>>, bool) {
        let number = word(segment, SEGMENT);
        if number != self.received + 1 || self.mad.len() > MAX_LEN {
            return (None, false);
        }
        self.received = number;
        let is_last = segment[FLAGS] & LAST != 0;
        let stated_end = (word(segment, PAYLOAD_LEN) as usize).saturating_add(HEADER_LEN);
        let full = packet_len(segment);
        let end = if is_last && (offset..full).contains(&stated_end) { stated_end } else { full };
        let start = if number == 1 { 0 } else { offset };
        let len = self.mad.len() + end - start;
        self.mad.extend_from_slice(&segment[start..]);
        self.mad.resize(len, 0);

        let ack = (is_last || number % WINDOW == 1).then(|| {
            let mut ack = segment[..offset].to_vec();
            ack.resize(256, 0);
            ack[3] ^= 0x80;
            mark(&mut ack, ACK, 0, number, number + WINDOW);
            ack
        });
        (ack, is_last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_any_length_arrives_whole() {
        for (version, room) in [(1, 200), (0x80, 1992)] {
            for len in [0, 1, room - 1, room, room + 1, 65 * room, 200 * room + 8] {
                let mut mad = vec![0; 56];
                mad[..4].copy_from_slice(&[version, 3, 2, 0x92]);
                mad.extend((0..251).cycle().take(len));
                let (mut sender, mut receiver) =
                    (Sending::new(mad.clone(), 56), Receiving::default());
                let (mut goes_on, mut is_whole) = (true, false);
                while let Some(segment) = sender.next_segment() {
                    assert_eq!(active_offset(&segment), Some(56));
                    let ack;
                    (ack, is_whole) = receiver.take(&segment, 56);
                    goes_on = ack.is_none_or(|ack| sender.hear(&ack));
                }
                assert!(is_whole && !goes_on && receiver.mad[36..] == mad[36..], "{len} bytes");
            }
        }
    }
}
