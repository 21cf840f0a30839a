//! The whole fabric on one screen.

use fabwatch_model::Check;
use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_health::scores::{Category, Group, GroupStats, Scores, SortKey, Spread, TrafficStats};
use fabwatch_model::{Census, Checked, PortStatus, Technology, rfc3339};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{FindingCounts, FindingRow, Head, LinkRow, SweepView};

const BUSIEST: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    #[serde(flatten)]
    pub head: Head,
    /// `ok`, `warning`, `critical` or `unknown`.
    pub status: String,
    /// Why no newer sweep is coming, if none is.
    pub problem: Option<String>,
    pub fabric: Census,
    pub finding_counts: FindingCounts,
    /// The worst, first.
    pub findings: Vec<FindingRow>,
    /// What the status covers. An older server gives neither this nor the advisories.
    #[serde(default)]
    pub checked: Vec<Checked>,
    /// For the checks that are not made in every sweep, how old their oldest reading is.
    #[serde(default)]
    pub seconds_since_read: BTreeMap<Check, f64>,
    /// The summary of each.
    #[serde(default)]
    pub advisories: Vec<String>,
    pub notes: Vec<String>,
    pub throughput: Throughput,
    /// That of the recent sweeps up to this one, oldest first.
    pub trend: Vec<Throughput>,
    pub thresholds: BTreeMap<Category, u32>,
    /// `all`, `hosts` and `switches`, and then the configured ones.
    pub groups: Vec<GroupStats>,
    pub virtual_fabrics: Vec<GroupStats>,
    pub busiest: Vec<LinkRow>,
    pub sweep: SweepHealth,
}

/// What the hosts sent, so that a packet counts once however many links it crosses.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Throughput {
    #[serde(with = "rfc3339")]
    pub time: Timestamp,
    pub bytes_per_second: Option<f64>,
    pub packets_per_second: Option<f64>,
    /// Of all ports, those that waited for at least the limit `stalled`.
    pub stalled_ports: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SweepHealth {
    pub seconds: f64,
    pub mads_sent: u64,
    pub retries: u64,
    pub timeouts: u64,
    /// Those with a cable, and what became of them.
    pub ports: usize,
    pub read_ports: usize,
    pub silent_ports: usize,
    pub skipped_ports: usize,
    pub cleared_ports: usize,
}

impl SweepView {
    /// Without a trend, which takes more than one sweep.
    pub fn overview(&self) -> &Overview {
        self.overview.get_or_init(|| {
            let (topology, scoring, scores) =
                (self.topology(), &self.policy.scoring, self.scores(None));
            let groups = Group::every(topology, scoring);
            let of_lanes = |(name, vls): (&String, &_)| {
                let group = groups[0].clone().using(topology, *vls);
                let stats = GroupStats::new(&group, topology, &self.scores(Some(*vls)), scoring);
                GroupStats { name: name.clone(), ..stats }
            };
            let has_lanes = topology.technology == Technology::OmniPath;
            let virtual_fabrics =
                scoring.virtual_fabrics.iter().filter(|_| has_lanes).map(of_lanes).collect();
            let stats = |group| GroupStats::new(group, topology, &scores, scoring);
            let groups = Vec::from_iter(groups.iter().map(stats));
            let busiest = scores.rank(self.all_links().iter().copied(), SortKey::Utilization);
            let head = self.head();
            Overview {
                status: self.status.verdict.name().to_owned(),
                problem: None,
                fabric: topology.census(),
                finding_counts: FindingCounts::of(&self.status),
                findings: self.findings().rows(topology, |_| true),
                checked: self.status.checked.clone(),
                seconds_since_read: self.seconds_since_read(),
                advisories: self.status.advisories.iter().map(|it| it.summary.clone()).collect(),
                notes: self.status.notes.clone(),
                throughput: self.throughput(head.time, &groups[1], &scores),
                trend: Vec::new(),
                thresholds: self.thresholds(None),
                groups,
                virtual_fabrics,
                busiest: busiest
                    .iter()
                    .take(BUSIEST)
                    .map(|link| self.row(*link, &scores))
                    .collect(),
                sweep: self.sweep_health(&scores),
                head,
            }
        })
    }

    fn seconds_since_read(&self) -> BTreeMap<Check, f64> {
        let (snapshot, topology) = (&self.snapshot, self.topology());
        let age = |at: &Duration| snapshot.elapsed.saturating_sub(*at).as_secs_f64();
        let mut ages = BTreeMap::from_iter(
            snapshot.inspection.read_at.iter().map(|(check, at)| (*check, age(at))),
        );
        for (port, measured) in snapshot.inspection.measurements.iter() {
            let check = match topology.port(port) {
                it if it.number == 0 && topology.node_of(port).present => Check::Chassis,
                it if it.is_linked() => Check::Physical,
                _ => continue,
            };
            let oldest = ages.entry(check).or_insert(0.0);
            *oldest = oldest.max(snapshot.time.duration_since(measured.time).as_secs_f64());
        }
        ages
    }

    fn throughput(&self, time: Timestamp, hosts: &GroupStats, scores: &Scores) -> Throughput {
        let total = |figure: fn(&TrafficStats) -> Option<Spread>| {
            let parts = [&hosts.sent, &hosts.internal].into_iter().filter_map(figure);
            parts.map(|spread| spread.total).reduce(|a, b| a + b)
        };
        let stalls = self.topology().ports().filter_map(|(id, _)| scores.port(id).stall);
        let stalled = stalls.map(|stall| usize::from(stall >= self.policy.limits.stalled));
        Throughput {
            time,
            bytes_per_second: total(|traffic| traffic.bytes_per_second),
            packets_per_second: total(|traffic| traffic.packets_per_second),
            stalled_ports: stalled.reduce(|a, b| a + b),
        }
    }

    fn sweep_health(&self, scores: &Scores) -> SweepHealth {
        let stats = &self.snapshot.stats;
        let mut health = SweepHealth {
            seconds: stats.duration.as_secs_f64(),
            mads_sent: stats.mads_sent(),
            retries: stats.retries(),
            timeouts: stats.timeouts(),
            ..SweepHealth::default()
        };
        for (id, _) in self.topology().ports().filter(|(_, port)| port.is_linked()) {
            let score = scores.port(id);
            health.ports += 1;
            health.cleared_ports += usize::from(score.was_cleared);
            match score.status {
                PortStatus::Ok => health.read_ports += 1,
                PortStatus::NotLinked => {}
                status if status.is_no_response() => health.silent_ports += 1,
                _ => health.skipped_ports += 1,
            }
        }
        health
    }
}
