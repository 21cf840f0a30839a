//! What the subnet manager has set on the ports: partitions, packet sizes, lanes and its own address.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::PortId;

/// The bit of a partition key that lets a port talk to limited members too.
pub const FULL_MEMBER: u16 = 0x8000;
/// In the order of a port's counts of violations.
pub const KEY_KINDS: [&str; 3] = ["M_Key", "P_Key", "Q_Key"];

/// What is 0 was not read, or does not apply to the port.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PortSettings {
    /// In bytes.
    #[serde(skip_serializing_if = "is_default")]
    pub mtu: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub mtu_cap: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub data_lanes: u8,
    /// From 20 on, a switch never drops a packet that cannot leave.
    #[serde(skip_serializing_if = "is_default")]
    pub head_of_queue_life: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub enforces_partitions: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub manager_lid: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub violations: [u16; 3],
    /// Since the reading before.
    #[serde(skip_serializing_if = "is_default")]
    pub new_violations: [u16; 3],
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl PortSettings {
    /// Both technologies have these codes, up to 5.
    pub fn mtu_of_code(code: u8) -> u16 {
        [0, 256, 512, 1024, 2048, 4096, 8192, 10_240].get(usize::from(code)).copied().unwrap_or(0)
    }

    /// From InfiniBand's OperationalVLs.
    pub fn lanes_of_code(code: u8) -> u8 {
        [0, 1, 2, 4, 8, 15].get(usize::from(code)).copied().unwrap_or(0)
    }
}

/// IPoIB's, in one partition. A port that is slower, or takes smaller packets, cannot join it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct BroadcastGroup {
    pub partition: u16,
    pub mtu: u16,
    pub gbps: f32,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Configuration {
    /// By port.
    settings: Vec<PortSettings>,
    /// The partition keys of adapters' ports, and of the switches' ports that lead to them; sorted.
    pub keys: FxHashMap<PortId, Arc<[u16]>>,
    pub broadcast_groups: Vec<BroadcastGroup>,
    /// The switches' ports that put service level 0 on a lane that cannot send, and that lane.
    pub unusable_lanes: FxHashMap<PortId, u8>,
}

impl Configuration {
    pub fn settings(&self, port: PortId) -> PortSettings {
        self.settings.get(port.index()).copied().unwrap_or_default()
    }

    pub fn has_settings(&self) -> bool {
        !self.settings.is_empty()
    }

    pub fn set_settings(&mut self, port: PortId, settings: PortSettings) {
        if self.settings.len() <= port.index() {
            self.settings.resize(port.index() + 1, PortSettings::default());
        }
        self.settings[port.index()] = settings;
    }

    /// Empty entries are left out.
    pub fn set_keys(&mut self, port: PortId, mut keys: Vec<u16>) {
        keys.retain(|key| key & !FULL_MEMBER != 0);
        keys.sort_unstable();
        keys.dedup();
        self.keys.insert(port, keys.into());
    }
}

/// Whether ports with these keys are in one partition, and not both as limited members.
pub fn can_talk(a: &[u16], b: &[u16]) -> bool {
    a.iter().any(|a| b.iter().any(|b| (a ^ b) & !FULL_MEMBER == 0 && (a | b) & FULL_MEMBER != 0))
}
