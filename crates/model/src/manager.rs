//! A subnet manager, as it answers.

use serde::{Deserialize, Serialize};

use crate::{ManagerEvidence, PortId, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ManagerState {
    Inactive,
    Discovering,
    Standby,
    Master,
}

impl ManagerState {
    /// Both technologies have these codes.
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::Inactive, Self::Discovering, Self::Standby, Self::Master]
            .get(usize::from(code))
            .copied()
    }

    pub fn name(self) -> &'static str {
        ["inactive", "discovering", "standby", "master"][self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Manager {
    pub agent: PortId,
    /// Both are `None` if it does not answer, although its port says that it runs.
    pub state: Option<ManagerState>,
    pub priority: Option<u8>,
    /// Only a master's subnet administrator is asked.
    pub sa_answers: Option<bool>,
}

impl Manager {
    pub fn is_master(&self) -> bool {
        self.state == Some(ManagerState::Master)
    }

    pub fn state_name(&self) -> &'static str {
        self.state.map_or("unresponsive", ManagerState::name)
    }

    pub fn evidence(&self, topology: &Topology) -> ManagerEvidence {
        let (key, state) = (topology.key_of(self.agent), self.state.map(|it| it.name().to_owned()));
        ManagerEvidence {
            guid: key.guid,
            port: key.port,
            state,
            priority: self.priority,
            sa_answers: self.sa_answers,
        }
    }
}
