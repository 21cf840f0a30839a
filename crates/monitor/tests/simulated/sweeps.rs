use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_mad::{Address, Binding, Config, Port, Received, Transport};
use fabwatch_model::Counter::*;
use fabwatch_model::{CounterSet, PortStatus, Snapshot, Verdict};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Sim, fat_tree};
use fabwatch_sweep::Driver;
use fabwatch_sweep::{ClearScope, Explorer, PortDetail};

use crate::bench::*;

/// Gives every error and detail counter of every port a value that no other has.
fn plant_distinct_values(bench: &Bench) {
    let topology = bench.sim.topology();
    let faults: Vec<String> = (0..)
        .zip(topology.sorted_linked_ports())
        .flat_map(|(index, port)| {
            let target = format!("{}:{}", topology.node_of(port).guid, topology.port(port).number);
            (CounterSet::ERRORS | CounterSet::DETAILS).iter().map(move |counter| {
                format!(
                    "kind = 'count', on = '{target}', counter = '{}', add = {}",
                    counter.name(),
                    40 * index + counter as u64
                )
            })
        })
        .collect();
    bench.inject(&faults.iter().map(String::as_str).collect::<Vec<_>>());
}

fn assert_errors_are_true(bench: &Bench, snapshot: &Snapshot) {
    let (truth, seen) = (bench.sim.topology(), &snapshot.topology);
    let selector = fabwatch_model::Selector::new(&truth);
    for port in seen.sorted_linked_ports() {
        let real = selector
            .select(&format!("{}:{}", seen.node_of(port).guid, seen.port(port).number))
            .unwrap()[0];
        for counter in (CounterSet::ERRORS | CounterSet::DETAILS).iter() {
            assert_eq!(
                snapshot.sample(port).value(counter),
                Some(bench.sim.true_count(real, counter)),
                "{} {counter:?}",
                seen.port_label(port)
            );
        }
    }
}

#[test]
fn every_value_reaches_its_own_port_whatever_happens_to_the_replies() {
    let kinds = ["loss", "duplicate", "reorder", "truncate", "wrong_reply", "busy"];
    for (kind, seed) in kinds.into_iter().zip(0..) {
        let bench = Bench::new(
            fat_tree(36).unwrap(),
            &format!("seed = {seed}\nlatency = '200us'"),
            &["kind = 'redirect', share = 0.3"],
        );
        plant_distinct_values(&bench);
        let mut monitor = bench.monitor_with(|options| options.details = true);
        bench.inject(&[&format!("kind = '{kind}', probability = 0.1")]);
        let snapshot = after(&mut monitor, 1);
        assert_errors_are_true(&bench, &snapshot);
        let stats = &snapshot.stats;
        assert!(
            stats.redirects == 12 && stats.retries() + stats.dropped_replies > 20,
            "{kind}: {stats:?}"
        );
        assert_eq!(bench.sim.observed().sets, 0);
    }
}

#[test]
fn a_sweep_costs_two_mads_a_port_and_capabilities_are_asked_once() {
    let bench = Bench::fat_tree(648, &[]);
    let mut monitor = bench.monitor();
    let (first, second) = (after(&mut monitor, 1).stats, after(&mut monitor, 1).stats);
    assert_eq!([&first, &second].map(|stats| stats.mads_in("class_port_info")), [702, 0]);
    assert_eq!(
        ["port_counters", "port_counters_extended"].map(|phase| second.mads_in(phase)),
        [2592; 2]
    );

    let observed = bench.sim.observed();
    assert_eq!(first.mads_sent() + second.mads_sent(), observed.smps + observed.performance_mads);
    assert_eq!(
        (observed.peak_smps, observed.peak_performance, observed.peak_at_one_agent, observed.sets),
        (4, 128, 2, 0)
    );
}

#[test]
fn rates_are_right_however_long_a_port_was_waited_for() {
    let bench = Bench::fat_tree(
        36,
        &["kind = 'errors', on = 'leaf002:30', counter = 'rcv_errors', per_second = 100"],
    );
    let mut monitor = bench.monitor();
    let prompt = after(&mut monitor, 2);
    let id = port(&prompt.topology, "leaf002:30");
    bench.inject(&["kind = 'slow', on = 'leaf002', latency = '15ms'"]);
    let late = after(&mut monitor, 1);
    assert!(late.sample(id).seconds(XmitData).unwrap() > 10.5);
    for counter in [XmitData, RcvPackets, RcvErrors] {
        let ratio =
            late.sample(id).rate(counter).unwrap() / prompt.sample(id).rate(counter).unwrap();
        assert!((0.997..1.003).contains(&ratio), "{counter:?} {ratio}");
    }
}

#[test]
fn the_four_kinds_of_unknown_stay_apart() {
    let bench = Bench::fat_tree(
        36,
        &[
            "kind = 'agent', on = 'cn00002', counters = 'narrow'",
            "kind = 'agent', on = 'cn00003', counters = 'wide_without_symbols'",
            "kind = 'count', on = 'cn00003', counter = 'symbol_errors', add = 70000",
            "kind = 'count', on = 'cn00004', counter = 'rcv_errors', add = 500",
        ],
    );
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    bench.inject(&[
        "kind = 'foreign_clear', on = 'cn00004', wide = true",
        "kind = 'silent', on = 'cn00005'",
    ]);
    let snapshot = after(&mut monitor, 1);
    let sample = |target| snapshot.sample(port(&snapshot.topology, target));

    let lacking = sample("cn00002");
    assert_eq!(
        [XmitWait, UnicastRcvPackets, Qp1Dropped, LinkDowned].map(|counter| lacking.value(counter)),
        [None, None, None, Some(0)]
    );
    assert!(lacking.unread.is_empty() && lacking.saturated.contains(XmitData));
    let stuck = sample("cn00003");
    assert_eq!(
        (stuck.value(SymbolErrors), stuck.rate(SymbolErrors), stuck.saturated),
        (Some(65535), None, SymbolErrors.into())
    );
    let cleared = sample("cn00004");
    assert!(cleared.cleared.contains(RcvErrors) && cleared.rate(RcvErrors).is_none());
    assert!(
        snapshot.totals(port(&snapshot.topology, "cn00004"), &cleared).contains(&(RcvErrors, 500))
    );
    assert_eq!(unread(&snapshot), [("cn00005 mlx5_0 port 1".to_owned(), PortStatus::Timeout)]);
    assert!(sample("cn00005").known.is_empty());
}

#[test]
fn an_attribute_that_fails_costs_neither_the_port_nor_much_time() {
    let bench = Bench::fat_tree(
        36,
        &[
            "kind = 'agent', counters = 'wide_traffic'",
            "kind = 'silent', on = 'leaf002', to = 'extended_counters'",
        ],
    );
    let snapshot = after(&mut bench.monitor(), 1);
    assert_eq!(unread(&snapshot), []);
    let sample = snapshot.sample(port(&snapshot.topology, "leaf002:36"));
    assert_eq!((sample.value(SymbolErrors), sample.value(XmitData)), (Some(0), None));
    assert!(
        sample.unread.contains(XmitData) && sample.saturated - XmitWait.into() == CounterSet::NONE
    );
    assert!(snapshot.stats.timeouts() <= 5, "{:?}", snapshot.stats);
}

#[test]
fn details_that_an_agent_refuses_are_not_asked_again() {
    let bench = Bench::fat_tree(36, &["kind = 'agent', on = 'leaf001', counters = 'narrow'"]);
    let snapshot = after(&mut bench.monitor_with(|options| options.details = true), 2);
    assert_eq!(snapshot.stats.mads_in("details"), 2 * (144 - 36));
    let sample = snapshot.sample(port(&snapshot.topology, "leaf001:1"));
    assert!(
        sample.status == PortStatus::Ok
            && sample.unread.is_empty()
            && sample.value(LoopingErrors).is_none()
    );
}

#[test]
fn a_dead_switch_is_not_asked_port_by_port() {
    for (at, most_timeouts) in [("5s", 1), ("10.003s", 4)] {
        let bench = Bench::fat_tree(36, &[]);
        let mut monitor = bench.monitor();
        let start = bench.sim.now();
        after(&mut monitor, 1);
        let began = bench.sim.now() - start;
        bench.inject(&[&format!(
            "kind = 'silent', on = 'leaf002', to = 'counters', at = {}",
            at.parse::<fabwatch_model::Span>().unwrap().0.saturating_sub(began).as_secs_f64()
        )]);
        let snapshot = after(&mut monitor, 1);
        assert!((1..=most_timeouts).contains(&snapshot.stats.timeouts()), "{:?}", snapshot.stats);
        assert!(
            unread(&snapshot).len() > 20
                && unread(&snapshot).iter().all(|(name, _)| name.starts_with("leaf002"))
        );
    }
}

#[test]
fn a_slow_agent_is_not_buried_in_resends() {
    let bench = Bench::fat_tree(36, &["kind = 'slow', on = 'leaf002', latency = '60ms'"]);
    let snapshot = after(&mut bench.monitor(), 2);
    assert_eq!(
        (unread(&snapshot), snapshot.stats.retries(), bench.sim.observed().peak_at_one_agent),
        (vec![], 0, 2)
    );
}

#[test]
fn clearing_at_a_fraction_touches_only_full_error_counters_and_keeps_their_totals() {
    let bench = Bench::fat_tree(
        36,
        &[
            "kind = 'agent', counters = 'wide_traffic'",
            "kind = 'errors', on = 'leaf001:3', counter = 'symbol_errors', per_second = 1500",
            "kind = 'count', on = 'leaf001:3', counter = 'rcv_errors', add = 77",
        ],
    );
    let mut monitor = bench.monitor_with(|options| options.clear_at = Some(0.5));
    after(&mut monitor, 1);
    let id = port(monitor.topology(), "leaf001:3");
    for _ in 0..10 {
        let sample = after(&mut monitor, 1).sample(id);
        assert!(sample.cleared.is_empty() && !sample.saturated.contains(SymbolErrors));
        assert!((1495.0..1505.0).contains(&sample.rate(SymbolErrors).unwrap()));
    }
    let snapshot = after(&mut monitor, 1);
    let [(SymbolErrors, total)] = snapshot.totals(id, &snapshot.sample(id))[..] else { panic!() };
    let truth = bench.sim.true_count(port(&bench.sim.topology(), "leaf001:3"), SymbolErrors);
    assert!(truth > 160_000 && (0..30).contains(&(truth - total)), "{total} of {truth}");
    assert_eq!((snapshot.sample(id).value(RcvErrors), bench.sim.observed().sets), (Some(77), 3));
}

#[test]
fn clear_zeroes_the_named_ports_in_every_form_and_says_which_did_not_answer() {
    for (scope, keeps_traffic) in [(ClearScope::Errors, true), (ClearScope::Everything, false)] {
        let bench = Bench::fat_tree(36, &[]);
        plant_distinct_values(&bench);
        let driver = bench.driver(Config::default());
        let explorer = Explorer::discover(&driver, PortDetail::OneEnd, Default::default()).unwrap();
        bench.inject(&[
            "kind = 'silent', on = 'cn00009'",
            "kind = 'lid_change', on = 'cn00007', lid = 8",
            "kind = 'lid_change', on = 'cn00008', lid = 7",
        ]);
        let ports =
            ["leaf002:4", "cn00009", "cn00007"].map(|target| port(explorer.topology(), target));
        let outcomes = fabwatch_sweep::clear(&driver, &explorer, &ports, scope).unwrap();
        assert_eq!(
            outcomes,
            [Ok(vec![]), Err("no response".to_owned()), Err("its LID has just moved".to_owned())]
        );

        let snapshot = after(&mut bench.monitor_with(|options| options.details = true), 1);
        let values = |target| {
            let sample = snapshot.sample(port(&snapshot.topology, target));
            Vec::from_iter(
                sample.technology.counters().iter().map(|counter| sample.value(counter).unwrap()),
            )
        };
        assert_eq!(values("leaf002:4")[SymbolErrors as usize..], [0; 23]);
        assert_eq!(values("leaf002:4")[XmitData as usize] > 1 << 36, keeps_traffic);
        assert!(
            ["leaf002:5", "cn00007", "cn00008"]
                .into_iter()
                .all(|target| !values(target).contains(&0))
        );
    }
}

#[test]
fn dropped_management_packets_shrink_the_windows_for_a_while() {
    let bench = Bench::fat_tree(
        36,
        &[
            "kind = 'errors', on = 'leaf001:1', counter = 'vl15_dropped', per_second = 1, for = '45s'",
            "kind = 'errors', on = 'leaf002:1', counter = 'qp1_dropped', per_second = 1, for = '5s'",
        ],
    );
    let mut monitor = bench.monitor();
    let windows = |snapshot: Snapshot| {
        (snapshot.stats.smp_window, snapshot.stats.window, snapshot.stats.node_window)
    };
    assert_eq!(
        [1, 1, 3, 100].map(|count| windows(after(&mut monitor, count))),
        [(4, 128, 2), (2, 64, 1), (1, 64, 1), (4, 128, 2)]
    );
}

/// The simulator, behind a local port that will not send counter requests to some LIDs.
struct Refusing(Arc<Sim>, Range<u32>);

impl Transport for Refusing {
    fn bind(&self, binding: &Binding) -> io::Result<()> {
        self.0.bind(binding)
    }

    fn send(&self, to: &Address, mad: &[u8], timeout: Duration) -> io::Result<()> {
        if to.qp == 1 && self.1.contains(&to.lid.0) {
            Err(io::Error::other("not allowed"))
        } else {
            self.0.send(to, mad, timeout)
        }
    }

    fn receive(&self, mad: &mut Vec<u8>) -> io::Result<Option<Received>> {
        self.0.receive(mad)
    }

    fn wait(&self, timeout: Duration) -> io::Result<()> {
        self.0.wait(timeout)
    }

    fn now(&self) -> Instant {
        self.0.now()
    }
}

#[test]
fn a_request_that_cannot_be_sent_is_no_timeout_and_gives_its_cause() {
    let watch = |lids| {
        let port = Port::new(Refusing(Bench::fat_tree(36, &[]).sim, lids), Config::default());
        Monitor::start(Driver::new(port, Arc::default()).unwrap(), Options::default())
            .unwrap()
            .watch_once()
    };
    let snapshot = watch(7..8).unwrap();
    assert_eq!(unread(&snapshot), [("cn00007 mlx5_0 port 1".to_owned(), PortStatus::SendFailed)]);
    assert_eq!(
        (snapshot.stats.send_error.as_deref(), fabwatch_health::check(&snapshot).verdict),
        (Some("not allowed"), Verdict::Unknown)
    );
    assert_eq!(watch(0..100).unwrap_err().to_string(), "not allowed");
}
