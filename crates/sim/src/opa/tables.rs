//! The tables that a manager fills. They are kept and given back; only partition keys have an effect.

use fabwatch_model::PortId;
use fabwatch_wire::Status;
use fabwatch_wire::opa::{FULL_MANAGEMENT_KEY, LIMITED_MANAGEMENT_KEY};
use rustc_hash::FxHashMap;

use super::subnet::Request;
use crate::fabric::Fabric;

const PARTITION_KEYS: u16 = 0x16;
const SL_TO_SC: u16 = 0x17;
const VL_ARBITRATION: u16 = 0x18;
const LINEAR_FORWARDING: u16 = 0x19;
const MULTICAST_FORWARDING: u16 = 0x1B;
const LED: u16 = 0x31;
const SC_TO_SC: u16 = 0x81;
const SC_TO_SL: u16 = 0x82;
const SC_TO_VL: std::ops::RangeInclusive<u16> = 0x83..=0x85;
const BUFFER_CONTROL: u16 = 0x8A;
const CONGESTION_INFO: u16 = 0x8B;
const SWITCH_CONGESTION: u16 = 0x8D;
const ADAPTER_CONGESTION: u16 = 0x90;

const APPLICATION_KEY: u16 = 0x8001;
/// Every LID's block in each of 10,000 switches, and 100 bytes each: a gigabyte at most.
const MAX_BLOCKS: usize = 8_000_000;

/// An attribute, whose it is, and which of its blocks.
type Key = (u16, PortId, u32);

pub(super) type Tables = FxHashMap<Key, Box<[u8]>>;

impl Fabric {
    pub(crate) fn partition_keys(&self, port: PortId) -> [u16; 16] {
        let Some(block) = self.opa.settings.tables.get(&(PARTITION_KEYS, port, 0)) else {
            let mut keys = [0; 16];
            keys[..2].copy_from_slice(&[APPLICATION_KEY, LIMITED_MANAGEMENT_KEY]);
            keys[2] = if self.may_manage(port) { FULL_MANAGEMENT_KEY } else { 0 };
            if let Some(planted) = self.configuration.keys.get(&port) {
                keys[0] = 0;
                for (slot, key) in keys[3..].iter_mut().zip(planted) {
                    *slot = *key;
                }
            }
            return keys;
        };
        std::array::from_fn(|index| u16::from_be_bytes([block[2 * index], block[2 * index + 1]]))
    }

    pub(super) fn table(&mut self, request: &mut Request<'_>) -> Result<usize, Status> {
        let (attribute, modifier) = (request.attribute.0, request.modifier);
        let is_switch = self.topology.node_of(request.entry).is_switch();
        let agent = self.topology.agent_of(request.entry);
        let run = |owner: PortId, first: u32| -> Vec<(usize, Key)> {
            (first..first + (modifier >> 24))
                .map(|block| (attribute, owner, block))
                .enumerate()
                .collect()
        };
        let by_port = |section: u32| -> Result<Vec<(usize, Key)>, Status> {
            let ports = request.ports(self)?.into_iter();
            Ok(ports.map(|(place, port)| (place, (attribute, port, section))).collect())
        };
        let single = vec![(0, (attribute, agent, 0))];
        let (len, blocks) = match attribute {
            PARTITION_KEYS => {
                (64, run(request.port(self, modifier >> 16 & 0xFF)?, modifier & 0x7FF))
            }
            SL_TO_SC | SC_TO_SL => (32, single),
            VL_ARBITRATION => (256, by_port(modifier >> 16 & 0xFF)?),
            LINEAR_FORWARDING if is_switch => (64, run(agent, modifier & 0x3_FFFF)),
            MULTICAST_FORWARDING if is_switch => (64, run(agent, modifier & 0xCF_FFFF)),
            LED => (8, by_port(0)?),
            // One for every pair of ports is too many to keep, and a manager only sets them.
            SC_TO_SC if is_switch => {
                return request.given(0, 32 * (modifier >> 24) as usize).map(<[u8]>::len);
            }
            _ if SC_TO_VL.contains(&attribute) => (32, by_port(0)?),
            BUFFER_CONTROL => (136, by_port(0)?),
            CONGESTION_INFO if !request.is_set => (4, single),
            SWITCH_CONGESTION if is_switch => (80, single),
            ADAPTER_CONGESTION => (200, single),
            _ => return Err(Status::UNSUPPORTED),
        };
        let end =
            blocks.iter().map(|(place, _)| (place + 1) * len).max().ok_or(Status::BAD_VALUE)?;
        request.given(0, end)?;
        for (place, key) in blocks {
            let tables = &mut self.opa.settings.tables;
            if request.is_set && tables.len() >= MAX_BLOCKS {
                return Err(Status::BAD_VALUE);
            } else if request.is_set {
                tables.insert(key, request.given(place * len, len)?.into());
            } else if let Some(block) = tables.get(&key) {
                request.reply(place * len, block)?;
            } else if let (PARTITION_KEYS, port, 0) = key {
                request.reply(
                    place * len,
                    self.partition_keys(port).map(u16::to_be_bytes).as_flattened(),
                )?;
            } else if let (MULTICAST_FORWARDING, _, 0) = key {
                let mask = self.multicast_mask(self.topology.port(agent).node, 0);
                request.reply(place * len, &mask.to_be_bytes())?;
            } else if let (LINEAR_FORWARDING, _, block) = key {
                let switch = self.topology.port(agent).node;
                let exits = if self.is_configured {
                    self.forwarding_block(switch, block)
                } else {
                    [0xFF; 64]
                };
                request.reply(place * len, &exits)?;
            }
        }
        Ok(end)
    }
}
