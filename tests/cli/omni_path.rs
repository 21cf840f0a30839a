use super::*;

fn desk(faults: &[&str]) -> Desk {
    let desk = Desk::with_faults(faults);
    let scenario = fs::read_to_string(desk.0.path().join("s.toml")).unwrap();
    desk.write("s.toml", scenario.replace("ib:36", "opa:72"));
    desk
}

fn port<'a>(sweep: &'a Value, list: &str, guid: &str, number: u8) -> &'a Value {
    let mut ports = sweep[list].as_array().unwrap().iter();
    ports.find(|port| port["guid"] == guid && port["port"] == number).unwrap()
}

const LEAF2: &str = "0x0011750201000002";
const ERRORS: &str = "kind = 'count'; on = 'leaf002:5'; counter = 'rcv_errors'; add = 7; code = 5";

#[test]
fn a_sweep_has_lanes_quality_records_and_tallies_in_every_format() {
    let desk = desk(&[ERRORS, "kind = 'link_quality'; on = 'leaf002:5'; quality = 4"]);
    let sweep = desk.json("sweep --sim s.toml --count 2");
    let planted = port(&sweep, "ports", LEAF2, 5);
    assert_eq!(planted["counters"].as_object().unwrap().len(), 27);
    assert_eq!([&planted["counters"]["rcv_errors"], &planted["link_quality"]], [7, 4]);
    assert_eq!(column(&planted["vls"], "vl"), [0, 15]);
    assert!(planted["vls"][0]["rates"]["xmit_bytes"].as_f64().unwrap() > 0.0);
    let cause = "a packet had an invalid destination LID";
    assert_eq!(
        planted["error_info"],
        json!([{"counter": "rcv_errors", "cause": cause, "new": false}])
    );
    assert_eq!(port(&sweep, "management_ports", LEAF2, 0)["status"], "ok");
    assert_eq!(sweep["tallies"]["error_info_ports"], 1);

    assert!(
        desk.run("sweep --sim s.toml")
            .out
            .contains(&format!("rcv_errors 7  quality 4 of 5  [{cause}]"))
    );
    let csv = desk.run("sweep --sim s.toml --format csv").out;
    assert!(csv.lines().next().unwrap().contains(",uncorrectable_errors,") && csv.contains(cause));
    assert!(!csv.contains("symbol_errors"));
}

#[test]
fn the_topology_gives_a_link_the_width_of_its_worse_direction() {
    let topology =
        desk(&["kind = 'lost_lanes'; on = 'leaf002:5'; xmit = 1"]).json("topology --sim s.toml");
    let narrow = Vec::from_iter(
        topology["links"].as_array().unwrap().iter().filter(|link| link["width"] != 4),
    );
    assert_eq!((&topology["technology"], narrow.len()), (&json!("omnipath"), 1));
    assert_eq!(
        [&narrow[0]["width"], &narrow[0]["a"]["xmit_lanes"], &narrow[0]["a"]["rcv_lanes"]],
        [3, 3, 4]
    );
    assert_eq!((&narrow[0]["speed"], &narrow[0]["gbps"]), (&json!("25G"), &json!(75.0)));
}

#[test]
fn each_attribute_is_answered_or_refused_by_name() {
    let desk = desk(&[ERRORS]);
    for (attribute, field, value) in [
        ("node-info", "port_count", json!(48)),
        ("node-description", "description", json!("leaf002")),
        ("switch-info", "enhanced_port0", json!(1)),
        ("port-info", "neighbor_port", json!(1)),
        ("port-state-info", "downgrade_rx_active", json!(8)),
        ("class-port-info", "class_version", json!(0x80)),
        ("port-status", "rcv_errors", json!(7)),
        ("data-port-counters", "error_summary", json!(7)),
        ("error-port-counters", "rcv_errors", json!(7)),
        ("error-info", "rcv_errors", json!("a packet had an invalid destination LID")),
    ] {
        let answer = desk.json(&format!("query {attribute} leaf002:5 --sim s.toml"));
        assert_eq!(answer["results"][0]["fields"][field], value, "{attribute}");
    }
    let serial = |target| {
        desk.json(&format!("query cable-info {target} --sim s.toml"))["results"][0]["fields"]["serial"].clone()
    };
    assert!(
        serial("leaf002:5").is_string()
            && serial("leaf002:5") == serial("cn00029")
            && serial("leaf002:5") != serial("leaf002:6")
    );

    let refused = desk.run("query port-counters leaf002:5 --sim s.toml").err;
    assert!(
        refused.contains("Omni-Path has no attribute port-counters; try port-status"),
        "{refused}"
    );
    assert!(desk.run("query port-status 1 --sim ib:36").err.contains("try port-counters"));
}

#[test]
fn settings_come_from_flags_or_the_file() {
    let desk = desk(&["kind = 'silent'; to = 'counters'; on = 'leaf002'"]);
    desk.write("c.toml", "skip = ['hosts']\nno_vl_counters = true\nattempts = 3\nlog_failures = 2\nclear_classes = ['8bit']");
    for settings in [
        "--config c.toml",
        "--skip hosts --no-vl-counters --attempts 3 --log-failures 2 --clear-classes 8bit",
    ] {
        let run = desk.run(&format!("sweep --sim s.toml --format json {settings}"));
        let sweep: Value = serde_json::from_str(&run.out).unwrap();
        assert_eq!([&sweep["tallies"]["skipped_nodes"], &sweep["stats"]["retries"]], [72, 2]);
        assert!(!run.out.contains("\"vls\""));
        assert_eq!(run.err.matches(": no response (timeout)").count(), 2, "{}", run.err);
        assert!(run.err.contains("and 47 more"), "{}", run.err);
    }
}

#[test]
fn a_host_that_may_not_manage_is_told_the_cure() {
    let run = desk(&["kind = 'not_allowed'"]).run("check --sim s.toml");
    assert!(
        run.status == 3
            && run.err.contains("not allowed to manage")
            && run.err.contains("MgmtAllowed"),
        "{run:?}"
    );
}
