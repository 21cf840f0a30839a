//! The event log. Its newest file is written anew whenever it grows, and so is kept small.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use fabwatch_model::{Event, EventKind};
use jiff::Timestamp;

use crate::directory::{Directory, Folder};
use crate::error::Result;
use crate::samples::{GUID, PORT, TIME};
use crate::table::{Kind, Row, Table, TableFile};

const FILE_EVENTS: usize = 2000;
const GROUP_ROWS: Row = 50_000;
/// While the disk is full, the newest of this many wait in memory.
const MAX_WAITING: usize = 200_000;

/// `guid`, `port` and `name` repeat the first of `ports`, for those who query the file.
const COLUMNS: [(&str, Kind); 9] = [
    (TIME, Kind::Time),
    ("kind", Kind::Text),
    ("finding", Kind::Text),
    ("severity", Kind::Text),
    (GUID, Kind::Unsigned),
    (PORT, Kind::Signed),
    ("name", Kind::Text),
    ("summary", Kind::Text),
    ("ports", Kind::Text),
];

/// The writer's side. Each file is named after the first sweep that it may be about.
#[derive(Debug)]
pub(crate) struct EventLog {
    /// `None` until a file has been written.
    number: Option<u64>,
    stored: Vec<Event>,
    waiting: VecDeque<Event>,
    /// The time that one file may span, so that old events can be dropped.
    max_span: Duration,
}

impl EventLog {
    /// Goes on with the newest file, if that can be read. Otherwise returns why not, too.
    pub(crate) fn open(directory: &Directory, max_span: Duration) -> (Self, Result<()>) {
        let mut log = Self { number: None, stored: Vec::new(), waiting: VecDeque::new(), max_span };
        let mut resume = || {
            let Some((number, path)) = directory.numbered(Folder::Events)?.pop() else {
                return Ok(());
            };
            let (events, is_whole) = read(&path)?;
            if is_whole {
                log.number = Some(number);
                log.stored = events;
            }
            Ok(())
        };
        let result = resume();
        (log, result)
    }

    pub(crate) fn add(&mut self, events: &[Event]) {
        self.waiting.extend(events.iter().cloned());
    }

    pub(crate) fn last_waiting(&self) -> Option<Timestamp> {
        self.waiting.back().map(|event| event.time)
    }

    /// After a failed write. Returns whether any event had to be given up.
    pub(crate) fn limit_waiting(&mut self) -> bool {
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING)).len() > 0
    }

    /// Leaves the newest file as it is, since another writer may have changed it.
    pub(crate) fn begin_new_file(&mut self) {
        self.number = None;
        self.stored.clear();
    }

    pub(crate) fn flush(
        &mut self,
        directory: &Directory,
        sweep: u64,
        now: Timestamp,
    ) -> Result<()> {
        let is_old = |first: &Event| now.duration_since(first.time).unsigned_abs() > self.max_span;
        let is_done = self.stored.len() >= FILE_EVENTS || self.stored.first().is_some_and(is_old);
        let (number, kept) = match self.number {
            Some(_) if !is_done && self.waiting.is_empty() => return Ok(()),
            Some(number) if !is_done => (number, &self.stored[..]),
            // Even with no events, since a pattern that matches no file is an error to DuckDB.
            _ => (directory.next_number(Folder::Events, sweep)?, &[][..]),
        };
        write(&directory.numbered_path(Folder::Events, number), kept.iter().chain(&self.waiting))?;
        self.stored.truncate(kept.len());
        self.stored.extend(self.waiting.drain(..));
        self.number = Some(number);
        Ok(())
    }
}

fn write<'a>(path: &Path, events: impl Iterator<Item = &'a Event>) -> Result<()> {
    let mut table = Table::default();
    for event in events {
        let (row, first) = (table.rows, event.ports.first());
        table.rows += 1;
        table.column_mut(TIME, Kind::Time).set(row, event.time.as_microsecond());
        if let Some(port) = first {
            table.column_mut(GUID, Kind::Unsigned).set(row, port.guid.0.cast_signed());
            table.column_mut(PORT, Kind::Signed).set(row, port.port.into());
        }
        let ports = serde_json::to_string(&event.ports).ok();
        for (name, text) in [
            ("kind", Some(event.kind.name())),
            ("finding", event.finding.as_deref()),
            ("severity", event.severity.as_deref()),
            ("name", first.and_then(|port| port.name.as_deref())),
            ("summary", Some(&event.summary)),
            ("ports", ports.as_deref()),
        ] {
            if let Some(text) = text {
                table.column_mut(name, Kind::Text).set_text(row, text);
            }
        }
    }
    table.write(path, &COLUMNS, GROUP_ROWS)
}

/// A file's events, and whether this version knew the kind of every one.
pub(crate) fn read(path: &Path) -> Result<(Vec<Event>, bool)> {
    let table = TableFile::open(path)?.read_all()?;
    let event = |row| {
        let text = |name: &str| table.column(name).text(row);
        Some(Event {
            time: Timestamp::from_microsecond(table.column(TIME).get(row)?).ok()?,
            kind: EventKind::from_name(text("kind")?)?,
            finding: text("finding").map(str::to_owned),
            severity: text("severity").map(str::to_owned),
            ports: serde_json::from_str(text("ports")?).ok()?,
            summary: text("summary")?.to_owned(),
        })
    };
    let events: Vec<Event> = (0..table.rows).filter_map(event).collect();
    let is_whole = events.len() == table.rows as usize;
    Ok((events, is_whole))
}
