//! The time and the memory that writing takes at 70,000 ports, with the simulator in this process.

use std::time::{Duration, Instant};

use fabwatch_history::{History, Order, Query, Retention, Writer};

use crate::spread::Spread;
use crate::{bytes_in, monitor, scratch};

const SWEEPS: u32 = 192;

/// A line of `/proc/self/status`, in MiB.
fn memory(name: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

pub fn run() {
    let (directory, (source, mut monitor)) = (scratch(), monitor(11_664));
    for _ in 0..3 {
        drop(monitor.next_snapshot().unwrap());
    }
    let (ports, without) = (monitor.topology().sorted_linked_ports().len(), memory("VmHWM"));
    let mut writer = Writer::open(directory.path(), Retention::default()).unwrap();
    let (mut appends, mut tidying, mut peaks) = (Vec::new(), 0.0, Vec::new());
    for sweep in 1..=SWEEPS {
        let snapshot = monitor.next_snapshot().unwrap();
        appends.push(milliseconds(|| writer.append(&source, &snapshot, &[]).unwrap()));
        tidying += milliseconds(|| writer.settle());
        if sweep.is_multiple_of(64) {
            peaks.push(format!("{:.0}", memory("VmHWM") - without));
        }
    }
    assert_eq!(writer.close(), [""; 0]);

    let mut history = History::open(directory.path()).unwrap();
    let one_sweep = milliseconds(|| drop(history.snapshot_at(None, Duration::ZERO).unwrap()));
    let [worst, busiest] = [Order::Worst, Order::Busiest]
        .map(|order| milliseconds(|| drop(history.ranking(&Query::default(), order, 10).unwrap())));
    println!("\n| `ib:11664`, {ports} ports, {SWEEPS} sweeps | |\n|---|---|");
    let first = appends[0];
    println!(
        "| storing a sweep, with fsync | {:.0} ms; the first, with the topology, {first:.0} ms |",
        Spread::from_iter(appends).median()
    );
    println!("| merging, on its own thread | {:.0} ms a sweep |", tidying / f64::from(SWEEPS));
    println!(
        "| peak memory added to {without:.0} MiB, after each 64 sweeps | {} MiB |",
        peaks.join(", ")
    );
    let size = bytes_in(directory.path()) as f64 / ports as f64 / f64::from(SWEEPS);
    println!(
        "| on disk, with the simulator's steady traffic on every port | {size:.1} bytes a port a sweep |"
    );
    println!("| reading one sweep back | {one_sweep:.0} ms |");
    println!(
        "| the worst and the busiest links of all sweeps | {worst:.0} ms and {busiest:.0} ms |"
    );
}
