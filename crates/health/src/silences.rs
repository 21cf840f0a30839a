//! Findings that are known, and set aside until a given time.

use std::collections::BTreeSet;

use fabwatch_model::{FindingKind, Guid, Hosts, PortId, Report, Silenced, Subject, Topology};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Silence {
    /// Any kind, if none.
    pub kind: Option<FindingKind>,
    /// Names or GUIDs, each with `:PORT` after it or not; anywhere, if there are none.
    pub targets: Vec<String>,
    pub reason: String,
    pub until: Timestamp,
}

/// Silences by their targets, so that a finding costs the same however many there are.
#[derive(Debug, Clone, Default)]
pub struct Silences {
    all: Vec<Silence>,
    /// These two hold indexes of `all`.
    by_target: FxHashMap<String, Vec<usize>>,
    anywhere: Vec<usize>,
}

impl Silences {
    pub fn new(all: Vec<Silence>) -> Self {
        let mut silences = Self::default();
        for (index, mut silence) in all.into_iter().enumerate() {
            if silence.targets.is_empty() {
                silences.anywhere.push(index);
            }
            for target in std::mem::take(&mut silence.targets) {
                silences.by_target.entry(spelling(&target)).or_default().push(index);
            }
            silences.all.push(silence);
        }
        silences
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Moves the findings that a silence covers to `report.silenced`, out of the verdict's way.
    pub fn apply(&self, report: &mut Report, topology: &Topology, now: Timestamp) {
        if self.is_empty() {
            return;
        }
        let mut ended = BTreeSet::new();
        for finding in std::mem::take(&mut report.findings) {
            let cables = finding.ports.iter().map(|port| cable_names(topology, *port));
            let covering = self.covering(finding.kind, &finding.subject, cables);
            match self.in_force(&covering, now) {
                Some(Silence { reason, until, .. }) => {
                    report.silenced.push(Silenced {
                        finding,
                        reason: reason.clone(),
                        until: *until,
                    });
                }
                None => {
                    ended.extend(covering);
                    report.findings.push(finding);
                }
            }
        }
        for Silence { reason, until, .. } in ended.into_iter().map(|index| &self.all[index]) {
            report.notes.push(format!("The silence \"{reason}\" ended at {until:.0}."));
        }
        report.settle();
    }

    /// The first of the silences at `indexes` that has not ended.
    pub(crate) fn in_force(&self, indexes: &BTreeSet<usize>, now: Timestamp) -> Option<&Silence> {
        indexes.iter().map(|index| &self.all[*index]).find(|silence| now < silence.until)
    }

    /// The indexes of the silences that cover a finding, ended or not. `cables` has all the names
    /// of each of its ports' cables: either end names a cable, and a finding about more than one
    /// needs all of them named. Congestion is covered from any place on its way.
    pub(crate) fn covering(
        &self,
        kind: FindingKind,
        subject: &Subject,
        cables: impl Iterator<Item = Vec<String>>,
    ) -> BTreeSet<usize> {
        let naming = |name: &String| self.by_target.get(name).into_iter().flatten().copied();
        let mut of_cables = cables.map(|names| BTreeSet::from_iter(names.iter().flat_map(naming)));
        let mut covering = of_cables.next().unwrap_or_default();
        if kind == FindingKind::Congestion {
            covering.extend(of_cables.flatten());
        } else {
            while !covering.is_empty()
                && let Some(next) = of_cables.next()
            {
                covering.retain(|index| next.contains(index));
            }
        }
        if let Subject::Host { name } | Subject::Planned { name } = subject {
            covering.extend(naming(&spelling(name)));
        }
        covering.extend(&self.anywhere);
        covering.retain(|index| self.all[*index].kind.is_none_or(|only| only == kind));
        covering
    }
}

/// GUIDs in full, and names in lower case.
pub(crate) fn spelling(target: &str) -> String {
    let (node, port) = target.split_at(target.rfind(':').unwrap_or(target.len()));
    match node.parse::<Guid>() {
        Ok(guid) if node.starts_with("0x") => format!("{guid}{port}"),
        _ => target.trim().to_ascii_lowercase(),
    }
}

/// All that names either end of the cable at `port`. A LID does not: it may be another node's
/// tomorrow.
pub(crate) fn cable_names(topology: &Topology, port: PortId) -> Vec<String> {
    let mut all = Vec::new();
    for end in [port].into_iter().chain(topology.port(port).far()) {
        let (node, number) = (topology.node_of(end), topology.port(end).number);
        let guids =
            [node.guid, topology.port(topology.agent_of(end)).guid].map(|guid| guid.to_string());
        let names =
            [Some(node.label()), node.name().map(str::to_owned), node.host_name().map(Hosts::key)];
        let names = names.into_iter().flatten().map(|name| name.trim().to_ascii_lowercase());
        for name in guids.into_iter().chain(names) {
            all.extend([format!("{name}:{number}"), name]);
        }
    }
    all
}
