//! Opens a file of any format that describes a fabric or plans one. Its content tells which.

use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabwatch_model::{
    Change, Inspection, Plan, PortStatus, Reading, Snapshot, SweepStats, Topology,
};
use jiff::Timestamp;

use crate::foreign::ibdiagnet::{self, cables, db_csv, lst, net_dump};
use crate::foreign::ibnetdiscover::{self, ports};
use crate::foreign::plan::{ibdm, spreadsheet, workbook};
use crate::foreign::tables::{self, TableFile};
use crate::foreign::{diags, opareport};
use crate::own::{json, snapshot};
use crate::text_file::{self, ReadError};
use crate::{LineError, lines};

/// Unpacked. The dump of the largest subnet takes about half of it.
pub const LIMIT_MIB: u64 = 1024;
const SNIFFED_BYTES: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Snapshot,
    TopologyJson,
    Ibnetdiscover,
    IbnetdiscoverPorts,
    /// The output of iblinkinfo or ibqueryerrors.
    Diags,
    IbdiagnetDump,
    NetDump,
    Cables,
    Tables,
    LinkList,
    OpaSnapshot,
    OpaTopology,
    IbdmTopology,
    Spreadsheet,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant)] // There is one for each file.
pub enum Contents {
    Fabric(Recording),
    Plan(Plan, Vec<LineError>),
    /// They mean something only beside a fabric.
    Tables(TableFile),
}

impl Contents {
    pub fn time(&self) -> Option<Timestamp> {
        match self {
            Self::Fabric(recording) => recording.time,
            Self::Tables(tables) => tables.time,
            Self::Plan(..) => None,
        }
    }

    /// Whether it tells more of another file's fabric, and is no second look at that.
    pub fn is_addition(&self) -> bool {
        matches!(self, Self::Tables(_) | Self::Fabric(Recording { is_of_modules: true, .. }))
    }
}

/// What a file says of a fabric at one time.
#[derive(Debug, Default)]
pub struct Recording {
    pub topology: Topology,
    pub time: Option<Timestamp>,
    /// By port. Empty if the file has no counters.
    pub readings: Vec<Reading>,
    /// Modules, gauges and tables, where the file has them.
    pub inspection: Inspection,
    /// What was passed over, or looks wrong.
    pub warnings: Vec<LineError>,
    pub is_simulated: bool,
    /// It has modules alone, and no links.
    pub is_of_modules: bool,
    /// Only our own snapshots have the rest.
    pub elapsed: Duration,
    pub earlier: Vec<Reading>,
    pub changes: Vec<Change>,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Line(#[from] LineError),
    #[error(transparent)]
    Workbook(#[from] workbook::WorkbookError),
    #[error(
        "it has no ibdiagnet2.db_csv and no opensm-subnet.lst; name a file, or the directory that ibdiagnet or OpenSM writes to"
    )]
    Directory,
    #[error("{0}")]
    In(String, #[source] Box<Self>),
}

impl Recording {
    pub fn new(topology: Topology) -> Self {
        Self { topology, ..Self::default() }
    }

    /// Takes in another file's tables or modules, or says why not.
    pub fn add(&mut self, other: Contents) -> Result<(), &'static str> {
        let (topology, inspection) = (&self.topology, &mut self.inspection);
        let found = match other {
            Contents::Tables(tables) if tables.is_empty() => return Ok(()),
            Contents::Tables(tables) => {
                tables.add_to(topology, Arc::make_mut(&mut inspection.routes))
            }
            Contents::Fabric(other) if other.is_of_modules => {
                let guids = topology
                    .nodes()
                    .flat_map(|(_, node)| topology.guids(node).map(move |guid| (guid, node)));
                let nodes = rustc_hash::FxHashMap::from_iter(guids);
                let placed = other.inspection.measurements.iter().filter_map(|(port, measured)| {
                    let key = other.topology.key_of(port);
                    Some((nodes.get(&key.guid)?.port(key.port)?, measured))
                });
                placed
                    .map(|(port, measured)| inspection.measurements.update(port, measured))
                    .count()
            }
            _ => return Err("it has neither tables nor modules"),
        };
        if found == 0 { Err("it is of another fabric") } else { Ok(()) }
    }

    pub fn into_snapshot(self) -> Snapshot {
        Snapshot {
            topology: Arc::new(self.topology),
            time: self.time.unwrap_or(Snapshot::UNKNOWN_TIME),
            elapsed: self.elapsed,
            readings: Arc::new(self.readings),
            earlier: Arc::new(self.earlier),
            inspection: self.inspection.into(),
            changes: self.changes,
            stats: SweepStats::default(),
        }
    }
}

/// A reading for each port, for a file that has counters: a linked port without any did not answer.
pub(crate) fn unanswered(topology: &Topology) -> Vec<Reading> {
    let mut readings = vec![Reading::default(); topology.port_slots()];
    for (id, port) in topology.ports().filter(|(_, port)| port.is_linked()) {
        readings[id.index()].status = match port.state {
            Some(fabwatch_model::LinkState::Active) | None => PortStatus::Timeout,
            Some(_) => PortStatus::NotActive,
        };
    }
    readings
}

/// Reads `path`, or standard input for `-`. A directory stands for the files of one run in it.
pub fn open(path: &Path) -> Result<Contents, OpenError> {
    if path.is_dir() {
        return crate::folder::read(path);
    }
    // The file may be a pipe, so its first bytes are read once and put back.
    let (mut input, mut start) = (text_file::open(path, LIMIT_MIB)?, Vec::new());
    let mut mark = input.by_ref().take(SNIFFED_BYTES);
    mark.read_to_end(&mut start).map_err(ReadError::Io)?;
    let input = start.as_slice().chain(input);
    if starts_with_tables(&start) {
        let input = BufReader::with_capacity(1 << 16, input.take(LIMIT_MIB << 20));
        return Ok(Contents::Tables(tables::read(input)??));
    } else if start.starts_with(workbook::MARK) {
        let (plan, warnings) = workbook::read(input)?;
        return Ok(Contents::Plan(plan, warnings));
    }
    Ok(parse(&text_file::read_from(input, LIMIT_MIB)?)?)
}

/// Whether they can be read as they come, in place of being decoded whole first.
fn starts_with_tables(start: &[u8]) -> bool {
    let text = str::from_utf8(start).unwrap_or_default();
    let first = text.split('\n').find(|line| !line.trim().is_empty() && !line.starts_with('#'));
    text.contains('\n') && first.is_some_and(|line| tables::is_start(line.trim_end()))
}

pub fn parse(text: &str) -> Result<Contents, LineError> {
    let text = &*lines::without_colours(text);
    let (format, start) = recognise(text)?;
    let fabric = Contents::Fabric;
    let plan = |(plan, warnings)| Contents::Plan(plan, warnings);
    match format {
        Format::Snapshot => snapshot::parse(text, start).map(fabric),
        Format::TopologyJson => json::parse_topology(text, start).map(fabric),
        Format::Ibnetdiscover => ibnetdiscover::read(text).map(fabric),
        Format::IbnetdiscoverPorts => ports::parse(text).map(fabric),
        Format::IbdiagnetDump => db_csv::parse(text).map(fabric),
        Format::Diags => diags::parse(text).map(fabric),
        Format::NetDump => net_dump::parse(text).map(fabric),
        Format::Cables => cables::parse(text).map(fabric),
        Format::Tables => match tables::read(text.as_bytes()) {
            Ok(file) => file.map(Contents::Tables),
            Err(error) => Err(LineError::new(1, error.to_string())),
        },
        Format::LinkList => lst::parse(text).map(fabric),
        Format::OpaSnapshot => opareport::snapshot::parse(text, start).map(fabric),
        Format::OpaTopology => opareport::topology::parse(text, start).map(plan),
        Format::IbdmTopology => ibdm::parse(text).map(plan),
        Format::Spreadsheet => spreadsheet::parse(text).map(plan),
    }
    .map_err(|error| lines::blame_cut(text, error))
}

/// The format of the first line that only one format has, and the offset of that line. Whatever
/// is before it is a banner, a prompt or a warning.
pub fn recognise(text: &str) -> Result<(Format, usize), LineError> {
    let mut has_progress = false;
    for (_, line) in lines::numbered(text) {
        has_progress |= ports::is_progress(line);
        if let Some(format) = format_of(line, text) {
            return Ok((format, line.as_ptr().addr() - text.as_ptr().addr()));
        }
    }
    if let Some(error) = ibdiagnet::other_file(text) {
        return Err(error);
    }
    if spreadsheet::has_header(text) {
        return Ok((Format::Spreadsheet, 0));
    }
    let is_heading = |line: &str| {
        ["# Topology file", "# This database file", "<?xml"].iter().any(|s| line.starts_with(s))
    };
    let has_only_comments = || {
        lines::numbered(text).skip_while(|(_, line)| !is_heading(line)).skip(1).take(30).count()
            < 30
    };
    if has_progress
        || (lines::numbered(text).any(|(_, line)| is_heading(line)) && has_only_comments())
    {
        return Err(lines::truncated(lines::last(text), "it ends before the first node"));
    }
    let Some((number, line)) = lines::numbered(text).find(|(_, line)| !line.is_empty()) else {
        return Err(LineError::new(1, "the file is empty; see whether its command failed"));
    };
    let message = format!(
        "neither {:?} nor any later line is of a known format. Give a snapshot from `sweep --save`, \
         the output of ibnetdiscover, iblinkinfo, ibqueryerrors or `opareport -o snapshot`, or \
         ibdiagnet2.db_csv, .net_dump or .lst. A plan is one of those, an ibdm .topo, a topology.xml, or a CSV with headings such as \
         Device,Port,Peer,Peer port",
        fabwatch_model::text::excerpt(line)
    );
    Err(LineError::new(number, message))
}

fn format_of(line: &str, text: &str) -> Option<Format> {
    Some(match line {
        _ if lst::is_row(line) => Format::LinkList,
        _ if line == "{" || line.starts_with("{\"") => {
            if text.contains(snapshot::MARK) {
                Format::Snapshot
            } else {
                Format::TopologyJson
            }
        }
        _ if line.starts_with('<') => match opareport::root(line)? {
            "Snapshot" => Format::OpaSnapshot,
            "Report" | "Topology" => Format::OpaTopology,
            _ => return None,
        },
        _ if db_csv::is_start(line) => Format::IbdiagnetDump,
        _ if net_dump::is_start(line) => Format::NetDump,
        _ if cables::is_start(line) => Format::Cables,
        _ if tables::is_start(line) => Format::Tables,
        _ if diags::is_start(line) => Format::Diags,
        _ if ibnetdiscover::is_start(line) => Format::Ibnetdiscover,
        _ if ports::is_row(line) && line.contains(" 0x") => Format::IbnetdiscoverPorts,
        _ if ibdm::is_cable(line) => Format::IbdmTopology,
        _ => return None,
    })
}
