//! The loop that drives an engine over a transport, for any number of threads.

mod handlers;
mod session;

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use fabwatch_wire::Lid;
use slab::Slab;

pub use self::handlers::Context;
use self::handlers::Handlers;
pub use self::session::Session;
use crate::{
    Binding, Completion, Config, Engine, Error, Event, Received, Stats, Transport, Windows,
};

/// The longest single wait. Nothing can interrupt a wait on every transport, so this bounds how
/// late the waiting thread learns of a timer that another thread set.
const WAIT_SLICE: Duration = Duration::from_millis(20);
/// The most datagrams read in a row, so that a flood cannot starve the timers.
const RECEIVE_BURST: usize = 1024;

/// One local port: an [`Engine`] driven over a [`Transport`].
///
/// It has no thread of its own. Work is done inside the blocking calls ([`Port::batch`],
/// [`Session::wait`], [`Port::run_until`]), which any number of threads may make at once; they
/// share the windows.
pub struct Port {
    transport: Box<dyn Transport>,
    state: Mutex<State>,
    /// Wakes the threads that wait while another is in the transport.
    turn: Condvar,
}

struct State {
    engine: Engine<Owner>,
    mailboxes: Slab<VecDeque<Completion>>,
    handlers: Handlers,
    inbox: Vec<u8>,
    /// A thread is in `Transport::wait`, and no other may receive.
    has_waiter: bool,
    followers: usize,
    broken: Option<Arc<io::Error>>,
}

/// Whose request it is: a session's, or with no mailbox a handler's.
#[derive(Debug, Clone, Copy)]
struct Owner {
    mailbox: Option<usize>,
    token: u64,
}

impl Port {
    /// A port with nothing bound.
    pub fn new(transport: impl Transport + 'static, config: Config) -> Self {
        let state = State {
            engine: Engine::new(config),
            mailboxes: Slab::new(),
            handlers: Handlers::default(),
            inbox: Vec::new(),
            has_waiter: false,
            followers: 0,
            broken: None,
        };
        Self { transport: Box::new(transport), state: Mutex::new(state), turn: Condvar::new() }
    }

    /// Allows MADs of a class and version. Binding them twice is an error, and so is a vendor's
    /// class without [its OUI](Binding::with_oui).
    pub fn bind(&self, binding: Binding) -> Result<(), Error> {
        let mut state = self.lock();
        state.engine.check_bindable(&binding)?;
        self.transport.bind(&binding).map_err(|error| Error::Transport(Arc::new(error)))?;
        state.engine.bind(binding)
    }

    /// Serves handlers, or just lets time pass, until `deadline` by [`Self::now`].
    pub fn run_until(&self, deadline: Instant) -> Result<(), Error> {
        self.drive(Some(deadline), |state| state.broken.is_some().then_some(()));
        self.check()
    }

    /// Waits until nothing is in flight, not even a copy of a request that has ended.
    pub fn drain(&self) {
        self.drive(None, |state| state.engine.is_idle().then_some(()));
    }

    /// An error once the transport has stopped working, as when the adapter was removed.
    pub fn check(&self) -> Result<(), Error> {
        self.lock().broken.clone().map_or(Ok(()), |error| Err(Error::Transport(error)))
    }

    /// The transport's time, in which deadlines and [`Completion`]s are given.
    pub fn now(&self) -> Instant {
        self.transport.now()
    }

    /// The settings in force.
    pub fn config(&self) -> Config {
        self.lock().engine.config().clone()
    }

    /// See [`Engine::set_windows`].
    pub fn set_windows(&self, windows: Windows) {
        self.lock().engine.set_windows(windows);
    }

    /// See [`Engine::forget`].
    pub fn forget(&self, lid: Lid) {
        self.lock().engine.forget(lid);
    }

    /// Counts since the port was made.
    pub fn stats(&self) -> Stats {
        self.lock().engine.stats()
    }

    /// A handler's panic leaves the engine whole, so the other threads go on.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Works until `ready` gives something, or until `deadline`.
    fn drive<R>(
        &self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut State) -> Option<R>,
    ) -> Option<R> {
        let mut state = self.lock();
        let mut has_received = false;
        loop {
            state.flush(&*self.transport);
            if let Some(result) = ready(&mut state) {
                return Some(result);
            }
            if !has_received && !state.has_waiter {
                state.receive(&*self.transport);
                has_received = true;
                continue;
            }
            has_received = false;
            let now = self.now();
            if deadline.is_some_and(|deadline| deadline <= now) {
                return None;
            }
            state =
                if state.has_waiter { self.follow(state) } else { self.wait(state, now, deadline) };
        }
    }

    fn follow<'a>(&self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        state.followers += 1;
        (state, _) =
            self.turn.wait_timeout(state, WAIT_SLICE).unwrap_or_else(PoisonError::into_inner);
        state.followers -= 1;
        state
    }

    fn wait<'a>(
        &'a self,
        mut state: MutexGuard<'a, State>,
        now: Instant,
        deadline: Option<Instant>,
    ) -> MutexGuard<'a, State> {
        let wake_at = state.engine.earliest_timeout().into_iter().chain(deadline).min();
        let mut timeout =
            wake_at.map_or(WAIT_SLICE, |at| at.saturating_duration_since(now).min(WAIT_SLICE));
        let pause = state.engine.affordable_pause().min(timeout);
        state.has_waiter = true;
        drop(state);
        if !pause.is_zero() {
            self.transport.pause(pause);
            // By the transport's clock, which a pause need not move.
            timeout = timeout.saturating_sub(self.now().saturating_duration_since(now));
        }
        let waited = self.transport.wait(timeout);
        let mut state = self.lock();
        state.has_waiter = false;
        if state.followers > 0 {
            self.turn.notify_all();
        }
        if let Err(error) = waited {
            state.broken.get_or_insert(Arc::new(error));
        }
        state
    }
}

impl State {
    /// Sends what the windows allow, and delivers what has ended.
    fn flush(&mut self, transport: &dyn Transport) {
        loop {
            if let Some(error) = &self.broken {
                self.engine.abandon(transport.now(), error);
            }
            while self.engine.has_queued() && transport.can_send() {
                let now = transport.now();
                let Some(transmit) = self.engine.poll_transmit(now) else { break };
                if let Err(error) = transport.send(&transmit.to, transmit.mad, transmit.timeout) {
                    let id = transmit.id;
                    self.engine.handle_send_error(now, id, error);
                }
            }
            // A handler may have queued more.
            if !(self.engine.has_events() && self.deliver()) {
                return;
            }
        }
    }

    /// Says whether a handler ran.
    fn deliver(&mut self) -> bool {
        let mut handled = false;
        while let Some(event) = self.engine.poll_event() {
            let event = match event {
                Event::Incoming(incoming) => Event::Incoming(incoming),
                Event::Completed(completion) => {
                    let Owner { mailbox, token } = completion.token;
                    if let Some(mailbox) = mailbox {
                        self.mailboxes[mailbox].push_back(completion.with_token(token));
                        continue;
                    }
                    Event::Completed(completion.with_token(token))
                }
            };
            handled |= self.handlers.dispatch(&mut self.engine, event);
        }
        handled
    }

    fn receive(&mut self, transport: &dyn Transport) {
        for _ in 0..RECEIVE_BURST {
            match transport.receive(&mut self.inbox) {
                Ok(Some(Received::From(from))) => {
                    self.engine.handle_datagram(transport.now(), from, &self.inbox)
                }
                Ok(Some(Received::Lost)) => self.engine.handle_lost(&self.inbox),
                Ok(None) => break,
                Err(error) => {
                    self.broken.get_or_insert(Arc::new(error));
                    break;
                }
            }
        }
        self.engine.handle_timeout(transport.now());
    }
}

impl fmt::Debug for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Port").finish_non_exhaustive()
    }
}
