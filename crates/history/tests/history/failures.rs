use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use fabwatch_history::{Error, History, Query, Retention, Writer};
use fabwatch_model::{Event, EventKind};

use crate::{Store, assert_same, at, document, monitor, replay, source};

fn flip(path: &PathBuf, index: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[index] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let mut store = Store::new();
    assert!(matches!(Writer::open(store.path(), Retention::default()), Err(Error::Locked(_))));
    store.reopen(Retention::default());
}

#[test]
fn a_later_format_and_a_strange_directory_are_refused_and_left_alone() {
    let directory = tempfile::TempDir::new().unwrap();
    assert!(matches!(History::open(directory.path()), Err(Error::NotAHistory(_))));
    fs::write(directory.path().join("format"), "fabwatch history 2\n").unwrap();
    assert!(matches!(History::open(directory.path()), Err(Error::Newer { version: 2, .. })));
    assert!(matches!(
        Writer::open(directory.path(), Retention::default()),
        Err(Error::Newer { .. })
    ));
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn a_flipped_bit_anywhere_costs_one_file_and_one_warning() {
    let mut store = Store::new();
    store.record(&mut monitor(2, &[]), 10);
    let (path, mut random) = (&store.files("samples")[0], fastrand::Rng::with_seed(1));
    let whole = fs::read(path).unwrap();
    let edges = [0, 3, 4].into_iter().chain(whole.len() - 9..whole.len());
    for index in edges.chain((0..60).map(|_| random.usize(..whole.len()))) {
        if index % 5 == 1 {
            fs::write(path, &whole[..index]).unwrap()
        } else {
            flip(path, index)
        }
        let mut history = store.open();
        assert_same(&replay(&mut history, &Query::default()), &store.printed[8..]);
        let warnings = history.take_warnings();
        assert!(warnings.len() == 1 && warnings[0].contains("000000000008_"), "{warnings:?}");
        fs::write(path, &whole).unwrap();
    }
}

#[test]
fn the_writer_sets_a_damaged_file_aside_says_so_once_and_goes_on() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    store.record(&mut monitor, 5);
    let path = &store.files("samples")[2];
    flip(path, 30);
    store.record(&mut monitor, 20);
    let notices = store.writer().take_notices();
    assert!(notices.len() == 1 && notices[0].contains("000000000003_"), "{notices:?}");
    let mut kept = store.printed.clone();
    kept.remove(2);
    let mut history = store.open();
    assert_same(&replay(&mut history, &Query::default()), &kept);
    assert!(matches!(&history.take_warnings()[..], [it] if it.contains("000000000003_")));
    assert!(store.files("samples").len() < 12, "merging has stopped");

    // Restored from a copy, it takes its place again.
    fs::rename(path.with_extension("parquet.damaged"), path).unwrap();
    flip(path, 30);
    store.record(&mut monitor, 1);
    store.assert_replays_exactly();
}

#[test]
fn a_damaged_topology_or_event_file_costs_only_what_needs_it() {
    let (mut store, mut first) = (Store::new(), monitor(4, &[]));
    store.record(&mut first, 2);
    for folder in ["topology", "events"] {
        fs::write(&store.files(folder)[0], "garbage").unwrap();
    }
    store.reopen(Retention::default());
    store.record(&mut first, 2);
    assert_eq!(store.writer().take_notices().len(), 1);
    let mut history = store.open();
    assert_same(&replay(&mut history, &Query::default()), &store.printed[2..]);
    assert_eq!(history.events(&Query::default(), 10).unwrap(), []);
    assert_eq!(history.take_warnings().len(), 2);
}

#[test]
fn the_topology_of_the_run_is_mended() {
    let (mut store, mut monitor) =
        (Store::new(), monitor(4, &["kind = 'link_down', on = 'cn00002', at = '5s'"]));
    store.record(&mut monitor, 4);
    let [changes, full] = &store.files("topology")[..] else { panic!("no changes") };
    flip(full, 50);
    fs::remove_file(changes).unwrap();
    store.record(&mut monitor, 2);
    assert_eq!(store.writer().take_notices().len(), 2);
    store.assert_replays_exactly();
}

#[test]
fn a_disk_that_takes_no_writes_gives_one_message_and_loses_the_sweeps_made_meanwhile_but_no_count()
{
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    store.record(&mut monitor, 2);
    let last_stored = monitor.next_snapshot().unwrap();
    store.add(&last_stored);
    let (mut messages, mut events) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let snapshot = monitor.next_snapshot().unwrap();
        let time = snapshot.time.strftime("%Y%m%dT%H%M%SZ");
        let name = format!("samples/000000000004_000000000004_{time}_{time}_sweeps.parquet");
        let full = if events.is_empty() { &name } else { "events/000000000001.parquet" };
        let obstacle = store.path().join(format!("{full}.writing"));
        fs::create_dir(&obstacle).unwrap();
        let (finding, severity, ports, summary) = Default::default();
        events.push(Event {
            time: at(0),
            kind: EventKind::LinkUp,
            finding,
            severity,
            ports,
            summary,
        });
        let error = store.writer().append(&source(), &snapshot, &events[..1]).unwrap_err();
        messages.push(error.to_string());
        fs::remove_dir(obstacle).unwrap();
    }
    messages.dedup();
    assert!(messages.len() == 1 && messages[0].contains("File exists"), "{messages:?}");
    let mut next = monitor.next_snapshot().unwrap();
    store.writer().append(&source(), &next, &[]).unwrap();
    next.earlier = last_stored.readings;
    store.printed.push(document(&next));
    store.record(&mut monitor, 5);
    store.assert_replays_exactly();
    assert_eq!(store.open().events(&Query::default(), 10).unwrap(), events);
    assert_eq!(store.writer().take_notices(), [""; 0]);
}

#[test]
fn a_clock_that_is_set_back_gives_one_message_and_loses_nothing() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    for sweep in 0..30 {
        let mut snapshot = monitor.next_snapshot().unwrap();
        snapshot.time -= Duration::from_secs(if sweep < 12 { 0 } else { 60 });
        store.add(&snapshot);
    }
    let notices = store.writer().take_notices();
    assert!(notices.len() == 1 && notices[0].contains("set back"), "{notices:?}");
    store.assert_replays_exactly();
    let (_, twice) = store.open().snapshot_at(Some(at(85)), Duration::ZERO).unwrap();
    assert_same(&[document(&twice)], &store.printed[14..15]);

    store.reopen(Retention::default());
    store.record(&mut crate::monitor(4, &[]), 2);
    assert_eq!(store.writer().take_notices().len(), 1);
    store.assert_replays_exactly();
}

#[test]
fn a_clock_that_leaps_years_ahead_drops_nothing() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    for sweep in 0..20 {
        let mut snapshot = monitor.next_snapshot().unwrap();
        snapshot.time += Duration::from_secs(if sweep < 10 { 0 } else { 400_000_000 });
        store.add(&snapshot);
    }
    assert_eq!(store.writer().take_notices().len(), 1);
    store.assert_replays_exactly();
}

#[test]
fn what_a_kill_leaves_of_a_merge_is_read_once_and_cleared_away() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &[]));
    store.record(&mut monitor, 7);
    let inputs = Vec::from_iter(
        store.files("samples").into_iter().map(|path| (fs::read(&path).unwrap(), path)),
    );
    store.record(&mut monitor, 1);
    store.writer = None;
    for (bytes, path) in inputs[2..].iter() {
        fs::write(path, bytes).unwrap();
    }
    fs::write(inputs[0].1.with_extension("parquet.writing"), "half").unwrap();
    fs::write(store.path().join("samples/000000000001 copy.parquet.writing"), "not ours").unwrap();
    store.assert_replays_exactly();

    store.reopen(Retention::default());
    store.record(&mut monitor, 1);
    assert_eq!(store.files("samples").len(), 3);
    store.assert_replays_exactly();
}

#[test]
fn a_reader_whose_files_are_merged_under_it_sees_each_sweep_once() {
    let (mut store, mut monitor) = (Store::new(), monitor(4, &crate::replay::TROUBLE[..1]));
    store.record(&mut monitor, 20);
    let (mut history, mut lines) = (store.open(), Vec::new());
    let each = |sweep: &fabwatch_history::Sweep<'_>| {
        lines.push(document(sweep.snapshot));
        store.record(&mut monitor, 6);
        Ok(())
    };
    history.sweeps(&Query::default(), each).unwrap();
    assert_same(&lines, &store.printed[..20]);
    assert_eq!(history.take_warnings(), [""; 0]);
}

#[test]
fn a_wrong_footer_with_a_right_checksum_costs_only_its_file() {
    let name = "events/000000000001.parquet";
    let whole =
        fs::read(format!("{}/tests/format-1/history/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let directory = tempfile::TempDir::new().unwrap();
    for folder in ["events", "samples"].iter() {
        fs::create_dir(directory.path().join(folder)).unwrap();
    }
    let end = whole.len() - 8;
    let start = end - u32::from_le_bytes(*whole[end..].first_chunk().unwrap()) as usize;
    let mut history = History::open(directory.path()).unwrap();
    for index in start..end {
        let mut bytes = whole.clone();
        // In the footer's numbers this bit is the sign.
        bytes[index] ^= 1;
        let checksum = twox_hash::XxHash64::oneshot(0, &bytes[start..]);
        bytes[start - 8..start].copy_from_slice(&checksum.to_le_bytes());
        fs::write(directory.path().join(name), bytes).unwrap();
        history.events(&Query::default(), 10).unwrap();
    }
    assert!(history.take_warnings().iter().any(|warning| warning.contains("cannot be decoded")));
}
