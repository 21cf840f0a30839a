//! Feeds a connected VI whatever a peer might send, and checks that it reaches nothing it may not.

use std::io::Write;
use std::os::unix::net::UnixStream;

use crate::descriptor::{Place, Segment, control, status};
use crate::fixture::{BLANK, End};
use crate::link::tcp::TcpLink;
use crate::link::{AnyLink, Link};
use crate::protocol::packet::{Endpoint, Header};
use crate::setup::Offer;
use crate::{Access, Reliability, Side, State};

/// The most input that is used. A socket takes this much without being read.
const MOST: usize = 32 << 10;

/// A VI with one of everything posted, beside memory that the peer has no right to.
struct FuzzedVi {
    end: End,
    posted: Vec<Place>,
    window: Segment,
    /// These, and the byte after each open region, must stay blank.
    closed: Vec<Segment>,
}

impl FuzzedVi {
    fn new(link: AnyLink, settings: u8) -> Self {
        let levels = [Reliability::Unreliable, Reliability::Delivery, Reliability::Reception];
        let mut end = End::new(levels[usize::from(settings) % 3], 16 << 10);
        end.host.rules.eager_limit = 16;
        end.vi.connect(link, Endpoint(0), Endpoint(0));
        let window = end.blank(100, Access::READ_WRITE);
        let mut closed = vec![end.blank(100, Access::NONE), end.blank(100, Access::READ)];
        let buffers = [10, 30, 0, 40, 20].map(|length| end.blank(length, Access::NONE));
        for open in buffers.iter().chain([&window]) {
            let address = open.address + u64::from(open.length);
            closed.push(Segment { address, length: 1, ..*open });
        }
        let remote = Segment::default();
        let mut posted = Vec::new();
        for (side, segments, operation) in [
            (Side::Receive, &buffers[..1], 0),
            (Side::Receive, &buffers[1..4], 0),
            (Side::Receive, &[], 0),
            (Side::Send, &[remote, buffers[4]], control::OP_READ),
            (Side::Send, &[closed[0]], 0),
            (Side::Send, &[remote, closed[0]], control::OP_WRITE),
        ] {
            let place = end.describe(segments, |fields| fields.control = operation);
            posted.push(end.post(side, place));
        }
        Self { end, posted, window, closed }
    }

    fn advance(&mut self) {
        if let Some(connection) = &mut self.end.vi.connection {
            connection.link.woken();
        }
        self.end.vi.receive_directly(&self.end.host.memory);
        self.end.vi.advance(&mut self.end.host);
    }

    /// The peer has hung up, so the connection must end, and cleanly.
    fn check(mut self) {
        (0..MOST)
            .take_while(|_| {
                self.advance();
                self.end.vi.state == State::Connected
            })
            .for_each(drop);
        assert_eq!(self.end.vi.state, State::Error);
        for place in self.posted {
            assert_eq!(self.end.fields(place).status & status::DONE, status::DONE);
        }
        for segment in self.closed {
            assert!(self.end.bytes(segment).iter().all(|byte| *byte == BLANK));
        }
    }

    /// Turns 8 bytes into a packet that is near enough to a true one to get past the first checks.
    fn plausible(
        &self,
        [kind, flags, payload, length, number, offset, region, skew]: [u8; 8],
    ) -> (Header, Vec<u8>) {
        let (kind, length) = (kind % 10, length % 128);
        let payload = if matches!(kind, 1 | 6 | 8) || skew == 1 { payload.min(length) } else { 0 };
        let region = [self.window, self.closed[0], self.closed[1]][usize::from(region) % 3];
        let header = Header([
            u64::from_be_bytes([1, kind, flags % 4, flags / 4 % 6, 0, 0, 0, payload]),
            u64::from(skew == 2),
            u64::from(skew == 3),
            u64::from((u32::MAX - 2).wrapping_add((number % 4).into())) << 32 | u64::from(length),
            region.handle.into(),
            region.address + u64::from(offset % 128) - 4,
        ]);
        (header, vec![skew % 128; payload.into()])
    }
}

/// The first byte picks the level, and whether the rest is the stream itself or a recipe for one.
pub fn packets(input: &[u8]) {
    let Some((&settings, input)) = input.split_first() else { return };
    drop(Offer::from_bytes(input));
    let (ours, mut theirs) = UnixStream::pair().expect("a socket pair");
    let mut fuzzed = FuzzedVi::new(AnyLink::Other(Box::new(TcpLink::new(ours.into()))), settings);
    let mut stream = match settings {
        ..128 => input
            .as_chunks()
            .0
            .iter()
            .map(|recipe| fuzzed.plausible(*recipe))
            .flat_map(|(header, payload)| header.to_bytes().into_iter().chain(payload))
            .collect(),
        _ => input.to_vec(),
    };
    stream.truncate(MOST);
    let (first, second) = stream.split_at(stream.len() * usize::from(settings % 7) / 7);
    for part in [first, second] {
        // The fuzzed VI may have hung up already.
        let _ = theirs.write_all(part);
        fuzzed.advance();
    }
    drop(theirs);
    fuzzed.check();
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::link::shm::{self, ShmLink};
    use crate::protocol::conformance::seeded;

    #[test]
    fn any_stream_of_packets_ends_in_a_clean_break() {
        seeded(3000, vec(any::<u8>(), 0..200), |input| packets(&input));
    }

    #[test]
    fn scribbles_in_shared_memory_end_in_a_clean_break() {
        let word = prop_oneof![0..4_u64, any::<u64>()];
        let scribbles = vec((any::<bool>(), 0..128_u64, word), 0..40);
        seeded(
            500,
            (any::<u8>(), vec(any::<[u8; 8]>(), 4), scribbles),
            |(settings, recipes, scribbles)| {
                let (file, (ours, theirs)) =
                    (shm::create_file().unwrap(), UnixStream::pair().unwrap());
                let link = ShmLink::new(file.as_fd(), ours.into(), true).unwrap();
                let mut fuzzed = FuzzedVi::new(AnyLink::Shm(link), settings);
                let (incoming, slots) = (shm::FILE_SIZE as u64 / 2, 384);
                for (slot, recipe) in (0_u64..).zip(recipes) {
                    let (header, payload) = fuzzed.plausible(recipe);
                    let words = [&[slot + 1][..], &header.0].concat();
                    let bytes =
                        Vec::from_iter(words.into_iter().flat_map(u64::to_ne_bytes).chain(payload));
                    rustix::io::pwrite(&file, &bytes, incoming + slots + 128 * slot).unwrap();
                }
                for (turn, (in_incoming, word, value)) in scribbles.into_iter().enumerate() {
                    let at = u64::from(in_incoming) * incoming + 8 * word;
                    rustix::io::pwrite(&file, &value.to_ne_bytes(), at).unwrap();
                    (turn % 8 == 7).then(|| fuzzed.advance());
                }
                assert!(rustix::fs::ftruncate(&file, 0).is_err());
                drop(theirs);
                fuzzed.check();
            },
        );
    }

    #[test]
    fn shared_memory_that_could_shrink_is_refused() {
        let file = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::ALLOW_SEALING).unwrap();
        rustix::fs::ftruncate(&file, shm::FILE_SIZE as u64).unwrap();
        let error = ShmLink::new(file.as_fd(), UnixStream::pair().unwrap().0.into(), true);
        assert!(error.unwrap_err().to_string().contains("not sealed"));
    }
}
