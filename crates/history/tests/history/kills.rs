//! A writer in a process of its own, killed again and again.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use fabwatch_history::{History, Order, Query, Retention, Writer};
use fabwatch_model::{Event, EventKind};

use crate::{assert_same, at, document, monitor_of, replay, source};

const KILLS: u64 = 120;
const NAME: &str =
    "kills::nothing_acknowledged_is_lost_to_sigkill_during_writes_merges_and_roll_ups";
/// The child's directory and its round.
const CHILD: [&str; 2] = ["FABWATCH_TEST_DESK", "FABWATCH_TEST_ROUND"];
/// Each round has this much of the calendar, and is rolled up some rounds later.
const ROUND_SECONDS: u64 = 1000;

fn open_writer(root: &Path) -> Writer {
    Writer::open(root, Retention { detail: "1500s".parse().unwrap(), ..Retention::default() })
        .unwrap()
}

/// Notes each sweep in `acknowledged` once `append` has returned.
fn write_until_killed(desk: &Path, round: u64) {
    let mut writer = open_writer(&desk.join("history"));
    let mut acknowledged = File::options().append(true).open(desk.join("acknowledged")).unwrap();
    let flap = ["kind = 'flap', on = 'cn00002', at = '5s', every = '40s', for = '20s'"];
    let mut monitor = monitor_of(fabwatch_sim::fat_tree(3).unwrap(), "", &flap, |options| {
        options.virtual_start = Some(at(round * ROUND_SECONDS));
    });
    for _ in 0..ROUND_SECONDS / 10 - 1 {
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
        writer.append(&source(), &snapshot, &[event]).unwrap();
        assert_eq!(writer.take_notices(), [""; 0]);
        acknowledged.write_all(document(&snapshot).as_bytes()).unwrap();
    }
    std::thread::sleep(Duration::from_secs(60));
}

/// Whether a merge or a roll-up is being written, or its inputs are still there.
fn is_compacting(samples: &Path) -> bool {
    let entries = fs::read_dir(samples).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().into_string().unwrap()));
    names.sort();
    let is_compacted = |name: &String| name[..12] != name[13..25] || name.contains("rollup");
    names.iter().any(|name| name.ends_with(".writing") && is_compacted(name))
        || names.windows(2).any(|pair| pair[0][13..25] >= pair[1][..12])
}

/// Every byte that was sent in a period.
fn words_sent(history: &mut History, query: &Query) -> u64 {
    let links = history.ranking(query, Order::Busiest, usize::MAX).unwrap().links;
    let ends = links.iter().flat_map(|link| &link.ends);
    ends.filter_map(|end| end.rise(fabwatch_model::Counter::XmitData)).sum()
}

#[test]
fn nothing_acknowledged_is_lost_to_sigkill_during_writes_merges_and_roll_ups() {
    if let [Ok(desk), Ok(round)] = CHILD.map(std::env::var) {
        return write_until_killed(Path::new(&desk), round.parse().unwrap());
    }
    let (desk, mut random) = (tempfile::TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    let [root, notes] = ["history", "acknowledged"].map(|name| desk.path().join(name));
    let (mut sent, mut sweeps, mut during_compaction) = (0, 0, 0);
    for round in 0..KILLS {
        fs::write(&notes, "").unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([NAME, "--exact", "--nocapture"])
            .envs([(CHILD[0], desk.path().to_str().unwrap()), (CHILD[1], &round.to_string())])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        // A third of the kills are aimed at compaction. The rest come at any time from the start on.
        let (is_aimed, written) = (round % 3 == 1, || notes.metadata().unwrap().len());
        let bytes = if is_aimed { 2_000_000 } else { random.u64(..600_000).saturating_sub(50_000) };
        while written() < bytes
            && !(is_aimed && written() > 0 && is_compacting(&root.join("samples")))
            && child.try_wait().unwrap().is_none()
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(
            random.u64(..if is_aimed { 3000 } else { 20_000 }),
        ));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(9), "round {round}");
        during_compaction += u64::from(is_compacting(&root.join("samples")));

        let notes = fs::read_to_string(&notes).unwrap();
        let acknowledged = notes.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let acknowledged = Vec::from_iter(acknowledged.map(str::to_owned));
        // The first may have died before it made the directory.
        let mut history = match History::open(&root) {
            Err(_) if sweeps == 0 && acknowledged.is_empty() => continue,
            history => history.unwrap(),
        };
        let query = Query { since: Some(at(round * ROUND_SECONDS)), ..Query::default() };
        let stored = replay(&mut history, &query);
        let events = history.events(&query, usize::MAX).unwrap();
        for count in [stored.len(), events.len()] {
            assert!(
                (acknowledged.len()..=acknowledged.len() + 1).contains(&count),
                "round {round}"
            );
        }
        assert_same(&stored[..acknowledged.len()], &acknowledged);
        sent += words_sent(&mut history, &query);
        sweeps += stored.len();
        assert_eq!(history.take_warnings(), [""; 0], "round {round}");
    }

    // A busy machine leaves the killed writers little time to roll up. A first sweep sends nothing.
    let (mut writer, end) = (open_writer(&root), Some(at(KILLS * ROUND_SECONDS)));
    let mut monitor =
        monitor_of(fabwatch_sim::fat_tree(3).unwrap(), "", &[], |it| it.virtual_start = end);
    writer.append(&source(), &monitor.next_snapshot().unwrap(), &[]).unwrap();
    writer.settle();
    let mut history = History::open(&root).unwrap();
    assert_eq!(words_sent(&mut history, &Query::default()), sent);
    let summary = history.summary(&Query::default()).unwrap();
    assert_eq!(history.take_warnings(), [""; 0]);
    println!("{sweeps} sweeps, {during_compaction} of {KILLS} kills during compaction");
    assert!(summary.rolled_up.count >= 10 && during_compaction >= 5, "{:?}", summary.rolled_up);
}
