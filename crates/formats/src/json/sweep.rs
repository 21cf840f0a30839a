//! A sweep's document. Its ports are written by hand: they are 99% of it, hold nothing that needs
//! escaping, and through serde would take a tenth of a sweep's time.

use std::io::{self, Write};

use fabwatch_model::{Counter, CounterSet, PortId, PortStatus, Snapshot};
use jiff::fmt::temporal::DateTimePrinter;
use serde_json::json;

use super::{Document, named_ports, write_value};
use crate::Source;

const TIME: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

pub fn write_sweep(out: &mut impl Write, source: &Source, snapshot: &Snapshot) -> io::Result<()> {
    let topology = &*snapshot.topology;
    let mut text = Text(Vec::new());
    Document::begin(out, source)?
        .field("time", &TIME.timestamp_to_string(&snapshot.time))?
        .list("ports", topology.sorted_linked_ports(), |out, port| {
            text.0.clear();
            text.port(snapshot, port)?;
            out.write_all(&text.0)
        })?
        .list("changes", &snapshot.changes, |out, change| {
            write_value(out, &json!({"kind": change.kind(), "ports": named_ports(topology, &change.ports()), "summary": change.summary(topology)}))
        })?
        .field("stats", &super::stats(&snapshot.stats))?
        .end()
}

struct Text(Vec<u8>);

impl Text {
    fn port(&mut self, snapshot: &Snapshot, port: PortId) -> io::Result<()> {
        let (topology, sample) = (&snapshot.topology, snapshot.sample(port));
        write!(self.0, "{{\"guid\":\"{}\",\"port\":", topology.node_of(port).guid)?;
        self.integer(topology.port(port).number.into()).raw(",\"lid\":");
        match topology.lid_of(port) {
            Some(lid) => self.integer(lid.0.into()),
            None => self.raw("null"),
        };
        self.raw(",\"status\":\"").raw(sample.status.name());
        if sample.status == PortStatus::Ok {
            self.raw("\",\"time\":\"");
            TIME.print_timestamp(&snapshot.time_of(sample.at), &mut self.0)
                .map_err(io::Error::other)?;
        } else {
            self.raw("\",\"reason\":\"").raw(sample.status.reason().unwrap_or_default());
        }
        self.raw("\"");

        let values = sample
            .known
            .iter()
            .filter_map(|counter| Some((counter.name(), sample.value(counter)?)));
        self.object(",\"counters\":{", values, Self::integer);
        let rates = sample
            .rated()
            .iter()
            .filter_map(|counter| Some((counter.rate_name(), sample.rate(counter)?)));
        self.object(",\"rates\":{", rates, |text, rate| {
            if rate == 0.0 {
                text.raw("0.0")
            } else {
                text.raw(ryu::Buffer::new().format_finite(rate))
            }
        });
        self.object(
            ",\"totals\":{",
            snapshot
                .totals(port, &sample)
                .into_iter()
                .map(|(counter, total)| (counter.name(), total)),
            Self::integer,
        );

        self.names(",\"saturated\":[", sample.saturated).names(",\"cleared\":[", sample.cleared);
        for (start, set) in [(",\"unread\":[", sample.unread), (",\"rejected\":[", sample.rejected)]
        {
            if !set.is_empty() {
                self.names(start, set);
            }
        }
        self.raw("}");
        Ok(())
    }

    /// Left out if it has no members.
    fn object<T>(
        &mut self,
        start: &str,
        members: impl Iterator<Item = (&'static str, T)>,
        value: impl Fn(&mut Self, T) -> &mut Self,
    ) {
        let mut is_open = false;
        for (name, member) in members {
            if is_open { self.raw(",\"") } else { self.raw(start).raw("\"") }.raw(name).raw("\":");
            value(self, member);
            is_open = true;
        }
        self.raw(if is_open { "}" } else { "" });
    }

    fn names(&mut self, start: &str, set: CounterSet) -> &mut Self {
        self.raw(start);
        for (index, name) in set.iter().map(Counter::name).enumerate() {
            self.raw(if index == 0 { "\"" } else { ",\"" }).raw(name).raw("\"");
        }
        self.raw("]")
    }

    #[inline]
    fn integer(&mut self, value: u64) -> &mut Self {
        if value == 0 { self.raw("0") } else { self.raw(itoa::Buffer::new().format(value)) }
    }

    #[inline]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }
}
