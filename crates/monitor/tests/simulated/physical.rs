//! Registers are read without harm, and a link that worsens is named in time.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Policy, Tracker};
use fabwatch_model::{FindingKind, Gauge};
use fabwatch_monitor::Watcher;
use fabwatch_sim::rail_tree;

use crate::bench::{Bench, port};
use crate::findings::assert_survives_storage;

fn rails(faults: &[&str]) -> Bench {
    Bench::new(rail_tree(4).unwrap(), "latency = '200us'", faults)
}

#[test]
fn no_request_of_a_check_or_a_watch_changes_or_clears_anything() {
    let bench = rails(&[
        "kind = 'bit_errors', on = 'leaf001:3', raw = 2e-4",
        "kind = 'flap', on = 'leaf002:3', at = '1s', every = '20s'",
        "kind = 'link_down', on = 'leaf003:3'",
        "kind = 'registers', on = 'leaf004', offer = 'own_numbers'",
    ]);
    let policy = Arc::new(Policy::default());
    let (snapshot, assessment) = bench.monitor().assess_once(&policy).unwrap();
    assessment.findings.iter().for_each(|finding| assert_survives_storage(finding, &snapshot));
    let mut tracker = Tracker::default();
    let mut watcher = Watcher::new(bench.monitor(), &mut tracker);
    for _ in 0..40 {
        watcher.next_round(&mut tracker, || Arc::clone(&policy)).unwrap();
    }
    let observed = bench.sim.observed();
    assert!(observed.other_mads > 1000, "{observed:?}");
    assert_eq!((observed.sets, observed.harmful), (0, 0));
}

#[test]
fn a_link_that_worsens_is_named_with_its_trend_before_its_first_symbol_error() {
    let bench = rails(&["kind = 'bit_errors', on = 'leaf001:3', raw = 1e-8, doubling = '20m'"]);
    let (policy, mut tracker) = (Arc::new(Policy::default()), Tracker::default());
    let monitor = bench.monitor_with(|options| {
        options.interval = Duration::from_secs(300);
        options.virtual_start = Some(jiff::Timestamp::from_second(1_800_000_000).unwrap());
    });
    let mut watcher = Watcher::new(monitor, &mut tracker);
    let mut rounds =
        (0..60).map(|_| watcher.next_round(&mut tracker, || Arc::clone(&policy)).unwrap());
    let round = rounds.find(|round| !round.status.findings.is_empty()).unwrap();
    let [finding] = &round.status.findings[..] else { panic!("{:#?}", round.status) };
    assert_eq!(finding.kind, FindingKind::LinkMarginal);
    assert!(
        finding.summary.contains("doubling every")
            && finding.summary.contains("not the day of a failure"),
        "{finding:?}"
    );
    let measured = round.snapshot.measurement(port(&round.snapshot.topology, "leaf001:3")).unwrap();
    assert_eq!(measured.get(Gauge::SymbolErrors), Some(0.0));
    assert!((1000.0..1400.0).contains(&measured.get(Gauge::BerDoubling).unwrap()));
}
