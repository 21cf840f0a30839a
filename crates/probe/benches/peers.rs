//! The probe beside iperf3 and a bare spinning socket, between two network namespaces.
//!
//! `cargo bench -p fabwatch-probe [-- PATH...]` needs root, iproute2, iperf3 and two processors.
//! `RUNS` is the number of times that bandwidth is measured, and latency five times as often. `SIZE`
//! changes the probe's messages.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use fabwatch_probe::key::SharedKey;
use fabwatch_probe::{
    Agent, AgentOptions, Bandwidth, Limits, Load, Measurement, Pattern, Team, TeamOptions,
    TestPlan, Transport,
};

const PATHS: [&str; 3] = ["loopback", "veth", "veth-5gbit"];
/// A probe of this `--duration` times round trips for 20 ms. The machine's speed changes between two
/// longer runs by more than the gap that is to be measured.
const BRIEF: Duration = Duration::from_millis(100);

fn key() -> Option<SharedKey> {
    SharedKey::new(b"for two private namespaces").ok()
}

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["agent", address] => {
            let options = AgentOptions {
                listen: address.parse().unwrap(),
                key: key(),
                ..AgentOptions::default()
            };
            Agent::start(options).unwrap().serve(&AtomicBool::new(false), &drop).unwrap();
        }
        ["bandwidth", caller, callee] => {
            let measured = direct([caller, callee], Load::default().duration);
            println!("{}", Bandwidth(measured.flows[0].bytes_per_second).gbps());
        }
        ["latency", caller, callee] => {
            println!("{}", direct([caller, callee], BRIEF).latency.median);
        }
        ["echo", address] => {
            for socket in TcpListener::bind(address).unwrap().incoming() {
                echo(socket.unwrap());
            }
        }
        ["ping", address] => ping(TcpStream::connect(address).unwrap()),
        ref chosen => {
            println!(
                "| Path | Probe, Gb/s | iperf3, Gb/s | Ratio | Probe, µs | Bare socket, µs | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
            );
            PATHS
                .into_iter()
                .filter(|path| chosen.is_empty() || chosen.contains(path))
                .for_each(compare);
        }
    }
}

fn direct(agents: [&str; 2], duration: Duration) -> Measurement {
    let mut load = Load { duration, ..Load::default() };
    load.size = setting("SIZE").unwrap_or(load.size);
    let team = Team::gather(TeamOptions {
        hosts: agents.map(|agent| (agent.to_owned(), agent.to_owned())).into(),
        port: 1,
        key: key(),
        transport: Some(Transport::Tcp),
        adapters: Vec::new(),
        path: Default::default(),
        load,
        // Nothing is judged, so nothing is tried again for a better figure.
        plan: TestPlan {
            pattern: Pattern::All,
            limits: Limits { compares: false, ..Limits::new(&load) },
            parallel: 1,
        },
        start_time: Duration::from_secs(5),
        stop: Default::default(),
    });
    let outcome = team.unwrap().probe(None, &|_, _| {}).unwrap();
    let (_, measured) =
        outcome.rails[0].results.measurements().next().expect("the pair is measured");
    *measured
}

/// Spins until 8 bytes have come; false at the end of the stream.
fn receive(socket: &mut TcpStream) -> bool {
    let (mut message, mut filled) = ([0; 8], 0);
    while filled < message.len() {
        match socket.read(&mut message[filled..]) {
            Ok(0) => return false,
            Ok(count) => filled += count,
            Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
        }
    }
    true
}

fn tuned(socket: TcpStream) -> TcpStream {
    socket.set_nodelay(true).and(socket.set_nonblocking(true)).unwrap();
    socket
}

fn echo(socket: TcpStream) {
    let mut socket = tuned(socket);
    while receive(&mut socket) {
        socket.write_all(&[0; 8]).unwrap();
    }
}

/// For as long as the probe does, and with the same first tenth left out.
fn ping(socket: TcpStream) {
    let (mut socket, mut trips, start) =
        (tuned(socket), Vec::with_capacity(1 << 20), Instant::now());
    while let sent = Instant::now()
        && sent - start < BRIEF / 5
    {
        socket.write_all(&[0; 8]).unwrap();
        assert!(receive(&mut socket));
        trips.push(sent.elapsed().as_secs_f64() * 1e6 / 2.0);
    }
    println!("{}", quartiles(trips.split_off(trips.len() / 10))[1]);
}

fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

fn output(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn run(line: &str) {
    let mut words = line.split(' ');
    output(Command::new(words.next().unwrap()).args(words));
}

/// Two sides, each with a processor of its own.
struct Rig {
    namespaces: [String; 2],
    is_loopback: bool,
    servers: Vec<Child>,
}

impl Rig {
    fn new(path: &str) -> Self {
        let namespaces = [0, 1].map(|side| format!("fabwatch-bench-{}-{side}", std::process::id()));
        let rig = Self { namespaces, is_loopback: path == "loopback", servers: Vec::new() };
        let [first, second] = &rig.namespaces;
        for name in &rig.namespaces {
            run(&format!("ip netns add {name}"));
        }
        run(&format!("ip -n {first} link add name wire type veth peer name wire netns {second}"));
        for (name, number) in rig.namespaces.iter().zip(1..) {
            run(&format!("ip -n {name} address add 10.79.0.{number}/24 dev wire"));
            run(&format!("ip -n {name} link set wire up"));
            run(&format!("ip -n {name} link set lo up"));
            if let Some(rate) = path.strip_prefix("veth-") {
                run(&format!(
                    "tc -n {name} qdisc add dev wire root tbf rate {rate} burst 1m latency 20ms"
                ));
            }
        }
        rig
    }

    fn ip(&self, side: usize) -> String {
        if self.is_loopback { "127.0.0.1".to_owned() } else { format!("10.79.0.{}", side + 1) }
    }

    /// `line` is iperf3's, or else this program's.
    fn command(&self, side: usize, line: &str) -> Command {
        let mut command = Command::new("ip");
        command.args([
            "netns",
            "exec",
            &self.namespaces[if self.is_loopback { 0 } else { side }],
            "taskset",
            "-c",
            &side.to_string(),
        ]);
        command
            .args((!line.starts_with("iperf3")).then(|| std::env::current_exe().unwrap()))
            .args(line.split(' '));
        command
    }

    fn serve(&mut self, side: usize, line: &str) {
        self.servers.push(self.command(side, line).stdout(Stdio::null()).spawn().unwrap());
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for server in &mut self.servers {
            drop(server.kill().and(server.wait()));
        }
        for name in self.namespaces.iter() {
            drop(Command::new("ip").args(["netns", "delete", name]).status());
        }
    }
}

fn compare(path: &str) {
    let mut rig = Rig::new(path);
    let (near, far) = (rig.ip(0), rig.ip(1));
    rig.serve(1, &format!("iperf3 -s -B {far}"));
    rig.serve(1, &format!("echo {far}:7003"));
    rig.serve(0, &format!("agent {near}:7001"));
    rig.serve(1, &format!("agent {far}:7002"));
    std::thread::sleep(Duration::from_millis(300));
    let number = |line: String| output(&mut rig.command(0, &line)).trim().parse::<f64>().unwrap();
    let probe = |test: &str| number(format!("{test} {near}:7001 {far}:7002"));
    let iperf = || {
        let report = output(&mut rig.command(0, &format!("iperf3 -c {far} -t 1 -J")));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        report["end"]["sum_received"]["bits_per_second"].as_f64().unwrap() / 1e9
    };
    let runs = setting("RUNS").unwrap_or(9);
    let bandwidth = in_turn(runs, iperf, || probe("bandwidth"));
    let latency = in_turn(5 * runs, || number(format!("ping {far}:7003")), || probe("latency"));
    println!("| {path} | {bandwidth} | {latency} |");
}

/// Three cells: our median, the peer's, and that of each pair's ratio.
fn in_turn(runs: usize, peer: impl Fn() -> f64, ours: impl Fn() -> f64) -> String {
    let runs = Vec::from_iter((0..runs).map(|_| (peer(), ours())));
    let [_, peer, _] = quartiles(runs.iter().map(|(peer, _)| *peer).collect());
    let [_, ours, _] = quartiles(runs.iter().map(|(_, ours)| *ours).collect());
    let [low, ratio, high] = quartiles(runs.iter().map(|(peer, ours)| ours / peer).collect());
    format!("{ours:.2} | {peer:.2} | {ratio:.2} ({low:.2} to {high:.2})")
}
