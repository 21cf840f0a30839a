//! Makes one row of a port's rows in each period. Rises add up, so no byte or error is lost.

use std::ops::Range;
use std::time::Duration;

use super::gauges::{STATISTICS, has_statistics, statistics};
use super::{
    Details, EXTRA, FLAGS, Footer, MEASURED_AT, REASON, Record, STEP, TIME, VOIDING_FLAGS,
    is_measured, is_rise, ports_in,
};
use crate::table::{Column, Kind, Row, Table};

/// The periods end with the calendar's, and wherever a topology's file does, as a run's end does.
pub(super) struct Periods {
    /// Of each, the number of sweeps and the last of them.
    periods: Vec<(usize, Record)>,
}

/// One port's rows in one period.
struct Bundle {
    rows: Range<Row>,
    time_us: i64,
    /// The last in which it was read, or else the last.
    shown: Row,
    /// The last that has a measurement.
    measured: Option<Row>,
}

impl Periods {
    pub(super) fn new(records: &[Record], length: Duration) -> Self {
        let length_us = i64::try_from(length.as_micros()).unwrap_or(i64::MAX).max(1);
        let period = |record: &Record| (record.topology, record.time_us().div_euclid(length_us));
        let groups = records.chunk_by(|a, b| period(a) == period(b));
        let sum_up = |group: &[Record]| {
            let since_ns = group[0].since_ns.or(Some(group[0].time_ns));
            (group.len(), Record { since_ns, ..group[group.len() - 1] })
        };
        Self { periods: groups.map(sum_up).collect() }
    }

    /// The others describe a single sweep's span.
    pub(super) fn keeps(name: &str) -> bool {
        !name.ends_with(EXTRA)
    }

    /// The columns that a roll-up has beside `name`.
    pub(super) fn adds(name: &str) -> impl Iterator<Item = (String, Kind)> {
        let suffixes = if has_statistics(name) { &STATISTICS[..] } else { &[] };
        suffixes.iter().map(move |suffix| (format!("{name}{suffix}"), Kind::Real))
    }

    pub(super) fn footer(&self, whole: Footer) -> serde_json::Result<Footer> {
        let (mut lines, mut details) = (whole.details.iter(), Vec::new());
        for (count, _) in &self.periods {
            let mut sum = Details::default();
            for line in lines.by_ref().take(*count) {
                sum.add(Details::parse(line)?);
            }
            details.push(sum.line());
        }
        let records = self.periods.iter().map(|(_, last)| *last).collect();
        Ok(Footer { records, details, ..whole })
    }

    pub(super) fn roll_up(&self, table: &Table) -> Table {
        let bundles = self.bundles(table);
        let mut rolled = Table::default();
        for (name, source) in &table.columns {
            let gauge = STATISTICS.iter().find_map(|suffix| name.strip_suffix(suffix));
            if gauge.is_some_and(has_statistics) {
                continue;
            }
            if has_statistics(name) {
                add_statistics(table, name, &bundles, &mut rolled);
            }
            let (mut column, is_measured) = (Column::new(source.kind), is_measured(name));
            let rises = name.strip_suffix(STEP).map(|rise| table.column(rise));
            let is_sum = is_rise(name, source.kind) || rises.is_some();
            let is_flags = FLAGS[..VOIDING_FLAGS].iter().any(|flag| name.ends_with(flag));
            for (row, Bundle { rows, time_us, shown, measured }) in (0..).zip(&bundles) {
                let last = if is_measured { measured.unwrap_or(*shown) } else { *shown };
                if name == TIME {
                    column.set(row, *time_us);
                } else if is_sum {
                    let has_rise = || rises.is_some_and(|rises| rises.sum(rows.clone()).is_some());
                    let sum = source.sum(rows.clone()).filter(|sum| *sum != 0 || !has_rise());
                    if let Some(sum) = sum {
                        column.set(row, sum);
                    }
                } else if is_flags {
                    let lists = source.runs(rows.clone()).map(|(_, list)| source.text_of(list));
                    let mut names: Vec<&str> = lists.flat_map(str::split_whitespace).collect();
                    names.sort_unstable();
                    names.dedup();
                    if !names.is_empty() {
                        column.set_text(row, &names.join(" "));
                    }
                } else if let Some(value) = source.get(last) {
                    column.copy(row..row + 1, source, value);
                }
            }
            rolled.insert(name, column);
        }
        rolled.rows = Row::try_from(bundles.len()).unwrap_or(table.rows);
        rolled
    }

    fn bundles(&self, table: &Table) -> Vec<Bundle> {
        let (times, reasons) = (table.column(TIME), table.column(REASON));
        let mut bundles = Vec::new();
        for (_, Range { mut start, end }) in ports_in(table) {
            while start < end {
                let time_us = times.get(start).unwrap_or(0);
                let period = self.periods.partition_point(|(_, last)| last.time_us() < time_us);
                let time_us = self.periods.get(period).map_or(time_us, |(_, last)| last.time_us());
                let until =
                    (start + 1..end).find(|row| times.get(*row) > Some(time_us)).unwrap_or(end);
                let shown = (start..until).rev().find(|row| reasons.get(*row).is_none());
                bundles.push(Bundle {
                    rows: start..until,
                    time_us,
                    shown: shown.unwrap_or(until - 1),
                    measured: table.column(MEASURED_AT).last_set(start..until),
                });
                start = until;
            }
        }
        bundles
    }
}

fn add_statistics(table: &Table, gauge: &str, bundles: &[Bundle], rolled: &mut Table) {
    let names = STATISTICS.map(|suffix| format!("{gauge}{suffix}"));
    let sources = [gauge, &names[0], &names[1], &names[2]].map(|name| table.column(name));
    let mut columns = STATISTICS.map(|_| Column::new(Kind::Real));
    for (row, bundle) in (0..).zip(bundles) {
        for (column, value) in
            columns.iter_mut().zip(statistics(sources, bundle.rows.clone()).into_iter().flatten())
        {
            column.set_number(row, value);
        }
    }
    for (name, column) in names.into_iter().zip(columns) {
        rolled.insert(name, column);
    }
}
