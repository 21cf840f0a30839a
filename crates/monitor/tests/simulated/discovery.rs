use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use fabwatch_mad::{Config, MKey};
use fabwatch_model::{Guid, LinkRate, Node, NodeId, NodeKind, PortId, Speed, Topology};
use fabwatch_sim::fat_tree;
use fabwatch_sweep::SweepError;
use fabwatch_sweep::{Explorer, PortDetail};

use crate::bench::*;

fn discover(bench: &Bench, detail: PortDetail) -> Explorer {
    Explorer::discover(&bench.driver(Config::default()), detail, Default::default()).unwrap()
}

/// Switches, routers and two-port hosts, cabled at random: so with parallel and looped-back
/// cables, hosts back to back, and every width and speed. Some may have no way to the local port.
pub fn tangle(seed: u64) -> Topology {
    let (mut random, mut topology, mut free) =
        (fastrand::Rng::with_seed(seed), Topology::default(), Vec::new());
    for index in 0..random.u64(4..40) {
        let (kind, ports) = match index % 4 {
            0 => (NodeKind::Switch, random.u8(6..14)),
            1 if index % 8 == 5 => (NodeKind::Router, 2),
            _ => (NodeKind::Host, random.u8(1..3)),
        };
        let id = topology.add_node(Guid(0x1000 + 16 * index), kind, ports).unwrap();
        let node = topology.node_mut(id);
        node.description = Some(format!("n{index}"));
        node.device_id = 0xC738;
        free.extend(node.external_ports());
    }
    random.shuffle(&mut free);
    for pair in free.chunks_exact(2).take(free.len() * 4 / 10) {
        topology.connect(pair[0], pair[1]);
        let rate = LinkRate {
            width: random.choice(LinkRate::WIDTHS).unwrap(),
            speed: random.choice(Speed::INFINIBAND).unwrap(),
        };
        topology.port_mut(pair[0]).rate = Some(rate);
    }
    // Every third is seen from a switch.
    topology.origin = seed.is_multiple_of(3).then_some(PortId(0));
    topology
}

#[test]
fn any_tangle_is_found_as_it_is() {
    for seed in seeds(300) {
        for detail in [PortDetail::OneEnd, PortDetail::BothEnds] {
            let bench = Bench::new(tangle(seed), "latency = '50us'", &[]);
            assert_true_to(
                &bench,
                discover(&bench, detail).topology(),
                &format!("seed {seed} {detail:?}"),
            );
        }
    }
}

#[test]
fn any_tangle_with_twins_is_found_as_it_is() {
    for seed in seeds(200) {
        let mut topology = tangle(seed);
        // Switch n0 or host n2 gets a twin, unless their sizes differ, which is the easy case.
        let original = NodeId(if seed.is_multiple_of(2) { 0 } else { 2 });
        let alike = |(id, node): &(NodeId, &Node)| {
            *id != original
                && (node.kind, node.port_count)
                    == (topology.node(original).kind, topology.node(original).port_count)
                && (node.is_switch() || node.port_count == 1)
        };
        let Some(twin) = topology.nodes().find(alike).map(|(id, _)| id) else { continue };
        topology.node_mut(twin).guid = topology.node(original).guid;
        let bench = Bench::new(topology, "latency = '50us'", &[]);
        assert_true_to(
            &bench,
            discover(&bench, PortDetail::OneEnd).topology(),
            &format!("seed {seed}"),
        );
    }
}

/// Sparse fabrics of switches of one size, where a twin often enters by ports that lead elsewhere.
#[test]
fn any_number_of_twin_switches_is_found_also_from_an_outline() {
    for seed in seeds(300) {
        let (mut random, mut topology, mut free) =
            (fastrand::Rng::with_seed(seed), Topology::default(), Vec::new());
        let switches = random.u64(3..12);
        for index in 0..switches + random.u64(..20) {
            let (kind, ports) =
                if index < switches { (NodeKind::Switch, 8) } else { (NodeKind::Host, 1) };
            let original =
                if index < switches && random.u8(..4) == 0 { random.u64(..=index) } else { index };
            let id = topology.add_node(Guid(0x1000 + 16 * original), kind, ports).unwrap();
            topology.node_mut(id).description = Some(format!("n{index}"));
            free.extend(topology.node(id).external_ports());
        }
        random.shuffle(&mut free);
        for pair in free.chunks_exact(2).take(random.usize(free.len() / 5..=free.len() / 2)) {
            topology.connect(pair[0], pair[1]);
        }
        topology.origin = Some(PortId(0));
        let bench = Bench::new(topology, "latency = '50us'", &[]);
        // Links between two pairs of twins can be told apart by nothing but their LIDs.
        let nodes = |topology: &Topology| {
            BTreeSet::from_iter(
                links(topology).iter().map(|link| link.split(' ').next().map(str::to_owned)),
            )
        };
        let monitor = bench.monitor_with(|options| options.watches_at_once = true);
        for found in [discover(&bench, PortDetail::BothEnds).topology(), monitor.topology()] {
            assert_eq!(nodes(found), nodes(&bench.sim.topology()), "seed {seed}");
        }
    }
}

#[test]
fn lost_repeated_late_and_false_replies_change_nothing() {
    let faults = ["loss", "duplicate", "reorder", "truncate", "wrong_reply", "busy"]
        .map(|kind| format!("kind = '{kind}', probability = 0.03"));
    for seed in 0..10 {
        let bench = Bench::new(
            fat_tree(100).unwrap(),
            &format!("seed = {seed}"),
            &faults.each_ref().map(String::as_str),
        );
        assert_true_to(
            &bench,
            discover(&bench, PortDetail::OneEnd).topology(),
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn nodes_with_one_guid_are_kept_apart() {
    for twins in [
        &[("cn00005", "cn00006")][..],
        &[("cn00050", "cn00001")],
        &[("cn00020", "cn00002"), ("cn00040", "cn00002"), ("cn00060", "cn00002")],
        &[("leaf002", "leaf003")],
        &[("leaf004", "leaf001")],
        &[("spine002", "spine001")],
        &[("spine001", "leaf001")],
        &[("leaf002", "leaf003"), ("leaf004", "leaf003"), ("spine001", "spine002")],
    ] {
        for detail in [PortDetail::OneEnd, PortDetail::BothEnds] {
            let faults: Vec<String> = twins
                .iter()
                .map(|(on, of)| format!("kind = 'duplicate_guid', on = '{on}', of = '{of}'"))
                .collect();
            let bench = Bench::fat_tree(72, &faults.iter().map(String::as_str).collect::<Vec<_>>());
            let explorer = discover(&bench, detail);
            assert_true_to(&bench, explorer.topology(), &format!("{twins:?} {detail:?}"));
            assert_eq!(explorer.topology().nodes().count(), 78, "{twins:?} {detail:?}");
        }
    }
}

#[test]
fn a_twin_that_enters_by_a_host_port_of_the_original_is_found() {
    let mut topology = Topology::default();
    let mut add = |name: &str, guid, kind| {
        let id = topology.add_node(Guid(guid), kind, 4).unwrap();
        topology.node_mut(id).description = Some(name.to_owned());
        topology.node(id).clone()
    };
    let [root, original, twin] = [("root", 1), ("original", 2), ("twin", 2)]
        .map(|(name, guid)| add(name, guid, NodeKind::Switch));
    let host = add("host", 16, NodeKind::Host);
    for ((a, a_port), (b, b_port)) in
        [((&root, 1), (&original, 1)), ((&root, 2), (&twin, 2)), ((&original, 2), (&host, 1))]
    {
        topology.connect(a.port(a_port).unwrap(), b.port(b_port).unwrap());
    }
    topology.origin = root.port(0);
    for detail in [PortDetail::OneEnd, PortDetail::BothEnds] {
        let bench = Bench::new(topology.clone(), "latency = '50us'", &[]);
        assert_true_to(&bench, discover(&bench, detail).topology(), "");
    }
}

#[test]
fn silent_nodes_leave_their_links_marked_and_hide_nothing_else() {
    let bench = Bench::fat_tree(
        648,
        &["kind = 'silent', on = 'cn00100'", "kind = 'silent', on = 'spine001'"],
    );
    let explorer = discover(&bench, PortDetail::BothEnds);
    let topology = explorer.topology();
    assert_eq!((topology.count(NodeKind::Host), topology.count(NodeKind::Switch)), (647, 53));
    assert_eq!(topology.silent_links().len(), 1 + 36);
    assert!(topology.port(port(topology, "leaf006:10")).far_end_silent);
    assert_eq!(bench.sim.observed().peak_smps, 4);
}

#[test]
fn a_subnet_without_a_manager_is_found_too() {
    let bench = Bench::fat_tree(36, &["kind = 'no_manager', never_configured = true"]);
    let explorer = discover(&bench, PortDetail::BothEnds);
    assert_eq!(explorer.topology().link_count(), 72);
    assert!(explorer.topology().ports().all(|(_, port)| port.lid.is_none()));
}

#[test]
fn a_route_that_breaks_during_discovery_costs_no_node() {
    for milliseconds in [3, 10, 30, 100, 200] {
        for fault in [
            "kind = 'link_down', on = 'leaf001:19'",
            "kind = 'link_down', on = 'spine001'",
            "kind = 'silent', on = 'spine001'",
        ] {
            let bench = Bench::fat_tree(648, &[&format!("{fault}, at = '{milliseconds}ms'")]);
            let explorer = discover(&bench, PortDetail::BothEnds);
            let topology = explorer.topology();
            let named =
                topology.nodes().filter(|(_, node)| node.description.is_some() && !node.silent);
            assert_eq!(
                named.filter(|(_, node)| node.label() != "spine001").count(),
                701,
                "{fault} at {milliseconds} ms"
            );
            assert!(
                topology.agents().all(|agent| topology.node_of(agent).is_switch()
                    || topology.port(agent).lid.is_some())
            );
            assert!(topology.link_count() >= 1296 - 36, "{fault} at {milliseconds} ms");
        }
    }
}

#[test]
fn a_fabric_that_never_holds_still_does_not_hang_discovery() {
    let bench =
        Bench::fat_tree(72, &["kind = 'flap', on = 'spine001', every = '3ms', for = '1ms'"]);
    assert_eq!(discover(&bench, PortDetail::BothEnds).topology().count(NodeKind::Host), 72);
}

#[test]
fn a_chain_longer_than_a_directed_route_ends_in_a_silent_link() {
    let mut topology = Topology::default();
    let switches: Vec<_> =
        (1..=70).map(|guid| topology.add_node(Guid(guid), NodeKind::Switch, 2).unwrap()).collect();
    for pair in switches.windows(2) {
        topology.connect(
            topology.node(pair[0]).port(2).unwrap(),
            topology.node(pair[1]).port(1).unwrap(),
        )
    }
    let explorer = discover(&Bench::new(topology, "", &[]), PortDetail::BothEnds);
    assert_eq!(
        (explorer.topology().count(NodeKind::Switch), explorer.topology().silent_links().len()),
        (64, 1)
    );
}

#[test]
fn a_protected_subnet_needs_its_key() {
    let bench = Bench::new(fat_tree(4).unwrap(), "m_key = 77", &[]);
    let error = Explorer::discover(
        &bench.driver(Config::default()),
        PortDetail::OneEnd,
        Default::default(),
    )
    .unwrap_err();
    // As on Linux, the send fails: there is no timeout.
    assert!(error.to_string().contains("refused this SMP; if the subnet is protected"), "{error}");
    let mut config = Config::default();
    config.m_key = Some(MKey::new(77));
    assert_true_to(
        &bench,
        Explorer::discover(&bench.driver(config), PortDetail::OneEnd, Default::default())
            .unwrap()
            .topology(),
        "",
    );
}

#[test]
fn an_interrupt_stops_at_once_and_leaves_nothing_in_flight() {
    let bench = Bench::fat_tree(648, &[]);
    let mut monitor = bench.monitor();
    monitor.next_snapshot().unwrap();
    let before = bench.sim.observed();
    bench.stop.store(true, Ordering::Relaxed);
    assert!(matches!(monitor.next_snapshot(), Err(SweepError::Interrupted)));
    drop(monitor);
    let after = bench.sim.observed();
    assert!(
        (1..=5).contains(&(after.smps - before.smps))
            && after.performance_mads == before.performance_mads
    );
    assert_eq!(after.in_agents_hands, 0);
}
