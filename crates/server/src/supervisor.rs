//! Starts the threads, and answers signals.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::collector::{Collector, Message};
use crate::logging::{self, ALWAYS};
use crate::sweeper::Sweeper;
use crate::view::SharedState;
use crate::web::Web;
use crate::{Config, Error, lock};

/// `timeout` and service managers signal a process and its whole group, and `sim run` passes signals
/// on. A signal that comes this soon after the first is such a copy.
pub const SIGNAL_ECHO: Duration = Duration::from_millis(500);

enum Command {
    Reload,
    Stop,
    /// A thread has ended that was not told to.
    Failure,
}

/// Serves until SIGTERM or SIGINT. On SIGHUP, `reload` gives the settings anew.
pub fn run(mut config: Config, reload: impl Fn() -> Result<Config, String>) -> Result<(), Error> {
    let (supervisor, commands) = mpsc::channel();
    forward_signals(supervisor.clone())?;
    let shared = Arc::new(SharedState::default());
    let web = Web::bind(&config)?;
    let collector = Collector::new(config.clone(), web.instance(), Arc::clone(&shared))?;
    let tracker = Arc::new(Mutex::new(collector.tracker()));
    let handover = collector.handover.clone();
    let web = web.serve(&config, shared)?;

    // A sweep is handed over directly, so that none piles up.
    let (messages, inbox) = mpsc::sync_channel(0);
    let collecting = Task::start("collector", &supervisor, move |_| collector.run(&inbox))?;
    let policy = Arc::new(Mutex::new(Arc::clone(&config.policy)));
    let sweep = |config: &Config, is_patient| {
        let (config, collector) = (config.with_handover(&handover), messages.clone());
        let (policy, tracker) = (Arc::clone(&policy), Arc::clone(&tracker));
        Task::start("sweeper", &supervisor, move |stop| {
            Sweeper { config, policy, tracker, stop, collector, is_patient }.run()
        })
    };
    let mut sweeping = sweep(&config, config.waits_for_fabric)?;
    while let Ok(Command::Reload) = commands.recv() {
        let new = match reload() {
            Ok(new) => new,
            Err(why) => {
                log::error!(target: ALWAYS, detail = why.as_str(); "cannot reload, so the old settings stay");
                continue;
            }
        };
        logging::start(new.log);
        web.configure(&new);
        *lock(&policy) = Arc::clone(&new.policy);
        let kept = Config {
            listen: config.listen.clone(),
            storage: config.storage.clone(),
            ..new.clone()
        };
        let _ = messages.send(Message::Configure(kept.clone().into()));
        let sweeps =
            |config: &Config| (config.fabric.fingerprint(), format!("{:?}", config.sweeps));
        if sweeps(&new) != sweeps(&config) {
            sweeping.stop()?;
            sweeping = sweep(&new, true)?;
        }
        if (&new.listen, &new.storage) != (&config.listen, &config.storage) {
            log::warn!(target: ALWAYS, "the addresses, directories and retention stay as they are until a restart");
        }
        config = kept;
        log::info!(target: ALWAYS, "reloaded");
    }

    let swept = sweeping.stop();
    web.stop();
    collecting.expect_end();
    drop(messages);
    swept.and(collecting.stop()).inspect(|()| log::info!("stopped"))
}

/// A second SIGTERM or SIGINT does not wait.
fn forward_signals(supervisor: Sender<Command>) -> Result<(), Error> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])
        .map_err(|error| Error(format!("cannot handle signals: {error}")))?;
    let mut first_stop = None;
    thread::spawn(move || {
        for signal in signals.forever() {
            if signal != SIGHUP
                && first_stop.get_or_insert_with(Instant::now).elapsed() > SIGNAL_ECHO
            {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            let _ = supervisor.send(if signal == SIGHUP { Command::Reload } else { Command::Stop });
        }
    });
    Ok(())
}

/// A thread without which the server must not linger.
struct Task {
    name: &'static str,
    stop: Arc<AtomicBool>,
    thread: JoinHandle<Result<(), Error>>,
}

/// Tells the supervisor when its thread ends without having been told to.
struct ExitGuard(Arc<AtomicBool>, Sender<Command>);

impl Drop for ExitGuard {
    fn drop(&mut self) {
        if !self.0.load(Ordering::SeqCst) {
            let _ = self.1.send(Command::Failure);
        }
    }
}

impl Task {
    fn start(
        name: &'static str,
        supervisor: &Sender<Command>,
        work: impl FnOnce(Arc<AtomicBool>) -> Result<(), Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let stop = Arc::<AtomicBool>::default();
        let guard = ExitGuard(Arc::clone(&stop), supervisor.clone());
        let spawned = thread::Builder::new().name(name.to_owned()).spawn(move || {
            let guard = guard;
            work(Arc::clone(&guard.0))
        });
        let thread = spawned.map_err(|error| Error(format!("cannot start the {name}: {error}")))?;
        Ok(Self { name, stop, thread })
    }

    fn expect_end(&self) {
        self.stop.store(true, Ordering::SeqCst);
        self.thread.thread().unpark();
    }

    fn stop(self) -> Result<(), Error> {
        self.expect_end();
        let failure = |_| Error(format!("the {} failed, which is a fault in fabwatch", self.name));
        self.thread.join().map_err(failure)?
    }
}
