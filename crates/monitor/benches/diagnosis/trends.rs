//! Links that worsen steadily, among healthy ones with the tails of a real fabric.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Policy, Tracker};
use fabwatch_mad::{Config, Port};
use fabwatch_model::{Check, Gauge, PortId, PortKey};
use fabwatch_monitor::{Monitor, Options, Watcher};
use fabwatch_sim::{Scenario, Sim, rail_tree};
use fabwatch_sweep::Driver;

const HOSTS: usize = 960;
const WORSENING: usize = 200;
const INTERVAL: Duration = Duration::from_secs(1800);
const ROUNDS: usize = 144;
/// Of 30,458 real ports, 1% had a raw rate over 1e-7, 19 one over 1e-5, and 59 an effective rate
/// over the limit of 1e-13. Each is a number of ports, and the powers of ten between which they lie.
const RAW_TAILS: [(usize, [f64; 2]); 2] = [(285, [-7.0, -5.0]), (19, [-5.0, -4.4])];
const OVER_THE_LIMIT: (usize, [f64; 2]) = (59, [-12.9, -11.0]);

pub fn run(seed: u64) {
    let (topology, mut random) = (rail_tree(HOSTS).unwrap(), fastrand::Rng::with_seed(seed));
    let mut links = topology.sorted_links();
    links.retain(|(port, _)| !topology.is_inner_link(*port));
    let link_count = links.len();
    random.shuffle(&mut links);
    let mut ends =
        links.into_iter().map(|(a, b)| topology.key_of(if a.0 % 2 == 0 { a } else { b }));
    let mut between = |[low, high]: [f64; 2]| 10_f64.powf(low + (high - low) * random.f64());
    let (mut faults, mut worsening, mut over) = (String::new(), BTreeSet::new(), BTreeSet::new());
    let mut plant = |port: PortKey, keys: String| {
        faults += &format!("{{ kind = 'bit_errors', on = '{port}', {keys} }},")
    };
    for port in ends.by_ref().take(WORSENING) {
        let minutes = between([2.0, 2.6]);
        plant(port, format!("raw = {:e}, doubling = '{minutes:.0}m'", between([-8.5, -7.0])));
        worsening.insert(port);
    }
    for (count, powers) in RAW_TAILS {
        for port in ends.by_ref().take(count) {
            plant(port, format!("raw = {:e}, effective = 4e-16", between(powers)));
        }
    }
    for port in ends.take(OVER_THE_LIMIT.0) {
        plant(port, format!("raw = 1e-8, effective = {:e}", between(OVER_THE_LIMIT.1)));
        over.insert(port);
    }

    let scenario =
        Scenario::parse(&format!("clock = 'virtual'\nseed = {seed}\nfault = [{faults}]")).unwrap();
    let sim = Sim::new(topology, &scenario).unwrap();
    let driver = Driver::new(Port::new(sim, Config::default()), Arc::default()).unwrap();
    let virtual_start = Some(jiff::Timestamp::now());
    let options = Options {
        interval: INTERVAL,
        gauge_interval: Some(INTERVAL),
        virtual_start,
        ..Options::default()
    };
    let policy = Arc::new(Policy { checks: Some(vec![Check::Physical]), ..Policy::default() });
    let mut tracker = Tracker::default();
    let mut watcher = Watcher::new(Monitor::start(driver, options).unwrap(), &mut tracker);
    // For each port that was named: whether that was before its first symbol error, and by its trend.
    let mut named: BTreeMap<PortKey, (bool, bool)> = BTreeMap::new();
    for _ in 0..ROUNDS {
        let round = watcher.next_round(&mut tracker, || Arc::clone(&policy)).unwrap();
        for finding in &round.status.findings {
            named.entry(finding.ports[0].key()).or_insert_with(|| {
                let port: PortId =
                    round.snapshot.topology.find_port(finding.ports[0].key()).unwrap();
                let measured = round.snapshot.gauges(port);
                (measured.get(Gauge::SymbolErrors) == Some(0.0), measured.has(Gauge::BerDoubling))
            });
        }
    }
    let count = |is_so: fn(&(bool, bool)) -> bool| {
        worsening.iter().filter_map(|it| named.get(it)).filter(|it| is_so(it)).count()
    };
    let false_ones =
        named.keys().filter(|it| !worsening.contains(it) && !over.contains(it)).count();
    println!("| Among {link_count} links | Result |\n|---|--:|");
    println!(
        "| worsening links named before their first symbol error | {} of {WORSENING} |",
        count(|it| it.0)
    );
    println!("| those of them with their trend | {} |", count(|it| it.0 && it.1));
    println!(
        "| steady links over the limit that were named | {} of {} |",
        over.iter().filter(|it| named.contains_key(it)).count(),
        over.len()
    );
    println!(
        "| other links named | {false_ones}, or {:.2} in 1,000 |",
        1e3 * false_ones as f64 / link_count as f64
    );
}
