//! What is missing from a fabric, found with no plan.

use super::*;

fn desk(fabric: &str, faults: &[&str]) -> Desk {
    let desk = Desk::with_faults(faults);
    let scenario = fs::read_to_string(desk.0.path().join("s.toml")).unwrap();
    desk.write("s.toml", scenario.replace("ib:36", fabric));
    desk
}

/// The one finding of a fabric with these faults.
#[track_caller]
fn only_finding(fabric: &str, faults: &[&str]) -> Value {
    let report = desk(fabric, faults).json("check --sim s.toml");
    assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{faults:?}: {report:#}");
    assert_eq!(report["status"], "warning");
    report["findings"][0].clone()
}

fn down(target: &str) -> String {
    format!("kind = 'link_down'; on = '{target}'")
}

#[test]
fn healthy_fabrics_of_every_shape_have_their_design_checked_and_no_finding() {
    for fabric in ["ib:100", "ib:700", "opa:100", "rail:70", "xdr:100"] {
        let report = desk(fabric, &[]).json("check --sim s.toml");
        assert_eq!(report["status"], "ok", "{fabric}: {report:#}");
        let states = column(&report["checked"], "state");
        assert_eq!(states[..2], ["checked", "checked"], "{fabric}");
    }
}

#[test]
fn each_absence_is_one_finding_that_says_where_it_belongs() {
    for (fabric, target, kind, words, hosts) in [
        ("rail:64", "leaf004:37", "link_missing", "port 37 to spine002 port 13", 0),
        ("opa:96", "leaf001:30", "link_missing", "port 30 to spine001 port 6", 0),
        ("rail:64", "spine005", "switch_missing", "probably spine005", 0),
        ("rail:64", "leaf004", "switch_missing", "32 hosts lack the rail mlx5_3", 32),
        ("rail:64", "gpu0005 mlx5_3", "link_missing", "mlx5_3, which belongs in leaf004 port 5", 1),
        ("ib:100", "cn00020", "host_missing", "leaf002 port 2", 0),
    ] {
        let finding = only_finding(fabric, &[&down(target)]);
        assert_eq!(finding["kind"], kind, "{target}");
        assert_eq!(finding["evidence"]["expected_by"], "peers");
        assert!(finding["summary"].as_str().unwrap().contains(words), "{finding:#}");
        assert_eq!(finding["hosts"].as_array().unwrap().len(), hosts, "{target}");
    }
}

#[test]
fn two_swapped_rails_are_one_finding() {
    let swap = [
        "kind = 'plug'; on = 'gpu0005 mlx5_3:1'; to = 'leaf005:5'",
        "kind = 'plug'; on = 'gpu0005 mlx5_4:1'; to = 'leaf004:5'",
    ];
    let finding = only_finding("rail:64", &swap);
    assert_eq!((&finding["kind"], &finding["hosts"]), (&json!("miscabled"), &json!(["gpu0005"])));
    assert!(finding["advice"].as_str().unwrap().starts_with("Swap the cables in leaf004 port 5"));
}

#[test]
fn what_is_missing_counts_for_the_hosts_that_it_concerns() {
    let desk = desk("rail:64", &[&down("gpu0005 mlx5_3"), &down("leaf001:37")]);
    let kinds = |hosts: &str| {
        let report = desk.json(&format!("check --sim s.toml --hosts {hosts}"));
        Vec::from_iter(report["findings"].as_array().unwrap().iter().map(|it| it["hosts"].clone()))
    };
    assert_eq!(kinds("gpu0005"), [json!(["gpu0005"])]);
    assert_eq!(kinds("gpu0006"), Vec::<Value>::new());
    assert_eq!(kinds("gpu0006,gpu0040"), [json!([])]);
    let accepted = desk.run("check --sim s.toml --accept gpu0005 --interval 130m");
    assert!(
        accepted.status == 2 && accepted.out.contains("7 links passed, 1 failed"),
        "{}",
        accepted.out
    );
}

#[test]
fn a_rail_that_is_dead_on_every_host_counts_for_each_of_them() {
    for (fabric, leaves) in [("rail:32", "leaf004"), ("rail:64", "leaf004,leaf012")] {
        let desk = desk(fabric, &[&down(leaves)]);
        let report = desk.json("check --sim s.toml --hosts gpu0005");
        super::only_finding(&report, "switch_missing", "have 7 links instead of 8");
        assert_eq!(desk.run("check --sim s.toml --accept gpu0005 --interval 130m").status, 2);
    }
}

#[test]
fn a_host_that_is_off_fails_acceptance_and_the_others_get_their_verdicts() {
    let desk = desk("rail:32", &[&down("gpu0005")]);
    let accepted = desk.run("check --sim s.toml --accept gpu[0004-0006] --interval 130m");
    assert_eq!(accepted.status, 2, "{}", accepted.out);
    assert!(accepted.out.contains("16 links passed") && accepted.out.contains("name of gpu0005"));
    assert_eq!(desk.run("check --sim s.toml --accept gpu0005").status, 3);
}

#[test]
fn a_ring_has_no_pattern_and_says_so() {
    let mut plan = "a_name,a_port,b_name,b_port\n".to_owned();
    for switch in 0..6 {
        plan += &format!("sw{switch},11,sw{},12\n", (switch + 1) % 6);
        for host in 1..=3 + switch % 2 {
            plan += &format!("sw{switch},{host},cn{switch}{host},1\n");
        }
    }
    let desk = Desk::new();
    desk.write("ring.csv", plan);
    let report = desk.json("check --sim ring.csv --interval 50ms --checks counters,design");
    assert_eq!(report["findings"], json!([]));
    assert!(
        report["checked"][1]["reason"].as_str().unwrap().starts_with("no pattern"),
        "{report:#}"
    );
}

#[test]
fn a_lost_plane_is_one_finding() {
    for (target, hosts) in
        [("gpu0002:3", 1), ("0x248a070301020002:80", 0), ("0x248a070301020002", 28)]
    {
        let finding = only_finding("xdr:100", &[&down(target)]);
        assert_eq!(finding["kind"], "plane_down", "{target}");
        assert_eq!(finding["hosts"].as_array().unwrap().len(), hosts, "{target}");
    }
}

#[test]
fn planes_that_an_adapter_does_not_show_are_no_fault_and_slurm_gets_whole_switches() {
    let desk = desk("xdr:100", &["kind = 'agent'; on = 'hosts'; counters = 'first_plane'"]);
    let report = desk.json("check --sim s.toml");
    assert_eq!(
        (&report["status"], &report["checked"][0]["state"]),
        (&json!("ok"), &json!("partly"))
    );
    let tree = desk.run("topology --sim s.toml --format slurm").out;
    let lines = Vec::from_iter(tree.lines().filter(|line| line.starts_with("SwitchName")));
    assert_eq!(
        lines,
        [
            "SwitchName=leaf001 Nodes=gpu[0001-0072]",
            "SwitchName=leaf002 Nodes=gpu[0073-0100]",
            "SwitchName=spine001 Switches=leaf[001-002]",
            "SwitchName=spine002 Switches=leaf[001-002]"
        ]
    );
}
