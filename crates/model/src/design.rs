//! The evidence of a finding about a fabric's design. The names of the fields are those of the JSON.

use serde::{Deserialize, Serialize};

use crate::{Guid, Module, PortKey};

/// What leads us to expect a link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExpectedBy {
    Peers,
    /// What was stored without this field came from a plan.
    #[default]
    Plan,
    Baseline,
}

/// What is missing or misplaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DesignPart {
    Uplink,
    Adapter,
    Host,
    Leaf,
    /// Any switch above the leaves.
    Spine,
    /// One whose place in the design is not known.
    Link,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DesignEvidence {
    pub expected_by: ExpectedBy,
    pub part: DesignPart,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rails: Vec<String>,
    /// Those of the switch or of each host, and those of its peers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_links: Option<usize>,
    /// Where the missing links should lead.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub far_switches: Vec<Guid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty_ports: Vec<EmptyPortEvidence>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<MisplacedCable>,
}

impl DesignEvidence {
    pub fn by_peers(part: DesignPart) -> Self {
        Self {
            expected_by: ExpectedBy::Peers,
            part,
            hosts: Vec::new(),
            rails: Vec::new(),
            links: None,
            usual_links: None,
            far_switches: Vec::new(),
            empty_ports: Vec::new(),
            moves: Vec::new(),
        }
    }
}

/// A port without a link. Only one that is seen to hold a cable is asked for more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EmptyPortEvidence {
    pub guid: Guid,
    pub port: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<Module>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drops: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_disabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub down_reason: Option<String>,
}

/// One end of a cable stays, and the other belongs in another switch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MisplacedCable {
    pub stays: PortKey,
    pub from: PortKey,
    pub to_switch: Guid,
}
