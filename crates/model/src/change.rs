//! What happened to a watched fabric between two looks at it.

use crate::{Lid, LinkRate, PortId, Topology};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    LinkRemoved(PortId, PortId),
    LinkAdded(PortId, PortId),
    RateChanged { ends: (PortId, PortId), from: LinkRate, to: LinkRate },
    LidChanged { agent: PortId, from: Lid, to: Lid },
}

impl Change {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::LinkRemoved(..) => "link_removed",
            Self::LinkAdded(..) => "link_added",
            Self::RateChanged { .. } => "link_rate_changed",
            Self::LidChanged { .. } => "lid_changed",
        }
    }

    pub fn ports(&self) -> Vec<PortId> {
        match *self {
            Self::LinkRemoved(a, b)
            | Self::LinkAdded(a, b)
            | Self::RateChanged { ends: (a, b), .. } => vec![a, b],
            Self::LidChanged { agent, .. } => vec![agent],
        }
    }

    pub fn summary(&self, topology: &Topology) -> String {
        let link = |a, b| {
            format!("The link between {} and {}", topology.port_label(a), topology.port_label(b))
        };
        match *self {
            Self::LinkRemoved(a, b) => format!("{} went down.", link(a, b)),
            Self::LinkAdded(a, b) => format!("{} came up.", link(a, b)),
            Self::RateChanged { ends: (a, b), from, to } => {
                format!("{} went from {from} to {to}.", link(a, b))
            }
            Self::LidChanged { agent, from, to } => {
                format!("{} moved from LID {from} to LID {to}.", topology.port_label(agent))
            }
        }
    }
}

/// `new` must have grown out of `old`, so that their ids agree.
pub fn changes(old: &Topology, new: &Topology) -> Vec<Change> {
    let mut changes = Vec::new();
    for id in (0..).map(PortId).take(new.port_slots()) {
        let before = (id.index() < old.port_slots()).then(|| old.port(id));
        let now = new.port(id);
        let [old_peer, new_peer] = [before.and_then(|port| port.peer), now.peer]
            .map(|peer| peer.filter(|peer| id <= *peer));
        if old_peer != new_peer {
            changes.extend(old_peer.map(|peer| Change::LinkRemoved(id, peer)));
            changes.extend(new_peer.map(|peer| Change::LinkAdded(id, peer)));
        } else if let Some(peer) = new_peer
            && let (Some(from), Some(to)) = (old.usable_rate(id), new.usable_rate(id))
            && from != to
        {
            changes.push(Change::RateChanged { ends: (id, peer), from, to });
        }
        if let (Some(from), Some(to)) = (before.and_then(|port| port.lid), now.lid)
            && from != to
        {
            changes.push(Change::LidChanged { agent: id, from, to });
        }
    }
    changes
}
