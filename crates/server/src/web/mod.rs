//! The web server: its listeners, its threads, and what every request can reach.

mod api;
mod auth;
mod connection;
mod history;
mod response;
mod routes;
mod security;
mod tls;
mod views;

use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use axum::Router;
use rustix::process::{getpriority_process, setpriority_process};
use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;

pub use self::security::Security;
use crate::view::SharedState;
use crate::{Config, Error, Listen, RoutePrefix, lock};

/// How much nicer the threads that answer are than those that sweep: a third of the weight.
const NICER: i32 = 5;

/// What every connection can reach.
struct WebState {
    router: Router,
    settings: Mutex<Settings>,
    verifier: auth::Verifier,
    /// One for each connection that may still be accepted.
    places: Arc<Semaphore>,
}

#[derive(Clone)]
struct Settings {
    security: Arc<Security>,
    allowed_hosts: Vec<String>,
    route_prefix: RoutePrefix,
}

impl Settings {
    fn of(config: &Config) -> Self {
        let Config { security, allowed_hosts, route_prefix, .. } = config.clone();
        Self { security, allowed_hosts, route_prefix }
    }
}

impl WebState {
    /// As in Prometheus's exporters, each connection and each request sees the files as they are now.
    fn settings(&self) -> Settings {
        let mut settings = lock(&self.settings);
        if let Some(renewed) = settings.security.renewed() {
            settings.security = renewed.into();
        }
        settings.clone()
    }

    fn is_full(&self) -> bool {
        self.places.available_permits() == 0
    }
}

/// Every node of a large job asks for its verdict at once. Linux cuts this to `net.core.somaxconn`.
const BACKLOG: i32 = 16_384;

/// Bound, but not yet answering.
pub(crate) struct Web(Vec<net::TcpListener>);

pub(crate) struct Serving {
    runtime: Runtime,
    state: Arc<WebState>,
}

impl Web {
    pub(crate) fn bind(config: &Config) -> Result<Self, Error> {
        let bind = |Listen(address): &Listen| {
            let bound = net::TcpListener::bind(address).or_else(|error| {
                let lacks_ipv6 = error.kind() != io::ErrorKind::AddrInUse;
                match address.ip() == Ipv6Addr::UNSPECIFIED && lacks_ipv6 {
                    true => net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())),
                    false => Err(error),
                }
            });
            let with_queue = |listener| SockRef::from(&listener).listen(BACKLOG).map(|()| listener);
            bound.and_then(with_queue).map_err(|error| {
                Error(format!("cannot listen on {address}: {error}; choose another with --listen"))
            })
        };
        config.listen.iter().map(bind).collect::<Result<_, _>>().map(Self)
    }

    /// This host's name and our port.
    pub(crate) fn instance(&self) -> String {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname");
        let address = self.0.first().and_then(|listener| listener.local_addr().ok());
        let host = host.as_deref().unwrap_or("localhost").trim();
        format!("{host}:{}", address.map_or(0, |address| address.port()))
    }

    pub(crate) fn serve(self, config: &Config, shared: Arc<SharedState>) -> Result<Serving, Error> {
        let history = history::HistoryReader::new(config.storage.history.clone()).into();
        let state = Arc::new(WebState {
            router: routes::router(routes::Sources { shared, history }),
            settings: Settings::of(config).into(),
            verifier: auth::Verifier::default(),
            places: Semaphore::new(connection::MAX_CONNECTIONS).into(),
        });
        let start = || {
            let mut builder = runtime::Builder::new_multi_thread();
            builder.worker_threads(2).max_blocking_threads(8).thread_name("web").enable_all();
            lower_priority(&mut builder);
            let runtime = builder.build()?;
            let context = runtime.enter();
            for listener in self.0 {
                let (address, tls) = (listener.local_addr()?, config.security.tls.is_some());
                listener.set_nonblocking(true)?;
                let listener = TcpListener::from_std(listener)?;
                let is_on_loopback = address.ip().to_canonical().is_loopback();
                runtime.spawn(connection::accept(listener, is_on_loopback, Arc::clone(&state)));
                log::info!(address:%, tls, version = env!("CARGO_PKG_VERSION"); "listening");
            }
            drop(context);
            io::Result::Ok(runtime)
        };
        let runtime = start().map_err(|error| Error(format!("cannot serve: {error}")))?;
        Ok(Serving { runtime, state })
    }
}

impl Serving {
    pub(crate) fn configure(&self, config: &Config) {
        *lock(&self.state.settings) = Settings::of(config);
    }

    pub(crate) fn stop(self) {
        self.runtime.shutdown_background();
    }
}

/// Where processors are short, a crowd of clients must slow its own answers and not the sweeps.
fn lower_priority(builder: &mut runtime::Builder) {
    // Linux keeps the value for each thread. Those of the runtime start others, so it is absolute.
    let nice = getpriority_process(None).unwrap_or(0) + NICER;
    builder.on_thread_start(move || {
        if let Err(error) = setpriority_process(None, nice) {
            log::debug!("cannot lower the priority of a thread that answers requests: {error}");
        }
    });
}
