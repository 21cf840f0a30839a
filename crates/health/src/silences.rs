//! Findings that are known, and set aside until a given time.

use std::collections::BTreeSet;

use fabwatch_model::{
    Assessment, FindingKind, FindingPort, FindingRecord, Guid, Hosts, PortId, PortIndex,
    SilenceNote, Silenced, Snapshot, Subject, Topology, host_list,
};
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

impl Silence {
    /// Those of its targets that are host lists. A switch's name may have spaces, and brackets that are no range.
    pub fn lists(targets: &[String]) -> impl Iterator<Item = &str> {
        let is_list = |target: &&str| target.contains(['[', ',']) && !target.trim().contains(' ');
        targets.iter().map(String::as_str).filter(is_list)
    }

    #[must_use]
    pub fn with_lists_expanded(mut self) -> Self {
        let names = Vec::from_iter(Self::lists(&self.targets).flat_map(host_list::expand));
        self.targets.extend(names.into_iter().flatten());
        self
    }
}

/// Silences by their targets, so that a finding costs the same however many there are.
#[derive(Debug, Clone, Default)]
pub struct Silences {
    all: Vec<Silence>,
    /// These two hold indexes of `all`.
    by_target: FxHashMap<String, Vec<usize>>,
    anywhere: Vec<usize>,
    /// One that had ended by then covers nothing, however old the counters that are judged.
    read_at: Timestamp,
}

impl Silences {
    pub fn new(all: Vec<Silence>, read_at: Timestamp) -> Self {
        let mut silences = Self { read_at, ..Self::default() };
        all.into_iter().for_each(|silence| silences.add(silence));
        silences
    }

    pub fn add(&mut self, mut silence: Silence) {
        let index = self.all.len();
        if silence.targets.is_empty() {
            self.anywhere.push(index);
        }
        for target in std::mem::take(&mut silence.targets) {
            self.by_target.entry(spelling(&target)).or_default().push(index);
        }
        self.all.push(silence);
    }

    fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Moves the findings that a silence covers to `assessment.silenced`, out of the verdict's way.
    pub(crate) fn apply(&self, assessment: &mut Assessment, topology: &Topology, now: Timestamp) {
        if self.is_empty() {
            return;
        }
        assessment.advisories.retain(|advisory| {
            let cables = advisory.ports.iter().map(|port| cable_names(topology, *port));
            self.in_force(&self.covering(advisory.kind, &advisory.subject, cables), now).is_none()
        });
        let mut ended = BTreeSet::new();
        for finding in std::mem::take(&mut assessment.findings) {
            let cables = finding.ports.iter().map(|port| cable_names(topology, *port));
            let covering = self.covering(finding.kind, &finding.subject, cables);
            match self.in_force(&covering, now) {
                Some(note) => assessment.silenced.push(Silenced { finding, note }),
                None => {
                    ended.extend(covering);
                    assessment.findings.push(finding);
                }
            }
        }
        for Silence { reason, until, .. } in ended.into_iter().map(|index| &self.all[index]) {
            assessment.notes.push(format!("The silence \"{reason}\" ended at {until:.0}."));
        }
    }

    /// The silence of a tracked finding, whose ports may have left the topology.
    pub(crate) fn of_record(
        &self,
        record: &FindingRecord,
        index: &PortIndex<'_>,
        snapshot: &Snapshot,
    ) -> Option<SilenceNote> {
        if self.is_empty() {
            return None;
        }
        let names = |port: &FindingPort| {
            let mut names = match record.subject {
                Subject::Cable(_) => record.ports.iter().take(2).flat_map(recorded_names).collect(),
                _ => recorded_names(port),
            };
            if let Some(port) = index.find(port.key()) {
                names.extend(cable_names(&snapshot.topology, port));
            }
            names
        };
        let covering = self.covering(record.kind, &record.subject, record.ports.iter().map(names));
        self.in_force(&covering, snapshot.time)
    }

    /// The first of the silences at `indexes` that has not ended.
    fn in_force(&self, indexes: &BTreeSet<usize>, now: Timestamp) -> Option<SilenceNote> {
        let silence = indexes
            .iter()
            .map(|index| &self.all[*index])
            .find(|silence| now.max(self.read_at) < silence.until)?;
        Some(SilenceNote { reason: silence.reason.clone(), until: Some(silence.until) })
    }

    /// The indexes of the silences that cover a finding, ended or not. `cables` has all the names
    /// of each of its ports' cables: either end names a cable, and a finding about more than one
    /// needs all of them named. Congestion is covered from any place on its way, and a broken
    /// route at its switch or at all of its destinations.
    fn covering(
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
        } else if kind == FindingKind::RouteBroken {
            // After the switch come the ports that it cuts off.
            covering.extend(of_cables.reduce(|all, next| &all & &next).unwrap_or_default());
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
fn spelling(target: &str) -> String {
    let (node, port) = target.split_at(target.rfind(':').unwrap_or(target.len()));
    match node.parse::<Guid>() {
        Ok(guid) if node.starts_with("0x") => format!("{guid}{port}"),
        _ => target.trim().to_ascii_lowercase(),
    }
}

/// All that names either end of the cable at `port`. A LID does not: it may be another node's
/// tomorrow.
fn cable_names(topology: &Topology, port: PortId) -> Vec<String> {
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

fn recorded_names(port: &FindingPort) -> Vec<String> {
    let host = port.name.as_deref().and_then(|name| name.split_whitespace().next()).map(Hosts::key);
    let names = [port.name.as_deref(), port.node_label()].into_iter().flatten();
    let names = names.map(|name| name.trim().to_ascii_lowercase()).chain(host);
    let names = names.chain([port.guid.to_string()]);
    names.flat_map(|name| [format!("{name}:{}", port.port), name]).collect()
}
