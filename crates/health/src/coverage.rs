//! Says which checks an assessment made, and why it left the others out.

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{Assessment, Check, CheckState, FindingKind, Snapshot};

use crate::Policy;
use crate::rules::identity;

/// Marks every check that no rule has marked itself.
pub(crate) fn complete(snapshot: &Snapshot, policy: &Policy, assessment: &mut Assessment) {
    for check in Check::ALL {
        if !policy.wants(check) {
            assessment.mark(check, CheckState::NotChecked, "--checks leaves it out");
        } else if !assessment.checked.iter().any(|marked| marked.name == check) {
            let (state, reason) = extent(check, snapshot, policy, assessment);
            assessment.mark(check, state, reason);
        }
    }
    let is_named = |check| policy.checks.as_ref().is_some_and(|named| named.contains(&check));
    assessment.lacks_a_named_check =
        assessment.checked.iter().any(|it| it.state == CheckState::NotChecked && is_named(it.name));
}

fn extent(
    check: Check,
    snapshot: &Snapshot,
    policy: &Policy,
    assessment: &Assessment,
) -> (CheckState, String) {
    let is_unmanaged =
        || assessment.findings.iter().any(|it| it.kind == FindingKind::NoSubnetManager);
    let has_followed_routes = !snapshot.inspection.routes.blocks.is_empty()
        && (policy.hosts.is_some() || !policy.paths.is_empty());
    let (state, reason) = match check {
        Check::Counters => return counters(assessment),
        Check::Design => (CheckState::NotChecked, "a path is judged by its own links"),
        Check::Physical => (
            CheckState::NotChecked,
            "fabwatch does not read error rates before correction, or light levels",
        ),
        Check::Chassis => {
            (CheckState::NotChecked, "fabwatch does not read fans, power supplies or temperatures")
        }
        Check::Routes if has_followed_routes => {
            (CheckState::Partly, "only the routes among the given hosts were followed")
        }
        Check::Routes => {
            (CheckState::NotChecked, "forwarding tables are followed only for --hosts and path")
        }
        Check::Partitions => (CheckState::NotChecked, "fabwatch does not read partition tables"),
        Check::Manager if identity::has_manager(&snapshot.topology) || is_unmanaged() => (
            CheckState::Partly,
            "the ports say where a manager runs, but it was not asked whether it works",
        ),
        Check::Manager => (CheckState::NotChecked, "nothing that was read shows a manager"),
    };
    (state, reason.to_owned())
}

fn counters(assessment: &Assessment) -> (CheckState, String) {
    let all = assessment.linked_ports + assessment.skipped_ports;
    match assessment.judged_ports {
        _ if assessment.is_without_counters => {
            (CheckState::NotChecked, "the source has no counters".to_owned())
        }
        0 => (CheckState::NotChecked, "no port could be read twice".to_owned()),
        _ if assessment.is_partial => {
            (CheckState::Partly, "the file lists only some ports".to_owned())
        }
        judged if judged < all => {
            let judged = grouped(judged as u64);
            (CheckState::Partly, format!("only {judged} of {} were read", counted(all, "port")))
        }
        _ if assessment.is_lifetime => {
            (CheckState::Partly, "one reading shows totals of unknown age, and no rates".to_owned())
        }
        _ => (CheckState::Checked, String::new()),
    }
}
