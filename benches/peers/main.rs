//! fabwatch beside its peers, in one run: `cargo bench --bench peers [-- SECTION…]`.
//!
//! It prints a table of docs/performance.md. The contenders take turns, and each ratio is taken
//! within a round, since a shared machine's speed drifts.

mod bare;
#[path = "../../tests/interop/ibsim.rs"]
mod ibsim;
mod measure;
mod perfmgr;
mod routes;
mod spread;

use std::cell::LazyCell;
use std::process::Command;

use ibsim::{FABWATCH, Ibsim};
use measure::{Cost, cost};
use perfmgr::PerfMgr;
use spread::Spread;

const ROUNDS: usize = 5;
/// A repeated sweep's cost is that of a run with this many more sweeps, less that of a run with one.
const REPEATS: usize = 6;
const LARGE: usize = 5832;

/// What infiniband_exporter runs in a scrape: one discovery, then one perfquery for each node of
/// the kinds in `$1`. The shell stands in for its Go, and parses nothing of perfquery's output.
const EXPORTER: &str = r#"ibnetdiscover --ports |
    awk -v kinds="^($1)\$" '$1 ~ kinds && $7 == "-" { ports[$4] = ports[$4] (ports[$4] ? "," : "") $3 }
        END { for (guid in ports) print guid, ports[guid] }' |
    while read -r guid ports; do perfquery -l -x -G "$guid" "$ports" || exit; done"#;

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [mode, count] = &arguments[..]
        && mode == "bare-loop"
    {
        return bare::sweep(LARGE, count.parse().unwrap());
    }
    let large = LazyCell::new(|| Ibsim::fat_tree(&[], LARGE));
    let sections: [(&str, &dyn Fn()); 6] = [
        ("sweep", &|| repeated_sweep(&large)),
        ("topology", &|| topology(&large)),
        ("perfmgr", &|| beside_perfmgr(&large)),
        ("exporter", &exporter),
        ("scale", &scale),
        ("routes", &routes::run),
    ];
    println!(
        "| Work | Beside | Measure | fabwatch | Peer | Ratio | Target |\n|---|---|---|--:|--:|--:|---|"
    );
    for (_, run) in sections
        .iter()
        .filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|wanted| wanted == name))
    {
        run();
    }
}

fn rounds<T>(round: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(round).take(ROUNDS).collect()
}

enum Target {
    AtMost(f64),
    TimesFaster(f64),
    None,
}

/// `pairs` are ours and the peer's, by round.
fn compare(
    labels: [&str; 3],
    unit: &str,
    pairs: impl Iterator<Item = (f64, f64)> + Clone,
    target: Target,
) {
    let [ours, theirs] = [
        Spread::from_iter(pairs.clone().map(|pair| pair.0)),
        pairs.clone().map(|pair| pair.1).collect(),
    ]
    .map(Spread::median);
    let (ratio, inverse): (Spread, Spread) = (
        pairs.clone().map(|(ours, theirs)| ours / theirs).collect(),
        pairs.map(|(ours, theirs)| theirs / ours).collect(),
    );
    let (ratio, target) = match target {
        Target::AtMost(most) => {
            (ratio.to_string(), format!("at most {most}x: {}", verdict(ratio.median() <= most)))
        }
        Target::TimesFaster(least) => (
            format!("{inverse} faster"),
            format!("{least}x faster: {}", verdict(inverse.median() >= least)),
        ),
        Target::None => (format!("{inverse} faster"), String::new()),
    };
    let digits = if unit.is_empty() { 0 } else { 3 };
    println!(
        "| {} | {ours:.digits$}{unit} | {theirs:.digits$}{unit} | {ratio} | {target} |",
        labels.join(" | ")
    );
}

fn memory(work: &str, costs: impl Iterator<Item = Cost>, most: f64) {
    let peak = costs.map(|cost| cost.mib).fold(0.0, f64::max);
    println!(
        "| {work} | | peak memory | {peak:.1} MiB | | | at most {most} MiB: {} |",
        verdict(peak <= most)
    );
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn sweep_arguments(count: &str) -> [&str; 7] {
    ["sweep", "--format", "json", "--interval", "0", "--count", count]
}

fn per_repeat(repeats: usize, run: impl Fn(&str) -> Command) -> Cost {
    let once = cost(&mut run("1"));
    cost(&mut run(&(1 + repeats).to_string())).per_repeat(once, repeats)
}

fn our_repeated_sweep(fabric: &Ibsim) -> Cost {
    per_repeat(REPEATS, |count| {
        fabric.command(&[&[FABWATCH][..], &sweep_arguments(count)].concat())
    })
}

/// How many MADs have left the local port, by ibsim's own count.
fn mads_sent(fabric: &Ibsim) -> u64 {
    let printed = fabric.run(&["perfquery", "-x", "1", "1"]);
    printed
        .lines()
        .find_map(|line| line.strip_prefix("PortXmitPkts:")?.trim_start_matches('.').parse().ok())
        .unwrap()
}

fn repeated_sweep(fabric: &Ibsim) {
    let this_program = std::env::current_exe().unwrap().display().to_string();
    let results = rounds(|| {
        (
            our_repeated_sweep(fabric),
            per_repeat(REPEATS, |count| fabric.command(&[&this_program, "bare-loop", count])),
        )
    });
    let (work, peer) = ("repeated sweep, 5,832 hosts in ibsim", "bare loop");
    compare(
        [work, peer, "wall"],
        " s",
        results.iter().map(|(ours, bare)| (ours.wall, bare.wall)),
        Target::AtMost(1.1),
    );
    compare(
        [work, peer, "CPU"],
        " s",
        results.iter().map(|(ours, bare)| (ours.cpu, bare.cpu)),
        Target::AtMost(1.25),
    );
    memory(work, results.iter().map(|(ours, _)| *ours), 48.0);
}

fn beside_perfmgr(fabric: &Ibsim) {
    let tree = fabwatch_sim::fat_tree(LARGE).unwrap();
    let manager = PerfMgr::start(fabric, 2 * tree.port_slots() as u64);
    let results = rounds(|| {
        let theirs = manager.cpu_of_next_sweep();
        (manager.while_stopped(|| our_repeated_sweep(fabric)).cpu, theirs)
    });
    compare(
        ["repeated sweep, 5,832 hosts in ibsim", "OpenSM's PerfMgr", "CPU"],
        " s",
        results.into_iter(),
        Target::AtMost(1.0),
    );
}

fn topology(fabric: &Ibsim) {
    let run = |arguments: &[&str]| {
        let before = mads_sent(fabric);
        (cost(&mut fabric.command(arguments)), (mads_sent(fabric) - before) as f64)
    };
    let results = rounds(|| [run(&[FABWATCH, "topology"]), run(&["ibnetdiscover"])]);
    let (work, peer) = ("`topology`, 5,832 hosts in ibsim", "`ibnetdiscover`");
    compare(
        [work, peer, "MADs"],
        "",
        results.iter().map(|[ours, theirs]| (ours.1, theirs.1)),
        Target::AtMost(1.0),
    );
    compare(
        [work, peer, "wall"],
        " s",
        results.iter().map(|[ours, theirs]| (ours.0.wall, theirs.0.wall)),
        Target::AtMost(1.0),
    );
    compare(
        [work, peer, "CPU"],
        " s",
        results.iter().map(|[ours, theirs]| (ours.0.cpu, theirs.0.cpu)),
        Target::AtMost(0.7),
    );
}

fn exporter() {
    // perfquery asks the subnet manager for the LID of each GUID.
    let fabric = Ibsim::fat_tree(&["--keep-sm"], 648);
    // Only the two tools get ibsim's library: it would slow the shell and awk for nothing.
    let script = format!(
        "library=$(ibsim-run printenv LD_PRELOAD)\n{}",
        EXPORTER
            .replace("ibnetdiscover", "LD_PRELOAD=$library ibnetdiscover")
            .replace("perfquery", "LD_PRELOAD=$library perfquery")
    );
    let scrape = |kinds| {
        cost(fabric.host_command("bash").args(["-o", "pipefail", "-c", &script, "exporter", kinds]))
            .wall
    };
    let results = rounds(|| {
        (
            cost(&mut fabric.command(&[&[FABWATCH][..], &sweep_arguments("1")].concat())).wall,
            scrape("SW|CA"),
            scrape("SW"),
        )
    });
    let work = "`sweep` with discovery, 648 hosts in ibsim";
    compare(
        [work, "infiniband_exporter's commands, with hosts", "wall"],
        " s",
        results.iter().map(|round| (round.0, round.1)),
        Target::TimesFaster(20.0),
    );
    compare(
        [work, "the same, switches only", "wall"],
        " s",
        results.iter().map(|round| (round.0, round.2)),
        Target::None,
    );
}

fn scale() {
    let ports = |hosts| 2.0 * fabwatch_sim::fat_tree(hosts).unwrap().link_count() as f64;
    // Counted in advance: a child's peak memory starts from this program's.
    let sizes = [(40_000, ports(40_000), 3), (648, ports(648), 100)];
    let results = rounds(|| {
        sizes.map(|(hosts, ports, repeats)| {
            let sweeps = |count: &str| {
                let mut command = Command::new(FABWATCH);
                command.args(sweep_arguments(count)).args(["--sim", &format!("ib:{hosts}")]);
                command
            };
            let (first, repeated) = (cost(&mut sweeps("1")), per_repeat(repeats, sweeps));
            (first.wall / ports * 1e6, repeated.wall / ports * 1e6, repeated)
        })
    });
    let (work, peer) = ("`sweep --sim ib:40000`", "`--sim ib:648`");
    compare(
        [work, peer, "time per port, with discovery"],
        " µs",
        results.iter().map(|[large, small]| (large.0, small.0)),
        Target::AtMost(1.5),
    );
    compare(
        [work, peer, "time per port, repeated"],
        " µs",
        results.iter().map(|[large, small]| (large.1, small.1)),
        Target::AtMost(1.5),
    );
    memory(work, results.iter().map(|[large, _]| large.2), 400.0);
}
