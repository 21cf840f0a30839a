//! Prometheus's text format, for a textfile collector. Series are by host: pairs would be too many.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use fabwatch_export::{Family, write_families};
use fabwatch_model::{Observation, Verdict};

use super::Probed;

pub fn write_metrics(out: &mut impl Write, probed: &Probed) -> io::Result<()> {
    let Probed { outcome, report, .. } = probed;
    let transport = ("transport", outcome.transport.name());
    let mut up = Family::gauge(
        "fabwatch_probe_agent_up",
        "Whether the host's agent served the whole probe.",
    );
    let lost = BTreeSet::from_iter(outcome.unreachable.iter().map(|(host, _)| host));
    for host in &outcome.hosts {
        up = up.with(&[("host", host)], !lost.contains(host));
    }

    let mut reference = Family::gauge(
        "fabwatch_probe_reference_bytes_per_second",
        "The rate that a rail's results are judged by.",
    );
    let mut rates = Family::gauge(
        "fabwatch_probe_bandwidth_bytes_per_second",
        "A host's median rate with its partners.",
    );
    let mut latencies = Family::gauge(
        "fabwatch_probe_latency_seconds",
        "Half a round trip between a host and its partners.",
    );
    for rail in &outcome.rails {
        if let Some(rate) = outcome.reference(rail) {
            reference = reference
                .with(&[("rail", rail.adapter.as_deref().unwrap_or_default()), transport], rate.0);
        }
        for (end, summary) in rail.ends.iter().zip(rail.summaries()) {
            let Some(summary) = summary else { continue };
            let labels = |last| {
                [
                    ("host", end.host.as_str()),
                    ("adapter", end.adapter.as_deref().unwrap_or_default()),
                    transport,
                    last,
                ]
            };
            for (direction, rate) in [("send", summary.sends), ("receive", summary.receives)] {
                rates = rates.with(&labels(("direction", direction)), rate.0);
            }
            let latency = summary.latency;
            for (statistic, micros) in
                [("median", latency.median), ("p99", latency.p99), ("worst", latency.worst)]
            {
                latencies = latencies.with(&labels(("statistic", statistic)), micros / 1e6);
            }
        }
    }

    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for finding in &report.findings {
        // A finding about a link or several hosts has no `host` label.
        let host = match &finding.evidence.observed {
            Observation::Probe(probe) if probe.hosts.len() == 1 => probe.hosts[0].as_str(),
            _ => "",
        };
        *counts.entry((finding.kind.name(), finding.severity.name(), host)).or_default() += 1;
    }
    let findings = counts.into_iter().fold(
        Family::gauge("fabwatch_probe_findings", "The number of findings."),
        |family, ((kind, severity, host), count)| {
            family.with(&[("kind", kind), ("severity", severity), ("host", host)], count)
        },
    );
    let status = [Verdict::Ok, Verdict::Warning, Verdict::Critical, Verdict::Unknown]
        .iter()
        .position(|it| *it == report.verdict);
    let families = [
        Family::gauge(
            "fabwatch_probe_status",
            "0 nothing wrong, 1 warning, 2 critical, 3 could not tell.",
        )
        .of(status),
        Family::gauge("fabwatch_probe_timestamp_seconds", "When the probe began.")
            .of(Some(probed.time.as_duration().as_secs_f64())),
        Family::gauge("fabwatch_probe_duration_seconds", "How long its tests took.")
            .of(Some(outcome.elapsed.as_secs_f64())),
        up,
        findings,
        reference,
        rates,
        latencies,
    ];
    write_families(out, &families)
}
