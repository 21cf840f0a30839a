//! The jobs that the server was told of: a file for each day, with a line for each start and end.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fabwatch_model::{Job, JobLabel, Jobs, rfc3339};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

const FOLDER: &str = "jobs";
const VERSION: u32 = 1;
/// A million jobs in a day take a fifth of it.
const LIMIT_BYTES: u64 = 1 << 30;

/// A day's file begins with the jobs that were running then, so one file tells all of a job.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Line {
    version: u32,
    #[serde(flatten)]
    label: JobLabel,
    hosts: String,
    #[serde(with = "rfc3339")]
    start: Timestamp,
    /// Seconds since 1970.
    end: Option<i64>,
}

/// When it was first listed, and when it no longer was.
#[derive(Debug, Clone)]
pub struct StoredJob {
    pub job: Job,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
}

fn file_name(time: Timestamp) -> String {
    format!("{}.jsonl", time.strftime("%F"))
}

/// Oldest first. Anything else in the folder is never touched.
fn files(root: &Path) -> Vec<PathBuf> {
    let is_ours = |path: &PathBuf| {
        let day = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".jsonl"));
        day.is_some_and(|day| {
            day.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == day)
        })
    };
    let entries = fs::read_dir(root.join(FOLDER)).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()).filter(is_ours));
    paths.sort();
    paths
}

/// Those that hold `wanted`. A line that a kill has cut is passed over.
fn lines(path: &Path, wanted: &str) -> Result<Vec<Line>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LIMIT_BYTES).read_to_end(&mut bytes))
        .map_err(Error::io("read", path))?;
    let text = String::from_utf8_lossy(&bytes);
    let all = text
        .lines()
        .filter(|line| line.contains(wanted))
        .filter_map(|line| serde_json::from_str::<Line>(line).ok());
    Ok(all.filter(|line| line.version == VERSION).collect())
}

/// The last run of the job with this id.
pub(crate) fn find(root: &Path, id: &str) -> Result<Option<StoredJob>> {
    let wanted = format!("\"id\":{}", serde_json::Value::from(id));
    for path in files(root).iter().rev() {
        if let Some(Line { label, hosts, start, end, .. }) =
            lines(path, &wanted)?.into_iter().rfind(|line| line.label.id == id)
        {
            let end = end.and_then(|second| Timestamp::from_second(second).ok());
            return Ok(Some(StoredJob {
                job: Job { label: label.into(), host_list: hosts },
                start,
                end,
            }));
        }
    }
    Ok(None)
}

/// Those that ran then; `None` if none were stored on that day. Each day's file begins with those that go on.
pub(crate) fn running_at(root: &Path, time: Timestamp) -> Result<Option<Jobs>> {
    let path = root.join(FOLDER).join(file_name(time));
    if !path.exists() {
        return Ok(None);
    }
    let begun = lines(&path, "")?.into_iter().filter(|line| line.start <= time);
    let mut last = BTreeMap::from_iter(begun.map(|line| (line.label.id.clone(), line)));
    last.retain(|_, line| line.end.is_none_or(|end| end > time.as_second()));
    Ok(Some(Jobs::new(
        last.into_values()
            .map(|line| Job { label: line.label.into(), host_list: line.hosts })
            .collect(),
    )))
}

#[derive(Debug)]
pub(crate) struct JobLog {
    root: PathBuf,
    running: BTreeMap<String, Line>,
    /// The list that was last stored, and the file that it went to.
    stored: Option<(Arc<Jobs>, String)>,
}

impl JobLog {
    pub(crate) fn open(root: &Path) -> Self {
        let mut running = BTreeMap::new();
        for line in files(root).last().and_then(|path| lines(path, "").ok()).unwrap_or_default() {
            _ = if line.end.is_some() {
                running.remove(&line.label.id)
            } else {
                running.insert(line.label.id.clone(), line)
            };
        }
        Self { root: root.to_owned(), running, stored: None }
    }

    /// Stores how `jobs` differs from the last list, and drops the days before `oldest` when a new one begins.
    pub(crate) fn observe(
        &mut self,
        time: Timestamp,
        jobs: &Arc<Jobs>,
        oldest: impl FnOnce() -> Option<Timestamp>,
    ) -> Result<()> {
        let name = file_name(time);
        if self
            .stored
            .as_ref()
            .is_some_and(|(known, file)| Arc::ptr_eq(known, jobs) && *file == name)
        {
            return Ok(());
        }
        let (path, mut before) = (self.root.join(FOLDER).join(&name), self.running.clone());
        let (is_new_day, mut running, mut news) = (!path.exists(), BTreeMap::new(), Vec::new());
        for job in jobs.all() {
            let known = before.remove(&job.label.id);
            let start = known.as_ref().map_or(time, |line| line.start);
            let line = Line {
                version: VERSION,
                label: JobLabel::clone(&job.label),
                hosts: job.host_list.clone(),
                start,
                end: None,
            };
            if is_new_day || known.is_none_or(|known| known.hosts != line.hosts) {
                news.push(line.clone());
            }
            running.insert(job.label.id.clone(), line);
        }
        news.extend(
            before.into_values().map(|line| Line { end: Some(time.as_second() + 1), ..line }),
        );
        // A line break first, in case a kill has left the last line without one.
        let text = String::from_iter(
            news.iter().filter_map(|line| Some(format!("\n{}", serde_json::to_string(line).ok()?))),
        );
        if !text.is_empty() {
            let append = || {
                File::options().create(true).append(true).open(&path)?.write_all(text.as_bytes())
            };
            fs::create_dir_all(self.root.join(FOLDER))
                .and_then(|()| append())
                .map_err(Error::io("write", &path))?;
        }
        (self.running, self.stored) = (running, Some((Arc::clone(jobs), name)));
        if let Some(oldest) = is_new_day
            .then(oldest)
            .flatten()
            .map(|time| self.root.join(FOLDER).join(file_name(time)))
        {
            files(&self.root)
                .iter()
                .filter(|path| **path < oldest)
                .try_for_each(|path| crate::directory::remove(path))?;
        }
        Ok(())
    }
}
