//! Which request gets which answer. To add a route, add a line to [`router`].
//!
//! No answer names an absolute path, so a proxy may put the site under any prefix.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{self, FromRequestParts, Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use fabwatch_model::text::{excerpt, printable};
use tower_service::Service;

use super::connection::Connection;
use super::history::{self, HistoryReader};
use super::response::{self, Answer, ApiError, gzipped, refusal};
use super::{Settings, WebState, api, auth, views};
use crate::view::{SharedState, View};

const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const NOT_YET: &str = "the first sweep has not finished";

/// What the routes answer from.
#[derive(Clone)]
pub(super) struct Sources {
    pub(super) shared: Arc<SharedState>,
    pub(super) history: Arc<HistoryReader>,
}

pub(super) fn router(sources: Sources) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(health))
        .route("/api/v1/status", get(api::status))
        .route("/api/v1/topology", get(api::topology))
        .route("/api/v1/sweep", get(api::sweep))
        .route("/api/v1/findings", get(api::findings))
        .route("/api/v1/events", get(api::events))
        .route("/api/v1/overview", get(views::overview))
        .route("/api/v1/links", get(views::links))
        .route("/api/v1/link", get(views::link))
        .route("/api/v1/map", get(views::map))
        .route("/api/v1/node", get(views::node))
        .route("/api/v1/nodes", get(views::nodes))
        .route("/api/v1/host", get(views::host))
        .route("/api/v1/rails", get(views::rails))
        .route("/api/v1/jobs", get(views::jobs))
        .route("/api/v1/verdict", get(views::verdict))
        .route("/api/v1/lookup", get(views::lookup))
        .route("/api/v1/history", get(history::extent))
        .route("/api/v1/history/sweeps", get(history::sweeps))
        .route("/api/v1/history/links", get(history::links))
        .route("/api/v1/history/events", get(history::events))
        .route("/api/v1/history/topology", get(history::topology))
        .fallback(page)
        .with_state(sources)
}

pub(super) async fn answer(state: &WebState, connection: &Connection, request: Parts) -> Response {
    let settings = state.settings();
    let takes_gzip = response::takes_gzip(&request.headers);
    let mut response = match refuse(state, &settings, connection, &request).await {
        Some(refusal) => refusal,
        None => route(state.router.clone(), &settings.route_prefix.0, request).await,
    };
    response::attach_body(&mut response, takes_gzip, connection.activity.clone());
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::VARY, HeaderValue::from_static("accept-encoding"));
    headers.extend(settings.security.headers.clone());
    response
}

/// The answer to a request that may reach no route at all.
async fn refuse(
    state: &WebState,
    settings: &Settings,
    connection: &Connection,
    request: &Parts,
) -> Option<Response> {
    let (status, message, header) = if !settings.security.admits_connection_of(&connection.security)
    {
        let message = "the TLS settings have changed; connect again";
        (StatusCode::MISDIRECTED_REQUEST, message, (header::CONNECTION, "close"))
    } else if connection.is_on_loopback && !auth::admits_host(request, &settings.allowed_hosts) {
        let message = "on loopback, fabwatch answers only requests for localhost; start it with --allow-host NAME for another name";
        (StatusCode::FORBIDDEN, message, (header::CONNECTION, "close"))
    } else if !state.verifier.admits(&settings.security, &request.headers).await {
        let challenge = (header::WWW_AUTHENTICATE, "Basic realm=\"fabwatch\"");
        (StatusCode::UNAUTHORIZED, "give a user and password", challenge)
    } else if !matches!(request.method, Method::GET | Method::HEAD) {
        (
            StatusCode::METHOD_NOT_ALLOWED,
            "this API only reads; use GET",
            (header::ALLOW, "GET, HEAD"),
        )
    } else {
        return None;
    };
    Some(([header], refusal(status, message)).into_response())
}

/// The prefix is taken off here, not by nesting the router, since a reload may change it.
async fn route(mut router: Router, prefix: &str, mut request: Parts) -> Response {
    // Relative links work only from `PREFIX/`.
    if request.uri.path() == prefix {
        let location = format!("{}/", prefix.rsplit('/').next().unwrap_or_default());
        return (StatusCode::FOUND, [(header::LOCATION, location)]).into_response();
    }
    let whole = request.uri.path_and_query().map_or("", |whole| whole.as_str());
    let rest = whole.strip_prefix(prefix).filter(|rest| rest.starts_with('/'));
    let Some(Ok(uri)) = rest.map(str::parse) else { return no_such_page().into_response() };
    request.uri = uri;
    router.call(Request::from_parts(request, Body::empty())).await.into_response()
}

async fn page(uri: Uri) -> Answer {
    let asset = fabwatch_page::asset(uri.path()).ok_or_else(no_such_page)?;
    let policy = (header::CONTENT_SECURITY_POLICY, fabwatch_page::POLICY);
    Ok(([(header::CONTENT_TYPE, asset.content_type), policy], asset.text).into_response())
}

fn no_such_page() -> ApiError {
    refusal(StatusCode::NOT_FOUND, "there is no such page")
}

async fn metrics(State(sources): State<Sources>, Latest(view): Latest) -> Answer {
    sources.shared.note_scrape(&view);
    let body = match view.metrics.get() {
        Some(body) => body.clone(),
        None => blocking(move || view.gzipped_metrics().clone()).await?,
    };
    Ok(gzipped(METRICS, body))
}

async fn health(State(sources): State<Sources>) -> (StatusCode, String) {
    match problem(sources.shared.view().as_deref()) {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", printable(why))),
        None => (StatusCode::OK, "ok\n".to_owned()),
    }
}

pub(super) fn problem(view: Option<&View>) -> Option<&str> {
    view.map_or(Some(NOT_YET), View::problem)
}

/// For work that would hold up other connections.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    let failure = |_| refusal(StatusCode::INTERNAL_SERVER_ERROR, "fabwatch failed; see its log");
    tokio::task::spawn_blocking(work).await.map_err(failure)
}

/// The latest view, for a route that has no answer before the first sweep.
pub(super) struct Latest(pub(super) Arc<View>);

impl FromRequestParts<Sources> for Latest {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, sources: &Sources) -> Result<Self, ApiError> {
        let view = sources.shared.view();
        view.map(Self).ok_or_else(|| refusal(StatusCode::SERVICE_UNAVAILABLE, NOT_YET))
    }
}

/// A request's parameters. A route takes those that it knows, and the rest are an error.
///
/// They stay pairs, since axum's typed form has no place for a parameter that is repeated.
pub(super) struct Query(Vec<(String, String)>);

impl FromRequestParts<Sources> for Query {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &Sources) -> Result<Self, ApiError> {
        let pairs = extract::Query::try_from_uri(&request.uri);
        pairs.map(|it| Self(it.0)).map_err(|why| refusal(StatusCode::BAD_REQUEST, &why.body_text()))
    }
}

impl Query {
    pub(super) fn all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(known, _)| known == name).map(|(_, value)| value).collect()
    }

    pub(super) fn take<T>(&mut self, name: &str) -> Result<Option<T>, ApiError>
    where
        T: std::str::FromStr<Err: std::fmt::Display>,
    {
        let refuse =
            |error| refusal(StatusCode::BAD_REQUEST, &format!("parameter {name}: {error}"));
        self.all(name).pop().map(|value| value.parse().map_err(refuse)).transpose()
    }

    pub(super) fn finish(self) -> Result<(), ApiError> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            let message = format!("this route has no parameter {:?}", excerpt(name));
            Err(refusal(StatusCode::BAD_REQUEST, &message))
        })
    }
}
