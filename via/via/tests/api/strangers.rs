//! The key, and callers that do not follow the handshake.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

fn host_with(key: Option<u8>) -> Host {
    let mut config = config(Transport::Tcp);
    config.key = key.map(|byte| SharedKey::new(&[byte; 32]).unwrap());
    Host::new(config)
}

#[test]
fn only_a_holder_of_the_same_key_gets_as_far_as_a_request() {
    for (caller_key, server_key) in [(Some(1), Some(2)), (None, Some(2)), (Some(1), None)] {
        let (a, b) = (host_with(caller_key), host_with(server_key));
        let listener = b.nic.listen("test").unwrap();
        assert_eq!(kind(a.vi().connect(&b.at("test"), LONG)), ErrorKind::WrongKey);
        assert_eq!(kind(listener.wait(Some(Duration::ZERO))), ErrorKind::Timeout);
    }
    let (a, b) = (host_with(Some(1)), host_with(Some(1)));
    let (client, server) = (a.vi(), b.vi());
    connect(&client, &b, &server);
    assert_carries(&a, &client, &b, &server);
}

/// Has a keyed caller meet a mock server. Returns the caller's error and all that it sent.
fn call_mock(serve: impl FnOnce(&mut TcpStream) -> Vec<u8> + Send) -> (ErrorKind, Vec<u8>) {
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = Address::new(mock.local_addr().unwrap(), "a secret name").unwrap();
    std::thread::scope(|scope| {
        let server = scope.spawn(|| {
            let mut socket = mock.accept().unwrap().0;
            let mut heard = serve(&mut socket);
            let _ = socket.read_to_end(&mut heard);
            heard
        });
        (kind(host_with(Some(1)).vi().connect(&address, LONG)), server.join().unwrap())
    })
}

#[test]
fn a_server_that_echoes_the_callers_proof_learns_nothing() {
    let (error, heard) = call_mock(|socket| {
        socket.write_all(&[&b"FWVI\x01"[..], &[7; 32]].concat()).unwrap();
        let mut hello_and_proof = vec![0; 69 + 32];
        socket.read_exact(&mut hello_and_proof).unwrap();
        socket.write_all(&hello_and_proof[69..]).unwrap();
        hello_and_proof
    });
    assert_eq!((error, heard.len()), (ErrorKind::WrongKey, 69 + 32));
    assert!(!heard.windows(6).any(|bytes| bytes == b"secret"));
}

#[test]
fn another_protocol_or_version_is_unreachable() {
    for greeting in [b"HTTP/", b"FWVI\x02"] {
        let (error, _) = call_mock(|socket| socket.write_all(greeting).map(|()| vec![]).unwrap());
        assert_eq!(error, ErrorKind::Unreachable);
    }
}

#[test]
fn a_recorded_handshake_cannot_be_played_again() {
    let server = host_with(Some(1));
    let (_, recorded) = call_mock(|socket| {
        socket.write_all(&[&b"FWVI\x01"[..], &[0; 64]].concat()).unwrap();
        vec![]
    });
    let (mut socket, mut answer) = (TcpStream::connect(server.nic.address()).unwrap(), vec![]);
    socket.write_all(&recorded).unwrap();
    socket.read_to_end(&mut answer).unwrap();
    assert_eq!(answer[37..], [0; 32]);
}

#[test]
fn silent_and_babbling_callers_do_not_keep_a_true_one_out() {
    let (a, b) = (host_with(Some(1)), host_with(Some(1)));
    let mut strangers = [(); 100].map(|()| TcpStream::connect(b.nic.address()).unwrap());
    for socket in &mut strangers[..10] {
        socket.write_all(&[0xFF; 500]).unwrap();
    }
    let (client, server) = (a.vi(), b.vi());
    connect(&client, &b, &server);
    assert_carries(&a, &client, &b, &server);
}
