//! The documents that `top` and the page show.

use fabwatch_view::HostQuery;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use fabwatch_formats::json;
use fabwatch_model::When;
use fabwatch_view::{Documents, LinkQuery, Lookup, MapQuery, Overview, Refusal, SweepCache};
use jiff::Timestamp;
use serde::Serialize;

use super::response::{Answer, ApiError, JSON, gzipped, refusal};
use super::routes::{Query, Sources, blocking, problem};
use crate::gzipped::Gzipped;

const USUAL_LINKS: usize = 100;
const MAX_ROWS: usize = 50_000;
const MAX_LINKS: usize = 5000;

pub(super) async fn overview(State(sources): State<Sources>, mut query: Query) -> Answer {
    let at = time(&mut query, "at")?;
    query.finish()?;
    let problem = problem(sources.shared.view().as_deref()).map(str::to_owned);
    document(&sources, move |cache| Ok(Overview { problem, ..cache.overview(at)? })).await
}

/// A verdict drains hosts, so a server that cannot stand behind one gives none.
fn expect_verdict(sources: &Sources) -> Result<(), ApiError> {
    let view = sources.shared.view();
    // The second sweep gives the first rates, and the third confirms what they show.
    let is_starting = view.as_ref().is_some_and(|view| view.sweeps < 3);
    let why = problem(view.as_deref())
        .or(is_starting.then_some("the server has no verdict before its third sweep"));
    why.map_or(Ok(()), |why| Err(refusal(StatusCode::SERVICE_UNAVAILABLE, why)))
}

pub(super) async fn verdict(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (hosts, is_own) = (query.take::<String>("hosts")?, query.take("own")?.unwrap_or(false));
    query.finish()?;
    expect_verdict(&sources)?;
    document(&sources, move |cache| cache.view(None)?.verdict(hosts.as_deref(), is_own)).await
}

pub(super) async fn lookup(State(sources): State<Sources>, mut query: Query) -> Answer {
    let what = query.take("what")?.ok_or_else(|| {
        refusal(StatusCode::BAD_REQUEST, "give the parameter what, such as what=hosts")
    })?;
    let lookup = Lookup { what, targets: query.all("target"), only: query.take("only")? };
    let at = time(&mut query, "at")?;
    query.finish()?;
    if at.is_none() {
        expect_verdict(&sources)?;
    }
    document(&sources, move |cache| match cache.view(at)?.look_up(&lookup)? {
        listing if listing.rows.len() > MAX_ROWS => {
            Err(Refusal::Invalid(format!("that is over {MAX_ROWS} rows; name some targets")))
        }
        listing => Ok(listing),
    })
    .await
}

pub(super) async fn links(State(sources): State<Sources>, mut query: Query) -> Answer {
    let chosen = LinkQuery {
        sort: query.take("sort")?.unwrap_or_default(),
        group: query.take("group")?,
        virtual_fabric: query.take("virtual_fabric")?,
        filter: query.take("filter")?,
        finding: query.take("finding")?,
        job: query.take("job")?,
        only: query.take("only")?,
    };
    let (offset, limit) =
        (query.take("offset")?.unwrap_or(0), query.take("limit")?.unwrap_or(USUAL_LINKS));
    let at = time(&mut query, "at")?;
    query.finish()?;
    if limit > MAX_LINKS {
        let message = format!("parameter limit: at most {MAX_LINKS}; ask for the rest with offset");
        return Err(refusal(StatusCode::BAD_REQUEST, &message));
    }
    document(&sources, move |cache| cache.links(at, &chosen, offset, limit)).await
}

pub(super) async fn link(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (at, since) = (time(&mut query, "at")?, time(&mut query, "since")?);
    let port: Option<String> = query.take("port")?;
    query.finish()?;
    let message = "name one end of the link, as port=GUID:PORT or port=NAME:PORT";
    let port = port.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, message))?;
    document(&sources, move |cache| cache.link(at, &port, since)).await
}

pub(super) async fn map(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (open, filter, job) = (query.take("open")?, query.take("filter")?, query.take("job")?);
    let (at, finding) = (time(&mut query, "at")?, query.take("finding")?);
    query.finish()?;
    document(&sources, move |cache| cache.view(at)?.map(&MapQuery { open, filter, job, finding }))
        .await
}

pub(super) async fn rails(State(sources): State<Sources>, mut query: Query) -> Answer {
    let at = time(&mut query, "at")?;
    query.finish()?;
    document(&sources, move |cache| Ok(cache.view(at)?.rails())).await
}

pub(super) async fn host(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (at, since) = (time(&mut query, "at")?, time(&mut query, "since")?);
    let chosen = match (query.take("host")?, query.take("job")?) {
        (Some(name), None) => HostQuery::Host(name),
        (None, Some(id)) => HostQuery::Job(id),
        _ => return Err(refusal(StatusCode::BAD_REQUEST, "give either host=NAME or job=ID")),
    };
    query.finish()?;
    document(&sources, move |cache| cache.host_page(at, &chosen, since)).await
}

pub(super) async fn node(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (at, node) = (time(&mut query, "at")?, query.take::<String>("node")?);
    query.finish()?;
    let message = "name the node, as node=GUID or node=NAME";
    let node = node.ok_or_else(|| refusal(StatusCode::BAD_REQUEST, message))?;
    document(&sources, move |cache| cache.view(at)?.node(&node)).await
}

pub(super) async fn nodes(State(sources): State<Sources>, mut query: Query) -> Answer {
    let (at, filter) = (time(&mut query, "at")?, query.take::<String>("filter")?);
    query.finish()?;
    document(&sources, move |cache| cache.view(at)?.nodes(&filter.unwrap_or_default())).await
}

pub(super) async fn jobs(State(sources): State<Sources>, mut query: Query) -> Answer {
    let at = time(&mut query, "at")?;
    query.finish()?;
    document(&sources, move |cache| Ok(cache.view(at)?.jobs())).await
}

pub(super) fn time(query: &mut Query, name: &str) -> Result<Option<Timestamp>, ApiError> {
    Ok(query.take::<When>(name)?.map(|when| when.0))
}

pub(super) async fn document<T: Serialize>(
    sources: &Sources,
    make: impl FnOnce(&SweepCache) -> Result<T, Refusal> + Send + 'static,
) -> Answer {
    let cache = Arc::clone(&sources.shared.cache);
    let pack = |document: T| Gzipped::new(|out| json::write_value(out, &document));
    let body = blocking(move || make(&cache).map(pack)).await?.map_err(|why| {
        let status = match why {
            Refusal::Invalid(_) => StatusCode::BAD_REQUEST,
            Refusal::Missing(_) => StatusCode::NOT_FOUND,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        refusal(status, &why.to_string())
    })?;
    Ok(gzipped(JSON, body))
}
