//! What a group's ports add up to. A port is internal if its neighbour is a member too, or unknown.

use std::collections::BTreeMap;

use fabwatch_model::{LinkRate, Topology};
use serde::{Deserialize, Serialize};

use super::{Category, Group, PortScore, Scores, Scoring};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupStats {
    pub name: String,
    /// Those with a cable.
    pub ports: usize,
    pub unanswered_ports: usize,
    pub ports_without_neighbour: usize,
    pub slowest_gbps: Option<f64>,
    pub fastest_gbps: Option<f64>,
    /// What internal ports sent, what external ones sent, and what their neighbours sent them.
    pub internal: TrafficStats,
    pub sent: TrafficStats,
    pub received: TrafficStats,
    /// Each internal port, and each external link by its worse end.
    pub internal_categories: BTreeMap<Category, CategoryStats>,
    pub external_categories: BTreeMap<Category, CategoryStats>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TrafficStats {
    pub ports: usize,
    /// Those of unknown utilization, which are in no bucket.
    pub unknown: usize,
    pub bytes_per_second: Option<Spread>,
    pub packets_per_second: Option<Spread>,
    pub utilization: Option<Spread>,
    pub stall: Option<Spread>,
    pub discards: Option<Spread>,
    /// The ports in each tenth of utilization.
    pub buckets: [usize; 10],
}

/// Over the ports for which the figure is known.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub ports: u32,
    pub total: f64,
    pub mean: f64,
    pub min: f64,
    pub max: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CategoryStats {
    pub max: Option<u32>,
    pub buckets: [usize; Category::BUCKETS],
    /// In no bucket.
    pub unknown: usize,
}

impl Spread {
    fn add(spread: &mut Option<Self>, value: Option<f64>) {
        let Some(value) = value else { return };
        let it =
            spread.get_or_insert(Self { ports: 0, total: 0.0, mean: 0.0, min: value, max: value });
        it.ports += 1;
        it.total += value;
        it.mean = it.total / f64::from(it.ports);
        it.min = it.min.min(value);
        it.max = it.max.max(value);
    }
}

impl TrafficStats {
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // From 0 to 10.
    fn add(&mut self, score: &PortScore) {
        self.ports += 1;
        match score.utilization {
            Some(share) => self.buckets[((share * 10.0) as usize).min(9)] += 1,
            None => self.unknown += 1,
        }
        Spread::add(&mut self.bytes_per_second, score.bytes);
        Spread::add(&mut self.packets_per_second, score.packets);
        Spread::add(&mut self.utilization, score.utilization);
        Spread::add(&mut self.stall, score.stall);
        Spread::add(&mut self.discards, score.discards);
    }
}

impl CategoryStats {
    /// With an end unknown, a link is only known to be bad, never to be good.
    fn add(&mut self, ends: [Option<u32>; 2], threshold: u32) {
        let worse = ends[0].max(ends[1]);
        self.max = self.max.max(worse);
        match worse.map(|score| Category::bucket(score, threshold)) {
            Some(bucket) if bucket == Category::BUCKETS - 1 || !ends.contains(&None) => {
                self.buckets[bucket] += 1;
            }
            _ => self.unknown += 1,
        }
    }
}

impl GroupStats {
    pub fn new(group: &Group, topology: &Topology, scores: &Scores, scoring: &Scoring) -> Self {
        let applies = |category: &Category| category.applies(topology.technology, scores.vls());
        let categories = Vec::from_iter(Category::ALL.into_iter().filter(applies));
        let thresholds = Category::ALL.map(|category| scoring.threshold(category));
        let [mut internal, mut sent, mut received] = <[TrafficStats; 3]>::default();
        let [mut inside, mut outside] = [[CategoryStats::default(); 6]; 2];
        let (mut unanswered_ports, mut ports_without_neighbour, mut gbps) = (0, 0, None);

        let members = topology.ports().filter(|(id, port)| port.is_linked() && group.contains(*id));
        for (id, port) in members {
            let near = scores.port(id);
            unanswered_ports += usize::from(near.status.is_no_response());
            ports_without_neighbour += usize::from(port.peer.is_none());
            Spread::add(&mut gbps, topology.usable_rate(id).map(LinkRate::gbps));
            let (far, tallies) = match port.peer.filter(|far| !group.contains(*far)) {
                Some(far) => {
                    sent.add(near);
                    received.add(scores.port(far));
                    (scores.port(far), &mut outside)
                }
                None => {
                    internal.add(near);
                    (near, &mut inside)
                }
            };
            for &category in &categories {
                let ends = [near.category(category), far.category(category)];
                tallies[category as usize].add(ends, thresholds[category as usize]);
            }
        }
        let named = |tallies: [CategoryStats; 6]| {
            categories.iter().map(|category| (*category, tallies[*category as usize])).collect()
        };
        Self {
            name: group.name.clone(),
            ports: internal.ports + sent.ports,
            unanswered_ports,
            ports_without_neighbour,
            slowest_gbps: gbps.map(|gbps| gbps.min),
            fastest_gbps: gbps.map(|gbps| gbps.max),
            internal,
            sent,
            received,
            internal_categories: named(inside),
            external_categories: named(outside),
        }
    }

    /// Over internal ports and external links together.
    pub fn category(&self, category: Category) -> Option<CategoryStats> {
        let (inside, outside) =
            (self.internal_categories.get(&category)?, self.external_categories.get(&category)?);
        Some(CategoryStats {
            max: inside.max.max(outside.max),
            buckets: std::array::from_fn(|index| inside.buckets[index] + outside.buckets[index]),
            unknown: inside.unknown + outside.unknown,
        })
    }
}
