//! The safe API as a program uses it, with the provider's threads running.

mod connections;
mod data;
mod strangers;

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use via::*;

/// Reached only when something is wrong.
const TIME_LIMIT: Duration = Duration::from_secs(60);
const LONG: Option<Duration> = Some(TIME_LIMIT);
const BRIEF: Option<Duration> = Some(Duration::from_millis(20));

/// `VIPL_TRANSPORT=verbs` runs the tests on this host's adapter instead.
fn transports() -> Vec<Transport> {
    match Config::from_env().unwrap().transport {
        Some(chosen) => vec![chosen],
        None => vec![Transport::SharedMemory, Transport::Tcp],
    }
}

struct Host {
    nic: Nic,
    tag: Tag,
    faults: Receiver<Fault>,
}

fn config(transport: Transport) -> Config {
    let mut config = Config::default();
    config.port = 0;
    config.transport = Some(transport);
    config
}

fn reliable() -> Attributes {
    Attributes::new(Reliability::Delivery).with_access(Access::READ_WRITE)
}

impl Host {
    fn new(config: Config) -> Self {
        let (nic, (sender, faults)) = (Nic::open(config).unwrap(), channel());
        nic.on_fault(move |fault| _ = sender.send(fault)).unwrap();
        Self { tag: nic.tag().unwrap(), nic, faults }
    }

    fn vi(&self) -> Vi {
        self.tag.vi(reliable()).unwrap()
    }

    fn at(&self, discriminator: impl AsRef<[u8]>) -> Address {
        Address::new(self.nic.address(), discriminator).unwrap()
    }

    fn buffer(&self, bytes: &[u8]) -> Buffer {
        let mut buffer = self.tag.buffer(bytes.len()).unwrap();
        buffer.copy_from_slice(bytes);
        buffer
    }

    fn fault(&self) -> FaultKind {
        self.faults.recv_timeout(TIME_LIMIT).unwrap().kind()
    }
}

fn hosts(transport: Transport) -> (Host, Host) {
    (Host::new(config(transport)), Host::new(config(transport)))
}

fn connect(client: &Vi, host: &Host, server: &Vi) {
    let (listener, address) = (host.nic.listen("test").unwrap(), host.at("test"));
    std::thread::scope(|scope| {
        scope.spawn(|| client.connect(&address, LONG).unwrap());
        server.accept(listener.wait(LONG).unwrap()).unwrap();
    });
}

/// Runs a test on a connected pair, on each transport.
fn each(test: impl Fn(&Host, Vi, &Host, Vi)) {
    for transport in transports() {
        let (a, b) = hosts(transport);
        let (of_a, of_b) = (a.vi(), b.vi());
        connect(&of_a, &b, &of_b);
        assert_eq!((of_a.transport(), of_b.transport()), (Some(transport), Some(transport)));
        test(&a, of_a, &b, of_b);
    }
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIME_LIMIT, "it never happened");
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn assert_carries(a: &Host, from: &Vi, b: &Host, to: &Vi) {
    to.post_receive(b.tag.buffer(16).unwrap()).unwrap();
    from.post_send(a.buffer(b"hello")).unwrap();
    assert_eq!(*to.wait(Side::Receive, LONG).unwrap().buffers[0], *b"hello");
    assert_eq!(from.wait(Side::Send, LONG).unwrap().result, Ok(5));
}

fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}
