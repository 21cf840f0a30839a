//! Named columns in memory, and Parquet files of them. Nothing here knows what a column means.

mod column;
mod read;
mod write;

use std::collections::BTreeMap;

pub(crate) use self::column::{Column, Kind, Row};
pub(crate) use self::read::TableFile;
pub(crate) use self::write::TableWriter;

/// The footer's keys that every file has.
const VERSION_KEY: &str = "fabwatch.version";
const CHECKSUMS_KEY: &str = "fabwatch.checksums";

pub(crate) type Schema = BTreeMap<String, Kind>;

/// A column that a table lacks is null in every row.
#[derive(Debug, Default)]
pub(crate) struct Table {
    pub(crate) rows: Row,
    pub(crate) columns: BTreeMap<String, Column>,
}

impl Table {
    pub(crate) fn column(&self, name: &str) -> &Column {
        static NULLS: Column = Column::new(Kind::Signed);
        self.columns.get(name).unwrap_or(&NULLS)
    }

    pub(crate) fn column_mut(&mut self, name: &str, kind: Kind) -> &mut Column {
        if !self.columns.contains_key(name) {
            self.columns.insert(name.to_owned(), Column::new(kind));
        }
        self.columns.get_mut(name).expect("it was just inserted")
    }

    /// Leaves out a column that is null in every row.
    pub(crate) fn insert(&mut self, name: impl Into<String>, column: Column) {
        if !column.is_null() {
            self.columns.insert(name.into(), column);
        }
    }

    pub(crate) fn schema(&self) -> Schema {
        self.columns.iter().map(|(name, column)| (name.clone(), column.kind)).collect()
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let start = self.rows;
        for (name, source) in &other.columns {
            let column = self.column_mut(name, source.kind);
            for (rows, value) in source.runs(0..other.rows) {
                column.copy(start + rows.start..start + rows.end, source, value);
            }
        }
        self.rows += other.rows;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_file_of_very_many_rows_is_not_read_whole() {
        let directory = tempfile::TempDir::new().unwrap();
        let (path, rows) = (directory.path().join("nulls.parquet"), 2_000_001);
        let schema = Schema::from([("flag".to_owned(), Kind::Flag)]);
        let mut writer = TableWriter::create(&path, &schema, &[], |_| false).unwrap();
        for _ in 0..2 {
            writer.write_group(&Table { rows, ..Table::default() }, 0..rows).unwrap();
        }
        writer.commit(Vec::new()).unwrap();
        let error = TableFile::open(&path).unwrap().read_all().unwrap_err().to_string();
        assert!(error.contains("over 4000000 rows"), "{error}");
    }
}
