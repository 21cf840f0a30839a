//! The facts behind a finding. The names of the fields are those of the JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Counter, DesignEvidence, ExpectedBy, FindingKind, Guid, Module, PortKey, TouchedJob};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// It comes before `observed`, which takes every field that is left when it is read.
    #[serde(flatten)]
    pub cable: Option<CableEvidence>,
    #[serde(flatten)]
    pub observed: Observation,
    /// The lesser problems of the same cable.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub also: BTreeMap<FindingKind, Observation>,
    /// `None` if no jobs are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Vec<TouchedJob>>,
}

impl Evidence {
    /// In the order of the finding's ports; none unless it is about one cable.
    pub fn ends(&self) -> &[EndEvidence] {
        self.cable.as_ref().map_or(&[], |cable| &cable.ends)
    }

    pub fn jobs(&self) -> &[TouchedJob] {
        self.jobs.as_deref().unwrap_or_default()
    }
}

impl From<Observation> for Evidence {
    fn from(observed: Observation) -> Self {
        Self { observed, ..Self::default() }
    }
}

/// What a rule saw. The JSON has no tag, so a stored one is known by its set of fields: give each
/// variant a set of its own, and put it after any variant whose fields are a part of that set.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Observation {
    Nothing {},
    /// A counter rose.
    Count {
        counter: Counter,
        count: u64,
        seconds: f64,
    },
    Errors {
        basis: Basis,
        counter: Counter,
        count: u64,
        is_lower_bound: bool,
        /// `None` for a lifetime total.
        seconds: Option<f64>,
        per_hour: Option<f64>,
        limit_per_hour: Option<f64>,
    },
    LinkQuality {
        basis: Basis,
        link_quality: u8,
        earlier_link_quality: Option<u8>,
    },
    Inactive {
        state: InactiveState,
        /// `baseline`, for what is down and was seen up.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_by: Option<String>,
    },
    SlowRate {
        expected_rate: String,
        expected_by: String,
        gbps: f64,
        expected_gbps: f64,
    },
    Discards {
        counter: Counter,
        count: u64,
        seconds: f64,
        cause: Option<Counter>,
        causes: Option<Causes>,
    },
    Congestion {
        cause: CongestionCause,
        is_certain: bool,
        is_bursty: bool,
        used: f64,
        stalled: f64,
        victims: usize,
        victims_is_lower_bound: bool,
        worst_stalled: Option<f64>,
        waiting_hosts: Option<String>,
        discards: u64,
    },
    NoManager {
        configured: bool,
        last_manager_lid: Option<u32>,
    },
    DuplicateGuid {
        guid: Guid,
        guid_of: String,
        nodes: usize,
    },
    DuplicateLid {
        lid: u32,
    },
    Saturated {
        saturated: Vec<SaturatedPort>,
    },
    /// A link is up, and nothing behind it says who it is.
    SilentLink {
        silent_to: String,
    },
    SilentNode {
        silent_to: String,
        lid: Option<u32>,
        unread_ports: usize,
    },
    AllSilent {
        silent_to: String,
        nodes: usize,
    },
    ManagementLoss {
        lost: u64,
        sent: u64,
        share: f64,
        begins_at: String,
        unread_ports: usize,
    },
    SweepsLate {
        sweep_seconds: f64,
        interval_seconds: f64,
        late_because: String,
    },
    /// A switch's links dropped together.
    SwitchLinks {
        links_dropped: usize,
        links_cut_off: usize,
        /// `baseline`, for what is down and was seen up.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_by: Option<String>,
    },
    /// A host's links dropped together.
    HostLinks {
        host: String,
        links_dropped: usize,
        /// `baseline`, for what is down and was seen up.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_by: Option<String>,
    },
    /// Many hosts went or restarted together.
    ManyHosts {
        /// A host list.
        hosts: String,
        count: usize,
        /// `baseline`, for what is down and was seen up.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_by: Option<String>,
    },
    /// A part of the fabric can no longer be reached from here.
    OutOfSight {
        /// A host list.
        hosts: String,
        switches: usize,
        links_cut: usize,
    },
    LostPlanes {
        planes: usize,
        /// Counted from 1. Empty where a whole chip is missing, since its number is not known.
        lost_planes: Vec<u8>,
        hosts: Vec<String>,
    },
    /// Some of the hosts that were asked about have fewer links than the rest.
    FewLinks {
        /// A host list.
        hosts: String,
        links: usize,
        usual_links: usize,
    },
    Moves {
        moves: Vec<CableMove>,
        #[serde(default)]
        expected_by: ExpectedBy,
    },
    MissingCables {
        planned: Vec<PlanLine>,
        #[serde(default)]
        expected_by: ExpectedBy,
        /// Those at an end of one of the cables.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        hosts: Vec<String>,
    },
    SlowerThanPlanned {
        gbps: f64,
        expected_rate: String,
        planned: Vec<PlanLine>,
    },
    /// Neither end of these cables of a plan was found.
    MissingPart {
        cables: usize,
        devices: Vec<String>,
    },
    Contradiction {
        count: usize,
        ports: Vec<ContestedPort>,
    },
    UnmatchedCells {
        cells: Vec<UnmatchedCell>,
    },
    /// A gauge is past its limit, or is on its way there.
    Gauge {
        gauge: String,
        /// The lanes, fans or supplies.
        indexes: Vec<u8>,
        value: f64,
        limit: Option<f64>,
        /// How long it takes to get there, if it goes on as it has.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reaches_limit_in_seconds: Option<f64>,
    },
    Firmware {
        /// For each PSID that has several, the number of devices with each version.
        versions: BTreeMap<String, BTreeMap<String, usize>>,
    },
    Unroutable(Box<RouteEvidence>),
    Loop {
        /// All that are part of a loop, or between two.
        links_in_loops: usize,
        is_certain: bool,
        multicast_lids: Vec<u32>,
    },
    NoSharedPartition {
        hosts: Vec<String>,
        /// Those that they cannot talk to, as a host list.
        others: String,
        /// Those of the two sides, in hexadecimal.
        keys: [Vec<String>; 2],
    },
    /// Some ports have a setting that does not suit their peers.
    Setting {
        setting: String,
        value: String,
        expected: String,
    },
    Managers {
        managers: Vec<ManagerEvidence>,
    },
    Design(Box<DesignEvidence>),
    Probe(Box<ProbeEvidence>),
    /// Stored in a form that this release does not know. It is kept as it is.
    Unknown(serde_json::Map<String, serde_json::Value>),
}

impl Default for Observation {
    fn default() -> Self {
        Self::Nothing {}
    }
}

impl Observation {
    /// The `expected_by` of something that `is_gone` after it was seen.
    pub fn by_baseline(is_gone: bool) -> Option<String> {
        is_gone.then(|| "baseline".to_owned())
    }

    /// Errors of unknown age, which did not grow while they were watched.
    pub fn is_lifetime_total(&self) -> bool {
        matches!(self, Self::Errors { basis: Basis::LifetimeTotal, .. })
    }

    /// The counter that it rests on, how far that rose, and in how many seconds.
    pub fn counted(&self) -> Option<(Counter, u64, Option<f64>)> {
        match *self {
            Self::Count { counter, count, seconds }
            | Self::Discards { counter, count, seconds, .. } => {
                Some((counter, count, Some(seconds)))
            }
            Self::Errors { counter, count, seconds, .. } => Some((counter, count, seconds)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Growth,
    LifetimeTotal,
    LinkQuality,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InactiveState {
    Down,
    Initialize,
    Armed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CongestionCause {
    SlowReceiver,
    Incast,
    DegradedLink,
    CrowdedUplink,
    CreditLoop,
    Unknown,
}

/// Discards or receive errors, by the counter of their cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Causes {
    PerSecond(BTreeMap<Counter, f64>),
    /// Of unknown age.
    Totals(BTreeMap<Counter, f64>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CableEvidence {
    /// The field is required, even if null, since it tells a stored cable from other evidence.
    #[serde(deserialize_with = "Option::deserialize")]
    pub rate: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ends: Vec<EndEvidence>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EndEvidence {
    pub status: String,
    pub totals: BTreeMap<Counter, u64>,
    pub rises: BTreeMap<Counter, u64>,
    pub saturated: Vec<Counter>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub panel_label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<Module>,
    /// Its gauges and inventory, by their names.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub measured: serde_json::Map<String, serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fec: Option<Box<FecEvidence>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rcv_error_causes: Option<Causes>,
    /// This and the rest are Omni-Path's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link_quality: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xmit_lanes: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rcv_lanes: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down_reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub error_info: Vec<DescribedError>,
}

/// An error that an Omni-Path port has described.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DescribedError {
    pub counter: Counter,
    pub cause: String,
    pub new: bool,
}

/// What forward error correction has counted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FecEvidence {
    pub totals: Corrections<u64>,
    pub per_second: Corrections<f64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Corrections<T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrected_blocks: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncorrectable_blocks: Option<T>,
    /// By the lane's number.
    #[serde(default = "BTreeMap::new", skip_serializing_if = "BTreeMap::is_empty")]
    pub corrected_on_lane: BTreeMap<String, T>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SaturatedPort {
    pub guid: Guid,
    pub port: u8,
    pub counters: Vec<Counter>,
}

/// One cause of broken routes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteEvidence {
    /// The pairs of an adapter's port and a LID.
    pub routes: usize,
    pub end: String,
    pub switches: Vec<Guid>,
    /// The entries, and what the first switch has for the first of them.
    pub lids: Vec<u32>,
    pub exit: Option<u8>,
    /// Those that cannot be reached.
    pub hosts: Vec<String>,
    /// A host list of those that cannot reach them.
    pub senders: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManagerEvidence {
    pub guid: Guid,
    pub port: u8,
    pub state: Option<String>,
    pub priority: Option<u8>,
    pub sa_answers: Option<bool>,
}

/// A cable as its plan has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanLine {
    pub line: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    pub label: Option<String>,
    pub ends: [PlanLineEnd; 2],
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanLineEnd {
    pub device: String,
    pub port: String,
}

/// One end of a cable stays, and the other belongs elsewhere.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CableMove {
    pub stays: PortKey,
    pub from: PortKey,
    pub to: Option<PortKey>,
    pub planned: PlanLine,
}

/// A port to which a plan gives several cables.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContestedPort {
    pub device: String,
    pub port: String,
    pub lines: Vec<usize>,
}

/// A cell of a plan that cannot be read, or matched with a port.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnmatchedCell {
    pub line: Option<usize>,
    pub sheet: Option<String>,
    /// `None` for a rate.
    pub device: Option<String>,
    pub text: String,
    pub cause: String,
}

/// What an active test found. Each kind of finding has some of the optional fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProbeEvidence {
    /// The accused.
    pub hosts: Vec<String>,
    pub adapter: Option<String>,
    pub partners: Vec<String>,
    /// Of a pair that is slow in one direction.
    pub sender: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measure: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direction: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pairs: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gbps: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference_gbps: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference_latency_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_links_in_doubt: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub corrupt_messages: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub senders: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub receivers: Vec<String>,
}
