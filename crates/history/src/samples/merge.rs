//! Joins neighbouring segments into one, a row group at a time. It goes by the columns' names
//! alone, and so keeps counters that this version does not know.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::roll_up::Periods;
use super::{Footer, Key, STEP, SampleFile, SampleWriter, is_rise, ports_in};
use crate::directory::Directory;
use crate::error::Result;
use crate::table::{Column, Kind, Row, Schema, Table};

/// Rows are joined in batches that stay in the processor's cache.
const BATCH_ROWS: Row = 8192;

/// With `period`, the result is a roll-up. `goes_on` is asked now and then, and ends the work early;
/// the result says whether it was finished. The inputs are left for the caller to remove.
pub(crate) fn merge(
    directory: &Directory,
    files: &[SampleFile],
    period: Option<Duration>,
    goes_on: impl Fn() -> bool,
) -> Result<bool> {
    let Some(oldest) = files.first() else { return Ok(false) };
    let mut footer =
        Footer { technology: oldest.technology, records: Vec::new(), details: Vec::new() };
    let (mut schema, mut rows) = (Schema::new(), 0);
    for file in files {
        footer.records.extend(&file.records);
        footer.details.extend(file.details()?.into_iter().map(str::to_owned));
        for (name, kind) in file.schema() {
            if is_rise(&name, kind) && file.may_have_risen(&name) {
                schema.insert(format!("{name}{STEP}"), Kind::Signed);
            }
            schema.insert(name, kind);
        }
        rows += file.file.rows();
    }
    let periods = period.map(|period| Periods::new(&footer.records, period));
    if let Some(periods) = &periods {
        let before = footer.records.len() as u64;
        footer = periods.footer(footer).map_err(|error| oldest.file.damaged(error))?;
        rows = rows * footer.records.len() as u64 / before;
    }
    let kept: Schema =
        schema.into_iter().filter(|(name, _)| periods.is_none() || Periods::keeps(name)).collect();
    let mut written = kept.clone();
    if periods.is_some() {
        written.extend(kept.keys().flat_map(|name| Periods::adds(name)));
    }
    let place = (oldest.segment.first, periods.is_some());
    let mut writer = SampleWriter::create(directory, place, footer, &written, rows)?;

    let mut inputs: Vec<Input<'_>> = files.iter().map(Input::new).collect();
    let mut pending = Table::default();
    loop {
        if !goes_on() {
            return Ok(false);
        }
        inputs.iter_mut().try_for_each(Input::refill)?;
        let pieces = next_batch(&mut inputs);
        let batch = join(&inputs, &pieces, &kept);
        match &periods {
            Some(periods) => pending.append(&periods.roll_up(&batch)),
            None => pending.append(&batch),
        }
        if pieces.is_empty() || pending.rows >= writer.group_rows {
            writer.write(std::mem::take(&mut pending))?;
        }
        if pieces.is_empty() {
            return writer.commit().map(|()| true);
        }
    }
}

struct Input<'a> {
    file: &'a SampleFile,
    groups: Range<usize>,
    table: Table,
    ports: VecDeque<(Key, Range<Row>)>,
}

impl<'a> Input<'a> {
    fn new(file: &'a SampleFile) -> Self {
        Self { file, groups: file.file.groups(), table: Table::default(), ports: VecDeque::new() }
    }

    fn refill(&mut self) -> Result<()> {
        while self.ports.is_empty()
            && let Some(group) = self.groups.next()
        {
            self.table = Table::default();
            self.table = self.file.read(group, None, |_| true)?;
            self.ports = ports_in(&self.table).collect();
        }
        Ok(())
    }
}

/// One port's rows in one input, and where they go.
struct Piece {
    input: usize,
    rows: Range<Row>,
    to: Row,
    begins_port: bool,
}

impl Piece {
    fn place(&self, rows: Range<Row>) -> Range<Row> {
        rows.start - self.rows.start + self.to..rows.end - self.rows.start + self.to
    }
}

/// Whole ports, until an input needs its next row group.
fn next_batch(inputs: &mut [Input<'_>]) -> Vec<Piece> {
    let (mut pieces, mut to) = (Vec::new(), 0);
    while to < BATCH_ROWS
        && inputs.iter().all(|input| !input.ports.is_empty() || input.groups.is_empty())
        && let Some(key) = inputs.iter().filter_map(|input| Some(input.ports.front()?.0)).min()
    {
        let first = pieces.len();
        for (index, input) in inputs.iter_mut().enumerate() {
            if let Some((_, rows)) = input.ports.pop_front_if(|port| port.0 == key) {
                let count = rows.end - rows.start;
                pieces.push(Piece { input: index, rows, to, begins_port: pieces.len() == first });
                to += count;
            }
        }
    }
    pieces
}

fn join(inputs: &[Input<'_>], pieces: &[Piece], schema: &Schema) -> Table {
    let rows = pieces.last().map_or(0, |last| last.place(last.rows.clone()).end);
    let mut table = Table { rows, ..Table::default() };
    let sources = |name: &str| Vec::from_iter(inputs.iter().map(|input| input.table.column(name)));
    for (name, kind) in schema {
        let (own, mut column) = (sources(name), Column::new(*kind));
        let constant = |(source, input): (&&Column, &Input<'_>)| source.constant(input.table.rows);
        let constants: Vec<Option<i64>> = own.iter().zip(inputs).map(constant).collect();
        if let Some(rise) = name.strip_suffix(STEP) {
            join_steps(&mut column, &own, &sources(rise), pieces);
        } else if let Some(value) = constants[0]
            && constants.iter().all(|other| *other == Some(value))
        {
            column.fill(0..rows, value);
        } else if !own.iter().all(|source| source.is_null()) {
            for piece in pieces {
                let source = own[piece.input];
                for (rows, value) in source.runs(piece.rows.clone()) {
                    column.copy(piece.place(rows), source, value);
                }
            }
        }
        table.insert(name, column);
    }
    table
}

/// Each input counted from 0. Its first step now leads on from where the one before it ended.
fn join_steps(column: &mut Column, steps: &[&Column], rises: &[&Column], pieces: &[Piece]) {
    if steps.iter().all(|step| step.is_null()) && rises.iter().all(|rise| rise.is_zero()) {
        return;
    }
    let mut total = 0_i64;
    for piece in pieces {
        let (step, rise, rows) = (steps[piece.input], rises[piece.input], piece.rows.clone());
        if piece.begins_port {
            total = 0;
        }
        let first_in = |column: &Column| Some(column.runs(rows.clone()).next()?.0.start);
        let first_rise = first_in(rise);
        let Some(first) = first_in(step).into_iter().chain(first_rise).min() else { continue };
        let (stepped, at) = (step.get(first).unwrap_or(0), piece.place(first..first + 1));
        // Beside a null rise, a step of 0 says that the total is known.
        if stepped != total || first_rise != Some(first) {
            column.fill(at, stepped.wrapping_sub(total));
        }
        total =
            rise.sum(rows.clone()).unwrap_or(0).wrapping_add(step.sum(rows.clone()).unwrap_or(0));
        for (rows, value) in step.runs(first + 1..rows.end) {
            column.fill(piece.place(rows), value);
        }
    }
}
