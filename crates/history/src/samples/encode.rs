//! One sweep as a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabwatch_model::{
    Counter, CounterSet, Measurements, PortId, PortStatus, Reading, Sample, Snapshot,
};
use serde_json::json;

use super::gauges::GaugeEncoder;
use super::{
    CARRIED, ERROR_RECORDS, EXTRA, FLAGS, GUID, Key, PLAUSIBLE, PORT, REASON, Record, SPAN, STEP,
    TICK, TIME, TWIN, vl_prefix,
};
use crate::table::{Column, Kind, Row, Table};

/// `ports` has every port of the topology, in order of key. `stored` are the measurements that
/// earlier sweeps have stored.
pub(crate) fn encode(
    snapshot: &Snapshot,
    record: Record,
    ports: &[(Key, PortId)],
    stored: &Measurements,
) -> Table {
    let [mut port, mut twin, mut span, mut clock_step, mut tick] = numbers();
    let mut guid = Column::new(Kind::Unsigned);
    let [mut reason, mut error_records] = [(); 2].map(|()| Column::new(Kind::Text));
    let (mut whole, mut vls) = (Counts::new(), BTreeMap::<u8, Counts>::new());

    let mut table = Table::default();
    let mut gauges = GaugeEncoder::default();
    for &(key, id) in ports {
        let is_stored = |now: &&Arc<_>| stored.get(id).is_some_and(|old| Arc::ptr_eq(old, now));
        let measurement = snapshot.inspection.measurements.get(id).filter(|now| !is_stored(now));
        if snapshot.status(id) == PortStatus::NotLinked && measurement.is_none() {
            continue;
        }
        let row = table.rows;
        table.rows += 1;
        guid.set(row, key.guid.cast_signed());
        port.set(row, key.port);
        twin.set_nonzero(row, key.twin);
        if let Some(measurement) = measurement {
            gauges.add_measurement(row, measurement);
        }
        if let Some(why) = snapshot.status(id).reason() {
            reason.set_text(row, why);
            continue;
        }
        let sample = snapshot.sample(id);
        let span_us = span_of(&sample, snapshot.earlier.get(id.index()));
        let read_at = record.epoch_us().wrapping_add_unsigned(sample.at.micros());
        set_total(&mut span, &mut clock_step, row, span_us, read_at);
        let span_us = span_us.unwrap_or(0);
        whole.add(row, &sample, &snapshot.totals(id, &sample), span_us);
        for (number, sample) in snapshot.vl_samples(id) {
            vls.entry(number).or_insert_with(Counts::new).add(row, &sample, &[], span_us);
        }
        for value in snapshot.readings[id.index()].gauges() {
            gauges.add_gauge(row, value);
        }
        if let Some(value) = snapshot.readings[id.index()].tick {
            tick.set(row, value.into());
        }
        if !snapshot.error_records(id).is_empty() {
            let list = snapshot.error_records(id).iter().map(|record| {
                json!({"counter": record.counter.name(), "cause": record.cause, "new": record.is_new})
            });
            error_records.set_text(row, &list.collect::<serde_json::Value>().to_string());
        }
    }

    let rows = 0..table.rows;
    table.column_mut(TIME, Kind::Time).fill(rows, record.time_us());
    table.insert(format!("{SPAN}{STEP}"), clock_step);
    for (name, column) in [
        (GUID, guid),
        (PORT, port),
        (TWIN, twin),
        (REASON, reason),
        (SPAN, span),
        (TICK, tick),
        (ERROR_RECORDS, error_records),
    ] {
        table.insert(name, column);
    }
    gauges.add_to(&mut table);
    whole.add_to(&mut table, "");
    for (number, counts) in vls {
        counts.add_to(&mut table, &vl_prefix(number));
    }
    table
}

/// The counters of a port, or of one virtual lane.
struct Counts {
    /// For each counter, a column for each of `SUFFIXES`.
    counters: Vec<[Column; 5]>,
    /// With the last set, spelled out.
    flags: [(Column, CounterSet, String); FLAGS.len()],
}

impl Counts {
    const SUFFIXES: [&str; 5] = ["", STEP, CARRIED, EXTRA, PLAUSIBLE];

    fn new() -> Self {
        Self {
            counters: Counter::ALL.iter().map(|_| numbers()).collect(),
            flags: FLAGS.map(|_| (Column::new(Kind::Text), CounterSet::NONE, String::new())),
        }
    }

    fn add(&mut self, row: Row, sample: &Sample, totals: &[(Counter, u64)], span_us: i64) {
        for counter in sample.known.iter() {
            let [rises, steps, carried, extra, plausible] = &mut self.counters[counter as usize];
            let value = sample.value(counter).unwrap_or(0);
            let total =
                totals.iter().find(|total| total.0 == counter).map_or(value, |total| total.1);
            let rise = sample.rise(counter).map(u64::cast_signed);
            set_total(rises, steps, row, rise, total.cast_signed());
            carried.set_nonzero(row, total.wrapping_sub(value).cast_signed());
            if sample.risen().contains(counter) {
                extra.set_nonzero(row, sample.seconds(counter).map_or(span_us, micros) - span_us);
            }
            if value > 0 && CounterSet::ERRORS.contains(counter) {
                let narrow = sample.plausible_errors(counter).filter(|narrow| *narrow != value);
                if let Some(narrow) = narrow {
                    plausible.set(row, narrow.cast_signed());
                }
            }
        }
        let Sample { saturated, cleared, rejected, reset, unread, coarse, untimed, .. } = *sample;
        let sets = [saturated, cleared, rejected, reset, unread, coarse, untimed];
        for ((column, last, names), set) in self.flags.iter_mut().zip(sets) {
            if set.is_empty() {
                continue;
            }
            if set != *last {
                *last = set;
                *names = set.iter().map(Counter::name).collect::<Vec<_>>().join(" ");
            }
            column.set_text(row, names);
        }
    }

    fn add_to(self, table: &mut Table, prefix: &str) {
        for (counter, columns) in Counter::ALL.into_iter().zip(self.counters) {
            for (suffix, column) in Self::SUFFIXES.into_iter().zip(columns) {
                table.insert(format!("{prefix}{}{suffix}", counter.name()), column);
            }
        }
        for (name, (column, ..)) in FLAGS.into_iter().zip(self.flags) {
            table.insert(format!("{prefix}{name}"), column);
        }
    }
}

fn numbers<const N: usize>() -> [Column; N] {
    [(); N].map(|()| Column::new(Kind::Signed))
}

/// A total is known where either column has a value.
#[inline]
fn set_total(rises: &mut Column, steps: &mut Column, row: Row, rise: Option<i64>, total: i64) {
    match rise {
        Some(rise) => {
            rises.set(row, rise);
            steps.set_nonzero(row, total.wrapping_sub(rise));
        }
        None => steps.set(row, total),
    }
}

/// The time since the port's last reading, if anything can have risen in it.
fn span_of(sample: &Sample, earlier: Option<&Reading>) -> Option<i64> {
    let of_a_rise = sample.known.iter().find_map(|counter| sample.seconds(counter)).map(micros)?;
    let since =
        |last: &Reading| sample.at.signed_micros().checked_sub(last.last_read().signed_micros());
    Some(earlier.and_then(since).filter(|span| *span > 0).unwrap_or(of_a_rise))
}

/// A time that a full link proved is no whole number. Rounded down, it is proved again on replay.
#[allow(clippy::cast_possible_truncation)] // Saturates.
fn micros(seconds: f64) -> i64 {
    let nearest = (seconds * 1e6).round();
    (if nearest / 1e6 > seconds { nearest - 1.0 } else { nearest }) as i64
}
