//! What `check --connect` shows: the verdict on the fabric, or on some of its hosts.

use std::sync::Arc;

use fabwatch_model::text::{counted, excerpt, printable};
use fabwatch_model::{Checked, FindingRecord, Hosts, Severity, Verdict, host_list};
use serde::{Deserialize, Serialize};

use crate::{Head, HostVerdict, Refusal, SweepView};

/// Slurm keeps a longer reason, but `sinfo` is hard to read with one.
const BRIEF_CHARS: usize = 200;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct VerdictPage {
    #[serde(flatten)]
    pub head: Head,
    pub status: Verdict,
    /// One line, after the status.
    pub brief: String,
    /// Those that were asked about.
    pub hosts: Vec<HostVerdict>,
    pub findings: Vec<FindingRecord>,
    pub silenced: Vec<FindingRecord>,
    pub advisories: Vec<FindingRecord>,
    pub checked: Vec<Checked>,
    pub notes: Vec<String>,
}

fn tally(findings: &[FindingRecord]) -> String {
    let count = |severity| findings.iter().filter(|it| it.severity == severity).count();
    let counts =
        [(count(Severity::Critical), "critical finding"), (count(Severity::Warning), "warning")];
    let parts = Vec::from_iter(
        counts
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, noun)| counted(count, noun)),
    );
    match findings.first() {
        Some(worst) => format!("{}; {}", parts.join(" and "), worst.summary),
        None => "no finding".to_owned(),
    }
}

impl SweepView {
    /// One host, or several with `is_own`, are judged by their own faults. Otherwise several are
    /// judged as a job is, by all that lies between them too.
    pub fn verdict(&self, hosts: Option<&str>, is_own: bool) -> Result<VerdictPage, Refusal> {
        let owned = |records: &[Arc<FindingRecord>]| {
            Vec::from_iter(records.iter().map(|it| FindingRecord::clone(it)))
        };
        let (status, [findings, silenced, advisories]) = (&self.status, Default::default());
        let mut page = VerdictPage {
            head: self.head(),
            status: status.verdict,
            brief: String::new(),
            hosts: Vec::new(),
            findings,
            silenced,
            advisories,
            checked: status.checked.clone(),
            notes: Vec::new(),
        };
        match hosts
            .map(host_list::expand)
            .transpose()
            .map_err(|why| Refusal::Invalid(why.to_string()))?
        {
            None => {
                [page.findings, page.silenced, page.advisories] =
                    [&status.findings, &status.silenced, &status.advisories].map(|it| owned(it));
                page.notes.clone_from(&status.notes);
                page.brief = tally(&page.findings);
            }
            Some(names) => self.judge_hosts(&names, is_own, &mut page)?,
        }
        page.brief = printable(&page.brief).chars().take(BRIEF_CHARS).collect();
        Ok(page)
    }

    fn judge_hosts(
        &self,
        names: &[String],
        is_own: bool,
        page: &mut VerdictPage,
    ) -> Result<(), Refusal> {
        for name in names {
            let unknown = || {
                Refusal::Missing(format!(
                    "no host is called {:?}; `fabwatch hosts` lists them",
                    excerpt(name)
                ))
            };
            page.hosts
                .push(self.host_verdicts().get(&Hosts::key(name)).ok_or_else(unknown)?.clone());
        }
        let mut records =
            Vec::from_iter(page.hosts.iter().flat_map(|host| &host.findings).cloned());
        if names.len() > 1 && !is_own {
            let concerning = fabwatch_health::concerning(
                &self.snapshot,
                names,
                self.status.findings.iter().map(Arc::as_ref),
            );
            records.extend(
                concerning.into_iter().map(|index| Arc::clone(&self.status.findings[index])),
            );
        }
        records.sort_by(|a, b| b.severity.cmp(&a.severity).then_with(|| a.id.cmp(&b.id)));
        records.dedup_by(|a, b| a.id == b.id);
        page.findings = records.into_iter().map(Arc::unwrap_or_clone).collect();
        let unwell = Vec::from_iter(
            page.hosts.iter().filter(|it| it.status != Verdict::Ok).map(HostVerdict::line),
        );
        page.status = match page.findings.first() {
            Some(worst) => worst.severity.into(),
            None if unwell.is_empty() => Verdict::Ok,
            None => Verdict::Unknown,
        };
        page.brief = match &page.hosts[..] {
            [host] => host.line(),
            hosts if unwell.is_empty() => {
                format!("{}: {}", counted(hosts.len(), "host"), tally(&page.findings))
            }
            _ => unwell.join(". "),
        };
        Ok(())
    }
}
