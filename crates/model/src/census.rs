//! How large a fabric is, in the things that an administrator can touch.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::counted;
use crate::{Hosts, NodeKind, Switches, Topology};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Census {
    /// Boxes, each with all its chips and aggregation nodes.
    pub switches: usize,
    /// Machines. One is known only if an adapter bears its name.
    pub hosts: usize,
    pub adapters: usize,
    pub routers: usize,
    pub links: usize,
}

impl Topology {
    pub fn census(&self) -> Census {
        Census {
            switches: Switches::new(self).iter().len(),
            hosts: Hosts::new(self).present().count(),
            adapters: self.nodes().filter(|(_, node)| node.is_adapter()).count(),
            routers: self.count(NodeKind::Router),
            links: self.link_count(),
        }
    }
}

/// `24 switches, 64 hosts, 512 adapters, 1,024 links`, without the numbers that say nothing new.
impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", counted(self.switches, "switch"))?;
        if self.hosts > 0 || self.adapters == 0 {
            write!(f, "{}, ", counted(self.hosts, "host"))?;
        }
        if self.adapters != self.hosts {
            write!(f, "{}, ", counted(self.adapters, "adapter"))?;
        }
        if self.routers > 0 {
            write!(f, "{}, ", counted(self.routers, "router"))?;
        }
        f.write_str(&counted(self.links, "link"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Guid, NodeId};

    /// Each node is its kind, system GUID and description.
    fn fabric(nodes: &[(NodeKind, u64, &str)]) -> Topology {
        let mut topology = Topology::default();
        for (guid, (kind, system, description)) in (1..).zip(nodes) {
            let id = topology.add_node(Guid(guid), *kind, 2).unwrap();
            let node = topology.node_mut(id);
            node.description = Some((*description).to_owned());
            node.system_guid = Guid(*system);
        }
        topology
    }

    #[test]
    fn machines_and_boxes_are_counted_and_an_aggregation_node_is_part_of_its_switch() {
        let mut topology = fabric(&[
            (NodeKind::Switch, 9, "MF0;core:MCS8500/L01/U1"),
            (NodeKind::Switch, 9, "MF0;core:MCS8500/S01/U1"),
            (NodeKind::Host, 9, "Mellanox Technologies Aggregation Node"),
            (NodeKind::Host, 0, "gpu1 mlx5_0"),
            (NodeKind::Host, 0, "GPU1.example.org mlx5_3"),
            (NodeKind::Host, 0, "MT4129 ConnectX7   Mellanox Technologies"),
        ]);
        let [chip, inside] = [1, 2].map(|id| topology.node(NodeId(id)).port(1).unwrap());
        topology.connect(chip, inside);
        assert_eq!(topology.census().to_string(), "1 switch, 1 host, 3 adapters, 1 link");

        let switches = Switches::new(&topology);
        let core = switches.of(NodeId(2)).unwrap();
        assert_eq!((&*core.name, &core.chips[..]), ("core", &[NodeId(0), NodeId(1)][..]));
        let hosts = Hosts::new(&topology);
        let adapters = &hosts.of(NodeId(4)).unwrap().adapters;
        let rails = Vec::from_iter(adapters.iter().map(|adapter| adapter.rail));
        assert_eq!(rails, [Some("mlx5_0"), Some("mlx5_3")]);
    }

    #[test]
    fn without_system_guids_chips_go_by_name_and_two_boxes_with_one_name_stay_two() {
        let names = ["MF0;a:Q34/U1", "MF0;a:Q34/U2", "MF0;b:QM97/U1", "MF0;b:QM97/U1", "c", "c"];
        assert_eq!(fabric(&names.map(|name| (NodeKind::Switch, 0, name))).census().switches, 5);
    }
}
