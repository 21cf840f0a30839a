//! The one thread that talks to the fabric.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fabwatch_model::{PortStatus, Questions, Selector, Snapshot};
use fabwatch_monitor::{Monitor, Options};

use crate::collector::Message;
use crate::view::{Documents, Sweep};
use crate::{Attached, Config, Error, Rules, lock};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Sweeper {
    pub(crate) config: Config,
    /// A reload changes them without a new discovery.
    pub(crate) rules: Arc<Mutex<Arc<Rules>>>,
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
            if self.collector.send(Message::Lost(one_line(&why))).is_err() {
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
            let rules = Arc::clone(&lock(&self.rules));
            message = match watch.next(rules) {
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

/// The first line, with the indented ones that say why each port is unfit.
fn one_line(message: &str) -> String {
    let mut lines = message.lines();
    let first = lines.next().into_iter();
    let ports = lines.take_while(|line| line.starts_with(' ')).map(str::trim);
    Vec::from_iter(first.chain(ports)).join(" ")
}

pub(crate) struct Watch {
    source: fabwatch_formats::Source,
    monitor: Monitor,
    /// What the last report left open.
    questions: Questions,
}

pub(crate) fn start(config: &Config, stop: Arc<AtomicBool>) -> Result<Watch, String> {
    let Attached { source, driver, virtual_start } = config.fabric.attach(stop)?;
    let options = Options { virtual_start, skips_the_absent: true, ..config.sweeps.clone() };
    let monitor = Monitor::start(driver, options).map_err(|error| error.to_string())?;
    for target in &config.sweeps.scope.skip {
        if let Err(error) = Selector::new(monitor.topology()).select(target) {
            log::warn!("cannot skip it yet: {error}");
        }
    }
    Ok(Watch { source, monitor, questions: Questions::default() })
}

impl Watch {
    pub(crate) fn next(&mut self, rules: Arc<Rules>) -> Result<Sweep, String> {
        // After the hand-over, so that a finding does not wait for its cable's serial number.
        self.monitor.inspect(&self.questions).map_err(|error| error.to_string())?;
        let snapshot = self.monitor.next_snapshot().map_err(|error| error.to_string())?;
        let has_answer = || snapshot.readings.iter().any(|it| it.status == PortStatus::Ok);
        if let Some(error) = snapshot.stats.send_error.as_ref().filter(|_| !has_answer()) {
            return Err(format!("the local port sends nothing: {error}"));
        }
        let inspection = self.monitor.inspection().clone();
        let mut report = rules.judge(&snapshot, &inspection);
        let jobs = rules.jobs.as_ref().and_then(|it| it.name_in(&mut report, &snapshot.topology));
        self.questions = fabwatch_health::questions(&snapshot.topology, &report);
        let (source, documents) = (self.source.clone(), Documents::default());
        Ok(Sweep { source, snapshot, report, rules, inspection, jobs, documents })
    }
}

/// Such a sweep shows every link gone, which says nothing about any of them.
pub(crate) fn is_cut_off(snapshot: &Snapshot) -> bool {
    let topology = &snapshot.topology;
    topology.origin.is_some_and(|origin| topology.ports_of_agent(origin).next().is_none())
}
