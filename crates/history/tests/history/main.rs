//! Simulated fabrics in virtual time, written and read back.

mod failures;
mod findings;
mod fixture;
mod folder;
mod kills;
mod outside;
mod queries;
mod replay;
mod retention;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fabwatch_formats::json::write_sweep_excerpt;
use fabwatch_history::{History, Query, Retention, RetentionRequest, Writer};
use fabwatch_mad::{Config, Port};
use fabwatch_model::{Snapshot, Source, Topology};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;
use jiff::Timestamp;
use serde_json::Value;
use tempfile::TempDir;

fn source() -> Source {
    Source::Simulator("test".to_owned())
}

/// The time so many seconds into a run.
fn at(seconds: u64) -> Timestamp {
    "2026-12-24T00:00:00Z".parse::<Timestamp>().unwrap() + Duration::from_secs(seconds)
}

/// Sweeps every 10 s. Each fault is the inside of a TOML inline table.
fn monitor_of(
    topology: Topology,
    settings: &str,
    faults: &[&str],
    change: impl FnOnce(&mut Options),
) -> Monitor {
    let faults: Vec<String> = faults.iter().map(|fault| format!("{{ {fault} }}")).collect();
    let text = format!("clock = 'virtual'\n{settings}\nfault = [{}]", faults.join(", "));
    let sim = Sim::new(topology, &Scenario::parse(&text).unwrap()).unwrap();
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default()).unwrap();
    let interval = Duration::from_secs(10);
    let mut options = Options { interval, virtual_start: Some(at(0)), ..Options::default() };
    change(&mut options);
    Monitor::start(driver, options).unwrap()
}

fn monitor(hosts: usize, faults: &[&str]) -> Monitor {
    monitor_of(fat_tree(hosts).unwrap(), "latency = '200us'", faults, |_| {})
}

fn document(snapshot: &Snapshot) -> String {
    let mut out = Vec::new();
    fabwatch_formats::json::write_sweep(&mut out, &source(), snapshot).unwrap();
    String::from_utf8(out).unwrap()
}

/// A history, and what `sweep` would have printed of all that went into it.
struct Store {
    writer: Option<Writer>,
    directory: TempDir,
    printed: Vec<String>,
}

impl Store {
    fn new() -> Self {
        Self::keeping(Retention::default())
    }

    fn keeping(retention: Retention) -> Self {
        let directory = TempDir::new().unwrap();
        let writer = Some(Writer::open(directory.path(), retention).unwrap());
        Self { writer, directory, printed: Vec::new() }
    }

    fn path(&self) -> &Path {
        self.directory.path()
    }

    fn writer(&mut self) -> &mut Writer {
        self.writer.as_mut().unwrap()
    }

    fn reopen(&mut self, retention: impl Into<RetentionRequest>) {
        self.writer = None;
        self.writer = Some(Writer::open(self.path(), retention).unwrap());
    }

    fn add(&mut self, snapshot: &Snapshot) {
        self.writer().append(&source(), snapshot, &[]).unwrap();
        self.writer().settle();
        self.printed.push(document(snapshot));
    }

    fn record(&mut self, monitor: &mut Monitor, sweeps: usize) {
        for _ in 0..sweeps {
            self.add(&monitor.next_snapshot().unwrap());
        }
    }

    fn open(&self) -> History {
        History::open(self.path()).unwrap()
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path().join(folder)).unwrap();
        let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        paths
    }

    fn read(&self, query: &Query) -> Vec<Value> {
        let mut history = self.open();
        let lines = replay(&mut history, query);
        assert_eq!(history.take_warnings(), [""; 0]);
        lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn assert_replays_exactly(&self) {
        assert_same(&replay(&mut self.open(), &Query::default()), &self.printed);
    }
}

fn replay(history: &mut History, query: &Query) -> Vec<String> {
    let mut out = Vec::new();
    let each = |sweep: &fabwatch_history::Sweep<'_>| {
        write_sweep_excerpt(&mut out, sweep.source, sweep.snapshot, sweep.excerpt)
    };
    history.sweeps(query, each).unwrap();
    String::from_utf8(out).unwrap().split_inclusive('\n').map(str::to_owned).collect()
}

/// Shows only the first port that differs.
#[track_caller]
fn assert_same(replayed: &[String], printed: &[String]) {
    for (number, (replayed, printed)) in replayed.iter().zip(printed).enumerate() {
        for (replayed, printed) in replayed.split("{\"guid\"").zip(printed.split("{\"guid\"")) {
            assert_eq!(replayed, printed, "sweep {number}");
        }
        assert_eq!(replayed.len(), printed.len(), "sweep {number}");
    }
    assert_eq!(replayed.len(), printed.len());
}

fn of(target: &str) -> Query {
    Query { targets: vec![target.to_owned()], ..Query::default() }
}
