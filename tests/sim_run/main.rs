//! `sim run`, with nothing but this binary, a shell and this test as its programs.

mod device;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const FABWATCH: &str = env!("CARGO_BIN_EXE_fabwatch");

/// `script` finds the binary in `$0`.
fn shell(spec: &str, options: &[&str], script: &str) -> Command {
    let mut command = Command::new(FABWATCH);
    command.args(["sim", "run", spec]).args(options).args(["--", "sh", "-c", script, FABWATCH]);
    command
}

fn printed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Starts a script that prints a line when it is ready.
fn started(command: &mut Command) -> (Child, String) {
    let (mut child, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, line.trim().to_owned())
}

#[test]
fn the_device_shows_the_same_fabric_as_the_simulator_within() {
    for spec in ["ib:40", "opa:50"] {
        let inside =
            printed(Command::new(FABWATCH).args(["topology", "--format", "json", "--sim", spec]));
        let through = printed(&mut shell(spec, &[], "$0 topology --format json"));
        let [inside, through] =
            [inside, through].map(|text| serde_json::from_str::<Value>(&text).unwrap());
        for part in ["technology", "nodes", "links"] {
            assert!(inside[part] == through[part] && !inside[part].is_null(), "{spec}: {part}");
        }
    }
}

#[test]
fn many_programs_sweep_at_once_and_the_trace_has_every_request() {
    let directory = TempDir::new().unwrap();
    for spec in ["ib:36", "opa:48"] {
        let script = "for n in 1 2 3 4 5 6 7 8; do $0 sweep --format json >$n & done; wait; cat ?";
        let output =
            printed(shell(spec, &["--trace", "trace.csv"], script).current_dir(&directory));
        let sweeps: Vec<Value> =
            output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(sweeps.len(), 8);
        assert!(
            sweeps
                .iter()
                .flat_map(|sweep| sweep["ports"].as_array().unwrap())
                .all(|port| port["status"] == "ok")
        );
        let trace = std::fs::read_to_string(directory.path().join("trace.csv")).unwrap();
        let sent: u64 =
            sweeps.iter().map(|sweep| sweep["stats"]["mads_sent"].as_u64().unwrap()).sum();
        // The header, and what each may ask before its first sweep begins.
        assert!((sent + 1..=sent + 1 + 8 * 2).contains(&(trace.lines().count() as u64)), "{sent}");
    }
}

#[test]
fn the_exit_status_is_the_commands() {
    let code = |command: &mut Command| command.stderr(Stdio::null()).status().unwrap().code();
    let run = |program| code(Command::new(FABWATCH).args(["sim", "run", "ib:2", "--", program]));
    assert_eq!([run("true"), run("no-such-program"), run("/dev/null")], [0, 127, 126].map(Some));
    assert_eq!(code(&mut shell("ib:2", &[], "exit 7")), Some(7));
    assert_eq!(code(&mut shell("ib:2", &[], "kill -KILL $$")), Some(137));
    assert_eq!(code(&mut shell("ib:0", &[], "true")), Some(2));
    assert_eq!(code(&mut shell("ib:2", &["--trace", "/dev/full"], "true")), Some(1));
}

#[test]
fn a_signal_goes_to_the_command_and_nothing_is_left_behind() {
    let script = "trap 'exit 9' TERM; echo $FABWATCH_SIM_DIR; while sleep 0.05; do :; done";
    let (mut child, directory) = started(&mut shell("ib:2", &[], script));
    assert!(std::fs::exists(&directory).unwrap());
    printed(Command::new("sh").args(["-c", &format!("kill {}", child.id())]));
    assert_eq!(
        (child.wait().unwrap().code(), std::fs::exists(directory).unwrap()),
        (Some(9), false)
    );
}

#[test]
fn an_awkward_temporary_directory_works_or_is_named() {
    let directory = TempDir::new_in("/tmp").unwrap();
    let run_in = |name: &str| {
        let path = directory.path().join(name);
        std::fs::create_dir(&path).unwrap();
        shell("opa:2", &[], "cat /sys/class/infiniband/*/ports/1/lid")
            .env("TMPDIR", path)
            .output()
            .unwrap()
    };
    assert_eq!(run_in("a b:c").stdout, b"0x1\n");
    assert!(String::from_utf8(run_in(&"long".repeat(30)).stderr).unwrap().contains("set TMPDIR"));
}

#[test]
fn the_ports_files_follow_the_fabric() {
    let files = "cd /sys/class/infiniband/*/ports/1 && cat state lid pkeys/2";
    assert_eq!(printed(&mut shell("opa:2", &["--unconfigured"], files)), "2: INIT\n0x0\n0xffff\n");

    let directory = TempDir::new().unwrap();
    let scenario = "fabric = 'opa:2'\nfault = [{ kind = 'not_allowed', at = '200ms' }]";
    std::fs::write(directory.path().join("s.toml"), scenario).unwrap();
    let script =
        "until grep -q 0x0000 /sys/class/infiniband/hfi1_0/ports/1/pkeys/2; do sleep 0.05; done
        ! $0 sweep 2>&1";
    assert!(printed(shell("s.toml", &[], script).current_dir(&directory)).contains("manage"));
}
