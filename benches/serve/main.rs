//! `serve` on a large fabric. Name parts to run only those: `scrape`, `scrapers`, `push`, `memory`,
//! `verdicts`, `timeline`.
//!
//! It needs curl and nginx. `FABWATCH_HOSTS` and `FABWATCH_SWEEPS` make it smaller.

mod daily_work;
#[path = "../../tests/serve/rig.rs"]
mod rig;
#[path = "../peers/spread.rs"]
mod spread;

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rig::{ANY_PORT, Metrics, Server, eventually, request, signal};
use spread::Spread;
use tempfile::TempDir;

const GZIP: &str = "Accept-Encoding: gzip";
const MIB: f64 = 1_048_576.0;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

fn main() {
    let named: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Work | Measured | Beside |\n|---|---|---|");
    let parts: [(&str, fn()); 6] = [
        ("scrape", scrape),
        ("scrapers", scrapers),
        ("push", push),
        ("memory", memory),
        ("verdicts", daily_work::verdicts),
        ("timeline", daily_work::timeline),
    ];
    for (name, part) in parts {
        if named.is_empty() || named.iter().any(|named| named == name) {
            part();
        }
    }
}

/// A server with a history, on a fabric with traffic on every link.
fn start(clock: &str, flags: &str) -> (Server, TempDir) {
    let (desk, hosts) = (TempDir::new().unwrap(), setting("FABWATCH_HOSTS", 11_664));
    fs::write(desk.path().join("s.toml"), format!("fabric = 'ib:{hosts}'\nclock = '{clock}'\n"))
        .unwrap();
    (Server::start(desk.path(), &format!("--sim s.toml --history h {flags}")), desk)
}

/// The seconds that curl takes to fetch `url`, without unpacking it, and the bytes.
fn fetch(url: &str) -> (f64, f64) {
    let mut curl = Command::new("curl");
    curl.args([
        "--noproxy",
        "*",
        "-sfo",
        "/dev/null",
        "-H",
        GZIP,
        "-w",
        "%{time_total} %{size_download}",
        url,
    ]);
    let output = curl.output().unwrap();
    assert!(output.status.success(), "{url}: {}", output.status);
    let (seconds, bytes) = str::from_utf8(&output.stdout).unwrap().split_once(' ').unwrap();
    (seconds.parse().unwrap(), bytes.parse().unwrap())
}

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        signal(&self.0, libc::SIGTERM);
        self.0.wait().unwrap();
    }
}

/// Each round waits for a new sweep, so that ours is always the first scrape of it.
fn scrape() {
    let (server, desk) = start("real", "--interval 2s");
    server.await_sweeps(3);
    let plain = server.get("/metrics").body;
    let series = plain
        .split(|byte| *byte == b'\n')
        .filter(|line| line.first().is_some_and(|it| *it != b'#'))
        .count();

    let address = TcpListener::bind(ANY_PORT).unwrap().local_addr().unwrap().to_string();
    let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path .;"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; sendfile on; {paths} server {{ listen {address}; root .; }} }}"
    );
    fs::write(desk.path().join("nginx.conf"), config).unwrap();
    let mut nginx = Command::new("/usr/sbin/nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(desk.path()).stdin(Stdio::null());
    let _nginx = Nginx(nginx.spawn().unwrap());
    eventually("nginx", || request(&address, "GET /s.toml", &[]));

    let (mut ours, mut theirs, mut size) = (Vec::new(), Vec::new(), 0.0);
    for _ in 0..15 {
        server.await_sweeps(1);
        let (seconds, bytes) = fetch(&format!("http://{}/metrics", server.address));
        fs::write(
            desk.path().join("same"),
            request(&server.address, "GET /metrics", &[GZIP]).unwrap().body,
        )
        .unwrap();
        ours.push(seconds);
        theirs.push(fetch(&format!("http://{address}/same")).0);
        size = bytes;
    }
    let Spread([_, ratio, worst]) =
        ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect();
    println!(
        "| a gzip scrape: {series} series, {:.0} MiB packed to {:.1} | {:.1} ms, {ratio:.2}x (at worst {worst:.2}x) | nginx, the same bytes: {:.1} ms |",
        plain.len() as f64 / MIB,
        size / MIB,
        1e3 * Spread::from_iter(ours).median(),
        1e3 * Spread::from_iter(theirs).median()
    );
}

/// Each scraper asks again as soon as it has an answer.
fn scrapers() {
    let (server, _desk) = start("real", "--interval 5s");
    server.await_sweeps(1);
    let mut deaf = TcpStream::connect(&server.address).unwrap();
    deaf.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let (url, is_over) = (format!("http://{}/metrics", server.address), AtomicBool::new(false));
    let times: Vec<f64> = thread::scope(|scope| {
        let scraper = || {
            std::iter::from_fn(|| (!is_over.load(Ordering::Relaxed)).then(|| fetch(&url).0))
                .collect::<Vec<_>>()
        };
        let scrapers = Vec::from_iter((0..20).map(|_| scope.spawn(scraper)));
        thread::sleep(Duration::from_secs(60));
        is_over.store(true, Ordering::Relaxed);
        scrapers.into_iter().flat_map(|scraper| scraper.join().unwrap()).collect()
    });

    let stored = server.get("/api/v1/history/sweeps?target=cn00002");
    let began = |line| {
        let sweep: serde_json::Value = serde_json::from_str(line).unwrap();
        sweep["time"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
            .as_duration()
            .as_secs_f64()
    };
    let began: Vec<f64> = stored.text().lines().map(began).collect();
    let Spread([.., longest]) = began.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let metrics = server.metrics();
    println!(
        "| sweeps every 5 s, with 20 scrapers and one that never reads | {} missed and {} stored; at most {longest:.3} s apart; {:.0} MiB at the peak | {} scrapes of {:.0} ms each |",
        metrics.one("fabwatch_sweeps_missed_total", &[]),
        began.len(),
        resident(&server, "VmHWM"),
        times.len(),
        1e3 * Spread::from_iter(times.iter().copied()).median()
    );
}

/// The store never answers, so every request but the first stays in the queue.
fn push() {
    let store = TcpListener::bind(ANY_PORT).unwrap();
    let flags = format!(
        "--interval 3s --label fabric=rail0 --remote-write http://{}/",
        store.local_addr().unwrap()
    );
    let (server, _desk) = start("real", &flags);
    let texts = [3, 6].map(|sweeps| {
        server.await_api("status", |status| status["sweeps"].as_u64() >= Some(sweeps));
        server.get("/metrics")
    });
    let [first, last] = texts.map(|text| Metrics::parse(text.text()));
    let rise = |name| last.one(name, &[]) - first.one(name, &[]);
    let each = |name| rise(name) / rise("fabwatch_sweeps_total");
    let bytes = each("fabwatch_remote_write_queue_bytes");
    println!(
        "| remote write of one sweep | {:.1} MiB; {:.1} bytes a sample | |",
        bytes / MIB,
        bytes / last.0.len() as f64
    );
}

fn resident(server: &Server, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// In virtual time, so that one sweep follows another at once. Every 50th is scraped.
fn memory() {
    let (server, _desk) = start("virtual", "--interval 10s");
    let (last, start) = (setting("FABWATCH_SWEEPS", 200), Instant::now());
    let (mut readings, mut scraped) = (Vec::new(), 0);
    for mark in [20, 200, 500, 1000].into_iter().filter(|mark| *mark < last).chain([last]) {
        while let sweeps = server.sweeps()
            && sweeps < mark
        {
            if sweeps >= scraped + 50 {
                scraped = sweeps;
                assert_eq!(request(&server.address, "GET /metrics", &[GZIP]).unwrap().status, 200);
            }
            readings.push(resident(&server, "VmRSS"));
            thread::sleep(Duration::from_millis(200));
        }
        // Those of the latter half of the way here.
        let median = Spread::from_iter(readings.split_off(readings.len() / 2)).median();
        readings.clear();
        let (peak, seconds) = (resident(&server, "VmHWM"), start.elapsed().as_secs_f64());
        println!(
            "| memory after {mark} sweeps, the simulator's included | {median:.0} MiB; at most {peak:.0} MiB so far | after {seconds:.0} s |"
        );
    }
    assert_eq!(server.metrics().one("fabwatch_storage_failures_total", &[]), 0.0);
}
