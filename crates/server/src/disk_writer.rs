//! The one thread that writes to disk, so that a disk that hangs does not stop the metrics.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use fabwatch_history::{FabricIdentity, Writer};
use fabwatch_model::{
    Baseline, Event, Jobs, LastReadings, ServerStatus, Snapshot, Source, Topology,
};
use jiff::Timestamp;

use crate::state::{Findings, StateDir};
use crate::{Error, totals_file};

/// While the disk hangs, the newest of this many events wait in memory.
const MAX_WAITING_EVENTS: usize = 200_000;
/// The longest that a sweep, or the stop, is held back for the disk.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) sweep: Option<(Source, Snapshot)>,
    pub(crate) jobs: Option<Arc<Jobs>>,
    pub(crate) baseline: Option<Arc<Baseline>>,
    /// For the history, with the time from which it holds.
    pub(crate) status: Option<(Timestamp, ServerStatus)>,
    pub(crate) findings: Option<Findings>,
    /// The sweep is of a new monitor, whose first the history may have missed.
    pub(crate) begins_run: bool,
    /// Those that the next run goes on from, if this sweep is the last.
    pub(crate) readings: Option<LastReadings>,
}

#[derive(Debug)]
pub(crate) struct DiskWriter {
    batches: Sender<(Batch, Vec<Event>)>,
    results: Receiver<bool>,
    is_busy: bool,
    /// Those that no batch has taken yet.
    events: Vec<Event>,
    /// The fabric that the history is of, and the latest topology that it was given.
    identity: Option<FabricIdentity>,
    latest: Option<(Source, Arc<Topology>)>,
    /// Batches that failed, or found the disk still busy.
    pub(crate) failures: u64,
    pub(crate) is_failing: bool,
}

impl DiskWriter {
    pub(crate) fn start(mut state: StateDir, mut history: Option<Writer>) -> Result<Self, Error> {
        let identity = history.as_ref().map(Writer::identity).transpose();
        let identity = identity.map_err(|error| Error(error.to_string()))?;
        let (batches, inbox) = mpsc::channel::<(Batch, Vec<Event>)>();
        let (outbox, results) = mpsc::channel();
        thread::spawn(move || {
            for (batch, events) in inbox {
                let number = history.as_ref().map(Writer::next_number);
                let prepared =
                    batch.readings.as_ref().map(|it| totals_file::prepare(&state, it, number));
                let stored = history.as_mut().map_or(Ok(()), |it| store(it, &batch, &events));
                // One cause, such as a full disk, gets one message.
                let written = stored.and(save(&mut state, &batch, prepared));
                drop(batch);
                let written = written.inspect_err(|why| log::error!("{why}; the metrics go on"));
                let _ = outbox.send(written.is_ok());
            }
            if let Some(mut history) = history {
                history.finish();
                log_news(&mut history);
            }
            drop(outbox);
        });
        Ok(Self {
            batches,
            results,
            is_busy: false,
            events: Vec::new(),
            identity,
            latest: None,
            failures: 0,
            is_failing: false,
        })
    }

    /// Refuses a fabric other than the history's. Call it with each new monitor's first sweep, before
    /// anything is made of that.
    pub(crate) fn admit(&mut self, source: &Source, topology: &Topology) -> Result<(), Error> {
        let Some(identity) = &mut self.identity else { return Ok(()) };
        if let Some((source, topology)) = self.latest.take() {
            identity.update(&source, &topology);
        }
        identity.expect(source, topology).map_err(|error| Error(error.to_string()))
    }

    /// They go to the history with the next batch.
    pub(crate) fn add_events(&mut self, events: &[Event]) {
        let excess = self.events.len().saturating_sub(MAX_WAITING_EVENTS);
        if excess > 0 {
            log::error!("too many events wait for the disk, so the oldest are dropped");
            self.events.drain(..excess);
        }
        self.events.extend_from_slice(events);
    }

    /// Whether it can take a batch.
    pub(crate) fn is_ready(&mut self) -> bool {
        self.wait_for(Duration::ZERO)
    }

    pub(crate) fn submit(&mut self, batch: Batch) {
        self.is_busy = true;
        if let Some((source, snapshot)) = &batch.sweep {
            self.latest = Some((source.clone(), Arc::clone(&snapshot.topology)));
        }
        let _ = self.batches.send((batch, std::mem::take(&mut self.events)));
    }

    pub(crate) fn wait(&mut self) -> bool {
        self.wait_for(LONGEST_WAIT)
    }

    /// What the history has not merged by then, the next run will.
    pub(crate) fn close(self) {
        drop(self.batches);
        while self.results.recv_timeout(LONGEST_WAIT).is_ok() {}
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
            self.is_busy = result.is_err();
            self.is_failing = result != Ok(true);
            self.failures += u64::from(self.is_failing);
        }
        !self.is_busy
    }
}

fn store(history: &mut Writer, batch: &Batch, events: &[Event]) -> Result<(), String> {
    if batch.begins_run {
        history.begin_run();
    }
    if let Some((time, status)) = &batch.status {
        history.set_status(*time, status.clone());
    }
    let stored = match &batch.sweep {
        Some((source, snapshot)) => history.append(source, snapshot, events).and_then(|()| {
            batch.jobs.iter().try_for_each(|jobs| history.set_jobs(snapshot.time, jobs))
        }),
        None => history.append_events(events),
    };
    log_news(history);
    stored.map_err(|error| error.to_string())
}

fn log_news(history: &mut Writer) {
    for remark in history.take_remarks() {
        log::info!("{remark}");
    }
    for notice in history.take_notices() {
        log::warn!("{notice}");
    }
}

/// `prepared` is how the first half of saving the totals went.
fn save(
    state: &mut StateDir,
    batch: &Batch,
    prepared: Option<std::io::Result<()>>,
) -> Result<(), String> {
    if state.keep_lock().map_err(|error| error.to_string())? {
        // The failure makes the next batch bring all of the state.
        return Err(format!(
            "the state in {} was removed, and is saved anew",
            state.path.display()
        ));
    }
    let saved = batch.findings.iter().try_for_each(|findings| state.save_findings(findings));
    let saved = saved.and(batch.baseline.iter().try_for_each(|it| state.save_baseline(it)));
    let saved =
        saved.and(prepared.map_or(Ok(()), |it| it.and_then(|()| totals_file::commit(state))));
    saved.map_err(|error| format!("cannot save the state in {}: {error}", state.path.display()))
}
