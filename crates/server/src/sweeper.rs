//! The one thread that talks to the fabric.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::Duration;

use fabwatch_model::{PortStatus, Snapshot};
use fabwatch_monitor::{Monitor, Options};

use crate::collector::Message;
use crate::view::Sweep;
use crate::{Attached, Config, Error};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Sweeper {
    pub(crate) config: Config,
    pub(crate) stop: Arc<AtomicBool>,
    pub(crate) collector: SyncSender<Message>,
    /// If not, a fabric that cannot be reached is an error rather than something to wait for.
    pub(crate) is_patient: bool,
}

impl Sweeper {
    /// Sweeps until it is stopped, and attaches again whenever the device fails.
    pub(crate) fn run(mut self) -> Result<(), Error> {
        let mut wait = FIRST_WAIT;
        loop {
            let why = match start(&self.config, Arc::clone(&self.stop)) {
                Ok(watch) => {
                    (self.is_patient, wait) = (true, FIRST_WAIT);
                    self.sweep(watch)
                }
                Err(why) => why,
            };
            if self.stop.load(Ordering::Relaxed) {
                return Ok(());
            } else if !self.is_patient {
                return Err(Error(why));
            }
            let why = why.lines().next().unwrap_or_default().to_owned();
            if self.collector.send(Message::Lost(why)).is_err() {
                return Ok(());
            }
            // Whoever sets `stop` unparks us.
            thread::park_timeout(wait);
            wait = (2 * wait).min(LONGEST_WAIT);
        }
    }

    /// Says why it could not go on.
    fn sweep(&self, mut watch: Watch) -> String {
        let mut message = Message::Attached;
        while self.collector.send(message).is_ok() {
            message = match watch.next() {
                Ok(sweep) if is_cut_off(&sweep.snapshot) => {
                    Message::Lost("the local port's link is down".to_owned())
                }
                Ok(sweep) => Message::Swept(sweep.into()),
                Err(why) => return why,
            };
        }
        String::new()
    }
}

pub(crate) struct Watch {
    source: fabwatch_formats::Source,
    monitor: Monitor,
}

pub(crate) fn start(config: &Config, stop: Arc<AtomicBool>) -> Result<Watch, String> {
    let Attached { source, driver, virtual_start } = config.fabric.attach(stop)?;
    let options = Options { virtual_start, ..config.sweeps.clone() };
    let monitor = Monitor::start(driver, options).map_err(|error| error.to_string())?;
    Ok(Watch { source, monitor })
}

impl Watch {
    pub(crate) fn next(&mut self) -> Result<Sweep, String> {
        let snapshot = self.monitor.next_snapshot().map_err(|error| error.to_string())?;
        let has_answer = || snapshot.readings.iter().any(|it| it.status == PortStatus::Ok);
        if let Some(error) = snapshot.stats.send_error.as_ref().filter(|_| !has_answer()) {
            return Err(format!("the local port sends nothing: {error}"));
        }
        let report = fabwatch_health::check(&snapshot);
        Ok(Sweep::new(self.source.clone(), snapshot, report))
    }
}

/// Such a sweep shows every link gone, which says nothing about any of them.
pub(crate) fn is_cut_off(snapshot: &Snapshot) -> bool {
    let topology = &snapshot.topology;
    topology.origin.is_some_and(|origin| topology.ports_of_agent(origin).next().is_none())
}
