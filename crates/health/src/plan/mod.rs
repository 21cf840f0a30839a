//! A fabric's cables against those of a plan.

mod adapters;
mod contradiction;
mod identify;
mod targets;
mod unmatched;
mod wording;

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Assessment, CellFault, Finding, FindingKind, ListedCable, NodeId, NodeKind, Plan, PlanTally,
    PlannedDevices, PortId, Snapshot, Technology, Topology,
};
use rustc_hash::{FxHashMap, FxHashSet};

use self::identify::Identities;
use self::targets::{Target, Targets};
use self::wording::Move;

#[derive(Debug, thiserror::Error)]
#[error("this is the plan of an {} fabric, and the fabric is {}; check both names", .0.title(), .1.title())]
pub struct WrongTechnology(Technology, Technology);

pub fn expect_technology(plan: &Plan, topology: &Topology) -> Result<(), WrongTechnology> {
    let other = plan.technology.filter(|planned| *planned != topology.technology);
    other.map_or(Ok(()), |planned| Err(WrongTechnology(planned, topology.technology)))
}

/// What is wrong with a plan by itself.
pub fn plan_contradiction(plan: &Plan) -> Option<Finding> {
    let devices = plan.devices();
    let nowhere = vec![[Target::default(), Target::default()]; devices.cables.len()];
    contradiction::find(&devices.cables, &nowhere).0
}

/// The links of a fabric that a plan speaks of.
#[derive(Debug, Default)]
pub struct PlannedLinks {
    /// An end of each link whose rate the plan states.
    pub with_rates: Vec<PortId>,
    /// By port: its link is in the plan, or the plan says where to move it.
    pub is_covered: Vec<bool>,
}

/// Adds to `assessment` each cable that is missing, misplaced, unplanned or slower than planned.
pub fn check_plan(plan: &Plan, snapshot: &Snapshot, assessment: &mut Assessment) -> PlannedLinks {
    let topology = &*snapshot.topology;

    let devices = plan.devices();
    let identities = Identities::new(&devices, topology);
    let mut targets = Targets::new(topology, &devices, &identities.nodes);
    let of_cable = |cable: &ListedCable<'_>| {
        [0, 1].map(|end| targets.of(cable, end, &identities.nodes[cable.ends[end].0]))
    };
    let mut targets: Vec<[Target; 2]> = devices.cables.iter().map(of_cable).collect();
    let unnamed_adapters = identities.place_unnamed_adapters(&devices, topology, &mut targets);
    let (contradiction, is_contested) = contradiction::find(&devices.cables, &targets);
    let mut comparison = Comparison {
        topology,
        devices: &devices,
        identities: &identities,
        targets: &targets,
        found: vec![None; targets.len()],
        is_settled: is_contested,
        is_explained: vec![false; topology.port_slots()],
    };
    comparison.find_right_cables();
    let is_degraded: FxHashSet<PortId> = assessment
        .findings
        .iter()
        .filter(|finding| finding.kind == FindingKind::LinkDegraded)
        .flat_map(|finding| finding.ports.iter().copied())
        .collect();
    assessment.findings.extend(contradiction);
    assessment.findings.extend(unmatched::find(&devices.cables, &targets, &comparison.found));
    assessment
        .findings
        .extend(comparison.slow_links().filter(|slow| !is_degraded.contains(&slow.ports[0])));
    assessment.findings.extend(comparison.misplaced());
    assessment.findings.extend(comparison.missing());
    let (unexpected, links_outside) = comparison.unexpected();
    assessment.findings.extend(unexpected);

    let tally = PlanTally {
        switches: devices.count(NodeKind::Switch),
        hosts: devices.count(NodeKind::Host),
        routers: devices.count(NodeKind::Router),
        cables: devices.cables.len(),
        cables_in_place: (0..targets.len()).filter(|cable| comparison.is_in_place(*cable)).count(),
        links_outside,
    };
    assessment.notes.push(note(&tally, identities.by_place + unnamed_adapters));
    assessment.plan = Some(tally);
    assessment.settle();
    let cables = comparison.found.iter().zip(&devices.cables);
    let rated = cables.filter(|(_, cable)| cable.planned.rate != Default::default());
    let with_rates = rated.filter_map(|(link, _)| Some((*link)?[0])).collect();
    PlannedLinks { with_rates, is_covered: comparison.is_explained }
}

struct Comparison<'a> {
    topology: &'a Topology,
    devices: &'a PlannedDevices<'a>,
    identities: &'a Identities,
    /// This and the next two are by cable of `devices`.
    targets: &'a [[Target; 2]],
    /// The link that is the cable, or that joins its devices if a cell of it has a fault.
    found: Vec<Option<[PortId; 2]>>,
    /// Nothing more is to be said of it.
    is_settled: Vec<bool>,
    /// By port: its link is planned, or has a finding.
    is_explained: Vec<bool>,
}

impl<'a> Comparison<'a> {
    /// The links from `target` that are not yet accounted for.
    fn free_links(&self, target: &Target) -> impl Iterator<Item = [PortId; 2]> {
        let free = target.ports.iter().filter(|port| !self.is_explained[port.index()]);
        free.filter_map(|port| Some([*port, self.topology.port(*port).peer?]))
    }

    fn explain(&mut self, cable: usize, link: [PortId; 2]) {
        self.is_settled[cable] = true;
        for port in link {
            self.is_explained[port.index()] = true;
        }
    }

    fn has_fault(&self, cable: usize) -> bool {
        self.targets[cable].iter().any(|end| end.fault.is_some())
    }

    fn is_in_place(&self, cable: usize) -> bool {
        self.found[cable].is_some()
            && !self.has_fault(cable)
            && self.devices.cables[cable].planned.unread_rate.is_none()
    }

    fn find_right_cables(&mut self) {
        // A cable that could be one of many links takes what the exact ones leave.
        let mut order: Vec<usize> = (0..self.targets.len()).collect();
        order.sort_by_key(|cable| {
            let choices: usize = self.targets[*cable].iter().map(|end| end.ports.len()).sum();
            (self.has_fault(*cable), choices)
        });
        let named: FxHashSet<PortId> =
            self.targets.iter().flatten().filter_map(Target::exact).collect();
        for cable in order {
            let mut ends = self.targets[cable].each_ref();
            ends.sort_by_key(|end| end.ports.len());
            // An adapter that another row names is not this one misspelled, but is misplaced.
            let is_another = |end: &Target, port: &PortId| {
                end.is_absent() && named.contains(port) && !self.topology.node_of(*port).is_switch()
            };
            let link = self.free_links(ends[0]).find(|[near, far]| {
                ends[1].has(*far) && !is_another(ends[0], near) && !is_another(ends[1], far)
            });
            if let Some(link) = link {
                self.found[cable] = Some(link);
                self.explain(cable, link);
            }
        }
        // Where the plan is in doubt, or the far end does not say who it is, no cable is wrong.
        for (cable, ends) in self.targets.iter().enumerate() {
            let exact = || ends.iter().filter_map(Target::exact);
            if self.found[cable].is_none() && (self.is_settled[cable] || self.lacks_an_end(cable)) {
                self.is_settled[cable] = true;
                for port in exact() {
                    if let Some(peer) = self.topology.port(port).peer {
                        self.explain(cable, [port, peer]);
                    }
                }
            }
            self.is_settled[cable] |= exact().any(|port| self.topology.port(port).far_end_silent);
        }
    }

    /// Whether the plan does not say to which one device of the fabric the cable leads.
    fn lacks_an_end(&self, cable: usize) -> bool {
        let written = &self.devices.cables[cable].planned.ends;
        written.iter().zip(&self.targets[cable]).any(|(end, target)| {
            !end.names_device()
                || (target.ports.is_empty()
                    && matches!(
                        target.fault,
                        Some(CellFault::PatchPanel | CellFault::SeveralPorts)
                    ))
        })
    }

    fn slow_links(&self) -> impl Iterator<Item = Finding> {
        self.found.iter().zip(&self.devices.cables).filter_map(|(link, cable)| {
            let link = (*link)?;
            let rate = self.topology.link_rate(link[0])?;
            (!cable.planned.rate.is_met_by(rate))
                .then(|| wording::slow(self.topology, cable.planned, link, rate))
        })
    }

    /// Each link that has one end right is a cable to move. The likeliest slips are taken first:
    /// the wrong port of the right switch, and then the far end of a host's cable.
    fn misplaced(&mut self) -> Vec<Finding> {
        let mut moves = Vec::new();
        for likelihood in 0..3 {
            for cable in 0..self.targets.len() {
                if self.is_settled[cable] {
                    continue;
                }
                let step = (0..2).find_map(|stays| self.possible_move(cable, stays, likelihood));
                if let Some(step) = step {
                    self.explain(cable, [step.stays, step.from]);
                    moves.push(step);
                }
            }
        }
        wording::moves(self.topology, &moves)
    }

    fn possible_move(&self, cable: usize, stays: usize, likelihood: u8) -> Option<Move<'a>> {
        let (listed, ends) = (&self.devices.cables[cable], &self.targets[cable]);
        let wanted_nodes = &self.identities.nodes[listed.ends[1 - stays].0];
        let is_host = |port: PortId| !self.topology.node_of(port).is_switch();
        let fits = |[near, far]: &[PortId; 2]| match likelihood {
            // Among the many ports of a switch, any link at all would be taken.
            _ if ends[stays].exact().is_none() && !is_host(*near) => false,
            // Which of the host's cables is meant is known only if it leads to the right switch.
            _ if ends[stays].is_absent() || (ends[stays].fault.is_some() && likelihood > 0) => {
                false
            }
            0 => {
                !is_host(*far) && wanted_nodes.binary_search(&self.topology.port(*far).node).is_ok()
            }
            1 => is_host(*near),
            _ => true,
        };
        let [stays_at, from] = self.free_links(&ends[stays]).find(fits)?;
        Some(Move {
            planned: listed.planned,
            stays: stays_at,
            from,
            to: ends[1 - stays].exact(),
            to_written: &listed.planned.ends[1 - stays],
            is_to_found: !ends[1 - stays].is_absent(),
        })
    }

    /// A device that is not there at all is one finding, however many cables it has.
    fn missing(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut by_absent: FxHashMap<usize, Vec<(&ListedCable<'_>, Option<PortId>)>> =
            FxHashMap::default();
        let mut unanchored = Vec::new();
        for (cable, listed) in self.devices.cables.iter().enumerate() {
            let ends = &self.targets[cable];
            match listed
                .ends
                .each_ref()
                .map(|(device, _)| self.identities.nodes[*device].is_empty())
            {
                _ if self.is_settled[cable] => {}
                [false, false] => {
                    let hosts = self.hosts_at([listed]);
                    findings.push(wording::missing_cable(
                        self.topology,
                        listed.planned,
                        ends,
                        hosts,
                    ))
                }
                [true, true] => unanchored.push(listed),
                [_, absent] => {
                    let (absent, present) = (usize::from(absent), usize::from(!absent));
                    by_absent
                        .entry(listed.ends[absent].0)
                        .or_default()
                        .push((listed, ends[present].exact()));
                }
            }
        }
        let of_device = |(device, cables): (&usize, &Vec<(&ListedCable<'_>, _)>)| {
            let hosts = self.hosts_at(cables.iter().map(|(cable, _)| *cable));
            wording::missing_device(
                self.topology,
                self.devices.devices[*device].0,
                *device,
                cables,
                hosts,
            )
        };
        findings.extend(by_absent.iter().map(of_device));
        let is_all = self.identities.nodes.iter().all(Vec::is_empty);
        findings.extend(wording::missing_part(self.devices, &unanchored, is_all));
        findings
    }

    /// The hosts at the ends of `cables`, by the fabric's names for those that it has.
    fn hosts_at<'c>(&self, cables: impl IntoIterator<Item = &'c ListedCable<'c>>) -> Vec<String> {
        let mut hosts = Vec::new();
        for (device, _) in cables.into_iter().flat_map(|cable| &cable.ends) {
            let (written, kind) = self.devices.devices[*device];
            match self.identities.nodes[*device].first() {
                Some(node) => {
                    hosts.extend(self.topology.node(*node).host_name().map(str::to_owned))
                }
                None if kind == NodeKind::Host => {
                    hosts.extend(
                        written.device_label().split_whitespace().next().map(str::to_owned),
                    );
                }
                None => {}
            }
        }
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }

    /// Also counts the links that the plan is not about: it may cover some switches only, or only
    /// their cables to hosts or to each other.
    fn unexpected(&self) -> (Vec<Finding>, usize) {
        let topology = self.topology;
        let is_switch = |device: usize| {
            let found = self.identities.nodes[device].first().map(|node| topology.node(*node).kind);
            found.unwrap_or(self.devices.devices[device].1) == NodeKind::Switch
        };
        let mut covers = [false; 2];
        for (cable, listed) in self.devices.cables.iter().enumerate() {
            if !self.lacks_an_end(cable) {
                covers[usize::from(listed.ends.iter().all(|(device, _)| is_switch(*device)))] =
                    true;
            }
        }
        let (mut findings, mut outside) = (Vec::new(), 0);
        for (a, b) in topology.sorted_links() {
            let nodes = [a, b].map(|port| topology.port(port).node);
            let is_trunk = nodes.iter().all(|node| topology.node(*node).is_switch());
            if self.is_explained[a.index()]
                || is_internal(topology, nodes)
                || (is_trunk && self.identities.are_one_device(nodes))
            {
                continue;
            }
            if covers[usize::from(is_trunk)]
                && nodes.iter().any(|node| self.identities.is_claimed(*node))
            {
                findings.push(wording::unexpected(topology, [a, b]));
            } else {
                outside += 1;
            }
        }
        (findings, outside)
    }
}

fn note(tally: &PlanTally, known_by_place: usize) -> String {
    let mut note = format!(
        "In place: {} of the plan's {}.",
        grouped(tally.cables_in_place as u64),
        counted(tally.cables, "cable")
    );
    for (count, noun, remark) in [
        (known_by_place, "node", "Known by place alone, not by name or GUID"),
        (tally.links_outside, "link", "Outside the plan"),
    ] {
        if count > 0 {
            note += &format!(" {remark}: {}.", counted(count, noun));
        }
    }
    note
}

/// Whether a link between these is no cable: it joins two chips of a chassis, or a switch to its
/// own processor.
fn is_internal(topology: &Topology, nodes: [NodeId; 2]) -> bool {
    let [a, b] = nodes.map(|node| topology.node(node));
    let chassis = identify::chassis(a);
    let is_one_chassis = (a.system_guid.0 != 0 && a.system_guid == b.system_guid)
        || (chassis.is_some() && chassis == identify::chassis(b));
    (is_one_chassis && nodes[0] != nodes[1] && a.is_switch() && b.is_switch())
        || a.is_aggregation_node()
        || b.is_aggregation_node()
}
