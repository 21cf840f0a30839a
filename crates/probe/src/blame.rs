//! Who is to blame for the bad results of one rail.
//!
//! A test crosses its two hosts and the links between them. One good result clears all that it
//! crossed, and what is left on a bad one is suspect. A host is blamed if it fares badly with two
//! cleared partners; a link, if two bad pairs cross it and no host explains that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fabwatch_model::{PortId, Verdict};
use rustc_hash::FxHashMap;

use crate::units::percentile;
use crate::{Bandwidth, Direction, Load, Paths, Results};

/// A latency is bad at this many times the median: a route across a large fabric is about twice as
/// long as one across a switch.
const LATENCY_FACTOR: f64 = 3.0;
const CRITICAL_SHARE: f64 = 0.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Limits {
    /// The share of the reference rate under which a result is slow.
    pub slow_below: f64,
    /// The reference rate, in place of the one that the fastest tenth reach.
    pub expected: Option<Bandwidth>,
    /// Microseconds over the median that a bad latency must also be.
    pub latency_margin: f64,
    /// False if the results say nothing of each other, as when the hosts are one machine.
    pub compares: bool,
}

impl Limits {
    pub fn new(load: &Load) -> Self {
        // A sleeping side wakes when the scheduler lets it, which on a busy host is a time slice later.
        let latency_margin = if load.spins { 5.0 } else { 5000.0 };
        Self { slow_below: 0.7, expected: None, latency_margin, compares: true }
    }

    /// What a rate that is this share of the reference amounts to.
    pub fn verdict(&self, share: f64) -> Verdict {
        match share {
            _ if share >= self.slow_below => Verdict::Ok,
            ..CRITICAL_SHARE => Verdict::Critical,
            _ => Verdict::Warning,
        }
    }

    /// Tests of one round can share links, which slows half of them on a large fabric. So the
    /// median would be too low.
    pub(crate) fn reference(&self, results: &Results) -> Option<Bandwidth> {
        let rates = results.flows().map(|(_, flow)| flow.bytes_per_second);
        match self.expected {
            None if self.compares => percentile(rates, 90).map(Bandwidth),
            expected => expected,
        }
    }
}

pub(crate) fn usual_latency(results: &Results) -> Option<f64> {
    // With three hosts of which one is slow, the median pair is slow too.
    let percent = if results.pairs.len() < 10 { 25 } else { 50 };
    percentile(results.measurements().map(|(_, best)| best.latency.median), percent)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Symptom {
    Failure,
    Bandwidth,
    Latency,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    /// For a symptom that has no direction.
    Host(usize),
    Sender(usize),
    Receiver(usize),
    /// One direction of a link between switches, by its sending port.
    Link(PortId),
}

impl Part {
    pub fn host(self) -> Option<usize> {
        match self {
            Self::Host(host) | Self::Sender(host) | Self::Receiver(host) => Some(host),
            Self::Link(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Grade {
    Good,
    /// Too near the limit to clear anything.
    Fair,
    Bad,
}

impl Symptom {
    pub const ALL: [Self; 3] = [Self::Failure, Self::Bandwidth, Self::Latency];

    /// The two hosts, and then the links.
    pub fn parts(self, direction: Direction, paths: &Paths<'_>) -> Vec<Part> {
        let Direction { from, to } = direction;
        if self != Self::Bandwidth {
            return vec![Part::Host(from), Part::Host(to)];
        }
        let links = paths.trunks(direction).into_iter().flatten().map(Part::Link);
        [Part::Sender(from), Part::Receiver(to)].into_iter().chain(links).collect()
    }

    fn grades(self, results: &Results, limits: &Limits) -> Vec<(Direction, Grade)> {
        let grade = |is_bad, is_good| match (is_bad, is_good) {
            (true, _) => Grade::Bad,
            (_, true) => Grade::Good,
            _ => Grade::Fair,
        };
        match self {
            Self::Failure => (results.pairs.iter())
                .map(|(pair, tested)| {
                    (pair.directions()[0], grade(tested.failures_in_a_row > 0, true))
                })
                .collect(),
            Self::Bandwidth => {
                let Some(reference) = limits.reference(results) else { return Vec::new() };
                let of = |share| {
                    grade(share < limits.slow_below, share >= limits.slow_below.midpoint(1.0))
                };
                results
                    .flows()
                    .filter(|(direction, _)| results.is_current(direction.pair()))
                    .map(|(direction, flow)| (direction, of(flow.bytes_per_second / reference.0)))
                    .collect()
            }
            Self::Latency => {
                let (Some(usual), true) = (usual_latency(results), limits.compares) else {
                    return Vec::new();
                };
                let limit = (LATENCY_FACTOR * usual).max(usual + limits.latency_margin);
                let of = |latency| grade(latency > limit, latency <= usual.midpoint(limit));
                results
                    .measurements()
                    .filter(|(pair, _)| results.is_current(*pair))
                    .map(|(pair, best)| (pair.directions()[0], of(best.latency.median)))
                    .collect()
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct Culprit {
    pub part: Part,
    /// The bad results that cross it.
    pub directions: Vec<Direction>,
    /// Links that would explain the same, and that no result tells from it.
    pub alike: Vec<PortId>,
}

#[derive(Debug)]
pub(crate) struct Blame {
    pub symptom: Symptom,
    /// The number of results, good and bad.
    pub judged: usize,
    /// Each with the bad results that cross it.
    pub suspects: BTreeMap<Part, Vec<Direction>>,
    pub culprits: Vec<Culprit>,
    /// The bad results that cross no culprit.
    pub unexplained: Vec<Direction>,
}

impl Blame {
    pub fn new(symptom: Symptom, results: &Results, limits: &Limits, paths: &Paths<'_>) -> Self {
        let grades = symptom.grades(results, limits);
        let mut blame = Self {
            symptom,
            judged: grades.len(),
            suspects: BTreeMap::new(),
            culprits: Vec::new(),
            unexplained: Vec::new(),
        };
        let (bad, others): (Vec<_>, Vec<_>) =
            grades.into_iter().partition(|(_, grade)| *grade == Grade::Bad);
        if bad.is_empty() {
            return blame;
        }
        if symptom == Symptom::Bandwidth {
            paths.prepare(bad.iter().chain(&others).map(|(direction, _)| *direction));
        }
        let mut open: BTreeMap<Direction, Vec<Part>> = bad
            .into_iter()
            .map(|(direction, _)| (direction, symptom.parts(direction, paths)))
            .collect();
        for (direction, parts) in &open {
            for part in parts.iter() {
                blame.suspects.entry(*part).or_default().push(*direction);
            }
        }
        blame.clear(&others, paths);
        for parts in open.values_mut() {
            parts.retain(|part| blame.suspects.contains_key(part));
        }
        blame.blame_links(&mut open);
        blame.blame_hosts(&mut open);
        blame.unexplained = open.into_keys().collect();
        blame
    }

    fn clear(&mut self, results: &[(Direction, Grade)], paths: &Paths<'_>) {
        let mut fair: FxHashMap<Part, usize> = FxHashMap::default();
        for (direction, grade) in results {
            for part in self.symptom.parts(*direction, paths) {
                let Some(bad) = self.suspects.get(&part) else { continue };
                let fair = fair.entry(part).or_default();
                *fair += 1;
                if *grade == Grade::Good || *fair >= bad.len() {
                    self.suspects.remove(&part);
                }
            }
        }
    }

    /// The link that explains most comes first. `open` has each bad result's suspects.
    fn blame_links(&mut self, open: &mut BTreeMap<Direction, Vec<Part>>) {
        let mut explains: BTreeMap<Part, BTreeSet<Direction>> = BTreeMap::new();
        for (direction, parts) in
            open.iter().filter(|(_, parts)| parts.iter().all(|part| part.host().is_none()))
        {
            for link in parts.iter().filter(|link| self.suspects[link].len() >= 2) {
                explains.entry(*link).or_default().insert(*direction);
            }
        }
        let is_only_suspect = |direction: &Direction| open[direction].len() == 1;
        let certain = BTreeSet::from_iter(
            explains.iter().filter(|(_, of)| of.iter().any(is_only_suspect)).map(|(link, _)| *link),
        );
        while let Some((&link, explained)) = explains
            .iter()
            .max_by_key(|(link, of)| (certain.contains(link), of.len(), Reverse(**link)))
        {
            let (explained, directions) = (explained.clone(), self.suspects[&link].clone());
            let is_alike = |other: &Part| {
                !certain.contains(&link) && *other != link && explains[other] == explained
            };
            let alike = links(explains.keys().copied().filter(is_alike));
            explains.remove(&link);
            explains.retain(|other, of| {
                of.retain(|direction| !explained.contains(direction));
                certain.contains(other) || !of.is_empty()
            });
            for direction in directions.iter() {
                drop(open.remove(direction));
            }
            self.culprits.push(Culprit { part: link, directions, alike });
        }
    }

    fn blame_hosts(&mut self, open: &mut BTreeMap<Direction, Vec<Part>>) {
        let first = self.culprits.len();
        for (part, directions) in self.suspects.iter().filter(|(part, _)| part.host().is_some()) {
            let has_cleared_partner = |suspects: &&Vec<Part>| {
                suspects.iter().all(|other| other == part || other.host().is_none())
            };
            let proofs = Vec::from_iter(
                directions
                    .iter()
                    .filter_map(|direction| open.get(direction))
                    .filter(has_cleared_partner),
            );
            if let [one, _, ..] = proofs[..] {
                let alike = links(one.iter().copied().filter(|link| {
                    self.suspects[link].len() >= proofs.len()
                        && proofs.iter().all(|parts| parts.contains(link))
                }));
                self.culprits.push(Culprit { part: *part, directions: directions.clone(), alike });
            }
        }
        for culprit in &self.culprits[first..] {
            for direction in &culprit.directions {
                drop(open.remove(direction));
            }
        }
    }
}

fn links(parts: impl Iterator<Item = Part>) -> Vec<PortId> {
    parts.filter_map(|part| if let Part::Link(port) = part { Some(port) } else { None }).collect()
}
