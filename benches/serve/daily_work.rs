//! A node's verdict and a job's timeline.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::rig::{FABWATCH, Server};
use crate::spread::Spread;
use crate::{fetch, setting};

const ASKING_AT_ONCE: usize = 2000;

fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert!(status.success(), "{command:?}");
    start.elapsed().as_secs_f64()
}

/// Both medians in milliseconds, and the rounds' own ratios.
fn in_turns(rounds: usize, mut both: impl FnMut() -> [f64; 2]) -> (f64, f64, Spread) {
    let pairs = Vec::from_iter((0..rounds).map(|_| both()));
    let [ours, theirs] =
        [0, 1].map(|side| 1e3 * Spread::from_iter(pairs.iter().map(|it| it[side])).median());
    (ours, theirs, pairs.iter().map(|[ours, theirs]| ours / theirs).collect())
}

pub fn verdicts() {
    let desk = TempDir::new().unwrap();
    let server = Server::start(desk.path(), "--sim rail:4096 --interval 10s --history h");
    server.await_sweeps(3);
    let url = format!("http://{}", server.address);
    let (ours, curl, ratio) = in_turns(101, || {
        [
            seconds(Command::new(FABWATCH).args([
                "check",
                "--connect",
                &url,
                "--hosts",
                "gpu2000",
                "--brief",
            ])),
            seconds(Command::new("curl").args([
                "--noproxy",
                "*",
                "-sf",
                &format!("{url}/healthz"),
            ])),
        ]
    });
    println!(
        "| one node's verdict at `rail:4096`, the whole command | {ours:.1} ms: {ratio} | `curl` of `/healthz`: {curl:.1} ms |"
    );

    let missed = || server.metrics().one("fabwatch_sweeps_missed_total", &[]);
    let (missed_before, start) = (missed(), Instant::now());
    let ask = |host: usize| {
        let mut stream = TcpStream::connect(&server.address).ok()?;
        stream.set_read_timeout(Some(Duration::from_secs(30))).ok()?;
        write!(stream, "GET /api/v1/verdict?hosts=gpu{host:04}&own=true HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        answer.contains("8 of 8 links").then_some(())
    };
    let (barrier, ask) = (&std::sync::Barrier::new(ASKING_AT_ONCE + 1), &ask);
    let (answered, scrape) = std::thread::scope(|scope| {
        let askers = Vec::from_iter(
            (1..=ASKING_AT_ONCE).map(|host| scope.spawn(move || ask((barrier.wait(), host).1))),
        );
        barrier.wait();
        let scrape = fetch(&format!("{url}/metrics")).0;
        (askers.into_iter().filter_map(|it| it.join().unwrap()).count(), scrape)
    });
    let took = start.elapsed().as_secs_f64();
    server.await_sweeps(2);
    println!(
        "| {ASKING_AT_ONCE} nodes ask at once | {answered} answered in {took:.1} s; {} sweeps missed | a scrape meanwhile: {scrape:.2} s |",
        missed() - missed_before
    );
    for route in ["overview", "rails"] {
        println!(
            "| `/api/v1/{route}` | {:.0} kB | |",
            fetch(&format!("{url}/api/v1/{route}")).1 / 1e3
        );
    }
}

/// The gauges are left out, since the timeline does not read them and they would take an hour to make.
pub fn timeline() {
    let history = |days: u64| {
        let desk = TempDir::new().unwrap();
        let flaw = "{ kind = 'errors', on = 'leaf040:3', counter = 'symbol_errors', per_second = 5, for = '10m', every = '3h' }";
        fs::write(
            desk.path().join("s.toml"),
            format!("fabric = 'rail:256'\nclock = 'virtual'\nfault = [{flaw}]"),
        )
        .unwrap();
        let server = Server::start(
            desk.path(),
            "--sim s.toml --interval 1m --history h --checks counters --retain-detail 30d",
        );
        while server.sweeps() < days * 1440 {
            std::thread::sleep(Duration::from_millis(200));
        }
        let end: jiff::Timestamp = server.api("status")["time"].as_str().unwrap().parse().unwrap();
        server.stop();
        let [since, until] =
            [10, 2].map(|hours| (end - jiff::SignedDuration::from_hours(hours)).to_string());
        let mut command = Command::new(FABWATCH);
        command.args([
            "check",
            "--history",
            "h",
            "--hosts",
            "gpu[0001-0064]",
            "--since",
            &since,
            "--until",
            &until,
        ]);
        command.current_dir(desk.path());
        (command, desk)
    };
    let days = setting("FABWATCH_DAYS", 7);
    let ((mut long, _kept), (mut short, _also_kept)) = (history(days), history(1));
    let (long, short, ratio) = in_turns(11, || [seconds(&mut long), seconds(&mut short)]);
    println!(
        "| 8 hours of 64 hosts, from {days} days of `rail:256` | {long:.0} ms: {ratio} | from one day: {short:.0} ms |"
    );
}
