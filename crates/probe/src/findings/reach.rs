//! Hosts and pairs that could not be tested.

use std::collections::BTreeSet;

use fabwatch_model::text::counted;
use fabwatch_model::{Finding, FindingKind, Hosts, ProbeEvidence, Severity, host_list};

use super::{Group, RailContext, Swept, finding};
use crate::Outcome;
use crate::blame::Symptom;

const KIND: FindingKind = FindingKind::Unreachable;

pub(super) fn agents(outcome: &Outcome, swept: Option<&Swept<'_>>) -> Vec<Finding> {
    let on_fabric = swept.map(|swept| Hosts::new(&swept.route_map.topology));
    let of_host = |(host, reason): &(String, String)| {
        let ports = on_fabric.as_ref().map(|hosts| hosts.ports(host)).unwrap_or_default();
        let advice = "Check that the host is up, that `fabwatch probe agent` runs on it, and that its port is open.";
        finding(
            KIND,
            ports,
            format!("{host} cannot be probed: {reason}."),
            advice,
            ProbeEvidence {
                hosts: vec![host.clone()],
                reason: Some(reason.clone()),
                ..ProbeEvidence::default()
            },
        )
    };
    outcome.unreachable.iter().map(of_host).collect()
}

pub(super) fn findings(context: &RailContext<'_>) -> Vec<Finding> {
    let blame = context.blame(Symptom::Failure);
    let evidence = |group: &Group| {
        let reason =
            context.rail.results.pairs[&group.pairs[0]].failure.clone().unwrap_or_default();
        let partners = context.names(group.partners());
        (
            ProbeEvidence { reason: Some(reason.clone()), partners, ..ProbeEvidence::default() },
            reason,
        )
    };
    let mut findings = Vec::from_iter(lacking(context));
    for culprit in &blame.culprits {
        let pairs = culprit.directions.iter().map(|direction| direction.pair()).collect();
        let group = Group { hub: culprit.part.host(), pairs };
        let ((evidence, reason), hosts) = (evidence(&group), group.accused());
        let summary = format!(
            "{} failed every test, with {}, though its agent answers. In one, {reason}.",
            context.label(hosts[0]),
            context.list(group.partners())
        );
        findings.push(context.finding(
            KIND,
            &hosts,
            summary,
            "Check that adapter's link and address, and the host's firewall.",
            evidence,
        ));
    }
    let pairs = BTreeSet::from_iter(blame.unexplained.iter().map(|direction| direction.pair()));
    for group in Group::of_unexplained(pairs, &blame) {
        let (evidence, reason) = evidence(&group);
        let summary = format!("The test failed {}. In one try, {reason}.", group.place(context));
        let advice = "Check the routes, partitions and firewalls between these hosts.";
        findings.push(context.finding(KIND, &group.accused(), summary, advice, evidence));
    }
    findings
}

/// A host without an adapter that most have.
fn lacking<'a>(context: &'a RailContext<'_>) -> impl Iterator<Item = Finding> + 'a {
    let (rail, having) = (context.rail, context.rail.ends.len());
    let adapter = rail.adapter.as_deref().unwrap_or_default();
    rail.lacking.iter().filter(move |_| having > rail.lacking.len()).map(move |host| {
        let summary = format!(
            "{host} has no {adapter} that is up, and {} do.",
            counted(having, "other host")
        );
        let advice = "Check that adapter's link and driver, unless the host is built without it.";
        let found = finding(
            KIND,
            Vec::new(),
            summary,
            advice,
            ProbeEvidence {
                hosts: vec![host.clone()],
                adapter: Some(adapter.to_owned()),
                reason: Some("no such adapter is up".to_owned()),
                ..ProbeEvidence::default()
            },
        );
        Finding { severity: Severity::Warning, ..found }
    })
}

pub(super) fn notes(context: &RailContext<'_>) -> impl Iterator<Item = String> {
    let rail = context.rail;
    let adapter = if rail.ends.len() <= rail.lacking.len() { rail.adapter.as_ref() } else { None };
    let rare = adapter.map(|adapter| {
        let having = host_list::compress(rail.ends.iter().map(|end| end.host.as_str()));
        let tested = if rail.ends.len() < 2 { ", so it was not tested" } else { "" };
        format!("Of these hosts, {adapter} is up only on {having}{tested}.")
    });
    let passing = rail
        .results
        .pairs
        .iter()
        .filter(|(_, tested)| tested.failures_in_a_row == 0 && tested.failure.is_some());
    let passing = Vec::from_iter(passing.map(|(pair, _)| *pair));
    let passing = (!passing.is_empty()).then(|| {
        let hosts = context.list(passing.iter().flat_map(|pair| pair.hosts()));
        format!(
            "{} failed one try and passed another{}, among {hosts}.",
            counted(passing.len(), "pair"),
            context.over()
        )
    });
    rare.into_iter().chain(passing)
}
