//! Sweeps on a fabric whose management packets are lost, slow or refused.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Policy, Tracker};
use fabwatch_mad::Config;
use fabwatch_model::{Check, Finding, FindingKind, PortStatus, Snapshot};
use fabwatch_monitor::{Monitor, Watcher};
use fabwatch_sweep::{ClearScope, Explorer, PortDetail, drops_lid_routed_smps};

use crate::bench::*;

fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    fabwatch_health::check(snapshot).findings
}

fn kinds(snapshot: &Snapshot) -> Vec<&'static str> {
    findings(snapshot).iter().map(|finding| finding.kind.name()).collect()
}

/// The longest time between the starts of the next `count` sweeps, and the last of them.
fn longest_gap(monitor: &mut Monitor, count: usize, each: impl Fn(&Snapshot)) -> (f64, Snapshot) {
    let mut last = after(monitor, 1);
    let mut longest = Duration::ZERO;
    for _ in 1..count {
        let next = after(monitor, 1);
        each(&next);
        longest = longest.max(next.elapsed - last.elapsed);
        last = next;
    }
    (longest.as_secs_f64(), last)
}

#[test]
fn heavy_loss_delays_no_sweep_and_is_one_finding() {
    let bench = Bench::fat_tree(2000, &["kind = 'loss', probability = 0.3, at = '5s'"]);
    let (gap, last) = longest_gap(&mut bench.monitor(), 6, |snapshot| {
        assert_eq!(kinds(snapshot), ["management_loss"]);
        assert!(unread(snapshot).len() <= 1 && snapshot.changes.is_empty());
    });
    assert!(gap < 10.001, "{gap}");
    let finding = &findings(&last)[0];
    assert!(finding.summary.contains("begins at this host or its link to leaf001"), "{finding:?}");
    assert!((0.28..0.32).contains(&last.stats.loss.unwrap().share()) && finding.ports.is_empty());
}

#[test]
fn loss_so_heavy_that_nodes_are_missed_accuses_none_of_them() {
    let bench = Bench::fat_tree(648, &["kind = 'loss', probability = 0.7, at = '5s'"]);
    let (_, last) = longest_gap(&mut bench.monitor(), 4, |snapshot| {
        assert_eq!(kinds(snapshot), ["management_loss"]);
    });
    assert!(!unread(&last).is_empty());
}

#[test]
fn a_dead_node_is_still_named_under_loss() {
    let faults =
        ["kind = 'loss', probability = 0.3", "kind = 'silent', on = 'cn00050', to = 'counters'"];
    let snapshot = Bench::fat_tree(100, &faults).monitor().watch_once().unwrap();
    assert_eq!(kinds(&snapshot), ["management_loss", "node_silent"]);
}

#[test]
fn loss_is_placed_where_it_begins() {
    for (on, places) in [
        ("leaf003", &["leaf003"][..]),
        ("leaf001", &["leaf001"]),
        ("leaf003,cn000[37-54]", &["leaf003"]),
        ("spine002,leaf009", &["leaf009", "spine002"]),
        ("switches", &[]),
    ] {
        let fault = format!("kind = 'loss', probability = 0.3, on = '{on}'");
        let snapshot = Bench::fat_tree(648, &[&fault]).monitor().watch_once().unwrap();
        let [finding] = &findings(&snapshot)[..] else { panic!("{on}: {:?}", kinds(&snapshot)) };
        let mut named =
            Vec::from_iter(finding.ports.iter().map(|it| snapshot.topology.node_of(*it).label()));
        named.sort();
        assert_eq!(named, places, "{on}: {}", finding.summary);
        assert!(!finding.summary.contains("this host"), "{on}: {}", finding.summary);
    }
}

#[test]
fn slight_loss_and_resends_for_other_causes_are_no_finding() {
    for fault in [
        "kind = 'loss', probability = 0.01",
        "kind = 'busy', probability = 0.2",
        "kind = 'reorder', probability = 0.2",
        "kind = 'redirect'",
        "kind = 'slow', latency = '50ms'",
    ] {
        let snapshot = Bench::fat_tree(100, &[fault]).monitor().watch_once().unwrap();
        assert_eq!(kinds(&snapshot), [""; 0], "{fault}");
    }
}

#[test]
fn with_slow_switches_sweeps_follow_each_other_and_a_finding_says_why() {
    let slow = "kind = 'slow', on = 'switches', latency = '50ms', at = '5s'";
    let bench = Bench::fat_tree(5832, &[slow]);
    let (gap, last) = longest_gap(&mut bench.monitor(), 5, |snapshot| {
        assert_eq!((kinds(snapshot), unread(snapshot)), (vec!["sweeps_late"], vec![]));
    });
    let bound = 810.0 * 72.0 * 0.05 / 128.0;
    println!("{gap} s between sweeps: {:.3} of the bound", gap / bound);
    assert!(gap <= 1.2 * bound, "{gap}");
    assert!(findings(&last)[0].summary.contains("810 nodes are slow"));
    assert!(last.stats.checks_behind > Duration::from_secs(30));
}

#[test]
fn checks_that_get_little_time_still_find_every_change() {
    let bench = Bench::fat_tree(72, &["kind = 'slow', on = 'switches', latency = '50ms', at = 1"]);
    let mut monitor = bench.monitor_with(|options| options.interval = Duration::from_secs(1));
    after(&mut monitor, 3);
    bench.inject(&[
        "kind = 'lid_change', on = 'cn00007', lid = 900",
        "kind = 'plug', on = 'leaf001:19', to = 'spine002:9'",
        "kind = 'plug', on = 'leaf001:36', to = 'spine001:1'",
    ]);
    // The cables call for a new discovery, of which no half is ever shown.
    let (gap, last) = longest_gap(&mut monitor, 90, |snapshot| {
        assert_eq!(snapshot.topology.nodes().count(), 78);
    });
    assert!(gap < 5.5, "{gap}");
    assert_true_to(&bench, &last.topology, "");
    assert_eq!(unread(&last), []);
}

#[test]
fn directed_routes_do_the_work_where_no_lid_routed_smp_arrives() {
    for at in [0, 15] {
        let fault = format!("kind = 'silent', to = 'lid_routed_smps', at = {at}");
        let bench = Bench::fat_tree(648, &[&fault]);
        let mut monitor = bench.monitor();
        let (gap, last) = longest_gap(&mut monitor, 5, |it| assert_eq!(unread(it), []));
        assert!(gap < 10.001 && last.stats.timeouts() == 0, "{gap} {:?}", last.stats);
        bench.inject(&[
            "kind = 'lid_change', on = 'cn00007', lid = 8",
            "kind = 'lid_change', on = 'cn00008', lid = 7",
        ]);
        let mut statuses = Vec::new();
        for _ in 0..2 {
            statuses.extend(unread(&after(&mut monitor, 1)).into_iter().map(|(_, status)| status));
        }
        assert_eq!(statuses, [PortStatus::Unverified; 2]);

        let driver = bench.driver(Config::default());
        assert!(drops_lid_routed_smps(&driver, None).unwrap());
        let explorer = Explorer::discover(&driver, PortDetail::OneEnd, <_>::default()).unwrap();
        let ports = explorer.topology().sorted_linked_ports();
        let cleared = fabwatch_sweep::clear(&driver, &explorer, &ports, ClearScope::Errors);
        assert!(cleared.unwrap().iter().all(Result::is_ok));
        assert!(driver.elapsed() < Duration::from_secs(5));
    }
    let healthy = Bench::fat_tree(36, &[]).driver(Config::default());
    assert!(!drops_lid_routed_smps(&healthy, None).unwrap());
}

#[test]
fn a_node_that_stays_silent_is_asked_ever_more_rarely_until_its_link_bounces() {
    let bench = Bench::fat_tree(36, &["kind = 'silent', on = 'cn00007', at = 5, for = 1000"]);
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    let timeouts = [10, 20, 70].map(|sweeps| {
        let mut timeouts = 0;
        for _ in 0..sweeps {
            let snapshot = after(&mut monitor, 1);
            assert_eq!(kinds(&snapshot), ["node_silent"]);
            timeouts += snapshot.stats.timeouts();
        }
        timeouts as f64 / f64::from(sweeps)
    });
    assert!(timeouts[0] > 1.5 * timeouts[1] && timeouts[1] > 1.5 * timeouts[2], "{timeouts:?}");
    bench.inject(&["kind = 'link_down', on = 'cn00007', at = 6, for = 1"]);
    assert_eq!(unread(&after(&mut monitor, 2)), []);
}

#[test]
fn a_limited_member_asks_a_few_nodes_says_why_and_reads_all_once_it_may() {
    for (on, summary) in [("all", "None of 702 nodes"), ("hosts", "None of 648 hosts")] {
        let fault = format!("kind = 'silent', to = 'counters', on = '{on}', for = 400");
        let bench = Bench::fat_tree(648, &[&fault]);
        let mut monitor = bench.monitor();
        let timeouts = Vec::from_iter((0..40).map(|_| {
            let snapshot = after(&mut monitor, 1);
            let [finding] = &findings(&snapshot)[..] else { panic!("{:?}", kinds(&snapshot)) };
            assert!(finding.summary.starts_with(summary), "{}", finding.summary);
            assert!(finding.summary.contains("limited member"));
            snapshot.stats.timeouts()
        }));
        assert!(timeouts.iter().all(|count| *count <= 13), "{timeouts:?}");
        assert!(timeouts[20..].iter().sum::<u64>() <= 40, "{timeouts:?}");
        assert_eq!(unread(&after(&mut monitor, 15)), []);
    }
}

#[test]
fn discovery_resends_soon_under_loss_and_spares_slow_switches() {
    let discover = |hosts, fault| {
        let bench = Bench::fat_tree(hosts, &[fault]);
        let driver = bench.driver(Config::default());
        let explorer = Explorer::discover(&driver, PortDetail::BothEnds, <_>::default()).unwrap();
        assert_true_to(&bench, explorer.topology(), fault);
        (driver.elapsed(), driver.take_stats(Duration::ZERO))
    };
    let (time, _) = discover(5832, "kind = 'loss', probability = 0.1");
    let (_, slow) = discover(648, "kind = 'slow', on = 'switches', latency = '50ms'");
    println!(
        "{time:?} under loss; {} of {} resent to slow switches",
        slow.retries(),
        slow.mads_sent()
    );
    assert!(time <= Duration::from_secs(60) && 100 * slow.retries() < slow.mads_sent());
}

#[test]
fn a_switch_that_loses_half_of_its_requests_is_not_called_silent_until_it_is() {
    let bench = Bench::fat_tree(
        18,
        &[
            "kind = 'loss', on = 'leaf001', probability = 0.5",
            "kind = 'silent', to = 'counters', on = 'leaf001', at = '3h'",
        ],
    );
    let (policy, mut tracker) = (
        Arc::new(Policy { checks: Some(vec![Check::Counters]), ..Policy::default() }),
        Tracker::default(),
    );
    let mut watcher = Watcher::new(bench.monitor(), &mut tracker);
    let mut rounds =
        (0..1200).map(|_| watcher.next_round(&mut tracker, || Arc::clone(&policy)).unwrap());
    let silent = rounds
        .find(|round| round.status.findings.iter().any(|it| it.kind == FindingKind::NodeSilent));
    let after = silent.unwrap().snapshot.elapsed.checked_sub(Duration::from_secs(3 * 3600));
    assert!(after.is_some_and(|after| after < Duration::from_secs(120)), "{after:?}");
}
