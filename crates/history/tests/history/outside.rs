//! DuckDB and pyarrow read the files, and must find what `sweep` printed.

use std::fs;
use std::path::Path;
use std::process::Command;

use fabwatch_history::{Query, Retention, duckdb_views};
use fabwatch_sim::{fat_tree, opa_fat_tree};

use crate::replay::{OPA_TROUBLE, TROUBLE};
use crate::{Store, at, fixture, monitor_of, replay};

fn judge(history: &Path, sweeps: &str, events: usize) {
    let desk = tempfile::TempDir::new().unwrap();
    let [views, expected] = ["views.sql", "sweeps.jsonl"].map(|name| desk.path().join(name));
    fs::write(&views, duckdb_views(history)).unwrap();
    fs::write(&expected, sweeps).unwrap();
    let status = Command::new(std::env::var_os("FABWATCH_PYTHON").unwrap_or("python3".into()))
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/history/outside.py"))
        .args([history, &views, &expected])
        .arg(events.to_string())
        .status();
    assert!(status.unwrap().success());
}

#[test]
#[ignore = "needs Python with duckdb and pyarrow; FABWATCH_PYTHON names it"]
fn duckdb_and_pyarrow_find_what_was_swept_on_both_technologies() {
    let mut store = Store::new();
    let mut monitor = monitor_of(fat_tree(16).unwrap(), "latency = '200us'", &TROUBLE, |options| {
        options.details = true;
        options.clear_at = Some(0.9);
    });
    store.record(&mut monitor, 23);
    let path = store.files("samples").pop().unwrap();
    let input = fs::read(&path).unwrap();
    store.record(&mut monitor, 3);
    let start = Some(at(1000));
    let mut monitor = monitor_of(opa_fat_tree(4).unwrap(), "", &OPA_TROUBLE, |options| {
        options.virtual_start = start
    });
    store.record(&mut monitor, 10);
    store.writer = None;

    // What a kill leaves of a merge, under a name that needs quoting.
    fs::write(path, input).unwrap();
    let moved = tempfile::TempDir::new().unwrap();
    let odd = moved.path().join("it's [odd]");
    fs::rename(store.path(), &odd).unwrap();
    judge(&odd, &store.printed.concat(), 0);
}

#[test]
#[ignore = "needs Python with duckdb and pyarrow; FABWATCH_PYTHON names it"]
fn duckdb_and_pyarrow_read_roll_ups_and_the_first_releases_files() {
    let retention = Retention {
        detail: "3m".parse().unwrap(),
        period: "1m".parse().unwrap(),
        ..Retention::default()
    };
    let mut store = Store::keeping(retention);
    store.record(&mut crate::monitor(16, &TROUBLE), 70);
    judge(store.path(), &replay(&mut store.open(), &Query::default()).concat(), 0);

    let read = |name| fs::read_to_string(fixture::path(name)).unwrap();
    judge(
        &fixture::path("history"),
        &read("sweeps.jsonl"),
        read("events.jsonl").matches("\"kind\"").count(),
    );
}
