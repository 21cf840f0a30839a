//! Subnet managers that are there, and do not work.

use fabwatch_model::text::counted;
use fabwatch_model::{
    Finding, FindingKind, Manager, ManagerState, Observation, Severity, Snapshot, Subject,
    Technology,
};

pub(crate) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let (topology, all) =
        (&*snapshot.topology, snapshot.inspection.managers.as_deref().unwrap_or_default());
    let managers =
        Vec::from_iter(all.iter().filter(|it| topology.node_of(it.agent).present).copied());
    let finding =
        |kind, severity, subject, about: &[Manager], [summary, advice]: [String; 2]| Finding {
            ports: about.iter().map(|it| it.agent).collect(),
            summary,
            advice,
            evidence: Observation::Managers {
                managers: about.iter().map(|it| it.evidence(topology)).collect(),
            }
            .into(),
            ..Finding::new(kind, severity, subject)
        };
    let places = |about: &[Manager]| {
        Vec::from_iter(about.iter().map(|it| topology.port_label(it.agent))).join(" and ")
    };
    let service = if topology.technology == Technology::OmniPath { "opafm" } else { "opensm" };
    let (masters, mut findings) =
        (Vec::from_iter(managers.iter().copied().filter(Manager::is_master)), Vec::new());
    if masters.len() > 1 {
        let texts = [
            format!("{} are master at once, and undo each other's work: on {}.", counted(masters.len(), "subnet manager"), places(&masters)),
            "Stop all but one, and make that sweep. Managers that stay master beside each other have different SM_Keys, or cannot reach each other.".to_owned(),
        ];
        findings.push(finding(
            FindingKind::DuplicateManager,
            Severity::Critical,
            Subject::Fabric,
            &masters,
            texts,
        ));
    }
    for manager in &managers {
        let (place, has_master) = (topology.port_label(manager.agent), !masters.is_empty());
        let (severity, summary) = match (manager.state, manager.sa_answers) {
            (None, _) if has_master => (
                Severity::Warning,
                format!(
                    "The subnet manager on {place} does not answer, so it could not take over from the master."
                ),
            ),
            (None, _) => (
                Severity::Critical,
                format!(
                    "The subnet manager on {place} does not answer, and no other is master. Links that drop will stay down, and hosts cannot look up new paths."
                ),
            ),
            (_, Some(false)) => (
                Severity::Critical,
                format!(
                    "The master subnet manager on {place} answers, but its subnet administrator does not. Hosts cannot look up paths or join multicast groups."
                ),
            ),
            _ => continue,
        };
        let advice = format!(
            "It has hung, or is overloaded. Read its log, and restart it: `systemctl restart {service}` on a host."
        );
        let subject = Subject::at(topology, manager.agent);
        findings.push(finding(
            FindingKind::ManagerUnresponsive,
            severity,
            subject,
            &[*manager],
            [summary, advice],
        ));
    }
    // One that is discovering is about to become master. A master on a silent node was not asked.
    let only_waits =
        |it: &Manager| matches!(it.state, Some(ManagerState::Standby | ManagerState::Inactive));
    let is_hidden = || topology.master().is_some_and(|it| topology.node_of(it).silent);
    if !managers.is_empty() && managers.iter().all(only_waits) && !is_hidden() {
        let texts = [
            format!(
                "No subnet manager is master: there is one on {}, which only waits.",
                places(&managers)
            ),
            format!(
                "A standby takes over within a minute. If this lasts, restart it: `systemctl restart {service}` on a host."
            ),
        ];
        findings.push(finding(
            FindingKind::NoSubnetManager,
            Severity::Warning,
            Subject::Fabric,
            &managers,
            texts,
        ));
    }
    findings
}
