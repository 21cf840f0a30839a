use std::net::Ipv6Addr;

use super::*;

#[test]
fn shared_memory_is_chosen_on_one_host() {
    let mut config = config(Transport::Tcp);
    config.transport = None;
    let (a, b) = (Host::new(config.clone()), Host::new(config));
    let (client, server) = (a.vi(), b.vi());
    connect(&client, &b, &server);
    assert_eq!(client.transport(), Some(Transport::SharedMemory));
    assert_eq!(client.peer_attributes(), Some(reliable()));
    assert!(b.nic.address().ip().is_loopback());
}

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn tcp_works_over_ipv6() {
    let mut config = config(Transport::Tcp);
    config.listen = Ipv6Addr::LOCALHOST.into();
    let (a, b) = (Host::new(config.clone()), Host::new(config));
    let (client, server) = (a.vi(), b.vi());
    connect(&client, &b, &server);
    assert!(b.nic.address().is_ipv6());
    assert_carries(&a, &client, &b, &server);
}

#[test]
fn verbs_never_fall_back_to_another_transport() {
    let mut config = config(Transport::Verbs);
    config.adapter = Some("absent0".into());
    assert!(Nic::open(config.clone()).unwrap_err().to_string().contains("no RDMA"));
    config.transport = None;
    assert_eq!(kind(Nic::open(config)), ErrorKind::InvalidParameter);
}

#[test]
#[ignore = "needs an RDMA adapter"]
fn verbs_and_tcp_do_not_meet() {
    let ends = [Transport::Verbs, Transport::Tcp].map(|it| Host::new(config(it)));
    for (caller, callee) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
        let _listener = callee.nic.listen("").unwrap();
        assert_eq!(kind(caller.vi().connect(&callee.at(""), LONG)), ErrorKind::NoMatch);
    }
}

#[test]
fn a_request_meets_no_match_a_rejection_or_its_timeout_and_keeps_its_receives() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let (client, listener) = (a.vi(), b.nic.listen(b"a\0b").unwrap());
        client.post_receive(Vec::new()).unwrap();
        assert_eq!(kind(listener.wait(BRIEF)), ErrorKind::Timeout);
        assert_eq!(kind(client.connect(&b.at(b"a\0c"), LONG)), ErrorKind::NoMatch);
        assert_eq!(kind(client.connect(&b.at(b"a\0b"), BRIEF)), ErrorKind::Timeout);
        let (address, own) = (b.at(b"a\0b"), a.at("me"));
        std::thread::scope(|scope| {
            let caller = scope.spawn(|| client.connect_as("me", &address, LONG));
            let request = listener.wait(LONG).unwrap();
            assert_eq!((request.address(), client.state()), (&own, State::Pending));
            request.reject();
            assert_eq!(kind(caller.join().unwrap()), ErrorKind::Rejected);
        });
        assert_eq!(client.state(), State::Idle);
        assert!(client.poll(Side::Receive).unwrap().is_none());
    }
}

#[test]
fn a_failed_accept_tells_the_caller_nothing_and_can_be_tried_again() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let (client, server, listener) = (a.vi(), b.vi(), b.nic.listen("").unwrap());
        let address = b.at("");
        std::thread::scope(|scope| {
            scope.spawn(|| client.connect(&address, LONG).unwrap());
            let mut request = listener.wait(LONG).unwrap();
            let mut unlike = [reliable(); 3];
            unlike[0].reliability = Reliability::Reception;
            unlike[1].max_transfer = 1;
            unlike[2].quality_of_service = 1;
            let kinds =
                [ErrorKind::Reliability, ErrorKind::TransferSize, ErrorKind::QualityOfService];
            for (attributes, kind) in unlike.into_iter().zip(kinds) {
                server.set_attributes(attributes).unwrap();
                let refused = server.accept(request).unwrap_err();
                assert_eq!(refused.error.kind(), kind);
                request = refused.request.unwrap();
            }
            server.set_attributes(reliable().with_access(Access::NONE)).unwrap();
            server.accept(request).unwrap();
        });
        assert_eq!(
            kind(server.set_attributes(Attributes::new(Reliability::Reception))),
            ErrorKind::State
        );
        assert_eq!(kind(client.connect(&address, LONG)), ErrorKind::State);
        assert_carries(&a, &client, &b, &server);
    }
}

#[test]
fn a_disconnect_cancels_a_request_and_the_late_accept_times_out() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let (client, server, listener) = (a.vi(), b.vi(), b.nic.listen("").unwrap());
        let address = b.at("");
        let request = std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(kind(client.connect(&address, None)), ErrorKind::State));
            let request = listener.wait(LONG).unwrap();
            client.disconnect().unwrap();
            request
        });
        assert_eq!(server.accept(request).unwrap_err().error.kind(), ErrorKind::Timeout);
        assert_eq!((client.state(), server.state()), (State::Idle, State::Idle));
    }
}

#[test]
fn peers_pair_in_either_order_and_even_with_equal_addresses() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        for (first, second, names) in
            [(&a, &b, ["x", "y"]), (&b, &a, ["x", "y"]), (&a, &a, ["z", "z"])]
        {
            let (early, late) = (first.vi(), second.vi());
            early.pair(names[0], &second.at(names[1]), LONG).unwrap();
            assert_eq!((early.poll_paired().unwrap(), early.state()), (false, State::Pending));
            late.pair(names[1], &first.at(names[0]), LONG).unwrap();
            early.wait_paired().unwrap();
            eventually(|| late.poll_paired().unwrap());
            assert_carries(first, &early, second, &late);
        }
    }
}

#[test]
fn peers_that_disagree_both_learn_why_and_a_peer_never_meets_a_server() {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let (left, right) = (a.vi(), b.tag.vi(Attributes::new(Reliability::Reception)).unwrap());
        assert_eq!(kind(left.poll_paired()), ErrorKind::State);
        let listener = b.nic.listen("y").unwrap();
        left.pair("x", &b.at("y"), BRIEF).unwrap();
        assert_eq!(kind(left.wait_paired()), ErrorKind::Timeout);
        assert_eq!(kind(listener.wait(Some(Duration::ZERO))), ErrorKind::Timeout);
        left.pair("p", &b.at("q"), LONG).unwrap();
        right.pair("q", &a.at("p"), LONG).unwrap();
        for vi in [left, right] {
            assert_eq!((kind(vi.wait_paired()), vi.state()), (ErrorKind::Reliability, State::Idle));
        }
    }
}

#[test]
fn handles_that_share_a_port_are_told_apart_by_discriminator() {
    let mut config = config(Transport::Tcp);
    let caller = Host::new(config.clone());
    // Another test could take the port between its being found free and its use.
    let (servers, listeners) = loop {
        config.port =
            std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let servers = [(); 3].map(|()| Host::new(config.clone()));
        let listeners = (0..).zip(&servers).map(|(name, server)| server.nic.listen([name]));
        if let Ok(listeners) = listeners.collect::<Result<Vec<_>>>() {
            break (servers, listeners);
        }
    };
    assert_eq!(kind(servers[1].nic.listen([0])), ErrorKind::Resource);
    for name in (0..3).cycle().take(12) {
        let (host, listener) = (&servers[usize::from(name)], &listeners[usize::from(name)]);
        let (client, server, address) = (caller.vi(), host.vi(), host.at([name]));
        std::thread::scope(|scope| {
            scope.spawn(|| client.connect(&address, LONG).unwrap());
            server.accept(listener.wait(LONG).unwrap()).unwrap();
        });
        assert_carries(&caller, &client, host, &server);
    }
}

#[test]
fn the_peers_leaving_wakes_a_sleeper_flushes_the_queue_and_raises_a_fault() {
    each(|_, leaver, b, stayer| {
        stayer.post_receive(b.buffer(b"mine")).unwrap();
        let flushed = std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| stayer.wait(Side::Receive, None).unwrap());
            drop(leaver);
            sleeper.join().unwrap()
        });
        assert_eq!((flushed.result, flushed.buffers[0].capacity()), (Err(Failure::Flushed), 4));
        let fault = b.faults.recv_timeout(TIME_LIMIT).unwrap();
        assert_eq!((fault.kind(), fault.vi()), (FaultKind::ConnectionLost, Some(stayer.id())));
        assert_eq!(stayer.state(), State::Error);
    });
}

#[test]
fn a_vi_can_be_connected_again_and_again() {
    each(|a, client, b, server| {
        for _ in 0..20 {
            assert_carries(a, &client, b, &server);
            client.disconnect().unwrap();
            server.disconnect().unwrap();
            connect(&client, b, &server);
        }
    });
}

#[test]
fn bad_arguments_are_refused() {
    let (host, other) = hosts(Transport::SharedMemory);
    assert_eq!(kind(Address::new(host.nic.address(), [0; 65])), ErrorKind::InvalidParameter);
    assert_eq!(
        kind(host.vi().connect(&host.at(""), Some(Duration::ZERO))),
        ErrorKind::InvalidParameter
    );
    let unreliable = Attributes::new(Reliability::Unreliable);
    assert_eq!(kind(host.tag.vi(unreliable.with_access(Access::READ))), ErrorKind::RdmaRead);
    let foreign = other.nic.completion_queue().unwrap();
    assert_eq!(
        kind(host.tag.vi_with_queues(reliable(), Some(&foreign), None)),
        ErrorKind::InvalidParameter
    );
    assert_eq!(kind(host.tag.buffer(limits::TRANSFER_SIZE + 1)), ErrorKind::InvalidParameter);
    assert_eq!(kind(host.tag.window(usize::MAX, Access::WRITE)), ErrorKind::Resource);
    let window = host.tag.window(8, Access::WRITE).unwrap();
    assert_eq!(kind(window.write(5, b"four")), ErrorKind::InvalidParameter);
    assert_eq!(kind(host.vi().poll(Side::Send)), ErrorKind::EmptyQueue);
    let many = Vec::from_iter((0..253).map(|_| host.buffer(b"")));
    assert_eq!(host.vi().post_receive(many).unwrap_err().buffers.len(), 253);
}
