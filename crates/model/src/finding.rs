//! What is wrong with a fabric.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::Timestamp;

use crate::{Acceptance, PlanTally, PortId, acceptance};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Warning,
    Critical,
}

impl Severity {
    pub fn name(self) -> &'static str {
        Verdict::from(self).name()
    }
}

/// In the order in which findings of one severity are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    NoSubnetManager,
    DuplicateGuid,
    DuplicateLid,
    RouteBroken,
    PlanContradiction,
    Miscabled,
    LinkMissing,
    BadCable,
    LinkFlapping,
    LinkNotActive,
    NodeSilent,
    NodeRebooted,
    LinkDegraded,
    LinkUnexpected,
    HostMissing,
    Congestion,
    Discards,
    PacketsRejected,

    CounterSaturated,
    CorruptData,
    Unreachable,
    SlowHost,
    SlowLink,
    SlowPair,
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoSubnetManager => "no_subnet_manager",
            Self::DuplicateGuid => "duplicate_guid",
            Self::DuplicateLid => "duplicate_lid",
            Self::RouteBroken => "route_broken",
            Self::PlanContradiction => "plan_contradiction",
            Self::Miscabled => "miscabled",
            Self::LinkMissing => "link_missing",
            Self::LinkUnexpected => "link_unexpected",
            Self::BadCable => "bad_cable",
            Self::LinkFlapping => "link_flapping",
            Self::LinkNotActive => "link_not_active",
            Self::NodeSilent => "node_silent",
            Self::NodeRebooted => "node_rebooted",
            Self::LinkDegraded => "link_degraded",
            Self::HostMissing => "host_missing",
            Self::Congestion => "congestion",
            Self::Discards => "discards",
            Self::PacketsRejected => "packets_rejected",
            Self::CounterSaturated => "counter_saturated",
            Self::CorruptData => "corrupt_data",
            Self::Unreachable => "unreachable",
            Self::SlowHost => "slow_host",
            Self::SlowLink => "slow_link",
            Self::SlowPair => "slow_pair",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Severity,
    /// Ranks findings of one kind and severity: the higher, the worse.
    pub weight: f64,
    /// For a cable both ends, the one that shows the fault first.
    pub ports: Vec<PortId>,
    /// For congestion, the ports that wait because of it, the worst first.
    pub victims: Vec<PortId>,
    /// It holds names, and so is untrusted.
    pub summary: String,
    pub advice: String,
    pub evidence: serde_json::Value,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    Warning,
    Critical,
    /// Too little was seen to say that nothing is critical.
    #[default]
    Unknown,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Critical => "critical",
            Self::Unknown => "unknown",
        }
    }
}

impl From<Severity> for Verdict {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Warning => Self::Warning,
            Severity::Critical => Self::Critical,
        }
    }
}

/// A finding that the user knows of. Its reason is untrusted, like all text from a file.
#[derive(Debug, Clone, PartialEq)]
pub struct Silenced {
    pub finding: Finding,
    pub reason: String,
    pub until: Timestamp,
}

/// The part of a fabric that some hosts use among themselves.
#[derive(Debug, Clone, PartialEq)]
pub struct Scope {
    pub hosts: Vec<String>,
    /// The ports that send their traffic, in rising order.
    pub senders: Vec<PortId>,
    /// False if every shortest path was taken, in place of the forwarding tables.
    pub is_by_tables: bool,
    pub findings_elsewhere: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    pub verdict: Verdict,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The median time between a port's two readings; zero if none had two.
    pub watched: Duration,
    /// How long the slowest link must run clean to show that it meets its error limit.
    pub needed_for_proof: Duration,
    pub linked_ports: usize,
    /// Those with two readings, or with one if `is_lifetime`.
    pub judged_ports: usize,
    /// Linked ports that `--skip` named, and that `linked_ports` leaves out.
    pub skipped_ports: usize,
    /// There was one reading, so totals of unknown age were judged in place of rates.
    pub is_lifetime: bool,
    pub silenced: Vec<Silenced>,
    /// What could not be judged, and the like. They hold names, and so are untrusted.
    pub notes: Vec<String>,
    /// If it is about some hosts only. The counts of ports are then of theirs.
    pub scope: Option<Scope>,
    pub plan: Option<PlanTally>,
    /// If a verdict on each link was asked for.
    pub acceptance: Option<Vec<Acceptance>>,
}

impl Report {
    /// Ranks the findings and gives the verdict, after any change to them.
    pub fn settle(&mut self) {
        let rank = |finding: &Finding| {
            (Reverse(finding.severity), finding.kind, Reverse(finding.weight.to_bits()))
        };
        self.findings.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.summary.cmp(&b.summary)));
        let (judged, linked) = (self.judged_ports, self.linked_ports);
        let worst = self.findings.first().map(|worst| worst.severity);
        if let Some(links) = &self.acceptance {
            self.verdict = acceptance::verdict(links, worst);
            return;
        }
        self.verdict = match worst {
            _ if self.plan.is_some_and(|plan| plan.is_all_that_was_judged) => {
                worst.map_or(Verdict::Ok, Verdict::from)
            }
            Some(Severity::Critical) => Verdict::Critical,
            Some(Severity::Warning) if 2 * judged >= linked => Verdict::Warning,
            None if judged == linked && judged > 0 => Verdict::Ok,
            _ => Verdict::Unknown,
        };
    }
}
