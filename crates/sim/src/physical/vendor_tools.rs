//! What mstlink and mstreg need besides, in order to run against the simulator. fabwatch asks for none of it.

use fabwatch_model::{PortId, Speed};
use fabwatch_wire::ib::ClassPortInfo;
use fabwatch_wire::{AttributeId, MadHeader, Method, Status};

use super::registers::{NO_SUCH_REGISTER, view};
use crate::counters::Time;
use crate::fabric::Fabric;

const CLASS_PORT_INFO: AttributeId = AttributeId(1);
const CONFIGURATION_SPACE: AttributeId = AttributeId(0x50);
const CHIP_ID_ADDRESS: u32 = 0xF0014;
/// Where the firmware's mailbox is said to be.
const MAILBOX: u32 = 0x11_0000;

impl Fabric {
    pub(super) fn chip_id(&self, port: PortId) -> u16 {
        match (self.topology.node_of(port).is_switch(), self.best_speed(port)) {
            (false, _) => 0x218,
            (true, Speed::Xdr) => 0x25B,
            (true, Speed::Ndr) => 0x257,
            (true, _) => 0x24D,
        }
    }

    pub(super) fn answer_vendor_tool(
        &self,
        entry: PortId,
        header: &MadHeader,
        data: &mut [u8],
    ) -> Status {
        match (header.method(), header.attribute_id()) {
            (Method::GET, CLASS_PORT_INFO) => {
                _ = view::<ClassPortInfo>(data).set_base_version(1).set_class_version(1)
            }
            (Method::SET, CONFIGURATION_SPACE) => {}
            (Method::GET, CONFIGURATION_SPACE) => {
                let (modifier, chip) = (header.modifier(), self.chip_id(entry));
                let pointer = match chip {
                    0x218 => 0,
                    0x25B => 0x20_0000,
                    _ => 0x10_0000,
                };
                let addresses = (modifier >> 24 << 16 | modifier & 0xFFFF..).step_by(4);
                for (bytes, address) in data.as_chunks_mut().0.iter_mut().zip(addresses) {
                    let word = match address {
                        CHIP_ID_ADDRESS => chip.into(),
                        MAILBOX => 0x2000_0000,
                        _ if address == pointer => 0x0100_0000 + MAILBOX,
                        _ => 0,
                    };
                    *bytes = word.to_be_bytes();
                }
            }
            _ => return Status::UNSUPPORTED,
        }
        Status::OK
    }

    pub(super) fn register_for_vendor_tool(
        &self,
        now: Time,
        entry: PortId,
        id: u32,
        register: &mut [u8],
    ) -> Result<(), Status> {
        match id {
            // MGIR.
            0x9020 => _ = self.general_info(now, entry, view(register)),
            // SLTP: a process of 7 nm.
            0x5027 => register[0] = 4,
            // PTYS: the rate.
            0x5004 => {
                let (width, speed) = self.rate_bits(self.indexed_port(entry, register, 0)?);
                register[0x28..0x2C]
                    .copy_from_slice([width, speed].map(u16::to_be_bytes).as_flattened());
            }
            // PMLP: four lanes.
            0x5002 => register[3] = 4,
            // PMAOS and PAOS: enabled, and up.
            0x5012 | 0x5006 => register[2..4].fill(1),
            _ => return Err(NO_SUCH_REGISTER),
        }
        Ok(())
    }
}
