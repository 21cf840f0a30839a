//! What a reader lets in must be fit for all that comes after it.

use std::io::sink;

use fabwatch_formats::saved::{self, Contents};
use fabwatch_formats::{csv, dot, ibnetdiscover, json, slurm, snapshot};
use fabwatch_health::scores::{Scores, Scoring};
use fabwatch_health::{Policy, assess};
use fabwatch_model::{Assessment, CounterSet, Snapshot, Source, Topology};

/// Beyond this a fabric only makes the fuzzer slow.
pub const MAX_PORTS: usize = 2000;

pub fn print_topology(topology: &Topology) {
    let source = &Source::Host;
    json::write_topology(&mut sink(), source, topology, None).unwrap();
    csv::write_topology(&mut sink(), source, topology).unwrap();
    dot::write(&mut sink(), source, topology).unwrap();
    ibnetdiscover::write(&mut sink(), source, topology).unwrap();
    slurm::write(&mut sink(), source, topology).unwrap();
}

pub fn print_report(snapshot: &Snapshot, report: &Assessment) {
    json::write_report(&mut sink(), &Source::Host, snapshot, report).unwrap();
    csv::write_report(&mut sink(), &Source::Host, &snapshot.topology, report).unwrap();
}

/// Judges, scores and prints it.
pub fn use_snapshot(snapshot: &Snapshot) {
    if snapshot.topology.port_slots() > MAX_PORTS {
        return;
    }
    check_rates(snapshot);
    for accept in [None, Some(Vec::new())] {
        print_report(snapshot, &assess(snapshot, &Policy { accept, ..Policy::default() }));
    }
    Scores::new(snapshot, &Scoring::default(), None);
    print_topology(&snapshot.topology);
    json::write_sweep(&mut sink(), &Source::Host, snapshot).unwrap();
    csv::write_sweep(&mut sink(), &Source::Host, snapshot, true).unwrap();
}

/// Whatever a fabric said, its snapshot must open again.
pub fn save_and_open(snapshot: &Snapshot) {
    let mut file = Vec::new();
    snapshot::write(&mut file, &Source::Host, snapshot).unwrap();
    let Contents::Fabric(opened) = saved::parse(str::from_utf8(&file).unwrap()).unwrap() else {
        panic!("a snapshot was taken for a plan");
    };
    assert_eq!(opened.topology.sorted_links(), snapshot.topology.sorted_links());
}

fn check_rates(snapshot: &Snapshot) {
    for (port, _) in snapshot.topology.ports() {
        let (sample, link) = (snapshot.sample(port), snapshot.topology.link_rate(port));
        for counter in sample.rated().iter() {
            let link = if CounterSet::DATA.contains(counter) { link } else { None };
            let most = link.map_or(f64::MAX, |link| link.data_bytes_per_second() * (1.0 + 1e-9));
            let rate = sample.rate(counter).unwrap();
            assert!((0.0..=most).contains(&rate), "{counter:?} runs at {rate}");
        }
    }
}
