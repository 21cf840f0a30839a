//! Gives the stored sweeps back, one at a time.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_formats::Excerpt;
use fabwatch_model::{Inspection, Measurements, PortId, Reading, Snapshot, Source};

use rustc_hash::FxHashMap;

use super::{History, Query, rows_of};
use crate::error::{Error, Result};
use crate::samples::{Decoder, Details, Key, Record, SampleFile, Stored, TIME, ports_in};
use crate::topology::Timeline;

#[derive(Debug)]
pub struct Sweep<'a> {
    pub source: &'a Source,
    /// It has the readings and changes of the chosen ports alone, and no `earlier`.
    pub snapshot: &'a Snapshot,
    /// Those of the chosen ports that were linked.
    pub excerpt: &'a Excerpt,
    /// The files left out so far. The last sweep of a replay has them all.
    pub left_out: &'a [String],
}

impl History {
    /// Oldest first. Returns how many there were.
    pub fn sweeps(
        &mut self,
        query: &Query,
        mut each: impl FnMut(&Sweep<'_>) -> io::Result<()>,
    ) -> Result<u64, Error> {
        let chosen = self.select(query)?;
        let (chosen, mut builder, mut count) = (chosen.as_deref(), None::<SnapshotBuilder>, 0);
        self.verify_last_files(query)?;
        self.visit(query, u64::MAX, |history, file, range| {
            let (details, all) = (file.details()?, file.file.rows() / file.records.len() as u64);
            let ports =
                chosen.map_or(usize::MAX, <[Key]>::len).min(all.try_into().unwrap_or(usize::MAX));
            let batch = (history.samples_in_memory / ports.max(1)).max(1);
            let mut is_current = false;
            for start in range.clone().step_by(batch) {
                let records = &file.records[start..range.end.min(start + batch)];
                for (index, samples) in (start..).zip(gather(file, records, chosen)?) {
                    let record = file.records[index];
                    let details = Details::parse_if(history.replays_stats, details[index])
                        .map_err(|error| file.file.damaged(error))?;
                    let advanced =
                        SnapshotBuilder::at(builder.take(), history, record, !is_current, chosen);
                    let builder = match advanced {
                        Ok(advanced) => builder.insert(advanced),
                        Err(error) => {
                            history.skip(error)?;
                            continue;
                        }
                    };
                    is_current = true;
                    let snapshot = builder.snapshot(record, details, samples, chosen.is_some());
                    let (source, excerpt) = (&builder.timeline.source, &builder.excerpt);
                    let left_out = &history.warnings;
                    each(&Sweep { source, snapshot: &snapshot, excerpt, left_out })
                        .map_err(Error::Output)?;
                    count += 1;
                }
            }
            Ok(())
        })?;
        Ok(count)
    }

    /// Finds damage at the end of the period first, since no sweep comes after it to tell of it.
    fn verify_last_files(&mut self, query: &Query) -> Result<()> {
        for segment in self.segments()?.into_iter().rev().filter(|it| query.may_be_in(*it)) {
            let verified = SampleFile::open(&self.directory, segment).and_then(|file| {
                file.file.verify()?;
                self.timeline_of(file.records[file.records.len() - 1])
            });
            match verified {
                Err(error @ (Error::Damaged { .. } | Error::Newer { .. })) => self.skip(error)?,
                _ => break,
            }
        }
        Ok(())
    }
}

/// The samples of each of `records`. A file is in order of port, so this takes a pass over it.
fn gather(
    file: &SampleFile,
    records: &[Record],
    chosen: Option<&[Key]>,
) -> Result<Vec<Vec<(Key, Stored)>>> {
    let mut sweeps: Vec<Vec<(Key, Stored)>> = records.iter().map(|_| Vec::new()).collect();
    for group in file.file.groups() {
        let table = file.read(group, chosen, |_| true)?;
        if table.rows == 0 {
            continue;
        }
        let (mut decoder, times) = (Decoder::new(&table), table.column(TIME));
        let is_chosen = |key: &Key| chosen.is_none_or(|chosen| chosen.binary_search(key).is_ok());
        for (key, rows) in ports_in(&table).filter(|(key, _)| is_chosen(key)) {
            decoder.begin_port(rows.start);
            for row in rows_of(&table, rows, records) {
                let sweep =
                    records.binary_search_by_key(&times.get(row), |record| Some(record.time_us()));
                let sweep = sweep.map_err(|_| file.file.damaged("a row belongs to no sweep"))?;
                sweeps[sweep].push((key, decoder.decode(row..row + 1)));
            }
        }
    }
    Ok(sweeps)
}

/// A topology, and the arrays by port that its sweeps share.
pub(super) struct SnapshotBuilder {
    pub(super) timeline: Timeline,
    ids: FxHashMap<Key, PortId>,
    /// The chosen ports, in order of id.
    chosen: Vec<PortId>,
    excerpt: Excerpt,
    readings: Arc<Vec<Reading>>,
}

impl SnapshotBuilder {
    /// Brings `last` forward if it can. `reloads` is for a file that may be newer than `last`.
    pub(super) fn at(
        last: Option<Self>,
        history: &History,
        record: Record,
        reloads: bool,
        chosen: Option<&[Key]>,
    ) -> Result<Self> {
        let mut builder = match last.filter(|last| last.timeline.number == record.topology) {
            Some(mut last) => {
                let applied = last.timeline.applied;
                if reloads {
                    last.timeline.reload()?;
                }
                last.timeline.advance_to_sweep(record.number)?;
                if last.timeline.applied == applied {
                    return Ok(last);
                }
                last
            }
            None => Self {
                timeline: history.timeline_of(record)?,
                ids: FxHashMap::default(),
                chosen: Vec::new(),
                excerpt: Excerpt::default(),
                readings: Arc::default(),
            },
        };
        let topology = &*builder.timeline.topology;
        if builder.ids.len() != topology.port_slots() {
            builder.ids = Key::index(topology);
            builder.chosen = match chosen {
                Some(keys) => keys.iter().filter_map(|key| builder.ids.get(key).copied()).collect(),
                None => builder.ids.values().copied().collect(),
            };
            builder.chosen.sort_unstable();
            let slots = builder.chosen.last().map_or(0, |last| last.index() + 1);
            Arc::make_mut(&mut builder.readings).resize_with(slots, Reading::default);
        }
        let mut shown = Vec::from_iter(
            builder.chosen.iter().copied().filter(|id| topology.node_of(*id).present),
        );
        shown.sort_by_key(|id| {
            let node = topology.node_of(*id);
            (node.kind, node.name(), node.guid)
        });
        let (managing, mut ports): (_, Vec<_>) =
            shown.into_iter().partition(|id| topology.port(*id).number == 0);
        ports.retain(|id| topology.port(*id).is_linked());
        builder.excerpt.ports = ports;
        builder.excerpt.management_ports = managing;
        Ok(builder)
    }

    /// Drop the last one first, and its memory is used again.
    pub(super) fn snapshot(
        &mut self,
        record: Record,
        details: Details,
        samples: impl IntoIterator<Item = (Key, Stored)>,
        is_narrowed: bool,
    ) -> Snapshot {
        let topology = Arc::clone(&self.timeline.topology);
        let readings = Arc::make_mut(&mut self.readings);
        for id in &self.chosen {
            readings[id.index()] = Reading::default();
        }
        let mut measurements = Measurements::default();
        for (key, mut stored) in samples {
            let Some(&id) = self.ids.get(&key) else { continue };
            measurements.set(id, stored.measurement.take().unwrap_or_default());
            readings[id.index()] = stored.into_reading(topology.technology, record.epoch_us());
        }
        let Details { stats, mut changes, tallies } = details;
        self.excerpt.tallies = tallies;
        self.excerpt.rolled_up_since = record.since_ns.map(|_| record.since());
        changes.retain(|change| {
            let ports = change.ports();
            ports.iter().all(|id| id.index() < topology.port_slots())
                && (!is_narrowed || ports.iter().any(|id| self.chosen.binary_search(id).is_ok()))
        });
        Snapshot {
            topology,
            time: record.time(),
            elapsed: Duration::from_nanos(record.clock_ns),
            readings: Arc::clone(&self.readings),
            earlier: Arc::default(),
            inspection: Inspection { measurements, ..Inspection::default() }.into(),
            changes,
            stats,
        }
    }
}
