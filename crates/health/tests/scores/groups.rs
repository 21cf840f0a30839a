use fabwatch_health::scores::{Category, Group, GroupStats, Scoring, SortKey, links};
use fabwatch_model::Counter::*;
use fabwatch_model::{PortId, Technology};
use serde_json::json;

use crate::bench::Bench;

/// Flits in ten seconds.
const PERCENT: u64 = 156_250_000;

fn leaf(number: u32) -> PortId {
    PortId(number)
}

fn host(number: u32) -> PortId {
    PortId(4 + number)
}

/// Host 2's cable is bad, host 3 is silent, and so are both ends of the fourth link.
fn fabric() -> Bench {
    let mut bench = Bench::new("4x25G", 4);
    bench.silent = vec![host(3), host(4), leaf(4)];
    bench.rise(host(1), &[(XmitData, 55 * PERCENT), (XmitPackets, 980), (XmitDiscards, 20)]);
    bench.rise(host(2), &[(XmitData, 100 * PERCENT), (LinkDowned, 1)]);
    bench.rise(leaf(1), &[(XmitData, 15 * PERCENT)]);
    bench.rise(leaf(2), &[(XmitData, 5 * PERCENT), (RcvErrors, 64)]);
    bench.rise(leaf(3), &[(XmitData, 35 * PERCENT), (RcvData, 25 * PERCENT)]);
    bench.configure(json!({"groups": {"job": ["cn[1-2,9]", "leaf:1"]}}));
    bench
}

fn stats(bench: &Bench, name: &str) -> GroupStats {
    let group = Group::named(name, &bench.topology, &bench.scoring).unwrap();
    GroupStats::new(&group, &bench.topology, &bench.scores(), &bench.scoring)
}

#[test]
fn a_group_tells_what_stays_inside_from_what_leaves_and_arrives() {
    let hosts = stats(&fabric(), "HFIs");
    assert_eq!((&*hosts.name, hosts.ports, hosts.unanswered_ports), ("hosts", 4, 2));
    assert_eq!((hosts.internal.ports, hosts.internal.bytes_per_second), (0, None));
    assert_eq!((hosts.sent.buckets, hosts.sent.unknown), ([0, 0, 1, 0, 0, 1, 0, 0, 0, 1], 1));
    assert_eq!(hosts.received.buckets, [1, 1, 0, 1, 0, 0, 0, 0, 0, 0]);
    let sent = hosts.sent.bytes_per_second.unwrap();
    assert_eq!([sent.total, sent.mean, sent.min, sent.max], [22.5e9, 7.5e9, 3.125e9, 12.5e9]);
    // opa-fm: 0.
    assert_eq!(hosts.sent.discards.unwrap().max, 0.02);

    let job = stats(&fabric(), "job");
    assert_eq!([job.internal.ports, job.sent.ports, job.received.ports], [2, 1, 1]);
    assert_eq!(job.internal.bytes_per_second.unwrap().total, 8.75e9);
}

#[test]
fn an_external_link_counts_once_by_its_worse_end_and_an_unanswered_one_in_no_bucket() {
    let integrity = |name| {
        let stats = stats(&fabric(), name).category(Category::Integrity).unwrap();
        (stats.max, stats.buckets, stats.unknown)
    };
    assert_eq!(integrity("hosts"), (Some(6400), [1, 0, 0, 0, 1], 2));
    assert_eq!(integrity("all"), (Some(6400), [3, 1, 0, 0, 1], 3));
    assert_eq!(integrity("cn4"), (None, [0; 5], 1));
}

#[test]
fn links_are_ranked_once_from_their_worse_end_with_the_unknown_last() {
    let bench = fabric();
    let ranked = |key: &str| {
        let links = bench.scores().rank(links(&bench.topology), key.parse::<SortKey>().unwrap());
        Vec::from_iter(links.iter().map(|link| link.near))
    };
    assert_eq!(ranked("utilization"), [host(2), host(1), leaf(3), leaf(4)]);
    assert_eq!(ranked("idle"), [leaf(2), leaf(1), host(3), leaf(4)]);
    assert_eq!(ranked("Integrity"), [leaf(2), leaf(1), leaf(3), leaf(4)]);
    assert_eq!(ranked("discards")[0], host(1));
    assert_eq!(ranked("name"), [1, 2, 3, 4].map(leaf));
}

#[test]
fn a_group_outlives_a_missing_host_and_a_wrong_name_is_refused() {
    let bench = fabric();
    let named = |name| Group::named(name, &bench.topology, &bench.scoring);
    assert_eq!(named("job").unwrap().missing, ["cn9"]);
    assert!(named("storage").unwrap_err().ends_with("all, hosts, switches, job"));
    assert!(named("cn[1-").unwrap_err().contains("never closed"));
}

#[test]
fn settings_are_checked() {
    let problem = |settings| match serde_json::from_value::<Scoring>(settings) {
        Ok(scoring) => scoring.validate().unwrap_err(),
        Err(error) => error.to_string(),
    };
    assert!(
        problem(json!({"congestion_weights": {"xmit_wait": -1}})).contains("`xmit_wait` is -1")
    );
    assert!(problem(json!({"thresholds": {"bubbles": 1}})).contains("bubbles"));
    assert!(problem(json!({"groups": {"SWs": []}})).contains("built in"));
    assert!(problem(json!({"groups": {"a": ["n[2-1]"]}})).contains("rising range"));
    assert!(problem(json!({"virtual_fabrics": {"a": [16]}})).contains("0 to 15"));

    let fabrics = json!({"virtual_fabrics": {"mpi": [0, 1], "io": [1], "admin": [15]}});
    let scoring: Scoring = serde_json::from_value(fabrics).unwrap();
    let mpi = scoring.virtual_fabric("mpi", Technology::OmniPath).unwrap();
    assert_eq!(scoring.sharing("mpi", mpi), ["io"]);
    assert!(scoring.virtual_fabric("vl16", Technology::OmniPath).is_err());
    assert!(scoring.virtual_fabric("mpi", Technology::InfiniBand).is_err());
}
