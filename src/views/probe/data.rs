//! For programs: JSON and CSV.

use std::io::{self, Write};

use fabwatch_formats::csv::Table;
use fabwatch_formats::json::{Document, write_value};
use fabwatch_model::FindingRecord;
use fabwatch_probe::{Bandwidth, Direction, Latency, Pair, Rail, Tested};
use serde_json::{Value, json};

use super::Probed;

fn pairs(probed: &Probed) -> impl Iterator<Item = (&Rail, Pair, &Tested)> {
    probed
        .outcome
        .rails
        .iter()
        .flat_map(|rail| rail.results.pairs.iter().map(move |(pair, tested)| (rail, *pair, tested)))
}

fn latency(latency: Latency) -> Value {
    json!({"median": latency.median, "p99": latency.p99, "worst": latency.worst})
}

pub fn write_json(out: &mut impl Write, probed: &Probed) -> io::Result<()> {
    let Probed { outcome, report, .. } = probed;
    let settings = json!({
        "pattern": outcome.plan.pattern.name(),
        "duration_seconds": outcome.load.duration.as_secs_f64(),
        "size": outcome.load.size,
        "wait": if outcome.load.spins { "spin" } else { "sleep" },
        "slow_below": outcome.plan.limits.slow_below,
    });
    let hosts = outcome
        .rails
        .iter()
        .flat_map(|rail| rail.ends.iter().zip(rail.summaries()).map(move |host| (rail, host)));
    Document::begin_probe(out, outcome.transport.name(), probed.fabric.as_ref())?
        .field("time", &format!("{:.6}", probed.time))?
        .field("status", &report.verdict.name())?
        .field("seconds", &outcome.elapsed.as_secs_f64())?
        .field("settings", &settings)?
        .list("findings", &report.findings, |out, found| write_value(out, &FindingRecord::of(found, &probed.snapshot)))?
        .list("silenced", &report.silenced, |out, silenced| write_value(out, &report.record_of_silenced(silenced, &probed.snapshot)))?
        .field("notes", &report.notes)?
        .list("rails", &outcome.rails, |out, rail| {
            let reference = outcome.reference(rail).map(Bandwidth::gbps);
            write_value(out, &json!({"rail": rail.adapter, "hosts": rail.ends.len(), "rounds": rail.results.rounds, "reference_gbps": reference}))
        })?
        .list("hosts", hosts, |out, (rail, (end, summary))| {
            let host = json!({
                "host": end.host,
                "rail": rail.adapter,
                "adapter": end.adapter,
                "port_guid": end.guid,
                "partners": summary.map_or(0, |it| it.partners),
                "send_gbps": summary.map(|it| it.sends.gbps()),
                "receive_gbps": summary.map(|it| it.receives.gbps()),
                "latency_us": summary.map(|it| latency(it.latency)),
            });
            write_value(out, &host)
        })?
        .list("pairs", pairs(probed), |out, (rail, pair, tested)| {
            let ([a, b], flows) = (pair.hosts().map(|host| &rail.ends[host].host), tested.best.map(|best| best.flows));
            let [a_to_b, b_to_a] = [0, 1].map(|side| {
                flows.map(|flows| flows[side]).map(|flow| {
                    json!({"gbps": Bandwidth(flow.bytes_per_second).gbps(), "bytes": flow.bytes, "checked_bytes": flow.checked_bytes, "corrupt_messages": flow.corrupt_messages})
                })
            });
            let pair = json!({
                "a": a,
                "b": b,
                "rail": rail.adapter,
                "tries": tested.tries,
                "failure": tested.failure,
                "latency_us": tested.best.map(|best| latency(best.latency)),
                "a_to_b": a_to_b,
                "b_to_a": b_to_a,
            });
            write_value(out, &pair)
        })?
        .end()
}

/// A row for each direction of each pair.
pub fn write_csv(out: &mut impl Write, probed: &Probed) -> io::Result<()> {
    let mut table = Table::measured(out);
    table.header([
        "transport",
        "from",
        "from_adapter",
        "to",
        "to_adapter",
        "tries",
        "failure",
        "gbps",
        "latency_us",
        "latency_p99_us",
        "latency_worst_us",
        "checked_bytes",
        "corrupt_messages",
    ])?;
    for (rail, pair, tested) in pairs(probed) {
        for (side, Direction { from, to }) in pair.directions().into_iter().enumerate() {
            let ends = [from, to]
                .map(|host| &rail.ends[host])
                .map(|end| [end.host.clone(), end.adapter.clone().unwrap_or_default()]);
            let figures = tested.best.map(|best| {
                let (flow, Latency { median, p99, worst }) = (best.flows[side], best.latency);
                let [gbps, median, p99, worst] =
                    [Bandwidth(flow.bytes_per_second).gbps(), median, p99, worst]
                        .map(|value| format!("{value:.3}"));
                [
                    gbps,
                    median,
                    p99,
                    worst,
                    flow.checked_bytes.to_string(),
                    flow.corrupt_messages.to_string(),
                ]
            });
            let tries = [tested.tries.to_string(), tested.failure.clone().unwrap_or_default()];
            let transport = probed.outcome.transport.name().to_owned();
            table.row(
                [transport]
                    .into_iter()
                    .chain(ends.concat())
                    .chain(tries)
                    .chain(figures.unwrap_or_default()),
            )?;
        }
    }
    table.finish()
}
