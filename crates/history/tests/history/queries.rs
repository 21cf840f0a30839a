use std::time::Duration;

use fabwatch_history::{Error, Order, Query, Retention};
use fabwatch_model::{Counter, Event, EventKind, FindingKind, NamedPort, Selector, Verdict};

use crate::{Store, at, monitor, of, source};

/// Errors from 95 s to 125 s, cleared by somebody at 155 s.
const NIGHT: [&str; 3] = [
    "kind = 'errors', on = 'cn00003', counter = 'symbol_errors', per_second = 50, at = '95s', for = '30s'",
    "kind = 'foreign_clear', on = 'cn00003', wide = true, at = '155s'",
    "kind = 'errors', on = 'cn00005', counter = 'rcv_errors', per_second = 0.1, at = '100s', for = '45s'",
];

#[test]
fn a_period_and_a_selection_narrow_the_sweeps() {
    let mut store = Store::new();
    store.record(&mut monitor(8, &["kind = 'link_down', on = 'cn00002', at = '25s'"]), 12);
    let all = store.read(&Query::default());
    let time = |index: usize| all[index]["time"].as_str().unwrap().parse().ok();
    assert_eq!(
        store.read(&Query { since: time(3), until: time(9), ..Query::default() }),
        all[3..=9]
    );

    let host = store.read(&of("cn00002"));
    let counts: Vec<usize> =
        host.iter().map(|sweep| sweep["ports"].as_array().unwrap().len()).collect();
    assert_eq!(counts, [1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    assert!(all[2]["ports"].as_array().unwrap().contains(&host[2]["ports"][0]));
    assert_eq!(host[4]["changes"][0]["kind"], "link_removed");
    assert_eq!(store.read(&of("cn00003"))[4]["changes"], serde_json::json!([]));
    assert_eq!(store.read(&Query { since: Some(at(60)), ..of("cn00002") }).len(), 6);
    assert!(matches!(store.open().sweeps(&of("cn99999"), |_| Ok(())), Err(Error::Select(_))));
}

#[test]
fn a_check_of_the_past_finds_what_a_live_one_did() {
    let (mut store, mut monitor) = (Store::new(), monitor(40, &crate::replay::TROUBLE));
    let mut findings = 0;
    let snapshots = Vec::from_iter((0..18).map(|_| monitor.next_snapshot().unwrap()));
    for snapshot in snapshots.iter() {
        store.add(snapshot);
    }
    for live in &snapshots {
        let (_, stored) = store.open().snapshot_at(Some(live.time), Duration::ZERO).unwrap();
        let told = |snapshot| {
            let report = fabwatch_health::check(snapshot);
            let findings =
                report.findings.into_iter().map(|finding| (finding.summary, finding.ports));
            (report.verdict, report.judged_ports, Vec::from_iter(findings))
        };
        assert_eq!(told(&stored), told(live), "at {}", live.time);
        findings += told(live).2.len();
    }
    assert!(findings > 50);
}

#[test]
fn a_window_keeps_the_errors_that_somebody_cleared() {
    let mut store = Store::new();
    store.record(&mut monitor(8, &NIGHT[..2]), 30);
    let check = |second, window| {
        let (_, snapshot) =
            store.open().snapshot_at(Some(at(second)), Duration::from_secs(window)).unwrap();
        let port = Selector::new(&snapshot.topology).select("cn00003").unwrap()[0];
        let sample = snapshot.sample(port);
        let seconds = sample.seconds(Counter::SymbolErrors).unwrap().round();
        (fabwatch_health::check(&snapshot), sample.rise(Counter::SymbolErrors).unwrap(), seconds)
    };
    assert_eq!(check(85, 60).0.verdict, Verdict::Ok);
    assert_eq!(check(115, 0).0.findings[0].kind, FindingKind::BadCable);
    assert_eq!(check(295, 0).0.verdict, Verdict::Ok);
    let (report, rise, seconds) = check(295, 250);
    assert_eq!((rise, seconds), (1500, 250.0));
    assert!(report.findings.iter().any(|finding| finding.kind == FindingKind::BadCable));
}

#[test]
fn a_time_that_was_not_watched_is_not_judged() {
    let mut store = Store::new();
    assert!(matches!(store.open().snapshot_at(None, Duration::ZERO), Err(Error::Empty(_))));
    store.record(&mut monitor(4, &[]), 3);
    let look = |time| store.open().snapshot_at(Some(time), Duration::ZERO).map(|_| ());
    assert!(matches!(look(at(0) - Duration::from_secs(5)), Err(Error::TooEarly { .. })));
    assert!(look(at(70)).is_ok());
    assert!(matches!(look(at(3600)), Err(Error::Gap { .. })));
}

#[test]
fn links_are_ranked_by_what_rose_in_the_period() {
    let (mut store, mut monitor) = (Store::new(), monitor(8, &NIGHT));
    store.record(&mut monitor, 20);
    let worst = store.open().ranking(&Query::default(), Order::Worst, 10).unwrap();
    let first_ends = Vec::from_iter(worst.links.iter().map(|link| &link.ends[0]));
    assert_eq!((worst.links_read, worst.links_risen), (26, 2));
    assert_eq!(
        (&*first_ends[0].label, first_ends[0].rise(Counter::SymbolErrors)),
        ("cn00003 mlx5_0 port 1", Some(1500))
    );
    assert!(first_ends[0].lower_bounds.contains(Counter::SymbolErrors));
    assert_eq!(first_ends[1].rise(Counter::RcvErrors), Some(4));
    let early = Query { until: Some(at(90)), ..Query::default() };
    assert_eq!(store.open().ranking(&early, Order::Worst, 10).unwrap().links_risen, 0);
    assert_eq!(store.open().ranking(&of("cn00005"), Order::Worst, 10).unwrap().links.len(), 1);

    let busiest = store.open().ranking(&early, Order::Busiest, 3).unwrap();
    let last = monitor.next_snapshot().unwrap();
    let mut live: Vec<f64> = last
        .topology
        .sorted_links()
        .into_iter()
        .map(|(a, b)| {
            [a, b]
                .map(|port| last.sample(port).rate(Counter::XmitData).unwrap())
                .into_iter()
                .fold(0.0, f64::max)
        })
        .collect();
    live.sort_by(|a, b| b.total_cmp(a));
    assert_eq!(busiest.links.len(), 3);
    for (link, live) in busiest.links.iter().zip(live) {
        assert!((link.ends[0].rate(Counter::XmitData).unwrap() / live - 1.0).abs() < 1e-3);
    }
}

#[test]
fn events_are_kept_across_files_and_runs_and_found_by_time_and_port() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    let snapshot = monitor.next_snapshot().unwrap();
    let ports = ["cn00002", "cn00003"].map(|host| {
        NamedPort::of(
            &snapshot.topology,
            Selector::new(&snapshot.topology).select(host).unwrap()[0],
        )
    });
    let event = |number: u64| Event {
        time: at(number),
        kind: EventKind::ALL[usize::try_from(number).unwrap() % EventKind::ALL.len()],
        finding: number.is_multiple_of(2).then(|| "bad_cable".to_owned()),
        severity: None,
        ports: ports[..usize::try_from(number).unwrap() % 3].to_vec(),
        summary: format!("\"{number}\"\n\0\u{1b}[2J\u{fffd}"),
    };
    let events: Vec<Event> = (0..2700).map(event).collect();
    store.writer().append(&source(), &snapshot, &events[..10]).unwrap();
    store.reopen(Retention::default());
    for chunk in events[10..].chunks(1100) {
        store.writer().append_events(chunk).unwrap();
    }
    assert_eq!(store.files("events").len(), 2);

    let read = |query: &Query, limit| store.open().events(query, limit).unwrap();
    assert_eq!(read(&Query::default(), usize::MAX), events);
    assert_eq!(read(&Query::default(), 600), events[2100..]);
    let query = Query { since: Some(at(4)), until: Some(at(8)), ..of("cn00003") };
    assert_eq!(read(&query, usize::MAX), [event(5), event(8)]);
}
