//! The commands that read the past, on the history crate's fixture: three hosts on InfiniBand from
//! 00:00:00, with errors from 00:01:35 to 00:02:05, and then three on Omni-Path from 00:16:40.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{Desk, column};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/history/tests/format-1");

/// Has the history as `h`.
fn desk() -> Desk {
    let desk = Desk::new();
    std::os::unix::fs::symlink(format!("{FIXTURE}/history"), desk.0.path().join("h")).unwrap();
    desk
}

fn at(time: &str) -> String {
    format!("2026-12-24T00:{time}Z")
}

#[test]
fn sweeps_come_oldest_first_and_narrowed_in_every_format() {
    let desk = desk();
    let documents = |line: &str| {
        let run = desk.run(&format!("history --history h --format json {line}"));
        assert_eq!((run.status, &*run.err), (0, ""));
        Value::from_iter(run.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()))
    };
    let all = documents("");
    let times = column(&all, "time");
    assert!(times.len() == 19 && times.is_sorted_by_key(|time| time.as_str()));

    let narrowed = format!("leaf001:2 --since {} --until {}", at("01:40"), at("02:01"));
    let rates = Vec::from_iter(column(&documents(&narrowed), "ports").into_iter().map(|ports| {
        assert_eq!(column(ports, "port"), [2]);
        ports[0]["rates"]["symbol_errors"].as_f64().unwrap().round()
    }));
    assert_eq!(rates, [25.0, 50.0, 50.0]);
    assert_eq!(
        desk.run(&format!("history --history h --format csv {narrowed}")).out.lines().count(),
        4
    );
    let table = desk.run(&format!("history --history h {narrowed}")).out;
    assert!(table.contains("simulated") && table.contains("symbol_errors 750 (+500)"), "{table}");
    assert!(desk.run("history --history h").out.contains("17 sweeps from"));
}

#[test]
fn rankings_and_events_name_the_link() {
    let desk = desk();
    let worst = desk.json(&format!(
        "history --history h --worst --since {} --until {}",
        at("01:40"),
        at("01:55")
    ));
    assert_eq!(
        (&worst["links"][0]["a"]["name"], &worst["links"][0]["a"]["rises"]["symbol_errors"]),
        (&json!("leaf001"), &json!(750))
    );
    assert_eq!(
        desk.json("history --history h --busiest --top 2")["links"].as_array().unwrap().len(),
        2
    );
    assert_eq!(
        desk.json("history --history h --by uncorrectable_errors")["links"][0]["a"]["lower_bounds"],
        json!(["uncorrectable_errors"])
    );
    assert_eq!(
        column(&desk.json("history --history h --events leaf001:3")["events"], "kind"),
        ["link_down", "link_up"]
    );
    assert_eq!(
        column(&desk.json("history --history h --events --top 1")["events"], "kind"),
        ["link_up"]
    );
}

#[test]
fn check_judges_a_moment_or_the_time_before_it_and_never_a_gap() {
    let desk = desk();
    let has_bad_cable = |flags: &str| {
        let report = desk.json(&format!("check --history h {flags}"));
        assert_eq!(
            (&report["source"]["history"], &report["source"]["simulated"]),
            (&json!("h"), &json!(true))
        );
        column(&report["findings"], "kind").contains(&&json!("bad_cable"))
    };
    assert!(!has_bad_cable(&format!("--at {}", at("01:25"))));
    assert!(has_bad_cable(&format!("--at {}", at("01:55"))));
    assert!(!has_bad_cable(&format!("--at {}", at("02:35"))));
    assert!(has_bad_cable(&format!("--at {} --interval 1m", at("02:35"))));
    assert_eq!(desk.run(&format!("check --history h --at {}", at("01:55"))).status, 2);

    let night = desk.run(&format!("check --history h --at {} --interval 8h", at("02:35"))).out;
    assert!(night.contains("covers only") && night.contains(&at("02:30")), "{night}");
    let minute = desk.run(&format!("check --history h --at {} --interval 1m", at("02:35"))).out;
    assert!(minute.contains("for 60.0 s") && !minute.contains("covers only"), "{minute}");

    let gap = desk.run(&format!("check --history h --at {}", at("10:00")));
    assert!(gap.status == 3 && gap.out.is_empty() && gap.err.contains(&at("02:30")), "{gap:?}");
}

#[test]
fn topology_and_diff_see_the_links_of_the_time_in_the_local_zone() {
    let desk = desk();
    let links = |time: &str| {
        let mut command = desk.command("topology --history h --format json --at");
        let out = command.arg(time).env("TZ", "CET-1").output().unwrap().stdout;
        serde_json::from_slice::<Value>(&out).unwrap()["links"].as_array().unwrap().len()
    };
    assert_eq!(
        ["2026-12-24 01:00:45", "2026-12-24 01:01:05", "2026-12-24 01:02:30"].map(links),
        [3, 2, 3]
    );
    assert_eq!(desk.json("topology --history h")["technology"], "omnipath");

    let line = format!("diff --history h --at {} --to {}", at("00:45"), at("01:05"));
    assert!(column(&desk.json(&line)["changes"], "kind").contains(&&json!("link_removed")));
    assert_eq!(desk.run(&line).status, 1);
    assert_eq!(desk.run(&format!("diff --history h --at {}", at("17:55"))).status, 0);
    assert_eq!(desk.run(&format!("diff --history h --at {} --sim opa:3", at("17:55"))).status, 1);
    desk.write(
        "then.net",
        desk.run(&format!("topology --history h --at {} --format ibnetdiscover", at("00:45"))).out,
    );
    assert_eq!(desk.run(&format!("diff then.net --history h --at {}", at("01:05"))).status, 1);
}

#[test]
fn a_hostile_name_stays_text_in_every_output() {
    let desk = desk();
    let host = "0xb8599f0300000030";
    let check = format!("check --at {}", at("01:25"));
    let topology = format!("topology --at {}", at("00:45"));
    for command in [
        &format!("history {host}"),
        "history --busiest",
        "history --worst",
        "history --events",
        &check,
        &topology,
    ] {
        for format in ["table", "json", "csv"] {
            let out = desk.run(&format!("{command} --history h --format {format}")).out;
            assert!(out.contains("cn3") || command == topology, "{command} {format}: {out}");
            assert!(
                !out.contains(['\u{1b}', '\u{202e}']) && !out.contains("'b'\n"),
                "{command} {format}"
            );
            assert!(format != "csv" || !out.contains(",\"=cn3"), "{command}");
        }
    }
}

#[test]
fn mistakes_are_explained() {
    let desk = desk();
    for (line, status, words) in [
        ("history --history nowhere", 1, "there is no history in nowhere"),
        ("history --history h cn9", 1, "no node is called \"cn9\""),
        ("history --history h --since teatime", 2, "8h ago"),
        ("history --history h --since now --until 1h", 2, "after --until"),
        ("history --history h --by errors", 2, "symbol_errors"),
        ("history --history h --worst --events", 2, "cannot be used with"),
        (
            "history --history h --format json --until 2020-01-01",
            0,
            "the history runs from 2026-12-24",
        ),
        ("topology --history h --at 2020-01-01", 1, "its first is at 2026-12-24"),
        ("check --at now", 3, "--history"),
        ("check --history h --sim ib:4", 3, "cannot be used with"),
        ("check --at now --sim ib:4", 3, "cannot be used with"),
        ("diff --history h", 2, "with one thing"),
    ] {
        let run = desk.run(line);
        assert!(
            run.status == status && run.out.is_empty() && run.err.contains(words),
            "{line}: {run:?}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_a_replay_quietly() {
    let mut child = desk()
        .command(&format!("history --history {FIXTURE}/history --format json"))
        .current_dir("/")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_result_that_lacks_a_damaged_file_says_so_in_its_json() {
    let desk = Desk::new();
    for folder in ["samples", "topology", "events"] {
        for entry in std::fs::read_dir(format!("{FIXTURE}/history/{folder}")).unwrap().flatten() {
            let name = entry.file_name().into_string().unwrap();
            let mut bytes = std::fs::read(entry.path()).unwrap();
            if name.starts_with("000000000025_") {
                bytes.truncate(100);
            }
            desk.write(&format!("h/{folder}/{name}"), bytes);
        }
    }
    for command in ["history", "history --worst", "topology", "check"] {
        let left_out = &desk.json(&format!("{command} --history h"))["source"]["left_out"];
        assert!(left_out[0].as_str().unwrap().contains("000000000025_"), "{command}");
    }
}

#[test]
fn no_output_may_be_an_input_under_any_name() {
    let desk = Desk::new();
    desk.run("sweep --sim ib:4 --save snap --capture cap");
    desk.write("s.toml", "fabric = 'snap'");
    desk.write("c.toml", "sim = 'ib:4'\nplan = 'snap'");
    std::fs::hard_link(desk.0.path().join("cap"), desk.0.path().join("link")).unwrap();
    let contents =
        || ["snap", "cap", "c.toml"].map(|it| std::fs::read(desk.0.path().join(it)).unwrap());
    let before = contents();
    for line in [
        "sweep --sim s.toml --save ./snap",
        "sweep --replay cap --capture link",
        "sweep --config c.toml --save c.toml",
        "sweep --sim ib:4 --save new --capture new",
        "check --config c.toml --capture snap",
        "diff snap --sim ib:4 --capture snap",
        "doctor --replay cap --bundle cap",
        "sim run snap --trace snap -- true",
        "serve --config c.toml --exporter.runonce --exporter.output c.toml",
    ] {
        let run = desk.run(line);
        assert!(run.status >= 2 && run.err.contains("would overwrite"), "{line}: {run:?}");
        assert!(contents() == before, "{line}");
    }
}

#[test]
fn a_stale_history_gives_no_verdict_and_one_without_findings_says_that_it_is_judged_anew() {
    let desk = desk();
    let (stale, report) = (desk.run("check --history h"), desk.json("check --history h"));
    assert!(
        stale.status == 3 && stale.out.starts_with("UNKNOWN: the history is stale"),
        "{stale:?}"
    );
    assert_eq!(
        (&report["status"], &report["findings_from"]),
        (&json!("unknown"), &json!("judged_anew"))
    );
    let then = desk.run(&format!("check --history h --at {}", at("01:55")));
    assert!(then.status == 2 && then.out.contains("judged anew"), "{then:?}");
}
