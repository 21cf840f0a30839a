//! The one way from what was read and what the user says to findings and a verdict.

use fabwatch_model::{Assessment, Check, Finding, Snapshot};

use crate::rules::{advisories, chassis, half_rate, managers, partitions, settings};
use crate::{
    Context, PlannedLinks, Policy, accept, check_plan, coverage, design, routes, rules, trace,
};

/// Judges rates, or lifetime totals if `snapshot` has no earlier readings.
pub fn assess(snapshot: &Snapshot, policy: &Policy) -> Assessment {
    let (topology, inspection) = (&*snapshot.topology, &*snapshot.inspection);
    let without_counters;
    let snapshot = if policy.wants(Check::Counters) {
        snapshot
    } else {
        let (readings, earlier) = Default::default();
        without_counters = Snapshot { readings, earlier, ..snapshot.clone() };
        &without_counters
    };
    let context = Context::new(snapshot, policy);
    let mut assessment = rules::judge(&context);
    let mut planned = PlannedLinks::default();
    if let Some(plan) = &policy.plan
        && policy.wants(Check::Design)
    {
        planned = check_plan(plan, snapshot, &mut assessment);
    }
    if policy.infers_design() {
        design::check(snapshot, &policy.design_cache, &planned.is_covered, &mut assessment);
    }
    assessment.findings.extend(half_rate::finding(&context, &planned.with_rates));
    if policy.wants(Check::Routes) {
        routes::check(snapshot, policy, &mut assessment);
    }
    assessment.findings.extend(chassis::findings(&context));
    assessment.findings.extend(managers::findings(snapshot));
    assessment.findings.extend(settings::findings(&context));
    let of_partitions = partitions::findings(&context);
    partitions::add_or_fold(of_partitions, &mut assessment.findings);
    assessment.findings.extend(partitions::estranged(&context));
    assessment.advisories.extend(chassis::mixed_firmware(&context));
    assessment.advisories.extend(advisories::no_standby_manager(topology));
    assessment.advisories.extend(advisories::shared_names(topology));
    if let Some(focus) = policy.focus(topology) {
        focus.narrow(&mut assessment, snapshot, &inspection.routes);
    }
    if let Some(test) = &inspection.load_test {
        assessment.findings.extend(test.findings.iter().cloned());
        assessment.notes.extend(test.notes.iter().cloned());
    }
    let is_wanted =
        |finding: &Finding| finding.kind.check().is_none_or(|check| policy.wants(check));
    assessment.findings.retain(is_wanted);
    // They are about the whole fabric, and someone who asks about a part has another question.
    let is_of_whole = policy.hosts.is_none() && policy.paths.is_empty() && policy.accept.is_none();
    assessment.advisories.retain(|advisory| is_of_whole && is_wanted(advisory));
    coverage::complete(snapshot, policy, &mut assessment);
    policy.annotate(&mut assessment, snapshot);
    if let Some(ports) = &policy.accept {
        let ports = match &assessment.scope {
            Some(scope) if ports.is_empty() => scope.senders.clone(),
            _ => ports.clone(),
        };
        accept::accept(snapshot, policy, &ports, &mut assessment);
    }
    if !policy.paths.is_empty() {
        assessment.traces =
            trace::trace(snapshot, &inspection.routes, &policy.paths, &mut assessment);
    }
    assessment
}

/// [`assess`] by the default policy.
pub fn check(snapshot: &Snapshot) -> Assessment {
    assess(snapshot, &Policy::default())
}
