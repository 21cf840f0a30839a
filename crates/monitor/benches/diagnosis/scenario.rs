//! Seeded scenarios: background traffic, harmless noise, and faults whose place is known.

use std::fmt::Write;
use std::ops::RangeInclusive;
use std::time::Duration;

use fabwatch_mad::Transport;
use fabwatch_model::{FindingKind, NodeId, PortId, Speed, Technology, Topology};
use fabwatch_sim::{Scenario, Sim};

pub const WATCH: Duration = Duration::from_secs(10);

/// A fault of one cable, and the finding that it calls for.
#[derive(Debug, Clone)]
pub struct Planted {
    /// For errors, the port that receives them.
    pub port: PortId,
    pub kind: FindingKind,
}

#[derive(Debug, Clone)]
pub struct Script<'a> {
    topology: &'a Topology,
    random: fastrand::Rng,
    hosts: Vec<PortId>,
    /// One end of each cable that nothing has happened to yet.
    free_cables: Vec<PortId>,
    /// What is so from the start, and what happens at times that count from the first sweep.
    text: String,
    pub events: String,
    pub planted: Vec<Planted>,
    pub rebooted: Vec<NodeId>,
}

impl<'a> Script<'a> {
    /// A healthy fabric, with its traffic and its noise.
    pub fn healthy(topology: &'a Topology, seed: u64) -> Self {
        let mut script = Self::idle(topology, seed);
        script.traffic();
        script.noise();
        script
    }

    /// The same, with the traffic that was drawn first, whether or not it holds anybody up.
    pub fn unselected(topology: &'a Topology, seed: u64) -> Self {
        let mut script = Self::idle(topology, seed);
        let load = script.between(0.02..=0.12);
        let heavy_flows = script.random.u8(..3);
        script.add_flows(load, heavy_flows);
        script.noise();
        script
    }

    /// Adds `faults`, and has the events happen at their times from the very start.
    pub fn with(mut self, faults: &str) -> Self {
        self.text = format!("{}{}{faults}", self.text, self.events);
        self
    }

    fn idle(topology: &'a Topology, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_host = |port: &PortId| {
            !topology.node_of(*port).is_switch() && !topology.node_of(*port).is_aggregation_node()
        };
        let hosts: Vec<PortId> = topology.agents().filter(is_host).collect();
        // The watcher needs its own link, and an aggregation node has no cable.
        let origin = topology.origin.unwrap_or(hosts[0]);
        let is_cable =
            |port: PortId| port != origin && !topology.node_of(port).is_aggregation_node();
        let links =
            topology.sorted_links().into_iter().filter(|(a, b)| is_cable(*a) && is_cable(*b));
        let mut free_cables: Vec<PortId> =
            links.map(|(a, b)| if random.bool() { a } else { b }).collect();
        random.shuffle(&mut free_cables);
        let text = format!(
            "clock = 'virtual'\nseed = {seed}\nlatency = '200us'\nload = {}\n",
            0.06 * random.f64()
        );
        Self {
            topology,
            random,
            hosts,
            free_cables,
            text,
            events: String::new(),
            planted: Vec::new(),
            rebooted: Vec::new(),
        }
    }

    pub fn simulate(&self) -> Sim {
        Sim::new(self.topology.clone(), &Scenario::parse(&self.text).unwrap()).unwrap()
    }

    fn add(&mut self, kind: &str, on: &str, keys: &str) {
        let is_event = keys.contains("at = ") && kind != "flap";
        let text = if is_event { &mut self.events } else { &mut self.text };
        writeln!(text, "[[fault]]\nkind = '{kind}'\non = '{on}'\n{}", keys.replace("; ", "\n"))
            .unwrap();
    }

    fn at(&mut self, kind: &str, port: PortId, keys: &str) {
        self.add(kind, &self.name(port), keys);
    }

    fn name(&self, port: PortId) -> String {
        format!("{}:{}", self.topology.node_of(port).guid, self.topology.port(port).number)
    }

    fn between(&mut self, range: RangeInclusive<f64>) -> f64 {
        range.start() + (range.end() - range.start()) * self.random.f64()
    }

    fn host(&mut self) -> PortId {
        self.hosts[self.random.usize(..self.hosts.len())]
    }

    fn flow(&mut self, from: PortId, to: PortId, load: f64, when: &str) {
        self.at("flow", from, &format!("to = '{}'; load = {load}; {when}", self.name(to)));
    }

    fn is_infiniband(&self) -> bool {
        self.topology.technology == Technology::InfiniBand
    }

    /// Every host sends to another, and a few pairs nearly fill their links; all as far as the
    /// fabric can carry it without holding anybody up.
    fn traffic(&mut self) {
        let (before, mut load) = (self.text.clone(), self.between(0.02..=0.12));
        for heavy_flows in [6, 6, 3, 2, 1, 1].into_iter().chain(std::iter::repeat(0)) {
            self.add_flows(load, heavy_flows);
            let sim = self.simulate();
            sim.wait(WATCH).unwrap();
            if sim.bottlenecks().is_empty() {
                return;
            }
            self.text = before.clone();
            load /= 2.0;
        }
    }

    fn add_flows(&mut self, load: f64, heavy_flows: u8) {
        self.add("flow", "hosts", &format!("to = 'hosts'; load = {load}"));
        for _ in 0..heavy_flows {
            let (from, to, share) = (self.host(), self.host(), self.between(0.75..=0.9));
            self.flow(from, to, share, "");
        }
    }

    /// What every real fabric has, and is no fault.
    fn noise(&mut self) {
        let errors =
            if self.is_infiniband() { "symbol_errors" } else { "local_link_integrity_errors" };
        for (on, counter, count) in [
            ("switches", "link_downed", 23),
            ("switches", "xmit_discards", 47),
            ("switches", "rcv_switch_relay_errors", 470),
            ("hosts", errors, 141),
        ] {
            self.add("count", on, &format!("counter = '{counter}'; add = {count}; share = 0.7"));
        }
        self.add(
            "errors",
            "switches",
            "counter = 'rcv_switch_relay_errors'; per_second = 3; share = 0.3",
        );
        self.add("loss", "all", "probability = 0.01");
        let (at, wide) = (self.between(1.0..=9.0), self.random.bool());
        self.add("foreign_clear", "all", &format!("share = 0.02; at = {at}; wide = {wide}"));
        if self.is_infiniband() {
            self.add("agent", "hosts", "counters = 'wide_without_symbols'; share = 0.3");
        } else {
            self.add(
                "errors",
                "all",
                &format!("counter = '{errors}'; per_second = 20; share = 0.1"),
            );
        }
        // Stray errors: one on some ports, or two on a link that is allowed them.
        for _ in 0..5 {
            let (port, at) = (self.free_cables.pop().unwrap(), self.between(1.0..=9.0));
            let is_lenient =
                self.topology.link_rate(port).is_some_and(|rate| rate.speed <= Speed::Edr);
            self.at(
                "count",
                port,
                &format!("counter = '{errors}'; add = {}; at = {at}", 1 + u8::from(is_lenient)),
            );
        }
    }

    /// Two to six faults of cables, one to three causes of congestion, and sometimes a reboot.
    pub fn with_faults(mut self) -> Self {
        match self.random.u8(..8) {
            0..=2 => self.reboot_host(),
            3 => self.reboot_switch(),
            _ => {}
        }
        for _ in 0..self.random.u8(1..=3) {
            self.congestion();
        }
        for _ in 0..self.random.u8(2..=6) {
            self.link_fault();
        }
        self
    }

    fn reboot_host(&mut self) {
        let (topology, host) = (self.topology, self.host());
        let name = topology.node_of(host).host_name();
        let is_its = |port: &&PortId| {
            **port == host || name.is_some() && topology.node_of(**port).host_name() == name
        };
        let nodes =
            self.hosts.iter().filter(is_its).map(|port| topology.port(*port).node).collect();
        self.reboot(nodes);
    }

    /// One without hosts, so that the watcher is not cut off.
    fn reboot_switch(&mut self) {
        let topology = self.topology;
        let has_host = |id: NodeId| {
            self.hosts.iter().any(|host| {
                topology.port(*host).peer.is_some_and(|peer| topology.port(peer).node == id)
            })
        };
        let spines: Vec<NodeId> = topology
            .nodes()
            .filter(|(id, node)| node.is_switch() && !has_host(*id))
            .map(|(id, _)| id)
            .collect();
        if spines.len() > 2 {
            let spine = spines[self.random.usize(..spines.len())];
            self.reboot(vec![spine]);
        }
    }

    fn reboot(&mut self, nodes: Vec<NodeId>) {
        let topology = self.topology;
        if nodes.contains(&topology.port(topology.origin.unwrap_or(self.hosts[0])).node) {
            return;
        }
        let at = self.between(2.0..=7.0);
        for node in &nodes {
            self.add(
                "reboot",
                &topology.node(*node).guid.to_string(),
                &format!("at = {at}; for = '800ms'"),
            );
        }
        let is_spared = |port: PortId| !nodes.contains(&topology.port(port).node);
        self.free_cables
            .retain(|port| is_spared(*port) && topology.port(*port).peer.is_some_and(is_spared));
        self.rebooted = nodes;
    }

    fn link_fault(&mut self) {
        let port = self.free_cables.pop().unwrap();
        let at = self.between(2.0..=8.0);
        let kind = match self.random.u8(..8) {
            0..=3 => {
                self.errors(port);
                FindingKind::BadCable
            }
            4 | 5 => {
                let (every, down) = (self.between(0.7..=4.0), self.between(0.02..=0.2));
                self.at("flap", port, &format!("at = {}; every = {every}; for = {down}", at / 4.0));
                FindingKind::LinkFlapping
            }
            6 => {
                let when = if self.random.bool() { format!("at = {at}") } else { String::new() };
                self.degrade(port, &when);
                FindingKind::LinkDegraded
            }
            _ if self.topology.node_of(port).is_switch() && self.is_only_way(port) => {
                return self.link_fault();
            }
            _ => {
                self.at("link_down", port, &format!("at = {at}"));
                FindingKind::LinkNotActive
            }
        };
        self.planted.push(Planted { port, kind });
    }

    /// Whether it is a switch's one link to other switches, without which the switch has gone.
    fn is_only_way(&self, port: PortId) -> bool {
        let topology = self.topology;
        let is_trunk = |port: &PortId| {
            topology.port(*port).peer.is_some_and(|peer| topology.node_of(peer).is_switch())
        };
        let trunks = |end: PortId| topology.node_of(end).external_ports().filter(is_trunk).count();
        is_trunk(&port)
            && [port].into_iter().chain(topology.port(port).peer).any(|end| trunks(end) == 1)
    }

    fn errors(&mut self, port: PortId) {
        let counters: &[(&str, f64)] = if self.is_infiniband() {
            &[
                ("symbol_errors", 3.0),
                ("symbol_errors", 3.0),
                ("rcv_errors", 3.0),
                ("link_error_recoveries", 0.7),
            ]
        } else {
            &[("rcv_errors", 3.0), ("fm_config_errors", 2.0), ("uncorrectable_errors", 0.7)]
        };
        let (counter, decades) = counters[self.random.usize(..counters.len())];
        let rate = 10_f64.powf(self.between(0.0..=decades));
        self.at("errors", port, &format!("counter = '{counter}'; per_second = {rate}"));
        // A switch passes damaged packets on, marked as such.
        let topology = self.topology;
        let onward = topology.node_of(port).external_ports().filter(|exit| *exit != port);
        for far in onward.filter_map(|exit| topology.port(exit).peer).take(4) {
            self.at(
                "errors",
                far,
                &format!("counter = 'rcv_remote_physical_errors'; per_second = {}", rate / 4.0),
            );
        }
    }

    fn degrade(&mut self, port: PortId, when: &str) {
        let (kind, keys) = match (self.is_infiniband(), self.random.u8(..3)) {
            (_, 0) => ("degrade", "width = 1"),
            (_, 1) => ("degrade", "width = 2"),
            (true, _) => ("degrade", "speed = 'DDR'"),
            (false, _) => ("lost_lanes", "xmit = 2; rcv = 2"),
        };
        self.at(kind, port, &format!("{keys}; {when}"));
    }

    /// A quarter of them come in bursts.
    fn congestion(&mut self) {
        let (topology, target) = (self.topology, self.host());
        let every = self.between(0.2..=0.9);
        let when = match self.random.u8(..4) {
            0 => format!("every = {every}; for = {}", every * self.between(0.3..=0.7)),
            _ => String::new(),
        };
        let is_cable = |port: &PortId| *port == target || topology.port(*port).peer == Some(target);
        let senders = match self.random.u8(..4) {
            0 => {
                let load = self.between(0.05..=0.5);
                self.at("slow_receiver", target, &format!("load = {load}"));
                1..=4
            }
            1 if self.free_cables.iter().any(is_cable) => {
                self.free_cables.retain(|port| !is_cable(port));
                self.degrade(target, "");
                self.planted.push(Planted { port: target, kind: FindingKind::LinkDegraded });
                1..=3
            }
            1 | 2 => 3..=12,
            // A leaf's hosts all send across the fabric, and some routes collide.
            _ => {
                let leaf =
                    |host: &PortId| topology.port(*host).peer.map(|peer| topology.port(peer).node);
                let neighbours: Vec<PortId> = self
                    .hosts
                    .iter()
                    .filter(|host| leaf(host) == leaf(&target))
                    .copied()
                    .take(10)
                    .collect();
                for from in neighbours {
                    let (to, load) = (self.host(), self.between(0.55..=0.75));
                    self.flow(from, to, load, &when);
                }
                return;
            }
        };
        for _ in 0..self.random.u8(senders) {
            let (from, load) = (self.host(), self.between(0.55..=0.75));
            self.flow(from, target, load, &when);
        }
    }
}
