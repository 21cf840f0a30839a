//! The memory of the module at each end of a cable.

use fabwatch_model::{PortId, Speed};

use crate::fabric::Fabric;

impl Fabric {
    /// Page 0, with the lower memory before it: an OSFP's from NDR on, and else a QSFP's.
    pub(crate) fn module_memory(&self, port: PortId) -> Option<[u8; 256]> {
        let near = self.topology.port(port);
        let speed = near.enabled.speeds().last()?;
        let serial = format!("SIM{:07}", port.min(near.peer?).0);
        let (identifier, addresses, summed) = if matches!(speed, Speed::Ndr | Speed::Xdr) {
            (0x19, [129, 148, 166], &[(128, 222)][..])
        } else {
            (0x11, [148, 168, 196], &[(128, 191), (192, 223)][..])
        };
        let mut memory = [0; 256];
        memory[0] = identifier;
        memory[128] = identifier;
        let texts = ["Simulated", &format!("CABLE-{}", speed.name()), &serial];
        for (address, text) in addresses.into_iter().zip(texts) {
            memory[address..][..16].copy_from_slice(&format!("{text:16}").as_bytes()[..16]);
        }
        for (first, checksum) in summed.iter().copied() {
            memory[checksum] = memory[first..checksum].iter().copied().fold(0, u8::wrapping_add);
        }
        Some(memory)
    }
}
