//! A receiver of POSTs that answers as it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Debug, Clone)]
pub struct Post {
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
    pub status: u16,
}

pub struct Receiver {
    pub address: String,
    /// The statuses still to give, of which the last is given for ever, and what has come.
    state: Arc<Mutex<(VecDeque<u16>, Vec<Post>)>>,
}

impl Receiver {
    pub fn start(statuses: &[u16]) -> Self {
        let listener = TcpListener::bind(super::ANY_PORT).unwrap();
        let receiver =
            Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        receiver.answer(statuses);
        let state = Arc::clone(&receiver.state);
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let Some((head, body)) = read(&stream) else { continue };
                let (statuses, posts) = &mut *state.lock().unwrap();
                let status =
                    if statuses.len() > 1 { statuses.pop_front().unwrap() } else { statuses[0] };
                // Some servers repeat a request that they refuse.
                let echo = if status == 200 { "" } else { &head };
                let answer = format!(
                    "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{echo}",
                    echo.len()
                );
                posts.push(Post { head, body, status });
                let _ = stream.write_all(answer.as_bytes());
            }
        });
        receiver
    }

    pub fn answer(&self, statuses: &[u16]) {
        self.state.lock().unwrap().0 = statuses.iter().copied().collect();
    }

    /// All of them, once there are `least`.
    pub fn posts(&self, least: usize) -> Vec<Post> {
        super::eventually("posts", || {
            Some(self.state.lock().unwrap().1.clone()).filter(|it| it.len() >= least)
        })
    }
}

fn read(stream: &TcpStream) -> Option<(String, Vec<u8>)> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        reader.read_line(&mut head).ok().filter(|count| *count > 0)?;
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().unwrap()];
    reader.read_exact(&mut body).ok().map(|()| (head, body))
}

pub type Labels = BTreeMap<String, String>;

/// A remote write's labels, values and times. The labels must be sorted, unique and not empty.
pub fn samples(post: &Post) -> Vec<(Labels, f64, u64)> {
    let request = snap::raw::Decoder::new().decompress_vec(&post.body).unwrap();
    let series = |(_, series): (u8, &[u8])| {
        let mut parts = fields(series);
        let (2, sample) = parts.pop().unwrap() else { panic!("no sample") };
        let label = |(_, label): &(u8, &[u8])| {
            let [name, value] =
                [0, 1].map(|at| str::from_utf8(fields(label)[at].1).unwrap().to_owned());
            assert!(!value.is_empty(), "{name}");
            (name, value)
        };
        let labels: Vec<_> = parts.iter().map(label).collect();
        assert!(labels.is_sorted_by(|a, b| a.0 < b.0), "{labels:?}");
        let value = f64::from_le_bytes(sample[1..9].try_into().unwrap());
        (labels.into_iter().collect(), value, varint(&mut &sample[10..]))
    };
    fields(&request).into_iter().map(series).collect()
}

/// Of a message whose fields all have a length.
fn fields(mut message: &[u8]) -> Vec<(u8, &[u8])> {
    let mut fields = Vec::new();
    while let Some(tag) = message.split_off_first() {
        let length = varint(&mut message).try_into().unwrap();
        fields.push((tag >> 3, message.split_off(..length).unwrap()));
    }
    fields
}

fn varint(bytes: &mut &[u8]) -> u64 {
    let digits = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80).unwrap()).unwrap();
    digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F))
}
