//! Our own snapshot: a header, a line for each node, and an end mark, each a JSON value.
//!
//! Every later release must open what any release wrote. So counters, states and speeds go by
//! name, a field that is added has a default, and a field that is unknown is passed over.

mod read;
mod tables;
mod write;

use fabwatch_model::{
    BroadcastGroup, Guid, LinkState, ManagerState, NodeKind, PortSettings, PortStatus,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::read::parse;
pub use self::write::{save, write};

/// The header's first key, as it stands in the file.
pub(crate) const MARK: &str = "\"fabwatch_snapshot\"";
const VERSION: u32 = 1;

const KINDS: [NodeKind; 3] = [NodeKind::Switch, NodeKind::Router, NodeKind::Host];
const STATES: [(LinkState, &str); 4] = [
    (LinkState::Down, "down"),
    (LinkState::Initialize, "initialize"),
    (LinkState::Armed, "armed"),
    (LinkState::Active, "active"),
];

fn status_name(status: PortStatus) -> &'static str {
    status.reason().unwrap_or("ok")
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a record whose fields are all left out of the file when they have their default.
macro_rules! record {
    ($(#[$doc:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        struct $name {
            $($(#[$note])* #[serde(skip_serializing_if = "is_default")] $field: $type,)*
        }
    };
}

/// A node's position in the file, and a port's number.
type End = (u32, u8);
/// A position in the header's `counter_sets`.
type Set = Option<usize>;
/// Microseconds on the sweeper's clock, below 0 for an earlier run, and how far off they may be.
type At = (i64, u32);
/// What is added to a form's value, and the value that was last counted if that is another.
type Offset = (u64, Option<u64>);

record!(Header {
    fabwatch_snapshot: u32,
    written_by: String,
    technology: String,
    source: serde_json::Value,
    time: String,
    elapsed_us: u64,
    /// Whether the ports were read before this sweep, so that there are rates.
    has_earlier: bool,
    origin: Option<End>,
    manager_lid: Option<u32>,
    counter_sets: Vec<Vec<String>>,
});

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Node(Box<Node>),
    End(Box<Trailer>),
}

record!(Trailer {
    nodes: usize,
    changes: Vec<Change>,
    whole_tables: bool,
    unconfirmed_tables: bool,
    /// The ports by which packets enter and leave a switch, and each service level's lane.
    lanes: Vec<(End, End, [u8; 16])>,
    service_levels: Vec<(End, u32, u8)>,
    broadcast_groups: Vec<BroadcastGroup>,
    managers: Option<Vec<Manager>>,
});

record!(Manager {
    port: End,
    state: Option<ManagerState>,
    priority: Option<u8>,
    sa_answers: Option<bool>,
});

record!(Table {
    top: Option<u32>,
    adaptive: Option<bool>,
    blocks: Vec<(u32, Option<String>)>,
    multicast: Vec<(u32, Vec<u8>)>,
});

record!(Change {
    kind: String,
    ports: Vec<End>,
    from: String,
    to: String,
});

record!(Node {
    guid: Guid,
    kind: String,
    port_count: u8,
    description: Option<String>,
    mapped_name: Option<String>,
    system_guid: Guid,
    vendor_id: u32,
    device_id: u16,
    enhanced_port0: bool,
    absent: bool,
    silent: bool,
    ports: Vec<Port>,
    table: Option<Table>,
});

record!(Port {
    port: u8,
    guid: Guid,
    lid: Option<u32>,
    lmc: u8,
    runs_manager: bool,
    panel: Option<String>,
    state: Option<String>,
    rate: Option<String>,
    former_rate: Option<String>,
    widths: Vec<u8>,
    speeds: Vec<String>,
    /// Out and in.
    lanes: Option<(u8, u8)>,
    down_reason: u8,
    peer_down_reason: u8,
    vls: u16,
    peer: Option<End>,
    last_peer: Option<End>,
    far_end_silent: bool,
    now: Option<Reading>,
    earlier: Option<Reading>,
    /// When, and the gauges and the inventory by their names.
    measured: Option<(String, serde_json::Map<String, serde_json::Value>)>,
    settings: PortSettings,
    partition_keys: Option<Vec<u16>>,
    /// Only in older files: a counter, and what `now` adds to its wide and its narrow form.
    carried: Vec<(String, u64, u64)>,
});

record!(Reading {
    status: String,
    wide: Option<Bank>,
    narrow: Option<Bank>,
    details: Option<Bank>,
    tick: Option<u8>,
    data: Option<Bank>,
    errors: Option<Bank>,
    coarse: Set,
    errors_read_at: At,
    quality: Option<u8>,
    vls: Vec<Vl>,
    records: Option<Vec<ErrorRecord>>,
    unread: Set,
    clear_sent: Set,
    clear_confirmed: Set,
    offsets: Vec<(String, [Offset; 2])>,
});

record!(Bank {
    set: Set,
    at: At,
    stale: bool,
    values: Vec<u64>,
});

record!(Vl {
    vl: u8,
    set: Set,
    values: Vec<u64>,
});

record!(ErrorRecord { counter: String, cause: String, is_new: bool });
