use std::time::Duration;

use fabwatch_history::{Order, Query, Retention, RetentionRequest};
use fabwatch_model::{Counter, Event, EventKind};
use serde_json::Value;

use crate::{Store, at, monitor, of, source};

const DAY: u64 = 24 * 3600;

fn keeping(age: &str, detail: &str, size: &str) -> Retention {
    let [age, detail, period] = [age, detail, "1m"].map(|text| text.parse().unwrap());
    Retention { age, detail, period, size: size.parse().unwrap() }
}

fn time_of(sweep: &Value) -> jiff::Timestamp {
    sweep["time"].as_str().unwrap().parse().unwrap()
}

#[test]
fn a_roll_up_keeps_every_total_and_every_rise() {
    let (mut rolled, mut whole) = (Store::keeping(keeping("1y", "4m", "1GB")), Store::new());
    let mut monitor = monitor(16, &crate::replay::TROUBLE);
    for _ in 0..130 {
        let snapshot = monitor.next_snapshot().unwrap();
        rolled.add(&snapshot);
        whole.add(&snapshot);
    }
    let (sweeps, originals) = (rolled.read(&Query::default()), whole.read(&Query::default()));
    let old = Vec::from_iter(sweeps.iter().filter(|sweep| sweep.get("rolled_up_since").is_some()));
    assert!((17..30).contains(&old.len()), "{} roll-ups", old.len());
    assert_eq!(sweeps[old.len()..], originals[130 - (sweeps.len() - old.len())..]);
    assert!(sweeps.len() - old.len() >= 24);

    for sweep in old {
        let last = originals.iter().find(|original| original["time"] == sweep["time"]).unwrap();
        let ports =
            sweep["ports"].as_array().unwrap().iter().zip(last["ports"].as_array().unwrap());
        for (port, original) in ports.filter(|(_, original)| original["status"] == "ok") {
            for field in ["guid", "time", "counters", "totals"] {
                assert_eq!(port[field], original[field], "{field} at {}", sweep["time"]);
            }
        }
    }
    for order in [Order::Worst, Order::Busiest, Order::Counter(Counter::UnicastRcvPackets)] {
        let [rolled, whole] = [&rolled, &whole].map(|store| {
            let links = store.open().ranking(&Query::default(), order, 100).unwrap().links;
            format!("{links:?}")
        });
        assert_eq!(rolled, whole);
    }

    // The link that went down at 65 s was seen to be gone at 80 s, within the second period.
    let links =
        |store: &Store, second| store.open().topology_at(Some(at(second))).unwrap().1.link_count();
    assert_eq!(
        [65, 85].map(|second| links(&rolled, second)),
        [65, 85].map(|second| links(&whole, second))
    );
    assert_ne!(links(&rolled, 65), links(&rolled, 85));
    let (_, snapshot) = rolled.open().snapshot_at(Some(at(125)), Duration::ZERO).unwrap();
    assert_eq!(snapshot.time.as_second(), at(170).as_second());
}

#[test]
fn a_roll_up_has_the_mean_rate_and_none_where_a_counter_was_cleared() {
    let mut store = Store::keeping(keeping("1y", "8m", "1GB"));
    let faults = [
        "kind = 'errors', on = 'cn00002', counter = 'rcv_errors', per_second = 6, at = '85s', for = '10s'",
        "kind = 'foreign_clear', on = 'cn00002', wide = true, at = '135s'",
    ];
    store.record(&mut monitor(4, &faults), 68);
    let sweeps = store.read(&of("cn00002"));
    let port =
        |second| &sweeps.iter().find(|sweep| time_of(sweep) >= at(second)).unwrap()["ports"][0];
    let seconds = time_of(port(110)).duration_since(time_of(port(70))).as_secs_f64();
    assert!(seconds > 30.0);
    assert_eq!(port(110)["rates"]["rcv_errors"], 60.0 / seconds);
    assert_eq!(
        (&port(140)["rates"]["rcv_errors"], &port(140)["totals"]["rcv_errors"]),
        (&Value::Null, &60.into())
    );
    assert!(port(140)["cleared"].as_array().unwrap().contains(&"rcv_errors".into()));
}

#[test]
fn what_is_too_old_goes_with_its_topologies_and_events() {
    let retention = keeping("10m", "2m", "1GB");
    let mut store = Store::keeping(retention);
    for run in 0..4 {
        let start = Some(at(400 * run));
        let mut monitor =
            crate::monitor_of(fabwatch_sim::fat_tree(4).unwrap(), "", &[], |options| {
                options.virtual_start = start
            });
        for _ in 0..40 {
            let snapshot = monitor.next_snapshot().unwrap();
            let (finding, severity, ports, summary) = Default::default();
            let event = Event {
                time: snapshot.time,
                kind: EventKind::LinkUp,
                finding,
                severity,
                ports,
                summary,
            };
            store.writer().append(&source(), &snapshot, &[event]).unwrap();
            store.writer().settle();
        }
        assert_eq!(store.writer().take_notices(), [""; 0]);
        let remarks = store.writer().take_remarks().concat();
        assert!(remarks.contains("rolled up the sweeps from"), "{remarks}");
        assert_eq!(remarks.contains("dropped the sweeps from"), run > 0, "{remarks}");
        store.reopen(retention);
    }
    let oldest = time_of(&store.read(&Query::default())[0]);
    assert!((at(1590 - 680)..=at(1590 - 540)).contains(&oldest), "{oldest}");
    let events = store.open().events(&Query::default(), usize::MAX).unwrap();
    assert!((at(1590 - 760)..=oldest).contains(&events[0].time), "{}", events[0].time);
    assert_eq!(store.files("topology").len(), 2);
}

#[test]
fn the_size_limit_holds_by_rolling_up_first_and_dropping_next() {
    let mut store = Store::keeping(keeping("1y", "1y", "250kB"));
    let mut monitor = monitor(16, &[]);
    let mut was_rolled_up_whole = false;
    for _ in 0..260 {
        store.record(&mut monitor, 1);
        let files = ["samples", "topology", "events"].map(|folder| store.files(folder)).concat();
        assert!(files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() <= 250_000);
        let oldest = files[0].file_name().unwrap().to_str().unwrap();
        was_rolled_up_whole |=
            oldest.starts_with("000000000001_") && oldest.ends_with("rollup.parquet");
    }
    let notices = store.writer().take_notices();
    assert!(matches!(&notices[..], [it] if it.contains("raise --retain-size")), "{notices:?}");
    let sweeps = store.read(&Query::default());
    assert!(was_rolled_up_whole, "{:#?}", store.files("samples"));
    assert!(time_of(&sweeps[0]) > at(100), "{:#?}", store.files("samples"));
    assert_eq!(
        sweeps.last().unwrap(),
        &serde_json::from_str::<Value>(store.printed.last().unwrap()).unwrap()
    );
}

/// Sweeps from `start` on, `interval` seconds apart, and expects all sweeps so far to be kept whole.
fn run(store: &mut Store, start: u64, interval: u64, sweeps: u64) {
    let mut monitor = crate::monitor_of(fabwatch_sim::fat_tree(2).unwrap(), "", &[], |options| {
        options.virtual_start = Some(at(start));
    });
    for sweep in 0..sweeps {
        // A monitor would spend so long an interval on checks of the topology.
        let (mut snapshot, wait) = (monitor.next_snapshot().unwrap(), (interval - 10) * sweep);
        snapshot.time += Duration::from_secs(wait);
        snapshot.elapsed += Duration::from_secs(wait);
        store.add(&snapshot);
    }
    let summary = store.open().summary(&Query::default()).unwrap();
    assert_eq!((summary.sweeps.count, summary.rolled_up.count), (store.printed.len(), 0));
}

#[test]
fn a_start_without_the_flags_keeps_the_retention_that_was_given() {
    let given = keeping("5y", "3y", "1GB");
    let mut store = Store::keeping(given);
    run(&mut store, 0, 30 * DAY, 20);
    store.reopen(RetentionRequest::default());
    run(&mut store, 570 * DAY + 60, 10, 2);
    let stored = |store: &Store| RetentionRequest::default().resolve(store.path()).unwrap();
    assert_eq!(stored(&store), given);

    let age = "4y".parse().unwrap();
    store.reopen(RetentionRequest { age: Some(age), ..RetentionRequest::default() });
    run(&mut store, 570 * DAY + 120, 10, 1);
    assert_eq!(stored(&store), Retention { age, ..given });

    // The first release stored none.
    std::fs::remove_file(store.path().join("retention.json")).unwrap();
    store.reopen(RetentionRequest::default());
    run(&mut store, 570 * DAY + 180, 10, 2);
}

#[test]
fn starts_with_a_clock_that_is_years_ahead_lose_nothing_however_long_they_run() {
    let mut store = Store::new();
    for (start, interval, sweeps) in [(0, 10, 12), (730 * DAY, DAY / 4, 10), (733 * DAY, 10, 3)] {
        run(&mut store, start, interval, sweeps);
        let remarks = store.writer().take_remarks().concat();
        assert_eq!(remarks.contains("the clock says"), start > 0, "{remarks}");
        store.reopen(RetentionRequest::default());
    }
}
