//! Bad sends, failing links, departing peers, and the error state.

use super::*;

type Spoil = fn(&mut Control, &mut Segment);

#[test]
fn a_bad_send_fails_after_those_before_it_and_breaks_a_reliable_vi() {
    let spoils: [(u32, Spoil); 11] = [
        (LENGTH, |fields, _| fields.length += 1),
        (LENGTH, |fields, data| (fields.length, data.length) = (9, 9)),
        (LENGTH, |fields, _| fields.segments = 253),
        (FORMAT, |fields, _| fields.control = 3),
        (FORMAT, |fields, _| fields.control = 0x10),
        (FORMAT, |fields, _| fields.reserved = 1),
        (FORMAT | OP_WRITE, |fields, _| (fields.control, fields.segments) = (control::OP_WRITE, 0)),
        (FORMAT | OP_READ, |fields, _| fields.control = control::OP_READ | control::IMMEDIATE),
        (PROTECTION, |fields, _| fields.segments = 2),
        (PROTECTION, |_, data| data.handle = 0),
        (PROTECTION, |_, data| data.address += 13),
    ];
    for (error, spoil) in spoils {
        each_way(&ALL, &SENDS, |pair, way| {
            pair.a.vi.queues.attributes.max_transfer = 8;
            let receives = [(); 2].map(|()| pair.b.expect(8).0);
            let mut data = Segment { length: 4, ..pair.a.blank(16, Access::NONE) };
            let mut fields = Control { segments: 1, length: 4, ..Control::default() };
            spoil(&mut fields, &mut data);
            let bad = pair.a.describe(&[data], |it| *it = fields);
            let sends =
                [pair.post(way, b"one", 0), pair.a.post(Side::Send, bad), pair.send(way, b"two")];
            let later = if pair.level == Unreliable { DONE } else { DONE | FLUSHED };
            assert_eq!(sends.map(|it| pair.a.status(it)), [DONE, DONE | error, later]);
            assert_eq!(receives.map(|it| pair.b.status(it) & !OP_MASK), [DONE, later]);
            pair.assert_broken_if_reliable(&[]);
        });
    }
}

#[test]
fn a_misaligned_or_unregistered_descriptor_is_not_written_and_breaks_every_level() {
    for (side, misaligned) in
        [(Side::Send, true), (Side::Send, false), (Side::Receive, true), (Side::Receive, false)]
    {
        each(&ALL, |pair| {
            let memory = pair.b.blank(128, Access::NONE);
            let mut descriptor = place(memory);
            if misaligned {
                descriptor.address += 32
            } else {
                pair.b.deregister(descriptor)
            }
            pair.b.post(side, descriptor);
            pair.settle();
            pair.assert_broken(&[FaultKind::BadPost]);
            assert_eq!(pair.b.host.outbox.faults[0].descriptor, descriptor.address);
            assert!(pair.b.is_blank(memory) && pair.b.vi.depth(side) == 0);
        });
    }
}

#[test]
fn a_link_that_fails_in_mid_transfer_is_a_transport_error_on_both_descriptors() {
    each_way(&ALL, &WAYS, |pair, way| {
        let receives = [pair.b.expect(HUGE).0, pair.b.expect(4).0];
        let sends = [pair.post(way, &pattern(HUGE), 0), pair.post(Way::Eager, b"next", 0)];
        pair.run_part_way();
        for wire in [&pair.to_a, &pair.to_b] {
            wire.lock().unwrap().cut = true;
        }
        pair.b.vi.lose(&mut pair.b.host);
        pair.settle();
        pair.assert_broken(&[]);
        assert_eq!(receives.map(|it| pair.b.status(it) & ERRORS), [TRANSPORT, FLUSHED]);
        assert_eq!(sends.map(|it| pair.a.status(it) & ERRORS), [TRANSPORT, FLUSHED]);
    });
}

#[test]
fn a_peer_that_disconnects_or_dies_in_mid_transfer_leaves_everything_flushed() {
    for dies in [false, true] {
        each_way(&ALL, &WAYS, |pair, way| {
            let receives = [pair.b.expect(HUGE).0, pair.b.expect(4).0];
            pair.post(way, &pattern(HUGE), 0);
            pair.run_part_way();
            if dies {
                pair.a.vi.connection = None
            } else {
                pair.a.vi.disconnect(&mut pair.a.host)
            }
            pair.settle();
            assert_eq!((pair.b.vi.state, pair.b.faults()), (State::Error, vec![ConnectionLost]));
            assert_eq!(receives.map(|it| pair.b.status(it)), [DONE | OP_RECEIVE | FLUSHED; 2]);
        });
    }
}

#[test]
fn a_plain_write_that_is_cut_short_raises_a_fault() {
    each(&ALL, |pair| {
        let (window, data) = (pair.b.blank(HUGE, Access::WRITE), pair.a.blank(HUGE, Access::NONE));
        pair.a.rdma(control::OP_WRITE, window, &[data]);
        pair.run_part_way();
        pair.a.vi.disconnect(&mut pair.a.host);
        pair.settle();
        assert_eq!(pair.b.faults(), [FaultKind::WriteAborted, ConnectionLost]);
    });
}

#[test]
fn what_had_left_before_a_disconnect_is_still_delivered() {
    each(&ALL, |pair| {
        let receives = [(); 30].map(|()| pair.b.expect(4).0);
        for _ in receives.iter() {
            pair.post(Way::Eager, b"last", 0);
        }
        pair.a.vi.disconnect(&mut pair.a.host);
        pair.settle();
        assert_eq!(receives.map(|it| pair.b.status(it)), [DONE | OP_RECEIVE; 30]);
        assert_eq!((pair.a.vi.state, pair.a.faults()), (State::Idle, vec![]));
    });
}

#[test]
fn a_buffer_withdrawn_in_mid_message_is_not_touched_again() {
    each_way(&ALL, &SENDS, |pair, way| {
        let (receive, buffer) = pair.b.expect(HUGE);
        pair.post(way, &pattern(HUGE), 0);
        pair.run_part_way();
        pair.b.deregister(place(buffer));
        let before = pair.b.bytes(buffer);
        pair.settle();
        assert!(pair.b.bytes(buffer) == before);
        assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE | PROTECTION);
        pair.assert_broken_if_reliable(&[]);
    });
}

#[test]
fn a_source_withdrawn_in_mid_message_fails_its_send_and_breaks_every_level() {
    each(&ALL, |pair| {
        let (receive, data) = (pair.b.expect(HUGE).0, pair.a.blank(HUGE, Access::NONE));
        let send = pair.a.send(&[data], 0);
        pair.a.deregister(place(data));
        pair.settle();
        pair.assert_broken(&[]);
        assert_eq!(pair.a.status(send), DONE | PROTECTION);
        assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE | FLUSHED);
    });
}

#[test]
fn the_error_state_flushes_every_post_until_a_disconnect_and_the_vi_then_works_again() {
    each(&ALL, |pair| {
        let transport = pair.a.vi.connection.as_ref().unwrap().link.transport();
        pair.a.vi.disconnect(&mut pair.a.host);
        pair.settle();
        let (receive, send) = (pair.b.expect(4).0, pair.b.send(&[], 0));
        assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE | FLUSHED);
        assert_eq!((pair.b.status(send), pair.b.vi.state), (DONE | FLUSHED, State::Error));

        pair.b.vi.disconnect(&mut pair.b.host);
        let (receive, send) = (pair.b.expect(4).0, pair.b.send(&[], 0));
        assert_eq!((pair.b.status(receive), pair.b.status(send)), (0, DONE | FLUSHED));
        pair.connect(transport);
        pair.send(Way::Rendezvous, b"anew");
        assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE);
    });
}

#[test]
fn a_full_queue_refuses_the_post_and_raises_an_overrun() {
    let mut end = End::new(Delivery, 4096);
    let receive = end.describe(&[], |_| {});
    for _ in 0..crate::limits::QUEUE_DEPTH {
        end.post(Side::Receive, receive);
    }
    assert!(end.vi.post_receive(&mut end.host, receive).is_err());
    assert_eq!((end.faults(), end.vi.depth(Side::Receive)), (vec![FaultKind::Overrun], 1 << 16));
}
