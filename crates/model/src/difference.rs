//! What differs between two looks at a fabric that share no ids.

use crate::NamedPort;

/// In the order in which they are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DifferenceKind {
    ManagerChanged,
    NodeRemoved,
    NodeAdded,
    NodeReplaced,
    NodeRenamed,
    LinkRemoved,
    LinkAdded,
    LinkRateChanged,
}

impl DifferenceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::ManagerChanged => "manager_changed",
            Self::NodeRemoved => "node_removed",
            Self::NodeAdded => "node_added",
            Self::NodeReplaced => "node_replaced",
            Self::NodeRenamed => "node_renamed",
            Self::LinkRemoved => "link_removed",
            Self::LinkAdded => "link_added",
            Self::LinkRateChanged => "link_rate_changed",
        }
    }
}

/// Its text holds names, and so is untrusted.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    pub kind: DifferenceKind,
    /// A link's two ends; or a port of the node, and then of the one whose place it took.
    pub ports: Vec<NamedPort>,
    pub summary: String,
    /// The rate, name, GUID or manager.
    pub from: Option<String>,
    pub to: Option<String>,
    /// It came or went with a switch, whose own summary counts it.
    pub is_implied: bool,
}
