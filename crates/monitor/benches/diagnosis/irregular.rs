//! Makes a generated fabric as uneven as healthy real ones are.

use fabwatch_model::{Hosts, NodeId, PortId, Topology};

/// Each trait is drawn by itself, so most fabrics have several.
pub fn roughen(topology: &mut Topology, random: &mut fastrand::Rng) {
    let hosts = Hosts::new(topology);
    let machines = hosts.iter().map(|host| host.adapters.iter().map(|it| it.node).collect());
    let mut machines: Vec<Vec<NodeId>> = machines.skip(1).collect();
    if random.bool() {
        // The last rack is part-filled.
        for machine in machines.split_off(machines.len() - random.usize(1..machines.len() / 6)) {
            unplug(topology, &machine);
        }
    }
    random.shuffle(&mut machines);
    for _ in 0..random.usize(..6) {
        unplug(topology, &machines.pop().unwrap_or_default());
    }
    for number in 1..random.usize(..6) {
        let machine = machines.pop().unwrap_or_default();
        let (kept, removed) = machine.split_at(machine.len().min(random.usize(1..=2)));
        let role = if random.bool() { "login" } else { "storage" };
        for (rail, adapter) in kept.iter().enumerate() {
            topology.node_mut(*adapter).description = Some(format!("{role}{number} mlx5_{rail}"));
        }
        unplug(topology, removed);
    }
    for _ in 0..random.usize(..3) {
        for adapter in machines.pop().unwrap_or_default() {
            topology.node_mut(adapter).description = Some("ConnectX Mellanox Technologies".into());
        }
    }
    if random.u8(..3) == 0 {
        // Oversubscription: every leaf has only every other uplink.
        for port in uplinks(topology) {
            if topology.port(port).number.is_multiple_of(2) && !topology.is_management_link(port) {
                remove_cable(topology, port);
            }
        }
    }
}

/// The ports by which switches with several hosts are linked to other switches.
pub fn uplinks(topology: &Topology) -> Vec<PortId> {
    let leads_to = |port: &PortId| topology.port(*port).peer.map(|peer| topology.node_of(peer));
    let mut uplinks = Vec::new();
    for (_, node) in topology.nodes().filter(|(_, node)| node.is_switch()) {
        let adapters = node.ports().filter(|it| leads_to(it).is_some_and(|far| far.is_adapter()));
        if adapters.count() > 3 {
            uplinks
                .extend(node.ports().filter(|it| leads_to(it).is_some_and(|far| far.is_switch())));
        }
    }
    uplinks.retain(|port| !topology.is_management_link(*port));
    uplinks
}

pub fn remove_cable(topology: &mut Topology, port: PortId) {
    let far = topology.port(port).peer;
    topology.disconnect(port);
    for end in far.into_iter().chain([port]) {
        topology.port_mut(end).last_peer = None;
    }
}

fn unplug(topology: &mut Topology, adapters: &[NodeId]) {
    for adapter in adapters {
        for port in topology.node(*adapter).ports() {
            remove_cable(topology, port);
        }
    }
}
