//! Writes a Parquet file that appears whole or not at all.
//!
//! Neither Parquet nor its zstd pages would notice a flipped bit. So the footer lists a checksum for
//! each row group, and its own is in the 8 bytes before it, which other readers never look at.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use fabwatch_formats::disk::Draft;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, TimeUnit, Type, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, FloatType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type as Field;
use twox_hash::XxHash64;

use super::column::real;
use super::{CHECKSUMS_KEY, Column, Kind, Row, Schema, Table, VERSION_KEY};
use crate::VERSION;
use crate::directory::DRAFT_SUFFIX;
use crate::error::{Error, Result};

/// A reader of one port skips the other pages unpacked.
const PAGE_ROWS: Row = 8192;

pub(crate) struct TableWriter {
    draft: Draft,
    writer: SerializedFileWriter<Hashed>,
    fields: Vec<(String, Kind)>,
    /// Where each row group ends, and the checksum of all bytes since the one before.
    checksums: Vec<(u64, u64)>,
}

impl Table {
    /// Writes a whole file with these columns, in groups of so many rows.
    pub(crate) fn write(
        &self,
        path: &Path,
        columns: &[(&str, Kind)],
        group_rows: Row,
    ) -> Result<()> {
        let schema = columns.iter().map(|(name, kind)| ((*name).to_owned(), *kind)).collect();
        let names = Vec::from_iter(columns.iter().map(|column| column.0));
        let mut writer = TableWriter::create(path, &schema, &names, |_| false)?;
        for start in (0..self.rows).step_by(group_rows as usize) {
            writer.write_group(self, start..self.rows.min(start + group_rows))?;
        }
        writer.commit(Vec::new())
    }
}

impl TableWriter {
    /// The `leading` columns come first. `is_noisy` names those whose values seldom repeat.
    pub(crate) fn create(
        path: &Path,
        schema: &Schema,
        leading: &[&str],
        is_noisy: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut fields: Vec<(String, Kind)> = schema.clone().into_iter().collect();
        fields.sort_by_key(|(name, _)| {
            leading.iter().position(|first| first == name).unwrap_or(usize::MAX)
        });
        let mut properties = WriterProperties::builder()
            .set_created_by(concat!("fabwatch version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_data_page_row_count_limit(PAGE_ROWS as usize)
            .set_write_batch_size(PAGE_ROWS as usize)
            .set_dictionary_enabled(false);
        for (name, kind) in &fields {
            if *kind == Kind::Text {
                properties = properties.set_column_dictionary_enabled(name.as_str().into(), true);
            } else if is_noisy(name) {
                // BYTE_STREAM_SPLIT is 3% smaller, but many readers lack it for integers.
                properties = properties
                    .set_column_encoding(name.as_str().into(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        let draft = Draft::create_locked(path, DRAFT_SUFFIX).map_err(Error::io("write", path))?;
        let file = draft.file().try_clone().map_err(Error::io("write", path))?;
        let begin = || {
            let columns = fields.iter().map(|(name, kind)| field(name, *kind).map(Arc::new));
            let schema = Field::group_type_builder("schema")
                .with_fields(columns.collect::<Result<_, _>>()?)
                .build()?;
            let sink = Hashed { file, hasher: XxHash64::default() };
            SerializedFileWriter::new(sink, schema.into(), properties.build().into())
        };
        let writer = begin().map_err(|error| failure(path, error))?;
        Ok(Self { draft, writer, fields, checksums: Vec::new() })
    }

    pub(crate) fn write_group(&mut self, table: &Table, rows: Range<Row>) -> Result<()> {
        debug_assert!(table.columns.iter().all(|(name, column)| {
            column.is_null() || self.fields.iter().any(|field| field.0 == *name)
        }));
        self.try_write_group(table, rows).map_err(|error| failure(self.draft.path(), error))
    }

    pub(crate) fn commit(mut self, footer: Vec<(&str, String)>) -> Result<()> {
        self.write_footer(footer).map_err(|error| failure(self.draft.path(), error))?;
        let path = self.draft.path().to_owned();
        self.draft.commit().map_err(Error::io("write", &path))
    }

    fn try_write_group(&mut self, table: &Table, rows: Range<Row>) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        for (name, kind) in &self.fields {
            let Some(mut out) = group.next_column()? else { break };
            let (column, rows) = (table.column(name), rows.clone());
            match kind {
                Kind::Text => write_column::<ByteArrayType>(&mut out, column, rows, |value| {
                    ByteArray::from(column.bytes(value).clone())
                }),
                Kind::Real => write_column::<FloatType>(&mut out, column, rows, real),
                Kind::Flag => write_column::<BoolType>(&mut out, column, rows, |value| value != 0),
                _ => write_column::<Int64Type>(&mut out, column, rows, |value| value),
            }?;
            out.close()?;
        }
        group.close()?;
        let checksum = self.take_checksum()?;
        self.checksums.push((self.writer.bytes_written() as u64, checksum));
        Ok(())
    }

    fn write_footer(&mut self, footer: Vec<(&str, String)>) -> Result<(), ParquetError> {
        let checksums = serde_json::json!(self.checksums).to_string();
        for (key, value) in [(VERSION_KEY, VERSION.to_string()), (CHECKSUMS_KEY, checksums)]
            .into_iter()
            .chain(footer)
        {
            self.writer.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
        }
        let gap = self.writer.bytes_written() as u64;
        self.writer.write_all(&[0; 8])?;
        self.take_checksum()?;
        self.writer.finish()?;
        let checksum = self.take_checksum()?;
        Ok(self.writer.inner().file.write_all_at(&checksum.to_le_bytes(), gap)?)
    }

    fn take_checksum(&mut self) -> io::Result<u64> {
        self.writer.flush()?;
        Ok(std::mem::take(&mut self.writer.inner_mut().hasher).finish())
    }
}

fn field(name: &str, kind: Kind) -> Result<Field, ParquetError> {
    let (physical, logical) = match kind {
        Kind::Signed => (Type::INT64, None),
        Kind::Unsigned => (Type::INT64, Some(LogicalType::integer(64, false))),
        Kind::Time => (Type::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Kind::Real => (Type::FLOAT, None),
        Kind::Flag => (Type::BOOLEAN, None),
        Kind::Text => (Type::BYTE_ARRAY, Some(LogicalType::String)),
    };
    Field::primitive_type_builder(name, physical)
        .with_repetition(Repetition::OPTIONAL)
        .with_logical_type(logical)
        .build()
}

fn write_column<T: DataType>(
    out: &mut SerializedColumnWriter<'_>,
    column: &Column,
    rows: Range<Row>,
    convert: impl Fn(i64) -> T::T,
) -> Result<(), ParquetError> {
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    for start in rows.clone().step_by(PAGE_ROWS as usize) {
        let end = rows.end.min(start + PAGE_ROWS);
        values.clear();
        levels.clear();
        for (run, value) in column.runs(start..end) {
            levels.resize((run.start - start) as usize, 0);
            levels.resize((run.end - start) as usize, 1);
            values.resize(values.len() + run.len(), convert(value));
        }
        levels.resize((end - start) as usize, 0);
        out.typed::<T>().write_batch(&values, Some(&levels), None)?;
    }
    Ok(())
}

/// Keeps the system's error, by which a full disk is known.
fn failure(path: &Path, error: ParquetError) -> Error {
    let cause = match error {
        ParquetError::External(inner) => {
            inner.downcast::<io::Error>().map_or_else(io::Error::other, |cause| *cause)
        }
        other => io::Error::other(other),
    };
    Error::io("write", path)(cause)
}

struct Hashed {
    file: File,
    hasher: XxHash64,
}

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.write(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
