//! Files, plans, differences and acceptance, as a user meets them.

use serde_json::{Value, json};

use crate::{Desk, column};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/formats/tests/files");

fn plug(on: &str, to: &str) -> String {
    format!("kind = 'plug'; on = '{on}'; to = '{to}'")
}

/// Has `good.net` and `good.csv`, the fabric of `s.toml` without its faults.
fn desk(faults: &[&str]) -> Desk {
    let desk = Desk::with_faults(faults);
    desk.write("good.net", desk.run("topology --sim ib:36 --format ibnetdiscover").out);
    desk.write("good.csv", desk.run("topology --sim ib:36 --format csv").out);
    desk
}

/// Each finding's kind, and a field of it.
fn findings(report: &Value, field: &str) -> Vec<String> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|it| format!("{}: {}", it["kind"].as_str().unwrap(), it[field].as_str().unwrap()))
        .collect()
}

#[test]
fn a_snapshot_gives_a_colleague_the_same_findings() {
    for fabric in ["ib:36", "opa:36"] {
        let desk = Desk::new();
        let fault =
            "[[fault]]\nkind = 'errors'\non = 'leaf001:7'\ncounter = 'rcv_errors'\nper_second = 40";
        desk.write("s.toml", format!("fabric = '{fabric}'\nclock = 'virtual'\n{fault}"));
        assert_eq!(desk.run("sweep --sim s.toml --count 2 --interval 10s --save s.gz").status, 0);
        let report = desk.json("check --from s.gz");
        assert_eq!(column(&report["findings"], "kind"), ["bad_cable"], "{fabric}");
        assert_eq!(
            (&report["findings"][0]["evidence"]["count"], &report["source"]["simulated"]),
            (&json!(400), &json!(true))
        );
        assert_eq!(desk.run("diff s.gz --sim s.toml").status, 0);

        let piped = desk.run("sweep --sim s.toml --save -").out;
        assert!(desk.run_with_input("check --from -", &piped).out.contains("lifetime totals"));
        let cut = desk.run_with_input("check --from -", &piped[..piped.len() / 2]);
        assert!(cut.status == 3 && cut.out.is_empty() && cut.err.contains("truncated"), "{cut:?}");
    }
}

#[test]
fn two_dumps_give_rates_and_the_links_that_went() {
    let desk = Desk::new();
    let dump = std::fs::read_to_string(format!("{FILES}/fabric.db_csv")).unwrap();
    let later = dump.replace("04:00:00", "05:00:00").replace("1,0,11160,", "1,0,14760,");
    desk.write("a", &dump);
    desk.write(
        "b",
        later
            .lines()
            .filter(|line| !line.contains("00c0"))
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    );
    let report = desk.json("check --from a b");
    let finding =
        |kind| report["findings"].as_array().unwrap().iter().find(|it| it["kind"] == kind).unwrap();
    assert_eq!(
        (&finding("bad_cable")["evidence"]["per_hour"], &report["watched_seconds"]),
        (&json!(3600.0), &json!(3600.0))
    );
    assert_eq!(finding("bad_cable")["ports"][1]["panel"], "1/2/1");
    assert!(desk.run("check --from b a").err.contains("give the earlier one first"));
    assert!(desk.run("check --from a a").err.contains("--interval"));
    assert!(
        desk.run(&format!("check --from a {FILES}/omni-path.xml"))
            .err
            .contains("no node in common")
    );

    let desk = self::desk(&["kind = 'link_down'; on = 'leaf001:7'"]);
    desk.run("sweep --sim ib:36 --save before");
    desk.run("sweep --sim s.toml --save after");
    let gone = findings(&desk.json("check --from before after --interval 1h"), "summary");
    assert!(
        gone.iter().any(
            |it| it.starts_with("link_not_active: The link between leaf001 port 7 and cn00007")
        ),
        "{gone:?}"
    );
}

#[test]
fn the_twin_of_a_dump_starts_from_its_counters_and_its_slow_link() {
    let desk = Desk::new();
    desk.write("twin.toml", format!("fabric = '{FILES}/fabric.db_csv'\nclock = 'virtual'"));
    let sweep = desk.json("sweep --sim twin.toml");
    let ports = sweep["ports"].as_array().unwrap();
    let host = &ports.iter().find(|port| port["guid"] == "0x00000000000000b0").unwrap()["counters"];
    assert_eq!(
        (&host["symbol_errors"], &host["rcv_errors"]),
        (&json!(11_160), &json!(u64::MAX - 39))
    );
    assert!(
        (0..1_000_000_000).contains(&(host["xmit_data"].as_u64().unwrap() - 53_851_965_980_970))
    );
    let kinds = |report: Value| {
        let mut kinds = findings(&report, "severity");
        kinds.retain(|kind| kind.starts_with("bad_cable") || kind.starts_with("link_degraded"));
        kinds
    };
    let from_file = kinds(desk.json(&format!("check --from {FILES}/fabric.db_csv")));
    assert_eq!((from_file.len(), kinds(desk.json("check --sim twin.toml"))), (2, from_file));
}

#[test]
fn the_twin_of_an_omni_path_snapshot_has_its_lost_lane_and_its_totals() {
    for how in ["--from", "--interval 10ms --sim"] {
        let report = Desk::new().json(&format!("check {how} {FILES}/omni-path.xml"));
        let summaries = findings(&report, "summary").concat();
        assert!(
            summaries.contains("lost 1 of its 4 lanes") && summaries.contains("2,000"),
            "{summaries}"
        );
    }
}

#[test]
fn a_fabric_agrees_with_every_record_of_itself() {
    let desk = desk(&[]);
    desk.write("good.json", desk.run("topology --sim ib:36 --format json").out);
    for plan in ["good.net", "good.csv", "good.json"] {
        let report = desk.json(&format!("check --sim s.toml --plan {plan}"));
        assert_eq!(
            (&report["status"], &report["plan"]["cables_in_place"]),
            (&json!("ok"), &json!(72)),
            "{plan}"
        );
    }
    assert_eq!(desk.run("check --from good.net --plan good.csv").status, 0);
    assert_eq!(desk.run("check --from good.net --checks counters").status, 3);
    for other in ["lst", "net", "ports"] {
        let run = desk.run(&format!("diff {FILES}/fabric.db_csv {FILES}/fabric.{other}"));
        assert!(run.status == 0 && run.out.starts_with("No change"), "{run:?}");
    }
    for plan in ["plan.csv", "plan.topo", "plan.xml"] {
        let report =
            desk.json(&format!("check --sim {FILES}/{plan} --plan {FILES}/{plan} --interval 10ms"));
        assert_eq!(report["plan"]["cables_in_place"], report["plan"]["cables"], "{plan}");
    }
    let omni_path =
        desk.json(&format!("check --from {FILES}/omni-path.xml --plan {FILES}/plan.xml"));
    assert_eq!(omni_path["plan"]["cables_in_place"], 1);
    assert!(
        desk.run(&format!("check --sim ib:2 --interval 1ms --plan {FILES}/plan.xml"))
            .err
            .contains("Omni-Path")
    );
}

#[test]
fn the_plan_says_which_cable_to_move() {
    let desk = desk(&[&plug("cn00001:1", "leaf001:2"), &plug("cn00002:1", "leaf001:1")]);
    let swapped = findings(&desk.json("check --sim s.toml --plan good.csv"), "advice");
    assert_eq!(swapped, ["miscabled: Swap the cables in leaf001 port 1 and leaf001 port 2."]);

    let desk = self::desk(&[
        &plug("cn00020:1", "leaf001:9"),
        "kind = 'link_down'; on = 'leaf002:30'",
        "kind = 'degrade'; on = 'leaf001:20'; width = 1",
    ]);
    desk.write("now.net", desk.run("topology --sim s.toml --format ibnetdiscover").out);
    let report = desk.json("check --from now.net --plan good.net");
    assert_eq!(
        column(&report["findings"], "kind"),
        ["miscabled", "link_missing", "link_missing", "link_degraded"]
    );
    assert_eq!(
        report["findings"][0]["advice"],
        "Move the cable from leaf001 port 9 to leaf002 port 2."
    );
    let summaries = findings(&report, "summary").join("\n");
    assert!(
        summaries.contains("cn00009 mlx5_0 is not in the fabric")
            && summaries.contains("no link between leaf002 port 30"),
        "{summaries}"
    );
    let reverse = desk.json("check --from good.net --plan now.net");
    assert_eq!(
        column(&reverse["findings"], "kind"),
        ["miscabled", "link_unexpected", "link_unexpected"]
    );
}

/// Doing as the findings say must give the planned fabric, with a move for each cable that is wrong.
#[test]
fn any_shuffle_of_cables_is_undone_by_the_moves_that_are_named() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let mut hosts: Vec<u32> = (1..=36).collect();
        random.shuffle(&mut hosts);
        hosts.truncate(random.usize(2..10));
        let home = |host: u32| format!("leaf{:03}:{}", host.div_ceil(18), (host - 1) % 18 + 1);
        let wrong = |at: usize| home(hosts[(at + 1) % hosts.len()]);
        let faults: Vec<String> =
            (0..hosts.len()).map(|at| plug(&format!("cn{:05}:1", hosts[at]), &wrong(at))).collect();
        let desk = desk(&Vec::from_iter(faults.iter().map(String::as_str)));
        let report = desk.json("check --sim s.toml --plan good.csv");
        let place = |port: &Value| {
            format!("leaf00{}:{}", &port["guid"].as_str().unwrap()[17..], port["port"])
        };
        let findings = report["findings"].as_array().unwrap().iter();
        let moves = findings.flat_map(|finding| finding["evidence"]["moves"].as_array().unwrap());
        let mut moves: Vec<_> =
            moves.map(|step| (place(&step["from"]), place(&step["to"]))).collect();
        let mut expected: Vec<_> =
            (0..hosts.len()).map(|at| (wrong(at), home(hosts[at]))).collect();
        moves.sort();
        expected.sort();
        assert_eq!(moves, expected);
    }
}

#[test]
fn switches_and_adapters_without_names_are_known_by_their_place() {
    let desk = desk(&[
        "kind = 'describe'; on = 'cn00004'; text = 'MT4129 ConnectX7   Mellanox Technologies'",
        &plug("cn00001:1", "leaf001:2"),
        &plug("cn00002:1", "leaf001:1"),
        "kind = 'describe'; on = 'switches'; text = 'Quantum Mellanox Technologies'",
    ]);
    let sheet = desk.run("topology --sim ib:36 --format csv").out.replace("_guid", "_note");
    desk.write("names.csv", sheet);
    let report = desk.json("check --sim s.toml --plan names.csv");
    assert_eq!(
        (column(&report["findings"], "kind"), &report["plan"]["cables_in_place"]),
        (vec![&json!("miscabled")], &json!(70))
    );
}

#[test]
fn an_old_driver_s_name_is_found_before_the_factory_s_text() {
    let desk = desk(&[
        "kind = 'describe'; on = 'cn00002'; text = 'db MT23108 InfiniHost Mellanox Technologies'",
    ]);
    desk.write("plan.topo", "MTS2400 leaf002\n  P1 -> MT23108 db P1\n");
    let advice = findings(&desk.json("check --sim s.toml --plan plan.topo"), "advice");
    assert_eq!(
        advice[0],
        "miscabled: Free leaf002 port 1, and move the cable from leaf001 port 2 into it."
    );
}

#[test]
fn a_plan_may_cover_a_part_and_may_contradict_itself() {
    let desk = desk(&[]);
    desk.write(
        "wrong.csv",
        "from;from port;to;to port\nleaf001;1;cn00001;1\nLEAF001;P1;cn00002;1\n",
    );
    let report = desk.json("check --from good.net --plan wrong.csv");
    assert!(
        findings(&report, "summary")[0]
            .contains("more than one cable to 1 port: leaf001 port 1 (lines 2, 3)")
    );
    // The other 16 hosts of that switch; not those of another, and no trunk.
    assert_eq!(
        (column(&report["findings"], "kind").len(), &report["plan"]["links_outside"]),
        (17, &json!(54))
    );
    let alone = desk.run("topology wrong.csv");
    assert!(
        alone.out.contains("0 switches, 3 hosts, 2 links")
            && alone.err.contains("contradicts itself"),
        "{alone:?}"
    );
    assert!(
        desk.run("topology --sim wrong.csv")
            .err
            .contains("line 3: LEAF001 port P1 has a second cable")
    );
}

#[test]
fn diff_names_each_kind_of_change() {
    let desk = desk(&[
        "kind = 'link_down'; on = 'leaf001:9'",
        &plug("leaf002:30", "leaf002:31"),
        "kind = 'degrade'; on = 'leaf001:20'; width = 1",
        "kind = 'describe'; on = 'cn00003'; text = 'login1 mlx5_0'",
    ]);
    let mut before = desk.json("topology --sim ib:36");
    before["manager_lid"] = json!(2);
    let before = before.to_string().replace("0xb8599f030000005", "0xb8599f03000009f");
    desk.write("before.json", before);
    let changes = &desk.json("diff before.json --sim s.toml")["changes"];
    assert_eq!(
        column(changes, "kind"),
        [
            "manager_changed",
            "node_removed",
            "node_replaced",
            "node_renamed",
            "link_removed",
            "link_removed",
            "link_removed",
            "link_added",
            "link_rate_changed"
        ]
    );
    assert_eq!(
        (&changes[2]["from"], &changes[2]["to"]),
        (&json!("0xb8599f03000009f0"), &json!("0xb8599f0300000050"))
    );
    assert_eq!((&changes[8]["to"], &changes[8]["ports"][0]["port"]), (&json!("1xEDR"), &json!(20)));
    let statuses = [
        "good.net good.net",
        "good.net --sim s.toml",
        "good.net lost",
        "good.net good.csv",
        "- -",
        "--bad",
    ]
    .map(|files| desk.run(&format!("diff {files}")).status);
    assert_eq!(statuses, [0, 1, 2, 2, 2, 2]);
}

#[test]
fn acceptance_needs_time_load_and_no_fault() {
    let verdicts = |desk: &Desk, flags: &str| {
        let report = desk.json(&format!("check --sim s.toml {flags}"));
        let mut counts = std::collections::BTreeMap::new();
        for link in report["links"].as_array().unwrap() {
            *counts.entry(link["reason"].as_str().unwrap_or("pass").to_owned()).or_insert(0) += 1;
        }
        format!("{} {counts:?}", desk.run(&format!("check --sim s.toml {flags}")).status)
    };
    let healthy =
        desk(&["kind = 'count'; on = 'leaf001:3'; counter = 'symbol_errors'; add = 5000"]);
    assert_eq!(verdicts(&healthy, "--accept --interval 28s"), r#"3 {"too_short": 72}"#);
    assert_eq!(verdicts(&healthy, "--accept --interval 31s"), r#"0 {"pass": 72}"#);
    healthy.write("s.toml", "fabric = 'ib:36'\nclock = 'virtual'\nload = 0");
    assert_eq!(verdicts(&healthy, "--accept --interval 31s"), r#"3 {"idle": 72}"#);

    let faulty = desk(&[
        "kind = 'errors'; on = 'leaf001:3'; counter = 'symbol_errors'; per_second = 5",
        "kind = 'errors'; on = 'leaf001:4'; counter = 'symbol_errors'; per_second = 0.09",
        "kind = 'degrade'; on = 'leaf001:20'; width = 1",
        "kind = 'link_down'; on = 'leaf002:30'; at = '10s'",
    ]);
    assert_eq!(
        verdicts(&faulty, "--accept --interval 60s"),
        r#"2 {"bad_cable": 1, "link_degraded": 1, "link_not_active": 1, "pass": 68, "too_short": 1}"#
    );
    assert_eq!(verdicts(&faulty, "--interval 60s --accept cn00007 leaf002:1"), r#"0 {"pass": 2}"#);

    faulty.write("s.toml", format!("fabric = '{FILES}/fabric.net'\nclock = 'virtual'"));
    assert_eq!(verdicts(&faulty, "--interval 124m --accept gpu1"), r#"3 {"too_short": 1}"#);
    assert_eq!(
        verdicts(&faulty, "--interval 126m --accept gpu1 leaf:9"),
        r#"2 {"link_not_active": 1, "pass": 1}"#
    );
}

#[test]
fn slurm_gets_leaves_with_hosts_and_spines_with_leaves() {
    let lines = |desk: &Desk| {
        let out = desk.run("topology --sim s.toml --format slurm").out;
        Vec::from_iter(
            out.lines().filter_map(|line| Some(line.strip_prefix("SwitchName=")?.to_owned())),
        )
    };
    assert_eq!(
        lines(&desk(&[])),
        [
            "leaf001 Nodes=cn[00001-00018]",
            "leaf002 Nodes=cn[00019-00036]",
            "spine001 Switches=leaf[001-002]",
            "spine002 Switches=leaf[001-002]"
        ]
    );
    let odd = desk(&[
        &plug("cn00036:1", "spine002:36"),
        "kind = 'describe'; on = 'cn00002'; text = 'cn00001 mlx5_1'",
        "kind = 'describe'; on = 'cn00003'; text = 'x,y Nodes=all'",
        "kind = 'describe'; on = 'spine001'; text = 'spine 1 [old]'",
    ]);
    assert_eq!(
        lines(&odd),
        [
            "leaf001 Nodes=cn[00001,00004-00018]",
            "leaf002 Nodes=cn[00019-00035]",
            "spine002-hosts Nodes=cn00036",
            "spine002 Switches=leaf[001-002],spine002-hosts",
            "spine-1-old Switches=leaf[001-002]"
        ]
    );
}
