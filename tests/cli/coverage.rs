//! What a verdict covers, and one finding for one cause.

use serde_json::{Value, json};

use crate::{Desk, column};

fn states(report: &Value) -> Vec<String> {
    let state = |it: &Value| format!("{} {}", it["name"], it["state"]).replace('"', "");
    report["checked"].as_array().unwrap().iter().map(state).collect()
}

#[test]
fn every_result_says_what_was_checked_and_a_named_check_must_be_made() {
    let errors = "kind = 'errors'; on = '7'; counter = 'symbol_errors'; per_second = 500";
    let desk = Desk::with_faults(&[errors]);
    let all = desk.json("check --sim s.toml");
    assert_eq!((states(&all).len(), &*states(&all)[0]), (7, "counters checked"));
    assert!(states(&all).iter().all(|it| it.ends_with(" checked")), "{all}");
    assert_eq!(states(&desk.json("check --sim s.toml --skip leaf002"))[0], "counters partly");

    let chosen = desk.json("check --sim s.toml --checks manager");
    assert_eq!((&chosen["status"], &*states(&chosen)[0]), (&json!("ok"), "counters not_checked"));

    desk.write("t.net", desk.run("topology --sim s.toml --format ibnetdiscover").out);
    let file = desk.run("check --from t.net");
    assert!(file.status == 0 && file.out.contains("Not checked: counters"), "{file:?}");
    assert!(!file.out.lines().next().unwrap().contains("counters"));
    let run = desk.run("check --from t.net --checks chassis");
    assert!(run.status == 3 && run.out.contains("For chassis,"), "{run:?}");
}

#[test]
fn advisories_are_listed_apart_and_leave_the_status_alone() {
    let desk = Desk::with_faults(&["kind = 'describe'; on = 'cn0000[7-8]'; text = 'twin mlx5_0'"]);
    let report = desk.json("check --sim s.toml");
    assert_eq!((&report["status"], &report["findings"]), (&json!("ok"), &json!([])));
    assert_eq!(column(&report["advisories"], "kind"), ["no_standby_manager", "shared_name"]);
    assert!(desk.run("check --sim s.toml").out.contains("Advisory: 2 nodes have a name"));
}

#[test]
fn a_power_cut_is_one_finding_and_a_few_hosts_and_a_bad_cable_keep_their_own() {
    let errors = "kind = 'errors'; on = 'cn00030'; counter = 'symbol_errors'; per_second = 500";
    let cut = Desk::with_faults(&["kind = 'link_down'; on = 'cn000[10-25]'; at = 1", errors]);
    let report = cut.json("check --sim s.toml --interval 5s");
    assert_eq!(column(&report["findings"], "kind"), ["bad_cable", "host_missing"]);
    let outage = &report["findings"][1];
    assert_eq!(outage["evidence"]["hosts"], "cn[00010-00025]");
    assert_eq!(outage["hosts"].as_array().unwrap().len(), 16);

    let few = Desk::with_faults(&["kind = 'link_down'; on = 'cn0001[0-2]'; at = 1"]);
    let report = few.json("check --sim s.toml --interval 5s");
    assert_eq!(column(&report["findings"], "kind"), ["link_not_active"; 3]);
}

#[test]
fn a_part_of_the_fabric_that_goes_out_of_sight_is_said_first_and_once() {
    let desk = Desk::with_faults(&["kind = 'link_down'; on = 'spine00[1-2]'; at = 1"]);
    let report = desk.json("check --sim s.toml --interval 5s");
    assert_eq!(column(&report["findings"], "kind"), ["fabric_partitioned"]);
    assert_eq!(report["findings"][0]["evidence"]["hosts"], "cn[00019-00036]");
    assert_eq!(states(&report)[0], "counters partly");
}

#[test]
fn an_incast_that_fills_several_links_is_one_finding() {
    let mut faults =
        vec!["kind = 'describe'; on = 'cn0003[0-1]'; text = 'target mlx5_0'".to_owned()];
    for (senders, lid) in [("cn0002[0-3]", 30), ("cn0002[4-7]", 31)] {
        faults.push(format!("kind = 'flow'; on = '{senders}'; to = '{lid}'"));
    }
    let desk = Desk::with_faults(&Vec::from_iter(faults.iter().map(String::as_str)));
    let report = desk.json("check --sim s.toml");
    assert_eq!(column(&report["findings"], "id"), ["congestion:host:target"]);
    assert_eq!(report["findings"][0]["evidence"]["waiting_hosts"], "cn[00020-00027]");
}

#[test]
fn counters_that_rise_everywhere_count_only_far_above_a_ports_peers() {
    let rising = |on: &str, counter: &str, rate: u32| {
        format!("kind = 'errors'; on = '{on}'; counter = '{counter}'; per_second = {rate}")
    };
    let dropped = |on: &str, count: u32| {
        format!("kind = 'count'; on = '{on}'; counter = 'link_downed'; add = {count}")
    };
    let rejected = &["packets_rejected"][..];
    for (fault, kinds) in [
        (rising("leaf001:5", "rcv_constraint_errors", 50), rejected),
        (rising("spine001:3", "rcv_switch_relay_errors", 10_000), rejected),
        (rising("spine001:3", "rcv_switch_relay_errors", 100), &[]),
        (rising("switches", "rcv_switch_relay_errors", 10_000), &[]),
        (rising("spine001:3", "vl15_dropped", 5000), rejected),
        (dropped("leaf001:20", 200), &["link_flapping"]),
        (dropped("leaf001:20", 20), &[]),
        (dropped("switches", 200), &[]),
    ] {
        let report = Desk::with_faults(&[&fault]).json("check --sim s.toml");
        assert_eq!(column(&report["findings"], "kind"), kinds, "{fault}");
    }
}

#[test]
fn a_class_of_links_at_half_rate_is_said_once_unless_it_is_meant() {
    let desk = Desk::new();
    let mut fabric =
        "Switch 8 \"S-0000000000000100\" # \"leaf\" enhanced port 0 lid 9 lmc 0\n".to_owned();
    let mut hosts = String::new();
    for host in 1..=4 {
        fabric += &format!(
            "[{host}] \"H-000000000000000{host}\"[1]({host}) # \"n{host}\" lid {host} 4xHDR\n"
        );
        hosts += &format!(
            "\nCa 1 \"H-000000000000000{host}\" # \"n{host}\"\n[1]({host}) \"S-0000000000000100\"[{host}] # lid {host} lmc 0 \"leaf\" lid 9 4xHDR\n"
        );
    }
    desk.write("f.net", fabric + &hosts);
    let fault = "fault = [{ kind = 'degrade', on = 'hosts', speed = 'EDR' }]";
    desk.write("s.toml", format!("fabric = 'f.net'\nclock = 'virtual'\n{fault}"));
    assert_eq!(column(&desk.json("check --sim s.toml")["findings"], "id"), ["link_degraded"]);
    assert_eq!(column(&desk.json("check --sim s.toml --accept")["links"], "verdict"), ["fail"; 4]);

    let rows = String::from_iter((1..=4).map(|host| format!("leaf,{host},n{host},1,4xEDR\n")));
    desk.write("plan.csv", format!("a_name,a_port,b_name,b_port,rate\n{rows}"));
    for meant in ["--limit meant_gbps=100", "--plan plan.csv"] {
        assert_eq!(desk.json(&format!("check --sim s.toml {meant}"))["status"], "ok", "{meant}");
    }
}
