//! The writer's side. It keeps what its two files hold, and so can mend them.

use std::path::Path;
use std::sync::Arc;

use fabwatch_model::{NodeId, PortId, Source, Topology};

use super::rows::{self, COLUMNS};
use super::{FABRIC_KEY, Fabric, paths};
use crate::directory::{self, Directory};
use crate::error::{Error, Result};
use crate::samples::{Key, Record};
use crate::table::{Table, TableFile, TableWriter};

const GROUP_ROWS: usize = 16_384;
/// The file of changes is written anew at each change, so it is kept to this, or a quarter of all.
const MIN_CHANGED_ROWS: usize = 1000;

#[derive(Debug)]
pub(crate) struct TopologyLog {
    /// Every port of the latest topology, in order of key.
    pub(crate) ports: Vec<(Key, PortId)>,
    fabric: Fabric,
    first: (Record, Arc<Topology>),
    topology: Arc<Topology>,
    changes: Table,
    /// For the full file and the changes, whether they have been written as they now are.
    is_written: [bool; 2],
}

impl TopologyLog {
    /// Goes on with `last` if `topology` is a small step from it.
    pub(crate) fn following(
        last: Option<Self>,
        source: &Source,
        topology: &Arc<Topology>,
        record: Record,
    ) -> Self {
        let fabric = Fabric::of(source, topology);
        let mut last = match last.filter(|last| last.fabric == fabric) {
            Some(last) if Arc::ptr_eq(&last.topology, topology) => return last,
            last => last.filter(|last| last.is_stem_of(topology)),
        };
        let (mut ports, topology) = (ports_of(topology), Arc::clone(topology));
        let last = last.take_if(|last| last.takes(&topology, &ports, record));
        ports.sort_unstable();
        match last {
            Some(last) => Self { ports, topology, ..last },
            None => {
                let first = (record, Arc::clone(&topology));
                Self {
                    ports,
                    fabric,
                    first,
                    topology,
                    changes: Table::default(),
                    is_written: [false; 2],
                }
            }
        }
    }

    pub(crate) fn number(&self) -> u64 {
        self.first.0.number
    }

    /// Writes what is new. Every sweep of a run needs these files, so it also writes one again that
    /// has been damaged or removed, and returns what was wrong with it.
    pub(crate) fn store(&mut self, directory: &Directory) -> Result<Vec<Error>> {
        let ([full, changes], mut mended) = (paths(directory, self.number()), Vec::new());
        let mut is_due = |path: &Path, is_written: bool| {
            let fault = is_written.then(|| TableFile::open(path)?.verify()).and_then(Result::err);
            let is_due = !is_written || fault.is_some();
            mended.extend(fault);
            is_due
        };
        if is_due(&full, self.is_written[0]) {
            if !self.is_written[0] {
                directory::remove(&changes)?;
            }
            let ((record, topology), mut writer) = (&self.first, create(&full)?);
            for group in ports_of(topology).chunks(GROUP_ROWS) {
                let table = rows::encode(topology, group, *record);
                writer.write_group(&table, 0..table.rows)?;
            }
            writer.commit(vec![(
                FABRIC_KEY,
                serde_json::to_string(&self.fabric).unwrap_or_default(),
            )])?;
            self.is_written[0] = true;
        }
        if self.changes.rows > 0 && is_due(&changes, self.is_written[1]) {
            let mut writer = create(&changes)?;
            writer.write_group(&self.changes, 0..self.changes.rows)?;
            writer.commit(Vec::new())?;
            self.is_written[1] = true;
        }
        Ok(mended)
    }

    /// Whether `newer` grew out of the last, so that their ids agree.
    fn is_stem_of(&self, newer: &Topology) -> bool {
        let is_same = |id: NodeId| {
            let (old, new) = (self.topology.node(id), newer.node(id));
            (old.guid, old.kind, old.port_count) == (new.guid, new.kind, new.port_count)
        };
        let count = self.topology.node_slots();
        count <= newer.node_slots() && (0..).map(NodeId).take(count).all(is_same)
    }

    /// Adds the ports that differ in `new` to the changes, unless that would make too many.
    fn takes(&mut self, new: &Topology, ports: &[(Key, PortId)], record: Record) -> bool {
        let old = &*self.topology;
        let differs = |(_, id): &(Key, PortId)| {
            id.index() >= old.port_slots()
                || old.port(*id) != new.port(*id)
                || old.node_of(*id) != new.node_of(*id)
                || old.panel_labels.get(id) != new.panel_labels.get(id)
                || (*id == rows::manager_holder(new) && old.manager_lid != new.manager_lid)
        };
        let changed: Vec<(Key, PortId)> = ports.iter().copied().filter(differs).collect();
        let has_room =
            self.changes.rows as usize + changed.len() <= MIN_CHANGED_ROWS.max(ports.len() / 4);
        if has_room && !changed.is_empty() {
            self.is_written[1] = false;
            self.changes.append(&rows::encode(new, &changed, record));
        }
        has_room
    }
}

/// In order of id.
fn ports_of(topology: &Topology) -> Vec<(Key, PortId)> {
    Key::all(topology).into_iter().zip((0..).map(PortId)).collect()
}

fn create(path: &Path) -> Result<TableWriter> {
    let is_noisy = |name: &str| name.ends_with("slot") || name.ends_with("guid") || name == "lid";
    TableWriter::create(path, &rows::schema(), &COLUMNS.map(|column| column.0), is_noisy)
}
