//! Connections and their limits. When every place is taken, idle connections make way for new ones.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;

use super::{Security, WebState, routes};
use crate::lock;

/// Further clients wait in the kernel's queue.
pub(super) const MAX_CONNECTIONS: usize = 256;
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// For a TLS handshake, and for each request to arrive.
const REQUEST_TIME: Duration = Duration::from_secs(10);
/// From a request's arrival until its answer has been taken.
const ANSWER_TIME: Duration = Duration::from_secs(120);
/// On a full server, how long a client may send no request, and how long it may take none of an answer.
const IDLE_TIME: Duration = Duration::from_secs(1);
const STALL_TIME: Duration = Duration::from_secs(3);
/// How often each connection is held against these times.
const CHECK_PERIOD: Duration = Duration::from_millis(200);

/// What a request needs to know of the connection that it came by.
pub(super) struct Connection {
    pub(super) is_on_loopback: bool,
    /// The settings under which it was let in.
    pub(super) security: Arc<Security>,
    pub(super) activity: Activity,
}

#[derive(Clone)]
pub(super) struct Activity(Arc<Mutex<Deadlines>>);

/// When a connection is closed, unless its client does something first.
struct Deadlines {
    always: Instant,
    if_full: Instant,
}

impl Activity {
    fn new() -> Self {
        let now = Instant::now();
        Self(Mutex::new(Deadlines { always: now + ANSWER_TIME, if_full: now + IDLE_TIME }).into())
    }

    fn note_request(&self) {
        let deadline = Instant::now() + ANSWER_TIME;
        *lock(&self.0) = Deadlines { always: deadline, if_full: deadline };
    }

    pub(super) fn note_output(&self, has_more: bool) {
        lock(&self.0).if_full = Instant::now() + if has_more { STALL_TIME } else { IDLE_TIME };
    }

    fn is_overdue(&self, is_full: bool) -> bool {
        let (deadlines, now) = (lock(&self.0), Instant::now());
        now > deadlines.always || (is_full && now > deadlines.if_full)
    }
}

pub(super) async fn accept(listener: TcpListener, is_on_loopback: bool, state: Arc<WebState>) {
    while let Ok(place) = Arc::clone(&state.places).acquire_owned().await {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let state = Arc::clone(&state);
        tokio::spawn(async move {
            let _place = place;
            let security = state.settings().security;
            let connection = Connection { is_on_loopback, security, activity: Activity::new() };
            let mut served = std::pin::pin!(serve(stream, &state, &connection));
            while timeout(CHECK_PERIOD, &mut served).await.is_err() {
                if connection.activity.is_overdue(state.is_full()) {
                    break;
                }
            }
        });
    }
}

async fn serve(stream: TcpStream, state: &WebState, connection: &Connection) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = connection.security.tls.clone() else {
        return serve_http(stream, state, connection).await;
    };
    match timeout(REQUEST_TIME, TlsAcceptor::from(tls).accept(stream)).await {
        Ok(Ok(stream)) => serve_http(stream, state, connection).await,
        Ok(Err(error)) => log::warn!(detail:% = error; "a TLS handshake failed"),
        Err(_) => {}
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    state: &WebState,
    connection: &Connection,
) {
    let service = service_fn(|request: hyper::Request<hyper::body::Incoming>| async move {
        connection.activity.note_request();
        let mut response = routes::answer(state, connection, request.into_parts().0).await;
        connection.activity.note_output(false);
        // Clients that poll often are never idle for long, and must take turns too.
        if state.is_full() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_buf_size(MAX_REQUEST_BYTES)
        .half_close(true)
        .writev(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client that hangs up or sends nonsense is no news.
    let _ = served.await;
}
