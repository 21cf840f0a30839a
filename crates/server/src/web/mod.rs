//! HTTP: connections and their limits.

mod api;
mod auth;
mod history;
mod reply;
mod routes;
mod security;
mod tls;
mod views;

use std::convert::Infallible;
use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{getpriority_process, setpriority_process};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{self, Runtime};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

pub use self::security::Security;
use crate::view::SharedState;
use crate::{Config, Error, Listen, RoutePrefix, lock};

/// Further clients wait in the kernel's queue.
const MAX_CONNECTIONS: usize = 256;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// For a TLS handshake, and for each request to arrive.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// From a request's arrival until its answer has been taken.
const ANSWER_TIME: Duration = Duration::from_secs(120);
/// How much nicer the threads that answer are than those that sweep: a third of the weight.
const NICER: i32 = 5;

/// What every request can reach.
struct Site {
    shared: Arc<SharedState>,
    settings: Mutex<(Arc<Security>, RoutePrefix)>,
    verifier: auth::Verifier,
    archive: history::Archive,
}

/// Bound, but not yet answering.
pub(crate) struct Web(Vec<net::TcpListener>);

pub(crate) struct Serving {
    runtime: Runtime,
    site: Arc<Site>,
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
            bound.map_err(|error| {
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
        let settings = Mutex::new((Arc::clone(&config.security), config.route_prefix.clone()));
        let archive = history::Archive::new(config.storage.history.clone());
        let site =
            Arc::new(Site { shared, settings, archive, verifier: auth::Verifier::default() });
        let start = || {
            let mut builder = runtime::Builder::new_multi_thread();
            builder.worker_threads(2).max_blocking_threads(8).thread_name("web").enable_all();
            give_way(&mut builder);
            let (runtime, places) = (builder.build()?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
            let context = runtime.enter();
            for listener in self.0 {
                let (address, tls) = (listener.local_addr()?, config.security.tls.is_some());
                listener.set_nonblocking(true)?;
                let listener = TcpListener::from_std(listener)?;
                runtime.spawn(accept(listener, Arc::clone(&site), Arc::clone(&places)));
                log::info!(address:%, tls, version = env!("CARGO_PKG_VERSION"); "listening");
            }
            drop(context);
            io::Result::Ok(runtime)
        };
        let runtime = start().map_err(|error| Error(format!("cannot serve: {error}")))?;
        Ok(Serving { runtime, site })
    }
}

impl Serving {
    pub(crate) fn configure(&self, config: &Config) {
        *lock(&self.site.settings) = (Arc::clone(&config.security), config.route_prefix.clone());
    }

    pub(crate) fn stop(self) {
        self.runtime.shutdown_background();
    }
}

/// Where processors are short, a crowd of clients must slow its own answers and not the sweeps.
fn give_way(builder: &mut runtime::Builder) {
    // Linux keeps the value for each thread. Those of the runtime start others, so it is absolute.
    let nice = getpriority_process(None).unwrap_or(0) + NICER;
    builder.on_thread_start(move || {
        if let Err(error) = setpriority_process(None, nice) {
            log::debug!("cannot lower the priority of a thread that answers requests: {error}");
        }
    });
}

async fn accept(listener: TcpListener, site: Arc<Site>, places: Arc<Semaphore>) {
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let site = Arc::clone(&site);
                tokio::spawn(async move {
                    connect(stream, site).await;
                    drop(place);
                });
            }
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn connect(stream: TcpStream, site: Arc<Site>) {
    let _ = stream.set_nodelay(true);
    let security = Arc::clone(&lock(&site.settings).0);
    let Some(tls) = security.tls.clone() else { return converse(stream, site, security).await };
    match timeout(REQUEST_TIME, TlsAcceptor::from(tls).accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, site, security).await,
        Ok(Err(error)) => log::warn!(detail:% = error; "a TLS handshake failed"),
        Err(_) => {}
    }
}

/// `admitted` are the settings under which the connection was made. It ends when they do.
async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    site: Arc<Site>,
    admitted: Arc<Security>,
) {
    let deadline = Mutex::new(Instant::now() + ANSWER_TIME);
    let service = service_fn(|request: hyper::Request<hyper::body::Incoming>| {
        *lock(&deadline) = Instant::now() + ANSWER_TIME;
        let (site, admitted) = (&site, &admitted);
        async move { Ok::<_, Infallible>(routes::answer(site, admitted, request.into_parts().0).await) }
    });
    let mut connection = std::pin::pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(REQUEST_TIME)
            .max_buf_size(MAX_REQUEST_BYTES)
            .half_close(true)
            .writev(true)
            .serve_connection(TokioIo::new(stream), service)
    );
    loop {
        let until = *lock(&deadline);
        if timeout_at(until, &mut connection).await.is_ok() || *lock(&deadline) == until {
            return;
        }
    }
}
