//! `fabwatch serve` as a site runs it, on the simulator and on loopback.

mod baseline;
mod daily_work;
mod exporter;
mod history;
mod one_verdict;
mod operation;
mod push;
mod receiver;
mod rig;
mod secrets;
mod survival;
mod totals;
mod views;
mod web;

use std::fs;
use std::process::Command;

use rig::{ANY_PORT, FABWATCH, Metrics, Server, eventually, request, scenario, serve, signal};
use serde_json::{Value, json};
use tempfile::TempDir;

const LEAF: &str = "guid=\"0x248a070301000001\"";
const BAD_CABLE: &str =
    "kind = 'errors', on = 'leaf001:2', counter = 'symbol_errors', per_second = 500";

/// A directory with these files.
fn desk(files: &[(&str, &str)]) -> TempDir {
    let desk = TempDir::new().unwrap();
    for (name, text) in files.iter() {
        fs::write(desk.path().join(name), text).unwrap();
    }
    desk
}

/// One with `s.toml`: four hosts with these faults.
fn desk_with(faults: &[&str]) -> TempDir {
    desk(&[("s.toml", &scenario("ib:4", faults))])
}

/// The exit status, and all that was printed.
fn finish(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn has_findings(document: &Value) -> bool {
    document["findings"] != json!([])
}
