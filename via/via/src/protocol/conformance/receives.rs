//! The checks on the head receive, and what follows when one fails.

use super::*;

/// Has each kind of message meet the receive that `post` makes, which must fail with `error`.
fn assert_refused(error: u32, post: impl Fn(&mut End, Segment) -> Place) {
    each_way(&ALL, &WAYS, |pair, way| {
        let buffer = pair.b.blank(8, Access::NONE);
        let receive = post(&mut pair.b, buffer);
        let send = pair.send(way, b"data");
        assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE | error);
        assert!(pair.b.is_blank(buffer));
        let told = pair.tells(way);
        assert_eq!(pair.reports(), Vec::from_iter(told.then_some(Report::Descriptor)));
        assert_eq!(pair.a.status(send) & ERRORS, if told { REMOTE_DESCRIPTOR } else { 0 });
        pair.assert_broken_if_reliable(&[]);
    });
}

fn assert_field_refused(error: u32, spoil: impl Fn(&mut Control)) {
    assert_refused(error, |b, buffer| b.receive(&[buffer], &spoil));
}

/// Has each kind of message meet receives whose control segments fail protection in each way.
fn with_unreachable_receive(check: impl Fn(&mut Pair, Place)) {
    for spoil in 0..3 {
        each_way(&ALL, &WAYS, |pair, way| {
            let mut receive = pair.b.describe(&[], |_| {});
            if spoil == 0 {
                receive.handle = pair.b.blank(64, Access::NONE).handle;
            }
            pair.b.post(Side::Receive, receive);
            match spoil {
                1 => pair.b.deregister(receive),
                2 => pair.b.retag(receive),
                _ => {}
            }
            let before = pair.b.fields(receive);
            pair.send(way, b"data");
            assert_eq!(pair.b.fields(receive), before);
            check(pair, receive);
        });
    }
}

#[test]
fn case_11_an_unreachable_control_segment_raises_a_fault_and_is_not_written() {
    with_unreachable_receive(|pair, receive| {
        assert_eq!(pair.b.faults(), [FaultKind::CompletionRefused, ConnectionLost]);
        assert_eq!(pair.b.host.outbox.faults[0].descriptor, receive.address);
    });
}

#[test]
fn case_12_that_breaks_every_level_and_only_reception_reports_it() {
    with_unreachable_receive(|pair, _| {
        pair.assert_broken(&[FaultKind::CompletionRefused]);
        let report = (pair.level == Reception).then_some(Report::Descriptor);
        assert_eq!(pair.reports(), Vec::from_iter(report));
    });
}

#[test]
fn case_13_a_reserved_control_bit_is_a_format_error() {
    for bit in [4, 9, 15] {
        assert_field_refused(FORMAT, |fields| fields.control = 1 << bit);
    }
}

#[test]
fn case_14_a_reserved_word_that_is_set_is_a_format_error() {
    assert_field_refused(FORMAT, |fields| fields.reserved = 1);
}

#[test]
fn case_15_too_many_segments_is_a_length_error() {
    assert_refused(LENGTH, |b, buffer| b.receive(&[buffer; 253], |_| {}));
}

#[test]
fn case_16_a_length_above_the_transfer_size_is_a_length_error() {
    assert_field_refused(LENGTH, |fields| fields.length = (64 << 20) + 1);
}

#[test]
fn case_17_a_segment_list_that_leaves_its_region_is_a_protection_error() {
    assert_field_refused(PROTECTION, |fields| fields.segments = 2);
}

#[test]
fn case_18_an_rdma_operation_is_a_format_error_but_immediate_and_fence_are_not() {
    for operation in 1..=3 {
        assert_field_refused(FORMAT, |fields| fields.control = operation);
    }
    each_way(&ALL, &WAYS, |pair, way| {
        let buffer = pair.b.blank(8, Access::NONE);
        let receive =
            pair.b.receive(&[buffer], |it| it.control = control::IMMEDIATE | control::FENCE);
        pair.send(way, b"data");
        assert_eq!(pair.b.status(receive) & (DONE | ERRORS), DONE);
    });
}

#[test]
fn cases_13_to_19_the_first_check_to_fail_decides() {
    assert_field_refused(FORMAT, |fields| (fields.reserved, fields.segments) = (1, 253));
    assert_field_refused(LENGTH, |fields| (fields.length, fields.segments) = (u32::MAX, 2));
    assert_field_refused(PROTECTION, |fields| (fields.segments, fields.control) = (2, 1));
    assert_refused(FORMAT, |b, it| b.receive(&[Segment { handle: 0, ..it }], |f| f.control = 1));
}

#[test]
fn case_19_every_segment_is_checked_even_one_that_the_message_would_not_reach() {
    for spoil in 0..5 {
        for alone in [true, false] {
            assert_refused(PROTECTION, |b, buffer| {
                let mut bad = b.blank(8, Access::NONE);
                match spoil {
                    0 => b.deregister(place(bad)),
                    1 => b.retag(place(bad)),
                    2 => bad.length += 1,
                    3 => bad.address -= 1,
                    _ => bad.address = u64::MAX - 3,
                }
                b.receive(&[buffer, bad][usize::from(alone)..], |_| {})
            });
        }
    }
}

#[test]
fn case_20_an_empty_message_does_not_look_at_the_segments() {
    each(&ALL, |pair| {
        for segments in [&[Segment { address: 8, handle: 77, length: 8 }][..], &[]] {
            let receive = pair.b.receive(segments, |_| {});
            pair.a.send(&[], 0);
            pair.settle();
            assert_eq!(
                (pair.b.status(receive), pair.b.fields(receive).length),
                (DONE | OP_RECEIVE, 0)
            );
        }
        pair.assert_connected();
    });
}

#[test]
fn case_21_a_failed_receive_is_dequeued_and_announced_like_any_other() {
    each_way(&ALL, &WAYS, |pair, way| {
        let cq = pair.b.host.outbox.cqs.insert("queues", |_| Default::default()).unwrap();
        pair.b.vi.queues.receives.cq = Some(cq);
        let receive = pair.b.receive(&[], |fields| fields.reserved = 1);
        pair.send(way, b"data");
        let entries = &mut pair.b.host.outbox.cqs.get_mut(cq).unwrap().entries;
        assert_eq!([entries.pop(), entries.pop()], [Some((1, Side::Receive)), None]);
        let finished = pair.b.vi.dequeue(Side::Receive).unwrap();
        assert_eq!(
            (finished.descriptor, finished.status),
            (receive.address, DONE | OP_RECEIVE | FORMAT)
        );
    });
}

/// Two messages meet a bad receive and a good one. Returns the status of the good one.
fn after_a_bad_receive(pair: &mut Pair, way: Way) -> u32 {
    pair.b.receive(&[], |fields| fields.reserved = 1);
    let (second, _) = pair.b.expect(8);
    pair.post(way, b"one", 0);
    pair.send(way, b"two");
    assert_eq!(pair.reports(), Vec::from_iter(pair.tells(way).then_some(Report::Descriptor)));
    pair.b.status(second) & (DONE | ERRORS)
}

#[test]
fn case_22_unreliable_spends_only_that_receive() {
    each_way(&[Unreliable], &WAYS, |pair, way| {
        assert_eq!(after_a_bad_receive(pair, way), DONE);
        pair.assert_connected();
    });
}

#[test]
fn case_23_the_reliable_levels_break_with_no_other_fault() {
    each_way(&RELIABLE, &WAYS, |pair, way| {
        assert_eq!(after_a_bad_receive(pair, way), DONE | FLUSHED);
        pair.assert_broken(&[]);
    });
}

#[test]
fn case_51_a_failed_receive_always_shows_its_operation() {
    each_way(&ALL, &WAYS, |pair, way| {
        let receive = pair.b.receive(&[], |fields| fields.control = control::OP_READ);
        pair.send(way, b"data");
        assert_eq!(pair.b.status(receive) & OP_MASK, OP_RECEIVE);
    });
}

#[test]
fn the_compatibility_mode_checks_only_the_bytes_to_be_written() {
    each_way(&ALL, &SENDS, |pair, way| {
        pair.b.host.rules.lax = true;
        for (message, error) in [(&b"fits"[..], 0), (b"spill", PROTECTION)] {
            let buffer = pair.b.blank(4, Access::NONE);
            let receive = pair.b.receive(&[Segment { length: 100, ..buffer }], |_| {});
            pair.send(way, message);
            assert_eq!(pair.b.status(receive), DONE | OP_RECEIVE | error);
        }
    });
}

#[test]
fn the_compatibility_mode_holds_a_message_until_a_receive_comes_or_time_runs_out() {
    each_way(&RELIABLE, &WAYS, |pair, way| {
        pair.b.host.rules.lax = true;
        let send = pair.send(way, b"early");
        pair.assert_connected();
        let (receive, _) = pair.b.expect(8);
        pair.settle();
        assert_eq!((pair.a.status(send) & !OP_MASK, pair.b.fields(receive).length), (DONE, 5));
        pair.send(way, b"never");
        pair.b.vi.connection.as_mut().unwrap().stall_has_timed_out = true;
        pair.settle();
        pair.assert_broken(&[FaultKind::ReceiveQueueEmpty]);
    });
}
