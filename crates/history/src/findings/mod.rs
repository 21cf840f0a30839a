//! What the server said: each finding's life, the verdict, and its own starts and stops.
//!
//! A file is a list of changes. It begins with all that was open then, so any moment needs one file.

mod log;

use std::collections::BTreeMap;
use std::path::Path;

use fabwatch_model::{Checked, FindingRecord, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::log::FindingLog;
use crate::error::Result;
use crate::samples::TIME;
use crate::table::{Kind, Row, Table, TableFile};

const GROUP_ROWS: Row = 1000;
/// `kind`, `severity` and `summary` repeat parts of `json`, for those who query the file.
const COLUMNS: [(&str, Kind); 10] = [
    (TIME, Kind::Time),
    ("sweep", Kind::Signed),
    ("change", Kind::Text),
    ("carried", Kind::Flag),
    ("id", Kind::Text),
    ("kind", Kind::Text),
    ("severity", Kind::Text),
    ("rank", Kind::Signed),
    ("summary", Kind::Text),
    ("json", Kind::Text),
];

/// Stored by name, so a name never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    ServerStarted,
    ServerStopped,
    /// It left no word of its stop, so the next server says so.
    ServerDied,
    Verdict,
    Opened,
    /// Its severity, state, ports, jobs or serial numbers are others, or its silence has ended.
    Changed,
    /// Only its figures and words are newer.
    Updated,
    Silenced,
    Closed,
}

impl ChangeKind {
    const NAMES: [(Self, &str); 9] = [
        (Self::ServerStarted, "server_started"),
        (Self::ServerStopped, "server_stopped"),
        (Self::ServerDied, "server_died"),
        (Self::Verdict, "verdict"),
        (Self::Opened, "opened"),
        (Self::Changed, "changed"),
        (Self::Updated, "updated"),
        (Self::Silenced, "silenced"),
        (Self::Closed, "closed"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find(|known| known.1 == name).map(|known| known.0)
    }
}

/// One row.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) time: Timestamp,
    /// The number of the sweep that it comes with, or before.
    pub(crate) sweep: u64,
    pub(crate) change: ChangeKind,
    /// It repeats a row of an earlier file.
    pub(crate) is_carried: bool,
    /// The rest is empty or 0 where it does not apply.
    pub(crate) id: String,
    pub(crate) kind: String,
    pub(crate) severity: String,
    /// The finding's place in the server's list.
    pub(crate) rank: u64,
    pub(crate) summary: String,
    /// A `FindingRecord`, or an [`Overall`].
    pub(crate) json: String,
}

impl Entry {
    fn new(time: Timestamp, sweep: u64, change: ChangeKind) -> Self {
        let (id, kind, severity, summary, json) = Default::default();
        Self { time, sweep, change, is_carried: false, id, kind, severity, rank: 0, summary, json }
    }
}

/// What is said of the whole fabric.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overall {
    pub(crate) status: Verdict,
    pub(crate) advisories: Vec<FindingRecord>,
    pub(crate) checked: Vec<Checked>,
    pub(crate) notes: Vec<String>,
    pub(crate) problem: Option<String>,
    pub(crate) interval_seconds: f64,
    pub(crate) limits: String,
}

impl Overall {
    /// In all but words and figures, which may be new in every sweep.
    fn is_like(&self, other: &Self) -> bool {
        let essence = |it: &Self| {
            let advisories =
                Vec::from_iter(it.advisories.iter().map(|advisory| advisory.id.clone()));
            let checked = Vec::from_iter(it.checked.iter().map(|check| (check.name, check.state)));
            (it.status, advisories, checked, it.notes.len(), it.interval_seconds)
        };
        essence(self) == essence(other)
            && self.problem == other.problem
            && self.limits == other.limits
    }
}

/// The entries that are in force after some have been applied.
#[derive(Debug, Default)]
pub(crate) struct Standing<'a> {
    /// The last start, stop or death.
    pub(crate) server: Option<&'a Entry>,
    pub(crate) verdict: Option<&'a Entry>,
    pub(crate) open: BTreeMap<&'a str, &'a Entry>,
}

impl<'a> Standing<'a> {
    pub(crate) fn after(entries: &'a [Entry]) -> Self {
        use ChangeKind::*;
        let mut this = Self::default();
        for entry in entries {
            match entry.change {
                ServerStarted | ServerStopped | ServerDied => this.server = Some(entry),
                Verdict => this.verdict = Some(entry),
                Opened | Changed | Updated | Silenced => drop(this.open.insert(&entry.id, entry)),
                Closed => drop(this.open.remove(entry.id.as_str())),
            }
        }
        this
    }
}

fn write(path: &Path, entries: &[Entry]) -> Result<()> {
    let mut table = Table::default();
    for entry in entries {
        let row = table.rows;
        table.rows += 1;
        table.column_mut(TIME, Kind::Time).set(row, entry.time.as_microsecond());
        table.column_mut("sweep", Kind::Signed).set(row, entry.sweep.cast_signed());
        table.column_mut("carried", Kind::Flag).set(row, entry.is_carried.into());
        if !entry.id.is_empty() {
            table.column_mut("rank", Kind::Signed).set(row, entry.rank.cast_signed());
        }
        for (name, text) in [
            ("change", entry.change.name()),
            ("id", &entry.id),
            ("kind", &entry.kind),
            ("severity", &entry.severity),
            ("summary", &entry.summary),
            ("json", &entry.json),
        ] {
            if !text.is_empty() {
                table.column_mut(name, Kind::Text).set_text(row, text);
            }
        }
    }
    table.write(path, &COLUMNS, GROUP_ROWS)
}

/// A file's entries, and whether this version knew the kind of every one.
pub(crate) fn read(path: &Path) -> Result<(Vec<Entry>, bool)> {
    let table = TableFile::open(path)?.read_all()?;
    let entry = |row| {
        let number = |name: &str| table.column(name).get(row);
        let text = |name: &str| table.column(name).text(row).unwrap_or_default().to_owned();
        Some(Entry {
            time: Timestamp::from_microsecond(number(TIME)?).ok()?,
            sweep: number("sweep")?.try_into().ok()?,
            change: ChangeKind::from_name(&text("change"))?,
            is_carried: number("carried") == Some(1),
            id: text("id"),
            kind: text("kind"),
            severity: text("severity"),
            rank: number("rank").unwrap_or(0).cast_unsigned(),
            summary: text("summary"),
            json: text("json"),
        })
    };
    let entries: Vec<Entry> = (0..table.rows).filter_map(entry).collect();
    let is_whole = entries.len() == table.rows as usize;
    Ok((entries, is_whole))
}
