use fabwatch_mad::wire::opa::perf::{
    CLEAR_PORT_STATUS, DataPortCounters, ErrorInfo, ErrorPortCounters, PortBlock,
};
use fabwatch_model::Counter::*;
use fabwatch_model::{Guid, Lid, NodeKind, PortStatus, Technology, Topology};
use fabwatch_sweep::{ClearScope, Explorer, PortDetail, TOPOLOGY_CHECKS};

use super::*;

const PORT: &str = "leaf002:5";

#[test]
fn a_quiet_sweep_sends_what_opa_fm_does_and_upkeep_adds_at_most_15_percent() {
    for (vl_counters, expected) in [(true, 1872), (false, 1440)] {
        let bench = Bench::new(opa_fat_tree(1152).unwrap(), "", &[]);
        let mut monitor =
            bench.monitor_with(|options| options.scope.omni_path.vl_counters = vl_counters);
        let first = after(&mut monitor, 1).stats;
        assert_eq!(
            ["host_class_port_info", "switch_class_port_info", "switch_error_info"]
                .map(|phase| first.mads_in(phase)),
            [1152, 72, 0]
        );
        // The slowest rota takes 60 sweeps.
        let mut upkeep = 0;
        for _ in 0..60 {
            let stats = after(&mut monitor, 1).stats;
            let extra = stats.mads_in("error_rota") + stats.mads_in(TOPOLOGY_CHECKS);
            assert_eq!((stats.mads_in("port_status"), stats.mads_sent() - extra), (1152, expected));
            upkeep += extra;
        }
        let share = upkeep as f64 / (60 * expected) as f64;
        println!("upkeep adds {:.1}% to {expected} MADs", 100.0 * share);
        assert!(share <= 0.15, "{share}");
        let observed = bench.sim.observed();
        assert!(
            observed.sets == 0 && observed.peak_at_one_agent <= 2 && observed.peak_smps <= 4,
            "{observed:?}"
        );
    }
}

#[test]
fn every_value_reaches_its_own_port_whatever_happens_to_the_replies() {
    for (kind, seed) in
        ["loss", "duplicate", "reorder", "truncate", "wrong_reply", "busy"].into_iter().zip(0..)
    {
        let settings = format!("seed = {seed}\nlatency = '200us'");
        // A false redirection names no port, and so cannot be told from a true one.
        let redirect = (kind != "wrong_reply").then_some("kind = 'redirect', share = 0.3");
        let bench = Bench::new(opa_fat_tree(72).unwrap(), &settings, redirect.as_slice());
        let topology = bench.sim.topology();
        let faults = (0..).zip(topology.sorted_linked_ports()).flat_map(|(index, port)| {
            let target = format!("{}:{}", topology.node_of(port).guid, topology.port(port).number);
            CounterSet::OPA_ERRORS.iter().map(move |counter| {
                let count = (50 * index + counter as u64) % counter.opa_max();
                format!(
                    "kind = 'count', on = '{target}', counter = '{}', add = {count}",
                    counter.name()
                )
            })
        });
        bench.inject(&Vec::from_iter(Vec::from_iter(faults).iter().map(String::as_str)));
        let mut monitor = bench.monitor();
        bench.inject(&[&format!("kind = '{kind}', probability = 0.1")]);
        let snapshot = after(&mut monitor, 1);
        assert_errors_are_true(&bench, &snapshot);
        assert!(
            (snapshot.stats.redirects > 0) == redirect.is_some()
                && snapshot.stats.retries() + snapshot.stats.dropped_replies > 10,
            "{kind}"
        );
    }
}

/// A switch with a host on each of `linked`.
fn star(ports: u8, linked: impl IntoIterator<Item = u8>) -> Topology {
    let mut topology = Topology::default();
    topology.technology = Technology::OmniPath;
    let mut add = |name: String, kind, ports, lid: u8| {
        let id = topology.add_node(Guid(0x100 + u64::from(lid)), kind, ports).unwrap();
        topology.node_mut(id).description = Some(name);
        let agent = topology.node(id).ports().next().unwrap();
        topology.port_mut(agent).lid = Some(Lid(1 + u32::from(lid)));
        agent
    };
    let switch = add("star".to_owned(), NodeKind::Switch, ports, 0);
    let hosts = Vec::from_iter(
        linked.into_iter().map(|port| (port, add(format!("h{port}"), NodeKind::Host, 1, port))),
    );
    for (number, host) in hosts {
        topology.connect(topology.node_of(switch).port(number).unwrap(), host);
    }
    topology
}

#[test]
fn ports_are_packed_by_their_lanes_and_each_keeps_only_its_own() {
    let faults = [(0, ""), (3, "0, 1, 2"), (4, "1"), (5, "4")]
        .map(|(port, vls)| format!("kind = 'data_vls', on = 'star:{port}', vls = [{vls}]"));
    let bench =
        Bench::new(star(8, [1, 2, 3, 4, 5, 7, 8]), "", &faults.each_ref().map(String::as_str));
    let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |_| {});
    let snapshot = after(&mut monitor, 1);
    let requests = tap.take().into_iter().filter(|sent| sent.attribute == DataPortCounters::ID);
    assert_eq!(
        Vec::from_iter(requests.map(|sent| (sent.ports, sent.select))),
        [(vec![1, 2, 3], 0x8007), (vec![0, 7, 8], 0x8001), (vec![4], 0x8002), (vec![5], 0x8010)]
    );
    let vls = |target| snapshot.vl_samples(port(&snapshot.topology, target));
    assert_eq!(
        ["star:1", "star:3", "h5"]
            .map(|target| Vec::from_iter(vls(target).iter().map(|(vl, _)| *vl))),
        [vec![0, 15], vec![0, 1, 2, 15], vec![4, 15]]
    );
    for target in ["star:1", "star:3", "star:5", "h3"] {
        let sum: u64 = vls(target).iter().map(|(_, vl)| vl.value(XmitData).unwrap()).sum();
        assert_eq!(Some(sum), sample(&snapshot, target).value(XmitData), "{target}");
    }
}

#[test]
fn a_switch_of_250_ports_is_read_in_every_word_of_the_mask() {
    let bench = Bench::new(star(250, 1..=250), "", &[]);
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    for number in [63, 64, 130, 250] {
        add(&bench, &format!("star:{number}"), RcvErrors, number);
    }
    bench.inject(&["kind = 'lost_lanes', on = 'star:249', xmit = 2"]);
    let snapshot = after(&mut monitor, 1);
    assert_errors_are_true(&bench, &snapshot);
    assert_eq!((snapshot.tallies().downgraded_ports, snapshot.tallies().error_info_ports), (2, 4));
}

#[test]
fn errors_below_the_resolution_wait_for_the_rota_and_have_no_rate_meanwhile() {
    let bench = fabric(&[]);
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    // From just after this switch's turn in the rota.
    (0..10)
        .map(|_| after(&mut monitor, 1))
        .find(|snapshot| sample(snapshot, PORT).coarse.is_empty())
        .unwrap();
    add(&bench, PORT, LocalLinkIntegrityErrors, 8191);
    let hidden = sample(&after(&mut monitor, 1), PORT);
    assert_eq!(hidden.coarse, CounterSet::of(&[LocalLinkIntegrityErrors, LinkErrorRecoveries]));
    assert_eq!(
        (
            hidden.value(LocalLinkIntegrityErrors),
            hidden.rate(LocalLinkIntegrityErrors),
            hidden.rate(RcvErrors)
        ),
        (Some(0), None, Some(0.0))
    );

    add(&bench, PORT, LocalLinkIntegrityErrors, 1);
    let snapshot = after(&mut monitor, 1);
    let read = sample(&snapshot, PORT);
    assert_eq!(
        (
            read.rise(LocalLinkIntegrityErrors),
            read.seconds(LocalLinkIntegrityErrors).map(f64::round)
        ),
        (Some(8192), Some(20.0))
    );
    assert_eq!(snapshot.stats.mads_in("error_port_counters"), 1);

    add(&bench, PORT, LinkErrorRecoveries, 1);
    assert_eq!(sample(&after(&mut monitor, 8), PORT).rise(LinkErrorRecoveries), Some(1));
}

#[test]
fn a_resolution_of_zero_hides_nothing() {
    let bench = fabric(&[]);
    let mut monitor =
        bench.monitor_with(|options| options.scope.omni_path.link_integrity_resolution = 0);
    assert!(!sample(&after(&mut monitor, 2), PORT).coarse.contains(LocalLinkIntegrityErrors));
    add(&bench, PORT, LocalLinkIntegrityErrors, 1);
    assert_eq!(sample(&after(&mut monitor, 1), PORT).rise(LocalLinkIntegrityErrors), Some(1));
}

#[test]
fn only_counters_over_their_limit_are_cleared_with_ports_grouped_by_mask_and_then_their_records() {
    let bench = fabric(&[]);
    for (number, count) in [(4, 217), (5, 218), (6, 218), (7, 255)] {
        add(&bench, &format!("leaf002:{number}"), UncorrectableErrors, count);
    }
    add(&bench, "leaf002:6", LinkErrorRecoveries, 3_758_096_378);
    add(&bench, "leaf002:7", RcvErrors, 1 << 40);
    let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), clearing);
    assert!(sample(&after(&mut monitor, 1), "leaf002:7").saturated.contains(UncorrectableErrors));
    let sets = tap.take().into_iter().filter(|sent| sent.method == Method::SET);
    assert_eq!(
        Vec::from_iter(sets.map(|set| (set.attribute, set.ports, set.select))),
        [
            (CLEAR_PORT_STATUS, vec![5, 7], 0x20),
            (CLEAR_PORT_STATUS, vec![6], 0xA0),
            (ErrorInfo::ID, vec![4, 5, 6], 0x0400_0000),
            (ErrorInfo::ID, vec![7], 0x8400_0000),
        ]
    );

    add(&bench, PORT, UncorrectableErrors, 2);
    let snapshot = after(&mut monitor, 1);
    let later = sample(&snapshot, PORT);
    assert_eq!(
        (
            later.value(UncorrectableErrors),
            later.rate(UncorrectableErrors).map(|rate| (rate * 10.0).round())
        ),
        (Some(2), Some(2.0))
    );
    assert_eq!(
        (snapshot.tallies().unexpectedly_cleared_ports, snapshot.tallies().error_info_ports),
        (0, 1)
    );
    assert!(snapshot.error_records(port(&snapshot.topology, PORT))[0].is_new);
}

#[test]
fn records_are_read_only_when_an_error_was_counted_and_are_new_only_once() {
    let bench = fabric(&[&format!(
        "kind = 'count', on = '{PORT}', counter = 'rcv_errors', add = 1, code = 5"
    )]);
    let mut monitor = bench.monitor();
    let mut next = || {
        let snapshot = after(&mut monitor, 1);
        let records = snapshot.error_records(port(&snapshot.topology, PORT));
        (
            snapshot.stats.mads_in("switch_error_info"),
            Vec::from_iter(records.iter().map(|record| (record.counter, record.is_new))),
        )
    };
    assert_eq!(next(), (1, vec![(RcvErrors, false)]));
    add(&bench, PORT, XmitDiscards, 9);
    assert_eq!(next(), (0, vec![(RcvErrors, false)]));
    add(&bench, PORT, FmConfigErrors, 1);
    assert_eq!(next(), (1, vec![(RcvErrors, false), (FmConfigErrors, true)]));
    assert_eq!(next(), (0, vec![(RcvErrors, false), (FmConfigErrors, false)]));

    let silent =
        after(&mut bench.monitor_with(|options| options.scope.omni_path.error_info = false), 1);
    assert_eq!(
        (silent.stats.mads_in("switch_error_info"), silent.tallies().error_info_ports),
        (0, 0)
    );
}

#[test]
fn a_fall_is_someone_elses_clear_unless_the_link_came_up() {
    let bench = fabric(&[]);
    for target in [PORT, "leaf002:6"] {
        add(&bench, target, RcvErrors, 5);
    }
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    bench.inject(&[
        &format!("kind = 'link_down', on = '{PORT}', for = '1us'"),
        "kind = 'foreign_clear', on = 'leaf002:6', wide = true",
    ]);
    let snapshot = after(&mut monitor, 1);
    let (bounced, cleared) = (sample(&snapshot, PORT), sample(&snapshot, "leaf002:6"));
    assert_eq!(
        (bounced.reset.len(), bounced.cleared, bounced.rate(RcvErrors)),
        (4, CounterSet::NONE, None)
    );
    assert!(cleared.cleared.contains(RcvErrors) && cleared.rate(RcvErrors).is_none());
    assert_eq!(snapshot.tallies().unexpectedly_cleared_ports, 1);
    assert!(snapshot.totals(port(&snapshot.topology, PORT), &bounced).contains(&(RcvErrors, 5)));
}

#[test]
fn rates_count_eight_bytes_a_flit() {
    let snapshot = after(&mut fabric(&[]).monitor(), 2);
    let id = port(&snapshot.topology, PORT);
    let (read, vls) = (snapshot.sample(id), snapshot.vl_samples(id));
    let expected = 8.0 * read.rise(XmitData).unwrap() as f64 / read.seconds(XmitData).unwrap();
    assert!(expected > 1e6 && read.rate(XmitData) == Some(expected));
    assert!(
        (vls.iter().map(|(_, vl)| vl.rate(XmitData).unwrap()).sum::<f64>() - expected).abs() < 1.0
    );
}

#[test]
fn skipped_nodes_are_sent_no_counter_request() {
    let bench = fabric(&[]);
    let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |options| {
        options.scope.skip = vec!["hosts".into(), "leaf002".into()]
    });
    let snapshot = after(&mut monitor, 2);
    let tallies = snapshot.tallies();
    assert_eq!(
        (tallies.skipped_nodes, tallies.skipped_ports, tallies.silent_ports),
        (73, 72 + 49, 0)
    );
    assert_eq!(sample(&snapshot, PORT).status, PortStatus::Excluded);
    let skipped = [lid(&monitor, PORT), lid(&monitor, "cn00007")];
    assert!(tap.take().iter().all(|sent| !skipped.contains(&sent.lid)));

    let options = Options {
        scope: fabwatch_monitor::Scope { skip: vec!["nobody".into()], ..<_>::default() },
        ..<_>::default()
    };
    assert!(
        Monitor::start(bench.driver(Config::default()), options)
            .unwrap_err()
            .to_string()
            .contains("nobody")
    );
}

#[test]
fn parallel_nodes_and_the_node_window_multiply() {
    let bench = Bench::new(opa_fat_tree(1152).unwrap(), "latency = '200us'", &[]);
    assert_eq!(
        unread(&after(
            &mut bench.monitor_with(|options| options.scope.parallel_nodes = Some(10)),
            1
        )),
        []
    );
    assert_eq!(bench.sim.observed().peak_performance, 20);
}

#[test]
fn retries_are_stepped_or_fixed() {
    let sends = |is_fixed| {
        let (bench, mut config) =
            (fabric(&["kind = 'silent', to = 'counters', on = 'cn00007'"]), Config::default());
        if is_fixed {
            config.general.is_fixed = true;
            config.general.min_wait = Duration::from_millis(250);
        }
        let (tap, mut monitor) = Tap::monitor(&bench, config, |_| {});
        after(&mut monitor, 1);
        let times = Vec::from_iter(
            tap.take()
                .into_iter()
                .filter(|sent| sent.lid == lid(&monitor, "cn00007"))
                .map(|sent| sent.at),
        );
        Vec::from_iter(times.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()))
    };
    assert_eq!(sends(true), [250, 250]);
    let stepped = sends(false);
    assert!(
        (5..=6).contains(&stepped.len()) && stepped[0] >= 35 && stepped.is_sorted(),
        "{stepped:?}"
    );
}

#[test]
fn a_failed_read_of_errors_is_unknown_and_made_up_for() {
    let bench = fabric(&[]);
    let (tap, mut monitor) = Tap::monitor(&bench, Config::default(), |_| {});
    after(&mut monitor, 1);
    add(&bench, PORT, RcvErrors, 40);
    tap.on_send(|sent| Ok(sent.attribute != ErrorPortCounters::ID));
    let gap = sample(&after(&mut monitor, 1), PORT);
    assert_eq!(
        (gap.unread, gap.value(RcvErrors), gap.rate(XmitData).is_some()),
        (CounterSet::OPA_ERRORS, None, true)
    );
    tap.on_send(|_| Ok(true));
    assert_eq!(sample(&after(&mut monitor, 1), PORT).rate(RcvErrors).map(f64::round), Some(2.0));
}

#[test]
fn clear_zeroes_the_named_ports_and_their_records() {
    for (scope, keeps_traffic) in [(ClearScope::Errors, true), (ClearScope::Everything, false)] {
        let bench = fabric(&[]);
        for target in [PORT, "leaf002:6", "cn00007"] {
            add(&bench, target, FmConfigErrors, 3);
        }
        let driver = bench.driver(Config::default());
        let explorer = Explorer::discover(&driver, PortDetail::OneEnd, <_>::default()).unwrap();
        let ports = [PORT, "cn00007"].map(|target| port(explorer.topology(), target));
        assert_eq!(
            fabwatch_sweep::clear(&driver, &explorer, &ports, scope).unwrap(),
            [Ok(vec![]), Ok(vec![])]
        );
        let snapshot = after(&mut bench.monitor(), 1);
        assert_eq!(
            [PORT, "leaf002:6", "cn00007"]
                .map(|target| sample(&snapshot, target).value(FmConfigErrors)),
            [0, 3, 0].map(Some)
        );
        assert_eq!(sample(&snapshot, PORT).value(XmitData).unwrap() > 1 << 34, keeps_traffic);
    }
}

#[test]
fn a_clear_whose_reply_is_lost_is_not_done_again() {
    let errors = format!(
        "kind = 'errors', on = '{PORT}', counter = 'uncorrectable_errors', per_second = 20"
    );
    let bench = fabric(&["kind = 'clears', outcome = 'unconfirmed'", &errors]);
    add(&bench, PORT, UncorrectableErrors, 218);
    let mut monitor = bench.monitor_with(clearing);
    assert_eq!(after(&mut monitor, 1).stats.mads_in("switch_clear_port_status"), 1);
    assert_eq!(
        sample(&after(&mut monitor, 1), PORT).rate(UncorrectableErrors).map(f64::round),
        Some(20.0)
    );
}

#[test]
fn a_count_that_is_back_at_its_old_value_after_a_bounce_has_no_rate() {
    let bench = fabric(&[]);
    add(&bench, PORT, RcvErrors, 30);
    let mut monitor = bench.monitor();
    after(&mut monitor, 1);
    let again =
        format!("kind = 'count', on = '{PORT}', counter = 'rcv_errors', add = 30, at = '1s'");
    bench.inject(&[&format!("kind = 'link_down', on = '{PORT}', for = '1us'"), &again]);
    let bounced = sample(&after(&mut monitor, 1), PORT);
    assert_eq!((bounced.value(RcvErrors), bounced.rate(RcvErrors)), (Some(30), None));
}

#[test]
fn clear_fails_a_port_that_only_acknowledges() {
    let bench = fabric(&["kind = 'clears', outcome = 'ignored'"]);
    add(&bench, PORT, FmConfigErrors, 3);
    let driver = bench.driver(Config::default());
    let explorer = Explorer::discover(&driver, PortDetail::OneEnd, <_>::default()).unwrap();
    let ports = [port(explorer.topology(), PORT)];
    let answers = fabwatch_sweep::clear(&driver, &explorer, &ports, ClearScope::Errors).unwrap();
    assert_eq!(answers, [Err("it acknowledged the clear, but kept its counts".to_owned())]);
}
