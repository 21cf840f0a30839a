//! All that a probe measured. Every name and reason in it is untrusted.

use std::time::Duration;

use fabwatch_model::Guid;

use crate::units::percentile;
use crate::{Bandwidth, Latency, Load, Results, TestPlan, Transport};

#[derive(Debug, Clone)]
pub struct Outcome {
    pub transport: Transport,
    /// A sentence, if TCP was not asked for.
    pub why_tcp: Option<String>,
    pub load: Load,
    pub plan: TestPlan,
    /// As they were given.
    pub hosts: Vec<String>,
    /// The hosts whose agents could not be used, or were lost, and why.
    pub unreachable: Vec<(String, String)>,
    pub rails: Vec<Rail>,
    pub elapsed: Duration,
}

/// One adapter of each host, tested with one another.
#[derive(Debug, Clone, Default)]
pub struct Rail {
    /// What most hosts call the adapter; `None` if their routes chose it.
    pub adapter: Option<String>,
    pub ends: Vec<End>,
    /// The hosts that answered, and have no adapter on it.
    pub lacking: Vec<String>,
    pub results: Results,
}

#[derive(Debug, Clone, Default)]
pub struct End {
    /// As it was given.
    pub host: String,
    /// What the host calls itself.
    pub host_name: String,
    pub adapter: Option<String>,
    /// The port's.
    pub guid: Option<Guid>,
}

impl End {
    pub fn label(&self) -> String {
        self.adapter
            .as_ref()
            .map_or(self.host.clone(), |adapter| format!("{} {adapter}", self.host))
    }
}

/// The medians over a host's partners, and the worst latency with any.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct HostSummary {
    pub partners: usize,
    pub sends: Bandwidth,
    pub receives: Bandwidth,
    pub latency: Latency,
}

impl Outcome {
    /// The rate that the results of `rail` are judged against.
    pub fn reference(&self, rail: &Rail) -> Option<Bandwidth> {
        self.plan.limits.reference(&rail.results)
    }

    pub fn checked_bytes(&self) -> u64 {
        let flows = self.rails.iter().flat_map(|rail| rail.results.flows());
        flows.fold(0, |sum, (_, flow)| sum.saturating_add(flow.checked_bytes))
    }
}

impl Rail {
    /// For each end; `None` if no test of it succeeded.
    pub fn summaries(&self) -> Vec<Option<HostSummary>> {
        let mut tests = vec![Vec::new(); self.ends.len()];
        for (pair, best) in self.results.measurements() {
            for (side, host) in pair.hosts().into_iter().enumerate() {
                tests[host].push((side, best));
            }
        }
        let summarise = |tests: Vec<(usize, &crate::Measurement)>| {
            let rate = |reverse: usize| {
                percentile(
                    tests.iter().map(|(side, best)| best.flows[side ^ reverse].bytes_per_second),
                    50,
                )
            };
            let latency = |of: fn(&Latency) -> f64, percent| {
                percentile(tests.iter().map(|(_, best)| of(&best.latency)), percent)
            };
            Some(HostSummary {
                partners: tests.len(),
                sends: Bandwidth(rate(0)?),
                receives: Bandwidth(rate(1)?),
                latency: Latency {
                    median: latency(|it| it.median, 50)?,
                    p99: latency(|it| it.p99, 50)?,
                    worst: latency(|it| it.worst, 100)?,
                },
            })
        };
        tests.into_iter().map(summarise).collect()
    }
}
