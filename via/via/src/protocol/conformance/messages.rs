//! Eager sends and the rendezvous.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// Cuts bytes into regions of these lengths, and puts the rest in a last one.
fn scatter(end: &mut End, mut bytes: &[u8], lengths: &[usize]) -> Vec<Segment> {
    let mut take = |length: usize| bytes.split_off(..length.min(bytes.len())).unwrap();
    lengths
        .iter()
        .chain([&usize::MAX])
        .map(|length| end.region(take(*length), Access::NONE))
        .collect()
}

fn gather(end: &End, segments: &[Segment]) -> Vec<u8> {
    segments.iter().map(|segment| end.bytes(*segment)).collect::<Vec<_>>().concat()
}

/// Sends `length` bytes cut one way into a receive, with 3 bytes to spare, cut another.
fn assert_carried(pair: &mut Pair, way: Way, length: usize, from: &[usize], into: &[usize]) {
    let message = pattern(length);
    let targets = scatter(&mut pair.b, &vec![BLANK; length + 3], into);
    let receive = pair.b.receive(&targets, |_| {});
    let sources = scatter(&mut pair.a, &message, from);
    pair.a.host.rules.eager_limit = if way == Way::Eager { u32::MAX } else { 0 };
    let send = pair.a.send(&sources, 0);
    pair.settle();
    assert_eq!((pair.a.status(send), pair.b.status(receive)), (DONE, DONE | OP_RECEIVE));
    assert_eq!(pair.b.fields(receive).length as usize, length);
    assert!(gather(&pair.b, &targets) == [message, vec![BLANK; 3]].concat());
}

#[test]
fn case_24_bytes_fill_the_segments_in_order_and_nothing_beyond() {
    each(&ALL, |pair| assert_carried(pair, Way::Eager, 10, &[], &[3, 0, 4, 5]));
}

#[test]
fn case_25_room_is_the_sum_of_the_segments_and_an_exact_fit_succeeds() {
    each_way(&ALL, &SENDS, |pair, way| {
        for posted_length in [0, 1, 1000] {
            let buffers = [4, 2].map(|room| pair.b.blank(room, Access::NONE));
            let receive = pair.b.receive(&buffers, |fields| fields.length = posted_length);
            pair.send(way, b"sixsix");
            assert_eq!(
                (pair.b.status(receive), pair.b.fields(receive).length),
                (DONE | OP_RECEIVE, 6)
            );
        }
    });
}

#[test]
fn case_26_one_byte_too_many_stores_nothing_not_even_the_immediate() {
    for (bits, flag) in [(0, 0), (control::IMMEDIATE, IMMEDIATE)] {
        each(&ALL, |pair| {
            let (receive, buffer) = pair.b.expect(4);
            let send = pair.post(Way::Eager, b"five!", bits);
            pair.settle();
            let Control { status, length, immediate, .. } = pair.b.fields(receive);
            assert_eq!((status, length, immediate), (DONE | OP_RECEIVE | LENGTH | flag, 0, 0));
            assert!(pair.b.is_blank(buffer));
            assert_eq!(pair.a.status(send) == DONE | REMOTE_DESCRIPTOR, pair.level == Reception);
            pair.assert_broken_if_reliable(&[]);
        });
    }
}

#[test]
fn case_27_receives_are_used_in_order_and_an_immediate_is_stored_only_if_sent() {
    each_way(&ALL, &SENDS, |pair, way| {
        let buffers = [(); 2].map(|()| pair.b.blank(3, Access::NONE));
        let receives = buffers.map(|it| pair.b.receive(&[it], |fields| fields.immediate = 9));
        pair.post(way, b"one", control::IMMEDIATE);
        pair.send(way, b"two");
        let seen = receives.map(|it| (pair.b.status(it), pair.b.fields(it).immediate));
        assert_eq!(
            seen,
            [(DONE | OP_RECEIVE | IMMEDIATE, IMMEDIATE_VALUE), (DONE | OP_RECEIVE, 9)]
        );
        assert_eq!(gather(&pair.b, &buffers), b"onetwo");
    });
}

#[test]
fn case_28_only_reception_reports_each_completion_and_its_sends_wait_for_that() {
    each(&ALL, |pair| {
        let confirms = pair.level == Reception;
        let receives = [(); 3].map(|()| pair.b.expect(4).0);
        let sends = [(); 3].map(|()| pair.post(Way::Eager, b"data", 0));
        pair.answer();
        assert_eq!(sends.map(|it| pair.a.status(it)), [if confirms { 0 } else { DONE }; 3]);
        pair.deliver();
        assert_eq!(receives.map(|it| pair.b.status(it)), [DONE | OP_RECEIVE; 3]);
        assert_eq!(pair.reports(), vec![Report::Completion; if confirms { 3 } else { 0 }]);
        pair.answer();
        assert_eq!(sends.map(|it| pair.a.status(it)), [DONE; 3]);
    });
}

#[test]
fn case_29_a_request_carries_only_the_length_and_a_short_receive_gets_no_go_ahead() {
    each(&ALL, |pair| {
        let (receive, _) = pair.b.expect(4);
        let send = pair.post(Way::Rendezvous, b"five!", control::IMMEDIATE);
        pair.settle();
        assert_eq!(
            pair.to_b.lock().unwrap().sent,
            [Header::new(Kind::Request, B, A, u32::MAX - 2, 5)]
        );
        let Control { status, length, .. } = pair.b.fields(receive);
        assert_eq!((status, length, pair.go_aheads()), (DONE | OP_RECEIVE | LENGTH, 0, 0));
        assert_eq!(pair.a.status(send), DONE | REMOTE_DESCRIPTOR);
        pair.assert_broken_if_reliable(&[]);
    });
}

#[test]
fn case_30_the_go_ahead_reveals_no_address_and_leaves_the_receive_unfinished() {
    each(&ALL, |pair| {
        let (receive, _) = pair.b.expect(100);
        pair.post(Way::Rendezvous, b"data", 0);
        pair.deliver();
        assert_eq!(pair.replies(), [Header::new(Kind::GoAhead, A, B, u32::MAX - 2, 4)]);
        assert_eq!((pair.b.status(receive), pair.b.vi.dequeue(Side::Receive)), (0, None));
    });
}

#[test]
fn case_31_any_two_segmentations_carry_the_same_bytes() {
    let piece = || prop_oneof![Just(0), 1..100_usize, 30_000..40_000_usize, 250_000..270_000_usize];
    let cuts = || vec(piece(), 0..7);
    let length = prop_oneof![0..300_usize, 0..900_000_usize];
    seeded(24, (length, cuts(), cuts()), |(length, from, into)| {
        each(&ALL, |pair| {
            for way in SENDS {
                assert_carried(pair, way, length, &from, &into);
            }
            let (message, window) = (pattern(length), pair.b.blank(length, Access::READ_WRITE));
            let sources = scatter(&mut pair.a, &message, &from);
            pair.a.rdma(control::OP_WRITE, window, &sources);
            let targets = scatter(&mut pair.a, &vec![BLANK; length], &into);
            pair.a.rdma(control::OP_READ, window, &targets);
            pair.settle();
            assert!(pair.b.bytes(window) == message);
            assert!(pair.level == Unreliable || gather(&pair.a, &targets) == message);
        });
    });
}

#[test]
fn case_32_the_data_adds_up_to_the_length_and_done_follows_with_the_immediate() {
    each(&ALL, |pair| {
        pair.b.expect(700_000);
        pair.post(Way::Rendezvous, &pattern(700_000), control::IMMEDIATE);
        pair.settle();
        let sent = pair.to_b.lock().unwrap().sent.clone();
        let [_request, data @ .., done] = &sent[..] else { panic!("{sent:?}") };
        assert!(data.iter().all(|packet| packet.kind() == Some(Kind::Data)));
        assert_eq!(data.iter().map(Header::payload).sum::<u32>(), 700_000);
        let expected = (Some(Kind::Done), 700_000, Some(IMMEDIATE_VALUE));
        assert_eq!((done.kind(), done.length(), done.immediate()), expected);
    });
}

#[test]
fn case_33_a_rendezvous_ends_exactly_as_an_eager_send_does() {
    each(&ALL, |pair| {
        let [eager, rendezvous] = SENDS.map(|way| {
            let ((receive, buffer), reports) = (pair.b.expect(9), pair.reports().len());
            let send = pair.post(way, b"data", control::IMMEDIATE);
            pair.settle();
            let reports = pair.reports().split_off(reports);
            (pair.b.fields(receive), pair.b.bytes(buffer), pair.a.status(send), reports)
        });
        assert_eq!(eager, rendezvous);
        assert_eq!((eager.0.status, eager.0.length), (DONE | OP_RECEIVE | IMMEDIATE, 4));
    });
}

#[test]
fn case_34_a_go_ahead_or_done_that_comes_after_a_disconnect_does_nothing() {
    each(&ALL, |pair| {
        let (_, buffer) = pair.b.expect(4);
        let send = pair.post(Way::Rendezvous, b"data", 0);
        pair.deliver();
        pair.a.vi.disconnect(&mut pair.a.host);
        pair.settle();
        assert_eq!((pair.sent(), pair.a.status(send)), (vec![Kind::Request], DONE | FLUSHED));
        assert!(pair.b.is_blank(buffer));
    });
    each(&ALL, |pair| {
        let (first, _) = pair.b.expect(4);
        pair.post(Way::Rendezvous, b"data", 0);
        pair.deliver();
        pair.answer();
        assert_eq!(pair.sent(), [Kind::Request, Kind::Data, Kind::Done]);
        pair.b.vi.disconnect(&mut pair.b.host);
        let (second, buffer) = pair.b.expect(4);
        pair.settle();
        assert_eq!((pair.b.status(first), pair.b.status(second)), (DONE | OP_RECEIVE | FLUSHED, 0));
        assert!(pair.b.is_blank(buffer));
    });
}

#[test]
fn case_48_a_rendezvous_passes_over_empty_segments() {
    each(&ALL, |pair| assert_carried(pair, Way::Rendezvous, 10, &[0, 4, 0], &[0, 0, 3, 0]));
}

#[test]
fn case_50_sums_and_counts_of_segments_do_not_wrap() {
    each_way(&ALL, &SENDS, |pair, way| {
        assert_carried(pair, way, 600, &[2; 251], &[1; 251]);
        // 128 times 32 MiB, and 2 bytes, is 2 bytes in 32 bits.
        let mut segments = vec![pair.b.unused(32 << 20); 128];
        segments.insert(0, pair.b.blank(2, Access::NONE));
        let receive = pair.b.receive(&segments, |_| {});
        pair.send(way, b"more than two");
        assert_eq!(
            (pair.b.status(receive), pair.b.fields(receive).length),
            (DONE | OP_RECEIVE, 13)
        );

        let mut segments = vec![pair.a.unused(32 << 20); 128];
        segments.push(pair.a.blank(2, Access::NONE));
        let send = pair.a.send(&segments, 0);
        assert_eq!((pair.a.fields(send).length, pair.a.status(send)), (2, DONE | LENGTH));
    });
}

#[test]
fn the_eager_limit_picks_the_way() {
    each(&ALL, |pair| {
        pair.a.host.rules.eager_limit = 4;
        for length in [4, 5] {
            pair.b.expect(8);
            let data = pair.a.blank(length, Access::NONE);
            pair.a.send(&[data], 0);
        }
        pair.settle();
        assert_eq!(pair.sent(), [Kind::Eager, Kind::Request, Kind::Data, Kind::Done]);
    });
}

#[test]
fn a_request_that_fails_does_not_cut_off_those_ahead_of_it() {
    each(&ALL, |pair| {
        let receives = [(); 3].map(|()| pair.b.expect(600_000).0);
        let sends = [(); 4].map(|()| pair.post(Way::Rendezvous, &pattern(600_000), 0));
        pair.deliver();
        assert_eq!((pair.go_aheads(), pair.reports()), (3, vec![]));
        pair.settle();
        assert_eq!(receives.map(|it| pair.b.status(it)), [DONE | OP_RECEIVE; 3]);
        assert_eq!(sends.map(|it| pair.a.status(it)), [DONE, DONE, DONE, DONE | REMOTE_DESCRIPTOR]);
    });
}

#[test]
fn any_mix_of_messages_arrives_in_order() {
    let message = (0..3_usize, prop_oneof![1..200_usize, 1..80_000_usize]);
    seeded(8, (vec(message, 1..60), 1..30_usize), |(messages, batch)| {
        each(&ALL, |pair| {
            let receives: Vec<_> = messages.iter().map(|it| pair.b.expect(it.1)).collect();
            for (at, &(way, length)) in messages.iter().enumerate() {
                pair.post(WAYS[way], &pattern(length + at)[at..], 0);
                (at % batch == 0).then(|| (pair.b.turn(), pair.a.turn()));
            }
            pair.settle();
            for (at, (&(way, length), (receive, buffer))) in
                messages.iter().zip(receives).enumerate()
            {
                assert_eq!(pair.a.vi.dequeue(Side::Send).unwrap().status & ERRORS, 0);
                assert_eq!(pair.b.vi.dequeue(Side::Receive).unwrap().descriptor, receive.address);
                assert_eq!(pair.b.fields(receive).length as usize, length);
                assert!(way == 2 || pair.b.bytes(buffer) == pattern(length + at)[at..]);
            }
        });
    });
}

#[test]
fn more_sends_than_the_window_or_the_ring_holds_all_complete() {
    each(&ALL, |pair| {
        for _ in 0..3000 {
            pair.b.expect(4);
            pair.post(Way::Eager, b"data", 0);
        }
        pair.settle();
        for (end, side) in [(&mut pair.a, Side::Send), (&mut pair.b, Side::Receive)] {
            let finished = std::iter::from_fn(|| end.vi.dequeue(side));
            assert_eq!(finished.filter(|it| it.status & ERRORS == 0).count(), 3000);
        }
    });
}
