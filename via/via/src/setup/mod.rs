//! Making connections, and the threads of a NIC handle.
//!
//! As on a real VI adapter, a host has one address and a discriminator picks the program. So a
//! listener is an abstract Unix socket named after its route, and all of a user's processes share
//! the TCP port: whichever accepts a connection passes it on to the socket that its hello names.

mod channel;
mod dial;
mod handshake;
mod listen;
mod rdma;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};

use self::channel::Channel;
pub(crate) use self::channel::{WaitLimit, deadline_after};
pub(crate) use self::handshake::Offer;
use self::handshake::Route;
pub use self::listen::{Listener, Request};
use crate::device::Job;
use crate::link::AnyLink;
use crate::link::tcp::TcpLink;
use crate::link::verbs::Adapter;
use crate::lock::hold;
use crate::poller::Event;
use crate::{Config, Error, Result, address};

/// The parts of a NIC handle that are used without its lock.
#[derive(Debug)]
pub(crate) struct Services {
    pub config: Config,
    pub address: SocketAddr,
    /// Present if its transport is verbs.
    pub adapter: Option<Arc<Adapter>>,
    /// Names this handle in packets.
    pub number: u32,
    pub process: u32,
    /// Set when the handle closes.
    stop: Arc<Event>,
    stopped: AtomicBool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// `None` ends the callback thread.
    jobs: mpsc::Sender<Option<Job>>,
    tcp_port_is_open: Mutex<bool>,
    listeners: Mutex<HashMap<Route, Weak<Listener>>>,
}

impl Services {
    pub fn start(config: Config) -> Result<Arc<Self>> {
        config.check()?;
        let adapter =
            config.uses_verbs().then(|| Adapter::open(&config).map(Arc::new)).transpose()?;
        // A free port can only be found by taking it.
        let tcp_port = (config.port == 0).then(|| listen::bind_tcp_port(&config)).transpose()?;
        let port = tcp_port.as_ref().map_or(config.port, |tcp_port| tcp_port.1);
        let listen = config.listen.to_canonical();
        let ip = if listen.is_unspecified() { address::advertised(listen) } else { listen };
        let (jobs, queue) = mpsc::channel();
        let services = Arc::new(Self {
            config,
            address: SocketAddr::new(ip, port),
            adapter,
            number: getrandom::u32().map_err(|cause| Error::system("get random bytes", cause))?,
            process: std::process::id(),
            stop: new_event()?,
            stopped: AtomicBool::new(false),
            threads: Mutex::default(),
            jobs,
            tcp_port_is_open: Mutex::new(tcp_port.is_some()),
            listeners: Mutex::default(),
        });
        let own = services.clone();
        services.spawn("via-callbacks", move || {
            for job in queue.iter().map_while(|job| job) {
                // The panic has been printed, and the other handlers are not to blame.
                let run = || if own.stopped.load(SeqCst) { drop(job) } else { job() };
                let _ = catch_unwind(AssertUnwindSafe(run));
            }
        })?;
        if let Some((tcp_port, _)) = tcp_port {
            services.serve_tcp_port(tcp_port).inspect_err(|_| services.stop())?;
        }
        Ok(services)
    }

    /// Has the callback thread run a job.
    pub fn run_later(&self, job: Job) {
        if let Err(unsent) = self.jobs.send(Some(job)) {
            // Dropping it could call into the provider, whose lock the caller may hold.
            std::mem::forget(unsent);
        }
    }

    /// Starts a thread that `stop` waits for.
    pub fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut threads = hold(&self.threads);
        if self.stopped.load(SeqCst) {
            return Err(Error::stale());
        }
        for finished in threads.extract_if(.., |thread| thread.is_finished()) {
            let _ = finished.join();
        }
        let thread = without_signals(|| thread::Builder::new().name(name.into()).spawn(work));
        threads.push(thread.map_err(|cause| Error::system("start a thread", cause))?);
        Ok(())
    }

    /// Ends every thread and every wait for a connection.
    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        self.stop.set();
        let _ = self.jobs.send(None);
        let threads = std::mem::take(&mut *hold(&self.threads));
        // A handler may close its own NIC, and cannot wait for itself.
        for other in threads.into_iter().filter(|thread| !is_current(thread)) {
            let _ = other.join();
        }
    }

    /// The link that a handshake over TCP ends in.
    fn link_beyond(&self, channel: Channel) -> Result<AnyLink> {
        match &self.adapter {
            Some(adapter) => rdma::join(channel, adapter, self.config.peer_timeout),
            None => Ok(AnyLink::Other(Box::new(TcpLink::new(channel.socket)))),
        }
    }

    pub fn wait_limit(
        &self,
        deadline: Option<std::time::Instant>,
        cancel: &Arc<Event>,
    ) -> WaitLimit {
        WaitLimit { deadline, cancels: vec![self.stop.clone(), cancel.clone()] }
    }
}

pub(crate) fn new_event() -> Result<Arc<Event>> {
    Event::new().map(Arc::new).map_err(|cause| Error::system("make an event descriptor", cause))
}

#[allow(unsafe_code)]
fn is_current(thread: &JoinHandle<()>) -> bool {
    use std::os::unix::thread::JoinHandleExt;
    // SAFETY: the call has no preconditions. `thread::current` would allocate on a C thread.
    thread.as_pthread_t() == unsafe { libc::pthread_self() }
}

/// A new thread inherits the mask, so the program's signals never land on the provider's threads.
#[allow(unsafe_code)]
fn without_signals<T>(spawn: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    // SAFETY: both sets are initialised before they are read, and the old mask is put back.
    unsafe {
        let (mut all, mut old) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&raw mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut old);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const old, std::ptr::null_mut());
        spawned
    }
}
