//! The cables and LIDs that a capture shows, by which any route leads to a recorded agent.

use fabwatch_mad::wire::ib::smp::{NodeInfo, Smp};
use fabwatch_mad::wire::opa::smp::{self, PortInfo};
use fabwatch_mad::wire::{AttributeId, Layout, MadHeader, ib};
use rustc_hash::FxHashMap;

use super::question::{Agent, is_opa};

pub(super) const NODE_INFO: AttributeId = <NodeInfo as ib::smp::SmpAttribute>::ID;
const PORT_INFO: AttributeId = <PortInfo as smp::SmpAttribute>::ID;

/// Where an SMP comes into a node.
#[derive(Debug, Clone, Copy)]
pub(super) struct EntryPort {
    guid: u64,
    pub(super) port: u8,
    is_switch: bool,
}

impl EntryPort {
    pub(super) fn agent(self) -> Agent {
        Agent { guid: self.guid, port: if self.is_switch { 0 } else { self.port } }
    }
}

#[derive(Debug, Default)]
pub(super) struct Cabling {
    origin: Option<EntryPort>,
    cables: FxHashMap<(u64, u8), EntryPort>,
    owners: FxHashMap<u16, Agent>,
}

impl Cabling {
    pub(super) fn follow(&self, exits: &[u8]) -> Option<EntryPort> {
        exits.iter().try_fold(self.origin?, |at, exit| self.cables.get(&(at.guid, *exit)).copied())
    }

    pub(super) fn owner(&self, lid: u16) -> Option<Agent> {
        self.owners.get(&lid).copied()
    }

    /// Takes in a successful reply from the end of `exits`.
    pub(super) fn learn(&mut self, exits: &[u8], header: &MadHeader, reply: &[u8]) -> Option<()> {
        match (header.attribute_id(), is_opa(header)) {
            (NODE_INFO, false) => {
                let info = Smp::parse(reply).ok()?.attribute::<NodeInfo>();
                self.arrive(exits, info.node_guid(), info.local_port(), info.node_type())?;
            }
            (NODE_INFO, true) => {
                let info = smp::attribute::<smp::NodeInfo>(reply, 0).ok()?;
                self.arrive(exits, info.node_guid(), info.local_port(), info.node_type())?;
            }
            (PORT_INFO, false) => {
                let lid = Smp::parse(reply).ok()?.attribute::<ib::smp::PortInfo>().lid();
                self.note_lid(self.follow(exits)?, header.modifier().to_le_bytes()[0], lid.into());
            }
            (PORT_INFO, true) => {
                let (at, [first, .., count]) =
                    (self.follow(exits)?, header.modifier().to_le_bytes());
                for (index, port) in (first..=u8::MAX).take(count.into()).enumerate() {
                    let info = smp::attribute::<PortInfo>(reply, index).ok()?;
                    self.note_lid(at, port, info.lid());
                    if at.is_switch && info.neighbor_guid() != 0 {
                        let is_switch = info.neighbor_type() == PortInfo::NEIGHBOR_SWITCH;
                        self.join(
                            EntryPort { port, ..at },
                            EntryPort {
                                guid: info.neighbor_guid(),
                                port: info.neighbor_port(),
                                is_switch,
                            },
                        );
                    }
                }
            }
            _ => {}
        }
        Some(())
    }

    fn arrive(&mut self, exits: &[u8], guid: u64, port: u8, node_type: u8) -> Option<()> {
        let far = EntryPort { guid, port, is_switch: node_type == NodeInfo::SWITCH };
        match exits.split_last() {
            Some((exit, before)) => {
                self.join(EntryPort { port: *exit, ..self.follow(before)? }, far)
            }
            None => self.origin = Some(far),
        }
        Some(())
    }

    fn join(&mut self, a: EntryPort, b: EntryPort) {
        self.cables.extend([((a.guid, a.port), b), ((b.guid, b.port), a)]);
    }

    /// A capture has 16 bits of each LID.
    fn note_lid(&mut self, at: EntryPort, port: u8, lid: u32) {
        if port == 0 || !at.is_switch {
            let [.., high, low] = lid.to_be_bytes();
            self.owners.insert(u16::from_be_bytes([high, low]), at.agent());
        }
    }
}
