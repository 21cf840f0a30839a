//! Healthy fat trees of any size.
//!
//! On InfiniBand, counting from 1, host `n` has LID `n` and node GUID `0xb8599f0300000000 + 16n`, and is on leaf
//! `(n - 1) / half + 1`, where `half` is half a switch's ports. Switches' LIDs follow the hosts'.
//! On Omni-Path only the GUIDs' first bytes differ.

use fabwatch_model::{Guid, Lid, LinkRate, NodeId, NodeKind, Speed, Technology, Topology};

#[derive(Debug, thiserror::Error)]
#[error("a fat tree has 1 to {most} hosts, {why}; {asked} were asked for")]
pub struct TooManyHosts {
    asked: usize,
    most: usize,
    why: &'static str,
}

const MAX_HOSTS: usize = 45_272;
const MAX_OPA_HOSTS: usize = 27_648;

struct Generation {
    radix: u8,
    speed: Speed,
    switch_model: &'static str,
    switch_device: u16,
    host_device: u16,
    vendor: u32,
    host_guid: u64,
    switch_guid: u64,
    adapter: &'static str,
}

const EDR: Generation = Generation {
    radix: 36,
    speed: Speed::Edr,
    switch_model: "MSB7800",
    switch_device: 0xCF08,
    host_device: 0x1017,
    vendor: 0x2C9,
    host_guid: 0xB859_9F03_0000_0000,
    switch_guid: 0x248A_0703_0000_0000,
    adapter: "mlx5_0",
};
const NDR: Generation = Generation {
    radix: 64,
    speed: Speed::Ndr,
    switch_model: "MQM9700",
    switch_device: 0xD2F2,
    host_device: 0x1021,
    ..EDR
};
const OPA: Generation = Generation {
    radix: 48,
    speed: Speed::Opa25,
    switch_model: "",
    switch_device: 0x2718,
    host_device: 0x24F0,
    vendor: 0x1175,
    host_guid: 0x0011_7501_0000_0000,
    switch_guid: 0x0011_7502_0000_0000,
    adapter: "hfi1_0",
};

/// Two levels of 36-port EDR switches up to 648 hosts, three up to 11,664, then 64-port NDR ones.
pub fn fat_tree(hosts: usize) -> Result<Topology, TooManyHosts> {
    let generation = if hosts <= 11_664 { &EDR } else { &NDR };
    let why = "so that it fits the 49151 LIDs of a subnet";
    generation.build(TooManyHosts { asked: hosts, most: MAX_HOSTS, why })
}

/// Two levels of 48-port Omni-Path switches up to 1,152 hosts, and then three.
pub fn opa_fat_tree(hosts: usize) -> Result<Topology, TooManyHosts> {
    let why = "which three levels of 48-port switches can join";
    OPA.build(TooManyHosts { asked: hosts, most: MAX_OPA_HOSTS, why })
}

impl Generation {
    fn build(&'static self, size: TooManyHosts) -> Result<Topology, TooManyHosts> {
        let mut builder = Builder {
            topology: Topology::default(),
            generation: self,
            half: usize::from(self.radix / 2),
        };
        builder.topology.technology = self.speed.technology();
        let built =
            (1..=size.most).contains(&size.asked).then(|| builder.build(size.asked)).flatten();
        built.map(|()| builder.topology).ok_or(size)
    }
}

struct Builder {
    topology: Topology,
    generation: &'static Generation,
    half: usize,
}

impl Builder {
    fn build(&mut self, host_count: usize) -> Option<()> {
        let (half, Generation { host_guid, adapter, .. }) = (self.half, self.generation);
        let hosts: Vec<NodeId> = (1..=host_count as u64)
            .map(|n| self.add(NodeKind::Host, host_guid + 16 * n, format!("cn{n:05} {adapter}")))
            .collect::<Option<_>>()?;
        self.topology.origin = self.topology.node(hosts[0]).port(1);
        let leaves = self.add_tier(1, "leaf", host_count.div_ceil(half))?;
        for (index, host) in hosts.into_iter().enumerate() {
            self.cable((host, 1), (leaves[index / half], index % half + 1))?;
        }
        if leaves.len() <= 2 * half {
            let spines = self.add_tier(2, "spine", self.top_tier_size(leaves.len())?)?;
            return self.join(&leaves, &spines);
        }
        let pods = leaves.len().div_ceil(half);
        let spines = self.add_tier(2, "spine", pods * half)?;
        leaves
            .chunks(half)
            .zip(spines.chunks(half))
            .try_for_each(|(leaves, spines)| self.join(leaves, spines))?;
        let group = self.top_tier_size(pods)?;
        let cores = self.add_tier(3, "core", half * group)?;
        cores.chunks(group).enumerate().try_for_each(|(plane, cores)| {
            let spines: Vec<NodeId> = spines.iter().copied().skip(plane).step_by(half).collect();
            self.join(&spines, cores)
        })
    }

    /// The fewest switches, and two at least, that take every uplink of `lower` evenly.
    fn top_tier_size(&self, lower: usize) -> Option<usize> {
        (2..=self.half).find(|size| self.half.is_multiple_of(*size) && 2 * size >= lower)
    }

    fn add_tier(&mut self, tier: u64, role: &str, count: usize) -> Option<Vec<NodeId>> {
        let model = self.generation.switch_model;
        (1..=count as u64)
            .map(|n| {
                let description = match self.topology.technology {
                    Technology::InfiniBand => format!("MF0;{role}{n:03}:{model}/U1"),
                    Technology::OmniPath => format!("{role}{n:03}"),
                };
                self.add(
                    NodeKind::Switch,
                    self.generation.switch_guid + (tier << 24) + n,
                    description,
                )
            })
            .collect()
    }

    fn add(&mut self, kind: NodeKind, guid: u64, description: String) -> Option<NodeId> {
        let is_switch = kind == NodeKind::Switch;
        let id = self.topology.add_node(
            Guid(guid),
            kind,
            if is_switch { self.generation.radix } else { 1 },
        )?;
        let node = self.topology.node_mut(id);
        node.description = Some(description);
        (node.system_guid, node.vendor_id, node.enhanced_port0) =
            (Guid(guid), self.generation.vendor, is_switch);
        node.device_id =
            if is_switch { self.generation.switch_device } else { self.generation.host_device };
        let agent = node.ports().next()?;
        let port = self.topology.port_mut(agent);
        // An Omni-Path adapter's first port has the node's GUID.
        let offset = if self.generation.speed.technology() == Technology::OmniPath {
            0
        } else {
            port.number
        };
        (port.guid, port.lid) = (Guid(guid + u64::from(offset)), Some(Lid(id.0 + 1)));
        Some(id)
    }

    /// Spreads the uplinks of each lower switch evenly over the upper ones.
    fn join(&mut self, lower: &[NodeId], upper: &[NodeId]) -> Option<()> {
        let parallel = self.half / upper.len();
        for (index, switch) in lower.iter().enumerate() {
            for uplink in 0..self.half {
                self.cable(
                    (*switch, self.half + 1 + uplink),
                    (upper[uplink / parallel], index * parallel + uplink % parallel + 1),
                )?;
            }
        }
        Some(())
    }

    fn cable(&mut self, a: (NodeId, usize), b: (NodeId, usize)) -> Option<()> {
        let [a, b] =
            [a, b].map(|(node, number)| self.topology.node(node).port(number.try_into().ok()?));
        let (a, b) = (a?, b?);
        self.topology.connect(a, b);
        for end in [a, b] {
            self.topology.port_mut(end).rate =
                Some(LinkRate { width: 4, speed: self.generation.speed });
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_those_of_full_bisection_trees() {
        for (hosts, switches, links) in
            [(1, 3, 19), (36, 4, 72), (648, 54, 1296), (5832, 810, 17_496), (11_664, 1620, 34_992)]
        {
            let tree = fat_tree(hosts).unwrap();
            assert_eq!(
                (tree.count(NodeKind::Host), tree.count(NodeKind::Switch), tree.link_count()),
                (hosts, switches, links)
            );
        }
    }

    #[test]
    fn omni_path_trees_have_full_switches() {
        for (hosts, switches) in [(1152, 72), (4608, 480), (MAX_OPA_HOSTS, 2880)] {
            let tree = opa_fat_tree(hosts).unwrap();
            assert_eq!(
                (tree.count(NodeKind::Switch), 2 * tree.link_count()),
                (switches, hosts + 48 * switches)
            );
        }
        assert!(opa_fat_tree(MAX_OPA_HOSTS + 1).is_err());
    }

    #[test]
    fn the_largest_tree_uses_every_lid() {
        assert_eq!(fat_tree(MAX_HOSTS).unwrap().node_slots(), 49_151);
        assert!(fat_tree(MAX_HOSTS + 1).is_err() && fat_tree(0).is_err());
    }
}
