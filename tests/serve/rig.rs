//! A running `fabwatch serve`, for tests and benchmarks.

#![allow(dead_code)] // Each user needs another part.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const FABWATCH: &str = env!("CARGO_BIN_EXE_fabwatch");
pub const ANY_PORT: &str = "127.0.0.1:0";

/// Asks until there is an answer. The limit is only for a test that has failed.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(25));
    }
}

#[allow(unsafe_code)]
pub fn signal(child: &Child, signal: i32) {
    // SAFETY: no memory is involved, and a child that has not been waited for keeps its id.
    assert_eq!(unsafe { libc::kill(child.id().cast_signed(), signal) }, 0);
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{}", self.text()))
    }
}

/// `start` is a method and a path. `None` if nothing answers.
pub fn request(address: &str, start: &str, headers: &[&str]) -> Option<Response> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let host =
        if headers.contains("Host: ") { String::new() } else { format!("Host: {address}\r\n") };
    let text = format!("{start} HTTP/1.0\r\n{host}{headers}\r\n");
    let mut bytes = Vec::new();
    // A server that refuses a request may hang up before it has taken all of it.
    let _ = stream.write_all(text.as_bytes());
    let _ = stream.read_to_end(&mut bytes);
    let body = bytes.split_off(bytes.windows(4).position(|end| end == b"\r\n\r\n")? + 4);
    let head = String::from_utf8(bytes).unwrap().to_lowercase();
    Some(Response { status: head[9..12].parse().unwrap(), head, body })
}

/// Each series as it is written, with its value.
#[derive(Debug)]
pub struct Metrics(pub BTreeMap<String, f64>);

impl Metrics {
    pub fn parse(text: &str) -> Self {
        let mut all = BTreeMap::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert!(
                all.insert(series.to_owned(), value.parse().unwrap()).is_none(),
                "twice: {line}"
            );
        }
        Self(all)
    }

    /// The series of `name` whose text has each of `parts`.
    pub fn all(&self, name: &str, parts: &[&str]) -> Vec<f64> {
        let is_wanted = |series: &str| {
            series.split('{').next() == Some(name) && parts.iter().all(|part| series.contains(part))
        };
        self.0.iter().filter(|(series, _)| is_wanted(series)).map(|(_, value)| *value).collect()
    }

    #[track_caller]
    pub fn one(&self, name: &str, parts: &[&str]) -> f64 {
        let all = self.all(name, parts);
        assert_eq!(all.len(), 1, "{name} {parts:?}");
        all[0]
    }
}

pub struct Server {
    pub child: Child,
    pub address: String,
    log: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
}

/// `fabwatch serve` on a free port, every 100 ms unless `line` says otherwise.
pub fn serve(directory: &Path, line: &str) -> Command {
    let mut command = Command::new(FABWATCH);
    command.args(["serve", "--listen", ANY_PORT]).args(line.split_whitespace());
    if !line.contains("--interval") {
        command.args(["--interval", "100ms"]);
    }
    command.current_dir(directory).env_remove("FABWATCH_M_KEY");
    command
}

impl Server {
    pub fn start(directory: &Path, line: &str) -> Self {
        Self::spawn(&mut serve(directory, line))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let log = Arc::<Mutex<Vec<String>>>::default();
        let kept = Arc::clone(&log);
        let reader =
            thread::spawn(move || lines.for_each(|line| kept.lock().unwrap().push(line.unwrap())));
        let mut server = Self { child, address: String::new(), log, reader: Some(reader) };
        let line = eventually("the server to listen", || {
            let has_ended = server.reader.as_ref().unwrap().is_finished();
            let line = server.logged("listening").pop();
            assert!(line.is_some() || !has_ended, "{:#?}", server.logged(""));
            line
        });
        let address = &line[line.find("127.0.0.1:").unwrap()..];
        server.address = address.split([' ', '"']).next().unwrap().to_owned();
        server
    }

    pub fn logged(&self, text: &str) -> Vec<String> {
        self.log.lock().unwrap().iter().filter(|line| line.contains(text)).cloned().collect()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str, count: usize) -> String {
        eventually(text, || self.logged(text).into_iter().nth(count - 1))
    }

    pub fn get(&self, path: &str) -> Response {
        request(&self.address, &format!("GET {path}"), &[]).unwrap()
    }

    /// The first document of a route under `/api/v1/` that `is_wanted`.
    #[track_caller]
    pub fn await_api(&self, route: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(route, || {
            let response = self.get(&format!("/api/v1/{route}"));
            (response.status == 200).then(|| response.json()).filter(&is_wanted)
        })
    }

    pub fn api(&self, route: &str) -> Value {
        self.await_api(route, |_| true)
    }

    pub fn sweeps(&self) -> u64 {
        self.api("status")["sweeps"].as_u64().unwrap()
    }

    /// Waits for `count` more.
    pub fn await_sweeps(&self, count: u64) {
        let wanted = self.sweeps() + count;
        self.await_api("status", |status| status["sweeps"].as_u64() >= Some(wanted));
    }

    #[track_caller]
    pub fn await_metrics(&self, is_wanted: impl Fn(&Metrics) -> bool) -> Metrics {
        eventually("the metrics", || {
            let response = self.get("/metrics");
            (response.status == 200).then(|| Metrics::parse(response.text())).filter(&is_wanted)
        })
    }

    pub fn metrics(&self) -> Metrics {
        self.await_metrics(|_| true)
    }

    /// The kinds of the events so far.
    pub fn events(&self) -> Vec<String> {
        let events = self.api("events");
        let kinds = events["events"].as_array().unwrap().iter();
        kinds.map(|event| event["kind"].as_str().unwrap().to_owned()).collect()
    }

    /// The log, after a clean stop.
    pub fn stop(mut self) -> Vec<String> {
        signal(&self.child, libc::SIGTERM);
        let status = eventually("the stop", || self.child.try_wait().unwrap());
        self.reader.take().unwrap().join().unwrap();
        assert!(status.success(), "{:#?}", self.logged(""));
        self.logged("")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{}", self.logged("").join("\n"));
        }
    }
}

/// A scenario's text. Each fault is the inside of a TOML inline table.
pub fn scenario(fabric: &str, faults: &[&str]) -> String {
    let faults: Vec<String> = faults.iter().map(|fault| format!("{{ {fault} }}")).collect();
    format!("fabric = '{fabric}'\nfault = [{}]\n", faults.join(", "))
}
