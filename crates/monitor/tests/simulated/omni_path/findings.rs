use fabwatch_model::{Finding, FindingKind, Severity, Verdict};

use super::*;

fn check(faults: &[&str]) -> fabwatch_model::Assessment {
    let watched = fabric(faults)
        .monitor_with(|options| options.interval = Duration::from_secs(2))
        .watch_once();
    fabwatch_health::check(&watched.unwrap())
}

#[track_caller]
fn the_finding(fault: &str, kind: FindingKind, severity: Severity, words: &str) -> Finding {
    let mut findings = check(&[fault]).findings;
    assert_eq!(
        Vec::from_iter(findings.iter().map(|finding| (finding.kind, finding.severity))),
        [(kind, severity)],
        "{findings:#?}"
    );
    assert!(findings[0].summary.contains(words), "{}", findings[0].summary);
    findings.remove(0)
}

#[test]
fn a_healthy_fabric_gives_no_finding() {
    let report = check(&["kind = 'link_quality', on = 'leaf002:5', quality = 4"]);
    assert_eq!(
        (report.verdict, report.judged_ports, report.findings),
        (Verdict::Ok, report.linked_ports, vec![])
    );
}

#[test]
fn a_bad_cable_comes_with_the_ports_own_words() {
    let fault =
        "kind = 'errors', on = 'leaf002:5', counter = 'rcv_errors', per_second = 40, code = 3";
    let finding = the_finding(
        fault,
        FindingKind::BadCable,
        Severity::Critical,
        "that a packet was shorter than its header said.",
    );
    assert_eq!(finding.evidence.ends()[0].error_info[0].counter.name(), "rcv_errors");
}

#[test]
fn falling_quality_is_a_bad_cable() {
    the_finding(
        "kind = 'link_quality', on = 'leaf002:5', quality = 3",
        FindingKind::BadCable,
        Severity::Warning,
        "at 3 of 5 (good).",
    );
    the_finding(
        "kind = 'link_quality', on = 'leaf002:5', quality = 2, at = '1s'",
        FindingKind::BadCable,
        Severity::Critical,
        "at 2 of 5 (poor), down from 5.",
    );
}

#[test]
fn lost_lanes_are_named_with_their_direction() {
    let words = "has lost 1 of its 4 lanes from leaf002 port 5, and carries 75 of 100 Gb/s.";
    the_finding(
        "kind = 'lost_lanes', on = 'leaf002:5', xmit = 1",
        FindingKind::LinkDegraded,
        Severity::Warning,
        words,
    );
}

#[test]
fn a_flap_comes_with_its_reason() {
    let fault = "kind = 'flap', on = 'leaf002:30', at = '500ms', every = '700ms', reason = 32";
    the_finding(
        fault,
        FindingKind::LinkFlapping,
        Severity::Critical,
        "leaf002 port 30 puts the last drop down to a buffer overrun.",
    );
}

#[test]
fn packets_of_the_wrong_partition_do_not_blame_the_cable() {
    let fault = "kind = 'errors', on = 'leaf002:5', counter = 'rcv_constraint_errors', per_second = 40, code = 1";
    the_finding(
        fault,
        FindingKind::PacketsRejected,
        Severity::Warning,
        "the port is not in that partition",
    );
}

#[test]
fn an_end_that_knows_why_the_link_dropped_is_believed_over_one_that_does_not() {
    let fault = "kind = 'flap', on = 'leaf002:30', at = '500ms', every = '700ms', reason = 39";
    the_finding(
        fault,
        FindingKind::LinkFlapping,
        Severity::Critical,
        "a bounce by the fabric manager",
    );
}

#[test]
fn a_switch_that_gives_data_and_no_errors_is_named() {
    let fault = "kind = 'silent', to = 'error_counters', on = 'leaf002'";
    the_finding(fault, FindingKind::NodeSilent, Severity::Critical, "leaf002");
}
