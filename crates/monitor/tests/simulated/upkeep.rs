//! Repeated sweeps on a fabric that changes.

use fabwatch_model::Counter::*;
use fabwatch_model::{Lid, PortStatus, Snapshot};
use fabwatch_sweep::TOPOLOGY_CHECKS;

use crate::bench::*;
use crate::discovery::tangle;

fn kinds(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.changes.iter().map(|change| change.kind()).collect()
}

#[test]
fn keeping_the_topology_costs_at_most_a_tenth_more() {
    for hosts in [36, 100, 648, 2000] {
        let mut monitor = Bench::fat_tree(hosts, &[]).monitor();
        after(&mut monitor, 2);
        let mut most: f64 = 0.0;
        for _ in 0..if hosts > 1000 { 13 } else { 61 } {
            let snapshot = after(&mut monitor, 1);
            let checks = snapshot.stats.mads_in(TOPOLOGY_CHECKS);
            most = most.max(checks as f64 / (snapshot.stats.mads_sent() - checks) as f64);
            assert!(snapshot.changes.is_empty() && checks > 0);
        }
        println!("{hosts} hosts: at most {:.1}% more", 100.0 * most);
        assert!(most <= 0.1, "{hosts} hosts: {most}");
    }
}

#[test]
fn a_link_that_goes_down_is_noticed_within_two_sweeps() {
    for target in ["cn00030", "leaf001:19", "leaf007:25", "spine002", "leaf003"] {
        let bench = Bench::fat_tree(648, &[]);
        let mut monitor = bench.monitor();
        after(&mut monitor, 1);
        bench.inject(&[&format!("kind = 'link_down', on = '{target}', at = '5s'")]);
        let snapshot = after(&mut monitor, 2);
        assert_true_to(&bench, &snapshot.topology, target);
        assert!(
            !snapshot.changes.is_empty()
                && kinds(&snapshot).iter().all(|kind| *kind == "link_removed")
        );
        assert_eq!(unread(&snapshot), []);
        assert!(snapshot.stats.mads_in(TOPOLOGY_CHECKS) < 1000, "{target}: {:?}", snapshot.stats);
    }
}

#[test]
fn a_link_that_goes_down_is_noticed_even_if_no_counter_says_so() {
    for target in ["leaf001:19", "leaf020:33"] {
        let bench = Bench::fat_tree(
            648,
            &[
                "kind = 'agent', counters = 'wide_traffic'",
                "kind = 'count', counter = 'link_downed', add = 255",
            ],
        );
        let mut monitor = bench.monitor();
        after(&mut monitor, 1);
        bench.inject(&[&format!("kind = 'link_down', on = '{target}', at = '5s'")]);
        let snapshot = after(&mut monitor, 2);
        assert_eq!(kinds(&snapshot), ["link_removed"]);
        assert_true_to(&bench, &snapshot.topology, target);
        assert!(snapshot.stats.timeouts() <= 12, "{:?}", snapshot.stats);
    }
}

#[test]
fn a_new_link_is_read_within_a_minute() {
    for target in ["cn00030", "leaf001:19", "spine002", "leaf003"] {
        for seconds in [1, 15, 29, 39] {
            let bench = Bench::fat_tree(
                72,
                &[&format!("kind = 'link_down', on = '{target}', for = {seconds}")],
            );
            let mut monitor = bench.monitor();
            let snapshot = after(&mut monitor, 1 + (seconds + 59) / 10);
            assert!(snapshot.elapsed.as_secs() < seconds as u64 + 60);
            assert_true_to(&bench, &snapshot.topology, target);
            assert_eq!(unread(&snapshot), []);
        }
    }
}

#[test]
fn a_moved_lid_is_followed_within_two_sweeps() {
    for target in ["cn00007", "leaf002"] {
        let bench = Bench::fat_tree(36, &[]);
        let mut monitor = bench.monitor();
        after(&mut monitor, 1);
        bench.inject(&[&format!("kind = 'lid_change', on = '{target}', lid = 900, at = '5s'")]);
        let snapshot = after(&mut monitor, 2);
        let id = port(&snapshot.topology, target);
        assert_eq!(
            (kinds(&snapshot), snapshot.topology.lid_of(id), unread(&snapshot)),
            (vec!["lid_changed"], Some(Lid(900)), vec![])
        );
        assert!(
            (19.9..20.1).contains(&snapshot.sample(id).seconds(XmitData).unwrap()),
            "the rate spans the gap"
        );
    }
}

#[test]
fn swapped_lids_never_give_one_hosts_counters_to_the_other() {
    let bench = Bench::fat_tree(
        36,
        &["kind = 'count', on = 'cn00007', counter = 'symbol_errors', add = 500"],
    );
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    bench.inject(&[
        "kind = 'lid_change', on = 'cn00007', lid = 8, at = '5s'",
        "kind = 'lid_change', on = 'cn00008', lid = 7, at = '5s'",
    ]);
    let withheld = ["cn00007", "cn00008"]
        .map(|host| (format!("{host} mlx5_0 port 1"), PortStatus::Unverified));
    assert_eq!(unread(&after(&mut monitor, 1)), withheld);

    let snapshot = after(&mut monitor, 1);
    for (host, lid, errors) in [("cn00007", 8, 500), ("cn00008", 7, 0)] {
        let id = port(&snapshot.topology, host);
        let sample = snapshot.sample(id);
        assert_eq!(
            (snapshot.topology.lid_of(id), sample.value(SymbolErrors), sample.rate(SymbolErrors)),
            (Some(Lid(lid)), Some(errors), Some(0.0))
        );
    }
}

#[test]
fn swapped_lids_whose_counters_are_equal_are_found_by_the_rota() {
    let bench = Bench::new(fabwatch_sim::fat_tree(36).unwrap(), "load = 0", &[]);
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    bench.inject(&[
        "kind = 'lid_change', on = 'cn00007', lid = 8",
        "kind = 'lid_change', on = 'cn00008', lid = 7",
    ]);
    assert_true_to(&bench, &after(&mut monitor, 13).topology, "");
}

#[test]
fn a_rebooted_host_is_asked_again_what_it_offers_and_what_it_is_called() {
    let bench = Bench::fat_tree(
        36,
        &["kind = 'agent', on = 'cn00007', counters = 'wide_traffic', for = '5s'"],
    );
    let mut monitor = bench.monitor();
    let id = port(monitor.topology(), "cn00007");
    assert_eq!(after(&mut monitor, 1).sample(id).value(Qp1Dropped), None);
    bench.inject(&[
        "kind = 'reboot', on = 'cn00007', at = '5s'",
        "kind = 'describe', on = 'cn00007', text = 'renamed', at = '5s'",
    ]);
    assert!(after(&mut monitor, 1).sample(id).has_restarted());
    let snapshot = after(&mut monitor, 1);
    assert_eq!(
        (snapshot.sample(id).value(Qp1Dropped), snapshot.topology.node_of(id).name()),
        (Some(0), Some("renamed"))
    );
}

#[test]
fn a_link_that_comes_back_narrower_gets_its_new_rate() {
    let bench = Bench::fat_tree(36, &["kind = 'degrade', on = 'leaf002:20', width = 2, at = '5s'"]);
    let snapshot = after(&mut bench.monitor(), 3);
    assert_eq!(kinds(&snapshot), ["link_rate_changed"]);
    assert_true_to(&bench, &snapshot.topology, "");
}

#[test]
fn swapped_cables_are_followed() {
    for [a, b, a_far, b_far] in [
        ["leaf001:19", "leaf001:36", "spine001:1", "spine002:9"],
        ["leaf001:5", "leaf003:6", "cn00005:1", "cn00042:1"],
    ] {
        let bench = Bench::fat_tree(
            72,
            &[
                &format!("kind = 'plug', on = '{a}', to = '{b_far}', at = '5s'"),
                &format!("kind = 'plug', on = '{b}', to = '{a_far}', at = '5s'"),
            ],
        );
        let snapshot = after(&mut bench.monitor(), 3);
        assert_true_to(&bench, &snapshot.topology, a);
        assert_eq!(
            (snapshot.changes.len(), snapshot.topology.node_slots(), unread(&snapshot)),
            (4, 78, vec![])
        );
    }
}

#[test]
fn a_manager_that_arrives_late_and_a_local_link_that_returns_bring_everything() {
    for fault in [
        "kind = 'no_manager', never_configured = true, for = '15s'",
        "kind = 'link_down', on = 'cn00001', at = '5s', for = '20s'",
    ] {
        let bench = Bench::fat_tree(36, &[fault]);
        let snapshot = after(&mut bench.monitor(), 5);
        assert_true_to(&bench, &snapshot.topology, fault);
        assert_eq!(unread(&snapshot), []);
    }
}

#[test]
fn silent_nodes_keep_the_schedule_and_are_read_when_they_return() {
    let bench = Bench::fat_tree(648, &["kind = 'silent', on = 'cn00100', for = '100s'"]);
    let mut monitor = bench.monitor();
    let start = after(&mut monitor, 1).elapsed;
    bench.inject(&["kind = 'silent', share = 0.1, at = '5s', for = '90s'"]);
    let snapshot = after(&mut monitor, 9);
    assert!((snapshot.elapsed - start).as_secs_f64() < 90.1, "{:?}", snapshot.elapsed - start);
    assert!(unread(&snapshot).len() >= 70);

    let snapshot = after(&mut monitor, 7);
    assert_true_to(&bench, &snapshot.topology, "");
    assert!(
        unread(&snapshot).is_empty() && snapshot.topology.nodes().all(|(_, node)| !node.silent)
    );
}

#[test]
fn any_tangle_is_followed_through_random_changes() {
    // In 6036 a route goes astray by a cable that has been moved. In 7808 a host gives its place to
    // one with fewer ports while their switch is silent.
    for seed in seeds(150).chain([6036, 7808]) {
        let (bench, mut random) =
            (Bench::new(tangle(seed), "latency = '50us'", &[]), fastrand::Rng::with_seed(seed));
        let truth = bench.sim.topology();
        let ports: Vec<String> = truth
            .ports()
            .filter(|(_, port)| port.number > 0)
            .map(|(id, port)| format!("{}:{}", truth.node_of(id).label(), port.number))
            .collect();
        let mut monitor = bench.monitor();
        after(&mut monitor, 1);
        for lid in 500..504 {
            let [on, to] = [(); 2].map(|()| &ports[random.usize(..ports.len())]);
            let fault = match random.u8(..6) {
                0 => "kind = 'link_down'".to_owned(),
                1 => format!("kind = 'link_down', for = {}", random.u8(1..20)),
                2 => "kind = 'reboot'".to_owned(),
                3 => format!("kind = 'lid_change', lid = {lid}"),
                4 => format!("kind = 'silent', for = {}", random.u8(1..20)),
                _ => format!("kind = 'plug', to = '{to}'"),
            };
            bench.inject(&[&format!("{fault}, on = '{on}', at = {}", random.u8(..20))]);
        }
        let snapshot = after(&mut monitor, 16);
        assert_true_to(&bench, &snapshot.topology, &format!("seed {seed}"));
        assert_eq!(bench.sim.observed().sets, 0);
    }
}
