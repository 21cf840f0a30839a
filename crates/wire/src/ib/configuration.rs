//! The attributes that a subnet manager configures, and the one in which it describes itself.

layout! {
    /// 32 partition keys. The top bit of one makes the port a full member. The modifier is the
    /// block, with the number of a switch's port from bit 16 on.
    PKeyTable[64] {}
}

impl PKeyTable {
    /// A block with the first 32 of `keys`.
    pub fn new(keys: &[u16]) -> Self {
        let mut table = Self::default();
        for (bytes, key) in table.0.as_chunks_mut().0.iter_mut().zip(keys) {
            *bytes = key.to_be_bytes();
        }
        table
    }

    /// An entry whose low 15 bits are 0 is empty.
    pub fn keys(&self) -> [u16; 32] {
        core::array::from_fn(|index| u16::from_be_bytes(self.0.as_chunks().0[index]))
    }
}

layout! {
    /// The virtual lanes on one way through a switch. The modifier is 256 times the port that
    /// packets enter by, plus the one that they leave by.
    SlToVlTable[8] {}
}

impl SlToVlTable {
    /// The lane of each service level. Lane 15 discards data.
    pub fn lanes(&self) -> [u8; 16] {
        core::array::from_fn(|level| self.0[level / 2] >> (4 - level % 2 * 4) & 0x0F)
    }
}

layout! {
    /// 32 pairs of a virtual lane and its weight. The modifier is 65,536 times the block, plus the port.
    VlArbitrationTable[64] {}
}

impl VlArbitrationTable {
    /// The first block of the table of low priority.
    pub const LOW: u32 = 1;
    /// The first block of the table of high priority.
    pub const HIGH: u32 = 3;

    /// A bit for each lane that has a weight.
    pub fn weighted_lanes(&self) -> u16 {
        self.0
            .chunks_exact(2)
            .filter(|pair| pair[1] > 0)
            .fold(0, |lanes, pair| lanes | 1 << (pair[0] & 0x0F))
    }
}

layout! {
    /// The exit ports of 32 multicast LIDs, 16 bits each. The modifier is the block, and from
    /// bit 28 on, which 16 ports.
    MulticastForwardingTable[64] {}
}

layout! {
    /// A subnet manager. Only a port that runs one answers. Its key has no field.
    SmInfo[21] {
        guid, set_guid: u64 = [0, 0, 64];
        activity, set_activity: u32 = [16, 0, 32];
        priority, set_priority: u8 = [20, 0, 4];
        state, set_state: u8 = [20, 4, 4];
    }
}

impl SmInfo {
    /// The `state` of one that waits for the master to fail.
    pub const STANDBY: u8 = 2;
    /// The `state` of the one that manages the subnet.
    pub const MASTER: u8 = 3;
}
