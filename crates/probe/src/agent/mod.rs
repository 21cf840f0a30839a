//! The program on each host. It serves one controller at a time, and only while that is heard from.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::time::{Duration, Instant};

use fabwatch_model::Span;
use via::{Config, ErrorKind, Listener, Nic, Request, SharedKey, Side};

use crate::control::{self, ControlConnection, Order, Reply, Welcome};
use crate::{Error, Load, Transport, VerbsPath, adapters, exchange, rdma};

pub const DEFAULT_PORT: u16 = 7642;
/// How often a wait looks whether it should end.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A new controller waits this long for the last one's session to end.
const HANDOVER: Duration = Duration::from_secs(1);
/// Enough for the heartbeats of a minute.
const UNREAD_ORDERS: usize = 32;

#[derive(Debug, Clone)]
pub struct AgentOptions {
    pub listen: SocketAddr,
    pub key: Option<SharedKey>,
    pub max_duration: Duration,
    /// For buffers, in bytes.
    pub max_memory: usize,
    /// A controller that is silent for this long has vanished.
    pub max_silence: Duration,
}

impl Default for AgentOptions {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
            key: None,
            max_duration: Duration::from_secs(10),
            max_memory: 256 << 20,
            max_silence: 5 * control::HEARTBEAT,
        }
    }
}

impl AgentOptions {
    pub(crate) fn is_on_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    pub(crate) fn config(&self) -> Config {
        let mut config = Config::default();
        config.listen = self.listen.ip();
        config.port = self.listen.port();
        config.transport = Some(via::Transport::Tcp);
        config.key = self.key.clone();
        config
    }

    fn allow(&self, load: &Load) -> Result<(), String> {
        load.check()?;
        if load.duration > self.max_duration {
            let most = Span(self.max_duration);
            return Err(format!(
                "its agent sends for at most {most}; lower --duration, or raise the agent's --max-duration"
            ));
        }
        if load.memory() > self.max_memory {
            let (needed, most) = (load.memory().div_ceil(1 << 20), self.max_memory >> 20);
            return Err(format!(
                "the buffers need {needed} MiB and its agent allows {most}; lower --size, or raise the agent's --max-memory"
            ));
        }
        Ok(())
    }
}

#[derive(Debug)]
pub struct Agent {
    options: AgentOptions,
    nic: Nic,
    listener: Listener,
}

impl Agent {
    pub fn start(options: AgentOptions) -> Result<Self, Error> {
        if options.key.is_none() && !options.is_on_loopback() {
            return Err(Error::Setup(format!(
                "an agent on {} needs a key; make one with `fabwatch probe key`, and give every host a copy",
                options.listen
            )));
        }
        let nic = Nic::open(options.config())?;
        let listener = nic.listen(control::DISCRIMINATOR).map_err(|error| {
            Error::Setup(format!(
                "cannot start an agent on {}, where one may be running: {error}",
                options.listen
            ))
        })?;
        Ok(Self { options, nic, listener })
    }

    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.options.listen.ip(), self.nic.address().port())
    }

    /// Serves controllers until `stop` is set, and tells `log` of each.
    pub fn serve(&self, stop: &AtomicBool, log: &(dyn Fn(String) + Sync)) -> Result<(), Error> {
        thread::scope(|scope| {
            let mut current: Option<ScopedJoinHandle<'_, ()>> = None;
            while let Some(request) = self.next_request(stop, None)? {
                let is_busy = || current.as_ref().is_some_and(|session| !session.is_finished());
                let (caller, start) = (request.address().host().ip(), Instant::now());
                while is_busy() && start.elapsed() < HANDOVER {
                    thread::sleep(Duration::from_millis(5));
                }
                if is_busy() {
                    log(format!("refused a probe from {caller}, since another is under way"));
                    request.reject();
                    continue;
                }
                current = Some(scope.spawn(move || {
                    log(format!("a probe from {caller} begins"));
                    log(format!("the probe from {caller} ends: {}", self.attend(request, stop)));
                }));
            }
            Ok(())
        })
    }

    /// Serves the first controller, and says whether one came within `patience`.
    pub fn serve_one(&self, stop: &AtomicBool, patience: Duration) -> Result<bool, Error> {
        let request = self.next_request(stop, Some(Instant::now() + patience))?;
        Ok(request.map(|request| self.attend(request, stop)).is_some())
    }

    /// Serves on a thread of its own.
    pub fn spawn(self) -> BackgroundAgent {
        let (address, stop) = (self.address(), Arc::new(AtomicBool::new(false)));
        let own_stop = Arc::clone(&stop);
        // If it fails, its controller finds it unreachable.
        let thread = thread::spawn(move || drop(self.serve(&own_stop, &drop)));
        BackgroundAgent { address, stop, thread: Some(thread) }
    }

    fn next_request(
        &self,
        stop: &AtomicBool,
        deadline: Option<Instant>,
    ) -> Result<Option<Request>, Error> {
        while !stop.load(Ordering::Relaxed) && deadline.is_none_or(|end| Instant::now() < end) {
            match self.listener.wait(Some(POLL_INTERVAL)) {
                Err(error) if error.kind() == ErrorKind::Timeout => {}
                request => return Ok(Some(request?)),
            }
        }
        Ok(None)
    }

    /// Says why the session ended.
    fn attend(&self, request: Request, stop: &AtomicBool) -> String {
        let accept = || -> via::Result<ControlConnection> {
            let line = ControlConnection::new(&self.nic.tag()?, UNREAD_ORDERS, None)?;
            line.vi.accept(request)?;
            Ok(line)
        };
        let controller = match accept() {
            Ok(line) => Controller {
                line,
                stop,
                heard: Instant::now(),
                max_silence: self.options.max_silence,
            },
            Err(error) => return error.to_string(),
        };
        let mut session =
            Session { agent: self, controller, load: Load::default(), nics: Vec::new() };
        loop {
            if let Err(reason) = session.obey() {
                return reason;
            }
        }
    }
}

/// An agent inside this process, which stops when this is dropped.
#[derive(Debug)]
pub struct BackgroundAgent {
    pub address: SocketAddr,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for BackgroundAgent {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        // A panic has been printed already.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Controller<'a> {
    line: ControlConnection,
    stop: &'a AtomicBool,
    heard: Instant,
    max_silence: Duration,
}

impl Controller<'_> {
    /// An order, if one comes within `patience`. The error says why there will be no more.
    fn listen(&mut self, patience: Duration) -> Result<Option<Order>, String> {
        if self.stop.load(Ordering::Relaxed) {
            return Err("the agent was stopped".to_owned());
        }
        match self.line.vi.wait(Side::Receive, Some(patience)) {
            Ok(received) if received.result.is_err() => Err("its controller has left".to_owned()),
            Ok(received) => {
                self.heard = Instant::now();
                let order = self.line.read(received)?;
                Ok(Some(order).filter(|order| !matches!(order, Order::Heartbeat)))
            }
            Err(error) if error.kind() != ErrorKind::Timeout => Err(error.to_string()),
            Err(_) if self.heard.elapsed() < self.max_silence => Ok(None),
            Err(_) => Err(format!("its controller was silent for {}", Span(self.max_silence))),
        }
    }
}

struct Session<'a> {
    agent: &'a Agent,
    controller: Controller<'a>,
    load: Load,
    nics: Vec<Nic>,
}

impl Session<'_> {
    fn obey(&mut self) -> Result<(), String> {
        let reply = match self.controller.listen(POLL_INTERVAL)? {
            None | Some(Order::Heartbeat) => return Ok(()),
            Some(Order::Hello { version }) => self.greet(version),
            Some(Order::Open { transport, adapters, path, load }) => {
                self.open(transport, &adapters, path, load)
            }
            Some(Order::Test { adapter, token, call }) => {
                let mut controller_error = None;
                let reply = self.test(adapter, token, call, &mut controller_error);
                controller_error.map_or(Ok(reply), Err)?
            }
        };
        self.controller
            .line
            .send(&reply.unwrap_or_else(Reply::Failed))
            .map_err(|error| error.to_string())
    }

    fn greet(&self, version: u32) -> Result<Reply, String> {
        if version != control::VERSION {
            return Err("its agent is of another release; run one release of fabwatch everywhere"
                .to_owned());
        }
        Ok(Reply::Welcome(Welcome {
            host_name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            address: Some(self.agent.nic.address().ip()),
            rdma_ports: rdma::ports().into_iter().take(adapters::MAX_ADAPTERS).collect(),
            takes_path: true,
        }))
    }

    fn open(
        &mut self,
        transport: Transport,
        wanted: &[String],
        path: VerbsPath,
        load: Load,
    ) -> Result<Reply, String> {
        self.nics.clear();
        self.agent.options.allow(&load)?;
        let (adapters, nics) = adapters::open(&self.agent.options, transport, wanted, path, &load)?
            .into_iter()
            .unzip();
        self.load = load;
        self.nics = nics;
        Ok(Reply::Opened(adapters))
    }

    fn test(
        &mut self,
        adapter: usize,
        token: u64,
        call: Option<SocketAddr>,
        controller_error: &mut Option<String>,
    ) -> Result<Reply, String> {
        let nic = self.nics.get(adapter).ok_or("it has no such adapter open")?;
        // Any user of this host can direct an agent that has no key.
        if self.agent.options.key.is_none()
            && call.is_some_and(|peer| !peer.ip().to_canonical().is_loopback())
        {
            return Err("its agent has no key, and so calls nobody beyond loopback".to_owned());
        }
        let mut is_wanted = || {
            *controller_error = match self.controller.listen(Duration::ZERO) {
                Ok(None) => None,
                Ok(Some(_)) => Some("its controller gave an order out of turn".to_owned()),
                Err(reason) => Some(reason),
            };
            controller_error.is_none()
        };
        let observed = exchange::run(nic, &self.load, token, call, &mut is_wanted);
        observed.map(Reply::Tested).map_err(|broken| broken.to_string())
    }
}

#[cfg(test)]
mod tests;
