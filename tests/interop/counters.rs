use std::collections::BTreeMap;

use super::*;

/// Our name, ibsim's attribute and field, and a value with distinct bytes that fits.
const PLANTED: [(&str, &str, &str, u64); 30] = [
    ("symbol_errors", "PortCounters", "SymbolErrorCounter", 0x0102),
    ("link_error_recoveries", "PortCounters", "LinkErrorRecoveryCounter", 3),
    ("link_downed", "PortCounters", "LinkDownedCounter", 255),
    ("rcv_errors", "PortCounters", "PortRcvErrors", 0x0506),
    ("rcv_remote_physical_errors", "PortCounters", "PortRcvRemotePhysicalErrors", 0x0708),
    ("rcv_switch_relay_errors", "PortCounters", "PortRcvSwitchRelayErrors", 0x090A),
    ("xmit_discards", "PortCounters", "PortXmitDiscards", 0x0B0C),
    ("xmit_constraint_errors", "PortCounters", "PortXmitConstraintErrors", 13),
    ("rcv_constraint_errors", "PortCounters", "PortRcvConstraintErrors", 14),
    ("local_link_integrity_errors", "PortCounters", "LocalLinkIntegrityErrors", 9),
    ("excessive_buffer_overruns", "PortCounters", "ExcessiveBufferOverrunErrors", 6),
    ("vl15_dropped", "PortCounters", "VL15Dropped", 0x1112),
    ("xmit_wait", "PortCounters", "PortXmitWait", 0x5152_5354),
    ("xmit_data", "PortCountersExtended", "PortXmitData", 0x0102_0304_0506_0708),
    ("rcv_data", "PortCountersExtended", "PortRcvData", 0x1112_1314_1516_1718),
    ("xmit_packets", "PortCountersExtended", "PortXmitPkts", 0x2122_2324_2526_2728),
    ("rcv_packets", "PortCountersExtended", "PortRcvPkts", 0x3132_3334_3536_3738),
    ("unicast_xmit_packets", "PortCountersExtended", "PortUnicastXmitPkts", 0x4142_4344_4546_4748),
    ("unicast_rcv_packets", "PortCountersExtended", "PortUnicastRcvPkts", 0x5152_5354_5556_5758),
    (
        "multicast_xmit_packets",
        "PortCountersExtended",
        "PortMulticastXmitPkts",
        0x6162_6364_6566_6768,
    ),
    ("local_physical_errors", "PortRcvErrorDetails", "PortLocalPhysicalErrors", 0x0102),
    ("malformed_packet_errors", "PortRcvErrorDetails", "PortMalformedPacketErrors", 0x0203),
    ("buffer_overrun_errors", "PortRcvErrorDetails", "PortBufferOverrunErrors", 0x0304),
    ("dlid_mapping_errors", "PortRcvErrorDetails", "PortDLIDMappingErrors", 0x0405),
    ("vl_mapping_errors", "PortRcvErrorDetails", "PortVLMappingErrors", 0x0506),
    ("looping_errors", "PortRcvErrorDetails", "PortLoopingErrors", 0x0607),
    ("inactive_discards", "PortXmitDiscardDetails", "PortInactiveDiscards", 0x1011),
    ("neighbor_mtu_discards", "PortXmitDiscardDetails", "PortNeighborMTUDiscards", 0x2021),
    ("sw_lifetime_limit_discards", "PortXmitDiscardDetails", "PortSwLifetimeLimitDiscards", 0x3031),
    (
        "sw_hoq_lifetime_limit_discards",
        "PortXmitDiscardDetails",
        "PortSwHOQLifetimeLimitDiscards",
        0x4041,
    ),
];

/// In ibsim every MAD counts as traffic on the links that it crosses, perfquery's too.
const MOVED_BY_MADS: [&str; 4] = ["xmit_data", "rcv_data", "xmit_packets", "rcv_packets"];

/// What perfquery prints for a port, under our names.
fn perfquery(fabric: &Ibsim, lid: u64, port: u64) -> BTreeMap<&'static str, u64> {
    let mut values = BTreeMap::new();
    for (attribute, flag) in [
        ("PortCounters", None),
        ("PortCountersExtended", Some("-x")),
        ("PortRcvErrorDetails", Some("-E")),
        ("PortXmitDiscardDetails", Some("-D")),
    ] {
        let (lid, port) = (lid.to_string(), port.to_string());
        let printed = fabric
            .run(&["perfquery"].into_iter().chain(flag).chain([&*lid, &*port]).collect::<Vec<_>>());
        for (name, _, field, _) in PLANTED.iter().filter(|planted| planted.1 == attribute) {
            let label = format!("{}:", field.replace("MalformedPacket", "MalformedPkt"));
            let value = printed.lines().find_map(|line| line.strip_prefix(&label)).unwrap();
            values.insert(*name, value.trim_start_matches('.').parse().unwrap());
        }
    }
    values
}

fn plant_all(fabric: &Ibsim, kind: char, guid: &str, port: u64) {
    for (_, attribute, field, value) in PLANTED.iter() {
        fabric.plant(kind, guid, port, &format!("{attribute}.{field}"), *value)
    }
    fabric.plant(kind, guid, port, "PortCounters.PortXmitData", u32::MAX.into());
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn planted_counters_come_out_as_perfquery_prints_them_and_stay() {
    let fabric = Ibsim::fat_tree(&[], 36);
    for (kind, guid, lid, port) in [('S', LEAF2, 38, 3), ('H', &host(30), 30, 1)] {
        plant_all(&fabric, kind, guid, port);
        let before = perfquery(&fabric, lid, port);
        let (status, sweep) = fabric.fabwatch(&["sweep", "--details"]);
        let after = perfquery(&fabric, lid, port);

        let ours = find_port(&sweep, guid, port).unwrap();
        assert_eq!(
            (status, &ours["lid"], &ours["saturated"]),
            (0, &lid.into(), &serde_json::json!(["link_downed"]))
        );
        assert!(ours["counters"].get("qp1_dropped").is_none(), "ibsim does not offer it");
        for (name, _, _, planted) in PLANTED {
            let value = ours["counters"][name].as_u64().unwrap();
            if MOVED_BY_MADS.contains(&name) {
                assert!(
                    [planted, before[name], value, after[name], planted + 5000].is_sorted(),
                    "{name}"
                );
            } else {
                assert_eq!([before[name], value, after[name]], [planted; 3], "{name}");
            }
        }
    }
    let (_, query) = fabric.fabwatch(&["query", "port-counters", "leaf002:3", "30"]);
    assert!(
        query["results"]
            .as_array()
            .unwrap()
            .iter()
            .map(|result| &result["fields"]["rcv_errors"])
            .eq([0x0506; 2].map(Value::from).iter())
    );
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn clear_zeroes_the_errors_of_the_named_port_alone() {
    let fabric = Ibsim::fat_tree(&[], 36);
    for port in [3, 4] {
        plant_all(&fabric, 'S', LEAF2, port);
    }
    assert_eq!(fabric.fabwatch(&["clear", "--yes", "leaf002:3"]).0, 0);
    // An agent that ignores the details has still had its errors cleared.
    fabric.console(&format!("Error \"S-{}\"[0] 100 22", &LEAF1[2..]));
    let (status, partial) = fabric.fabwatch(&["clear", "--yes", "leaf001:3"]);
    assert_eq!((status, &partial["results"][0]["fields"]["details"]), (0, &"unconfirmed".into()));

    let (cleared, spared) = (perfquery(&fabric, 38, 3), perfquery(&fabric, 38, 4));
    for (name, attribute, _, planted) in PLANTED {
        let is_traffic = attribute == "PortCountersExtended" || name == "xmit_wait";
        assert!(
            spared[name] >= planted
                && if is_traffic { cleared[name] >= planted } else { cleared[name] == 0 },
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs ibsim, OpenSM and infiniband-diags"]
fn clear_at_zeroes_only_what_is_nearly_full_and_carries_its_total() {
    let fabric = Ibsim::fat_tree(&[], 36);
    plant_all(&fabric, 'S', LEAF2, 3);
    let (_, sweep) =
        fabric.fabwatch(&["sweep", "--count", "2", "--interval", "0", "--clear-at", "0.5"]);
    let ours = find_port(&sweep, LEAF2, 3).unwrap();
    assert_eq!(
        ours["totals"],
        serde_json::json!({"link_downed": 255, "local_link_integrity_errors": 9})
    );
    assert_eq!(ours["cleared"], serde_json::json!([]));
    let after = perfquery(&fabric, 38, 3);
    for (name, _, _, planted) in PLANTED {
        assert!(
            if ours["totals"].get(name).is_some() {
                after[name] == 0
            } else {
                after[name] >= planted
            },
            "{name}"
        );
    }
}
