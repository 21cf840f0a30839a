//! A fat tree whose tests share links with each other, and are noisy.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabwatch_model::{Assessment, Hosts, Lid, NodeId, PortId, Routes, Snapshot, Topology};
use fabwatch_probe::*;
use rustc_hash::FxHashMap;

pub const FULL_RATE: f64 = 12e9;

pub struct Cluster {
    topology: Arc<Topology>,
    routes: Routes,
    ports: Vec<PortId>,
    pub ends: Vec<End>,
    seed: u64,
    /// Shares of the full rate.
    pub sends: FxHashMap<usize, f64>,
    pub receives: FxHashMap<usize, f64>,
    pub links: FxHashMap<PortId, f64>,
    pub cut_off: Option<usize>,
    pub dying: Option<usize>,
    pub corrupting: Option<usize>,
    pub laggard: Option<usize>,
    pub expected: Option<Bandwidth>,
    /// The rounds, of a second each, in which hosts are slow, cut off or corrupting.
    pub troubled: Range<u64>,
}

impl Cluster {
    pub fn new(hosts: usize, seed: u64) -> Self {
        let mut topology = fabwatch_sim::fat_tree(hosts).unwrap();
        let ends = Vec::from_iter(
            (1..=hosts).map(|n| End { host: format!("cn{n:05}"), ..End::default() }),
        );
        let by_name = Hosts::new(&topology);
        let ports = Vec::from_iter(ends.iter().map(|end| by_name.ports(&end.host)[0]));
        for (lid, port) in (1..).zip(&ports) {
            topology.port_mut(*port).lid = Some(Lid(lid));
        }
        Self {
            routes: tables(&topology, &ports),
            topology: Arc::new(topology),
            ports,
            ends,
            seed,
            sends: FxHashMap::default(),
            receives: FxHashMap::default(),
            links: FxHashMap::default(),
            cut_off: None,
            dying: None,
            corrupting: None,
            laggard: None,
            expected: None,
            troubled: 0..u64::MAX,
        }
    }

    /// The cables between switches.
    pub fn trunks(&self) -> Vec<(PortId, PortId)> {
        let is_switch = |port| self.topology.node_of(port).is_switch();
        self.topology
            .sorted_links()
            .into_iter()
            .filter(|(a, b)| is_switch(*a) && is_switch(*b))
            .collect()
    }

    pub fn route(&self, direction: Direction) -> Vec<PortId> {
        let route = self.routes.follow(
            &self.topology,
            self.ports[direction.from],
            self.ports[direction.to],
        );
        assert_eq!(route.end.name(), "arrived");
        route.hops
    }

    pub fn probe(&self, pattern: Pattern, knows_routes: bool) -> (Outcome, Assessment) {
        let (load, read) = (Load::default(), |_| self.routes.clone());
        let plan = TestPlan {
            pattern,
            limits: Limits { expected: self.expected, ..Limits::new(&load) },
            parallel: usize::MAX,
        };
        let route_map = knows_routes.then(|| RouteMap::new(Arc::clone(&self.topology), &read));
        let mut network = Run {
            cluster: self,
            random: fastrand::Rng::with_seed(self.seed),
            start: Instant::now(),
            rounds: 0,
        };
        let results = survey(
            &mut network,
            self.ends.len(),
            &plan,
            &Paths::new(route_map.as_ref(), &self.ends),
            &drop,
        )
        .unwrap();
        let outcome = Outcome {
            why_tcp: None,
            transport: Transport::Tcp,
            load,
            plan,
            hosts: self.ends.iter().map(|end| end.host.clone()).collect(),
            unreachable: Vec::new(),
            rails: vec![Rail { ends: self.ends.clone(), results, ..Rail::default() }],
            elapsed: Duration::ZERO,
        };
        let snapshot: Snapshot =
            fabwatch_formats::Recording::new((*self.topology).clone()).into_snapshot();
        let swept = route_map.as_ref().map(|route_map| Swept {
            route_map,
            snapshot: &snapshot,
            findings: &[],
        });
        let report = conclude(&outcome, swept.as_ref());
        (outcome, report)
    }
}

/// Shortest paths. A leaf deals destinations out in turn, and the switches above it at random.
fn tables(topology: &Topology, hosts: &[PortId]) -> Routes {
    let beyond = |port: PortId| topology.port(port).peer.map(|peer| topology.port(peer).node);
    let trunks = |switch: NodeId| {
        let exits = topology
            .node(switch)
            .external_ports()
            .filter_map(move |exit| Some((exit, beyond(exit)?)));
        exits.filter(|(_, next)| topology.node(*next).is_switch())
    };
    let mut leaves: FxHashMap<NodeId, Vec<(u32, PortId)>> = FxHashMap::default();
    for (lid, host) in (1..).zip(hosts) {
        leaves.entry(beyond(*host).unwrap()).or_default().push((lid, *host))
    }
    let mut routes = Routes::default();
    for (goal, hosts) in &leaves {
        let (mut hops, mut queue) = (vec![u8::MAX; topology.node_slots()], VecDeque::from([*goal]));
        hops[goal.index()] = 0;
        while let Some(at) = queue.pop_front() {
            let mut nearer = Vec::new();
            for (exit, next) in trunks(at) {
                if hops[next.index()] == u8::MAX {
                    hops[next.index()] = hops[at.index()] + 1;
                    queue.push_back(next);
                }
                if hops[next.index()] < hops[at.index()] {
                    nearer.push(exit);
                }
            }
            for (lid, host) in hosts {
                let turn = if leaves.contains_key(&at) {
                    *lid
                } else {
                    fastrand::Rng::with_seed((*lid).into()).u32(..)
                };
                let exit = if at == *goal {
                    topology.port(*host).peer.unwrap()
                } else {
                    nearer[turn as usize % nearer.len()]
                };
                routes
                    .table_mut(at)
                    .set_exit(fabwatch_model::Lid(*lid), topology.port(exit).number);
            }
        }
    }
    routes
}

struct Run<'a> {
    cluster: &'a Cluster,
    random: fastrand::Rng,
    start: Instant,
    rounds: u64,
}

impl Run<'_> {
    /// A standard deviation of 4%, and one result in 200 halved by something passing.
    fn noise(&mut self) -> f64 {
        let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
        (1.0 + 0.04 * normal) * if self.random.u8(..200) == 0 { 0.5 } else { 1.0 }
    }
}

impl Network for Run<'_> {
    fn now(&self) -> Instant {
        self.start + Duration::from_secs(self.rounds)
    }

    fn measure(&mut self, pairs: &[Pair]) -> Result<Vec<Trial>, Error> {
        let (cluster, is_troubled) = (self.cluster, self.cluster.troubled.contains(&self.rounds));
        self.rounds += 1;
        let routes =
            Vec::from_iter(pairs.iter().map(|pair| pair.directions().map(|it| cluster.route(it))));
        // All pairs send one way together, and then the other.
        let mut sharers: FxHashMap<(usize, PortId), f64> = FxHashMap::default();
        for (side, route) in routes.iter().flat_map(|routes| routes.iter().enumerate()) {
            for hop in route.iter() {
                *sharers.entry((side, *hop)).or_default() += 1.0;
            }
        }
        let trial = |(pair, routes): (&Pair, &[Vec<PortId>; 2])| {
            let has = |host: Option<usize>| host.is_some_and(|host| pair.hosts().contains(&host));
            if has(cluster.dying) {
                return Trial::Lost(Vec::from_iter(cluster.dying));
            } else if is_troubled && has(cluster.cut_off) {
                return Trial::Failed("nothing came".to_owned());
            }
            let flows = [0, 1].map(|side| {
                let Direction { from, to } = pair.directions()[side];
                let links = routes[side]
                    .iter()
                    .map(|hop| cluster.links.get(hop).unwrap_or(&1.0) / sharers[&(side, *hop)]);
                let hosts = [cluster.sends.get(&from), cluster.receives.get(&to)]
                    .into_iter()
                    .flatten()
                    .filter(|_| is_troubled)
                    .copied();
                let share = links.chain(hosts).fold(1.0, f64::min);
                Flow {
                    bytes_per_second: FULL_RATE * share * self.noise(),
                    corrupt_messages: (is_troubled && cluster.corrupting == Some(from)).into(),
                    ..Flow::default()
                }
            });
            let lag = if has(cluster.laggard) { 20.0 } else { 0.0 };
            let median = (0.8 + 0.15 * routes[0].len() as f64 + lag) / self.noise();
            Trial::Measured(Measurement {
                latency: Latency { median, p99: 2.0 * median, worst: 9.0 * median },
                flows,
            })
        };
        Ok(pairs.iter().zip(&routes).map(trial).collect())
    }
}
