//! How often the diagnosis is right, and how long it takes. docs/performance.md has the method.
//!
//! Arguments: `single` or `score`, each with `[FIRST_SEED [SEEDS_PER_FABRIC]]`, `trends [SEED]`, `routes` or `time`;
//! without any, all. Misses go to standard error. Real topologies are read from `FABWATCH_DATA`, if that is set.

mod irregular;
mod routes;
mod scenario;
mod score;
mod single_faults;
mod trends;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_formats::saved::{self, Contents};
use fabwatch_mad::{Config, Port};
use fabwatch_model::{FindingKind, Topology};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree, opa_fat_tree, rail_tree, xdr_tree};
use fabwatch_sweep::Driver;

use self::score::{Score, Share};

/// The rules were tuned on seeds below this.
const FIRST_SEED: u64 = 2_000_000;
const SEEDS_PER_FABRIC: u64 = 30;
const REAL_FILES: [&str; 3] =
    ["netdiscover-ndr-dgx.txt", "netdiscover-fdr10-qdr.txt", "ibdiagnet2-ndr.db_csv.gz"];
const RUNS: usize = 5;

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let number =
        |index: usize, usual| arguments.get(index).map_or(usual, |word| word.parse().unwrap());
    if arguments.first().is_none_or(|part| part == "single") {
        single(number(1, FIRST_SEED), number(2, SEEDS_PER_FABRIC / 3));
    }
    if arguments.first().is_none_or(|part| part == "score") {
        score(number(1, FIRST_SEED), number(2, SEEDS_PER_FABRIC));
    }
    if arguments.first().is_none_or(|part| part == "trends") {
        trends::run(number(1, FIRST_SEED));
    }
    if arguments.first().is_none_or(|part| part == "routes") {
        routes::run();
    }
    if arguments.first().is_none_or(|part| part == "time") {
        time();
    }
}

fn real_file(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("FABWATCH_DATA")?).join(name)).filter(|path| path.exists())
}

fn fabric(name: &str) -> Option<Topology> {
    match name.split_once(':') {
        Some(("ib", hosts)) => fat_tree(hosts.parse().unwrap()).ok(),
        Some(("rail", hosts)) => rail_tree(hosts.parse().unwrap()).ok(),
        Some(("xdr", hosts)) => xdr_tree(hosts.parse().unwrap()).ok(),
        Some((_, hosts)) => opa_fat_tree(hosts.parse().unwrap()).ok(),
        None => match saved::open(&real_file(name)?).unwrap() {
            Contents::Fabric(recording) => Some(recording.topology),
            Contents::Plan(..) | Contents::Tables(_) => None,
        },
    }
}

fn single(first_seed: u64, seeds: u64) {
    let mut scores = single_faults::Scores::default();
    let generated = ["ib:144", "ib:900", "opa:192", "rail:100", "rail:256", "xdr:288"];
    for (index, name) in (0..).zip(generated.into_iter().chain(REAL_FILES)) {
        let Some(topology) = fabric(name) else {
            eprintln!("{name} is left out: it is not in FABWATCH_DATA");
            continue;
        };
        for seed in 0..seeds {
            scores.add(&topology, REAL_FILES.contains(&name), first_seed + index * seeds + seed);
        }
        for miss in scores.misses.drain(..) {
            eprintln!("{name} seed {miss}");
        }
    }
    scores.print();
}

fn score(first_seed: u64, seeds: u64) {
    let mut scores: Vec<(&str, Score)> = Vec::new();
    let names = ["ib:144", "ib:648", "ib:900", "opa:192", "opa:1200"].into_iter().chain(REAL_FILES);
    for (name, first) in names.zip((0..).map(|index| first_seed + index * seeds)) {
        let Some(topology) = fabric(name) else {
            eprintln!("{name} is left out: it is not in FABWATCH_DATA");
            continue;
        };
        let mut score = Score::default();
        for seed in first..first + seeds {
            score.add(&topology, seed);
        }
        for miss in score.misses.iter() {
            eprintln!("{name} seed {miss}");
        }
        scores.push((name, score));
    }
    type Measure = (&'static str, fn(&Score) -> Share);
    let measures: [Measure; 10] = [
        ("Planted link faults found", |score| score.faults_found),
        ("Link findings true", |score| score.link_findings_true),
        ("Reboots told as one reboot", |score| score.reboots_told),
        ("Congestion roots named", |score| score.roots_named),
        ("Steady roots named", |score| score.steady_roots_named),
        ("Roots among the first findings", |score| score.roots_named_first),
        ("Roots among the first ports by wait", |score| score.roots_by_wait),
        ("Named roots with the right cause", |score| score.causes_right),
        ("Congestion findings true", |score| score.congestion_findings_true),
        ("Healthy fabrics without a finding", |score| score.healthy_without_finding),
    ];
    let names: Vec<&str> = scores.iter().map(|(name, _)| *name).collect();
    let scenarios: usize = scores.iter().map(|(_, score)| score.scenarios).sum();
    println!(
        "| {scenarios} scenarios | All | {} |\n|---|--:|{}",
        names.join(" | "),
        "--:|".repeat(names.len())
    );
    for (measure, get) in measures {
        let shares: Vec<Share> = scores.iter().map(|(_, score)| get(score)).collect();
        let (hits, all) =
            shares.iter().fold((0, 0), |(hits, all), share| (hits + share.0, all + share.1));
        let each: Vec<String> =
            shares.iter().map(|Share(hits, all)| format!("{hits}/{all}")).collect();
        println!(
            "| {measure} | {:.1}% ({hits}/{all}) | {} |",
            100.0 * hits as f64 / all as f64,
            each.join(" | ")
        );
    }
}

/// The median of several runs each, by the real clock, with agents that answer at once.
fn time() {
    let troubled = "fault = [
        { kind = 'flow', on = 'hosts', to = 'hosts', load = 0.5 },
        { kind = 'errors', on = 'hosts', share = 0.01, counter = 'rcv_errors', per_second = 1000 },
    ]";
    println!(
        "| Fabric | State | Findings | Of congestion | Sweep | Analysis | Ratio |\n|---|---|--:|--:|--:|--:|--:|"
    );
    for name in ["ib:648", "ib:11664", "ib:40000", "rail:4096", "opa:11664"] {
        for (state, scenario) in [("healthy", ""), ("troubled", troubled)] {
            let sim = Sim::new(fabric(name).unwrap(), &Scenario::parse(scenario).unwrap()).unwrap();
            let driver = Driver::new(Port::new(sim, Config::default()), Arc::default()).unwrap();
            let options = Options { interval: Duration::from_millis(100), ..Options::default() };
            let mut monitor = Monitor::start(driver, options).unwrap();
            for _ in 0..2 {
                drop(monitor.next_snapshot().unwrap());
            }
            let (mut sweeps, mut analyses, mut findings) = (Vec::new(), Vec::new(), Vec::new());
            for _ in 0..RUNS {
                let snapshot = monitor.next_snapshot().unwrap();
                let start = Instant::now();
                let report = fabwatch_health::check(&snapshot);
                analyses.push(start.elapsed());
                sweeps.push(snapshot.stats.duration);
                findings = report.findings;
            }
            let [sweep, analysis] = [sweeps, analyses]
                .map(|mut times| times.select_nth_unstable(RUNS / 2).1.as_secs_f64() * 1e3);
            let congestion =
                findings.iter().filter(|finding| finding.kind == FindingKind::Congestion).count();
            println!(
                "| `{name}` | {state} | {} | {congestion} | {sweep:.1} ms | {analysis:.1} ms | {:.2} |",
                findings.len(),
                analysis / sweep
            );
        }
    }
}
