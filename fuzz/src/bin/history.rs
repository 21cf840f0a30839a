//! A history with one file replaced by the input, and its checksums taken on trust.
//!
//! The first byte picks the file, and the second what is done with the history.
#![no_main]

use std::fs;
use std::io::sink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use fabwatch_fuzz::{accepted, fabric, in_repository, outputs};
use fabwatch_history::{Age, History, Order, Query, Retention, Writer, csv, json};
use fabwatch_model::{Snapshot, Source, Technology};

const FOLDERS: [&str; 3] = ["events", "samples", "topology"];
const TASKS: u8 = 6;

/// The fixture of format 1, which has both technologies and a roll-up.
static FILES: LazyLock<Vec<(PathBuf, Vec<u8>)>> = LazyLock::new(|| {
    let root = in_repository("crates/history/tests/format-1/history");
    let entries = FOLDERS.iter().flat_map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.sort();
    let file =
        |path: PathBuf| (path.strip_prefix(&root).unwrap().to_owned(), fs::read(path).unwrap());
    paths.into_iter().map(file).collect()
});
static LATER: LazyLock<Snapshot> = LazyLock::new(|| fabric::snapshot(Technology::InfiniBand));

/// For speed, the only file of samples is the one that goes with the replaced file.
fn lay_out(root: &Path, replaced: usize, bytes: &[u8]) {
    let first_sweep = |path: &Path| path.file_name().unwrap().as_encoded_bytes()[..12].to_vec();
    for folder in FOLDERS.iter() {
        fs::create_dir(root.join(folder)).unwrap();
    }
    for (index, (path, usual)) in FILES.iter().enumerate() {
        if !path.starts_with("samples") || first_sweep(path) == first_sweep(&FILES[replaced].0) {
            fs::write(root.join(path), if index == replaced { bytes } else { usual }).unwrap();
        }
    }
}

/// A sweep that comes days later has the rest rolled up.
fn write_on(root: &Path) -> Option<()> {
    let retention = Retention { detail: Age(Duration::from_secs(3600)), ..Retention::default() };
    let mut writer = accepted(Writer::open(root, retention))?;
    accepted(writer.append(&Source::Host, &LATER, &[]));
    writer.settle();
    Some(())
}

fn read(root: &Path, task: u8) -> Option<()> {
    let mut history = accepted(History::open(root))?;
    let targets = Vec::from_iter((task == 0).then(|| "switches:1".to_owned()));
    let query = Query { targets, ..Query::default() };
    match task {
        0 | 1 => {
            _ = accepted(history.sweeps(&query, |sweep| {
                json::write_sweep(&mut sink(), sweep)?;
                csv::Sweeps::default().write(&mut sink(), sweep)
            }))
        }
        2 => {
            let (_, snapshot) = accepted(history.snapshot_at(None, Duration::from_secs(600)))?;
            outputs::use_snapshot(&snapshot);
            accepted(history.snapshot_at(Some(LATER.time), Duration::ZERO));
        }
        3 => {
            let ranking = accepted(history.ranking(&query, Order::Worst, 10))?;
            json::write_ranking(&mut sink(), &ranking).unwrap();
            csv::write_ranking(&mut sink(), &ranking).unwrap();
        }
        _ => {
            let events = accepted(history.events(&query, 100))?;
            csv::write_events(&mut sink(), &Source::Host, &events).unwrap();
            accepted(history.summary(&query));
        }
    }
    Some(())
}

fn run(input: &[u8]) {
    let [file, task, bytes @ ..] = input else { return };
    let root = tempfile::tempdir().unwrap();
    lay_out(root.path(), usize::from(*file) % FILES.len(), bytes);
    if task % TASKS == TASKS - 1 {
        write_on(root.path())
    } else {
        read(root.path(), task % TASKS)
    };
}

/// The history turns a panic of the Parquet library into an error, so only ours end the run at once.
fn prepare() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if panic.location().is_none_or(|place| is_ours(Path::new(place.file()))) {
            abort(panic);
        }
    }));
    fabwatch_fuzz::plant(seeds);
}

fn is_ours(source: &Path) -> bool {
    source.is_relative()
        || Path::new(env!("CARGO_MANIFEST_DIR"))
            .parent()
            .is_some_and(|root| source.starts_with(root))
}

fn seeds() -> Vec<Vec<u8>> {
    let files = (0..).zip(FILES.iter());
    files
        .flat_map(|(index, (_, bytes))| {
            (0..TASKS).map(move |task| [&[index, task], &bytes[..]].concat())
        })
        .collect()
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| run(input));
