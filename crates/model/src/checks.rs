//! What a judgement looked at, and what it did not. A verdict covers only the first.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Counters,
    Design,
    Physical,
    Chassis,
    Routes,
    Partitions,
    Manager,
}

impl Check {
    pub const ALL: [Self; 7] = [
        Self::Counters,
        Self::Design,
        Self::Physical,
        Self::Chassis,
        Self::Routes,
        Self::Partitions,
        Self::Manager,
    ];

    pub fn name(self) -> &'static str {
        ["counters", "design", "physical", "chassis", "routes", "partitions", "manager"]
            [self as usize]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Checked,
    Partly,
    NotChecked,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub name: Check,
    pub state: CheckState,
    /// Why it was not made in full. It may hold names, and so is untrusted.
    pub reason: Option<String>,
}

impl Checked {
    /// `counters, design`: those of `all` that are in `state`.
    pub fn names(all: &[Self], state: CheckState) -> String {
        let chosen = all.iter().filter(|check| check.state == state);
        Vec::from_iter(chosen.map(|check| check.name.name())).join(", ")
    }

    /// `Checked: counters. Partly: manager. Not checked: routes.`
    pub fn sentences(all: &[Self]) -> String {
        let titles = [
            (CheckState::Checked, "Checked"),
            (CheckState::Partly, "Partly checked"),
            (CheckState::NotChecked, "Not checked"),
        ];
        let mut sentences = Vec::new();
        for (state, title) in titles {
            let names = Self::names(all, state);
            if !names.is_empty() {
                sentences.push(format!("{title}: {names}."));
            }
        }
        sentences.join(" ")
    }
}
