use std::collections::BTreeMap;
use std::io::{self, Write};

use fabwatch_model::text::{counted, grouped, printable};
use fabwatch_model::{
    Counter, CounterSet, PortId, PortStatus, Sample, Snapshot, Source, Span, Technology,
};

use super::{labels, or_dash, some_of};

/// A row for each port: its traffic, and whichever other counters have something to say.
pub fn write(
    out: &mut impl Write,
    source: &Source,
    snapshot: &Snapshot,
    is_first: bool,
) -> io::Result<()> {
    let (topology, stats) = (&*snapshot.topology, &snapshot.stats);
    let (labels, width) = labels(topology, |node| topology.label(node));
    writeln!(
        out,
        "{}Sweep of {source} at {:.3}\n",
        if is_first { "" } else { "\n" },
        snapshot.time
    )?;
    writeln!(
        out,
        "{:<width$}  PORT    LID  RATE           SENT   RECEIVED     SENT/S     RECV/S  ERRORS",
        "NODE"
    )?;
    let ports = topology.sorted_linked_ports();
    for &id in &ports {
        let (port, sample) = (topology.port(id), snapshot.sample(id));
        write!(
            out,
            "{}  {:>4}  {:>5}  {:<8}",
            labels[port.node.index()],
            port.number,
            or_dash(topology.lid_of(id)),
            or_dash(topology.xmit_rate(id))
        )?;
        if let Some(reason) = sample.status.reason() {
            writeln!(out, "  {} ({reason})", sample.status.name())?;
            continue;
        }
        let totals = CounterSet::DATA.iter().map(|counter| {
            sample
                .value(counter)
                .map(|words| words as f64 * sample.technology.units_per_count(counter))
        });
        for bytes in totals.chain(CounterSet::DATA.iter().map(|counter| sample.rate(counter))) {
            write_bytes(out, bytes)?;
        }
        write_remarks(out, &sample, &snapshot.totals(id, &sample))?;
        if let Some(quality) = sample.quality.filter(|quality| *quality < 5) {
            write!(out, "  quality {quality} of 5")?;
        }
        snapshot
            .error_records(id)
            .iter()
            .try_for_each(|record| write!(out, "  [{}]", record.cause))?;
        writeln!(out)?;
    }
    writeln!(out)?;
    snapshot
        .changes
        .iter()
        .try_for_each(|change| writeln!(out, "{}", printable(&change.summary(topology))))?;
    gaps(snapshot).iter().try_for_each(|gap| writeln!(out, "Incomplete: {gap}"))?;
    if topology.technology == Technology::OmniPath {
        let tallies = snapshot.tallies();
        writeln!(
            out,
            "Ports: {} silent, {} skipped, {} cleared by others, {} downgraded, {} with error records",
            tallies.silent_ports,
            tallies.skipped_ports,
            tallies.unexpectedly_cleared_ports,
            tallies.downgraded_ports,
            tallies.error_info_ports
        )?;
    }
    let cost = [
        counted(stats.mads_sent(), "MAD"),
        counted(stats.retries(), "retry"),
        counted(stats.timeouts(), "timeout"),
    ];
    let phases: Vec<String> = stats
        .phases
        .iter()
        .map(|phase| format!("{} {}", phase.name, grouped(phase.mads)))
        .collect();
    writeln!(
        out,
        "{} in {}; {} ({})",
        counted(ports.len(), "port"),
        Span(stats.duration),
        cost.join(", "),
        phases.join(", ")
    )
}

/// Three digits, by integers: formatting floats would take longer than the sweep's decoding.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // Under 10,000 and positive.
pub(super) fn write_bytes(out: &mut impl Write, bytes: Option<f64>) -> io::Result<()> {
    let Some(mut value) = bytes else { return write!(out, "{:>11}", "-") };
    let mut units = ["B ", "kB", "MB", "GB", "TB", "PB", "EB"].into_iter().peekable();
    while value >= 999.95 && units.len() > 1 {
        value /= 1000.0;
        units.next();
    }
    let tenths = (value * 10.0).round() as u32;
    write!(out, "{:>6}.{} {}", tenths / 10, tenths % 10, units.peek().unwrap_or(&""))
}

pub(super) fn write_remarks(
    out: &mut impl Write,
    sample: &Sample,
    totals: &[(Counter, u64)],
) -> io::Result<()> {
    let total =
        |counter| totals.iter().find(|(carried, _)| *carried == counter).map(|(_, total)| *total);
    let flags = [
        (sample.saturated, "saturated"),
        (sample.cleared, "cleared"),
        (sample.reset, "reset by the link"),
        (sample.rejected, "impossible step"),
    ];
    let flagged = sample.saturated | sample.cleared | sample.reset | sample.rejected;
    let errors = (sample.nonzero() | totals.iter().map(|(counter, _)| *counter).collect())
        - CounterSet::HEALTHY;
    for counter in (errors | flagged).iter() {
        let value = sample.value(counter).unwrap_or(0);
        write!(out, "  {} {value}", counter.name())?;
        let rise = sample
            .rise(counter)
            .filter(|rise| *rise > 0 && !flagged.contains(counter))
            .map(|rise| format!("+{rise}"));
        let states = flags
            .iter()
            .filter(|(set, _)| set.contains(counter))
            .map(|(_, state)| (*state).to_owned());
        let notes: Vec<String> = rise
            .into_iter()
            .chain(states)
            .chain(total(counter).map(|total| format!("total {total}")))
            .collect();
        if !notes.is_empty() {
            write!(out, " ({})", notes.join(", "))?;
        }
    }
    if !sample.unread.is_empty() {
        write!(out, "  ({} unread)", counted(sample.unread.iter().count(), "counter"))?;
    }
    Ok(())
}

/// What the sweep could not read, and why.
pub fn gaps(snapshot: &Snapshot) -> Vec<String> {
    let topology = &*snapshot.topology;
    let mut by_cause: BTreeMap<_, Vec<PortId>> = BTreeMap::new();
    for (id, _) in topology.ports().filter(|(_, port)| port.is_linked()) {
        let status = snapshot.status(id);
        if !status.is_left_out()
            && let Some(reason) = status.reason()
        {
            by_cause
                .entry((
                    if status.is_no_response() { "gave no response" } else { "skipped" },
                    reason,
                ))
                .or_default()
                .push(id);
        }
    }
    let describe = |((outcome, reason), ports): ((&str, &str), Vec<PortId>)| {
        let mut nodes: Vec<_> = ports.iter().map(|port| topology.port(*port).node).collect();
        nodes.dedup();
        format!(
            "{} {outcome} ({reason}) on {}",
            counted(ports.len(), "port"),
            some_of(nodes.iter().map(|node| topology.label(topology.node(*node))))
        )
    };
    let partly_read = snapshot
        .readings
        .iter()
        .filter(|reading| reading.status == PortStatus::Ok && !reading.unread.is_empty())
        .count();
    let others = [
        (partly_read > 0)
            .then(|| format!("{} gave only some counters", counted(partly_read, "port"))),
        snapshot.stats.send_error.clone(),
    ];
    by_cause
        .into_iter()
        .map(describe)
        .chain(others.into_iter().flatten())
        .chain(super::topology::gaps(topology))
        .collect()
}
