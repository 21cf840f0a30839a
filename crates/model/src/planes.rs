//! XDR's planes. One cable carries up to four links of one lane, each to another chip of a switch.
//!
//! No dump of such a fabric is public, so this rests on vendors' headers and others' parsers.

use crate::{Guid, PortId, Speed, Topology};

/// The ports from this number on join the chips of one switch, for management alone.
const FIRST_MANAGEMENT_PORT: u8 = 145;

impl Topology {
    /// Whether the link at `port` is one plane of a cable.
    pub fn is_plane(&self, port: PortId) -> bool {
        self.link_rate(port).is_some_and(|rate| rate.width == 1 && rate.speed == Speed::Xdr)
            && !self.is_management_link(port)
    }

    /// Whether the link at `port` lies inside a multi-plane switch, and so carries no host's data.
    pub fn is_management_link(&self, port: PortId) -> bool {
        let is_inner = |end: PortId| self.port(end).number >= FIRST_MANAGEMENT_PORT;
        is_inner(port)
            && self.port(port).far().is_some_and(|far| {
                let system = self.node_of(port).system_guid;
                is_inner(far) && system != Guid(0) && self.node_of(far).system_guid == system
            })
    }

    /// Whether the link at `port` has no cable: it joins two chips, or a chip and its aggregation node.
    pub fn is_inner_link(&self, port: PortId) -> bool {
        let ends = [Some(port), self.port(port).far()].into_iter().flatten();
        self.is_management_link(port)
            || ends.into_iter().any(|end| self.node_of(end).is_aggregation_node())
    }

    /// Whether two ports are planes of one adapter's port, which has one LID.
    pub fn share_an_address(&self, a: PortId, b: PortId) -> bool {
        let (a, b) = (self.port(a), self.port(b));
        a.node == b.node && a.lid.is_some() && a.lid == b.lid
    }
}
