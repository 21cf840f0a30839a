//! Batches, handlers and capture, over a loopback in virtual time.

use std::alloc::{GlobalAlloc, Layout as AllocLayout, System};
use std::cell::Cell;
use std::collections::VecDeque;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use fabwatch_mad::wire::ib::DirectedPath;
use fabwatch_mad::wire::ib::perf::{PerfAttribute, PerfMad, PortCounters, PortCountersExtended};
use fabwatch_mad::wire::ib::smp::{PortInfo, Smp, SmpAttribute};
use fabwatch_mad::wire::{AttributeId, Class, Layout, Lid, MadHeader, Method, Status};
use fabwatch_mad::*;

const SILENT: u32 = 1001;
const UNSENDABLE: u32 = 1002;
const SLOW: u32 = 1003;
const REMOVES_DEVICE: u32 = 1004;
/// What is sent here comes back as it is, so that the port talks to its own handlers.
const OURSELVES: u32 = 1005;

/// Every other LID answers after a millisecond, with its LID in `rcv_data`.
struct Loopback(Mutex<Wire>);

struct Wire {
    now: Instant,
    arriving: VecDeque<(Instant, Address, [u8; 256])>,
    removed: bool,
}

impl Loopback {
    fn new() -> Self {
        Self(Mutex::new(Wire { now: Instant::now(), arriving: VecDeque::new(), removed: false }))
    }
}

impl Transport for Loopback {
    fn bind(&self, _: &Binding) -> io::Result<()> {
        Ok(())
    }

    fn send(&self, to: &Address, mad: &[u8], _: Duration) -> io::Result<()> {
        let wire = &mut *self.0.lock().unwrap();
        let mut mad: [u8; 256] = mad.try_into().unwrap();
        match to.lid.0 {
            SILENT => return Ok(()),
            UNSENDABLE => return Err(io::Error::other("no route")),
            REMOVES_DEVICE => wire.removed = true,
            OURSELVES => {}
            lid => {
                MadHeader::parse_mut(&mut mad).unwrap().make_response(Status::OK);
                PerfMad::parse_mut(&mut mad)
                    .unwrap()
                    .attribute_mut::<PortCounters>()
                    .set_rcv_data(lid);
            }
        }
        let at = wire.now + Duration::from_millis(if to.lid.0 == SLOW { 30 } else { 1 });
        wire.arriving
            .insert(wire.arriving.partition_point(|(other, ..)| *other <= at), (at, *to, mad));
        Ok(())
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        let wire = &mut *self.0.lock().unwrap();
        if wire.removed {
            return Err(io::Error::other("removed"));
        }
        let now = wire.now;
        Ok(wire.arriving.pop_front_if(|(at, ..)| *at <= now).map(|(_, from, bytes)| {
            mad.clear();
            mad.extend(bytes);
            Received::From(from)
        }))
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        let wire = &mut *self.0.lock().unwrap();
        let limit = wire.now + timeout;
        wire.now = wire.arriving.front().map_or(limit, |(at, ..)| limit.min(*at));
        Ok(())
    }

    fn now(&self) -> Instant {
        self.0.lock().unwrap().now
    }
}

fn port_over(transport: impl Transport + 'static, config: Config) -> Port {
    let port = Port::new(transport, config);
    port.bind(Binding::IB_PERF.serving(Method::GET)).unwrap();
    port.bind(Binding::IB_SMP_DIRECTED).unwrap();
    port
}

fn port() -> Port {
    port_over(Loopback::new(), Config::default())
}

fn ask(lid: u32) -> Request<PerfMad> {
    Request::ib_perf(Lid(lid), PerfMad::get::<PortCounters>(1))
}

fn rcv_data(result: &Result<Mad, Failure>) -> u32 {
    result.as_ref().unwrap().parse::<PerfMad>().unwrap().attribute::<PortCounters>().rcv_data()
}

#[test]
fn each_result_of_a_batch_is_at_its_index() {
    let results = port().batch([SLOW, SILENT, 7, UNSENDABLE, 9].map(ask)).unwrap();
    assert_eq!([0, 2, 4].map(|index| rcv_data(&results[index])), [SLOW, 7, 9]);
    assert!(matches!(results[1], Err(Failure::Timeout)));
    assert!(matches!(results[3], Err(Failure::Transport(_))));
}

#[test]
fn a_batch_of_which_nothing_is_sent_is_an_error() {
    let port = port();
    assert_eq!(port.batch([UNSENDABLE; 3].map(ask)).unwrap_err().to_string(), "no route");
    assert!(port.batch([].map(ask)).unwrap().is_empty());

    let sent = port.stats().sent;
    let bound = Request::ib_directed::<PortInfo>(&DirectedPath::LOCAL, 0);
    let unbound = Request::ib_smp(Lid(1), Smp::get::<PortInfo>(0));
    assert!(matches!(port.batch([bound, unbound]), Err(Error::NotBound(Class::SMP, 1))));
    port.drain();
    assert_eq!(port.stats().sent, sent);
}

#[test]
fn a_reply_after_the_deadline_touches_nothing() {
    let port = port();
    let start = port.now();
    let results = port.batch_within([SLOW, 7].map(ask), Duration::from_millis(10)).unwrap();
    assert_eq!(port.now() - start, Duration::from_millis(10));
    assert!(matches!(results[..], [Err(Failure::Deadline), Ok(_)]));

    let next = port.batch([ask(SILENT)]).unwrap();
    assert!(matches!(next[..], [Err(Failure::Timeout)]));
    assert_eq!(port.stats().late, 1);
}

#[test]
fn threads_share_a_port_and_get_their_own_results() {
    let port = port();
    thread::scope(|scope| {
        for first in [2000, 3000, 4000, 5000] {
            let port = &port;
            scope.spawn(move || {
                for _ in 0..10 {
                    let results = port.batch((first..first + 500).map(ask)).unwrap();
                    assert!(results.iter().map(rcv_data).eq(first..first + 500));
                }
            });
        }
    });
    assert_eq!((port.stats().sent, port.stats().resent), (20_000, 0));
}

#[test]
fn losing_the_device_ends_the_batch_and_keeps_what_was_read() {
    let mut config = Config::default();
    config.windows.general = 1;
    let port = port_over(Loopback::new(), config);
    let results = port.batch([7, REMOVES_DEVICE, 9].map(ask)).unwrap();
    assert!(matches!(results[..], [Ok(_), Err(Failure::Transport(_)), Err(Failure::Transport(_))]));
    assert!(port.check().is_err() && port.batch([ask(7)]).is_err());
    port.drain();
}

#[test]
fn handlers_get_requests_replies_and_failures() {
    let port = port();
    let (ends, ended) = mpsc::channel();
    let handler = move |context: &mut Context, event| match event {
        Event::Incoming(request) => {
            let mut reply = request.mad.parse::<PerfMad>().unwrap().clone();
            reply.header_mut().make_response(Status::OK);
            reply.attribute_mut::<PortCounters>().set_rcv_data(42);
            context.respond(request.from, reply.as_bytes()).unwrap();
        }
        Event::Completed(done) => {
            ends.send((done.token, done.result.is_ok().then(|| rcv_data(&done.result)))).unwrap()
        }
        _ => unreachable!(),
    };
    port.register(Class::PERF, PortCounters::ID, handler).unwrap();
    assert!(matches!(
        port.register(Class::PERF, PortCounters::ID, |_, _| {}),
        Err(Error::HandlerExists(..))
    ));

    port.send(&ask(OURSELVES), 1).unwrap();
    port.send(&ask(SILENT), 2).unwrap();
    port.send(&Request::ib_perf(Lid(7), PerfMad::get::<PortCountersExtended>(1)), 3).unwrap();
    port.drain();
    assert_eq!(ended.try_iter().collect::<Vec<_>>(), [(1, Some(42)), (2, None)]);
    assert_eq!(port.stats().unhandled, 1);
    assert!(
        port.unregister(Class::PERF, PortCounters::ID)
            && !port.unregister(Class::PERF, PortCounters::ID)
    );
}

#[test]
fn a_vendors_class_needs_its_oui_and_its_batch_keeps_the_data_of_a_refusal() {
    const REFUSED: Status = Status(0x0100);
    let (port, class, attribute) = (port(), Class(0x32), AttributeId(0x10));
    let binding = Binding::new(class, 1).serving(Method::GET);
    for oui in [0, 1 << 24] {
        let message = port.bind(binding.with_oui(oui)).unwrap_err().to_string();
        assert!(message.contains("0x32 needs its vendor's OUI"), "{message}");
    }
    port.bind(binding.with_oui(0x1405)).unwrap();
    let refuse_odd_numbers = |context: &mut Context, event| {
        let Event::Incoming(request) = event else { return };
        let mut reply = request.mad.to_vec();
        let status = if reply[40] % 2 == 1 { REFUSED } else { Status::OK };
        MadHeader::parse_mut(&mut reply).unwrap().make_response(status);
        reply[255] = reply[40] + 100;
        context.respond(request.from, &reply).unwrap();
    };
    port.register(class, attribute, refuse_odd_numbers).unwrap();

    let request = |(lid, number)| {
        let mut mad = [0; 256];
        mad[..24].copy_from_slice(MadHeader::new(class, 1, Method::GET, attribute).as_bytes());
        mad[37..41].copy_from_slice(&[0x00, 0x14, 0x05, number]);
        Request::new(Address::general(Lid(lid)), mad)
    };
    let requests = [(SILENT, 0), (OURSELVES, 1), (OURSELVES, 2)].map(request);
    let completions = port.batch_completions(requests, Duration::from_millis(100)).unwrap();
    let [silent, refused, answered] = &completions[..] else { panic!("{completions:?}") };
    assert!(matches!((&silent.result, &silent.refusal), (Err(Failure::Deadline), None)));
    assert!(matches!(refused.result, Err(Failure::Status(REFUSED))));
    assert_eq!(refused.refusal.as_ref().unwrap()[255], 101);
    assert_eq!((answered.result.as_ref().unwrap()[255], answered.refusal.is_none()), (102, true));
}

#[test]
fn directed_route_smps_go_to_the_lid_routed_handler() {
    let port = port();
    let (ends, ended) = mpsc::channel();
    port.register(Class::SMP, PortInfo::ID, move |_, event| ends.send(event).unwrap()).unwrap();
    port.send(&Request::ib_directed::<PortInfo>(&DirectedPath::LOCAL, 0), 5).unwrap();
    port.drain();
    assert!(matches!(
        ended.try_recv(),
        Ok(Event::Completed(Completion { token: 5, result: Ok(_), .. }))
    ));
}

#[test]
fn a_capture_is_private_and_holds_no_key() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mads.pcap");
    fs::write(&path, "an older file that everyone may read").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();

    let key = 0x1122_3344_5566_7788_u64;
    let mut config = Config::default();
    config.m_key = Some(MKey::new(key));
    let capture =
        Arc::new(Capture::create(Loopback::new(), Address::general(Lid(1)), &path).unwrap());
    let mut smp = Smp::get_directed::<PortInfo>(&DirectedPath::LOCAL, 0);
    smp.attribute_mut::<PortInfo>().set_m_key(key).set_gid_prefix(u64::from_be_bytes(*b"retained"));
    let replies = port_over(Arc::clone(&capture), config)
        .batch([Request::ib_smp(Lid::PERMISSIVE, smp)])
        .unwrap();
    capture.finish().unwrap();

    let count = |bytes: &[u8], wanted: [u8; 8]| {
        bytes.windows(8).filter(|window| **window == wanted).count()
    };
    assert_eq!(count(replies[0].as_ref().unwrap(), key.to_be_bytes()), 2);
    let file = fs::read(&path).unwrap();
    assert_eq!((count(&file, key.to_be_bytes()), count(&file, *b"retained")), (0, 2));
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_full_disk_spoils_the_capture_but_not_the_traffic() {
    let capture = Arc::new(
        Capture::create(Loopback::new(), Address::general(Lid(1)), "/dev/full".as_ref()).unwrap(),
    );
    let results =
        port_over(Arc::clone(&capture), Config::default()).batch((1..=100).map(ask)).unwrap();
    assert!(results.iter().map(rcv_data).eq(1..=100));
    assert_eq!(capture.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: AllocLayout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: AllocLayout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_steady_sweep_allocates_nothing() {
    let port = port();
    let mut session = port.session();
    let mut sweep = || {
        let before = ALLOCATIONS.get();
        for lid in 1..=1000 {
            while session.wait_unless_room(Class::PERF).is_some() {}
            session.submit(&ask(lid), 0).unwrap();
        }
        while session.wait().is_some() {}
        ALLOCATIONS.get() - before
    };
    let allocations: Vec<u64> = (0..6).map(|_| sweep()).collect();
    assert!(allocations[0] > 0 && allocations[3..] == [0; 3], "{allocations:?}");
}
