//! Whether reading is linear in a file's size, and what comparing a large fabric costs.
//!
//! With `FABWATCH_DATA` it also reads the real NDR dump, alone and as many fabrics in one file.

#[path = "../../../../benches/peers/spread.rs"]
mod spread;
mod writers;

use std::hint::black_box;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use fabwatch_formats::saved::{self, Contents};
use fabwatch_formats::{Recording, text_file};
use fabwatch_model::{Assessment, Plan};
use spread::Spread;

/// The largest real sample has 0.97 MB.
const SAMPLE_BYTES: usize = 1_000_000;
const RUNS: usize = 5;
const ROUNDS: usize = 11;
const READ_ONCE: &str = "--read-once";

fn main() {
    if std::env::args().any(|argument| argument == READ_ONCE) {
        let text = std::io::read_to_string(std::io::stdin()).unwrap();
        println!("{}", time(1, || read(&text)));
        return;
    }
    println!(
        "| Format | MB | ms | MB at 10× | ms at 10× | Time for a byte, 10× over 1× |\n|---|--:|--:|--:|--:|--:|"
    );
    for (name, write) in writers::ALL {
        let leaves =
            u32::try_from(SAMPLE_BYTES * 8 / write(&writers::fabric(8)).len()).unwrap() + 1;
        compare_sizes(name, [leaves, 10 * leaves].map(|leaves| write(&writers::fabric(leaves))));
    }
    if let Some(data) = std::env::var_os("FABWATCH_DATA") {
        let dump = text_file::read(&Path::new(&data).join("ibdiagnet2-ndr.db_csv.gz"), 16).unwrap();
        compare_sizes("the real NDR dump", [1, 10].map(|copies| multiplied(&dump, copies)));
        compare_sizes("ten of it", [10, 100].map(|copies| multiplied(&dump, copies)));
    }
    println!("\n| Work | ms |\n|---|--:|");
    comparisons();
    refusal();
}

/// The best of some runs, in milliseconds.
fn time<T>(runs: usize, mut work: impl FnMut() -> T) -> f64 {
    let run = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64() * 1e3
    };
    (0..runs).map(run).fold(f64::MAX, f64::min)
}

fn read(text: &str) -> Contents {
    saved::parse(&text_file::read_from(text.as_bytes(), saved::LIMIT_MIB).unwrap()).unwrap()
}

fn read_fabric(text: &str) -> Recording {
    let Contents::Fabric(recording) = read(text) else { panic!("it is a plan") };
    recording
}

/// Milliseconds in a new process, as in a command. Read again in this one, a small file would
/// reuse the heap's pages while a large one paid for new ones.
fn time_first_read(text: &str) -> f64 {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(READ_ONCE).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().trim().parse().unwrap()
}

fn compare_sizes(name: &str, texts: [String; 2]) {
    let [mb, mb_10] = texts.each_ref().map(|text| text.len() as f64 / 1e6);
    let rounds = [(); ROUNDS].map(|()| texts.each_ref().map(|text| time_first_read(text)));
    let [ms, ms_10] =
        [0, 1].map(|size| Spread::from_iter(rounds.map(|round| round[size])).median());
    let Spread([least, median, greatest]) =
        rounds.iter().map(|[ms, ms_10]| ms_10 / mb_10 / (ms / mb)).collect();
    println!(
        "| {name} | {mb:.1} | {ms:.1} | {mb_10:.1} | {ms_10:.0} | {median:.2} ({least:.2} to {greatest:.2}) |"
    );
}

/// Each row with a GUID `copies` times, with the GUIDs' fifth and sixth digits for the copy.
fn multiplied(dump: &str, copies: u8) -> String {
    let copy = |line: &str, copy: u8| {
        let cell = |cell: &str| match cell.len() == 18
            && cell.starts_with("0x")
            && !cell.starts_with("0x00")
            && !cell.starts_with("0xff")
        {
            true => format!("{}{copy:02x}{}", &cell[..6], &cell[8..]),
            false => cell.to_owned(),
        };
        line.split(',').map(cell).collect::<Vec<_>>().join(",") + "\n"
    };
    let rows = |line| {
        (0..if copy(line, 0) == copy(line, 1) { 1 } else { copies }).map(move |n| copy(line, n))
    };
    dump.lines().flat_map(rows).collect()
}

fn comparisons() {
    let topology = writers::fabric(1250);
    let Contents::Plan(sheet, _) = read(&writers::spreadsheet(&topology)) else {
        panic!("it is no plan")
    };
    let (saved, links) = (Plan::of_topology(&topology), topology.link_count());
    let snapshot = Recording::new(topology.clone()).into_snapshot();
    let ms =
        time(RUNS, || assert!(fabwatch_health::diff(&topology, &snapshot.topology).is_empty()));
    println!("| `diff` of 40,000 hosts and {links} links | {ms:.0} |");
    for (name, plan) in [("a saved topology", saved), ("a spreadsheet", sheet)] {
        let ms = time(RUNS, || {
            let mut report = Assessment::default();
            fabwatch_health::check_plan(&plan, &snapshot, &mut report);
            assert_eq!(report.plan.unwrap().cables_in_place, links);
        });
        println!("| the same fabric against {name} | {ms:.0} |");
    }
}

fn refusal() {
    let mut packed = Vec::new();
    let mebibyte = std::io::repeat(b'#').take(1 << 20);
    flate2::read::GzEncoder::new(mebibyte, flate2::Compression::best())
        .read_to_end(&mut packed)
        .unwrap();
    let packed = packed.repeat(4096);
    let ms = time(1, || text_file::read_from(&packed[..], saved::LIMIT_MIB).unwrap_err());
    println!("| refusing a gzip file of 4 GiB unpacked | {ms:.0} |");
}
