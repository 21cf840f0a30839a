//! A sweep's document. Its ports are written by hand: they are 99% of it, hold nothing that needs
//! escaping, and through serde would take a tenth of a sweep's time.

use std::io::{self, Write};
use std::sync::LazyLock;

use fabwatch_model::{
    Counter, CounterSet, Guid, Moment, PortId, PortStatus, Reading, Sample, Snapshot, Source,
    Technology,
};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use serde_json::json;

use super::{Document, named_ports, write_value};
use crate::Excerpt;

const TIME: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

pub fn write_sweep<W: Write>(out: &mut W, source: &Source, snapshot: &Snapshot) -> io::Result<()> {
    write_sweep_excerpt(out, source, snapshot, &Excerpt::whole(snapshot))
}

pub fn write_sweep_excerpt<W: Write>(
    out: &mut W,
    source: &Source,
    snapshot: &Snapshot,
    excerpt: &Excerpt,
) -> io::Result<()> {
    let topology = &*snapshot.topology;
    let (mut text, mut repeated) = (Text(Vec::new()), Repeated::new(snapshot));
    let mut write_port = |out: &mut W, &port| {
        text.0.clear();
        text.port(snapshot, port, &mut repeated)?;
        out.write_all(&text.0)
    };
    let mut document =
        Document::begin(out, source)?.field("time", &TIME.timestamp_to_string(&snapshot.time))?;
    if let Some(since) = &excerpt.rolled_up_since {
        document = document.field("rolled_up_since", &TIME.timestamp_to_string(since))?;
    }
    document = document.field("technology", &topology.technology.name())?.list(
        "ports",
        &excerpt.ports,
        &mut write_port,
    )?;
    if topology.technology == Technology::OmniPath {
        document = document
            .list("management_ports", &excerpt.management_ports, write_port)?
            .field("tallies", &excerpt.tallies)?;
    }
    document
        .list("changes", &snapshot.changes, |out, change| {
            write_value(out, &json!({"kind": change.kind(), "ports": named_ports(topology, &change.ports()), "summary": change.summary(topology)}))
        })?
        .field("stats", &super::stats(&snapshot.stats))?
        .end()
}

static COUNTERS: LazyLock<Keys> = LazyLock::new(|| Keys::new(Counter::name, "0"));
static RATES: LazyLock<Keys> = LazyLock::new(|| Keys::new(Counter::rate_name, "0.0"));

/// `,"name":0` for every counter in a row, so that a stretch of zeros is one copy.
struct Keys {
    text: Vec<u8>,
    starts: [usize; Counter::COUNT + 1],
    zero: &'static str,
}

impl Keys {
    fn new(name: fn(Counter) -> &'static str, zero: &'static str) -> Self {
        let mut keys = Self { text: Vec::new(), starts: [0; _], zero };
        for counter in Counter::ALL {
            keys.text.extend([",\"", name(counter), "\":", zero].concat().bytes());
            keys.starts[counter as usize + 1] = keys.text.len();
        }
        keys
    }
}

/// The text that neighbouring ports share: their node's GUID, and the second of their reading.
struct Repeated {
    guid: (Guid, [u8; 18]),
    /// When the sweep's clock read 0, in microseconds since 1970.
    epoch: i64,
    /// A second since 1970, and its time up to the decimal point.
    second: Option<(i64, String)>,
}

impl Repeated {
    fn new(snapshot: &Snapshot) -> Self {
        let epoch = snapshot.time_of(Moment::default()).as_microsecond();
        Self { guid: (Guid(0), Guid(0).to_ascii()), epoch, second: None }
    }

    fn write_guid(&mut self, out: &mut Vec<u8>, guid: Guid) {
        if self.guid.0 != guid {
            self.guid = (guid, guid.to_ascii());
        }
        out.extend_from_slice(&self.guid.1);
    }

    fn write_time(&mut self, out: &mut Vec<u8>, at: Moment) {
        let time = self.epoch.saturating_add(at.signed_micros().max(0));
        let (second, micros) = (time.div_euclid(1_000_000), time.rem_euclid(1_000_000));
        self.second.take_if(|(last, _)| *last != second);
        let (_, start) = self.second.get_or_insert_with(|| {
            let whole = Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
            (second, TIME.timestamp_to_string(&whole).replace("000000Z", ""))
        });
        out.extend_from_slice(start.as_bytes());
        // The leading 1 keeps the zeros.
        out.extend_from_slice(&itoa::Buffer::new().format(1_000_000 + micros).as_bytes()[1..]);
        out.push(b'Z');
    }
}

struct Text(Vec<u8>);

impl Text {
    fn port(
        &mut self,
        snapshot: &Snapshot,
        port: PortId,
        repeated: &mut Repeated,
    ) -> io::Result<()> {
        let (topology, sample) = (&snapshot.topology, snapshot.sample(port));
        repeated.write_guid(&mut self.raw("{\"guid\":\"").0, topology.node_of(port).guid);
        self.raw("\",\"port\":");
        self.integer(topology.port(port).number.into()).raw(",\"lid\":");
        match topology.lid_of(port) {
            Some(lid) => self.integer(lid.0.into()),
            None => self.raw("null"),
        };
        if sample.status == PortStatus::Ok {
            repeated.write_time(&mut self.raw(",\"status\":\"ok\",\"time\":\"").0, sample.at);
        } else {
            self.raw(",\"status\":\"").raw(sample.status.name());
            self.raw("\",\"reason\":\"").raw(sample.status.reason().unwrap_or_default());
        }
        self.raw("\"");

        self.counters_and_rates(&sample);
        if snapshot.readings.get(port.index()).is_some_and(|it| !it.offsets.is_empty()) {
            self.totals(snapshot.totals(port, &sample));
        }
        self.doubts(&sample);
        for value in snapshot.readings.get(port.index()).into_iter().flat_map(Reading::gauges) {
            let number = value.number().to_string();
            self.raw(",\"").raw(value.gauge.name()).raw("\":").raw(&number);
        }
        if let Some(measurement) = snapshot.measurement(port) {
            write_value(&mut self.raw(",\"measured\":").0, &measurement.to_json())?;
        }
        if sample.technology == Technology::OmniPath {
            self.omni_path(snapshot, port)?;
        }
        self.raw("}");
        Ok(())
    }

    fn totals(&mut self, totals: Vec<(Counter, u64)>) {
        let carried = totals.iter().map(|(counter, _)| *counter).collect();
        let mut totals = totals.into_iter();
        self.object(",\"totals\":", &COUNTERS, carried, carried, |text, _| {
            text.integer(totals.next().map_or(0, |(_, total)| total));
        });
    }

    /// The lists of counters that have no rate.
    fn doubts(&mut self, sample: &Sample) {
        let Sample { saturated, cleared, unread, rejected, untimed, reset, coarse, .. } = *sample;
        if (saturated | cleared | unread | rejected | untimed | reset | coarse).is_empty() {
            self.raw(",\"saturated\":[],\"cleared\":[]");
            return;
        }
        self.names(",\"saturated\":[", saturated).names(",\"cleared\":[", cleared);
        for (start, set) in [
            (",\"unread\":[", unread),
            (",\"rejected\":[", rejected),
            (",\"untimed\":[", untimed),
            (",\"reset\":[", reset),
            (",\"coarse\":[", coarse),
        ] {
            if !set.is_empty() {
                self.names(start, set);
            }
        }
    }

    fn counters_and_rates(&mut self, sample: &Sample) {
        self.object(
            ",\"counters\":",
            &COUNTERS,
            sample.known,
            sample.nonzero(),
            |text, counter| {
                text.integer(sample.value(counter).unwrap_or(0));
            },
        );
        self.object(",\"rates\":", &RATES, sample.rated(), sample.risen(), |text, counter| {
            text.raw(zmij::Buffer::new().format(sample.rate(counter).unwrap_or(0.0)));
        });
    }

    fn omni_path(&mut self, snapshot: &Snapshot, port: PortId) -> io::Result<()> {
        let vls = snapshot.vl_samples(port);
        for (index, (number, sample)) in vls.iter().enumerate() {
            self.raw(if index == 0 { ",\"vls\":[{\"vl\":" } else { ",{\"vl\":" })
                .integer((*number).into());
            self.counters_and_rates(sample);
            self.raw(if index + 1 == vls.len() { "}]" } else { "}" });
        }
        let records = snapshot.error_records(port);
        if !records.is_empty() {
            write_value(&mut self.raw(",\"error_info\":").0, &records)?;
        }
        Ok(())
    }

    /// Left out if it has no members. `value` writes each of `nonzero`, in order.
    fn object(
        &mut self,
        name: &str,
        keys: &Keys,
        members: CounterSet,
        nonzero: CounterSet,
        mut value: impl FnMut(&mut Self, Counter),
    ) {
        if members.is_empty() {
            return;
        }
        let start = self.raw(name).0.len();
        for run in members.runs() {
            let mut from = keys.starts[run.start];
            for counter in (nonzero
                & CounterSet::range(Counter::ALL[run.start], Counter::ALL[run.end - 1]))
            .iter()
            {
                let next = keys.starts[counter as usize + 1];
                self.0.extend_from_slice(&keys.text[from..next - keys.zero.len()]);
                value(self, counter);
                from = next;
            }
            self.0.extend_from_slice(&keys.text[from..keys.starts[run.end]]);
        }
        // In place of the first member's comma.
        self.0[start] = b'{';
        self.raw("}");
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
        self.raw(itoa::Buffer::new().format(value))
    }

    #[inline]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }
}
