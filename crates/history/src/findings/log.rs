//! The writer's side. It compares each status with what is stored, and stores the difference.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{FabricStatus, FindingPort, FindingRecord, ServerStatus, Verdict};
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::{ChangeKind, Entry, Overall, Standing};
use crate::directory::{Directory, Folder};
use crate::error::Result;

/// A finding's figures are stored again whenever its age has doubled, and at least this often.
const LONGEST_REFRESH: Duration = Duration::from_secs(300);
/// The newest file is written anew at each change. So it ends once its changes take this much, or
/// as much as the entries that it began with.
const FILE_BYTES: usize = 256 << 10;
/// While the disk takes nothing, changes wait up to this size. Then they are passed over, and the
/// next write that succeeds is followed by the difference.
const MAX_WAITING_BYTES: usize = 256 << 20;

/// The last that was stored of a finding, or of the verdict.
#[derive(Debug)]
struct Stored<T> {
    value: T,
    first_time: Timestamp,
    time: Timestamp,
}

impl<T> Stored<T> {
    fn new(value: T, time: Timestamp) -> Self {
        Self { value, first_time: time, time }
    }

    fn is_due(&self, now: Timestamp) -> bool {
        let wait = self.time.duration_since(self.first_time).unsigned_abs().min(LONGEST_REFRESH);
        now.duration_since(self.time).unsigned_abs() >= wait
    }
}

#[derive(Debug)]
struct OpenFinding {
    /// `None` if an earlier run stored it in a form that we cannot read.
    stored: Stored<Option<Arc<FindingRecord>>>,
    /// What was last said, stored or not.
    latest: Option<Arc<FindingRecord>>,
}

#[derive(Debug)]
pub(crate) struct FindingLog {
    /// That of the file that `entries` go to, once there is one.
    number: Option<u64>,
    entries: Vec<Entry>,
    is_written: bool,
    open: FxHashMap<String, OpenFinding>,
    overall: Option<Stored<Overall>>,
    /// When this writer began, until that has been stored.
    start: Option<Timestamp>,
    /// The latest time at which a server is known to have run.
    last_alive: Timestamp,
    /// The time that one file may span, so that old ones can be dropped.
    max_span: Duration,
}

impl FindingLog {
    /// Goes on with the newest file, if that can be read. Otherwise returns why not, too.
    pub(crate) fn open(
        directory: &Directory,
        max_span: Duration,
        last_sweep: Option<Timestamp>,
    ) -> (Self, Result<()>) {
        let mut log = Self {
            number: None,
            entries: Vec::new(),
            is_written: true,
            open: FxHashMap::default(),
            overall: None,
            start: Some(Timestamp::now()),
            last_alive: last_sweep.unwrap_or(Timestamp::MIN),
            max_span,
        };
        let resumed = log.resume(directory);
        (log, resumed)
    }

    fn resume(&mut self, directory: &Directory) -> Result<()> {
        let Some((number, path)) = directory.numbered(Folder::Findings)?.pop() else {
            return Ok(());
        };
        let (entries, true) = super::read(&path)? else { return Ok(()) };
        for (id, entry) in Standing::after(&entries).open {
            let latest = serde_json::from_str(&entry.json).ok().map(Arc::new);
            let stored = Stored::new(latest.clone(), entry.time);
            self.open.insert(id.to_owned(), OpenFinding { stored, latest });
        }
        self.last_alive = entries.last().map_or(self.last_alive, |it| it.time.max(self.last_alive));
        self.number = Some(number);
        self.entries = entries;
        Ok(())
    }

    /// `sweep` is the number of the next sweep to be stored.
    pub(crate) fn observe(&mut self, time: Timestamp, sweep: u64, status: &ServerStatus) {
        if self.is_written {
            self.end_file_if_due(time, sweep);
        } else if bytes(self.entries.iter()) > MAX_WAITING_BYTES {
            return;
        }
        if let Some(start) = self.start.take() {
            let server = Standing::after(&self.entries).server;
            if server.is_some_and(|entry| entry.change == ChangeKind::ServerStarted) {
                self.add(Entry::new(just_after(self.last_alive), sweep, ChangeKind::ServerDied));
            }
            self.add(Entry::new(start.min(time), sweep, ChangeKind::ServerStarted));
        }
        self.last_alive = time;
        self.observe_findings(time, sweep, &status.fabric);
        let overall = Overall {
            status: if status.problem.is_some() { Verdict::Unknown } else { status.fabric.verdict },
            advisories: status
                .fabric
                .advisories
                .iter()
                .map(|it| FindingRecord::clone(it))
                .collect(),
            checked: status.fabric.checked.clone(),
            notes: status.fabric.notes.clone(),
            problem: status.problem.clone(),
            interval_seconds: status.interval.as_secs_f64(),
            limits: status.limits.clone(),
        };
        self.observe_overall(time, sweep, overall);
    }

    pub(crate) fn stop(&mut self, sweep: u64) {
        if self.start.is_none() {
            let time = Timestamp::now().max(just_after(self.last_alive));
            self.add(Entry::new(time, sweep, ChangeKind::ServerStopped));
        }
    }

    pub(crate) fn flush(&mut self, directory: &Directory, was_removed: bool) -> Result<()> {
        self.is_written &= !was_removed;
        if self.is_written {
            return Ok(());
        }
        let Some(first) = self.entries.first() else { return Ok(()) };
        let number = match self.number {
            Some(number) => number,
            None => directory.next_number(Folder::Findings, first.sweep)?,
        };
        super::write(&directory.numbered_path(Folder::Findings, number), &self.entries)?;
        self.number = Some(number);
        self.is_written = true;
        Ok(())
    }

    fn add(&mut self, entry: Entry) {
        self.entries.push(entry);
        self.is_written = false;
    }

    fn observe_findings(&mut self, time: Timestamp, sweep: u64, status: &FabricStatus) {
        let mut before = std::mem::take(&mut self.open);
        let mut claims: FxHashMap<&str, usize> = FxHashMap::default();
        for (rank, record) in (0..).zip(status.findings.iter().chain(&status.silenced)) {
            // Nodes that claim one GUID can give their findings one id.
            let id = match *claims.entry(&record.id).and_modify(|count| *count += 1).or_insert(1) {
                1 => record.id.clone(),
                nth => format!("{}#{nth}", record.id),
            };
            let value = Some(Arc::clone(record));
            let old = before.remove(&id).map(|open| open.stored);
            let change = match &old {
                Some(old) => change_since(old, record, time),
                None if record.silence.is_some() => Some(ChangeKind::Silenced),
                None => Some(ChangeKind::Opened),
            };
            let mut stored = old.unwrap_or_else(|| Stored::new(None, time));
            if let Some(change) = change {
                self.add(Entry {
                    id: id.clone(),
                    rank,
                    ..entry_of(record, Entry::new(time, sweep, change))
                });
                stored = Stored { value: value.clone(), time, ..stored };
            }
            self.open.insert(id, OpenFinding { stored, latest: value });
        }
        let mut closed = Vec::from_iter(before);
        closed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (id, OpenFinding { latest, .. }) in closed {
            let entry = Entry { id, ..Entry::new(time, sweep, ChangeKind::Closed) };
            self.add(match latest {
                Some(record) => entry_of(&record, entry),
                None => entry,
            });
        }
    }

    fn observe_overall(&mut self, time: Timestamp, sweep: u64, new: Overall) {
        let first_time = match &self.overall {
            Some(old) if !old.value.is_like(&new) => time,
            Some(old) if old.value != new && old.is_due(time) => old.first_time,
            Some(_) => return,
            None => time,
        };
        self.add(Entry {
            summary: new.status.name().to_owned(),
            json: serde_json::to_string(&new).unwrap_or_default(),
            ..Entry::new(time, sweep, ChangeKind::Verdict)
        });
        self.overall = Some(Stored { value: new, first_time, time });
    }

    fn end_file_if_due(&mut self, time: Timestamp, sweep: u64) {
        let Some((number, first)) = self.number.zip(self.entries.first()) else { return };
        let carried = bytes(self.entries.iter().filter(|entry| entry.is_carried));
        let is_full = bytes(self.entries.iter()) - carried > FILE_BYTES.max(carried);
        let is_old = time.duration_since(first.time).unsigned_abs() > self.max_span;
        if sweep > number && (is_full || is_old) {
            let Standing { server, verdict, open } = Standing::after(&self.entries);
            let standing = server.into_iter().chain(verdict).chain(open.into_values());
            let carry = |entry: &Entry| Entry { time, sweep, is_carried: true, ..entry.clone() };
            self.entries = standing.map(carry).collect();
            self.number = Some(sweep);
            self.is_written = false;
        }
    }
}

/// `None` if `new` need not be stored yet.
fn change_since(
    stored: &Stored<Option<Arc<FindingRecord>>>,
    new: &FindingRecord,
    now: Timestamp,
) -> Option<ChangeKind> {
    let Some(old) = stored.value.as_deref() else { return Some(ChangeKind::Changed) };
    if old.silence != new.silence && new.silence.is_some() {
        Some(ChangeKind::Silenced)
    } else if !is_alike(old, new) {
        Some(ChangeKind::Changed)
    } else if stored.is_due(now) && !has_same_figures(old, new) {
        Some(ChangeKind::Updated)
    } else {
        None
    }
}

/// In all that somebody would act on.
fn is_alike(a: &FindingRecord, b: &FindingRecord) -> bool {
    let life = |it: &FindingRecord| it.life.map(|life| (life.state, life.opened.as_microsecond()));
    let jobs = |it: &FindingRecord| {
        Vec::from_iter(it.evidence.jobs().iter().map(|touched| touched.job.id.clone()))
    };
    let modules = |it: &FindingRecord| {
        Vec::from_iter(it.evidence.ends().iter().map(|end| end.module.clone()))
    };
    (a.severity, life(a), &a.silence, &a.hosts) == (b.severity, life(b), &b.silence, &b.hosts)
        && a.ports.iter().map(FindingPort::key).eq(b.ports.iter().map(FindingPort::key))
        && jobs(a) == jobs(b)
        && modules(a) == modules(b)
}

fn has_same_figures(a: &FindingRecord, b: &FindingRecord) -> bool {
    (&a.summary, &a.advice, &a.evidence, &a.victims)
        == (&b.summary, &b.advice, &b.evidence, &b.victims)
}

fn entry_of(record: &FindingRecord, entry: Entry) -> Entry {
    Entry {
        kind: record.kind.name().to_owned(),
        severity: record.severity.name().to_owned(),
        summary: record.summary.clone(),
        json: serde_json::to_string(record).unwrap_or_default(),
        ..entry
    }
}

fn bytes<'a>(entries: impl Iterator<Item = &'a Entry>) -> usize {
    entries.map(|entry| size_of::<Entry>() + entry.json.len()).sum()
}

/// So that the sweep of `time` still counts as watched.
fn just_after(time: Timestamp) -> Timestamp {
    time.checked_add(Duration::from_micros(1)).unwrap_or(time)
}
