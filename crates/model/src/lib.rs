//! Internal to fabwatch: the types that describe a fabric and what was read from it.

mod acceptance;
mod assessment;
mod bank;
mod baseline;
mod census;
mod change;
mod checks;
mod configuration;
mod counter;
mod design;
mod difference;
mod duration;
mod event;
mod evidence;
mod fec;
mod finding;
mod gauge;
mod guid;
pub mod host_list;
mod hosts;
mod inspection;
mod jobs;
mod labels;
mod last_readings;
mod load;
mod manager;
mod measurement;
mod module;
mod omni_path;
mod panel;
mod plan;
mod planes;
mod port_key;
mod rate;
mod reading;
mod record;
mod routes;
mod sample;
mod select;
mod sequel;
mod size;
mod snapshot;
mod source;
mod stats;
mod switches;
mod tallies;
mod technology;
pub mod text;
mod topology;
mod total;
mod trace;
mod when;

pub use acceptance::{Acceptance, Doubt, LinkVerdict};
pub use assessment::{Assessment, Coverage, Scope, Silenced, Verdict};
pub use bank::{Bank, Moment};
pub use baseline::{Baseline, Retirement};
pub use census::Census;
pub use change::{Change, changes};
pub use checks::{Check, CheckState, Checked};
pub use configuration::{
    BroadcastGroup, Configuration, FULL_MEMBER, KEY_KINDS, PortSettings, can_talk,
};
pub use counter::{Counter, CounterSet};
pub use design::{DesignEvidence, DesignPart, EmptyPortEvidence, ExpectedBy, MisplacedCable};
pub use difference::{Difference, DifferenceKind};
pub use duration::{Span, SpanError};
pub use event::{Event, EventKind, NamedPort, rfc3339};
pub use evidence::*;
pub use fabwatch_wire::Lid;
pub use fec::{BLAME_LOCAL, BLAME_REMOTE, Fec, FecCode};
pub use finding::{Finding, FindingKind, Severity, Subject};
pub use gauge::{Gauge, GaugeInfo, GaugeValue, Index, Item, Owner, Unit};
pub use guid::{Guid, GuidError};
pub use hosts::{Adapter, Host, Hosts};
pub use inspection::{Correction, Inspection, LoadTest, Questions, UnlinkedCable, Watched};
pub use jobs::{Job, JobLabel, JobRole, Jobs, TouchedJob};
pub use last_readings::LastReadings;
pub use manager::{Manager, ManagerState};
pub use measurement::{Measurement, Measurements};
pub use module::Module;
pub use omni_path::{ActiveLanes, DownReason, ErrorRecord, OpaCounters, VlCounters};
pub use plan::{
    CellFault, FaultyCell, ListedCable, Plan, PlanTally, PlannedCable, PlannedDevices, PlannedEnd,
    PlannedRate, PortColumn, PortName, name_key,
};
pub use port_key::{PortIndex, PortKey};
pub use rate::{Ability, LinkRate, Speed};
pub use reading::{Counters, IbCounters, PortStatus, Reading};
pub use record::{
    FabricStatus, FindingPort, FindingRecord, FindingState, FindingsFrom, Life, ServerStatus,
    SilenceNote, Victim,
};
pub use routes::{FIRST_MULTICAST_LID, LIDS_PER_BLOCK, Route, RouteEnd, Routes, Table};
pub use sample::{Count, PlainStep, Recorded, Sample};
pub use select::{SelectError, Selector};
pub use size::parse_size;
pub use snapshot::Snapshot;
pub use source::Source;
pub use stats::{Lateness, LatenessCause, Loss, LossPlace, PhaseStats, SweepStats};
pub use switches::{Switch, Switches};
pub use tallies::Tallies;
pub use technology::Technology;
pub use topology::{LinkState, Node, NodeId, NodeKind, Port, PortId, Topology};
pub use total::{Offset, Offsets};
pub use trace::{Hop, Trace};
pub use when::{When, WhenError, parse_length};
