//! The one thread that writes to disk, so that a disk that hangs does not stop the metrics.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use fabwatch_export::metrics::SavedTotal;

use crate::state::{Findings, StateDir};

/// The longest that a sweep is held back for the disk.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Job {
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
    pub(crate) fn start(state: StateDir) -> Self {
        let (jobs, inbox) = mpsc::channel::<Job>();
        let (outbox, results) = mpsc::channel();
        thread::spawn(move || {
            for job in inbox {
                let _ = outbox.send(keep(&state, &job));
            }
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

    fn wait_for(&mut self, time: Duration) -> bool {
        if self.is_busy {
            let result = self.results.recv_timeout(time).ok();
            self.is_busy = result.is_none();
            if self.is_busy {
                log::error!(
                    "the disk does not keep up, so sweeps are not stored; the metrics go on"
                );
            } else if self.is_failing && result == Some(true) {
                log::info!("the disk takes writes again");
            }
            self.is_failing = result != Some(true);
            self.failures += u64::from(self.is_failing);
        }
        !self.is_busy
    }
}

fn keep(state: &StateDir, job: &Job) -> bool {
    let saved = job.findings.iter().try_for_each(|findings| state.save(findings));
    let saved = saved.and_then(|()| job.totals.iter().try_for_each(|totals| state.save(totals)));
    saved
        .inspect_err(|error| log::error!("cannot save the state: {error}; the metrics go on"))
        .is_ok()
}
