use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fabwatch_mad::{Config, Port};
use fabwatch_model::{PortId, PortStatus, Selector, Snapshot, Topology};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;

/// Each fault is the inside of a TOML inline table.
pub fn scenario(settings: &str, faults: &[&str]) -> Scenario {
    let faults: Vec<String> = faults.iter().map(|fault| format!("{{ {fault} }}")).collect();
    Scenario::parse(&format!("clock = 'virtual'\n{settings}\nfault = [{}]", faults.join(", ")))
        .unwrap()
}

/// `FABWATCH_SEEDS` multiplies the number of random cases, for a long run.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("FABWATCH_SEEDS").map_or(1, |factor| factor.parse().unwrap())
}

pub struct Bench {
    pub sim: Arc<Sim>,
    pub stop: Arc<AtomicBool>,
}

impl Bench {
    pub fn new(topology: Topology, settings: &str, faults: &[&str]) -> Self {
        Self {
            sim: Arc::new(Sim::new(topology, &scenario(settings, faults)).unwrap()),
            stop: Arc::default(),
        }
    }

    /// Agents take 200 µs.
    pub fn fat_tree(hosts: usize, faults: &[&str]) -> Self {
        Self::new(fat_tree(hosts).unwrap(), "latency = '200us'", faults)
    }

    pub fn driver(&self, config: Config) -> Driver {
        Driver::new(Port::new(Arc::clone(&self.sim), config), Arc::clone(&self.stop)).unwrap()
    }

    /// Sweeps every 10 s.
    pub fn monitor(&self) -> Monitor {
        self.monitor_with(|_| {})
    }

    pub fn monitor_with(&self, change: impl FnOnce(&mut Options)) -> Monitor {
        let mut options = Options { interval: Duration::from_secs(10), ..Options::default() };
        change(&mut options);
        Monitor::start(self.driver(Config::default()), options).unwrap()
    }

    pub fn inject(&self, faults: &[&str]) {
        self.sim.inject(&scenario("", faults)).unwrap();
    }
}

pub fn port(topology: &Topology, target: &str) -> PortId {
    Selector::new(topology).select(target).unwrap()[0]
}

/// The last of `count` more sweeps.
pub fn after(monitor: &mut Monitor, count: usize) -> Snapshot {
    (0..count).map(|_| monitor.next_snapshot().unwrap()).last().unwrap()
}

/// The linked ports that were not read, with the reason.
pub fn unread(snapshot: &Snapshot) -> Vec<(String, PortStatus)> {
    let ports = snapshot.topology.sorted_linked_ports().into_iter();
    ports
        .map(|port| (snapshot.topology.port_label(port), snapshot.status(port)))
        .filter(|(_, status)| *status != PortStatus::Ok)
        .collect()
}

/// Every link that is up and can be reached, from both ends, by names, which tell twins apart.
pub fn links(topology: &Topology) -> BTreeSet<String> {
    let (mut links, mut seen, mut agents) =
        (BTreeSet::new(), BTreeSet::new(), vec![topology.origin.unwrap()]);
    while let Some(agent) = agents.pop() {
        for near in topology.ports_of_agent(agent) {
            let (Some(far), Some(rate)) = (topology.port(near).peer, topology.link_rate(near))
            else {
                continue;
            };
            for (a, b) in [(near, far), (far, near)] {
                let node = topology.node_of(a);
                links.insert(format!(
                    "{} {} {:?} LID {:?} {rate} {}",
                    topology.port_label(a),
                    node.guid,
                    node.kind,
                    topology.lid_of(a),
                    topology.port_label(b)
                ));
            }
            agents.extend(topology.node_of(far).port(0).filter(|next| seen.insert(*next)));
        }
    }
    links
}

#[track_caller]
pub fn assert_true_to(bench: &Bench, seen: &Topology, context: &str) {
    let (truth, found) = (links(&bench.sim.topology()), links(seen));
    let (missed, invented): (Vec<_>, Vec<_>) =
        (truth.difference(&found).take(6).collect(), found.difference(&truth).take(6).collect());
    assert!(
        missed.is_empty() && invented.is_empty(),
        "{context}\nmissed {missed:#?}\ninvented {invented:#?}"
    );
    assert_eq!(seen.sorted_linked_ports().len(), truth.len(), "{context}: links that lead nowhere");
}
