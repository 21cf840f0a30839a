//! What the map says of some links at once: the worst of each figure, and the findings that touch them.

use std::collections::HashMap;

use fabwatch_health::scores::{Link, Scores};
use fabwatch_model::{Counter, PortId, Snapshot};
use serde::{Deserialize, Serialize};

use crate::findings::ShownFinding;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub links: usize,
    /// How many of them went down while watched.
    pub down: usize,
    /// The highest at any end, to three decimals but never rounded to 0.
    pub utilization: Option<f64>,
    pub stall: Option<f64>,
    pub errors_per_second: Option<f64>,
    /// The physical errors so far. Only a sweep without rates, such as a dump, has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lifetime_errors: Option<f64>,
    /// Places in the map's `findings`, in rising order: those that name one of the links, and those
    /// for which one waits.
    pub named_by: Vec<usize>,
    pub held_up_by: Vec<usize>,
    /// One of them is what the query's `filter` and `job` ask for.
    pub chosen: bool,
}

impl Mark {
    pub(super) fn add(&mut self, other: &Self) {
        let higher = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        self.links += other.links;
        self.down += other.down;
        self.utilization = higher(self.utilization, other.utilization);
        self.stall = higher(self.stall, other.stall);
        self.errors_per_second = higher(self.errors_per_second, other.errors_per_second);
        self.lifetime_errors = higher(self.lifetime_errors, other.lifetime_errors);
        merge(&mut self.named_by, &other.named_by);
        merge(&mut self.held_up_by, &other.held_up_by);
        self.chosen |= other.chosen;
    }

    /// The higher, the more it deserves a look.
    pub(super) fn interest(&self) -> (Option<usize>, bool, bool, Option<f64>) {
        let worst = self.named_by.first().map(|place| usize::MAX - place);
        (worst, self.chosen, !self.held_up_by.is_empty(), self.utilization)
    }
}

fn merge(list: &mut Vec<usize>, more: &[usize]) {
    for place in more {
        if let Err(at) = list.binary_search(place) {
            list.insert(at, *place);
        }
    }
}

pub(super) struct Marker<'a> {
    snapshot: &'a Snapshot,
    scores: &'a Scores,
    touched: HashMap<PortId, Mark>,
    /// By port. It spares most of them the search.
    is_touched: Vec<bool>,
}

impl<'a> Marker<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        scores: &'a Scores,
        findings: &[ShownFinding],
    ) -> Self {
        let mut touched: HashMap<PortId, Mark> = HashMap::new();
        for (place, entry) in findings.iter().enumerate() {
            for port in &entry.ports {
                merge(&mut touched.entry(*port).or_default().named_by, &[place]);
            }
            for port in &entry.victims {
                merge(&mut touched.entry(*port).or_default().held_up_by, &[place]);
            }
        }
        let mut is_touched = vec![false; snapshot.topology.port_slots()];
        for port in touched.keys() {
            is_touched[port.index()] = true;
        }
        Self { snapshot, scores, touched, is_touched }
    }

    /// Only the findings that touch `port`.
    pub(super) fn findings(&self, port: PortId) -> Option<&Mark> {
        self.is_touched[port.index()].then(|| &self.touched[&port])
    }

    fn lifetime_errors(&self, port: PortId) -> Option<f64> {
        let sample = self.snapshot.earlier.is_empty().then(|| self.snapshot.sample(port))?;
        let totals =
            [Counter::SymbolErrors, Counter::RcvErrors].map(|it| sample.plausible_errors(it));
        totals.into_iter().flatten().max().map(|count| count as f64)
    }

    pub(super) fn link(&self, link: Link, chosen: bool) -> Mark {
        let down = usize::from(!self.snapshot.topology.port(link.near).is_linked());
        let mut mark = Mark { links: 1, down, chosen, ..Mark::default() };
        for end in link.ends() {
            let score = self.scores.port(end);
            mark.add(&Mark {
                utilization: score.utilization.map(rounded),
                stall: score.stall.map(rounded),
                errors_per_second: score.errors.map(rounded),
                lifetime_errors: self.lifetime_errors(end),
                ..self.findings(end).cloned().unwrap_or_default()
            });
        }
        mark
    }
}

fn rounded(value: f64) -> f64 {
    if value > 0.0 { (value * 1e3).round().max(1.0) / 1e3 } else { 0.0 }
}
