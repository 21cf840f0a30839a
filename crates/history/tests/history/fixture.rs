//! `tests/format-1` was written by the first release. It is never changed or made again: whatever
//! fails here would fail on the histories that users have.

use std::fs;
use std::path::{Path, PathBuf};

use fabwatch_history::{History, Order, Query, Retention, Writer, json};
use serde_json::Value;

use crate::{at, monitor_of, replay, source};

pub fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1").join(name)
}

/// Later releases may add fields, and word their sentences anew.
#[track_caller]
fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match (found, expected) {
        (_, Value::Object(fields)) => {
            for (name, value) in fields {
                let is_prose = name == "summary" && place.contains("changes");
                assert!(found.get(name).is_some(), "{place} lacks {name}");
                if !is_prose {
                    assert_holds(&found[name], value, &format!("{place}.{name}"));
                }
            }
        }
        (Value::Array(found), Value::Array(expected)) => {
            assert_eq!(found.len(), expected.len(), "{place}");
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                assert_holds(found, expected, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(found, expected, "{place}"),
    }
}

#[track_caller]
fn assert_as_expected(lines: &str, name: &str) {
    let parse = |text: &str| {
        text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    };
    assert_holds(&parse(lines), &parse(&fs::read_to_string(path(name)).unwrap()), name);
}

fn topologies(history: &mut History) -> String {
    let mut out = Vec::new();
    for second in [5, 85, 1005, 1075] {
        let (source, topology, _) = history.topology_at(Some(at(second))).unwrap();
        fabwatch_formats::json::write_topology(&mut out, &source, &topology, None).unwrap();
    }
    String::from_utf8(out).unwrap()
}

#[test]
fn the_first_releases_history_opens_whole() {
    let mut history = History::open(&path("history")).unwrap();
    assert_as_expected(&replay(&mut history, &Query::default()).concat(), "sweeps.jsonl");
    assert_as_expected(&topologies(&mut history), "topologies.jsonl");
    let (events, mut out) = (history.events(&Query::default(), usize::MAX).unwrap(), Vec::new());
    json::write_events(&mut out, &history.source().unwrap(), &events).unwrap();
    assert_as_expected(str::from_utf8(&out).unwrap(), "events.jsonl");
    assert_eq!(history.take_warnings(), [""; 0]);
}

#[test]
fn a_writer_goes_on_with_it_and_rolls_it_up_without_loss() {
    let copy = tempfile::TempDir::new().unwrap();
    for folder in ["samples", "topology", "events"] {
        fs::create_dir(copy.path().join(folder)).unwrap();
        for entry in fs::read_dir(path("history").join(folder)).unwrap().flatten() {
            fs::copy(entry.path(), copy.path().join(folder).join(entry.file_name())).unwrap();
        }
    }
    let rises = || {
        let query = Query { until: Some(at(2000)), ..Query::default() };
        let mut history = History::open(copy.path()).unwrap();
        [Order::Worst, Order::Busiest]
            .map(|order| format!("{:?}", history.ranking(&query, order, 99).unwrap().links))
    };
    let before = rises();
    let retention = Retention { detail: "5s".parse().unwrap(), ..Retention::default() };
    let mut writer = Writer::open(copy.path(), retention).unwrap();
    let mut monitor = monitor_of(fabwatch_sim::fat_tree(2).unwrap(), "", &[], |options| {
        options.virtual_start = Some(at(30 * 24 * 3600));
    });
    for _ in 0..2 {
        writer.append(&source(), &monitor.next_snapshot().unwrap(), &[]).unwrap();
    }
    writer.settle();
    assert_eq!(writer.close(), [""; 0]);
    assert_eq!(
        History::open(copy.path()).unwrap().summary(&Query::default()).unwrap().sweeps.count,
        1
    );
    assert_eq!(rises(), before);
}

#[test]
fn a_name_from_another_time_is_known_and_a_stuck_end_does_not_turn_a_link_round() {
    let mut history = History::open(&path("history")).unwrap();
    let late = Query { since: Some(at(1000)), ..crate::of("cn00002") };
    assert_eq!(replay(&mut history, &late).len(), 9);
    // Its narrow counters are full, so only the switch saw how much it sent.
    let ranking = history.ranking(&crate::of("cn00002"), Order::Busiest, 1).unwrap();
    assert_eq!(ranking.links[0].ends[0].label, "cn00002 mlx5_0 port 1");
}
