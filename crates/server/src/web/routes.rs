//! Which request gets which answer. To add a route, add a line to [`route`].
//!
//! No answer names an absolute path, so a proxy may put the site under any prefix.

use std::sync::Arc;

use fabwatch_model::text::{excerpt, printable};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};

use super::reply::{Body, Reply};
use super::{Security, Site, api, views};
use crate::lock;
use crate::view::View;

const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const NOT_YET: &str = "the first sweep has not finished";

/// A request is refused with a reply too.
pub(super) type Answer = Result<Reply, Box<Reply>>;

async fn route(site: &Site, path: &str, query: Query) -> Answer {
    match path {
        "/metrics" => metrics(site).await,
        "/healthz" => Ok(health(site)),
        "/api/v1/status" => api::status(site, query),
        "/api/v1/topology" => api::topology(view(site)?, query).await,
        "/api/v1/sweep" => api::sweep(view(site)?, query).await,
        "/api/v1/findings" => api::findings(view(site)?, query).await,
        "/api/v1/events" => api::events(view(site)?, query).await,
        "/api/v1/overview" => views::overview(site, query).await,
        "/api/v1/links" => views::links(site, query).await,
        "/api/v1/link" => views::link(site, query).await,
        "/api/v1/map" => views::map(site, query).await,
        "/api/v1/node" => views::node(site, query).await,
        "/api/v1/nodes" => views::nodes(site, query).await,
        "/api/v1/jobs" => views::jobs(site, query).await,
        "/api/v1/history" => site.archive.extent(query).await,
        "/api/v1/history/sweeps" => site.archive.sweeps(query).await,
        "/api/v1/history/links" => site.archive.links(query).await,
        "/api/v1/history/events" => site.archive.events(query).await,
        "/api/v1/history/topology" => site.archive.topology(query).await,
        _ => page(path).ok_or_else(|| refusal(StatusCode::NOT_FOUND, "there is no such page")),
    }
}

pub(super) async fn answer(
    site: &Site,
    admitted: &Arc<Security>,
    request: Parts,
) -> Response<Body> {
    let (security, prefix) = lock(&site.settings).clone();
    let reply = if !security.admits_connection_of(admitted) {
        Reply::error(
            StatusCode::MISDIRECTED_REQUEST,
            "the TLS settings have changed; connect again",
        )
        .header(header::CONNECTION, HeaderValue::from_static("close"))
    } else if !site.verifier.admits(&security, &request.headers).await {
        Reply::error(StatusCode::UNAUTHORIZED, "give a user and password")
            .header(header::WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"fabwatch\""))
    } else if !matches!(request.method, Method::GET | Method::HEAD) {
        Reply::error(StatusCode::METHOD_NOT_ALLOWED, "this API only reads; use GET")
            .header(header::ALLOW, HeaderValue::from_static("GET, HEAD"))
    } else {
        let query = Query::parse(request.uri.query().unwrap_or_default());
        match request.uri.path().strip_prefix(&prefix.0) {
            Some("") => add_slash(&prefix.0),
            path => route(site, path.unwrap_or_default(), query).await.unwrap_or_else(|it| *it),
        }
    };
    let mut response = reply.into_response(&request.headers);
    response.headers_mut().extend(security.headers.clone());
    response
}

fn page(path: &str) -> Option<Reply> {
    let asset = fabwatch_page::asset(path)?;
    let policy = HeaderValue::from_static(fabwatch_page::POLICY);
    let reply = Reply::plain(asset.content_type, asset.text);
    Some(reply.header(header::CONTENT_SECURITY_POLICY, policy))
}

/// Relative links work only from `PREFIX/`.
fn add_slash(prefix: &str) -> Reply {
    let location = format!("{}/", prefix.rsplit('/').next().unwrap_or_default());
    let location = location.parse().unwrap_or(HeaderValue::from_static("./"));
    Reply::plain(TEXT, "").status(StatusCode::FOUND).header(header::LOCATION, location)
}

async fn metrics(site: &Site) -> Answer {
    let view = view(site)?;
    site.shared.note_scrape(&view);
    let gzipped = match view.metrics.get() {
        Some(gzipped) => gzipped.clone(),
        None => blocking(move || view.gzipped_metrics().clone()).await?,
    };
    Ok(Reply::gzipped(METRICS, gzipped))
}

fn health(site: &Site) -> Reply {
    match problem(site.shared.view().as_deref()) {
        Some(why) => Reply::plain(TEXT, format!("{}\n", printable(why)))
            .status(StatusCode::SERVICE_UNAVAILABLE),
        None => Reply::plain(TEXT, "ok\n"),
    }
}

pub(super) fn problem(view: Option<&View>) -> Option<&str> {
    view.map_or(Some(NOT_YET), View::problem)
}

fn view(site: &Site) -> Result<Arc<View>, Box<Reply>> {
    site.shared.view().ok_or_else(|| refusal(StatusCode::SERVICE_UNAVAILABLE, NOT_YET))
}

pub(super) fn refusal(status: StatusCode, message: &str) -> Box<Reply> {
    Reply::error(status, message).into()
}

/// For work that would hold up other connections.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Box<Reply>> {
    let failure = |_| refusal(StatusCode::INTERNAL_SERVER_ERROR, "fabwatch failed; see its log");
    tokio::task::spawn_blocking(work).await.map_err(failure)
}

/// A request's parameters. A route takes those that it knows, and the rest are an error.
pub(super) struct Query(Vec<(String, String)>);

impl Query {
    fn parse(text: &str) -> Self {
        Self(form_urlencoded::parse(text.as_bytes()).into_owned().collect())
    }

    pub(super) fn all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(known, _)| known == name).map(|(_, value)| value).collect()
    }

    pub(super) fn take<T>(&mut self, name: &str) -> Result<Option<T>, Box<Reply>>
    where
        T: std::str::FromStr<Err: std::fmt::Display>,
    {
        let refuse =
            |error| refusal(StatusCode::BAD_REQUEST, &format!("parameter {name}: {error}"));
        self.all(name).pop().map(|value| value.parse().map_err(refuse)).transpose()
    }

    pub(super) fn finish(self) -> Result<(), Box<Reply>> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            let message = format!("this route has no parameter {:?}", excerpt(name));
            Err(refusal(StatusCode::BAD_REQUEST, &message))
        })
    }
}
