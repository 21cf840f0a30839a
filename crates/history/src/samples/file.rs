//! A segment's file.

use std::ops::Range;

use fabwatch_model::{Counter, Technology};

use super::{
    EXTRA, GUID, Key, LESS_ALL, PORT, REASON, Record, SPAN, TIME, TWIN, is_rise, ports_in, whole_of,
};
use crate::directory::{Directory, Segment};
use crate::error::Result;
use crate::table::{Column, Kind, Row, Schema, Table, TableFile, TableWriter};

const TECHNOLOGY_KEY: &str = "fabwatch.technology";
const SWEEPS_KEY: &str = "fabwatch.sweeps";
const DETAILS_KEY: &str = "fabwatch.details";

pub(crate) struct SampleFile {
    pub(crate) segment: Segment,
    pub(crate) file: TableFile,
    pub(crate) technology: Technology,
    /// In order of number, and so of time: no file spans a step back of the clock.
    pub(crate) records: Vec<Record>,
}

impl SampleFile {
    pub(crate) fn open(directory: &Directory, segment: Segment) -> Result<Self> {
        let file = TableFile::open(&directory.path_of(segment))?;
        let records: Vec<Record> = file.footer_json(SWEEPS_KEY)?;
        let is_in_order =
            records.is_sorted_by(|a, b| a.number < b.number && a.time_us() < b.time_us());
        if !is_in_order || records.last().is_none_or(|last| last.number != segment.last) {
            return Err(file.damaged("it holds other sweeps than its name says"));
        }
        let name = file.footer(TECHNOLOGY_KEY)?;
        let technology = Technology::ALL.into_iter().find(|known| known.name() == name);
        let technology = technology.ok_or_else(|| file.damaged("its technology is unknown"))?;
        Ok(Self { segment, technology, records, file })
    }

    /// A line for each record.
    pub(crate) fn details(&self) -> Result<Vec<&str>> {
        let lines: Vec<&str> = self.file.footer(DETAILS_KEY)?.lines().collect();
        if lines.len() != self.records.len() {
            return Err(self.file.damaged("its footer lacks some sweeps"));
        }
        Ok(lines)
    }

    pub(crate) fn schema(&self) -> Schema {
        let whole = |(name, kind): (String, Kind)| (unshared(&name).to_owned(), kind);
        self.file.schema().into_iter().map(whole).collect()
    }

    pub(crate) fn may_have_risen(&self, counter: &str) -> bool {
        let is_nonzero = |group| self.file.bounds(group, counter).is_some_and(|b| b != (0..=0));
        whole_of(counter).is_some() || self.file.groups().any(is_nonzero)
    }

    /// The `wanted` columns of a row group. With `ports`, which are sorted, only the stretch of it
    /// that holds those.
    pub(crate) fn read(
        &self,
        group: usize,
        ports: Option<&[Key]>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Table> {
        if let (Some(ports), Some(guids)) = (ports, self.file.bounds(group, GUID)) {
            let first = ports.partition_point(|key| key.guid < guids.start().cast_unsigned());
            if ports.get(first).is_none_or(|key| key.guid > guids.end().cast_unsigned()) {
                return Ok(Table::default());
            }
        }
        let group = self.file.group(group)?;
        let mut rows = 0..group.rows;
        if let Some(ports) = ports {
            let keys = group.read(rows, Key::is_column)?;
            let found = ports_in(&keys).filter(|(key, _)| ports.binary_search(key).is_ok());
            let Some(found) = found.map(|(_, rows)| rows).reduce(|a, b| a.start..b.end) else {
                return Ok(Table::default());
            };
            rows = found;
        }
        let shares: Vec<&str> =
            self.file.names().filter_map(|name| name.strip_suffix(LESS_ALL)).collect();
        let mut table = group.read(rows, |name| {
            Key::is_column(name)
                || wanted(unshared(name))
                || shares.iter().any(|share| whole_of(share) == Some(name) && wanted(share))
        })?;
        for share in shares {
            let whole = whole_of(share).unwrap_or_default();
            shift(&mut table, &format!("{share}{LESS_ALL}"), share, whole, i64::wrapping_add);
        }
        Ok(table)
    }
}

pub(crate) struct Footer {
    pub(crate) technology: Technology,
    pub(crate) records: Vec<Record>,
    pub(crate) details: Vec<String>,
}

pub(crate) struct SampleWriter {
    writer: TableWriter,
    footer: Footer,
    /// A merge holds a row group of each input, and a reader parses a footer for all of them.
    pub(crate) group_rows: Row,
}

impl SampleWriter {
    /// The file holds the sweeps from number `first` on, in about `rows` rows.
    pub(crate) fn create(
        directory: &Directory,
        (first, is_rolled_up): (u64, bool),
        footer: Footer,
        schema: &Schema,
        rows: u64,
    ) -> Result<Self> {
        let from = footer.records.first().map_or(0, |record| record.since().as_second());
        let ending = |record: &Record| (record.number, record.time().as_second());
        let (last, to) = footer.records.last().map_or((first, from), ending);
        let path = directory.path_of(Segment { first, last, is_rolled_up, from, to });

        let shared = |name: &String| match whole_of(name) {
            Some(_) => format!("{name}{LESS_ALL}"),
            None => name.clone(),
        };
        let mut schema: Schema = schema.iter().map(|(name, kind)| (shared(name), *kind)).collect();
        let always = [(TIME, Kind::Time), (GUID, Kind::Unsigned), (PORT, Kind::Signed)];
        schema.extend(always.map(|(name, kind)| (name.to_owned(), kind)));
        let leading: Vec<&str> = [TIME, GUID, PORT, TWIN, REASON, SPAN]
            .into_iter()
            .chain(Counter::ALL.map(Counter::name))
            .collect();
        let is_noisy = |name: &str| is_rise(name, schema[name]) || name.ends_with(EXTRA);
        let writer = TableWriter::create(&path, &schema, &leading, is_noisy)?;
        let group_rows = Row::try_from(rows / 48).unwrap_or(Row::MAX).clamp(8192, 65_536);
        Ok(Self { writer, footer, group_rows })
    }

    /// `table` must hold all rows of each of its ports.
    pub(crate) fn write(&mut self, mut table: Table) -> Result<()> {
        for name in table.schema().keys() {
            if let Some(whole) = whole_of(name) {
                shift(&mut table, name, &format!("{name}{LESS_ALL}"), whole, i64::wrapping_sub);
            }
        }
        let mut group: Range<Row> = 0..0;
        for (_, rows) in ports_in(&table) {
            group.end = rows.end;
            let (filled, left) = (group.end - group.start, table.rows - group.end);
            if left == 0 || (filled >= self.group_rows && left >= self.group_rows / 2) {
                self.writer.write_group(&table, group)?;
                group = rows.end..rows.end;
            }
        }
        Ok(())
    }

    pub(crate) fn commit(self) -> Result<()> {
        let Footer { technology, records, details } = self.footer;
        self.writer.commit(vec![
            (TECHNOLOGY_KEY, technology.name().to_owned()),
            (SWEEPS_KEY, serde_json::to_string(&records).unwrap_or_default()),
            (DETAILS_KEY, details.join("\n")),
        ])
    }
}

fn unshared(name: &str) -> &str {
    name.strip_suffix(LESS_ALL).unwrap_or(name)
}

/// Replaces the column `from` with `to`, in which `by` is added or taken away.
fn shift(table: &mut Table, from: &str, to: &str, by: &str, apply: fn(i64, i64) -> i64) {
    let Some(source) = table.columns.remove(from) else { return };
    let (by, mut shifted) = (table.column(by), Column::new(Kind::Signed));
    for (Range { mut start, end }, value) in source.runs(0..table.rows) {
        while start < end {
            let until = by.same_until(start).min(end);
            shifted.fill(start..until, apply(value, by.get(start).unwrap_or(0)));
            start = until;
        }
    }
    table.insert(to, shifted);
}
