//! The thread that merges, rolls up and drops files. A kill at any point loses nothing: a new file
//! takes the place of its inputs by its name alone, and only then are they removed.

use std::io::ErrorKind;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::SystemTime;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Content, Facts, Planner, Task};
use crate::directory::{self, Directory, Folder, Segment};
use crate::error::{Error, Result};
use crate::samples::{self, SampleFile};
use crate::{Retention, topology};

/// A writer that is this many sweeps ahead of the merging waits for it.
const MAX_BACKLOG: usize = 128;
/// After a failure, nothing is written for this many sweeps.
const PAUSE_SWEEPS: u32 = 16;
/// A smaller file is verified whole when it is first seen; a larger one, when it is read.
const SMALL_BYTES: u64 = 1 << 20;
/// Past this many, messages may come again.
const MAX_REMEMBERED: usize = 1000;

#[derive(Debug)]
pub(super) struct Tidier {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<Worker>>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    now: Option<Timestamp>,
    has_news: bool,
    is_busy: bool,
    is_stopping: bool,
    backlog: usize,
    pause: u32,
    notices: Vec<String>,
    said: FxHashSet<String>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    fn wait_while(&self, waits: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let guard =
            self.changed.wait_while(self.lock(), |state| !state.is_stopping && waits(state));
        guard.unwrap_or_else(PoisonError::into_inner)
    }

    fn notice(&self, notice: String) {
        let mut state = self.lock();
        if state.said.len() >= MAX_REMEMBERED {
            state.said.clear();
        }
        if state.notices.len() < MAX_REMEMBERED && state.said.insert(notice.clone()) {
            state.notices.push(notice);
        }
    }

    /// Also sets a damaged file aside, where no reader trips over it.
    fn report(&self, error: &Error) {
        match error {
            Error::Damaged { path, .. } if directory::set_aside(path).is_ok() => self.notice(format!(
                "{error}; it now has .damaged after its name, and the rest of the history is unharmed"
            )),
            // The writer says so, if it comes to that.
            _ if matches!(error.io_kind(), Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded)) => {}
            Error::Io { cause, .. } => self.notice(format!("cannot tidy the history: {cause}")),
            _ => self.notice(error.to_string()),
        }
    }
}

impl Tidier {
    pub(super) fn start(directory: Directory, retention: Retention) -> Result<Self> {
        let (shared, root) = (Arc::new(Shared::default()), directory.root().to_owned());
        let worker = Worker {
            directory,
            retention,
            shared: Arc::clone(&shared),
            known: FxHashMap::default(),
        };
        let thread = std::thread::Builder::new().name("history".to_owned()).spawn(|| worker.run());
        Ok(Self { shared, thread: Some(thread.map_err(Error::io("start a thread for", &root))?) })
    }

    /// After each sweep, stored or not.
    pub(super) fn wake(&self, now: Option<Timestamp>) {
        self.shared.change(|state| {
            (state.now, state.has_news) = (now, true);
            (state.backlog, state.pause) = (state.backlog + 1, state.pause.saturating_sub(1));
        });
        drop(self.shared.wait_while(|state| state.backlog > MAX_BACKLOG));
    }

    pub(super) fn settle(&self) {
        drop(self.shared.wait_while(|state| state.has_news || state.is_busy));
    }

    pub(super) fn notice(&self, notice: String) {
        self.shared.notice(notice);
    }

    pub(super) fn report(&self, error: &Error) {
        self.shared.report(error);
    }

    pub(super) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().notices)
    }

    pub(super) fn finish(&mut self) {
        if let Some(mut worker) = self.stop() {
            self.shared.lock().is_stopping = false;
            if let Err(error) = worker.step(|planner| planner.last_merge()) {
                self.report(&error);
            }
        }
    }

    fn stop(&mut self) -> Option<Worker> {
        self.shared.change(|state| state.is_stopping = true);
        self.thread.take()?.join().ok()
    }
}

impl Drop for Tidier {
    fn drop(&mut self) {
        self.stop();
    }
}

#[derive(Debug)]
struct Worker {
    directory: Directory,
    retention: Retention,
    shared: Arc<Shared>,
    /// Each is looked into again only if its size or its time shows that something wrote to it.
    known: FxHashMap<Segment, (Facts, Option<SystemTime>)>,
}

/// Keeps the writer from waiting for a thread that has died.
struct StopOnExit(Arc<Shared>);

impl Drop for StopOnExit {
    fn drop(&mut self) {
        self.0.change(|state| state.is_stopping = true);
    }
}

impl Worker {
    fn run(mut self) -> Self {
        let StopOnExit(shared) = &StopOnExit(Arc::clone(&self.shared));
        loop {
            let mut state = shared.wait_while(|state| !state.has_news && !state.is_busy);
            if state.is_stopping {
                return self;
            }
            (state.has_news, state.is_busy) = (false, true);
            drop(state);
            let has_more = self.step(|planner| planner.next()).unwrap_or_else(|error| {
                shared.report(&error);
                // What needs no room can still be done.
                std::mem::replace(&mut shared.lock().pause, PAUSE_SWEEPS) == 0
            });
            if !has_more {
                shared.change(|state| (state.is_busy, state.backlog) = (false, 0));
            }
        }
    }

    /// Does one task. Returns whether there was one.
    fn step(&mut self, choose: impl Fn(&Planner<'_>) -> Option<Task>) -> Result<bool> {
        let files = self.survey()?;
        let other_bytes = self.prune_others(&files)?;
        let is_loose = |file: &&Facts| file.segment.first == file.segment.last;
        let backlog = files.iter().rev().take_while(is_loose).count();
        self.shared.change(|state| state.backlog = state.backlog.min(backlog));
        let (now, can_write) = {
            let state = self.shared.lock();
            (state.now.map(Timestamp::as_second), state.pause == 0)
        };
        let planner =
            Planner { files: &files, other_bytes, retention: self.retention, now, can_write };
        let remove = |file: &Facts| directory::remove(&self.directory.path_of(file.segment));
        let (inputs, rolls_up) = match choose(&planner) {
            None => return Ok(false),
            Some(Task::Drop(index)) => return remove(&files[index]).map(|()| true),
            Some(Task::MakeRoom) => {
                let Retention { size, age, .. } = self.retention;
                self.shared.notice(format!(
                    "the history has filled its {size}, so data is dropped before it is {age} old; to keep more, raise --retain-size or --rollup"
                ));
                return remove(&files[0]).map(|()| true);
            }
            Some(Task::RollUp(index)) => (&files[index..=index], true),
            Some(Task::Merge(range)) => {
                (&files[range.clone()], files[range.start].segment.is_rolled_up)
            }
        };
        let open = |input: &Facts| SampleFile::open(&self.directory, input.segment);
        let opened: Vec<SampleFile> = inputs.iter().map(open).collect::<Result<_>>()?;
        let period = rolls_up.then_some(self.retention.period.0);
        if samples::merge(&self.directory, &opened, period, || !self.shared.lock().is_stopping)? {
            inputs.iter().try_for_each(remove)?;
        }
        Ok(true)
    }

    fn survey(&mut self) -> Result<Vec<Facts>> {
        let (current, replaced) = self.directory.segments()?;
        let (mut files, known) =
            (Vec::with_capacity(current.len()), std::mem::take(&mut self.known));
        for segment in current.into_iter().take_while(|_| !self.shared.lock().is_stopping) {
            let Ok(metadata) = self.directory.path_of(segment).metadata() else { continue };
            let (bytes, modified) = (metadata.len(), metadata.modified().ok());
            let content = match known.get(&segment) {
                Some((file, then)) if (file.bytes, *then) == (bytes, modified) => file.content,
                old => self.look_into(segment, old.is_some() || bytes < SMALL_BYTES),
            };
            let file = Facts { segment, bytes, content };
            self.known.insert(segment, (file, modified));
            files.extend(
                (content.is_some() || self.directory.path_of(segment).exists()).then_some(file),
            );
        }
        let is_covered = |old: &Segment| {
            let covers =
                |new: &Facts| new.segment.first <= old.first && old.last <= new.segment.last;
            files.iter().any(|new| new.content.is_some() && covers(new))
        };
        for segment in replaced.into_iter().filter(is_covered) {
            directory::remove(&self.directory.path_of(segment))?;
        }
        Ok(files)
    }

    fn look_into(&self, segment: Segment, verifies: bool) -> Option<Content> {
        let open = || {
            let file = SampleFile::open(&self.directory, segment)?;
            if verifies { file.file.verify().map(|()| file) } else { Ok(file) }
        };
        let file = open().inspect_err(|error| self.shared.report(error)).ok()?;
        let times_us =
            (file.records.first()?.since().as_microsecond(), file.records.last()?.time_us());
        let sweeps = file.records.len() as u64;
        Some(Content { rows: file.file.rows(), sweeps, times_us, technology: file.technology })
    }

    /// Removes the topologies, events and damaged files from before the oldest sweep. Returns the
    /// size of the rest.
    fn prune_others(&self, files: &[Facts]) -> Result<u64> {
        let oldest = files.first().map_or(0, |file| file.segment.first);
        let last_before = |numbers: Vec<u64>| numbers.into_iter().rfind(|number| *number <= oldest);
        let mut bytes = 0;
        for folder in Folder::ALL {
            let first_kept = match folder {
                Folder::Samples => Some(oldest),
                Folder::Topology => last_before(topology::numbers(&self.directory)?),
                Folder::Events => last_before(
                    crate::events::files(&self.directory)?.iter().map(|file| file.0).collect(),
                ),
            };
            for name in self.directory.names(folder)? {
                let path = self.directory.path(folder, &name);
                let is_old = directory::number_in(&name) < first_kept;
                let is_set_aside = directory::plain(&name) != name;
                let is_young = || {
                    let age = path.metadata().and_then(|metadata| metadata.modified()).ok();
                    let age = age.and_then(|time| time.elapsed().ok()).unwrap_or_default();
                    age < self.retention.detail.min(self.retention.age).0
                };
                if folder == Folder::Samples && !is_set_aside {
                    continue;
                } else if is_old && !(is_set_aside && is_young()) {
                    directory::remove(&path)?;
                } else {
                    bytes += path.metadata().map_or(0, |metadata| metadata.len());
                }
            }
        }
        Ok(bytes)
    }
}
