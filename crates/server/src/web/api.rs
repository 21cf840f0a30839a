//! The documents about the fabric as it is now.

use std::io::{self, Write};
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use fabwatch_formats::json::{self, Document};
use fabwatch_model::Verdict;
use fabwatch_view::SweepView;
use serde_json::{Value, json};

use super::response::{Answer, JSON, gzipped, refusal, small_json};
use super::routes::{Latest, Query, Sources, blocking, problem};
use super::views;
use crate::gzipped::Gzipped;
use crate::view::{EventLog, Sweep, View};

const USUAL_EVENTS: usize = 1000;

/// Small, and so the one to poll.
pub(super) async fn status(State(sources): State<Sources>, query: Query) -> Answer {
    query.finish()?;
    let view = sources.shared.view();
    let view = view.as_deref();
    let sweep = view.and_then(|view| view.sweep.as_deref());
    let fields = [
        ("version", json!(env!("CARGO_PKG_VERSION"))),
        ("problem", json!(problem(view))),
        ("status", json!(view.map_or(Verdict::Unknown, View::verdict).name())),
        ("time", json!(sweep.map(|sweep| format!("{:.6}", sweep.snapshot.time)))),
        ("oldest", json!(sources.shared.cache.oldest().map(|time| format!("{time:.6}")))),
        ("interval_seconds", json!(view.map(|view| view.interval.as_secs_f64()))),
        ("sweeps", json!(view.map_or(0, |view| view.sweeps))),
        ("events", json!(view.map(|view| view.events.count))),
        ("history", json!(sources.history.exists())),
    ];
    let Some(sweep) = sweep else {
        let start = [("schema", json!(1)), ("source", Value::Null)];
        return Ok(small_json(&start.into_iter().chain(fields).collect()));
    };
    Ok(gzipped(
        JSON,
        Gzipped::new(|out| {
            let document = Document::begin(out, &sweep.source)?;
            fields
                .iter()
                .try_fold(document, |document, (name, value)| document.field(name, value))?
                .end()
        }),
    ))
}

pub(super) async fn topology(Latest(view): Latest, query: Query) -> Answer {
    query.finish()?;
    of_sweep(view, |_, Sweep { source, snapshot, documents, .. }| {
        let write =
            || Gzipped::new(|out| json::write_topology(out, source, &snapshot.topology, None));
        documents.topology.get_or_init(write).clone()
    })
    .await
}

pub(super) async fn sweep(Latest(view): Latest, query: Query) -> Answer {
    query.finish()?;
    of_sweep(view, |_, Sweep { source, snapshot, documents, .. }| {
        documents
            .sweep
            .get_or_init(|| Gzipped::new(|out| json::write_sweep(out, source, snapshot)))
            .clone()
    })
    .await
}

pub(super) async fn findings(
    State(sources): State<Sources>,
    Latest(view): Latest,
    mut query: Query,
) -> Answer {
    let at = views::time(&mut query, "at")?;
    query.finish()?;
    if at.is_some() {
        return views::document(&sources, move |cache| Ok(past_findings(&*cache.view(at)?))).await;
    }
    of_sweep(view, |view, sweep| Gzipped::new(|out| write_findings(out, view, sweep))).await
}

pub(super) async fn events(Latest(view): Latest, mut query: Query) -> Answer {
    let (after, limit) =
        (query.take::<u64>("after")?, query.take("limit")?.unwrap_or(USUAL_EVENTS));
    query.finish()?;
    of_sweep(view, move |view, sweep| {
        let EventLog { latest, count } = &*view.events;
        let numbered = (count + 1 - latest.len() as u64..).zip(latest);
        // Without a starting point, the newest are wanted.
        let older = if after.is_some() { 0 } else { latest.len().saturating_sub(limit) };
        let chosen = numbered.skip(older).filter(|(number, _)| Some(*number) > after).take(limit);
        Gzipped::new(|out| {
            let document = Document::begin(out, &sweep.source)?.list(
                "events",
                chosen,
                |out, (number, event)| {
                    let mut event = json!(**event);
                    event["number"] = number.into();
                    json::write_value(out, &event)
                },
            );
            document?.end()
        })
    })
    .await
}

async fn of_sweep(
    view: Arc<View>,
    write: impl FnOnce(&View, &Sweep) -> Gzipped + Send + 'static,
) -> Answer {
    let Some(sweep) = view.sweep.clone() else {
        return Err(refusal(StatusCode::SERVICE_UNAVAILABLE, view.problem().unwrap_or_default()));
    };
    Ok(gzipped(JSON, blocking(move || write(&view, &sweep)).await?))
}

fn write_findings(out: &mut impl Write, view: &View, sweep: &Sweep) -> io::Result<()> {
    let (topology, report) = (&sweep.snapshot.topology, &sweep.assessment);
    let fabric = fabwatch_formats::json::census(topology, report);
    Document::begin(out, &sweep.source)?
        .field("time", &format!("{:.6}", sweep.snapshot.time))?
        .field("status", &view.verdict().name())?
        .field("fabric", &fabric)?
        .list("findings", &view.status.findings, |out, it| json::write_value(out, &**it))?
        .list("silenced", &view.status.silenced, |out, it| json::write_value(out, &**it))?
        .list("advisories", &view.status.advisories, |out, it| json::write_value(out, &**it))?
        .field("checked", &view.status.checked)?
        .field("notes", &view.status.notes)?
        .end()
}

/// The fields of [`write_findings`].
fn past_findings(view: &SweepView) -> Value {
    let SweepView { source, snapshot, status, .. } = view;
    let [findings, silenced, advisories] = [&status.findings, &status.silenced, &status.advisories]
        .map(|list| Vec::from_iter(list.iter().map(Arc::as_ref)));
    json!({
        "schema": 1,
        "source": source.to_json(),
        "time": format!("{:.6}", snapshot.time),
        "status": status.verdict.name(),
        "fabric": json::census(&snapshot.topology, &fabwatch_health::check(snapshot)),
        "findings": findings,
        "silenced": silenced,
        "advisories": advisories,
        "checked": status.checked,
        "notes": status.notes,
    })
}
