//! infiniband-diags on our simulator.

use std::collections::BTreeMap;

use super::served::Served;
use super::topology::{assert_same, our_facts, their_facts};
use super::*;

/// Our name, perfquery's, and a count that only a 64-bit counter holds, or that the narrow one does.
const PLANTED: [(&str, &str, u64); 28] = [
    ("xmit_data", "PortXmitData", 0x0102_0304_0506),
    ("rcv_data", "PortRcvData", 0x1112_1314_1516),
    ("xmit_packets", "PortXmitPkts", 0x2122_2324_2526),
    ("rcv_packets", "PortRcvPkts", 0x3132_3334_3536),
    ("unicast_xmit_packets", "PortUnicastXmitPkts", 0x4142_4344_4546),
    ("unicast_rcv_packets", "PortUnicastRcvPkts", 0x5152_5354_5556),
    ("multicast_xmit_packets", "PortMulticastXmitPkts", 0x6162_6364_6566),
    ("multicast_rcv_packets", "PortMulticastRcvPkts", 0x7172_7374_7576),
    ("xmit_wait", "PortXmitWait", 0x5152_5354),
    ("symbol_errors", "SymbolErrorCounter", 0x0102),
    ("link_error_recoveries", "LinkErrorRecoveryCounter", 3),
    ("link_downed", "LinkDownedCounter", 4),
    ("rcv_errors", "PortRcvErrors", 0x0506),
    ("rcv_remote_physical_errors", "PortRcvRemotePhysicalErrors", 0x0708),
    ("rcv_switch_relay_errors", "PortRcvSwitchRelayErrors", 0x090A),
    ("xmit_discards", "PortXmitDiscards", 0x0B0C),
    ("xmit_constraint_errors", "PortXmitConstraintErrors", 13),
    ("rcv_constraint_errors", "PortRcvConstraintErrors", 14),
    ("local_link_integrity_errors", "LocalLinkIntegrityErrors", 9),
    ("excessive_buffer_overruns", "ExcessiveBufferOverrunErrors", 6),
    ("vl15_dropped", "VL15Dropped", 0x1112),
    ("qp1_dropped", "QP1Dropped", 0x1314),
    ("local_physical_errors", "PortLocalPhysicalErrors", 0x0203),
    ("malformed_packet_errors", "PortMalformedPktErrors", 0x0304),
    ("dlid_mapping_errors", "PortDLIDMappingErrors", 0x0405),
    ("looping_errors", "PortLoopingErrors", 0x0607),
    ("inactive_discards", "PortInactiveDiscards", 0x1011),
    ("sw_hoq_lifetime_limit_discards", "PortSwHOQLifetimeLimitDiscards", 0x4041),
];

#[test]
#[ignore = "needs infiniband-diags"]
fn ibnetdiscover_finds_the_fabric_that_we_do_at_every_speed() {
    let rates = ["SDR", "DDR", "QDR", "FDR10", "FDR"].iter().zip(1..).map(|(speed, port)| {
        format!("{{ kind = 'degrade', on = 'leaf002:{port}', width = 1, speed = '{speed}' }},")
    });
    let faults =
        format!("{} {{ kind = 'link_down', on = 'leaf003:20' }}", String::from_iter(rates));
    let fabric = Served::start(&format!("fabric = 'ib:648'\nfault = [{faults}]"), &[]);
    let theirs = their_facts(&fabric.run("ibnetdiscover"));
    assert_eq!(theirs.len(), 702 + 2 * 1295);
    assert!(theirs.contains(&format!("{LEAF2}:3 {}:1 1xQDR", host(21))));
    let ours = serde_json::from_str(&fabric.run("fabwatch topology --format json")).unwrap();
    assert_same(&our_facts(&ours), &theirs);
}

#[test]
#[ignore = "needs infiniband-diags"]
fn perfquery_and_ibqueryerrors_print_what_was_planted_and_so_do_we() {
    let plant = |on| {
        PLANTED.map(|(name, _, add)| {
            format!("{{ kind = 'count', on = '{on}', counter = '{name}', add = {add} }},")
        })
    };
    let faults = ["leaf002:3", "cn00030"].map(plant).concat().concat();
    let fabric = Served::start(&format!("fabric = 'ib:36'\nload = 0.0\nfault = [{faults}]"), &[]);
    let sweep =
        serde_json::from_str(&fabric.run("fabwatch sweep --details --format json")).unwrap();

    for (guid, lid, port) in [(LEAF2, 38, 3), (&host(30), 30, 1)] {
        let printed = ["-x", "-E", "-D"]
            .map(|flag| fabric.run(&format!("perfquery {flag} {lid} {port}")))
            .concat();
        let theirs: BTreeMap<&str, &str> =
            printed.lines().filter_map(|line| line.split_once(':')).collect();
        let ours = &find_port(&sweep, guid, port).unwrap()["counters"];
        for (name, field, planted) in PLANTED {
            assert_eq!(
                (theirs[field].trim_start_matches('.').parse(), ours[name].as_u64()),
                (Ok(planted), Some(planted)),
                "{name}"
            );
        }
    }

    // It asks the subnet administrator for every path first, and exits with 1 when it finds errors.
    let output = fabric.command("timeout 120 ibqueryerrors --data").output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<&str> = report
        .lines()
        .filter(|line| line.contains(" port ") && !line.contains("port ALL"))
        .collect();
    assert!(output.status.code() == Some(1) && lines.len() == 2, "{report}");
    // It leaves QP1Dropped out.
    for (_, field, planted) in &PLANTED[..21] {
        assert!(
            lines.iter().all(|line| line.contains(&format!("[{field} == {planted} "))),
            "{field}: {report}"
        );
    }
    let is_clean =
        |port: &&Value| port["counters"].as_object().unwrap().values().all(|count| count == 0);
    assert_eq!(ports(&sweep).iter().filter(is_clean).count(), 144 - 2);
}
