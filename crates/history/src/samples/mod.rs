//! The table of samples: a row for each port in each sweep, ordered by port and then by time.
//!
//! A counter's column holds its rises, and its `_step` column whatever else moved its total, so the
//! total is the running sum of both from the start of the file. Every file thus stands alone. The
//! time of a reading is kept the same way, with [`SPAN`] as its rise. docs/history.md has the rest.

mod decode;
mod encode;
mod file;
mod gauges;
mod merge;
mod record;
mod roll_up;
mod troubles;

use std::ops::Range;

use fabwatch_model::{NodeId, PortId, Topology};
use rustc_hash::FxHashMap;

pub(crate) use self::decode::{Decoder, Stored};
pub(crate) use self::encode::encode;
pub(crate) use self::file::{Footer, SampleFile, SampleWriter};
use self::gauges::QUALITY;
pub(crate) use self::gauges::{GaugeDecoder, MEASURED_AT, is_measured};
pub(crate) use self::merge::merge;
pub(crate) use self::record::{Details, Record};
use crate::table::{Kind, Row, Table};

pub(crate) const TIME: &str = "time";
pub(crate) const GUID: &str = "guid";
pub(crate) const PORT: &str = "port";
pub(crate) const TWIN: &str = "twin";
pub(crate) const REASON: &str = "reason";
pub(crate) const SPAN: &str = "span_us";
const TICK: &str = "tick";
const ERROR_RECORDS: &str = "error_records";
/// Each lists counters by name. The first four void a rate, and so hold for a whole period.
pub(crate) const FLAGS: [&str; 7] =
    ["saturated", "cleared", "rejected", "reset", "unread", "coarse", UNTIMED];
/// It voids a rate too, but a period's time is uncertain only at its ends.
pub(crate) const UNTIMED: &str = "untimed";
pub(crate) const VOIDING_FLAGS: usize = 4;

/// After a counter's name: the other columns about it.
pub(crate) const STEP: &str = "_step";
const CARRIED: &str = "_carried";
pub(crate) const EXTRA: &str = "_extra_us";
const PLAUSIBLE: &str = "_plausible";
pub(crate) const LESS_ALL: &str = "_less_all";
/// Kept for later columns whose numbers do not add up.
const STATE: &str = "_state";

/// Before the columns of one virtual lane.
fn vl_prefix(number: u8) -> String {
    format!("per_vl{number}_")
}

fn vl_in(name: &str) -> Option<u8> {
    name.strip_prefix("per_vl")?.split_once('_')?.0.parse().ok()
}

/// Whether a column holds rises, which add up over time.
fn is_rise(name: &str, kind: Kind) -> bool {
    kind == Kind::Signed
        && ![PORT, TWIN, QUALITY, TICK].contains(&name)
        && ![STEP, CARRIED, EXTRA, PLAUSIBLE, STATE].iter().any(|suffix| name.ends_with(suffix))
}

/// The rises that those of `name` are nearly all of. A file holds only the difference.
pub(crate) fn whole_of(name: &str) -> Option<&str> {
    let whole = name.strip_prefix("unicast_").or_else(|| name.strip_prefix("per_vl0_"))?;
    ["xmit_data", "rcv_data", "xmit_packets", "rcv_packets", "xmit_wait"]
        .contains(&whole)
        .then_some(whole)
}

/// A port as it is known from one run to the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) guid: u64,
    /// How many nodes with the same GUID were found before its own.
    pub(crate) twin: i64,
    pub(crate) port: i64,
}

impl Key {
    pub(crate) fn is_column(name: &str) -> bool {
        [GUID, PORT, TWIN].contains(&name)
    }

    /// The key of every port, by its id.
    pub(crate) fn all(topology: &Topology) -> Vec<Self> {
        let mut seen: FxHashMap<u64, i64> = FxHashMap::default();
        let mut keys = Vec::with_capacity(topology.port_slots());
        for node in (0..).map(NodeId).take(topology.node_slots()).map(|id| topology.node(id)) {
            let guid = node.guid.0;
            let twin = *seen.entry(guid).and_modify(|count| *count += 1).or_default();
            keys.extend(node.ports().map(|id| Self {
                guid,
                twin,
                port: topology.port(id).number.into(),
            }));
        }
        keys
    }

    pub(crate) fn index(topology: &Topology) -> FxHashMap<Self, PortId> {
        Self::all(topology).into_iter().zip((0..).map(PortId)).collect()
    }
}

/// Each port of a table, with its rows.
pub(crate) fn ports_in(table: &Table) -> impl Iterator<Item = (Key, Range<Row>)> {
    let columns = [GUID, TWIN, PORT].map(|name| table.column(name));
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = (next < table.rows).then_some(next)?;
        let [guid, twin, port] = columns.map(|column| column.get(start).unwrap_or(0));
        next = columns.iter().map(|column| column.same_until(start)).fold(table.rows, Row::min);
        Some((Key { guid: guid.cast_unsigned(), twin, port }, start..next))
    })
}
