//! One host or one job: what is wrong for it now, and what was.

use std::collections::BTreeSet;
use std::sync::Arc;

use fabwatch_health::scores::Link;
use fabwatch_history::Period;
use fabwatch_model::text::excerpt;
use fabwatch_model::{Hosts, PortIndex, Verdict, host_list};
use jiff::Timestamp;
use serde::Serialize;

use crate::findings::ShownFinding;
use crate::{FindingRow, Head, HostVerdict, NodeRow, Refusal, SweepView};

const UNHEALTHY_LISTED: usize = 100;
const EPISODES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HostQuery {
    Host(String),
    Job(String),
}

#[derive(Debug, Clone, Serialize)]
pub struct HostPage {
    #[serde(flatten)]
    pub head: Head,
    pub status: Verdict,
    pub hosts: usize,
    pub host_list: String,
    /// One host's own verdict, or those of a job's hosts that are not well.
    pub verdicts: Vec<HostVerdict>,
    /// Only for one host.
    pub adapters: Vec<NodeRow>,
    pub findings: Vec<FindingRow>,
    /// Those on its switches, and on the routes among its hosts, that name none of them.
    pub nearby: Vec<FindingRow>,
    /// The congestion elsewhere for which its links wait.
    pub held_up_by: Vec<FindingRow>,
    /// `None` without a history.
    pub timeline: Option<Timeline>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Timeline {
    pub since: String,
    /// The latest, oldest first.
    pub episodes: Vec<EpisodeRow>,
    pub unwatched: Vec<[String; 2]>,
}

#[derive(Debug, Clone, Serialize)]
pub struct EpisodeRow {
    /// As it was at its worst.
    #[serde(flatten)]
    pub finding: FindingRow,
    pub start: String,
    pub end: Option<String>,
}

fn exact(time: Timestamp) -> String {
    format!("{time:.6}")
}

impl SweepView {
    pub(crate) fn hosts_of_job(&self, id: &str) -> Result<Vec<String>, Refusal> {
        let job =
            self.policy.jobs.iter().flat_map(|jobs| jobs.all()).find(|job| job.label.id == id);
        let missing = || Refusal::Missing(format!("this sweep has no job {:?}", excerpt(id)));
        job.map(|job| job.hosts()).ok_or_else(missing)
    }

    /// `period` is what happened in the whole fabric since that time.
    pub(crate) fn host_page(
        &self,
        names: &[String],
        period: Option<(Timestamp, Period)>,
    ) -> Result<HostPage, Refusal> {
        let (topology, hosts) = (self.topology(), Hosts::new(self.topology()));
        let mut verdicts = Vec::from_iter(
            names.iter().filter_map(|name| self.host_verdicts().get(&Hosts::key(name))),
        );
        if verdicts.is_empty() {
            return Err(Refusal::Missing(format!(
                "no host is called {:?}",
                excerpt(&names.join(","))
            )));
        }
        let records = self.status.findings.iter().map(Arc::as_ref);
        let concerning = fabwatch_health::concerning(&self.snapshot, names, records);
        let own = verdicts.iter().flat_map(|it| &it.findings);
        let ids = BTreeSet::from_iter(
            concerning
                .iter()
                .map(|place| &self.status.findings[*place])
                .chain(own)
                .map(|it| &it.id),
        );
        let ports = names.iter().flat_map(|name| hosts.ports(name));
        let ends = BTreeSet::from_iter(ports.flat_map(|port| Link::at(topology, port).ends()));
        let holds_up = |finding: &ShownFinding| {
            finding.victims.iter().any(|it| ends.contains(it))
                && !finding.ports.iter().any(|it| ends.contains(it))
        };
        let keys = BTreeSet::from_iter(names.iter().map(|name| Hosts::key(name)));
        let is_own = |finding: &ShownFinding| {
            finding.record.hosts.iter().any(|host| keys.contains(&Hosts::key(host)))
        };
        let shown = self.findings();
        let of_findings = shown
            .all
            .iter()
            .filter(|it| ids.contains(&it.record.id))
            .map(|it| it.record.severity)
            .max();
        let status = match (&verdicts[..], of_findings) {
            ([host], _) if names.len() == 1 => host.status,
            (_, Some(severity)) => severity.into(),
            _ if verdicts.len() == names.len()
                && verdicts.iter().all(|it| it.status == Verdict::Ok) =>
            {
                Verdict::Ok
            }
            _ => Verdict::Unknown,
        };
        verdicts.retain(|it| names.len() == 1 || it.status != Verdict::Ok);
        let adapters = hosts
            .get(&names[0])
            .filter(|_| names.len() == 1)
            .into_iter()
            .flat_map(|host| &host.adapters);
        Ok(HostPage {
            head: self.head(),
            status,
            hosts: names.len(),
            host_list: host_list::compress(names.iter().map(String::as_str)),
            verdicts: verdicts.into_iter().take(UNHEALTHY_LISTED).cloned().collect(),
            adapters: adapters.map(|it| self.node_row(it.node)).collect(),
            findings: shown
                .rows(topology, |it| ids.contains(&it.record.id) && !holds_up(it) && is_own(it)),
            nearby: shown
                .rows(topology, |it| ids.contains(&it.record.id) && !holds_up(it) && !is_own(it)),
            held_up_by: shown.rows(topology, holds_up),
            timeline: period.map(|(since, period)| self.timeline(names, since, &period)),
        })
    }

    fn timeline(&self, names: &[String], since: Timestamp, period: &Period) -> Timeline {
        let (index, records) =
            (PortIndex::new(self.topology()), period.episodes.iter().map(|it| &it.record));
        let kept = fabwatch_health::concerning(&self.snapshot, names, records);
        let row = |place: &usize| {
            let episode = &period.episodes[*place];
            let finding =
                ShownFinding::new(&episode.record.clone().into(), &index).row(self.topology());
            EpisodeRow { finding, start: exact(episode.start), end: episode.end.map(exact) }
        };
        Timeline {
            since: exact(since),
            episodes: kept[kept.len().saturating_sub(EPISODES)..].iter().map(row).collect(),
            unwatched: period
                .unwatched
                .iter()
                .map(|(from, to)| [exact(*from), exact(*to)])
                .collect(),
        }
    }
}
