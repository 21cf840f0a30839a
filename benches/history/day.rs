//! One port's day out of a day of `ib:648`, beside DuckDB on the same files.
//!
//! Our time is the whole command's. DuckDB's is the query's alone, without starting Python or making
//! the views. Both write a file of text.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use fabwatch_history::{Retention, Writer, duckdb_views};

use crate::spread::Spread;
use crate::traffic::Traffic;
use crate::{bytes_in, scratch};

const SWEEPS: usize = 8640;
const ROUNDS: usize = 7;
const GUID: &str = "0x248a070301000009";
const PORT: u8 = 7;

const TIMER: &str = "
import duckdb, sys, time
database = duckdb.connect()
database.execute(open(sys.argv[1]).read())
start = time.perf_counter()
database.execute(sys.argv[2])
print(time.perf_counter() - start)";

pub fn prepare() -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("history-day");
    if !root.exists() {
        let (draft, mut traffic) = (scratch(), Traffic::new(648));
        let mut writer = Writer::open(draft.path(), Retention::default()).unwrap();
        for _ in 0..SWEEPS {
            let snapshot = traffic.next_snapshot();
            writer.append(&traffic.source, &snapshot, &[]).unwrap();
        }
        writer.settle();
        assert_eq!(writer.close(), [""; 0]);
        fs::rename(draft.keep(), &root).unwrap();
    }
    root
}

pub fn run() {
    let (root, desk) = (prepare(), scratch());
    let [views, out] = ["views.sql", "out"].map(|name| desk.path().join(name));
    fs::write(&views, duckdb_views(&root)).unwrap();
    let assert_whole = || {
        let lines = fs::read_to_string(&out).unwrap().lines().count();
        assert!((SWEEPS..SWEEPS + 4).contains(&lines), "{lines} lines");
    };
    let ours = |format: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fabwatch"));
        command
            .args(["history", &format!("{GUID}:{PORT}"), "--format", format, "--history"])
            .arg(&root);
        command.stdout(File::create(&out).unwrap());
        let start = Instant::now();
        assert!(command.status().unwrap().success());
        start.elapsed().as_secs_f64()
    };
    let theirs = |columns: &str, from: &str, format: &str| {
        let port = format!("guid = '{GUID}'::UBIGINT AND port = {PORT}");
        let query = format!(
            "COPY (SELECT {columns} FROM {from} WHERE {port} ORDER BY time) TO '{}' (FORMAT {format})",
            out.display()
        );
        let mut command =
            Command::new(std::env::var_os("FABWATCH_PYTHON").unwrap_or("python3".into()));
        let output = command.args(["-c", TIMER]).arg(&views).arg(query).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().last().unwrap().parse::<f64>().unwrap()
    };

    let files =
        format!("read_parquet('{}/samples/*.parquet', union_by_name = true)", root.display());
    let megabytes = bytes_in(&root) / 1_000_000;
    println!(
        "\n| One port's {SWEEPS} sweeps out of {megabytes} MB | fabwatch | DuckDB | Ratio |\n|---|---|---|---|"
    );
    for (what, our_format, columns, from, their_format) in [
        ("totals and rates as CSV; the view `samples`", "csv", "*", "samples", "csv"),
        ("the same as JSON", "json", "*", "samples", "json"),
        (
            "our table; every stored column as it lies, with no totals or rates",
            "table",
            "*",
            &files,
            "csv",
        ),
        (
            "our table; five stored columns as they lie",
            "table",
            "time, span_us, xmit_data, rcv_data, xmit_wait",
            &files,
            "csv",
        ),
    ] {
        let round = |_| {
            let ours = ours(our_format);
            assert_whole();
            let theirs = theirs(columns, from, their_format);
            assert_whole();
            (ours * 1e3, theirs * 1e3)
        };
        let (ours, theirs): (Vec<f64>, Vec<f64>) = (0..ROUNDS).map(round).unzip();
        let [ours, theirs] = [ours, theirs].map(|times| Spread::from_iter(times).median());
        println!("| {what} | {ours:.0} ms | {theirs:.0} ms | {:.2}x |", ours / theirs);
    }
}
