//! A report on the past. It has the findings that the server had then, unless the user asks otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fabwatch_model::{
    Assessment, CheckState, Checked, FabricStatus, Finding, FindingKind, FindingRecord,
    FindingsFrom, Hosts, Observation, PortIndex, ServerStatus, Silenced, Snapshot, Verdict,
};

use crate::{Focus, Policy, assess};

/// When stored counters are judged anew, although the history has the findings of their time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Rejudge {
    #[default]
    Never,
    /// The limits come from a configuration, which may be the server's own.
    IfLimitsDiffer,
    ForLimits,
}

/// `said` is what the history has for the time of `snapshot`.
pub fn recall(snapshot: &Snapshot, said: Option<&ServerStatus>, policy: &Policy) -> Assessment {
    let mut assessment = match (said, policy.rejudge) {
        (None, _) => judge_anew(snapshot, policy, "the history has no findings of that time"),
        (_, Rejudge::ForLimits) => judge_anew(snapshot, policy, "--limit was given"),
        (Some(said), Rejudge::IfLimitsDiffer) if said.limits != policy.limits.to_json() => {
            judge_anew(snapshot, policy, "the configuration has other limits than the server had")
        }
        _ if policy.accept.is_some() => judge_anew(snapshot, policy, "--accept was given"),
        (Some(said), _)
            if said.fabric.checked.iter().any(|it| was_made(it) && !policy.wants(it.name)) =>
        {
            judge_anew(snapshot, policy, "--checks leaves out some that the server made")
        }
        (Some(said), _) => restore(snapshot, said, policy),
    };
    if let Some(problem) = said.and_then(|said| said.problem.as_ref()) {
        assessment.problem = Some(format!("the server could not sweep ({problem})"));
        assessment.verdict = Verdict::Unknown;
    }
    assessment
}

/// For a `snapshot` that sums up a longer time: `said` with all the `stored` findings of that time.
/// Errors that are too rare for any one sweep to prove are found in the sum. Congestion is not looked
/// for there, since means hide an incast and accuse its bystanders.
pub fn over_period(
    snapshot: &Snapshot,
    said: &ServerStatus,
    mut stored: Vec<FindingRecord>,
    policy: &Policy,
) -> ServerStatus {
    let of_sums = assess(snapshot, &Policy { limits: policy.limits.clone(), ..Policy::default() });
    let known = Vec::from_iter(stored.iter().map(|record| record.subject.clone()));
    let rare = of_sums.findings.iter().filter(|it| it.kind == FindingKind::BadCable);
    let new = rare.filter(|finding| !known.contains(&finding.subject));
    stored.extend(new.map(|finding| of_sums.record_of(finding, snapshot)));
    stored.sort_by_key(|record| std::cmp::Reverse(record.severity));
    let (silenced, findings) =
        stored.into_iter().map(Arc::new).partition(|it| it.silence.is_some());
    let fabric = FabricStatus { findings, silenced, ..FabricStatus::clone(&said.fabric) };
    ServerStatus { fabric: fabric.into(), ..said.clone() }
}

/// The places of those `records` that concern the hosts, or the routes among them.
pub fn concerning<'a>(
    snapshot: &Snapshot,
    hosts: &[String],
    records: impl Iterator<Item = &'a FindingRecord>,
) -> Vec<usize> {
    let (index, focus) =
        (PortIndex::new(&snapshot.topology), Focus::of_any(&snapshot.topology, hosts));
    let mut concern = focus.concern(&snapshot.inspection.routes);
    let theirs = BTreeSet::from_iter(hosts.iter().map(|host| Hosts::key(host)));
    let is_theirs = |record: &FindingRecord| {
        // These two take a host at each end.
        record.kind != FindingKind::RouteBroken
            && !matches!(record.evidence.observed, Observation::NoSharedPartition { .. })
            && record.hosts.iter().any(|it| theirs.contains(&Hosts::key(it)))
    };
    let concerned = records
        .enumerate()
        .filter(|(_, record)| is_theirs(record) || concern.includes(&record.to_finding(&index)));
    concerned.map(|(place, _)| place).collect()
}

fn was_made(check: &Checked) -> bool {
    check.state != CheckState::NotChecked
}

fn judge_anew(snapshot: &Snapshot, policy: &Policy, reason: &str) -> Assessment {
    let mut assessment = assess(snapshot, policy);
    assessment.findings_from = Some(FindingsFrom::JudgedAnew);
    assessment.notes.push(format!(
        "The stored counters are judged anew, since {reason}. The server may have said otherwise."
    ));
    assessment
}

/// The plan, the hosts, the jobs and the silences of `policy` apply to the stored findings.
fn restore(snapshot: &Snapshot, said: &ServerStatus, policy: &Policy) -> Assessment {
    let (status, index) = (&said.fabric, PortIndex::new(&snapshot.topology));
    // Of a new judgement only the figures of coverage stay, and what the plan adds.
    let mut assessment = assess(snapshot, &Policy::default());
    let mut of_plan = Vec::new();
    if policy.plan.is_some() {
        let others = BTreeSet::from_iter(assessment.findings.iter().map(Finding::id));
        assessment = assess(snapshot, &Policy { plan: policy.plan.clone(), ..Policy::default() });
        of_plan = std::mem::take(&mut assessment.findings);
        of_plan.retain(|finding| !others.contains(&finding.id()));
    }
    assessment.findings.clear();
    assessment.advisories.clear();
    if policy.hosts.is_none() {
        assessment
            .advisories
            .extend(status.advisories.iter().map(|record| record.to_finding(&index)));
    }
    assessment.notes.clone_from(&status.notes);
    assessment.checked.clone_from(&status.checked);
    assessment.lacks_a_named_check = policy.checks.is_some()
        && status.checked.iter().any(|check| policy.wants(check.name) && !was_made(check));

    let mut records: BTreeMap<String, Vec<Arc<FindingRecord>>> = BTreeMap::new();
    for (rank, record) in status.findings.iter().chain(&status.silenced).enumerate() {
        let mut finding = record.to_finding(&index);
        finding.weight = 1.0 / (rank + 1) as f64;
        records.entry(finding.id()).or_default().push(Arc::clone(record));
        assessment.findings.push(finding);
    }
    assessment.findings.extend(of_plan.into_iter().filter(|it| !records.contains_key(&it.id())));
    let knew_jobs = records.values().flatten().any(|record| record.evidence.jobs.is_some());
    assessment.findings_from = Some(FindingsFrom::Stored(records));
    if let Some(focus) = policy.focus(&snapshot.topology) {
        focus.narrow(&mut assessment, snapshot, &snapshot.inspection.routes);
    }
    for finding in std::mem::take(&mut assessment.findings) {
        match assessment.stored_record(&finding).and_then(|record| record.silence.clone()) {
            Some(note) => {
                assessment.silenced.push(Silenced { finding, note });
            }
            None => assessment.findings.push(finding),
        }
    }
    let jobs = if knew_jobs { None } else { policy.jobs.clone() };
    Policy { jobs, ..policy.clone() }.annotate(&mut assessment, snapshot);
    // Most findings open only when a second sweep shows them, so a first sweep clears nothing.
    let was_unsure = status.verdict == Verdict::Unknown && policy.hosts.is_none();
    if assessment.verdict == Verdict::Ok && (was_unsure || assessment.is_lifetime) {
        assessment.problem = Some("the server had no verdict yet".to_owned());
        assessment.verdict = Verdict::Unknown;
    }
    assessment
}
