//! Healthy fat trees of any size: plain, with a rail for each of a host's adapters, or with planes.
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
const MAX_RAIL_HOSTS: usize = 5120;
const MAX_XDR_HOSTS: usize = 10_368;
const RAILS: u8 = 8;
const PLANES: u8 = 4;
const AGGREGATION_NODE_DEVICE: u16 = 0xCF09;
/// Each chip of a multi-plane switch is joined to the next by these ports.
const MANAGEMENT_PORTS: [usize; 2] = [145, 146];

struct Generation {
    radix: u8,
    /// The ports of a switch chip that no cable is plugged into.
    inner_ports: u8,
    lanes: u8,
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
    inner_ports: 0,
    lanes: 4,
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
const RAIL: Generation = Generation { inner_ports: 1, ..NDR };
const XDR: Generation = Generation {
    radix: 144,
    inner_ports: 5,
    lanes: 1,
    speed: Speed::Xdr,
    switch_model: "Q3400_RA",
    switch_device: 0xD2F4,
    host_device: 0x1023,
    ..EDR
};
const OPA: Generation = Generation {
    radix: 48,
    inner_ports: 0,
    lanes: 4,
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
    generation.build(TooManyHosts { asked: hosts, most: MAX_HOSTS, why }, Builder::plain)
}

/// Two levels of 48-port Omni-Path switches up to 1,152 hosts, and then three.
pub fn opa_fat_tree(hosts: usize) -> Result<Topology, TooManyHosts> {
    let why = "which three levels of 48-port switches can join";
    OPA.build(TooManyHosts { asked: hosts, most: MAX_OPA_HOSTS, why }, Builder::plain)
}

/// A GPU cluster on NDR: eight adapters in a host, and a leaf for each rail of 32 hosts.
pub fn rail_tree(hosts: usize) -> Result<Topology, TooManyHosts> {
    let why = "so that it fits the 49151 LIDs of a subnet";
    RAIL.build(TooManyHosts { asked: hosts, most: MAX_RAIL_HOSTS, why }, Builder::with_rails)
}

/// Two levels of XDR switches, each with a chip for each of four planes.
pub fn xdr_tree(hosts: usize) -> Result<Topology, TooManyHosts> {
    let why = "which two levels of 144-port switches can join";
    XDR.build(TooManyHosts { asked: hosts, most: MAX_XDR_HOSTS, why }, Builder::with_planes)
}

impl Generation {
    fn build(
        &'static self,
        size: TooManyHosts,
        shape: fn(&mut Builder, usize) -> Option<()>,
    ) -> Result<Topology, TooManyHosts> {
        let mut builder = Builder {
            topology: Topology::default(),
            generation: self,
            half: usize::from(self.radix / 2),
            plane: 0,
        };
        builder.topology.technology = self.speed.technology();
        if !(1..=size.most).contains(&size.asked) || shape(&mut builder, size.asked).is_none() {
            return Err(size);
        }
        builder.topology.origin = builder.topology.node(NodeId(0)).port(1);
        Ok(builder.topology)
    }
}

struct Builder {
    topology: Topology,
    generation: &'static Generation,
    half: usize,
    /// That of the chips that are being added, from 0.
    plane: u8,
}

impl Builder {
    fn plain(&mut self, host_count: usize) -> Option<()> {
        let Generation { host_guid, adapter, .. } = self.generation;
        let hosts: Vec<NodeId> = (1..=host_count as u64)
            .map(|n| self.add(NodeKind::Host, host_guid + 16 * n, format!("cn{n:05} {adapter}"), 1))
            .collect::<Option<_>>()?;
        self.add_switches(&hosts)
    }

    fn with_rails(&mut self, host_count: usize) -> Option<()> {
        let (half, rails) = (self.half, usize::from(RAILS));
        let mut adapters = Vec::new();
        for n in 1..=host_count as u64 {
            for rail in 0..u64::from(RAILS) {
                let guid = self.generation.host_guid + 256 * n + 16 * rail;
                adapters.push(self.add(
                    NodeKind::Host,
                    guid,
                    format!("gpu{n:04} mlx5_{rail}"),
                    1,
                )?);
            }
        }
        let leaves = self.add_tier(1, "leaf", rails * host_count.div_ceil(half))?;
        for (index, adapter) in adapters.iter().enumerate() {
            let (host, rail) = (index / rails, index % rails);
            self.cable((*adapter, 1), (leaves[host / half * rails + rail], host % half + 1))?;
        }
        self.add_upper_tiers(&leaves)?;
        for switch in Vec::from_iter(self.topology.all_node_ids().skip(adapters.len())) {
            let guid = self.topology.node(switch).guid.0 + (8 << 24);
            let name = "Mellanox Technologies Aggregation Node".to_owned();
            let node = self.add(NodeKind::Host, guid, name, 1)?;
            self.topology.node_mut(node).device_id = AGGREGATION_NODE_DEVICE;
            self.cable((node, 1), (switch, 2 * half + 1))?;
        }
        Some(())
    }

    fn with_planes(&mut self, host_count: usize) -> Option<()> {
        let mut hosts = Vec::new();
        for n in 1..=host_count as u64 {
            let guid = self.generation.host_guid + 16 * n;
            hosts.push(self.add(NodeKind::Host, guid, format!("gpu{n:04} mlx5_0"), PLANES)?);
        }
        for plane in 0..PLANES {
            self.plane = plane;
            self.add_switches(&hosts)?;
        }
        let chips = Vec::from_iter(self.topology.all_node_ids().skip(hosts.len()));
        let next_chips = chips.iter().cycle().skip(chips.len() / usize::from(PLANES));
        for (chip, next) in chips.iter().zip(next_chips) {
            self.cable((*chip, MANAGEMENT_PORTS[0]), (*next, MANAGEMENT_PORTS[1]))?;
        }
        Some(())
    }

    fn add_switches(&mut self, hosts: &[NodeId]) -> Option<()> {
        let (half, port) = (self.half, usize::from(self.plane) + 1);
        let leaves = self.add_tier(1, "leaf", hosts.len().div_ceil(half))?;
        for (index, host) in hosts.iter().enumerate() {
            self.cable((*host, port), (leaves[index / half], index % half + 1))?;
        }
        self.add_upper_tiers(&leaves)
    }

    fn add_upper_tiers(&mut self, leaves: &[NodeId]) -> Option<()> {
        let half = self.half;
        if leaves.len() <= 2 * half {
            let spines = self.add_tier(2, "spine", self.top_tier_size(leaves.len())?)?;
            return self.join(leaves, &spines);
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
        let Generation { switch_model: model, switch_guid, radix, inner_ports, .. } =
            *self.generation;
        let mut chips = Vec::new();
        for n in 1..=count as u64 {
            let description = match self.topology.technology {
                Technology::InfiniBand => format!("MF0;{role}{n:03}:{model}/U{}", self.plane + 1),
                Technology::OmniPath => format!("{role}{n:03}"),
            };
            let system = switch_guid + (tier << 24) + n;
            let guid = system + (u64::from(self.plane) << 16);
            let chip = self.add(NodeKind::Switch, guid, description, radix + inner_ports)?;
            self.topology.node_mut(chip).system_guid = Guid(system);
            chips.push(chip);
        }
        Some(chips)
    }

    fn add(&mut self, kind: NodeKind, guid: u64, description: String, ports: u8) -> Option<NodeId> {
        let is_switch = kind == NodeKind::Switch;
        let id = self.topology.add_node(Guid(guid), kind, ports)?;
        let node = self.topology.node_mut(id);
        node.description = Some(description);
        node.system_guid = Guid(guid);
        node.vendor_id = self.generation.vendor;
        node.enhanced_port0 = is_switch;
        node.device_id =
            if is_switch { self.generation.switch_device } else { self.generation.host_device };
        // An Omni-Path adapter's first port has the node's GUID. Planes share a GUID and a LID.
        let offset =
            u64::from(!is_switch && self.generation.speed.technology() == Technology::InfiniBand);
        for agent in node.ports().take(if is_switch { 1 } else { ports.into() }) {
            let port = self.topology.port_mut(agent);
            port.guid = Guid(guid + offset);
            port.lid = Some(Lid(id.0 + 1));
        }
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
                Some(LinkRate { width: self.generation.lanes, speed: self.generation.speed });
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
    fn a_gpu_cluster_has_eight_adapters_a_host_and_an_xdr_switch_four_chips() {
        let counts = |tree: Topology| {
            let census = tree.census();
            (census.hosts, census.adapters, census.switches, tree.count(NodeKind::Switch))
        };
        assert_eq!(counts(rail_tree(64).unwrap()), (64, 512, 24, 24));
        assert_eq!(counts(xdr_tree(144).unwrap()), (144, 144, 4, 16));
        assert!(rail_tree(MAX_RAIL_HOSTS).unwrap().node_slots() <= 49_151);
    }

    #[test]
    fn the_largest_tree_uses_every_lid() {
        assert_eq!(fat_tree(MAX_HOSTS).unwrap().node_slots(), 49_151);
        assert!(fat_tree(MAX_HOSTS + 1).is_err() && fat_tree(0).is_err());
    }
}
