use std::sync::mpsc;
use std::time::Duration;

use super::*;
use crate::descriptor::{self, Control, Segment, status};
use crate::memory::Span;
use crate::raw::{Finished, Notice};
use crate::{Access, Address, Attributes, Config, ErrorKind, Reliability};

/// More than a ring has slots.
const CELLS: usize = 700;
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// A descriptor, and then its buffer.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Cell(#[expect(dead_code, reason = "it is reached through pointers")] [u8; 192]);

/// A NIC with one VI, whose descriptors and buffers are in regions of their own.
struct End {
    nic: RawNic,
    tag: Key,
    vi: Key,
    start: *mut u8,
    regions: [Key; 2],
    _cells: Vec<Cell>,
}

impl Drop for End {
    fn drop(&mut self) {
        let _ = self.nic.close();
    }
}

fn attributes() -> Attributes {
    Attributes::new(Reliability::Delivery)
}

impl End {
    fn new(compatible: bool) -> Self {
        let nic = RawNic::open(Config { port: 0, compatible, ..Config::default() }).unwrap();
        let (tag, mut cells) = (nic.create_tag().unwrap(), vec![Cell([0; 192]); CELLS]);
        let (start, size) = (cells.as_mut_ptr().cast(), size_of_val(&*cells));
        // SAFETY: the cells outlive the NIC, and no reference to them is made again.
        let regions = [(); 2].map(|()| unsafe { nic.register(start, size, tag, Access::NONE) });
        let vi = nic.create_vi(tag, attributes(), [None; 2]).unwrap();
        Self { nic, tag, vi, start, regions: regions.map(Result::unwrap), _cells: cells }
    }

    fn cell(&self, number: usize) -> Span<'_> {
        let size = size_of::<Cell>();
        // SAFETY: it is one of the cells.
        unsafe { Span::new(self.start.add(number % CELLS * size), size) }
    }

    fn describe(&self, number: usize, data: &[u8]) -> u64 {
        let (address, length) = (self.cell(number).start().addr() as u64, data.len());
        let (mut bytes, length) = (vec![0; 64], length.try_into().unwrap());
        let segment = Segment { address: address + 64, handle: self.regions[1], length };
        let fields = Control { segments: 1, length, ..Control::default() };
        descriptor::write(&mut bytes, fields, [segment].into_iter());
        self.cell(number).fill(&[&bytes, data].concat());
        address
    }

    fn has_shortcut(&self) -> bool {
        let slot = self.nic.handle_slot();
        // The helper thread may be about to close it.
        let _held = slot.lock.lock();
        slot.leads_to.iter().any(|leads_to| leads_to.load(Relaxed) == name(self.nic, self.vi))
    }

    fn post_by_shortcut(&self, side: Side, address: u64) -> bool {
        // SAFETY: the tests leave a cell alone while it is posted.
        unsafe { self.nic.post_by_shortcut(self.vi, side, address, self.regions[0]) }
    }

    /// Returns whether the shortcut served.
    fn post(&self, side: Side, number: usize, data: &[u8]) -> bool {
        let address = self.describe(number, data);
        self.post_by_shortcut(side, address) || {
            // SAFETY: as above.
            unsafe { self.nic.post_somehow(self.vi, side, address, self.regions[0]) }.unwrap();
            false
        }
    }

    /// Also returns whether the shortcut served.
    fn dequeue(&self, side: Side) -> (Finished, bool) {
        match self.nic.done_by_shortcut(self.vi, side) {
            Some(Some(finished)) => (finished, true),
            _ => (self.nic.wait(self.vi, side, Some(TIME_LIMIT)).unwrap(), false),
        }
    }

    /// Checks the next receive, and returns whether the shortcut served.
    fn assert_receives(&self, number: usize) -> bool {
        let ((finished, served), mut cell) = (self.dequeue(Side::Receive), Vec::new());
        self.cell(number).append_to(&mut cell);
        let descriptor = self.cell(number).start().addr() as u64;
        assert_eq!(finished, Finished { descriptor, status: status::DONE | status::OP_RECEIVE });
        assert_eq!(cell[64..][..descriptor::read(&cell).length as usize], message(number));
        served
    }
}

fn message(number: usize) -> Vec<u8> {
    number.to_le_bytes().into_iter().cycle().take(number % 65).collect()
}

fn connected() -> (End, End) {
    connect(End::new(false), End::new(false))
}

fn connect(a: End, b: End) -> (End, End) {
    let address = |end: &End| Address::new(end.nic.address().unwrap(), "shortcut").unwrap();
    for (own, peer) in [(&a, &b), (&b, &a)] {
        own.nic.pair(own.vi, address(own), address(peer), Some(TIME_LIMIT)).unwrap();
    }
    for end in [&a, &b] {
        end.nic.wait_pairing(end.vi).unwrap();
    }
    (a, b)
}

/// Passes messages, and checks each, until the shortcuts have served all four calls of 65 of them.
fn open_shortcuts(sender: &End, receiver: &End) {
    let passes_by_shortcuts = |&number: &usize| {
        let posted = receiver.post(Side::Receive, number, &[0; 64]);
        // A program that only ever finds its receives finished leaves them to the helper thread.
        assert_eq!(receiver.nic.done_somehow(receiver.vi, Side::Receive).unwrap(), None);
        let sent = sender.post(Side::Send, number, &message(number));
        let (finished, dequeued) = sender.dequeue(Side::Send);
        assert_eq!(finished.status, status::DONE);
        receiver.assert_receives(number) && posted && sent && dequeued
    };
    let served = (0..100_000).filter(passes_by_shortcuts).take(65).count();
    assert_eq!(served, 65, "no shortcut opens; does this kernel allow membarrier?");
}

#[test]
fn any_other_call_closes_the_shortcut() {
    let changes: [fn(&End); 6] = [
        |end| end.nic.deregister(end.regions[1], end.start.addr() as u64).unwrap(),
        |end| end.nic.set_attributes(end.vi, end.nic.create_tag().unwrap(), attributes()).unwrap(),
        |end| end.nic.disconnect(end.vi).unwrap(),
        |end| end.nic.close().unwrap(),
        |end| assert_eq!(end.nic.done_quickly(end.vi + 1, Side::Send), None),
        |end| {
            let (nic, vi) = (end.nic, end.vi);
            std::thread::spawn(move || nic.status(vi)).join().unwrap().unwrap();
        },
    ];
    for change in changes {
        let (a, b) = connected();
        open_shortcuts(&a, &b);
        for (end, side) in [(&a, Side::Send), (&b, Side::Receive)] {
            change(end);
            assert!(!end.has_shortcut());
            assert!(!end.post_by_shortcut(side, end.describe(0, b"8 bytes.")));
        }
    }
}

#[test]
fn the_shortcut_serves_no_other_vi_or_thread() {
    let (a, b) = connected();
    let idle = a.nic.create_vi(a.tag, attributes(), [None; 2]).unwrap();
    open_shortcuts(&a, &b);
    b.post(Side::Receive, 0, b"");
    a.post(Side::Send, 0, b"");
    assert_eq!(a.nic.done_by_shortcut(idle, Side::Send), None);
    let (nic, vi) = (a.nic, a.vi);
    let earlier = RawNic(nic.0 ^ 1 << (RawNic::BITS - 1));
    assert_eq!(earlier.done_by_shortcut(vi, Side::Send), None);
    let stranger = std::thread::spawn(move || nic.done_by_shortcut(vi, Side::Send));
    assert_eq!(stranger.join().unwrap(), None);
    assert_eq!(a.dequeue(Side::Send).0.status, status::DONE);
}

#[test]
fn the_shortcut_opens_again_after_the_table_of_vis_has_moved() {
    let (a, b) = connected();
    open_shortcuts(&a, &b);
    for end in [&a, &b].repeat(500) {
        end.nic.create_vi(end.tag, attributes(), [None; 2]).unwrap();
    }
    open_shortcuts(&a, &b);
}

#[test]
fn order_holds_when_a_stream_outgrows_the_queues_and_the_ring() {
    let (a, b) = connected();
    for _ in 0..3 {
        open_shortcuts(&a, &b);
        for number in 0..CELLS {
            b.post(Side::Receive, number, &[0; 64]);
        }
        for number in 0..CELLS {
            a.post(Side::Send, number, &message(number));
        }
        for number in 0..CELLS {
            let descriptor = a.cell(number).start().addr() as u64;
            assert_eq!(a.dequeue(Side::Send).0, Finished { descriptor, status: status::DONE });
            b.assert_receives(number);
        }
    }
}

#[test]
fn a_handler_set_while_the_shortcut_is_open_gets_its_descriptor() {
    let (a, b) = connected();
    open_shortcuts(&a, &b);
    b.post(Side::Receive, 0, &[0; 64]);
    let (tell, told) = mpsc::channel();
    let handler = move |notice| tell.send(matches!(notice, Notice::Descriptor(_))).unwrap();
    b.nic.notify(b.vi, Side::Receive, handler).unwrap();
    assert!(!b.has_shortcut());
    a.post(Side::Send, 0, b"8 bytes.");
    assert_eq!(told.recv_timeout(TIME_LIMIT), Ok(true));
}

#[test]
fn the_shortcut_is_refused_in_the_compatibility_mode() {
    for compatible in [false, true] {
        let (a, _b) = connect(End::new(compatible), End::new(false));
        a.post(Side::Receive, 0, &[0; 64]);
        let clear = a.nic.with(|device| {
            device.done(a.vi, Side::Receive)?;
            Ok(device.prepare_shortcut(a.vi))
        });
        assert_eq!(clear.unwrap(), [!compatible; 2]);
    }
}

#[test]
fn the_shortcut_is_refused_for_receives_that_are_left_to_the_helper_thread() {
    let (a, _b) = connected();
    a.post(Side::Receive, 0, &[0; 64]);
    let clear = a.nic.with(|device| {
        device.done(a.vi, Side::Receive)?;
        device.rest();
        Ok(device.prepare_shortcut(a.vi))
    });
    assert_eq!(clear.unwrap(), [true, false]);
}

#[test]
fn a_favoured_thread_may_not_wait_on_a_queue_that_has_a_completion_queue() {
    let mut a = End::new(false);
    let cq = a.nic.create_cq(1).unwrap();
    a.vi = a.nic.create_vi(a.tag, attributes(), [Some(cq), None]).unwrap();
    // With no connection, it finishes at once.
    a.post(Side::Send, 0, b"");
    let refusal = || a.nic.wait(a.vi, Side::Send, Some(TIME_LIMIT)).map_err(|error| error.kind());
    assert!((0..1000).all(|_| refusal() == Err(ErrorKind::Resource)));
}
