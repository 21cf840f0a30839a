//! The programs that are timed, and how each is asked for a figure.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

/// Transport, test, bytes, and messages in one run.
pub struct Row(pub &'static str, pub &'static str, pub u32, pub u32);

/// `ucx_perftest` starts anew for each run, and is given longer to settle.
const UCX_RUN_FACTOR: u32 = 4;

enum Runner {
    /// One of `benches/c`, and what to add to the transport's name.
    Program(PathBuf, &'static str),
    /// The prefix of a `ucx_perftest` test.
    Ucx(&'static str),
}

pub struct Contender {
    pub name: String,
    runner: Runner,
    environment: Vec<(&'static str, &'static str)>,
}

/// A program of `benches/c` that is connected, and asleep between its runs.
pub struct Pair {
    child: Child,
    figures: BufReader<ChildStdout>,
}

pub fn prefix() -> PathBuf {
    std::env::var_os("PEERS").map_or_else(|| "/usr".into(), PathBuf::from)
}

impl Pair {
    pub fn start(
        command: &mut Command,
        &Row(transport, test, size, count): &Row,
        with: &str,
    ) -> Self {
        command.args(format!("{transport}{with} {test} {size} {count}").split(' '));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.expect("the program was built");
        let figures = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut pair = Self { child, figures };
        // So that it has finished setting up before another is timed.
        pair.measure();
        pair
    }

    pub fn measure(&mut self) -> f64 {
        let mut line = String::new();
        writeln!(self.child.stdin.as_ref().expect("it is piped")).expect("the program runs");
        self.figures.read_line(&mut line).expect("the program answers");
        line.trim().parse().expect("the program prints a number")
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        let status = self.child.wait().expect("it ends with its input");
        assert!(status.success() || std::thread::panicking(), "a program failed: {status}");
    }
}

impl Contender {
    /// Each call of the result is one run.
    pub fn start<'a>(&'a self, row: &'a Row) -> Box<dyn FnMut() -> f64 + 'a> {
        match &self.runner {
            Runner::Program(program, options) => {
                let mut pair = Pair::start(&mut self.command(program), row, options);
                Box::new(move || pair.measure())
            }
            Runner::Ucx(interface) => Box::new(move || self.measure_ucx(interface, row)),
        }
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(self.environment.iter().copied());
        command
    }

    fn measure_ucx(&self, interface: &str, &Row(_, test, size, count): &Row) -> f64 {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.expect("a free port").port();
        let perftest = |arguments: String| {
            let mut command = self.command(&prefix().join("bin/ucx_perftest"));
            command.args(arguments.split(' '));
            command
        };
        let server = perftest(format!("-c 0 -p {port}")).stdout(Stdio::null()).spawn();
        let mut server = server.expect("ucx_perftest is installed");
        let listening = format!(":{port:04X} 00000000:0000 0A");
        while !std::fs::read_to_string("/proc/net/tcp").is_ok_and(|it| it.contains(&listening)) {
            assert!(matches!(server.try_wait(), Ok(None)), "ucx_perftest did not start");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let (kind, count) = (if test == "latency" { "lat" } else { "bw" }, count * UCX_RUN_FACTOR);
        let run = format!("-t {interface}_{kind} -s {size} -n {count} -w {}", count / 10);
        let client = perftest(format!("127.0.0.1 -p {port} -c 1 -f -v {run}")).output();
        let client = client.expect("ucx_perftest is installed");
        assert!(client.status.success(), "ucx_perftest failed: {client:?}");
        server.wait().expect("the server ends with its test");
        let output = String::from_utf8_lossy(&client.stdout);
        let last = output.lines().last().unwrap_or_default();
        let columns: Vec<f64> = last.split(',').filter_map(|it| it.trim().parse().ok()).collect();
        let [.., latency, _, _, _, rate] = columns[..] else { panic!("no figures in {output}") };
        match test {
            "latency" => latency,
            "rate" => rate / 1e6,
            _ => rate * f64::from(size) / 1e9,
        }
    }
}

/// The first is the one that the others are compared with.
pub fn of_row(folder: &Path, &Row(transport, test, size, _): &Row) -> Vec<Contender> {
    let program = |name: &str, options| Runner::Program(folder.join(name), options);
    let mut all = Vec::new();
    let mut add = |name: &str, runner, environment: &[_]| {
        all.push(Contender { name: name.into(), runner, environment: environment.to_vec() });
    };
    add("vipl", program("vipl", ""), &[]);
    add("bare", program("bare", ""), &[]);
    add("vipl, reception", program("vipl", "+reception"), &[]);
    if size == 8 {
        add("vipl, waiting", program("vipl", "+wait"), &[]);
        add("vipl, cq", program("vipl", "+cq"), &[]);
        add("vipl, cq, 1000 idle", program("vipl", "+cq+idle"), &[]);
    }
    add("libfabric", program("fabric", ""), &[]);
    let tcp = [("UCX_TLS", "tcp"), ("UCX_NET_DEVICES", "lo")];
    let segments = [("UCX_TCP_TX_SEG_SIZE", "256k"), ("UCX_TCP_RX_SEG_SIZE", "256k")];
    let settings = match (transport, test) {
        ("shm", "bandwidth") => {
            add("libfabric, no CMA", program("fabric", ""), &[("FI_SHM_DISABLE_CMA", "1")]);
            add("UCX tag, CMA", Runner::Ucx("tag"), &[("UCX_TLS", "posix,cma")]);
            vec![("UCX_TLS", "posix")]
        }
        ("shm", _) => vec![("UCX_TLS", "posix,cma")],
        (_, "bandwidth") => [tcp, segments].concat(),
        _ => tcp.to_vec(),
    };
    add("UCX tag", Runner::Ucx("tag"), &settings);
    add("UCX am", Runner::Ucx("ucp_am"), &settings);
    all
}
