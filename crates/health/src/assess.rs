//! The one way from what was read and what the user says to findings and a verdict.

use fabwatch_model::{Check, FindingKind, Report, Snapshot};

use crate::{
    Case, PlannedLinks, Policy, accept, advisories, check_plan, coverage, design, half_rate, rules,
    trace,
};

/// Judges rates, or lifetime totals if `snapshot` has no earlier readings.
pub fn assess(snapshot: &Snapshot, policy: &Policy) -> Report {
    let (topology, inspection) = (&*snapshot.topology, &*snapshot.inspection);
    let without_counters;
    let snapshot = if policy.wants(Check::Counters) {
        snapshot
    } else {
        let (readings, earlier) = Default::default();
        without_counters = Snapshot { readings, earlier, ..snapshot.clone() };
        &without_counters
    };
    let case = Case::new(snapshot, policy);
    let mut report = rules::judge(&case);
    let mut planned = PlannedLinks::default();
    if let Some(plan) = &policy.plan
        && policy.wants(Check::Design)
    {
        planned = check_plan(plan, snapshot, &mut report);
    }
    if policy.infers_design() {
        design::check(snapshot, &policy.design_cache, &planned.is_covered, &mut report);
    }
    report.findings.extend(half_rate::finding(&case, &planned.with_rates));
    report.advisories.extend(advisories::no_standby_manager(topology));
    report.advisories.extend(advisories::shared_names(topology));
    if let Some(focus) = policy.focus(topology) {
        focus.narrow(&mut report, snapshot, &inspection.routes);
    }
    if let Some(test) = &inspection.load_test {
        report.findings.extend(test.findings.iter().cloned());
        report.notes.extend(test.notes.iter().cloned());
    }
    let is_wanted = |kind| match kind {
        FindingKind::NoSubnetManager | FindingKind::NoStandbyManager => {
            policy.wants(Check::Manager)
        }
        FindingKind::RouteBroken => policy.wants(Check::Routes),
        _ => true,
    };
    report.findings.retain(|finding| is_wanted(finding.kind));
    // They are about the whole fabric, and someone who asks about a part has another question.
    let is_of_whole = policy.hosts.is_none() && policy.paths.is_empty() && policy.accept.is_none();
    report.advisories.retain(|advisory| is_of_whole && is_wanted(advisory.kind));
    coverage::complete(snapshot, policy, &mut report);
    policy.annotate(&mut report, snapshot);
    if let Some(ports) = &policy.accept {
        let ports = match &report.scope {
            Some(scope) if ports.is_empty() => scope.senders.clone(),
            _ => ports.clone(),
        };
        accept::accept(snapshot, &policy.limits, &ports, &mut report);
    }
    if !policy.paths.is_empty() {
        report.traces = trace::trace(snapshot, &inspection.routes, &policy.paths, &mut report);
    }
    report
}

/// [`assess`] by the default policy.
pub fn check(snapshot: &Snapshot) -> Report {
    assess(snapshot, &Policy::default())
}
