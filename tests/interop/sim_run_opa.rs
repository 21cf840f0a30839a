//! Omni-Path's own tools and its manager, on our simulator and beside our sweeper.

use std::collections::{BTreeMap, BTreeSet};

use super::opa_fm::OpaFm;
use super::served::{Served, sweeps_of};
use super::topology::assert_same;
use super::*;

const LEAF: &str = "0x0011750201000001";
const HOST: &str = "0x0011750100000030";

/// Our name, the labels that opapmaquery gives it, a count, and whether an adapter has it.
const PLANTED: [(&str, &[&str], u64, bool); 27] = [
    ("xmit_data", &["Xmit Data"], 0x0102_0304_0506, true),
    ("rcv_data", &["Rcv Data"], 0x1112_1314_1516, true),
    ("xmit_packets", &["Xmit Pkts"], 0x2122_2324_2526, true),
    ("rcv_packets", &["Rcv Pkts"], 0x3132_3334_3536, true),
    ("multicast_xmit_packets", &["MC Xmt Pkts", "MC Xmit Pkts"], 0x4142_4344_4546, true),
    ("multicast_rcv_packets", &["MC Rcv Pkts"], 0x5152_5354_5556, true),
    ("xmit_wait", &["Xmit Wait"], 0x6162_6364_6566, true),
    ("congestion_discards", &["Congestion Discards"], 0x7172_7374_7576, false),
    ("rcv_fecn", &["Rcv FECN"], 0x0203_0405_0607, true),
    ("rcv_becn", &["Rcv BECN"], 0x1213_1415_1617, true),
    ("xmit_time_congestion", &["Xmit Time Congestion", "Xmit Time Cong"], 0x2223_2425_2627, false),
    ("xmit_wasted_bandwidth", &["Xmit Wasted BW"], 0x3233_3435_3637, false),
    ("xmit_wait_data", &["Xmit Wait Data"], 0x4243_4445_4647, false),
    ("rcv_bubble", &["Rcv Bubble"], 0x5253_5455_5657, false),
    ("mark_fecn", &["Mark FECN"], 0x6263_6465_6667, false),
    ("rcv_constraint_errors", &["Rcv Constraint", "Rcv Constraint Errors"], 0x03_0405_0607, true),
    ("rcv_switch_relay_errors", &["Rcv Sw Relay Err", "Rcv Switch Relay"], 0x13_1415_1617, false),
    ("xmit_discards", &["Xmit Discards"], 0x23_2425_2627, true),
    (
        "xmit_constraint_errors",
        &["Xmit Constraint", "Xmit Constraint Errors"],
        0x33_3435_3637,
        true,
    ),
    (
        "rcv_remote_physical_errors",
        &["Rcv Rmt Phys Err", "Rcv Rmt Phys. Errors"],
        0x43_4445_4647,
        true,
    ),
    (
        "local_link_integrity_errors",
        &["Local Link Integ Err", "Local Link Integrity"],
        0x53_5455_5657,
        true,
    ),
    ("rcv_errors", &["Rcv Errors"], 0x63_6465_6667, true),
    ("excessive_buffer_overruns", &["Exc. Buffer Overrun"], 0x73_7475_7677, true),
    ("fm_config_errors", &["FM Config Errors"], 0x04_0506_0708, true),
    ("link_error_recoveries", &["Link Error Recovery"], 0x1415_1617, true),
    ("link_downed", &["Link Downed"], 0x2425_2627, true),
    ("uncorrectable_errors", &["Uncorrectable Errors"], 77, true),
];

fn json(fabric: &Served, arguments: &str) -> Value {
    let printed = fabric.run(&format!("fabwatch {arguments} --format json"));
    serde_json::from_str(printed.lines().last().unwrap()).unwrap()
}

/// The counters in opapmaquery's output under our names: the port's, and then each lane's.
fn counters(printed: &str) -> Vec<BTreeMap<&'static str, u64>> {
    let counter = |line: &str| {
        let (label, value) = line.trim().split_once("  ")?;
        let (name, ..) = PLANTED.iter().find(|planted| planted.1.contains(&label))?;
        // Data is in megabytes, with the flits in brackets.
        Some((*name, value.rsplit('(').next()?.split_whitespace().next()?.parse().unwrap()))
    };
    printed.split("VL Number").map(|part| part.lines().filter_map(counter).collect()).collect()
}

fn ours(counters: &Value) -> BTreeMap<&str, u64> {
    let counters = counters.as_object().unwrap().iter();
    counters.map(|(name, count)| (name.as_str(), count.as_u64().unwrap())).collect()
}

/// A field of `opasmaquery -g`.
fn field(printed: &str, name: &str) -> u64 {
    let line = printed.lines().find(|line| line.trim().starts_with(&format!("{name}.."))).unwrap();
    u64::from_str_radix(line.rsplit("0x").next().unwrap(), 16).unwrap()
}

#[test]
#[ignore = "needs opa-basic-tools"]
fn opapmaquery_prints_what_was_planted_and_so_do_we() {
    let plant = |on| {
        PLANTED.map(|(name, _, add, _)| {
            format!("{{ kind = 'count', on = '{on}', counter = '{name}', add = {add} }},")
        })
    };
    let faults = ["leaf001:3", "cn00003"].map(plant).concat().concat();
    // With the second, every LID travels as a GID.
    for first_lid in [1, 0x2_0001] {
        let settings =
            format!("fabric = 'opa:48'\nload = 0.0\ndata_vls = 2\nfirst_lid = {first_lid}");
        let fabric = Served::start(&format!("{settings}\nfault = [{faults}]"), &[]);
        let sweep = json(&fabric, "sweep");
        for (guid, lid, port) in [(LEAF, first_lid + 48, 3), (HOST, first_lid + 2, 1)] {
            let ask = |what: &str| {
                counters(&fabric.run(&format!("opapmaquery -l {lid} -w 0x8003 -o {what}")))
            };
            let planted = PLANTED.map(|(name, _, count, on_adapter)| {
                (name, if on_adapter || guid == LEAF { count } else { 0 })
            });
            let status = ask(&format!("getportstatus -m {port}"));
            assert_eq!(status[0], planted.into());

            let mut in_two = ask(&format!("getdatacounters -n {:#x}", 1 << port));
            let errors = ask(&format!("geterrorcounters -n {:#x}", 1 << port));
            for (data, errors) in in_two.iter_mut().zip(errors) {
                data.extend(errors);
            }
            assert_eq!(in_two, status);

            let port = find_port(&sweep, guid, port).unwrap();
            let blocks = std::iter::once(port).chain(port["vls"].as_array().unwrap());
            assert_eq!(Vec::from_iter(blocks.map(|block| ours(&block["counters"]))), status);
            assert_eq!(port["lid"], lid);
        }
    }
}

#[test]
#[ignore = "needs opa-basic-tools"]
fn the_vendors_tools_show_lanes_quality_reasons_records_and_cables() {
    let fabric = Served::start(
        "fabric = 'opa:48'
        fault = [
            { kind = 'link_down', on = 'leaf001:3', reason = 32, at = '1us', for = '1us' },
            { kind = 'lost_lanes', on = 'leaf001:3', xmit = 2, rcv = 1 },
            { kind = 'link_quality', on = 'leaf001:3', quality = 2 },
            { kind = 'count', on = 'leaf001:3', counter = 'rcv_errors', add = 1, code = 5, at = '3us' },
            { kind = 'count', on = 'leaf001:3', counter = 'rcv_switch_relay_errors', add = 1, code = 2 },
        ]",
        &[],
    );
    let names = [
        "LinkWidth.Active",
        "LinkWidthDowngrade.TxActive",
        "LinkWidthDowngrade.RxActive",
        "LinkDownReason",
        "NeighborLinkDownReason",
        "NeighborPortNum",
    ];
    // By LID, and by a route that goes by LID to the switch and is directed from there.
    for (target, expected) in
        [("-l 49 -m 3", [8, 2, 4, 32, 36, 1]), ("-l 49 3", [8, 4, 2, 36, 32, 3])]
    {
        let printed = fabric.run(&format!("opasmaquery -g -o portinfo {target}"));
        assert_eq!(names.map(|name| field(&printed, name)), expected);
    }
    let node = fabric.run("opasmaquery -g -o nodeinfo 1 3");
    assert_eq!(format!("{:#018x}", field(&node, "NodeGUID")), HOST);
    for (line, expected) in [
        ("opasmaquery -o nodedesc -l 49", "leaf001"),
        ("opasmaquery -o pstateinfo -l 49 -m 3", "ActTx: 2  Rx: 3"),
        ("opasmaquery -o cableinfo -l 49 -m 3", "P/N CABLE-25G"),
        ("opapmaquery -o getportstatus -l 49 -m 3", "2 (Poor)"),
        ("opapmaquery -o geterrorinfo -l 49 -n 0x8", "BadDLID (5)"),
        ("opapmaquery -o geterrorinfo -l 49 -n 0x8", "BadEgress (2)"),
    ] {
        let printed = fabric.run(line);
        assert!(printed.contains(expected), "{line}: {printed}");
    }
    let sweep = json(&fabric, "sweep");
    let port = find_port(&sweep, LEAF, 3).unwrap();
    assert_eq!(
        (&port["link_quality"], port["error_info"].as_array().unwrap().len()),
        (&2.into(), 2)
    );

    fabric.run("opapmaquery -o clearportstatus -l 49 -n 0x8");
    fabric.run("opapmaquery -o clearerrorinfo -l 49 -n 0x8");
    let sweep = json(&fabric, "sweep");
    let port = find_port(&sweep, LEAF, 3).unwrap();
    assert!(port["counters"]["rcv_errors"] == 0 && port["error_info"][0].is_null(), "{port}");
}

#[test]
#[ignore = "needs opa-fm and opa-fastfabric"]
fn opa_fm_brings_a_fabric_up_and_sweeps_it_beside_us() {
    let fabric = Served::start(
        "fabric = 'opa:1152'
        fault = [{ kind = 'count', on = 'leaf001:3', counter = 'uncorrectable_errors', add = 77 }]",
        &["--unconfigured"],
    );
    assert!(fabric.run("opainfo").contains("Init"));
    let mut manager = OpaFm::start(&fabric, 1152, 2, &[]);
    let image = manager.next_image(1);
    assert!(image.contains("Num SWs: 72  Links: 2304  SMs: 1"), "{image}");

    let report = fabric.run("opareport -q -o links");
    let words = report.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let ends =
        Vec::from_iter(words.filter(|words| matches!(words.first(), Some(&("100g" | "<->")))));
    let link = |mut ends: [String; 2]| {
        ends.sort();
        ends.join(" ")
    };
    let theirs: BTreeSet<String> = ends
        .chunks(2)
        .map(|pair| link([0, 1].map(|end| format!("{}:{}", pair[end][1], pair[end][2]))))
        .collect();
    let topology = json(&fabric, "topology");
    let links = topology["links"].as_array().unwrap().iter().filter(|link| link["gbps"] == 100.0);
    let end = |end: &Value| format!("{}:{}", end["guid"].as_str().unwrap(), end["port"]);
    assert_eq!(theirs.len(), 2304);
    assert_same(&links.map(|each| link([end(&each["a"]), end(&each["b"])])).collect(), &theirs);

    let sweep = json(&fabric, "sweep --count 3 --interval 0");
    assert!(ports(&sweep).len() == 4608 && ports(&sweep).iter().all(|port| port["status"] == "ok"));
    assert_eq!(find_port(&sweep, LEAF, 3).unwrap()["counters"]["uncorrectable_errors"], 77);
    assert_eq!(
        json(&fabric, "check --interval 100ms")["findings"]
            .as_array()
            .map(|all| all.iter().any(|finding| finding["kind"] == "no_subnet_manager")),
        Some(false)
    );
    let image = manager.next_image(2);
    assert!(
        image.contains("Num NoResp Nodes: 0  NoResp Ports: 0  Unexpected Clear Ports: 0"),
        "{image}"
    );
    let quiet_sweeps = manager.log();
    // That one is its answer to being asked for a sweep before it has made one.
    let lines = quiet_sweeps.lines().filter(|line| !line.contains("Sweep Engine not ready"));
    let complaints =
        Vec::from_iter(lines.filter(|line| line.contains("WARN") || line.contains("ERROR")));
    assert!(complaints.is_empty(), "{complaints:#?}");

    // It does notice a clear, so its silence means something.

    fabric.run("fabwatch clear --yes leaf001:3");
    manager.next_image(2);
    assert!(manager.log()[quiet_sweeps.len()..].contains("nexpected"), "{}", manager.log());

    let pid = manager.pid();
    drop(manager);
    let trace = fabric.finish();
    let counts = Vec::from_iter(sweeps_of(&trace, pid, 0.5).iter().map(Vec::len));
    assert!(counts.contains(&1872), "{counts:?}");
    let is_our_set = |sent: &&served::Sent| sent.pid != pid && sent.method == 2;
    assert_eq!(
        BTreeSet::from_iter(trace.iter().filter(is_our_set).map(|sent| sent.pid)).len(),
        1,
        "only `clear` sets"
    );
}
