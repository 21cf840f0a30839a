//! One fault at a time, there before the watch or near a limit, on fabrics that are not tidy.
//!
//! Nothing is drawn again to suit the rules. Each case is seen by `check` and by `serve`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Limits, Policy, Tracker};
use fabwatch_mad::{Config, Port};
use fabwatch_model::FindingKind::{self, *};
use fabwatch_model::{
    Check, CheckState, FabricStatus, FindingRecord, Guid, Hosts, NodeId, PortId, Topology, Verdict,
};
use fabwatch_monitor::{Monitor, Options, Watcher};
use fabwatch_sim::Sim;
use fabwatch_sweep::Driver;

use super::irregular::{remove_cable, roughen, uplinks};
use super::scenario::Script;
use super::score::Share;

const WATCH: Duration = Duration::from_secs(60);
const SWEEPS: u32 = 5;

type Plant = fn(&mut Case) -> Option<()>;

const KINDS: [(&str, Check, &[FindingKind], Plant); 11] = [
    ("none", Check::Counters, &[], |_| Some(())),
    ("a dead uplink", Check::Design, &[LinkMissing, PlaneDown], Case::dead_uplink),
    ("an uplink without a cable", Check::Design, &[LinkMissing, PlaneDown], Case::absent_uplink),
    ("a spine off", Check::Design, &[SwitchMissing, LinkMissing, PlaneDown], Case::spine_off),
    ("a leaf off", Check::Design, &[SwitchMissing, LinkMissing, PlaneDown], Case::leaf_off),
    ("a host off", Check::Design, &[HostMissing], Case::host_off),
    ("one of a host's links down", Check::Design, &[LinkMissing, PlaneDown], Case::adapter_down),
    ("two rails swapped", Check::Design, &[Miscabled], Case::swapped_rails),
    ("a narrow link", Check::Counters, &[LinkDegraded], Case::narrow_link),
    ("errors at 1 to 10 times the limit", Check::Counters, &[BadCable], |case| case.errors(0.0)),
    ("errors at 10 to 1,000 times the limit", Check::Counters, &[BadCable], |case| {
        case.errors(1.0)
    }),
];

struct Case {
    topology: Topology,
    random: fastrand::Rng,
    faults: String,
    /// A true finding names one of these nodes.
    near: BTreeSet<Guid>,
}

impl Case {
    fn fault(&mut self, kind: &str, port: PortId, keys: &str) {
        let key = self.topology.key_of(port);
        self.faults += &format!("[[fault]]\nkind = '{kind}'\non = '{key}'\n{keys}\n");
        self.note(port);
    }

    fn note(&mut self, port: PortId) {
        let ends = self.topology.port(port).peer.into_iter().chain([port]);
        self.near.extend(ends.map(|end| self.topology.node_of(end).guid));
    }

    fn own_leaf(&self) -> Option<NodeId> {
        let origin = self.topology.origin?;
        Some(self.topology.port(self.topology.port(origin).peer.unwrap_or(origin)).node)
    }

    /// One that is not its switch's only way, which would hide that switch.
    fn uplink(&mut self) -> Option<PortId> {
        let all = uplinks(&self.topology);
        let node = |port: &PortId| self.topology.port(*port).node;
        let several = all.chunk_by(|a, b| node(a) == node(b)).filter(|ports| ports.len() > 1);
        self.random.choice(several.flatten().copied().collect::<Vec<_>>())
    }

    /// The linked ports of a host that has at least so many, and is not the watcher's.
    fn host(&mut self, links: usize) -> Option<Vec<PortId>> {
        let hosts = Hosts::new(&self.topology);
        let mut all = Vec::from_iter(hosts.iter().map(|host| hosts.ports(host.name)));
        all.retain(|ports| {
            ports.len() >= links && !self.topology.origin.is_some_and(|it| ports.contains(&it))
        });
        self.random.choice(all)
    }

    fn switch_off(&mut self, switch: NodeId) -> Option<()> {
        if Some(switch) == self.own_leaf() {
            return None;
        }
        for port in self.topology.node(switch).external_ports() {
            self.fault("link_down", port, "");
        }
        Some(())
    }

    fn dead_uplink(&mut self) -> Option<()> {
        let port = self.uplink()?;
        self.fault("link_down", port, "");
        Some(())
    }

    fn absent_uplink(&mut self) -> Option<()> {
        let port = self.uplink()?;
        self.note(port);
        remove_cable(&mut self.topology, port);
        Some(())
    }

    fn spine_off(&mut self) -> Option<()> {
        let (uplink, topology) = (self.uplink()?, &self.topology);
        let spine_of = |port: PortId| Some(topology.port(topology.port(port).peer?).node);
        let (spine, leaf) = (spine_of(uplink)?, topology.port(uplink).node);
        let mut others = uplinks(topology).into_iter().filter(|it| topology.port(*it).node == leaf);
        others.find(|it| spine_of(*it) != Some(spine))?;
        self.switch_off(spine)
    }

    fn leaf_off(&mut self) -> Option<()> {
        let port = self.uplink()?;
        self.switch_off(self.topology.port(port).node)
    }

    fn host_off(&mut self) -> Option<()> {
        for port in self.host(1)? {
            self.fault("link_down", port, "");
        }
        Some(())
    }

    fn adapter_down(&mut self) -> Option<()> {
        let ports = self.host(3)?;
        let port = self.random.choice(ports)?;
        self.fault("link_down", port, "");
        Some(())
    }

    fn swapped_rails(&mut self) -> Option<()> {
        let mut ports = self.host(3)?;
        self.random.shuffle(&mut ports);
        let [a, b] = [ports[0], ports[1]];
        let [x, y] = [self.topology.port(a).peer?, self.topology.port(b).peer?];
        if self.topology.is_plane(a) || self.topology.port(x).node == self.topology.port(y).node {
            return None;
        }
        self.topology.connect(a, y);
        self.topology.connect(b, x);
        self.note(a);
        Some(())
    }

    fn cable(&mut self) -> Option<PortId> {
        if self.random.bool() { self.uplink() } else { self.host(1)?.pop() }
    }

    fn narrow_link(&mut self) -> Option<()> {
        let port = self.cable().filter(|port| !self.topology.is_plane(*port))?;
        let width = self.random.u8(1..=2);
        self.fault("degrade", port, &format!("width = {width}"));
        Some(())
    }

    /// From ten to the power of `lowest` times the link's limit on.
    fn errors(&mut self, lowest: f64) -> Option<()> {
        let decades = lowest + (1.0 + lowest) * self.random.f64();
        let (port, keys) = self.damaged_packets(10_f64.powf(decades))?;
        self.fault("errors", port, &keys);
        Some(())
    }

    fn damaged_packets(&mut self, times_the_limit: f64) -> Option<(PortId, String)> {
        let port = self.cable()?;
        let proof = Limits::default().seconds_for_proof(self.topology.link_rate(port)?);
        let per_second = times_the_limit * 3.0 / proof;
        Some((port, format!("counter = 'rcv_errors'\nper_second = {per_second:e}")))
    }

    /// Links that are noisy, but within their limit.
    fn add_noise(&mut self) {
        for _ in 0..10 {
            let share = self.random.f64();
            if let Some((port, keys)) = self.damaged_packets(share) {
                self.fault("errors", port, &keys);
            }
        }
        self.near.clear();
    }
}

#[derive(Debug, Default, Clone, Copy)]
pub struct KindScore {
    pub found: Share,
    /// Of all findings but those of congestion, which is not planted and is scored apart.
    pub false_findings: Share,
    /// The status was OK, and the fault's check was said to be made, wholly or in part.
    pub false_all_clear: Share,
    pub not_looked_for: usize,
}

#[derive(Debug, Default)]
pub struct Scores {
    /// By the kind's place in the table, and then for `check` and for `serve`.
    by_kind: BTreeMap<usize, [KindScore; 2]>,
    /// Congestion findings that name no link which the simulator knows to be a bottleneck.
    wrong_roots: Share,
    pub misses: Vec<String>,
}

fn watch(sim: &Arc<Sim>, is_served: bool) -> FabricStatus {
    let driver =
        Driver::new(Port::new(Arc::clone(sim), Config::default()), Arc::default()).unwrap();
    let interval = if is_served { WATCH / (SWEEPS - 1) } else { WATCH };
    let mut monitor = Monitor::start(driver, Options { interval, ..Options::default() }).unwrap();
    let (policy, mut tracker) = (Arc::new(Policy::default()), Tracker::default());
    if !is_served {
        let (snapshot, assessment) = monitor.assess_once(&policy).unwrap();
        return FabricStatus::of(&assessment, &snapshot);
    }
    let mut watcher = Watcher::new(monitor, &mut tracker);
    let rounds = (0..SWEEPS).map(|_| watcher.next_round(&mut tracker, || Arc::clone(&policy)));
    FabricStatus::clone(&rounds.last().unwrap().unwrap().status)
}

impl Scores {
    /// A real fabric is irregular already, and what it lacks as it stands is not held against us.
    pub fn add(&mut self, original: &Topology, is_real: bool, seed: u64) {
        let (mut topology, mut random) = (original.clone(), fastrand::Rng::with_seed(seed));
        let (mut known, mut known_hosts) = (BTreeSet::new(), BTreeSet::new());
        if is_real {
            let sim = Arc::new(Sim::new(original.clone(), &Default::default()).unwrap());
            let driver = Driver::new(Port::new(sim, Config::default()), Arc::default()).unwrap();
            let mut monitor = Monitor::start(driver, Options::default()).unwrap();
            let (_, assessment) = monitor.assess_once(&Policy::default()).unwrap();
            known.extend(assessment.findings.iter().map(|it| (it.id(), it.summary.clone())));
            let with_hosts =
                assessment.findings.iter().map(|it| (it.kind, it.hosts(monitor.topology())));
            known_hosts.extend(with_hosts.filter(|(_, hosts)| !hosts.is_empty()));
        } else {
            roughen(&mut topology, &mut random);
        }
        for (index, (name, check, kinds, plant)) in KINDS.into_iter().enumerate() {
            let (faults, near) = Default::default();
            let mut case = Case { topology: topology.clone(), random: random.fork(), faults, near };
            case.add_noise();
            if plant(&mut case).is_none() {
                continue;
            }
            let script = Script::unselected(&case.topology, seed).with(&case.faults);
            for (way, score) in self.by_kind.entry(index).or_default().iter_mut().enumerate() {
                let sim = Arc::new(script.simulate());
                let status = watch(&sim, way == 1);
                let roots = BTreeSet::from_iter(
                    sim.bottlenecks().iter().map(|root| case.topology.key_of(root.port)),
                );
                let is_planted = |it: &FindingRecord| {
                    let is_near = |guid| case.near.contains(&guid);
                    kinds.contains(&it.kind)
                        && !known.contains(&(it.id.clone(), it.summary.clone()))
                        && (it.ports.iter().any(|port| is_near(port.guid))
                            || it.subject.key().is_some_and(|key| is_near(key.guid)))
                };
                let is_known = |it: &FindingRecord| {
                    // An id is that of a port, which the planted fault may have taken away.
                    known.iter().any(|(id, _)| *id == it.id)
                        || known_hosts.contains(&(it.kind, it.hosts.clone()))
                };
                let mut miss = |text: &str| {
                    self.misses
                        .push(format!("{seed}, {name}, {}: {text}", ["check", "serve"][way]));
                };
                for finding in status.findings.iter().filter(|it| is_planted(it) || !is_known(it)) {
                    let is_root = finding.kind == Congestion
                        && finding.ports.iter().any(|port| roots.contains(&port.key()));
                    let is_false = !is_planted(finding) && !is_root;
                    if finding.kind == Congestion {
                        self.wrong_roots += is_false;
                    } else {
                        score.false_findings += is_false;
                    }
                    if is_false {
                        miss(&format!("false {}: {}", finding.kind.name(), finding.summary));
                    }
                }
                let is_found = status.findings.iter().any(|it| is_planted(it));
                let state = status.checked.iter().find(|it| it.name == check).map(|it| it.state);
                if !is_found && state == Some(CheckState::NotChecked) {
                    score.not_looked_for += 1;
                } else if !kinds.is_empty() {
                    score.found += is_found;
                    score.false_all_clear += status.verdict == Verdict::Ok;
                    if !is_found {
                        miss(&format!("missed, near {:?}", case.near.first().map(Guid::to_string)));
                    }
                }
            }
        }
    }

    pub fn print(&self) {
        println!(
            "| Fault | Found by `check` | by `serve` | False findings | False all-clear | Not looked for |"
        );
        println!("|---|--:|--:|--:|--:|--:|");
        for (index, [check, serve]) in &self.by_kind {
            let both = |a: Share, b: Share| Share(a.0 + b.0, a.1 + b.1);
            println!(
                "| {} | {} | {} | {} | {} | {} |",
                KINDS[*index].0,
                check.found,
                serve.found,
                both(check.false_findings, serve.false_findings),
                both(check.false_all_clear, serve.false_all_clear),
                check.not_looked_for + serve.not_looked_for
            );
        }
        println!("\nCongestion findings that name the wrong link: {}", self.wrong_roots);
    }
}
