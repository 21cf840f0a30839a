//! The past is what was said.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_history::{History, Query, Retention, Said};
use fabwatch_model::{
    FabricStatus, Finding, FindingKind, FindingRecord, FindingState, Life, ServerStatus, Severity,
    SilenceNote, Snapshot, Subject, Verdict,
};
use fabwatch_monitor::Monitor;

use crate::{Store, at, monitor_of};

const INTERVAL: Duration = Duration::from_secs(10);

fn monitor_from(second: u64) -> Monitor {
    monitor_of(fabwatch_sim::fat_tree(2).unwrap(), "", &[], |it| {
        it.virtual_start = Some(at(second))
    })
}

/// A finding whose words are new in every sweep.
fn record(host: &str, severity: Severity, snapshot: &Snapshot) -> FindingRecord {
    let subject = Subject::Host { name: host.to_owned() };
    let finding = Finding::new(FindingKind::NodeRebooted, severity, subject);
    let life = Life { state: FindingState::Open, opened: at(0), last_seen: snapshot.time };
    let summary = format!("as of {}", snapshot.time);
    FindingRecord { life: Some(life), summary, ..FindingRecord::of(&finding, snapshot) }
}

/// `a` is open throughout. `b` is a warning from sweep 10, critical from 20, silenced from 30, and
/// gone from 40.
fn status(sweep: u64, snapshot: &Snapshot) -> FabricStatus {
    let mut status = FabricStatus { verdict: Verdict::Warning, ..FabricStatus::default() };
    status.findings.push(Arc::new(record("a", Severity::Warning, snapshot)));
    let critical = record("b", Severity::Critical, snapshot);
    match sweep {
        10..20 => status.findings.push(Arc::new(record("b", Severity::Warning, snapshot))),
        20..30 => {
            status.findings.insert(0, Arc::new(critical));
            status.verdict = Verdict::Critical;
        }
        30..40 => {
            let silence = Some(SilenceNote { reason: "known".to_owned(), until: Some(at(9999)) });
            status.silenced.push(Arc::new(FindingRecord { silence, ..critical }));
        }
        _ => {}
    }
    status
}

fn serve(store: &mut Store, start: u64, sweeps: u64) -> Vec<(jiff::Timestamp, FabricStatus)> {
    let mut monitor = monitor_from(start);
    let each = |sweep| {
        let snapshot = monitor.next_snapshot().unwrap();
        let status = status(sweep, &snapshot);
        store.writer().set_status(
            snapshot.time,
            ServerStatus {
                fabric: status.clone().into(),
                interval: INTERVAL,
                ..ServerStatus::default()
            },
        );
        store.add(&snapshot);
        (snapshot.time, status)
    };
    (0..sweeps).map(each).collect()
}

fn said_at(history: &mut History, time: Option<jiff::Timestamp>) -> Option<Said> {
    history.sweep_at(time, Duration::ZERO).unwrap().said
}

fn essence(status: &FabricStatus) -> String {
    let lists = [&status.findings, &status.silenced]
        .map(|list| Vec::from_iter(list.iter().map(|it| (&it.id, it.severity, &it.silence))));
    format!("{:?} {lists:?}", status.verdict)
}

fn changes(store: &Store) -> Vec<&'static str> {
    let changes = store.open().finding_changes(&Query::default(), usize::MAX).unwrap();
    changes.iter().map(|it| it.change.name()).collect()
}

#[test]
fn every_moment_has_its_own_findings_through_new_files_roll_ups_and_drops() {
    let [age, detail, period] = ["10min", "2min", "1min"].map(|text| text.parse().unwrap());
    let mut store = Store::keeping(Retention { age, detail, period, ..Retention::default() });
    let said = serve(&mut store, 0, 55);
    let mut history = store.open();
    assert!(history.summary(&Query::default()).unwrap().rolled_up.count > 3);
    for (time, status) in &said {
        for later in [0, 9].map(Duration::from_secs) {
            let stored = said_at(&mut history, Some(*time + later)).unwrap();
            assert_eq!(essence(&stored.status.fabric), essence(status), "{time}");
        }
    }
    assert_eq!(
        changes(&store),
        ["server_started", "opened", "opened", "changed", "silenced", "closed"]
    );

    store.reopen(fabwatch_history::RetentionRequest::default());
    let said = serve(&mut store, 550, 70);
    assert!(store.files("findings").len() <= 11, "{:#?}", store.files("findings"));
    let stored = said_at(&mut store.open(), Some(said[25].0)).unwrap();
    assert_eq!(essence(&stored.status.fabric), essence(&said[25].1));
}

#[test]
fn figures_are_stored_ever_more_rarely() {
    let mut store = Store::new();
    let said = serve(&mut store, 0, 60);
    let mut history = store.open();
    let mut summaries = Vec::from_iter(said.iter().map(|(time, _)| {
        let status = said_at(&mut history, Some(*time)).unwrap().status.fabric;
        let a = status.findings.iter().find(|it| it.id.ends_with(":a")).unwrap();
        assert_eq!(a.life.unwrap().last_seen.as_microsecond(), time.as_microsecond());
        a.summary.clone()
    }));
    summaries.dedup();
    assert!((5..10).contains(&summaries.len()), "{summaries:#?}");
}

#[test]
fn stops_and_kills_are_known_and_a_server_that_stored_no_findings_is_told_apart() {
    let mut store = Store::new();
    store.record(&mut monitor_from(0), 2);
    store.reopen(Retention::default());
    serve(&mut store, 100, 12);
    // Dropping a writer is as a kill.
    store.reopen(Retention::default());
    serve(&mut store, 1000, 2);
    store.writer().finish();
    assert_eq!(
        changes(&store),
        [
            "server_started",
            "opened",
            "opened",
            "server_died",
            "server_started",
            "closed",
            "server_stopped"
        ]
    );
    let said = |store: &Store, second: Option<u64>| said_at(&mut store.open(), second.map(at));
    assert!(said(&store, Some(15)).is_none());
    let is_watched = [Some(205), Some(500), Some(1005), None]
        .map(|second| said(&store, second).unwrap().unwatched_since.is_none());
    assert_eq!(is_watched, [true, false, true, false]);

    store.reopen(Retention::default());
    store.record(&mut monitor_from(2000), 2);
    assert!(said(&store, None).is_none());
}
