//! The topology as it was at each time: a file with every port, and one with the ports that have
//! changed since. Both are named after the first sweep that they describe.

mod log;
mod rows;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use fabwatch_model::{PortId, Source, Technology, Topology};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::log::TopologyLog;
use self::rows::SWEEP;
use crate::directory::{self, Directory, Folder};
use crate::error::{Error, Result};
use crate::samples::TIME;
use crate::table::{Row, Table, TableFile};

const FABRIC_KEY: &str = "fabwatch.fabric";
/// What `sim run` calls its adapters. Only the first name is no real adapter's.
const SIMULATED_INFINIBAND: &str = "sim0";
const SIMULATED_OMNI_PATH: &str = "hfi1_0";

/// What holds for all of a topology's time.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Fabric {
    technology: String,
    origin_slot: Option<u32>,
    source: WrittenSource,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum WrittenSource {
    /// The first release did not write `simulated`.
    Port {
        device: String,
        port: u8,
        simulated: Option<bool>,
    },
    Simulator {
        sim: String,
    },
    File {
        file: String,
        simulated: bool,
    },
}

impl Fabric {
    fn of(source: &Source, topology: &Topology) -> Self {
        let source = match source.clone() {
            Source::Port { device, port, is_simulated } => {
                WrittenSource::Port { device, port, simulated: Some(is_simulated) }
            }
            Source::Simulator(sim) => WrittenSource::Simulator { sim },
            Source::Host | Source::Past { .. } | Source::Incomplete { .. } => {
                WrittenSource::File { file: source.to_string(), simulated: source.is_simulated() }
            }
            Source::File(file) | Source::Recording { file, .. } => {
                WrittenSource::File { file, simulated: source.is_simulated() }
            }
        };
        let technology = topology.technology.name().to_owned();
        Self { technology, origin_slot: topology.origin.map(|port| port.0), source }
    }

    fn into_source(self) -> Source {
        match self.source {
            WrittenSource::Port { device, port, simulated } => {
                let is_simulated = simulated.unwrap_or(device == SIMULATED_INFINIBAND);
                Source::Port { device, port, is_simulated }
            }
            WrittenSource::Simulator { sim } => Source::Simulator(sim),
            WrittenSource::File { file, simulated } => {
                Source::Recording { file, earlier: None, is_simulated: simulated }
            }
        }
    }
}

fn paths(directory: &Directory, number: u64) -> [PathBuf; 2] {
    ["full", "changes"]
        .map(|part| directory.path(Folder::Topology, &format!("{number:012}_{part}.parquet")))
}

/// The numbers of the topologies, in order.
pub(crate) fn numbers(directory: &Directory) -> Result<Vec<u64>> {
    let names = directory.names(Folder::Topology)?;
    let full = names.iter().filter(|name| name.ends_with("_full.parquet"));
    Ok(full.filter_map(|name| directory::number_in(name)).collect())
}

pub(crate) fn source(directory: &Directory, number: u64) -> Result<Source> {
    let file = TableFile::open(&paths(directory, number)[0])?;
    file.footer_json(FABRIC_KEY).map(Fabric::into_source)
}

/// The reader's side: one topology, brought forward through its changes.
#[derive(Debug)]
pub(crate) struct Timeline {
    pub(crate) number: u64,
    pub(crate) source: Source,
    pub(crate) knows_if_simulated: bool,
    pub(crate) topology: Arc<Topology>,
    path: PathBuf,
    changes: Table,
    /// How many of `changes` have been applied.
    pub(crate) applied: Row,
}

impl Timeline {
    pub(crate) fn open(directory: &Directory, number: u64) -> Result<Self> {
        let [full, path] = paths(directory, number);
        let file = TableFile::open(&full)?;
        let fabric: Fabric = file.footer_json(FABRIC_KEY)?;
        let technology =
            Technology::ALL.into_iter().find(|known| known.name() == fabric.technology);
        let mut topology = Topology::default();
        topology.technology =
            technology.ok_or_else(|| file.damaged("its technology is unknown"))?;
        topology.origin = fabric.origin_slot.map(PortId);
        let table = file.read_all()?;
        apply(&mut topology, &table, 0..table.rows)
            .ok_or_else(|| file.damaged("its ports do not fit together"))?;
        let knows_if_simulated = !matches!(
            &fabric.source,
            WrittenSource::Port { device, simulated: None, .. } if device == SIMULATED_OMNI_PATH
        );
        let source = fabric.into_source();
        let mut this = Self {
            number,
            source,
            knows_if_simulated,
            topology: topology.into(),
            path,
            changes: Table::default(),
            applied: 0,
        };
        this.reload()?;
        Ok(this)
    }

    /// Reads the changes again. They only grow, and are written before the sweep that they are for.
    pub(crate) fn reload(&mut self) -> Result<()> {
        match TableFile::open(&self.path) {
            Err(error) if error.is_not_found() => {}
            file => self.changes = file?.read_all()?,
        }
        Ok(())
    }

    pub(crate) fn advance_to_sweep(&mut self, number: u64) -> Result<()> {
        self.advance(SWEEP, number.try_into().unwrap_or(i64::MAX))
    }

    pub(crate) fn advance_to_time(&mut self, time: Timestamp) -> Result<()> {
        self.advance(TIME, time.as_microsecond())
    }

    fn advance(&mut self, column: &str, limit: i64) -> Result<()> {
        let (column, rows) = (self.changes.column(column), self.changes.rows);
        let end = (self.applied..rows).find(|row| column.get(*row) > Some(limit)).unwrap_or(rows);
        if end > self.applied {
            apply(Arc::make_mut(&mut self.topology), &self.changes, self.applied..end)
                .ok_or_else(|| Error::damaged(&self.path, "its ports do not fit together"))?;
            self.applied = end;
        }
        Ok(())
    }
}

fn apply(topology: &mut Topology, table: &Table, rows: Range<Row>) -> Option<()> {
    let ids: Vec<PortId> =
        rows.map(|row| rows::apply(topology, table, row)).collect::<Option<_>>()?;
    let peers = ids.iter().flat_map(|id| [topology.port(*id).peer, topology.port(*id).last_peer]);
    peers
        .chain([topology.origin])
        .flatten()
        .all(|id| id.index() < topology.port_slots())
        .then_some(())
}
