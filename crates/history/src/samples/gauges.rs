//! The columns of gauges and of the inventory.
//!
//! A measurement is stored once, in the row of the sweep that first had it, with its time in
//! [`MEASURED_AT`]. A gauge that comes with the counters is in every row.

use std::collections::BTreeMap;
use std::ops::Range;

use fabwatch_model::{Gauge, GaugeValue, Index, Item, Measurement};
use jiff::Timestamp;

use crate::table::{Column, Kind, Row, Table};

pub(crate) const MEASURED_AT: &str = "measured_at";
/// Format 1 gave the link quality a shorter name, and whole numbers.
pub(super) const QUALITY: &str = "quality";
/// After a gauge's column, in a roll-up.
pub(super) const STATISTICS: [&str; 3] = ["_min", "_mean", "_max"];

fn column_name(gauge: Gauge, index: u8) -> String {
    match gauge.info().index {
        _ if gauge == Gauge::LinkQuality => QUALITY.to_owned(),
        Index::None => gauge.name().to_owned(),
        kind => format!("{}_{}", gauge.name(), kind.name_of(index)),
    }
}

/// The gauge and the index that a column holds.
pub(super) fn gauge_in(column: &str) -> Option<(Gauge, u8)> {
    if column == QUALITY {
        return Some((Gauge::LinkQuality, 0));
    }
    Gauge::from_name(column).map(|gauge| (gauge, 0)).or_else(|| {
        let (name, index) = column.rsplit_once('_')?;
        let gauge = Gauge::from_name(name)?;
        Some((gauge, gauge.info().index.parse(index)?))
    })
}

/// Whether a column is filled only in the rows that have a measurement.
pub(crate) fn is_measured(column: &str) -> bool {
    column == MEASURED_AT
        || Item::from_name(column).is_some()
        || gauge_in(column).is_some_and(|(gauge, _)| !gauge.comes_with_counters())
}

pub(super) fn has_statistics(column: &str) -> bool {
    gauge_in(column).is_some_and(|(gauge, _)| gauge.info().metric.is_some())
}

#[derive(Default)]
pub(super) struct GaugeEncoder {
    times: Option<Column>,
    gauges: BTreeMap<(Gauge, u8), Column>,
    inventory: BTreeMap<Item, Column>,
}

impl GaugeEncoder {
    pub(super) fn add_gauge(&mut self, row: Row, value: GaugeValue) {
        let kind = if value.gauge == Gauge::LinkQuality { Kind::Signed } else { Kind::Real };
        let column = self.gauges.entry((value.gauge, value.index));
        column.or_insert_with(|| Column::new(kind)).set_number(row, value.value);
    }

    pub(super) fn add_measurement(&mut self, row: Row, measurement: &Measurement) {
        let times = self.times.get_or_insert_with(|| Column::new(Kind::Time));
        times.set(row, measurement.time.as_microsecond());
        for value in measurement.gauges() {
            self.add_gauge(row, *value);
        }
        for (item, text) in measurement.inventory() {
            let column = self.inventory.entry(item).or_insert_with(|| Column::new(Kind::Text));
            column.set_text(row, text);
        }
    }

    pub(super) fn add_to(self, table: &mut Table) {
        if let Some(times) = self.times {
            table.insert(MEASURED_AT, times);
        }
        for ((gauge, index), column) in self.gauges {
            table.insert(column_name(gauge, index), column);
        }
        for (item, column) in self.inventory {
            table.insert(item.name(), column);
        }
    }
}

pub(crate) struct GaugeDecoder<'a> {
    times: &'a Column,
    gauges: Vec<(Gauge, u8, &'a Column)>,
    inventory: Vec<(Item, &'a Column)>,
}

impl<'a> GaugeDecoder<'a> {
    pub(crate) fn new(table: &'a Table) -> Self {
        let columns = || table.columns.iter();
        let gauge = |(name, column): (&String, _)| {
            gauge_in(name).map(|(gauge, index)| (gauge, index, column))
        };
        let item = |(name, column): (&String, _)| Some((Item::from_name(name)?, column));
        Self {
            times: table.column(MEASURED_AT),
            gauges: columns().filter_map(gauge).collect(),
            inventory: columns().filter_map(item).collect(),
        }
    }

    fn values(&self, row: Row, with_counters: bool) -> impl Iterator<Item = GaugeValue> {
        let chosen =
            self.gauges.iter().filter(move |it| it.0.comes_with_counters() == with_counters);
        chosen.filter_map(move |&(gauge, index, column)| {
            Some(GaugeValue { gauge, index, value: column.number(row)? })
        })
    }

    pub(super) fn with_counters(&self, row: Row) -> Vec<GaugeValue> {
        self.values(row, true).collect()
    }

    pub(crate) fn last_measurement(&self, rows: Range<Row>) -> Option<Measurement> {
        self.measurement(self.times.last_set(rows)?)
    }

    fn measurement(&self, row: Row) -> Option<Measurement> {
        let mut measurement =
            Measurement::at(Timestamp::from_microsecond(self.times.get(row)?).ok()?);
        for value in self.values(row, false) {
            measurement.insert(value);
        }
        for (item, column) in &self.inventory {
            measurement.set_text(*item, column.text(row).unwrap_or_default());
        }
        Some(measurement)
    }
}

/// The least, the mean and the greatest of a gauge in `rows`, which may be rolled up already.
pub(super) fn statistics(columns: [&Column; 4], rows: Range<Row>) -> Option<[f32; 3]> {
    let [values, earlier @ ..] = columns;
    let (mut least, mut sum, mut greatest, mut count) = (f32::MAX, 0.0, f32::MIN, 0.0);
    for row in values.runs(rows).flat_map(|(rows, _)| rows) {
        let value = values.number(row)?;
        let [low, mean, high] = earlier.map(|column| column.number(row).unwrap_or(value));
        least = least.min(low);
        greatest = greatest.max(high);
        sum += mean;
        count += 1.0;
    }
    (count > 0.0).then(|| [least, sum / count, greatest])
}
