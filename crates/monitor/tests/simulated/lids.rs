//! No port is given another's values, whenever LIDs change places.

use std::time::Duration;

use fabwatch_model::Counter::SymbolErrors;
use fabwatch_model::{PortStatus, Snapshot};

use crate::bench::*;

const MARKS: [(&str, u64); 4] =
    [("cn00007", 500), ("cn00030", 90), ("leaf001:5", 7), ("leaf002:5", 0)];

fn marked(agents: &str) -> Bench {
    let marks = MARKS.map(|(on, add)| {
        format!("kind = 'count', on = '{on}', counter = 'symbol_errors', add = {add}")
    });
    let mut faults = Vec::from_iter(marks.iter().map(String::as_str));
    faults.push(agents);
    Bench::fat_tree(36, &faults)
}

fn exchange(bench: &Bench, [a, b]: [&str; 2], when: &str) {
    let truth = bench.sim.topology();
    let give = |to, from| {
        let lid = truth.lid_of(port(&truth, from)).unwrap();
        format!("kind = 'lid_change', on = '{to}', lid = {lid}, {when}")
    };
    bench.inject(&[&give(a, b), &give(b, a)]);
}

/// Returns how many of the marked ports were withheld.
#[track_caller]
fn assert_own_values(snapshot: &Snapshot, context: &str) -> usize {
    let mut withheld = 0;
    for (target, mark) in MARKS {
        let sample = snapshot.sample(port(&snapshot.topology, target));
        let value = sample.value(SymbolErrors);
        assert!(value.is_none_or(|value| value == mark), "{target} has {value:?}: {context}");
        withheld += usize::from(sample.status == PortStatus::Unverified);
    }
    withheld
}

#[test]
fn an_exchange_between_discovery_and_the_first_reading_is_withheld() {
    for pair in [["cn00007", "cn00030"], ["leaf001", "leaf002"]] {
        let bench = marked("kind = 'agent', counters = 'narrow'");
        let mut monitor = bench.monitor();
        exchange(&bench, pair, "at = 0");
        assert_eq!(assert_own_values(&after(&mut monitor, 1), pair[0]), 2);
        let next = after(&mut monitor, 1);
        assert_eq!((assert_own_values(&next, pair[0]), unread(&next)), (0, vec![]));
    }
}

#[test]
fn an_exchange_that_is_undone_within_a_sweep_gives_no_wrong_value() {
    let mut withheld = 0;
    for agents in ["narrow", "wide_traffic"] {
        for pair in [["cn00007", "cn00030"], ["leaf001", "leaf002"]] {
            for sweep in [0, 1] {
                for (start, length) in (0..8).flat_map(|at| [1, 3, 40].map(|it| (at * at, it))) {
                    let bench = marked(&format!("kind = 'agent', counters = '{agents}'"));
                    let mut monitor =
                        bench.monitor_with(|options| options.interval = Duration::from_secs(1));
                    let at = sweep * 1_000_000 + start * 200;
                    let when = format!("at = '{at}us', for = '{}us'", length * 200 + 50);
                    exchange(&bench, pair, &when);
                    for _ in 0..=sweep {
                        let context = format!("{agents} {pair:?} {when}");
                        withheld += assert_own_values(&after(&mut monitor, 1), &context);
                    }
                }
            }
        }
    }
    assert!(withheld > 20, "{withheld}");
}
