//! The page's documents: the map, nodes and jobs.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_formats::Recording;
use fabwatch_mad::{Config, Port};
use fabwatch_model::{Guid, Jobs, NodeKind, Source, Topology};
use fabwatch_monitor::{Monitor, Options};
use fabwatch_sim::{Scenario, Sim, fat_tree};
use fabwatch_sweep::Driver;
use fabwatch_view::{LinkQuery, Map, MapQuery, Refusal, SweepView};

const FAULTS: &str = r#"
clock = "virtual"
fault = [
    { kind = "errors", on = "leaf002:3", counter = "symbol_errors", per_second = 40 },
    { kind = "flow", on = "cn0000[2-5]", to = "cn00040" },
    { kind = "link_down", on = "cn00060", at = "15s" },
]"#;

fn swept(hosts: usize, jobs: Option<&str>) -> SweepView {
    let sim = Sim::new(fat_tree(hosts).unwrap(), &Scenario::parse(FAULTS).unwrap()).unwrap();
    let driver = Driver::new(Port::new(Arc::new(sim), Config::default()), Arc::default()).unwrap();
    let options = Options { interval: Duration::from_secs(10), ..Options::default() };
    let mut monitor = Monitor::start(driver, options).unwrap();
    let snapshot = std::iter::repeat_with(|| monitor.next_snapshot().unwrap()).nth(3).unwrap();
    let jobs = jobs.map(|text| Jobs::new(fabwatch_formats::squeue::parse(text).unwrap()).into());
    SweepView::assessed(
        Source::Host,
        snapshot,
        fabwatch_health::Policy { jobs, ..Default::default() }.into(),
    )
}

fn unswept(topology: Topology) -> SweepView {
    let snapshot = Recording::new(topology).into_snapshot();
    SweepView::new(Source::Host, snapshot, Arc::default(), Arc::default())
}

/// Switches `s0`, `s1` and so on, with so many hosts each.
fn cabled(hosts: &[usize], trunks: impl IntoIterator<Item = (usize, usize)>) -> Map {
    let mut topology = Topology::default();
    let mut add = |kind, name: String, ports| {
        let id = topology.add_node(Guid(topology.node_slots() as u64 + 1), kind, ports).unwrap();
        topology.node_mut(id).description = Some(name);
        topology.node(id).external_ports()
    };
    let mut free =
        Vec::from_iter((0..hosts.len()).map(|n| add(NodeKind::Switch, format!("s{n}"), 40)));
    let mut cables = Vec::new();
    for (switch, count) in hosts.iter().enumerate() {
        for rail in 0..*count {
            let name = format!("h{switch} mlx5_{rail}");
            cables.push((free[switch].next(), add(NodeKind::Host, name, 1).next()));
        }
    }
    cables.extend(trunks.into_iter().map(|(a, b)| (free[a].next(), free[b].next())));
    for (a, b) in cables {
        topology.connect(a.unwrap(), b.unwrap());
    }
    unswept(topology).map(&MapQuery::default()).unwrap()
}

fn tier(map: &Map, tier: usize) -> Vec<&str> {
    map.blocks.iter().filter(|block| block.tier == tier).map(|block| &*block.label).collect()
}

#[test]
fn a_small_map_has_every_link_once_with_its_findings() {
    let view = swept(72, None);
    let map = view.map(&MapQuery::default()).unwrap();
    assert_eq!(tier(&map, 0), ["leaf001", "leaf002", "leaf003", "leaf004"]);
    let cells = || map.blocks.iter().flat_map(|block| &block.cells);
    let trunks: usize = map.bundles.iter().map(|bundle| bundle.mark.links).sum();
    assert_eq!((cells().count(), trunks), (72, 72));

    let place = |kind| map.findings.iter().position(|row| row.kind == kind).unwrap();
    let hosts = |is_it: &dyn Fn(&fabwatch_view::Mark) -> bool| {
        Vec::from_iter(cells().filter(|cell| is_it(&cell.mark)).map(|cell| &cell.label[..7]))
    };
    assert_eq!(hosts(&|mark| mark.named_by.contains(&place("bad_cable"))), ["cn00021"]);
    assert_eq!(hosts(&|mark| mark.errors_per_second > Some(39.0)), ["cn00021"]);
    assert_eq!(hosts(&|mark| mark.named_by.contains(&place("congestion"))), ["cn00040"]);
    assert_eq!(hosts(&|mark| !mark.held_up_by.is_empty()).len(), 4);
    assert_eq!(hosts(&|mark| mark.down == 1), ["cn00060"]);
    assert_eq!(serde_json::from_value::<Map>(serde_json::to_value(&map).unwrap()).unwrap(), map);
}

#[test]
fn a_large_tree_folds_into_pods_and_planes_that_open_by_any_node() {
    let view = unswept(fat_tree(11_664).unwrap());
    let map = view.map(&MapQuery::default()).unwrap();
    assert_eq!([0, 1, 2].map(|number| tier(&map, number).len()), [36, 36, 18]);
    assert_eq!((tier(&map, 0)[1], tier(&map, 2)[0]), ("leaf[019-036]", "core[001-018]"));
    assert_eq!(map.blocks.iter().map(|block| block.hosts).sum::<usize>(), 11_664);
    assert_eq!(map.bundles.iter().map(|bundle| bundle.mark.links).sum::<usize>(), 2 * 11_664);

    let open = |node: &str| {
        view.map(&MapQuery { open: Some(node.to_owned()), ..MapQuery::default() }).unwrap()
    };
    let pod = open("cn00400");
    assert_eq!((pod.open, tier(&pod, 0)[0], pod.blocks.len()), (Some(1), "leaf019", 3 * 18));
    assert_eq!(pod, open(&map.folds[1].guid.to_string()));
    assert_eq!(tier(&open("core020"), 2).len(), 18);
}

#[test]
fn a_spine_with_a_few_hosts_and_a_leaf_with_none_keep_their_tiers() {
    let map = cabled(
        &[9, 9, 1, 0, 2, 0],
        (0..4).flat_map(|leaf| [(leaf, 4), (leaf, 5)]).chain([(0, 4)]).filter(|it| *it != (2, 4)),
    );
    assert_eq!((tier(&map, 0), tier(&map, 1)), (vec!["s0", "s1", "s2", "s3"], vec!["s4", "s5"]));
    let nine_adapters = map.blocks.iter().find(|block| block.label == "s0").unwrap();
    assert_eq!((nine_adapters.cells.len(), nine_adapters.hosts), (9, 1));
}

#[test]
fn any_cabling_gives_a_bounded_map_with_every_switch() {
    let ring = |count: usize| (0..count).map(move |n| (n, (n + 1) % count));
    assert_eq!(tier(&cabled(&[1; 12], ring(12)), 0)[9..], ["s9", "s10", "s11"]);
    assert_eq!((cabled(&[], []).blocks.len(), cabled(&[0], [(0, 0)]).blocks.len()), (0, 1));
    let mut one_leaf = vec![0; 5000];
    one_leaf[0] = 3;
    let scattered = (0..5000).flat_map(|n| [(n, (n * 7 + 1) % 5000), (n, (n * 13 + 5) % 5000)]);
    for map in
        [cabled(&[1; 5000], ring(5000)), cabled(&one_leaf, scattered), cabled(&[1; 5000], [])]
    {
        assert!(map.blocks.len() < 120, "{}", map.blocks.len());
        assert_eq!(map.blocks.iter().map(|block| block.cells.len()).sum::<usize>(), 5000);
    }
}

#[test]
fn a_node_is_found_and_has_all_its_ports() {
    let view = swept(70, None);
    let found = view.nodes("002").unwrap();
    assert_eq!((&*found.nodes[0].label, found.total), ("leaf002", 13));
    let page = view.node(&found.nodes[0].guid.to_string()).unwrap();
    assert_eq!((page.ports.len(), &*page.findings[0].kind), (36, "bad_cable"));
    assert_eq!(page.ports[2].link.as_ref().unwrap().severity.as_deref(), Some("critical"));
    let last = view.node("leaf004").unwrap().ports;
    assert_eq!((&*last[5].link.as_ref().unwrap().state, &last[17].link), ("down", &None));
    assert!(matches!(view.node("switches"), Err(Refusal::Invalid(_))));
    assert!(matches!(view.node("nobody"), Err(Refusal::Missing(_))));
}

#[test]
fn a_job_has_its_findings_and_its_links() {
    let view = swept(72, Some("JOBID NODELIST\n1 cn[00061-00070]\n2 cn[00002-00005,00040]\n"));
    let rows = view.jobs().jobs;
    assert_eq!(Vec::from_iter(rows.iter().map(|it| (&*it.id, it.findings))), [("2", 1), ("1", 0)]);
    let links = |id: &str| {
        let query = LinkQuery { job: Some(id.to_owned()), ..LinkQuery::default() };
        view.links(&query, 0, 0).map(|table| table.total)
    };
    // The first stays on one leaf; the second may take any uplink of two.
    assert_eq!((links("1"), links("2")), (Ok(10), Ok(5 + 2 * 18)));
    assert!(matches!(links("3"), Err(Refusal::Missing(_))));
    let query = MapQuery { job: Some("2".to_owned()), ..MapQuery::default() };
    assert_eq!(view.map(&query).unwrap().chosen, Some(41));
}
