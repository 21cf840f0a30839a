//! How long a sweep of 11,664 hosts takes in virtual time, against what is possible.

use fabwatch_model::Measurements;
use fabwatch_sweep::{Depth, Survey};
use std::time::Duration;

use fabwatch_health::Policy;
use fabwatch_mad::wire::ib::perf::{PerfMad, PortCounters};
use fabwatch_mad::{Config, Request, Transport};
use fabwatch_model::{Check, Counter, CounterSet, PortStatus, Snapshot, Verdict};

use crate::bench::*;

const LATENCY: Duration = Duration::from_micros(200);
const BUDGET: Duration = Duration::from_millis(750);

/// A clean sweep's time, and then a sweep in which `fault` is new.
fn sweeps(fault: &str) -> (Duration, Snapshot) {
    let bench = Bench::fat_tree(11_664, &[]);
    let mut monitor = bench.monitor();
    let clean = after(&mut monitor, 2).stats.duration;
    bench.inject(&[&format!("{fault}, at = '5s'")]);
    (clean, after(&mut monitor, 1))
}

#[test]
fn a_clean_sweep_is_near_its_bound() {
    let stats = after(&mut Bench::fat_tree(11_664, &[]).monitor(), 2).stats;
    let mads =
        u32::try_from(stats.mads_in("port_counters") + stats.mads_in("port_counters_extended"))
            .unwrap();
    let bound = (LATENCY * mads / 128).max(LATENCY * 72);
    println!(
        "{mads} MADs in {:?}: {:.3} of the bound",
        stats.duration,
        stats.duration.div_duration_f64(bound)
    );
    assert!(mads == 139_968 && stats.duration <= bound.mul_f64(1.2));
}

#[test]
fn a_cold_check_asks_little_more_than_it_must_and_asks_it_during_the_watch() {
    let bench = Bench::fat_tree(11_664, &[]);
    let start = bench.sim.now();
    let mut monitor = bench.monitor_with(|options| {
        options.interval = Duration::from_secs(2);
        options.watches_at_once = true;
    });
    let policy = Policy { checks: Some(vec![Check::Counters, Check::Design]), ..Policy::default() };
    let (snapshot, assessment) = monitor.assess_once(&policy).unwrap();
    let (observed, took) = (bench.sim.observed(), bench.sim.now() - start);
    println!("a cold check: {} SMPs in {took:?}", observed.smps);
    assert_true_to(&bench, &snapshot.topology, "");
    assert_eq!((assessment.verdict, observed.peak_smps), (Verdict::Ok, 4));
    assert!(observed.smps <= 125_000 && took <= Duration::from_secs(7));
}

#[test]
fn a_steady_watcher_reads_the_narrow_counters_of_a_quarter_of_the_ports() {
    let bench = Bench::fat_tree(648, &[]);
    let mut monitor = bench.monitor();
    monitor.spare_narrow_counters();
    after(&mut monitor, 1);
    for _ in 0..8 {
        let snapshot = after(&mut monitor, 1);
        assert_eq!(snapshot.stats.mads_in("port_counters_extended"), 2592);
        assert!(snapshot.stats.mads_in("port_counters").abs_diff(648) < 30);
        for port in snapshot.topology.sorted_linked_ports() {
            let sample = snapshot.sample(port);
            assert_eq!(
                (sample.rate(Counter::SymbolErrors), sample.unread),
                (Some(0.0), CounterSet::NONE)
            );
            assert!((sample.seconds(Counter::SymbolErrors).unwrap() - 10.0).abs() < 0.1);
        }
    }
}

#[test]
fn errors_that_only_the_narrow_form_counts_are_all_found_and_it_is_then_always_read() {
    for at in [15, 25, 35, 45] {
        let bench = Bench::fat_tree(
            36,
            &[
                "kind = 'agent', counters = 'wide_without_symbols', on = 'leaf002'",
                &format!(
                    "kind = 'count', counter = 'symbol_errors', add = 7, on = 'leaf002:3', at = {at}"
                ),
                "kind = 'count', counter = 'symbol_errors', add = 5, on = 'leaf002:4', at = 105",
            ],
        );
        let mut monitor = bench.monitor();
        monitor.spare_narrow_counters();
        let sweeps = Vec::from_iter((0..12).map(|_| after(&mut monitor, 1)));
        let rises = |target| {
            let port = port(&sweeps[0].topology, target);
            Vec::from_iter(
                sweeps[1..].iter().map(|it| it.sample(port).rise(Counter::SymbolErrors).unwrap()),
            )
        };
        assert_eq!(rises("leaf002:3")[..at / 10 + 4].iter().sum::<u64>(), 7);
        assert_eq!(rises("leaf002:3").iter().sum::<u64>(), 7);
        assert_eq!(rises("leaf002:4"), [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5]);
    }
}

#[test]
fn one_percent_loss_costs_less_than_three_clean_sweeps() {
    let (clean, lossy) = sweeps("kind = 'loss', probability = 0.01");
    println!(
        "{:?}: {:.3} of the clean time",
        lossy.stats.duration,
        lossy.stats.duration.div_duration_f64(clean)
    );
    assert!(lossy.stats.retries() > 1000 && lossy.stats.duration <= 3 * clean);
    assert_eq!(unread(&lossy), []);
}

#[test]
fn one_percent_of_nodes_silent_does_not_hold_up_the_rest() {
    let (clean, snapshot) = sweeps("kind = 'silent', share = 0.01");
    let (read, silent): (Vec<_>, Vec<_>) = snapshot
        .topology
        .sorted_linked_ports()
        .into_iter()
        .partition(|port| snapshot.status(*port) == PortStatus::Ok);
    let mut silent_nodes: Vec<_> =
        silent.iter().map(|port| snapshot.topology.port(*port).node).collect();
    silent_nodes.dedup();
    assert_eq!(silent_nodes.len(), 133);

    let last_read = read.iter().map(|port| snapshot.sample(*port).at.elapsed()).max().unwrap()
        - snapshot.elapsed
        + LATENCY;
    println!(
        "the rest in {last_read:?}: {:.3} of the clean time; the end at {:?}",
        last_read.div_duration_f64(clean),
        snapshot.stats.duration
    );
    assert!(last_read <= clean.mul_f64(1.2));
    assert!((BUDGET..=last_read + BUDGET).contains(&snapshot.stats.duration));
}

/// With a full window the engine pauses before it waits, and a pause does not move virtual time.
#[test]
fn a_deadline_that_falls_inside_a_pause_is_reached() {
    let bench = Bench::new(fabwatch_sim::fat_tree(648).unwrap(), "latency = '2ms'", &[]);
    let (driver, truth) = (bench.driver(Config::default()), bench.sim.topology());
    let lids = truth.agents().filter_map(|agent| truth.lid_of(agent));
    let requests = lids.map(|lid| Request::ib_perf(lid, PerfMad::get::<PortCounters>(1)));
    let results = driver.port.batch_within(requests, Duration::from_micros(2050)).unwrap();
    assert_eq!(results.iter().filter(|result| result.is_ok()).count(), 128);
}

#[test]
fn the_error_rates_of_a_gpu_cluster_are_read_near_their_bound() {
    let (latency, bench) = (
        Duration::from_millis(1),
        Bench::new(fabwatch_sim::rail_tree(1024).unwrap(), "latency = '1ms'", &[]),
    );
    let (topology, driver) =
        (std::sync::Arc::clone(bench.monitor().topology()), bench.driver(Config::default()));
    let (mut reader, mut known) =
        (fabwatch_sweep::RegisterReader::default(), Measurements::default());
    let mut read = |depth| {
        let ports = Vec::from_iter(topology.ports().map(|(port, _)| (port, depth)));
        let (began, before, earlier) =
            (driver.elapsed(), bench.sim.observed().other_mads, known.clone());
        let survey = Survey {
            topology: &topology,
            ports: &ports,
            wants_ports: true,
            wants_chassis: false,
            began,
            deadline: Duration::MAX,
            epoch: Default::default(),
        };
        reader
            .read(&driver, &survey, &earlier, |port, measured| known.set(port, measured))
            .unwrap();
        (driver.elapsed() - began, u32::try_from(bench.sim.observed().other_mads - before).unwrap())
    };
    read(Depth::Usual);
    let (took, mads) = read(Depth::Errors);
    let bound = (latency * mads / 128).max(latency * 64);
    println!("{mads} MADs in {took:?}: {:.3} of the bound", took.div_duration_f64(bound));
    assert!(mads == 49_152 && took <= bound.mul_f64(1.2));
}
