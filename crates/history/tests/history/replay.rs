use std::sync::Arc;
use std::time::Duration;

use fabwatch_history::{Query, Retention};
use fabwatch_model::{Counter, PortId, Snapshot, Topology};
use fabwatch_sim::fat_tree;

use crate::{Store, assert_same, at, monitor, monitor_of, of, replay};

pub const TROUBLE: [&str; 16] = [
    "kind = 'errors', on = 'leaf001:3', counter = 'symbol_errors', per_second = 400",
    "kind = 'errors', on = 'cn00004', counter = 'rcv_errors', per_second = 3, at = '50s'",
    "kind = 'agent', on = 'cn00005', counters = 'narrow'",
    "kind = 'agent', on = 'cn00006', counters = 'wide_traffic'",
    "kind = 'agent', on = 'leaf001', counters = 'wide_without_symbols'",
    "kind = 'foreign_clear', on = 'leaf001', at = '45s', every = '200s'",
    "kind = 'foreign_clear', on = 'cn00004', wide = true, at = '95s'",
    "kind = 'silent', on = 'cn00007', at = '25s', for = '30s'",
    "kind = 'silent', on = 'cn00008', to = 'extended_counters', at = '25s', for = '20s'",
    "kind = 'reboot', on = 'cn00009', at = '65s', for = '22s'",
    "kind = 'flap', on = 'cn00010', at = '100s', every = '37s', for = '12s'",
    "kind = 'degrade', on = 'cn00011', width = 1, at = '75s'",
    "kind = 'lid_change', on = 'cn00012', lid = 900, at = '85s'",
    "kind = 'count', on = 'cn00013', counter = 'xmit_discards', add = 9223372036854775807, at = '35s'",
    "kind = 'duplicate_guid', on = 'cn00014', of = 'cn00015'",
    "kind = 'loss', share = 0.2, probability = 0.3",
];

#[test]
fn every_sweep_of_a_troubled_fabric_comes_back_byte_for_byte_through_two_merges() {
    let mut store = Store::new();
    store.record(&mut monitor(40, &TROUBLE), 75);
    assert_eq!(store.files("samples").len(), 5, "of 64, 8 and three times 1 sweeps");
    for state in [
        "\"saturated\":[\"",
        "\"cleared\":[\"",
        "unread",
        "rejected",
        "totals",
        "no_response",
        "link_removed",
    ] {
        assert!(store.printed.iter().any(|sweep| sweep.contains(state)), "no sweep has {state}");
    }
    store.assert_replays_exactly();

    let mut frugal = store.open();
    frugal.samples_in_memory = 3000;
    assert_same(&replay(&mut frugal, &Query::default()), &store.printed);
}

#[test]
fn so_does_it_with_details_our_own_clears_and_full_links() {
    let mut store = Store::new();
    let mut monitor =
        monitor_of(fat_tree(16).unwrap(), "load = 1.0\nlatency = '1ms'", &TROUBLE, |options| {
            options.details = true;
            options.clear_at = Some(0.1);
        });
    store.record(&mut monitor, 20);
    store.assert_replays_exactly();
}

pub const OPA_TROUBLE: [&str; 9] = [
    "kind = 'errors', on = 'cn00002', counter = 'rcv_errors', per_second = 40, code = 3",
    "kind = 'errors', on = 'leaf001:3', counter = 'local_link_integrity_errors', per_second = 9",
    "kind = 'errors', on = 'leaf001:1', counter = 'uncorrectable_errors', per_second = 9",
    "kind = 'link_down', on = 'cn00002', at = '32s', for = '1s', reason = 32",
    "kind = 'link_quality', on = 'cn00003', quality = 2, at = '15s'",
    "kind = 'lost_lanes', on = 'cn00003', xmit = 1",
    "kind = 'data_vls', on = 'leaf001:3', vls = [0, 2, 7]",
    "kind = 'foreign_clear', on = 'leaf001:2', wide = true, at = '45s'",
    "kind = 'silent', on = 'cn00003', to = 'counters', at = '55s', for = '10s'",
];

#[test]
fn so_does_omni_path_with_its_lanes_records_and_tallies() {
    let mut store = Store::new();
    let fabric = fabwatch_sim::opa_fat_tree(30).unwrap();
    let mut monitor = monitor_of(fabric, "latency = '200us'", &OPA_TROUBLE, |options| {
        options.clear_at = Some(0.875)
    });
    let snapshots = Vec::from_iter((0..18).map(|_| monitor.next_snapshot().unwrap()));
    for snapshot in snapshots.iter() {
        store.add(snapshot);
    }
    for state in [
        "\"reset\"",
        "\"coarse\"",
        "\"vl\":7",
        "\"error_info\"",
        "\"link_quality\":2",
        "\"silent_ports\":1",
    ] {
        assert!(store.printed.iter().any(|sweep| sweep.contains(state)), "no sweep has {state}");
    }
    store.assert_replays_exactly();
    for live in &snapshots {
        let (_, stored) = store.open().snapshot_at(Some(live.time), Duration::ZERO).unwrap();
        assert!(stored.topology == live.topology);
        let told = |snapshot| {
            Vec::from_iter(
                fabwatch_health::check(snapshot)
                    .findings
                    .into_iter()
                    // A sample has the link's quality, but not the quality before it.
                    .map(|finding| finding.summary.replace(", down from 5", "")),
            )
        };
        assert_eq!(told(&stored), told(live));
    }
}

#[test]
fn a_fabric_of_several_row_groups_is_merged_and_found_in_them() {
    let mut store = Store::new();
    let faults = ["kind = 'link_down', on = 'leaf002', at = '25s', for = '20s'"];
    let mut monitor = monitor(2200, &faults);
    let snapshots: Vec<Snapshot> = (0..8).map(|_| monitor.next_snapshot().unwrap()).collect();
    for snapshot in &snapshots {
        store.writer().append(&crate::source(), snapshot, &[]).unwrap();
    }
    store.writer().settle();
    assert_eq!(store.files("samples").len(), 1);

    let (_, stored) = store.open().snapshot_at(None, Duration::ZERO).unwrap();
    assert_same(&[crate::document(&stored)], &[crate::document(&snapshots[7])]);
    for host in ["cn00001", "cn01100", "cn02200"] {
        let port = fabwatch_model::Selector::new(&stored.topology).select(host).unwrap()[0];
        let read = |sweep: &serde_json::Value| sweep["ports"][0]["counters"]["xmit_data"].as_u64();
        let swept = snapshots.iter().map(|snapshot| snapshot.sample(port).value(Counter::XmitData));
        assert_eq!(Vec::from_iter(store.read(&of(host)).iter().map(read)), Vec::from_iter(swept));
    }
}

#[test]
fn runs_with_other_fabrics_follow_one_another_in_one_file() {
    let mut store = Store::new();
    for (run, hosts) in [(0, 6), (1, 40), (2, 3)] {
        let fault = ["kind = 'foreign_clear', wide = true, at = '5s'"];
        let start = Some(at(100 * run));
        let mut monitor = monitor_of(fat_tree(hosts).unwrap(), "", &fault, |options| {
            options.virtual_start = start
        });
        store.record(&mut monitor, 3);
        store.reopen(Retention::default());
    }
    assert_eq!(store.files("samples").len(), 2);
    store.assert_replays_exactly();
}

#[test]
fn closing_merges_the_last_sweeps() {
    let mut store = Store::new();
    store.record(&mut monitor(4, &[]), 13);
    assert_eq!(store.writer.take().unwrap().close(), [""; 0]);
    assert_eq!(store.files("samples").len(), 2);
    store.assert_replays_exactly();
}

#[test]
fn the_topology_is_as_it_was_at_each_time() {
    let (mut store, mut monitor) = (Store::new(), monitor(40, &TROUBLE));
    let mut seen: Vec<(jiff::Timestamp, Arc<Topology>)> = Vec::new();
    for sweep in 0..30 {
        let mut snapshot = monitor.next_snapshot().unwrap();
        // Renaming every switch again and again overflows the file of changes.
        let topology = Arc::make_mut(&mut snapshot.topology);
        for id in topology.sorted_nodes() {
            topology.node_mut(id).mapped_name =
                Some(format!("\"{}\"\n\u{1b}[2J'{id:?}", sweep / 2));
        }
        topology.panel_labels.insert(PortId(sweep), "1/2/1".to_owned());
        store.add(&snapshot);
        seen.push((snapshot.time, snapshot.topology));
    }
    assert!(store.files("topology").len() > 2);
    for (time, topology) in seen {
        let (source, stored, when) =
            store.open().topology_at(Some(time + Duration::from_secs(1))).unwrap();
        assert!(stored == topology, "at {time}");
        assert_eq!((source, when), (crate::source(), time));
    }
}
