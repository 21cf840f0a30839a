//! The thread that merges, rolls up and drops files. A kill at any point loses nothing: a new file
//! takes the place of its inputs by its name alone, and only then are they removed.

use std::io::ErrorKind;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::SystemTime;

use fabwatch_model::text::counted;
use rustc_hash::{FxHashMap, FxHashSet};

use super::clock::Stamp;
use super::schedule::{Content, FileInfo, Inventory, Task};
use crate::Retention;
use crate::directory::{self, Directory, Folder, Segment};
use crate::error::{Error, Result};
use crate::samples::{self, SampleFile};

/// A writer that is this many sweeps ahead of the merging waits for it.
const MAX_BACKLOG: usize = 128;
/// After a failure, nothing is written for this many sweeps.
const PAUSE_SWEEPS: u32 = 16;
/// A smaller file is verified whole when it is first seen; a larger one, when it is read.
const SMALL_BYTES: u64 = 1 << 20;
/// Past this many, messages may come again.
const MAX_REMEMBERED: usize = 1000;
const MAX_REMARKS: usize = 100_000;

#[derive(Debug)]
pub(super) struct Compactor {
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
    now: Option<Stamp>,
    has_news: bool,
    is_busy: bool,
    is_stopping: bool,
    backlog: usize,
    pause: u32,
    notices: Vec<String>,
    said: FxHashSet<String>,
    remarks: Vec<String>,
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

    fn remark(&self, remark: String) {
        let mut state = self.lock();
        // The server takes them after every sweep; a writer that never asks must not grow.
        if state.remarks.len() < MAX_REMARKS {
            state.remarks.push(remark);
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
            Error::Io { cause, .. } => self.notice(format!("cannot compact the history: {cause}")),
            _ => self.notice(error.to_string()),
        }
    }
}

impl Compactor {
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
    pub(super) fn wake(&self, now: Stamp) {
        self.shared.change(|state| {
            state.now = Some(now);
            state.has_news = true;
            state.backlog += 1;
            state.pause = state.pause.saturating_sub(1);
        });
        drop(self.shared.wait_while(|state| state.backlog > MAX_BACKLOG));
    }

    pub(super) fn settle(&self) {
        drop(self.shared.wait_while(|state| state.has_news || state.is_busy));
    }

    pub(super) fn notice(&self, notice: String) {
        self.shared.notice(notice);
    }

    pub(super) fn remark(&self, remark: String) {
        self.shared.remark(remark);
    }

    pub(super) fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().remarks)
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
            if let Err(error) = worker.step(|inventory| inventory.last_merge()) {
                self.report(&error);
            }
        }
    }

    fn stop(&mut self) -> Option<Worker> {
        self.shared.change(|state| state.is_stopping = true);
        self.thread.take()?.join().ok()
    }
}

impl Drop for Compactor {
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
    known: FxHashMap<Segment, (FileInfo, Option<SystemTime>)>,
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
            state.has_news = false;
            state.is_busy = true;
            drop(state);
            let has_more = self.step(|inventory| inventory.next_task()).unwrap_or_else(|error| {
                shared.report(&error);
                // What needs no room can still be done.
                std::mem::replace(&mut shared.lock().pause, PAUSE_SWEEPS) == 0
            });
            if !has_more {
                shared.change(|state| {
                    state.is_busy = false;
                    state.backlog = 0;
                });
            }
        }
    }

    /// Does one task. Returns whether there was one.
    fn step(&mut self, choose: impl Fn(&Inventory<'_>) -> Option<Task>) -> Result<bool> {
        let files = self.survey()?;
        let other_bytes = self.other_bytes()?;
        let is_loose = |file: &&FileInfo| file.segment.first == file.segment.last;
        let backlog = files.iter().rev().take_while(is_loose).count();
        self.shared.change(|state| state.backlog = state.backlog.min(backlog));
        let (now, can_write) = {
            let state = self.shared.lock();
            (state.now, state.pause == 0)
        };
        let inventory =
            Inventory { files: &files, other_bytes, retention: self.retention, now, can_write };
        let Retention { age, detail, size, .. } = self.retention;
        match choose(&inventory) {
            None => return Ok(false),
            Some(Task::Drop) => {
                self.drop_oldest(&files, &format!("they are older than {age} (--retain)"))?
            }
            Some(Task::DropEarly) => {
                self.shared.notice(format!(
                    "the history has filled its {size}, so data is dropped before it is {age} old; to keep more, raise --retain-size or --rollup"
                ));
                self.drop_oldest(
                    &files,
                    &format!("the history must stay within {size} (--retain-size)"),
                )?;
            }
            Some(Task::RollUp(index)) => {
                self.roll_up(
                    files[index],
                    &format!("they are older than {detail} (--retain-detail)"),
                )?;
            }
            Some(Task::RollUpEarly(index)) => {
                self.roll_up(
                    files[index],
                    &format!("the history must stay within {size} (--retain-size)"),
                )?;
            }
            Some(Task::Merge(range)) => {
                self.merge(&files[range.clone()], files[range.start].segment.is_rolled_up)?;
            }
        }
        Ok(true)
    }

    /// Returns false if the writer stopped first.
    fn merge(&self, inputs: &[FileInfo], rolls_up: bool) -> Result<bool> {
        let open = |input: &FileInfo| SampleFile::open(&self.directory, input.segment);
        let opened: Vec<SampleFile> = inputs.iter().map(open).collect::<Result<_>>()?;
        let period = rolls_up.then_some(self.retention.period.0);
        if !samples::merge(&self.directory, &opened, period, || !self.shared.lock().is_stopping)? {
            return Ok(false);
        }
        for input in inputs {
            directory::remove(&self.directory.path_of(input.segment))?;
        }
        Ok(true)
    }

    fn roll_up(&self, file: FileInfo, reason: &str) -> Result<()> {
        if self.merge(&[file], true)? {
            let [from, to] = file.segment.times();
            self.shared.remark(format!("rolled up the sweeps from {from} to {to}, since {reason}"));
        }
        Ok(())
    }

    /// `files` has a newer one. The other folders lose what is from before that.
    fn drop_oldest(&self, files: &[FileInfo], reason: &str) -> Result<()> {
        directory::remove(&self.directory.path_of(files[0].segment))?;
        let pruned = self.prune_before(files[1].segment.first);
        let [from, to] = files[0].segment.times();
        let others = match pruned {
            Ok(count @ 1..) => format!(", and {} of that time", counted(count, "other file")),
            _ => String::new(),
        };
        self.shared
            .remark(format!("dropped the sweeps from {from} to {to}{others}, since {reason}"));
        pruned.map(drop)
    }

    fn survey(&mut self) -> Result<Vec<FileInfo>> {
        let (current, replaced) = self.directory.segments()?;
        let (mut files, known) =
            (Vec::with_capacity(current.len()), std::mem::take(&mut self.known));
        for segment in current {
            if self.shared.lock().is_stopping {
                return Ok(Vec::new());
            }
            let Ok(metadata) = self.directory.path_of(segment).metadata() else { continue };
            let (bytes, modified) = (metadata.len(), metadata.modified().ok());
            let content = match known.get(&segment) {
                Some((file, then)) if (file.bytes, *then) == (bytes, modified) => file.content,
                old => self.look_into(segment, old.is_some() || bytes < SMALL_BYTES),
            };
            let file = FileInfo { segment, bytes, content };
            self.known.insert(segment, (file, modified));
            if content.is_some() || self.directory.path_of(segment).exists() {
                files.push(file);
            }
        }
        let is_covered = |old: &Segment| {
            files.iter().any(|new| new.content.is_some() && new.segment.covers(*old))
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
        let (first, last) = (*file.records.first()?, *file.records.last()?);
        let stamps = [
            Stamp { time_us: first.since().as_microsecond(), ..Stamp::of(first) },
            Stamp::of(last),
        ];
        let sweeps = file.records.len() as u64;
        Some(Content { rows: file.file.rows(), sweeps, stamps, technology: file.technology })
    }

    /// Removes the files that only sweeps before number `oldest` need, and counts them.
    fn prune_before(&self, oldest: u64) -> Result<usize> {
        let mut count = 0;
        for folder in Folder::ALL {
            let names = self.directory.names(folder)?;
            let numbers = names.iter().filter_map(|name| directory::number_in(name));
            let first_kept = match folder {
                Folder::Samples => Some(oldest),
                _ => numbers.filter(|number| *number <= oldest).max(),
            };
            for name in names.iter().filter(|name| directory::number_in(name) < first_kept) {
                directory::remove(&self.directory.path(folder, name))?;
                count += 1;
            }
        }
        Ok(count)
    }

    /// Of all but the readable files of sweeps.
    fn other_bytes(&self) -> Result<u64> {
        let mut bytes = 0;
        for folder in Folder::ALL {
            let counts = |name: &str| folder != Folder::Samples || directory::plain(name) != name;
            bytes += self.directory.bytes_of(folder, counts)?;
        }
        Ok(bytes)
    }
}
