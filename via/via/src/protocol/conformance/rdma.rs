//! RDMA write, with and without an immediate, and RDMA read.

use super::*;

const WRITE: u16 = control::OP_WRITE;
const WRITE_IMMEDIATE: u16 = control::OP_WRITE | control::IMMEDIATE;
const MARKS: u32 = DONE | OP_REMOTE_WRITE | IMMEDIATE;

fn write(pair: &mut Pair, bits: u16, window: Segment, bytes: &[u8]) -> Place {
    let data = pair.a.region(bytes, Access::NONE);
    pair.a.rdma(bits, window, &[data])
}

/// Runs a test against 4 bytes of `b`'s that are closed to `needed` in each possible way. It is
/// given what to aim at, and the bytes must stay as they were.
fn each_refusal(levels: &[Reliability], needed: Access, test: impl Fn(&mut Pair, Segment)) {
    let other = if needed.write { Access::READ } else { Access::WRITE };
    for reason in 0..8 {
        each(levels, |pair| {
            let window = pair.b.blank(4, if reason == 0 { other } else { needed });
            let mut aim = window;
            match reason {
                1 => pair.b.vi.queues.attributes.access = other,
                2 => pair.b.deregister(place(window)),
                3 => pair.b.retag(place(window)),
                4 => aim.handle = 0,
                5 => aim.address += 1,
                6 => aim.address -= 1,
                7 => aim.address = u64::MAX - 1,
                _ => {}
            }
            test(pair, aim);
            assert!(pair.b.is_blank(Segment { length: 8, ..window }));
        });
    }
}

#[test]
fn case_35_a_plain_write_uses_no_receive_and_waits_for_its_go_ahead() {
    for has_receive in [false, true] {
        each(&ALL, |pair| {
            let window = pair.b.blank(4, Access::WRITE);
            has_receive.then(|| pair.b.expect(4));
            let send = write(pair, WRITE, window, b"data");
            pair.answer();
            pair.deliver();
            assert_eq!((pair.sent(), pair.go_aheads()), (vec![Kind::WriteRequest], 1));
            pair.settle();
            assert_eq!(
                (pair.a.status(send), pair.b.bytes(window)),
                (DONE | OP_WRITE, b"data".into())
            );
            assert_eq!(pair.b.vi.dequeue(Side::Receive), None);
        });
    }
}

#[test]
fn case_36_a_vi_closed_to_writes_refuses_even_an_empty_one() {
    for bytes in [&b""[..], b"data"] {
        each(&ALL, |pair| {
            pair.b.vi.queues.attributes.access = Access::READ;
            let window = pair.b.blank(4, Access::WRITE);
            let send = write(pair, WRITE, window, bytes);
            pair.settle();
            assert_eq!(pair.a.status(send), DONE | OP_WRITE | RDMA_PROTECTION);
        });
    }
}

#[test]
fn case_37_handle_range_tag_and_right_are_all_checked_and_a_tag_in_use_stays_valid() {
    each_refusal(&ALL, Access::WRITE, |pair, aim| {
        let send = write(pair, WRITE, aim, b"data");
        pair.settle();
        assert_eq!(pair.a.status(send), DONE | OP_WRITE | RDMA_PROTECTION);
        assert_eq!(pair.sent(), [Kind::WriteRequest]);
        assert!(pair.b.host.memory.destroy_tag(pair.b.tag).is_err());
    });
}

#[test]
fn case_38_an_empty_write_passes_with_any_address_and_handle() {
    each(&ALL, |pair| {
        let send = pair.a.rdma(WRITE, Segment { address: 1, handle: 2, length: 0 }, &[]);
        pair.settle();
        assert_eq!(pair.a.status(send), DONE | OP_WRITE);
        pair.assert_works();
    });
}

#[test]
fn case_39_unreliable_reports_a_refused_write_and_carries_on() {
    each_refusal(&[Unreliable], Access::WRITE, |pair, aim| {
        write(pair, WRITE, aim, b"data");
        pair.assert_works();
        assert_eq!(pair.reports(), [Report::Protection]);
    });
}

#[test]
fn case_40_the_reliable_levels_report_a_refused_write_raise_a_fault_and_break() {
    each_refusal(&RELIABLE, Access::WRITE, |pair, aim| {
        write(pair, WRITE, aim, b"data");
        pair.settle();
        pair.assert_broken(&[FaultKind::WriteRefused]);
        let fault = pair.b.host.outbox.faults[0];
        assert_eq!((fault.vi, fault.descriptor, fault.operation), (1, 0, 0));
        assert_eq!(pair.reports(), [Report::Protection]);
    });
}

#[test]
fn case_41_a_write_with_immediate_takes_a_receive_of_any_size() {
    each(&ALL, |pair| {
        let receives = [pair.b.receive(&[], |_| {}), pair.b.expect(1).0];
        for receive in receives {
            pair.send(Way::WriteWithImmediate, &pattern(100_000));
            assert_eq!((pair.b.status(receive), pair.b.fields(receive).length), (MARKS, 100_000));
        }
    });
}

#[test]
fn case_42_its_receive_is_marked_as_a_remote_write_and_keeps_its_buffers() {
    each(&ALL, |pair| {
        let ((receive, buffer), window) = (pair.b.expect(8), pair.b.blank(4, Access::WRITE));
        let send = write(pair, WRITE_IMMEDIATE, window, b"data");
        pair.settle();
        assert_eq!((pair.b.status(receive), pair.a.status(send)), (MARKS, DONE | OP_WRITE));
        assert!(pair.b.is_blank(buffer) && pair.b.bytes(window) == b"data");
    });
}

#[test]
fn case_43_the_immediate_is_stored_with_the_go_ahead_and_the_receive_completes_later() {
    each(&ALL, |pair| {
        let (receive, _) = pair.b.expect(8);
        pair.post(Way::WriteWithImmediate, b"data", 0);
        pair.deliver();
        let Control { status, immediate, .. } = pair.b.fields(receive);
        assert_eq!((status, immediate, pair.go_aheads()), (0, IMMEDIATE_VALUE, 1));
    });
}

#[test]
fn case_44_a_refused_one_fails_its_receive_without_the_immediate_and_is_reported() {
    each_refusal(&ALL, Access::WRITE, |pair, aim| {
        let (receive, _) = pair.b.expect(8);
        let send = write(pair, WRITE_IMMEDIATE, aim, b"data");
        pair.settle();
        assert_eq!(
            (pair.b.status(receive), pair.b.fields(receive).immediate),
            (MARKS | PROTECTION, 0)
        );
        assert_eq!(pair.reports(), [Report::Protection]);
        assert_eq!(pair.a.status(send), DONE | OP_WRITE | RDMA_PROTECTION);
    });
}

#[test]
fn case_45_then_unreliable_carries_on_and_the_others_break_with_no_other_fault() {
    each_refusal(&ALL, Access::WRITE, |pair, aim| {
        pair.b.expect(8);
        write(pair, WRITE_IMMEDIATE, aim, b"data");
        pair.settle();
        pair.assert_broken_if_reliable(&[]);
    });
}

#[test]
fn the_last_word_of_a_write_lands_last_however_the_packets_fall() {
    each(&ALL, |pair| {
        let (window, bytes) = (pair.b.blank(20, Access::WRITE), pattern(20));
        let header = |kind| Header::new(kind, B, A, 0, 20);
        pair.a.inject(header(Kind::WriteRequest).with_remote(place(window)), b"");
        for (from, to, visible) in [(0, 5, 5), (5, 15, 12), (15, 19, 12), (19, 20, 20)] {
            pair.a.inject(header(Kind::Data), &bytes[from..to]);
            pair.deliver();
            assert_eq!(pair.b.bytes(window), [&bytes[..visible], &[BLANK; 20][visible..]].concat());
        }
    });
}

#[test]
fn a_write_cannot_run_past_the_length_that_was_granted() {
    each(&ALL, |pair| {
        let window = pair.b.blank(64, Access::WRITE);
        let header = |kind, length| Header::new(kind, B, A, 0, length);
        pair.a.inject(header(Kind::WriteRequest, 16).with_remote(place(window)), b"");
        pair.a.inject(header(Kind::Data, 17), &[0; 17]);
        pair.deliver();
        assert_eq!(pair.b.faults(), [FaultKind::RdmaTransport, ConnectionLost]);
        assert!(pair.b.is_blank(window));
    });
}

#[test]
fn a_region_withdrawn_in_mid_write_is_not_touched_again() {
    each(&ALL, |pair| {
        let window = pair.b.blank(HUGE, Access::WRITE);
        let send = write(pair, WRITE, window, &pattern(HUGE));
        pair.run_part_way();
        pair.b.deregister(place(window));
        let before = pair.b.bytes(window);
        pair.settle();
        assert!(pair.b.bytes(window) == before);
        assert_eq!(pair.a.status(send), DONE | OP_WRITE | RDMA_PROTECTION);
        pair.assert_broken_if_reliable(&[FaultKind::WriteRefused]);
    });
}

#[test]
fn a_region_withdrawn_in_mid_read_is_a_fault_and_a_break() {
    each(&RELIABLE, |pair| {
        let (source, target) = (pair.b.blank(HUGE, Access::READ), pair.a.blank(HUGE, Access::NONE));
        let read = pair.a.rdma(control::OP_READ, source, &[target]);
        pair.deliver();
        pair.b.retag(place(source));
        pair.settle();
        pair.assert_broken(&[FaultKind::ReadRefused]);
        assert_ne!(pair.a.status(read) & ERRORS, 0);
    });
}

#[test]
fn reads_use_no_receive_and_more_of_them_than_may_be_outstanding_complete_in_order() {
    each(&RELIABLE, |pair| {
        let source = pair.b.region(&pattern(100), Access::READ);
        let reads = Vec::from_iter((0..40).map(|length| {
            let target = pair.a.blank(length, Access::NONE);
            (pair.a.rdma(control::OP_READ, source, &[target]), target)
        }));
        pair.settle();
        for (read, target) in reads {
            let finished = pair.a.vi.dequeue(Side::Send).unwrap();
            assert_eq!((finished.descriptor, finished.status), (read.address, DONE | OP_READ));
            assert_eq!(pair.a.bytes(target), pattern(target.length as usize));
        }
    });
}

#[test]
fn a_send_overtakes_a_read_unless_it_is_fenced() {
    for (bits, at_first) in
        [(0, &[Kind::ReadRequest, Kind::Eager][..]), (control::FENCE, &[Kind::ReadRequest])]
    {
        each(&RELIABLE, |pair| {
            let (source, target) =
                (pair.b.region(b"read", Access::READ), pair.a.blank(4, Access::NONE));
            let (_, echo) = pair.b.expect(4);
            pair.a.rdma(control::OP_READ, source, &[target]);
            let send = pair.a.send(&[target], bits);
            pair.answer();
            assert_eq!((&pair.sent()[..], pair.a.status(send)), (at_first, 0));
            pair.settle();
            assert_eq!((pair.a.status(send), pair.b.bytes(echo) == b"read"), (DONE, bits != 0));
        });
    }
}

#[test]
fn a_fenced_write_does_not_change_what_an_earlier_read_sees() {
    each(&RELIABLE, |pair| {
        let window = pair.b.region(&pattern(HUGE), Access::READ_WRITE);
        let target = pair.a.blank(HUGE, Access::NONE);
        pair.a.rdma(control::OP_READ, window, &[target]);
        let end = Segment { address: window.address + HUGE as u64 - 4, length: 4, ..window };
        write(pair, WRITE | control::FENCE, end, b"last");
        pair.settle();
        assert!(pair.a.bytes(target) == pattern(HUGE) && pair.b.bytes(end) == b"last");
    });
}

#[test]
fn a_refused_read_is_a_format_error_if_unreliable_and_otherwise_a_fault_and_a_break() {
    each_refusal(&ALL, Access::READ, |pair, aim| {
        let target = pair.a.region(b"mine", Access::NONE);
        let read = pair.a.rdma(control::OP_READ, aim, &[target]);
        pair.settle();
        let error = if pair.level == Unreliable { FORMAT } else { RDMA_PROTECTION };
        assert_eq!(
            (pair.a.status(read), pair.a.bytes(target)),
            (DONE | OP_READ | error, b"mine".into())
        );
        pair.assert_broken_if_reliable(&[FaultKind::ReadRefused]);
    });
}
