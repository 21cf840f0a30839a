//! Times this provider beside UCX, libfabric and the bare limit, taking turns.
//!
//!     cargo bench -p fabwatch-vipl -- [ROUNDS] [WORDS THAT A ROW'S NAME MUST CONTAIN]
//!
//! It needs `ucx_perftest` and libfabric's headers. `PEERS` names a prefix with newer builds.

#[path = "../tests/c_programs/compile.rs"]
mod compile;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use self::compile::compile;

/// Transport, test, bytes, and messages in one run.
struct Row(&'static str, &'static str, u32, u32);

const ROWS: [Row; 9] = [
    Row("shm", "latency", 8, 100_000),
    Row("shm", "latency", 64, 100_000),
    Row("shm", "rate", 8, 2_000_000),
    Row("shm", "bandwidth", 64 << 10, 16_384),
    Row("shm", "bandwidth", 1 << 20, 1024),
    Row("shm", "bandwidth", 4 << 20, 256),
    Row("tcp", "latency", 8, 5000),
    Row("tcp", "rate", 8, 60_000),
    Row("tcp", "bandwidth", 1 << 20, 512),
];

enum Runner {
    /// One of `benches/c`, and what to add to the transport's name.
    Program(PathBuf, &'static str),
    /// The prefix of a `ucx_perftest` test.
    Ucx(&'static str),
}

struct Contender {
    name: String,
    runner: Runner,
    environment: Vec<(&'static str, &'static str)>,
}

fn prefix() -> PathBuf {
    std::env::var_os("PEERS").map_or_else(|| "/usr".into(), PathBuf::from)
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    assert!(output.status.success(), "{command:?} failed: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

impl Contender {
    fn measure(&self, row: &Row) -> f64 {
        let Row(transport, test, size, count) = row;
        match &self.runner {
            Runner::Program(program, options) => {
                let arguments = format!("{transport}{options} {test} {size} {count}");
                let mut command = Command::new(program);
                command.args(arguments.split(' ')).envs(self.environment.iter().copied());
                output_of(&mut command).trim().parse().expect("the program prints a number")
            }
            Runner::Ucx(interface) => self.measure_ucx(interface, row),
        }
    }

    fn measure_ucx(&self, interface: &str, &Row(_, test, size, count): &Row) -> f64 {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.expect("a free port").port();
        let perftest = |arguments: String| {
            let mut command = Command::new(prefix().join("bin/ucx_perftest"));
            command.args(arguments.split(' ')).envs(self.environment.iter().copied());
            command
        };
        let server = perftest(format!("-c 0 -p {port}")).stdout(Stdio::null()).spawn();
        let mut server = server.expect("ucx_perftest is installed");
        let listening = format!(":{port:04X} 00000000:0000 0A");
        while !std::fs::read_to_string("/proc/net/tcp").is_ok_and(|it| it.contains(&listening)) {
            assert!(matches!(server.try_wait(), Ok(None)), "ucx_perftest did not start");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let (kind, warm_up) = (if test == "latency" { "lat" } else { "bw" }, count / 10);
        let run = format!("-t {interface}_{kind} -s {size} -n {count} -w {warm_up}");
        let output = output_of(&mut perftest(format!("127.0.0.1 -p {port} -c 1 -f -v {run}")));
        server.wait().expect("the server ends with its test");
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

fn contenders(folder: &Path, &Row(transport, test, size, _): &Row) -> Vec<Contender> {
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

/// How far apart the two processors are. A virtual machine's can be moved at any moment.
fn placement(folder: &Path) -> &'static str {
    let microseconds =
        output_of(Command::new(folder.join("bare")).args(["shm", "latency", "8", "10000"]));
    match microseconds.trim().parse().expect("the program prints a number") {
        ..0.06 => "one core",
        0.06..0.15 => "near",
        _ => "far",
    }
}

/// A hypervisor moves a processor that halts. So each gets a thread that runs when nothing else does.
#[allow(unsafe_code)]
fn keep_awake(processor: usize) {
    std::thread::spawn(move || {
        // SAFETY: the set and the parameters are plain data, for which zeros are valid.
        unsafe {
            let (mut set, parameters) = (std::mem::zeroed(), std::mem::zeroed());
            libc::CPU_SET(processor, &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &raw const set), 0);
            assert_eq!(libc::sched_setscheduler(0, libc::SCHED_IDLE, &raw const parameters), 0);
        }
        loop {
            std::thread::yield_now();
        }
    });
}

/// A row's runs, by placement and then by contender.
type Figures = BTreeMap<&'static str, BTreeMap<usize, Vec<f64>>>;

/// Gives every contender a run in each round. A run during which the placement changed is dropped.
fn take_turns(folder: &Path, row: &Row, contenders: &[Contender], rounds: u32) -> Figures {
    let (mut figures, mut before) = (Figures::new(), placement(folder));
    let (mut turns, mut random) =
        (Vec::from_iter(0..contenders.len()), fastrand::Rng::with_seed(1));
    for _ in 0..rounds {
        // So that nobody always follows the same contender, whose clearing up may not be over.
        random.shuffle(&mut turns);
        for &order in &turns {
            let (figure, after) = (contenders[order].measure(row), placement(folder));
            if std::mem::replace(&mut before, after) == after {
                figures.entry(after).or_default().entry(order).or_default().push(figure);
            }
        }
    }
    figures
}

fn quartiles(runs: &mut [f64]) -> [f64; 3] {
    runs.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| runs[runs.len() * quarter / 4])
}

/// The last column is the first contender's median over this one's.
fn print(name: &str, contenders: &[Contender], figures: Figures) {
    for (placement, mut by_contender) in figures {
        let ours = by_contender.get_mut(&0).map(|runs| quartiles(runs)[1]);
        for (order, mut runs) in by_contender {
            let ([low, median, high], who) = (quartiles(&mut runs), &contenders[order].name);
            let ratio = ours.map_or_else(String::new, |ours| format!("{:.2}", ours / median));
            let figures = format!("{median:.3} | {low:.3} to {high:.3} | {}", runs.len());
            println!("| {name} | {placement} | {who} | {figures} | {ratio} |");
        }
    }
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let rounds = words.first().and_then(|word| word.parse::<u32>().ok());
    let words = &words[usize::from(rounds.is_some())..];
    let folder = tempfile::tempdir().expect("a temporary folder");
    let folder = folder.path();
    compile(folder, &["benches/c/vipl.c"], &[]);
    compile(folder, &["benches/c/bare.c"], &[]);
    let libraries = format!("-Wl,-rpath,{}", prefix().join("lib").display());
    compile(folder, &["benches/c/fabric.c"], &["-lfabric", &libraries]);

    (0..2).for_each(keep_awake);
    println!("Latency is in µs one way, rate in millions a second, and bandwidth in GB/s.\n");
    println!("| test | placement | contender | median | quartiles | runs | vipl over it |");
    println!("|---|---|---|---|---|---|---|");
    for row in &ROWS {
        let name = format!("{} {} {}", row.0, row.1, row.2);
        if words.iter().all(|word| name.split(' ').any(|part| part == word)) {
            let contenders = contenders(folder, row);
            print(&name, &contenders, take_turns(folder, row, &contenders, rounds.unwrap_or(15)));
        }
    }
}
