use super::*;

#[test]
fn buffers_are_gathered_scattered_and_given_back() {
    each(|a, sender, b, receiver| {
        receiver.post_receive([4, 8, 2].map(|room| b.tag.buffer(room).unwrap())).unwrap();
        assert_eq!(kind(receiver.wait(Side::Receive, BRIEF)), ErrorKind::Timeout);
        sender
            .post_send(Work::send([a.buffer(b"he"), a.buffer(b"llo!")]).with_immediate(7))
            .unwrap();
        let got = receiver.wait(Side::Receive, LONG).unwrap();
        assert_eq!(
            (got.operation, got.result, got.immediate),
            (Operation::Receive, Ok(6), Some(7))
        );
        assert_eq!(
            Vec::from_iter(got.buffers.iter().map(|it| &it[..])),
            [&b"hell"[..], b"o!", b""]
        );
        assert_eq!(*sender.wait(Side::Send, LONG).unwrap().buffers[1], *b"llo!");
    });
}

#[test]
fn a_buffer_of_another_tag_or_nic_is_refused() {
    for other_nic in [false, true] {
        each(|a, sender, b, _receiver| {
            let tag = if other_nic { b.tag.clone() } else { a.nic.tag().unwrap() };
            sender.post_send(tag.buffer(4).unwrap()).unwrap();
            assert_eq!(sender.wait(Side::Send, LONG).unwrap().result, Err(Failure::Protection));
        });
    }
}

#[test]
fn rdma_is_served_while_the_target_makes_no_call_even_just_after_polling() {
    each(|a, active, b, passive| {
        let window = b.tag.window(3 << 20, Access::READ_WRITE).unwrap();
        passive.post_receive(Vec::new()).unwrap();
        for round in 1..6 {
            for _ in 0..1000 * (round % 2) {
                assert!(passive.poll(Side::Receive).unwrap().is_none());
            }
            let bytes = vec![u8::try_from(round).unwrap(); 2 << 20];
            let target = window.remote().offset(5);
            active.post_send(Work::write(a.buffer(&bytes), target)).unwrap();
            active.post_send(Work::read(a.tag.buffer(bytes.len()).unwrap(), target)).unwrap();
            assert_eq!(active.wait(Side::Send, LONG).unwrap().result, Ok(bytes.len()));
            let read = active.wait(Side::Send, LONG).unwrap();
            assert!(read.operation == Operation::Read && *read.buffers[0] == *bytes);
        }
        let mut edge = [9; 2];
        window.read(4, &mut edge).unwrap();
        assert_eq!(edge, [0, 5]);
    });
}

#[test]
fn a_fenced_write_waits_for_the_read_before_it() {
    each(|a, active, b, _passive| {
        let length = 1 << 20;
        let window = b.tag.window(length, Access::READ_WRITE).unwrap();
        active.post_send(Work::read(a.tag.buffer(length).unwrap(), window.remote())).unwrap();
        active
            .post_send(Work::write(a.buffer(&vec![1; length]), window.remote()).fenced())
            .unwrap();
        let read = active.wait(Side::Send, LONG).unwrap();
        assert!(read.result == Ok(length) && read.buffers[0].iter().all(|byte| *byte == 0));
        assert_eq!(active.wait(Side::Send, LONG).unwrap().result, Ok(length));
    });
}

#[test]
fn a_window_of_another_tag_is_out_of_reach() {
    each(|a, writer, b, _target| {
        let window = b.nic.tag().unwrap().window(4, Access::WRITE).unwrap();
        writer.post_send(Work::write(a.buffer(b"evil"), window.remote())).unwrap();
        assert_eq!(writer.wait(Side::Send, LONG).unwrap().result, Err(Failure::RemoteProtection));
        assert_eq!([b.fault(), b.fault()], [FaultKind::WriteRefused, FaultKind::ConnectionLost]);
    });
}

#[test]
fn posted_sends_go_out_with_no_further_call() {
    each(|a, sender, b, receiver| {
        let sizes = [[8; 50], [100_000; 50], [300_000; 50], [8; 50]];
        for batch in sizes {
            for size in batch.iter() {
                receiver.post_receive(b.tag.buffer(*size).unwrap()).unwrap();
            }
            for size in batch.iter() {
                sender.post_send(a.tag.buffer(*size).unwrap()).unwrap();
            }
            for size in batch {
                assert_eq!(receiver.wait(Side::Receive, LONG).unwrap().result, Ok(size));
            }
        }
    });
}

/// Over shared memory, a stream this long tries cross-memory attach.
#[test]
fn a_long_stream_arrives_whole_though_each_buffer_is_reused_at_once() {
    const SIZE: usize = 64 << 10;
    each(|a, sender, b, receiver| {
        for _ in 0..=u8::MAX {
            receiver.post_receive(b.tag.buffer(SIZE).unwrap()).unwrap();
        }
        let mut free = Vec::from_iter((0..8).map(|_| a.tag.buffer(SIZE).unwrap()));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in 0..=u8::MAX {
                    if free.is_empty() {
                        free.extend(sender.wait(Side::Send, LONG).unwrap().buffers);
                    }
                    let mut buffer = free.pop().unwrap();
                    buffer.fill(number);
                    sender.post_send(buffer).unwrap();
                }
            });
            for number in 0..=u8::MAX {
                let got = receiver.wait(Side::Receive, LONG).unwrap();
                assert!(*got.buffers[0] == [number; SIZE], "message {number}");
            }
        });
    });
}

#[test]
fn one_completion_queue_serves_many_vis_by_polling_sleeping_and_notice() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let queue = b.nic.completion_queue().unwrap();
        let pairs = [(); 6]
            .map(|()| (a.vi(), b.tag.vi_with_queues(reliable(), None, Some(&queue)).unwrap()));
        for (client, server) in pairs.iter() {
            connect(client, &b, server);
        }
        assert_eq!(kind(queue.wait(BRIEF)), ErrorKind::Timeout);
        for (turn, (client, server)) in pairs.iter().enumerate() {
            server.post_receive(Vec::new()).unwrap();
            assert_eq!(kind(server.wait(Side::Receive, LONG)), ErrorKind::Resource);
            client.post_send(Work::send([])).unwrap();
            let mut entry = None;
            match turn % 3 {
                0 => eventually(|| queue.poll().unwrap().inspect(|it| entry = Some(*it)).is_some()),
                1 => entry = queue.wait(LONG).ok(),
                _ => {
                    let (sender, entries) = channel();
                    queue.notify(move |vi, side| sender.send((vi, side)).unwrap()).unwrap();
                    entry = entries.recv_timeout(TIME_LIMIT).ok();
                }
            }
            assert_eq!(entry, Some((server.id(), Side::Receive)));
            assert_eq!(server.poll(Side::Receive).unwrap().unwrap().result, Ok(0));
        }
    }
}

#[test]
fn notices_are_served_once_each_in_order_and_cancelled_with_their_vi() {
    each(|a, sender, b, receiver| {
        let (tell, told) = channel();
        for number in 0..3 {
            receiver.post_receive(b.tag.buffer(1).unwrap()).unwrap();
            // The handler owns a buffer, so that dropping it calls the provider.
            let (tell, owned) = (tell.clone(), b.buffer(&[number]));
            let handler =
                move |done: Completion| tell.send((owned[0], done.buffers[0][0])).unwrap();
            receiver.notify(Side::Receive, handler).unwrap();
        }
        for byte in [10, 11].iter() {
            sender.post_send(a.buffer(&[*byte])).unwrap();
        }
        assert_eq!([(); 2].map(|()| told.recv_timeout(TIME_LIMIT).unwrap()), [(0, 10), (1, 11)]);
        drop((tell, receiver));
        assert_eq!(
            told.recv_timeout(TIME_LIMIT),
            Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
        );
    });
}

#[test]
fn a_handler_may_panic_or_drop_the_last_of_its_nic() {
    let Host { nic, tag, .. } = Host::new(config(Transport::SharedMemory));
    let vi = std::sync::Arc::new(tag.vi(reliable()).unwrap());
    let ((go, wait), (tell, told)) = (channel(), channel());
    for _ in 0..2 {
        vi.post_send(Work::send([])).unwrap();
    }
    vi.notify(Side::Send, |_| panic!("as the test intends")).unwrap();
    let last = (vi.clone(), nic, tag);
    let handler = move |done: Completion| {
        wait.recv().unwrap();
        drop(last);
        tell.send(done.result).unwrap();
    };
    vi.notify(Side::Send, handler).unwrap();
    drop(vi);
    go.send(()).unwrap();
    assert_eq!(told.recv_timeout(TIME_LIMIT), Ok(Err(Failure::Flushed)));
}

/// Pauses of every length around the spin time and the tick, so that each way of being woken, and
/// each change between them, is met many times.
#[test]
fn threads_that_share_nics_lose_no_wakeup() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let pairs = [(); 3].map(|()| (a.vi(), b.vi()));
        let play = |tag: &Tag, vi: &Vi, starts: bool| {
            for turn in 0..600_u32 {
                if starts == (turn % 2 == 0) {
                    let pause = [0, 0, 20, 50, 70, 0, 200][turn as usize % 7]
                        * (1 + u64::from(turn % 97 == 0) * 70);
                    std::thread::sleep(Duration::from_micros(pause));
                    let size = if turn % 31 == 0 { 700_000 } else { 8 };
                    vi.post_receive(tag.buffer(700_000).unwrap()).unwrap();
                    vi.post_send(Work::send(tag.buffer(size).unwrap()).with_immediate(turn))
                        .unwrap();
                    assert_eq!(vi.wait(Side::Send, LONG).unwrap().result, Ok(size));
                } else {
                    assert_eq!(vi.wait(Side::Receive, LONG).unwrap().immediate, Some(turn));
                }
            }
        };
        for (client, server) in &pairs {
            server.post_receive(b.tag.buffer(700_000).unwrap()).unwrap();
            connect(client, &b, server);
        }
        std::thread::scope(|scope| {
            for (client, server) in &pairs {
                scope.spawn(|| play(&a.tag, client, true));
                scope.spawn(|| play(&b.tag, server, false));
            }
        });
    }
}
