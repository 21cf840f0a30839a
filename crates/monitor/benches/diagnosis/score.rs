//! Runs `check` on a scenario, and compares what it says with the truth.

use std::ops::AddAssign;
use std::sync::Arc;

use fabwatch_health::Policy;
use fabwatch_mad::{Config, Port, Transport};
use fabwatch_model::{
    Assessment, Check, Counter, Finding, FindingKind, PortId, Snapshot, Topology,
};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Bottleneck, Scenario, Sim};
use fabwatch_sweep::Driver;

use super::scenario::{Planted, Script, WATCH};

/// A bottleneck that lasted less of the time, as while a link flaps, need not be named.
const LASTING: f64 = 0.1;
const STEADY: f64 = 0.8;
const LINK_KINDS: [FindingKind; 4] = [
    FindingKind::BadCable,
    FindingKind::LinkFlapping,
    FindingKind::LinkDegraded,
    FindingKind::LinkNotActive,
];

/// So many of so many.
#[derive(Debug, Clone, Copy, Default)]
pub struct Share(pub usize, pub usize);

impl std::fmt::Display for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.0, self.1)
    }
}

impl AddAssign<bool> for Share {
    fn add_assign(&mut self, is_hit: bool) {
        *self = Self(self.0 + usize::from(is_hit), self.1 + 1);
    }
}

#[derive(Debug, Default)]
pub struct Score {
    pub scenarios: usize,
    pub faults_found: Share,
    pub link_findings_true: Share,
    pub reboots_told: Share,
    pub roots_named: Share,
    pub steady_roots_named: Share,
    /// Among the first findings or ports, as many as there are roots.
    pub roots_named_first: Share,
    pub roots_by_wait: Share,
    pub causes_right: Share,
    pub congestion_findings_true: Share,
    pub healthy_without_finding: Share,
    /// A line for each miss.
    pub misses: Vec<String>,
}

fn check(script: &Script<'_>) -> (Snapshot, Assessment, Vec<(Bottleneck, f64)>) {
    let sim: Arc<Sim> = Arc::new(script.simulate());
    let start = sim.now();
    let driver =
        Driver::new(Port::new(Arc::clone(&sim), Config::default()), Arc::default()).unwrap();
    let mut monitor =
        Monitor::start(driver, Options { interval: WATCH, ..Options::default() }).unwrap();
    sim.inject(&Scenario::parse(&script.events).unwrap()).unwrap();
    let mut snapshot = monitor.watch_once().unwrap();
    let with_share = |found: Bottleneck| {
        let share = found.lasted.div_duration_f64(sim.now() - start);
        (found, share)
    };
    let truth = sim.bottlenecks().into_iter().map(with_share).collect();
    // The real fabrics lack cables, which is not what this part scores.
    let policy = Policy { checks: Some(vec![Check::Counters]), ..Policy::default() };
    let report = monitor.follow_up(&mut snapshot, &policy);
    (snapshot, report.unwrap(), truth)
}

impl Score {
    /// Scores one seed: the fabric healthy, and then with its faults.
    pub fn add(&mut self, topology: &Topology, seed: u64) {
        let healthy = Script::healthy(topology, seed);
        let findings = check(&healthy).1.findings;
        self.healthy_without_finding += findings.is_empty();
        self.misses.extend(
            findings.iter().map(|finding| format!("{seed}: healthy, yet: {}", finding.summary)),
        );

        let script = healthy.with_faults();
        let (snapshot, mut report, truth) = check(&script);
        // Findings are put in terms of the simulator's ports, which the truth is in.
        let seen = &*snapshot.topology;
        let real = |port: PortId| {
            let node = topology.nodes().find(|(_, node)| node.guid == seen.node_of(port).guid);
            node.and_then(|(_, node)| node.port(seen.port(port).number)).unwrap()
        };
        for port in report.findings.iter_mut().flat_map(|finding| &mut finding.ports) {
            *port = real(*port);
        }
        let mut by_wait: Vec<PortId> = seen.sorted_linked_ports();
        by_wait.sort_by_cached_key(|port| {
            std::cmp::Reverse(snapshot.sample(*port).rise(Counter::XmitWait))
        });
        let by_wait: Vec<PortId> = by_wait.into_iter().take(truth.len()).map(real).collect();

        self.scenarios += 1;
        self.links(topology, &script, &report.findings, seed);
        self.congestion(topology, &truth, &report.findings, &by_wait, seed);
    }

    fn links(&mut self, topology: &Topology, script: &Script<'_>, findings: &[Finding], seed: u64) {
        let tells = |finding: &Finding, Planted { port, kind }: &Planted| {
            let is_there = match kind {
                FindingKind::BadCable => finding.ports.first() == Some(port),
                _ => finding
                    .ports
                    .iter()
                    .any(|end| end == port || topology.port(*end).peer == Some(*port)),
            };
            is_there && finding.kind == *kind
        };
        for planted in &script.planted {
            let is_found = findings.iter().any(|finding| tells(finding, planted));
            self.faults_found += is_found;
            if !is_found {
                self.misses.push({
                    format!(
                        "{seed}: missed {} at {}",
                        planted.kind.name(),
                        topology.port_label(planted.port)
                    )
                });
            }
        }
        let is_reboot = |finding: &Finding| {
            let is_its = |port: &PortId| script.rebooted.contains(&topology.port(*port).node);
            finding.kind == FindingKind::NodeRebooted && finding.ports.first().is_some_and(is_its)
        };
        // Whatever is neither congestion nor the planted reboot counts as a finding about a link.
        for finding in findings
            .iter()
            .filter(|finding| finding.kind != FindingKind::Congestion && !is_reboot(finding))
        {
            let is_true = LINK_KINDS.contains(&finding.kind)
                && script.planted.iter().any(|planted| tells(finding, planted));
            self.link_findings_true += is_true;
            if !is_true {
                self.misses.push({
                    format!("{seed}: false {}: {}", finding.kind.name(), finding.summary)
                });
            }
        }
        if !script.rebooted.is_empty() {
            let is_told = findings.iter().filter(|finding| is_reboot(finding)).count() == 1;
            self.reboots_told += is_told;
            if !is_told {
                self.misses.push(format!("{seed}: the reboot is not one finding"));
            }
        }
    }

    fn congestion(
        &mut self,
        topology: &Topology,
        truth: &[(Bottleneck, f64)],
        findings: &[Finding],
        by_wait: &[PortId],
        seed: u64,
    ) {
        let findings: Vec<&Finding> =
            findings.iter().filter(|finding| finding.kind == FindingKind::Congestion).collect();
        // A finding lists links, each with its sending port first.
        let names = |finding: &Finding, root: &Bottleneck| {
            finding.ports.iter().step_by(2).any(|port| *port == root.port)
        };
        let lasting: Vec<_> = truth.iter().filter(|(_, share)| *share >= LASTING).collect();
        for (root, share) in &lasting {
            let place = findings.iter().position(|finding| names(finding, root));
            self.roots_named += place.is_some();
            if *share >= STEADY {
                self.steady_roots_named += place.is_some();
            }
            self.roots_named_first += place.is_some_and(|place| place < lasting.len());
            let is_on_link =
                |port: &PortId| *port == root.port || topology.port(*port).peer == Some(root.port);
            self.roots_by_wait += by_wait.iter().take(lasting.len()).any(is_on_link);
            let about = format!(
                "{} at {} ({} victims, {share:.2} of the time)",
                root.cause,
                topology.port_label(root.port),
                root.victims
            );
            match place.map(|place| serde_json::json!(findings[place].evidence)["cause"].take()) {
                Some(cause) => {
                    self.causes_right += cause == root.cause;
                    if cause != root.cause {
                        self.misses.push(format!("{seed}: {cause} for {about}"));
                    }
                }
                None => self.misses.push(format!("{seed}: missed {about}")),
            }
        }
        for finding in findings {
            let is_true = truth.iter().any(|(root, _)| names(finding, root));
            self.congestion_findings_true += is_true;
            if !is_true {
                self.misses.push(format!("{seed}: false congestion: {}", finding.summary));
            }
        }
    }
}
