//! The design of a fabric, inferred from its own regularity, and what departs from it.

mod absences;
mod dead_ports;
mod directors;
mod gaps;
mod moves;
mod racks;
mod switches;
mod tiers;
mod uplinks;
mod usual;
mod wiring;
mod wording;

use std::cell::LazyCell;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use fabwatch_model::text::counted;
use fabwatch_model::{
    Assessment, Check, CheckState, DesignPart, Finding, FindingKind, Guid, Hosts, NodeId,
    Observation, PortId, PortKey, Snapshot, Subject, Topology,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::directors::MissingChip;
use self::gaps::{Gap, ShortPod};
use self::moves::Miscabling;
use self::racks::Racks;
use self::tiers::Tiers;
use self::uplinks::Shortfall;
use self::wiring::Wiring;

/// All that follows from the topology alone.
#[derive(Debug)]
struct Design {
    wiring: Wiring,
    tiers: Tiers,
    /// The index of the pod that a switch is a member of.
    pod_of: FxHashMap<NodeId, usize>,
    shortfalls: Vec<Shortfall>,
    gaps: Vec<Gap>,
    short_pods: Vec<ShortPod>,
    missing_chips: Vec<MissingChip>,
    racks: Racks,
    miscablings: Vec<Miscabling>,
}

impl Design {
    fn infer(topology: &Topology) -> Self {
        let wiring = Wiring::new(topology);
        let tiers = Tiers::new(topology, &wiring);
        let mut racks = racks::compare(topology, &wiring);
        let mut misplaced = std::mem::take(&mut racks.moves);
        let (mut pod_of, mut shortfalls, mut gaps) = (FxHashMap::default(), Vec::new(), Vec::new());
        for (index, pod) in tiers.pods.iter().enumerate() {
            pod_of.extend(pod.members.iter().map(|member| (member.switch, index)));
            let (short, moves) = uplinks::compare(topology, &wiring, pod);
            shortfalls.extend(short);
            misplaced.extend(moves.into_iter().map(|step| vec![step]));
            gaps.extend(gaps::find(topology, &wiring, index, pod));
        }
        let miscablings = moves::pair(topology, misplaced);
        let short_pods = gaps::short_pods(topology, &wiring, &tiers.pods);
        let missing_chips = directors::missing_chips(topology, &wiring, &mut shortfalls);
        Self {
            wiring,
            tiers,
            pod_of,
            shortfalls,
            gaps,
            short_pods,
            missing_chips,
            racks,
            miscablings,
        }
    }

    fn extent(&self) -> (CheckState, String) {
        let ends = self.wiring.switches.iter().map(|id| self.wiring.chip(*id).trunks.len());
        let trunks = ends.sum::<usize>() / 2;
        let pods = self.tiers.pods.iter().filter(|pod| pod.usual_total.is_some());
        let judged: usize = pods.flat_map(|pod| &pod.members).map(|it| it.uplinks.len()).sum();
        let mut reasons = Vec::new();
        if judged == 0 && trunks > 0 {
            reasons.push("no pattern can be inferred for the links between switches".to_owned());
        } else if judged < trunks {
            let links = counted(trunks - judged, "link");
            reasons.push(format!("no pattern can be inferred for {links} between switches"));
        }
        if self.racks.unnamed > 0 {
            let adapters = counted(self.racks.unnamed, "adapter");
            reasons.push(format!("no host's name is known for {adapters}"));
        }
        if self.wiring.has_blind_spot {
            reasons.push("a switch does not answer".to_owned());
        }
        let state = match reasons.is_empty() {
            true => CheckState::Checked,
            false if judged == 0 && trunks > 0 && !self.racks.has_pattern => CheckState::NotChecked,
            false => CheckState::Partly,
        };
        (state, reasons.join(", and "))
    }
}

/// The design of the topology that was last assessed. A watched fabric's seldom changes.
#[derive(Debug, Clone, Default)]
pub struct DesignCache(Arc<Mutex<Option<Inferred>>>);

#[derive(Debug)]
struct Inferred {
    topology: Weak<Topology>,
    design: Arc<Design>,
}

impl DesignCache {
    fn of(&self, topology: &Arc<Topology>) -> Arc<Design> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // While a weak pointer lives, a topology can be changed only at a new address.
        let topology_now = Arc::downgrade(topology);
        last.take_if(|last| !last.topology.ptr_eq(&topology_now));
        let infer = || Inferred { topology: topology_now, design: Design::infer(topology).into() };
        Arc::clone(&last.get_or_insert_with(infer).design)
    }
}

/// Adds to `assessment` what peers lead us to expect and is not there. `is_planned` says by port which
/// links a plan has dealt with, and is empty if there is no plan.
pub(crate) fn check(
    snapshot: &Snapshot,
    cache: &DesignCache,
    is_planned: &[bool],
    assessment: &mut Assessment,
) {
    let topology = &*snapshot.topology;
    if topology.is_partial {
        return assessment.mark(
            Check::Design,
            CheckState::NotChecked,
            "the file lists only some ports",
        );
    }
    let design = cache.of(&snapshot.topology);
    let mut told = Told {
        topology,
        design: &design,
        is_planned,
        ports: FxHashSet::default(),
        hosts: FxHashSet::default(),
        short_of_a_chip: FxHashSet::default(),
    };
    told.ports
        .extend(snapshot.inspection.retired.iter().filter_map(|key| topology.find_port(*key)));
    for finding in &assessment.findings {
        told.add(finding);
    }
    let found = absences::find(snapshot, &design, &told.ports);
    let hosts = LazyCell::new(|| Hosts::new(topology));
    let is_news = |finding: &Finding| {
        !told.covers(finding) && (is_planned.is_empty() || !told.is_as_planned(finding, &hosts))
    };
    assessment.findings.extend(found.findings.into_iter().filter(is_news));
    assessment.advisories.extend(found.advisories.into_iter().filter(is_news));

    let (state, reason) = design.extent();
    match &assessment.plan {
        Some(plan) if plan.links_outside == 0 => {
            assessment.mark(Check::Design, CheckState::Checked, "")
        }
        Some(_) if state != CheckState::Checked => {
            assessment.mark(
                Check::Design,
                CheckState::Partly,
                format!("the plan leaves links out, and {reason}"),
            );
        }
        _ => assessment.mark(Check::Design, state, reason),
    }
}

/// What other rules and a plan have said already.
struct Told<'a> {
    topology: &'a Topology,
    design: &'a Design,
    is_planned: &'a [bool],
    /// Empty ports that have a finding or were retired, and the ports of cables that a plan moves.
    ports: FxHashSet<PortId>,
    /// Those that lack a cable of the plan, or a plane.
    hosts: FxHashSet<String>,
    /// The system GUIDs of multi-plane switches that lack a chip.
    short_of_a_chip: FxHashSet<Guid>,
}

impl Told<'_> {
    fn add(&mut self, finding: &Finding) {
        if let (FindingKind::PlaneDown, Subject::Switch { .. }) = (finding.kind, &finding.subject) {
            self.short_of_a_chip.insert(self.topology.node_of(finding.ports[0]).system_guid);
        }
        for port in &finding.ports {
            if finding.kind == FindingKind::Miscabled || !self.topology.port(*port).is_linked() {
                self.ports.insert(*port);
            }
        }
        if let Observation::MissingCables { hosts, .. } | Observation::LostPlanes { hosts, .. } =
            &finding.evidence.observed
        {
            self.hosts.extend(hosts.iter().map(|name| Hosts::key(name)));
        }
    }

    fn covers(&self, finding: &Finding) -> bool {
        let hosts = finding.hosts(self.topology);
        let has_its_hosts = finding.kind != FindingKind::Miscabled
            && !hosts.is_empty()
            && hosts.iter().all(|name| self.hosts.contains(&Hosts::key(name)));
        let has_its_ports =
            !finding.ports.is_empty() && finding.ports.iter().all(|port| self.ports.contains(port));
        has_its_hosts || has_its_ports || self.is_about_lost_planes(finding)
    }

    /// Each chip beside a lost plane or chip seems to lack links of its own.
    fn is_about_lost_planes(&self, finding: &Finding) -> bool {
        let Observation::Design(evidence) = &finding.evidence.observed else { return false };
        let system = |guid| {
            let agent = self.topology.find_port(PortKey { guid, port: 0 })?;
            Some(self.topology.node_of(agent).system_guid)
        };
        let is_told =
            |guid: &Guid| system(*guid).is_some_and(|it| self.short_of_a_chip.contains(&it));
        !self.short_of_a_chip.is_empty()
            && match evidence.part {
                DesignPart::Leaf | DesignPart::Spine | DesignPart::Host | DesignPart::Link => {
                    evidence.hosts.is_empty()
                }
                _ => !evidence.far_switches.is_empty() && evidence.far_switches.iter().all(is_told),
            }
    }

    /// A plan knows better than peers: whether it has all the links of the host or switch at fault.
    fn is_as_planned(&self, finding: &Finding, hosts: &Hosts<'_>) -> bool {
        let Observation::Design(evidence) = &finding.evidence.observed else { return false };
        let mut links = Vec::from_iter(evidence.hosts.iter().flat_map(|name| hosts.ports(name)));
        let of_subject = finding.subject.key().and_then(|key| self.topology.find_port(key));
        if links.is_empty()
            && let Some(port) = of_subject
        {
            let chip = self.design.wiring.chip(self.topology.port(port).node);
            let like =
                if evidence.part == DesignPart::Host { &chip.adapters } else { &chip.trunks };
            links.extend(like.iter().map(|link| link.port));
        }
        !links.is_empty() && links.iter().all(|port| self.is_planned[port.index()])
    }
}
