//! Bytes on disk, beside VictoriaMetrics with the same samples.
//!
//! It is given only the seven busy counters of the 22 that the history holds, and its index is not
//! counted.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fabwatch_history::{Retention, Writer};

use crate::traffic::{BUSY, Traffic};
use crate::{bytes_in, scratch};

/// One port's: each sweep's time and values.
type Samples = Vec<(i64, [u64; BUSY.len()])>;

pub fn run() {
    println!(
        "\n| Fabric | Sweeps | fabwatch, bytes a port a sweep | VictoriaMetrics | with its index |\n|---|---|---|---|---|"
    );
    for (hosts, sweeps) in [(648, 1024), (11_664, 64)] {
        compare(hosts, sweeps);
    }
}

fn compare(hosts: usize, sweeps: usize) {
    let (ours, theirs, mut traffic) = (scratch(), scratch(), Traffic::new(hosts));
    let mut writer = Writer::open(ours.path(), Retention::default()).unwrap();
    let mut series: Vec<(String, Samples)> = Vec::new();
    for _ in 0..sweeps {
        let snapshot = traffic.next_snapshot();
        writer.append(&traffic.source, &snapshot, &[]).unwrap();
        let topology = &snapshot.topology;
        for (index, port) in topology.sorted_linked_ports().into_iter().enumerate() {
            if index == series.len() {
                let (guid, number) = (topology.node_of(port).guid, topology.port(port).number);
                series.push((
                    format!(r#""guid":"{guid}","port":"{number}""#),
                    Vec::with_capacity(sweeps),
                ));
            }
            let sample = snapshot.sample(port);
            let values = BUSY.map(|counter| sample.value(counter).unwrap());
            series[index].1.push((snapshot.time_of(sample.at).as_millisecond(), values));
        }
    }
    writer.settle();
    assert_eq!(writer.close(), [""; 0]);

    let server = Victoria::start(theirs.path());
    for ports in series.chunks(100_000 / sweeps) {
        let mut lines = String::new();
        for (labels, samples) in ports {
            let times =
                serde_json::to_string(&Vec::from_iter(samples.iter().map(|sample| sample.0)))
                    .unwrap();
            for (index, name) in BUSY.map(|counter| counter.name()).into_iter().enumerate() {
                let values = serde_json::to_string(&Vec::from_iter(
                    samples.iter().map(|sample| sample.1[index]),
                ))
                .unwrap();
                writeln!(lines, r#"{{"metric":{{"__name__":"{name}",{labels}}},"values":{values},"timestamps":{times}}}"#).unwrap();
            }
        }
        server.request("POST /api/v1/import", &lines);
    }
    let samples = series.len() * sweeps;
    server.compact(samples * BUSY.len());
    let (data, index) = (
        server.sum("vm_data_size_bytes{type=\"storage"),
        server.sum("vm_data_size_bytes{type=\"indexdb"),
    );
    let [ours, data, all] =
        [bytes_in(ours.path()) as f64, data, data + index].map(|bytes| bytes / samples as f64);
    println!("| `ib:{hosts}` | {sweeps} | {ours:.1} | {data:.1} | {all:.1} |");
}

struct Victoria {
    child: Child,
    address: String,
}

impl Victoria {
    fn start(directory: &Path) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let child = Command::new("victoria-metrics")
            .args([
                "-retentionPeriod=100y",
                "-memory.allowedBytes=2GB",
                "-httpListenAddr",
                &address,
                "-storageDataPath",
            ])
            .arg(directory)
            .stderr(Stdio::null())
            .spawn()
            .expect("install victoria-metrics");
        let server = Self { child, address };
        wait_until(|| TcpStream::connect(&server.address).is_ok());
        server
    }

    fn request(&self, line: &str, body: &str) -> String {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let head = format!("{line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(body.as_bytes())).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.0 2"), "{answer}");
        answer
    }

    /// Of its own metrics that begin so.
    fn sum(&self, start: &str) -> f64 {
        let metrics = self.request("GET /metrics", "");
        let lines = metrics.lines().filter(|line| line.starts_with(start));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Until every sample is in one part on the disk, as small as it gets.
    fn compact(&self, samples: usize) {
        wait_until(|| {
            self.request("GET /internal/force_flush", "");
            self.request("GET /internal/force_merge", "");
            std::thread::sleep(Duration::from_secs(1));
            self.sum("vm_rows{type=\"storage") == samples as f64
                && self.sum("vm_parts{type=\"storage") == 1.0
        });
    }
}

impl Drop for Victoria {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

fn wait_until(is_done: impl Fn() -> bool) {
    let tries =
        (0..60).take_while(|_| !is_done()).map(|_| std::thread::sleep(Duration::from_millis(250)));
    assert!(tries.count() < 60, "VictoriaMetrics did not get ready");
}
