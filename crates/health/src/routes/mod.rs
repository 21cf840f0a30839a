//! The audit of the forwarding tables: does every host reach every other, and can nothing deadlock?

mod balance;
mod cycles;
mod graph;
mod loops;
mod walk;
mod wording;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use fabwatch_model::text::{counted, grouped};
use fabwatch_model::{
    Assessment, Check, CheckState, CongestionCause, Finding, FindingKind, Lid, NodeId, Observation,
    PortId, RouteEnd, Routes, Snapshot, Topology,
};

use self::graph::Graph;
pub(crate) use self::graph::is_active;
use self::loops::CreditLoop;
use self::walk::Walks;
use crate::Policy;

/// What should be read before the audit is believed.
#[derive(Debug, Default)]
pub struct RouteDoubts {
    /// Those that are accused, and those that are lacking.
    pub blocks: Vec<(NodeId, u32)>,
    /// Switch ports on whose state an accusation rests: a host that has just gone has no route either.
    pub links: Vec<PortId>,
    /// The switches of a multicast loop.
    pub flooding: Vec<NodeId>,
    /// The ways through a switch, and the paths, whose lanes decide on a credit loop.
    pub turns: Vec<(PortId, PortId)>,
    pub paths: Vec<(PortId, Lid)>,
}

#[derive(Debug, Default)]
struct Audit {
    doubts: Arc<RouteDoubts>,
    findings: Vec<Finding>,
    advisories: Vec<Finding>,
    credit_loop: Option<CreditLoop>,
    skews: Vec<balance::Skew>,
    routes: usize,
    unknown_routes: usize,
    adaptive_switches: usize,
}

/// The last audit, which stands for as long as neither links nor tables change. Copies share it.
#[derive(Debug, Clone, Default)]
pub struct AuditCache(Arc<Mutex<Option<Audited>>>);

#[derive(Debug)]
struct Audited {
    topology: Weak<Topology>,
    routes: Weak<Routes>,
    audit: Arc<Audit>,
}

impl AuditCache {
    fn of(&self, topology: &Arc<Topology>, routes: &Arc<Routes>) -> Arc<Audit> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // While a weak pointer lives, what it points to can be changed only at a new address.
        let now = (Arc::downgrade(topology), Arc::downgrade(routes));
        last.take_if(|last| !(last.topology.ptr_eq(&now.0) && last.routes.ptr_eq(&now.1)));
        let make = || Audited {
            topology: now.0,
            routes: now.1,
            audit: Audit::new(topology, routes).into(),
        };
        Arc::clone(&last.get_or_insert_with(make).audit)
    }
}

impl Audit {
    fn new(topology: &Topology, routes: &Routes) -> Self {
        let graph = Graph::new(topology);
        let mut walks = Walks::new(topology, &graph, routes);
        let is_adaptive = |switch: &&graph::Switch| {
            routes.table(switch.node).is_some_and(|it| it.is_adaptive == Some(true))
        };
        let links_of = |broken: &walk::Break| {
            let exit = if let RouteEnd::NotActive(port) = broken.end { Some(port) } else { None };
            Vec::from_iter(
                broken
                    .destinations
                    .iter()
                    .filter_map(|(_, port)| topology.port(*port).peer)
                    .chain(exit),
            )
        };
        let links =
            BTreeSet::from_iter(walks.breaks.iter().flat_map(links_of)).into_iter().collect();
        let mut audit = Self {
            findings: wording::broken_routes(topology, routes, std::mem::take(&mut walks.breaks)),
            routes: walks.routes,
            unknown_routes: walks.unknown_routes,
            adaptive_switches: graph.switches.iter().filter(is_adaptive).count(),
            ..Self::default()
        };
        let mut doubts = RouteDoubts {
            blocks: std::mem::take(&mut walks.accused),
            links,
            ..RouteDoubts::default()
        };
        if routes.is_whole {
            let switch_of = |port: &PortId| topology.port(*port).node;
            let (credit_loop, questions) = loops::credit_loop(topology, &graph, &walks, routes);
            for switch in credit_loop.iter().flat_map(|it| &it.example).map(switch_of) {
                doubts
                    .blocks
                    .extend(topology.host_blocks().into_iter().map(|block| (switch, block)));
            }
            if let Some(found) = loops::multicast_loop(topology, &graph, routes) {
                doubts.flooding = found.example.iter().map(switch_of).collect();
                audit.findings.push(wording::multicast_loop(topology, found));
            }
            doubts.blocks.extend(&walks.unread);
            (doubts.turns, doubts.paths) = (questions.turns.into_iter().collect(), questions.paths);
            audit.credit_loop = credit_loop;
            audit.skews = balance::skews(&graph, &walks, routes);
            audit.advisories.extend(wording::unbalanced(topology, &audit.skews));
            audit.advisories.extend(wording::detours(topology, &walks));
        }
        Self { doubts: doubts.into(), ..audit }
    }

    fn extent(&self, routes: &Routes) -> (CheckState, String) {
        let reason = if !routes.is_whole {
            "only some routes were followed".to_owned()
        } else if self.unknown_routes > 0 {
            let unknown = grouped(self.unknown_routes as u64);
            format!(
                "{unknown} of {} pass a switch whose table is not known",
                counted(self.routes, "route")
            )
        } else if self.adaptive_switches > 0 {
            format!(
                "adaptive routing is on in {}: the static routes were judged, and the others, their balance and their credit loops are unknown",
                counted(self.adaptive_switches, "switch")
            )
        } else {
            return (CheckState::Checked, String::new());
        };
        let is_blind = self.unknown_routes == self.routes && self.routes > 0;
        (if is_blind { CheckState::NotChecked } else { CheckState::Partly }, reason)
    }
}

pub fn route_doubts(
    topology: &Arc<Topology>,
    routes: &Arc<Routes>,
    policy: &Policy,
) -> Arc<RouteDoubts> {
    if !policy.wants(Check::Routes) || routes.block_count() == 0 {
        return Arc::default();
    }
    Arc::clone(&policy.audit_cache.of(topology, routes).doubts)
}

pub(crate) fn check(snapshot: &Snapshot, policy: &Policy, assessment: &mut Assessment) {
    let (topology, inspection) = (&snapshot.topology, &snapshot.inspection);
    let routes = &inspection.routes;
    if routes.block_count() == 0 || inspection.are_routes_unconfirmed || topology.is_partial {
        let blocks = if routes.is_whole { 0 } else { Routes::block_total(topology) };
        let reason = match inspection.are_routes_unconfirmed {
            _ if inspection.managers.is_some()
                && !policy.reads_tables(blocks)
                && policy.paths.is_empty() =>
            {
                format!(
                    "the tables have {}, so they are read only if --checks names routes",
                    counted(blocks, "block")
                )
            }
            true => "the forwarding tables are being read".to_owned(),
            false => "no forwarding table is known".to_owned(),
        };
        return assessment.mark(Check::Routes, CheckState::NotChecked, reason);
    }
    let audit = policy.audit_cache.of(topology, routes);
    let (state, reason) = audit.extent(routes);
    assessment.mark(Check::Routes, state, reason);
    if !audit.findings.is_empty() {
        assessment.findings.retain(|finding| !is_silenced_by_its_route(topology, routes, finding));
    }
    for finding in &mut assessment.findings {
        if let Observation::Congestion { cause: CongestionCause::CrowdedUplink, .. } =
            finding.evidence.observed
            && let Some(skew) = audit.skews.iter().find(|skew| finding.ports.contains(&skew.port))
        {
            finding.summary += &format!(" {}", wording::skew(topology, skew));
        }
    }
    assessment.findings.extend(audit.findings.iter().cloned());
    assessment.advisories.extend(audit.advisories.iter().cloned());
    if let Some(found) = &audit.credit_loop {
        let has_one_lane = found
            .example
            .iter()
            .all(|port| inspection.configuration.settings(*port).data_lanes == 1);
        let is_certain = (found.is_certain || has_one_lane) && audit.adaptive_switches == 0;
        assessment.findings.push(wording::credit_loop(topology, found, is_certain));
    }
}

/// Counters are asked for by LID, so a node seems silent if the route to it or back is broken.
pub(crate) fn is_silenced_by_its_route(
    topology: &Topology,
    routes: &Routes,
    finding: &Finding,
) -> bool {
    let (Some(origin), Some(port), FindingKind::NodeSilent) =
        (topology.origin, finding.ports.first(), finding.kind)
    else {
        return false;
    };
    let is_broken = |from, to| {
        let end = routes.follow(topology, from, to).end;
        matches!(
            end,
            RouteEnd::NoEntry(_) | RouteEnd::NotActive(_) | RouteEnd::Loop(_) | RouteEnd::Astray(_)
        )
    };
    let is_cut_off = |agent| is_broken(origin, agent) || is_broken(agent, origin);
    match finding.evidence.observed {
        Observation::SilentNode { .. } => {
            !topology.node_of(*port).silent && is_cut_off(topology.agent_of(*port))
        }
        Observation::AllSilent { .. } => {
            2 * topology.agents().filter(|it| is_cut_off(*it)).count() > topology.agents().count()
        }
        _ => false,
    }
}
