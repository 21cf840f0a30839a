//! Ctrl-C: the first lets the requests in flight end, and the second does not wait.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use fabwatch_server::SIGNAL_ECHO;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use signal_hook::iterator::Signals;

#[derive(Debug, Clone)]
pub struct Interrupt {
    pub stop: Arc<AtomicBool>,
    is_fatal: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn install() -> io::Result<Self> {
        let interrupt = Self { stop: Arc::default(), is_fatal: Arc::default() };
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_default(signal, Arc::clone(&interrupt.is_fatal))?;
            flag::register(signal, Arc::clone(&interrupt.stop))?;
        }
        let is_fatal = Arc::clone(&interrupt.is_fatal);
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            if signals.forever().next().is_some() {
                thread::sleep(SIGNAL_ECHO);
                is_fatal.store(true, Ordering::SeqCst);
            }
        })?;
        Ok(interrupt)
    }

    /// Runs `wait`, during which nothing is in flight, so that the first Ctrl-C ends the program.
    pub fn while_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.is_fatal.store(true, Ordering::SeqCst);
        let result = wait();
        self.is_fatal.store(self.stop.load(Ordering::SeqCst), Ordering::SeqCst);
        result
    }
}
