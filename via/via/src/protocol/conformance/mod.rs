//! The behaviour that the architecture asks of a provider, at each level and on each transport.
//!
//! The receive path is tested as 51 numbered cases, each stated by its test's name. Two state
//! machines are driven by hand over real links, so every packet is seen and nothing is timed.
//!
//! Four cases cannot arise here in their usual form:
//! - 4 and 5, packets for a VI with no peer: a link ends with its connection, so the packets are
//!   sent to a VI that has just disconnected.
//! - 30, a go-ahead that lists the receive's segments: ours carries only the length, and the
//!   receiver scatters the data.
//! - Part of 37, a VI whose tag is no longer valid: a tag in use cannot be destroyed.

mod admission;
mod direct;
mod errors;
mod messages;
mod rdma;
mod receives;

use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::packet::{Endpoint, Header, Kind, Report};
use crate::FaultKind::{self, ConnectionLost};
use crate::Reliability::{self, Delivery, Reception, Unreliable};
use crate::descriptor::status::*;
use crate::descriptor::{Control, Place, Segment, control};
use crate::fixture::{BLANK, End};
use crate::link::shm::{self, ShmLink};
use crate::link::tcp::{self, TcpLink};
use crate::link::{AnyLink, Interest, Link, Loss, MayStay, Peek, Recalled, verbs};
use crate::memory::Span;
use crate::{Access, Side, State, Transport};

pub(crate) fn seeded<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(1997);
    let config = Config { cases, rng_seed, failure_persistence: None, ..Config::default() };
    let test = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&values, test).unwrap();
}

/// `VIPL_TRANSPORT=verbs` runs the tests on this host's adapter instead.
fn transports() -> Vec<Transport> {
    match crate::Config::from_env().unwrap().transport {
        Some(chosen) => vec![chosen],
        None => vec![Transport::SharedMemory, Transport::Tcp],
    }
}

const ALL: [Reliability; 3] = [Unreliable, Delivery, Reception];
const RELIABLE: [Reliability; 2] = [Delivery, Reception];
const A: Endpoint = Endpoint(0xA0_0000_0001);
const B: Endpoint = Endpoint(0xB0_0000_0001);
const IMMEDIATE_VALUE: u32 = 0x0102_0304;
/// More than a ring or a socket holds, so that a transfer can be caught half way.
const HUGE: usize = 12 << 20;

/// The three kinds of message that take a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Eager,
    Rendezvous,
    WriteWithImmediate,
}
const WAYS: [Way; 3] = [Way::Eager, Way::Rendezvous, Way::WriteWithImmediate];
const SENDS: [Way; 2] = [Way::Eager, Way::Rendezvous];

/// One direction's record.
#[derive(Debug, Default)]
struct Wire {
    sent: Vec<Header>,
    taken: usize,
    /// The reader is told that the link has failed.
    cut: bool,
    /// It takes nothing more, as when its reader has stopped. A kernel may stall both ways first.
    is_full: bool,
}

#[derive(Debug)]
struct Tap {
    link: AnyLink,
    outgoing: Arc<Mutex<Wire>>,
    incoming: Arc<Mutex<Wire>>,
}

macro_rules! pass_on {
    ($(fn $name:ident(&$($mutable:ident)? $(, $argument:ident: $kind:ty)*) $(-> $result:ty)?;)*) => {
        $(fn $name(&$($mutable)? self $(, $argument: $kind)*) $(-> $result)? {
            self.link.$name($($argument),*)
        })*
    };
}

impl Link for Tap {
    fn send(&mut self, header: &Header, payload: Span<'_>) -> bool {
        let taken = !self.outgoing.lock().unwrap().is_full && self.link.send(header, payload);
        if taken {
            self.outgoing.lock().unwrap().sent.push(*header);
        }
        taken
    }

    fn next(&mut self) -> Result<Option<Header>, Loss> {
        let mut wire = self.incoming.lock().unwrap();
        let next = if wire.cut { Err(Loss::Failed) } else { self.link.next() };
        wire.taken += usize::from(matches!(next, Ok(Some(_))));
        next
    }

    fn peek(&mut self) -> Peek {
        if self.incoming.lock().unwrap().cut { Peek::Other } else { self.link.peek() }
    }

    fn take(&mut self, into: Span<'_>) {
        self.incoming.lock().unwrap().taken += 1;
        self.link.take(into);
    }

    pass_on! {
        fn transport(&) -> Transport;
        fn max_payload(&) -> u32;
        fn flush(&mut);
        fn accepted(&) -> u64;
        fn departed(&) -> u64;
        fn read(&mut, into: Span<'_>) -> Result<usize, Loss>;
        fn fd(&) -> BorrowedFd<'_>;
        fn watch(&, wanted: Option<Interest>) -> Interest;
        fn arm(&mut, wanted: Interest) -> bool;
        fn disarm(&mut);
        fn woken(&mut);
        fn close(&mut, sent_all: bool) -> bool;
        fn copy_loans(&mut);
        fn withdraw(&mut, extent: &Range<u64>, may_stay: MayStay<'_>) -> Option<Recalled>;
    }
}

fn links(transport: Transport) -> [AnyLink; 2] {
    match transport {
        Transport::SharedMemory => {
            let (file, (a, b)) = (shm::create_file().unwrap(), UnixStream::pair().unwrap());
            [(a, true), (b, false)].map(|(bell, first)| {
                AnyLink::Shm(ShmLink::new(file.as_fd(), bell.into(), first).unwrap())
            })
        }
        Transport::Tcp => {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let a = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            [a, listener.accept().unwrap().0].map(|socket| {
                tcp::tune(socket.as_fd(), Duration::from_secs(600)).unwrap();
                rustix::net::sockopt::set_socket_send_buffer_size(&socket, 256 << 10).unwrap();
                AnyLink::Other(Box::new(TcpLink::new(socket.into())))
            })
        }
        Transport::Verbs => verbs::tests::links(false).map(|link| AnyLink::Other(Box::new(link))),
    }
}

/// A sender `a` and a receiver `b`.
struct Pair {
    a: End,
    b: End,
    level: Reliability,
    to_b: Arc<Mutex<Wire>>,
    to_a: Arc<Mutex<Wire>>,
}

/// Runs a test on a fresh pair for each level and transport.
fn each(levels: &[Reliability], test: impl Fn(&mut Pair)) {
    for transport in transports() {
        for &level in levels {
            eprintln!("{level:?} over {transport}");
            test(&mut Pair::new(level, transport));
        }
    }
}

fn each_way(levels: &[Reliability], ways: &[Way], test: impl Fn(&mut Pair, Way)) {
    for &way in ways {
        eprintln!("{way:?}:");
        each(levels, |pair| test(pair, way));
    }
}

fn pattern(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..=226).collect();
    let mut bytes = period.repeat(length / period.len() + 1);
    bytes.truncate(length);
    bytes
}

fn place(segment: Segment) -> Place {
    Place { address: segment.address, handle: segment.handle }
}

impl End {
    fn receive(&mut self, segments: &[Segment], edit: impl FnOnce(&mut Control)) -> Place {
        let place = self.describe(segments, edit);
        self.post(Side::Receive, place)
    }

    /// Posts a sound receive of one segment.
    fn expect(&mut self, room: usize) -> (Place, Segment) {
        let buffer = self.blank(room, Access::NONE);
        (self.receive(&[buffer], |_| {}), buffer)
    }

    fn send(&mut self, segments: &[Segment], bits: u16) -> Place {
        let edit =
            |fields: &mut Control| (fields.control, fields.immediate) = (bits, IMMEDIATE_VALUE);
        let place = self.describe(segments, edit);
        self.post(Side::Send, place)
    }

    fn rdma(&mut self, bits: u16, remote: Segment, local: &[Segment]) -> Place {
        self.send(&[&[Segment { length: 0, ..remote }], local].concat(), bits)
    }

    fn status(&self, place: Place) -> u32 {
        self.fields(place).status
    }

    fn is_blank(&self, segment: Segment) -> bool {
        self.bytes(segment) == vec![BLANK; segment.length as usize]
    }

    fn faults(&self) -> Vec<FaultKind> {
        self.host.outbox.faults.iter().map(|fault| fault.kind).collect()
    }

    fn deregister(&mut self, place: Place) {
        let extent = self.host.memory.region(place.handle, place.address).unwrap().extent();
        self.host.memory.deregister(place.handle, place.address).unwrap();
        self.vi.withdraw(&mut self.host, extent);
    }

    fn retag(&mut self, place: Place) {
        let other = self.host.memory.create_tag().unwrap();
        self.host.memory.protect(place.handle, place.address, other, Access::READ_WRITE).unwrap();
        self.vi.withdraw(&mut self.host, super::ALL_MEMORY);
    }

    /// Puts a packet of the test's own making on the link.
    fn inject(&mut self, header: Header, payload: &[u8]) {
        let link = &mut self.vi.connection.as_mut().unwrap().link;
        let header = header.with_payload(payload.len().try_into().unwrap());
        assert!(link.send(&header, Span::of(&mut payload.to_vec())));
        link.flush();
    }

    fn turn(&mut self) {
        if let Some(connection) = &mut self.vi.connection {
            connection.link.woken();
        }
        self.vi.advance(&mut self.host);
        self.host.outbox.ended.retain_mut(|(_, ended)| !ended.advance());
    }

    /// Over verbs a packet has left only when the other adapter, or the peer, has said so.
    fn has_sent(&self) -> bool {
        !self.vi.is_holding() && !self.vi.has_sends_to_retire()
    }

    fn has_read(&self, wire: &Mutex<Wire>) -> bool {
        let wire = wire.lock().unwrap();
        let has_read = |c: &super::Connection| wire.taken == wire.sent.len() && c.unread == 0;
        self.vi.connection.as_ref().is_none_or(|c| c.parked.is_some() || has_read(c))
    }
}

impl Pair {
    fn new(level: Reliability, transport: Transport) -> Self {
        let (a, b) = (End::new(level, 3 * HUGE), End::new(level, 3 * HUGE));
        let mut pair = Self { a, b, level, to_b: Arc::default(), to_a: Arc::default() };
        pair.connect(transport);
        pair
    }

    fn connect(&mut self, transport: Transport) {
        (self.to_b, self.to_a) = Default::default();
        let tap = |link, outgoing: &Arc<_>, incoming: &Arc<_>| {
            let (outgoing, incoming) = (Arc::clone(outgoing), Arc::clone(incoming));
            AnyLink::Other(Box::new(Tap { link, outgoing, incoming }))
        };
        let [a, b] = links(transport);
        self.a.vi.connect(tap(a, &self.to_b, &self.to_a), A, B);
        self.b.vi.connect(tap(b, &self.to_a, &self.to_b), B, A);
    }

    fn until(&mut self, mut step: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !step(self) {
            assert!(start.elapsed() < Duration::from_secs(60), "the protocol hangs");
            std::thread::yield_now();
        }
    }

    /// Has `b` take in all that was sent, while `a` stands still.
    fn deliver(&mut self) {
        self.until(|pair| {
            pair.b.turn();
            pair.b.has_read(&pair.to_b)
        });
    }

    /// Has `a` take in all the replies, while `b` stands still.
    fn answer(&mut self) {
        self.until(|pair| {
            pair.a.turn();
            pair.a.has_read(&pair.to_a) && pair.a.has_sent()
        });
    }

    /// Runs both ends until nothing more can happen.
    fn settle(&mut self) {
        self.until(|pair| {
            let traffic = |pair: &Pair| {
                [&pair.a, &pair.b].map(|end| end.vi.connection.as_ref().map(|it| it.traffic))
            };
            let before = traffic(pair);
            pair.b.turn();
            pair.a.turn();
            traffic(pair) == before
                && pair.a.has_read(&pair.to_a)
                && pair.b.has_read(&pair.to_b)
                && (pair.a.has_sent()
                    || pair.b.vi.connection.as_ref().is_some_and(|it| it.is_stalled()))
                && pair.b.has_sent()
                && pair.a.vi.connection.is_some() == pair.b.vi.connection.is_some()
        });
    }

    /// Runs both ends until some, but not all, of a huge transfer has come to `b`.
    fn run_part_way(&mut self) {
        self.until(|pair| {
            pair.a.turn();
            pair.b.turn();
            pair.b.vi.connection.as_ref().unwrap().incoming.is_some_and(|it| it.landed > 0)
        });
    }

    /// Posts a message at `a`. A write goes to a new window at `b`.
    fn post(&mut self, way: Way, bytes: &[u8], bits: u16) -> Place {
        let data = self.a.region(bytes, Access::NONE);
        self.a.host.rules.eager_limit = if way == Way::Eager { u32::MAX } else { 0 };
        if way != Way::WriteWithImmediate {
            return self.a.send(&[data], bits);
        }
        let window = self.b.blank(bytes.len(), Access::WRITE);
        self.a.rdma(control::OP_WRITE | control::IMMEDIATE, window, &[data])
    }

    /// Sends a message and lets everything follow from it.
    fn send(&mut self, way: Way, bytes: &[u8]) -> Place {
        let place = self.post(way, bytes, 0);
        self.settle();
        place
    }

    fn sent(&self) -> Vec<Kind> {
        self.to_b.lock().unwrap().sent.iter().filter_map(Header::kind).collect()
    }

    fn replies(&self) -> Vec<Header> {
        self.to_a.lock().unwrap().sent.clone()
    }

    fn reports(&self) -> Vec<Report> {
        self.replies().iter().filter_map(Header::report).collect()
    }

    fn go_aheads(&self) -> usize {
        self.replies().iter().filter(|header| header.kind() == Some(Kind::GoAhead)).count()
    }

    /// Whether a refused message draws a report.
    fn tells(&self, way: Way) -> bool {
        way != Way::Eager || self.level == Reception
    }

    #[track_caller]
    fn assert_connected(&self) {
        assert_eq!((self.a.vi.state, self.b.vi.state), (State::Connected, State::Connected));
        assert_eq!((self.a.faults(), self.b.faults()), (vec![], vec![]));
    }

    /// Both ends are in error, and `b` has had these faults before losing the connection.
    #[track_caller]
    fn assert_broken(&self, faults: &[FaultKind]) {
        assert_eq!((self.a.vi.state, self.b.vi.state), (State::Error, State::Error));
        assert_eq!(self.b.faults(), [faults, &[ConnectionLost]].concat());
        assert_eq!(self.a.faults(), [ConnectionLost]);
    }

    #[track_caller]
    fn assert_broken_if_reliable(&mut self, faults: &[FaultKind]) {
        if self.level == Unreliable { self.assert_works() } else { self.assert_broken(faults) }
    }

    /// The next message gets through.
    #[track_caller]
    fn assert_works(&mut self) {
        let (receive, buffer) = self.b.expect(5);
        let send = self.send(Way::Eager, b"still");
        assert_eq!((self.a.status(send), self.b.status(receive)), (DONE, DONE | OP_RECEIVE));
        assert_eq!(self.b.bytes(buffer), b"still");
        self.assert_connected();
    }
}
