use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use via::{Config, Transport};

use super::*;

const LOAD: Load = Load {
    duration: Duration::from_millis(20),
    size: 4096,
    timeout: Duration::from_secs(20),
    spins: false,
};

fn nic(transport: Transport) -> Nic {
    let mut config = Config::default();
    config.port = 0;
    config.transport = Some(transport);
    Nic::open(config).unwrap()
}

fn exchange(transport: Transport, load: &Load) -> [Observed; 2] {
    let (caller, callee) = (nic(transport), nic(transport));
    thread::scope(|scope| {
        let answer = scope.spawn(|| run(&callee, load, 7, None, &mut || true).unwrap());
        [
            run(&caller, load, 7, Some(callee.address()), &mut || true).unwrap(),
            answer.join().unwrap(),
        ]
    })
}

#[test]
fn both_directions_are_measured_and_checked_on_every_transport_and_with_either_wait() {
    for (transport, spins, size) in [
        (Transport::Tcp, false, 64),
        (Transport::Tcp, true, 300_001),
        (Transport::SharedMemory, false, 1 << 20),
    ] {
        let [caller, callee] = exchange(transport, &Load { spins, size, ..LOAD });
        let latency = caller.latency.unwrap();
        assert!(
            0.0 < latency.median && latency.median <= latency.p99 && latency.p99 <= latency.worst
        );
        for flow in [caller.received, callee.received] {
            assert!(
                flow.bytes_per_second > 0.0
                    && flow.bytes > flow.checked_bytes
                    && flow.checked_bytes > 0
            );
            assert_eq!(flow.corrupt_messages, 0);
        }
    }
}

/// Passes bytes on, and spoils one word of the first checked message.
fn spoil(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    let mut start = [0; 24];
    pattern::fill(&mut start, 0);
    let (mut buffer, mut matched) = ([0; 1 << 16], 0);
    while let count @ 1.. = from.read(&mut buffer)? {
        for byte in &mut buffer[..count] {
            if matched == start.len() {
                *byte ^= 1;
                matched = 0;
            } else {
                matched = if *byte == start[matched] {
                    matched + 1
                } else {
                    usize::from(*byte == start[0])
                };
            }
        }
        to.write_all(&buffer[..count])?;
    }
    to.shutdown(Shutdown::Write)
}

#[test]
fn one_bit_flipped_on_the_way_is_found_in_its_direction() {
    // The port is part of what a caller asks for, so the relay has the same one at another address.
    let (caller, callee) = (nic(Transport::Tcp), nic(Transport::Tcp));
    let relay = TcpListener::bind(("127.0.0.2", callee.address().port())).unwrap();
    let (near, far) = (relay.local_addr().unwrap(), callee.address());
    thread::spawn(move || {
        for inner in relay.incoming().flatten() {
            let outer = TcpStream::connect(far).unwrap();
            for socket in [&inner, &outer] {
                socket.set_nodelay(true).unwrap();
            }
            let (mut back_from, mut back_to) =
                (outer.try_clone().unwrap(), inner.try_clone().unwrap());
            thread::spawn(move || {
                io::copy(&mut back_from, &mut back_to).and(back_to.shutdown(Shutdown::Write))
            });
            thread::spawn(move || spoil(inner, outer));
        }
    });
    let answer = thread::spawn(move || run(&callee, &LOAD, 7, None, &mut || true).unwrap());
    let sides = [run(&caller, &LOAD, 7, Some(near), &mut || true).unwrap(), answer.join().unwrap()];
    assert_eq!(sides.map(|side| side.received.corrupt_messages), [0, 1]);
}

#[test]
fn a_side_that_is_called_off_stops_and_so_does_its_peer() {
    let load = Load { duration: Duration::from_secs(3600), ..LOAD };
    let (caller, callee) = (nic(Transport::Tcp), nic(Transport::Tcp));
    let (address, mut glances) = (callee.address(), 0..10);
    let answer = thread::spawn(move || run(&callee, &load, 7, None, &mut || true));
    let called = run(&caller, &load, 7, Some(address), &mut || glances.next().is_some());
    assert!(matches!(called, Err(Broken::Unwanted)), "{called:?}");
    assert!(answer.join().unwrap().is_err());
}

#[test]
fn a_caller_is_called_off_while_its_peer_hangs() {
    let load = Load { timeout: Duration::from_secs(600), ..LOAD };
    let (hung, mut glances) = (TcpListener::bind("127.0.0.1:0").unwrap(), 0..2);
    let peer = hung.local_addr().ok();
    let called = run(&nic(Transport::Tcp), &load, 7, peer, &mut || glances.next().is_some());
    assert!(matches!(called, Err(Broken::Unwanted)), "{called:?}");
}
