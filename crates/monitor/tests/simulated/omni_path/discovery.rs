use fabwatch_model::{ActiveLanes, Lid, Technology};
use fabwatch_sweep::{Explorer, PortDetail, SweepError};

use super::*;

fn discover(bench: &Bench) -> Result<Explorer, SweepError> {
    Explorer::discover(&bench.driver(Config::default()), PortDetail::OneEnd, <_>::default())
}

#[test]
fn fat_trees_are_found_with_seven_ports_to_an_smp_and_no_probe_between_known_switches() {
    for hosts in [2, 72, 1152] {
        let bench = Bench::new(opa_fat_tree(hosts).unwrap(), "", &[]);
        let explorer = discover(&bench).unwrap();
        assert_true_to(&bench, explorer.topology(), "");
        assert_eq!(explorer.topology().technology, Technology::OmniPath);
        let observed = bench.sim.observed();
        // Three for each host, and far fewer than one for each port of a switch.
        assert!(hosts < 1152 || observed.smps <= 3 * 1152 + 16 * 72, "{observed:?}");
        assert_eq!((observed.performance_mads, observed.sets), (0, 0));
    }
}

#[test]
fn discovery_is_true_whatever_happens_to_the_replies() {
    for seed in seeds(2) {
        for kind in ["loss", "duplicate", "reorder", "truncate", "wrong_reply", "busy"] {
            let fault = format!("kind = '{kind}', probability = 0.1");
            let bench = Bench::new(
                opa_fat_tree(72).unwrap(),
                &format!("seed = {seed}\nlatency = '200us'"),
                &[&fault],
            );
            assert_true_to(&bench, discover(&bench).unwrap().topology(), &format!("{kind} {seed}"));
        }
    }
}

#[test]
fn two_switches_or_hosts_with_one_guid_are_told_apart() {
    for (twin, original) in [
        ("leaf003", "leaf002"),
        ("spine002", "spine001"),
        ("leaf002", "spine001"),
        ("cn00030", "cn00007"),
    ] {
        let bench =
            fabric(&[&format!("kind = 'duplicate_guid', on = '{twin}', of = '{original}'")]);
        assert_true_to(&bench, discover(&bench).unwrap().topology(), twin);
    }
}

#[test]
fn a_fabric_without_a_manager_is_found() {
    let bench = fabric(&["kind = 'no_manager', never_configured = true"]);
    assert_true_to(&bench, discover(&bench).unwrap().topology(), "");
}

#[test]
fn lanes_are_known_in_each_direction() {
    let explorer =
        discover(&fabric(&["kind = 'lost_lanes', on = 'leaf002:30', xmit = 1, rcv = 2"])).unwrap();
    let (topology, near) = (explorer.topology(), port(explorer.topology(), "leaf002:30"));
    let far = topology.port(near).peer.unwrap();
    assert_eq!(
        [near, far].map(|end| topology.port(end).lanes),
        [(3, 2), (2, 3)].map(|(xmit, rcv)| Some(ActiveLanes { xmit, rcv }))
    );
    assert_eq!(
        [topology.xmit_rate(near), topology.usable_rate(near), topology.link_rate(near)]
            .map(|rate| rate.unwrap().gbps()),
        [75.0, 50.0, 100.0]
    );
}

#[test]
fn lids_beyond_16_bits_are_found_and_read() {
    // The first range holds 0xFFFF, which in 16 bits means a directed route.
    for first in [0xFFF0, 0x12_3400] {
        let bench = Bench::new(opa_fat_tree(72).unwrap(), &format!("first_lid = {first}"), &[]);
        add(&bench, "cn00030", Counter::RcvErrors, 9);
        let mut monitor = bench.monitor();
        let snapshot = after(&mut monitor, 25);
        assert!(snapshot.topology.lid_of(port(&snapshot.topology, "cn00030")) > Some(Lid(0xFFFF)));
        assert_true_to(&bench, &snapshot.topology, "");
        assert_errors_are_true(&bench, &snapshot);
    }
}

#[test]
fn a_host_that_may_not_manage_is_told_before_anything_leaves_it() {
    let bench = fabric(&["kind = 'not_allowed'"]);
    let driver = bench.driver(Config::default());
    let error = Explorer::discover(&driver, PortDetail::OneEnd, <_>::default()).unwrap_err();
    assert!(matches!(error, SweepError::NotAllowedToManage), "{error}");
    assert!(bench.sim.observed().smps <= 2 && driver.elapsed() < Duration::from_millis(5));
}

#[test]
fn changes_are_in_the_topology_within_two_sweeps() {
    for fault in [
        "kind = 'link_down', on = 'leaf002:30'",
        "kind = 'link_down', on = 'cn00030'",
        "kind = 'link_down', on = 'spine001'",
        "kind = 'link_down', on = 'leaf003'",
        "kind = 'lid_change', on = 'cn00030', lid = 4000",
        "kind = 'lid_change', on = 'leaf002', lid = 4000",
        "kind = 'degrade', on = 'leaf002:30', width = 2",
    ] {
        let bench = fabric(&[]);
        let mut monitor = bench.monitor();
        after(&mut monitor, 1);
        bench.inject(&[&format!("{fault}, for = '25s'")]);
        for context in ["begun", "over"] {
            let snapshot = after(&mut monitor, 2);
            assert_true_to(&bench, &snapshot.topology, &format!("{fault}: {context}"));
            assert_eq!(unread(&snapshot), [], "{fault}: {context}");
            after(&mut monitor, 1);
        }
    }
}
