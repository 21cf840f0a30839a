//! The jobs of the batch system. Their text comes from a user's file, so is untrusted.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::{Hosts, host_list};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    pub label: Arc<JobLabel>,
    /// A valid host list. It is kept as written, since a few bytes can stand for thousands of names.
    pub host_list: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobLabel {
    pub id: String,
    pub name: Option<String>,
    pub user: Option<String>,
}

impl Job {
    pub fn hosts(&self) -> Vec<String> {
        host_list::expand(&self.host_list).unwrap_or_default()
    }
}

/// Jobs, and which of them each host runs.
#[derive(Debug, Default)]
pub struct Jobs {
    all: Vec<Job>,
    host_counts: Vec<usize>,
    /// Rising indexes of `all`, by [`Hosts::key`].
    by_host: FxHashMap<String, Vec<u32>>,
}

impl Jobs {
    pub fn new(all: Vec<Job>) -> Self {
        let mut by_host: FxHashMap<String, Vec<u32>> = FxHashMap::default();
        let mut host_counts = vec![0; all.len()];
        for ((index, job), count) in (0..).zip(&all).zip(&mut host_counts) {
            host_list::visit(&job.host_list, |name| {
                // Most names are their own keys, and then need no copy.
                let jobs = match by_host.get_mut(name) {
                    Some(jobs) => jobs,
                    None => by_host.entry(Hosts::key(name)).or_default(),
                };
                if jobs.last() != Some(&index) {
                    jobs.push(index);
                    *count += 1;
                }
            });
        }
        Self { all, host_counts, by_host }
    }

    pub fn all(&self) -> &[Job] {
        &self.all
    }

    /// How many hosts the job at `index` of [`Self::all`] has.
    pub fn host_count(&self, index: usize) -> usize {
        self.host_counts[index]
    }

    /// The indexes in [`Self::all`] of the jobs on `host`.
    pub fn on_host(&self, host: &str) -> impl Iterator<Item = usize> + use<'_> {
        self.by_host.get(&Hosts::key(host)).into_iter().flatten().map(|index| *index as usize)
    }
}

/// How a finding concerns a job, the most direct first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobRole {
    /// It runs on a host that the finding names.
    OnHost,
    /// Its hosts wait because of the congestion, and may be its senders.
    HeldUp,
    /// It has hosts on both sides of the link.
    MayCross,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TouchedJob {
    /// Shared, since thousands of findings may touch one job.
    #[serde(flatten, with = "shared")]
    pub job: Arc<JobLabel>,
    pub role: JobRole,
}

mod shared {
    use super::{Arc, Deserialize, JobLabel, Serialize};

    pub fn serialize<S: serde::Serializer>(job: &JobLabel, to: S) -> Result<S::Ok, S::Error> {
        job.serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(
        from: D,
    ) -> Result<Arc<JobLabel>, D::Error> {
        JobLabel::deserialize(from).map(Arc::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_has_each_of_its_jobs_once_however_it_is_spelled() {
        let job = |list: &str| Job {
            label: Arc::new(JobLabel { id: list.to_owned(), name: None, user: None }),
            host_list: list.to_owned(),
        };
        let jobs = Jobs::new(vec![job("n[1-2,1]"), job("N2.example.org,n3")]);
        assert_eq!(["n1", "n2", "N3", "n4"].map(|host| jobs.on_host(host).count()), [1, 2, 1, 0]);
        assert_eq!([jobs.host_count(0), jobs.host_count(1)], [2, 2]);
    }
}
