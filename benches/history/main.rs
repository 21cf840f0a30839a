//! What the history costs, beside VictoriaMetrics and DuckDB. Prints Markdown tables.
//!
//! `cargo bench --bench history -- [write] [size] [day]` runs some parts only. `day` keeps the
//! history that it writes under `target/tmp`, and `prepare` only writes it.

mod day;
mod size;
#[path = "../peers/spread.rs"]
mod spread;
mod traffic;
mod write;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_mad::{Config, Port};
use fabwatch_model::Source;
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;

fn main() {
    let asked = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let is_asked = |part: &str| asked.iter().any(|word| word == part);
    // The first, since it measures this process's memory.
    let parts: [(&str, fn()); 3] = [("write", write::run), ("size", size::run), ("day", day::run)];
    for (name, run) in parts {
        if asked.is_empty() || is_asked(name) {
            run();
        }
    }
    if is_asked("prepare") {
        day::prepare();
    }
}

/// Sweeps a healthy fat tree in real time, as fast as it can.
fn monitor(hosts: usize) -> (Source, Monitor) {
    let sim = Sim::new(fat_tree(hosts).unwrap(), &Scenario::default()).unwrap();
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default()).unwrap();
    let options = Options { interval: Duration::ZERO, ..Options::default() };
    (Source::Simulator(format!("ib:{hosts}")), Monitor::start(driver, options).unwrap())
}

fn scratch() -> tempfile::TempDir {
    tempfile::TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}
