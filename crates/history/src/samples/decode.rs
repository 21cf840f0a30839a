//! From rows back to what a sweep said of a port.

use std::collections::BTreeSet;
use std::ops::Range;

use fabwatch_model::{
    Count, Counter, CounterSet, ErrorRecord, GaugeValue, Measurement, Moment, Offset, PortStatus,
    Reading, Recorded, Technology,
};
use serde::Deserialize;

use super::{
    CARRIED, ERROR_RECORDS, EXTRA, FLAGS, GaugeDecoder, PLAUSIBLE, REASON, SPAN, STEP, TICK,
    VOIDING_FLAGS, vl_in, vl_prefix,
};
use crate::table::{Column, Row, Table};

/// One port in one sweep, or over several.
#[derive(Debug, Default)]
pub(crate) struct Stored {
    /// In the last of them. The rest is from the last in which it was read.
    pub(crate) status: PortStatus,
    pub(crate) recorded: Recorded,
    read_at_us: i64,
    carried: Vec<(Counter, [Offset; 2])>,
    plausible: Vec<(Counter, u32)>,
    gauges: Vec<GaugeValue>,
    /// The last that was made.
    pub(crate) measurement: Option<Measurement>,
    tick: Option<u8>,
    records: Vec<ErrorRecord>,
}

impl Stored {
    /// Makes `self` span `later` too.
    pub(crate) fn extend(&mut self, mut later: Self) {
        later.measurement = later.measurement.or(self.measurement.take());
        if later.read_at_us == 0 {
            self.measurement = later.measurement;
            self.status = later.status;
            return;
        }
        later.recorded.extend_back(&self.recorded);
        for record in later.records.iter_mut() {
            record.is_new |=
                self.records.iter().any(|old| old.is_new && old.counter == record.counter);
        }
        *self = later;
    }

    pub(crate) fn into_reading(mut self, technology: Technology, epoch_us: i64) -> Reading {
        if self.status != PortStatus::Ok {
            return Reading { status: self.status, ..Reading::default() };
        }
        let at = Moment::new(self.read_at_us.saturating_sub(epoch_us).try_into().unwrap_or(0), 0);
        self.recorded.at = at;
        for (_, vl) in self.recorded.vls.iter_mut() {
            vl.at = at;
        }
        let mut reading = self.recorded.to_reading(technology, false);
        if technology == Technology::OmniPath {
            reading.omni_path_mut().records = Some(self.records.into());
        } else {
            reading.infiniband_mut().narrow.store(at, CounterSet::NONE, &self.plausible);
        }
        reading.unread = self.recorded.unread;
        reading.tick = self.tick;
        for value in self.gauges {
            reading.set_gauge(value);
        }
        reading.recorded = Some(Box::new(self.recorded));
        reading.offsets = self.carried.into_iter().collect();
        reading
    }
}

/// Reads a table port by port, and each port's rows in order.
pub(crate) struct Decoder<'a> {
    reason: &'a Column,
    clock: Running<'a>,
    gauges: GaugeDecoder<'a>,
    tick: &'a Column,
    error_records: &'a Column,
    whole: Counts<'a>,
    vls: Vec<(u8, Counts<'a>)>,
    /// The totals are those before this row.
    summed: Row,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(table: &'a Table) -> Self {
        let vls: BTreeSet<u8> = table.columns.keys().filter_map(|name| vl_in(name)).collect();
        Self {
            reason: table.column(REASON),
            clock: Running::new(table, SPAN),
            gauges: GaugeDecoder::new(table),
            tick: table.column(TICK),
            error_records: table.column(ERROR_RECORDS),
            whole: Counts::new(table, ""),
            vls: vls.into_iter().map(|vl| (vl, Counts::new(table, &vl_prefix(vl)))).collect(),
            summed: 0,
        }
    }

    /// Whether a column is needed for the rises of `counters`.
    pub(crate) fn needs(name: &str, counters: CounterSet) -> bool {
        name == REASON
            || name.starts_with(SPAN)
            || FLAGS[..VOIDING_FLAGS].contains(&name)
            || counters.iter().any(|counter| name.starts_with(counter.name()))
    }

    pub(crate) fn begin_port(&mut self, first_row: Row) {
        self.summed = first_row;
        self.clock.total = 0;
        for counts in
            std::iter::once(&mut self.whole).chain(self.vls.iter_mut().map(|vl| &mut vl.1))
        {
            for columns in counts.counters.iter_mut() {
                columns.running.total = 0;
            }
        }
    }

    /// `rows` are not empty, and follow those of the last call.
    pub(crate) fn decode(&mut self, rows: Range<Row>) -> Stored {
        let reason = self.reason.text(rows.end - 1);
        // A reason from a later version at least says that the port was skipped.
        let known = |reason| PortStatus::from_reason(reason).unwrap_or(PortStatus::Excluded);
        let mut stored = Stored {
            status: reason.map_or(PortStatus::Ok, known),
            measurement: self.gauges.last_measurement(rows.clone()),
            ..Stored::default()
        };
        let Some(shown) = rows.clone().rev().find(|row| self.reason.get(*row).is_none()) else {
            return stored;
        };
        let (skipped, rows) = (self.summed..rows.start, rows.start..shown + 1);
        self.summed = rows.end;

        let span = self.clock.advance(&skipped, &rows);
        let micros = span.unwrap_or(0).cast_unsigned();
        stored.read_at_us = self.clock.total;
        stored.recorded = self.whole.decode(&skipped, &rows, micros);
        for (number, counts) in &mut self.vls {
            let vl = counts.decode(&skipped, &rows, micros);
            if !vl.known.is_empty() {
                stored.recorded.vls.push((*number, vl));
            }
        }
        for columns in &self.whole.counters {
            if let Some(carried) = columns.carried.get(shown).map(i64::cast_unsigned) {
                let (offset, none) = (Offset { added: carried, base: None }, Offset::default());
                let is_narrow = CounterSet::DETAILS.contains(columns.counter);
                let forms = if is_narrow { [none, offset] } else { [offset, none] };
                stored.carried.push((columns.counter, forms));
            }
            let plausible = columns.plausible.get(shown).and_then(|value| value.try_into().ok());
            stored.plausible.extend(plausible.map(|value| (columns.counter, value)));
        }
        stored.gauges = self.gauges.with_counters(shown);
        stored.tick = self.tick.get(shown).and_then(|value| value.try_into().ok());
        stored.records = self.error_records.text(shown).map(parse_records).unwrap_or_default();
        stored
    }
}

/// A column of rises, and the total that it and its steps have reached.
struct Running<'a> {
    rises: &'a Column,
    steps: &'a Column,
    total: i64,
}

impl<'a> Running<'a> {
    fn new(table: &'a Table, name: &str) -> Self {
        Self { rises: table.column(name), steps: table.column(&format!("{name}{STEP}")), total: 0 }
    }

    /// Returns the rise in `rows`.
    #[inline]
    fn advance(&mut self, skipped: &Range<Row>, rows: &Range<Row>) -> Option<i64> {
        let unseen = if skipped.is_empty() { None } else { self.rises.sum(skipped.clone()) };
        let rise = self.rises.sum(rows.clone());
        let steps = self.steps.sum(skipped.start..rows.end);
        self.total =
            [unseen, rise, steps].into_iter().flatten().fold(self.total, i64::wrapping_add);
        rise
    }
}

struct CounterColumns<'a> {
    counter: Counter,
    running: Running<'a>,
    carried: &'a Column,
    extra: &'a Column,
    plausible: &'a Column,
}

/// The counters of a port, or of one virtual lane.
struct Counts<'a> {
    counters: Vec<CounterColumns<'a>>,
    flags: [&'a Column; FLAGS.len()],
}

impl<'a> Counts<'a> {
    fn new(table: &'a Table, prefix: &str) -> Self {
        let columns = |counter: Counter| {
            let name = format!("{prefix}{}", counter.name());
            let running = Running::new(table, &name);
            (!(running.rises.is_null() && running.steps.is_null())).then(|| {
                let [carried, extra, plausible] = [CARRIED, EXTRA, PLAUSIBLE]
                    .map(|suffix| table.column(&format!("{name}{suffix}")));
                CounterColumns { counter, running, carried, extra, plausible }
            })
        };
        Self {
            counters: Counter::ALL.into_iter().filter_map(columns).collect(),
            flags: FLAGS.map(|name| table.column(&format!("{prefix}{name}"))),
        }
    }

    fn decode(&mut self, skipped: &Range<Row>, rows: &Range<Row>, micros: u64) -> Recorded {
        let (last, is_single) = (rows.end - 1, rows.len() == 1);
        let [saturated, cleared, rejected, reset, unread, coarse, untimed] =
            std::array::from_fn(|index| {
                let from = if index < VOIDING_FLAGS { rows.start } else { last };
                let lists = self.flags[index].runs(from..rows.end);
                let names = lists.flat_map(|(_, list)| self.flags[index].text_of(list).split(' '));
                names.filter_map(Counter::from_name).collect()
            });
        let mut recorded = Recorded {
            micros,
            saturated,
            cleared,
            rejected,
            reset,
            unread,
            coarse,
            untimed,
            ..Recorded::default()
        };
        for CounterColumns { counter, running, carried, extra, .. } in &mut self.counters {
            let rise = running.advance(skipped, rows);
            let is_known = (is_single && rise.is_some())
                || running.rises.get(last).or_else(|| running.steps.get(last)).is_some();
            recorded.known.insert_if(*counter, is_known);
            recorded.has_rise.insert_if(*counter, rise.is_some());
            if running.total != 0 || rise.is_some_and(|rise| rise != 0) {
                recorded.counts.push(Count {
                    counter: *counter,
                    value: running
                        .total
                        .wrapping_sub(carried.get(last).unwrap_or(0))
                        .cast_unsigned(),
                    rise: rise.unwrap_or(0).cast_unsigned(),
                    extra_micros: extra.get(last).filter(|_| is_single).unwrap_or(0),
                });
            }
        }
        recorded
    }
}

fn parse_records(text: &str) -> Vec<ErrorRecord> {
    #[derive(Deserialize)]
    struct Written {
        counter: String,
        cause: String,
        new: bool,
    }
    let record = |Written { counter, cause, new }| {
        Some(ErrorRecord { counter: Counter::from_name(&counter)?, cause, is_new: new })
    };
    serde_json::from_str::<Vec<_>>(text)
        .unwrap_or_default()
        .into_iter()
        .filter_map(record)
        .collect()
}
