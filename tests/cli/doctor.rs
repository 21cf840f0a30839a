use super::*;

fn statuses(report: &Value, wanted: &str) -> Vec<String> {
    let checks =
        report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == wanted);
    checks.map(|check| check["name"].as_str().unwrap().to_owned()).collect()
}

fn desk(fabric: &str, settings: &str, faults: &[&str]) -> Desk {
    let desk = Desk::with_faults(faults);
    let scenario = fs::read_to_string(desk.0.path().join("s.toml")).unwrap();
    desk.write(
        "s.toml",
        format!("latency = '200us'\n{settings}\n{}", scenario.replace("ib:36", fabric)),
    );
    desk
}

#[test]
fn a_healthy_fabric_answers_every_attribute_of_its_technology() {
    for (fabric, last) in
        [("ib:36", "host port-extended-speeds-counters"), ("opa:72", "host error-info")]
    {
        let desk = desk(fabric, "", &[]);
        let report = desk.json("doctor --sim s.toml");
        assert_eq!(
            (&report["status"], desk.run("doctor --sim s.toml").status),
            (&json!("ok"), 0),
            "{report}"
        );
        let passed = statuses(&report, "ok");
        assert!(passed.len() > 22 && passed.iter().any(|it| it == last), "{passed:?}");
    }
}

#[test]
fn each_obstacle_is_the_first_failure_and_has_a_cure() {
    for (fabric, settings, fault, first, cure) in [
        ("ib:36", "m_key = 7", "kind = 'slow'; latency = '1us'", "m_key", "--m-key"),
        ("ib:36", "", "kind = 'silent'; on = 'leaf001'", "m_key", "FABWATCH_M_KEY"),
        (
            "ib:36",
            "",
            "kind = 'no_manager'; never_configured = true",
            "link",
            "start a subnet manager",
        ),
        (
            "ib:36",
            "",
            "kind = 'silent'; to = 'counters'",
            "switch port-counters",
            "share a partition",
        ),
        ("opa:72", "", "kind = 'not_allowed'", "partition", "MgmtAllowed"),
    ] {
        let desk = desk(fabric, settings, &[fault]);
        assert_eq!(statuses(&desk.json("doctor --sim s.toml"), "failed")[0], first, "{fault}");
        let run = desk.run("doctor --sim s.toml");
        assert!(run.status == 1 && run.out.contains(cure), "{run:?}");
    }
    let narrow =
        desk("ib:36", "", &["kind = 'agent'; counters = 'narrow'"]).json("doctor --sim s.toml");
    assert!(
        narrow["status"] == "ok"
            && statuses(&narrow, "absent").contains(&"switch port-counters-extended".to_owned())
    );
}

const FAULTS: [&str; 4] = [
    "kind = 'errors'; on = 'leaf002:5'; counter = 'rcv_errors'; per_second = 40",
    "kind = 'degrade'; on = 'leaf002:26'; width = 1",
    "kind = 'silent'; to = 'counters'; on = 'cn00009'; at = '1s'",
    "kind = 'loss'; probability = 0.01",
];

#[test]
fn a_replay_gives_the_recorded_findings_counters_and_rates_at_any_interval() {
    for fabric in ["ib:200", "opa:200"] {
        let desk = desk(fabric, "", &FAULTS);
        let live = desk.json("check --sim s.toml --capture check.pcap");
        let kinds = |report: &Value| {
            Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|finding| {
                (
                    finding["kind"].clone(),
                    finding["ports"].clone(),
                    // A replay does not read a noisy port twice, so its watch begins a little sooner.
                    finding["evidence"]["per_hour"].as_f64().map(|rate| (rate / 3600.0).round()),
                )
            }))
        };
        assert_eq!(kinds(&live).len(), 3, "{live}");
        assert_eq!(kinds(&desk.json("check --replay check.pcap")), kinds(&live), "{fabric}");
        // This takes other routes, and reads other ends of links.
        assert_eq!(
            desk.json("topology --replay check.pcap --smp-window 16")["links"],
            desk.json("topology --sim s.toml")["links"]
        );

        let live = desk.json("sweep --sim s.toml --count 2 --capture sweep.pcap");
        let replayed = desk.json("sweep --replay sweep.pcap --count 2 --interval 1s");
        for field in ["status", "counters"] {
            assert_eq!(
                column(&replayed["ports"], field),
                column(&live["ports"], field),
                "{fabric} {field}"
            );
        }
        let rates = |sweep: &Value| {
            Vec::from_iter(
                column(&sweep["ports"], "rates")
                    .iter()
                    .filter_map(|rates| rates["xmit_bytes"].as_f64()),
            )
        };
        let (live, replayed) = (rates(&live), rates(&replayed));
        assert!(live.len() > 400 && live.len() == replayed.len());
        assert!(live.iter().zip(&replayed).all(|(a, b)| (a - b).abs() <= 1e-5 * a), "{fabric}");
        assert!(
            desk.run("sweep --replay sweep.pcap --count 0").err.contains("holds only 2 sweeps")
        );
    }
}

#[test]
fn a_bundle_replays_without_keys_or_names() {
    for fabric in ["ib:36", "opa:72"] {
        let desk = desk(fabric, "m_key = 0x1122334455667788", &FAULTS[..1]);
        let run = desk
            .run("doctor --sim s.toml --m-key 0x1122334455667788 --bundle b.tar.gz --anonymize");
        assert_eq!(run.status, 0, "{run:?}");
        let mut unpacked = Vec::new();
        let file = fs::File::open(desk.0.path().join("b.tar.gz")).unwrap();
        std::io::Read::read_to_end(&mut flate2::read::GzDecoder::new(file), &mut unpacked).unwrap();
        let holds = |bytes: &[u8]| unpacked.windows(bytes.len()).any(|window| window == bytes);
        assert!(holds(b"doctor.json") && holds(b"node1 "));
        assert!(
            !holds(b"leaf0")
                && !holds(b"cn000")
                && !holds(&0x1122_3344_5566_7788_u64.to_be_bytes())
        );

        let report = desk.json("check --replay b.tar.gz");
        assert_eq!(
            (column(&report["findings"], "kind"), &report["source"]["simulated"]),
            (vec![&json!("bad_cable")], &json!(true))
        );
        assert_eq!(desk.json("doctor --replay b.tar.gz")["status"], "ok");
    }
}

#[test]
fn a_bundle_holds_what_check_asks_about_a_bad_cable() {
    let fault = "kind = 'errors'; on = 'leaf001:7'; counter = 'symbol_errors'; per_second = 41";
    let desk = desk("ib:36", "", &[fault]);
    desk.run("doctor --sim s.toml --bundle b.tar.gz");
    let run = desk.run("check --replay b.tar.gz");
    assert!(run.out.contains("bad_cable") && run.out.contains("SIM00"), "{run:?}");
}

#[test]
fn a_file_that_is_no_capture_or_is_cut_short_is_called_so() {
    let desk = desk("ib:36", "", &[]);
    desk.run("doctor --sim s.toml --bundle b.tar.gz");
    desk.run("check --sim s.toml --capture c.pcap");
    for name in ["b.tar.gz", "c.pcap"] {
        let whole = fs::read(desk.0.path().join(name)).unwrap();
        desk.write(name, &whole[..whole.len() - 9]);
        let run = desk.run(&format!("topology --replay {name}"));
        assert!(run.err.contains(name) && run.err.contains("cut short"), "{run:?}");
    }
    assert!(desk.run("topology --replay s.toml").err.contains("s.toml: it holds no MADs"));
}
