//! Reads the files that `write` makes. No byte is parsed before its checksum has been verified.

use std::fs::File;
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{ConvertedType, Type};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{BoolType, ByteArrayType, DataType, FloatType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use serde::de::DeserializeOwned;
use twox_hash::XxHash64;

use super::{CHECKSUMS_KEY, Column, Kind, Row, Schema, Table, VERSION_KEY};
use crate::VERSION;
use crate::error::{Error, Result};

/// The most that is read at once: a footer or a row group. Ours are a few megabytes.
const MAX_PIECE_BYTES: u64 = 256 << 20;
const MAX_GROUP_ROWS: Row = 4_000_000;
const BATCH_ROWS: Row = 8192;

pub(crate) struct TableFile {
    path: PathBuf,
    file: File,
    metadata: ParquetMetaData,
    /// Each column's name and kind, in the file's order.
    fields: Vec<(String, Kind)>,
    checksums: Vec<(u64, u64)>,
}

impl TableFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::io("open", path))?;
        let size = file.metadata().map_err(Error::io("read", path))?.len();
        let cut_short = || Error::damaged(path, "it is cut short, or is not Parquet");
        let tail = read_bytes(&file, path, size.checked_sub(8).ok_or_else(cut_short)?..size)?;
        let start = size.checked_sub(u64::from(tail.clone().get_u32_le()) + 16);
        let start = start.filter(|_| tail.ends_with(b"PAR1")).ok_or_else(cut_short)?;
        let mut footer = read_bytes(&file, path, start..size)?;
        if !is_intact(footer.get_u64_le(), &footer) {
            return Err(Error::damaged(path, "its footer does not match its checksum"));
        }
        let metadata =
            contained(|| ParquetMetaDataReader::decode_metadata(&footer[..footer.len() - 8]))
                .map_err(|error| Error::damaged(path, error))?;
        let (fields, checksums) = (Vec::new(), Vec::new());
        let mut this = Self { path: path.to_owned(), file, metadata, fields, checksums };

        let version: u32 = this.footer_json(VERSION_KEY)?;
        if version > VERSION {
            return Err(Error::Newer { path: this.path, version });
        }
        this.checksums = this.footer_json(CHECKSUMS_KEY)?;
        let columns = this.metadata.file_metadata().schema_descr().columns().iter();
        let field = |column: &parquet::schema::types::ColumnDescPtr| {
            let kind = match (column.physical_type(), column.converted_type()) {
                _ if (column.max_def_level(), column.max_rep_level()) != (1, 0) => return None,
                (Type::INT64, ConvertedType::UINT_64) => Kind::Unsigned,
                (Type::INT64, ConvertedType::TIMESTAMP_MICROS) => Kind::Time,
                (Type::INT64, _) => Kind::Signed,
                (Type::FLOAT, _) => Kind::Real,
                (Type::BOOLEAN, _) => Kind::Flag,
                (Type::BYTE_ARRAY, _) => Kind::Text,
                _ => return None,
            };
            Some((column.name().to_owned(), kind))
        };
        let fields = columns.map(field).collect::<Option<_>>();
        this.fields = fields.ok_or_else(|| this.damaged("a column has an unknown type"))?;
        let is_sane = |group| (1..=MAX_GROUP_ROWS).contains(&this.group_rows(group));
        if this.checksums.len() != this.metadata.num_row_groups() || !this.groups().all(is_sane) {
            return Err(this.damaged("its row groups are not as its footer says"));
        }
        Ok(this)
    }

    pub(crate) fn damaged(&self, reason: impl ToString) -> Error {
        Error::damaged(&self.path, reason)
    }

    pub(crate) fn footer(&self, key: &str) -> Result<&str> {
        let mut entries = self.metadata.file_metadata().key_value_metadata().into_iter().flatten();
        entries
            .find(|entry| entry.key == key)
            .map(|entry| entry.value.as_deref().unwrap_or_default())
            .ok_or_else(|| self.damaged(format_args!("its footer lacks {key}")))
    }

    pub(crate) fn footer_json<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        serde_json::from_str(self.footer(key)?)
            .map_err(|error| self.damaged(format_args!("{key}: {error}")))
    }

    pub(crate) fn schema(&self) -> Schema {
        self.fields.iter().cloned().collect()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.0.as_str())
    }

    pub(crate) fn groups(&self) -> Range<usize> {
        0..self.checksums.len()
    }

    pub(crate) fn rows(&self) -> u64 {
        self.groups().map(|group| u64::from(self.group_rows(group))).sum()
    }

    /// The least and greatest number in a column of a row group, if it has any.
    pub(crate) fn bounds(&self, group: usize, name: &str) -> Option<RangeInclusive<i64>> {
        let index = self.fields.iter().position(|field| field.0 == name)?;
        bounds(self.metadata.row_group(group).column(index))
    }

    pub(crate) fn group(&self, index: usize) -> Result<Group<'_>> {
        let start = index.checked_sub(1).map_or(0, |before| self.checksums[before].0);
        let (end, checksum) = self.checksums[index];
        let bytes = read_bytes(&self.file, &self.path, start..end)?;
        if !is_intact(checksum, &bytes) {
            return Err(
                self.damaged(format_args!("bytes {start} to {end} do not match their checksum"))
            );
        }
        let (rows, window) = (self.group_rows(index), Arc::new(Window { start, bytes }));
        Ok(Group { file: self, index, rows, window })
    }

    pub(crate) fn verify(&self) -> Result<()> {
        self.groups().try_for_each(|index| self.group(index).map(drop))
    }

    pub(crate) fn read_all(&self) -> Result<Table> {
        if self.rows() > u64::from(MAX_GROUP_ROWS) {
            return Err(self.damaged(format_args!("it has over {MAX_GROUP_ROWS} rows")));
        }
        let mut table = Table::default();
        for index in self.groups() {
            let group = self.group(index)?;
            table.append(&group.read(0..group.rows, |_| true)?);
        }
        Ok(table)
    }

    fn group_rows(&self, group: usize) -> Row {
        self.metadata.row_group(group).num_rows().try_into().unwrap_or(0)
    }
}

/// A row group, verified but not yet unpacked.
pub(crate) struct Group<'a> {
    file: &'a TableFile,
    index: usize,
    pub(crate) rows: Row,
    window: Arc<Window>,
}

impl Group<'_> {
    /// The `wanted` columns of `rows`, numbered from 0.
    pub(crate) fn read(&self, rows: Range<Row>, wanted: impl Fn(&str) -> bool) -> Result<Table> {
        let mut table = Table { rows: rows.end - rows.start, ..Table::default() };
        let chunks = self.file.metadata.row_group(self.index).columns();
        for ((name, kind), chunk) in self.file.fields.iter().zip(chunks) {
            if wanted(name) {
                let column = contained(|| self.read_column(chunk, *kind, rows.clone()));
                table.insert(name, column.map_err(|error| self.file.damaged(error))?);
            }
        }
        Ok(table)
    }

    fn read_column(
        &self,
        chunk: &ColumnChunkMetaData,
        kind: Kind,
        rows: Range<Row>,
    ) -> Result<Column, ParquetError> {
        let mut column = Column::new(kind);
        match (chunk.statistics().and_then(Statistics::null_count_opt), bounds(chunk), kind) {
            (Some(nulls), ..) if nulls == u64::from(self.rows) => {}
            (Some(0), Some(bounds), _) if bounds.start() == bounds.end() => {
                column.fill(0..rows.end - rows.start, *bounds.start());
            }
            (.., Kind::Text) => self.decode::<ByteArrayType>(chunk, rows, |row, text| {
                column.fill_text(row..row + 1, text.data(), || Bytes::copy_from_slice(text.data()));
            })?,
            (.., Kind::Real) => {
                self.decode::<FloatType>(chunk, rows, |row, number| {
                    column.set_number(row, *number)
                })?;
            }
            (.., Kind::Flag) => {
                self.decode::<BoolType>(chunk, rows, |row, flag| column.set(row, (*flag).into()))?;
            }
            _ => self.decode::<Int64Type>(chunk, rows, |row, value| column.set(row, *value))?,
        }
        Ok(column)
    }

    fn decode<T: DataType>(
        &self,
        chunk: &ColumnChunkMetaData,
        rows: Range<Row>,
        mut set: impl FnMut(Row, &T::T),
    ) -> Result<(), ParquetError> {
        let pages =
            SerializedPageReader::new(Arc::clone(&self.window), chunk, self.rows as usize, None)?;
        let mut reader = ColumnReaderImpl::<T>::new(chunk.column_descr_ptr(), Box::new(pages));
        reader.skip_records(rows.start as usize)?;
        let (mut levels, mut values) = (Vec::new(), Vec::new());
        let count = rows.end - rows.start;
        for start in (0..count).step_by(BATCH_ROWS as usize) {
            let wanted = BATCH_ROWS.min(count - start) as usize;
            levels.clear();
            values.clear();
            if reader.read_records(wanted, Some(&mut levels), None, &mut values)?.0 != wanted {
                return Err(ParquetError::EOF("a column ends early".to_owned()));
            }
            let filled = (start..).zip(&levels).filter(|(_, level)| **level != 0);
            for ((row, _), value) in filled.zip(&values) {
                set(row, value);
            }
        }
        Ok(())
    }
}

/// The library asserts much of what it reads, and a file can be wrong although its checksums agree.
fn contained<T>(decode: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, ParquetError> {
    panic::catch_unwind(AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(ParquetError::General("it cannot be decoded".to_owned())))
}

/// A fuzzer would never get past a checksum.
fn is_intact(checksum: u64, bytes: &[u8]) -> bool {
    cfg!(fuzzing) || XxHash64::oneshot(0, bytes) == checksum
}

fn bounds(chunk: &ColumnChunkMetaData) -> Option<RangeInclusive<i64>> {
    match chunk.statistics()? {
        Statistics::Int64(statistics) => Some(*statistics.min_opt()?..=*statistics.max_opt()?),
        _ => None,
    }
}

fn read_bytes(file: &File, path: &Path, range: Range<u64>) -> Result<Bytes> {
    let length = range.end.checked_sub(range.start).filter(|length| *length <= MAX_PIECE_BYTES);
    let length = length.and_then(|length| usize::try_from(length).ok());
    let mut bytes = vec![0; length.ok_or_else(|| Error::damaged(path, "a part is over 256 MiB"))?];
    file.read_exact_at(&mut bytes, range.start).map_err(|error| Error::damaged(path, error))?;
    Ok(bytes.into())
}

/// A stretch of a file, addressed as the file is.
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn offset(&self, position: u64) -> u64 {
        position.wrapping_sub(self.start).min(self.bytes.len() as u64)
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Window {
    type T = <Bytes as ChunkReader>::T;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.bytes.get_read(self.offset(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.bytes.get_bytes(self.offset(start), length)
    }
}
