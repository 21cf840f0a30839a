//! Each folder here holds what one release wrote or read, and in `printed` what it said of that.
//! They are never changed or made again: whatever fails here would fail on the files that users have.

#[path = "../serve/rig.rs"]
mod rig;

use std::fs;
use std::path::Path;
use std::process::Command;

use rig::{FABWATCH, Server};
use serde_json::Value;
use tempfile::TempDir;

const RELEASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/0.1.0");
/// Later releases may word their sentences anew, and ask a fabric in other ways.
const MAY_CHANGE: [&str; 4] = ["summary", "advice", "notes", "stats"];

fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().flatten() {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&target).unwrap();
            copy(&entry.path(), &target);
        } else {
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

fn desk() -> TempDir {
    let desk = TempDir::new().unwrap();
    copy(Path::new(RELEASE), desk.path());
    desk
}

fn documents(text: &str) -> Value {
    text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

fn run(desk: &TempDir, line: &str) -> Value {
    let mut command = Command::new(FABWATCH);
    command.args(line.split_whitespace()).args(["--format", "json"]).current_dir(desk.path());
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{line}");
    documents(str::from_utf8(&output.stdout).unwrap())
}

fn printed(name: &str) -> Value {
    documents(&fs::read_to_string(format!("{RELEASE}/printed/{name}.jsonl")).unwrap())
}

/// `found` may have more fields.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (_, Value::Object(fields)) => {
            for (name, value) in fields {
                assert!(found.get(name).is_some(), "{place} lacks {name}");
                if !MAY_CHANGE.contains(&name.as_str()) {
                    assert_holds(&found[name], value, &format!("{place}.{name}"));
                }
            }
        }
        (Value::Array(found), Value::Array(expected)) => {
            assert_eq!(found.len(), expected.len(), "{place}");
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_holds(found, expected, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[test]
fn the_history_the_snapshot_and_the_bundle_give_what_they_gave() {
    let desk = desk();
    for (name, line) in [
        ("series", "history --history history leaf001:2 leaf001:4"),
        ("events", "history --history history --events"),
        ("topology", "topology --history history"),
        ("sim-run", "history --history history-sim-run --busiest --top 2"),
        ("snapshot-topology", "topology snapshot.gz"),
        ("bundle-topology", "topology --replay bundle.tar.gz"),
    ] {
        assert_holds(&run(&desk, line), &printed(name), name);
    }
    // The bad cable now ranks above the link that dropped once.
    let mut worst = printed("worst");
    worst[0]["links"].as_array_mut().unwrap().reverse();
    assert_holds(&run(&desk, "history --history history --worst"), &worst, "worst");
    for (name, line) in [
        ("snapshot-check", "check --from snapshot.gz"),
        ("bundle-check", "check --replay bundle.tar.gz"),
    ] {
        let (found, expected) = (&run(&desk, line)[0], &printed(name)[0]);
        // The first finding is the bad cable, with the counts that the file holds.
        assert_holds(&found["findings"][0], &expected["findings"][0], name);
        assert_eq!(found["status"], expected["status"], "{name}");
    }
}

#[test]
fn a_server_goes_on_with_the_configuration_the_scenario_the_state_and_the_history() {
    let desk = desk();
    let server = Server::start(desk.path(), "--config config.toml --retain-detail 1d");
    let findings = server.api("findings");
    let mut findings = findings["findings"].as_array().unwrap().iter();
    let cable = findings.find(|finding| finding["kind"] == "bad_cable").unwrap();
    assert_eq!(cable["opened"], printed("events")[0]["events"][0]["time"]);
    assert_eq!(server.events()[..3], ["finding_opened", "link_down", "finding_opened"]);
    // The state has 70, which somebody had cleared. The scenario adds 70 again.
    let name = "infiniband_switch_port_transmit_discards_total";
    let port = ["guid=\"0x248a070301000001\"", "port=\"4\"", "site=\"lab\""];
    assert_eq!(server.metrics().one(name, &port), 140.0);
    let log = server.stop();
    assert!(!log.iter().any(|line| line.contains("level=error")), "{log:#?}");

    let (all, old) =
        (run(&desk, "history --history history leaf001:2 leaf001:4"), printed("series"));
    let (all, count) = (all.as_array().unwrap(), old.as_array().unwrap().len());
    assert!(all.len() > count);
    assert_holds(&all[..count].into(), &old, "series");
}

#[test]
fn a_history_that_was_written_under_sim_run_goes_on_under_it() {
    let desk = desk();
    let mut command = Command::new(FABWATCH);
    command.args(["sim", "run", "opa:2", "--", FABWATCH, "serve", "--listen", rig::ANY_PORT]);
    command.args(["--history", "history-sim-run"]).current_dir(desk.path());
    let server = Server::spawn(&mut command);
    server.api("sweep");
    server.stop();
    let topology = run(&desk, "topology --history history-sim-run");
    assert_eq!(topology[0]["source"]["simulated"], true);
}

#[test]
fn a_period_of_a_history_without_findings_is_judged_anew() {
    let line =
        "check --history history --since 2026-12-31T13:16:42Z --until 2026-12-31T13:16:44.9Z";
    let report = &run(&desk(), line)[0];
    assert_eq!(
        (&report["status"], &report["findings"][0]["kind"]),
        (&"critical".into(), &"bad_cable".into())
    );
    assert!(report["judged_anew"].is_object(), "{report:#}");
}

#[test]
fn what_the_history_knew_is_the_first_baseline() {
    let desk = desk();
    let scenario = fs::read_to_string(desk.path().join("scenario.toml")).unwrap();
    let gone = "\n[[fault]]\nkind = 'link_down'\non = 'cn00004'\n";
    fs::write(desk.path().join("scenario.toml"), scenario + gone).unwrap();
    let server = Server::start(desk.path(), "--config config.toml --retain-detail 1d");
    let is_missed =
        |it: &Value| it["evidence"]["expected_by"] == "baseline" && it["hosts"][0] == "cn00004";
    server.await_api("findings", |it| it["findings"].as_array().unwrap().iter().any(is_missed));
}
