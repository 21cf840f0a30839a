//! The one thread that writes to disk, so that a disk that hangs does not stop the metrics.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use fabwatch_export::metrics::SavedTotal;
use fabwatch_formats::Source;
use fabwatch_history::Writer;
use fabwatch_model::{Event, Snapshot};

use crate::state::{Findings, StateDir};

/// The longest that a sweep, or the stop, is held back for the disk.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Job {
    pub(crate) sweep: Option<(Source, Snapshot)>,
    pub(crate) events: Vec<Event>,
    pub(crate) findings: Option<Findings>,
    pub(crate) totals: Option<Vec<SavedTotal>>,
}

#[derive(Debug)]
pub(crate) struct Keeper {
    jobs: Sender<Job>,
    results: Receiver<bool>,
    is_busy: bool,
    /// Jobs that failed, or found the disk still busy.
    pub(crate) failures: u64,
    pub(crate) is_failing: bool,
}

impl Keeper {
    pub(crate) fn start(state: StateDir, mut history: Option<Writer>) -> Self {
        let (jobs, inbox) = mpsc::channel::<Job>();
        let (outbox, results) = mpsc::channel();
        thread::spawn(move || {
            for job in inbox {
                let stored = history.as_mut().map_or(Ok(()), |history| store(history, &job));
                // One cause, such as a full disk, gets one message.
                let kept = stored.and(save(&state, &job));
                drop(job);
                let kept = kept.inspect_err(|why| log::error!("{why}; the metrics go on"));
                let _ = outbox.send(kept.is_ok());
            }
            history.into_iter().flat_map(Writer::close).for_each(|notice| log::warn!("{notice}"));
            drop(outbox);
        });
        Self { jobs, results, is_busy: false, failures: 0, is_failing: false }
    }

    /// Whether it can take a job.
    pub(crate) fn is_ready(&mut self) -> bool {
        self.wait_for(Duration::ZERO)
    }

    pub(crate) fn submit(&mut self, job: Job) {
        self.is_busy = true;
        let _ = self.jobs.send(job);
    }

    pub(crate) fn wait(&mut self) -> bool {
        self.wait_for(PATIENCE)
    }

    /// What the history has not merged by then, the next run will.
    pub(crate) fn close(self) {
        drop(self.jobs);
        while self.results.recv_timeout(PATIENCE).is_ok() {}
    }

    fn wait_for(&mut self, time: Duration) -> bool {
        if self.is_busy {
            let result = self.results.recv_timeout(time);
            match result {
                Err(RecvTimeoutError::Timeout) => {
                    log::error!(
                        "the disk does not keep up, so sweeps are not stored; the metrics go on"
                    );
                }
                Err(RecvTimeoutError::Disconnected) => {
                    log::error!("storing has failed, which is a fault in fabwatch; restart it");
                }
                Ok(true) if self.is_failing => log::info!("the disk takes writes again"),
                Ok(_) => {}
            }
            (self.is_busy, self.is_failing) = (result.is_err(), result != Ok(true));
            self.failures += u64::from(self.is_failing);
        }
        !self.is_busy
    }
}

fn store(history: &mut Writer, job: &Job) -> Result<(), String> {
    let stored = match &job.sweep {
        Some((source, snapshot)) => history.append(source, snapshot, &job.events),
        None => history.append_events(&job.events),
    };
    history.take_notices().into_iter().for_each(|notice| log::warn!("{notice}"));
    stored.map_err(|error| error.to_string())
}

fn save(state: &StateDir, job: &Job) -> Result<(), String> {
    let saved = job.findings.iter().try_for_each(|findings| state.save(findings));
    let saved = saved.and_then(|()| job.totals.iter().try_for_each(|totals| state.save(totals)));
    saved.map_err(|error| format!("cannot save the state in {}: {error}", state.path.display()))
}
