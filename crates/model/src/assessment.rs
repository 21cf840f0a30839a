//! The findings of one judgement, and the one rule that turns them into a verdict.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Acceptance, Check, CheckState, Checked, Finding, FindingsFrom, PlanTally, PortId, Severity,
    SilenceNote, Trace, acceptance,
};

/// How much of a fabric a judgement saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    /// Too little to say that nothing is critical.
    Little,
    /// Enough to let a warning stand, but not to say that nothing is wrong.
    Most,
    Whole,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ok,
    Warning,
    Critical,
    /// Too little was seen to say that nothing is critical.
    #[default]
    Unknown,
}

impl Verdict {
    pub fn of(worst: Option<Severity>, coverage: Coverage) -> Self {
        match (worst, coverage) {
            (Some(Severity::Critical), _) => Self::Critical,
            (Some(Severity::Warning), Coverage::Most | Coverage::Whole) => Self::Warning,
            (None, Coverage::Whole) => Self::Ok,
            _ => Self::Unknown,
        }
    }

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

/// A finding that the user knows of.
#[derive(Debug, Clone, PartialEq)]
pub struct Silenced {
    pub finding: Finding,
    pub note: SilenceNote,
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
pub struct Assessment {
    pub verdict: Verdict,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Worth knowing, but no fault: they do not bear on the verdict.
    pub advisories: Vec<Finding>,
    /// In the order of [`Check::ALL`].
    pub checked: Vec<Checked>,
    /// The user asked for a check that could not be made.
    pub lacks_a_named_check: bool,
    /// The median time between a port's two readings; zero if none had two.
    pub watched: Duration,
    /// How long the slowest link must run clean to show that it meets its error limit.
    pub needed_for_proof: Duration,
    pub linked_ports: usize,
    /// Those with two readings, or with one if `is_lifetime`.
    pub judged_ports: usize,
    /// Linked ports that `--skip` named or that have no counters, and that `linked_ports` leaves out.
    pub skipped_ports: usize,
    /// There was one reading, so totals of unknown age were judged in place of rates.
    pub is_lifetime: bool,
    /// The source has no counters at all, so only its links were judged.
    pub is_without_counters: bool,
    /// The source lists only some of the fabric's ports.
    pub is_partial: bool,
    pub silenced: Vec<Silenced>,
    /// What could not be judged, and the like. They hold names, and so are untrusted.
    pub notes: Vec<String>,
    /// If it is about some hosts only. The counts of ports are then of theirs.
    pub scope: Option<Scope>,
    pub plan: Option<PlanTally>,
    /// If a verdict on each link was asked for.
    pub acceptance: Option<Vec<Acceptance>>,
    /// The routes that were asked about.
    pub traces: Vec<Trace>,
    /// If it is of a history.
    pub findings_from: Option<FindingsFrom>,
    /// Why the findings say nothing of the time that was asked about. The verdict is then unknown.
    pub problem: Option<String>,
}

impl Assessment {
    /// Ranks the findings and gives the verdict, after any change to them.
    pub fn settle(&mut self) {
        let rank = |finding: &Finding| {
            (Reverse(finding.severity), finding.kind, Reverse(finding.weight.to_bits()))
        };
        self.findings.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.summary.cmp(&b.summary)));
        let worst = self.findings.first().map(|worst| worst.severity);
        self.verdict = match &self.acceptance {
            _ if self.problem.is_some() => Verdict::Unknown,
            Some(links) => acceptance::verdict(links, worst),
            None => Verdict::of(worst, self.coverage()),
        };
    }

    /// Says how far a check was made. `reason` is empty if it was made in full.
    pub fn mark(&mut self, name: Check, state: CheckState, reason: impl Into<String>) {
        let reason = Some(reason.into()).filter(|reason| !reason.is_empty());
        self.checked.retain(|marked| marked.name != name);
        self.checked.push(Checked { name, state, reason });
        self.checked.sort_by_key(|marked| marked.name);
    }

    pub fn coverage(&self) -> Coverage {
        let (judged, linked) = (self.judged_ports, self.linked_ports);
        // Without counters, the links are all that there is to judge.
        let is_whole =
            if self.is_without_counters { linked > 0 } else { judged == linked && judged > 0 };
        if is_whole && !self.is_partial && !self.lacks_a_named_check {
            Coverage::Whole
        } else if self.is_without_counters || self.is_partial || 2 * judged >= linked {
            Coverage::Most
        } else {
            Coverage::Little
        }
    }
}
