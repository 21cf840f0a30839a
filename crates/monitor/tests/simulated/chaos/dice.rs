//! Settings and faults drawn from a seed.

use std::time::Duration;

use fabwatch_mad::Config;
use fabwatch_model::{Lid, LinkRate, NodeId, NodeKind, PortId, Speed, Technology, Topology};
use fabwatch_monitor::Options;

use crate::discovery::tangle;

pub struct Dice {
    random: fastrand::Rng,
    technology: Technology,
    /// As a scenario names them, and each port with the LID that it has at the start.
    nodes: Vec<String>,
    ports: Vec<(String, Lid)>,
}

pub fn fabric(technology: Technology, seed: u64) -> Topology {
    let mut topology = tangle(seed);
    if technology == Technology::OmniPath {
        topology.technology = technology;
        for id in (0..).map(NodeId).take(topology.node_slots()) {
            let kind = &mut topology.node_mut(id).kind;
            *kind = if *kind == NodeKind::Router { NodeKind::Host } else { *kind };
        }
        for id in (0..).map(PortId).take(topology.port_slots()) {
            let rate = &mut topology.port_mut(id).rate;
            *rate = rate.map(|rate| LinkRate { width: rate.width.min(4), speed: Speed::Opa25 });
        }
    }
    topology
}

impl Dice {
    /// `topology` is the simulator's, which has LIDs.
    pub fn new(topology: &Topology, seed: u64) -> Self {
        let ports = topology.ports().filter(|(_, port)| port.number > 0);
        let ports = ports.map(|(id, port)| {
            (
                format!("{}:{}", topology.node_of(id).label(), port.number),
                topology.lid_of(id).unwrap(),
            )
        });
        Self {
            random: fastrand::Rng::with_seed(!seed),
            technology: topology.technology,
            nodes: topology.nodes().map(|(_, node)| node.label()).collect(),
            ports: ports.collect(),
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn node(&mut self) -> String {
        self.random.choice(&self.nodes).unwrap().clone()
    }

    fn port(&mut self) -> String {
        self.random.choice(&self.ports).unwrap().0.clone()
    }

    /// The windows are so small that these fabrics fill them.
    pub fn config(&mut self) -> Config {
        let mut config = Config::default();
        config.windows.smp = self.random.usize(1..=4);
        config.windows.general = self.pick(&[1, 3, 8, 128]);
        config.windows.per_agent = self.random.usize(1..=2);
        config.seed = self.random.u64(..);
        config
    }

    pub fn options(&mut self) -> Options {
        Options {
            interval: Duration::from_secs(self.pick(&[1, 2, 5])),
            details: self.random.bool(),
            clear_at: self.pick(&[None, None, Some(0.5)]),
            ..Options::default()
        }
    }

    pub fn settings(&mut self) -> String {
        let (latency, load) = (self.pick(&["0s", "50us", "2ms"]), self.pick(&[0.05, 0.2, 1.0]));
        format!("seed = {}\nlatency = '{latency}'\nload = {load}", self.random.u32(..))
    }

    /// They begin within `span`, and some are there from the start.
    pub fn faults(&mut self, span: Duration) -> Vec<String> {
        // So that there is something to clear.
        let nearly_full = "kind = 'count', counter = 'link_error_recoveries', add = 4000000000";
        let mut faults = vec![format!("{nearly_full}, on = '{}'", self.node())];
        for _ in 0..self.random.u8(2..12) {
            let at = span.as_secs_f64() * (1.2 * self.random.f64() - 0.2).max(0.0);
            let lasting = match self.random.u8(..3) {
                0 => String::new(),
                _ => format!(", for = {}", span.as_secs_f64() * self.random.f64().powi(3)),
            };
            faults.extend(self.fault().iter().map(|fault| format!("{fault}, at = {at}{lasting}")));
        }
        faults
    }

    fn fault(&mut self) -> Vec<String> {
        let (node, port, other) = (self.node(), self.port(), self.port());
        let wide = if self.random.bool() { "all" } else { &node };
        let is_opa = self.technology == Technology::OmniPath;
        let (kind, on) = match self.random.u8(..22) {
            0..6 => {
                let kinds = ["loss", "duplicate", "reorder", "truncate", "wrong_reply", "busy"];
                let (kind, probability) = (self.pick(&kinds), self.pick(&[0.02, 0.1, 0.5]));
                (format!("'{kind}', probability = {probability}"), wide)
            }
            6 => ("'redirect'".to_owned(), wide),
            7 => (format!("'silent', to = '{}'", self.pick(&["all", "counters"])), &*node),
            8 => (format!("'slow', latency = '{}ms'", self.pick(&[5, 40, 300])), &*node),
            9 => ("'link_down'".to_owned(), &*port),
            10 => ("'reboot'".to_owned(), &*node),
            11 => (format!("'plug', to = '{other}'"), &*port),
            12 => ("'degrade', width = 1".to_owned(), &*port),
            13 => ("'not_active'".to_owned(), &*port),
            14 => (format!("'foreign_clear', wide = {}", self.random.bool()), wide),
            15 => {
                ("'errors', counter = 'link_error_recoveries', per_second = 1e9".to_owned(), &*port)
            }
            16 => {
                let outcomes = ["refused", "lost", "unconfirmed", "ignored"];
                (format!("'clears', outcome = '{}'", self.pick(&outcomes)), wide)
            }
            17 => (format!("'no_manager', never_configured = {}", self.random.bool()), "all"),
            18 if is_opa => ("'lost_lanes', rcv = 1".to_owned(), &*port),
            18 => {
                (format!("'agent', counters = '{}'", self.pick(&["narrow", "wide_traffic"])), wide)
            }
            19 if is_opa => ("'spoil'".to_owned(), &*port),
            19 | 20 => (format!("'lid_change', lid = {}", self.random.u16(500..40_000)), &*port),
            // The LIDs of two agents change places.
            _ => {
                let [a, b] = [(); 2].map(|()| self.random.choice(&self.ports).unwrap());
                let give = |(port, _): &(String, Lid), (_, lid): &(String, Lid)| {
                    format!("kind = 'lid_change', lid = {lid}, on = '{port}'")
                };
                return vec![give(a, b), give(b, a)];
            }
        };
        vec![format!("kind = {kind}, on = '{on}'")]
    }
}
