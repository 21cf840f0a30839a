//! Host lists, targets, name maps, jobs, nodes, keys, times, spans and sizes. Each reader gets every input.
#![no_main]

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use fabwatch_formats::{key_files, name_map, sinfo, squeue};
use fabwatch_fuzz::{accepted, fabric};
use fabwatch_health::{Policy, check};
use fabwatch_history::{Age, Size};
use fabwatch_model::When;
use fabwatch_model::{Assessment, Guid, Jobs, Selector, Snapshot, Span, Technology, host_list};

static KNOWN: LazyLock<(Snapshot, Assessment)> = LazyLock::new(|| {
    let snapshot = fabric::snapshot(Technology::InfiniBand);
    let report = check(&snapshot);
    (snapshot, report)
});

/// Longer lists are no different, but slow.
const MAX_NAMES: usize = 2000;

fn use_hosts(list: &str, count: usize) {
    let names = host_list::expand(list).unwrap();
    assert!((1..=count).contains(&names.len()));
    let again = host_list::expand(&host_list::compress(names.iter().map(String::as_str)));
    assert_eq!(BTreeSet::from_iter(again.unwrap()), BTreeSet::from_iter(names));
}

fn run(input: &[u8]) {
    let (text, (snapshot, report)) = (&*String::from_utf8_lossy(input), &*KNOWN);
    match accepted(host_list::count(text)) {
        Some(MAX_NAMES..) => return,
        Some(count) => use_hosts(text, count),
        None => {}
    }
    accepted(Selector::new(&snapshot.topology).select(text));
    accepted(name_map::parse(text));
    accepted(sinfo::parse(text));
    accepted(key_files::keys(text));
    accepted(key_files::neighbours(text));
    if let Some(jobs) = accepted(squeue::parse(text)) {
        let policy = Policy { jobs: Some(Arc::new(Jobs::new(jobs))), ..Policy::default() };
        policy.annotate(&mut report.clone(), snapshot);
    }
    if let Some(guid) = accepted(text.parse::<Guid>()) {
        assert_eq!(guid.to_string().parse::<Guid>().unwrap(), guid);
    }
    accepted(text.parse::<Span>());
    accepted(text.parse::<When>());
    accepted(text.parse::<Age>());
    accepted(text.parse::<Size>());
}

fn seeds() -> Vec<Vec<u8>> {
    [
        "gpu[001-004,070],login1 r[1-2]n[9-11]-ib",
        "s[1-2]:3,hosts,0x1010/1,4",
        "# names\n0x0002c9030004e938 \"leaf 1\"\n0002:c903:0004:e939 leaf2 # spare\n",
        "JOBID PARTITION NAME USER ST TIME NODES NODELIST(REASON)\n7 gpu a b u R 1:02 2 h[1-3]\n",
        "User|NodeList|JobName|JobID\nu|h[1,3]|a|47_1\n|None assigned|b|48\n",
        "7 h1\n8 (Resources)\n",
        "JobID|State|Start|End|NodeList\n9|COMPLETED|2026-12-24T01:00:00|Unknown|h[1-2]\n",
        "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\ngpu* up infinite 2 drain~ h[1-2]\n",
        "0x0002c9030004e938 0x00000000000000aa\n",
        "0x0002c9030004e938:1 0x0002c9030004e939:7\n",
        "1h30m",
        "1.5e3",
        "P1Y2W3DT4H",
        "20GiB",
        "8h ago",
        "yesterday 23:30:01.5 utc",
        "2026-12-24 03:00",
        "2026-12-24T02:00:00+01:00",
        "@1798000000",
    ]
    .map(Vec::<u8>::from)
    .into()
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| run(input));
