//! Slow hosts, links and pairs.

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::text::{counted, percent};
use fabwatch_model::{
    Finding, FindingKind, Observation, PortId, ProbeEvidence, Severity, Subject, Verdict,
};

use super::{Group, RailContext};
use crate::blame::{Blame, Culprit, Part, Symptom, usual_latency};
use crate::units::percentile;
use crate::{Bandwidth, Direction, Micros, Pair};

const HOST_ADVICE: &str = "Compare the adapter's PCIe width and speed with what it can do (LnkSta and LnkCap in `lspci -vv`); then check its link's rate, and what else runs on the host.";
const LINK_ADVICE: &str =
    "Check the link's rate and errors with `fabwatch check`, and whether other traffic fills it.";
const LATENCY_ADVICE: &str = "Check what else runs on the hosts, and their power settings.";

pub(super) fn findings(context: &RailContext<'_>) -> Vec<Finding> {
    let bandwidth = context.blame(Symptom::Bandwidth);
    let mut findings = Vec::new();
    if let Some(reference) = context.outcome.reference(context.rail) {
        let speeds = Speeds { context, reference };
        // The two directions of a host or a cable are one finding.
        let mut hosts: BTreeMap<usize, Vec<&Culprit>> = BTreeMap::new();
        let mut cables: BTreeMap<Option<PortId>, Vec<&Culprit>> = BTreeMap::new();
        for culprit in &bandwidth.culprits {
            match culprit.part {
                Part::Link(port) => {
                    cables.entry(context.paths.cable(port).min()).or_default().push(culprit)
                }
                Part::Host(host) | Part::Sender(host) | Part::Receiver(host) => {
                    hosts.entry(host).or_default().push(culprit)
                }
            }
        }
        findings.extend(hosts.iter().map(|(host, sides)| speeds.host(*host, sides)));
        findings.extend(cables.values().map(|sides| speeds.link(sides)));
        findings.extend(speeds.pairs(&bandwidth));
    }
    findings.extend(latency(context, &bandwidth));
    findings
}

pub(super) fn note(context: &RailContext<'_>) -> Option<String> {
    let limits = context.outcome.plan.limits;
    let is_lone_pair = context.rail.results.measurements().count() == 1;
    (limits.compares && limits.expected.is_none() && is_lone_pair).then(|| {
        format!("With one pair{}, each direction is judged only against the other; --expect gives the rate to judge by.", context.over())
    })
}

struct Speeds<'a> {
    context: &'a RailContext<'a>,
    reference: Bandwidth,
}

impl Speeds<'_> {
    fn rate(&self, directions: &[Direction]) -> Bandwidth {
        let flows =
            directions.iter().filter_map(|direction| self.context.rail.results.flow(*direction));
        Bandwidth(percentile(flows.map(|flow| flow.bytes_per_second), 50).unwrap_or_default())
    }

    /// `55% of the 190 Gb/s that others reach`.
    fn comparison(&self, rate: Bandwidth) -> String {
        let source = if self.context.outcome.plan.limits.expected.is_some() {
            "expected"
        } else {
            "that the fastest reach"
        };
        format!("{} of the {} {source}", percent(rate.0 / self.reference.0), self.reference)
    }

    fn worst(&self, sides: &[&Culprit]) -> Bandwidth {
        Bandwidth(
            sides.iter().map(|side| self.rate(&side.directions).0).fold(f64::INFINITY, f64::min),
        )
    }

    fn evidence(&self, rate: Bandwidth, partners: Vec<String>) -> ProbeEvidence {
        ProbeEvidence {
            measure: Some("bandwidth".to_owned()),
            gbps: Some(rate.gbps()),
            reference_gbps: Some(self.reference.gbps()),
            partners,
            ..ProbeEvidence::default()
        }
    }

    fn graded(&self, rate: Bandwidth, finding: Finding) -> Finding {
        let share = rate.0 / self.reference.0;
        let is_critical = self.context.outcome.plan.limits.verdict(share) == Verdict::Critical;
        let severity = if is_critical { Severity::Critical } else { Severity::Warning };
        Finding { severity, weight: (1.0 - share).max(0.0), ..finding }
    }

    fn cable_name(&self, port: PortId) -> String {
        let paths = &self.context.paths;
        let labels = paths.cable(port).filter_map(|end| Some(paths.topology()?.port_label(end)));
        Vec::from_iter(labels).join(" to ")
    }

    /// Adds the links that may be to blame instead.
    fn with_alike(&self, sides: &[&Culprit], mut finding: Finding) -> Finding {
        let mut names = Vec::new();
        for link in sides.iter().flat_map(|side| &side.alike) {
            if !finding.ports.contains(link) {
                finding.ports.extend(self.context.paths.cable(*link));
                names.push(self.cable_name(*link));
            }
        }
        if !names.is_empty() {
            finding.summary +=
                &format!(" No test tells it from the link from {}.", names.join(", or from "));
        }
        if let Observation::Probe(evidence) = &mut finding.evidence.observed {
            evidence.other_links_in_doubt = Some(names.len());
        }
        finding
    }

    fn host(&self, host: usize, sides: &[&Culprit]) -> Finding {
        let verb =
            |side: &Culprit| if side.part == Part::Sender(host) { "send" } else { "receive" };
        let rates = Vec::from_iter(
            sides.iter().map(|side| format!("{}s at {}", verb(side), self.rate(&side.directions))),
        );
        let group = Group { hub: Some(host), pairs: pairs_of(sides) };
        let worst = self.worst(sides);
        let summary = format!(
            "{} {}, {}. It was slow with {}.",
            self.context.label(host),
            rates.join(" and "),
            self.comparison(worst),
            self.context.list(group.partners())
        );
        let direction = if let [side] = sides { verb(side) } else { "both" };
        let evidence = ProbeEvidence {
            direction: Some(direction.to_owned()),
            ..self.evidence(worst, self.context.names(group.partners()))
        };
        let finding =
            self.context.finding(FindingKind::SlowHost, &[host], summary, HOST_ADVICE, evidence);
        self.with_alike(sides, self.graded(worst, finding))
    }

    fn link(&self, sides: &[&Culprit]) -> Finding {
        let Part::Link(port) = sides[0].part else { unreachable!("only links are given") };
        let (worst, pairs) = (self.worst(sides), pairs_of(sides));
        let ways = if sides.len() > 1 { ", in both directions" } else { "" };
        let summary = format!(
            "The link from {} is what {} share{ways}. They reach {worst}, {}.",
            self.cable_name(port),
            counted(pairs.len(), "slow pair"),
            self.comparison(worst)
        );
        let partners = self.context.names(pairs.iter().flat_map(|pair| pair.hosts()));
        let evidence = ProbeEvidence {
            direction: Some(if sides.len() > 1 { "both" } else { "send" }.to_owned()),
            pairs: Some(pairs.len()),
            ..self.evidence(worst, partners)
        };
        let mut finding =
            self.context.finding(FindingKind::SlowLink, &[], summary, LINK_ADVICE, evidence);
        finding.ports.extend(self.context.paths.cable(port));
        if let Some(topology) = self.context.paths.topology() {
            finding.subject = Subject::at(topology, port);
        }
        self.with_alike(sides, self.graded(worst, finding))
    }

    fn pairs(&self, blame: &Blame) -> Vec<Finding> {
        let (context, slow) =
            (self.context, BTreeSet::from_iter(blame.unexplained.iter().copied()));
        let of_group = |group: Group| {
            let directions = group.pairs.iter().flat_map(|pair| pair.directions());
            let directions =
                Vec::from_iter(directions.filter(|direction| slow.contains(direction)));
            let (rate, one_way) =
                (self.rate(&directions), (directions.len() == 1).then_some(directions[0]));
            let place = one_way.map_or_else(
                || group.place(context),
                |it| {
                    format!(
                        "from {} to {}{}",
                        context.list([it.from]),
                        context.list([it.to]),
                        context.over()
                    )
                },
            );
            let summary = format!("The rate {place} is {rate}, {}.", self.comparison(rate));
            let advice = match group.hub.is_none()
                && (group.pairs.len() > 1 || context.rail.ends.len() < 3)
            {
                true => {
                    "No host stands out. Check the links' rates, the PCIe slots and the MTU, and what else is running."
                }
                false => {
                    "No one host explains it. Look at the links between them, with `fabwatch path`."
                }
            };
            let sender = one_way.map(|direction| context.names([direction.from]).remove(0));
            let evidence = ProbeEvidence {
                sender,
                pairs: Some(group.pairs.len()),
                ..self.evidence(rate, context.names(group.partners()))
            };
            let mut finding =
                context.finding(FindingKind::SlowPair, &group.accused(), summary, advice, evidence);
            let links = directions
                .iter()
                .filter_map(|direction| context.paths.trunks(*direction))
                .flatten();
            let links = BTreeSet::from_iter(
                links.filter(|link| blame.suspects.contains_key(&Part::Link(*link))),
            );
            if (1..=4).contains(&links.len()) {
                let names = Vec::from_iter(links.iter().map(|link| self.cable_name(*link)));
                finding.summary +=
                    &format!(" No fast pair crossed the link from {}.", names.join(", or from "));
                finding.ports =
                    links.into_iter().flat_map(|link| context.paths.cable(link)).collect();
            }
            self.graded(rate, finding)
        };
        Group::of_unexplained(slow.iter().map(|direction| direction.pair()).collect(), blame)
            .into_iter()
            .map(of_group)
            .collect()
    }
}

fn pairs_of(culprits: &[&Culprit]) -> Vec<Pair> {
    let directions = culprits.iter().flat_map(|culprit| &culprit.directions);
    Vec::from_iter(BTreeSet::from_iter(directions.map(|direction| direction.pair())))
}

/// Leaves out the pairs whose bandwidth is already reported.
fn latency(context: &RailContext<'_>, bandwidth: &Blame) -> Vec<Finding> {
    let (blame, results) = (context.blame(Symptom::Latency), &context.rail.results);
    let mut reported = BTreeSet::from_iter(pairs_of(&Vec::from_iter(&bandwidth.culprits)));
    reported.extend(bandwidth.unexplained.iter().map(|direction| direction.pair()));
    let hosts = blame
        .culprits
        .iter()
        .map(|culprit| Group { hub: culprit.part.host(), pairs: pairs_of(&[culprit]) });
    let hosts = hosts.filter(|group| group.pairs.iter().any(|pair| !reported.contains(pair)));
    let pairs = blame
        .unexplained
        .iter()
        .map(|direction| direction.pair())
        .filter(|pair| !reported.contains(pair));
    let pairs = Group::of_unexplained(pairs.collect(), &blame)
        .into_iter()
        .map(|group| (FindingKind::SlowPair, group));
    let of_group = |(kind, group): (FindingKind, Group)| {
        let usual = usual_latency(results)?;
        let found = percentile(
            group.pairs.iter().filter_map(|pair| Some(results.best(*pair)?.latency.median)),
            50,
        )?;
        let summary = format!(
            "The latency {} is {}, where {} is usual.",
            group.place(context),
            Micros(found),
            Micros(usual)
        );
        let evidence = ProbeEvidence {
            measure: Some("latency".to_owned()),
            direction: Some("both".to_owned()),
            latency_us: Some(found),
            reference_latency_us: Some(usual),
            partners: context.names(group.partners()),
            ..ProbeEvidence::default()
        };
        Some(Finding {
            severity: Severity::Warning,
            ..context.finding(kind, &group.accused(), summary, LATENCY_ADVICE, evidence)
        })
    };
    hosts.map(|group| (FindingKind::SlowHost, group)).chain(pairs).filter_map(of_group).collect()
}
