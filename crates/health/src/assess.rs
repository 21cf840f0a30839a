//! The one way from what was read and what the user says to findings and a verdict.

use fabwatch_model::{Report, Snapshot};

use crate::{Policy, accept, check_plan, rules, trace};

/// Judges rates, or lifetime totals if `snapshot` has no earlier readings.
pub fn assess(snapshot: &Snapshot, policy: &Policy) -> Report {
    let (topology, inspection) = (&*snapshot.topology, &*snapshot.inspection);
    let mut report = rules::judge(snapshot, &policy.limits);
    if let Some(plan) = &policy.plan {
        check_plan(plan, snapshot, &mut report);
    }
    if let Some(focus) = policy.focus(topology) {
        focus.narrow(&mut report, snapshot, &inspection.routes);
    }
    if let Some(test) = &inspection.load_test {
        report.findings.extend(test.findings.iter().cloned());
        report.notes.extend(test.notes.iter().cloned());
    }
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
