//! Congestion, tickets, limits, silences, paths and jobs.

use super::*;

const BAD_UPLINK: &str =
    "kind = 'errors'; on = 'leaf002:20'; counter = 'rcv_errors'; per_second = 40";
const INCAST: &str = "kind = 'flow'; on = 'cn[00026-00029]'; to = 'cn00007'";
const SLOW: &str = "kind = 'slow_receiver'; on = 'cn00007'; load = 0.25";

/// `s.toml` is `fabric` with no traffic but its flows.
fn desk(fabric: &str, faults: &[&str]) -> Desk {
    let desk = Desk::with_faults(faults);
    let scenario = fs::read_to_string(desk.0.path().join("s.toml")).unwrap();
    desk.write("s.toml", format!("load = 0\n{}", scenario.replace("ib:36", fabric)));
    desk
}

/// `leaf001:7`, or a host's name.
fn short(port: &Value) -> String {
    let name = port["name"].as_str().unwrap().trim_start_matches("MF0;");
    match name.split([':', ' ']).next().unwrap() {
        host if host.starts_with("cn") || host.starts_with("gpu") => host.to_owned(),
        switch => format!("{switch}:{}", port["port"]),
    }
}

/// Each finding as its kind, its cause if it has one, and its ports.
fn findings(report: &Value) -> Vec<String> {
    let line = |finding: &Value| {
        let words =
            [&finding["kind"], &finding["evidence"]["cause"]].into_iter().filter_map(Value::as_str);
        let ports = finding["ports"].as_array().unwrap().iter().map(short);
        words.map(str::to_owned).chain(ports).collect::<Vec<_>>().join(" ")
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_near(value: &Value, expected: f64) {
    assert!((value.as_f64().unwrap() - expected).abs() < 0.01, "{value} is not {expected}");
}

#[test]
fn a_stall_is_the_same_share_of_time_with_every_tick_and_width() {
    let narrow = "kind = 'degrade'; on = 'cn00007'; width = 2";
    let ndr =
        Desk::new().run("topology --sim ib:36 --format ibnetdiscover").out.replace("EDR", "NDR");
    for (fabric, faults) in [
        ("ib:36", &[INCAST, SLOW][..]),
        ("ib:36", &[INCAST, SLOW, narrow]),
        ("ndr.txt", &[INCAST, SLOW]),
        ("ndr.txt", &[INCAST, SLOW, narrow]),
        ("opa:48", &[INCAST, SLOW]),
        ("opa:48", &[INCAST, SLOW, narrow]),
    ] {
        let desk = desk(fabric, faults);
        desk.write("ndr.txt", &ndr);
        let report = desk.json("check --sim s.toml");
        assert_eq!(
            findings(&report).last().unwrap(),
            "congestion slow_receiver leaf001:7 cn00007",
            "{fabric}"
        );
        let root = report["findings"].as_array().unwrap().last().unwrap();
        assert_near(&root["evidence"]["used"], 0.25);
        assert_near(&root["evidence"]["stalled"], 0.75);
        // Each of the four senders gets a quarter of what the host takes.
        assert_near(
            &root["victims"][0]["stalled"],
            1.0 - 0.25 / if faults.len() == 2 { 4.0 } else { 8.0 },
        );
        assert_eq!(
            (&root["evidence"]["victims"], &root["evidence"]["waiting_hosts"]),
            (&json!(6), &json!("cn[00026-00029]"))
        );
    }
}

#[test]
fn each_cause_of_congestion_is_one_finding_at_its_root() {
    let local = "kind = 'flow'; on = 'cn[00002-00004]'; to = 'cn00007'";
    // The tables deal LIDs out over 18 uplinks, so 19 and 37 share one.
    let collision = [
        "kind = 'flow'; on = 'cn00002'; to = 'cn00019'",
        "kind = 'flow'; on = 'cn00003'; to = 'cn00037'",
    ];
    let squeezed = [
        "kind = 'degrade'; on = 'cn00007'; width = 1",
        "kind = 'flow'; on = 'cn00030'; to = 'cn00007'",
    ];
    for (faults, expected) in [
        (&[local][..], &["congestion incast leaf001:7 cn00007"][..]),
        (&collision, &["congestion crowded_uplink leaf001:20 spine001:2"]),
        (
            &squeezed,
            &["link_degraded leaf001:7 cn00007", "congestion degraded_link leaf001:7 cn00007"],
        ),
        (&["kind = 'flow'; on = 'cn00030'; to = 'cn00007'"], &[]),
    ] {
        assert_eq!(findings(&desk("ib:54", faults).json("check --sim s.toml")), expected);
    }
    // The first link that they share fills, and the host's own is as full but has no queue.
    let [found] = &findings(&desk("ib:54", &[INCAST]).json("check --sim s.toml"))[..] else {
        panic!()
    };
    assert!(
        found.starts_with("congestion incast leaf002:") && found.ends_with(" leaf001:7 cn00007"),
        "{found}"
    );
}

#[test]
fn bursts_give_a_likely_root_and_a_stall_without_cause_says_so() {
    let bursts =
        "kind = 'flow'; on = 'cn[00002-00004]'; to = 'cn00007'; every = '20ms'; for = '8ms'";
    let report = desk("ib:36", &[bursts]).json("check --sim s.toml");
    assert_eq!(findings(&report), ["congestion incast leaf001:7 cn00007"]);
    assert_eq!(report["findings"][0]["evidence"]["is_certain"], false);
    // Longer ones are seen for what they are, even beside a link that is busier on average.
    let (long, busier) = (
        bursts.replace("20ms", "500ms").replace("8ms", "200ms"),
        "kind = 'flow'; on = 'cn00010'; to = 'cn00011'; load = 0.85",
    );
    let report = desk("ib:36", &[&long, busier]).json("check --sim s.toml");
    assert_eq!(findings(&report), ["congestion incast leaf001:7 cn00007"]);
    assert_eq!(report["findings"][0]["evidence"]["is_certain"], true);

    let waits = |on: &str| {
        format!("kind = 'errors'; on = '{on}'; counter = 'xmit_wait'; per_second = 95e6")
    };
    let report = desk("ib:36", &[&waits("cn00002")]).json("check --sim s.toml");
    assert_eq!(findings(&report), ["congestion unknown cn00002 leaf001:2"]);

    let ring = ["leaf001:19", "spine001:10", "leaf002:28", "spine002:1"].map(waits);
    let desk = desk("ib:36", &ring.each_ref().map(String::as_str));
    let hosts_on_spines = "[[fault]]\nkind = 'plug'\non = 'cn00005'\nto = 'spine001:30'\n[[fault]]\nkind = 'plug'\non = 'cn00006'\nto = 'spine002:30'\n";
    desk.write(
        "s.toml",
        fs::read_to_string(desk.0.path().join("s.toml")).unwrap() + hosts_on_spines,
    );
    let report = desk.json("check --sim s.toml");
    let ([found], "critical") = (&findings(&report)[..], report["status"].as_str().unwrap()) else {
        panic!("{report}")
    };
    assert!(found.starts_with("congestion credit_loop"), "{found}");
}

#[test]
fn a_wait_that_cannot_be_scaled_is_given_in_ticks() {
    let waits = "kind = 'errors'; on = 'cn00002'; counter = 'xmit_wait'; per_second = 1e9";
    let run = desk("ib:36", &[waits]).run("check --sim s.toml");
    assert!(
        run.status == 0 && run.out.contains("1000000000 ticks a second, at cn00002"),
        "{run:?}"
    );
}

#[test]
fn discards_are_split_by_cause_and_excused_by_a_drop() {
    let rising = |counter: &str| {
        format!("kind = 'errors'; on = 'leaf001:7'; counter = '{counter}'; per_second = 40")
    };
    let old =
        "kind = 'count'; on = 'leaf001:7'; counter = 'sw_lifetime_limit_discards'; add = 9000";
    let (discards, drop) =
        (rising("xmit_discards"), "kind = 'link_down'; on = 'cn00007'; at = '1s'; for = '100ms'");
    for (fabric, faults, expected) in [
        (
            "ib:36",
            &[&discards, &rising("neighbor_mtu_discards"), old][..],
            "discards neighbor_mtu_discards leaf001:7 cn00007",
        ),
        (
            "opa:48",
            &[&discards, &rising("congestion_discards")],
            "discards congestion_discards leaf001:7 cn00007",
        ),
        ("ib:36", &[&discards, drop], "link_flapping leaf001:7 cn00007"),
        ("ib:36", &[&discards, INCAST, SLOW], "congestion slow_receiver leaf001:7 cn00007"),
    ] {
        assert_eq!(findings(&desk(fabric, faults).json("check --sim s.toml")), [expected]);
    }
}

#[test]
fn a_bad_cable_comes_with_its_serial_and_what_error_correction_sees() {
    let symbols = BAD_UPLINK.replace("rcv_errors", "symbol_errors");
    let report = desk("ib:36", &[&symbols]).json("check --sim s.toml");
    let (finding, ends) = (&report["findings"][0], &report["findings"][0]["evidence"]["ends"]);
    assert_eq!(
        (&ends[0]["module"]["part"], &ends[0]["module"]),
        (&json!("CABLE-EDR"), &ends[1]["module"])
    );
    assert!(
        (ends[0]["fec"]["per_second"]["uncorrectable_blocks"].as_f64().unwrap() - 40.0).abs() < 2.1
    );
    assert!(finding["summary"].as_str().unwrap().contains("100% of them on lane 3"), "{finding}");

    let report = desk("opa:48", &[BAD_UPLINK]).json("check --sim s.toml");
    assert_eq!(report["findings"][0]["evidence"]["ends"][0]["module"]["vendor"], "Simulated");
    let old = desk("ib:36", &[BAD_UPLINK, "kind = 'agent'; counters = 'narrow'"])
        .json("check --sim s.toml");
    assert_eq!(old["findings"][0]["kind"], "bad_cable");
    assert!(old["findings"][0]["evidence"]["ends"][0].get("module").is_none());
}

#[test]
fn a_hosts_adapters_that_drop_together_are_one_finding() {
    let names = [
        "kind = 'describe'; on = '7'; text = 'gpu1 mlx5_0'",
        "kind = 'describe'; on = '25'; text = 'gpu1 mlx5_1'",
    ];
    for (fault, expected) in [
        (
            "kind = 'reboot'; on = '7,25'; at = '500ms'",
            "node_rebooted gpu1 gpu1 leaf001:7 leaf002:7",
        ),
        (
            "kind = 'link_down'; on = '7,25'; at = '1s'; for = '100ms'",
            "node_rebooted gpu1 gpu1 leaf001:7 leaf002:7",
        ),
        (
            "kind = 'link_down'; on = '7,25'; at = '1s'",
            "link_not_active gpu1 gpu1 leaf001:7 leaf002:7",
        ),
        ("kind = 'link_down'; on = '7'; at = '1s'; for = '100ms'", "link_flapping leaf001:7 gpu1"),
    ] {
        assert_eq!(
            findings(&desk("ib:36", &[names[0], names[1], fault]).json("check --sim s.toml")),
            [expected]
        );
    }
}

#[test]
fn limits_come_from_flags_and_the_configuration() {
    let desk = desk("ib:36", &[BAD_UPLINK]);
    desk.write("lax.toml", "[limit]\nbit_error_rate = 1e-6\n");
    for (flags, status) in [
        ("", 2),
        ("--limit errors_for_critical=100", 1),
        ("--config lax.toml", 0),
        ("--config lax.toml --limit bit-error-rate=1e-12", 2),
    ] {
        assert_eq!(desk.run(&format!("check --sim s.toml {flags}")).status, status, "{flags}");
    }
    for (limit, cause) in [
        ("stalled=5", "must be from 0.001 to 1"),
        ("stall=1", "unknown field"),
        ("full", "write --limit like"),
        ("full=nan", "must be from"),
    ] {
        let run = desk.run(&format!("check --sim s.toml --limit {limit}"));
        assert!(run.status == 3 && run.err.contains(cause), "{run:?}");
    }
}

#[test]
fn a_silence_sets_a_finding_aside_until_it_ends() {
    let desk = desk("ib:36", &[BAD_UPLINK]);
    let with = |silence: &str| {
        desk.write("c.toml", format!("\n[[silence]]\n{}\n", silence.replace("; ", "\n")));
        desk.run("check --sim s.toml --config c.toml")
    };
    for (silence, status, text) in [
        (
            "on = 'leaf002:20'; until = 2999-01-01",
            0,
            "Silenced until 2999-01-01 00:00 UTC: bad_cable at leaf002 port 20 (T-17)",
        ),
        (
            "on = ['x', 'SPINE00[1-2]']; until = '2999-01-01T12:00:00+02:00'",
            0,
            "2999-01-01 10:00 UTC",
        ),
        (
            "on = '0x248A070301000002'; kind = 'bad_cable'; until = 2999-01-01",
            0,
            "nothing but 1 silenced finding",
        ),
        ("on = 'leaf002:2'; until = 2999-01-01", 2, "CRITICAL"),
        ("kind = 'congestion'; until = 2999-01-01", 2, "CRITICAL"),
        ("on = 'leaf002'; until = 2001-01-01", 2, "The silence \"T-17\" ended at 2001-01-01"),
        ("on = 'leaf002'", 3, "missing field `until`"),
        ("on = 'leaf002'; until = 'soon'", 3, "write `until` like"),
        ("until = 2999-01-01", 3, "would hide everything"),
        ("kind = 'bad'; until = 2999-01-01", 3, "line 4: unknown variant"),
    ] {
        let run = with(&format!("reason = 'T-17'; {silence}"));
        assert!(
            run.status == status && (run.out.contains(text) || run.err.contains(text)),
            "{silence}: {run:?}"
        );
    }
    with("reason = 'T-17'; on = 'leaf002'; until = 2999-01-01");
    let silenced = &desk.json("check --sim s.toml --config c.toml")["silenced"][0];
    assert_eq!(
        [&silenced["kind"], &silenced["reason"], &silenced["until"]],
        ["bad_cable", "T-17", "2999-01-01T00:00:00Z"]
    );
}

#[test]
fn a_path_shows_the_links_that_the_traffic_really_takes() {
    for fabric in ["ib:54", "opa:72"] {
        let desk = desk(fabric, &["kind = 'flow'; on = 'cn00030'; to = 'cn00007'; load = 0.6"]);
        let routes = desk.json("path cn00030 cn00007 --sim s.toml")["routes"].take();
        for (route, used) in routes.as_array().unwrap().iter().zip([0.6, 0.0]) {
            assert_eq!((&route["end"], &route["adaptive"]), (&json!("arrived"), &json!(false)));
            assert_eq!(route["hops"].as_array().unwrap().len(), 4);
            for share in column(&route["hops"], "used") {
                assert_near(share, used);
            }
        }
    }
}

#[test]
fn a_path_names_its_faults_and_says_when_it_is_one_of_many_or_broken() {
    let faulty =
        desk("ib:36", &[INCAST, SLOW, BAD_UPLINK, "kind = 'adaptive_routing'; on = 'leaf002'"]);
    let report = faulty.json("path cn00026 cn00007 --sim s.toml");
    assert_eq!(findings(&report), ["congestion slow_receiver leaf001:7 cn00007"]);
    let hops = &report["routes"][0]["hops"];
    assert_eq!((&hops[0]["held_up_by"], &hops[3]["findings"]), (&json!([0]), &json!([0])));
    let run = faulty.run("path cn00026 cn00007 --sim s.toml");
    assert!(
        run.status == 0 && run.out.contains("one path of many") && run.out.contains("held up"),
        "{run:?}"
    );
    assert_eq!(faulty.run("path cn00026 cn00007 --sim s.toml --format csv").out.lines().count(), 9);

    let run = desk("ib:36", &["kind = 'not_active'; on = 'cn00007'"])
        .run("path cn00026 cn00007 --sim s.toml");
    assert!(run.status == 1 && run.out.contains("leaf002 has no route"), "{run:?}");
    for (ends, cause) in [
        ("cn00001 nobody", "no node is called"),
        ("7 cn00007", "are the same"),
        ("hosts 1", "names 36 ports"),
    ] {
        assert!(faulty.run(&format!("path {ends} --sim s.toml")).err.contains(cause), "{ends}");
    }
}

#[test]
fn a_job_is_told_only_of_the_links_that_it_uses() {
    let on_route = BAD_UPLINK.replace("leaf002:20", "leaf002:26");
    let adaptive = "kind = 'adaptive_routing'";
    let flap = "kind = 'link_down'; on = 'leaf002:20'; at = '1s'";
    // The way to LID 7 leaves leaf002 by its eighth uplink.
    for (faults, hosts, kinds, links_by) in [
        (&[BAD_UPLINK][..], "cn[00007,00030]", &[][..], "forwarding_tables"),
        (&[&on_route], "cn[00007,00030]", &["bad_cable"], "forwarding_tables"),
        (&[BAD_UPLINK, adaptive], "cn[00007,00030]", &["bad_cable"], "shortest_paths"),
        (&[flap], "cn[00007,00030]", &["link_not_active"], "forwarding_tables"),
        (&[flap, &on_route, INCAST], "cn[00030-00036]", &[], "forwarding_tables"),
        (&[INCAST], "cn[00029-00036]", &["congestion"], "forwarding_tables"),
        (
            &["kind = 'link_down'; on = 'cn00031'"],
            "cn[00030-00036]",
            &["host_missing"],
            "forwarding_tables",
        ),
    ] {
        let report = desk("ib:36", faults).json(&format!("check --sim s.toml --hosts {hosts}"));
        assert_eq!(column(&report["findings"], "kind"), kinds, "{faults:?}");
        assert_eq!(
            (&report["scope"]["links_by"], report["status"] == "ok"),
            (&json!(links_by), kinds.is_empty())
        );
    }
    let desk = desk("ib:36", &[]);
    assert_eq!(
        desk.json("check --sim s.toml --hosts cn[00007,00030]")["scope"]["links"]
            .as_array()
            .unwrap()
            .len(),
        8
    );
    for (hosts, cause) in
        [("gpu[1-2]", "none of gpu[1-2] is on this fabric"), ("cn[1-", "never closed")]
    {
        let run = desk.run(&format!("check --sim s.toml --hosts {hosts}"));
        assert!(run.status == 3 && run.err.contains(cause), "{run:?}");
    }
}

#[test]
fn a_host_with_several_adapters_is_one_host_and_one_that_lacks_a_link_is_noticed() {
    let desk = desk(
        "ib:36",
        &["kind = 'link_down'; on = 'cn00022'", &BAD_UPLINK.replace("leaf002:20", "cn00020")],
    );
    let names = (1..=4).flat_map(|host| [(host, host, 0), (host + 18, host, 1)]);
    let map = names.map(|(lid, host, rail)| {
        format!("{:#x} \"gpu{host}.site mlx5_{rail}\"\n", 0xb859_9f03_0000_0000_u64 + 16 * lid)
    });
    desk.write("names", map.collect::<String>());
    let report = desk.json("check --sim s.toml --node-name-map names --hosts gpu[1-4]");
    assert_eq!(column(&report["findings"], "kind"), ["bad_cable", "host_missing"]);
    assert_eq!(
        report["findings"][1]["evidence"],
        json!({"hosts": "gpu4", "links": 1, "usual_links": 2})
    );
    let routes = desk.json("path gpu1 gpu2 --sim s.toml --node-name-map names")["routes"].take();
    assert_eq!(column(&routes, "lid"), [2, 1, 20, 19]);
}

#[test]
fn findings_name_the_jobs_that_they_touch() {
    let desk = desk("ib:36", &[BAD_UPLINK, INCAST]);
    let jobs = "JOBID NAME USER NODELIST\n1 io\x1b[2J ann cn00007\n2 train bo cn[00026-00027]\n3 mpi cy cn[00010,00033]\n";
    desk.write("jobs", jobs);
    let report = desk.json("check --sim s.toml --jobs jobs");
    let roles = |finding: usize| {
        let jobs = report["findings"][finding]["evidence"]["jobs"].as_array().unwrap().iter();
        jobs.map(|job| format!("{} {}", job["id"].as_str().unwrap(), job["role"].as_str().unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (roles(0), roles(1)),
        (vec!["3 may_cross".to_owned()], vec!["1 on_host".to_owned(), "2 held_up".to_owned()])
    );
    let run = desk.run_with_input("check --sim s.toml --jobs -", jobs);
    assert!(run.out.contains("Running there: job 1 (io\\u{1b}[2J, ann)"), "{run:?}");
    let run = desk.run_with_input("check --sim s.toml --jobs -", "JOBID NODELIST\n1 cn[0000");
    assert!(run.status == 3 && run.err.contains("line 2"), "{run:?}");
}

#[test]
fn two_saved_sweeps_show_congestion() {
    let desk = desk("ib:36", &[INCAST, SLOW]);
    assert_eq!(desk.run("sweep --sim s.toml --count 1 --save a").status, 0);
    assert_eq!(desk.run("sweep --sim s.toml --count 2 --save b").status, 0);
    for from in ["a b --interval 10s", "b"] {
        let found = findings(&desk.json(&format!("check --from {from}")));
        assert_eq!(found, ["congestion slow_receiver leaf001:7 cn00007"], "{from}");
    }
}
