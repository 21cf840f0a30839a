//! The documents about the past. One is made at a time, since each may read many files.

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use fabwatch_formats::json::{Document, write_topology};
use fabwatch_history::{Error, History, Order, json};
use fabwatch_model::{Counter, When};
use tokio::sync::Semaphore;

use super::response::{Answer, ApiError, JSON, gzipped, refusal};
use super::routes::{Query, Sources, blocking};
use crate::gzipped::{Budget, GzipWriter, Gzipped};

/// How long a request waits for its turn, and what it may then cost.
const WAIT: Duration = Duration::from_secs(30);
const TIME: Duration = Duration::from_secs(60);
const GZIP_BYTES: usize = 32 << 20;
/// Of links or events.
const USUAL_LIMITS: [usize; 2] = [20, 1000];
const HIGHEST_LIMIT: usize = 100_000;

pub(super) struct HistoryReader {
    directory: Option<PathBuf>,
    turn: Arc<Semaphore>,
}

impl HistoryReader {
    pub(super) fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, turn: Semaphore::new(1).into() }
    }

    pub(super) fn exists(&self) -> bool {
        self.directory.is_some()
    }

    async fn answer(
        &self,
        content_type: &'static str,
        write: impl FnOnce(&mut History, &mut BufWriter<GzipWriter>) -> Result<(), Error>
        + Send
        + 'static,
    ) -> Answer {
        let directory = self.directory.clone().ok_or_else(|| {
            refusal(StatusCode::NOT_FOUND, "no history is kept; start fabwatch with --history DIR")
        })?;
        let turn = tokio::time::timeout(WAIT, Arc::clone(&self.turn).acquire_owned()).await;
        let turn = turn.map_err(|_| {
            refusal(StatusCode::SERVICE_UNAVAILABLE, "others are reading the history; try again")
        })?;
        let read = move || {
            let (_turn, mut history) = (turn, History::open(&directory)?);
            let budget = Budget { gzip_bytes: GZIP_BYTES, deadline: Instant::now() + TIME };
            let body = Gzipped::within(Some(budget), |out| write(&mut history, out))?;
            Ok((body, history.take_warnings()))
        };
        let (body, warnings) = blocking(read).await?.map_err(refuse)?;
        for warning in &warnings {
            log::warn!("{warning}");
        }
        let left_out = [("fabwatch-files-left-out", warnings.len())];
        Ok((left_out, gzipped(content_type, body)).into_response())
    }
}

pub(super) async fn extent(State(sources): State<Sources>, query: Query) -> Answer {
    query.finish()?;
    sources
        .history
        .answer(JSON, |history, out| {
            let (source, (since, until)) = (history.source()?, history.extent()?);
            let document = Document::begin(out, &source)
                .and_then(|document| document.field("since", &since.to_string()))
                .and_then(|document| document.field("until", &until.to_string()));
            document.and_then(Document::end).map_err(Error::Output)
        })
        .await
}

pub(super) async fn sweeps(State(sources): State<Sources>, query: Query) -> Answer {
    let wanted = period(query)?;
    sources
        .history
        .answer("application/x-ndjson", move |history, out| {
            history.sweeps(&wanted, |sweep| json::write_sweep(out, sweep)).map(drop)
        })
        .await
}

pub(super) async fn links(State(sources): State<Sources>, mut query: Query) -> Answer {
    let order = match query.take::<String>("order")?.as_deref() {
        None | Some("busiest") => Order::Busiest,
        Some("worst") => Order::Worst,
        Some(name) => Counter::from_name(name).map(Order::Counter).ok_or_else(|| {
            refusal(StatusCode::BAD_REQUEST, "parameter order: give busiest, worst or a counter")
        })?,
    };
    let (limit, wanted) = (limit(&mut query, USUAL_LIMITS[0])?, period(query)?);
    sources
        .history
        .answer(JSON, move |history, out| {
            json::write_ranking(out, &history.ranking(&wanted, order, limit)?)
                .map_err(Error::Output)
        })
        .await
}

pub(super) async fn events(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (limit, wanted) = (limit(&mut query, USUAL_LIMITS[1])?, period(query)?);
    sources
        .history
        .answer(JSON, move |history, out| {
            let (source, events) = (history.source()?, history.events(&wanted, limit)?);
            json::write_events(out, &source, &events).map_err(Error::Output)
        })
        .await
}

pub(super) async fn topology(State(sources): State<Sources>, mut query: Query) -> Answer {
    let at = query.take::<When>("at")?.map(|when| when.0);
    query.finish()?;
    sources
        .history
        .answer(JSON, move |history, out| {
            let (source, topology, _) = history.topology_at(at)?;
            write_topology(out, &source, &topology, None).map_err(Error::Output)
        })
        .await
}

/// Takes the last of the parameters.
fn period(mut query: Query) -> Result<fabwatch_history::Query, ApiError> {
    let mut time = |name| query.take::<When>(name).map(|when| when.map(|when| when.0));
    let (since, until) = (time("since")?, time("until")?);
    if since.zip(until).is_some_and(|(since, until)| since > until) {
        return Err(refusal(StatusCode::BAD_REQUEST, "`since` is after `until`"));
    }
    let targets = query.all("target");
    query.finish().map(|()| fabwatch_history::Query { since, until, targets })
}

fn limit(query: &mut Query, usual: usize) -> Result<usize, ApiError> {
    Some(query.take("limit")?.unwrap_or(usual)).filter(|limit| *limit <= HIGHEST_LIMIT).ok_or_else(
        || {
            refusal(
                StatusCode::BAD_REQUEST,
                &format!("parameter limit: it may be {HIGHEST_LIMIT} at most"),
            )
        },
    )
}

fn refuse(error: Error) -> ApiError {
    let status = match &error {
        Error::Output(cause) if cause.kind() == io::ErrorKind::QuotaExceeded => {
            let cure = "the answer is too large; ask for fewer ports or a shorter time, or use `fabwatch history`";
            return refusal(StatusCode::UNPROCESSABLE_ENTITY, cure);
        }
        Error::Select(_) | Error::Empty(_) | Error::TooEarly { .. } | Error::Gap { .. } => {
            StatusCode::NOT_FOUND
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    refusal(status, &error.to_string())
}
