//! fabwatch beside its peers, all through `sim run`: `cargo bench --bench devices [-- SECTION…]`.
//!
//! It prints a table of docs/performance.md. A sweep is timed in the simulator's trace, from its first
//! counter request to the answer to its last, so that no program times itself.

#[path = "../peers/bare.rs"]
mod bare;
#[path = "../../tests/interop/ibsim.rs"]
#[allow(dead_code)]
mod ibsim;
#[path = "../peers/measure.rs"]
#[allow(dead_code)]
mod measure;
#[path = "../../tests/interop/opa_fm.rs"]
mod opa_fm;
mod registers;
#[path = "../../tests/interop/served.rs"]
#[allow(dead_code)]
mod served;
#[path = "../peers/spread.rs"]
mod spread;

use std::process::{Command, Stdio};
use std::time::Duration;

use fabwatch_mad::wire::opa::perf::{DataPortCounters, PerfRequest};
use ibsim::{FABWATCH, Ibsim};
use measure::cost;
use opa_fm::OpaFm;
use served::{Sent, Served, sweeps_of};
use spread::Spread;

const ROUNDS: usize = 5;
const LATENCY: f64 = 1e-3;
/// The first sweeps of either program also ask what each agent can do.
const WARM_UP: usize = 2;
/// Every program waits longer than this between sweeps, and none within one.
const PAUSE: f64 = 0.25;
const RAISED: [[&str; 3]; 1] = [["MaxParallelNodes", "10", "128"]];

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["bare-ib", count] => return bare::sweep(648, count.parse().unwrap()),
        ["bare-opa", count] => return bare_omni_path(count.parse().unwrap()),
        _ => {}
    }
    let sections: [(&str, fn()); 5] = [
        ("ceiling", ceiling),
        ("registers", registers::run),
        ("ib648", beside_ibqueryerrors),
        ("opa1152", || beside_opa_fm(1152, 1)),
        ("opa4608", || beside_opa_fm(4608, 2)),
    ];
    println!("| Work | Beside | fabwatch | Peer | Ratio | Target |\n|---|---|--:|--:|--:|---|");
    for (name, run) in sections {
        if arguments.is_empty() || arguments.iter().any(|wanted| wanted == name) {
            run();
        }
    }
}

/// The arrays are seconds by round. Where we have more rounds, the peer's serve again.
fn row(work: &str, peer: &str, ours: &[f64], theirs: &[f64], least: Option<f64>) {
    assert!(ours.len().min(theirs.len()) >= ROUNDS, "{work}: {ours:?} {theirs:?}");
    let pairs = ours.iter().zip(theirs.iter().cycle());
    let ratio: Spread = pairs.map(|(ours, theirs)| theirs / ours).collect();
    let [ours, theirs] =
        [ours, theirs].map(|all| Spread::from_iter(all.iter().copied()).median() * 1e3);
    let target = least
        .map_or(String::new(), |least| format!("{least}x: {}", verdict(ratio.median() >= least)));
    println!("| {work} | {peer} | {ours:.0} ms | {theirs:.0} ms | {ratio} | {target} |");
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn serve(spec: &str, options: &[&str]) -> Served {
    Served::start(&format!("fabric = '{spec}'\nlatency = '1ms'"), options)
}

fn duration(requests: &[Sent]) -> f64 {
    let ends = requests.first().zip(requests.last());
    ends.map_or(0.0, |(first, last)| last.seconds - first.seconds + LATENCY)
}

/// Runs a program to its end, and gives its process id and its cost.
fn run(fabric: &Served, line: &str) -> (u32, measure::Cost) {
    let mut command = fabric.command("sh -c");
    let cost = cost(command.arg(format!("echo $$ >pid; exec {line}")));
    (std::fs::read_to_string(fabric.path("pid")).unwrap().trim().parse().unwrap(), cost)
}

/// Ten repeated sweeps, which is once round the error rota: the seconds of each one's counter
/// requests, the same with the SMPs that checked the topology before it, and the peak memory.
fn our_sweeps(spec: &str) -> ([Vec<f64>; 2], f64) {
    let fabric = serve(spec, &[]);
    let (pid, cost) = run(
        &fabric,
        &format!("fabwatch sweep --format json --interval 1s --count {}", WARM_UP + 10),
    );
    let trace = fabric.finish();
    let sweeps = sweeps_of(&trace, pid, PAUSE);
    // The first sweep pauses while it verifies the LIDs, and so may count as several.
    assert!(sweeps.len() >= WARM_UP + 10, "no pause came between two sweeps");
    let timed = sweeps[sweeps.len() - 11..].windows(2).map(|pair| {
        assert!(pair[1][0].seconds - pair[0][0].seconds > 0.9, "a pause split a sweep");
        let between = pair[0].last().unwrap().seconds..pair[1][0].seconds;
        let is_check =
            |sent: &&Sent| sent.class != pair[1][0].class && between.contains(&sent.seconds);
        let checks = Vec::from_iter(trace.iter().filter(is_check).copied());
        (duration(&pair[1]), duration(&pair[1]) + duration(&checks))
    });
    let (counters, wholes) = timed.unzip();
    ([counters, wholes], cost.mib)
}

fn opa_fm_sweeps(hosts: usize, interval: u32, changes: &[[&str; 3]]) -> Vec<f64> {
    let fabric = serve(&format!("opa:{hosts}"), &["--unconfigured"]);
    let mut manager = OpaFm::start(&fabric, hosts, interval, changes);
    let image = manager.next_image(1);
    assert!(
        image.contains(&format!("HFI Ports: {hosts}")) && image.contains("NoResp Ports: 0"),
        "{image}"
    );
    // Nothing else runs meanwhile, not even a query of its progress.
    std::thread::sleep(Duration::from_secs((ROUNDS as u64 + 2) * u64::from(interval)));
    let pid = manager.pid();
    drop(manager);
    let sweeps = sweeps_of(&fabric.finish(), pid, PAUSE);
    // The last may have been cut short.
    sweeps[sweeps.len() - 1 - ROUNDS..][..ROUNDS].iter().map(|sweep| duration(sweep)).collect()
}

fn beside_opa_fm(hosts: usize, interval: u32) {
    let shipped = opa_fm_sweeps(hosts, interval, &[]);
    let ([counters, wholes], mib) = our_sweeps(&format!("opa:{hosts}"));
    let raised = opa_fm_sweeps(hosts, interval, &RAISED);
    let work = format!("repeated sweep, `opa:{hosts}`");
    row(&work, "opa-fm's PM as shipped", &counters, &shipped, Some(5.0));
    row(&work, "the same, 128 nodes at once", &counters, &raised, Some(1.0));
    row(
        &format!("{work}, with our topology checks"),
        "opa-fm's PM as shipped",
        &wholes,
        &shipped,
        Some(8.0),
    );
    if hosts == 4608 {
        println!(
            "| peak memory, `opa:4608`, VL counters on | | {mib:.1} MiB | | | 64 MiB: {} |",
            verdict(mib <= 64.0)
        );
    }
}

fn beside_ibqueryerrors() {
    let fabric = serve("ib:648", &[]);
    let round = || {
        ["fabwatch sweep --format json", "ibqueryerrors --counters"].map(|line| run(&fabric, line))
    };
    let rounds = Vec::from_iter(std::iter::repeat_with(round).take(ROUNDS));
    let trace = fabric.finish();
    let [ours, theirs] =
        [0, 1].map(|who| Vec::from_iter(rounds.iter().map(|round| round[who].1.wall)));
    row(
        "`sweep` with discovery, `ib:648`",
        "`ibqueryerrors --counters`",
        &ours,
        &theirs,
        Some(4.0),
    );

    let reads = Vec::from_iter(
        rounds.iter().map(|[_, (pid, _)]| duration(&sweeps_of(&trace, *pid, f64::MAX)[0])),
    );
    let ([counters, wholes], _) = our_sweeps("ib:648");
    row("repeated sweep, `ib:648`", "its counter reads alone", &counters, &reads, Some(30.0));
    row(
        "repeated sweep, `ib:648`, with our topology checks",
        "its counter reads alone",
        &wholes,
        &reads,
        None,
    );
}

/// The requests of a quiet sweep of `opa:1152`.
fn bare_omni_path(count: usize) {
    let of_switch: Vec<PerfRequest> = Vec::from_iter(0..=48)
        .chunks(5)
        .map(|ports| PerfRequest::get::<DataPortCounters>(ports.iter().copied().collect(), 0x8001))
        .collect();
    let of_host = PerfRequest::port_status(1, 0x8001);
    let sweep = || {
        let switches = (1153..=1224).flat_map(|lid| of_switch.iter().map(move |mad| (lid, mad)));
        (1..=1152).map(|lid| (lid, &of_host)).chain(switches)
    };
    bare::exchange(0x80, Some(2), std::iter::repeat_with(sweep).take(count));
}

/// MADs a second from a bare loop, with agents that answer at once.
fn ceiling() {
    const SWEEPS: usize = 40;
    let (this, ibsim) = (std::env::current_exe().unwrap(), Ibsim::fat_tree(&[], 648));
    let rate = |mads: usize, command: &dyn Fn(&str) -> Command| {
        let [once, more] =
            [1, 1 + SWEEPS].map(|count| cost(command(&count.to_string()).stdin(Stdio::null())));
        mads as f64 / more.per_repeat(once, SWEEPS).wall / 1e3
    };
    let ours = |spec: &str, mode: &str, count: &str| {
        let mut command = Command::new(FABWATCH);
        command.args(["sim", "run", spec, "--"]).arg(&this).args([mode, count]);
        command
    };
    let round = || {
        [
            rate(5184, &|count| ibsim.command(&[this.to_str().unwrap(), "bare-ib", count])),
            rate(5184, &|count| ours("ib:648", "bare-ib", count)),
            rate(1872, &|count| ours("opa:1152", "bare-opa", count)),
        ]
    };
    let rounds = Vec::from_iter(std::iter::repeat_with(round).take(ROUNDS));
    let median = |who: usize| Spread::from_iter(rounds.iter().map(|round| round[who])).median();
    let ratio: Spread = rounds.iter().map(|round| round[1] / round[0]).collect();
    let (is_ahead, work) = (verdict(ratio.median() > 1.0), "the simulator's ceiling");
    println!(
        "| {work}, `ib:648` | ibsim | {:.0},000 MADs/s | {:.0},000 MADs/s | {ratio} | ahead: {is_ahead} |",
        median(1),
        median(0)
    );
    println!("| {work}, `opa:1152` | | {:.0},000 MADs/s | | | |", median(2));
}
