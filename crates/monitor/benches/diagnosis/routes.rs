//! Whether the audit of routes costs the same for each entry, whatever the fabric's size.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_health::{Policy, route_doubts};
use fabwatch_mad::{Config, Port};
use fabwatch_model::Check;
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;

const RUNS: usize = 5;

pub fn run() {
    println!("| Hosts | Switches | Audit | For a switch and a destination |\n|--:|--:|--:|--:|");
    for hosts in [5832, 40_000] {
        let policy = || Policy { checks: Some(vec![Check::Routes]), ..Policy::default() };
        let sim =
            Sim::new(fat_tree(hosts).unwrap(), &Scenario::parse("clock = 'virtual'").unwrap())
                .unwrap();
        let driver = Driver::new(Port::new(sim, Config::default()), Arc::default()).unwrap();
        let mut monitor = Monitor::start(driver, Options::default()).unwrap();
        monitor.read_ahead(&policy()).unwrap();
        let (topology, routes) = (monitor.topology(), &monitor.inspection().routes);
        let mut times: [Duration; RUNS] = std::array::from_fn(|_| {
            let start = Instant::now();
            assert!(routes.is_whole && route_doubts(topology, routes, &policy()).blocks.is_empty());
            start.elapsed()
        });
        times.sort();
        let (switches, seconds) = (topology.census().switches, times[RUNS / 2].as_secs_f64());
        println!(
            "| {hosts} | {switches} | {:.0} ms | {:.1} ns |",
            seconds * 1e3,
            seconds * 1e9 / (switches * hosts) as f64
        );
    }
}
