//! The one thread that talks to the fabric.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fabwatch_health::Tracker;
use fabwatch_model::{Selector, Source};
use fabwatch_monitor::{LivePolicy, Monitor, Options, RoundError, Watcher};

use crate::collector::Message;
use crate::view::Sweep;
use crate::{Attached, Config, Error, lock};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct Sweeper {
    pub(crate) config: Config,
    /// A reload changes it without a new discovery.
    pub(crate) policy: Arc<Mutex<Arc<LivePolicy>>>,
    /// It passes from each sweeper to the next, which a reload starts.
    pub(crate) tracker: Arc<Mutex<Tracker>>,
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
                Ok((source, monitor)) => {
                    self.is_patient = true;
                    wait = FIRST_WAIT;
                    self.sweep(&source, monitor)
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
    fn sweep(&self, source: &Source, monitor: Monitor) -> String {
        let mut tracker = lock(&self.tracker);
        let mut watcher = Watcher::new(monitor, &mut tracker);
        let policy = || {
            let live = Arc::clone(&lock(&self.policy));
            live.current()
        };
        let mut message = Message::Attached;
        while self.collector.send(message).is_ok() {
            message = match watcher.next_round(&mut tracker, policy) {
                Ok(round) => Message::Swept(Sweep::new(source.clone(), round).into()),
                Err(error @ RoundError::CutOff) => Message::Lost(error.to_string()),
                Err(error) => return error.to_string(),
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

/// Attaches to the fabric, and discovers it.
pub(crate) fn start(config: &Config, stop: Arc<AtomicBool>) -> Result<(Source, Monitor), String> {
    let Attached { source, driver, virtual_start, panel_labels } = config.fabric.attach(stop)?;
    let options =
        Options { virtual_start, panel_labels, skips_the_absent: true, ..config.sweeps.clone() };
    let monitor = Monitor::start(driver, options).map_err(|error| error.to_string())?;
    config.policy.fixed().validate(monitor.topology()).map_err(|error| error.to_string())?;
    for target in &config.sweeps.scope.skip {
        if let Err(error) = Selector::new(monitor.topology()).select(target) {
            log::warn!("cannot skip it yet: {error}");
        }
    }
    Ok((source, monitor))
}
