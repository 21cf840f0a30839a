//! The audit of routes, against a plain walk of every pair.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fabwatch_health::{Policy, assess};
use fabwatch_model::{
    Check, FindingKind, Guid, Lid, LinkState, NodeKind, Observation, PortId, Routes, Snapshot,
    Topology,
};

use crate::bench::{Bench, seeds};

const PORTS: u8 = 8;

/// Switches joined at random, with hosts on some.
fn fabric(random: &mut fastrand::Rng) -> Topology {
    let (mut topology, mut free) = (Topology::default(), Vec::<Vec<PortId>>::new());
    let add = |topology: &mut Topology, kind, ports| {
        let index = topology.node_slots() as u64;
        let id = topology.add_node(Guid(0x1000 + 16 * index), kind, ports).unwrap();
        topology.node_mut(id).description = Some(format!("n{index} mlx5_0"));
        Vec::from_iter(topology.node(id).external_ports())
    };
    let first_host = add(&mut topology, NodeKind::Host, 1)[0];
    for _ in 0..random.usize(2..8) {
        let mut ports = add(&mut topology, NodeKind::Switch, PORTS);
        let earlier =
            if free.is_empty() { Some(first_host) } else { free.last_mut().unwrap().pop() };
        topology.connect(earlier.unwrap(), ports.pop().unwrap());
        for _ in 0..random.usize(..3) {
            let host = add(&mut topology, NodeKind::Host, 1)[0];
            topology.connect(host, ports.pop().unwrap());
        }
        free.push(ports);
    }
    for _ in 0..random.usize(..6) {
        let (a, b) = (random.usize(..free.len()), random.usize(..free.len()));
        if a != b
            && let (Some(a), Some(b)) = (free[a].pop(), free[b].pop())
        {
            topology.connect(a, b);
        }
    }
    topology
}

/// The sending ports on the way, if it arrives.
fn walk(
    topology: &Topology,
    routes: &Routes,
    from: PortId,
    (to, lid): (PortId, Lid),
) -> Option<Vec<PortId>> {
    let mut hops = vec![from];
    while hops.len() < 20 {
        let exit = topology.port(*hops.last()?);
        let entry = exit.peer.filter(|_| exit.state == Some(LinkState::Active))?;
        if !topology.node_of(entry).is_switch() {
            return (entry == to).then_some(hops);
        }
        let (_, number) =
            routes.table(topology.port(entry).node)?.entries().find(|(it, _)| *it == lid)?;
        hops.push(topology.node_of(entry).port(number)?);
    }
    None
}

/// Takes away the ports that wait for none, until none is left or a loop is.
fn has_loop(mut waits_for: BTreeMap<PortId, BTreeSet<PortId>>) -> bool {
    loop {
        let waiting = BTreeSet::from_iter(waits_for.keys().copied());
        waits_for.retain(|_, next| !next.is_disjoint(&waiting));
        if waits_for.len() == waiting.len() {
            return !waiting.is_empty();
        }
    }
}

#[test]
fn random_damage_breaks_as_many_routes_as_a_plain_walk_finds() {
    let policy = || Policy { checks: Some(vec![Check::Routes]), ..Policy::default() };
    let (mut with_breaks, mut with_loops) = (0, 0);
    for seed in seeds(400) {
        let mut random = fastrand::Rng::with_seed(seed);
        let faults = ["kind = 'shortest_routes'"];
        let bench = Bench::new(fabric(&mut random), "", &faults[..random.usize(..2)]);
        let (sound, _) = bench.monitor().assess_once(&policy()).unwrap();
        let (mut topology, mut inspection) =
            ((*sound.topology).clone(), (*sound.inspection).clone());
        let (switches, hosts): (Vec<PortId>, Vec<PortId>) =
            topology.agents().partition(|it| topology.node_of(*it).is_switch());

        // Each host gets two LIDs or one, which begin with the routes that it had.
        let (lmc, mut routes) = (random.u8(..2), Routes::default());
        routes.is_whole = true;
        for (index, host) in (1..).zip(&hosts) {
            let (old, port) = (topology.lid_of(*host).unwrap(), topology.port_mut(*host));
            (port.lid, port.lmc) = (Some(Lid(64 + 2 * index)), lmc);
            for switch in switches.iter().map(|it| topology.port(*it).node) {
                let (_, exit) = inspection
                    .routes
                    .table(switch)
                    .unwrap()
                    .entries()
                    .find(|(it, _)| *it == old)
                    .unwrap();
                for lid in topology.lids_of(*host) {
                    let damage = [255, random.u8(1..=PORTS), random.u8(1..=PORTS)]
                        .get(random.usize(..40))
                        .copied();
                    routes.table_mut(switch).set_exit(lid, damage.unwrap_or(exit));
                }
            }
        }

        let (mut broken, mut waits_for) = (0, BTreeMap::<_, BTreeSet<_>>::new());
        for (from, to) in hosts
            .iter()
            .flat_map(|from| hosts.iter().map(move |to| (*from, *to)))
            .filter(|(a, b)| a != b)
        {
            for lid in topology.lids_of(to) {
                match walk(&topology, &routes, from, (to, lid)) {
                    Some(hops) => hops
                        .windows(2)
                        .for_each(|pair| _ = waits_for.entry(pair[0]).or_default().insert(pair[1])),
                    None => broken += 1,
                }
            }
        }
        inspection.routes = Arc::new(routes);
        let damaged =
            Snapshot { topology: topology.into(), inspection: inspection.into(), ..sound };
        let findings = assess(&damaged, &policy()).findings;
        let counted = findings.iter().map(|finding| match &finding.evidence.observed {
            Observation::Unroutable(evidence) => evidence.routes,
            _ => 0,
        });
        let is_looped = findings.iter().any(|it| it.kind == FindingKind::CreditLoop);
        assert_eq!(
            (counted.sum::<usize>(), is_looped),
            (broken, has_loop(waits_for)),
            "seed {seed}: {findings:#?}"
        );
        with_breaks += usize::from(broken > 0);
        with_loops += usize::from(is_looped);
    }
    assert!(with_breaks > 100 && with_loops > 3, "{with_breaks} {with_loops}");
}
