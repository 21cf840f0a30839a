//! Who may send a packet, what happens with no receive posted, and reports.

use super::*;

/// One packet of every kind, with a payload where it takes one.
fn every_packet(to: Endpoint, from: Endpoint, window: Segment) -> Vec<(Header, &'static [u8])> {
    let header = |kind| Header::new(kind, to, from, u32::MAX - 2, 4).with_remote(place(window));
    let with_data =
        [Kind::Eager, Kind::Data, Kind::ReadData].map(|kind| (header(kind), &b"evil"[..]));
    let bare = [Kind::Request, Kind::WriteRequest, Kind::ReadRequest, Kind::GoAhead, Kind::Done];
    let report = header(Kind::Report).with_report(Report::Protection, true);
    let bare = bare.map(header).into_iter().chain([report]).map(|header| (header, &b""[..]));
    with_data.into_iter().chain(bare).collect()
}

/// Sends `b` every kind of packet under these names, and checks that nothing of `b`'s changes.
fn assert_ignored(pair: &mut Pair, to: Endpoint, from: Endpoint) {
    let ((receive, buffer), window) = (pair.b.expect(8), pair.b.blank(8, Access::READ_WRITE));
    for (header, payload) in every_packet(to, from, window) {
        pair.a.inject(header, payload);
    }
    pair.settle();
    assert_eq!((pair.b.status(receive), pair.b.vi.dequeue(Side::Receive)), (0, None));
    assert!(pair.b.is_blank(buffer) && pair.b.is_blank(window));
    pair.assert_connected();
}

#[test]
fn case_01_a_packet_for_an_unknown_nic_or_vi_is_dropped_without_reply() {
    for nobody in [Endpoint(B.0 + 1), Endpoint(B.0 + (1 << 32))] {
        each(&ALL, |pair| {
            assert_ignored(pair, nobody, A);
            assert_eq!(pair.replies(), []);
        });
    }
}

#[test]
fn case_02_a_packet_from_a_stranger_changes_nothing() {
    for stranger in [Endpoint(A.0 + 1), Endpoint(A.0 + (1 << 32))] {
        each(&ALL, |pair| assert_ignored(pair, B, stranger));
    }
}

#[test]
fn case_03_a_stranger_is_reported_to_the_true_peer() {
    each(&ALL, |pair| {
        assert_ignored(pair, B, Endpoint(7));
        assert_eq!(pair.reports(), [Report::InvalidSender; 9]);
        assert!(pair.replies().iter().all(|report| report.to() == A));
    });
}

#[test]
fn case_04_a_vi_with_no_peer_sends_no_report() {
    each(&ALL, |pair| {
        pair.b.vi.disconnect(&mut pair.b.host);
        for (header, payload) in every_packet(B, Endpoint(7), Segment::default()) {
            pair.a.inject(header, payload);
        }
        pair.settle();
        assert_eq!((pair.replies(), pair.b.faults()), (vec![], vec![]));
    });
}

#[test]
fn case_05_a_vi_that_is_not_connected_drops_packets_and_keeps_its_receives() {
    each_way(&ALL, &WAYS, |pair, way| {
        pair.b.vi.disconnect(&mut pair.b.host);
        let (receive, buffer) = pair.b.expect(8);
        pair.send(way, b"late");
        assert_eq!((pair.b.vi.state, pair.b.status(receive)), (State::Idle, 0));
        assert!(pair.b.is_blank(buffer) && pair.replies().is_empty() && pair.b.faults().is_empty());
    });
}

#[test]
fn case_06_headers_are_big_endian_and_lengths_pass_24_bits() {
    let header = Header::new(Kind::WriteRequest, A, B, 5, 0x0100_0006)
        .with_immediate(Some(IMMEDIATE_VALUE))
        .with_remote(Place { address: 0x1122_3344_5566_7788, handle: 9 });
    let bytes = *b"\x01\x03\x01\0\0\0\0\0\0\0\0\xA0\0\0\0\x01\0\0\0\xB0\0\0\0\x01\
                   \0\0\0\x05\x01\0\0\x06\x01\x02\x03\x04\0\0\0\x09\x11\x22\x33\x44\x55\x66\x77\x88";
    assert_eq!((header.to_bytes(), Header::from_bytes(&bytes)), (bytes, header));
    let message = pattern((16 << 20) + 1);
    each(&ALL, |pair| {
        let (receive, buffer) = pair.b.expect(message.len());
        pair.post(Way::Rendezvous, &message, control::IMMEDIATE);
        pair.settle();
        assert_eq!(pair.b.fields(receive).immediate, IMMEDIATE_VALUE);
        assert!(pair.b.bytes(buffer) == message);
    });
}

#[test]
fn case_07_unreliable_eager_with_no_receive_is_lost_in_silence() {
    for length in [4, 600_000] {
        each(&[Unreliable], |pair| {
            let send = pair.send(Way::Eager, &pattern(length));
            assert_eq!((pair.a.status(send), pair.replies()), (DONE, vec![]));
            pair.assert_works();
        });
    }
}

#[test]
fn case_08_unreliable_asking_with_no_receive_is_told_and_moves_no_data() {
    each_way(&[Unreliable], &WAYS[1..], |pair, way| {
        let send = pair.send(way, b"lost");
        assert_eq!(pair.a.status(send) & !OP_MASK, DONE | REMOTE_DESCRIPTOR);
        assert_eq!((pair.reports(), pair.sent().len()), (vec![Report::QueueEmpty], 1));
        pair.assert_works();
    });
}

fn assert_empty_queue_breaks(pair: &mut Pair, way: Way) {
    let send = pair.send(way, b"lost");
    pair.assert_broken(&[FaultKind::ReceiveQueueEmpty]);
    let details = pair.b.host.outbox.faults.iter().map(|it| (it.vi, it.descriptor, it.operation));
    assert_eq!(details.collect::<Vec<_>>(), [(1, 0, OP_RECEIVE), (1, 0, 0)]);
    let told = pair.tells(way);
    assert_eq!(pair.reports(), Vec::from_iter(told.then_some(Report::QueueEmpty)));
    assert_eq!(pair.a.status(send) & !OP_MASK, if told { DONE | REMOTE_DESCRIPTOR } else { DONE });
}

#[test]
fn case_09_delivery_with_no_receive_breaks_and_tells_only_those_that_ask() {
    each_way(&[Delivery], &WAYS, assert_empty_queue_breaks);
}

#[test]
fn case_10_reception_with_no_receive_breaks_and_always_tells() {
    each_way(&[Reception], &WAYS, assert_empty_queue_breaks);
}

#[test]
fn case_46_each_report_names_the_peer_and_the_side_that_it_arose_on() {
    let check = |pair: &Pair, report: Report, receiving: bool| {
        let header = *pair.replies().last().unwrap();
        assert_eq!((header.report(), header.to(), header.sender()), (Some(report), A, B));
        assert_eq!(header.is_from_receiving_side(), receiving);
    };
    each(&ALL, |pair| {
        for (kind, receiving) in [(Kind::Eager, true), (Kind::GoAhead, false)] {
            pair.a.inject(Header::new(kind, B, Endpoint(7), 0, 0), b"");
            pair.settle();
            check(pair, Report::InvalidSender, receiving);
        }
        if pair.level == Reception {
            pair.assert_works();
            check(pair, Report::Completion, true);
        }
        pair.send(Way::Rendezvous, b"none");
        check(pair, Report::QueueEmpty, true);
    });
    each(&ALL, |pair| {
        pair.b.expect(1);
        pair.send(Way::Rendezvous, b"long");
        check(pair, Report::Descriptor, true);
    });
    each(&ALL, |pair| {
        let data = pair.a.blank(4, Access::NONE);
        pair.a.rdma(control::OP_WRITE, Segment::default(), &[data]);
        pair.settle();
        check(pair, Report::Protection, true);
    });
}

#[test]
fn case_47_reports_and_go_aheads_outlast_a_full_link() {
    for has_receive in [true, false] {
        each(&ALL, |pair| {
            pair.a.expect(HUGE);
            let flood = pair.b.region(&pattern(HUGE), Access::NONE);
            pair.b.send(&[flood], 0);
            let receive = has_receive.then(|| pair.b.expect(4).0);
            pair.until(|pair| {
                pair.b.turn();
                pair.b.vi.connection.as_ref().unwrap().blocked
            });
            // Fill what room is left for packets with no payload.
            let link = &mut pair.b.vi.connection.as_mut().unwrap().link;
            while link.send(&Header::new(Kind::Done, Endpoint(7), B, 0, 0), Span::EMPTY) {}
            // A break recalls the flood, and over verbs what waits behind that is lost with it.
            let loses_report = link.transport() == Transport::Verbs && pair.level != Unreliable;
            let send = pair.post(Way::Rendezvous, b"asks", 0);
            pair.deliver();
            pair.settle();
            let refusal = if loses_report { FLUSHED } else { REMOTE_DESCRIPTOR };
            let outcome = if has_receive { DONE } else { DONE | refusal };
            assert_eq!(pair.a.status(send), outcome);
            assert_eq!(
                receive.map(|it| pair.b.status(it)),
                has_receive.then_some(DONE | OP_RECEIVE)
            );
        });
    }
}

#[test]
fn case_49_a_senseless_packet_breaks_only_its_connection() {
    let header = |kind, length| Header::new(kind, B, A, u32::MAX - 2, length);
    let with_first_word = |word: u64| Header([word, B.0, A.0, 0, 0, 0]);
    let senseless: [(Header, &[u8]); 12] = [
        (with_first_word(0x0163 << 48), b""),
        (with_first_word(0x0201 << 48), b""),
        (header(Kind::GoAhead, 3), b""),
        (Header::new(Kind::GoAhead, B, A, 12345, 4), b""),
        (header(Kind::Done, 0), b""),
        (header(Kind::Data, 4), b"data"),
        (header(Kind::ReadData, 4), b"data"),
        (header(Kind::Eager, 2), b"data"),
        (header(Kind::Eager, u32::MAX), b""),
        (header(Kind::Request, 4), b"data"),
        (header(Kind::Report, 0), b""),
        (header(Kind::Report, 0).with_report(Report::Completion, true), b""),
    ];
    for (packet, payload) in senseless {
        each(&ALL, |pair| {
            let (receive, buffer) = pair.b.expect(8);
            pair.a.expect(8);
            pair.b.host.rules.eager_limit = 0;
            let data = pair.b.blank(4, Access::NONE);
            let send = pair.b.send(&[data], 0);
            pair.a.inject(packet, payload);
            pair.deliver();
            assert_eq!((pair.b.vi.state, pair.b.faults()), (State::Error, vec![ConnectionLost]));
            assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE | FLUSHED);
            assert_eq!(pair.b.status(send), DONE | TRANSPORT);
            assert!(pair.b.is_blank(buffer));
        });
    }
}

#[test]
fn a_peer_that_asks_without_reading_the_answers_is_cut_off() {
    each(&ALL, |pair| {
        pair.to_a.lock().unwrap().is_full = true;
        pair.until(|pair| {
            for _ in 0..16 {
                pair.a.inject(Header::new(Kind::Done, B, Endpoint(7), 0, 0), b"");
            }
            pair.deliver();
            pair.b.vi.state == State::Error
        });
        assert_eq!(pair.b.faults(), [ConnectionLost]);
    });
}
