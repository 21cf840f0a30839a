//! What is remembered of findings from sweep to sweep.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{HoldTimes, Policy, Silence, Silences, Tracker};
use fabwatch_model::{FabricStatus, FindingState, Verdict};
use fabwatch_monitor::Watcher;

use crate::bench::Bench;

const ERRORS: &str = "kind = 'errors', on = 'leaf001:7', counter = 'symbol_errors'";

/// A sweep every 10 s, a hold of 5 minutes, and expiry after half an hour.
struct Watch {
    bench: Bench,
    watcher: Watcher,
    tracker: Tracker,
    policy: Arc<Policy>,
    status: Arc<FabricStatus>,
}

const HOLD_TIMES: HoldTimes =
    HoldTimes { hold: Duration::from_secs(300), expire_after: Duration::from_secs(1800) };

impl Watch {
    fn new(faults: &[&str]) -> Self {
        let (bench, mut tracker) = (Bench::fat_tree(40, faults), Tracker::default());
        let policy = Policy { hold_times: HOLD_TIMES, ..Policy::default() }.into();
        let watcher = Watcher::new(bench.monitor(), &mut tracker);
        Self { bench, watcher, tracker, policy, status: Arc::default() }
    }

    /// The events of the next minutes, each as `MINUTE KIND [FINDING SEVERITY]`.
    fn events(&mut self, minutes: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for sweep in 0..6 * minutes {
            let round =
                self.watcher.next_round(&mut self.tracker, || Arc::clone(&self.policy)).unwrap();
            self.status = round.status;
            for event in round.events {
                let words = [(sweep / 6).to_string(), event.kind.name().to_owned()];
                lines.push(
                    Vec::from_iter(words.into_iter().chain(event.finding).chain(event.severity))
                        .join(" "),
                );
            }
        }
        lines
    }

    fn restart(&mut self) {
        let stored = serde_json::to_string(&self.tracker.memory()).unwrap();
        self.tracker = Tracker::new(
            serde_json::from_str(&stored).unwrap(),
            Arc::clone(&self.tracker.baseline),
        );
        self.watcher = Watcher::new(self.bench.monitor(), &mut self.tracker);
    }
}

#[test]
fn a_healthy_fabric_one_missed_sweep_and_a_foreign_clear_have_no_events() {
    let mut watch = Watch::new(&[
        "kind = 'silent', on = 'cn00005', to = 'counters', at = '19s', for = '3s', every = '1m'",
        "kind = 'foreign_clear', wide = true, at = '45s'",
    ]);
    assert_eq!(watch.events(4), [""; 0]);
}

#[test]
fn bursts_are_one_finding_that_holds_between_them_and_leaves_no_other_for_its_total() {
    let burst = |start| format!("{ERRORS}, per_second = 50, at = '{start}s', for = '20s'");
    let mut watch = Watch::new(&[&burst(15), &burst(135), &burst(255)]);
    assert_eq!(watch.events(2), ["0 finding_opened bad_cable critical"]);
    assert_eq!(watch.status.findings[0].life.unwrap().state, FindingState::Holding);
    assert_eq!(watch.events(12), ["7 finding_resolved bad_cable critical"]);
    assert!(watch.status.findings.is_empty());
}

#[test]
fn errors_too_rare_for_one_interval_open_one_finding_that_stays() {
    // Twice the limit of the link, and never more than two in a sweep.
    let mut watch = Watch::new(&[&format!("{ERRORS}, per_second = 0.2")]);
    let events = watch.events(70);
    assert!(events.len() == 1 && events[0].ends_with("opened bad_cable critical"), "{events:?}");
    assert_eq!(Watch::new(&[&format!("{ERRORS}, per_second = 0.05")]).events(20), [""; 0]);
}

#[test]
fn drops_minutes_apart_add_up_to_flapping() {
    let mut watch =
        Watch::new(&["kind = 'flap', on = 'leaf001:7', at = '63s', for = '1s', every = '4m'"]);
    assert_eq!(
        watch.events(10),
        [
            "1 link_bounced",
            "1 finding_opened link_flapping warning",
            "5 finding_escalated link_flapping critical",
            "5 link_bounced",
            "9 link_bounced"
        ]
    );
}

#[test]
fn a_link_that_goes_down_is_one_finding_until_it_is_back() {
    for port in ["leaf001:7", "leaf001:19"] {
        let mut watch =
            Watch::new(&[&format!("kind = 'link_down', on = '{port}', at = '15s', for = '3m'")]);
        let expected = [
            "0 link_down",
            "0 finding_opened link_not_active critical",
            "3 link_up",
            "8 finding_resolved link_not_active critical",
        ];
        assert_eq!(watch.events(11), expected, "{port}");
    }
}

#[test]
fn a_link_that_stays_down_never_expires_and_an_old_total_does() {
    let mut watch = Watch::new(&[
        "kind = 'link_down', on = 'leaf001:7', at = '15s'",
        "kind = 'count', on = 'leaf001:9', counter = 'symbol_errors', add = 5000",
    ]);
    let mut events = watch.events(35);
    events.retain(|event| event.contains("expired"));
    assert_eq!(events, ["30 finding_expired bad_cable warning"]);
    watch.restart();
    assert_eq!((watch.events(35), watch.status.verdict), (vec![], Verdict::Critical));
}

#[test]
fn a_finding_whose_ports_cannot_be_read_is_not_resolved() {
    let mut watch = Watch::new(&[
        &format!("{ERRORS}, per_second = 50, for = '15s'"),
        "kind = 'silent', on = 'cn00007', to = 'counters', at = '25s'",
    ]);
    let of_cable =
        Vec::from_iter(watch.events(32).into_iter().filter(|event| event.contains("bad_cable")));
    assert_eq!(
        of_cable,
        ["0 finding_opened bad_cable critical", "30 finding_expired bad_cable critical"]
    );
}

#[test]
fn a_lesser_problem_stays_open_behind_a_worse_one() {
    let mut watch = Watch::new(&[
        "kind = 'degrade', on = 'leaf001:7', width = 1",
        &format!("{ERRORS}, per_second = 50, at = '65s'"),
    ]);
    assert_eq!(
        watch.events(9),
        ["0 finding_opened link_degraded warning", "1 finding_opened bad_cable critical"]
    );
}

#[test]
fn a_reboot_is_not_flapping() {
    for (node, length) in [("cn00007", "2s"), ("cn00007", "50s"), ("leaf002", "2s")] {
        let events =
            Watch::new(&[&format!("kind = 'reboot', on = '{node}', at = '13s', for = '{length}'")])
                .events(3);
        let count = |words: &str| events.iter().filter(|event| event.ends_with(words)).count();
        assert!(
            count("node_rebooted") == 1 && !events.concat().contains("link_flapping"),
            "{node}: {events:?}"
        );
    }
}

#[test]
fn a_clear_after_a_hosts_boot_restarts_neither_its_switch_nor_the_host_again() {
    let mut watch = Watch::new(&[
        "kind = 'reboot', on = 'cn00007', at = '13s', for = '2s'",
        "kind = 'foreign_clear', wide = true, at = '65s'",
    ]);
    let mut events = watch.events(3);
    events.retain(|event| event.ends_with("node_rebooted"));
    assert_eq!(events, ["0 node_rebooted"]);
}

#[test]
fn a_new_adapter_on_an_old_cable_is_a_replacement_and_ends_the_finding_about_it() {
    let mut watch = Watch::new(&[
        "kind = 'link_down', on = 'cn00040:1', for = '65s'",
        "kind = 'link_down', on = 'leaf001:7', at = '15s', for = '50s'",
        "kind = 'plug', on = 'cn00040:1', to = 'leaf001:7', at = '45s'",
    ]);
    let kinds = Vec::from_iter(
        watch.events(8).into_iter().map(|event| event.split(' ').nth(1).unwrap().to_owned()),
    );
    // The first is about the port from which the new adapter is to come.
    assert_eq!(
        kinds,
        [
            "finding_opened",
            "link_down",
            "finding_opened",
            "link_up",
            "node_replaced",
            "finding_resolved"
        ]
    );
}

#[test]
fn findings_keep_their_age_across_a_restart_and_open_no_second_time() {
    let mut watch = Watch::new(&[&format!("{ERRORS}, per_second = 50, for = '150s'")]);
    assert_eq!(watch.events(1).len(), 1);
    let before = Arc::clone(&watch.status.findings[0]);
    watch.restart();
    assert_eq!(watch.events(4), [""; 0]);
    assert_eq!(
        (
            watch.status.findings[0].life.unwrap().opened.as_microsecond(),
            &watch.status.findings[0].id
        ),
        (before.life.unwrap().opened.as_microsecond(), &before.id)
    );
    watch.restart();
    assert_eq!(watch.events(4), ["2 finding_resolved bad_cable critical"]);
}

/// Makes `cn00011` to `cn00018` the adapters of one host.
fn eight_adapters() -> Vec<String> {
    let name = |rail| format!("kind = 'describe', on = '{}', text = 'gpu1 mlx5_{rail}'", 11 + rail);
    (0..8).map(name).collect()
}

#[test]
fn a_hosts_reboot_is_one_finding_in_whatever_order_its_adapters_go_and_return() {
    let mut random = fastrand::Rng::with_seed(1);
    for (going, returning) in [(1, 1), (1, 120), (40, 1), (40, 120), (40, 120)] {
        let mut faults = eight_adapters();
        for lid in 11..19 {
            let at = 15 + random.u32(..going);
            let length = 100 - at + random.u32(..returning);
            faults.push(format!("kind = 'reboot', on = '{lid}', at = '{at}s', for = '{length}s'"));
        }
        let mut watch = Watch::new(&Vec::from_iter(faults.iter().map(String::as_str)));
        let mut events = watch.events(5);
        let [finding] = &watch.status.findings[..] else { panic!("{:#?}", watch.status) };
        assert_eq!(
            (finding.kind.name(), &finding.hosts[..]),
            ("node_rebooted", &["gpu1".to_owned()][..]),
            "{faults:#?} {events:#?} {finding:?}"
        );
        assert!(finding.summary.starts_with("The host gpu1 restarted"), "{finding:?}");
        events.extend(watch.events(6));
        events.retain(|event| event.contains("finding_") && !event.contains("escalated"));
        let steps = Vec::from_iter(events.iter().map(|event| event.split(' ').nth(1).unwrap()));
        assert_eq!(steps, ["finding_opened", "finding_resolved"], "{faults:#?}");
    }
}

#[test]
fn an_adapter_that_does_not_return_with_its_host_stays_critical() {
    let mut faults = eight_adapters();
    faults.extend(
        (11..18).map(|lid| format!("kind = 'reboot', on = '{lid}', at = '15s', for = '45s'")),
    );
    faults.push("kind = 'link_down', on = '18', at = '15s'".to_owned());
    let mut watch = Watch::new(&Vec::from_iter(faults.iter().map(String::as_str)));
    watch.events(12);
    let [finding] = &watch.status.findings[..] else { panic!("{:#?}", watch.status) };
    assert!(finding.summary.contains("gpu1 mlx5_7"), "{finding:?}");
    assert_eq!((finding.kind.name(), watch.status.verdict), ("link_not_active", Verdict::Critical));
}

#[test]
fn a_silenced_finding_is_not_resolved_and_opens_again_when_its_silence_goes() {
    // The errors stop, so it is a finding that holds which the silence must find.
    let mut watch = Watch::new(&[&format!("{ERRORS}, per_second = 50, for = '30s'")]);
    assert_eq!(watch.events(1), ["0 finding_opened bad_cable critical"]);
    let plain = Arc::clone(&watch.policy);
    let (targets, reason) = (vec!["cn00007".to_owned()], "ticket 7".to_owned());
    let silence = Silence { kind: None, targets, reason, until: jiff::Timestamp::MAX };
    let silences = Silences::new(vec![silence], jiff::Timestamp::MIN).into();
    watch.policy = Policy { silences, ..Policy::clone(&plain) }.into();
    assert_eq!(watch.events(1), ["0 finding_silenced bad_cable critical"]);
    assert_eq!((watch.status.verdict, watch.status.silenced.len()), (Verdict::Ok, 1));
    watch.policy = plain;
    assert_eq!(watch.events(1), ["0 finding_opened bad_cable critical"]);
}

#[test]
fn a_bad_cable_has_its_serial_number_from_its_first_event_on() {
    let mut watch = Watch::new(&[&format!("{ERRORS}, per_second = 50, at = '15s'")]);
    for _ in 0..20 {
        let round = watch.watcher.next_round(&mut watch.tracker, Arc::default).unwrap();
        assert!(
            round.status.findings.iter().all(|it| it.summary.contains("serial")),
            "{:?}",
            round.status
        );
        watch.status = round.status;
    }
    assert_eq!(watch.status.findings.len(), 1);
}

#[test]
fn a_link_that_came_back_slower_while_nobody_watched_is_a_finding() {
    // With only two links between these models, nothing but its past says what it can do.
    let mut tracker = Tracker::default();
    let mut kinds = Vec::new();
    for rate in ["4xEDR", "4xFDR"] {
        let mut topology = fabwatch_sim::fat_tree(2).unwrap();
        let near = crate::bench::port(&topology, "cn00002");
        for end in [near, topology.port(near).peer.unwrap()] {
            let port = topology.port_mut(end);
            port.rate = rate.parse().ok();
            port.enabled = fabwatch_model::Ability::new([4], port.rate.map(|rate| rate.speed));
        }
        let mut watcher = Watcher::new(Bench::new(topology, "", &[]).monitor(), &mut tracker);
        let rounds = std::iter::repeat_with(|| watcher.next_round(&mut tracker, Arc::default));
        let status = rounds.take(3).last().unwrap().unwrap().status;
        kinds.push(Vec::from_iter(status.findings.iter().map(|it| it.kind.name())));
    }
    assert_eq!(kinds, [vec![], vec!["link_degraded"]]);
}

#[test]
fn an_outage_has_its_true_length_to_within_a_sweep() {
    for start in [15, 33, 51, 79] {
        let mut watch = Watch::new(&[&format!(
            "kind = 'link_down', on = 'leaf001:20', at = '{start}s', for = '50s'"
        )]);
        let mut sweep_with = |kind: &str| {
            (1..30).find(|_| {
                let round = watch
                    .watcher
                    .next_round(&mut watch.tracker, || Arc::clone(&watch.policy))
                    .unwrap();
                round.events.iter().any(|event| event.kind.name() == kind)
            })
        };
        assert!(sweep_with("link_down").is_some());
        assert!(matches!(sweep_with("link_up"), Some(4..=6)), "from {start} s");
    }
}

#[test]
fn a_leaf_that_dies_during_the_slow_reads_delays_no_sweep_for_long() {
    for at in [1, 5, 20, 60, 200, 600] {
        let fault = format!("kind = 'link_down', on = 'leaf020', at = '{}ms'", 900 + at);
        let bench =
            Bench::new(fabwatch_sim::rail_tree(96).unwrap(), "latency = '200us'", &[&fault]);
        let (policy, mut tracker) = (Arc::new(Policy::default()), Tracker::default());
        let mut watcher = Watcher::new(
            bench.monitor_with(|it| it.interval = Duration::from_secs(1)),
            &mut tracker,
        );
        let times = Vec::from_iter((0..12).map(|_| {
            watcher.next_round(&mut tracker, || Arc::clone(&policy)).unwrap().snapshot.elapsed
        }));
        assert!(
            times.windows(2).all(|pair| pair[1] - pair[0] < Duration::from_secs(6)),
            "{at}: {times:?}"
        );
    }
}

#[test]
fn a_host_that_is_silent_because_of_its_route_keeps_no_finding_of_its_own() {
    let mut watch = Watch::new(&["kind = 'route', on = 'leaf001', to = 'cn00030', at = '95s'"]);
    watch.events(15);
    let kinds = Vec::from_iter(watch.status.findings.iter().map(|it| it.kind.name()));
    assert_eq!(kinds, ["route_broken"]);
}
