//! Our JSON documents, one to a line.

mod read;
mod report;
mod sweep;
mod topology;

use std::io::{self, Write};

use fabwatch_model::text::is_unsafe;
use fabwatch_model::{PortId, Source, SweepStats, Topology};
use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use self::read::{Values, parse_topology};
pub use self::report::{census, write_report, write_traces};
pub use self::sweep::{write_sweep, write_sweep_excerpt};
pub use self::topology::write_topology;

const SCHEMA: u32 = 1;

/// Writes a document field by field, so that a large one is never held whole.
#[derive(Debug)]
pub struct Document<'a, W: Write>(&'a mut W);

impl<'a, W: Write> Document<'a, W> {
    pub fn begin(out: &'a mut W, source: &Source) -> io::Result<Self> {
        Self::begin_from(out, &source.to_json())
    }

    /// A probe's source is its transport, and the fabric that was read beside it, if any.
    pub fn begin_probe(
        out: &'a mut W,
        transport: &str,
        fabric: Option<&Source>,
    ) -> io::Result<Self> {
        let source = serde_json::json!({
            "transport": transport,
            "fabric": fabric.map(Source::to_json),
            "simulated": fabric.is_some_and(Source::is_simulated),
        });
        Self::begin_from(out, &source)
    }

    /// For a source that a server has described.
    pub fn begin_from(out: &'a mut W, source: &impl Serialize) -> io::Result<Self> {
        write!(out, "{{\"schema\":{SCHEMA}")?;
        Self(out).field("source", source)
    }

    pub fn field(self, name: &'static str, value: &impl Serialize) -> io::Result<Self> {
        write!(self.0, ",\"{name}\":")?;
        write_value(self.0, value)?;
        Ok(self)
    }

    pub fn list<T>(
        self,
        name: &'static str,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut W, T) -> io::Result<()>,
    ) -> io::Result<Self> {
        write!(self.0, ",\"{name}\":[")?;
        for (index, item) in items.into_iter().enumerate() {
            self.0.write_all(if index == 0 { b"" } else { b"," })?;
            write(self.0, item)?;
        }
        self.0.write_all(b"]")?;
        Ok(self)
    }

    pub fn end(self) -> io::Result<()> {
        self.0.write_all(b"}\n")
    }
}

pub fn write_value(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(out, TerminalSafe))?)
}

/// Also escapes the characters that JSON allows raw but a terminal obeys.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if !fragment.contains(is_unsafe) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|c| {
            if is_unsafe(c) { write!(out, "\\u{:04x}", u32::from(c)) } else { write!(out, "{c}") }
        })
    }
}

fn named_port(topology: &Topology, id: PortId) -> Value {
    let node = topology.node_of(id);
    let mut port =
        json!({"guid": node.guid, "port": topology.port(id).number, "name": node.name()});
    if let Some(panel) = topology.panel_label(id) {
        port["panel"] = json!(panel);
    }
    port
}

pub(crate) fn named_ports(topology: &Topology, ports: &[PortId]) -> Vec<Value> {
    ports.iter().map(|port| named_port(topology, *port)).collect()
}

fn stats(stats: &SweepStats) -> Value {
    let phases = stats.phases.iter().map(|phase| {
        let microseconds = phase.round_trip.map(|times| times.map(|time| time.as_nanos() as f64 / 1e3));
        json!({
            "name": phase.name,
            "mads": phase.mads,
            "retries": phase.retries,
            "timeouts": phase.timeouts,
            "seconds": phase.duration.as_secs_f64(),
            "rtt_us": microseconds.map(|[min, mean, max]| json!({"min": min, "mean": mean, "max": max})),
        })
    });
    let mut fields = json!({
        "seconds": stats.duration.as_secs_f64(),
        "mads_sent": stats.mads_sent(),
        "retries": stats.retries(),
        "timeouts": stats.timeouts(),
        "busy": stats.busy,
        "redirects": stats.redirects,
        "dropped_replies": stats.dropped_replies,
        "send_failures": stats.send_failures,
        "send_error": stats.send_error,
        "windows": {"smp": stats.smp_window, "counters": stats.window, "node": stats.node_window},
        "phases": phases.collect::<Value>(),
    });
    if let Some(storing) = stats.storing {
        fields["store_seconds"] = storing.as_secs_f64().into();
    }
    if stats.unasked_agents > 0 {
        fields["unasked_nodes"] = stats.unasked_agents.into();
    }
    if !stats.checks_behind.is_zero() {
        fields["checks_behind_seconds"] = stats.checks_behind.as_secs_f64().into();
    }
    if let Some(loss) = &stats.loss {
        fields["management_loss"] = json!({"lost": loss.lost, "sent": loss.sent});
    }
    if let Some(lateness) = stats.lateness {
        fields["late_because"] = lateness.cause.name().into();
    }
    fields
}
