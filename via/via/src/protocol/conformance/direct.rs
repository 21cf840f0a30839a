//! The shortest paths. They need a bare shared-memory link, which a `Tap` is not.

use super::*;

/// Connected ends, with room in `a`'s send queue for the quick path to use.
fn ends(level: Reliability) -> (End, End) {
    let (mut a, mut b) = (End::new(level, 1 << 20), End::new(level, 1 << 20));
    let [of_a, of_b] = links(Transport::SharedMemory);
    a.send(&[], 0);
    a.vi.dequeue(Side::Send).unwrap();
    a.vi.connect(of_a, A, B);
    b.vi.connect(of_b, B, A);
    (a, b)
}

fn send_directly(end: &mut End, send: Place) -> Option<()> {
    end.vi.send_directly(&end.host.memory, send, end.vi.longest_direct_send(end.host.rules))
}

#[test]
fn a_send_that_would_fail_or_is_not_plain_is_left() {
    let assert_left = |edit: fn(&mut Control), change: fn(&mut End, Place, Place)| {
        let (mut a, b) = ends(Delivery);
        let data = a.region(b"8 bytes.", Access::NONE);
        let send = a.describe(&[data], edit);
        change(&mut a, send, place(data));
        assert_eq!(send_directly(&mut a, send), None);
        assert_eq!((a.status(send), a.vi.depth(Side::Send)), (u32::MAX, 0));
        assert!(matches!(b.vi.connection.unwrap().link.peek(), Peek::Nothing));
    };
    let edits: [fn(&mut Control); 7] = [
        |it| it.control = 0x10,
        |it| it.control = control::OP_WRITE,
        |it| it.control = control::FENCE,
        |it| it.reserved = 1,
        |it| it.segments = 0,
        |it| it.segments = 2,
        |it| it.length = 7,
    ];
    for edit in edits {
        assert_left(edit, |_, _, _| {});
    }
    let changes: [fn(&mut End, Place, Place); 5] = [
        |a, send, _| a.retag(send),
        |a, _, data| a.retag(data),
        |a, _, data| a.deregister(data),
        |a, _, _| a.vi.queues.attributes.max_transfer = 7,
        |a, _, _| a.host.rules.eager_limit = 7,
    ];
    for change in changes {
        assert_left(|_| {}, change);
    }
}

#[test]
fn no_send_is_direct_that_needs_a_report_an_announcement_or_a_turn() {
    assert!(!ends(Reception).0.vi.may_send_directly());
    let changes: [fn(&mut End); 4] = [
        |a| a.vi.queues.sends.watched = true,
        |a| a.vi.queues.sends.cq = Some(1),
        |a| a.vi.disconnect(&mut a.host),
        |a| {
            a.host.rules.eager_limit = 7;
            let data = a.region(b"8 bytes.", Access::NONE);
            a.send(&[data], 0);
        },
    ];
    for change in changes {
        let (mut a, _b) = ends(Delivery);
        change(&mut a);
        assert!(!a.vi.may_send_unannounced());
    }
}

#[test]
fn short_messages_go_straight_to_the_program_and_longer_ones_are_left() {
    let (mut a, mut b) = ends(Delivery);
    for length in 0..=80 {
        let (receive, buffer) = b.expect(80);
        assert_eq!(b.vi.receive_directly(&b.host.memory), Some(None));
        let data = a.region(&pattern(length), Access::NONE);
        let edit = |it: &mut Control| (it.control, it.immediate) = (control::IMMEDIATE, 7);
        let send = a.describe(&[data], edit);
        let is_short = length <= 64;
        assert!(a.vi.may_send_directly());
        assert_eq!(send_directly(&mut a, send).is_some(), is_short);
        if !is_short {
            a.post(Side::Send, send);
        }
        assert_eq!(a.vi.dequeue(Side::Send).unwrap().status, DONE);

        let direct = b.vi.receive_directly(&b.host.memory);
        assert_eq!(direct.is_some(), is_short);
        b.turn();
        let finished = direct.flatten().or_else(|| b.vi.dequeue(Side::Receive)).unwrap();
        let (fields, status) = (b.fields(receive), DONE | OP_RECEIVE | IMMEDIATE);
        assert_eq!((finished.descriptor, finished.status), (receive.address, status));
        assert_eq!((fields.status, fields.length as usize, fields.immediate), (status, length, 7));
        assert_eq!(b.bytes(buffer), [pattern(length), vec![BLANK; 80 - length]].concat());
        assert_eq!(b.vi.depth(Side::Receive), 0);
    }
}

/// The message of 8 bytes with this header must be left in the ring, and the receive untouched.
fn assert_left(header: Header, spoil: impl Fn(&mut End, Segment) -> Place) {
    for level in ALL {
        let (mut a, mut b) = ends(level);
        let buffer = b.blank(8, Access::NONE);
        let receive = spoil(&mut b, buffer);
        a.inject(header, b"8 bytes.");
        assert_eq!(b.vi.receive_directly(&b.host.memory), None);
        assert!(b.is_blank(buffer) && b.status(receive) == 0);
        assert!(matches!(b.vi.connection.unwrap().link.peek(), Peek::Whole(_)));
    }
}

#[test]
fn a_packet_that_is_not_a_whole_message_from_the_peer_is_left() {
    for header in [
        Header::new(Kind::Eager, Endpoint(7), A, 0, 8),
        Header::new(Kind::Eager, B, Endpoint(7), 0, 8),
        Header::new(Kind::Eager, B, A, 0, 9),
        Header::new(Kind::Eager, B, A, 0, 7),
        Header::new(Kind::Data, B, A, 0, 8),
    ] {
        assert_left(header, |b, buffer| b.receive(&[buffer], |_| {}));
    }
}

#[test]
fn a_receive_that_would_fail_or_must_be_announced_is_left() {
    let header = Header::new(Kind::Eager, B, A, 0, 8);
    let edits: [fn(&mut Control); 5] = [
        |it| it.control = 0x10,
        |it| it.control = control::OP_WRITE,
        |it| it.reserved = 1,
        |it| it.segments = 0,
        |it| it.length = u32::MAX,
    ];
    for edit in edits {
        assert_left(header, |b, buffer| b.receive(&[buffer], edit));
    }
    for length in [7, 9] {
        assert_left(header, |b, buffer| b.receive(&[Segment { length, ..buffer }], |_| {}));
    }
    let changes: [fn(&mut End, Place, Place); 6] = [
        |b, receive, _| b.retag(receive),
        |b, _, buffer| b.retag(buffer),
        |b, _, buffer| b.deregister(buffer),
        |b, _, _| b.vi.queues.attributes.max_transfer = 7,
        |b, _, _| b.vi.queues.receives.watched = true,
        |b, _, _| b.vi.queues.receives.cq = Some(1),
    ];
    for change in changes {
        assert_left(header, |b, buffer| {
            let receive = b.receive(&[buffer], |fields| fields.length = 0);
            change(b, receive, place(buffer));
            receive
        });
    }
}
