//! `serve`, judged by Prometheus, VictoriaMetrics, Alertmanager, curl and systemd-analyze.

mod judge;
mod push;
#[allow(dead_code)]
#[path = "../../serve/receiver.rs"]
mod receiver;
#[path = "../../serve/rig.rs"]
mod rig;
mod scrape;
mod site;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::judge::{Judge, number};
use self::rig::{ANY_PORT, FABWATCH, Server, eventually, scenario};

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging");
const BAD_CABLE: &str =
    "kind = 'errors', on = 'leaf001:2', counter = 'symbol_errors', per_second = 500";
const HOSTILE_NAME: &str = r#"kind = 'describe', on = 'cn00002', text = "a\"} 1\nb\\\u001b[2J""#;
/// That name, as a label has it.
const SPELLED_OUT: &str = r#"a"} 1\nb\\u{1b}[2J"#;

fn desk_with(faults: &[&str]) -> TempDir {
    let desk = TempDir::new().unwrap();
    fs::write(desk.path().join("s.toml"), scenario("ib:4", faults)).unwrap();
    desk
}

/// Runs a shell's line. All that it printed is the result, or the error.
fn shell(directory: &Path, line: &str) -> Result<String, String> {
    let output = Command::new("sh").args(["-ec", line]).current_dir(directory).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}
