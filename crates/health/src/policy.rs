//! All that a user says about how a fabric is to be judged.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Assessment, Check, FindingKind, Hosts, Jobs, Plan, PortId, Retirement, Routes, SilenceNote,
    Silenced, Snapshot, Subject, Topology,
};
use rustc_hash::FxHashMap;

use crate::scores::Scoring;
use crate::{
    AuditCache, DesignCache, Focus, Limits, NoSuchHosts, Rejudge, Silences, WrongTechnology,
    expect_technology, name_jobs,
};

#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// `None` for all that the source can give.
    pub checks: Option<Vec<Check>>,
    pub limits: Limits,
    pub rejudge: Rejudge,
    pub scoring: Scoring,
    pub hold_times: HoldTimes,
    pub silences: Arc<Silences>,
    pub jobs: Option<Arc<Jobs>>,
    /// Why there are none, if their file cannot be read.
    pub jobs_problem: Option<String>,
    /// The state of each host that is out of service on purpose, by [`Hosts::key`].
    pub idle_hosts: Arc<FxHashMap<String, &'static str>>,
    /// Those that the baseline has not seen yet are carried out at the next sweep.
    pub retirements: Vec<Retirement>,
    pub plan: Option<Arc<Plan>>,
    /// Only the links that these hosts use are judged.
    pub hosts: Option<Vec<String>>,
    /// If there are any, only the routes from the first of each pair to the second are judged.
    pub paths: Vec<(PortId, PortId)>,
    /// The links at these ports get a verdict each; every link does if the list is empty.
    pub accept: Option<Vec<PortId>>,
    /// The nodes that were to be accepted too, and are not on the fabric.
    pub absent_from_acceptance: Vec<String>,
    /// What should be in it and is not, such as jobs whose file cannot be read.
    pub notes: Vec<String>,
    pub design_cache: DesignCache,
    pub audit_cache: AuditCache,
}

/// How long tracked findings last.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HoldTimes {
    /// A finding is resolved once its ports have been well for this long.
    pub hold: Duration,
    /// It expires after this long in which its ports could not be read, or it was only an old total.
    pub expire_after: Duration,
}

impl Default for HoldTimes {
    fn default() -> Self {
        Self { hold: Duration::from_secs(300), expire_after: Duration::from_secs(24 * 3600) }
    }
}

/// The policy is about some other fabric.
#[derive(Debug, thiserror::Error)]
pub enum PolicyMismatch {
    #[error(transparent)]
    Hosts(#[from] NoSuchHosts),
    #[error(transparent)]
    Plan(#[from] WrongTechnology),
}

impl Policy {
    pub fn wants(&self, check: Check) -> bool {
        self.checks.as_ref().is_none_or(|chosen| chosen.contains(&check))
    }

    /// Whether all forwarding tables are to be read, which have so many blocks.
    pub fn reads_tables(&self, blocks: usize) -> bool {
        let is_named = self.checks.is_some();
        self.wants(Check::Routes)
            && self.paths.is_empty()
            && (is_named || blocks <= Routes::USUAL_MOST_BLOCKS)
    }

    /// Whether an assessment needs to know which empty ports hold a cable.
    pub fn infers_design(&self) -> bool {
        self.wants(Check::Design) && self.paths.is_empty()
    }

    /// So that a wrong name is refused before a watch, not after it.
    pub fn validate(&self, topology: &Topology) -> Result<(), PolicyMismatch> {
        if let Some(hosts) = &self.hosts {
            Focus::new(topology, hosts)?;
        }
        if let Some(plan) = &self.plan {
            expect_technology(plan, topology)?;
        }
        Ok(())
    }

    /// The routes whose forwarding entries an assessment needs.
    pub fn routes(&self, topology: &Topology) -> Vec<(PortId, PortId)> {
        let mut routes = self.paths.clone();
        routes.extend(self.focus(topology).iter().flat_map(Focus::routes));
        routes
    }

    pub(crate) fn focus<'a>(&'a self, topology: &'a Topology) -> Option<Focus<'a>> {
        Some(Focus::of_any(topology, self.hosts.as_ref()?))
    }

    pub(crate) fn idle_state(&self, host: &str) -> Option<&'static str> {
        self.idle_hosts.get(&Hosts::key(host)).copied()
    }

    /// What quietens a finding about one host's own adapters or links while that is out of service.
    pub(crate) fn idle_note(
        &self,
        kind: FindingKind,
        subject: &Subject,
        hosts: &[String],
    ) -> Option<SilenceNote> {
        let ([host], Subject::Host { .. } | Subject::Cable(_)) = (hosts, subject) else {
            return None;
        };
        // Congestion at that host holds up others, who are in service.
        if kind == FindingKind::Congestion {
            return None;
        }
        Some(SilenceNote { reason: format!("{host} is {}", self.idle_state(host)?), until: None })
    }

    /// Names the jobs in the findings of `assessment`, and sets aside those that are silenced.
    pub fn annotate(&self, assessment: &mut Assessment, snapshot: &Snapshot) {
        if let Some(jobs) = &self.jobs {
            name_jobs(assessment, &snapshot.topology, jobs);
        }
        self.silences.apply(assessment, &snapshot.topology, snapshot.time);
        if !self.idle_hosts.is_empty() {
            for finding in std::mem::take(&mut assessment.findings) {
                match self.idle_note(
                    finding.kind,
                    &finding.subject,
                    &finding.hosts(&snapshot.topology),
                ) {
                    Some(note) => assessment.silenced.push(Silenced { finding, note }),
                    None => assessment.findings.push(finding),
                }
            }
        }
        assessment.notes.extend(self.notes.iter().cloned());
        assessment.settle();
    }
}
