//! What the server said at one time, and how that changed.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{FabricStatus, FindingRecord, FindingState, ServerStatus};
use jiff::Timestamp;

use super::{History, Query};
use crate::directory::Folder;
use crate::error::{Error, Result};
use crate::findings::{self, ChangeKind, Entry, Overall, Standing};
use crate::samples::SampleFile;

/// The findings that were open at one moment.
#[derive(Debug)]
pub struct Said {
    pub status: ServerStatus,
    /// Since when no server had been watching, if one is known to have stopped or died.
    pub unwatched_since: Option<Timestamp>,
}

impl Said {
    /// A sentence, if no server was watching.
    pub fn note(&self) -> Option<String> {
        let since = self.unwatched_since?;
        Some(format!("No server was watching after this sweep: it stopped at {since:.0}."))
    }
}

#[derive(Debug)]
pub struct FindingChange {
    pub time: Timestamp,
    pub change: ChangeKind,
    /// `None` if it is about the server.
    pub finding: Option<FindingRecord>,
}

impl History {
    /// As of `time`, which is in or after that sweep of `file`. `None` if the server that wrote the
    /// sweep stored no findings.
    pub(super) fn said_at(
        &mut self,
        file: &SampleFile,
        index: usize,
        time: Option<Timestamp>,
    ) -> Result<Option<Said>> {
        let record = file.records[index];
        // The sweeps before this one are over. In a roll-up the time decides among the rest.
        let first_unsure = match index.checked_sub(1) {
            _ if !file.segment.is_rolled_up => record.number + 1,
            Some(earlier) => file.records[earlier].number + 2,
            None => file.segment.first + 1,
        };
        let is_past = |entry: &Entry| {
            entry.sweep < first_unsure
                || entry.sweep <= record.number + 1
                    && time.is_none_or(|time| entry.time.as_microsecond() <= time.as_microsecond())
        };
        let lost = self.directory.set_aside_names(Folder::Findings)?;
        let files = self.directory.numbered(Folder::Findings)?;
        let files = &files[..files.partition_point(|file| file.0 <= record.number + 1)];
        let newest = files.last().map(|file| file.0);
        let is_needed = |name: &&String| {
            let number = crate::directory::number_in(name);
            number > newest && number <= Some(record.number)
        };
        if let Some(name) = lost.iter().find(is_needed) {
            return self.skip_set_aside(Folder::Findings, name).map(|()| None);
        }
        for (_, path) in files.iter().rev() {
            let Some(mut entries) = self.read_findings(path)? else { return Ok(None) };
            entries.truncate(entries.iter().take_while(|entry| is_past(entry)).count());
            if entries.is_empty() {
                continue;
            }
            let standing = Standing::after(&entries);
            let end = standing.server.filter(|entry| entry.change != ChangeKind::ServerStarted);
            // A sweep after the stop is that of a release that stored no findings.
            if end.is_some_and(|end| end.sweep < first_unsure) {
                return Ok(None);
            }
            let last_seen = time.map_or(record.time(), |time| time.min(record.time()));
            let (status, unwatched_since) =
                (self.status_of(path, &standing, last_seen)?, end.map(|end| end.time));
            return Ok(status.map(|status| Said { status, unwatched_since }));
        }
        Ok(None)
    }

    /// The newest `limit` changes of a period, oldest first. With targets, those about their ports.
    pub fn finding_changes(
        &mut self,
        query: &Query,
        limit: usize,
    ) -> Result<Vec<FindingChange>, Error> {
        let (chosen, mut found) = (self.select(query)?, Vec::new());
        for (_, path) in self.directory.numbered(Folder::Findings)?.into_iter().rev() {
            for entry in self.read_findings(&path)?.into_iter().flatten().rev() {
                let is_news = !entry.is_carried
                    && !matches!(entry.change, ChangeKind::Updated | ChangeKind::Verdict);
                if !is_news || !query.overlaps(entry.time, entry.time) {
                    continue;
                }
                let finding =
                    if entry.id.is_empty() { None } else { self.record_of(&path, &entry) };
                let is_wanted = match (&finding, &chosen) {
                    (None, _) => entry.id.is_empty(),
                    (Some(_), None) => true,
                    (Some(finding), Some(chosen)) => finding
                        .ports
                        .iter()
                        .any(|port| super::events::is_among(chosen, port.guid, port.port)),
                };
                if is_wanted {
                    found.push(FindingChange { time: entry.time, change: entry.change, finding });
                }
            }
            if found.len() >= limit {
                break;
            }
        }
        if found.len() < limit {
            for name in self.directory.set_aside_names(Folder::Findings)? {
                self.skip_set_aside(Folder::Findings, &name)?;
            }
        }
        found.truncate(limit);
        found.reverse();
        Ok(found)
    }

    fn status_of(
        &mut self,
        path: &Path,
        standing: &Standing<'_>,
        last_seen: Timestamp,
    ) -> Result<Option<ServerStatus>> {
        let overall = standing.verdict.map(|entry| serde_json::from_str::<Overall>(&entry.json));
        let Overall {
            status: verdict,
            advisories,
            checked,
            notes,
            problem,
            interval_seconds,
            limits,
        } = match overall {
            None => return Ok(None),
            Some(Err(error)) => return self.skip(Error::damaged(path, error)).map(|()| None),
            Some(Ok(overall)) => overall,
        };
        let mut records = Vec::new();
        for entry in standing.open.values() {
            if let Some(record) = self.record_of(path, entry) {
                records.push((entry.rank, record));
            }
        }
        records.sort_by_key(|(rank, record)| {
            (Reverse(record.severity), record.life.map(|life| life.opened), record.kind, *rank)
        });
        let advisories = advisories.into_iter().map(Arc::new).collect();
        let mut status =
            FabricStatus { verdict, advisories, checked, notes, ..FabricStatus::default() };
        for (_, mut record) in records {
            // An open finding was seen in every sweep, though it is not stored with each.
            if let Some(life) = &mut record.life
                && life.state == FindingState::Open
                && problem.is_none()
            {
                life.last_seen = life.last_seen.max(last_seen);
            }
            match record.silence {
                Some(_) => status.silenced.push(Arc::new(record)),
                None => status.findings.push(Arc::new(record)),
            }
        }
        let interval = Duration::try_from_secs_f64(interval_seconds).unwrap_or_default();
        Ok(Some(ServerStatus { fabric: status.into(), problem, interval, limits }))
    }

    pub(super) fn record_of(&mut self, path: &Path, entry: &Entry) -> Option<FindingRecord> {
        let record = serde_json::from_str(&entry.json).ok();
        if record.is_none() {
            self.warn(format!("{} has findings that only a newer fabwatch knows", path.display()));
        }
        record
    }

    /// `None` if the file had to be left out.
    pub(super) fn read_findings(&mut self, path: &Path) -> Result<Option<Vec<Entry>>> {
        match findings::read(path) {
            Ok((entries, is_whole)) => {
                if !is_whole {
                    self.warn(format!(
                        "{} has changes that only a newer fabwatch knows",
                        path.display()
                    ));
                }
                Ok(Some(entries))
            }
            Err(error) => self.skip(error).map(|()| None),
        }
    }
}
