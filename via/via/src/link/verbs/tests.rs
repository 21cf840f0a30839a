//! What only an adapter could get wrong. The rest is the conformance tests' to show.

use std::os::unix::net::UnixStream;
use std::sync::OnceLock;

use super::*;
use crate::Config;
use crate::protocol::packet::Endpoint;

const LONG: u32 = 3 * COPIED;

fn adapter(uses_windows: bool) -> &'static Arc<Adapter> {
    static ADAPTERS: [OnceLock<Arc<Adapter>>; 2] = [const { OnceLock::new() }; 2];
    ADAPTERS[usize::from(uses_windows)].get_or_init(|| {
        let mut adapter = Adapter::open(&Config::default()).unwrap();
        adapter.uses_windows = uses_windows;
        Arc::new(adapter)
    })
}

/// The first lends by memory windows if `windows` says so, and the second always tries to.
pub(crate) fn links(windows: bool) -> [VerbsLink; 2] {
    let (a, b) = UnixStream::pair().unwrap();
    let links = [(a, windows), (b, true)]
        .map(|(socket, windows)| VerbsLink::new(adapter(windows), socket.into()).unwrap());
    for (own, peer) in [(0, 1), (1, 0)] {
        links[own].connect(&links[peer].address(), Duration::from_secs(10)).unwrap();
    }
    links
}

fn header(payload: u32) -> Header {
    Header::new(Kind::Data, Endpoint(1), Endpoint(2), 0, payload).with_payload(payload)
}

#[track_caller]
fn until<T>(mut step: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(outcome) = step() {
            return outcome;
        }
        assert!(start.elapsed() < Duration::from_secs(20), "it never happened");
        std::thread::yield_now();
    }
}

fn read_all(link: &mut VerbsLink, into: &mut [u8]) -> Result<(), Loss> {
    let (into, mut filled) = (Span::of(into), 0);
    let outcome = until(|| match link.read(into.part(filled, into.len())) {
        Ok(read) => {
            filled += read;
            (filled == into.len()).then_some(Ok(()))
        }
        Err(loss) => Some(Err(loss)),
    });
    link.withdraw(&adapter::extent(into), &|_, _| true);
    outcome
}

/// Sends `payload`, and returns its remote buffer once `b` has taken the header.
fn offer(a: &mut VerbsLink, b: &mut VerbsLink, payload: &mut [u8]) -> RemoteBuffer {
    assert!(a.send(&header(payload.len().try_into().unwrap()), Span::of(payload)));
    until(|| b.front().unwrap());
    let mut remote_buffer = [0; RemoteBuffer::SIZE];
    Span::of(&mut remote_buffer)
        .copy_from(b.incoming.unread().part(HEADER_SIZE, RemoteBuffer::SIZE));
    b.next().unwrap().unwrap();
    RemoteBuffer::from_bytes(remote_buffer)
}

fn finish(a: &mut VerbsLink, b: &mut VerbsLink, into: &mut [u8]) {
    read_all(b, into).unwrap();
    assert_ne!(a.departed(), a.accepted());
    b.flush();
    until(|| {
        a.flush();
        (a.departed() == a.accepted()).then_some(())
    });
}

#[test]
#[ignore = "needs an RDMA adapter with memory windows"]
fn a_key_reads_only_its_payload_and_only_until_that_has_left_or_is_recalled() {
    for windows in [true, false] {
        for case in ["sound", "before", "beyond", "left", "recalled", "stranger"] {
            let (mut memory, mut got) = (vec![7; 3 * LONG as usize], vec![0; 3 * LONG as usize]);
            let [mut a, mut b] = links(windows);
            assert_eq!(a.loans.has_windows, windows);
            // All of it has been lent once, and so may still be pinned.
            offer(&mut a, &mut b, &mut memory);
            finish(&mut a, &mut b, &mut got);
            assert_eq!(got, memory);

            let got = &mut got[..LONG as usize];
            let mut remote_buffer =
                offer(&mut a, &mut b, &mut memory[LONG as usize..][..LONG as usize]);
            let mut other = links(windows);
            match case {
                "before" => remote_buffer.address -= 1,
                "beyond" => remote_buffer.address += 1,
                "left" => finish(&mut a, &mut b, got),
                "recalled" => {
                    let recalled = a.withdraw(&(0..u64::MAX), &|_, _| false);
                    assert_eq!((recalled, a.departed()), (Some(Recalled::Send(1)), 1));
                }
                _ => {}
            }
            let reader = if case == "stranger" { &mut other[1] } else { &mut b };
            reader.fetcher.begin(remote_buffer, LONG);
            got.fill(0);
            let outcome = (read_all(reader, got).is_ok(), got.contains(&7));
            assert_eq!(outcome, (case == "sound", case == "sound"), "{case}, windows: {windows}");
        }
    }
}

#[test]
#[ignore = "needs an RDMA adapter"]
fn a_frame_that_makes_no_sense_fails_the_link() {
    let credits = |slots, loans| Credits { slots, loans };
    for (bytes, owed) in [
        (vec![0; HEADER_SIZE - 1], credits(0, 0)),
        (header(1).to_bytes().to_vec(), credits(0, 0)),
        (header(LONG).to_bytes().to_vec(), credits(0, 0)),
        ([&header(CHUNK + 1).to_bytes()[..], &[0; RemoteBuffer::SIZE]].concat(), credits(0, 0)),
        (header(0).to_bytes().to_vec(), credits(1, 0)),
        (header(0).to_bytes().to_vec(), credits(0, 1)),
    ] {
        let [mut a, mut b] = links(true);
        a.outgoing.append(0, &bytes, Span::EMPTY);
        a.outgoing.owed = owed;
        a.post_frame();
        assert_eq!(until(|| b.next().transpose()), Err(Loss::Failed), "{bytes:?} {owed:?}");
    }
}

#[test]
#[ignore = "needs an RDMA adapter"]
fn memory_that_cannot_be_pinned_is_offered_again_in_pieces_to_copy() {
    use rustix::mm::{MapFlags, ProtFlags, mmap};
    let [mut a, _b] = links(true);
    let empty = tempfile::tempfile().unwrap();
    // SAFETY: a new mapping disturbs nothing, and its pages, which do not exist, are not touched.
    let closed = unsafe {
        let (start, size) = (std::ptr::null_mut(), LONG as usize);
        let start = mmap(start, size, ProtFlags::READ, MapFlags::SHARED, empty, 0).unwrap();
        Span::new(start.cast(), size)
    };
    assert!(!a.send(&header(LONG), closed));
    assert_eq!((a.max_payload(), a.arm(Interest { data: true, room: true })), (COPIED, false));
}

#[test]
#[ignore = "needs an RDMA adapter"]
fn an_adapter_that_stops_answering_fails_the_link_though_the_socket_stays() {
    let (a, b) = UnixStream::pair().unwrap();
    let [mut a, b] = [a, b].map(|socket| VerbsLink::new(adapter(true), socket.into()).unwrap());
    a.connect(&b.address(), Duration::from_millis(300)).unwrap();
    a.greet();
    assert_eq!(until(|| a.has_greeted().inspect(|arrived| assert!(!arrived)).err()), Loss::Failed);
}
