//! Forwarding tables, partitions, link settings, managers and keys.

use super::*;

/// Five switches in a ring, each with a host.
fn ring() -> String {
    let rows = (1..=5).map(|it| format!("sw{it},1,cn{it},1\nsw{it},2,sw{},3\n", it % 5 + 1));
    format!("Device,Port,Peer,Peer port\n{}", String::from_iter(rows))
}

#[test]
fn a_broken_entry_is_one_finding_that_blames_no_host_live_and_from_a_snapshot() {
    for fabric in ["ib:54", "opa:72"] {
        for (port, words) in [("", "has no route to LID"), ("; port = 2", "to cn00002")] {
            let fault = format!("kind = 'route'; on = 'leaf001'; to = 'cn00030'{port}");
            let desk = Desk::with_fabric(fabric, &[&fault]);
            let live = desk.json("check --sim s.toml");
            assert_eq!(only_finding(&live, "route_broken", words)["hosts"], json!(["cn00030"]));
            desk.run("sweep --sim s.toml --save saved.gz");
            only_finding(&desk.json("check --from saved.gz"), "route_broken", words);
        }
    }
}

#[test]
fn a_broken_route_is_silenced_at_its_switch_or_at_the_host_that_it_cuts_off() {
    let desk = Desk::with_fabric("ib:54", &["kind = 'route'; on = 'leaf001'; to = 'cn00030'"]);
    for (target, silenced) in [("cn00030", 1), ("leaf001", 1), ("cn00031", 0)] {
        desk.write(
            "c.toml",
            format!("[[silence]]\non = '{target}'\nreason = 'x'\nuntil = 2999-01-01"),
        );
        let report = desk.json("check --sim s.toml --config c.toml");
        assert_eq!(report["silenced"].as_array().unwrap().len(), silenced, "{target}");
    }
}

#[test]
fn hosts_are_told_of_a_route_into_a_dead_port_and_others_are_not() {
    let desk = Desk::with_fabric(
        "ib:54",
        &[
            "kind = 'route'; on = 'leaf002'; to = 'cn00040'; port = 36",
            "kind = 'link_down'; on = 'leaf002:36'",
        ],
    );
    let check =
        |hosts: &str| desk.json(&format!("check --sim s.toml --checks routes --hosts {hosts}"));
    only_finding(&check("cn000[20,40]"), "route_broken", "port 36, which has no Active link");
    assert_eq!(check("cn000[02,41]")["status"], "ok");
}

#[test]
fn a_ring_has_a_credit_loop_only_when_it_is_routed_by_shortest_paths() {
    let desk = Desk::with_fabric("ring.csv", &["kind = 'shortest_routes'"]);
    desk.write("ring.csv", ring());
    only_finding(&desk.json("check --sim s.toml"), "credit_loop", "5 links");
    assert_eq!(desk.json("check --sim ring.csv --interval 10ms")["status"], "ok");
}

#[test]
fn each_fault_of_the_configuration_gives_its_one_finding() {
    for (fault, kind, words) in [
        ("kind = 'multicast_loop'", "multicast_loop", "0xc000"),
        ("kind = 'partitions'; on = 'leaf001:5'; keys = [0x8005]", "partition_mismatch", "cn00005"),
        ("kind = 'port_settings'; on = 'leaf001:5'; mtu = 1024", "link_misconfigured", "1024"),
        ("kind = 'port_settings'; on = 'leaf001:5'; vls = 1", "link_misconfigured", "virtual lane"),
        ("kind = 'port_settings'; on = 'cn00005'; manager_lid = 99", "wrong_manager", "99"),
        (
            "kind = 'port_settings'; on = 'cn00005'; violations_per_second = 50",
            "key_violations",
            "cn00005",
        ),
        ("kind = 'broadcast_group'; gbps = 200", "broadcast_unjoinable", "200 Gb/s"),
        ("kind = 'manager'; on = 'cn00005'; master = true", "duplicate_manager", "cn00005"),
        ("kind = 'hung_manager'; on = 'cn00001'", "manager_unresponsive", "cn00001"),
        (
            "kind = 'hung_manager'; on = 'cn00001'; only_sa = true",
            "manager_unresponsive",
            "cn00001",
        ),
    ] {
        only_finding(&Desk::with_fabric("ib:54", &[fault]).json("check --sim s.toml"), kind, words);
    }
}

#[test]
fn tenants_are_no_fault_until_one_job_has_hosts_of_two() {
    let desk = Desk::with_faults(&[
        "kind = 'partitions'; on = 'cn0000[2-4]'; keys = [0x7fff, 0x8010]",
        "kind = 'partitions'; on = 'cn0000[5-7]'; keys = [0x7fff, 0x8020]",
    ]);
    for line in ["", "--hosts cn0000[2-4]"] {
        assert_eq!(desk.json(&format!("check --sim s.toml {line}"))["findings"], json!([]));
    }
    desk.write("jobs", "JOBID NODELIST\n7 cn0000[4-5]\n8 cn0000[6-7]\n");
    for line in ["check --hosts cn0000[4-5]", "check --jobs jobs", "path cn00004 cn00005"] {
        only_finding(&desk.json(&format!("{line} --sim s.toml")), "partition_mismatch", "cn00005");
    }
}

#[test]
fn a_standby_is_listed_and_ends_the_advisory() {
    let desk = Desk::with_faults(&["kind = 'manager'; on = 'cn00005'; priority = 3"]);
    let managers = &desk.json("managers --sim s.toml")["managers"];
    assert_eq!(column(managers, "state"), ["master", "standby"]);
    assert_eq!(managers[1]["priority"], 3);
    assert_eq!(desk.json("check --sim s.toml")["advisories"], json!([]));
}

#[test]
fn a_key_for_each_port_is_read_from_the_managers_files_and_a_wrong_one_stops_us() {
    let desk = Desk::new();
    desk.write(
        "s.toml",
        "fabric = 'ib:54'\nclock = 'virtual'\nm_key = 0x1234\nkey_per_port = true",
    );
    let topology = desk.json("topology --sim ib:54");
    let number = |guid: &Value| u64::from_str_radix(&guid.as_str().unwrap()[2..], 16).unwrap();
    let nodes = topology["nodes"].as_array().unwrap();
    let port_guid = |node: &Value| number(&node["addresses"][0]["port_guid"]);
    let keys = |key: &dyn Fn(u64) -> u64| {
        String::from_iter(
            nodes.iter().map(port_guid).map(|it| format!("{it:#018x} {:#018x}\n\n", key(it))),
        )
    };
    let end = |end: &Value| {
        let node = nodes.iter().find(|node| node["guid"] == end["guid"]).unwrap();
        format!("{:#018x}:{}", port_guid(node), end["port"])
    };
    let links =
        topology["links"].as_array().unwrap().iter().map(|link| (end(&link["a"]), end(&link["b"])));
    desk.write(
        "osm/neighbors",
        String::from_iter(links.map(|(a, b)| format!("{a} {b}\n{b} {a}\n"))),
    );
    desk.write("osm/guid2mkey", keys(&|guid| guid ^ 0x1234));
    desk.write("osm/guid2vskey", keys(&|guid| !(guid ^ 0x1234)));
    let report = desk.json("check --sim s.toml --key-dir osm");
    assert_eq!(
        (&report["status"], &report["fabric"]["hosts"]),
        (&json!("ok"), &json!(54)),
        "{report:#}"
    );
    assert_eq!(checked(&report, "physical"), "checked");

    desk.write("osm/guid2mkey", keys(&|_| 0x00C0_FFEE));
    let run = desk.run("check --sim s.toml --key-dir osm");
    let said = run.out + &run.err;
    assert!(run.status == 3 && said.contains("key") && !said.contains("c0ffee"), "{said}");
}

#[test]
fn checks_that_judge_no_counters_read_none() {
    let reads_counters = |checks: &str| {
        let report =
            Desk::new().json(&format!("check --sim ib:36 --interval 10ms --checks {checks}"));
        assert_eq!(report["status"], "ok", "{checks}");
        column(&report["stats"]["phases"], "name").contains(&&json!("port_counters"))
    };
    assert!(!reads_counters("design,routes,partitions,manager"));
    assert!(reads_counters("counters,routes"));
}
