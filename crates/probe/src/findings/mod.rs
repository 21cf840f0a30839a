//! Blame, put as `check` puts its findings.

mod fabric;
mod integrity;
mod reach;
mod speed;

use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::{
    Assessment, Finding, FindingKind, Observation, PortId, ProbeEvidence, Severity, Subject,
    host_list,
};

pub use self::fabric::Swept;
use crate::blame::{Blame, Symptom};
use crate::{Outcome, Pair, Paths, Rail};

/// Partners that a sentence names.
const NAMED: usize = 6;

/// `swept` is the fabric as it was read before and after the probe.
pub fn conclude(outcome: &Outcome, swept: Option<&Swept<'_>>) -> Assessment {
    let mut report = Assessment::default();
    report.notes.extend(outcome.why_tcp.clone());
    report.findings.extend(reach::agents(outcome, swept));
    let mut crossed = BTreeSet::new();
    for rail in &outcome.rails {
        let swept = swept.filter(|swept| swept.carried(rail, &mut report.notes));
        let context = RailContext {
            outcome,
            rail,
            paths: Paths::new(swept.map(|swept| swept.route_map), &rail.ends),
        };
        report.findings.extend(reach::findings(&context));
        report.findings.extend(integrity::findings(&context));
        report.findings.extend(speed::findings(&context));
        report.notes.extend(reach::notes(&context).chain(speed::note(&context)));
        if swept.is_some() {
            report.notes.extend(fabric::add_crossed(&context, &mut crossed));
        }
        report.judged_ports += rail.summaries().iter().flatten().count();
    }
    report.findings.extend(swept.into_iter().flat_map(|swept| swept.findings_on(&crossed)));
    report.linked_ports = report.judged_ports;
    report.settle();
    report
}

/// Everything that the findings of one rail rest on.
struct RailContext<'a> {
    outcome: &'a Outcome,
    rail: &'a Rail,
    paths: Paths<'a>,
}

impl RailContext<'_> {
    fn blame(&self, symptom: Symptom) -> Blame {
        Blame::new(symptom, &self.rail.results, &self.outcome.plan.limits, &self.paths)
    }

    fn label(&self, host: usize) -> String {
        self.rail.ends[host].label()
    }

    fn names(&self, hosts: impl IntoIterator<Item = usize>) -> Vec<String> {
        BTreeSet::from_iter(hosts)
            .into_iter()
            .map(|host| self.rail.ends[host].host.clone())
            .collect()
    }

    /// Some of the hosts, for a sentence.
    fn list(&self, hosts: impl IntoIterator<Item = usize>) -> String {
        let names = self.names(hosts);
        let more = (names.len() > NAMED).then(|| format!(" and {} more", names.len() - NAMED));
        host_list::compress(names.iter().take(NAMED).map(String::as_str))
            + &more.unwrap_or_default()
    }

    /// ` over ib1`, if the rail has a name.
    fn over(&self) -> String {
        self.rail.adapter.as_ref().map(|adapter| format!(" over {adapter}")).unwrap_or_default()
    }

    /// A finding that accuses `hosts`.
    fn finding(
        &self,
        kind: FindingKind,
        hosts: &[usize],
        summary: String,
        advice: &str,
        evidence: ProbeEvidence,
    ) -> Finding {
        let adapter =
            if let [host] = hosts { &self.rail.ends[*host].adapter } else { &self.rail.adapter };
        let evidence = ProbeEvidence {
            hosts: self.names(hosts.iter().copied()),
            adapter: adapter.clone(),
            ..evidence
        };
        let cables = hosts
            .iter()
            .filter_map(|host| self.paths.port(*host))
            .flat_map(|port| self.paths.cable(port));
        finding(kind, cables.collect(), summary, advice, evidence)
    }
}

fn finding(
    kind: FindingKind,
    ports: Vec<PortId>,
    summary: String,
    advice: &str,
    evidence: ProbeEvidence,
) -> Finding {
    // Each rail is tested apart, so a host may have a finding for each of its adapters.
    let hosts = host_list::compress(evidence.hosts.iter().map(String::as_str));
    let name = match &evidence.adapter {
        Some(adapter) => format!("{hosts} {adapter}"),
        None => hosts,
    };
    Finding {
        weight: 0.0,
        ports,
        summary,
        advice: advice.to_owned(),
        evidence: Observation::Probe(evidence.into()).into(),
        ..Finding::new(kind, Severity::Critical, Subject::Host { name })
    }
}

/// Bad pairs that one finding reports.
#[derive(Debug, PartialEq, Eq)]
struct Group {
    /// The host that they all have, if there are several and one does.
    hub: Option<usize>,
    pairs: Vec<Pair>,
}

impl Group {
    /// Gathers `pairs` around the hosts that are in `least` or more of them.
    fn around_hosts(pairs: impl IntoIterator<Item = Pair>, least: usize) -> Vec<Self> {
        let mut left = BTreeSet::from_iter(pairs);
        let mut by_host: BTreeMap<usize, BTreeSet<Pair>> = BTreeMap::new();
        for pair in &left {
            for host in pair.hosts() {
                by_host.entry(host).or_default().insert(*pair);
            }
        }
        let mut groups = Vec::new();
        while let Some((&hub, pairs)) = by_host
            .iter()
            .max_by_key(|(_, pairs)| pairs.len())
            .filter(|(_, pairs)| pairs.len() >= least)
        {
            let pairs = Vec::from_iter(pairs.iter().copied());
            for pair in &pairs {
                left.remove(pair);
                for host in pair.hosts() {
                    by_host.entry(host).or_default().remove(pair);
                }
            }
            groups.push(Self { hub: Some(hub), pairs });
        }
        groups
            .into_iter()
            .chain(left.into_iter().map(|pair| Self { hub: None, pairs: vec![pair] }))
            .collect()
    }

    /// The results that no culprit explains. If they are most of all, they have one cause.
    fn of_unexplained(pairs: BTreeSet<Pair>, blame: &Blame) -> Vec<Self> {
        if pairs.len() > 1 && 2 * blame.unexplained.len() > blame.judged {
            return vec![Self { hub: None, pairs: Vec::from_iter(pairs) }];
        }
        Self::around_hosts(pairs, 3)
    }

    fn hosts(&self) -> Vec<usize> {
        Vec::from_iter(BTreeSet::from_iter(self.pairs.iter().flat_map(|pair| pair.hosts())))
    }

    fn accused(&self) -> Vec<usize> {
        self.hub.map_or_else(|| self.hosts(), |hub| vec![hub])
    }

    fn partners(&self) -> Vec<usize> {
        self.hosts().into_iter().filter(|host| self.hub.is_some_and(|hub| hub != *host)).collect()
    }

    /// `between a and b`, and the like.
    fn place(&self, context: &RailContext<'_>) -> String {
        let hosts = match (self.hub, &self.pairs[..]) {
            (Some(hub), _) => {
                format!("between {} and {}", context.list([hub]), context.list(self.partners()))
            }
            (None, [pair]) => {
                format!("between {}", pair.hosts().map(|host| context.list([host])).join(" and "))
            }
            (None, pairs) => {
                format!(
                    "in {} of the {} pairs tested",
                    pairs.len(),
                    context.rail.results.pairs.len()
                )
            }
        };
        hosts + &context.over()
    }
}
