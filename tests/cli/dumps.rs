//! Other tools' output, as people save and paste it, and what is counted and named in it.

use serde_json::{Value, json};

use crate::{Desk, column};

const LINKS: &str = include_str!("../../crates/formats/tests/files/iblinkinfo.txt");
const ERRORS: &str = include_str!("../../crates/formats/tests/files/ibqueryerrors.txt");

/// ibnetdiscover's text for switches that are each a name and their hosts' names and rates.
/// Each switch after the first has one cable to it, at the rate of its own first host.
fn net(switches: &[(&str, &[(&str, &str)])]) -> String {
    let id = |letter: char, guid: usize| format!("\"{letter}-{guid:016x}\"");
    let (mut text, mut hosts) = (String::new(), String::new());
    for (index, (name, cables)) in switches.iter().enumerate() {
        let guid = 0x100 * (index + 1);
        let switch = id('S', guid);
        text += &format!("Switch 40 {switch} # \"{name}\" base port 0 lid {guid} lmc 0\n");
        for (port, (host, rate)) in (1..).zip(*cables) {
            let (lid, port_guid) = (guid + port, 0x1_0000 + guid + port);
            let adapter = id('H', lid);
            text += &format!("[{port}] {adapter}[1] # \"{host}\" lid {lid} {rate}\n");
            hosts += &format!("Ca 1 {adapter} # \"{host}\"\n");
            hosts +=
                &format!("[1]({port_guid:x}) {switch}[{port}] # lid {lid} lmc 0 \"\" {rate}\n");
        }
        for (other, (_, cables)) in switches.iter().enumerate().skip(1) {
            if index == 0 || index == other {
                let far = id('S', if index == 0 { 0x100 * (other + 1) } else { 0x100 });
                text += &format!("[{0}] {far}[{0}] # \"\" {1}\n", 20 + other, cables[0].1);
            }
        }
    }
    text + &hosts
}

fn desk(text: &str) -> Desk {
    let desk = Desk::new();
    desk.write("f", text);
    desk
}

fn check(text: &str) -> Value {
    desk(text).json("check --from f")
}

fn only(text: &str, is_kept: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| is_kept(line)).collect()
}

#[test]
fn iblinkinfo_shows_a_slow_link_whole_quoted_or_cut_down_to_one_line() {
    let one_line = only(LINKS, |line| line.contains("\"n2 HCA-1\""));
    let line_mode = format!("0xa0 \"  leaf\" {}", one_line.replace("==> ", "==> 0xc1"));
    let switches_only = &LINKS[LINKS.find("Switch").unwrap()..];
    for text in [LINKS, &LINKS.replace('\n', "\n> "), switches_only, &one_line, &line_mode] {
        let report = check(text);
        assert_eq!(column(&report["findings"], "kind"), ["link_degraded"], "{text}");
        assert_eq!(report["findings"][0]["evidence"]["expected_rate"], "4xEDR", "{text}");
    }
    let whole = desk(LINKS).run("topology f");
    assert!(whole.err.is_empty() && whole.out.contains("1 switch, 2 hosts, 2 links"), "{whole:?}");
    let wrapped = desk(&LINKS.replacen("==> ", "==>\n", 1)).run("topology f");
    assert!(wrapped.err.contains("line 2: cannot read"), "{wrapped:?}");
}

#[test]
fn ibqueryerrors_blames_its_ports_with_or_without_their_links() {
    let plain = only(ERRORS, |line| !line.contains("Link info"));
    let wrapped = ERRORS.replace("] [", "]\n[");
    let old_names =
        ERRORS.replace("SymbolErrorCounter", "SymbolErrors").replace("PortRcvE", "RcvE");
    for text in [ERRORS, &plain, &wrapped, &old_names] {
        let report = check(text);
        assert_eq!(column(&report["findings"], "kind"), ["bad_cable"; 2], "{text}");
        let counts = [0, 1].map(|at| &report["findings"][at]["evidence"]["count"]);
        assert_eq!((json!(counts), &report["status"]), (json!([70_000, 5000]), &json!("warning")));
    }
    let both = check(&format!("$ iblinkinfo\n{LINKS}$ ibqueryerrors\n{plain}"));
    assert_eq!(
        (&both["fabric"]["links"], &both["findings"][1]["kind"]),
        (&json!(2), &json!("bad_cable"))
    );
    let cut = desk(&ERRORS[..ERRORS.find("Errors for 0x").unwrap()]).run("check --from f");
    assert!(cut.err.contains("truncated or an excerpt"), "{cut:?}");
}

#[test]
fn nothing_is_concluded_from_what_a_partial_file_lacks() {
    let harmless = "Errors for \"n1\"\n GUID 0xb1 port 1: [PortXmitWait == 9]\n";
    for text in [harmless, &ERRORS[ERRORS.find("## Summary").unwrap()..]] {
        let report = check(text);
        assert_eq!((&report["status"], &report["findings"]), (&json!("unknown"), &json!([])));
    }
    let desk = desk(ERRORS);
    desk.write("whole", LINKS);
    for line in ["diff whole f", "check --from whole f", "check --from f --plan whole"] {
        let run = desk.run(line);
        assert!(run.out.is_empty() && run.err.contains("only part of the fabric"), "{run:?}");
    }
}

#[test]
fn the_chips_of_a_director_keep_their_guids_and_count_as_one_switch() {
    let chips = net(&[
        ("MF0;core:MCS8500/L01/U1", &[("n1 HCA-1", "4xHDR"), ("n1 HCA-2", "4xHDR")]),
        ("MF0;core:MCS8500/L02/U1", &[("Mellanox Technologies Aggregation Node", "4xHDR")]),
    ]);
    let desk = desk(&chips.replace("Switch", "sysimgguid=0x9\nswitchguid=0x9\nSwitch"));
    let report = desk.json("check --from f");
    let counts = ["switches", "hosts", "adapters"].map(|name| &report["fabric"][name]);
    assert_eq!((json!(counts), &report["findings"]), (json!([1, 1, 2]), &json!([])));
    let nodes = &desk.json("topology f")["nodes"];
    assert_eq!(json!(column(nodes, "host")), json!([null, null, null, "n1", "n1"]));
}

#[test]
fn a_router_that_grouping_leaves_out_is_known_from_its_cable() {
    let cable = "[9] \"R-00000000000000c0\"[2](c2) # \"gateway\" lid 4 4xEDR\nCa";
    let text = net(&[("leaf", &[("n1", "4xEDR")])]).replacen("Ca", cable, 1);
    assert!(desk(&text).run("topology f").err.contains("truncated"));
    let grouped = desk(&text.replacen("\nCa", "\nNon-Chassis Nodes\nCa", 1));
    assert!(grouped.run("topology f").err.contains("left out the router \"gateway\""));
    let router = &grouped.json("topology f")["nodes"][1];
    let address = json!([{"port": 2, "port_guid": "0x00000000000000c2", "lid": 4, "lmc": 0}]);
    assert_eq!((&router["kind"], &router["addresses"]), (&json!("router"), &address));
}

#[test]
fn a_degraded_link_is_found_in_a_file_and_in_its_twin() {
    for (rate, links) in [("2xNDR", 10), ("1xSDR", 4), ("4xSDR", 4), ("1xNDR", 1)] {
        let mut hosts = vec![("n", "4xNDR"); links];
        hosts[0].1 = rate;
        let text = net(&[("leaf", &hosts)]).replace("Ca 1", "devid=0x1021\nCa 1");
        let desk = desk(&format!("devid=0xd2f2\n{text}"));
        for line in ["check --from f", "check --sim f --interval 10ms"] {
            let report = desk.json(line);
            assert_eq!(column(&report["findings"], "kind"), ["link_degraded"], "{rate}: {line}");
        }
    }
}

#[test]
fn an_older_switch_is_not_held_to_the_speed_of_the_others() {
    let mut switches = [("new", &[("n", "4xQDR")][..]); 11];
    switches[10] = ("old", &[("n", "4xDDR")]);
    assert_eq!(check(&net(&switches))["findings"], json!([]));
}

#[test]
fn a_switch_without_a_lid_is_a_finding() {
    let text = net(&[("leaf", &[("n1", "4xEDR")]), ("spine", &[("n2", "4xEDR")])]);
    let report = check(&text.replace("lid 512", "lid 0"));
    assert_eq!(column(&report["findings"], "kind"), ["lid_missing"]);
    assert_eq!(report["findings"][0]["ports"][0]["name"], "spine");
}

#[test]
fn a_name_map_may_go_by_port_guids_and_one_that_fits_nothing_is_told() {
    let desk = desk(&net(&[("leaf", &[("n1", "4xEDR")])]));
    desk.write("ports.map", "0x10101 \"alpha\"\n");
    for line in ["topology f", "topology --sim f"] {
        let nodes = &desk.json(&format!("{line} --node-name-map ports.map"))["nodes"];
        assert_eq!(column(nodes, "name"), ["leaf", "alpha"], "{line}");
    }
    desk.write("other.map", "0x77 \"beta\"\n");
    assert!(desk.run("topology f --node-name-map other.map").err.contains("none of its GUIDs"));
}

#[test]
fn nodes_with_one_name_are_told_apart_and_clear_refuses_the_name() {
    let twins = [("ubuntu mlx5_0", "1xEDR"), ("ubuntu mlx5_0", "4xEDR")];
    let rails = [("gpu mlx5_0", "4xEDR"), ("gpu mlx5_1", "4xEDR")];
    let desk = desk(&net(&[("Quantum", &twins), ("Quantum", &rails)]));
    let summary = desk.json("check --from f")["findings"][0]["summary"].to_string();
    assert!(
        summary.contains("Quantum 0x0000000000000100 port 1 and ubuntu mlx5_0 0x0000000000000101"),
        "{summary}"
    );
    for name in ["Quantum", "Quantum:1", "ubuntu", "gpu,ubuntu"] {
        let run = desk.run(&format!("clear --sim f --yes {name}"));
        assert!(run.out.is_empty() && run.err.contains("2 nodes are called"), "{run:?}");
    }
    for name in ["gpu", "0x0000000000000100:1", "switches"] {
        assert_eq!(desk.run(&format!("clear --sim f --yes {name}")).status, 0, "{name}");
    }
}

#[test]
fn a_capture_without_a_discovery_says_so() {
    let desk = Desk::new();
    desk.run("topology --sim ib:8 --capture whole.pcap");
    let whole = std::fs::read(desk.0.path().join("whole.pcap")).unwrap();
    let (file_header, record) = (24, 16 + usize::from(u16::from_le_bytes([whole[32], whole[33]])));
    desk.write("end.pcap", [&whole[..file_header], &whole[whole.len() - 2 * record..]].concat());
    let run = desk.run("topology --replay end.pcap");
    assert!(run.err.contains("the capture holds no discovery"), "{run:?}");
}
