//! The physical layer, beside the vendor's `mstlink`, which needs root and `tools/with-mstflint`.

use std::process::Command;

use crate::measure::cost;
use crate::{FABWATCH, ROUNDS, row};

/// `mstlink` is timed on this many ports of a switch and as many adapters, and the rest is arithmetic.
const SAMPLE: u32 = 3;

pub fn run() {
    let Ok(tools) = std::env::var("MSTFLINT_DIR") else {
        return eprintln!("mstlink is left out: run this under tools/with-mstflint");
    };
    let scenario = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    std::fs::write(&scenario, "fabric = 'rail:64'\nlatency = '1ms'").unwrap();
    let wall = |script: &str| {
        cost(
            Command::new(FABWATCH)
                .args(["sim", "run"])
                .arg(scenario.path())
                .args(["--", "sh", "-ec", script]),
        )
        .wall
    };
    let (on_switches, on_adapters) = (1536.0, 512.0);
    let each = |target: &str| {
        let script =
            format!("for n in $(seq {SAMPLE}); do {tools}/bin/mstlink {target} -c -m; done");
        (wall(&script) - wall("true")) / f64::from(SAMPLE)
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(wall(&format!("{FABWATCH} cables")) - wall("true"));
        theirs.push(on_switches * each("-d lid-513 -p $n/1") + on_adapters * each("-d lid-$n"));
    }
    row(
        "`cables`, all ports of `rail:64`",
        "`mstlink -c -m` for each, from a sample",
        &ours,
        &theirs,
        Some(200.0),
    );
}
