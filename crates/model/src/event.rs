//! What happened to a watched fabric, in a form that outlives the run that saw it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Guid, PortId, Topology};

macro_rules! event_kinds {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// Stored by name, so a name never changes.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum EventKind {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl EventKind {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

event_kinds! {
    LinkDown "link_down",
    LinkUp "link_up",
    /// It dropped and came back between two sweeps.
    LinkBounced "link_bounced",
    LinkRateChanged "link_rate_changed",
    LidChanged "lid_changed",
    NodeRebooted "node_rebooted",
    /// Another node is on the cable that one had.
    NodeReplaced "node_replaced",
    ManagerChanged "manager_changed",
    /// A subnet manager started, stopped, changed its state, or ceased to answer.
    ManagerStateChanged "manager_state_changed",
    FindingOpened "finding_opened",
    /// A warning became critical.
    FindingEscalated "finding_escalated",
    /// A silence covers it. It is still tracked, and opens again if the silence ends first.
    FindingSilenced "finding_silenced",
    /// Its ports were seen to be well again.
    FindingResolved "finding_resolved",
    /// Its ports could not be seen for too long.
    FindingExpired "finding_expired",
    /// The local port went down or away, and came back.
    FabricLost "fabric_lost",
    FabricRegained "fabric_regained",
}

impl EventKind {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// A port as it is known from one run to the next. Port 0 stands for a whole switch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedPort {
    /// The node's.
    pub guid: Guid,
    pub port: u8,
    /// What the node was called at the time, so untrusted.
    pub name: Option<String>,
}

impl NamedPort {
    pub fn of(topology: &Topology, port: PortId) -> Self {
        let node = topology.node_of(port);
        let name = node.name().map(str::to_owned);
        Self { guid: node.guid, port: topology.port(port).number, name }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// When the sweep that saw it began.
    #[serde(with = "rfc3339")]
    pub time: Timestamp,
    pub kind: EventKind,
    /// The name of the finding's kind, and of its severity, if the event is about one.
    pub finding: Option<String>,
    pub severity: Option<String>,
    pub ports: Vec<NamedPort>,
    /// It holds names, and so is untrusted.
    pub summary: String,
}

/// Times as every document has them, for `#[serde(with)]`.
pub mod rfc3339 {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{time:.6}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
