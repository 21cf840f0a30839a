//! Times this provider beside UCX, libfabric and the bare limit, taking turns.
//!
//!     cargo bench -p fabwatch-vipl -- [ROUNDS] [WORDS THAT A ROW'S NAME MUST CONTAIN]
//!
//! It needs `ucx_perftest` and libfabric's headers. `PEERS` names a prefix with newer builds.

#[path = "../../tests/c_programs/compile.rs"]
mod compile;
mod contenders;

use std::path::Path;
use std::process::Command;

use self::compile::compile;
use self::contenders::{Contender, Pair, Row, prefix};

const ROWS: [Row; 9] = [
    Row("shm", "latency", 8, 25_000),
    Row("shm", "latency", 64, 25_000),
    Row("shm", "rate", 8, 500_000),
    Row("shm", "bandwidth", 64 << 10, 4096),
    Row("shm", "bandwidth", 1 << 20, 256),
    Row("shm", "bandwidth", 4 << 20, 64),
    Row("tcp", "latency", 8, 1250),
    Row("tcp", "rate", 8, 15_000),
    Row("tcp", "bandwidth", 1 << 20, 128),
];
const TURNS_IN_A_ROUND: usize = 3;

/// How far apart the two processors are, by a bare ring's latency. A virtual machine's can be moved
/// at any moment.
fn placement(gauge: &mut Pair) -> &'static str {
    match gauge.measure() {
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

/// One run of a contender, and the mean of the provider's runs just before and just after it.
struct Turn {
    contender: usize,
    placement: &'static str,
    theirs: f64,
    ours: f64,
}

/// The machine changes speed within seconds, so only runs that are next to each other are compared.
/// A turn during which the placement changed is dropped.
fn take_turns(folder: &Path, row: &Row, contenders: &[Contender], rounds: u32) -> Vec<Turn> {
    let (mut turns, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    let mut order = Vec::from_iter(1..contenders.len());
    // Each round has new processes, since it matters which pages they were given.
    for _ in 0..rounds {
        let ring = Row("shm", "latency", 8, 4000);
        let mut gauge = Pair::start(&mut Command::new(folder.join("bare")), &ring, "");
        let mut runs = Vec::from_iter(contenders.iter().map(|contender| contender.start(row)));
        for _ in 0..TURNS_IN_A_ROUND {
            random.shuffle(&mut order);
            for &contender in &order {
                let at_first = placement(&mut gauge);
                let [before, theirs, after] = [0, contender, 0].map(|who| runs[who]());
                let (placement, ours) = (placement(&mut gauge), before.midpoint(after));
                if placement == at_first {
                    turns.push(Turn { contender, placement, theirs, ours });
                }
            }
        }
    }
    turns
}

/// The median, with the quartiles.
fn spread(turns: &[&Turn], figure: fn(&Turn) -> f64) -> String {
    let mut figures = Vec::from_iter(turns.iter().map(|turn| figure(turn)));
    figures.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| figures[figures.len() * quarter / 4]);
    format!("{median:.3} ({low:.3} to {high:.3})")
}

fn print(name: &str, contenders: &[Contender], turns: &[Turn]) {
    for placement in ["any", "one core", "near", "far"] {
        for (index, Contender { name: who, .. }) in contenders.iter().enumerate() {
            let turns = turns.iter().filter(|turn| turn.contender == index);
            let turns = turns.filter(|turn| [turn.placement, "any"].contains(&placement));
            let turns = Vec::from_iter(turns);
            if !turns.is_empty() {
                let figures: [fn(&Turn) -> f64; 3] =
                    [|turn| turn.theirs, |turn| turn.ours, |turn| turn.ours / turn.theirs];
                let figures = figures.map(|figure| spread(&turns, figure)).join(" | ");
                println!("| {name} | {placement} | {who} | {} | {figures} |", turns.len());
            }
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
    println!("| test | placement | contender | turns | its figure | vipl's | vipl over it |");
    println!("|---|---|---|---|---|---|---|");
    for row in &ROWS {
        let name = format!("{} {} {}", row.0, row.1, row.2);
        if words.iter().all(|word| name.split(' ').any(|part| part == word)) {
            let contenders = contenders::of_row(folder, row);
            print(&name, &contenders, &take_turns(folder, row, &contenders, rounds.unwrap_or(4)));
        }
    }
}
