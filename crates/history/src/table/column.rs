//! A column as runs of equal values. Most counters stand still, and so cost next to nothing.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

pub(crate) type Row = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Signed,
    Unsigned,
    /// Microseconds since 1970, in UTC.
    Time,
    Flag,
    /// The bits of an `f32`.
    Real,
    Text,
}

#[derive(Debug, Clone, Copy)]
struct Run {
    start: Row,
    end: Row,
    /// For text, an index into `texts`.
    value: i64,
}

/// Rows are set in order. Those that are never set are null.
#[derive(Debug)]
pub(crate) struct Column {
    pub(crate) kind: Kind,
    runs: Vec<Run>,
    texts: Vec<Bytes>,
    /// The run that was found last, since rows are mostly read in order.
    hint: AtomicUsize,
}

impl Column {
    pub(crate) const fn new(kind: Kind) -> Self {
        Self { kind, runs: Vec::new(), texts: Vec::new(), hint: AtomicUsize::new(0) }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether no row holds a number other than 0.
    pub(crate) fn is_zero(&self) -> bool {
        self.runs.iter().all(|run| run.value == 0)
    }

    /// The number that all of the first `rows` rows hold, if they do.
    pub(crate) fn constant(&self, rows: Row) -> Option<i64> {
        match self.runs[..] {
            [Run { start: 0, end, value }] if end >= rows && self.kind != Kind::Text => Some(value),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn fill(&mut self, rows: Range<Row>, value: i64) {
        match self.runs.last_mut() {
            Some(last) if last.end == rows.start && last.value == value => last.end = rows.end,
            last => {
                debug_assert!(last.is_none_or(|last| last.end <= rows.start));
                self.runs.push(Run { start: rows.start, end: rows.end, value });
            }
        }
    }

    #[inline]
    pub(crate) fn set(&mut self, row: Row, value: i64) {
        self.fill(row..row + 1, value);
    }

    /// For the columns in which null stands for 0.
    #[inline]
    pub(crate) fn set_nonzero(&mut self, row: Row, value: i64) {
        if value != 0 {
            self.set(row, value);
        }
    }

    #[allow(clippy::cast_possible_truncation)] // A column of whole numbers is given whole ones.
    pub(crate) fn set_number(&mut self, row: Row, number: f32) {
        self.set(
            row,
            if self.kind == Kind::Real { number.to_bits().into() } else { number as i64 },
        );
    }

    pub(crate) fn number(&self, row: Row) -> Option<f32> {
        self.get(row).map(|value| if self.kind == Kind::Real { real(value) } else { value as f32 })
    }

    /// The last of `rows` that has a value.
    pub(crate) fn last_set(&self, rows: Range<Row>) -> Option<Row> {
        self.runs(rows).last().map(|(rows, _)| rows.end - 1)
    }

    pub(crate) fn set_text(&mut self, row: Row, text: &str) {
        self.fill_text(row..row + 1, text.as_bytes(), || Bytes::copy_from_slice(text.as_bytes()));
    }

    pub(super) fn fill_text(&mut self, rows: Range<Row>, text: &[u8], own: impl FnOnce() -> Bytes) {
        if self.texts.last().is_none_or(|last| last != text) {
            self.texts.push(own());
        }
        self.fill(rows, (self.texts.len() as u64 - 1).cast_signed());
    }

    /// Sets `rows` to a value of `source`, which may be text.
    #[inline]
    pub(crate) fn copy(&mut self, rows: Range<Row>, source: &Self, value: i64) {
        if self.kind == Kind::Text {
            let text = source.bytes(value);
            self.fill_text(rows, text, || text.clone());
        } else {
            self.fill(rows, value);
        }
    }

    /// The runs that have a value, cut to `rows`.
    #[inline]
    pub(crate) fn runs(&self, rows: Range<Row>) -> impl Iterator<Item = (Range<Row>, i64)> {
        let Range { start, end } = rows;
        self.runs[self.first_ending_after(start)..]
            .iter()
            .take_while(move |run| run.start.max(start) < end)
            .map(move |run| (run.start.max(start)..run.end.min(end), run.value))
    }

    #[inline]
    pub(crate) fn get(&self, row: Row) -> Option<i64> {
        let run = self.runs.get(self.first_ending_after(row))?;
        (run.start <= row).then_some(run.value)
    }

    /// The first row after `row` that may hold something else.
    pub(crate) fn same_until(&self, row: Row) -> Row {
        let run = self.runs.get(self.first_ending_after(row));
        run.map_or(Row::MAX, |run| if run.start <= row { run.end } else { run.start })
    }

    pub(crate) fn text(&self, row: Row) -> Option<&str> {
        self.get(row).map(|value| self.text_of(value))
    }

    pub(crate) fn text_of(&self, value: i64) -> &str {
        str::from_utf8(self.bytes(value)).unwrap_or_default()
    }

    /// Modulo 2^64. `None` if every row is null.
    #[inline]
    pub(crate) fn sum(&self, rows: Range<Row>) -> Option<i64> {
        self.runs(rows)
            .map(|(rows, value)| value.wrapping_mul((rows.end - rows.start).into()))
            .reduce(i64::wrapping_add)
    }

    pub(super) fn bytes(&self, value: i64) -> &Bytes {
        static NONE: Bytes = Bytes::new();
        usize::try_from(value).ok().and_then(|index| self.texts.get(index)).unwrap_or(&NONE)
    }

    #[inline]
    fn first_ending_after(&self, row: Row) -> usize {
        let is_past = |index: usize| self.runs.get(index).is_some_and(|run| run.end <= row);
        let hint = self.hint.load(Relaxed);
        let index = if is_past(hint) && !is_past(hint + 1) {
            hint + 1
        } else if !is_past(hint) && (hint == 0 || is_past(hint - 1)) {
            return hint;
        } else {
            self.runs.partition_point(|run| run.end <= row)
        };
        self.hint.store(index, Relaxed);
        index
    }
}

pub(super) fn real(value: i64) -> f32 {
    f32::from_bits(value.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_agrees_with_a_plain_array_in_any_order_of_reading() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let plain: Vec<Option<i64>> =
                (0..40).map(|_| random.bool().then(|| random.i64(0..2))).collect();
            let mut column = Column::new(Kind::Signed);
            for (row, value) in (0..).zip(&plain) {
                for value in value.iter() {
                    column.set(row, *value);
                }
            }
            for _ in 0..60 {
                let start = random.u32(0..40);
                let end = random.u32(start..=40);
                assert_eq!(column.get(start), plain[start as usize]);
                let values = plain[start as usize..end as usize].iter().flatten();
                assert_eq!(column.sum(start..end), values.copied().reduce(|a, b| a + b));
            }
        }
    }
}
