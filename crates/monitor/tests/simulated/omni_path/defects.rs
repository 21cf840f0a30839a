//! Each of opa-fm's defects in sweeping, with the right behaviour in its place.

use std::sync::atomic::Ordering;

use fabwatch_mad::wire::opa::perf::{
    self, CLEAR_PORT_STATUS, DataPortCounters, ErrorInfo, ErrorPortCounters, PortBlock, Shape,
};
use fabwatch_model::Counter::*;
use fabwatch_model::{PortStatus, Verdict};
use fabwatch_sweep::SweepError;

use super::*;

const PORT: &str = "leaf002:5";

#[test]
fn c1_old_relay_errors_cause_no_reads_and_hide_nothing_however_the_switch_sums_them() {
    for extra_weight in [0, 1] {
        let bench = fabric(&[]);
        add(&bench, PORT, RcvSwitchRelayErrors, 3);
        let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |_| {});
        tap.on_reply(move |attribute, mad| {
            let shape = Shape::<DataPortCounters>::new(5, 0x8001);
            for index in (0..5).filter(|_| attribute == DataPortCounters::ID) {
                if let Some(block) =
                    shape.port_mut(mad, index).ok().filter(|block| block.error_summary() > 0)
                {
                    block.set_error_summary(block.error_summary() + 3 * extra_weight);
                }
            }
        });
        after(&mut monitor, 1);
        for _ in 0..10 {
            assert_eq!(after(&mut monitor, 1).stats.mads_in("error_port_counters"), 0);
        }
        add(&bench, PORT, RcvErrors, 3);
        assert_eq!(sample(&after(&mut monitor, 1), PORT).rise(RcvErrors), Some(3));
    }
}

#[test]
fn c2_a_bounce_that_leaves_the_summary_equal_is_seen_within_ten_sweeps() {
    for offset in 0..10 {
        let bench = fabric(&[]);
        add(&bench, "leaf002:30", RcvErrors, 1);
        let mut monitor = bench.monitor();
        after(&mut monitor, 1 + offset);
        bench.inject(&["kind = 'link_down', on = 'leaf002:30', for = '1us'"]);
        // The other end's summary does move, and would give it away.
        let peer = monitor.topology().port(port(monitor.topology(), "leaf002:30")).peer.unwrap();
        let seen = Vec::from_iter((0..10).map(|_| after(&mut monitor, 1)));
        let rises = |port| {
            seen.iter().filter_map(|snapshot| snapshot.sample(port).rise(LinkDowned)).sum::<u64>()
        };
        assert_eq!(
            [port(monitor.topology(), "leaf002:30"), peer].map(rises),
            [1, 1],
            "after {offset}"
        );
        assert!(
            seen.iter().all(|snapshot| snapshot.tallies().unexpectedly_cleared_ports == 0),
            "after {offset}"
        );
    }
}

#[test]
fn c3_lost_lanes_are_counted() {
    let bench = fabric(&[]);
    let mut monitor = bench.monitor();
    assert_eq!(after(&mut monitor, 1).tallies().downgraded_ports, 0);
    bench.inject(&[&format!("kind = 'lost_lanes', on = '{PORT}', rcv = 1")]);
    let snapshot = after(&mut monitor, 1);
    assert_eq!(snapshot.tallies().downgraded_ports, 2);
    assert_eq!(snapshot.topology.port(port(&snapshot.topology, PORT)).lanes_lost(), 1);
    assert!(snapshot.changes[0].summary(&snapshot.topology).ends_with("went from 4x25G to 3x25G."));
}

#[test]
fn at_a_short_interval_a_lost_lane_shows_within_ten_seconds_for_few_smps() {
    let bench = fabric(&[]);
    let mut monitor = bench.monitor_with(|options| options.interval = Duration::from_secs(1));
    let switches = after(&mut monitor, 3).topology.nodes().filter(|it| it.1.is_switch()).count();
    bench.inject(&[&format!("kind = 'lost_lanes', on = '{PORT}', rcv = 1")]);
    let snapshots = Vec::from_iter((0..10).map(|_| after(&mut monitor, 1)));
    assert_eq!(snapshots[9].tallies().downgraded_ports, 2);
    let phases = snapshots.iter().flat_map(|snapshot| &snapshot.stats.phases);
    let checks: u64 = phases.filter(|it| it.name == "topology_checks").map(|it| it.mads).sum();
    assert!(checks < 10 * switches as u64, "{checks} SMPs for {switches} switches");
}

#[test]
fn c4_a_clear_counts_only_once_it_is_confirmed() {
    for target in [PORT, "cn00007"] {
        for (outcome, was_done) in
            [("refused", false), ("lost", false), ("ignored", false), ("unconfirmed", true)]
        {
            let bench = fabric(&[&format!("kind = 'clears', outcome = '{outcome}'")]);
            add(&bench, target, UncorrectableErrors, 218);
            let mut monitor = bench.monitor_with(clearing);
            assert_eq!(
                after(&mut monitor, 1).tallies().failed_clear_ports,
                usize::from(!was_done),
                "{outcome}"
            );
            add(&bench, target, UncorrectableErrors, 1);
            let later = sample(&after(&mut monitor, 1), target);
            assert_eq!(
                (later.value(UncorrectableErrors), later.rise(UncorrectableErrors), later.cleared),
                (Some(if was_done { 1 } else { 219 }), Some(1), CounterSet::NONE),
                "{outcome} on {target}"
            );
        }
    }
}

#[test]
fn c5_our_clear_is_remembered_across_a_missed_sweep() {
    let bench =
        fabric(&["kind = 'silent', to = 'counters', on = 'leaf002', at = '5s', for = '10s'"]);
    add(&bench, PORT, UncorrectableErrors, 218);
    let mut monitor = bench.monitor_with(clearing);
    assert_eq!(sample(&after(&mut monitor, 2), PORT).status, PortStatus::Timeout);
    add(&bench, PORT, UncorrectableErrors, 2);
    let snapshot = after(&mut monitor, 1);
    let later = sample(&snapshot, PORT);
    assert_eq!((later.rise(UncorrectableErrors), later.cleared), (Some(2), CounterSet::NONE));
    assert_eq!(
        snapshot.totals(port(&snapshot.topology, PORT), &later),
        [(UncorrectableErrors, 220)]
    );
}

#[test]
fn c6_unanswered_clears_of_an_adapter_and_of_many_ports_cost_no_reading() {
    let bench = fabric(&[]);
    for target in ["cn00007", PORT, "leaf002:6", "leaf002:7"] {
        add(&bench, target, UncorrectableErrors, 218);
    }
    let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), clearing);
    tap.on_send(|sent| Ok(sent.method != Method::SET));
    let snapshot = after(&mut monitor, 1);
    assert_errors_are_true(&bench, &snapshot);
    assert_eq!(
        (snapshot.tallies().failed_clear_ports, snapshot.tallies().error_info_ports),
        (4, 4)
    );
    let sets = Vec::from_iter(tap.take().into_iter().filter(|sent| sent.method == Method::SET));
    assert!(
        [CLEAR_PORT_STATUS, ErrorInfo::ID]
            .iter()
            .all(|id| sets.iter().any(|set| set.attribute == *id && set.ports == [5, 6, 7]))
    );
}

#[test]
fn c7_a_reply_with_a_wrong_length_mask_or_port_number_gives_no_value() {
    let spoilers: [fn(&mut Vec<u8>); 5] = [
        |mad| mad.truncate(mad.len() - 8),
        |mad| mad[DATA_OFFSET] ^= 0x80,
        |mad| mad[DATA_OFFSET + 35] ^= 2,
        |mad| mad[DATA_OFFSET + 40] ^= 1,
        |mad| mad[17] ^= 1,
    ];
    for (index, spoil) in spoilers.into_iter().enumerate() {
        for spoiled in [DataPortCounters::ID, ErrorPortCounters::ID] {
            let bench = fabric(&[]);
            let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |_| {});
            tap.on_reply(move |attribute, mad| {
                if attribute == spoiled {
                    spoil(mad)
                }
            });
            let snapshot = after(&mut monitor, 1);
            let read = sample(&snapshot, PORT);
            let expected = if spoiled == DataPortCounters::ID {
                CounterSet::NONE
            } else {
                CounterSet::OPA_DATA
            };
            assert_eq!(read.known, expected, "{index} of {spoiled:?}");
            assert!(read.status.is_no_response() || read.unread == CounterSet::OPA_ERRORS);
            assert!(
                snapshot.stats.duration < Duration::from_secs(6),
                "{index}: {:?}",
                snapshot.stats.duration
            );
            assert_eq!(sample(&snapshot, "cn00007").known.len(), 27);
        }
    }
}

#[test]
fn c8_a_failed_send_costs_only_its_own_ports() {
    for unlucky in [1, 12] {
        let bench = fabric(&[]);
        let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |_| {});
        let leaf = lid(&monitor, PORT);
        tap.on_send(move |sent| {
            let is_refused = sent.lid == leaf
                && sent.attribute == DataPortCounters::ID
                && sent.ports.contains(&unlucky);
            if is_refused { Err(io::Error::other("no memory")) } else { Ok(true) }
        });
        let missed = unread(&after(&mut monitor, 1));
        assert!(
            (4..=5).contains(&missed.len())
                && missed.iter().all(|(_, status)| *status == PortStatus::SendFailed),
            "{missed:?}"
        );
    }
}

#[test]
fn c9_a_stop_in_any_stage_ends_the_sweep_and_drains() {
    for stage in [
        DataPortCounters::ID,
        ErrorPortCounters::ID,
        CLEAR_PORT_STATUS,
        ErrorInfo::ID,
        perf::ClassPortInfo::ID,
    ] {
        let bench = fabric(&[]);
        add(&bench, PORT, UncorrectableErrors, 218);
        let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), clearing);
        let stop = Arc::clone(&bench.stop);
        tap.on_reply(move |attribute, _| _ = stop.fetch_or(attribute == stage, Ordering::Relaxed));
        assert!(matches!(monitor.next_snapshot(), Err(SweepError::Interrupted)), "{stage:?}");
        tap.take();
        drop(monitor);
        assert_eq!((tap.take(), bench.sim.observed().in_agents_hands), (vec![], 0));
    }
}

#[test]
fn c10_dead_nodes_cost_one_request_each_and_hold_nobody_up() {
    let bench = Bench::new(opa_fat_tree(1152).unwrap(), "latency = '200us'", &[]);
    let mut monitor = bench.monitor();
    let clean = after(&mut monitor, 2).stats.duration;
    bench.inject(&["kind = 'silent', to = 'counters', on = 'leaf002'"]);
    for host in 101..=130 {
        bench.inject(&[&format!("kind = 'silent', to = 'counters', on = 'cn{host:05}'")])
    }
    for _ in 0..3 {
        let snapshot = after(&mut monitor, 1);
        assert_eq!(
            (
                snapshot.stats.timeouts(),
                snapshot.tallies().silent_nodes,
                snapshot.tallies().silent_ports
            ),
            (31, 31, 30 + 49)
        );
        let read = snapshot
            .topology
            .ports()
            .map(|(id, _)| snapshot.sample(id))
            .filter(|sample| sample.status == PortStatus::Ok);
        let last = read.map(|sample| sample.at.elapsed()).max().unwrap() - snapshot.elapsed;
        assert!(last < 2 * clean, "{last:?} against {clean:?}");
        assert!(snapshot.stats.duration < Duration::from_millis(760));
    }
}

#[test]
fn c11_one_bad_port_busy_or_missing_error_info_cost_no_other_counters() {
    for (even_alone, missed) in
        [(false, vec![]), (true, vec![("leaf002 port 5".to_owned(), PortStatus::Refused)])]
    {
        let bench = fabric(&[&format!("kind = 'spoil', on = '{PORT}', even_alone = {even_alone}")]);
        let mut monitor = bench.monitor();
        for _ in 0..3 {
            assert_eq!(unread(&after(&mut monitor, 1)), missed);
        }
    }

    let bench = fabric(&[
        "kind = 'busy', probability = 0.3",
        "kind = 'silent', to = 'error_info', on = 'leaf002'",
    ]);
    add(&bench, PORT, RcvErrors, 4);
    let snapshot = after(&mut bench.monitor(), 1);
    assert_errors_are_true(&bench, &snapshot);
    assert!(snapshot.stats.busy > 20 && snapshot.stats.timeouts() > 0);
}

#[test]
fn c11_a_port_that_makes_its_switch_fall_silent_is_found_and_asked_alone() {
    for bad in [1, 12, 48] {
        let bench = fabric(&[]);
        let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |_| {});
        let leaf = lid(&monitor, PORT);
        tap.on_send(move |sent| Ok(sent.lid != leaf || !sent.ports.contains(&bad)));
        after(&mut monitor, 1);
        for _ in 0..3 {
            assert_eq!(
                unread(&after(&mut monitor, 1)),
                [(format!("leaf002 port {bad}"), PortStatus::Timeout)]
            );
        }
    }
}

#[test]
fn c12_a_rate_after_a_missed_sweep_spans_both_intervals() {
    let bench = fabric(&[
        "kind = 'silent', to = 'counters', on = 'leaf002', at = '5s', for = '10s'",
        &format!("kind = 'errors', on = '{PORT}', counter = 'rcv_errors', per_second = 50"),
    ]);
    let later = sample(&after(&mut bench.monitor(), 3), PORT);
    assert_eq!(
        (later.seconds(RcvErrors).map(f64::round), later.rate(RcvErrors).map(f64::round)),
        (Some(20.0), Some(50.0))
    );
}

#[test]
fn c13_a_new_port_has_totals_and_no_rise() {
    let bench = fabric(&["kind = 'silent', on = 'cn00007', for = '5s'"]);
    add(&bench, "cn00007", FmConfigErrors, 7);
    let mut monitor = bench.monitor();
    let has_it = |snapshot: &Snapshot| {
        snapshot.topology.nodes().any(|(_, node)| node.label().starts_with("cn00007"))
    };
    assert!(!has_it(&after(&mut monitor, 1)));
    let first = sample(&(0..6).map(|_| after(&mut monitor, 1)).find(has_it).unwrap(), "cn00007");
    assert_eq!(
        (first.value(FmConfigErrors), first.rise(FmConfigErrors), first.rated()),
        (Some(7), None, CounterSet::NONE)
    );
    assert_eq!(sample(&after(&mut monitor, 1), "cn00007").rise(FmConfigErrors), Some(0));
}

#[test]
fn c14_an_unanswered_port_is_unknown_and_not_healthy() {
    let bench = fabric(&["kind = 'silent', to = 'counters', on = 'cn00007', at = '5s'"]);
    let snapshot = after(&mut bench.monitor(), 2);
    let missed = sample(&snapshot, "cn00007");
    assert_eq!(
        (missed.known, missed.rise(RcvErrors), missed.quality),
        (CounterSet::NONE, None, None)
    );
    assert!(snapshot.vl_samples(port(&snapshot.topology, "cn00007")).is_empty());
    assert_ne!(fabwatch_health::check(&snapshot).verdict, Verdict::Ok);
}
