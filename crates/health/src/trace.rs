//! The routes between two nodes, with each hop's load and findings.

use fabwatch_model::text::excerpt;
use fabwatch_model::{
    Assessment, Finding, FindingKind, Hop, PortId, Routes, SelectError, Selector, Snapshot,
    Topology, Trace,
};

/// More than any host has.
const MAX_ADAPTERS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum EndsError {
    #[error(transparent)]
    Select(#[from] SelectError),
    #[error("{0:?} has no link")]
    NoLink(String),
    #[error(
        "{0:?} names {1} ports, and a path has at most {MAX_ADAPTERS} at each end; name one host, adapter or switch"
    )]
    TooMany(String, usize),
    #[error("{0:?} and {1:?} are the same; name two hosts, or two adapters of one")]
    Same(String, String),
}

#[derive(Debug, Default)]
pub struct PathEnds {
    /// There and back.
    pub pairs: Vec<(PortId, PortId)>,
    /// For each rail that only one end has, a sentence.
    pub missing_rails: Vec<String>,
}

/// Pairs the adapters of two hosts by their names, if both have several and some names agree.
fn by_rail(topology: &Topology, ends: [(&str, &[PortId]); 2]) -> Option<PathEnds> {
    let rail = |port: &PortId| Some((topology.node_of(*port).rail()?, topology.port(*port).number));
    let twin = |port: &PortId, among: &[PortId]| {
        among.iter().copied().find(|it| rail(it).is_some() && rail(it) == rail(port))
    };
    let [(_, near), (_, far)] = ends;
    let pairs = Vec::from_iter(near.iter().filter_map(|port| Some((*port, twin(port, far)?))));
    if near.len() < 2 || far.len() < 2 || 2 * pairs.len() < near.len().min(far.len()) {
        return None;
    }
    let mut missing_rails = Vec::new();
    for [(_, own), (other, others)] in [ends, [ends[1], ends[0]]] {
        for port in own.iter().filter(|port| twin(port, others).is_none()) {
            let name = rail(port)?.0;
            missing_rails.push(format!(
                "{} has no link on {name}, so that rail has no path.",
                excerpt(other)
            ));
        }
    }
    Some(PathEnds { pairs, missing_rails })
}

/// Adapters that cannot be paired by rail are paired in the order of their names.
pub fn path_ends(topology: &Topology, [a, b]: [&str; 2]) -> Result<PathEnds, EndsError> {
    let selector = Selector::new(topology);
    let agents = |target: &str| {
        let mut agents: Vec<PortId> =
            selector.select(target)?.into_iter().map(|port| topology.agent_of(port)).collect();
        agents.sort_by_key(|agent| {
            let name = topology.node_of(*agent).name().unwrap_or_default();
            (name.len(), name, *agent)
        });
        agents.dedup();
        agents.retain(|agent| topology.ports_of_agent(*agent).next().is_some());
        match agents.len() {
            0 => Err(EndsError::NoLink(excerpt(target))),
            1..=MAX_ADAPTERS => Ok(agents),
            count => Err(EndsError::TooMany(excerpt(target), count)),
        }
    };
    let (near, far) = (agents(a)?, agents(b)?);
    let mut ends = by_rail(topology, [(a, &near), (b, &far)]).unwrap_or_else(|| {
        let pairs = near.iter().copied().cycle().zip(far.iter().copied().cycle());
        PathEnds {
            pairs: pairs.take(near.len().max(far.len())).collect(),
            missing_rails: Vec::new(),
        }
    });
    ends.pairs = ends
        .pairs
        .into_iter()
        .filter(|(a, b)| a != b)
        .flat_map(|(a, b)| [(a, b), (b, a)])
        .collect();
    if ends.pairs.is_empty() { Err(EndsError::Same(excerpt(a), excerpt(b))) } else { Ok(ends) }
}

/// Also leaves in `assessment` only the findings that concern some hop.
pub(crate) fn trace(
    snapshot: &Snapshot,
    routes: &Routes,
    ends: &[(PortId, PortId)],
    assessment: &mut Assessment,
) -> Vec<Trace> {
    let topology = &*snapshot.topology;
    let is_at = |finding: &Finding, port: PortId| match finding.kind {
        FindingKind::Congestion => {
            finding.ports.chunks_exact(2).enumerate().any(|(index, link)| {
                // The destination's own link is named for its sake, and is no root unless it comes first.
                link[0] == port && (index == 0 || topology.node_of(link[1]).is_switch())
            })
        }
        // The trace itself says how it ends.
        FindingKind::RouteBroken => false,
        FindingKind::Discards => finding.ports.first() == Some(&port),
        _ => {
            let mut ends = [port].into_iter().chain(topology.port(port).peer);
            ends.any(|end| {
                finding.ports.contains(&end) || finding.ports.contains(&topology.agent_of(end))
            })
        }
    };
    let followed: Vec<_> =
        ends.iter().map(|(from, to)| routes.follow(topology, *from, *to)).collect();
    let concerns = |finding: &Finding| {
        followed
            .iter()
            .flat_map(|route| &route.hops)
            .any(|port| is_at(finding, *port) || finding.victims.contains(port))
    };
    assessment.findings.retain(concerns);
    assessment.silenced.retain(|silenced| concerns(&silenced.finding));
    assessment.settle();

    let those = |is_wanted: &dyn Fn(&Finding) -> bool| -> Vec<usize> {
        (0..assessment.findings.len())
            .filter(|index| is_wanted(&assessment.findings[*index]))
            .collect()
    };
    let hop = |port: PortId| {
        let sample = snapshot.sample(port);
        Hop {
            port,
            used: snapshot.used(port, &sample),
            stalled: snapshot.stalled(port, &sample),
            findings: those(&|finding| is_at(finding, port)),
            held_up_by: those(&|finding| finding.victims.contains(&port)),
        }
    };
    let trace = |route: fabwatch_model::Route| {
        let nodes = route.hops.iter().map(|port| topology.port(*port).node);
        let mut switches = nodes.filter(|node| topology.node(*node).is_switch());
        let is_known = route.is_adaptive
            || switches
                .all(|node| routes.table(node).is_some_and(|table| table.is_adaptive.is_some()));
        Trace {
            from: route.from,
            to: route.to,
            hops: route.hops.iter().copied().map(hop).collect(),
            end: route.end,
            is_adaptive: is_known.then_some(route.is_adaptive),
        }
    };
    followed.into_iter().map(trace).collect()
}
