//! What `check` makes of each fault.

use std::time::Duration;

use fabwatch_model::{
    Assessment, Finding, FindingKind, FindingRecord, Observation, Snapshot, Verdict,
};

use crate::bench::*;
use crate::discovery::tangle;

fn watch(bench: &Bench, seconds: u64) -> (Snapshot, Assessment) {
    let snapshot = bench
        .monitor_with(|options| options.interval = Duration::from_secs(seconds))
        .watch_once()
        .unwrap();
    let report = fabwatch_health::check(&snapshot);
    (snapshot, report)
}

/// Its JSON is read back as the same kind of evidence, and with every field.
pub fn assert_survives_storage(finding: &Finding, snapshot: &Snapshot) {
    let record = FindingRecord::of(finding, snapshot);
    let read: FindingRecord = serde_json::from_value(serde_json::json!(record)).unwrap();
    assert_eq!(read, record);
}

/// Each finding as `severity kind: ports`, with hosts' adapters left out of their names.
fn findings_over(seconds: u64, faults: &[&str]) -> Vec<String> {
    let (snapshot, report) = watch(&Bench::fat_tree(36, faults), seconds);
    let line = |finding: &Finding| {
        let ports: Vec<String> = finding
            .ports
            .iter()
            .map(|port| {
                snapshot.topology.port_label(*port).replace(" mlx5_0", "").replace(" port ", ":")
            })
            .collect();
        assert!(finding.summary.ends_with('.') && finding.advice.ends_with('.'));
        assert_survives_storage(finding, &snapshot);
        format!("{} {}: {}", finding.severity.name(), finding.kind.name(), ports.join(" "))
    };
    report.findings.iter().map(line).collect()
}

fn findings(faults: &[&str]) -> Vec<String> {
    findings_over(2, faults)
}

fn errors(on: &str, counter: &str, per_second: f64) -> String {
    format!("kind = 'errors', on = '{on}', counter = '{counter}', per_second = {per_second}")
}

fn total(on: &str, counter: &str, count: u64) -> String {
    format!("kind = 'count', on = '{on}', counter = '{counter}', add = {count}")
}

const NONE: [&str; 0] = [];

#[test]
fn a_healthy_fabric_has_no_finding_and_says_how_long_it_was_watched() {
    let (_, report) = watch(&Bench::fat_tree(648, &[]), 2);
    assert_eq!(
        (report.verdict, report.findings, report.linked_ports, report.judged_ports),
        (Verdict::Ok, vec![], 2592, 2592)
    );
    assert!((1.99..2.01).contains(&report.watched.as_secs_f64()));
    for seed in 0..50 {
        assert_eq!(watch(&Bench::new(tangle(seed), "", &[]), 2).1.findings, [], "seed {seed}");
    }
}

#[test]
fn harmless_totals_and_other_links_errors_are_nothing() {
    let faults = [
        total("switches", "link_downed", 23),
        total("switches", "rcv_switch_relay_errors", 70_000),
        total("switches", "xmit_discards", 5000),
        total("hosts", "symbol_errors", 141),
        errors("leaf001:20", "rcv_remote_physical_errors", 1000.0),
        "kind = 'agent', counters = 'wide_traffic'".to_owned(),
        "kind = 'foreign_clear', on = 'leaf002', at = '1s', wide = true".to_owned(),
    ];
    assert_eq!(findings(&faults.each_ref().map(String::as_str)), NONE);
}

#[test]
fn growing_errors_are_critical_once_there_are_enough() {
    let rising = |seconds, per_second| {
        findings_over(seconds, &[&errors("cn00007", "symbol_errors", per_second)])
    };
    assert_eq!(rising(2, 0.9), NONE);
    assert_eq!(rising(2, 2.5), ["warning bad_cable: cn00007:1 leaf001:7"]);
    assert_eq!(rising(2, 50.0), ["critical bad_cable: cn00007:1 leaf001:7"]);
    assert_eq!(rising(60, 0.9), ["critical bad_cable: cn00007:1 leaf001:7"]);
    assert_eq!(rising(3600, 0.05), NONE, "180 an hour is within EDR's limit");
    for counter in ["local_link_integrity_errors", "excessive_buffer_overruns"] {
        assert_eq!(
            findings(&[&errors("leaf001:7", counter, 0.7)]),
            ["critical bad_cable: leaf001:7 cn00007:1"]
        );
    }
}

#[test]
fn errors_that_only_the_narrow_counter_shows_are_found() {
    let faults = [
        "kind = 'agent', counters = 'wide_without_symbols'",
        &errors("cn00007", "symbol_errors", 50.0),
    ];
    assert_eq!(findings(&faults), ["critical bad_cable: cn00007:1 leaf001:7"]);
}

#[test]
fn a_cable_has_one_finding_whatever_is_wrong_with_it_and_the_worst_come_first() {
    let faults = [
        errors("leaf001:19", "symbol_errors", 20.0),
        errors("spine001:1", "rcv_errors", 90.0),
        "kind = 'degrade', on = 'leaf001:19', speed = 'QDR'".to_owned(),
        errors("cn00003", "symbol_errors", 900.0),
        total("cn00004", "symbol_errors", 2497),
        total("cn00005", "rcv_errors", 1_436_771),
    ];
    let faults = faults.each_ref().map(String::as_str);
    assert_eq!(
        findings(&faults),
        [
            "critical bad_cable: cn00003:1 leaf001:3",
            "critical bad_cable: spine001:1 leaf001:19",
            "warning bad_cable: cn00005:1 leaf001:5",
            "warning bad_cable: cn00004:1 leaf001:4",
        ]
    );
    let (_, report) = watch(&Bench::fat_tree(36, &faults), 2);
    let lesser = &report.findings[1].evidence.also[&FindingKind::LinkDegraded];
    assert!(
        matches!(lesser, Observation::SlowRate { expected_rate, .. } if expected_rate == "4xEDR")
    );
    assert!(
        report.findings[2].summary.contains("1,436,771 damaged packets")
            && report.findings[2].summary.contains("age is unknown")
    );
}

#[test]
fn a_flap_is_told_from_a_reboot_and_from_a_link_that_stays_down() {
    assert_eq!(
        findings(&["kind = 'flap', on = 'cn00007', at = '300ms', every = '500ms'"]),
        ["critical link_flapping: leaf001:7 cn00007:1"]
    );
    let training =
        "kind = 'count', on = 'leaf001:7', counter = 'symbol_errors', add = 300, at = '1s'";
    assert_eq!(
        findings(&["kind = 'link_down', on = 'cn00007', at = '1s', for = '100ms'", training]),
        ["warning link_flapping: leaf001:7 cn00007:1"]
    );
    assert_eq!(
        findings(&["kind = 'reboot', on = 'cn00007', at = '500ms'", training]),
        ["warning node_rebooted: cn00007:1 leaf001:7"]
    );
    assert_eq!(
        findings(&["kind = 'link_down', on = 'cn00007', at = '1s'"]),
        ["critical link_not_active: leaf001:7 cn00007:1"]
    );
    assert_eq!(
        findings(&["kind = 'link_down', on = 'leaf002:19', at = '1s'"]),
        ["critical link_not_active: leaf002:19 spine001:10"]
    );
}

#[test]
fn degraded_and_inactive_links() {
    assert_eq!(
        findings(&["kind = 'degrade', on = 'cn00007', width = 2"]),
        ["warning link_degraded: leaf001:7 cn00007:1"]
    );
    assert_eq!(
        findings(&["kind = 'degrade', on = 'spine001:1', speed = 'FDR10'"]),
        ["warning link_degraded: leaf001:19 spine001:1"]
    );
    assert_eq!(
        findings(&["kind = 'not_active', on = 'cn00007'"]),
        ["warning link_not_active: leaf001:7 cn00007:1"]
    );
}

#[test]
fn silent_nodes() {
    assert_eq!(findings(&["kind = 'silent', on = 'cn00007'"]), ["warning node_silent: leaf001:7"]);
    assert_eq!(
        findings(&["kind = 'silent', on = 'cn00007', at = '1s'"]),
        ["warning node_silent: cn00007:1 leaf001:7"]
    );
    assert_eq!(
        findings(&["kind = 'silent', on = 'spine001', at = '1s'"]),
        ["critical node_silent: spine001"]
    );
    assert_eq!(
        findings(&["kind = 'silent', to = 'counters'"]),
        ["critical node_silent: cn00001:1"]
    );
    assert_eq!(findings(&["kind = 'lid_change', on = 'cn00007', lid = 900, at = '1s'"]), NONE);
}

#[test]
fn saturated_counters_are_one_finding_unless_a_wide_twin_goes_on_counting() {
    let pinned =
        [total("leaf001:3", "xmit_discards", 70_000), total("cn00020", "xmit_discards", 70_000)];
    assert_eq!(findings(&[&pinned[0], &pinned[1]]), NONE);
    assert_eq!(
        findings(&[&pinned[0], &pinned[1], "kind = 'agent', counters = 'narrow'"]),
        ["warning counter_saturated: leaf001:3 cn00020:1"]
    );
}

#[test]
fn duplicates_and_the_manager() {
    assert_eq!(
        findings(&["kind = 'duplicate_guid', on = 'cn00020', of = 'cn00007'"]),
        ["critical duplicate_guid: cn00007:1 cn00020:1 leaf001:7 leaf002:2"]
    );
    assert_eq!(
        findings(&["kind = 'lid_change', on = 'cn00020', lid = 7"]),
        ["critical duplicate_lid: cn00007:1 cn00020:1"]
    );
    assert_eq!(findings(&["kind = 'no_manager'"]), ["warning no_subnet_manager: cn00001:1"]);
    assert_eq!(
        findings(&["kind = 'no_manager', never_configured = true"]),
        ["critical no_subnet_manager: "]
    );
}

#[test]
fn a_link_that_is_down_at_both_sweeps_and_flaps_between_is_found() {
    let flap = "kind = 'flap', on = 'leaf002:20', every = '1s', for = '900ms'";
    assert_eq!(
        findings(&[flap]),
        ["critical link_flapping: leaf002:20", "critical link_flapping: spine001:11"]
    );
    assert_eq!(
        findings(&["kind = 'link_down', on = 'cn00007'", &total("leaf001:7", "rcv_errors", 5000)]),
        NONE
    );
}

#[test]
fn a_drop_excuses_only_so_many_errors() {
    let faults = [
        "kind = 'link_down', on = 'cn00007', at = '60s', for = '100ms'",
        &errors("cn00007", "rcv_errors", 0.5),
    ];
    assert_eq!(findings_over(1800, &faults), ["critical bad_cable: cn00007:1 leaf001:7"]);
}

#[test]
fn errors_are_found_on_ports_that_missed_a_sweep_or_an_attribute() {
    for (seconds, per_second, mishap) in [
        (2, 50.0, "kind = 'silent', on = 'leaf002', to = 'extended_counters'"),
        (2, 50.0, "kind = 'silent', on = 'leaf002', to = 'counters', for = '1s'"),
        (2, 50.0, "kind = 'silent', on = 'leaf002', to = 'counters', at = '1s', for = '2s'"),
        (2, 50.0, "kind = 'lid_change', on = 'leaf002', lid = 900, at = '1s'"),
        (2, 50.0, "kind = 'not_active', on = 'cn00025', for = '1s'"),
        (2, 50.0, "kind = 'link_down', on = 'cn00025', for = '1s'"),
        (1800, 0.5, "kind = 'silent', on = 'leaf002', to = 'counters', for = '1s'"),
    ] {
        let found =
            findings_over(seconds, &[mishap, &errors("leaf002:7", "symbol_errors", per_second)]);
        assert_eq!(found, ["critical bad_cable: leaf002:7 cn00025:1"], "{mishap}");
    }
}

#[test]
fn a_wide_total_that_cannot_be_true_does_not_hide_the_narrow_one() {
    let absurd = total("cn00007", "rcv_errors", i64::MAX.cast_unsigned());
    assert_eq!(
        findings(&[&absurd]),
        ["warning bad_cable: cn00007:1 leaf001:7", "warning counter_saturated: cn00007:1"]
    );
}

#[test]
fn a_switch_that_restarts_or_goes_is_one_finding() {
    for (fault, start) in [
        ("reboot", "critical node_rebooted: leaf002 "),
        ("link_down", "critical link_not_active: leaf002 "),
    ] {
        let found = findings(&[&format!("kind = '{fault}', on = 'leaf002', at = '500ms'")]);
        assert!(found.len() == 1 && found[0].starts_with(start), "{found:?}");
    }
}

#[test]
fn trouble_on_the_local_link_is_critical_and_blames_nothing_else() {
    assert_eq!(findings(&["kind = 'silent', on = 'leaf001'"]), ["critical node_silent: cn00001:1"]);
    assert_eq!(
        findings(&["kind = 'not_active', on = 'cn00001'"]),
        ["critical link_not_active: leaf001:1 cn00001:1"]
    );
    assert_eq!(
        findings(&["kind = 'link_down', on = 'cn00001', at = '1s'"]),
        ["critical link_not_active: leaf001:1 cn00001:1"]
    );
}

#[test]
fn a_switch_that_is_only_slow_is_not_called_silent() {
    let (_, report) =
        watch(&Bench::fat_tree(72, &["kind = 'slow', on = 'leaf003', latency = '150ms'"]), 2);
    let kinds = Vec::from_iter(report.findings.iter().map(|finding| finding.kind.name()));
    assert_eq!((kinds, report.judged_ports), (vec!["sweeps_late"], 288));
}
